//! Slides a sum of integers over a window, in place of adding up the window again at each point.
//!
//! A box filter's next point has the same terms but for one at each end, so its cost need not grow with the radius.
//! Integers wrap, so the result is exact. This applies where the terms depend on the counters of a sum's loop and the
//! loop around it only through their sum. If that outer loop steps by a vector of neighbouring points, each lane's
//! change is known at once, and a running total across the lanes gives the sums. The first iteration adds up its
//! window in full, and so does any whose window is too short to gain.
//!
//! Needs vectorized code.
//!
//! ```text
//! for y in 0..n                            for y in 0..n
//!   for k in 0..m: sum += in[y + k]          if y == 0: window = 0; for k in 0..m: window += in[y + k]
//!                                            else: window += in[y + m - 1] - in[y - 1]
//!                                            sum += window
//! ```

use super::scans::running_totals;
use super::{Temporary, counter_sum};
use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Loop, LoopKind, Memory, Module, Op, Set, Stmt, StoreMode, VarId, visit,
};

/// The shortest windows that gain by sliding, without and with a running total.
const MIN_TERMS: [i64; 2] = [4, 8];

pub fn slide_sums(module: &mut Module, capabilities: &Capabilities) {
    rewrite(&mut module.exprs, capabilities, &mut module.functions[0].body);
}

fn rewrite(exprs: &mut Exprs, capabilities: &Capabilities, block: &mut Block) {
    for mut stmt in std::mem::take(block) {
        match &mut stmt {
            Stmt::For(each) if each.kind.is_gpu() => {}
            Stmt::For(outer @ Loop { kind: LoopKind::Serial, .. }) => {
                rewrite(exprs, capabilities, &mut outer.body);
                for position in (0..outer.body.len()).rev() {
                    if let Some(window) = Window::find(exprs, outer, position) {
                        window.slide(exprs, capabilities, outer, position, block);
                    }
                }
            }
            other => other.blocks_mut().into_iter().for_each(|inner| rewrite(exprs, capabilities, inner)),
        }
        block.push(stmt);
    }
}

/// `buffer[index] = term + old`
#[derive(Clone, Copy)]
struct Sum {
    buffer: VarId,
    index: ExprId,
    term: ExprId,
    old: ExprId,
}

/// A loop of sums.
struct Window {
    sums: Vec<Sum>,
    /// Whether the loop around steps by a vector, and not by one term.
    is_along_lanes: bool,
}

impl Window {
    /// The statement at `position` in the body of `outer`, if it can slide.
    fn find(exprs: &mut Exprs, outer: &Loop, position: usize) -> Option<Window> {
        let Stmt::For(inner @ Loop { kind: LoopKind::Serial, .. }) = &outer.body[position] else { return None };
        let sum = |stmt: &Stmt| {
            let &Stmt::Store { buffer, index, value, mode: StoreMode::Assign } = stmt else { return None };
            let [term, old] = super::as_step_of_sum(exprs, buffer, value)?;
            (exprs.as_idx(index).is_some() && exprs[old].args[1] == index).then_some(Sum { buffer, index, term, old })
        };
        let sums: Vec<Sum> = inner.body.iter().map(sum).collect::<Option<_>>()?;
        let (lanes, extent) = (exprs.ty(sums.first()?.term).lanes, exprs.sub(inner.end, inner.begin));
        let mut slides = |step: i64| {
            sums.iter().all(|sum| {
                let (_, term) = counter_sum(exprs, inner.var, outer.var, step, &[sum.term]);
                !exprs.uses(term[0], outer.var)
            })
        };
        let is_along_lanes = !slides(1);
        let is_dense = |exprs: &Exprs, sum: &Sum| {
            exprs.ty(sum.term).lanes == lanes && has_next_term_in_next_lane(exprs, sum.term, inner.var)
        };
        if is_along_lanes && !(lanes > 1 && slides(lanes.into()) && sums.iter().all(|sum| is_dense(exprs, sum))) {
            return None;
        }

        let (mut changing, mut own, mut has_calls) = (Set::default(), Set::default(), false);
        visit(&outer.body, &mut |stmt| match *stmt {
            Stmt::Store { buffer, .. } => _ = changing.insert(buffer),
            Stmt::Call { .. } => has_calls = true,
            Stmt::Allocate { buffer, .. } => _ = (own.insert(buffer), changing.insert(buffer)),
            _ => changing.extend(stmt.bound_var().filter(|&var| var != inner.var)),
        });
        let roots: Vec<ExprId> = sums.iter().map(|sum| sum.term).chain([inner.begin, inner.end]).collect();
        let is_steady = !has_calls
            && !exprs.vars_in(&roots).iter().any(|var| changing.contains(var))
            && ![inner.begin, inner.end].iter().any(|&end| exprs.uses(end, outer.var))
            // The element then exists even if the window is empty.
            && sums.iter().all(|sum| own.contains(&sum.buffer));
        let may_gain = exprs.upper_bound(extent) >= MIN_TERMS[usize::from(is_along_lanes)].into();
        (is_steady && may_gain).then_some(Window { sums, is_along_lanes })
    }

