"""Builds both sides ahead of time, into a folder that runs on a machine with only Python and NumPy."""

import dataclasses
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import halide as hl
import numpy as np

from . import data, ours, peer
from .console import Request, progress
from .libraries import APIS

HERE = Path(__file__).parent
C_TYPES = {"float32": "float", "int32": "int32_t"}
HALIDE_PRELUDE = '#include "halide.h"\nint halide_device_sync(void *, struct halide_buffer_t *);'
Schedule = Callable[[], tuple[hl.Pipeline, list[Any]]]
MAX_COMPILE_SECONDS = 120
RUN = """#!/usr/bin/env python3
from comparison.{} import main

main()
"""


def build(folder: Path, benchmarks: list[ours.Benchmark], request: Request, threads: int) -> None:
    """What is in the folder already, and made from the same source, is kept."""
    machine = peer.translate(request.halide_target or request.target)
    api = api_of(request.target)
    if any(folder.glob("*.json" if api else "*/*.json")):
        sys.exit(f"error: {folder} is packed for {'a CPU' if api else 'GPUs'}; name another folder")
    # Each API has a folder of its own, and they share our runtime and the CPU's builds that check them.
    builds = folder / api
    builds.mkdir(parents=True, exist_ok=True)
    if api:
        request = dataclasses.replace(request, backend=request.backend or "cranelift")
    shutil.copytree(HERE, folder / "comparison", dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "run").write_text(RUN.format("gpu.run" if api else "packed"))
    (folder / "run").chmod(0o755)
    with TemporaryDirectory() as name:
        work = Path(name)
        build_runtimes(folder, builds, work, machine)
        for benchmark in benchmarks:
            progress(f"{benchmark['app']}: building")
            uses_floats = build_halide(builds, work, benchmark, request, machine, threads)
            for compiler in request.compilers.split(","):
                build_ours(builds, work, benchmark, request, compiler)
            if api:
                build_reference(folder, work, benchmark, request)
            described = {**benchmark, "target": request.target, "uses_floats": uses_floats}
            (builds / f"{benchmark['app']}.json").write_text(json.dumps(described))


def api_of(target: str) -> str:
    """Empty for a CPU."""
    apis = [word for word in target.split("-") if word in APIS]
    if len(apis) > 1 or (not apis and target != cpu_part(target)):
        sys.exit(f"error: name one of {', '.join(APIS)} in the target, and pack the folder once for each")
    return "".join(apis)


def cpu_part(target: str) -> str:
    return "-".join(word for word in target.split("-") if not word.startswith((*APIS, "sm_")))


def link(library: Path, *arguments: str | Path) -> None:
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-s", "-o", library, *arguments, "-lm"], check=True)


def build_runtimes(folder: Path, builds: Path, work: Path, machine: hl.Target) -> None:
    runtime = HERE.parent.parent / "runtime"
    library = Path(os.environ["TINTYPE_LIBRARY"])
    archive = ["-Wl,--whole-archive", str(library), "-Wl,--no-whole-archive,--allow-multiple-definition"]
    link(folder / "tintype.so", f"-I{runtime}/include", HERE / "context.c", *archive)
    if not machine.has_gpu_feature():
        link(folder / "probes.so", "-fopenmp", HERE / "probes.c")
    if not (builds / "halide.so").exists():
        hl.compile_standalone_runtime(str(work / "runtime.o"), machine)
        link(builds / "halide.so", work / "runtime.o")


def is_current(library: Path, source: str) -> bool:
    """If not, the library is removed, and the source noted for the one that is built next."""
    note = library.with_suffix(".source")
    if library.exists() and note.exists() and note.read_text() == source:
        return True
    library.unlink(missing_ok=True)
    note.write_text(source)
    return False


def shim(benchmark: ours.Benchmark, prelude: str, buffer: str, context: list[str], wait: str = "0") -> str:
    """Gives every pipeline one signature, with a loop for calls that are too short to time from Python."""
    app, types = benchmark["app"], [f"({buffer} *)" for _ in benchmark["inputs"]]
    types += [f"*({C_TYPES[scalar['dtype']]} *)" for scalar in benchmark["scalars"]] + [f"({buffer} *)"]
    arguments = ", ".join([*context, *(f"{cast}arguments[{index}]" for index, cast in enumerate(types))])
    return f"""{prelude}
int repeat(void *context, void **arguments, long times) {{
    int status = 0;
    while (times-- && !status) status = {app}({arguments});
    return status ? status : {wait};
}}
"""


