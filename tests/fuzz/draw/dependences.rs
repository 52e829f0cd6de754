//! Updates whose iterations touch the same points, or only just do not.

use tintype::{ElementType, Type};

use super::algorithm::Author;
use super::expressions::Scope;
use crate::case::{Stage, Update};
use crate::expr::{BOOL, Domain, Expr, Op, Source, apply, idx, is_float};
use crate::reach::Reach;

/// A domain's variable, with the extent that it has or roughly has.
#[derive(Clone)]
struct Counter {
    variable: Expr,
    extent: i32,
}

impl Author<'_> {
    pub fn dependent_update(&mut self, id: usize, sources: &[Source]) -> Update {
        let Stage { rank, types, .. } = self.case.stages[id].clone();
        let (domain, counters) = self.counters();
        let is_pure: Vec<bool> = (0..rank).map(|d| rank > counters.len() + d && self.dice.chance(50)).collect();
        let point = self.scattered(&counters, &is_pure);
        let reads = Vec::from_iter((0..self.dice.weighted(&[15, 65, 17, 3])).map(|_| {
            let args = self.nearby(&point, &domain, &counters, &is_pure);
            let value = self.dice.below(types.len());
            Expr { op: Op::Read(Source::Stage(id), value), ty: types[value], args }
        }));
        // Each iteration has a term of its own, so any two that trade places show.
        let variables = domain.variables().into_iter();
        let serial = variables.reduce(|all, next| apply("a + b", [all.with("a * b", 11), next])).expect("it has some");
        let mut scope = Scope::over(point.clone());
        scope.point.iter_mut().filter(|_| self.dice.chance(50)).for_each(|at| *at = counters[0].variable.clone());
        let values = types.iter().map(|&ty| {
            let sources = if self.dice.chance(20) { sources } else { &[] };
            let term = chained(serial.clone(), self.value(ty, &scope, sources));
            reads.iter().cloned().fold(term, |all, read| chained(read, all))
        });
        let values = values.collect();
        let method = if types.contains(&BOOL) || self.dice.chance(75) { "set" } else { "add" };
        Update::new(Some(domain), point, method, values)
    }

    fn counters(&mut self) -> (Domain, Vec<Counter>) {
        let (mut domain, rank) = (self.new_domain(), 1 + self.dice.weighted(&[35, 52, 13]));
        let extents = Vec::from_iter((0..rank).map(|_| {
            // In a short loop, the first iteration and the last are in one vector.
            let most = if self.dice.chance(45) { 4 } else { [24, 10, 5][rank - 1] };
            let extent = self.dice.between(2, most);
            let min = if self.dice.chance(6) { self.small_param() } else { idx(self.dice.pick(&[0, 0, 0, 1, -1, -2])) };
            let given = if self.dice.chance(12) { self.small_param().plus(2) } else { idx(extent) };
            domain.parts.extend([min, given]);
            extent
        }));
        if self.dice.chance(6) {
            domain.parts[0] = self.condition(&Scope::over(domain.variables()));
        }
        let counters = domain.variables().into_iter().zip(extents);
        (domain, counters.map(|(variable, extent)| Counter { variable, extent }).collect())
    }

    /// Usually `exact`, and otherwise one off.
    fn about(&mut self, exact: i32) -> i32 {
        (exact + self.dice.pick(&[0, 0, 0, -1, -1, 1])).max(1)
    }

    /// A point that is made of the counters' digits, so that it is one to one or nearly so.
    fn scattered(&mut self, counters: &[Counter], is_pure: &[bool]) -> Vec<Expr> {
        let mut digits = Vec::new();
        for Counter { variable, extent } in counters.iter().cloned() {
            let radix = self.dice.between(2, 4);
            match self.dice.weighted(&[72, 20, 8]) {
                0 => digits.push(Counter { variable, extent }),
                1 => {
                    let modulus = self.about(radix);
                    digits.push(Counter { variable: variable.clone().with("a % b", modulus), extent: modulus });
                    digits.push(Counter { variable: variable.with("a / b", radix), extent: (extent - 1) / radix + 1 });
                }
                // It counts steps of time.
                _ => {}
            }
        }
        if self.dice.chance(40) {
            self.dice.0.shuffle(&mut digits);
        }
        let (mut point, impure): (Vec<Expr>, Vec<usize>) =
            ((0..is_pure.len()).map(Expr::coordinate).collect(), (0..is_pure.len()).filter(|&d| !is_pure[d]).collect());
        for (turn, &d) in impure.iter().enumerate() {
            let (mut terms, mut weight) = (Vec::new(), self.dice.pick(&[1, 1, 1, 1, 1, 2, 2, 3]));
            for digit in digits.iter().skip(turn).step_by(impure.len()) {
                terms.push(times(digit.variable.clone(), if self.dice.chance(15) { -weight } else { weight }));
                weight = self.about(weight * digit.extent);
            }
            if self.dice.chance(10) {
                terms.push(self.dice.pick(counters).variable);
            }
            if self.dice.chance(6) {
                terms.push(times(self.small_param(), self.dice.between(1, 2)));
            }
            let sum = terms.into_iter().reduce(|all, term| apply("a + b", [all, term])).unwrap_or(idx(0));
            point[d] = sum.plus(self.dice.pick(&[0, 0, 0, 1, -1, 2]));
        }
        point
    }

    /// Where an update that writes `point` reads.
    fn nearby(&mut self, point: &[Expr], domain: &Domain, counters: &[Counter], is_pure: &[bool]) -> Vec<Expr> {
        let other = self.scattered(counters, is_pure);
        let mut reach = Reach::new(&self.case, self.case.calls.first());
        reach.bind(domain);
        let ends =
            point.iter().map(|at| reach.span(at)).map(|span| [span.lo, span.hi].map(|end| end.clamp(-9, 40) as i32));
        let ends: Vec<[i32; 2]> = ends.collect();
        let coordinate = |d: usize| {
            let ([lo, hi], written, sign) = (ends[d], point[d].clone(), self.dice.pick(&[-1, -1, 1]));
            let edge = self.dice.pick(&[lo - 1, lo, lo, hi, hi + 1]);
            match self.dice.weighted(&[20, 38, 12, 10, 10, 10]) {
                _ if is_pure[d] => written,
                0 => written,
                1 => written.plus(sign * self.dice.pick(&[1, 1, 1, 1, 2, 2, 3, 4])),
                2 => written.plus(sign * self.about(hi - lo)),
                3 => idx(edge),
                4 => apply("a - b", [idx(2 * edge + self.dice.between(-1, 1)), written]),
                _ => other[d].clone(),
            }
        };
        (0..point.len()).map(coordinate).collect()
    }
}

fn times(value: Expr, factor: i32) -> Expr {
    if factor == 1 { value } else { value.with("a * b", factor) }
}

/// A value of `term`'s type that changes with each operand, however long the chain of them is.
pub fn chained(earlier: Expr, term: Expr) -> Expr {
    match term.ty {
        BOOL if earlier.ty == Type::Idx => {
            apply("a ^ b", [earlier.with("a % b", 3).cast(ElementType::U8).cast(BOOL), term])
        }
        BOOL => apply("a ^ b", [earlier.cast(BOOL), term]),
        ty if is_float(ty) => apply("a - b", [term, earlier.cast(ty).with("a / b", 2)]),
        ty => apply("a + b", [earlier.cast(ty).with("a * b", 3), term]),
    }
}
