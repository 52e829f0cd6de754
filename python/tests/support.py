"""Pipelines and checks that several test files use."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tintype_lang as tt

ROOT = Path(__file__).resolve().parents[2]
PHOTO = ROOT / "apps/photos/coffee.png"


@tt.jit
def copy(array):
    return tt.func(lambda *at: array[at], shape=array.shape)


@tt.jit
def blur(image):
    src = tt.repeat_edge(image)
    across = tt.func(lambda y, x, c: sum(src[y, x + i, c].astype(np.uint16) for i in (-1, 0, 1)) // 3)
    return tt.func(
        lambda y, x, c: (sum(across[y + i, x, c] for i in (-1, 0, 1)) // 3).astype(np.uint8), shape=image.shape
    )


def blurred(image):
    wide = np.pad(np.asarray(image), ((1, 1), (1, 1), (0, 0)), "edge").astype(np.uint16)
    across = (wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]) // 3
    return ((across[:-2] + across[1:-1] + across[2:]) // 3).astype(np.uint8)


def noise(shape, dtype=np.uint8, seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return random.random(shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)


def lacks(reason):
    """For a driver, a tool or a test requirement, which CI must have."""
    if os.environ.get("CI"):
        pytest.fail(str(reason))
    pytest.skip(str(reason), allow_module_level=True)


def need(module):
    try:
        return __import__(module)
    except ImportError as error:
        lacks(error)


def run_python(code):
    """For what could hang, crash or spoil the process."""
    path = os.pathsep.join([str(Path(__file__).parent), str(Path(tt.__file__).parents[1]), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=500, env=os.environ | {"PYTHONPATH": path}
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
