"""Where a trace could quietly differ from the same lines in NumPy, it agrees or refuses."""

import dataclasses
import functools

import numpy as np
import pytest
from support import assert_same, noise

import tintype_lang as tt


def updatable(a):
    return tt.func(lambda i: a[i], shape=a.shape)


def test_a_value_that_an_update_would_change_is_refused():
    def swap(a):
        s = updatable(a)
        s[0], s[1] = s[1], s[0]
        return s

    def normalise(a):
        s, (i,) = updatable(a), tt.domain(a.shape).coords
        first = s[0]
        s[i] = s[i] / first
        return s

    for function, when in [(swap, "after an update"), (normalise, "all through an update")]:
        with pytest.raises(ValueError, match=f"read from `updatable` is used {when}"):
            tt.jit(function)(np.float32([2, 4, 6, 8]))


def test_values_that_no_update_changes_are_kept():
    @tt.jit
    def shuffle(a):
        s, t, (i,) = updatable(a), updatable(a), tt.span(1, a.shape[0]).coords
        first, second = a[0], s[1]
        t[0] = first
        s[0] = second
        before = s[i - 1]
        s[i] += before + first - s[0]
        return s, t

    assert shuffle([2, 4, 6, 8])[0].tolist() == [4, 6, 10, 16]


@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 2**24 + 1000), (np.float16, 3000)])
def test_a_long_sum_of_floats_does_not_stall(dtype, count):
    total = tt.jit(lambda a: tt.domain(a.shape).sum(lambda i: a[i]))
    assert_same(total(np.ones(count, dtype)), dtype(count))


@pytest.mark.parametrize(
    "formula",
    [lambda a, k: np.maximum(k, 1) * a, lambda a, k: np.where(k > 0, 200, 100) + a, lambda a, k: np.sqrt(k + 1) * a],
)
def test_numpy_s_functions_of_numbers_do_not_take_a_narrow_dtype(formula):
    a = np.uint8([100, 200])
    assert_same(tt.jit(lambda a, k: tt.func(lambda i: formula(a[i], k), shape=a.shape))(a, 3), formula(a, 3))


def test_indices_that_are_divided_by_arguments_stay_within_their_array():
    @tt.jit
    def resize(a, height, width):
        return tt.func(lambda y, x: a[y * a.shape[0] // height, x * a.shape[1] // width], shape=(height, width))

    a = noise((7, 9))
    assert_same(resize(a, 20, 4), a[np.arange(20) * 7 // 20][:, np.arange(4) * 9 // 4])
    cycle = tt.jit(lambda a, k: tt.func(lambda i: a[i % k], shape=9))
    assert cycle([5, 6, 7, 8], 4).tolist() == [5, 6, 7, 8, 5, 6, 7, 8, 5]
    both = tt.jit(lambda k: tt.func(lambda i: divmod(i - 7, k), shape=15))
    for k in (-4, -1, 3):
        assert_same(both(k), np.divmod(np.arange(-7, 8), k))


@pytest.mark.parametrize(
    "place",
    [
        lambda i, n: np.clip(i, 0, n - 1),
        lambda i, n: np.maximum(np.minimum(i + 1, n - 1), 0),
        lambda i, n: i % n,
        lambda i, n: np.clip(i / 2, 0, n - 1).astype(int),
    ],
)
def test_an_int64_index_is_bounded_by_its_limits(place):
    gather = tt.jit(lambda table, at: tt.func(lambda i: table[place(at[i], table.shape[0])], shape=at.shape))
    table, at = noise(10), np.int64([-(2**40), -11, -1, 0, 3, 9, 10, 2**31, 2**32 + 4, 2**62])
    assert_same(gather(table, at), table[place(at, 10)])


@dataclasses.dataclass(frozen=True)
class Gain:
    by: object

    @tt.jit
    def apply(self, a):
        return tt.func(lambda i: a[i] * self.by, shape=a.shape)


def test_frozen_objects_that_are_equal_but_differ_in_type_have_their_own_traces():
    assert [Gain(by).apply(np.uint8([200])).tolist() for by in (2, 2.0, 2)] == [[144], [400.0], [144]]


class Mutable:
    def method(self):
        pass


@pytest.mark.parametrize(
    "value", [Mutable(), Mutable().method, {}, (1, np.ones(2)), Gain(Mutable()), functools.partial(print, [])]
)
def test_a_static_value_that_can_change_is_refused(value):
    with pytest.raises(TypeError, match=r"`option` is or holds a .* could change"):
        tt.jit(lambda a, option: a)([1], value)


@pytest.mark.parametrize("value", [None, "text", np.uint8, np.dtype("f4"), np.sqrt, np.where, tt.sqrt, len, range(3)])
def test_a_static_value_that_cannot_change_is_taken(value):
    assert tt.jit(lambda a, option: a)([1], value).tolist() == [1]


def test_a_pipeline_gets_the_same_arguments_inside_another():
    @tt.jit
    def weigh(a, weights, *, gain):
        return tt.func(lambda i: a[i] * weights[i % 2] * gain.astype(np.float32), shape=a.shape)

    a, weights = np.float32([1, 2, 3]), np.float32([1, 2])
    assert_same(tt.jit(lambda a: weigh(a, weights, gain=0.5))(a), weigh(a, weights, gain=0.5))
