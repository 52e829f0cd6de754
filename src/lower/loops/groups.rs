//! Runs an inline reduction that gathers for one register's worth of lanes at a time.
//!
//! Such a loop keeps an address for each lane besides its sums, so with the lanes that suit a byte image it spills both.
//! The sums of each group go to the stack, and what follows the loop, such as packing and interleaving, still works on
//! whole vectors.
//!
//! ```text
//! vectorized l in 0..32                  allocate sums[32]
//!   for k: sum += in[first[l] + k]       for g in 0..4: vectorized l in 0..8
//!   out[l] = u8(sum)                       for k: sum += in[first[8 g + l] + k]
//!                                          sums[8 g + l] = sum
//!                                        vectorized l in 0..32: out[l] = u8(sums[l])
//! ```

use super::jam::{PrivateSums, has_serial_loop};
use crate::ir::{
    Block, Capabilities, Exprs, Loop, LoopKind, Map, Memory, Module, Rewriter, Scalar, Stmt, VarId, contains, roots_in,
};

pub fn group_gathers(module: &mut Module, capabilities: &Capabilities) {
    if capabilities.vector_bytes > 0 {
        group_in(&mut module.exprs, &mut module.functions[0].body, (capabilities.vector_bytes / 4).into());
    }
}

fn group_in(exprs: &mut Exprs, block: &mut Block, group: i64) {
    for mut stmt in std::mem::take(block) {
        match &mut stmt {
            Stmt::For(each) if each.kind.is_gpu() => {}
            Stmt::For(each) if let Some(grouped) = in_groups(exprs, each, group) => {
                block.extend(grouped);
                continue;
            }
            other => other.blocks_mut().into_iter().for_each(|inner| group_in(exprs, inner, group)),
        }
        block.push(stmt);
    }
}

/// Whether an index inside a loop depends on the lane through data or floats.
fn gathers_in_loop(exprs: &Exprs, block: &[Stmt], lane: VarId) -> bool {
    contains(block, &|stmt| {
        let Stmt::For(Loop { kind: LoopKind::Serial, body, .. }) = stmt else { return false };
        let indices: Vec<_> = exprs.reads_in(&roots_in(body)).iter().flat_map(|&load| exprs.args(load)).collect();
        let is_data = |&id: &_| (exprs.op(id).is_load() || exprs.scalar(id).is_float()) && exprs.uses(id, lane);
        exprs.postorder(&indices, |id| exprs.may_use(id, lane)).iter().any(is_data)
    })
}

fn in_groups(exprs: &mut Exprs, each: &Loop, group: i64) -> Option<Block> {
    let is_wide = |&lanes: &i64| each.kind == LoopKind::Vector && lanes > group && lanes % group == 0;
    let (guard, body) = match &each.body[..] {
        [Stmt::If { condition, then, otherwise }] if otherwise.is_empty() && !exprs.reads_memory(*condition) => {
            (Some(*condition), then)
        }
        _ => (None, &each.body),
    };
    let lanes = exprs.as_idx(each.end).filter(is_wide).filter(|_| body.iter().any(has_serial_loop))?;
    let PrivateSums { sums, rest, .. } = PrivateSums::of(exprs, body)?;
    gathers_in_loop(exprs, sums, each.var).then_some(())?;

    let (mut out, mut first, mut second, lane) = (Block::new(), sums.to_vec(), Block::new(), exprs.var(each.var));
    for stmt in sums {
        let &Stmt::Allocate { buffer, element, count, .. } = stmt else { continue };
        let (kept, total) = (exprs.new_var(exprs[buffer].name.clone(), Scalar::Ptr), exprs.mul(count, lanes));
        out.push(Stmt::Allocate { buffer: kept, element, count: total, memory: Memory::Stack });
        second.push(stmt.clone());
        for number in 0..exprs.as_idx(count)? {
            let (index, place) = (exprs.idx(number), exprs.add(lane, number * lanes));
            first.push(Stmt::store(kept, place, exprs.load(element, buffer, index)));
            second.push(Stmt::store(buffer, index, exprs.load(element, kept, place)));
        }
    }
    second.extend_from_slice(rest);
    let [first, second] = [first, second].map(|then| match guard {
        Some(condition) => vec![Stmt::If { condition, then, otherwise: Block::new() }],
        None => then,
    });
    let (zero, groups, width) = (exprs.idx(0), exprs.idx(lanes / group), exprs.idx(group));
    out.push(exprs.serial_loop("group", zero, groups, |exprs, number| {
        let (narrow, start) = (exprs.new_loop_var(exprs[each.var].name.clone(), zero, width), exprs.mul(number, group));
        let (within, mut body) = (exprs.var(narrow), Block::new());
        let counter = exprs.add(start, within);
        Rewriter::substituting(exprs, each.var, counter).copy(&first, &mut body);
        vec![Stmt::For(Loop::new(narrow, zero, width, LoopKind::Vector, body))]
    }));
    Rewriter::new(exprs, each.var, Map::default()).copy(&[Stmt::For(Loop { body: second, ..each.clone() })], &mut out);
    Some(out)
}
