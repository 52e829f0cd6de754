//! `require` and `print`.

use tintype::{ElementType, Type};

use super::Dice;
use super::algorithm::Author;
use super::expressions::Scope;
use crate::case::Case;
use crate::expr::{BOOL, Expr, Op, Source, compare};
use crate::reach::Reach;

/// The parameters that hold the least and the greatest coordinate that a `require` allows.
const EDGES: [(usize, &str); 2] = [(4, "a.ge(b)"), (5, "a.le(b)")];

impl Author<'_> {
    /// Perhaps `value` with a check or a print.
    pub fn remarked(&mut self, value: Expr, scope: &Scope, odds: u32) -> Expr {
        if !self.dice.1.has_remarks || !self.dice.chance(odds >> self.remarks.min(8)) {
            return value;
        }
        self.remarks += 1;
        let id = self.remarks;
        // A line shows the variables that its value uses, and those say nothing of a loop's state.
        let has_state = value.nodes().iter().any(|node| matches!(node.op, Op::Held(..)));
        let (op, condition) = match self.dice.chance(35) && !has_state {
            true => (Op::Print(id), if self.dice.chance(50) { Expr::number(BOOL, 1) } else { self.condition(scope) }),
            false => (Op::Require(id), self.requirement(&value, scope)),
        };
        Expr { op, ty: value.ty, args: vec![value, condition] }
    }

    /// One that holds in about half of the calls, and in the others often fails at a single point.
    fn requirement(&mut self, value: &Expr, scope: &Scope) -> Expr {
        let coordinate = self.dice.any_of(scope.point.iter().filter(|base| matches!(base.op, Op::Coordinate(_))));
        match (self.dice.weighted(&[40, 25, 25, 10]), coordinate) {
            (0, Some(coordinate)) => {
                let (param, comparison) = self.dice.pick(&EDGES);
                compare(comparison, coordinate.clone(), self.param(param).cast(Type::Idx))
            }
            (1, _) => {
                let byte = value.clone().cast(ElementType::U8);
                compare("a.ne(b)", byte, Expr::number(ElementType::U8.into(), self.dice.between(1, 9)))
            }
            (3, _) => self.condition(scope),
            _ => compare("a.ge(b)", self.param(0), Expr::number(ElementType::I32.into(), self.dice.between(0, 2))),
        }
    }
}

/// Sets each edge to that of the box in which it is checked, or to one point within.
pub fn set_edges(dice: &mut Dice, case: &mut Case) {
    for (param, comparison) in EDGES {
        let dimension = |node: &Expr| match (node.op, &node.args[..]) {
            (Op::Apply(text), [Expr { op: Op::Coordinate(d), .. }, edge]) if text == comparison => {
                edge.args.first().is_some_and(|arg| arg.op == Op::Param(param)).then_some(*d)
            }
            _ => None,
        };
        let checked = |id: usize| Some((id, case.stages[id].exprs().flat_map(Expr::nodes).find_map(dimension)?));
        let Some((id, d)) = case.live_stages().into_iter().find_map(checked) else { continue };
        for index in 0..case.calls.len() {
            if let Some(spans) = Reach::of_call(case, &case.calls[index]).needs.get(&Source::Stage(id)) {
                let within = i64::from(dice.chance(30));
                let edge = if comparison == "a.ge(b)" { spans[d].lo + within } else { spans[d].hi - within };
                case.calls[index].params[param] = (edge as u32).into();
            }
        }
    }
}
