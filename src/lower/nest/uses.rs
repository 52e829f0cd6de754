//! On what condition a definition uses the values that it reads of other stages.
//!
//! The condition goes from the results down to the reads, and each side of a `select` adds its test to it. Checks,
//! prints and coordinates use what they read on any condition.

use crate::ir::{ExprId, Exprs, Map, Op, Set, StageId, VarId};
use crate::lower::inline::{Definition, Prelude};

/// A condition takes on no more tests than this, however deep the `select`s lie in each other.
const MAX_TESTS: usize = 8;
/// Nor is it looked into, or joined with others, once it is this deep.
const MAX_HEIGHT: u32 = 48;

#[derive(Default)]
pub struct Uses {
    /// By producer: tests joined by `and` and `or`, in the definition's variables.
    pub conditions: Map<StageId, ExprId>,
    /// The stages that it reads within coordinates.
    pub coordinates: Set<StageId>,
}

struct Finder<'a> {
    exprs: &'a mut Exprs,
    own: StageId,
    uses: Uses,
    /// The same, by the number of an inline reduction.
    reductions: Map<u32, ExprId>,
    /// The variables of the inline reductions around what is being looked at.
    inner: Vec<VarId>,
}

impl Uses {
    /// False if the definition surely uses all that it reads. It is quicker than `of`.
    pub fn may_be_conditional(exprs: &Exprs, definition: &Definition) -> bool {
        let nodes = exprs.postorder(&definition.roots(), |id| exprs.reads_memory(id));
        nodes.into_iter().any(|id| exprs.op(id) == Op::Select && exprs.op(exprs[id].args[0]) != Op::Likely)
    }

    /// `definition` is one of the stage `own`.
    pub fn of(exprs: &mut Exprs, own: StageId, definition: &Definition) -> Uses {
        let always = exprs.bool(true);
        let mut finder = Finder { exprs, own, uses: Uses::default(), reductions: Map::default(), inner: Vec::new() };
        finder.definition(definition, always, true);
        finder.uses
    }
}

