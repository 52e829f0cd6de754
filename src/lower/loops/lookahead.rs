//! Prefetches the rows of large buffers that a loop over rows is about to read or write.
//!
//! A CPU prefetches by itself only along a row that it is already reading. It cannot follow a narrow tile down the image,
//! and while later stages compute on one row it fetches nothing, so waiting and arithmetic take turns. Here each innermost
//! vector loop is a sweep along a row. If the row is short, the sweep prefetches the same columns some rows further down.
//! If it is long, the next row is prefetched by the costliest sweep in the loop over rows, which hides the wait best.
//! One stage that has whole rows to itself never pauses, so the CPU follows it, and prefetches would only take load slots.
//! A loop that goes down a column of vectors is its own loop over rows, each of one step.
//!
//! The addresses may lie past the buffer, so this needs a back end whose prefetches cannot fault. It takes vectorized code,
//! before outlining separates allocations from their uses.
//!
//! ```text
//! for y                                    for y
//!   for x: a[16 x] = in[w y + 16 x]          for x: a[16 x] = in[w y + 16 x]
//!   for x: out[..] = costly(a)               for x: prefetch in[w (y + 1) + 16 x]; out[..] = costly(a)
//! ```

use indexmap::{IndexMap, IndexSet};

use crate::ir::{
    Block, ExprId, Exprs, LoopKind, Map, Module, Op, Scalar, Set, Stmt, StoreMode, Type, VarId, contains, roots_in,
    visit_mut,
};

const LINE_BYTES: i64 = 64;
/// A row of up to this many bytes is short. It is also the most that one step of a sweep can cover.
const SHORT_ROW_BYTES: i64 = 1024;
/// No tile bounds a sweep that may take so many steps.
const WHOLE_ROW_STEPS: i128 = 1 << 20;
/// About how much must be on its way to hide the latency of memory.
const BYTES_AHEAD: i64 = 4096;
const MAX_ROWS_AHEAD: i64 = 16;
/// A loop of so few iterations, such as one over channels, is taken as part of a row.
const FEW_ITERATIONS: i128 = 4;
/// For each step of a sweep. More would cost a loop whose data is in the cache too much.
const MAX_PREFETCHES: usize = 16;
/// Streams are compared in pairs, so a sweep with more than these is left alone.
const MAX_STREAMS: usize = 64;
/// About how many a math function expands into.
const MATH_OPERATIONS: usize = 16;

#[derive(Clone, Copy)]
struct Counter {
    var: VarId,
    begin: ExprId,
    extent: ExprId,
}

/// An innermost loop that stores vectors to memory, without branches.
struct Sweep {
    counter: Counter,
    /// The serial loops around it in its task, outermost first.
    around: Vec<Counter>,
    /// The elements by which its stores move in a step, or `None` if it goes down a column.
    advance: Option<i64>,
    /// The buffer that it fills.
    stored: VarId,
    operations: usize,
    accesses: Vec<Access>,
}

impl Sweep {
    fn lies_in(&self, counter: VarId) -> bool {
        self.around.iter().any(|each| each.var == counter)
    }
}

/// A load or a store, which must read its cache line too.
struct Access {
    buffer: VarId,
    index: ExprId,
    ty: Type,
}

/// Where a sweep starts to read a row, and how many elements a step covers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stream {
    buffer: VarId,
    element: Scalar,
    start: ExprId,
    step: i64,
}

#[derive(Default)]
struct Survey {
    sweeps: Vec<Sweep>,
    /// The buffers that are small, or made inside a loop, and so likely to be in the cache.
    cached: Set<VarId>,
    /// For each variable, the counter of the innermost loop that it lives in.
    homes: Map<VarId, VarId>,
}

pub fn prefetch_rows(module: &mut Module) {
    let (exprs, body) = (&mut module.exprs, &mut module.functions[0].body);
    // A schedule that has prefetches of its own knows better.
    if contains(body, &|stmt| matches!(stmt, Stmt::Prefetch(_))) {
        return;
    }
    let mut survey = Survey::default();
    survey.walk(exprs, body, &[], None);
    let mut prefetches: Map<VarId, IndexSet<ExprId>> = Map::default();
    for sweep in survey.sweeps.iter().filter(|sweep| !sweep.accesses.is_empty()) {
        let Some((issuer, addresses)) = survey.plan(exprs, sweep) else { continue };
        let planned = prefetches.entry(issuer).or_default();
        planned.extend(addresses);
        planned.truncate(MAX_PREFETCHES);
    }
    visit_mut(body, &mut |stmt| {
        if let Stmt::For(each) = stmt
            && let Some(addresses) = prefetches.remove(&each.var)
        {
            each.body.splice(0..0, addresses.into_iter().map(Stmt::Prefetch));
        }
    });
}

