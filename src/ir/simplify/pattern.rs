//! The patterns that rules are written in, with Rust's own operators.

use std::ops;

use super::commutes;
use crate::ir::{ExprId, Exprs, Op, Type};

#[derive(Clone, Debug)]
pub enum Pattern {
    /// Any expression; the same one wherever its number recurs.
    Any(usize),
    /// Likewise, but only a constant.
    Constant(usize),
    Literal(i8),
    Apply(Op, Vec<Pattern>),
}

pub const WILDCARDS: usize = 4;
pub type Bindings = [Option<ExprId>; WILDCARDS];

impl Pattern {
    /// Matches a node that has yet to be made.
    pub fn matches_node(&self, exprs: &Exprs, op: Op, args: &[ExprId], bound: &mut Bindings) -> bool {
        let Pattern::Apply(wanted, operands) = self else { return false };
        if *wanted != op {
            return false;
        }
        let before = *bound;
        if operands.iter().zip(args).all(|(operand, &arg)| operand.matches(exprs, arg, bound)) {
            return true;
        }
        *bound = before;
        commutes(op, exprs.scalar(args[0]))
            && operands.iter().zip(args.iter().rev()).all(|(operand, &arg)| operand.matches(exprs, arg, bound))
    }

    fn matches(&self, exprs: &Exprs, id: ExprId, bound: &mut Bindings) -> bool {
        match *self {
            Pattern::Constant(_) if exprs.as_constant(id).is_none() => false,
            Pattern::Any(number) | Pattern::Constant(number) => *bound[number].get_or_insert(id) == id,
            Pattern::Literal(value) => {
                exprs.as_int(id) == Some(value.into())
                    || exprs.as_float(id).map(f64::to_bits) == Some(f64::from(value).to_bits())
            }
            Pattern::Apply(..) => self.matches_node(exprs, exprs.op(id), &exprs[id].args, bound),
        }
    }

    /// Makes the expression through `make`. `ty` is that of the result, and of any literal.
    pub fn instantiate(
        &self,
        exprs: &mut Exprs,
        ty: Type,
        bound: &Bindings,
        make: fn(&mut Exprs, Op, Type, &[ExprId]) -> ExprId,
    ) -> ExprId {
        match self {
            Pattern::Any(number) | Pattern::Constant(number) => bound[*number].expect("a rule binds what it uses"),
            Pattern::Literal(value) => exprs.int(ty, (*value).into()),
            Pattern::Apply(op, operands) => {
                let args: Vec<ExprId> =
                    operands.iter().map(|operand| operand.instantiate(exprs, ty, bound, make)).collect();
                let operand = exprs.ty(args[0]);
                let ty = if op.is_comparison() { operand.with_scalar(crate::ir::Scalar::Bool) } else { operand };
                make(exprs, *op, ty, &args)
            }
        }
    }
}

impl From<i8> for Pattern {
    fn from(value: i8) -> Self {
        Pattern::Literal(value)
    }
}

pub fn apply(op: Op, a: impl Into<Pattern>, b: impl Into<Pattern>) -> Pattern {
    Pattern::Apply(op, vec![a.into(), b.into()])
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<B: Into<Pattern>> ops::$trait<B> for Pattern {
            type Output = Pattern;

            fn $method(self, b: B) -> Pattern {
                apply(Op::$op, self, b)
            }
        }
    )*};
}
operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Mod, BitAnd bitand And, BitOr bitor Or,
    BitXor bitxor Xor, Shl shl Shl, Shr shr Shr
);

impl ops::Not for Pattern {
    type Output = Pattern;

    fn not(self) -> Pattern {
        Pattern::Apply(Op::Not, vec![self])
    }
}

impl ops::Neg for Pattern {
    type Output = Pattern;

    fn neg(self) -> Pattern {
        Pattern::Apply(Op::Neg, vec![self])
    }
}
