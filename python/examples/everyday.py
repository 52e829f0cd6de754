"""Everyday jobs, written the plainest way. Colour images are uint8 and interleaved: `[y, x, channel]`."""

import math

import numpy as np

import tintype_lang as tt


def bilinear(src: tt.Stage, v: tt.Expr, u: tt.Expr, c: tt.Expr) -> tt.Expr:
    top, left = tt.index(v), tt.index(u)
    upper, lower = (tt.lerp(src[y, left, c], src[y, left + 1, c], u - tt.floor(u)) for y in (top, top + 1))
    return tt.lerp(upper, lower, v - tt.floor(v))


@tt.jit
def nv12(luma: tt.Stage, chroma: tt.Stage) -> tt.Stage:
    """A video frame as RGB, by BT.601 in fixed point. `chroma` has half the size, and two channels."""

    @tt.func(shape=(*luma.shape, 3))
    def rgb(y: tt.Expr, x: tt.Expr, c: tt.Expr) -> tt.Expr:
        grey = tt.maximum(luma[y, x].astype(np.int32) - 16, 0) * 1220542
        u, v = (chroma[y // 2, x // 2, k].astype(np.int32) - 128 for k in (0, 1))
        colour = tt.choose(c, [1673527 * v, -852492 * v - 409993 * u, 2116026 * u])
        return ((grey + colour + (1 << 19)) >> 20).astype(np.uint8, saturate=True)

    return rgb


@tt.jit(fast_math=True, static="side")
def letterbox(image: tt.Stage, side: int = 640) -> tt.Stage:
    """Fits an image into a grey square, as planes that are normalised for a network."""
    src, (height, width, _) = tt.repeat_edge(image), image.shape
    longest = tt.maximum(height, width)

    def place(i: tt.Expr, size: tt.Expr) -> tuple[tt.Expr, tt.Expr]:
        fitted = tt.maximum((size * side + longest // 2) // longest, 1)
        i = i - (side - fitted) // 2
        return (i.astype(np.float32) + 0.5) * (size / fitted) - 0.5, (i >= 0) & (i < fitted)

    @tt.func(shape=(3, side, side))
    def planes(c: tt.Expr, y: tt.Expr, x: tt.Expr) -> tt.Expr:
        (v, has_row), (u, has_column) = place(y, height), place(x, width)
        value = tt.where(has_row & has_column, bilinear(src, v, u, c), 114)
        return (value / 255 - tt.choose(c, [0.485, 0.456, 0.406])) / tt.choose(c, [0.229, 0.224, 0.225])

    return planes


@tt.jit(fast_math=True)
def warp_affine(image: tt.Stage, ux: float, uy: float, u0: float, vx: float, vy: float, v0: float) -> tt.Stage:
    """Each pixel comes from column `ux * x + uy * y + u0` and row `vx * x + vy * y + v0`."""
    src = tt.repeat_edge(image)

    @tt.func(shape=image.shape, dtype=np.uint8)
    def warped(y: tt.Expr, x: tt.Expr, c: tt.Expr) -> tt.Expr:
        x, y = x.astype(np.float32), y.astype(np.float32)
        return bilinear(src, vx * x + vy * y + v0, ux * x + uy * y + u0, c) + 0.5

    return warped


@tt.jit(fast_math=True)
def gaussian(image: tt.Stage, sigma: float) -> tt.Stage:
    """A separable blur, whose radius follows from `sigma` in each call."""
    src, radius = tt.repeat_edge(image), math.ceil(3 * sigma)
    taps = tt.span(-radius, radius + 1)
    bell = tt.func(lambda i: tt.exp(-(i * i).astype(np.float32) / (2 * sigma * sigma)))
    weight = tt.func(lambda i: bell[i] / taps.sum(lambda k: bell[k]))
    down = tt.func(lambda y, x, c: taps.sum(lambda k: weight[k] * src[y + k, x, c]))
    return tt.func(
        lambda y, x, c: taps.sum(lambda k: weight[k] * down[y, x + k, c]) + 0.5, shape=image.shape, dtype=np.uint8
    )


def sort(values: list[tt.Expr]) -> list[tt.Expr]:
    """Batcher's odd-even merge sort. The compiler drops what the wanted rank does not need."""
    for level in range((len(values) - 1).bit_length()):
        run = 1 << level
        for gap in (1 << power for power in range(level, -1, -1)):
            for i in range(gap % run, len(values) - gap):
                j = i + gap
                if (i - gap % run) & gap == 0 and i // (2 * run) == j // (2 * run):
                    values[i], values[j] = tt.minimum(values[i], values[j]), tt.maximum(values[i], values[j])
    return values


@tt.jit(static="side")
def median(image: tt.Stage, side: int = 3) -> tt.Stage:
    """The median of each channel over a square."""
    src, taps = tt.repeat_edge(image), range(-(side // 2), side // 2 + 1)
    return tt.func(
        lambda y, x, c: sort([src[y + j, x + i, c] for j in taps for i in taps])[side * side // 2], shape=image.shape
    )


@tt.jit
def integral(image: tt.Stage) -> tt.Stage:
    """The sum of a grey image above and to the left of each corner."""
    height, width = image.shape
    (j,), (i,) = tt.domain(height).coords, tt.domain(width).coords

    across = tt.empty((height, width + 1), np.int32)
    y, _ = across.coords
    across[y, 0] = 0
    across[y, i + 1] = across[y, i] + image[y, i]

    sums = tt.empty((height + 1, width + 1), np.int32)
    _, x = sums.coords
    sums[0, x] = 0
    sums[j + 1, x] = sums[j, x] + across[j, x]
    return sums


@tt.jit
def adaptive_threshold(image: tt.Stage, radius: int = 15, offset: int = 0) -> tt.Stage:
    """White where a grey pixel is above the mean of the box around it, less `offset`."""
    tt.require(radius <= 128, "the radius is at most 128, so that a column's sum fits 16 bits")
    src, taps, area = tt.repeat_edge(image), tt.span(-radius, radius + 1), (2 * radius + 1) ** 2
    down = tt.func(lambda y, x: taps.sum(lambda k: src[y + k, x], np.uint16))
    mean = tt.func(lambda y, x: (taps.sum(lambda k: down[y, x + k], np.int32) + area // 2) // area)
    return tt.func(lambda y, x: tt.where(image[y, x] > mean[y, x] - offset, np.uint8(255), 0), shape=image.shape)


def lanczos(t: tt.Expr) -> tt.Expr:
    lobes = 3 * tt.sin(math.pi * t) * tt.sin(math.pi * t / 3) / (math.pi**2 * t * t)
    return tt.where(t == 0, 1, tt.where(abs(t) < 3, lobes, 0))


@tt.jit(fast_math=True)
def resize(image: tt.Stage, scale: float) -> tt.Stage:
    """Lanczos 3, widened when it shrinks."""
    src, (height, width, channels), narrowing = tt.repeat_edge(image), image.shape, tt.minimum(scale, 1)
    taps = tt.domain(math.ceil(6 / narrowing))
    centre = tt.func(lambda i: (i.astype(np.float32) + 0.5) / scale - 0.5)

    def first(i: tt.Expr) -> tt.Expr:
        return tt.index(tt.ceil(centre[i] - 3 / narrowing))

    raw = tt.func(lambda tap, i: lanczos((first(i) + tap - centre[i]) * narrowing))
    weight = tt.func(lambda tap, i: raw[tap, i] / taps.sum(lambda k: raw[k, i]))
    down = tt.func(lambda y, x, c: taps.sum(lambda k: weight[k, y] * src[first(y) + k, x, c]))
    return tt.func(
        lambda y, x, c: taps.sum(lambda k: weight[k, x] * down[y, first(x) + k, c]) + 0.5,
        shape=(tt.maximum(round(height * scale), 1), tt.maximum(round(width * scale), 1), channels),
        dtype=np.uint8,
    )


@tt.jit(fast_math=True)
def softmax(scores: tt.Stage) -> tt.Stage:
    """Along each row."""
    columns = tt.domain(scores.shape[1])
    peak = tt.func(lambda y: columns.max(lambda k: scores[y, k]))
    power = tt.func(lambda y, x: tt.exp(scores[y, x] - peak[y]))
    total = tt.func(lambda y: columns.sum(lambda k: power[y, k]))
    return tt.func(lambda y, x: power[y, x] / total[y], shape=scores.shape)


@tt.jit
def mat_mul_i8(a: tt.Stage, b: tt.Stage) -> tt.Stage:
    """uint8 by int8, into int32."""
    tt.require(a.shape[1] == b.shape[0], "a has as many columns as b has rows")
    inner = tt.domain(a.shape[1])
    return tt.func(
        lambda y, x: inner.sum(lambda k: a[y, k].astype(np.int32) * b[k, x], np.int32), shape=(a.shape[0], b.shape[1])
    )


@tt.jit
def seam(energy: tt.Stage) -> tt.Stage:
    """The cost of the cheapest path from the top to each pixel."""

    def cost(above: tt.Stage, y: tt.Expr, x: tt.Expr) -> tt.Expr:
        here: tt.Expr = energy[y, x]
        return here + tt.minimum(tt.minimum(above[y - 1, x - 1], above[y - 1, x]), above[y - 1, x + 1])

    return tt.recursive(cost, lambda y, x: tt.where(y < 0, 0, np.int32(2**31 - 1)), shape=energy.shape)


@tt.jit
def mandelbrot(height: int, width: int, limit: int = 256) -> tt.Stage:
    """How many steps each point takes to escape."""

    @tt.func(shape=(height, width))
    def steps(y: tt.Expr, x: tt.Expr) -> tt.Expr:
        re, im = x.astype(np.float32) / 512 - 2.5, y.astype(np.float32) / 512 - 1
        count: tt.Expr = tt.while_loop(
            lambda a, b, _: a * a + b * b <= 4,
            lambda a, b, count: (a * a - b * b + re, 2 * a * b + im, count + 1),
            (0.0, 0.0, np.int32(0)),
            limit=limit,
        )[2]
        return count

    return steps
