"""Mistakes are exceptions that point at the user's line, and say the cause and the remedy."""

import math
import traceback

import numpy as np
import pytest
from support import blur, copy, noise, run_python

import tintype_lang as tt

IN_A_STAGE = [
    (lambda a, x: 1 if a[x] > 0 else 0, TypeError, r"used as a condition, by `if`.*use `tt.where`"),
    (lambda a, x: max(a[x], 0), TypeError, r"`tt.maximum`"),
    (lambda a, x: 0 < a[x] < 1, TypeError, r"chain of comparisons"),
    (lambda a, x: sum(a[i] for i in range(a.shape[0])), TypeError, r"`tt.domain` to loop"),
    (lambda a, x: [1, 2][x], TypeError, r"`tt.choose` or `tt.table`"),
    (lambda a, x: np.ones(3)[x], TypeError, r"`tt.table`"),
    (lambda a, x: np.ones(3) * a[x], TypeError, r"NumPy array is used as one value"),
    (lambda a, x: math.exp(a[x]), TypeError, r"`tt.exp`"),
    (lambda a, x: np.float32(a[x]), TypeError, r"`astype`"),
    (lambda a, x: np.expm1(a[x]), TypeError, r"no `expm1`"),
    (lambda a, x: np.sum(a[x]), TypeError, r"`np.sum` does not apply"),
    (lambda a, x: a * 2, TypeError, r"`a` is a whole array"),
    (lambda a, x: np.sqrt(a), TypeError, r"`a` is a whole array"),
    (lambda a, x: a, TypeError, r"`a` is a whole array"),
    (lambda a, x: sum(a), TypeError, r"cannot be iterated"),
    (lambda a, x: a[x, x], IndexError, r"`a` has ndim 1, but is indexed as if it had 2"),
    (lambda a, x: a[1:], IndexError, r"is sliced"),
    (lambda a, x: a[x / 2], TypeError, r"index 0 of `a` is a float.*`tt.index`"),
    (lambda a, x: a[x > 1], TypeError, r"is a bool"),
    (lambda a, x: tt.repeat_edge(a)[-1], IndexError, r"could count from the end"),
    (lambda a, x: a[x] % 1, TypeError, r"only to integers.*tt.floor"),
    (lambda a, x: a[x] & 1, TypeError, r"`&` does not apply to float32"),
    (lambda a, x: a[x].astype(np.uint8) + 300, OverflowError, r"300 is out of bounds for uint8"),
    (lambda a, x: x + 2**70, OverflowError, r"out of bounds for a coordinate"),
    (lambda a, x: a[x].astype(complex), TypeError, r"complex128"),
    (lambda a, x: None, TypeError, r"`return` missing"),
    (lambda a, x: "text", TypeError, r"a str is used as a value"),
    (lambda a, x: (), ValueError, r"0 values"),
    (lambda a, x: tt.domain(x), ValueError, r"depends on a coordinate"),
    (lambda a, x: tt.domain(), ValueError, r"1 to 12 dimensions"),
    (lambda a, x: tt.domain(range(0, 9, 2)), ValueError, r"has a step"),
    (lambda a, x: tt.domain(3).sum(a[x]), TypeError, r"takes a function"),
    (lambda a, x: [a[i] for i in tt.domain(3)], TypeError, r"domain cannot be iterated"),
    (lambda a, x: tt.repeat_edge(tt.func(lambda i: i)), ValueError, r"has no shape, and so no edge"),
    (lambda a, x: tt.func(lambda *at: 0), TypeError, r"`shape=` or `ndim=`"),
    (lambda a, x: tt.func(lambda i: 0, shape=(2, 2)), ValueError, r"has the indices \(i\), but its shape has ndim 2"),
    (lambda a, x: tt.zeros((1,) * 9), ValueError, r"9 dimensions"),
    (lambda a, x: tt.table([]), ValueError, r"0 bytes"),
    (lambda a, x: tt.table(["a"]), TypeError, r"dtype"),
    (lambda a, x: a.__setitem__(0, 1), TypeError, r"`a` is read-only"),
    (lambda a, x: tt.func(lambda i: i).__setitem__(0, 1), TypeError, r"`dtype=`"),
    (lambda a, x: tt.zeros(2, (int, int)).__setitem__(0, 1), ValueError, r"holds 2 values"),
    (lambda a, x: tt.require(a[x] > 0, ""), ValueError, r"`tt.checked`"),
    (lambda a, x: tt.recursive(lambda f, i: f[i], 0, shape=3), ValueError, r"cannot be shown to end"),
    (lambda a, x: tt.recursive(lambda f, i: f[i - 1] + a[i], 0, shape=3), TypeError, r"starts as int64, but is given"),
    (lambda a, x: tt.repeat(lambda now: now[0], a, 2), TypeError, r"a step returned"),
    (lambda a, x: tt.while_loop(lambda v: v > 0, lambda v: (v, v), a[x], limit=9), ValueError, r"has 1 values"),
    (lambda a, x: 1 // 0, ZeroDivisionError, r"by zero"),
]


@pytest.mark.parametrize(("definition", "kind", "pattern"), IN_A_STAGE)
def test_a_mistake_is_raised_at_its_line(definition, kind, pattern):
    pipeline = tt.jit(lambda a: tt.func(lambda x: definition(a, x), shape=a.shape))
    with pytest.raises(kind, match=pattern) as caught:
        pipeline(np.ones(4, np.float32))
    lines = [frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert definition.__code__.co_firstlineno in lines or pattern in (
        "`a` is a whole array",
        "`return` missing",
        "a str is used as a value",
        "0 values",
    )


def test_what_only_a_compile_or_a_call_can_find_names_its_line():
    @tt.jit
    def shifted(a):
        return tt.func(lambda x: a[x + 1], shape=a.shape)

    @tt.jit
    def leaks(a):
        (i,) = tt.domain(3).coords
        return tt.func(lambda x: a[i], shape=a.shape)

    first = shifted.function.__code__.co_firstlineno
    with pytest.raises(
        IndexError, match=rf"`a`.*test_errors.py:({first}|{first + 2})\b.*axis0 from 0 to 3.* 1 to 4.*boundary"
    ):
        shifted(np.ones(4))
    with pytest.raises(
        ValueError, match=rf"test_errors.py:{leaks.function.__code__.co_firstlineno + 3}:16: (?s:.*)help"
    ):
        leaks(np.ones(4))


@pytest.mark.parametrize(
    ("call", "kind", "pattern"),
    [
        (lambda: blur(noise((4, 4))), IndexError, r"ndim 2, but is indexed as if it had 3"),
        (lambda: blur(np.zeros((4, 4, 3), complex)), TypeError, r"`image` has the dtype complex128"),
        (lambda: copy(np.array([None])), TypeError, r"dtype object"),
        (lambda: copy(np.zeros(2, np.longdouble)), TypeError, r"dtype float128"),
        (lambda: copy(np.zeros((1,) * 7)), ValueError, r"ndim 7"),
        (lambda: copy(np.ma.masked_array([1, 2], [0, 1])), TypeError, r"lose its mask"),
        (lambda: copy({}), TypeError, r"type dict, which could change"),
        (lambda: copy((np.ones(2), np.ones(2))), TypeError, r"each array and number by itself"),
        (lambda: copy(2**70), OverflowError, r"does not fit int64"),
        (lambda: copy(np.broadcast_to(np.uint8(0), (2**31,))), IndexError, r"2\^30"),
        (lambda: copy(np.broadcast_to(0.0, (2**29, 2**20))), MemoryError, r"allocate"),
        (lambda: copy(), TypeError, r"missing its argument 'array'"),
        (lambda: copy(1, 2), TypeError, r"takes 1 positional"),
        (lambda: copy([1], other=2), TypeError, r"unexpected keyword"),
        (lambda: copy([1], array=2), TypeError, r"multiple values"),
        (lambda: copy(np.ones(2), out=np.ones(3)), ValueError, r"shape \[3\], but the result has \[2\]"),
        (lambda: copy(np.ones(2), out=np.ones(2, int)), TypeError, r"dtype int64, but the result has float64"),
        (lambda: copy(np.ones(2), out=np.ones(2, ">f8")), ValueError, r"swapped"),
        (lambda: copy(np.ones(2), out=()), ValueError, r"has 0 arrays"),
        (lambda: copy(np.ones(2), out=3), TypeError, r"`out` is a int"),
        (lambda: copy(a := np.ones(4), out=a[::-1]), ValueError, r"overlaps"),
        (
            lambda: copy(np.ones(2), out=np.lib.stride_tricks.as_strided(np.ones(1), [2], [0])),
            ValueError,
            r"one address",
        ),
        (lambda: tt.jit(lambda a: None)([1]), TypeError, r"returned None"),
        (lambda: tt.jit(lambda a: tt.func(lambda x: x))([1]), ValueError, r"has no shape, but `pipeline` returns it"),
        (lambda: tt.jit(lambda a: tt.zeros(a.shape[0] - 2))([1]), ValueError, r"size -1"),
        (lambda: tt.jit(lambda a, k: a[0] + k)(noise(1), 256), ValueError, r"an int fits uint8"),
        (lambda: tt.jit(lambda k: 1 if k else 0)(1), TypeError, r"make the argument `static`"),
        (lambda: tt.jit(lambda *arrays: 0), TypeError, r"list each one"),
        (lambda: tt.jit(lambda out: 0), TypeError, r"rename it"),
        (lambda: tt.jit(lambda a: 0, static="b"), TypeError, r"no such parameter"),
        (lambda: tt.jit(lambda a: 0, target="gpu"), ValueError, r"write `host`"),
        (lambda: tt.zeros(3), RuntimeError, r"only while a function under `@tt.jit` is traced"),
    ],
)
def test_a_bad_call(call, kind, pattern):
    with pytest.raises(kind, match=pattern):
        call()


def test_a_failed_call_leaves_out_as_it_was():
    out = np.full(4, 7.0)
    with pytest.raises(IndexError):
        tt.jit(lambda a: tt.func(lambda x: a[x + 1], shape=a.shape))(np.ones(4), out=out)
    assert (out == 7).all()


def test_a_stage_that_outlives_its_trace():
    kept = []
    tt.jit(lambda a: kept.append(a) or a)(np.ones(2))
    with pytest.raises(RuntimeError, match="only while"):
        kept[0][0]
    with pytest.raises(RuntimeError, match="kept from another trace"):
        tt.jit(lambda b: kept[0][0])(np.ones(2))
    with pytest.raises(RuntimeError, match="kept from another trace"):
        tt.jit(lambda b: kept[0])(np.ones(2))


def test_memory_that_has_been_released():
    view = memoryview(bytes(4))
    view.release()
    with pytest.raises(ValueError, match="released"):
        copy(view)


def test_a_trace_goes_on_after_an_exception_that_it_catches():
    @tt.jit
    def forgiving(a):
        with pytest.raises(KeyError):
            tt.recursive(lambda f, i: {}[0], 0, shape=3)
        with pytest.raises(KeyError):
            tt.repeat(lambda now: {}[0], a, 3)
        return a

    assert forgiving([1, 2]).tolist() == [1, 2]


def test_a_panic_is_an_ordinary_exception():
    with pytest.raises(tt.InternalError, match="on purpose"):
        tt.jit(lambda a: tt.func(lambda x: tt._core.panic("on purpose")))([1])
    assert copy([1]).tolist() == [1]


def test_depth_does_not_crash_the_interpreter():
    code = """
import threading, numpy as np, tintype_lang as tt

def endless(a):
    return tt.func(lambda x: endless(a)[x], shape=a.shape)

def long(a):
    return tt.func(lambda x: sum(a[x] ^ i for i in range(20_000)), shape=a.shape)

def work():
    try:
        tt.jit(endless)([1])
    except RecursionError:
        print(tt.jit(long)([0])[0])

work()
threading.stack_size(2 << 20)
thread = threading.Thread(target=work)
thread.start()
"""
    assert run_python(code).split() == [str(sum(range(20_000)))] * 2