impl Survey {
    fn walk(&mut self, exprs: &mut Exprs, block: &Block, around: &[Counter], home: Option<VarId>) {
        for stmt in block {
            self.homes.extend(stmt.bound_var().zip(home));
            match stmt {
                &Stmt::Allocate { buffer, count, .. } if home.is_some() || exprs.upper_bound(count) < 1 << 16 => {
                    self.cached.insert(buffer);
                }
                Stmt::For(each) => {
                    self.homes.insert(each.var, each.var);
                    let counter = Counter { var: each.var, begin: each.begin, extent: exprs.sub(each.end, each.begin) };
                    if each.kind != LoopKind::Serial {
                        self.walk(exprs, &each.body, &[], Some(each.var));
                        continue;
                    }
                    self.walk(exprs, &each.body, &[around, &[counter]].concat(), Some(each.var));
                    if each.body.iter().all(|stmt| stmt.blocks().is_empty()) {
                        self.sweeps.extend(self.as_sweep(exprs, counter, around, &each.body));
                    }
                }
                _ => stmt.blocks().into_iter().for_each(|inner| self.walk(exprs, inner, around, home)),
            }
        }
    }

    /// A loop whose stores stand still is a sum over taps, most of which the point before has read.
    fn as_sweep(&self, exprs: &Exprs, counter: Counter, around: &[Counter], body: &Block) -> Option<Sweep> {
        let (stored, advance) = body.iter().find_map(|stmt| match *stmt {
            Stmt::Store { buffer, index, value, .. }
                if exprs.ty(value).is_vector() && exprs.uses(index, counter.var) =>
            {
                Some((buffer, step_along_row(exprs, index, exprs.scalar(value), counter.var)))
            }
            _ => None,
        })?;
        let nodes = exprs.postorder(&roots_in(body), |id| exprs.reads_memory(id));
        let loads = nodes.iter().filter_map(|&id| match (exprs.op(id), &exprs[id].args[..]) {
            (Op::Load, &[buffer, index]) => Some(Access { buffer: exprs.as_var(buffer)?, index, ty: exprs.ty(id) }),
            _ => None,
        });
        let stores = body.iter().filter_map(|stmt| match *stmt {
            Stmt::Store { buffer, index, value, mode: StoreMode::Assign } => {
                Some(Access { buffer, index, ty: exprs.ty(value) })
            }
            _ => None,
        });
        let may_miss = |&Access { buffer, index, ty }: &Access| {
            ty.is_vector()
                && !self.cached.contains(&buffer)
                && !exprs.reads_memory(index)
                && exprs.uses(index, counter.var)
                && !is_in_window(exprs, index)
        };
        // A recursion or a step reads rows that it has just written.
        let loads = loads.filter(|load| stores.clone().all(|store| store.buffer != load.buffer));
        let cost = |&id: &ExprId| if let Op::Math(_) | Op::RoughMath(_) = exprs.op(id) { MATH_OPERATIONS } else { 1 };
        let (operations, accesses) =
            (nodes.iter().map(cost).sum(), loads.chain(stores.clone()).filter(may_miss).collect());
        Some(Sweep { counter, around: around.into(), advance, stored, operations, accesses })
    }

