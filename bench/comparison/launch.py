"""Builds and installs what the comparison needs, then starts it. Uses the standard library only."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from .console import Request, parse_request, progress
from .everyday import libraries
from .everyday.jobs import JOBS, PLAIN
from .everyday.libraries import BENCH, TARGET

# Otherwise glibc hands large blocks back to the kernel, and each call of a pipeline faults them in again.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40), "MALLOC_TOP_PAD_": str(1 << 26)}

# With its default blocks and alignment, Halide's Vulkan allocator gives wrong outputs.
VULKAN_ALLOCATOR = {"HL_VK_ALLOC_CONFIG": "0:1:0:0:256"}

# Each library reads its switch as it is loaded. fast_image_resize has nothing wider than AVX2.
PEERS_AT_AVX2 = {
    "OPENCV_CPU_DISABLE": "AVX_VNNI,AVX512F,AVX512-COMMON,AVX512-SKX,AVX512-CLX",
    "OPENCV_IPP": "avx2",
    # The first is the name since NumPy 2.4. It ignores those that it does not know.
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR",
}

RUN_EVERYDAY = """#!/usr/bin/env python3
from comparison.launch import launch_packed

launch_packed()
"""


def launch() -> NoReturn:
    request = parse_request()  # A mistake in the arguments should not wait for a build.
    apps = os.environ.get("TINTYPE_APPS") or str(build_apps())
    if request.everyday:
        launch_everyday(request, apps)
    environment = {name: os.environ.get(name, value) for name, value in VULKAN_ALLOCATOR.items()}
    if request.pack:
        environment["TINTYPE_LIBRARY"] = os.environ.get("TINTYPE_LIBRARY") or str(build_runtime())
    start(os.environ.get("HALIDE_PYTHON") or str(install_halide()), "comparison", apps, environment)


def launch_everyday(request: Request, apps: str) -> NoReturn:
    needs_resizer = request.pack or "resize" in request.apps
    resizer = Path(os.environ.get("RESIZER_LIBRARY") or (build_resizer() if needs_resizer else ""))
    if request.pack:
        pack_everyday(request.pack, apps, resizer)
        sys.exit()
    if any(job.peer == PLAIN and job.app in request.apps for job in JOBS):
        build_plain(libraries.plain_cpus(request.avx2), libraries.FOLDER)
    if "fft" in request.apps:
        build_fourier(libraries.FOLDER)
    python = os.environ.get("OPENCV_PYTHON") or str(install("OpenCV", "requirements-everyday.txt"))
    start_everyday(python, request, apps, resizer)


def pack_everyday(folder: Path, apps: str, resizer: Path) -> None:
    """The program compiles the jobs where it runs, so a folder suits every CPU of its kind."""
    if any(folder.glob("*.json")) or any(folder.glob("*/*.json")):
        sys.exit(f"error: {folder} is packed for the standard apps; name another folder")
    try:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(BENCH / "comparison", folder / "comparison", dirs_exist_ok=True, ignore=ignore)
        shutil.copy(apps, folder / "tintype-apps")
        shutil.copy(resizer, folder / "libresizer.so")
        shutil.copy(libraries.photo(), folder)
        build_plain(list(libraries.PACKED_CPUS), folder.resolve())
        build_fourier(folder)
        (folder / "run").write_text(RUN_EVERYDAY)
        (folder / "run").chmod(0o755)
    except OSError as error:
        sys.exit(f"error: cannot pack {folder}: {error}")


def launch_packed() -> NoReturn:
    request = parse_request(["--everyday", *sys.argv[1:]])
    apps = os.environ.get("TINTYPE_APPS") or str(BENCH / "tintype-apps")
    start_everyday(sys.executable, request, apps, BENCH / "libresizer.so")


def start_everyday(python: str, request: Request, apps: str, resizer: Path) -> NoReturn:
    environment = {"RESIZER_LIBRARY": str(resizer.resolve())} | (PEERS_AT_AVX2 if request.avx2 else {})
    start(python, "comparison.everyday", apps, environment)


def start(python: str, module: str, apps: str, settings: dict[str, str]) -> NoReturn:
    environment = dict(os.environ) | settings | KEEP_FREED_MEMORY
    environment["TINTYPE_APPS"] = apps
    environment["TINTYPE_CACHE_PERSISTENT"] = "0"
    environment["PYTHONPATH"] = str(BENCH)
    # NumPy's idle threads would spin beside the ones being timed.
    environment["OPENBLAS_NUM_THREADS"] = "1"
    try:
        # glibc reads its settings only when a process starts.
        os.execvpe(python, [python, "-m", module, *sys.argv[1:]], environment)
    except OSError as error:
        sys.exit(f"error: cannot start {python}: {error.strerror}; check HALIDE_PYTHON or OPENCV_PYTHON")


def build_apps() -> Path:
    progress("building tintype-apps")
    command = ["cargo", "build", "--release", "--package", "tintype-apps", "--target-dir", str(TARGET)]
    run(command, "install Rust, or set TINTYPE_APPS to a built program")
    return TARGET / "release" / "tintype-apps"


def build_runtime() -> Path:
    command = ["cargo", "build", "--release", "--package", "tintype-runtime", "--target-dir", str(TARGET)]
    run(command, "install Rust, or set TINTYPE_LIBRARY to a built libtintype_runtime.a")
    return TARGET / "release" / "libtintype_runtime.a"


def build_resizer() -> Path:
    return build_crate("resizer", [], "install Rust, or set RESIZER_LIBRARY to a built libresizer.so")


def build_fourier(folder: Path) -> None:
    """rustfft has nothing wider than AVX2, so one build suits every CPU."""
    flags = f'target.x86_64-unknown-linux-gnu.rustflags=["-Ctarget-cpu={libraries.AVX2}"]'
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(build_crate("fourier", ["--config", flags], "install Rust"), libraries.fourier(folder))


def build_crate(name: str, options: list[str], remedy: str) -> Path:
    manifest, folder = str(BENCH / name / "Cargo.toml"), TARGET / name
    command = ["cargo", "build", "--release", "--locked", "--manifest-path", manifest, "--target-dir", str(folder)]
    run(command + options, remedy)
    return folder / "release" / f"lib{name}.so"


def build_plain(cpus: list[str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    command = ["rustc", "--edition=2024", "--crate-type=cdylib", "-Copt-level=3", "-Cstrip=symbols", "bench/plain.rs"]
    for cpu in cpus:
        run([*command, f"-Ctarget-cpu={cpu}", "-o", str(libraries.plain(cpu, folder))], "install Rust")


def install_halide() -> Path:
    return install("Halide", "requirements.txt")


def install(peer: str, file: str) -> Path:
    venv, requirements = TARGET / f"{peer.lower()}-venv", BENCH / file
    python, installed = venv / "bin" / "python", venv / "installed.txt"
    if not (python.exists() and installed.exists() and installed.read_text() == requirements.read_text()):
        progress(f"installing {peer} into {venv}")
        run([sys.executable, "-m", "venv", "--clear", str(venv)], "install python3-venv")
        run([str(python), "-m", "pip", "install", "--quiet", "-r", str(requirements)], "check that pip can reach PyPI")
        installed.write_text(requirements.read_text())
    return python


def run(command: list[str], remedy: str) -> None:
    try:
        subprocess.run(command, cwd=BENCH.parent, stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: `{' '.join(command)}` failed ({error}); {remedy}")
