"""The examples against NumPy, and the Python in the manual as it is written."""

import math

import apps
import everyday
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from support import PHOTO, ROOT, assert_same, noise, python_blocks, run_python
from whole_array import Apps

RGB = np.asarray(Image.open(PHOTO).convert("RGB").resize((45, 31)))
GREY = np.ascontiguousarray(RGB[..., 1])


class InNumPy(Apps):
    xp = np

    def pad(self, array, rows, columns):
        return np.pad(array, [(0, 0)] * (array.ndim - 2) + [rows, columns], "edge")

    def cast(self, array, dtype):
        return array.astype(dtype)

    def count(self, bins):
        return np.bincount(bins.ravel(), minlength=256)

    def pick(self, array, index):
        return np.take_along_axis(array, index[None], 0)[0]


def assert_near(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def windows(image, radius):
    padded = np.pad(image, [(radius, radius)] * 2 + [(0, 0)] * (image.ndim - 2), "edge")
    return sliding_window_view(padded, (2 * radius + 1,) * 2, (0, 1))


def sampled(image, v, u):
    def at(y, x):
        return image[y.astype(int).clip(0, len(image) - 1), x.astype(int).clip(0, image.shape[1] - 1)]

    top, left, down, across = np.floor(v), np.floor(u), (v % 1)[..., None], (u % 1)[..., None]
    upper, lower = (at(y, left) * (1 - across) + at(y, left + 1) * across for y in (top, top + 1))
    return upper * (1 - down) + lower * down


@pytest.mark.parametrize(
    ("app", "image", "tolerance"),
    [
        ("blur", GREY.astype(np.uint16), 0),
        ("unsharp", RGB.transpose(2, 0, 1) / np.float32(255), 1e-5),
        ("harris", RGB.transpose(2, 0, 1) / np.float32(255), 1e-7),
        ("hist", RGB.transpose(2, 0, 1), 1),
        ("stencil_chain", noise((20, 30), np.uint16), 0),
        ("nl_means", RGB.transpose(2, 0, 1) / np.float32(255), 1e-4),
    ],
)
def test_an_app(app, image, tolerance):
    result, expected = getattr(apps, app)(np.ascontiguousarray(image)), getattr(InNumPy(), app)(image)
    assert result.dtype == expected.dtype
    assert_near(result, expected, tolerance)


def test_local_laplacian():
    # The reference repeats each level's own edge, which this much padding hides.
    image = np.ascontiguousarray(RGB.transpose(2, 0, 1) * np.uint16(257))
    expected = InNumPy().local_laplacian(np.pad(image, [(0, 0), (512, 512), (512, 512)], "edge"))
    assert_near(apps.local_laplacian(image), expected[:, 512:-512, 512:-512], 20)


def test_the_apps_command_filters_a_photo(tmp_path):
    apps.main("hist", PHOTO, tmp_path / "out.png")
    assert abs(np.median(Image.open(tmp_path / "out.png").convert("L")) - 128) < 5


def test_nv12():
    chroma = noise((16, 23, 2))
    u, v = chroma.repeat(2, 0).repeat(2, 1)[:31, :45].transpose(2, 0, 1) - 128.0
    planes = 1.164 * (GREY - 16.0).clip(0) + np.array([1.596 * v, -0.813 * v - 0.391 * u, 2.018 * u])
    assert_near(everyday.nv12(GREY, chroma), planes.transpose(1, 2, 0).clip(0, 255), 0.51)


def test_letterbox():
    v, u = np.meshgrid((np.arange(44) + 0.5) * 31 / 44 - 0.5, (np.arange(64) + 0.5) * 45 / 64 - 0.5, indexing="ij")
    square = np.pad(sampled(RGB, v, u), [(10, 10), (0, 0), (0, 0)], constant_values=114)
    expected = (square / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert_near(everyday.letterbox(RGB, 64), expected.transpose(2, 0, 1), 1e-4)


def test_warp_affine():
    y, x = np.indices(GREY.shape)
    expected = sampled(RGB, 0.23 * x + 0.87 * y - 4, 0.87 * x - 0.23 * y + 5)
    assert_near(everyday.warp_affine(RGB, 0.87, -0.23, 5.0, 0.23, 0.87, -4.0), expected, 0.51)


@pytest.mark.parametrize("sigma", [0.8, 3.0])
def test_gaussian(sigma):
    radius = math.ceil(3 * sigma)
    bell = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sigma**2))
    assert_near(everyday.gaussian(RGB, sigma), windows(RGB, radius) @ bell @ bell / bell.sum() ** 2, 0.51)


@pytest.mark.parametrize("side", [3, 5])
def test_median(side):
    assert_same(everyday.median(RGB, side), np.median(windows(RGB, side // 2), (-2, -1)).astype(np.uint8))


def test_integral():
    assert_same(everyday.integral(GREY), np.pad(GREY.cumsum(0).cumsum(1), (1, 0)).astype(np.int32))


def test_adaptive_threshold():
    expected = windows(GREY, 4).mean((-2, -1)).round() - 2 < GREY
    assert_same(everyday.adaptive_threshold(GREY, 4, 2), expected * np.uint8(255))


@pytest.mark.parametrize("scale", [0.5, 2.0])
def test_resize(scale):
    def weights(size):
        taps = np.arange(-20, size + 20)
        t = (taps - ((np.arange(round(size * scale))[:, None] + 0.5) / scale - 0.5)) * min(scale, 1)
        lobes = np.sinc(t) * np.sinc(t / 3) * (abs(t) < 3)
        return lobes / lobes.sum(1, keepdims=True) @ np.eye(size)[taps.clip(0, size - 1)]

    expected = np.einsum("vy,ux,yxc->vuc", weights(31), weights(45), RGB, optimize=True)
    assert_near(everyday.resize(RGB, scale), expected.clip(0, 255), 0.51)


def test_softmax():
    powers = np.exp(scores := noise((7, 100), np.float32) * 9)
    assert_near(everyday.softmax(scores), powers / powers.sum(1, keepdims=True), 1e-6)


def test_mat_mul_i8():
    a, b = noise((9, 70)), noise((70, 33), np.int8)
    assert_same(everyday.mat_mul_i8(a, b), a.astype(np.int32) @ b)


def test_seam():
    costs = GREY.astype(np.int32)
    for y in range(1, len(costs)):
        costs[y] += sliding_window_view(np.pad(costs[y - 1], 1, "edge"), 3).min(1)
    assert_same(everyday.seam(GREY), costs)


def test_mandelbrot():
    y, x = np.indices((20, 1500), np.float32)
    re, im, a, b, counts = x / 512 - 2.5, y / 512 - 1, 0 * x, 0 * x, np.zeros(x.shape, np.int32)
    for _ in range(30):
        proceeds = a * a + b * b <= 4
        a, b = np.where(proceeds, a * a - b * b + re, a), np.where(proceeds, 2 * a * b + im, b)
        counts += proceeds
    assert_same(everyday.mandelbrot(20, 1500, 30), counts)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if python_blocks(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual(page, tmp_path):
    # A page's blocks run in order, as one program. `test_torch.py` runs those that need PyTorch.
    (tmp_path / "page.py").write_text("\n".join(block for block in python_blocks(page) if "import torch" not in block))
    (tmp_path / "photo.png").symlink_to(PHOTO)
    run_python(f"import os, runpy; os.chdir({str(tmp_path)!r}); runpy.run_path('page.py', run_name='__main__')")
