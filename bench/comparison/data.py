"""The seeded inputs that both sides are checked on, and what counts as agreement."""

import math
from typing import Any, TypedDict

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# That of tintype's buffers.
ALIGNMENT = 64

# Of the largest magnitude in the output. Both sides may fuse and reorder operations on 32-bit floats.
TOLERANCE = 1e-5

# An integer that was rounded from a float may be off by one, in this share of the output.
NEAR_TIES = 0.01


class Input(TypedDict):
    name: str
    dtype: str
    extents: list[int]
    limit: float


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def shape(extents: list[int]) -> tuple[int, ...]:
    return tuple(reversed(extents))


def noise(inputs: list[Input]) -> list[Array]:
    random = np.random.default_rng(1)
    arrays = [aligned_zeros(shape(each["extents"]), np.dtype(each["dtype"])) for each in inputs]
    for array, each in zip(arrays, inputs, strict=True):
        values = random.random(array.shape, np.float32) * each["limit"]
        # A signed byte wraps, and so has both signs.
        array[...] = values.astype(np.int32) if array.dtype == np.int8 else values
    return arrays


def disagreement(
    ours: Array, theirs: Array, uses_floats: bool, names: tuple[str, str] = ("tintype", "Halide")
) -> str | None:
    """Describes where two outputs differ, if they do. A NaN never agrees."""
    if np.array_equal(ours, theirs) and np.isfinite(ours).all():
        return None
    if ours.dtype.kind == "f":
        wrong = ~(np.abs(ours - theirs) <= TOLERANCE * np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    else:
        wrong = ours != theirs
        if uses_floats and wrong.mean() <= NEAR_TIES:
            wrong &= np.abs(ours.astype(np.float64) - theirs) > 1
    if not wrong.any():
        return None
    point = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    values = f"{names[0]} has {ours[point]} and {names[1]} {theirs[point]}"
    return f"{wrong.sum()} of {wrong.size} differ; at {point} {values}"
