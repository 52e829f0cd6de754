//! Cheap ways to order floats rightly on a device whose comparisons take a subnormal number for zero.
//!
//! Minima, maxima and clamps are common in inner loops, and NVIDIA's Vulkan is such a device. Its subtractions keep
//! subnormal numbers, so the sign of a difference tells the order. A plain comparison will not do even beside a large
//! constant, since NVIDIA fuses it with the choice after it into a minimum that flushes.

use rspirv::spirv::{Op as Opcode, Word};

use super::Writer;
use crate::ir::{ExprId, Op, Scalar, recurse};

/// No other number differs from one this large by a subnormal amount.
const LARGE: f64 = 1e-30;

impl Writer<'_> {
    /// `Lt` or `Le` with a large constant, which needs no routine.
    pub fn compare_with_large(&mut self, op: Op, from: Scalar, operands: &[Word]) -> Option<Word> {
        let is_large = |word| self.floats.get(word).is_some_and(|value| (LARGE..f64::INFINITY).contains(&value.abs()));
        (matches!(op, Op::Lt | Op::Le) && operands.iter().any(is_large)).then(|| {
            let signs = [self.float(Op::Sub, from, operands), self.module.constant(from, 0)];
            self.float(op, Scalar::Bool, &signs)
        })
    }

    /// Whether `a < b`, from `b - a`. That is a NaN if either is, or if both are the same infinity.
    pub fn is_positive(&mut self, difference: Word, float: Scalar) -> Word {
        let (integer, infinity) = match float {
            Scalar::F32 => (Scalar::U32, f32::INFINITY.to_bits().into()),
            _ => (Scalar::U64, f64::INFINITY.to_bits()),
        };
        let (bits, one) = (self.bitcast(difference, float, integer), self.module.constant(integer, 1));
        let limits = [self.module.emit(Opcode::ISub, integer, &[bits, one]), self.module.constant(integer, infinity)];
        self.module.emit(Opcode::ULessThan, Scalar::Bool, &limits)
    }

    /// A float that is about to be truncated, so that its clamps may flush.
    pub fn truncated(&mut self, id: ExprId) -> Word {
        let (op, float) = (self.exprs.op(id), self.exprs.scalar(id));
        let (Op::Min | Op::Max, &[a, b]) = (op, &self.exprs[id].args[..]) else { return self.value(id) };
        let [a, b] = recurse(|| [a, b].map(|operand| self.truncated(operand)));
        let takes_first = self.float(Op::Lt, Scalar::Bool, &if op == Op::Min { [a, b] } else { [b, a] });
        self.module.emit(Opcode::Select, float, &[takes_first, a, b])
    }
}
