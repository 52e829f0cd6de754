//! Loops that may end early: over a group of stages, and at each point.

use tintype::{ElementType, Type};

use super::algorithm::Author;
use super::dependences::chained;
use super::expressions::Scope;
use super::{THEMES, Theme};
use crate::case::{Input, InputKind, Repetition, Stage, StageKind, Update};
use crate::expr::{BOOL, Domain, Expr, ITERATION, Op, Source, apply, compare, element, idx};

impl Author<'_> {
    /// Returns the stage for others to read. If there may be none, that may exist only within the domain.
    pub fn repetition(&mut self, sources: &[Source], is_read: bool) -> usize {
        let (rank, types) = (self.any_rank().clamp(1, 3), self.any_types());
        let (domain, scope) = (self.whole_box(rank, false), Scope::over((0..rank).map(Expr::coordinate).collect()));
        let (start, steps) = (self.values(&types, &scope, sources, false), self.steps());
        let (first_input, first_stage) = (self.case.inputs.len(), self.case.stages.len());
        let repetition = Repetition { first_input, first_stage, may_settle: self.dice.chance(33) };

        let outside = (self.readable.clone(), self.indices.clone(), self.step_numbers.clone());
        self.step_numbers.extend((!repetition.may_settle).then(|| Expr::leaf(Op::Step(steps.id), Type::Idx)));
        let next = self.step(&types, &scope, repetition);
        (self.readable, self.indices, self.step_numbers) = outside;

        let (id, values) = (self.case.stages.len(), self.case.reads_of(next, &scope.point));
        let updates = vec![Update::new(Some(steps), scope.point.clone(), "set", values)];
        self.case.stages.push(Stage { updates, ..Stage::new(StageKind::Steps, rank, start) });
        let result = Stage::new(StageKind::Repeated(repetition), rank, self.case.reads_of(id, &scope.point));
        self.case.stages.push(Stage { domain: Some(domain.clone()), ..result });
        if !is_read && self.dice.chance(70) {
            return id + 1;
        }
        if self.dice.chance(50) {
            return self.extended_stage(id + 1, domain);
        }
        let within = |d: usize| {
            let [first, last] = domain.ends(d);
            apply("a.clamp(b, c)", [Expr::coordinate(d), first, last])
        };
        self.copy_of(id + 1, rank, &Vec::from_iter((0..rank).map(within)))
    }

    /// A domain that counts them.
    fn steps(&mut self) -> Domain {
        let mut steps = self.new_domain();
        let count =
            if self.dice.chance(45) { self.small_param() } else { idx(self.dice.pick(&[-1, 0, 1, 2, 3, 3, 4, 5, 7])) };
        steps.parts.extend([idx(0), count]);
        steps
    }

    /// Adds the state's inputs and the stages of one step, and returns the last of those.
    fn step(&mut self, types: &[Type], scope: &Scope, repetition: Repetition) -> usize {
        let (rank, mut here, mut around) = (scope.point.len(), Vec::new(), Vec::new());
        for (input, &ty) in (repetition.first_input..).zip(types) {
            self.case.inputs.push(Input { element: element(ty), rank, kind: InputKind::State });
            here.push(Expr { op: Op::Read(Source::Input(input), 0), ty, args: scope.point.clone() });
            around.push(self.extended(input));
        }
        self.readable.extend(&around);
        let mut latest = self.dice.pick(&around);
        for _ in 0..self.dice.weighted(&[38, 44, 15, 3]) {
            let mut sources = vec![latest];
            sources.extend(self.dice.chance(35).then(|| self.dice.pick(&self.readable)));
            let theme = match self.dice.weighted(&[78, if self.step_numbers.len() < 2 { 8 } else { 0 }, 12]) {
                0 => None,
                1 => Some(Theme::Steps),
                _ => Some(self.dice.pick(&THEMES)).filter(|&theme| theme != Theme::Steps),
            };
            latest = Source::Stage(self.themed_stage(theme, &sources, 15, true));
            self.readable.push(latest);
        }
        let mut values = self.values(types, scope, &[latest], false);
        let settles = repetition.may_settle && self.dice.chance(75);
        for (value, old) in values.iter_mut().zip(here) {
            if settles {
                *value = apply(if value.ty == BOOL { "a | b" } else { "a.max(b)" }, [old, value.clone()]);
            } else if self.dice.chance(50) {
                *value = chained(old, value.clone());
            }
            if let Some(number) = self.step_numbers.last().filter(|_| self.dice.chance(40)) {
                *value = chained(number.clone(), value.clone());
            }
        }
        self.case.stages.push(Stage::new(StageKind::Plain, rank, values));
        self.case.stages.len() - 1
    }

    /// One value of the state in which a `while` loop ends. It reads `source`.
    pub fn iteration(&mut self, scope: &Scope, source: Source) -> Expr {
        let (mut steps, types, scope) = (self.steps(), self.any_types(), scope.deeper());
        let held = Vec::from_iter(types.iter().enumerate().map(|(at, &ty)| Expr::leaf(Op::Held(steps.id, at), ty)));
        let byte = self.dice.pick(&held).cast(ElementType::I8);
        // No inline reduction may use the state, and none is drawn this deep.
        let mut moved = scope.deeper();
        if let Some(first) = moved.point.first_mut() {
            let shift = byte.clone().cast(Type::Idx).with("a % b", self.dice.between(2, 6));
            *first = if self.dice.chance(50) { shift } else { apply("a + b", [first.clone(), shift]) };
        }
        steps.parts[0] = match self.dice.weighted(&[50, 25, 20, 5]) {
            0 => {
                compare("a.ne(b)", byte.with("a % b", self.dice.between(2, 7)), Expr::number(ElementType::I8.into(), 0))
            }
            1 => compare("a.lt(b)", byte, Expr::number(ElementType::I8.into(), self.dice.between(0, 100))),
            2 => self.condition(&moved),
            _ => Expr::number(BOOL, 1),
        };
        steps.parts[0] = self.remarked(steps.parts[0].clone(), &moved, 10);
        let mut values = self.values(&types, &scope, &[source], false);
        for &ty in &types {
            let (scope, sources) = (self.dice.pick(&[&scope, &moved]), &[source][..self.dice.below(2)]);
            let value = chained(self.dice.pick(&held), self.value(ty, scope, sources));
            values.push(self.remarked(value, scope, 40));
        }
        Expr::reduction(ITERATION, steps, Expr::tuple(values, self.dice.below(types.len())))
    }
}
