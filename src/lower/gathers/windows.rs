//! Gives a loop a second body for when the lanes of its gathers turn out to lie close together.
//!
//! A filter that enlarges by a factor given at run time reads a few neighbouring pixels for a whole vector, but no range
//! shows that. If a loop moves all lanes alike, as those over taps and rows do, a test ahead of it can. Two registers are
//! then loaded from the first lane's element on, and permuted. They hold more than the lanes pick, so this is only for the
//! pipeline's own storage, which gets padding.
//!
//! ```text
//! for k: sum += a[first + k]          if every lane of first - first[0] is in 0..32
//!                                       for k: sum += permute(a[first[0] + k; 32], first - first[0])
//!                                     else: for k: let at = k; sum += a[first + at]
//! ```

use std::slice;

use indexmap::IndexSet;

use super::neighbours::unnarrowed;
use super::words::{in_lane, is_near};
use super::{Gather, Owned, split_off_constant};
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, LoopKind, Map, Op, Rewriter, Scalar, Set, Stmt, Type, push_guarded,
    roots_in, visit, visit_mut,
};
use crate::lower::legalise::from_stored;
use crate::lower::loops::across_lanes;
use crate::lower::shuffles::Permuter;

/// How many parts of a permute's table a window has. With more, the loads cost as much as one for each lane.
const PARTS: i64 = 2;
/// Gathers that start within so many elements, as the channels of a pixel do, share their windows.
const MAX_SHARING: i64 = 4;

/// A gather whose offsets are a vector that the loop does not change, plus a scalar.
struct Moving {
    id: ExprId,
    gather: Gather,
    fixed: ExprId,
    /// Where the vectorizer has narrowed the offsets. Otherwise the scalar is in the gather's index.
    scalar: Option<ExprId>,
    permuter: Permuter,
}

impl Moving {
    /// The index that the fixed offsets count from.
    fn start(&self, exprs: &mut Exprs) -> ExprId {
        self.scalar.map_or(self.gather.index, |scalar| exprs.add(self.gather.index, scalar))
    }
}

pub fn try_windows(exprs: &mut Exprs, capabilities: &Capabilities, owned: &mut Owned, block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        let found = match &stmt {
            Stmt::For(each @ Loop { kind: LoopKind::Serial, .. }) => moving_gathers(exprs, capabilities, owned, each),
            _ => Vec::new(),
        };
        match stmt {
            Stmt::For(each) if !found.is_empty() => in_two_ways(exprs, capabilities, owned, each, &found, block),
            _ => {
                stmt.blocks_mut().into_iter().for_each(|inner| try_windows(exprs, capabilities, owned, inner));
                block.push(stmt);
            }
        }
    }
}

fn moving_gathers(exprs: &Exprs, capabilities: &Capabilities, owned: &mut Owned, each: &Loop) -> Vec<Moving> {
    let (mut changing, mut has_branches, mut can_be_copied) = (Set::from_iter([each.var]), false, true);
    visit(&each.body, &mut |stmt| {
        changing.extend(if let Stmt::Store { buffer, .. } = *stmt { Some(buffer) } else { stmt.bound_var() });
        has_branches |= !stmt.blocks().is_empty() || matches!(stmt, Stmt::Assert { .. });
        can_be_copied &= match stmt {
            Stmt::For(inner) => inner.kind == LoopKind::Serial,
            Stmt::Allocate { memory, .. } => !memory.may_be_heap(),
            _ => !matches!(stmt, Stmt::Call { .. }),
        };
    });
    let as_moving = |id: ExprId| {
        let gather = Gather::of(exprs, id, &exprs[id].args)?;
        let (fixed, scalar) = match unnarrowed(exprs, gather.offsets) {
            Some((fixed, scalar)) => (fixed, Some(scalar)),
            None if is_near(exprs, gather) => (gather.offsets, None),
            None => return None,
        };
        let permuter = Permuter::new(capabilities, capabilities.piece_of(gather.ty))?;
        let is_table = |bytes: i64| bytes <= permuter.largest_table() * i64::from(gather.ty.scalar.bytes());
        let (lo, hi) = exprs.range(fixed).ints();
        let may_gain = !owned.get(gather.buffer)?.bytes.is_some_and(is_table)
            && hi - lo >= permuter.largest_table().into()
            && !exprs.is_regular(fixed);
        let is_fixed = !exprs.vars_in(&[fixed]).iter().chain([&gather.buffer]).any(|var| changing.contains(var));
        // A load may be valid only where the gather runs.
        let can_go_ahead = !(has_branches && exprs.reads_memory(fixed));
        let is_plain = !scalar.into_iter().chain([gather.index]).any(|part| exprs.reads_memory(part));
        (may_gain && is_fixed && can_go_ahead && is_plain).then_some(Moving { id, gather, fixed, scalar, permuter })
    };
    let roots = if can_be_copied { roots_in(&each.body) } else { Vec::new() };
    exprs.reads_in(&roots).into_iter().filter_map(as_moving).collect()
}

