//! Reductions by combiners, and by the other operators that the compiler treats as such.

use tintype::{ElementType, Type};

use super::algorithm::Author;
use super::expressions::Scope;
use crate::case::Update;
use crate::combiners::{COMBINERS, Combiner};
use crate::expr::{BOOL, Expr, Source, element, is_float};
use crate::harness::values;

impl Author<'_> {
    /// Often a pair of one type, which most combiners of tuples take.
    pub fn combinable_types(&mut self) -> Vec<Type> {
        if self.dice.chance(35) { vec![self.any_element().into(); 2] } else { self.any_types() }
    }

    /// One that takes these terms, which it then shapes.
    pub fn combiner_for(&mut self, terms: &mut [Expr]) -> &'static Combiner {
        let types: Vec<Type> = terms.iter().map(|term| term.ty).collect();
        let fitting = COMBINERS.iter().filter(|combiner| (combiner.takes)(&types));
        let combiner = self.dice.any_of(fitting).expect("one takes any types");
        for (at, term) in terms.iter_mut().enumerate().filter(|(_, term)| !is_float(term.ty)) {
            *term = (combiner.term)(at, term.clone());
        }
        combiner
    }

    /// The same update, with a combiner in place of its operator.
    pub fn combined(&mut self, mut update: Update) -> Update {
        let is_unsigned =
            |value: &Expr| value.ty != BOOL && !is_float(value.ty) && !values::is_signed(element(value.ty));
        if update.values.iter().all(is_unsigned) && self.dice.chance(30) {
            // Some sums should reach the top, and some not.
            update.values.iter_mut().for_each(|term| *term = term.clone().with("a >> b", self.dice.between(1, 5)));
            return Update { method: "saturating_add", ..update };
        }
        Update { method: self.combiner_for(&mut update.values).name, ..update }
    }

    /// An inline reduction that reads `source`.
    pub fn fold(&mut self, scope: &Scope, source: Source) -> Expr {
        let (domain, scope) = self.window_over(scope);
        let (method, value) = match self.dice.weighted(&[62, 30, 8]) {
            0 => {
                let types = self.combinable_types();
                let mut terms = self.values(&types, &scope, &[source], false);
                (self.combiner_for(&mut terms).name, Expr::tuple(terms, self.dice.below(types.len())))
            }
            1 => {
                // Few values make many ties.
                let ty = self.any_number();
                let value = self.value(ElementType::U8.into(), &scope, &[source]).with("a % b", 3).cast(ty);
                (self.dice.pick(&["argmin", "argmax"]), value)
            }
            _ => (self.dice.pick(&["any", "all"]), self.value(BOOL, &scope, &[source])),
        };
        Expr::reduction(method, domain, value)
    }
}
