//! Takes several vectors at a time through a short loop of sums, so that their additions overlap.
//!
//! Each step of a sum waits for the one before, and a processor can start several additions in that time. A filter
//! that is vectorized by one register's lanes leaves most of them unused. So where a loop steps through vectors of
//! neighbouring points, and each has a loop that fills fewer than `MIN_REGISTERS` accumulators, the vector is made
//! wider. The iterations left over run as they were. Every point's terms keep their order.
//!
//! Needs partitioned and unrolled code, whose vectorized loops are still whole.
//!
//! ```text
//! for x in 0..n: vectorized l in 0..8          for w in 0..n / 4: vectorized l in 0..32: for k: sum += in[32 w + l + k]
//!   for k: sum += in[8 x + l + k]              for x in n / 4 * 4..n: vectorized l in 0..8: ..
//! ```

use super::counter_sum;
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, LoopKind, Map, Memory, Module, Op, Rewriter, Stmt, StoreMode, VarId,
    replace_stmts, roots_in, visit, visit_mut,
};

const MIN_REGISTERS: i64 = 4;
/// A longer step has enough in it to fill the wait, and the code would grow by too much.
const MAX_OPERATIONS: usize = 48;

pub fn widen_sums(module: &mut Module, capabilities: &Capabilities) {
    let exprs = &mut module.exprs;
    replace_stmts(&mut module.functions[0].body, &mut |stmt, out| match stmt {
        Stmt::For(each) if let Some((wide, end)) = widened(exprs, capabilities, &each) => {
            Rewriter::new(exprs, each.var, Map::default()).copy(&[wide, Stmt::For(Loop { begin: end, ..each })], out)
        }
        _ => out.push(stmt),
    });
}

/// A loop that does the first iterations of `outer`, and where those end.
fn widened(exprs: &mut Exprs, capabilities: &Capabilities, outer: &Loop) -> Option<(Stmt, ExprId)> {
    let [Stmt::For(vector @ Loop { kind: LoopKind::Vector, .. })] = &outer.body[..] else { return None };
    let lanes = exprs.as_idx(vector.end).filter(|_| outer.kind == LoopKind::Serial && capabilities.vector_bytes > 0)?;
    let bytes = accumulator_bytes(exprs, vector)? * lanes;
    let registers = (bytes as u64).div_ceil(capabilities.vector_bytes.into()).next_power_of_two() as i64;
    let (factor, extent) = (MIN_REGISTERS / registers, exprs.sub(outer.end, outer.begin));
    if factor < 2 || exprs.upper_bound(extent) < factor.into() {
        return None;
    }
    let (point, roots) = counter_sum(exprs, vector.var, outer.var, lanes, &roots_in(&vector.body));
    if roots.iter().any(|&root| exprs.uses(root, outer.var)) {
        return None;
    }
    let (mut body, mut roots) = (vector.body.clone(), roots.into_iter());
    visit_mut(&mut body, &mut |stmt| stmt.exprs_mut().into_iter().zip(&mut roots).for_each(|(id, root)| *id = root));

    let (zero, width, count) = (exprs.idx(0), exprs.idx(lanes * factor), exprs.div(extent, factor));
    let count = exprs.max(count, 0);
    let wide = exprs.serial_loop(exprs[outer.var].name.clone(), zero, count, |exprs, counter| {
        let var = exprs.new_loop_var(exprs[vector.var].name.clone(), zero, width);
        let (first, start, lane) = (exprs.mul(outer.begin, lanes), exprs.mul(counter, width), exprs.var(var));
        let (place, mut moved) =
            ([start, lane].into_iter().fold(first, |sum, term| exprs.add(sum, term)), Block::new());
        Rewriter::substituting(exprs, point, place).copy(&body, &mut moved);
        vec![Stmt::For(Loop::new(var, zero, width, LoopKind::Vector, moved))]
    });
    let done = exprs.mul(count, factor);
    Some((wide, exprs.add(outer.begin, done)))
}

/// The most that one lane accumulates in any loop, if the body has only short sums over plain loads, and gives each
/// point an element of its own.
fn accumulator_bytes(exprs: &Exprs, vector: &Loop) -> Option<i64> {
    let (mut sizes, mut stores) = (Map::<VarId, i64>::default(), Map::<VarId, ExprId>::default());
    let (mut most, mut is_plain) = (None, true);
    visit(&vector.body, &mut |stmt| match *stmt {
        Stmt::Allocate { buffer, element, count, memory: Memory::Register } => {
            sizes.insert(buffer, exprs.as_idx(count).unwrap_or(MIN_REGISTERS) * i64::from(element.bytes()));
        }
        Stmt::Store { buffer, index, mode: StoreMode::Assign | StoreMode::Stream, .. } => {
            is_plain &= sizes.contains_key(&buffer) || stores.insert(buffer, index).is_none();
        }
        Stmt::For(Loop { begin, end, ref body, .. }) => {
            is_plain &= ![begin, end].iter().any(|&id| exprs.uses(id, vector.var));
            let mut filled = Map::default();
            visit(body, &mut |stmt| {
                if let Stmt::Store { buffer, .. } = stmt {
                    filled.insert(*buffer, sizes.get(buffer).copied());
                }
            });
            is_plain &= filled.values().all(Option::is_some);
            most = most.max(Some(filled.into_values().flatten().sum()));
        }
        Stmt::Note(_) => {}
        _ => is_plain = false,
    });
    let most = most.filter(|&most| is_plain && most > 0)?;

    let moves_with_lane = |index: ExprId| {
        let moving = exprs.linear(index).take_terms(|atom, _| exprs.uses(atom, vector.var));
        matches!(moving.terms[..], [(atom, _)] if exprs.as_var(atom).is_some()) && !exprs.reads_memory(index)
    };
    let operations = exprs.postorder(&roots_in(&vector.body), |id| exprs.reads_memory(id));
    let is_independent = |&id: &ExprId| match (exprs.op(id), &exprs[id].args[..]) {
        (Op::Load, &[buffer, index]) => {
            let stored = exprs.as_var(buffer).and_then(|buffer| stores.get(&buffer));
            stored.is_none_or(|&stored| stored == index) && (moves_with_lane(index) || !exprs.uses(index, vector.var))
        }
        (op, _) => op.is_lanewise() && !matches!(op, Op::Math(_) | Op::RoughMath(_)),
    };
    let suits = operations.len() <= MAX_OPERATIONS && operations.iter().all(is_independent);
    (suits && stores.values().all(|&index| moves_with_lane(index))).then_some(most)
}
