// WGSL lets a compiler fuse and reorder float arithmetic, but it cannot see through this. `zero` is 0.
fn opaque(value: f32, zero: u32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) ^ zero);
}

// A compiler may assume that no float is a NaN, as it inverts a comparison or makes a `min` of it.
fn are_numbers(a: f32, b: f32) -> bool {
    return ((bitcast<u32>(a) & 0x7fffffffu) <= 0x7f800000u) & ((bitcast<u32>(b) & 0x7fffffffu) <= 0x7f800000u);
}

fn float_less(a: f32, b: f32) -> bool {
    return select(false, (a < b), are_numbers(a, b));
}

fn float_at_most(a: f32, b: f32) -> bool {
    return select(false, (a <= b), are_numbers(a, b));
}

fn float_equal(a: f32, b: f32) -> bool {
    return select(false, (a == b), are_numbers(a, b));
}

// A 64-bit integer is its low and its high word.
fn extend64(value: i32) -> vec2<u32> {
    return bitcast<vec2<u32>>(vec2(value, value >> 31u));
}

fn add64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn subtract64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

fn negate_if64(a: vec2<u32>, condition: bool) -> vec2<u32> {
    return select(a, subtract64(vec2(0u), a), condition);
}

fn multiply64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = vec2(a.x, b.x) & vec2(0xffffu);
    let high = vec2(a.x, b.x) >> vec2(16u);
    let first = high.x * low.y + ((low.x * low.y) >> 16u);
    let second = low.x * high.y + (first & 0xffffu);
    let carry = high.x * high.y + (first >> 16u) + (second >> 16u);
    return vec2(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}

fn less_unsigned64(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select(a.y < b.y, (a.x < b.x), a.y == b.y);
}

fn less_signed64(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select(bitcast<i32>(a.y) < bitcast<i32>(b.y), (a.x < b.x), a.y == b.y);
}

fn shift_left64(a: vec2<u32>, count: u32) -> vec2<u32> {
    let within = count & 31u;
    let low = a.x << within;
    let high = (a.y << within) | ((a.x >> 1u) >> (31u - within));
    return select(vec2(low, high), vec2(0u, low), count >= 32u);
}

fn shift_unsigned64(a: vec2<u32>, count: u32) -> vec2<u32> {
    let within = count & 31u;
    let low = (a.x >> within) | ((a.y << 1u) << (31u - within));
    let high = a.y >> within;
    return select(vec2(low, high), vec2(high, 0u), count >= 32u);
}

fn shift_signed64(a: vec2<u32>, count: u32) -> vec2<u32> {
    let fill = vec2(0u - (a.y >> 31u));
    return shift_unsigned64(a ^ fill, count) ^ fill;
}

fn divide_unsigned64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    if (a.y | b.y) == 0u {
        return vec2(a.x / b.x, 0u);
    }
    // The dividend's bits leave `quotient` at the top as its own come in at the bottom.
    var quotient = a;
    var rest = vec2(0u);
    for (var iteration = 0u; iteration < 64u; iteration++) {
        rest = shift_left64(rest, 1u) | vec2(quotient.y >> 31u, 0u);
        let fits = !less_unsigned64(rest, b);
        rest = select(rest, subtract64(rest, b), fits);
        quotient = shift_left64(quotient, 1u) | vec2(u32(fits), 0u);
    }
    return quotient;
}

fn divide_signed64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let quotient = divide_unsigned64(negate_if64(a, a.y >= 0x80000000u), negate_if64(b, b.y >= 0x80000000u));
    return negate_if64(quotient, (a.y ^ b.y) >= 0x80000000u);
}

// The last of the top 32 bits records whether any below them is set, so that the value is rounded only once.
fn float_of_unsigned64(a: vec2<u32>) -> f32 {
    let dropped = 32u - countLeadingZeros(a.y);
    let top = shift_unsigned64(a, dropped);
    let is_inexact = any(shift_left64(top, dropped) != a);
    return f32(top.x | u32(is_inexact)) * bitcast<f32>((127u + dropped) << 23u);
}

fn float_of_signed64(a: vec2<u32>) -> f32 {
    let magnitude = float_of_unsigned64(negate_if64(a, a.y >= 0x80000000u));
    return bitcast<f32>(bitcast<u32>(magnitude) | (a.y & 0x80000000u));
}

// The result is known to fit. Every step is exact.
fn truncate64(value: f32) -> vec2<u32> {
    let high = floor(abs(value) * 0x1p-32f);
    return negate_if64(vec2(u32(abs(value) - high * 0x1p32f), u32(high)), value < 0.0f);
}
