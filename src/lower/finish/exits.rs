//! Leaves a loop once it can never do anything again.
//!
//! An iteration until convergence is a loop up to a limit, whose work lies under a condition on its state. Say that
//! an iteration skips all that work, and that nothing else in it changes what the next one finds. If the conditions do
//! not depend on the counter, then every later iteration skips it too. Since leaving changes no value, no pass before
//! this one needs to know of it.
//!
//! Needs placed code, in which a condition that the loop cannot change has left it.
//!
//! ```text
//! for i in 0..limit                      for i in 0..limit
//!   if z[0] < 4: z[0] = step(z[0])         if z[0] < 4: z[0] = step(z[0])
//!                                          else: break
//! ```

use std::slice;

use super::for_each_unit;
use crate::ir::{Block, ExprId, Exprs, Module, Op, Runtime, Set, Stmt, Type, VarId, contains, visit, visit_mut};

pub fn leave_settled_loops(module: &mut Module) {
    for_each_unit(module, |exprs, blocks| {
        for block in blocks {
            visit_mut(block, &mut |stmt| {
                // The threads of a block must all stay for what they do together.
                let is_joint = |stmt: &Stmt| matches!(stmt, Stmt::Barrier | Stmt::Exchange { .. });
                if let Stmt::For(each) = stmt
                    && each.body.iter().any(|stmt| matches!(stmt, Stmt::If { .. }))
                    && !contains(&each.body, &is_joint)
                {
                    let (counted, of_state, own) = (Set::from_iter([each.var]), Set::default(), Set::default());
                    Iteration { exprs, counted, of_state, own }.add_exits(&mut each.body);
                }
            });
        }
    });
}

/// What is known of the variables that a loop's body has bound so far.
struct Iteration<'a> {
    exprs: &'a mut Exprs,
    /// Those that may differ in the next iteration, even if this one does no work.
    counted: Set<VarId>,
    /// Those that depend on what the loop reads from memory.
    of_state: Set<VarId>,
    /// The buffers that do not outlast the iteration.
    own: Set<VarId>,
}

impl Iteration<'_> {
    /// `block` is the last that an iteration runs.
    fn add_exits(&mut self, block: &mut Block) {
        // Each branch with work in it, and the parts of its condition that stay false once they are.
        let mut guards: Vec<(usize, Vec<ExprId>)> = Vec::new();
        for (position, stmt) in block.iter().enumerate() {
            if self.is_idle(stmt) {
                continue;
            }
            let Stmt::If { condition, otherwise, .. } = stmt else { return };
            let mut parts = self.exprs.conjuncts(*condition);
            parts.retain(|&part| !self.uses_any(part, &self.counted));
            if parts.is_empty() || !otherwise.is_empty() {
                return;
            }
            guards.push((position, parts));
        }
        // Any other loop does its work in all iterations or in none, and a test would only slow it.
        let can_settle = guards.iter().flat_map(|guard| &guard.1).any(|&part| self.depends_on_state(part));
        if let [(position, parts)] = &guards[..]
            && let [Stmt::If { condition, then, otherwise }] = &mut block[*position..]
            && parts.len() == self.exprs.conjuncts(*condition).len()
        {
            otherwise.extend(can_settle.then_some(Stmt::Break));
            return self.add_exits(then);
        }
        if !can_settle {
            return;
        }
        let mut are_open = Vec::new();
        for (position, parts) in guards.into_iter().rev() {
            let (var, value) = (self.exprs.new_var("goes_on", Type::BOOL), self.joined(Op::And, parts));
            let Stmt::If { condition, .. } = &mut block[position] else { unreachable!("it is a guard") };
            if *condition == value {
                *condition = self.exprs.var(var);
            }
            block.insert(position, Stmt::Let { var, value });
            are_open.push(self.exprs.var(var));
        }
        let goes_on = self.joined(Op::Or, are_open);
        block.push(Stmt::when(self.exprs.intern(Op::Not, Type::BOOL, &[goes_on]), vec![Stmt::Break]));
    }

    /// Whether the next iteration finds all as it was, and need not repeat `stmt`. Notes what it binds.
    fn is_idle(&mut self, stmt: &Stmt) -> bool {
        let (mut set, mut roots, mut is_idle, mut may_fail) = (Vec::new(), Vec::new(), true, false);
        visit(slice::from_ref(stmt), &mut |stmt| {
            match *stmt {
                Stmt::Allocate { buffer, .. } => _ = self.own.insert(buffer),
                Stmt::Store { buffer, .. } if self.own.contains(&buffer) => set.push(buffer),
                // The profiler's words count the work that is done.
                Stmt::Store { buffer, .. } if self.exprs[buffer].is_volatile => return,
                Stmt::Call { callee, .. } if is_idempotent(callee) => may_fail = true,
                Stmt::Return(_) => may_fail = true,
                Stmt::Let { .. } | Stmt::Pack { .. } | Stmt::For(_) | Stmt::If { .. } => {}
                Stmt::Prefetch(_) | Stmt::Note(_) => {}
                _ => is_idle = false,
            }
            set.extend(stmt.bound_var());
            roots.extend(stmt.exprs());
        });
        let is_counted = roots.iter().any(|&root| self.uses_any(root, &self.counted));
        if is_idle && is_counted {
            self.counted.extend(&set);
        }
        if is_idle && roots.iter().any(|&root| self.depends_on_state(root)) {
            self.of_state.extend(set);
        }
        is_idle && !(may_fail && is_counted)
    }

    fn uses_any(&self, id: ExprId, vars: &Set<VarId>) -> bool {
        self.exprs.vars_in(&[id]).iter().any(|var| vars.contains(var))
    }

    fn depends_on_state(&self, id: ExprId) -> bool {
        let is_state = |&read: &ExprId| !self.uses_any(self.exprs[read].args[0], &self.own);
        self.exprs.reads_in(&[id]).iter().any(is_state) || self.uses_any(id, &self.of_state)
    }

    /// With nothing simplified, since the code is placed.
    fn joined(&mut self, op: Op, conditions: Vec<ExprId>) -> ExprId {
        conditions.into_iter().reduce(|a, b| self.exprs.intern(op, Type::BOOL, &[a, b])).expect("there is one")
    }
}

/// Whether a second call, with nothing written since the first, changes no value.
fn is_idempotent(callee: Runtime) -> bool {
    use Runtime::*;
    matches!(callee, CopyToHost | CopyToDevice | Poll | ProfilePhase | Error)
}
