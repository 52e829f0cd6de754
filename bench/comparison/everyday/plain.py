"""Calls of the jobs in bench/plain.rs. A function here takes one from a library, and then the same as in `peers`."""

import ctypes
from collections.abc import Callable
from ctypes import c_size_t
from functools import partial

import numpy as np

from ..data import Array
from . import libraries

Call = Callable[..., int]


def seam(function: Call, image: Array, out: Array) -> Callable[[], object]:
    return partial(function, image.ctypes, out.ctypes, *size(out))


def mandelbrot(function: Call, out: Array, **view: float) -> Callable[[], object]:
    fields = np.array([tuple(view[name] for name in ("left", "top", "scale", "steps"))], "f4,f4,f4,u4")
    return partial(function, out.ctypes, *size(out), fields.ctypes)


def edit_distance(function: Call, a: Array, b: Array, out: Array) -> Callable[[], object]:
    call = partial(function, a.ctypes, c_size_t(len(a)), b.ctypes, c_size_t(len(b)))
    return lambda: out.fill(call())


def size(image: Array) -> list[c_size_t]:
    return [c_size_t(extent) for extent in image.shape[1::-1]]


def ways(
    app: str, symbol: str, cpus: list[str], arrays: list[Array], settings: dict[str, float]
) -> dict[str, Callable[[], object]]:
    """A way for each build. The arrays are the inputs, and then the output."""
    jobs: dict[str, Callable[..., Callable[[], object]]]
    jobs = {"seam": seam, "mandelbrot": mandelbrot, "edit_distance": edit_distance}
    return {
        cpu: jobs[app](getattr(ctypes.CDLL(str(libraries.plain(cpu))), symbol), *arrays, **settings) for cpu in cpus
    }
