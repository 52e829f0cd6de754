//! Asks of an input only what a `select` on coordinates can choose.
//!
//! Both sides of a select are loaded, so a read that is not chosen must still be safe. It is clamped to the buffer, which
//! changes no value that is chosen. The read as it was written is kept for the entry checks, with the tests that guard it.
//!
//! ```text
//! select(x < w, a(x), b(x - w))        select(x < w, a(clamp(x)), b(clamp(x - w)))
//!                                      where x < w, a(x) exists; where w <= x, b(x - w) exists
//! ```

use indexmap::IndexSet;

use super::{Definition, Facts, Prelude};
use crate::ir::{Args, Boundary, ExprId, Exprs, Map, Op, Program, Source, Type, VarId, recurse};

/// Selects that share their sides could multiply the sets of tests. Beyond this many, a read keeps those that it has.
const MAX_SETS: usize = 64;

pub struct Narrower<'a> {
    program: &'a Program,
    facts: &'a Facts,
    /// The variables of the loops.
    moving: Vec<VarId>,
    sets: IndexSet<Vec<ExprId>>,
    done: Map<(ExprId, usize), ExprId>,
    guarded: Vec<Prelude>,
}

impl<'a> Narrower<'a> {
    /// `around` has the variables of the loops that are not the definition's own domain.
    pub fn run(
        program: &'a Program,
        facts: &'a Facts,
        exprs: &mut Exprs,
        definition: &mut Definition,
        around: &[VarId],
    ) {
        let moving = Vec::from_iter(around.iter().copied().chain(definition.spans.iter().map(|span| span.var)));
        for prelude in &mut definition.before_values {
            if let Prelude::Reduction { update, .. } = prelude {
                recurse(|| Narrower::run(program, facts, exprs, update, &moving));
            }
        }
        let (sets, done, guarded) = (IndexSet::from_iter([Vec::new()]), Map::default(), Vec::new());
        let mut this = Narrower { program, facts, moving, sets, done, guarded };
        let nodes = exprs.postorder(&definition.values, |id| exprs.reads_memory(id));
        if nodes.into_iter().any(|id| {
            exprs.op(id) == Op::Select
                && [true, false].into_iter().any(|it| !this.tests(exprs, exprs[id].args[0], it).is_empty())
        }) {
            definition.values.iter_mut().for_each(|value| *value = this.under(exprs, *value, 0));
            definition.before_values.extend(this.guarded);
        }
    }

    /// The comparisons of coordinates that hold if `condition` is `value`.
    fn tests(&self, exprs: &mut Exprs, condition: ExprId, value: bool) -> Vec<ExprId> {
        match (exprs.op(condition), &exprs.args(condition)[..]) {
            (Op::Not, &[a]) => self.tests(exprs, a, !value),
            (op @ (Op::And | Op::Or), &[a, b]) if (op == Op::And) == value && exprs.height(condition) < 16 => {
                [self.tests(exprs, a, value), self.tests(exprs, b, value)].concat()
            }
            (op @ (Op::Lt | Op::Le), &[a, b]) if exprs.ty(a) == Type::IDX && !exprs.reads_memory(condition) => {
                vec![if value { condition } else { exprs.binary(if op == Op::Lt { Op::Le } else { Op::Lt }, b, a) }]
            }
            _ => Vec::new(),
        }
    }

    fn under(&mut self, exprs: &mut Exprs, id: ExprId, set: usize) -> ExprId {
        if let Some(&known) = self.done.get(&(id, set)).or((!exprs.reads_memory(id)).then_some(&id)) {
            return known;
        }
        let mut args = exprs.args(id);
        match exprs.op(id) {
            Op::Call(Source::Input(input))
                if !self.facts.shapeless.contains(&input) && self.program.input(input).is_passed() =>
            {
                let dims = self.program.input(input).dims(exprs);
                let mut clamped: Args = args.clone();
                for (coordinate, dim) in
                    clamped.iter_mut().zip(dims).filter(|(at, _)| self.is_limited(exprs, **at, set)).collect::<Vec<_>>()
                {
                    let dim = self.facts.apply_to(exprs, dim);
                    *coordinate = Boundary::RepeatEdge.within(exprs, *coordinate, dim);
                }
                self.guarded
                    .extend((clamped != args).then(|| Prelude::Guarded { tests: self.sets[set].clone(), read: id }));
                args = clamped;
            }
            Op::Call(_) => {}
            op => {
                for position in 0..args.len() {
                    let mut inner = set;
                    if op == Op::Select && position > 0 && self.sets.len() < MAX_SETS {
                        let tests = self.tests(exprs, exprs[id].args[0], position == 1);
                        inner = self.sets.insert_full([&self.sets[set][..], &tests].concat()).0;
                    }
                    args[position] = recurse(|| self.under(exprs, args[position], inner));
                }
            }
        }
        let narrowed = exprs.with_args(id, &args);
        self.done.insert((id, set), narrowed);
        narrowed
    }

    /// Whether a coordinate is a plain sum of variables, one of which a test is about.
    fn is_limited(&self, exprs: &Exprs, coordinate: ExprId, set: usize) -> bool {
        let moves = |atom: ExprId| exprs.reads_memory(atom) || self.moving.iter().any(|&var| exprs.uses(atom, var));
        let vars = exprs
            .linear(coordinate)
            .take_terms(|atom, _| moves(atom))
            .terms
            .into_iter()
            .map(|term| exprs.as_var(term.0));
        let vars: Option<Vec<VarId>> = vars.collect();
        vars.is_some_and(|vars| vars.iter().any(|&var| self.sets[set].iter().any(|&test| exprs.uses(test, var))))
    }
}
