"""Time a built `rows` benchmark beside PyTorch on CUDA, in alternating rounds: beside_torch.py PROGRAM [SIZE]."""

import math
import subprocess
import sys
import time
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]

ROUNDS = 3
QUEUED_CALLS = 20


def queued_ms(call: Callable[[], object]) -> float:
    """A call's share of several with one wait, which is how `rows` times its own."""
    start = time.perf_counter()
    for _ in range(QUEUED_CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / QUEUED_CALLS * 1e3


def main(program: str, size: str = "4096") -> None:
    matrix = torch.rand(int(size), int(size), device="cuda")
    peers = {"cumsum": lambda: torch.cumsum(matrix, 1), "softmax": lambda: torch.softmax(matrix, 1)}
    ours: dict[str, float] = {}
    theirs = dict.fromkeys(peers, math.inf)
    for _ in range(ROUNDS):
        for line in subprocess.check_output([program, "host-cuda", "--size", size], text=True).splitlines():
            name, ms = line.split()
            ours[name] = min(ours.get(name, math.inf), float(ms))
        for name, call in peers.items():
            theirs[name] = min(theirs[name], *(queued_ms(call) for _ in range(6)))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name, time_ms in ours.items():
        peer_ms = theirs[name.partition("/")[0]]
        print(f"{name:16} {time_ms:.4f} ms, PyTorch {peer_ms:.4f} ms, ratio {time_ms / peer_ms:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