fn in_two_ways(
    exprs: &mut Exprs,
    capabilities: &Capabilities,
    owned: &mut Owned,
    mut each: Loop,
    gathers: &[Moving],
    out: &mut Block,
) {
    // One gather shows that its elements exist only to those that run whenever it does.
    let mut blocks: Map<ExprId, Vec<usize>> = Map::default();
    note_blocks(exprs, &each.body, &mut 0, &mut blocks);
    let start_of = |moving: &Moving| {
        let start = moving.start(exprs);
        let (place, constant) = split_off_constant(exprs, start);
        ((moving.gather.buffer, moving.fixed, place, &blocks[&moving.id]), constant)
    };
    let starts: Vec<_> = gathers.iter().map(start_of).collect();
    let mut least = Map::default();
    for &(place, constant) in &starts {
        least.entry(place).and_modify(|least: &mut i64| *least = constant.min(*least)).or_insert(constant);
    }
    let (mut loaded, mut excesses) = (Map::default(), IndexSet::new());
    for (moving, (place, constant)) in gathers.iter().zip(starts) {
        let shift = constant.checked_sub(least[&place]).filter(|&shift| shift < MAX_SHARING).unwrap_or(0);
        let (value, picks) = from_windows(exprs, capabilities, owned, moving, shift);
        loaded.insert(moving.id, value);
        // A window's length is a power of two.
        excesses.insert(exprs.and(picks, -PARTS * i64::from(moving.permuter.part)));
    }
    let is_none = |excess: ExprId| {
        let any = across_lanes(exprs, Op::Or, excess);
        exprs.eq(any, 0)
    };
    let conditions: Vec<ExprId> = excesses.into_iter().map(is_none).collect();

    let (mut near, mut then) = (Stmt::For(each.clone()), Block::new());
    visit_mut(slice::from_mut(&mut near), &mut |stmt| replace_in(exprs, stmt, &mut loaded));
    Rewriter::new(exprs, each.var, Map::default()).copy(&[near], &mut then);
    let (runs, condition) = (exprs.lt(each.begin, each.end), exprs.all(conditions));
    bind_scalars(exprs, &mut each.body, gathers);
    push_guarded(exprs, out, runs, vec![Stmt::If { condition, then, otherwise: vec![Stmt::For(each)] }]);
}

/// Numbers the blocks, and lists for each read those that hold it.
fn note_blocks(exprs: &Exprs, block: &Block, count: &mut usize, blocks: &mut Map<ExprId, Vec<usize>>) {
    let roots: Vec<ExprId> = block.iter().flat_map(Stmt::exprs).copied().collect();
    exprs.reads_in(&roots).into_iter().for_each(|read| blocks.entry(read).or_default().push(*count));
    *count += 1;
    block.iter().flat_map(Stmt::blocks).for_each(|inner| note_blocks(exprs, inner, count, blocks));
}

/// The gather's value, and each lane's place in the window of its register. That starts `shift` before the first lane's element.
fn from_windows(
    exprs: &mut Exprs,
    capabilities: &Capabilities,
    owned: &mut Owned,
    moving @ &Moving { id, gather, fixed, permuter, .. }: &Moving,
    shift: i64,
) -> (ExprId, ExprId) {
    let (lanes, part) = (capabilities.piece_of(gather.ty).lanes, gather.ty.with_lanes(permuter.part));
    owned.get(gather.buffer).expect("it is owned").read_past_end(PARTS * i64::from(part.bytes()));
    // The offsets fit 32 bits with the scalar, so their low bits show how far apart they are.
    let (low, start) = (exprs.cast(Scalar::I32, fixed), moving.start(exprs));
    let firsts = gather.in_pieces(exprs, lanes, |exprs, lane| {
        let first = exprs.extract(low, lane);
        exprs.broadcast(first, lanes)
    });
    let distances = exprs.sub(low, firsts);
    let picks = exprs.add(distances, shift);
    let value = gather.in_pieces(exprs, lanes, |exprs, lane| {
        let first = in_lane(exprs, fixed, lane);
        let load = |number: i64| {
            let offset = exprs.add(first, number * i64::from(part.lanes) - shift);
            let index = exprs.add(start, offset);
            exprs.load(part, gather.buffer, index)
        };
        let parts: Vec<ExprId> = (0..PARTS).map(load).collect();
        let picks = exprs.slice(picks, lane, lanes);
        permuter.permute(exprs, &parts, picks)
    });
    (from_stored(exprs, exprs.scalar(id), value), picks)
}

/// Makes each lane's address its own offset plus one variable. Otherwise, the part of the scalar that a loop does not change
/// would be added to every lane ahead of it.
fn bind_scalars(exprs: &mut Exprs, block: &mut Block, gathers: &[Moving]) {
    let (mut bound, mut replaced) = (Map::default(), Map::default());
    for mut stmt in std::mem::take(block) {
        let own: Vec<ExprId> = stmt.exprs().into_iter().copied().collect();
        let reads: Set<ExprId> = exprs.reads_in(&own).into_iter().collect();
        for &Moving { gather, fixed, scalar, .. } in gathers.iter().filter(|moving| reads.contains(&moving.id)) {
            let Some(scalar) = scalar else { continue };
            let var = *bound.entry(scalar).or_insert_with(|| {
                let var = exprs.new_var_in("", Type::IDX, exprs.range(scalar));
                block.push(Stmt::Let { var, value: scalar });
                var
            });
            let (scalar, ty) = (exprs.var(var), exprs.ty(fixed));
            let scalar = exprs.broadcast(scalar, ty.lanes);
            let sum = exprs.intern(Op::Add, ty, &[fixed, scalar]);
            replaced.insert(gather.offsets, exprs.intern(Op::Cast, exprs.ty(gather.offsets), &[sum]));
        }
        replace_in(exprs, &mut stmt, &mut replaced);
        stmt.blocks_mut().into_iter().for_each(|inner| bind_scalars(exprs, inner, gathers));
        block.push(stmt);
    }
}

fn replace_in(exprs: &mut Exprs, stmt: &mut Stmt, replaced: &mut Map<ExprId, ExprId>) {
    for id in stmt.exprs_mut() {
        *id = exprs.transform(*id, replaced, |_, _| true, Exprs::rebuild);
    }
}
