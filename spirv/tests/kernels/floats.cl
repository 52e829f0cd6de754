// Floating point that must give the same bits.
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

float special(float x, size_t i) {
    return i % 7 == 0 ? NAN : i % 11 == 0 ? -INFINITY : i % 13 == 0 ? -0.0f : i % 5 == 0 ? 1.0f : x;
}

kernel void uncontracted(global float2 *out, global const float *a, float scale) {
    size_t i = get_global_id(0);
    out[i] = (float2)(a[i] * a[i + 1] - a[i] * scale, fma(a[i], a[i + 1], -a[i + 2]));
}

kernel void doubles(global double2 *out, global const double *a, double scale) {
    size_t i = get_global_id(0);
    out[i] = (double2)(a[i] / scale + 0.1 * a[i + 1], sqrt(fabs(a[i])) - 1e-300 * 4.9e-24);
}

kernel void comparisons(global int *out, global const float *a) {
    size_t i = get_global_id(0);
    float x = special(a[i], i), y = special(a[i + 1], i / 3);
    out[i] = (x < y) | (x <= y) << 1 | (x == y) << 2 | (x != y) << 3 | !(x > y) << 4 | !(x >= y) << 5 |
             islessgreater(x, y) << 6 | isunordered(x, y) << 7 | isordered(x, y) << 8 | !(x < y) << 9 | !(x <= y) << 10;
}

kernel void classes(global int8 *out, global const float *a) {
    size_t i = get_global_id(0);
    float x = special(a[i], i);
    float2 v = (float2)(x, special(a[i + 1], i + 3));
    out[i] = (int8)(isnan(x) + 2 * isinf(x), isfinite(x) + 2 * isnormal(x) + 4 * signbit(x), isnan(v), signbit(v),
                    convert_int2(isinf(convert_double2(v))));
}

kernel void roundings(global float8 *out, global const float *a) {
    size_t i = get_global_id(0);
    float x = a[i] * 8;
    out[i] = (float8)(floor(x), ceil(x), trunc(x), round(x), rint(x), copysign(x, a[i + 1]), fmin(x, a[i + 1]),
                      nextafter(x, 0.0f));
}

constant float edges[] = {0.0f, -0.0f, 1e-38f, FLT_MAX, -FLT_MIN, 1.0f / 0.0f, 0.1f, 16777217.0f};

kernel void literals(global uint2 *out) {
    size_t i = get_global_id(0);
    out[i] = (uint2)(as_uint(edges[i % 8]), as_uint(i & 1 ? as_float(0x7fc01234) : -1.17549435e-38f));
}

kernel void second_results(global float8 *out, global float *wholes, global const float *a) {
    size_t i = get_global_id(0);
    int exponent, quotient;
    float floor_part;
    float mantissa = frexp(a[i], &exponent), rest = remquo(a[i], 0.75f, &quotient), fraction = fract(a[i], &floor_part);
    out[i] = (float8)(mantissa, exponent, rest, quotient % 8, fraction, floor_part, modf(a[i], wholes + i),
                      ldexp(a[i], -exponent - 3) + ilogb(a[i]));
}
