//! Gives the interior of a loop its own body, free of edge clamps and tail guards.
//!
//! A boundary condition clamps every index, and a split guards every iteration, though only the few near an edge need
//! either. The cost is small in itself, but a clamped index is not consecutive, so it also prevents dense vectors. This
//! is index-set splitting: each clamp is expected to leave alone the operand that depends on the counter, and each
//! guard or `Likely` condition to hold. Those expectations are inequalities, which `solve` turns into bounds on the
//! counter, taking the worst case over short inner loops. Between the bounds runs a copy of the body with the clamps
//! and guards removed, and without the selects that test for the same edges.
//!
//! The iterations keep their order, and both edges share one copy of the general body, so a partitioned loop doubles
//! the code instead of tripling it. A parallel loop stays whole, and chooses its body in each iteration.
//!
//! A recursion or a step does so little for each vector that the two at the edges would take half its time. So where each
//! edge is at most one vector, a row has its own copies of the first, the interior and the last. They share their addresses, and their
//! masks and permutes are the same in every row.
//!
//! Needs scalar code with unrolled and vectorized loops still whole.
//!
//! ```text
//! for x in 0..n                       for side in 0..2
//!   out[x] = in[clamp(x - 1, 0, m)]     for x in (side == 0 ? 0..a : b..n): out[x] = in[clamp(x - 1, 0, m)]
//!                                       if side == 0: for x in a..b: out[x] = in[x - 1]
//! ```

use super::Shortfalls;
use super::solve::{Limit, away_from_edges, solve, worst_margin};
use super::trim::trim;
use super::unroll::keep_rolled_in_edge;
use crate::ir::{
    Args, Block, ExprId, Exprs, Interval, Intervals, Loop, LoopKind, Map, Module, Op, Partitioning, Range, Rewriter,
    Scalar, Set, Stmt, Type, VarId, contains, push_guarded, roots_in, visit, visit_mut,
};

/// An inner loop this short can be assumed to lie wholly in the interior, most of the time.
const SHORT_LOOP: i128 = 1024;
/// The interior may lose this many iterations in order to lose a `select`.
const NEAR: i128 = 16;
/// Edges of edges are too rare to be worth more code.
const MAX_EDGE_DEPTH: u32 = 1;

pub fn partition(module: &mut Module) {
    let mut shortfalls = Shortfalls::default();
    partition_block(&mut module.exprs, &mut module.functions[0].body, Place::default(), &mut shortfalls);
    module.warnings.extend(shortfalls.warnings());
}

/// What surrounds a statement.
#[derive(Clone, Copy, Default)]
struct Place {
    /// The counter of a vectorized loop.
    lane: Option<VarId>,
    edge_depth: u32,
    in_kernel: bool,
}

/// Whether a serial loop holds only an unrolled one, which it guards. A kernel's other edges lie between its threads.
fn has_unrolled_tail(exprs: &Exprs, each: &Loop) -> bool {
    let [Stmt::For(Loop { kind: LoopKind::Unrolled, body, .. })] = &each.body[..] else { return false };
    each.kind == LoopKind::Serial && matches!(body[..], [Stmt::If { condition, .. }] if exprs.uses(condition, each.var))
}

fn partition_block(exprs: &mut Exprs, block: &mut Block, place: Place, shortfalls: &mut Shortfalls) {
    for mut stmt in std::mem::take(block) {
        match stmt {
            // Lanes must keep in step.
            Stmt::For(Loop { kind: LoopKind::GpuLanes, .. }) => {}
            Stmt::For(ref mut each) if each.kind.is_gpu() => {
                partition_block(exprs, &mut each.body, Place { in_kernel: true, ..place }, shortfalls)
            }
            Stmt::For(ref mut each) if place.in_kernel && !has_unrolled_tail(exprs, each) => {
                partition_block(exprs, &mut each.body, place, shortfalls)
            }
            Stmt::For(ref mut each @ Loop { kind: LoopKind::Vector, var, .. }) => {
                partition_block(exprs, &mut each.body, Place { lane: Some(var), ..place }, shortfalls)
            }
            Stmt::For(mut each @ Loop { kind: LoopKind::Serial | LoopKind::Parallel, .. }) => {
                if place.lane.is_none() && !place.in_kernel {
                    trim(exprs, &mut each);
                }
                partition_loop(exprs, each, place, shortfalls, block);
                continue;
            }
            _ => stmt.blocks_mut().into_iter().for_each(|inner| partition_block(exprs, inner, place, shortfalls)),
        }
        block.push(stmt);
    }
}

