//! Walks over expressions. Each visits a shared node once and keeps its own stack.

use std::cell::RefCell;

use super::{Args, ExprId, Exprs, Map, Op, VarId};

/// What a walk works with. Most walks are short, so making a set and a stack for each would cost more than the walk.
#[derive(Default)]
struct Scratch {
    /// By node, the number of the last walk that came to it.
    visits: Vec<u32>,
    walk: u32,
    /// Each node with whether its operands are done.
    stack: Vec<(ExprId, bool)>,
}

thread_local! {
    /// Several, because one walk may start another.
    static IDLE: RefCell<Vec<Scratch>> = const { RefCell::new(Vec::new()) };
}

impl Scratch {
    fn take(nodes: usize) -> Scratch {
        let mut scratch = IDLE.with_borrow_mut(Vec::pop).filter(|scratch| scratch.walk < u32::MAX).unwrap_or_default();
        scratch.walk += 1;
        scratch.visits.resize(nodes.max(scratch.visits.len()), 0);
        scratch
    }
}

impl Exprs {
    /// The nodes under `roots`, operands first, without those that `enter` turns away.
    pub fn postorder(&self, roots: &[ExprId], mut enter: impl FnMut(ExprId) -> bool) -> Vec<ExprId> {
        let (mut order, mut scratch) = (Vec::new(), Scratch::take(self.node_count()));
        let Scratch { visits, walk, stack } = &mut scratch;
        stack.extend(roots.iter().rev().map(|&root| (root, false)));
        while let Some((id, operands_done)) = stack.pop() {
            if operands_done {
                order.push(id);
            } else if enter(id) && std::mem::replace(&mut visits[id.index()], *walk) != *walk {
                stack.push((id, true));
                stack.extend(self[id].args.iter().rev().map(|&arg| (arg, false)));
            }
        }
        IDLE.with_borrow_mut(|idle| idle.push(scratch));
        order
    }

    pub fn reachable(&self, roots: &[ExprId]) -> Vec<ExprId> {
        self.postorder(roots, |_| true)
    }

    /// The nodes under `roots` that read memory, innermost first.
    pub fn reads_in(&self, roots: &[ExprId]) -> Vec<ExprId> {
        let mut reads = self.postorder(roots, |id| self.reads_memory(id));
        reads.retain(|&id| self.op(id).reads_memory());
        reads
    }

    pub fn uses(&self, root: ExprId, var: VarId) -> bool {
        let mut is_used = false;
        self.postorder(&[root], |id| {
            is_used |= self.newest_var(id) == Some(var);
            !is_used && self.may_use(id, var)
        });
        is_used
    }

    pub fn vars_in(&self, roots: &[ExprId]) -> Vec<VarId> {
        self.reachable(roots).into_iter().filter_map(|id| self.as_var(id)).collect()
    }

    /// Rebuilds `root` from its leaves up. `step` gets each node and its new operands. Nodes in
    /// `done` are replaced as it says, and those that `enter` turns away are kept.
    pub fn transform(
        &mut self,
        root: ExprId,
        done: &mut Map<ExprId, ExprId>,
        enter: impl Fn(&Exprs, ExprId) -> bool,
        mut step: impl FnMut(&mut Exprs, ExprId, &[ExprId]) -> ExprId,
    ) -> ExprId {
        let order = self.postorder(&[root], |id| enter(self, id) && !done.contains_key(&id));
        done.reserve(order.len());
        for id in order {
            let mut args: Args = self.args(id);
            args.iter_mut().for_each(|arg| *arg = *done.get(arg).unwrap_or(arg));
            let new = step(self, id, &args);
            done.insert(id, new);
        }
        *done.get(&root).unwrap_or(&root)
    }

    /// The operation of `id` on other operands, simplified.
    pub fn rebuild(&mut self, id: ExprId, args: &[ExprId]) -> ExprId {
        if *self[id].args == *args { id } else { self.build(self.op(id), self.ty(id), args) }
    }

    pub fn substitute(&mut self, root: ExprId, values: &[(VarId, ExprId)]) -> ExprId {
        self.substitute_by(root, values, Exprs::rebuild)
    }

    /// As `substitute`, with nothing simplified.
    pub fn substitute_verbatim(&mut self, root: ExprId, values: &[(VarId, ExprId)]) -> ExprId {
        self.substitute_by(root, values, Exprs::with_args)
    }

    /// The conditions that `condition` is the conjunction of.
    pub fn conjuncts(&self, condition: ExprId) -> Vec<ExprId> {
        let is_link = |id: ExprId| matches!(self.op(id), Op::And | Op::Likely);
        let links = self.postorder(&[condition], is_link);
        let members = links.iter().flat_map(|&link| self.args(link)).chain([condition]);
        members.filter(|&id| !is_link(id) && self.as_bool(id) != Some(true)).collect()
    }

    fn substitute_by(
        &mut self,
        root: ExprId,
        values: &[(VarId, ExprId)],
        step: fn(&mut Exprs, ExprId, &[ExprId]) -> ExprId,
    ) -> ExprId {
        let Some(oldest) = values.iter().map(|pair| pair.0).min() else { return root };
        let mut done = values.iter().map(|&(var, value)| (self.var(var), value)).collect();
        self.transform(root, &mut done, |exprs, id| exprs.may_use(id, oldest), step)
    }
}
