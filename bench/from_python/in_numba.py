"""The seven apps in numba: parallel strips of rows, with padded scratch rows, so that the inner loops vectorize."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

Array = Any
prange: Any = numba.prange
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
kernel: Decorator = numba.njit(parallel=True, fastmath=True, error_model="numpy")
helper: Decorator = numba.njit(fastmath=True, error_model="numpy")
f32, u16 = np.float32, np.uint16
STRIP = 32
GAUSSIAN = tuple(f32(math.exp(-i * i / 4.5) / (1.5 * math.sqrt(math.tau))) for i in range(4))


@helper
def clamp(value: int, size: int) -> int:
    return min(max(value, 0), size - 1)


@helper
def repeat_ends(row: Array, margin: int) -> None:
    row[:margin] = row[margin]
    row[len(row) - margin :] = row[len(row) - margin - 1]


@helper
def luma_row(image: Array, y: int, out: Array) -> None:
    red, green, blue = image[0, y], image[1, y], image[2, y]
    for x in range(len(red)):
        out[x] = f32(0.299) * f32(red[x]) + f32(0.587) * f32(green[x]) + f32(0.114) * f32(blue[x])


@helper
def luma_strip(image: Array, top: int, rows: int, margin: int) -> Array:
    _, height, width = image.shape
    grey = np.empty((rows + 2 * margin, width + 2 * margin), f32)
    for j in range(len(grey)):
        luma_row(image, clamp(top + j - margin, height), grey[j, margin:])
        repeat_ends(grey[j], margin)
    return grey


@kernel
def blur(image: Array) -> Array:
    height, width = image.shape
    out = np.empty_like(image)
    for strip in prange((height + STRIP - 1) // STRIP):
        top, ring = strip * STRIP, np.empty((3, width), u16)
        for j in range(min(STRIP, height - top) + 2):
            row, across = image[clamp(top + j - 1, height)], ring[j % 3]
            for x in range(width - 2):
                across[x + 1] = u16(row[x] + row[x + 1] + row[x + 2]) // u16(3)
            across[0], across[-1] = u16(2 * row[0] + row[1]) // u16(3), u16(row[-2] + 2 * row[-1]) // u16(3)
            if j >= 2:
                result, a, b, c = out[top + j - 2], ring[0], ring[1], ring[2]
                for x in range(width):
                    result[x] = u16(a[x] + b[x] + c[x]) // u16(3)
    return out


@kernel
def unsharp(image: Array) -> Array:
    _, height, width = image.shape
    out = np.empty_like(image)
    k0, k1, k2, k3 = GAUSSIAN
    for strip in prange((height + STRIP - 1) // STRIP):
        top = strip * STRIP
        rows = min(STRIP, height - top)
        g, d, ratio = luma_strip(image, top, rows, 3), np.empty(width + 6, f32), np.empty(width, f32)
        for j in range(rows):
            g0, g1, g2, g3, g4, g5, g6 = g[j], g[j + 1], g[j + 2], g[j + 3], g[j + 4], g[j + 5], g[j + 6]
            for x in range(width + 6):
                d[x] = k0 * g3[x] + k1 * (g2[x] + g4[x]) + k2 * (g1[x] + g5[x]) + k3 * (g0[x] + g6[x])
            for x in range(width):
                smooth = (
                    k0 * d[x + 3] + k1 * (d[x + 2] + d[x + 4]) + k2 * (d[x + 1] + d[x + 5]) + k3 * (d[x] + d[x + 6])
                )
                ratio[x] = (f32(2) * g3[x + 3] - smooth) / g3[x + 3] if g3[x + 3] != 0 else f32(0)
            for c in range(3):
                result, source = out[c, top + j], image[c, top + j]
                for x in range(width):
                    result[x] = source[x] * ratio[x]
    return out


@kernel
def harris(image: Array) -> Array:
    _, height, width = image.shape
    out = np.empty((height, width), f32)
    for strip in prange((height + STRIP - 1) // STRIP):
        top = strip * STRIP
        rows = min(STRIP, height - top)
        grey, ix, iy = luma_strip(image, top, rows, 2), np.empty((3, width + 2), f32), np.empty((3, width + 2), f32)
        xx, yy, xy = np.empty(width + 2, f32), np.empty(width + 2, f32), np.empty(width + 2, f32)
        for j in range(rows + 2):
            p, q, r, dx, dy = grey[j], grey[j + 1], grey[j + 2], ix[j % 3], iy[j % 3]
            for x in range(width + 2):
                dx[x] = (p[x + 2] - p[x] + f32(2) * (q[x + 2] - q[x]) + r[x + 2] - r[x]) * f32(1 / 12)
                dy[x] = (r[x] - p[x] + f32(2) * (r[x + 1] - p[x + 1]) + r[x + 2] - p[x + 2]) * f32(1 / 12)
            if j < 2:
                continue
            x0, x1, x2, y0, y1, y2, result = ix[0], ix[1], ix[2], iy[0], iy[1], iy[2], out[top + j - 2]
            for x in range(width + 2):
                xx[x] = x0[x] * x0[x] + x1[x] * x1[x] + x2[x] * x2[x]
                yy[x] = y0[x] * y0[x] + y1[x] * y1[x] + y2[x] * y2[x]
                xy[x] = x0[x] * y0[x] + x1[x] * y1[x] + x2[x] * y2[x]
            for x in range(width):
                a, b, c = xx[x] + xx[x + 1] + xx[x + 2], yy[x] + yy[x + 1] + yy[x + 2], xy[x] + xy[x + 1] + xy[x + 2]
                result[x] = a * b - c * c - f32(0.04) * (a + b) * (a + b)
    return out


@kernel
def hist(image: Array) -> Array:
    _, height, width = image.shape
    strips = (height + STRIP - 1) // STRIP
    counts, out = np.zeros((strips, 256), np.uint32), np.empty_like(image)
    for strip in prange(strips):
        grey, own = np.empty(width, f32), counts[strip]
        for y in range(strip * STRIP, min(strip * STRIP + STRIP, height)):
            luma_row(image, y, grey)
            for x in range(width):
                own[np.uint8(grey[x])] += 1
    levels = (255 * np.cumsum(counts.sum(0)) / (height * width)).astype(f32)
    for strip in prange(strips):
        grey, level = np.empty(width, f32), np.empty(width, f32)
        for y in range(strip * STRIP, min(strip * STRIP + STRIP, height)):
            luma_row(image, y, grey)
            for x in range(width):
                level[x] = levels[np.uint8(grey[x])]
            red, blue, r, g, b = image[0, y], image[2, y], out[0, y], out[1, y], out[2, y]
            for x in range(width):
                cr, cb = f32(0.713) * (f32(red[x]) - grey[x]), f32(0.564) * (f32(blue[x]) - grey[x])
                r[x] = np.int32(min(max(level[x] + f32(1.4) * cr, f32(0)), f32(255)))
                g[x] = np.int32(min(max(level[x] - f32(0.343) * cb - f32(0.711) * cr, f32(0)), f32(255)))
                b[x] = np.int32(min(max(level[x] + f32(1.765) * cb, f32(0)), f32(255)))
    return out


@kernel
def stencil_chain(image: Array) -> Array:
    """Each strip goes through all the stages in the cache, and each stencil is taken apart into two passes."""
    height, width = image.shape
    out, tall = np.empty_like(image), 160
    for strip in prange((height + tall - 1) // tall):
        top = strip * tall
        rows = min(tall, height - top)
        tile, d = np.empty((rows + 128, width + 128), u16), np.empty(width + 128, u16)
        for j in range(len(tile)):
            inside, source = tile[j, 64:], image[clamp(top + j - 64, height)]
            for x in range(width):
                inside[x] = source[x]
            repeat_ends(tile[j], 64)
        for margin in range(124, -4, -4):
            for j in range(rows + margin):
                t0, t1, t2, t3, t4 = tile[j], tile[j + 1], tile[j + 2], tile[j + 3], tile[j + 4]
                for x in range(width + margin + 4):
                    d[x] = t0[x] + 2 * t1[x] + 3 * t2[x] + 4 * t3[x] + 5 * t4[x]
                result = t0 if margin else out[top + j]
                for x in range(width + margin):
                    result[x] = d[x] + 2 * d[x + 1] + 3 * d[x + 2] + 4 * d[x + 3] + 5 * d[x + 4]
    return out


@helper
def halve_row(rows: tuple[Array, Array, Array, Array], scratch: Array, out: Array) -> None:
    a, b, c, d = rows
    for x in range(len(a)):
        scratch[x + 1] = a[x] + f32(3) * (b[x] + c[x]) + d[x]
    scratch[0] = scratch[1]
    scratch[len(a) + 1 :] = scratch[len(a)]
    for x in range(len(out)):
        out[x] = (scratch[2 * x] + f32(3) * (scratch[2 * x + 1] + scratch[2 * x + 2]) + scratch[2 * x + 3]) * f32(
            1 / 64
        )


@kernel
def halve(level: Array) -> Array:
    planes, height, width = level.shape
    out = np.empty((planes, (height + 1) // 2, (width + 1) // 2), f32)
    for y in prange(out.shape[1]):
        scratch, first = np.empty(width + 3, f32), 2 * np.int64(y) - 1
        for k in range(planes):
            p = level[k]
            rows = p[clamp(first, height)], p[first + 1], p[clamp(first + 2, height)], p[clamp(first + 3, height)]
            halve_row(rows, scratch, out[k, y])
    return out


@helper
def curve_row(grey: Array, k: int, remap: Array, out: Array) -> None:
    table = remap[(7 - k) * 256 :]
    for x in range(len(grey)):
        out[x] = grey[x] + table[np.uint32(min(grey[x], f32(1)) * f32(7 * 256))]


@kernel
def first_levels(image: Array, remap: Array) -> tuple[Array, Array]:
    """The luma, and the tone curves at half the size. Those are never stored at the full size."""
    _, height, width = image.shape
    grey, out = np.empty((1, height, width), f32), np.empty((8, (height + 1) // 2, (width + 1) // 2), f32)
    for y in prange(height):
        row = grey[0, y]
        luma_row(image, y, row)
        for x in range(width):
            row[x] *= f32(1 / 65535)
    for strip in prange((out.shape[1] + 15) // 16):
        ring, scratch, top = np.empty((4, width), f32), np.empty(width + 3, f32), np.int64(strip) * 16
        for k in range(8):
            for j in range(2 * min(16, out.shape[1] - top) + 2):
                curve_row(grey[0, clamp(2 * top + j - 1, height)], k, remap, ring[j % 4])
                if j >= 3 and j % 2:
                    rows = ring[(j - 3) % 4], ring[(j - 2) % 4], ring[(j - 1) % 4], ring[j % 4]
                    halve_row(rows, scratch, out[k, top + (j - 3) // 2])
    return grey, out


@kernel
def merge(guide: Array, level: Array, coarser: Array, tone: Array, remap: Array, is_finest: bool) -> Array:
    """Adds a level's detail to the tone of the coarser ones. The finest level's curves come from the table."""
    height, width = guide.shape
    out = np.empty((height, width), f32)
    rows, columns = tone.shape
    for index in prange(height):
        y = np.int64(index)
        near, far = y // 2, clamp(y // 2 + 2 * (y % 2) - 1, rows)
        # The coarse planes, less the coarse tone, on this row.
        smooth = np.empty((8, columns + 2), f32)
        for k in range(8):
            a, b, s, t, line = coarser[k, near], coarser[k, far], tone[near], tone[far], smooth[k]
            for x in range(columns):
                line[x + 1] = f32(0.75) * (a[x] - s[x]) + f32(0.25) * (b[x] - t[x])
            repeat_ends(line, 1)
        for x in range(width):
            value = guide[y, x]
            lower = np.uint32(min(value * f32(7), f32(6)))
            upper, here, beside = np.uint32(lower + 1), np.uint32(x // 2 + 1), np.uint32(x // 2 + 2 * (x % 2))
            if is_finest:
                entry = np.uint32(min(value, f32(1)) * f32(7 * 256)) + (7 - lower) * 256
                low, high = value + remap[np.uint32(entry)], value + remap[np.uint32(entry - 256)]
            else:
                low, high = level[lower, y, x], level[upper, y, x]
            low -= f32(0.75) * smooth[lower, here] + f32(0.25) * smooth[lower, beside]
            high -= f32(0.75) * smooth[upper, here] + f32(0.25) * smooth[upper, beside]
            out[y, x] = low + (high - low) * (value * f32(7) - f32(lower))
    return out


@kernel
def recolour(image: Array, grey: Array, tone: Array) -> Array:
    out = np.empty_like(image)
    for y in prange(len(grey)):
        gain = (tone[y] + f32(0.01)) / (grey[y] + f32(0.01))
        for c in range(3):
            source, result = image[c, y], out[c, y]
            for x in range(len(gain)):
                result[x] = np.int32(min(max(f32(source[x]) * gain[x], f32(0)), f32(65535)))
    return out


def local_laplacian(image: Array) -> Array:
    t = np.arange(-7 * 256, 7 * 256 + 1, dtype=f32) / 256
    remap = t * np.exp(-t * t / 2)
    grey, first = first_levels(image, remap)
    guides, gaussians = [grey, halve(grey)], [first, first]
    for _ in range(6):
        guides.append(halve(guides[-1]))
        gaussians.append(halve(gaussians[-1]))
    gaussians.append(np.zeros_like(gaussians[-1]))
    tone = gaussians[-1][0]
    for j in range(7, -1, -1):
        tone = merge(guides[j][0], gaussians[j], gaussians[j + 1], tone, remap, j == 0)
    return recolour(image, grey[0], tone)


@helper
def exponential(value: Any) -> Any:
    """Of a number of at most 0, to 1e-5. `math.exp` would keep the loop from vectorizing."""
    power = max(value * f32(1.442695), f32(-126))
    whole = np.floor(power)
    f = power - whole
    series = f32(1.0000026) + f * (f32(0.6930038) + f * (f32(0.2414427) + f * (f32(0.0520115) + f * f32(0.0135342))))
    return series * np.int32((np.int32(whole) + 127) << 23).view(f32)


@kernel
def nl_means(image: Array) -> Array:
    _, height, width = image.shape
    out, wide = np.empty_like(image), 256
    across = (width + wide - 1) // wide
    for task in prange((height + STRIP - 1) // STRIP * across):
        top, left = np.int64(task) // across * STRIP, np.int64(task) % across * wide
        rows, columns = min(STRIP, height - top), min(wide, width - left)
        src, totals = np.empty((3, rows + 12, columns + 12), f32), np.zeros((4, rows, columns), f32)
        for c, j, x in np.ndindex(src.shape):
            src[c, j, x] = image[c, clamp(top + j - 6, height), clamp(left + x - 6, width)]
        d, s, weight = np.empty((rows + 6, columns + 6), f32), np.empty(columns + 6, f32), np.empty(columns, f32)
        for dy, dx in np.ndindex(7, 7):
            for j in range(rows + 6):
                line, r, g, b = d[j], src[0, j + 3, 3:], src[1, j + 3, 3:], src[2, j + 3, 3:]
                r2, g2, b2 = src[0, j + dy, dx:], src[1, j + dy, dx:], src[2, j + dy, dx:]
                for x in range(columns + 6):
                    line[x] = (r[x] - r2[x]) ** 2 + (g[x] - g2[x]) ** 2 + (b[x] - b2[x]) ** 2
            for j in range(rows):
                d0, d1, d2, d3, d4, d5, d6 = d[j], d[j + 1], d[j + 2], d[j + 3], d[j + 4], d[j + 5], d[j + 6]
                for x in range(columns + 6):
                    s[x] = d0[x] + d1[x] + d2[x] + d3[x] + d4[x] + d5[x] + d6[x]
                weights = totals[3, j]
                for x in range(columns):
                    patch = s[x] + s[x + 1] + s[x + 2] + s[x + 3] + s[x + 4] + s[x + 5] + s[x + 6]
                    weight[x] = exponential(patch * f32(-1 / (0.12 * 7) ** 2))
                    weights[x] += weight[x]
                for c in range(3):
                    total, twin = totals[c, j], src[c, j + dy + 3, dx + 3 :]
                    for x in range(columns):
                        total[x] += weight[x] * twin[x]
        for c, j in np.ndindex(3, rows):
            result, total, weights = out[c, top + j, left:], totals[c, j], totals[3, j]
            for x in range(columns):
                result[x] = min(max(total[x] / weights[x], f32(0)), f32(1))
    return out
