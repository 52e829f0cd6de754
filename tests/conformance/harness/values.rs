//! Elements of any type, as their bits: the awkward ones and random ones.

use tintype::{Element, ElementType, f16};

pub const ALL_TYPES: [ElementType; 12] = {
    use ElementType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64]
};

/// Evaluates an expression with `$T` standing for the Rust type of an `ElementType`.
macro_rules! with_type {
    ($element:expr, $T:ident => $body:expr) => {
        with_type!($element, $T => $body; bool, i8, i16, i32, i64, u8, u16, u32, u64, tintype::f16, f32, f64)
    };
    ($element:expr, $T:ident => $body:expr; $($ty:ty),+) => {
        match $element {
            $(<$ty as tintype::Element>::TYPE => {
                type $T = $ty;
                $body
            })+
            other => panic!("the harness does not know {other}"),
        }
    };
}
pub(crate) use with_type;

pub fn bits(element: ElementType) -> u32 {
    8 * element.bytes() as u32
}

pub fn is_float(element: ElementType) -> bool {
    matches!(element, ElementType::F16 | ElementType::F32 | ElementType::F64)
}

pub fn is_signed(element: ElementType) -> bool {
    matches!(element, ElementType::I8 | ElementType::I16 | ElementType::I32 | ElementType::I64)
}

/// The bits that an element may have.
pub fn mask(element: ElementType) -> u64 {
    if element == ElementType::Bool { 1 } else { u64::MAX >> (64 - bits(element)) }
}

pub fn show(element: ElementType, raw: u64) -> String {
    with_type!(element, T => format!("{:?}", T::from_raw(raw)))
}

pub fn as_float(element: ElementType, raw: u64) -> Option<f64> {
    match element {
        ElementType::F16 => Some(f16::from_raw(raw).into()),
        ElementType::F32 => Some(f32::from_raw(raw).into()),
        ElementType::F64 => Some(f64::from_raw(raw)),
        _ => None,
    }
}

pub fn from_float(element: ElementType, value: f64) -> u64 {
    match element {
        ElementType::F16 => f16::from_f64(value).to_raw(),
        ElementType::F32 => (value as f32).to_raw(),
        _ => value.to_raw(),
    }
}

/// The bits of the least positive normal number and of the greatest finite one.
fn normal_limits(element: ElementType) -> (u64, u64) {
    match element {
        ElementType::F16 => (f16::MIN_POSITIVE.to_raw(), f16::MAX.to_raw()),
        ElementType::F32 => (f32::MIN_POSITIVE.to_raw(), f32::MAX.to_raw()),
        _ => (f64::MIN_POSITIVE.to_raw(), f64::MAX.to_raw()),
    }
}

#[allow(dead_code, reason = "only the fuzzer asks")]
pub fn is_subnormal(element: ElementType, raw: u64) -> bool {
    (1..normal_limits(element).0).contains(&(raw & mask(element) >> 1))
}

/// Floats are of moderate size, so that arithmetic on them stays normal.
pub fn random(element: ElementType, random: &mut fastrand::Rng) -> u64 {
    if is_float(element) {
        return from_float(element, (random.f64() - 0.5) * 2f64.powi(random.i32(0..10)));
    }
    random.u64(..) & mask(element)
}

/// Where operations change their behaviour. None is subnormal or next to overflow.
pub fn edges(element: ElementType) -> Vec<u64> {
    if is_float(element) {
        let floats = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -3.5, 0.1, -1000.25, 8_388_609.0, 3e15 + 0.5];
        let specials = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        return floats.into_iter().chain(specials).map(|value| from_float(element, value)).collect();
    }
    let (width, top) = (u64::from(bits(element)), 1u64 << (bits(element) - 1));
    let small = [0, 1, 2, 3, 7, -1, -2, -7].map(i64::cast_unsigned);
    let large = [width - 1, width, width + 1, 1 << (width / 2), top - 1, top, top + 1];
    let mut edges: Vec<u64> = small.into_iter().chain(large).map(|raw| raw & mask(element)).collect();
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// Subnormal floats and the ends of the normal range.
pub fn extremes(element: ElementType) -> Vec<u64> {
    let ((least, greatest), sign) = (normal_limits(element), 1 << (bits(element) - 1));
    let ordinary = [0.0, 0.75, -3.0].map(|value| from_float(element, value));
    [1, 3 | sign, least - 1, least, greatest, greatest | sign].into_iter().chain(ordinary).collect()
}
