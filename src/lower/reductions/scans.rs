//! Works out the running totals of a vectorized scan.
//!
//! Each lane needs the total of those before it. Within a register that takes a shuffle and an operation for each
//! doubling of the lanes: Sklansky's parallel prefix. None of it waits for the vector before, whose total is then
//! combined with every lane. In a loop that total stays in a register, so one operation links each vector to the next.
//!
//! Needs vectorized code, in which a `Scan` of a vector goes to a temporary. Leaves no `Scan` outside kernels.
//!
//! ```text
//! for x                                        total = x8(s[-1])
//!   t scan(add, s[8 x - 1])= in[8 x; 8]        for x: p = prefix(in[8 x; 8]); t = p + total; total = x8(p[7]) + total
//!   s[8 x; 8] = t                                s[8 x; 8] = t
//! ```

use super::Temporary;
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, LoopKind, Memory, Module, Op, Stmt, StoreMode, contains, push_guarded,
};

pub fn expand_scans(module: &mut Module, capabilities: &Capabilities) {
    rewrite(&mut module.exprs, capabilities, &mut module.functions[0].body);
}

fn rewrite(exprs: &mut Exprs, capabilities: &Capabilities, block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        if matches!(&stmt, Stmt::For(each) if each.kind.is_gpu()) {
            block.push(stmt);
            continue;
        }
        if let Stmt::For(each @ Loop { kind: LoopKind::Serial, .. }) = &stmt
            && let Some(position) = chained_scan(exprs, each)
        {
            let Stmt::For(each) = stmt else { unreachable!("matched above") };
            carry_total(exprs, capabilities, each, position, block);
            continue;
        }
        stmt.blocks_mut().into_iter().for_each(|inner| rewrite(exprs, capabilities, inner));
        if let Stmt::Store { buffer, index, value, mode: StoreMode::Scan(op, before) } = stmt {
            let totals = if exprs.ty(value).is_vector() {
                let before = exprs.broadcast(before, capabilities.piece_of(exprs.ty(value)).lanes);
                running_totals(exprs, op, value, before).0
            } else {
                exprs.binary(op, value, before)
            };
            stmt = Stmt::store(buffer, index, totals);
        }
        block.push(stmt);
    }
}

/// Where the loop's body has a scan that starts from the last element that the iteration before stored.
fn chained_scan(exprs: &mut Exprs, each: &Loop) -> Option<usize> {
    let is_scan = |stmt: &Stmt| matches!(stmt, Stmt::Store { mode: StoreMode::Scan(..), .. });
    let position = each.body.iter().position(is_scan)?;
    let [
        Stmt::Store { buffer: temporary, value: terms, mode: StoreMode::Scan(_, before), .. },
        Stmt::Store { buffer, index, value, mode: StoreMode::Assign },
        ..,
    ] = each.body[position..]
    else {
        return None;
    };
    let (ty, zero, counter) = (exprs.ty(terms), exprs.idx(0), exprs.var(each.var));
    let (next, last) = (exprs.add(counter, 1), exprs.add(index, i64::from(ty.lanes - 1)));
    let is_chained = ty.is_vector()
        && value == exprs.load(ty, temporary, zero)
        && exprs.substitute(before, &[(each.var, next)]) == exprs.load(ty.scalar, buffer, last);
    let interferes = |stmt: &Stmt| match *stmt {
        Stmt::Store { buffer: other, .. } => other == buffer || is_scan(stmt),
        Stmt::Let { .. } | Stmt::Call { .. } => true,
        _ => false,
    };
    let is_alone = !contains(&each.body[..position], &interferes) && !contains(&each.body[position + 2..], &interferes);
    (is_chained && is_alone).then_some(position)
}

fn carry_total(exprs: &mut Exprs, capabilities: &Capabilities, mut each: Loop, position: usize, out: &mut Block) {
    let Stmt::Store { buffer, index, value, mode: StoreMode::Scan(op, before) } = each.body[position] else {
        unreachable!("`chained_scan` found it")
    };
    let (mut block, register) = (Block::new(), capabilities.piece_of(exprs.ty(value)));
    let total = Temporary::allocate(exprs, "total", register, Memory::Register, &mut block);
    let first = exprs.substitute(before, &[(each.var, each.begin)]);
    let first = exprs.broadcast(first, register.lanes);
    block.push(total.set(exprs, first));
    let (totals, next) = running_totals(exprs, op, value, total.value);
    each.body.splice(position..=position, [Stmt::store(buffer, index, totals), total.set(exprs, next)]);
    let runs = exprs.lt(each.begin, each.end);
    block.push(Stmt::For(each));
    push_guarded(exprs, out, runs, block);
}

/// The totals of `terms` up to each lane, and a register full of the last. `before` is one full of the total so far.
pub(super) fn running_totals(exprs: &mut Exprs, op: Op, terms: ExprId, before: ExprId) -> (ExprId, ExprId) {
    let ty = exprs.ty(terms);
    if ty != exprs.ty(before) {
        let [low, high] = [0, ty.lanes / 2].map(|start| exprs.slice(terms, start, ty.lanes / 2));
        let (low, middle) = running_totals(exprs, op, low, before);
        let (high, after) = running_totals(exprs, op, high, middle);
        return (exprs.build(Op::Concat, ty, &[low, high]), after);
    }
    let identity = exprs.identity(op, ty.scalar);
    let identities = exprs.broadcast(identity, ty.lanes);
    let prefix = (0..ty.lanes.ilog2()).map(|step| 1 << step).fold(terms, |so_far, run: u16| {
        // Every other run of lanes takes the total of the run before it.
        let pick = |lane: u16| if lane & run == 0 { ty.lanes + lane } else { lane / run * run - 1 };
        let earlier = exprs.shuffle(so_far, identities, (0..ty.lanes).map(pick).collect());
        exprs.binary(op, so_far, earlier)
    });
    let all = exprs.shuffle(prefix, prefix, vec![ty.lanes - 1; ty.lanes.into()]);
    (exprs.binary(op, prefix, before), exprs.binary(op, all, before))
}
