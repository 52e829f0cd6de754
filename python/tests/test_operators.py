"""Each operator gives NumPy's dtype and values, or is refused."""

import functools
import itertools
import operator
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import assert_same

import tintype_lang as tt

DTYPES = [np.dtype(each) for each in "? u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8".split()]  # noqa: SIM905
EXACT_BINARY = [
    *(getattr(operator, name) for name in "add sub mul truediv floordiv mod and_ or_ xor lshift rshift".split()),  # noqa: SIM905
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(np.minimum, np.maximum, np.fmin, np.fmax, np.logical_and, np.logical_or, np.logical_xor),
]
EXACT_UNARY = [
    *(operator.neg, operator.pos, abs, operator.invert, np.logical_not, np.square, np.sign, np.sqrt, np.fabs),
    *(np.floor, np.ceil, np.trunc, np.rint, np.isnan, np.isinf, np.isfinite, np.bitwise_count),
]
ROUNDED = [
    *(np.exp, np.exp2, np.log, np.log2, np.log10, np.cbrt, np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh, np.hypot, np.arctan2, np.power),
]


def name_of(function):
    return function.__name__


@functools.cache
def elementwise(function, arity):
    def at(operand, point):
        return operand[point] if isinstance(operand, tt.Stage) else operand

    def stage(*operands):
        shape = next(each.shape for each in operands if isinstance(each, tt.Stage))
        return tt.func(lambda *point: function(*(at(each, point) for each in operands)), shape=shape)

    return tt.jit([lambda a: stage(a), lambda a, b: stage(a, b), lambda a, b, c: stage(a, b, c)][arity - 1])


def outcome(function, *operands):
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return function(*operands)
    except (TypeError, OverflowError, ValueError) as error:
        return error


def check(function, *operands, ours=None, compare=assert_same):
    expected = outcome(function, *operands)
    actual = outcome(ours or elementwise(function, len(operands)), *operands)
    if isinstance(expected, Exception):
        assert isinstance(actual, Exception), f"NumPy refuses it: {expected}"
    elif function in (operator.floordiv, operator.mod) and expected.dtype.kind == "f":
        assert isinstance(actual, TypeError)
    else:
        assert not isinstance(actual, Exception), actual
        compare(actual, expected)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        return np.array([0, -0.0, 0.5, -1.5, 2.5, 7, info.max, info.smallest_subnormal, np.inf, -np.inf, np.nan], dtype)
    info, bits = np.iinfo(dtype), 8 * dtype.itemsize
    wanted = (info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 7, bits - 1, bits, info.max - 1, info.max)
    return np.array([each for each in wanted if each >= info.min], dtype)


@st.composite
def views(draw, dtype, shape):
    """An array with steps, reversed axes, another order of axes or broadcasting."""
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1, -3, 0])) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    whole = [size * abs(step) if step else min(size, 1) for size, step in zip(shape, steps, strict=True)]
    elements = arrays.from_dtype(dtype) | st.sampled_from(list(edge_values(dtype)))
    base = draw(arrays.arrays(dtype, [whole[axis] for axis in order], elements=elements)).transpose(np.argsort(order))
    return np.broadcast_to(base[(*(slice(None, None, step or 1) for step in steps), ...)], shape)


dtypes = st.sampled_from(DTYPES)
shapes = st.lists(st.sampled_from([0, 1, 2, 3, 5]), max_size=2).flatmap(
    lambda outer: st.sampled_from([(*outer, 1), (*outer, 3), (*outer, 37), tuple(outer)])
)
python_numbers = st.sampled_from(
    [0, 1, -1, 2, -3, 8, 127, 255, 256, 70_000, -(2**31), 0.0, 0.1, -2.5, float("nan"), 1e300]
)


@pytest.mark.parametrize("function", EXACT_BINARY, ids=name_of)
@given(data=st.data(), shape=shapes, left=dtypes, right=dtypes)
def test_two_arrays(function, data, shape, left, right):
    check(function, data.draw(views(left, shape)), data.draw(views(right, shape)))


@pytest.mark.parametrize("function", EXACT_UNARY, ids=name_of)
@given(data=st.data(), shape=shapes, dtype=dtypes)
def test_one_array(function, data, shape, dtype):
    check(function, data.draw(views(dtype, shape)))


@pytest.mark.parametrize("function", EXACT_BINARY, ids=name_of)
@given(dtype=dtypes, number=python_numbers, is_left=st.booleans(), is_constant=st.booleans())
def test_an_array_and_a_python_number(function, dtype, number, is_left, is_constant):
    array = edge_values(dtype)
    operands = (number, array) if is_left else (array, number)
    ours = elementwise(function, 2)
    check(function, *operands, ours=ours.replace(static="a" if is_left else "b") if is_constant else ours)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("function", [operator.floordiv, operator.mod, operator.lshift, operator.rshift], ids=name_of)
def test_every_pair_of_edge_values(function, dtype):
    check(function, *np.meshgrid(edge_values(dtype), edge_values(dtype)))


def test_every_pair_of_dtypes_promotes_as_in_numpy():
    @tt.jit
    def probe(a):
        for left, right in itertools.product(DTYPES, DTYPES):
            x, y = a[0].astype(left), a[0].astype(right)
            for function in (np.add, np.divide, np.hypot, np.less):
                assert function(x, y).dtype == function(np.ones(1, left), np.ones(1, right)).dtype
        return a[0]

    assert probe(np.ones(1)) == 1


