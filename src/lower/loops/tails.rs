//! Does the last, partial vector of a loop with masked loads and stores, or else in narrower vectors.
//!
//! A scalar loop over the last few elements can take longer than all the full vectors of a short row. If the whole body
//! is under a guard that lets the first lanes through, the guard is solved for their number. The body is vectorized
//! without it, and each load and store is limited to that many lanes. This needs a target with masks, dense accesses
//! and no operation across lanes, since the other lanes hold no values. Failing that, a sum or an update loops over
//! narrower vectors. The last of those overlaps the one before, if doing a point twice changes nothing.
//!
//! ```text
//! vectorized l in 0..8
//!   if x + l < n: out[x + l] += in[x + l]       if x < n: out[x; 8] first(n - x)= load_first(out, x, n - x) + ..
//! ```

use std::ops::Range;

use super::indices::clamped_in_lanes;
use super::solve::{Limit, solve, worst_margin};
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Intervals, Loop, LoopKind, Map, Op, Rewriter, Scalar, Set, Stmt, StoreMode,
    VarId, contains, push_guarded, roots_in, visit, visit_mut,
};

/// Fewer lanes than this are no faster than scalars.
const MIN_LANES: i64 = 4;

/// The body of a vectorized loop that is guarded as a whole.
pub struct Guarded<'a> {
    /// The parts of the guard that are alike for all lanes.
    pub condition: ExprId,
    /// The rest let the iterations below this through.
    pub end: ExprId,
    pub body: &'a [Stmt],
}

pub fn as_guarded<'a>(exprs: &mut Exprs, var: VarId, body: &'a [Stmt]) -> Option<Guarded<'a>> {
    let [Stmt::If { condition, then, otherwise }] = body else { return None };
    let (varying, uniform): (Vec<_>, Vec<_>) =
        exprs.conjuncts(*condition).into_iter().partition(|&id| exprs.uses(id, var));
    let mut last = None;
    for comparison in varying {
        let mut exact = Intervals::new(exprs, []);
        let margin = worst_margin(exprs, comparison, &mut exact)?;
        let Limit::AtMost(most) = solve(exprs, margin, var)? else { return None };
        last = Some(last.map_or(most, |last| exprs.min(last, most)));
    }
    otherwise.is_empty().then_some(Guarded { condition: exprs.all(uniform), end: exprs.add(last?, 1), body: then })
}

/// The buffers that `block` allocates.
fn own_buffers(block: &[Stmt]) -> Set<VarId> {
    let mut buffers = Set::default();
    visit(block, &mut |stmt| {
        buffers.extend(if let Stmt::Allocate { buffer, .. } = *stmt { Some(buffer) } else { None })
    });
    buffers
}

/// What lies past the first lanes, in the buffers that a body stores to.
#[derive(Clone, Copy, PartialEq)]
pub enum Lanes {
    Taken,
    /// Elements that exist, and that nothing needs.
    Spare,
}

/// `vectors` on their first `count` lanes. Each lane must keep to its own elements.
pub fn masked(
    exprs: &mut Exprs,
    capabilities: &Capabilities,
    mut vectors: Block,
    count: ExprId,
    rest: Lanes,
) -> Option<Block> {
    // These have room for every lane.
    let mut own = own_buffers(&vectors);
    visit(&vectors, &mut |stmt| match *stmt {
        Stmt::Store { buffer, .. } if rest == Lanes::Spare => _ = own.insert(buffer),
        _ => {}
    });
    let is_own =
        |exprs: &Exprs, load: ExprId| exprs.as_var(exprs[load].args[0]).is_some_and(|from| own.contains(&from));
    let can_mask = |exprs: &Exprs, id: ExprId| {
        !matches!(exprs.scalar(id), Scalar::Bool | Scalar::F16 | Scalar::Idx)
            && capabilities.has_in_pieces(Op::LoadFirst, exprs.ty(id))
    };
    let is_obstacle = |stmt: &Stmt| match *stmt {
        Stmt::Store { buffer, index, value, mode } => match mode {
            _ if exprs.ty(index).is_vector() || !exprs.ty(value).is_vector() => true,
            StoreMode::Assign | StoreMode::Stream => !own.contains(&buffer) && !can_mask(exprs, value),
            StoreMode::Combine(_) | StoreMode::Atomic(_) | StoreMode::Scan(..) => false,
            StoreMode::First(_) | StoreMode::Exclusive | StoreMode::Swap { .. } | StoreMode::Claim(_) => true,
        },
        Stmt::For(_) | Stmt::If { .. } | Stmt::Allocate { .. } | Stmt::Note(_) => false,
        Stmt::Probe { amount: None, .. } => false,
        _ => true,
    };
    let mixes_lanes = |&id: &ExprId| match exprs.op(id) {
        Op::Load => exprs.ty(id).is_vector() && !is_own(exprs, id) && !can_mask(exprs, id),
        // One that all lanes share is harmless, but a vector may be built of one for each lane.
        Op::LoadExtended(..) => exprs.ty(id).is_vector(),
        Op::Build => exprs.reads_in(&[id]).iter().any(|&read| matches!(exprs.op(read), Op::LoadExtended(..))),
        op => op.is_load() || matches!(op, Op::Extract(_) | Op::Slice(_) | Op::AnyLane { .. }),
    };
    if contains(&vectors, &is_obstacle) || exprs.reachable(&roots_in(&vectors)).iter().any(mixes_lanes) {
        return None;
    }
    let mut done = Map::default();
    let mut step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| match exprs.op(id) {
        Op::Load if exprs.ty(id).is_vector() && !is_own(exprs, id) => {
            exprs.intern(Op::LoadFirst, exprs.ty(id), &[args[0], args[1], count])
        }
        _ => exprs.rebuild(id, args),
    };
    visit_mut(&mut vectors, &mut |stmt| {
        let Stmt::Store { buffer, value, mode, .. } = stmt else { return };
        *value = exprs.transform(*value, &mut done, |exprs, id| exprs.reads_memory(id), &mut step);
        match *mode {
            StoreMode::Combine(op) | StoreMode::Atomic(op) => {
                let identity = exprs.identity(op, exprs.scalar(*value));
                let identities = exprs.broadcast(identity, exprs.ty(*value).lanes);
                *value = first_lanes_of(exprs, count, *value, identities);
            }
            _ if own.contains(buffer) => {}
            _ => *mode = StoreMode::First(count),
        }
    });
    Some(vectors)
}

