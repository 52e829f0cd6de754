//! Every type to every other.

use tintype::{ElementType, Type};

use crate::harness::pointwise::{Operation, Pointwise};
use crate::harness::{for_types, values};

/// On and beside the limits of each integer type, and the ties of each float type.
fn thresholds(element: ElementType) -> Vec<u64> {
    let powers = [7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64].into_iter();
    if values::is_float(element) {
        let limits = powers.map(|power| 2f64.powi(power)).chain([65504.0, 65520.0, 2049.0, 16_777_217.0]);
        let limits = limits.flat_map(|limit| [limit, -limit]).map(|limit| values::from_float(element, limit));
        return limits.flat_map(|raw| [raw - 1, raw, raw + 1]).collect();
    }
    // Just above a tie of f32, but on it once rounded to f64.
    let rounds_twice = [(1 << 60) + (1 << 36) + 1, (1 << 63) + (1 << 39) + 1];
    let limits = powers.map(|power| 1i128 << power).flat_map(|limit| [limit - 1, limit, limit + 1, limit + 3]);
    let all = limits.chain([65519, 65520]).chain(rounds_twice).flat_map(|value| [value, -value]);
    all.map(|value| value as u64 & values::mask(element)).collect()
}

for_types!(from: bool i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64);
fn from(element: ElementType) {
    use ElementType::*;
    Pointwise::new(element).also(thresholds(element)).representative(matches!(element, I16 | F32)).check(|a, _| {
        let others = || values::ALL_TYPES.into_iter().filter(|&to| to != element);
        let mut all: Vec<_> = others().map(|to| Operation::new(format!("as {to}"), a.cast(to))).collect();
        all.push(Operation::new("as Idx", a.cast(Type::Idx).cast(I64)));
        for to in others().filter(|&to| to.bytes() == element.bytes() && to != Bool && element != Bool) {
            // A NaN's bits may change on its way through a register.
            let number = if values::is_float(element) { a.eq(a).select(a, 0) } else { a };
            all.push(Operation::new(format!("reinterpreted as {to}"), number.reinterpret(to)));
        }
        all
    });
}

// With a known range, a cast needs no saturation and may take a shorter way.
for_types!(from_clamped: i32 f32 f64);
fn from_clamped(element: ElementType) {
    use ElementType::*;
    Pointwise::new(element).also(thresholds(element)).check(|a, _| {
        let ranges =
            [(U8, 0, 255), (I8, -128, 127), (U16, 0, 65535), (I16, -300, 300), (U32, 0, 1 << 30), (U8, -1, 256)];
        let cast = |(to, lo, hi)| Operation::new(format!("{lo} to {hi} as {to}"), a.clamp(lo, hi).cast(to));
        ranges.map(cast).into()
    });
}