    /// The counter of the loop that is to prefetch for `sweep`, and the addresses.
    fn plan(&self, exprs: &mut Exprs, sweep: &Sweep) -> Option<(VarId, Vec<ExprId>)> {
        let (along, down) = streams_of(exprs, sweep);
        // The loop over rows, and those inside it.
        let (mut streams, nest, steps) = match down.is_empty() {
            true => (along, &sweep.around[depth_of_rows(exprs, sweep)?..], exprs.upper_bound(sweep.counter.extent)),
            false => (down, std::slice::from_ref(&sweep.counter), 1),
        };
        let widest = streams.iter().map(|stream| stream.step * i64::from(stream.element.bytes())).max()?;
        let (rows, row_bytes) = (nest[0], steps.clamp(1, SHORT_ROW_BYTES as i128 + 1) as i64 * widest);
        let height = i64::try_from(exprs.upper_bound(rows.extent)).unwrap_or(i64::MAX);
        (i128::from(height) > FEW_ITERATIONS).then_some(())?;
        let is_alone = self.sweeps.iter().all(|other| other.stored == sweep.stored || !other.lies_in(rows.var));
        (steps < WHOLE_ROW_STEPS || !is_alone).then_some(())?;
        // The sweep that issues the prefetches, and how many rows ahead.
        let (issuer, distance) = match row_bytes {
            _ if steps > 1 && row_bytes > SHORT_ROW_BYTES => (self.costliest_beside(exprs, sweep, rows), 1),
            _ => (sweep, (BYTES_AHEAD / row_bytes).min(MAX_ROWS_AHEAD).min(height / 4).max(1)),
        };
        for &inner in nest[1..].iter().rev().filter(|inner| !issuer.lies_in(inner.var)) {
            streams = in_each_iteration(exprs, streams, inner, rows)?;
        }
        (streams.len() <= MAX_STREAMS).then_some(())?;
        let is_in_scope = |var: &VarId| {
            let is_in_nest = |home: &VarId| nest.iter().chain([&sweep.counter]).any(|each| each.var == *home);
            *var == rows.var || issuer.lies_in(*var) || !self.homes.get(var).is_some_and(is_in_nest)
        };

        let mut addresses = Vec::new();
        for Stream { buffer, element, start, step } in leading(exprs, &streams, rows.var, distance) {
            // The start of a loop may be a load, which is not valid for a later row.
            if exprs.reads_memory(start) || !exprs.vars_in(&[start]).iter().chain([&buffer]).all(is_in_scope) {
                continue;
            }
            // Both sweeps are taken to store rows of one length.
            let step = issuer.advance.zip(sweep.advance).map_or(step, |(own, theirs)| (step * own / theirs).max(1));
            let (position, size) = (exprs.var(issuer.counter.var), i64::from(element.bytes()));
            let done = exprs.sub(position, issuer.counter.begin);
            let skipped = exprs.mul(done, if rows.var == issuer.counter.var { 0 } else { step });
            let first = exprs.add(start, skipped);
            for offset in (0..step).step_by((LINE_BYTES / size) as usize).take(MAX_PREFETCHES + 1) {
                let args = [exprs.var(buffer), exprs.add(first, offset)];
                addresses.push(exprs.build(Op::Address { element, written: false }, Type::PTR, &args));
            }
        }
        Some((issuer.counter.var, addresses))
    }

    /// Among the sweeps along long rows that run about once for each iteration of `rows`.
    fn costliest_beside<'a>(&'a self, exprs: &mut Exprs, sweep: &'a Sweep, rows: Counter) -> &'a Sweep {
        let mut best = sweep;
        for other in self.sweeps.iter().filter(|other| other.lies_in(rows.var)) {
            if other.operations > best.operations
                && other.advance.is_some()
                && exprs.upper_bound(other.counter.extent) > FEW_ITERATIONS
                && depth_of_rows(exprs, other).is_some_and(|depth| other.around[depth].var == rows.var)
            {
                best = other;
            }
        }
        best
    }
}

/// A window that slides has a remainder for its row, and stays in the cache wherever it is stored.
fn is_in_window(exprs: &Exprs, index: ExprId) -> bool {
    let is_fold = |id: &ExprId| exprs.op(*id) == Op::Mod && exprs.as_idx(exprs[*id].args[1]).is_some();
    let mut atoms = exprs.linear(index).terms.into_iter().map(|term| term.0);
    atoms.any(|atom| is_fold(&atom) || (exprs.op(atom) == Op::Mul && exprs[atom].args.iter().any(is_fold)))
}

/// The constant by which `index` moves in a step of `counter`, if that keeps to a row.
fn step_along_row(exprs: &Exprs, index: ExprId, element: Scalar, counter: VarId) -> Option<i64> {
    let moving = exprs.linear(index).take_terms(|atom, _| exprs.uses(atom, counter));
    let [(atom, step)] = moving.terms[..] else { return None };
    let is_short = (1..=SHORT_ROW_BYTES / i64::from(element.bytes())).contains(&step);
    (exprs.as_var(atom) == Some(counter) && is_short).then_some(step)
}

