"""Checks and times each job on both sides. `launch` starts this, with OpenCV installed."""

import json
import os
import sys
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
from . import peers
from .jobs import JOBS, RESIZER, Job

# fast_image_resize leaves out the taps beyond the edges, which the app repeats. That shows this far in.
RESIZE_BORDER = 6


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

    benchmarks = {benchmark["app"]: benchmark for benchmark in listing["everyday"]}
    rows = [
        compare(job, benchmarks[job.app], enlarge, request)
        for enlarge in ([request.enlarge] if request.enlarge else [1, 2])
        for job in JOBS
        if enlarge in job.enlargements and job.app in (request.apps or benchmarks)
    ]
    print(json.dumps(rows, indent=2) if request.json else table(rows))


def compare(job: Job, benchmark: ours.Benchmark, enlarge: int, request: Request) -> Row:
    benchmark = {**benchmark, "settings": job.words}
    inputs = data.noise([enlarged(each, enlarge) for each in benchmark["inputs"]])
    if job.peer == RESIZER:
        # It clamps to bytes between its two passes and the app does not, so the noise must leave room to overshoot.
        inputs[0][...] = inputs[0] // 2 + 64
    size = "{1}x{0}".format(*inputs[0].shape)
    with TemporaryDirectory() as folder:
        expected = ours.output(benchmark, inputs, request, Path(folder))
    ways = checked_ways(job, inputs, expected)

    our_times: list[float] = []
    peer_times: list[tuple[float, str]] = []
    for number in range(1, request.rounds + 1):
        our_times.append(ours.time(benchmark, request, enlarge)["run_ms"])
        latest = [(run_ms(run), name) for name, run in ways.items() if job.peer]
        peer_times += latest
        theirs = "".join(f"; {name} {ms:.3f}" for ms, name in latest)
        progress(f"{job.name}, {size}: round {number} of {request.rounds}, in ms: tintype {our_times[-1]:.3f}{theirs}")
    peer_ms, call = min(peer_times, default=(None, None))
    return Row(job=job.name, size=size, run_ms=min(our_times), peer=job.peer, peer_call=call, peer_run_ms=peer_ms)


def enlarged(described: data.Input, factor: int) -> data.Input:
    """The last two extents are the width and the height."""
    *channels, width, height = described["extents"]
    return {**described, "extents": [*channels, width * factor, height * factor]}


def checked_ways(job: Job, inputs: list[data.Array], expected: data.Array) -> peers.Ways:
    """Those of the peer's ways that give the expected output. The first must."""
    out = data.aligned_zeros(expected.shape, expected.dtype)
    inside = (slice(RESIZE_BORDER, -RESIZE_BORDER),) * 2 if job.peer == RESIZER else (slice(None),)
    ways: peers.Ways = {}
    for name, run in getattr(peers, job.app)(*inputs, out, **job.settings).items():
        out[...] = 111
        run()
        error = np.max(np.maximum(out[inside], expected[inside]) - np.minimum(out[inside], expected[inside]))
        if 0 <= error <= max(job.tolerance, job.rough_tolerance if ways else 0):
            ways[name] = run
        elif ways:
            progress(f"{job.name}: {name} differs by up to {error}, and is left out")
        else:
            sys.exit(f"error: {job.name} differs from {name} by up to {error}, so the times would mean nothing")
    return ways


def table(rows: list[Row]) -> str:
    lines = [["job", "size", "peer", "peer_call", "run_ms", "peer_run_ms", "peer/ours"]]
    ratios: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        theirs = ["", ""]
        if row["peer"] and row["peer_run_ms"]:
            ratio = row["peer_run_ms"] / row["run_ms"]
            ratios.setdefault((row["size"], row["peer"]), []).append(ratio)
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
