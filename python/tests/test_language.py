"""Stages, updates, reductions, recursion and loops, against NumPy or plain Python."""

import math

import numpy as np
import pytest
from support import assert_same, blur, blurred, noise

import tintype_lang as tt


def test_a_new_shape_needs_no_new_trace():
    traces = []

    @tt.jit
    def halve(image):
        traces.append(image.dtype)
        height, width = image.shape
        return tt.func(lambda y, x: image[2 * y, 2 * x], shape=((height + 1) // 2, (width + 1) // 2))

    for shape in [(1, 1), (5, 8), (0, 3), (300, 201)]:
        assert_same(halve(noise(shape)), noise(shape)[::2, ::2])
    halve(noise((2, 2), np.float32))
    assert traces == [np.uint8, np.float32]


@pytest.mark.parametrize(
    ("extend", "mode"),
    [
        (tt.repeat_edge, "edge"),
        (tt.repeat_image, "wrap"),
        (tt.mirror_image, "symmetric"),
        (tt.mirror_interior, "reflect"),
        (tt.constant_exterior, "constant"),
    ],
)
@pytest.mark.parametrize("of_a_stage", [False, True])
def test_boundary_conditions(extend, mode, of_a_stage):
    @tt.jit
    def pad(image):
        src = extend(tt.func(lambda y, x: image[y, x], shape=image.shape) if of_a_stage else image)
        return tt.func(lambda y, x: src[y - 2, x - 9], shape=(image.shape[0] + 4, image.shape[1] + 18))

    for image in (noise((3, 4)), noise((3, 4)) > 100):
        assert_same(pad(image), np.pad(image, ((2, 2), (9, 9)), mode))


def test_numbers_are_parameters_and_the_rest_is_static():
    traces = []

    @tt.jit(static="count")
    def scale(a, gain, offset=0, *, count=1, mode="add", flip=False):
        traces.append((count, mode, flip))
        term = (lambda x: a[a.shape[0] - 1 - x]) if flip else (lambda x: a[x])
        return tt.func(
            lambda x: sum(term(x) * gain for _ in range(count)) + (offset if mode == "add" else -offset), shape=a.shape
        )

    a = np.arange(4, dtype=np.float32)
    assert_same(scale(a, 2.0), a * 2)
    assert_same(scale(gain=0.5, offset=3, a=a), a * 0.5 + 3)
    assert_same(scale(a, 1.0, 3, count=2, mode="subtract", flip=True), a[::-1] * 2 - 3)
    assert traces == [(1, "add", False), (2, "subtract", True)]
    assert_same(scale(a, np.float64(2)), a * np.float64(2))
    assert_same(scale(a.astype(np.int8), 2**40), a.astype(np.int64) * 2**40)


def test_equal_static_values_of_other_types_are_traced_apart():
    fill = tt.jit(lambda values: tt.full(1, values[0]))
    assert [repr(fill((value,))[0].item()) for value in (0, 0.0, -0.0, False)] == ["0", "0.0", "-0.0", "False"]


def test_several_outputs_and_tuples():
    @tt.jit
    def many(a):
        pair = tt.func(lambda x: (a[x] + 1, a[x] > 1), shape=a.shape)
        ramp = tt.func(lambda x: x * 10, shape=2)
        shifted = tt.func(lambda x: ramp[x + 5].astype(np.int16), shape=3)
        return pair, a, ramp, ramp, shifted, a[-1] * 2

    a = np.arange(3, dtype=np.uint8)
    expected = (a + 1, a > 1, a, np.array([0, 10]), np.array([0, 10]), np.array([50, 60, 70], np.int16), np.uint8(4))
    for actual, wanted in zip(many(a), expected, strict=True):
        assert_same(actual, wanted)


def test_a_pipeline_inside_another_becomes_part_of_it():
    @tt.jit
    def twice(image):
        return blur(blur(image))

    image = noise((20, 30, 3))
    assert_same(twice(image), blurred(blurred(image)))


def test_reductions():
    @tt.jit
    def rows(a):
        row = tt.domain(a.shape[1])
        kinds = (row.sum, row.min, row.max, row.argmin, row.argmax)
        results = [tt.func(lambda y, kind=kind: kind(lambda x: a[y, x]), shape=a.shape[0]) for kind in kinds]
        tests = [
            tt.func(lambda y, kind=kind: kind(lambda x: a[y, x] > 3), shape=a.shape[0]) for kind in (row.any, row.all)
        ]
        return *results, *tests, tt.func(lambda y: row.prod(lambda x: a[y, x] | 1), shape=a.shape[0])

    a = noise((9, 70))
    expected = (a.sum(1), a.min(1), a.max(1), a.argmin(1), a.argmax(1), (a > 3).any(1), (a > 3).all(1), (a | 1).prod(1))
    for actual, wanted in zip(rows(a), expected, strict=True):
        assert_same(actual, wanted)


def test_a_domain_inside_itself_has_variables_of_its_own():
    @tt.jit
    def totals(a):
        axis = tt.domain(a.shape[0]).where(lambda i: i != 1)
        weighted = tt.zeros(a.shape[0], int)
        (j,) = axis.coords
        weighted[j] += axis.sum(lambda i: a[j, i])
        return axis.sum(lambda i: axis.sum(lambda j: a[i, j] * i)), weighted

    a, kept = noise((5, 5), np.int8).astype(int), np.arange(5) != 1
    total, weighted = totals(a)
    assert total == (a * np.arange(5)[:, None])[kept][:, kept].sum()
    assert_same(weighted, a[:, kept].sum(1) * kept)


def test_a_domain_of_several_axes_runs_in_c_order():
    @tt.jit
    def first_peak(a):
        return tt.domain(range(1, 4), tt.span(2, a.shape[1])).argmax(lambda y, x: a[y, x])

    a = np.zeros((5, 6))
    a[0, 0] = 9
    a[2, 5] = a[3, 2] = 1
    assert first_peak(a) == (2, 5)


@pytest.mark.parametrize(
    "update",
    [
        lambda old, value: old + value,
        lambda old, value: value + old,
        lambda old, value: old - value,
        lambda old, value: value - old,
        lambda old, value: old * (value | 1),
        lambda old, value: old + value * 0.75,
        lambda old, value: np.maximum(old, value),
        lambda old, value: np.minimum(old, value.astype(np.int16) * 3),
        lambda old, value: old ^ value,
        lambda old, value: value,
    ],
)
@pytest.mark.parametrize("dtype", [np.int32, np.uint16, np.float32])
def test_a_scatter_gives_what_a_python_loop_does(update, dtype):
    def run(bins, keys, values, indices):
        for i in indices:
            bins[keys[i] % 7] = update(bins[keys[i] % 7], values[i])
        return bins

    keys, values = noise(40), noise(40, seed=1) // 8
    try:
        with np.errstate(all="ignore"):
            expected = run(np.full(7, 5, dtype), keys, values, range(40))
    except (TypeError, OverflowError):
        expected = None
    ours = tt.jit(lambda keys, values: run(tt.full(7, 5, dtype), keys, values, tt.domain(keys.shape).coords))
    if expected is None:
        with pytest.raises(TypeError):
            ours(keys, values)
    else:
        assert_same(ours(keys, values), expected)


def test_an_update_by_an_operator_can_run_in_parallel():
    def in_strips(s):
        y, _ = s["counts"].updates[0].loops
        s.atomic(s["counts"].updates[0]).parallel(y)

    @tt.jit(schedule=in_strips)
    def histogram(image):
        counts = tt.zeros(256, np.uint32)
        counts[image[tt.domain(image.shape).coords]] += 1
        return counts

    image = noise((50, 60))
    assert_same(histogram(image), np.bincount(image.ravel(), minlength=256).astype(np.uint32))


def test_an_empty_stage_keeps_what_out_held():
    @tt.jit
    def mark(index):
        marks = tt.empty(4, np.uint8)
        marks[index] = 1
        return marks

    assert mark(2, out=np.full(4, 7, np.uint8)).tolist() == [7, 7, 1, 7]


def test_tables_and_choices():
    @tt.jit
    def recolour(image):
        palette, flags = tt.table(colours), tt.table(np.array([0, 255], np.uint8).view(bool))
        return tt.func(
            lambda y, c: palette[image[y], c] * tt.choose(c, [1, 2, 3]) + flags[y % 2], shape=(image.shape[0], 3)
        )

    colours, image = noise((256, 3), np.int16).astype(">i2"), noise(9)
    assert_same(recolour(image), colours[image] * np.array([1, 2, 3]) + np.arange(9)[:, None] % 2)


def test_combiners():
    compose = tt.Combiner(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), (1, 0), trusted=True)
    either = tt.Combiner(lambda a, b: a + b - a * b, 0, commutative=True)

    @tt.jit
    def hashes(text):
        letters = tt.domain(text.shape)
        (i,) = letters.coords
        maps, chances = tt.full(text.shape, (1, 0), np.uint32), tt.zeros(2, np.float64)
        maps[i] = compose(maps[i - 1], (31, text[i]))
        chances[i % 2] = either(chances[i % 2], text[i] / 1024)
        return (
            tt.func(lambda i: maps[i], shape=text.shape),
            letters.reduce(compose, lambda i: (np.uint32(31), text[i].astype(np.uint32)))[1],
            chances,
        )

    text, expected = noise(50), [0]
    for letter in text.tolist():
        expected.append((expected[-1] * 31 + letter) % 2**32)
    _, running, last, chances = hashes(text)
    assert (running.tolist(), last) == (expected[1:], expected[-1])
    np.testing.assert_allclose(chances, 1 - (1 - text.reshape(-1, 2) / 1024).prod(0))


def test_recursion():
    @tt.jit
    def distance(a, b):
        def step(edits, i, j):
            return tt.minimum(edits[i - 1, j - 1] + (a[i] != b[j]), tt.minimum(edits[i - 1, j], edits[i, j - 1]) + 1)

        edits = tt.recursive(step, lambda i, j: i + j + 2, shape=(a.shape[0], b.shape[0]), dtype=np.int32)
        return edits[a.shape[0] - 1, b.shape[0] - 1]

    assert [distance(b"kitten", b"sitting"), distance(b"", b"abc")] == [3, 3]


def test_a_loop_at_each_point_takes_the_types_of_its_step():
    @tt.jit
    def halvings(a, limit):
        def loop(x):
            return tt.while_loop(
                lambda total, _: total < a[x], lambda total, count: (total + a[x] / 3, count + 1), (0.0, 0), limit=limit
            )

        return tt.func(loop, shape=a.shape)

    totals, counts = halvings(np.array([0, 3], np.float32), 2)
    assert_same(totals, np.array([0, 2], np.float32))
    assert_same(counts, np.array([0, 2]))


def test_repeated_steps():
    @tt.jit
    def spread(seeds, count):
        def grow(now):
            src = tt.repeat_edge(now)
            return tt.func(lambda x: tt.maximum(src[x - 1], src[x]))

        def turn(now, number):
            src = tt.repeat_image(now)
            return tt.func(lambda x: (src[x + 1][1], src[x][0] + number))

        pairs = tt.func(lambda x: (x, x * 0), shape=3, dtype=np.int32)
        return (
            tt.repeat(grow, seeds, count),
            tt.repeat(grow, seeds, 10**6, until_stable=True),
            tt.repeat(turn, pairs, count),
        )

    few, settled, first, second = spread(np.array([0, 5, 0, 0, 0, 0]), 2)
    assert (few.tolist(), settled.tolist()) == ([0, 5, 5, 5, 0, 0], [0, 5, 5, 5, 5, 5])
    assert (first.tolist(), second.tolist()) == ([1, 2, 0], [1, 1, 1])


def test_python_s_roundings_give_coordinates():
    @tt.jit
    def roundings(a):
        return tt.func(lambda x: tuple(each(a[x]) for each in functions), shape=a.shape)

    functions, a = (math.floor, math.ceil, math.trunc, round), np.array([-2.5, -0.5, 1.5, 2.25])
    assert [each.tolist() for each in roundings(a)] == [
        [function(value) for value in a.tolist()] for function in functions
    ]


def test_random_numbers_depend_on_the_seed_and_the_point():
    uniform = tt.jit(lambda seed: tt.func(lambda y, x: tt.random(seed, y, x), shape=(100, 100)))
    assert_same(uniform(1), uniform(1))
    assert abs(uniform(1).mean() - 0.5) < 0.02
    assert abs(np.corrcoef(uniform(1).ravel(), uniform(2).ravel())[0, 1]) < 0.05


def test_checks_and_prints(capfd):
    @tt.jit
    def roots(a):
        tt.require(a.shape[0] < 4, "there are few")
        return tt.func(
            lambda x: tt.printed(tt.sqrt(tt.checked(a[x], a[x] >= 0, "negative at", x)), "root", x, when=x == 1),
            shape=a.shape,
        )

    assert roots(np.array([1.0, 9.0])).tolist() == [1, 3]
    assert capfd.readouterr().err.split() == ["root", "1", "3.0"]
    with pytest.raises(ValueError, match="there are few"):
        roots(np.ones(4))
    with pytest.raises(ValueError, match=r"test_language.py:\d+.*negative at 2"):
        roots(np.array([1.0, 1.0, -1.0]))


def test_stages_and_loops_take_the_names_of_variables():
    @tt.jit
    def named(sound):
        slope = tt.func(lambda time: sound[time + 1] - sound[time])
        first, second = tt.func(lambda t: slope[t]), tt.func(lambda t: slope[t])

        @tt.func
        def décorée(t):
            return first[t] + second[t]

        names.extend(each.name for each in (slope, first, second, décorée, tt.func(lambda t: 0, name="given")))
        return tt.func(lambda moment: décorée[moment], shape=sound.shape[0] - 1)

    names = []
    nest = named.replace(schedule=lambda s: s.compute_root("slope")).loop_nest(np.ones(100))
    assert names == ["slope", "first", "second", "décorée", "given"]
    assert "for slope.time" in nest
    assert "for named.moment" in nest
