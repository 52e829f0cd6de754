//! What can be known of the lanes of a vector without computing it.

use super::{Args, ExprId, Exprs, Map, Op, Type, evaluate};

/// In the pattern of a shuffle: a lane of the result that may hold anything.
pub const ANY_LANE: u16 = u16::MAX;

impl Exprs {
    /// The bits of each lane, if all are constants. A scalar counts as `lanes` of them.
    pub fn constant_lanes(&self, id: ExprId, lanes: u16) -> Option<Vec<u64>> {
        match (self.op(id), &self[id].args[..]) {
            (Op::Build, args) => args.iter().map(|&lane| self.as_constant(lane)).collect(),
            (Op::Ramp, &[base, stride]) => {
                let (ty, stride) = (self.scalar(id), self.as_constant(stride)?);
                let next = |&lane: &u64| Some(evaluate(Op::Add, ty, ty, &[lane, stride]));
                Some(std::iter::successors(Some(self.as_constant(base)?), next).take(lanes.into()).collect())
            }
            _ => self.as_constant(id).map(|bits| vec![bits; lanes.into()]),
        }
    }

    pub fn constant_vector(&mut self, ty: Type, lanes: impl IntoIterator<Item = u64>) -> ExprId {
        let lanes: Args = lanes.into_iter().map(|bits| self.constant(ty.scalar, bits)).collect();
        self.build(Op::Build, ty, &lanes)
    }

    /// Whether the vector `id` is integer arithmetic on scalars and the numbers of its lanes.
    pub fn is_regular(&self, id: ExprId) -> bool {
        let is_arithmetic = |node: ExprId| match self.op(node) {
            Op::Ramp | Op::Broadcast => true,
            Op::Build => self.constant_lanes(node, 1).is_some(),
            op => matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max),
        };
        self.scalar(id).is_integer()
            && self.postorder(&[id], |node| self.ty(node).is_vector()).into_iter().all(is_arithmetic)
    }

    /// `lanes` lanes of a regular vector from `start` on, as arithmetic on that many. One lane is a scalar.
    pub fn regular_part(&mut self, id: ExprId, start: u16, lanes: u16) -> ExprId {
        let step = |exprs: &mut Exprs, node: ExprId, args: &[ExprId]| {
            let (op, ty) = (exprs.op(node), exprs.ty(node).with_lanes(lanes));
            match op {
                Op::Ramp => {
                    let skipped = exprs.mul(args[1], i64::from(start));
                    let base = exprs.add(args[0], skipped);
                    exprs.build(op, ty, &[base, args[1]])
                }
                Op::Build => exprs.build(op, ty, &args[start.into()..][..lanes.into()]),
                _ => exprs.build(op, ty, args),
            }
        };
        self.transform(id, &mut Map::default(), |exprs, node| exprs.ty(node).is_vector(), step)
    }

    /// Vectors of one type, a power of two of them, end to end.
    pub fn concat(&mut self, parts: &[ExprId]) -> ExprId {
        if let [only] = *parts {
            return only;
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let halves = [self.concat(low), self.concat(high)];
        let half = self.ty(halves[0]);
        self.build(if half.is_vector() { Op::Concat } else { Op::Build }, half.with_lanes(2 * half.lanes), &halves)
    }

    /// A scalar or a vector, as many times over as fills `lanes`.
    pub fn repeated(&mut self, id: ExprId, lanes: u16) -> ExprId {
        match self.ty(id).lanes {
            1 => self.broadcast(id, lanes),
            each => self.concat(&vec![id; (lanes / each).into()]),
        }
    }
}