impl Finder<'_> {
    /// `is_sure` says that it runs at every point of the outermost definition.
    fn definition(&mut self, definition: &Definition, wanted: ExprId, is_sure: bool) {
        let always = self.exprs.bool(true);
        let preludes = || definition.before_condition.iter().chain(&definition.before_values);
        let mut roots = vec![definition.condition];
        for prelude in preludes() {
            match prelude {
                Prelude::Remark { condition, shown, .. } => roots.extend(shown.iter().chain([condition])),
                Prelude::Accounted(root) => roots.push(*root),
                Prelude::Reduction { .. } | Prelude::Guarded { .. } => {}
            }
        }
        self.note_coordinates(&definition.point);
        self.spread(&[&roots[..], &definition.point].concat(), always, false);
        self.spread(&definition.values, wanted, is_sure && definition.condition == always);
        // Each may use those before it.
        for prelude in preludes().rev() {
            let Prelude::Reduction { number, start, update, .. } = prelude else { continue };
            // A loop's state decides what its checks and prints see, and whether it reaches them.
            let wanted = self.reductions.get(number).copied().filter(|_| !has_remarks(update)).unwrap_or(always);
            let around = self.inner.len();
            self.spread(start, wanted, false);
            self.inner.extend(update.spans.iter().map(|span| span.var));
            self.definition(update, wanted, false);
            self.inner.truncate(around);
        }
    }

    fn note_coordinates(&mut self, point: &[ExprId]) {
        let stages = self.exprs.reads_in(point).into_iter().filter_map(|read| match self.exprs.op(read) {
            Op::Call(source) => source.stage(),
            _ => None,
        });
        self.uses.coordinates.extend(stages);
    }

    /// Passes `wanted` down from `roots`. `may_read` lets tests read memory.
    fn spread(&mut self, roots: &[ExprId], wanted: ExprId, may_read: bool) {
        let mut wants: Map<ExprId, ExprId> = roots.iter().map(|&root| (root, wanted)).collect();
        let mut coordinates = Vec::new();
        for id in self.exprs.postorder(roots, |id| self.exprs.reads_memory(id)).into_iter().rev() {
            let (mut wanted, args) = (wants[&id], self.exprs.args(id));
            match self.exprs.op(id) {
                Op::Call(source) => {
                    if let Some(stage) = source.stage().filter(|&stage| stage != self.own) {
                        add(self.exprs, &mut self.uses.conditions, stage, wanted);
                    }
                    coordinates.extend(&args);
                    wanted = self.exprs.bool(true);
                }
                Op::Local(number, _) => add(self.exprs, &mut self.reductions, number, wanted),
                _ => {}
            }
            for (position, &arg) in args.iter().enumerate() {
                if !self.exprs.reads_memory(arg) {
                    continue;
                }
                let is_side = self.exprs.op(id) == Op::Select && position > 0;
                let here = if is_side && self.exprs.conjuncts(wanted).len() < MAX_TESTS {
                    let test = self.tests(args[0], position == 1, may_read, MAX_TESTS);
                    self.exprs.and(wanted, test)
                } else {
                    wanted
                };
                add(self.exprs, &mut wants, arg, here);
            }
        }
        self.note_coordinates(&coordinates);
    }

    /// Up to `room` tests, joined by `and` and `or`, that hold if `condition` is `value`.
    fn tests(&mut self, condition: ExprId, value: bool, may_read: bool, room: usize) -> ExprId {
        let exprs = &mut *self.exprs;
        match (exprs.op(condition), &exprs.args(condition)[..]) {
            _ if room == 0 || exprs.height(condition) > MAX_HEIGHT => exprs.bool(true),
            // A boundary condition seldom leaves a whole box outside.
            (Op::Likely, _) => exprs.bool(true),
            (Op::Not, &[a]) => self.tests(a, !value, may_read, room),
            (op @ (Op::And | Op::Or), &[a, b]) => {
                let [a, b] = [a, b].map(|part| self.tests(part, value, may_read, room / 2));
                self.exprs.binary(if (op == Op::And) == value { Op::And } else { Op::Or }, a, b)
            }
            _ => {
                let is_settled = |&read: &ExprId| {
                    may_read && matches!(exprs.op(read), Op::Call(source) if source.stage() != Some(self.own))
                };
                let is_testable = exprs.reads_in(&[condition]).iter().all(is_settled)
                    && !self.inner.iter().any(|&var| exprs.uses(condition, var));
                match (is_testable, value) {
                    (false, _) => exprs.bool(true),
                    (true, true) => condition,
                    (true, false) => exprs.not(condition),
                }
            }
        }
    }
}

fn has_remarks(definition: &Definition) -> bool {
    definition.before_condition.iter().chain(&definition.before_values).any(|prelude| match prelude {
        Prelude::Remark { .. } => true,
        Prelude::Reduction { update, .. } => has_remarks(update),
        Prelude::Accounted(_) | Prelude::Guarded { .. } => false,
    })
}

fn add<K: Eq + std::hash::Hash>(exprs: &mut Exprs, wants: &mut Map<K, ExprId>, key: K, wanted: ExprId) {
    wants.entry(key).and_modify(|earlier| *earlier = either(exprs, *earlier, wanted)).or_insert(wanted);
}

/// A condition that holds if `a` or `b` does. What they share is said once, and a test and its opposite cancel.
pub fn either(exprs: &mut Exprs, a: ExprId, b: ExprId) -> ExprId {
    if a == b {
        return a;
    }
    let [mut only_a, mut only_b] = [a, b].map(|condition| exprs.conjuncts(condition));
    let shared: Vec<ExprId> = only_a.extract_if(.., |test| only_b.contains(test)).collect();
    only_b.retain(|test| !shared.contains(test));
    let [shared, a, b] = [shared, only_a, only_b].map(|tests| exprs.all(tests));
    if a == exprs.not(b) || exprs.height(a).max(exprs.height(b)) > MAX_HEIGHT {
        return shared;
    }
    let any = exprs.or(a, b);
    exprs.and(shared, any)
}
