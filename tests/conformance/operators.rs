//! Every operator at every type.

use tintype::{AnyExpr, ElementType, Expr, Graph};

use crate::harness::pointwise::{Operation, Pointwise, operations};
use crate::harness::{Case, Region, for_types, list, values};

fn orderings<'g>(a: AnyExpr<'g>, b: AnyExpr<'g>) -> Vec<Operation<'g>> {
    operations![a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b), a.min(b), a.max(b), a.clamp(3, 100), a.abs()]
}

for_types!(integers: i8 i16 i32 i64 u8 u16 u32 u64);
fn integers(element: ElementType) {
    Pointwise::new(element).representative(matches!(element, ElementType::U8 | ElementType::I64)).check(|a, b| {
        let mut all = operations![a + b, a - b, a * b, a / b, a % b, -a, a & b, a | b, a ^ b, !a, a << b, a >> b];
        all.extend(orderings(a, b));
        all.extend(operations![(a.lt(b) & a.ne(1)).select(a + 1, b)]);
        all
    });
}

for_types!(constant_operands: i8 i16 i32 i64 u8 u16 u32 u64);
fn constant_operands(element: ElementType) {
    let width = values::bits(element) as i32;
    // The last divisor needs the longest multiplier of its type.
    let mut divisors = vec![0, 3, 7, 8, ((1u64 << (width - 1).min(31)) - 1) as i32];
    if values::is_signed(element) {
        divisors.extend([-1, -5, -128]);
    }
    Pointwise::new(element).representative(element == ElementType::U16).check(|a, _| {
        let mut all = operations![a * 3, a * 16, a << 3, a >> 1, a >> (width - 1), a << (width + 1), 100 / a];
        for divisor in divisors {
            all.push(Operation::new(format!("a / {divisor}"), a / divisor));
            all.push(Operation::new(format!("a % {divisor}"), a % divisor));
        }
        all
    });
}

for_types!(floats: f16 f32 f64);
#[expect(clippy::eq_op, reason = "`a - a` is not zero for an infinity")]
fn floats(element: ElementType) {
    Pointwise::new(element).representative(element == ElementType::F32).check(|a, b| {
        let mut all = operations![a + b, a - b, a * b, -a, a.floor(), a.ceil(), a.round_ties_even(), a.trunc()];
        all.extend(orderings(a, b));
        // Neither fused nor simplified by the algebra of real numbers.
        all.extend(operations![a * b + a, (a + b) - b, a * 0.0, a + 0.0, 0.0 - a, a - a, (!a.lt(b)).select(a, b)]);
        all.extend(operations![a / b, a / 3, a.sqrt()]);
        all
    });
}

for_types!(fused_multiply_add: f16 f32 f64);
fn fused_multiply_add(element: ElementType) {
    Pointwise::new(element).representative(element == ElementType::F32).check(|a, b| {
        // The second is the product's rounding error, which an unfused sum would make zero.
        operations![a.fma(b, a), a.fma(b, -(a * b)), a.fma(3, b), a.round()]
    });
}

#[test]
fn rounding_and_whole_powers_are_rusts() {
    let g = Graph::new();
    let below_half = 0.5f32.next_down();
    let sizes = [0.0, below_half, 0.5, 1.5, 2.5, 2.5f32.next_down(), 8388607.5, 8388609.0, 1e30, f32::INFINITY];
    let values: Vec<f32> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    let table = g.table("values", [values.len()], &values);
    let rounded = g.func("rounded", |[x]| table.at(x).round().reinterpret::<u32>());
    let fraction = g.func("fraction", |[x]| table.at(x).clamp(-9.0, 9.0).fract());
    let powers = g.func("powers", |[x]| [0, 1, 5, 12].map(|n| x.cast::<i32>().powi(n)).into_iter().sum::<Expr<i32>>());
    let mut case = Case::new(vec![], list![rounded, fraction, powers]);
    case.call(vec![], Region::new([0], [values.len()]));
    case.gives(0, values.iter().map(|value| value.round().to_bits()));
    case.gives(1, values.iter().map(|value| value.clamp(-9.0, 9.0).fract()));
    case.gives(2, (0..20i32).map(|x| x.wrapping_pow(12).wrapping_add(1 + x + x.pow(5))));
    case.on_cpu(g.schedule().vectorize(rounded.loops()[0], 8));
}

#[test]
fn bools() {
    Pointwise::new(ElementType::Bool)
        .representative(true)
        .check(|a, b| operations![a & b, a | b, a ^ b, !a, a.eq(b), a.ne(b), a.select(b, !b)]);
}

// A condition on values of one width chooses between values of every other.
for_types!(mixed_widths: u8 i32 f64);
fn mixed_widths(element: ElementType) {
    use ElementType::*;
    Pointwise::new(element).check(|a, b| {
        let choose = |to: ElementType| {
            let condition = a.lt(b) ^ a.cast(to).gt(2) ^ b.cast(to).eq(3);
            Operation::new(format!("select of {to}"), condition.select(a.cast(to), b.cast(to)))
        };
        [I8, U16, F32, I64].map(choose).into()
    });
}

// The shapes that back ends like to turn into one instruction.
for_types!(fixed_point: u8 i16 u16 i32);
fn fixed_point(element: ElementType) {
    use ElementType::*;
    let (wide, least, greatest) = match element {
        U8 => (I32, 0, 255),
        I16 => (I32, -32768, 32767),
        U16 => (I64, 0, 65535),
        _ => (I64, i32::MIN, i32::MAX),
    };
    let width = values::bits(element) as i32;
    Pointwise::new(element).representative(element == U8).check(|a, b| {
        let (a, b) = (a.cast(wide), b.cast(wide));
        let wide_results = operations![
            (a + b + 1) / 2,
            (a + b) >> 1,
            (a + b).clamp(least, greatest),
            (a - b).clamp(least, greatest),
            (a - b).abs(),
            (a * b) >> width,
            (a * 3 + b * 5 + 4) / 8,
        ];
        wide_results.into_iter().map(|each| Operation { value: each.value.cast(element), ..each }).collect()
    });
}
