//! Works out the running totals of a vectorized scan.
//!
//! Each lane needs the total of those before it. Within a register that takes a shuffle and an operation for each
//! doubling of the lanes: Sklansky's parallel prefix. None of it waits for the vector before, whose total is then
//! combined with every lane. In a loop that total stays in a register, so one operation links each vector to the next.
//! A sum of bytes takes its first doublings in 16 bits, where a register has twice the lanes.
//!
//! Needs vectorized code, in which a `Scan` of a vector goes to a temporary. Leaves no `Scan` outside kernels.
//!
//! ```text
//! for x                                        total = x8(s[-1])
//!   t scan(add, s[8 x - 1])= in[8 x; 8]        for x: p = prefix(in[8 x; 8]); t = p + total; total = x8(p[7]) + total
//!   s[8 x; 8] = t                                s[8 x; 8] = t
//! ```

use std::ops::Range;

use super::Temporary;
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, LoopKind, Memory, Module, Op, Scalar, Stmt, StoreMode, Type, contains,
    push_guarded,
};

/// Shuffles are cheapest within so many bytes.
const SEGMENT_BYTES: u16 = 16;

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
    totals_of_runs(exprs, op, (terms, 1), before)
}

/// The same for `terms` that are already totals within runs of so many lanes.
fn totals_of_runs(exprs: &mut Exprs, op: Op, (terms, run): (ExprId, u16), before: ExprId) -> (ExprId, ExprId) {
    let (ty, register) = (exprs.ty(terms), exprs.ty(before));
    if let Some(narrow) = in_words(exprs, op, terms, register).filter(|_| run == 1) {
        let run = register.lanes.min(SEGMENT_BYTES / 2);
        let totals = prefix(exprs, op, narrow, 1..run);
        let totals = exprs.cast(ty.scalar, totals);
        return totals_of_runs(exprs, op, (totals, run), before);
    }
    if ty != register {
        let [low, high] = [0, ty.lanes / 2].map(|start| exprs.slice(terms, start, ty.lanes / 2));
        let (low, middle) = totals_of_runs(exprs, op, (low, run), before);
        let (high, after) = totals_of_runs(exprs, op, (high, run), middle);
        return (exprs.build(Op::Concat, ty, &[low, high]), after);
    }
    let totals = prefix(exprs, op, terms, run..ty.lanes);
    let all = exprs.shuffle(totals, totals, vec![ty.lanes - 1; ty.lanes.into()]);
    (exprs.binary(op, totals, before), exprs.binary(op, all, before))
}

/// One register of 16-bit lanes, for a sum of bytes that have been widened to two registers.
fn in_words(exprs: &mut Exprs, op: Op, terms: ExprId, register: Type) -> Option<ExprId> {
    let (Op::Add, Op::Cast, ty) = (op, exprs.op(terms), exprs.ty(terms)) else { return None };
    let bytes = exprs[terms].args[0];
    let suits = matches!(ty.scalar, Scalar::I32 | Scalar::U32) && ty.lanes == 2 * register.lanes;
    let word = match exprs.scalar(bytes) {
        Scalar::U8 if suits => Scalar::U16,
        Scalar::I8 if suits => Scalar::I16,
        _ => return None,
    };
    Some(exprs.cast(word, bytes))
}

/// From totals within runs of `runs.start` lanes, to those within runs of `runs.end`.
fn prefix(exprs: &mut Exprs, op: Op, mut totals: ExprId, runs: Range<u16>) -> ExprId {
    let ty = exprs.ty(totals);
    let identity = exprs.identity(op, ty.scalar);
    let (identities, per_word) = (exprs.broadcast(identity, ty.lanes), (64 / ty.scalar.bits()) as u16);
    let can_shift = exprs.as_constant(identity) == Some(0)
        && runs.start == 1
        && ty.bytes() >= SEGMENT_BYTES.into()
        && ty.scalar.is_integer();
    for run in (runs.start.ilog2()..runs.end.ilog2()).map(|step| 1 << step) {
        let earlier = if can_shift && run < per_word && per_word <= runs.end {
            // Within 64 bits each lane takes the one a run before it, by a shift, which leaves the shuffle unit free.
            let words = exprs.build(Op::Bitcast, Scalar::U64.lanes(ty.lanes / per_word), &[totals]);
            let shifted = exprs.binary(Op::Shl, words, i64::from(run) * i64::from(ty.scalar.bits()));
            exprs.build(Op::Bitcast, ty, &[shifted])
        } else {
            // Every other run of lanes takes the total of the run before it.
            let pick = |lane: u16| if lane & run == 0 { ty.lanes + lane } else { lane / run * run - 1 };
            exprs.shuffle(totals, identities, (0..ty.lanes).map(pick).collect())
        };
        totals = exprs.binary(op, totals, earlier);
    }
    totals
}
