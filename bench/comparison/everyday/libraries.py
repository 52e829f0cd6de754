"""Where the peers that are written in Rust are kept, and which builds suit this CPU. Uses the standard library only."""

import os
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", BENCH.parent / "target")).resolve()
IS_PACKED = (BENCH / "tintype-apps").exists()
FOLDER = BENCH if IS_PACKED else TARGET / "peers"

AVX2 = "x86-64-v3"
AVX512_FLAGS = {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
# A packed folder has the plain Rust for each of these CPUs, in place of `native`. They need these flags.
PACKED_CPUS = {
    AVX2: {"avx2", "fma", "bmi2"},
    "x86-64-v4": AVX512_FLAGS,
    # Only for AMD does LLVM use 512 bits unasked.
    "znver4": AVX512_FLAGS | {"avx512_bf16", "avx512_vbmi2", "sse4a"},
}


def plain_cpus(is_held_to_avx2: bool) -> list[str]:
    if is_held_to_avx2:
        return [AVX2]
    if not IS_PACKED:
        return ["native"]
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [cpu for cpu, needed in PACKED_CPUS.items() if needed <= flags]


def plain(cpu: str, folder: Path = FOLDER) -> Path:
    return folder / f"libplain-{cpu}.so"


def fourier(folder: Path = FOLDER) -> Path:
    return folder / "libfourier.so"


def photo() -> Path:
    return (BENCH if IS_PACKED else BENCH.parent / "apps" / "photos") / "coffee.png"