fn partition_loop(exprs: &mut Exprs, mut whole: Loop, place: Place, shortfalls: &mut Shortfalls, out: &mut Block) {
    let Some(inside) = Interior::find(exprs, &whole, place.lane, None) else {
        if whole.partitioning == Partitioning::Always {
            let counter = &exprs[whole.var];
            let cause =
                format!("the loop `{}` is not partitioned: no clamp or guard inside depends on it", counter.name);
            shortfalls.missed(counter, cause, "remove `always_partition`, or apply it to the loop that meets the edge");
        }
        partition_block(exprs, &mut whole.body, place, shortfalls);
        return out.push(with_choice_outside(exprs, whole));
    };
    shortfalls.met(&exprs[whole.var]);
    let (first, stop) = inside.bounds(exprs, &whole);
    let is_sweep = whole.kind == LoopKind::Serial && first != whole.begin && stop != whole.end;
    let ends = (is_sweep && is_sweep_of_vectors(exprs, &whole.body))
        .then(|| [End::First, End::Last].map(|which| alone(exprs, &whole, which, &inside, place)));
    let mut interior = Block::new();
    let simplified = inside.body(exprs, &whole);
    let Loop { var, begin, end, kind, body: mut edge, .. } = whole;
    Rewriter::new(exprs, var, Map::default()).copy(&simplified, &mut interior);
    partition_block(exprs, &mut interior, place, shortfalls);
    keep_rolled_in_edge(exprs, &mut edge, place.in_kernel);
    if place.edge_depth < MAX_EDGE_DEPTH {
        partition_block(exprs, &mut edge, Place { edge_depth: place.edge_depth + 1, ..place }, shortfalls);
    }

    if kind == LoopKind::Parallel {
        let counter = exprs.var(var);
        let inside = [exprs.le(first, counter), exprs.lt(counter, stop)];
        let body = vec![Stmt::If { condition: exprs.all(inside), then: interior, otherwise: edge }];
        return out.push(Stmt::For(Loop::new(var, begin, end, kind, body)));
    }
    let over = |exprs: &mut Exprs, begin, end, body: Block, out: &mut Block| {
        Rewriter::new(exprs, var, Map::default()).copy(&[Stmt::For(Loop::new(var, begin, end, kind, body))], out);
    };
    if first == begin {
        over(exprs, begin, stop, interior, out);
        over(exprs, stop, end, edge, out);
    } else if stop == end {
        over(exprs, begin, first, edge, out);
        over(exprs, first, end, interior, out);
    } else {
        let usual = ends.map(|[(mut row, is_first_alone), (last, is_last_alone)]| {
            over(exprs, first, stop, interior.clone(), &mut row);
            row.extend(last);
            (exprs.and(is_first_alone, is_last_alone), row)
        });
        let (zero, two) = (exprs.idx(0), exprs.idx(2));
        let general = exprs.serial_loop("side", zero, two, |exprs, side| {
            let is_first = exprs.eq(side, 0);
            let (from, to) = (exprs.select(is_first, begin, stop), exprs.select(is_first, first, end));
            let (mut body, mut middle) = (Block::new(), Block::new());
            over(exprs, from, to, edge, &mut body);
            over(exprs, first, stop, interior, &mut middle);
            body.push(Stmt::when(is_first, middle));
            body
        });
        out.push(match usual {
            Some((condition, then)) => Stmt::If { condition, then, otherwise: vec![general] },
            None => general,
        });
    }
}

