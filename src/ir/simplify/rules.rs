//! The table of rewrite rules. Each makes its expression smaller, so rewriting ends, and each is
//! checked against `evaluate` by the tests of this module.

use std::sync::LazyLock;

use super::pattern::{Bindings, Pattern, apply as op};
use crate::ir::{ExprId, Exprs, Map, Op, Scalar, Type};

pub struct Rule {
    /// Which types the wildcards may have.
    pub holds_for: fn(Scalar) -> bool,
    pub from: Pattern,
    pub to: Pattern,
}

const X: Pattern = Pattern::Any(0);
const Y: Pattern = Pattern::Any(1);
const J: Pattern = Pattern::Constant(2);
const K: Pattern = Pattern::Constant(3);

#[allow(clippy::eq_op, clippy::erasing_op, clippy::modulo_one, reason = "patterns spell out what they remove")]
pub fn table() -> Vec<Rule> {
    fn rule(holds_for: fn(Scalar) -> bool, from: Pattern, to: impl Into<Pattern>) -> Rule {
        Rule { holds_for, from, to: to.into() }
    }
    let integers = Scalar::is_integer;
    let floats = Scalar::is_float;
    let numbers = |ty: Scalar| ty.is_integer() || ty.is_float();
    let bools = |ty| ty == Scalar::Bool;
    let bits = |ty: Scalar| ty.is_integer() || ty == Scalar::Bool;
    let min = |a, b| op(Op::Min, a, b);
    let max = |a, b| op(Op::Max, a, b);
    vec![
        rule(integers, X + 0, X),
        rule(numbers, X - 0, X),
        rule(integers, X - X, 0),
        rule(integers, (X + Y) - Y, X),
        rule(integers, (X - Y) + Y, X),
        rule(integers, (X + J) + K, X + (J + K)),
        rule(numbers, X * 1, X),
        rule(integers, X * 0, 0),
        rule(integers, (X * J) * K, X * (J * K)),
        rule(numbers, X / 1, X),
        rule(integers, X / 0, 0),
        rule(integers, X % 0, 0),
        rule(integers, X % 1, 0),
        rule(integers, (X % Y) % Y, X % Y),
        rule(floats, -(-X), X),
        rule(floats, X + (-Y), X - Y),
        rule(floats, X - (-Y), X + Y),
        rule(numbers, min(X, X), X),
        rule(numbers, max(X, X), X),
        rule(numbers, min(min(X, Y), Y), min(X, Y)),
        rule(numbers, max(max(X, Y), Y), max(X, Y)),
        rule(integers, min(min(X, J), K), min(X, min(J, K))),
        rule(integers, max(max(X, J), K), max(X, max(J, K))),
        rule(integers, min(max(X, Y), Y), Y),
        rule(integers, max(min(X, Y), Y), Y),
        rule(integers, X << 0, X),
        rule(integers, X >> 0, X),
        rule(bits, X & X, X),
        rule(bits, X & 0, 0),
        rule(bools, X & 1, X),
        rule(bits, (X & Y) & Y, X & Y),
        rule(bits, X | X, X),
        rule(bits, X | 0, X),
        rule(bools, X | 1, 1),
        rule(bits, (X | Y) | Y, X | Y),
        rule(bits, X ^ X, 0),
        rule(bits, X ^ 0, X),
        rule(bits, !!X, X),
        rule(integers, !op(Op::Lt, X, Y), op(Op::Le, Y, X)),
        rule(integers, !op(Op::Le, X, Y), op(Op::Lt, Y, X)),
        rule(numbers, !op(Op::Eq, X, Y), op(Op::Ne, X, Y)),
        rule(numbers, !op(Op::Ne, X, Y), op(Op::Eq, X, Y)),
    ]
}

static BY_OPERATION: LazyLock<Map<Op, Vec<Rule>>> = LazyLock::new(|| {
    let mut rules: Map<Op, Vec<Rule>> = Map::default();
    for rule in table() {
        let Pattern::Apply(op, _) = rule.from else { unreachable!("a rule rewrites an operation") };
        rules.entry(op).or_default().push(rule);
    }
    rules
});

pub fn apply(exprs: &mut Exprs, op: Op, ty: Type, args: &[ExprId]) -> Option<ExprId> {
    // The negation of a mask is a mask, which the rules about comparisons would make a bool.
    if op == Op::Not && ty.scalar != Scalar::Bool && exprs.op(args[0]).is_comparison() {
        return None;
    }
    BY_OPERATION.get(&op)?.iter().find_map(|rule| {
        let mut bound = Bindings::default();
        let applies = rule.from.matches_node(exprs, op, args, &mut bound)
            && bound[0].is_some_and(|x| (rule.holds_for)(exprs.scalar(x)));
        applies.then(|| rule.to.instantiate(exprs, ty, &bound, Exprs::build))
    })
}
