//! Keeps the points that an update accumulates into in registers, while the loops over its domain run.
//!
//! Each step of a sum would otherwise load and store its point, and wait for the store before. Only here is it known
//! that the iterations of a loop touch different points, whatever the strides are. So where a loop leaves the point
//! alone, and all that move it inside are unrolled or vectorized, the points are copied to a small array before the
//! loop and back after it, under the same guards. `registers` later cuts that array into variables.
//!
//! A branch for each sum would cost an edge tile several times what its arithmetic does. So between the copies, a point
//! past a tail's end repeats the work of the first, and its sum is never copied back.
//!
//! ```text
//! for r: vectorized l in 0..8                  allocate sums[8]; vectorized l: sums[l] = f[x + l]
//!   f[x + l] = in[x + l + r] + f[x + l]        for r: vectorized l: sums[l] = in[x + l + r] + sums[l]
//!                                              vectorized l: f[x + l] = sums[l]
//! ```

use crate::ir::{
    Block, ExprId, Exprs, Loop, LoopKind, Map, Memory, Op, Partitioning, Scalar, Set, Stmt, StoreMode, VarId, contains,
    push_guarded, roots_in, visit, visit_mut,
};
use crate::lower::registers::MAX_BYTES;

pub struct Update<'a> {
    /// One for each value of the stage.
    pub buffers: &'a [VarId],
    /// The counters of the loops whose iterations never touch the same point.
    pub unordered: &'a Set<VarId>,
    /// Whether it has guards other than those of tails.
    pub has_condition: bool,
    /// Whether the guard of a tail in the loops over points may depend on the other loops.
    pub has_moving_tails: bool,
}

/// What lies between a loop and the stores inside it, and decides which points they touch.
enum Level {
    Points { var: VarId, kind: LoopKind, count: i64 },
    Guard(ExprId),
}

/// The store of one of the stage's values.
struct Place {
    buffer: VarId,
    index: ExprId,
    element: Scalar,
}

impl Update<'_> {
    /// `block` holds the update's loops. It must be safe to touch a point whose steps a condition turns away.
    pub fn accumulate_in_registers(&self, exprs: &mut Exprs, block: &mut Block) {
        for mut stmt in std::mem::take(block) {
            if self.stores(&stmt) && !self.may_share_points(&stmt) {
                if let Some((levels, places)) = self.find(exprs, &stmt) {
                    rewrite(exprs, stmt, &levels, &places, self.has_condition, block);
                    continue;
                }
                stmt.blocks_mut().into_iter().for_each(|inner| self.accumulate_in_registers(exprs, inner));
            }
            block.push(stmt);
        }
    }

    /// Whether it is a loop whose iterations run at once, and may be kept apart only by guards that the copies lack.
    fn may_share_points(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::For(Loop { var, kind, .. })
            if !matches!(kind, LoopKind::Serial | LoopKind::Unrolled) && !self.unordered.contains(var))
    }

    fn stores(&self, stmt: &Stmt) -> bool {
        let is_own = |stmt: &Stmt| matches!(stmt, Stmt::Store { buffer, .. } if self.buffers.contains(buffer));
        contains(std::slice::from_ref(stmt), &is_own)
    }

    fn find(&self, exprs: &mut Exprs, outermost: &Stmt) -> Option<(Vec<Level>, Vec<Place>)> {
        let Stmt::For(Loop { var, kind: LoopKind::Serial | LoopKind::Unrolled, body, .. }) = outermost else {
            return None;
        };
        if self.unordered.contains(var) {
            return None;
        }
        let (mut inside, mut places, mut is_plain) = (Set::from_iter([*var]), Vec::new(), true);
        visit(body, &mut |stmt| match *stmt {
            Stmt::Store { buffer, index, value, mode } if self.buffers.contains(&buffer) => {
                is_plain &= mode == StoreMode::Assign;
                places.push(Place { buffer, index, element: exprs.scalar(value) });
            }
            _ => inside.extend(stmt.bound_var()),
        });
        let stays = |exprs: &Exprs, id: ExprId, inside: &Set<VarId>| {
            !exprs.reads_memory(id) && !exprs.vars_in(&[id]).iter().any(|var| inside.contains(var))
        };

        let (mut levels, mut block, mut points) = (Vec::new(), body, 1);
        loop {
            match block.iter().find(|stmt| self.stores(stmt))? {
                Stmt::For(Loop { var, end, kind, body, .. }) => {
                    if self.unordered.contains(var) {
                        let is_written_out = matches!(kind, LoopKind::Unrolled | LoopKind::Vector);
                        let count = exprs.as_idx(*end).filter(|_| is_written_out)?;
                        levels.push(Level::Points { var: *var, kind: *kind, count });
                        points = count.saturating_mul(points);
                        inside.remove(var);
                    } else if !matches!(kind, LoopKind::Serial | LoopKind::Unrolled) {
                        return None;
                    }
                    block = body;
                }
                Stmt::If { condition, then, .. } => {
                    let (guards, moving): (Vec<_>, Vec<_>) =
                        exprs.conjuncts(*condition).into_iter().partition(|&guard| stays(exprs, guard, &inside));
                    // The copies cannot have such a guard, and a point past a tail may be the same as one before it.
                    let picks_points = |&guard: &ExprId| {
                        levels.iter().any(|level| matches!(*level, Level::Points { var, .. } if exprs.uses(guard, var)))
                    };
                    if self.has_moving_tails && moving.iter().any(picks_points) {
                        return None;
                    }
                    levels.push(Level::Guard(exprs.all(guards)));
                    block = then;
                }
                _ => break,
            }
        }

        let suits = |place: &Place| {
            stays(exprs, place.index, &inside) && points <= MAX_BYTES / i64::from(place.element.bytes())
        };
        if !is_plain || !places.iter().all(suits) {
            return None;
        }
        let own_reads = exprs.reads_in(&roots_in(body)).into_iter().filter_map(|read| {
            let place = places.iter().find(|place| exprs.as_var(exprs[read].args[0]) == Some(place.buffer))?;
            Some(exprs.op(read) == Op::Load && exprs[read].args[1] == place.index)
        });
        let are_at_point: Vec<bool> = own_reads.collect();
        (!are_at_point.is_empty() && are_at_point.iter().all(|&is| is)).then_some((levels, places))
    }
}

