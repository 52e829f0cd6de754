"""Checks and times each app on both sides. `launch` starts this, with Halide installed."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import halide as hl

from . import data, ours, pack, peer
from .console import Request, parse_request, progress
from .report import Row, table
from .timing import run_ms


def main() -> None:
    request, listing = parse_request(), ours.listing()
    benchmarks = {benchmark["app"]: benchmark for benchmark in listing["apps"]}
    for name in request.apps:
        if name not in benchmarks:
            sys.exit(f"error: there is no app `{name}`; choose from {', '.join(benchmarks)}")
    os.environ["HL_NUM_THREADS"] = str(listing["threads"])

    # Halide's autoscheduler and GPU runtimes may print, and standard output is for the results.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as results:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        chosen = [benchmarks[name] for name in request.apps or benchmarks]
        if request.pack:
            pack.build(request.pack, chosen, request, listing["threads"])
            return
        rows = [compare(benchmark, request, listing["threads"]) for benchmark in chosen]
        print(json.dumps(rows, indent=2) if request.json else table(rows), file=results)


def compare(benchmark: ours.Benchmark, request: Request, threads: int) -> Row:
    app = benchmark["app"]
    progress(f"{app}: checking that the outputs agree")
    inputs = data.noise(benchmark["inputs"])
    with TemporaryDirectory() as folder:
        module = ours.export(benchmark, request, Path(folder))
        expected = ours.output(benchmark, inputs, request, Path(folder))
    machine = peer.start(request.halide_target or request.target)
    halide = peer.Peer(module, machine, inputs, benchmark["scalars"], expected)
    if machine.has_gpu_feature():
        halide.copy_inputs_to_device()
    runs = checked_schedules(halide, expected, request.autoscheduler, threads)
    if request.schedule == "auto" and len(runs) > 1:
        del runs["exported"]

    timings, compile_times = [], []
    run_times: list[tuple[float, str]] = []
    for number in range(1, request.rounds + 1):
        timings.append(ours.time(benchmark, request))
        latest = [(run_ms(run), schedule) for schedule, run in runs.items()]
        run_times += latest
        compile_times.append(halide.compile_ms())
        theirs = ", ".join(f"{schedule} {ms:.3f}" for ms, schedule in latest)
        progress(f"{app}: round {number} of {request.rounds}, in ms: tintype {timings[-1]['run_ms']:.3f}, {theirs}")

    halide_run_ms, halide_schedule = min(run_times)
    return Row(
        app=app,
        target=timings[0]["target"],
        backend=timings[0]["backend"],
        run_ms=min(timing["run_ms"] for timing in timings),
        compile_ms=min(timing["compile_ms"] for timing in timings),
        halide_run_ms=halide_run_ms,
        halide_compile_ms=min(compile_times),
        halide_schedule=halide_schedule,
    )


def checked_schedules(
    halide: peer.Peer, expected: data.Array, autoscheduler: str, threads: int
) -> dict[str, Callable[[], None]]:
    """Halide's calls by the name of their schedule, each of which gives the expected output."""
    uses_floats = halide.module["USES_FLOATS"]
    runs = {"exported": halide.with_exported_schedule()}
    if difference := data.disagreement(expected, halide.output_of(runs["exported"]), uses_floats):
        sys.exit(f"error: the outputs disagree, so the times would mean nothing: {difference}")
    try:
        start = time.perf_counter()
        run = halide.with_autoscheduler(autoscheduler, threads)
        progress(f"  {autoscheduler} takes {time.perf_counter() - start:.1f} s to schedule and compile")
        failure = data.disagreement(expected, halide.output_of(run), uses_floats)
    except hl.HalideError as error:
        failure = str(error).strip()
    if failure is None:
        runs[autoscheduler] = run
    else:
        progress(f"  {autoscheduler} fails, and is left out: {failure}")
    return runs


if __name__ == "__main__":
    try:
        main()
    except hl.HalideError as error:
        sys.exit(f"error: Halide failed: {str(error).strip()}")
    except BrokenPipeError:
        sys.exit("error: cannot write to standard output; keep it open, or send it to a file")
    except KeyboardInterrupt:
        sys.exit(130)
