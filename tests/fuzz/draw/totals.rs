//! Updates of the forms that the compiler treats apart: running totals, sums over windows, and sums of narrow products.

use tintype::ElementType;

use super::Theme;
use super::algorithm::Author;
use super::expressions::Scope;
use crate::case::{InputKind, Stage, Update};
use crate::expr::{BOOL, Domain, Expr, Op, Source, apply, element, idx, is_float};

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
        if is_scan {
            return Some(self.scan(id, sources, domain));
        }
        let (variables, mut scope) = (domain.variables(), Scope::over((0..rank).map(Expr::coordinate).collect()));
        scope.window = variables.clone();
        let [a, b] = [(); 2].map(|()| {
            let narrow = self.dice.pick(&[ElementType::U8, ElementType::I8, ElementType::I16]);
            self.value(narrow.into(), &scope, &sources[..1]).cast(ty)
        });
        let b = if b.nodes().contains(&&variables[0]) { b } else { narrowed(&variables[0]).cast(ty) };
        Some(Update::new(Some(domain), scope.point, "add", vec![apply("a * b", [a, b])]))
    }

    /// A scan that may have several chunks, and several vectors.
    pub fn long_scan(&mut self, id: usize, sources: &[Source]) -> Update {
        let domain = self.whole_box(1, true);
        self.scan(id, sources, domain)
    }

    /// A running total along the domain's first variable.
    fn scan(&mut self, id: usize, sources: &[Source], domain: Domain) -> Update {
        let Stage { rank, types, .. } = self.case.stages[id].clone();
        let (variables, mut scope) = (domain.variables(), Scope::over((0..rank).map(Expr::coordinate).collect()));
        let along = if self.dice.chance(75) { 0 } else { self.dice.below(rank) };
        (scope.point[along], scope.window) = (variables[0].clone(), variables[1..].to_vec());
        let (mut point, falls) = (scope.point.clone(), self.dice.chance(25));
        point[along] = if falls { apply("a - b", [idx(6), point[along].clone()]) } else { point[along].clone() };
        let mut before = point.clone();
        before[along] = point[along].clone().plus(if falls { 1 } else { -1 });
        let (mut previous, mut terms) = (self.case.reads_of(id, &before), self.values(&types, &scope, sources, false));
        let has_choice = self.theme == Some(Theme::Scans);
        if has_choice && self.dice.chance(20) {
            terms = self.case.reads_of(id, &point);
        }
        if types.len() > 1 || types[0] == BOOL || (has_choice && self.dice.chance(25)) {
            let method = self.combiner_for(&mut terms).name;
            return Update { earlier: previous, ..Update::new(Some(domain), point, method, terms) };
        }
        let count = if is_float(types[0]) || self.dice.1.has_extremes { 2 } else { 8 };
        let (text, method) = self.dice.pick(&OPERATORS[..count]);
        if has_choice && text != "a - b" && self.dice.chance(12) {
            return Update::new(Some(domain), point, method, previous);
        }
        let values = vec![apply(text, [previous.remove(0), terms.remove(0)])];
        Update::new(Some(domain), point, self.dice.pick(&["set", "set", method]), values)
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
        Some(Update::new(Some(domain), point, "add", values))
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