    fn slide(self, exprs: &mut Exprs, capabilities: &Capabilities, outer: &mut Loop, position: usize, out: &mut Block) {
        let Stmt::For(inner) = outer.body.remove(position) else { unreachable!("`find` has seen it") };
        let (counter, last) = (exprs.var(outer.var), exprs.sub(inner.end, 1));
        let [mut before, mut in_full, mut steps, mut finish, mut sliding, mut after] = [(); 6].map(|()| Block::new());
        for Sum { buffer, index, term, old } in self.sums {
            let (ty, zero) = (exprs.ty(term), exprs.int(exprs.ty(term), 0));
            let place = if self.is_along_lanes { &mut before } else { &mut *out };
            let window = Temporary::allocate(exprs, "window", ty, Memory::Register, place);
            let (step, total) = (exprs.add(term, window.value), exprs.add(window.value, old));
            in_full.push(window.set(exprs, zero));
            steps.push(window.set(exprs, step));
            after.push(Stmt::store(buffer, index, total));

            let entering = exprs.substitute(term, &[(inner.var, last)]);
            if self.is_along_lanes {
                let (register, first) = (capabilities.piece_of(ty), exprs.sub(inner.begin, 1));
                let latest = Temporary::allocate(exprs, "latest", register, Memory::Register, out);
                let leaving = exprs.substitute(term, &[(inner.var, first)]);
                let (change, last_sum) = (exprs.sub(entering, leaving), exprs.extract(window.value, ty.lanes - 1));
                let ((sums, next), last_sum) =
                    (running_totals(exprs, Op::Add, change, latest.value), exprs.broadcast(last_sum, register.lanes));
                sliding.extend([window.set(exprs, sums), latest.set(exprs, next)]);
                finish.push(latest.set(exprs, last_sum));
            } else {
                let previous = exprs.sub(counter, 1);
                let leaving = exprs.substitute(term, &[(outer.var, previous), (inner.var, inner.begin)]);
                let change = exprs.sub(entering, leaving);
                let moved = exprs.add(change, window.value);
                sliding.push(window.set(exprs, moved));
            }
        }
        let extent = exprs.sub(inner.end, inner.begin);
        let tests = [exprs.gt(counter, outer.begin), exprs.ge(extent, MIN_TERMS[usize::from(self.is_along_lanes)])];
        in_full.push(Stmt::For(Loop { body: steps, ..inner }));
        in_full.extend(finish);
        before.push(Stmt::If { condition: exprs.all(tests), then: sliding, otherwise: in_full });
        outer.body.splice(position..position, before.into_iter().chain(after));
    }
}

/// Whether each lane of the vector `term` is what the lane before is when `var` is one greater.
fn has_next_term_in_next_lane(exprs: &Exprs, term: ExprId, var: VarId) -> bool {
    exprs.postorder(&[term], |id| exprs.ty(id).is_vector()).into_iter().all(|id| match exprs.op(id) {
        Op::Load => {
            let moving = exprs.linear(exprs[id].args[1]).take_terms(|atom, _| exprs.uses(atom, var));
            matches!(moving.terms[..], [(atom, 1)] if exprs.as_var(atom) == Some(var))
        }
        op => {
            let is_even = |&arg: &ExprId| exprs.ty(arg).lanes == exprs.ty(id).lanes || !exprs.uses(arg, var);
            (op.is_lanewise() || op == Op::Broadcast) && exprs[id].args.iter().all(is_even)
        }
    })
}
