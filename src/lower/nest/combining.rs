//! Vectorizes a reduction by a user's combiner along its own domain.
//!
//! A built-in operator leaves that to `StoreMode::Combine`. A combiner ties the values of a tuple together, so it is done
//! here: each lane gets a partial result, outside all the loops that leave the point alone. The lanes are then combined half
//! with half. Where the point moves from lane to lane, they take turns.
//!
//! ```text
//! for r: vectorized l in 0..8               allocate parts[8] = identity
//!   f[x] = combine(f[x], in[8 r + l])       for r: vectorized l: parts[l] = combine(parts[l], in[8 r + l])
//!                                           vectorized l in 0..4: parts[l] = combine(parts[l], parts[l + 4]); ..
//!                                           f[x] = combine(f[x], parts[0])
//! ```

use super::flatten::store_together;
use crate::ir::{
    Block, Combiner, Diagnostic, ExprId, Exprs, Loop, LoopKind, Map, Memory, Partitioning, Scalar, Set, Stmt,
    StoreMode, VarId, contains, visit, visit_mut,
};

pub struct Combining<'a> {
    /// One for each value.
    pub buffers: &'a [VarId],
    pub combiner: &'a Combiner,
    /// The counters of the loops whose iterations never touch the same point.
    pub unordered: &'a Set<VarId>,
    /// Whether the point may be touched though a condition turns all its steps away.
    pub is_in_bounds: bool,
}

impl Combining<'_> {
    /// `block` holds the update's loops.
    pub fn give_lanes_parts(&self, exprs: &mut Exprs, block: &mut Block, warnings: &mut Vec<Diagnostic>) {
        for mut stmt in std::mem::take(block) {
            if let Some((lanes, indices)) = self.find(exprs, &stmt) {
                self.rewrite(exprs, stmt, lanes, &indices, block);
                continue;
            }
            if let Stmt::For(each) = &mut stmt
                && self.combines(each)
            {
                let cause = format!(
                    "the vectorized loop `{}` falls back to scalar code: its lanes update different points, or other threads do too",
                    exprs[each.var].name
                );
                let remedy = "use `rfactor` to give each its own partial result";
                warnings.extend(exprs[each.var].location.map(|at| Diagnostic::new(at, cause, remedy)));
                each.kind = LoopKind::Serial;
            }
            stmt.blocks_mut().into_iter().for_each(|inner| self.give_lanes_parts(exprs, inner, warnings));
            block.push(stmt);
        }
    }

    fn is_own(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Store { buffer, .. } if self.buffers.contains(buffer))
    }

    fn combines(&self, each: &Loop) -> bool {
        each.kind == LoopKind::Vector
            && !self.unordered.contains(&each.var)
            && contains(&each.body, &|it| self.is_own(it))
    }

    /// The counter and the count of the lanes, and each value's index, if `outermost` holds the lanes and leaves the point alone.
    fn find(&self, exprs: &Exprs, outermost: &Stmt) -> Option<((VarId, i64), Vec<ExprId>)> {
        matches!(outermost, Stmt::For(_)).then_some(())?;
        let (mut inside, mut lanes, mut indices, mut is_plain) = (Set::default(), None, Vec::new(), self.is_in_bounds);
        visit(std::slice::from_ref(outermost), &mut |stmt| {
            inside.extend(stmt.bound_var());
            match stmt {
                Stmt::For(each) if self.combines(each) => lanes = exprs.as_idx(each.end).map(|count| (each.var, count)),
                Stmt::For(each) => {
                    is_plain &= !each.kind.is_concurrent() || !contains(&each.body, &|it| self.is_own(it))
                }
                Stmt::Store { index, mode, .. } if self.is_own(stmt) => {
                    is_plain &= *mode == StoreMode::Assign;
                    indices.push(*index);
                }
                _ => {}
            }
        });
        let stays = |&index: &ExprId| {
            !exprs.reads_memory(index) && !exprs.vars_in(&[index]).iter().any(|it| inside.contains(it))
        };
        (is_plain && indices.iter().all(stays)).then_some((lanes?, indices))
    }

    fn rewrite(
        &self,
        exprs: &mut Exprs,
        mut stmt: Stmt,
        (counter, count): (VarId, i64),
        indices: &[ExprId],
        out: &mut Block,
    ) {
        let (combiner, lane, size) = (self.combiner, exprs.var(counter), exprs.idx(count));
        let types = Vec::from_iter(combiner.identity.iter().map(|&value| exprs.scalar(value)));
        let parts = Vec::from_iter(
            self.buffers.iter().map(|&it| exprs.new_var(format!("{}.parts", exprs[it].name), Scalar::Ptr)),
        );
        let at = |index: ExprId| Vec::from_iter(parts.iter().map(|&part| (part, index)));
        let load = |exprs: &mut Exprs, places: &[(VarId, ExprId)]| {
            Vec::from_iter(places.iter().zip(&types).map(|(&(buffer, index), &ty)| exprs.load(ty, buffer, index)))
        };
        let merge = |exprs: &mut Exprs, into: &[(VarId, ExprId)], from: &[(VarId, ExprId)]| {
            let (earlier, later, mut stores) = (load(exprs, into), load(exprs, from), Block::new());
            let values = combiner.unordered.as_ref().expect("only a commutative one has lanes");
            let values = combiner.apply(exprs, values, [&earlier, &later], Exprs::substitute);
            store_together(exprs, into, values, &mut stores);
            stores
        };

        let allocate = |(&buffer, &element)| Stmt::Allocate { buffer, element, count: size, memory: Memory::Register };
        out.extend(parts.iter().zip(&types).map(allocate));
        out.push(in_lanes(exprs, count, |_, lane| {
            parts.iter().zip(&combiner.identity).map(|(&part, &value)| Stmt::store(part, lane, value)).collect()
        }));
        let point = Vec::from_iter(self.buffers.iter().copied().zip(indices.iter().copied()));
        let mut replaced = Map::from_iter(load(exprs, &point).into_iter().zip(load(exprs, &at(lane))));
        visit_mut(std::slice::from_mut(&mut stmt), &mut |stmt| {
            for id in stmt.exprs_mut() {
                *id = exprs.transform(*id, &mut replaced, Exprs::reads_memory, Exprs::rebuild);
            }
            if let Stmt::Store { buffer, index, .. } = stmt
                && let Some(value) = self.buffers.iter().position(|each| each == buffer)
            {
                (*buffer, *index) = (parts[value], lane);
            }
        });
        out.push(stmt);
        let mut left = count;
        while left > 1 {
            let kept = 1 << (left - 1).ilog2();
            out.push(in_lanes(exprs, left - kept, |exprs, lane| {
                let other = exprs.add(lane, kept);
                merge(exprs, &at(lane), &at(other))
            }));
            left = kept;
        }
        let first = exprs.idx(0);
        out.extend(merge(exprs, &point, &at(first)));
    }
}

/// It has no location, so that no warning about the schedule's loop depends on how this one fares.
fn in_lanes(exprs: &mut Exprs, count: i64, body: impl FnOnce(&mut Exprs, ExprId) -> Block) -> Stmt {
    let (zero, end) = (exprs.idx(0), exprs.idx(count));
    let var = exprs.new_loop_var("lane", zero, end);
    let lane = exprs.var(var);
    Stmt::For(Loop {
        partitioning: Partitioning::Never,
        ..Loop::new(var, zero, end, LoopKind::Vector, body(exprs, lane))
    })
}