/// What a sweep touches along rows, and what down columns. Accesses that lie side by side make one stream.
fn streams_of(exprs: &mut Exprs, sweep: &Sweep) -> (Vec<Stream>, Vec<Stream>) {
    let mut spans: IndexMap<_, Vec<(i64, i64)>> = IndexMap::new();
    for &Access { buffer, index, ty } in &sweep.accesses {
        let mut place = exprs.linear(index);
        let first = std::mem::take(&mut place.constant);
        let span = (first, first.saturating_add(ty.lanes.into()));
        spans.entry((buffer, ty.scalar, exprs.sum(&place))).or_default().push(span);
    }
    let (mut along, mut down) = (Vec::new(), Vec::new());
    let Counter { var, begin, .. } = sweep.counter;
    for ((buffer, element, place), mut spans) in spans {
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let is_near = next.0 <= kept.1.saturating_add(LINE_BYTES);
            kept.1 = if is_near { kept.1.max(next.1) } else { kept.1 };
            is_near
        });
        for (first, end) in spans {
            let start = exprs.add(place, first);
            match step_along_row(exprs, place, element, var) {
                Some(step) => {
                    along.push(Stream { buffer, element, start: exprs.substitute(start, &[(var, begin)]), step })
                }
                None if moves_by_rows(exprs, place, element, var) => {
                    down.push(Stream { buffer, element, start, step: end - first })
                }
                None => {}
            }
        }
    }
    (along, down)
}

/// Whether a step of `counter` moves `index` by a stride that is long, or not known until run time.
fn moves_by_rows(exprs: &Exprs, index: ExprId, element: Scalar, counter: VarId) -> bool {
    let is_long = |factor: i64| factor.unsigned_abs() > (SHORT_ROW_BYTES / i64::from(element.bytes())) as u64;
    let mut terms = exprs.linear(index).terms.into_iter();
    terms.any(|(atom, factor)| (exprs.op(atom) == Op::Mul || is_long(factor)) && exprs.uses(atom, counter))
}

fn moved(exprs: &mut Exprs, id: ExprId, counter: VarId, by: i64) -> ExprId {
    let position = exprs.var(counter);
    let later = exprs.add(position, by);
    exprs.substitute(id, &[(counter, later)])
}

/// How often `inner` runs at most, if that is few. The first iteration of `rows` is left out, since it fills any sliding window.
fn few_iterations(exprs: &mut Exprs, inner: Counter, rows: Counter) -> Option<i64> {
    let extent = moved(exprs, inner.extent, rows.var, 1);
    Some(exprs.upper_bound(extent)).filter(|&most| most <= FEW_ITERATIONS).map(|most| most.max(0) as i64)
}

/// The position of the outermost long loop around a sweep that has only short loops between them.
fn depth_of_rows(exprs: &mut Exprs, sweep: &Sweep) -> Option<usize> {
    (0..sweep.around.len()).find(|&depth| {
        let rows = sweep.around[depth];
        exprs.upper_bound(rows.extent) > FEW_ITERATIONS
            && sweep.around[depth + 1..].iter().all(|&inner| few_iterations(exprs, inner, rows).is_some())
    })
}

/// The streams of all iterations of a short loop, unless they are too many.
fn in_each_iteration(exprs: &mut Exprs, streams: Vec<Stream>, inner: Counter, rows: Counter) -> Option<Vec<Stream>> {
    let mut all = IndexSet::new();
    for iteration in 0..few_iterations(exprs, inner, rows)? {
        let position = [(inner.var, exprs.add(inner.begin, iteration))];
        all.extend(streams.iter().map(|&stream| Stream { start: exprs.substitute(stream.start, &position), ..stream }));
    }
    (all.len() <= MAX_STREAMS).then(|| all.into_iter().collect())
}

/// The streams `distance` rows on, without those that stand still or follow another, as the upper rows of a stencil do.
fn leading(exprs: &mut Exprs, streams: &[Stream], rows: VarId, distance: i64) -> Vec<Stream> {
    let mut ahead = |by: i64| -> Vec<Stream> {
        streams.iter().map(|&stream| Stream { start: moved(exprs, stream.start, rows, by), ..stream }).collect()
    };
    let (now, next) = (ahead(distance), ahead(distance + 1));
    let is_read_now = |later: &Stream| {
        now.iter().any(|stream| {
            let apart = exprs.difference(stream.start, later.start);
            stream.buffer == later.buffer
                && apart.terms.is_empty()
                && apart.constant.unsigned_abs() < stream.step as u64
        })
    };
    now.iter().zip(&next).filter(|(_, later)| !is_read_now(later)).map(|(&stream, _)| stream).collect()
}
