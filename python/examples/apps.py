"""Seven of the standard apps, with no schedules. Colour images are planar: `[channel, y, x]`.

python apps.py unsharp photo.png sharp.png
"""

import math
import sys
from collections.abc import Callable

import numpy as np

import tintype_lang as tt

Line = Callable[[tt.Expr], tt.Expr]


def luma(rgb: tt.Stage) -> tt.Stage:
    return tt.func(lambda y, x: 0.299 * rgb[0, y, x] + 0.587 * rgb[1, y, x] + 0.114 * rgb[2, y, x])


@tt.jit
def blur(image: tt.Stage) -> tt.Stage:
    """A 3x3 box filter of one channel, which adds in the image's own dtype."""
    src = tt.repeat_edge(image)
    across = tt.func(lambda y, x: (src[y, x - 1] + src[y, x] + src[y, x + 1]) // 3)
    return tt.func(lambda y, x: (across[y - 1, x] + across[y, x] + across[y + 1, x]) // 3, shape=image.shape)


@tt.jit(fast_math=True, static="sigma")
def unsharp(image: tt.Stage, sigma: float = 1.5) -> tt.Stage:
    """Pushes each pixel's luma away from a Gaussian blur of it."""
    weights = [math.exp(-i * i / (2 * sigma * sigma)) / (sigma * math.sqrt(math.tau)) for i in range(4)]

    def gaussian(tap: Callable[[int], tt.Expr]) -> tt.Expr:
        return weights[0] * tap(0) + sum(weights[i] * (tap(-i) + tap(i)) for i in (1, 2, 3))

    src = tt.repeat_edge(image)
    grey = luma(src)
    down = tt.func(lambda y, x: gaussian(lambda i: grey[y + i, x]))
    across = tt.func(lambda y, x: gaussian(lambda i: down[y, x + i]))
    ratio = tt.func(lambda y, x: tt.where(grey[y, x] == 0, 0, (2 * grey[y, x] - across[y, x]) / grey[y, x]))
    return tt.func(lambda c, y, x: src[c, y, x] * ratio[y, x], shape=image.shape)


@tt.jit(fast_math=True)
def harris(image: tt.Stage, k: float = 0.04) -> tt.Stage:
    """A response that is positive at corners and negative along edges."""
    grey = luma(tt.repeat_edge(image))

    def sobel(slope: Callable[[int], tt.Expr]) -> tt.Expr:
        return (slope(-1) + 2 * slope(0) + slope(1)) / 12

    ix = tt.func(lambda y, x: sobel(lambda j: grey[y + j, x + 1] - grey[y + j, x - 1]))
    iy = tt.func(lambda y, x: sobel(lambda i: grey[y + 1, x + i] - grey[y - 1, x + i]))

    @tt.func(shape=image.shape[1:])
    def response(y: tt.Expr, x: tt.Expr) -> tt.Expr | float:
        window = [(y + j, x + i) for j in (-1, 0, 1) for i in (-1, 0, 1)]
        a, b, c = (sum(p[at] * q[at] for at in window) for p, q in ((ix, ix), (iy, iy), (ix, iy)))
        return a * b - c * c - k * (a + b) * (a + b)

    return response


@tt.jit
def hist(image: tt.Stage) -> tt.Stage:
    """Histogram equalisation: spreads the luma evenly from black to white, and keeps the chroma."""
    _, height, width = image.shape
    rgb = tt.func(lambda c, y, x: image[c, y, x], dtype=np.float32)
    grey = luma(rgb)
    bins = tt.func(lambda y, x: grey[y, x], dtype=np.uint8)

    counts = tt.zeros(256, np.uint32)
    counts[bins[tt.domain(height, width).coords]] += 1
    cumulative = tt.func(lambda i: counts[i])
    (i,) = tt.span(1, 256).coords
    cumulative[i] += cumulative[i - 1]
    levels = tt.func(lambda i: 255 * cumulative[i].astype(np.float32) / (height * width))

    @tt.func(shape=image.shape, dtype=np.uint8)
    def equalised(c: tt.Expr, y: tt.Expr, x: tt.Expr) -> tt.Expr:
        level = levels[bins[y, x]]
        cr, cb = 0.713 * (rgb[0, y, x] - grey[y, x]), 0.564 * (rgb[2, y, x] - grey[y, x])
        return tt.choose(c, [level + 1.4 * cr, level - 0.343 * cb - 0.711 * cr, level + 1.765 * cb])

    return equalised


@tt.jit
def stencil_chain(image: tt.Stage) -> tt.Stage:
    """32 stencils of 5x5 in a row, on one channel, which wrap."""

    def stencil(before: tt.Stage) -> tt.Stage:
        taps = [(j, i) for j in range(-2, 3) for i in range(-2, 3)]
        return tt.func(lambda y, x: sum((i + 3) * (j + 3) * before[y + j, x + i] for j, i in taps), shape=image.shape)

    stage = tt.repeat_edge(image)
    for _ in range(32):
        stage = stencil(stage)
    return stage


def along(stage: tt.Stage, axis: int, resample: Callable[[Line, tt.Expr], tt.Expr], name: str) -> tt.Stage:
    """Filters a stage of any rank along one axis, which counts from the end."""

    def definition(*at: tt.Expr) -> tt.Expr:
        return resample(lambda i: stage[(*at[:axis], i, *at[axis:][1:])], at[axis])

    return tt.func(definition, ndim=stage.ndim, name=name)


def down(f: Line, x: tt.Expr) -> tt.Expr:
    return (f(2 * x - 1) + 3 * (f(2 * x) + f(2 * x + 1)) + f(2 * x + 2)) * 0.125


def up(f: Line, x: tt.Expr) -> tt.Expr:
    return tt.lerp(f((x + 1) // 2), f((x - 1) // 2), (2 * (x % 2) + 1).astype(np.float32) * 0.25)


def pyramid(base: tt.Stage, height: tt.Expr, width: tt.Expr, name: str) -> list[tt.Stage]:
    """Eight levels, finest first. `base` repeats its edges, and so does each level, a little further out."""

    def clamped(level: tt.Stage, first: int, bottom: tt.Expr, right: tt.Expr) -> tt.Stage:
        return tt.func(
            lambda *at: level[(*at[:-2], at[-2].clip(first, bottom), at[-1].clip(first, right))], ndim=level.ndim
        )

    levels, first, bottom, right = [base], 0, height - 1, width - 1
    for j in range(1, 8):
        # Without this, each level would double the margin that the finest needs.
        finer = clamped(levels[-1], first, bottom, right) if j > 2 else levels[-1]
        levels.append(along(along(finer, -2, down, f"{name}{j}_rows"), -1, down, f"{name}{j}"))
        first, bottom, right = first // 2 - 1, bottom // 2 + 1, right // 2 + 1
    return levels


@tt.jit(fast_math=True)
def local_laplacian(image: tt.Stage, levels: int = 8, alpha: float = 1.0, beta: float = 1.0) -> tt.Stage:
    """Changes local contrast without halos, by blending the Laplacian pyramids of several tone curves."""
    _, height, width = image.shape
    src, steps = tt.repeat_edge(image), levels - 1
    grey = luma(tt.func(lambda c, y, x: src[c, y, x].astype(np.float32) / 65535, name="unit"))

    @tt.func
    def remap(i: tt.Expr) -> tt.Expr:
        t = i.astype(np.float32) / 256
        return alpha * t * tt.exp(-t * t / 2)

    @tt.func
    def curved(k: tt.Expr, y: tt.Expr, x: tt.Expr) -> tt.Expr:
        level, entry = k.astype(np.float32) / steps, tt.index(grey[y, x] * steps * 256).clip(0, steps * 256)
        detail: tt.Expr = remap[entry - 256 * k]
        flattened: tt.Expr = beta * (grey[y, x] - level) + level
        return flattened + detail

    gaussians, guides = pyramid(curved, height, width, "gaussian"), pyramid(grey, height, width, "guide")

    def expanded(stage: tt.Stage, name: str) -> tt.Stage:
        return along(along(stage, -1, up, f"{name}_columns"), -2, up, name)

    def blend(j: int, laplacian: tt.Stage, y: tt.Expr, x: tt.Expr) -> tt.Expr:
        position = guides[j][y, x] * steps
        k = tt.index(position).clip(0, steps - 1)
        return tt.lerp(laplacian[k, y, x], laplacian[k + 1, y, x], position - k)

    def merged(j: int) -> tt.Stage:
        if j == 7:
            return tt.func(lambda y, x: blend(j, gaussians[j], y, x))
        smooth, coarse = expanded(gaussians[j + 1], "smooth"), expanded(merged(j + 1), "coarse")
        laplacian = tt.func(lambda k, y, x: gaussians[j][k, y, x] - smooth[k, y, x])
        return tt.func(lambda y, x: blend(j, laplacian, y, x) + coarse[y, x])

    tone = merged(0)
    return tt.func(
        lambda c, y, x: image[c, y, x] * (tone[y, x] + 0.01) / (grey[y, x] + 0.01), shape=image.shape, dtype=np.uint16
    )


@tt.jit(fast_math=True, static=("patch", "search"))
def nl_means(image: tt.Stage, patch: int = 7, search: int = 7, sigma: float = 0.12) -> tt.Stage:
    """Removes noise by averaging each pixel with those nearby whose surroundings look alike."""
    src, taps, offsets = (
        tt.repeat_edge(image),
        range(-(patch // 2), patch // 2 + 1),
        range(-(search // 2), search // 2 + 1),
    )
    distance = tt.func(lambda j, i, y, x: sum((src[c, y, x] - src[c, y + j, x + i]) ** 2 for c in range(3)))
    columns = tt.func(lambda j, i, y, x: sum(distance[j, i, y + p, x] for p in taps))
    patches = tt.func(lambda j, i, y, x: sum(columns[j, i, y, x + p] for p in taps))

    totals = tt.zeros(image.shape[1:], (np.float32,) * 4)
    (y, x), (j, i) = totals.coords, tt.domain(offsets, offsets).coords
    weight = tt.fast_exp(patches[j, i, y, x] * (-1 / (sigma * patch) ** 2))
    terms = [weight * src[c, y + j, x + i] for c in range(3)] + [weight]
    totals[y, x] = tuple(total + term for total, term in zip(totals[y, x], terms, strict=True))
    return tt.func(lambda c, y, x: (tt.choose(c, totals[y, x][:3]) / totals[y, x][3]).clip(0, 1), shape=image.shape)


def main(name: str, source: str, destination: str) -> None:
    from PIL import Image

    planes = np.ascontiguousarray(np.asarray(Image.open(source).convert("RGB")).transpose(2, 0, 1))
    unit = planes.astype(np.float32) / 255
    results: dict[str, Callable[[], np.ndarray]] = {
        "blur": lambda: blur(planes[1].astype(np.uint16)),
        "unsharp": lambda: unsharp(unit) * 255,
        "harris": lambda: harris(unit) * 255e4,
        "hist": lambda: hist(planes),
        "stencil_chain": lambda: stencil_chain(planes[1].astype(np.uint16)) >> 8,
        "local_laplacian": lambda: local_laplacian(planes * np.uint16(257)) >> 8,
        "nl_means": lambda: nl_means(unit) * 255,
    }
    result = results[name]().clip(0, 255).astype(np.uint8)
    Image.fromarray(result.transpose(1, 2, 0) if result.ndim == 3 else result).save(destination)


if __name__ == "__main__":
    main(*sys.argv[1:])
