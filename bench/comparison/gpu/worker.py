"""Measures apps on one API until a build fails. It tells `run` what it is doing, in a line of JSON for each step."""

import argparse
import json
import math
import os
import signal
import sys
from typing import TextIO

import numpy as np

from .. import data, floors
from ..console import progress
from ..libraries import FOLDER, Call, Library, RefusedError, libraries
from ..packed import Benchmark, Row, arrays, resized
from ..timing import run_ms
from . import probes
from .calls import Device, GpuCall, HalideCall, OurCall

# Enough calls before one wait to hide the wait, and the host's part of the first.
QUEUED_CALLS = 20
COPY_SHAPE = (3, 2000, 2000)


class Worker:
    def __init__(self, job: argparse.Namespace, messages: TextIO) -> None:
        self.job, self.messages = job, messages

    def tell(self, **message: object) -> None:
        print(json.dumps(message), file=self.messages, flush=True)

    def run(self) -> None:
        signal.alarm(self.job.timeout)
        # NVIDIA's GPUs slow their clocks between Vulkan's calls, unless a CUDA context is open.
        probes.has_cuda()
        self.device = Device(self.job.api)
        self.tell(device=self.device.name)
        for app in self.job.apps:
            progress(f"{app}: timing on {self.job.api}, {self.device.name}")
            signal.alarm(self.job.timeout)
            self.tell(row={"app": app} | (self.copy() if self.job.test == "copy" else self.app(app)))

    def app(self, app: str) -> Row:
        benchmark = json.loads((FOLDER / self.job.api / f"{app}.json").read_text())
        if self.job.test == "call":
            benchmark = resized(benchmark, lambda *_: 1)
        buffers = arrays(benchmark)
        calls, notes = self.checked_calls(benchmark, buffers)
        best = dict.fromkeys(calls, math.inf)
        for _ in range(self.job.rounds):
            for call in calls:
                self.tell(build=call.library.path.name)
                best[call] = min(best[call], call.best_ms(1, self.job.seconds))

        row: Row = {}
        for call, ms in best.items():
            self.tell(build=call.library.path.name)
            if call.library.is_ours:
                row |= {"ms" if calls[call] else "wrong_ms": ms}
                row |= {"queued_ms": call.best_ms(QUEUED_CALLS, self.job.seconds)}
            else:
                row |= {"halide_ms": ms, "halide_schedule": call.library.name}
                row |= {"halide/ours": ms / float(row["ms"])} if "ms" in row else {}
            call.release()
        if self.job.test == "floor" and "ms" in row:
            row |= floor(benchmark, buffers, float(row["ms"]))
        return row | ({"note": "; ".join(notes)} if notes else {})

    def checked_calls(self, benchmark: Benchmark, buffers: list[data.Array]) -> tuple[dict[GpuCall, bool], list[str]]:
        """The first build of each side that runs, whether it gives what our CPU build does, and what went wrong."""
        app, scalars = benchmark["app"], benchmark["scalars"]
        Call(Library(FOLDER / f"{app}.reference.so", True, "reference"), buffers, scalars, 0)()
        expected = buffers[-1].copy()
        calls: dict[GpuCall, bool] = {}
        notes = []
        is_alone = self.job.without_halide or self.job.test == "floor"
        for library in libraries(app, FOLDER / self.job.api):
            if any(call.library.is_ours == library.is_ours for call in calls) or (is_alone and not library.is_ours):
                continue
            name = "tintype" if library.is_ours else f"Halide's {library.name}"
            if library.path.name in self.job.failures:
                notes.append(f"{name} fails")
                continue
            self.tell(build=library.path.name)
            call = (OurCall if library.is_ours else HalideCall)(library, buffers, scalars, self.device)
            difference = call.first_disagreement(expected, benchmark["uses_floats"])
            calls[call] = difference is None
            if difference:
                progress(f"  {library.path.name} disagrees: {difference}")
                notes.append(f"{name} is off by up to {np.abs(expected.astype(np.float64) - buffers[-1]).max():.3g}")
        if not is_alone and all(library.is_ours for library in libraries(app, FOLDER / self.job.api)):
            notes.append("the pack has no build of Halide's")
        return calls, notes

    def copy(self) -> Row:
        image = data.aligned_zeros(COPY_SHAPE, np.dtype(np.float32))
        image[...] = np.random.default_rng(1).random(COPY_SHAPE, np.float32)
        there, back = self.device.copies(image)
        seconds = self.job.rounds * self.job.seconds
        row: Row = {"ms": run_ms(lambda: (there(), back()), seconds)}
        row |= {"to_device_ms": run_ms(there, seconds), "to_host_ms": run_ms(back, seconds)}
        if probes.has_cuda():
            pinned_ms = probes.pinned_round_trip_ms(image.nbytes)
            row |= {"pinned_ms": pinned_ms, "pinned/ours": pinned_ms / float(row["ms"])}
        return row


def floor(benchmark: Benchmark, buffers: list[data.Array], ms: float) -> Row:
    if not probes.has_cuda():
        return {"floor_ms": "needs CUDA"}
    memory_ms = sum(array.nbytes for array in buffers) / probes.bytes_per_ms()
    arithmetic_ms = floors.OPERATIONS.get(benchmark["app"], 0) * buffers[-1].size / probes.operations_per_ms()
    floor_ms = max(memory_ms, arithmetic_ms) + probes.empty_launch_ms()
    parts = {"memory_ms": memory_ms, "arithmetic_ms": arithmetic_ms, "launch_ms": probes.empty_launch_ms()}
    return {**parts, "floor_ms": floor_ms, "floor/ms": floor_ms / ms}


def main() -> None:
    # Drivers and Halide's runtime may print.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as messages:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        worker = Worker(argparse.Namespace(**json.loads(sys.argv[1])), messages)
        try:
            worker.run()
        except RefusedError as error:
            # A kernel that faults may spoil the driver for the whole process.
            worker.tell(error=str(error))
    # Halide's runtimes may crash as they shut down.
    os._exit(0)


if __name__ == "__main__":
    main()
