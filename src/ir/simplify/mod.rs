//! The simplifier. It runs as nodes are made, so there is no pass to repeat: `build` folds
//! constants, keeps `Idx` sums canonical, decides what ranges decide, and applies the rule table.
//! Every step keeps the exact value, on floats too.

mod builders;
mod index;
mod pattern;
mod rules;
#[cfg(test)]
mod tests;
mod vectors;

use smallvec::SmallVec;

use super::{ExprId, Exprs, Op, Range, Scalar, Type, evaluate, math};

impl Exprs {
    pub fn build(&mut self, op: Op, ty: Type, args: &[ExprId]) -> ExprId {
        if let Some(simpler) = self.simplify(op, ty, args) {
            return simpler;
        }
        let id = self.intern(op, ty, args);
        match self.range(id) {
            Range::Int(lo, hi) if lo == hi => self.int(ty, lo),
            _ => id,
        }
    }

    fn simplify(&mut self, op: Op, ty: Type, args: &[ExprId]) -> Option<ExprId> {
        if !op.is_lanewise() {
            return vectors::simplify(self, op, ty, args);
        }
        let from = self.ty(args[0]);
        if let Op::Math(function) | Op::RoughMath(function) = op {
            let is_constant = args.iter().all(|&arg| self.as_constant(arg).is_some());
            return is_constant.then(|| math::expand(self, function, args, false));
        }
        if op == Op::Bitcast && from.lanes != ty.lanes {
            return self.simplify_bitcast(ty, args[0]);
        }
        let constants: Option<SmallVec<[u64; 3]>> = args.iter().map(|&arg| self.as_constant(arg)).collect();
        if let Some(constants) = constants {
            return Some(self.constant(ty, evaluate(op, ty.scalar, from.scalar, &constants)));
        }
        if let Some(folded) = vectors::fold_lanes(self, op, ty, args) {
            return Some(folded);
        }
        if commutes(op, from.scalar) && self.as_constant(args[0]).is_some() {
            return Some(self.build(op, ty, &[args[1], args[0]]));
        }
        match op {
            Op::Cast => return self.simplify_cast(ty, args[0]),
            Op::Bitcast => return self.simplify_bitcast(ty, args[0]),
            Op::Select if let Some(taken) = self.as_bool(args[0]) => return Some(args[if taken { 1 } else { 2 }]),
            Op::Select if args[1] == args[2] => return Some(args[1]),
            _ => {}
        }
        let for_indices = if from == Type::IDX { index::simplify(self, op, args) } else { None };
        for_indices.or_else(|| self.decide_by_order(op, ty, args)).or_else(|| rules::apply(self, op, ty, args))
    }

    /// Whether the integer `a - b` is known never to exceed `slack`.
    fn at_most(&self, a: ExprId, b: ExprId, slack: i128) -> bool {
        match (self.range(a), self.range(b)) {
            _ if self.ty(a) == Type::IDX => self.proves_at_most(a, b, slack),
            (Range::Int(_, hi), Range::Int(lo, _)) => hi - lo <= slack,
            _ => false,
        }
    }

    fn decide_by_order(&mut self, op: Op, ty: Type, args: &[ExprId]) -> Option<ExprId> {
        let &[a, b] = args else { return None };
        let holds = match op {
            Op::Min | Op::Max if self.at_most(a, b, 0) => return Some(if op == Op::Min { a } else { b }),
            Op::Min | Op::Max if self.at_most(b, a, 0) => return Some(if op == Op::Min { b } else { a }),
            Op::Lt if self.at_most(a, b, -1) => true,
            Op::Lt if self.at_most(b, a, 0) => false,
            Op::Le if self.at_most(a, b, 0) => true,
            Op::Le if self.at_most(b, a, -1) => false,
            Op::Eq | Op::Ne if self.at_most(a, b, -1) || self.at_most(b, a, -1) => op == Op::Ne,
            _ => return None,
        };
        Some(self.int(ty, -i128::from(holds)))
    }

    fn simplify_cast(&mut self, ty: Type, value: ExprId) -> Option<ExprId> {
        let between = self.scalar(value);
        if between == ty.scalar {
            return Some(value);
        }
        let &[inner] = &self[value].args[..] else { return None };
        let integers = [self.scalar(inner), between, ty.scalar].iter().all(|ty| ty.is_integer());
        let step_is_needless = self.range(inner).fits(between) || between.bits() >= ty.scalar.bits();
        (self.op(value) == Op::Cast && integers && step_is_needless).then(|| self.build(Op::Cast, ty, &[inner]))
    }

    fn simplify_bitcast(&mut self, ty: Type, value: ExprId) -> Option<ExprId> {
        if self.ty(value) == ty {
            return Some(value);
        }
        if let (Some(bits), 32, 64) = (self.as_constant(value), self.scalar(value).bits(), ty.scalar.bits()) {
            return Some(self.constant(ty, u64::from(bits as u32) * 0x1_0000_0001));
        }
        (self.op(value) == Op::Bitcast).then(|| self.build(Op::Bitcast, ty, &[self[value].args[0]]))
    }
}

fn commutes(op: Op, ty: Scalar) -> bool {
    match op {
        Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Eq | Op::Ne | Op::MulHigh => true,
        Op::Min | Op::Max => !ty.is_float(),
        _ => false,
    }
}
