//! Short names for `build`, which work out the result's type.

use crate::ir::{ExprId, Exprs, Op, Scalar, Type, VarId};

/// A second operand: an expression, or a literal that takes the type of the first.
pub trait Operand: Copy {
    fn typed(self, exprs: &mut Exprs, ty: Type) -> ExprId;
}

impl Operand for ExprId {
    fn typed(self, _: &mut Exprs, _: Type) -> ExprId {
        self
    }
}

impl Operand for i64 {
    fn typed(self, exprs: &mut Exprs, ty: Type) -> ExprId {
        exprs.int(ty, self.into())
    }
}

impl Operand for f64 {
    fn typed(self, exprs: &mut Exprs, ty: Type) -> ExprId {
        exprs.float(ty, self)
    }
}

macro_rules! binary_builders {
    ($($name:ident: $op:ident),*) => {$(
        pub fn $name(&mut self, a: ExprId, b: impl Operand) -> ExprId {
            self.binary(Op::$op, a, b)
        }
    )*};
}

impl Exprs {
    binary_builders!(
        add: Add, sub: Sub, mul: Mul, div: Div, rem: Mod, min: Min, max: Max, and: And, or: Or, xor: Xor,
        shr: Shr, eq: Eq, ne: Ne, lt: Lt, le: Le
    );

    pub fn unary(&mut self, op: Op, a: ExprId) -> ExprId {
        self.build(op, self.ty(a), &[a])
    }

    pub fn binary(&mut self, op: Op, a: ExprId, b: impl Operand) -> ExprId {
        let ty = self.ty(a);
        let b = b.typed(self, ty);
        self.build(op, if op.is_comparison() { ty.with_scalar(Scalar::Bool) } else { ty }, &[a, b])
    }

    pub fn gt(&mut self, a: ExprId, b: impl Operand) -> ExprId {
        let b = b.typed(self, self.ty(a));
        self.lt(b, a)
    }

    pub fn ge(&mut self, a: ExprId, b: impl Operand) -> ExprId {
        let b = b.typed(self, self.ty(a));
        self.le(b, a)
    }

    pub fn not(&mut self, a: ExprId) -> ExprId {
        self.unary(Op::Not, a)
    }

    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: impl Operand) -> ExprId {
        let otherwise = otherwise.typed(self, self.ty(then));
        self.build(Op::Select, self.ty(then), &[condition, then, otherwise])
    }

    /// `max(min(value, hi), lo)`
    pub fn clamp(&mut self, value: ExprId, lo: impl Operand, hi: impl Operand) -> ExprId {
        let capped = self.min(value, hi);
        self.max(capped, lo)
    }

    /// Integer division by a positive constant, rounding up.
    pub fn div_ceil(&mut self, a: ExprId, divisor: i64) -> ExprId {
        let padded = self.add(a, divisor - 1);
        self.div(padded, divisor)
    }

    pub fn all(&mut self, conditions: impl IntoIterator<Item = ExprId>) -> ExprId {
        conditions.into_iter().fold(self.bool(true), |all, condition| self.and(all, condition))
    }

    pub fn cast(&mut self, to: Scalar, value: ExprId) -> ExprId {
        self.build(Op::Cast, self.ty(value).with_scalar(to), &[value])
    }

    /// Reads each lane as another type of the same width.
    pub fn bitcast(&mut self, to: Scalar, value: ExprId) -> ExprId {
        self.build(Op::Bitcast, self.ty(value).with_scalar(to), &[value])
    }

    pub fn broadcast(&mut self, value: ExprId, lanes: u16) -> ExprId {
        self.build(Op::Broadcast, self.ty(value).with_lanes(lanes), &[value])
    }

    pub fn extract(&mut self, vector: ExprId, lane: u16) -> ExprId {
        self.build(Op::Extract(lane), self.scalar(vector).into(), &[vector])
    }

    /// `lanes` lanes from `start` on, which is a multiple of their number. One lane is a scalar.
    pub fn slice(&mut self, vector: ExprId, start: u16, lanes: u16) -> ExprId {
        let op = if lanes == 1 { Op::Extract(start) } else { Op::Slice(start) };
        self.build(op, self.ty(vector).with_lanes(lanes), &[vector])
    }

    pub fn shuffle(&mut self, a: ExprId, b: ExprId, picks: Vec<u16>) -> ExprId {
        let ty = self.ty(a).with_lanes(picks.len() as u16);
        let pattern = self.new_pattern(picks);
        self.build(Op::Shuffle(pattern), ty, &[a, b])
    }

    pub fn load(&mut self, ty: impl Into<Type>, buffer: VarId, index: ExprId) -> ExprId {
        let buffer = self.var(buffer);
        self.build(Op::Load, ty.into(), &[buffer, index])
    }
}