@pytest.mark.parametrize("other", [np.int8, np.int64])
@pytest.mark.parametrize("function", [operator.lt, operator.ge, operator.eq], ids=name_of)
def test_uint64_compares_exactly_with_a_signed_type(function, other):
    check(function, *np.meshgrid(edge_values(np.dtype("u8")), edge_values(np.dtype(other))))


@pytest.mark.parametrize("function", ROUNDED, ids=name_of)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_math_functions(function, dtype):
    def is_close(actual, expected):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, rtol=4 * np.finfo(expected.dtype).eps)

    values = (
        np.array([0, 1, 2, 3, 9], dtype)
        if dtype[0] != "f"
        else np.array([-3, -0.5, 0, 0.25, 1, 7.5, np.inf, np.nan], dtype)
    )
    check(function, *[values, values[::-1].astype("f4")][: function.nin], compare=is_close)


@given(dtype=dtypes, exponent=st.integers(-1, 5))
def test_whole_powers(dtype, exponent):
    array = np.array([0, 1, 2, 4], dtype)
    check(operator.pow, array, exponent, ours=elementwise(operator.pow, 2).replace(static="b"))


@given(data=st.data(), shape=shapes, dtype=dtypes, low=python_numbers | st.none(), high=python_numbers)
def test_clip(data, shape, dtype, low, high):
    check(np.clip, data.draw(views(dtype, shape)), low, high, ours=elementwise(np.clip, 3).replace(static=("b", "c")))


@given(data=st.data(), shape=shapes, types=st.tuples(dtypes, dtypes, dtypes))
def test_where(data, shape, types):
    check(np.where, *(data.draw(views(dtype, shape)) for dtype in types))


@given(data=st.data(), shape=shapes, source=dtypes, target=dtypes)
def test_astype(data, shape, source, target):
    array = data.draw(views(source, shape))
    if source.kind == "f" and target.kind in "iu":
        # NumPy leaves the rest undefined.
        array = np.asarray(np.nan_to_num(array).clip(0, 127), source)
    convert = tt.jit(lambda a: tt.func(lambda *at: a[at].astype(target), shape=a.shape))
    assert_same(convert(array), outcome(array.astype, target))


def test_a_float_saturates_as_it_becomes_an_integer():
    convert = tt.jit(lambda a: tt.func(lambda x: a[x].astype(np.uint8), shape=a.shape))
    assert convert(np.array([-5, 3.9, 300, np.nan])).tolist() == [0, 3, 255, 0]


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, k: (x - 7) // k,
        lambda x, k: (x - 7) % k,
        lambda x, k: (x - 7) // -3 + (x - 7) % -3,
        lambda x, k: ((x - 7) >> 1) + ((x - 7) & 3) + (x << 2) + ~x,
        lambda x, k: (x ^ k) | 8,
        lambda x, k: x**3 - abs(k - x) * 2**40,
        lambda x, k: x / k + 0.5,
    ],
)
@pytest.mark.parametrize("k", [3, -4])
def test_coordinates_are_python_ints(formula, k):
    ours = tt.jit(lambda k: tt.func(lambda x: formula(x, k), shape=20))
    assert_same(ours(k), np.array([formula(x, k) for x in range(20)]))


def test_a_coordinate_does_not_wrap_in_a_narrow_dtype_or_widen_a_float():
    ours = tt.jit(lambda a, b: tt.func(lambda x: (a[x] + 100 * x, b[x] * (x / 2)), shape=a.shape))
    wide, narrow = ours(np.full(5, 200, np.uint8), np.ones(5, np.float32))
    assert_same(wide, 200 + 100 * np.arange(5))
    assert_same(narrow, np.arange(5, dtype=np.float32) / 2)


def test_fixed_point():
    a, b = np.meshgrid(*[np.arange(0, 256, 15, dtype=np.uint8)] * 2)
    x, y = a.astype(int), b.astype(int)
    for function, expected in [
        (tt.saturating_add, np.minimum(x + y, 255)),
        (tt.saturating_sub, np.maximum(x - y, 0)),
        (tt.halving_add, (x + y) // 2),
        (tt.rounding_halving_add, (x + y + 1) // 2),
        (tt.absolute_difference, abs(x - y)),
        (lambda a, b: tt.mul_shift_right(a, b, 7), np.minimum(x * y >> 7, 255)),
        (lambda a, b: (a.astype(np.int16) - b).astype(np.uint8, saturate=True), np.maximum(x - y, 0)),
    ]:
        assert_same(elementwise(function, 2)(a, b), expected.astype(np.uint8))


def test_every_function_of_the_package_exists_in_the_compiler():
    from tintype_lang import _elementwise

    functions = [
        each
        for each in vars(_elementwise).values()
        if getattr(each, "__code__", None) and each.__code__.co_posonlyargcount
    ]

    @tt.jit
    def probe(a):
        for function in functions:
            tries = (outcome(function, *[a[0].astype(dtype)] * function.__code__.co_argcount) for dtype in ("f4", "u2"))
            assert any(isinstance(each, tt.Expr) for each in tries), function.__name__
        return a[0]

    assert len(functions) > 50
    assert probe(np.ones(1)) == 1
