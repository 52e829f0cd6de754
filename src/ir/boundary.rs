//! How a boundary condition maps any coordinate to one inside a buffer.

use super::{ExprId, Exprs, Interval, Op, Scalar, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Boundary {
    RepeatEdge,
    RepeatImage,
    MirrorImage,
    MirrorInterior,
}

/// `Exprs::intern` or `Exprs::build`.
pub type MakeNode = fn(&mut Exprs, Op, Type, &[ExprId]) -> ExprId;

impl Boundary {
    /// Where `x` lands in the `extent` points from `min` on. It ends in a clamp, which bounds the access.
    pub fn coordinate(self, exprs: &mut Exprs, make: MakeNode, x: ExprId, min: ExprId, extent: ExprId) -> ExprId {
        let one = exprs.idx(1);
        let inside = (self != Boundary::RepeatEdge).then(|| likely_inside(exprs, make, x, min, extent));
        let mut node = |op: Op, args: &[ExprId]| make(exprs, op, Type::IDX, args);
        let end = node(Op::Add, &[min, extent]);
        let last = node(Op::Sub, &[end, one]);
        let moved = inside.map_or(x, |inside| {
            let offset = node(Op::Sub, &[x, min]);
            let folded = if self == Boundary::RepeatImage {
                node(Op::Mod, &[offset, extent])
            } else {
                let half = if self == Boundary::MirrorImage { extent } else { node(Op::Sub, &[extent, one]) };
                let period = node(Op::Add, &[half, half]);
                let turn = if self == Boundary::MirrorImage { node(Op::Sub, &[period, one]) } else { period };
                let phase = node(Op::Mod, &[offset, period]);
                let back = node(Op::Sub, &[turn, phase]);
                node(Op::Min, &[phase, back])
            };
            let outside = node(Op::Add, &[min, folded]);
            node(Op::Select, &[inside, x, outside])
        });
        let capped = node(Op::Min, &[moved, last]);
        node(Op::Max, &[capped, min])
    }

    /// The same, simplified, for an interval.
    pub fn within(self, exprs: &mut Exprs, x: ExprId, span: Interval) -> ExprId {
        let extent = span.extent(exprs);
        self.coordinate(exprs, Exprs::build, x, span.lo, extent)
    }

    /// The index that a scalar `Op::LoadExtended` with these operands reads.
    pub fn index(self, exprs: &mut Exprs, step: u8, operands: &[ExprId]) -> ExprId {
        let x = self.within(exprs, operands[2], Interval { lo: operands[3], hi: operands[4] });
        let offset = exprs.mul(x, i64::from(step));
        exprs.add(operands[1], offset)
    }
}

/// Whether `x` is one of the `extent` points from `min` on, as it is expected to be away from a loop's edges.
pub fn likely_inside(exprs: &mut Exprs, make: MakeNode, x: ExprId, min: ExprId, extent: ExprId) -> ExprId {
    let end = make(exprs, Op::Add, Type::IDX, &[min, extent]);
    let mut test = |op: Op, args: &[ExprId]| make(exprs, op, Scalar::Bool.into(), args);
    let ends = [test(Op::Le, &[min, x]), test(Op::Lt, &[x, end])];
    let both = test(Op::And, &ends);
    test(Op::Likely, &[both])
}
