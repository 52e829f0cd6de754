//! Turns the definition of a stage at one point into loads and stores.

use super::{Builder, Layout};
use crate::ir::{Block, ExprId, Exprs, Interval, Map, Op, Scalar, Source, StageId, Stmt, Type};

impl Builder<'_> {
    pub(super) fn store(&mut self, id: StageId, point: &[ExprId], out: &mut Block) {
        let on_gpu = self.plan.runs_on_gpu(id);
        let coords = self.program.stage(id).coords.iter();
        let mut done: Map<ExprId, ExprId> =
            coords.zip(point).map(|(&var, &value)| (self.exprs.var(var), value)).collect();
        let (program, layouts) = (self.program, &self.layouts);
        for (value, &root) in self.definitions[&id].values.iter().enumerate() {
            let flat = self.exprs.transform(
                root,
                &mut done,
                |_, _| true,
                |exprs, node, args| match exprs.op(node) {
                    Op::Call(source) => {
                        let row = match source {
                            Source::Input(input) => program.input(input).dims(exprs).first().copied(),
                            Source::Stage(..) => None,
                        };
                        load(exprs, node, &layouts[&source], row, args, on_gpu)
                    }
                    // Only now is it still known that a coordinate fits 32 bits.
                    Op::Cast
                        if exprs.scalar(node).is_float()
                            && exprs.ty(args[0]) == Type::IDX
                            && exprs.range(exprs[node].args[0]).fits(Scalar::I32) =>
                    {
                        let narrow = exprs.cast(Scalar::I32, args[0]);
                        exprs.rebuild(node, &[narrow])
                    }
                    _ => exprs.rebuild(node, args),
                },
            );
            let layout = &layouts[&Source::Stage(id, value as u8)];
            out.push(Stmt::Store { buffer: layout.buffer, index: layout.index(&mut self.exprs, point), value: flat });
        }
        self.check_unrolled_size(id, done.len());
    }
}

/// `call` at `point`. `row` is the range of dimension 0 in the caller's buffer.
fn load(
    exprs: &mut Exprs,
    call: ExprId,
    layout: &Layout,
    row: Option<Interval>,
    point: &[ExprId],
    on_gpu: bool,
) -> ExprId {
    let (ty, mut point) = (exprs.ty(call), point.to_vec());
    if on_gpu {
        // A GPU may round otherwise than the host did when it worked out the bounds.
        for ((coordinate, dim), original) in point.iter_mut().zip(&layout.dims).zip(exprs.args(call)) {
            if exprs.reachable(&[original]).iter().any(|&id| exprs.scalar(id).is_float()) {
                *coordinate = exprs.clamp(*coordinate, dim.lo, dim.hi);
            }
        }
    } else if let Some(x) = row.and_then(|row| clamped_to(exprs, point[0], row))
        && exprs.as_idx(layout.strides[0]) == Some(1)
    {
        // The layout covers every point that is read, so clamping to it gives the same point.
        point[0] = exprs.idx(0);
        let args = [exprs.var(layout.buffer), layout.index(exprs, &point), x, layout.dims[0].lo, layout.dims[0].hi];
        return exprs.build(Op::LoadClamped, ty, &args);
    }
    let index = layout.index(exprs, &point);
    exprs.load(ty, layout.buffer, index)
}

/// `x`, if `coordinate` is `clamp(x, row.lo, row.hi)`.
fn clamped_to(exprs: &Exprs, coordinate: ExprId, row: Interval) -> Option<ExprId> {
    let operand = |id: ExprId, op: Op, limit: ExprId| {
        (exprs.op(id) == op && exprs[id].args[1] == limit).then(|| exprs[id].args[0])
    };
    operand(operand(coordinate, Op::Max, row.lo)?, Op::Min, row.hi)
}