/// The first `count` lanes of `first`, and the rest of `rest`.
pub fn first_lanes_of(exprs: &mut Exprs, count: ExprId, first: ExprId, rest: ExprId) -> ExprId {
    let (lanes, line) = (exprs.ty(first).lanes, [exprs.idx(0), exprs.idx(1)]);
    let numbers = exprs.build(Op::Ramp, Scalar::Idx.lanes(lanes), &line);
    let count = clamped_in_lanes(exprs, count, [0, lanes.into()], lanes);
    let is_first = exprs.lt(numbers, count);
    exprs.select(is_first, first, rest)
}

/// Those of the iterations `lanes` of `var` that the guard of `body` lets through, mostly in narrower vectors.
/// `in_vectors` appends a body for so many iterations of a counter. `None` if that is not worth the code.
pub fn narrower(
    exprs: &mut Exprs,
    capabilities: &Capabilities,
    var: VarId,
    lanes: Range<i64>,
    body: &[Stmt],
    in_vectors: impl Fn(&mut Exprs, VarId, i64, &[Stmt], &mut Block),
) -> Option<Block> {
    let width = i64::from(capabilities.vector_bytes / 4).min((lanes.end - lanes.start) / 2);
    let Guarded { condition, end, body } = as_guarded(exprs, var, body).filter(|_| width >= MIN_LANES)?;
    let (own, read) = (own_buffers(body), exprs.vars_in(&roots_in(body)));
    let builds_up = |stmt: &Stmt| match stmt {
        Stmt::Store { buffer, mode: StoreMode::Assign | StoreMode::Stream, .. } => {
            !own.contains(buffer) && read.contains(buffer)
        }
        Stmt::Store { buffer, .. } => !own.contains(buffer),
        Stmt::Print(_) | Stmt::Probe { amount: Some(_), .. } => true,
        _ => false,
    };
    let may_repeat = !contains(body, &builds_up);
    if may_repeat && !contains(body, &|stmt| matches!(stmt, Stmt::For(_))) {
        return None;
    }

    let (zero, first, name) = (exprs.idx(0), exprs.idx(lanes.start), exprs[var].name.clone());
    let end = exprs.clamp(end, first, lanes.end);
    let count = exprs.sub(end, first);
    let (steps, scalars_from) = if may_repeat {
        let (fills_one, steps) = (exprs.ge(count, width), exprs.div_ceil(count, width));
        (exprs.select(fills_one, steps, 0), exprs.select(fills_one, end, first))
    } else {
        let left = exprs.rem(count, width);
        (exprs.div(count, width), exprs.sub(end, left))
    };
    let vectors = exprs.serial_loop(name.clone(), zero, steps, |exprs, step| {
        let (mut start, last) = (exprs.mul(step, width), exprs.sub(count, width));
        start = if may_repeat { exprs.min(start, last) } else { start };
        let narrow = exprs.idx(width);
        let lane = exprs.new_loop_var(name, zero, narrow);
        let counter = [first, exprs.var(lane)].into_iter().fold(start, |sum, term| exprs.add(sum, term));
        let (mut moved, mut vectors) = (Block::new(), Block::new());
        Rewriter::substituting(exprs, var, counter).copy(body, &mut moved);
        in_vectors(exprs, lane, width, &moved, &mut vectors);
        vectors
    });
    let scalars = Stmt::For(Loop::new(var, scalars_from, end, LoopKind::Serial, body.to_vec()));
    let (mut both, mut out) = (Block::new(), Block::new());
    Rewriter::new(exprs, var, Map::default()).copy(&[vectors, scalars], &mut both);
    push_guarded(exprs, &mut out, condition, both);
    Some(out)
}
