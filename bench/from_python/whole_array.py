"""The seven apps as whole-array code, for `jax.jit` and `torch.compile`.

Stencils are sums of shifted slices of an array that is padded once, which both compilers fuse. Their local_laplacian
repeats each level's own edge, which is a little less work than ours.
"""

import math
from collections.abc import Callable
from typing import Any

Array = Any


class Apps:
    """A subclass supplies what the two libraries spell differently."""

    xp: Any

    def pad(self, array: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
        """Repeats the edges of the last two axes."""
        raise NotImplementedError

    def cast(self, array: Array, dtype: str) -> Array:
        raise NotImplementedError

    def count(self, bins: Array) -> Array:
        """A histogram of 256 bins."""
        raise NotImplementedError

    def pick(self, array: Array, index: Array) -> Array:
        """`array[index[y, x], y, x]`."""
        raise NotImplementedError

    def around(self, array: Array, margin: int) -> Array:
        return self.pad(array, (margin, margin), (margin, margin))

    def blur(self, image: Array) -> Array:
        src = self.around(self.cast(image, "int32"), 1)
        across = sum(shifts(src, -1, 3)) // 3
        return self.cast(sum(shifts(across, -2, 3)) // 3, "uint16")

    def unsharp(self, image: Array) -> Array:
        weights = [math.exp(-i * i / 4.5) / (1.5 * math.sqrt(math.tau)) for i in range(-3, 4)]
        grey = luma(image)
        smooth = weighted(weighted(self.around(grey, 3), -2, weights), -1, weights)
        return image * self.xp.where(grey == 0, 0, (2 * grey - smooth) / grey)

    def harris(self, image: Array) -> Array:
        grey = self.around(luma(image), 2)
        ix = weighted(grey[:, 2:] - grey[:, :-2], -2, [1, 2, 1]) / 12
        iy = weighted(grey[2:] - grey[:-2], -1, [1, 2, 1]) / 12
        a, b, c = (sum(shifts(sum(shifts(each, -2, 3)), -1, 3)) for each in (ix * ix, iy * iy, ix * iy))
        return a * b - c * c - 0.04 * (a + b) * (a + b)

    def hist(self, image: Array) -> Array:
        rgb = self.cast(image, "float32")
        grey = luma(rgb)
        bins = self.cast(grey, "int32")
        level = (255 * self.cast(self.xp.cumsum(self.count(bins), 0), "float32") / math.prod(grey.shape))[bins]
        cr, cb = 0.713 * (rgb[0] - grey), 0.564 * (rgb[2] - grey)
        planes = self.xp.stack([level + 1.4 * cr, level - 0.343 * cb - 0.711 * cr, level + 1.765 * cb])
        return self.cast(self.xp.clip(planes, 0, 255), "uint8")

    def stencil_chain(self, image: Array) -> Array:
        # int16 wraps to the same bits, and PyTorch has no arithmetic on uint16.
        stage: Array = self.around(self.cast(image, "int16"), 64)
        for _ in range(32):
            rows = enumerate(shifts(stage, -2, 5), 1)
            stage = sum(j * i * tap for j, row in rows for i, tap in enumerate(shifts(row, -1, 5), 1))
        return self.cast(stage, "uint16")

    def down(self, array: Array) -> Array:
        src = self.pad(array, (1, 2), (1, 2))
        height, width = ((size + 1) // 2 * 2 for size in array.shape[-2:])
        rows: Array = sum(weight * src[..., j : j + height - 1 : 2, :] for j, weight in enumerate((1, 3, 3, 1)))
        return sum(weight * rows[..., i : i + width - 1 : 2] for i, weight in enumerate((1, 3, 3, 1))) / 64

    def up(self, array: Array, like: Array) -> Array:
        def doubled(src: Array, axis: int) -> Array:
            before, here, after = shifts(src, axis, 3)
            pairs = self.xp.stack([0.75 * here + 0.25 * before, 0.25 * after + 0.75 * here], axis)
            shape = list(here.shape)
            shape[axis] *= 2
            return pairs.reshape(shape)

        return doubled(doubled(self.around(array, 1), -1), -2)[..., : like.shape[-2], : like.shape[-1]]

    def local_laplacian(self, image: Array) -> Array:
        xp, rgb = self.xp, self.cast(image, "float32")
        grey = luma(rgb / 65535)
        entry = xp.clip(self.cast(grey * 7 * 256, "int32"), 0, 7 * 256)
        distances = (self.cast(entry - 256 * k, "float32") / 256 for k in range(8))
        gaussians, guides = [xp.stack([grey + t * xp.exp(-t * t / 2) for t in distances])], [grey]
        for _ in range(7):
            gaussians.append(self.down(gaussians[-1]))
            guides.append(self.down(guides[-1]))
        tone: Array = None
        for j in range(7, -1, -1):
            laplacian = gaussians[j] if j == 7 else gaussians[j] - self.up(gaussians[j + 1], guides[j])
            k = xp.clip(self.cast(guides[j] * 7, "int32"), 0, 6)
            weight = guides[j] * 7 - k
            blend = self.pick(laplacian, k) * (1 - weight) + self.pick(laplacian, k + 1) * weight
            tone = blend if tone is None else blend + self.up(tone, blend)
        return self.cast(xp.clip(rgb * (tone + 0.01) / (grey + 0.01), 0, 65535), "uint16")

    def nl_means(self, image: Array) -> Array:
        src = self.around(image, 6)
        centre, total, weights = src[:, 3:-3, 3:-3], 0, 0
        for row in shifts(src, -2, 7):
            for twin in shifts(row, -1, 7):
                difference = centre - twin
                distance = sum(difference[c] * difference[c] for c in range(3))
                weight = self.xp.exp(sum(shifts(sum(shifts(distance, -2, 7)), -1, 7)) * (-1 / (0.12 * 7) ** 2))
                total, weights = total + weight * twin[:, 3:-3, 3:-3], weights + weight
        return self.xp.clip(total / weights, 0, 1)


def luma(rgb: Array) -> Array:
    return 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]


def shifts(array: Array, axis: int, count: int) -> list[Array]:
    """The taps of a filter along the last axis or the one before."""
    size = array.shape[axis] - count + 1
    return [array[..., i : i + size] if axis == -1 else array[..., i : i + size, :] for i in range(count)]


def weighted(array: Array, axis: int, weights: list[float]) -> Array:
    return sum(weight * tap for weight, tap in zip(weights, shifts(array, axis, len(weights)), strict=True))


def in_jax(app: str) -> Callable[[Array], Array]:
    import jax
    import jax.numpy as jnp

    class Jax(Apps):
        xp = jnp

        def pad(self, array: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
            return jnp.pad(array, [(0, 0)] * (array.ndim - 2) + [rows, columns], "edge")

        def cast(self, array: Array, dtype: str) -> Array:
            return array.astype(dtype)

        def count(self, bins: Array) -> Array:
            return jnp.bincount(bins.ravel(), length=256)

        def pick(self, array: Array, index: Array) -> Array:
            return jnp.take_along_axis(array, index[None], 0, mode="promise_in_bounds")[0]

    compiled: Callable[[Array], Array] = jax.jit(getattr(Jax(), app))
    return compiled


def in_torch(app: str) -> Callable[[Array], Array]:
    import torch

    class Torch(Apps):
        xp = torch

        def pad(self, array: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
            padded = torch.nn.functional.pad(array.reshape(-1, *array.shape[-2:]), (*columns, *rows), "replicate")
            return padded.reshape(*array.shape[:-2], *padded.shape[-2:])

        def cast(self, array: Array, dtype: str) -> Array:
            return array.to(getattr(torch, dtype))

        def count(self, bins: Array) -> Array:
            # This counts in shared memory, and does not wait for the GPU as `bincount` does.
            return torch.histc(bins.float(), 256, 0, 256)

        def pick(self, array: Array, index: Array) -> Array:
            return torch.gather(array, 0, index[None].long())[0]

    compiled: Callable[[Array], Array] = torch.compile(getattr(Torch(), app), dynamic=False, fullgraph=True)
    return compiled
