//! Computes `Idx` values in 32 bits where that gives the same result.
//!
//! An `Idx` has 64 bits, which halves a vector's lanes and takes a GPU two or more instructions. But the low 32 bits of
//! a sum or a product depend only on those of its operands, so they serve whenever the result is known to fit, as an
//! index into a kernel's buffer is unless that is large. Other operations are narrowed only if their operands' ranges fit. On the host this
//! applies to vectors, of which those that stay wide become `i64`; in a kernel it applies to every `Idx`.

use crate::ir::{Args, Block, ExprId, Exprs, Loop, Map, Op, Scalar, Stmt, VarId, recurse, visit_mut};

/// `large` are the kernel's buffers whose indices need all their bits.
pub fn narrow(exprs: &mut Exprs, block: &mut Block, in_kernel: bool, large: &[VarId]) {
    let mut narrower = Narrower { exprs, in_kernel, large, whole: Map::default(), low: Map::default() };
    visit_mut(block, &mut |stmt| match stmt {
        Stmt::Store { buffer, index, value, .. } if in_kernel && !large.contains(buffer) => {
            (*index, *value) = (narrower.low(*index), narrower.whole(*value))
        }
        Stmt::For(Loop { var, begin, end, .. }) if in_kernel && narrower.fits(*begin) && narrower.fits(*end) => {
            let exprs = &mut *narrower.exprs;
            let old = exprs.var(*var);
            *var = exprs.new_var_in(exprs[*var].name.clone(), Scalar::I32.into(), exprs[*var].range);
            let new = exprs.var(*var);
            narrower.whole.insert(old, exprs.cast(Scalar::Idx, new));
            (*begin, *end) = (narrower.low(*begin), narrower.low(*end));
        }
        _ => stmt.exprs_mut().into_iter().for_each(|id| *id = narrower.whole(*id)),
    });
}

struct Narrower<'a> {
    exprs: &'a mut Exprs,
    in_kernel: bool,
    large: &'a [VarId],
    whole: Map<ExprId, ExprId>,
    low: Map<ExprId, ExprId>,
}

impl Narrower<'_> {
    fn fits(&self, id: ExprId) -> bool {
        self.exprs.range(id).fits(Scalar::I32)
    }

    fn is_large(&self, buffer: ExprId) -> bool {
        self.exprs.as_var(buffer).is_some_and(|var| self.large.contains(&var))
    }

    fn is_subject(&self, id: ExprId) -> bool {
        self.exprs.scalar(id) == Scalar::Idx && (self.in_kernel || self.exprs.ty(id).is_vector())
    }

    /// The same value.
    fn whole(&mut self, id: ExprId) -> ExprId {
        if let Some(&done) = self.whole.get(&id) {
            return done;
        }
        let result = recurse(|| self.make_whole(id));
        self.whole.insert(id, result);
        result
    }

    fn make_whole(&mut self, id: ExprId) -> ExprId {
        let (op, ty, args) = (self.exprs.op(id), self.exprs.ty(id), self.exprs.args(id));
        let wide = if ty.scalar == Scalar::Idx && ty.is_vector() { Scalar::I64 } else { ty.scalar };
        let args: Args = match (op, &args[..]) {
            (_, []) => return id,
            (Op::Load, &[buffer, index]) if self.in_kernel && !self.is_large(buffer) => {
                [buffer, self.low(index)][..].into()
            }
            // The splitter makes a ramp of offsets into scalar addresses.
            (Op::Gather, &[buffer, index, offsets]) if self.exprs.op(offsets) == Op::Ramp => {
                let line: Args = self.exprs.args(offsets).into_iter().map(|arg| self.whole(arg)).collect();
                [buffer, self.whole(index), self.exprs.rebuild(offsets, &line)][..].into()
            }
            (Op::Gather, &[buffer, index, offsets]) if self.is_subject(offsets) && self.fits(offsets) => {
                [buffer, self.whole(index), self.low(offsets)][..].into()
            }
            (Op::Cast, &[value])
                if self.is_subject(value)
                    && (self.fits(value) || (ty.scalar.is_integer() && ty.scalar.bits() <= 32)) =>
            {
                [self.low(value)][..].into()
            }
            (_, &[a, b]) if op.is_comparison() && self.is_subject(a) && self.fits(a) && self.fits(b) => {
                [self.low(a), self.low(b)][..].into()
            }
            (Op::Extract(lane), &[vector]) if ty.scalar == Scalar::Idx => {
                let vector = self.whole(vector);
                let value = self.exprs.extract(vector, lane);
                return self.exprs.cast(Scalar::Idx, value);
            }
            (Op::Ramp | Op::Broadcast | Op::Build, _) if wide != ty.scalar => {
                let scalars: Args = args.iter().map(|&arg| self.whole(arg)).collect();
                scalars.into_iter().map(|scalar| self.exprs.cast(wide, scalar)).collect()
            }
            (Op::Div | Op::Mod | Op::Min | Op::Max, &[a, b])
                if self.is_subject(id) && [id, a, b].iter().all(|&id| self.fits(id)) =>
            {
                let low = self.low(id);
                return self.exprs.cast(wide, low);
            }
            _ => args.iter().map(|&arg| self.whole(arg)).collect(),
        };
        if wide == ty.scalar {
            self.exprs.rebuild(id, &args)
        } else {
            self.exprs.build(op, ty.with_scalar(wide), &args)
        }
    }

    /// The low 32 bits of an `Idx`.
    fn low(&mut self, id: ExprId) -> ExprId {
        if let Some(&done) = self.low.get(&id) {
            return done;
        }
        let result = recurse(|| self.make_low(id));
        self.low.insert(id, result);
        result
    }

    fn make_low(&mut self, id: ExprId) -> ExprId {
        let (op, args) = (self.exprs.op(id), self.exprs.args(id));
        let ty = self.exprs.ty(id).with_scalar(Scalar::I32);
        let args: Args = match op {
            Op::Add | Op::Sub | Op::Mul | Op::Ramp | Op::Broadcast if self.is_subject(id) => {
                args.iter().map(|&arg| self.low(arg)).collect()
            }
            Op::Div | Op::Mod | Op::Min | Op::Max if self.is_subject(id) && args.iter().all(|&arg| self.fits(arg)) => {
                args.iter().map(|&arg| self.low(arg)).collect()
            }
            Op::Select if self.is_subject(id) => [self.whole(args[0]), self.low(args[1]), self.low(args[2])][..].into(),
            _ => {
                let whole = self.whole(id);
                return self.exprs.cast(Scalar::I32, whole);
            }
        };
        self.exprs.build(op, ty, &args)
    }
}
