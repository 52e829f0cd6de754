"""Each job as its peer does it best. A function here has the name of an app.

It takes the app's inputs, an output to fill and the settings, and gives the ways to do the job, by name.
Everything that can be allocated beforehand is.
"""

import ctypes
import math
import os
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from ..data import Array, aligned_zeros
from . import libraries
from .plain import size

Ways = dict[str, Callable[[], object]]

HINTS = {"accurate": cv2.ALGO_HINT_ACCURATE, "approximate": cv2.ALGO_HINT_APPROX}


def nv12(luma: Array, chroma: Array, out: Array) -> Ways:
    frame = aligned_zeros((len(luma) + len(chroma), luma.shape[1]), luma.dtype)
    np.concatenate([luma, chroma.reshape(len(chroma), -1)], out=frame)
    return {"cvtColor": lambda: cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, out)}


def letterbox(image: Array, out: Array) -> Ways:
    """For an image that is wider than it is high."""
    side = out.shape[1]
    rows = round(side * image.shape[0] / image.shape[1])
    top = (side - rows) // 2
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None]
    tables = (np.arange(256, dtype=np.float32) / 255 - mean) / deviation
    fitted, planes = aligned_zeros((rows, side, 3), image.dtype), aligned_zeros((3, rows, side), image.dtype)
    inside = out[:, top : top + rows]

    def fit() -> None:
        cv2.resize(image, (side, rows), fitted, interpolation=cv2.INTER_LINEAR)
        cv2.split(fitted, list(planes))
        for plane, table in zip(out, tables, strict=True):
            plane[:top] = plane[top + rows :] = table[114]

    def by_arithmetic() -> None:
        fit()
        np.multiply(planes, 1 / (255 * deviation[..., None]), out=inside)
        np.subtract(inside, (mean / deviation)[..., None], out=inside)

    def by_table() -> None:
        fit()
        for plane, table, result in zip(planes, tables, inside, strict=True):
            cv2.LUT(plane, table, result)

    return {"resize and NumPy": by_arithmetic, "resize and LUT": by_table}


def warp_affine(image: Array, out: Array, **entries: float) -> Ways:
    matrix, flags = np.reshape(list(entries.values()), (2, 3)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

    def warp(hint: int) -> Callable[[], object]:
        return lambda: cv2.warpAffine(image, matrix, out.shape[1::-1], out, flags, cv2.BORDER_REPLICATE, hint=hint)

    return {f"warpAffine, {name}": warp(hint) for name, hint in HINTS.items()}


def gaussian(image: Array, out: Array, sigma: float) -> Ways:
    side = 2 * math.ceil(3 * sigma) + 1

    def blur(hint: int) -> Callable[[], object]:
        return lambda: cv2.GaussianBlur(image, (side, side), sigma, out, sigma, cv2.BORDER_REPLICATE, hint)

    weights = cv2.getGaussianKernel(side, sigma, cv2.CV_32F)
    in_floats: Ways = {
        "sepFilter2D": lambda: cv2.sepFilter2D(image, -1, weights, weights, out, borderType=cv2.BORDER_REPLICATE)
    }
    return in_floats | {f"GaussianBlur, {name}": blur(hint) for name, hint in HINTS.items()}


def median(image: Array, out: Array, side: int) -> Ways:
    return {"medianBlur": lambda: cv2.medianBlur(image, side, out)}


def integral(image: Array, out: Array) -> Ways:
    return {"integral": lambda: cv2.integral(image, out, cv2.CV_32S)}


def adaptive_threshold(image: Array, out: Array, radius: int, offset: int) -> Ways:
    method = cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY
    return {"adaptiveThreshold": lambda: cv2.adaptiveThreshold(image, 255, *method, 2 * radius + 1, offset, out)}


def resize(image: Array, out: Array, scale: float) -> Ways:
    lanczos3 = ctypes.CDLL(os.environ["RESIZER_LIBRARY"]).lanczos3
    arguments = [value for each in (image, out) for value in (each.ctypes, *each.shape[1::-1])]
    return {"Lanczos3": lambda: lanczos3(*arguments)}


def softmax(scores: Array, out: Array) -> Ways:
    def in_place() -> None:
        np.exp(np.subtract(scores, scores.max(axis=1, keepdims=True), out=out), out=out)
        np.divide(out, out.sum(axis=1, keepdims=True), out=out)

    return {"in place": in_place}


def mat_mul_i8(a: Array, b: Array, out: Array) -> Ways:
    """NumPy has no fast product of integers, and a `float64` holds these sums exactly."""
    return {"matmul": lambda: np.copyto(out, a.astype(np.float64) @ b.astype(np.float64), "unsafe")}


def canny(image: Array, out: Array, low: int, high: int) -> Ways:
    return {"Canny": lambda: cv2.Canny(image, low, high, out)}


def fft(matrix: Array, out: Array) -> Ways:
    transform = ctypes.CDLL(str(libraries.fourier())).fft
    return {"rows, then strips": partial(transform, matrix.ctypes, out.ctypes, *size(out))}
