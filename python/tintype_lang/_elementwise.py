"""Functions of values. Where NumPy has one of the same name, that works on expressions too, and means the same."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from . import _core
from ._core import Expr
from ._language import Value

Function = TypeVar("Function", bound=Callable[..., Expr])


def _documented(function: Function, name: str, doc: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> Callable[[Value], Expr]:
    return _documented(lambda a, /: _core.apply(name, a), name, doc)


def _binary(name: str, doc: str) -> Callable[[Value, Value], Expr]:
    return _documented(lambda a, b, /: _core.apply(name, a, b), name, doc)


def _ternary(name: str, doc: str) -> Callable[[Value, Value, Value], Expr]:
    return _documented(lambda a, b, c, /: _core.apply(name, a, b, c), name, doc)


def clip(value: Value, min: "Value | None" = None, max: "Value | None" = None) -> Expr:
    """The value, brought within the limits that are not None, as `np.clip`."""
    return _core.apply("clip", value, min, max)


def choose(index: Value, values: Sequence[Value]) -> Expr:
    """`values[index]`, or the nearest end of them. All are evaluated, unless the index is a channel."""
    return _core.apply("choose", index, *values)


sqrt = _unary("sqrt", "The square root, as `np.sqrt`.")
cbrt = _unary("cbrt", "The cube root, as `np.cbrt`.")
exp = _unary("exp", "e to the power of a value, as `np.exp`.")
exp2 = _unary("exp2", "2 to the power of a value, as `np.exp2`.")
log = _unary("log", "The natural logarithm, as `np.log`.")
log2 = _unary("log2", "The logarithm to base 2, as `np.log2`.")
log10 = _unary("log10", "The logarithm to base 10, as `np.log10`.")
sin = _unary("sin", "The sine, as `np.sin`.")
cos = _unary("cos", "The cosine, as `np.cos`.")
tan = _unary("tan", "The tangent, as `np.tan`.")
arcsin = _unary("arcsin", "The inverse sine, as `np.arcsin`.")
arccos = _unary("arccos", "The inverse cosine, as `np.arccos`.")
arctan = _unary("arctan", "The inverse tangent, as `np.arctan`.")
sinh = _unary("sinh", "The hyperbolic sine, as `np.sinh`.")
cosh = _unary("cosh", "The hyperbolic cosine, as `np.cosh`.")
tanh = _unary("tanh", "The hyperbolic tangent, as `np.tanh`.")
arcsinh = _unary("arcsinh", "The inverse hyperbolic sine, as `np.arcsinh`.")
arccosh = _unary("arccosh", "The inverse hyperbolic cosine, as `np.arccosh`.")
arctanh = _unary("arctanh", "The inverse hyperbolic tangent, as `np.arctanh`.")
floor = _unary("floor", "The whole number at or below, in the same dtype, as `np.floor`.")
ceil = _unary("ceil", "The whole number at or above, in the same dtype, as `np.ceil`.")
trunc = _unary("trunc", "The nearest whole number towards zero, as `np.trunc`.")
rint = _unary("rint", "The nearest whole number, and the even one on a tie, as `np.rint`.")
sign = _unary("sign", "-1, 0 or 1, as `np.sign`.")
isnan = _unary("isnan", "Whether it is NaN, as `np.isnan`.")
isinf = _unary("isinf", "Whether it is infinite, as `np.isinf`.")
isfinite = _unary("isfinite", "Whether it is neither NaN nor infinite, as `np.isfinite`.")
bitwise_count = _unary("bitwise_count", "How many bits of its magnitude are set, as `np.bitwise_count`.")
erf = _unary("erf", "The error function.")
fast_exp = _unary("fast_exp", "`exp`, to a relative error of 1e-5.")
fast_log = _unary("fast_log", "`log` of a positive normal number, to a relative error of 1e-5.")
fast_sin = _unary("fast_sin", "`sin` within 25,000 of 0, to an error of 2e-6.")
fast_cos = _unary("fast_cos", "`cos` within 25,000 of 0, to an error of 2e-6.")
leading_zeros = _unary("leading_zeros", "How many bits lie above the highest that is set.")
trailing_zeros = _unary("trailing_zeros", "How many bits lie below the lowest that is set.")
index = _unary(
    "index", "A value, rounded down to a coordinate. A float saturates at the ends of int32, and NaN gives 0."
)

minimum = _binary("minimum", "The lesser, or NaN if either is, as `np.minimum`.")
maximum = _binary("maximum", "The greater, or NaN if either is, as `np.maximum`.")
fmin = _binary("fmin", "The lesser that is not NaN, as `np.fmin`.")
fmax = _binary("fmax", "The greater that is not NaN, as `np.fmax`.")
arctan2 = _binary("arctan2", "The angle of the point (b, a), as `np.arctan2`.")
hypot = _binary("hypot", "The length of (a, b), as `np.hypot`.")
copysign = _binary("copysign", "The magnitude of a, with the sign of b, as `np.copysign`.")
fast_pow = _binary(
    "fast_pow", "`a ** b` for a positive base and an exponent within 8 of 0, to a relative error of 1e-5."
)
saturating_add = _binary("saturating_add", "The sum of two integers, clipped to their dtype.")
saturating_sub = _binary("saturating_sub", "The difference of two integers, clipped to their dtype.")
halving_add = _binary("halving_add", "`(a + b) // 2`, with no overflow.")
rounding_halving_add = _binary("rounding_halving_add", "`(a + b + 1) // 2`, with no overflow.")
halving_sub = _binary("halving_sub", "`(a - b) // 2`, with no overflow on the way.")
absolute_difference = _binary(
    "absolute_difference", "`abs(a - b)` of two integers, in the unsigned dtype of their width."
)
rounding_shift_right = _binary("rounding_shift_right", "`a / 2**b`, rounded to the nearest, and upwards on a tie.")
rotate_left = _binary("rotate_left", "The bits of a, rotated by b places towards the highest.")
rotate_right = _binary("rotate_right", "The bits of a, rotated by b places towards the lowest.")

where = _ternary("where", "b where a is true, and else c. Both are evaluated, so both must be within their arrays.")
lerp = _ternary("lerp", "`a * (1 - c) + b * c`, on floats.")
fma = _ternary("fma", "`a * b + c`, rounded once.")
mul_shift_right = _ternary("mul_shift_right", "`a * b >> c` with no overflow on the way, clipped to the dtype.")
rounding_mul_shift_right = _ternary(
    "rounding_mul_shift_right", "As `mul_shift_right`, rounded to the nearest, and upwards on a tie."
)
