//! Rounds an `f64` to a whole number.
//!
//! Without AVX-512, Mesa's software driver does that by way of an integer. It loses the sign of a zero, its ties do
//! not go to even, and it leaves the fraction of a large number. So every rounding starts from one addition instead.

use rspirv::spirv::{Op as Opcode, Word};

use super::Writer;
use crate::ir::{Op, Scalar};

/// From here on every `f64` is whole.
const LEAST_WITHOUT_FRACTION: f64 = (1u64 << 52) as f64;

impl Writer<'_> {
    /// `op` is `Round`, `Trunc`, `Floor` or `Ceil`.
    pub fn round_double(&mut self, op: Op, value: Word) -> Word {
        let magnitude = self.operation(Op::Abs, Scalar::F64, Scalar::F64, &[value]);
        let (nearest, zero) = (self.nearest_whole(magnitude), self.module.constant(Scalar::F64, 0));
        let whole = match op {
            Op::Round => nearest,
            Op::Trunc => self.stepped(nearest, Op::Sub, [magnitude, nearest]),
            _ => {
                let ordered = if op == Op::Floor { [value, zero] } else { [zero, value] };
                let goes_outwards = self.operation(Op::Lt, Scalar::F64, Scalar::Bool, &ordered);
                let outwards = self.stepped(nearest, Op::Add, [nearest, magnitude]);
                let inwards = self.stepped(nearest, Op::Sub, [magnitude, nearest]);
                self.module.emit(Opcode::Select, Scalar::F64, &[goes_outwards, outwards, inwards])
            }
        };
        let (pair, masks) = (self.module.words(2), [0, 1 << 31].map(|mask| self.module.word(mask)));
        let [value, whole] = [value, whole].map(|each| self.module.emit_typed(Opcode::Bitcast, pair, &[each]));
        let mask = self.module.emit_typed(Opcode::CompositeConstruct, pair, &masks);
        let sign = self.module.emit_typed(Opcode::BitwiseAnd, pair, &[value, mask]);
        let signed = self.module.emit_typed(Opcode::BitwiseOr, pair, &[whole, sign]);
        self.module.emit(Opcode::Bitcast, Scalar::F64, &[signed])
    }

    /// `whole` with 1 added or subtracted, if the first of `compared` is less than the second.
    fn stepped(&mut self, whole: Word, step: Op, compared: [Word; 2]) -> Word {
        let one = self.module.constant(Scalar::F64, 1f64.to_bits());
        let moved = self.float(step, Scalar::F64, &[whole, one]);
        let moves = self.operation(Op::Lt, Scalar::F64, Scalar::Bool, &compared);
        self.module.emit(Opcode::Select, Scalar::F64, &[moves, moved, whole])
    }

    /// The addition leaves no room for a fraction, and so does the rounding.
    fn nearest_whole(&mut self, magnitude: Word) -> Word {
        let large = self.module.constant(Scalar::F64, LEAST_WITHOUT_FRACTION.to_bits());
        let sum = self.float(Op::Add, Scalar::F64, &[magnitude, large]);
        let nearest = self.float(Op::Sub, Scalar::F64, &[sum, large]);
        let has_fraction = self.float(Op::Lt, Scalar::Bool, &[magnitude, large]);
        self.module.emit(Opcode::Select, Scalar::F64, &[has_fraction, nearest, magnitude])
    }
}
