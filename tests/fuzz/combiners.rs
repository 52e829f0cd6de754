//! The combiners that updates and inline reductions are drawn from. Each is written once, to be both built and printed.

use tintype::Type;

use crate::expr::{BOOL, Expr, Op, apply, compare, element, is_float, select};
use crate::harness::values;

pub struct Combiner {
    pub name: &'static str,
    pub takes: fn(&[Type]) -> bool,
    pub is_commutative: bool,
    /// For the value at this place in the tuple.
    identity: fn(usize, Type) -> Expr,
    combine: fn(&[Expr], &[Expr]) -> Vec<Expr>,
    /// Shapes an integer at this place in a term, so that a long reduction does not end at the same value every time.
    pub term: fn(usize, Expr) -> Expr,
}

/// Beside the others, the one that sums small whole floats exactly.
pub const MIXED: &str = "mixed";

const PLAIN: Combiner = Combiner {
    name: "",
    takes: |types| matches!(types, &[ty] if ty != BOOL),
    is_commutative: true,
    identity: |_, ty| Expr::number(ty, 0),
    combine: |a, _| a.into(),
    term: |_, term| term,
};

pub const COMBINERS: [Combiner; 7] = [
    Combiner {
        name: MIXED,
        takes: |_| true,
        identity: |at, ty| match mixed_operator(at, ty) {
            "a.min(b)" => limit(ty, 1.0),
            "a.max(b)" => limit(ty, -1.0),
            _ => Expr::number(ty, 0),
        },
        combine: |a, b| (0..a.len()).map(|at| of(mixed_operator(at, a[at].ty), &b[at], &a[at])).collect(),
        ..PLAIN
    },
    Combiner {
        name: "complex",
        takes: is_pair,
        identity: |at, ty| Expr::number(ty, (at == 0).into()),
        combine: |a, b| {
            let product = |i: usize, j: usize| of("a * b", &a[i], &b[j]);
            vec![apply("a - b", [product(0, 0), product(1, 1)]), apply("a + b", [product(0, 1), product(1, 0)])]
        },
        term: |at, term| if at == 0 { term.with("a | b", 1) } else { term.with("a * b", 2) },
        ..PLAIN
    },
    Combiner {
        name: "affine",
        takes: is_pair,
        is_commutative: false,
        identity: |at, ty| Expr::number(ty, (at == 0).into()),
        combine: |a, b| vec![of("a * b", &a[0], &b[0]), of("a + b", &of("a * b", &a[1], &b[0]), &b[1])],
        term: |at, term| if at == 0 { term.with("a | b", 1) } else { term },
    },
    Combiner {
        name: "least_pair",
        takes: |types| types.len() == 2 && types.iter().all(|&ty| ty != BOOL && !is_float(ty)),
        identity: |_, ty| limit(ty, 1.0),
        combine: |a, b| {
            let test = |text, at: usize| compare(text, b[at].clone(), a[at].clone());
            let is_less =
                apply("a | b", [test("a.lt(b)", 0), apply("a & b", [test("a.eq(b)", 0), test("a.lt(b)", 1)])]);
            (0..2).map(|at| select(is_less.clone(), b[at].clone(), a[at].clone())).collect()
        },
        term: |at, term| if at == 0 { term.with("a & b", 3) } else { term },
        ..PLAIN
    },
    Combiner {
        name: "compound",
        combine: |a, b| vec![apply("a + b", [of("a + b", &a[0], &b[0]), of("a * b", &a[0], &b[0])])],
        term: |_, term| term.with("a * b", 2),
        ..PLAIN
    },
    Combiner {
        name: "latest",
        is_commutative: false,
        combine: |a, b| {
            let is_set = compare("a.ne(b)", b[0].clone(), Expr::number(b[0].ty, 0));
            vec![select(is_set, b[0].clone(), a[0].clone())]
        },
        term: |_, term| term.with("a & b", 9),
        ..PLAIN
    },
    // It breaks both promises, so it must run in order.
    Combiner { name: "horner", combine: |a, b| vec![of("a + b", &a[0].clone().with("a * b", 3), &b[0])], ..PLAIN },
];

pub fn find(name: &str) -> Option<&'static Combiner> {
    COMBINERS.iter().find(|combiner| combiner.name == name)
}

impl Combiner {
    pub fn identity(&self, types: &[Type]) -> Vec<Expr> {
        types.iter().enumerate().map(|(at, &ty)| (self.identity)(at, ty)).collect()
    }

    /// In terms of its `operands`.
    pub fn values(&self, types: &[Type]) -> Vec<Expr> {
        let [earlier, later] = operands(types);
        (self.combine)(&earlier, &later)
    }
}

/// The earlier one and the later one.
pub fn operands(types: &[Type]) -> [Vec<Expr>; 2] {
    [0, 1].map(|side| types.iter().enumerate().map(|(at, &ty)| Expr::leaf(Op::Operand(side, at), ty)).collect())
}

fn of(text: &'static str, a: &Expr, b: &Expr) -> Expr {
    apply(text, [a.clone(), b.clone()])
}

fn is_pair(types: &[Type]) -> bool {
    matches!(types, &[a, b] if a == b && a != BOOL)
}

fn mixed_operator(at: usize, ty: Type) -> &'static str {
    if ty == BOOL { "a ^ b" } else { ["a + b", "a.min(b)", "a.max(b)"][at % 3] }
}

/// The type's greatest value, or its least if `sign` is negative.
fn limit(ty: Type, sign: f64) -> Expr {
    let (element, mask) = (element(ty), values::mask(element(ty)));
    let greatest = if values::is_signed(element) { mask >> 1 } else { mask };
    let bits = match sign > 0.0 {
        _ if is_float(ty) => values::from_float(element, sign * f64::INFINITY),
        true => greatest,
        false => mask ^ greatest,
    };
    Expr::leaf(Op::Constant(bits), ty)
}