/// Has a loop that holds only a choice between two bodies, which it cannot change, make that choice once.
fn with_choice_outside(exprs: &mut Exprs, mut whole: Loop) -> Stmt {
    let (var, is_serial) = (whole.var, whole.kind == LoopKind::Serial);
    match &mut whole.body[..] {
        [Stmt::If { condition, then, otherwise }]
            if is_serial
                && !otherwise.is_empty()
                && !exprs.uses(*condition, var)
                && !exprs.reads_memory(*condition) =>
        {
            let (condition, bodies) = (*condition, [then, otherwise].map(std::mem::take));
            let [then, otherwise] = bodies.map(|body| {
                let mut copy = Block::new();
                Rewriter::new(exprs, var, Map::default()).copy(&[Stmt::For(Loop { body, ..whole.clone() })], &mut copy);
                copy
            });
            Stmt::If { condition, then, otherwise }
        }
        _ => Stmt::For(whole),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    First,
    Last,
}

/// The iteration at one end of a loop, if it is not `inside`. Also the condition that no other there is outside, and that it is
/// far from the other edge.
fn alone(exprs: &mut Exprs, whole: &Loop, which: End, inside: &Interior, place: Place) -> (Block, ExprId) {
    let (first, stop) = inside.bounds(exprs, whole);
    let (at, next, is_edge) = match which {
        End::First => (whole.begin, exprs.sub(first, 1), exprs.lt(whole.begin, first)),
        End::Last => (exprs.sub(whole.end, 1), stop, exprs.lt(stop, whole.end)),
    };
    // Without a test around it, the rest of the row can use its addresses.
    let is_certain = inside.limits.iter().any(|&limit| match (which, limit) {
        (End::First, Limit::AtLeast(least)) => exprs.proves_at_most(at, least, -1),
        (End::Last, Limit::AtMost(most)) => exprs.proves_at_most(most, at, -1),
        _ => false,
    });
    let is_edge = if is_certain { exprs.bool(true) } else { is_edge };
    let (mut tests, mut body) = (vec![exprs.eq(at, next)], whole.body.clone());
    if let Some(far) = Interior::find(exprs, whole, place.lane, Some(which)) {
        tests.extend(far.limits.iter().map(|&limit| match limit {
            Limit::AtLeast(least) => exprs.le(least, at),
            Limit::AtMost(most) => exprs.le(at, most),
        }));
        body = far.body(exprs, whole);
    }
    keep_rolled_in_edge(exprs, &mut body, place.in_kernel);
    let (mut copy, mut guarded) = (Block::new(), Block::new());
    Rewriter::substituting(exprs, whole.var, at).copy(&body, &mut copy);
    push_guarded(exprs, &mut guarded, is_edge, copy);
    let (is_absent, is_alone) = (exprs.not(is_edge), exprs.all(tests));
    (guarded, exprs.or(is_absent, is_alone))
}

/// Whether it is a loop of vectors that reads what it writes, as in a recursion or a step.
fn is_sweep_of_vectors(exprs: &Exprs, body: &Block) -> bool {
    let is_loop = |wanted: LoopKind| move |stmt: &Stmt| matches!(stmt, Stmt::For(each) if each.kind == wanted);
    let loads = exprs.postorder(&roots_in(body), |id| exprs.reads_memory(id));
    let is_read = |buffer: VarId| {
        loads.iter().any(|&id| {
            matches!(exprs.op(id), Op::Load | Op::LoadExtended(..)) && exprs.as_var(exprs[id].args[0]) == Some(buffer)
        })
    };
    // An inline reduction also reads what it writes, but within one iteration.
    let is_local = |var: VarId| contains(body, &|stmt| matches!(*stmt, Stmt::Allocate { buffer, .. } if buffer == var));
    contains(body, &is_loop(LoopKind::Vector))
        && !contains(body, &is_loop(LoopKind::Serial))
        && contains(body, &|stmt| matches!(*stmt, Stmt::Store { buffer, .. } if is_read(buffer) && !is_local(buffer)))
}

/// Which counters an expression uses.
#[derive(Clone, Copy, Default)]
struct Uses {
    own: bool,
    /// That of an unrolled or vectorized loop.
    wide: bool,
    short_loop: bool,
    /// That of a long loop, or anything else that is bound inside.
    unknown: bool,
}

impl Uses {
    fn or(self, other: Uses) -> Uses {
        Uses {
            own: self.own || other.own,
            wide: self.wide || other.wide,
            short_loop: self.short_loop || other.short_loop,
            unknown: self.unknown || other.unknown,
        }
    }
}

/// What simplifies in the iterations that meet `limits`.
struct Interior {
    replaced: Map<ExprId, ExprId>,
    limits: Vec<Limit>,
}

impl Interior {
    /// Where it begins and ends, within the loop.
    fn bounds(&self, exprs: &mut Exprs, whole: &Loop) -> (ExprId, ExprId) {
        let (mut first, mut stop) = (whole.begin, whole.end);
        for &limit in &self.limits {
            match limit {
                Limit::AtLeast(least) => first = exprs.max(first, least),
                Limit::AtMost(most) => {
                    let after = exprs.add(most, 1);
                    stop = exprs.min(stop, after);
                }
            }
        }
        let first = if first == whole.begin { first } else { exprs.min(first, whole.end) };
        (first, if stop == whole.end { stop } else { exprs.max(stop, first) })
    }

    fn body(mut self, exprs: &mut Exprs, whole: &Loop) -> Block {
        let (mut body, var) = (whole.body.clone(), whole.var);
        visit_mut(&mut body, &mut |stmt| {
            for id in stmt.exprs_mut() {
                *id = exprs.transform(*id, &mut self.replaced, |exprs, id| exprs.may_use(id, var), Exprs::rebuild);
            }
        });
        body
    }

    /// Left to itself, `None` unless this loop is the best one to remove some cost from an innermost loop. For the
    /// iteration at one `end`, it has only the limits that keep away from the other.
    fn find(exprs: &mut Exprs, whole: &Loop, lane: Option<VarId>, end: Option<End>) -> Option<Interior> {
        if whole.partitioning == Partitioning::Never {
            return None;
        }
        let is_forced = whole.partitioning == Partitioning::Always;
        let mut counters = vec![(whole.var, Uses { own: true, ..Uses::default() })];
        counters.extend(lane.map(|lane| (lane, Uses { wide: true, ..Uses::default() })));
        let (mut conditions, mut positions, mut is_innermost) = (Vec::new(), Vec::new(), true);
        let (mut ranges, mut has_long_loop) = (Vec::new(), false);
        let taps = tap_loops(exprs, whole);
        visit(&whole.body, &mut |stmt| {
            let mut uses = Uses::default();
            match *stmt {
                Stmt::For(Loop { kind: LoopKind::Vector | LoopKind::Unrolled, .. }) => uses.wide = true,
                Stmt::For(Loop { var, .. }) if taps.contains_key(&var) => (is_innermost, has_long_loop) = (false, true),
                Stmt::For(Loop { var, begin, end, partitioning, .. }) => {
                    let (lo, hi) = exprs[var].range.ints();
                    uses.unknown = hi - lo >= SHORT_LOOP;
                    // A short loop that stays whole leaves its clamps to this one, as an unrolled loop does.
                    uses.short_loop = uses.unknown || partitioning != Partitioning::Never;
                    is_innermost &= !uses.short_loop;
                    has_long_loop |= uses.unknown;
                    ranges.extend([begin, end]);
                }
                Stmt::If { condition, .. } => conditions.push(condition),
                Stmt::Store { index, .. } => positions.push(index),
                _ => uses.unknown = true,
            }
            counters.extend(stmt.bound_var().map(|var| (var, uses)));
        });
        let is_kernel = |stmt: &Stmt| matches!(stmt, Stmt::For(each) if each.kind.is_gpu());
        let has_wide_loop = counters.iter().any(|(_, uses)| uses.wide);
        // A window that slides by a few points at a time spends much of its time on finding its range.
        let mut steps =
            if has_long_loop { Vec::new() } else { exprs.postorder(&ranges, |id| exprs.may_use(id, whole.var)) };
        steps.retain(|&id| exprs.op(id) == Op::Likely);
        let steps: Set<ExprId> = steps.into_iter().flat_map(|id| exprs.conjuncts(id)).collect();
        positions.extend(ranges);
        let may_gain = is_forced || is_innermost || has_wide_loop || !steps.is_empty();
        if !may_gain || contains(&whole.body, &is_kernel) {
            return None;
        }

        let oldest = lane.map_or(whole.var, |lane| lane.min(whole.var));
        let moves = |exprs: &Exprs, id| exprs.may_use(id, oldest);
        let nodes = exprs.postorder(&roots_in(&whole.body), |id| moves(exprs, id));
        conditions.extend(nodes.iter().filter(|&&id| exprs.op(id) == Op::Likely));
        positions.extend(nodes.iter().filter(|&&id| exprs.op(id).reads_memory()).chain(&conditions));
        let expected: Set<ExprId> = conditions.iter().flat_map(|&condition| exprs.conjuncts(condition)).collect();
        let candidates = exprs.postorder(&positions, |id| moves(exprs, id));
        let choices: Vec<ExprId> =
            nodes.iter().filter(|&&id| exprs.op(id) == Op::Select).map(|&id| exprs[id].args[0]).collect();
        let tests = exprs.postorder(&choices, |id| exprs.scalar(id) == Scalar::Bool && moves(exprs, id));

        let inner = counters[1..]
            .iter()
            .filter(|(_, uses)| !uses.unknown)
            .map(|&(var, _)| (var, taps.get(&var).copied().unwrap_or_else(|| constant_interval(exprs, var))));
        let inner: Vec<_> = inner.collect();
        let mut finder = Finder { var: whole.var, end, intervals: Intervals::new(exprs, inner), limits: Vec::new() };
        let mut uses: Map<ExprId, Uses> = counters.iter().map(|&(var, uses)| (exprs.var(var), uses)).collect();
        let (mut replaced, mut is_worthwhile) = (Map::default(), false);
        for id in candidates {
            if exprs[id].args.is_empty() {
                continue;
            }
            let of = |args: &[ExprId]| {
                args.iter().filter_map(|arg| uses.get(arg)).fold(Uses::default(), |all, &each| all.or(each))
            };
            let all = of(&exprs[id].args);
            // Whether a load passes the edge does not depend on its row.
            let used = if matches!(exprs.op(id), Op::LoadExtended(..)) { of(&exprs[id].args[2..]) } else { all };
            uses.insert(id, all);
            let args: Args = exprs[id].args.iter().map(|arg| *replaced.get(arg).unwrap_or(arg)).collect();
            let mut simpler = exprs.rebuild(id, &args);
            if used.own
                && !used.unknown
                && exprs.op(simpler) == exprs.op(id)
                && let Some(interior) = finder.in_interior(exprs, simpler, expected.contains(&id))
            {
                simpler = interior;
                // Beside vectors, a clamp of a scalar costs less than a second loop does.
                let is_costly = used.wide || (is_innermost && (lane.is_none() || expected.contains(&id)));
                is_worthwhile |= is_forced || steps.contains(&id) || (!used.short_loop && is_costly);
            }
            // A guard inside a stage that is computed here goes with the clamp that cuts its region short.
            let is_gone = expected.contains(&id) && exprs.as_bool(simpler) == Some(true);
            is_worthwhile |= is_gone && used.wide && !used.short_loop;
            if simpler != id {
                replaced.insert(id, simpler);
            }
        }
        for test in tests.into_iter().filter(|_| is_worthwhile) {
            let args: Args =
                exprs.args(test).into_iter().map(|arg| finder.simplified(exprs, arg, &mut replaced)).collect();
            let simpler = exprs.rebuild(test, &args);
            let is_known = exprs
                .vars_in(&[simpler])
                .into_iter()
                .all(|var| uses.get(&exprs.var(var)).is_none_or(|uses| !uses.unknown));
            let settled = is_known.then(|| finder.settled(exprs, simpler)).flatten();
            replaced.entry(test).or_insert(settled.unwrap_or(simpler));
        }
        is_worthwhile.then_some(Interior { replaced, limits: finder.limits })
    }
}

/// The ranges of the serial loops inside vectorized ones, such as a filter's taps, that no iteration of `whole` changes.
fn tap_loops(exprs: &mut Exprs, whole: &Loop) -> Map<VarId, Interval> {
    let mut found = Map::default();
    visit(&whole.body, &mut |stmt| {
        let Stmt::For(Loop { kind: LoopKind::Vector, body, .. }) = stmt else { return };
        visit(body, &mut |stmt| match *stmt {
            Stmt::For(Loop { var, begin, end, kind: LoopKind::Serial, partitioning: Partitioning::Auto, .. })
                if ![begin, end].iter().any(|&id| exprs.may_use(id, whole.var) || exprs.reads_memory(id)) =>
            {
                found.insert(var, Interval { lo: begin, hi: exprs.sub(end, 1) });
            }
            _ => {}
        });
    });
    found
}

fn constant_interval(exprs: &mut Exprs, var: VarId) -> Interval {
    let Range::Int(lo, hi) = exprs[var].range else { unreachable!("a counter is an integer") };
    Interval { lo: exprs.int(Type::IDX, lo), hi: exprs.int(Type::IDX, hi) }
}

struct Finder {
    var: VarId,
    end: Option<End>,
    intervals: Intervals,
    limits: Vec<Limit>,
}

impl Finder {
    fn simplified(&self, exprs: &mut Exprs, id: ExprId, replaced: &mut Map<ExprId, ExprId>) -> ExprId {
        exprs.transform(id, replaced, |exprs, id| exprs.may_use(id, self.var), Exprs::rebuild)
    }

    /// The value of a comparison in the interior, if it changes just where that ends anyway, or very near.
    fn settled(&mut self, exprs: &mut Exprs, test: ExprId) -> Option<ExprId> {
        let mut cases = [(test, true), (exprs.not(test), false)].into_iter();
        cases.find_map(|(condition, value)| {
            let margin = worst_margin(exprs, condition, &mut self.intervals)?;
            let limit = solve(exprs, margin, self.var)?;
            let is_near = |other: &Limit| match (limit, *other) {
                (Limit::AtLeast(a), Limit::AtLeast(b)) | (Limit::AtMost(a), Limit::AtMost(b)) => {
                    exprs.proves_at_most(a, b, NEAR) && exprs.proves_at_most(b, a, NEAR)
                }
                _ => false,
            };
            self.limits.iter().any(is_near).then(|| {
                self.limits.push(limit);
                exprs.bool(value)
            })
        })
    }

    /// What `id` is in the interior, if limits on the counter can make it so.
    fn in_interior(&mut self, exprs: &mut Exprs, id: ExprId, is_expected: bool) -> Option<ExprId> {
        let (conditions, value) = away_from_edges(exprs, id, is_expected, |exprs, side| exprs.uses(side, self.var))?;
        let mut limits = Vec::new();
        for condition in conditions {
            if exprs.as_bool(condition) != Some(true) {
                let margin = worst_margin(exprs, condition, &mut self.intervals)?;
                limits.push(solve(exprs, margin, self.var).filter(|limit| match limit {
                    Limit::AtLeast(_) => self.end != Some(End::First),
                    Limit::AtMost(_) => self.end != Some(End::Last),
                })?);
            }
        }
        self.limits.extend(limits);
        Some(value)
    }
}
