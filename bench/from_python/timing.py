"""The benchmark's inputs, and how calls are timed."""

import math
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

PLANAR, GREY = (3, 2560, 1536), (2560, 1536)
# Each input's shape, dtype and limit, and how far a peer's output may be from ours.
APPS: dict[str, tuple[tuple[int, ...], str, int, float]] = {
    "blur": ((1920, 2560), "uint16", 1 << 14, 0),
    "unsharp": (PLANAR, "float32", 1, 1e-3),
    "harris": (PLANAR, "float32", 1, 1e-6),
    "hist": (PLANAR, "uint8", 256, 3),
    "stencil_chain": (GREY, "uint16", 1 << 16, 0),
    "local_laplacian": (PLANAR, "uint16", 1 << 16, 1000),
    "nl_means": (PLANAR, "float32", 1, 1e-3),
}
ROUNDS = 5
ROUND_SECONDS = 0.15


def noise(shape: tuple[int, ...], dtype: str, limit: int) -> "np.ndarray[Any, Any]":
    return (np.random.default_rng(0).random(shape) * limit).astype(dtype)


def check(app: str, peer: str, theirs: Any, ours: Any) -> None:
    # The peers' pyramids have other edges.
    inside = np.s_[..., 600:-600, 600:-600] if app == "local_laplacian" else np.s_[...]
    errors = np.abs(np.asarray(theirs)[inside].astype(np.float64) - np.asarray(ours)[inside])
    if not errors.max() <= APPS[app][3]:
        raise AssertionError(f"{app} in {peer} differs from ours by {errors.max()}")


def best_times(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Seconds: the best over alternating rounds of each round's median."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            # A thread pool that is still spinning would slow the next one down.
            time.sleep(0.03)
            times, end = list[float](), time.perf_counter() + ROUND_SECONDS
            while not times or time.perf_counter() < end:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            best[name] = min(best[name], statistics.median(times))
    return best


def print_table(rows: Iterable[tuple[str, dict[str, float]]]) -> None:
    """Each row has our time first. The others are shown over that too."""
    ratios: dict[str, list[float]] = {}
    for name, times in rows:
        (_, ours), *peers = times.items()
        cells = (f"  {peer} {time * 1e3:8.3f} ({time / ours:5.2f})" for peer, time in peers)
        print(f"{name:24} ours {ours * 1e3:8.3f} ms{''.join(cells)}", flush=True)
        for peer, time_taken in peers:
            ratios.setdefault(peer, []).append(time_taken / ours)
    for peer, each in ratios.items():
        print(
            f"{peer} over ours: {statistics.geometric_mean(each):.2f} in geometric mean, and {min(each):.2f} at least"
        )
