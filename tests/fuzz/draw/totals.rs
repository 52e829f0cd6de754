//! Updates of the forms that the compiler treats apart: running totals, sums over windows, and sums of narrow products.

use tintype::ElementType;

use super::algorithm::Author;
use super::expressions::Scope;
use crate::case::{InputKind, Update};
use crate::expr::{BOOL, Expr, Op, Source, apply, element, idx, is_float};

/// Each operator of a running total, and the update that applies it.
const OPERATORS: [(&str, &str); 8] = [
    ("a + b", "add"),
    ("a - b", "add"),
    ("a * b", "mul"),
    ("a.min(b)", "min"),
    ("a.max(b)", "max"),
    ("a & b", "and"),
    ("a | b", "or"),
    ("a ^ b", "xor"),
];

impl Author<'_> {
    /// Now and then, an update of one of these forms.
    pub fn total(&mut self, id: usize, sources: &[Source]) -> Option<Update> {
        let (rank, &[ty]) = (self.case.stages[id].rank, &self.case.stages[id].types[..]) else { return None };
        let is_word = [ElementType::I32, ElementType::U32].contains(&element(ty));
        if rank > 0 && ty != BOOL && self.dice.chance(15) {
            return self.window(id, sources[0]);
        }
        let is_scan = rank > 0 && ty != BOOL && self.dice.chance(35);
        if !(is_scan || (is_word && self.dice.chance(25))) {
            return None;
        }
        let mut domain = self.domain(&Scope::over(Vec::new()));
        domain.parts[0] = Expr::number(BOOL, 1);
        let (variables, mut scope) = (domain.variables(), Scope::over((0..rank).map(Expr::coordinate).collect()));
        scope.window = variables[usize::from(is_scan)..].to_vec();
        if !is_scan {
            let [a, b] = [(); 2].map(|()| {
                let narrow = self.dice.pick(&[ElementType::U8, ElementType::I8, ElementType::I16]);
                self.value(narrow.into(), &scope, &sources[..1]).cast(ty)
            });
            let b = if b.nodes().contains(&&variables[0]) { b } else { narrowed(&variables[0]).cast(ty) };
            let values = vec![apply("a * b", [a, b])];
            return Some(Update { domain: Some(domain), point: scope.point, method: "add", values });
        }

        let along = if self.dice.chance(75) { 0 } else { self.dice.below(rank) };
        scope.point[along] = variables[0].clone();
        let (mut point, falls) = (scope.point.clone(), self.dice.chance(25));
        point[along] = if falls { apply("a - b", [idx(6), point[along].clone()]) } else { point[along].clone() };
        let mut previous = Expr { op: Op::Read(Source::Stage(id), 0), ty, args: point.clone() };
        previous.args[along] = point[along].clone().plus(if falls { 1 } else { -1 });
        let (text, method) = self.dice.pick(&OPERATORS[..if is_float(ty) || self.dice.1.has_extremes { 2 } else { 8 }]);
        let values = vec![apply(text, [previous, self.value(ty, &scope, sources)])];
        Some(Update { domain: Some(domain), point, method: self.dice.pick(&["set", "set", method]), values })
    }

    /// A sum over a window of `source` that moves with one coordinate.
    fn window(&mut self, id: usize, source: Source) -> Option<Update> {
        let (stage, rank) = (&self.case.stages[id], self.case.rank_of(source));
        let is_table = matches!(source, Source::Input(id) if matches!(self.case.inputs[id].kind, InputKind::Table(..)));
        if is_table || !(1..=stage.rank).contains(&rank) {
            return None;
        }
        let (ty, point) = (stage.types[0], Vec::from_iter((0..stage.rank).map(Expr::coordinate)));
        let mut domain = self.domain(&Scope::over(Vec::new()));
        let extent = if self.dice.chance(50) {
            self.param(0).cast(tintype::Type::Idx).clamp(-8, 8).plus(6)
        } else {
            idx(self.dice.between(4, 12))
        };
        domain.parts = vec![Expr::number(BOOL, 1), domain.parts[1].clone(), extent];
        let (mut args, along) = (point[..rank].to_vec(), if self.dice.chance(70) { 0 } else { self.dice.below(rank) });
        args[along] = apply("a + b", [args[along].clone(), domain.variables().remove(0)]);
        let read = Expr { op: Op::Read(source, 0), ty: self.case.types_of(source)[0], args }.cast(ty);
        let values = vec![if self.dice.chance(30) { self.varied(read) } else { read }];
        Some(Update { domain: Some(domain), point, method: "add", values })
    }
}

fn narrowed(variable: &Expr) -> Expr {
    variable.clone().cast(ElementType::I8)
}

/// Whether an update of stage `id` is a running total along its domain's first variable.
pub fn is_scan(update: &Update, id: usize) -> bool {
    let (Some(domain), [value]) = (&update.domain, &update.values[..]) else { return false };
    let (own, first) = (Source::Stage(id), &domain.variables()[0]);
    let applies = |&(text, method): &(&'static str, &str)| {
        value.op == Op::Apply(text) && ["set", method].contains(&update.method)
    };
    if domain.condition().is_some() || !OPERATORS.iter().any(applies) || value.args[0].op != Op::Read(own, 0) {
        return false;
    }
    let steps = |(written, read): (&Expr, &Expr)| match written.op {
        Op::Coordinate(_) => written == read,
        _ if written == first => *read == written.clone().plus(-1),
        _ => *written == apply("a - b", [idx(6), first.clone()]) && *read == written.clone().plus(1),
    };
    update.point.iter().zip(&value.args[0].args).all(steps)
        && update.pure_dims().len() + 1 == update.point.len()
        && !value.args[1].sources().contains(&own)
}
