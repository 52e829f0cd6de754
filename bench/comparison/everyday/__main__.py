"""Checks and times each job on both sides. `launch` starts this, with OpenCV installed."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import TypedDict

import cv2
import numpy as np

from .. import data, ours
from ..console import Request, parse_request, progress
from ..report import aligned
from ..timing import run_ms
from . import libraries, peers, plain
from .jobs import ENLARGED_PHOTO, IN_LANES, JOBS, ONE_STEP, PLAIN, RESIZER, Job

# fast_image_resize leaves out the taps beyond the edges, which the app repeats. That shows this far in.
RESIZE_BORDER = 6

# By the name of each way, what times it in ms.
Timers = dict[str, Callable[[], float]]


class Row(TypedDict):
    job: str
    size: str
    run_ms: float
    peer: str | None
    peer_call: str | None
    peer_run_ms: float | None


def main() -> None:
    request, listing = parse_request(["--everyday", *sys.argv[1:]]), ours.listing()
    cv2.setNumThreads(listing["threads"])
    os.environ["RAYON_NUM_THREADS"] = str(listing["threads"])
    # A feature that OpenCV will not use ends in a question mark.
    features = [name for name in cv2.getCPUFeaturesLine().split() if not name.endswith("?")]
    if request.avx2 and any("512" in name or "VNNI" in name for name in features):
        sys.exit(f"error: OpenCV {cv2.__version__} was not held to AVX2; it still uses {' '.join(features)}")
    progress(f"{listing['threads']} threads; OpenCV {cv2.__version__} with {features[-1]}; {cv2.ipp.getIppVersion()}")

    benchmarks = {benchmark["app"]: benchmark for benchmark in listing["everyday"] + listing["unscheduled"]}
    rows = [
        compare(job, benchmarks[job.app], enlarge, request)
        for enlarge in ([request.enlarge] if request.enlarge else [1, 2])
        for job in JOBS
        if enlarge in job.enlargements and job.app in request.apps
    ]
    print(json.dumps(rows, indent=2) if request.json else table(rows))


def compare(job: Job, benchmark: ours.Benchmark, enlarge: int, request: Request) -> Row:
    benchmark = {**benchmark, "settings": job.words}
    inputs = data.noise([enlarged(each, enlarge) for each in benchmark["inputs"]])
    if job.peer == RESIZER:
        # It clamps to bytes between its two passes and the app does not, so the noise must leave room to overshoot.
        inputs[0][...] = inputs[0] // 2 + 64
    with TemporaryDirectory() as name:
        folder, photo = Path(name), Path(name) / "photo.npy" if job.photo else None
        if photo:
            fill_with_photo(inputs[0], job.photo == ENLARGED_PHOTO)
            np.save(photo, inputs[0])
        expected = ours.output(benchmark, inputs, request, folder)
        if job.peer == ONE_STEP:
            timers = checked_steps(job, benchmark, inputs[0], expected, request, folder)
        else:
            timers = {name: partial(run_ms, run) for name, run in checked_ways(job, inputs, expected, request).items()}
        return race(
            job,
            job.size or "{1}x{0}".format(*inputs[0].shape),
            lambda: ours.time(benchmark, request, enlarge, photo)["run_ms"],
            timers,
            request,
        )


def race(job: Job, size: str, time_ours: Callable[[], float], timers: Timers, request: Request) -> Row:
    our_times: list[float] = []
    peer_times: list[tuple[float, str]] = []
    for number in range(1, request.rounds + 1):
        our_times.append(time_ours())
        latest = [(timer(), name) for name, timer in timers.items() if job.peer]
        peer_times += latest
        theirs = "".join(f"; {name} {ms:.3f}" for ms, name in latest)
        progress(f"{job.name}, {size}: round {number} of {request.rounds}, in ms: tintype {our_times[-1]:.3f}{theirs}")
    peer_ms, call = min(peer_times, default=(None, None))
    return Row(job=job.name, size=size, run_ms=min(our_times), peer=job.peer, peer_call=call, peer_run_ms=peer_ms)


def enlarged(described: data.Input, factor: int) -> data.Input:
    """The last two extents are the width and the height."""
    if factor == 1:
        return described
    *channels, width, height = described["extents"]
    return {**described, "extents": [*channels, width * factor, height * factor]}


def fill_with_photo(image: data.Array, is_enlarged: bool) -> None:
    photo = np.asarray(cv2.imread(str(libraries.photo()), cv2.IMREAD_GRAYSCALE))
    if is_enlarged:
        cv2.resize(photo, image.shape[::-1], image, interpolation=cv2.INTER_CUBIC)
    else:
        image[...] = np.pad(photo, [(0, a - b) for a, b in zip(image.shape, photo.shape, strict=True)], "symmetric")


def checked_steps(
    job: Job, benchmark: ours.Benchmark, state: data.Array, expected: data.Array, request: Request, folder: Path
) -> Timers:
    """The peer is the app of a single step, and every step counts as its best call."""
    step, count = benchmark.copy(), int(job.settings["steps"])
    step["app"], step["settings"] = f"{job.app}_step", []
    for _ in range(count):
        state = ours.output(step, [state], request, folder)
    if not (error := distance(state, expected)) <= job.tolerance:
        refuse(job, step["app"], error)
    return {step["app"]: lambda: count * ours.time(step, request)["run_ms"]}


def all_ways(job: Job, arrays: list[data.Array], request: Request) -> peers.Ways:
    if job.peer in (PLAIN, IN_LANES):
        symbol = f"{job.app}_in_lanes" if job.peer == IN_LANES and job.app != "seam" else job.app
        return plain.ways(job.app, symbol, libraries.plain_cpus(request.avx2), arrays, job.settings)
    ways: peers.Ways = getattr(peers, job.app)(*arrays, **job.settings)
    return ways


def distance(a: data.Array, b: data.Array) -> float:
    return float(np.max(np.abs(a.astype(np.float64) - b)))


def refuse(job: Job, way: str, error: float) -> None:
    sys.exit(f"error: {job.name} differs from {way} by up to {error}, so the times would mean nothing")


def checked_ways(job: Job, inputs: list[data.Array], expected: data.Array, request: Request) -> peers.Ways:
    """Those of the peer's ways that give the expected output. The first must."""
    out = data.aligned_zeros(expected.shape, expected.dtype)
    inside = (slice(RESIZE_BORDER, -RESIZE_BORDER),) * 2 if job.peer == RESIZER else ()
    ways: peers.Ways = {}
    for name, run in all_ways(job, [*inputs, out], request).items():
        out[...] = 111
        run()
        error = distance(out[inside], expected[inside])
        if error <= max(job.tolerance, job.rough_tolerance if ways else 0):
            ways[name] = run
        elif ways:
            progress(f"{job.name}: {name} differs by up to {error}, and is left out")
        else:
            refuse(job, name, error)
    return ways


def table(rows: list[Row]) -> str:
    lines = [["job", "size", "peer", "peer_call", "run_ms", "peer_run_ms", "peer/ours"]]
    ratios: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        theirs = ["", ""]
        if row["peer"] and row["peer_run_ms"]:
            ratio = row["peer_run_ms"] / row["run_ms"]
            size = "" if row["peer"] in (PLAIN, IN_LANES) else row["size"]
            ratios.setdefault((size, row["peer"]), []).append(ratio)
            theirs = [f"{row['peer_run_ms']:.3f}", f"{ratio:.2f}"]
        names = [row["job"], row["size"], row["peer"] or "", row["peer_call"] or ""]
        lines.append([*names, f"{row['run_ms']:.3f}", *theirs])
    for (size, peer), each in ratios.items():
        if len(each) > 1:
            lines.append(["geometric mean", size, peer, "", "", "", f"{geometric_mean(each):.2f}"])
    return aligned(lines, "<<<<>>>")


if __name__ == "__main__":
    try:
        main()
    except BrokenPipeError:
        sys.exit("error: cannot write to standard output; keep it open, or send it to a file")
    except KeyboardInterrupt:
        sys.exit(130)