def build_ours(folder: Path, work: Path, benchmark: ours.Benchmark, request: Request, compiler: str) -> None:
    app = benchmark["app"]
    generate = ["generate", "-g", app, "-o", str(work), f"target={request.target}", *benchmark["settings"]]
    backend = request.backend or "c"
    if backend == "c":
        ours.call(*generate, "-e", "c_source")
    library = folder / f"{app}.tintype-{Path(compiler).name if backend == 'c' else backend}.so"
    if backend != "c" or not is_current(library, (work / f"{app}.c").read_text()):
        os.environ["CC"] = compiler
        ours.call(*generate, "-e", "object,c_header", "--backend", backend)
        link_ours(library, work, benchmark, "tin_synchronize(context)" if api_of(request.target) else "0")


def build_reference(folder: Path, work: Path, benchmark: ours.Benchmark, request: Request) -> None:
    """The same algorithm under its CPU schedule. It follows `build_halide`, whose export shows if that has changed."""
    app, target = benchmark["app"], cpu_part(request.target)
    library, algorithm = folder / f"{app}.reference.so", (work / f"{app}.py").read_text().partition("def schedule(")[0]
    if not is_current(library, f"{target}\n{algorithm.partition('def define(')[2]}"):
        settings = [f"target={target}", *benchmark["settings"], "--backend", "cranelift"]
        ours.call("generate", "-g", app, "-o", str(work), "-e", "object,c_header", *settings)
        link_ours(library, work, benchmark, "0")


def link_ours(library: Path, work: Path, benchmark: ours.Benchmark, wait: str) -> None:
    app = benchmark["app"]
    (work / "shim.c").write_text(shim(benchmark, f'#include "{app}.h"', "tin_buffer", ["context"], wait))
    link(library, work / "shim.c", work / f"{app}.o")


def compile_halide(schedule: Schedule, work: Path, app: str, target: hl.Target) -> str | None:
    """Gives the reason if it fails. A process of its own can be stopped, as guards in a large tile call for."""
    files = {hl.OutputFileType.object: str(work / "halide.o"), hl.OutputFileType.c_header: str(work / "halide.h")}
    forks = multiprocessing.get_context("fork")
    receiver, sender = forks.Pipe(duplex=False)

    def build() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (MAX_COMPILE_SECONDS, MAX_COMPILE_SECONDS))
        try:
            pipeline, arguments = schedule()
            pipeline.compile_to(files, [hl.Argument(each) for each in arguments], app, target)
        except hl.HalideError as error:
            sender.send(str(error).strip()[:1000])

    process = forks.Process(target=build)
    process.start()
    process.join()
    if receiver.poll():
        return str(receiver.recv())
    return f"it crashed, or took more than {MAX_COMPILE_SECONDS} s" if process.exitcode else None


def build_halide(
    folder: Path, work: Path, benchmark: ours.Benchmark, request: Request, machine: hl.Target, threads: int
) -> bool:
    """Says whether the pipeline uses floats."""
    app, output = benchmark["app"], benchmark["output"]
    module = ours.export(benchmark, request, work)
    inputs = [data.aligned_zeros(data.shape(each["extents"]), np.dtype(each["dtype"])) for each in benchmark["inputs"]]
    like = data.aligned_zeros(data.shape(output["extents"]), np.dtype(output["dtype"]))
    halide = peer.Peer(module, machine, inputs, benchmark["scalars"], like)
    target, source = halide.target.with_feature(hl.TargetFeature.NoRuntime), (work / f"{app}.py").read_text()

    def guarded() -> tuple[hl.Pipeline, list[Any]]:
        algorithm = module["schedule"](hl.TailStrategy.GuardWithIf)
        return algorithm.pipeline(), algorithm.arguments

    schedules: dict[str, tuple[Schedule, str]] = {
        "exported": (halide.scheduled, source),
        "guarded": (guarded, source),
        "Mullapudi2016": (lambda: halide.autoscheduled("Mullapudi2016", threads), source.partition("def schedule(")[0]),
    }
    wait = "0"
    if machine.has_gpu_feature():
        del schedules["Mullapudi2016"]
        wait = f"halide_device_sync(0, arguments[{len(inputs) + len(benchmark['scalars'])}])"
    if request.without_halide:
        schedules.clear()
    for name, (schedule, text) in schedules.items():
        library = folder / f"{app}.halide-{name}.so"
        if is_current(library, f"{target} {threads}\n{text}"):
            continue
        if failure := compile_halide(schedule, work, app, target):
            progress(f"  Halide's {name} schedule fails, and is left out: {failure}")
            continue
        (work / "shim.c").write_text(shim(benchmark, HALIDE_PRELUDE, "struct halide_buffer_t", [], wait))
        link(library, work / "shim.c", work / "halide.o")
    return bool(module["USES_FLOATS"])
