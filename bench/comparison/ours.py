"""tintype's side, through the command line of tintype-apps."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from .console import Request
from .data import Array, Input


class Scalar(TypedDict):
    dtype: str
    value: float


class Output(TypedDict):
    dtype: str
    extents: list[int]


class Benchmark(TypedDict):
    app: str
    output: Output
    settings: list[str]
    inputs: list[Input]
    scalars: list[Scalar]


class Listing(TypedDict):
    threads: int
    apps: list[Benchmark]
    everyday: list[Benchmark]
    unscheduled: list[Benchmark]


class Timing(TypedDict):
    app: str
    target: str
    backend: str
    run_ms: float
    compile_ms: float


def listing() -> Listing:
    described: Listing = json.loads(call("list", "--json"))
    return described


def export(benchmark: Benchmark, request: Request, folder: Path) -> dict[str, Any]:
    """The contents of the Halide module for the configuration that `bench` times."""
    app, settings = benchmark["app"], [f"target={request.target}", *benchmark["settings"]]
    call("generate", "-g", app, "-o", str(folder), "-e", "halide_python", *settings)
    return runpy.run_path(str(folder / f"{app}.py"))


def output(benchmark: Benchmark, inputs: list[Array], request: Request, folder: Path) -> Array:
    paths = {each["name"]: folder / f"{each['name']}.npy" for each in benchmark["inputs"]}
    for path, array in zip(paths.values(), inputs, strict=True):
        np.save(path, array)
    (_, first), *others = paths.items() or [("", Path("-"))]
    settings = [*benchmark["settings"], *(f"{name}={path}" for name, path in others)]
    call("run", benchmark["app"], str(first), str(folder / "result.npy"), *settings, *machine(request))
    result: Array = np.load(folder / "result.npy")
    return result


def time(benchmark: Benchmark, request: Request, enlarge: int = 1, first_input: Path | None = None) -> Timing:
    words = [
        benchmark["app"],
        *benchmark["settings"],
        f"--input={first_input}" if first_input else f"--enlarge={enlarge}",
    ]
    rows: list[Timing] = json.loads(call("bench", *words, "--json", *machine(request)))
    return rows[0]


def machine(request: Request) -> list[str]:
    backend = ["--backend", request.backend] if request.backend else []
    schedule = ["--schedule", request.schedule] if request.schedule else []
    return ["--target", request.target, *schedule, *backend]


def call(*arguments: str) -> str:
    program = os.environ["TINTYPE_APPS"]
    try:
        return subprocess.run([program, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout
    except OSError as error:
        sys.exit(f"error: cannot start {program}: {error.strerror}; set TINTYPE_APPS to a built program, or unset it")
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: `tintype-apps {' '.join(arguments)}` ended with status {error.returncode}")