fn rewrite(
    exprs: &mut Exprs,
    mut stmt: Stmt,
    levels: &[Level],
    places: &[Place],
    has_condition: bool,
    out: &mut Block,
) {
    let mut loops: Vec<(VarId, LoopKind, i64)> = Vec::new();
    for level in levels {
        if let Level::Points { var, kind, count } = *level {
            loops.push((var, kind, count));
        }
    }
    // Lanes lie side by side.
    loops.sort_by_key(|each| each.1 == LoopKind::Vector);
    // In the steps, the array has counters of its own, which go on where the others fall back to the first point.
    let counters: Map<VarId, VarId> = loops.iter().map(|each| (each.0, exprs.new_var_like(each.0))).collect();
    let [slot, own_slot] = [false, true].map(|is_own| {
        loops.iter().fold(exprs.idx(0), |outer, &(var, _, count)| {
            let (start, counter) = (exprs.mul(outer, count), exprs.var(if is_own { counters[&var] } else { var }));
            exprs.add(start, counter)
        })
    });
    let count = exprs.idx(loops.iter().map(|each| each.2).product());

    let (mut arrays, mut replaced, mut fill, mut empty) = (Map::default(), Map::default(), Vec::new(), Vec::new());
    for &Place { buffer, index, element } in places {
        let array = exprs.new_var(format!("{}.sums", exprs[buffer].name), Scalar::Ptr);
        let (stored, kept) = (exprs.load(element, buffer, index), exprs.load(element, array, slot));
        out.push(Stmt::Allocate { buffer: array, element, count, memory: Memory::Register });
        fill.push(Stmt::store(array, slot, stored));
        empty.push(Stmt::store(buffer, index, kept));
        arrays.insert(buffer, array);
        replaced.insert(stored, exprs.load(element, array, own_slot));
    }
    visit_mut(std::slice::from_mut(&mut stmt), &mut |stmt| {
        for id in stmt.exprs_mut() {
            *id = exprs.transform(*id, &mut replaced, Exprs::reads_memory, Exprs::rebuild);
        }
        if let Stmt::Store { buffer, index, .. } = stmt
            && let Some(&array) = arrays.get(buffer)
        {
            (*buffer, *index) = (array, own_slot)
        }
    });
    visit_mut(std::slice::from_mut(&mut stmt), &mut |stmt| {
        if let Stmt::For(each) = stmt
            && let Some(&counter) = counters.get(&each.var)
        {
            // A note starts another stage.
            let is_plain = !has_condition && !contains(&each.body, &|stmt| matches!(stmt, Stmt::Note(_)));
            recount(exprs, each, counter, is_plain);
        }
    });
    out.extend(at_each_point(exprs, levels, fill));
    out.push(stmt);
    out.extend(at_each_point(exprs, levels, empty));
}

/// Gives a loop over points a new counter. If `may_repeat`, an unrolled one also loses its tail's guard.
fn recount(exprs: &mut Exprs, each: &mut Loop, counter: VarId, may_repeat: bool) {
    let (var, mut value) = (std::mem::replace(&mut each.var, counter), exprs.var(counter));
    if let (true, LoopKind::Unrolled, [Stmt::If { condition, then, .. }]) = (may_repeat, each.kind, &mut each.body[..])
        && exprs.conjuncts(*condition).into_iter().all(|guard| exprs.uses(guard, var))
    {
        let exists = exprs.substitute(*condition, &[(var, value)]);
        let exists = exprs.unary(Op::Likely, exists);
        (value, each.body) = (exprs.select(exists, value, 0), std::mem::take(then));
    }
    substitute_in(exprs, &mut each.body, var, value);
    if may_repeat || each.kind == LoopKind::Unrolled {
        each.partitioning = Partitioning::Always;
    }
}

fn substitute_in(exprs: &mut Exprs, block: &mut Block, var: VarId, value: ExprId) {
    let mut done = Map::from_iter([(exprs.var(var), value)]);
    visit_mut(block, &mut |stmt| {
        for id in stmt.exprs_mut() {
            *id = exprs.transform(*id, &mut done, |exprs, id| exprs.may_use(id, var), Exprs::rebuild);
        }
    });
}

/// `body` inside new loops and guards like those of `levels`.
fn at_each_point(exprs: &mut Exprs, levels: &[Level], body: Block) -> Block {
    levels.iter().rev().fold(body, |mut body, level| match *level {
        Level::Guard(condition) => {
            let mut guarded = Block::new();
            push_guarded(exprs, &mut guarded, condition, body);
            guarded
        }
        Level::Points { var: original, kind, count } => {
            // It has no location, so that no warning about the schedule's loop depends on how this one fares.
            let (zero, end) = (exprs.idx(0), exprs.idx(count));
            let var = exprs.new_loop_var(exprs[original].name.clone(), zero, end);
            let counter = exprs.var(var);
            substitute_in(exprs, &mut body, original, counter);
            let partitioning = if kind == LoopKind::Unrolled { Partitioning::Always } else { Partitioning::Auto };
            vec![Stmt::For(Loop { partitioning, ..Loop::new(var, zero, end, kind, body) })]
        }
    })
}
