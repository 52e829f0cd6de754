//! One piece of a vector that is gathered: by the instruction, or else lane by lane.

use super::split::Splitter;
use crate::ir::{ExprId, Op, Scalar, Type};

impl Splitter<'_> {
    pub fn load(&mut self, ty: Type, buffer: ExprId, index: ExprId, offset: i64) -> ExprId {
        let index = self.exprs.add(index, offset);
        self.exprs.intern(Op::Load, ty, &[buffer, index])
    }

    pub fn gather(&mut self, ty: Type, args: &[ExprId], start: u16) -> ExprId {
        let (buffer, index, offsets) = (args[0], self.scalar(args[1]), args[2]);
        let line = (self.exprs.op(offsets) == Op::Ramp && self.exprs.scalar(offsets) == Scalar::Idx)
            .then(|| self.exprs.args(offsets));
        let line = line.map(|line| (self.scalar(line[0]), self.scalar(line[1])));
        let steps = self.capabilities.piece_of(self.exprs.ty(offsets).with_lanes(ty.lanes));
        if line.is_none() && self.capabilities.has(Op::Gather, ty.with_lanes(steps.lanes), steps) {
            if steps.lanes < ty.lanes {
                let half = ty.with_lanes(ty.lanes / 2);
                let halves = [start, start + half.lanes].map(|start| self.gather(half, args, start));
                return self.exprs.intern(Op::Concat, ty, &halves);
            }
            let offsets = self.piece(offsets, start, ty.lanes);
            return self.exprs.intern(Op::Gather, ty, &[buffer, index, offsets]);
        }
        self.by_lanes(ty, |this, lane| {
            let offset = match line {
                Some((base, stride)) => {
                    let step = this.exprs.mul(stride, i64::from(start + lane));
                    this.exprs.add(base, step)
                }
                None => {
                    let offset = this.piece(offsets, start + lane, 1);
                    this.exprs.cast(Scalar::Idx, offset)
                }
            };
            let index = this.exprs.add(index, offset);
            this.load(ty.with_lanes(1), buffer, index, 0)
        })
    }
}
