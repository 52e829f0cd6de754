"""Halide's side: compiles an exported module in this process, and times it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from .console import progress
from .data import Array, aligned_zeros
from .ours import Scalar
from .timing import LEAST_SECONDS, once_ms

# What each of tintype's features stands for.
FEATURES = {
    "avx2": "sse41-avx-avx2-fma-f16c",
    "avx512": "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake",
    "avx512_vbmi": "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake-avx512_cannonlake",
    "cuda": "cuda-cuda_capability_80",
    "vulkan": "vulkan-vk_int8-vk_int16-vk_int64-vk_v13",
}
X86_LEVELS = {"sse41", "avx", "avx2", "avx512", "avx512_skylake", "avx512_vbmi"}


@functools.cache
def translate(spelling: str) -> hl.Target:
    """Halide's version of a target."""
    words = [word for word in spelling.split("-") if not word.startswith(("sm_", "opencl_binary"))]
    if words[0] == "host" and X86_LEVELS.intersection(words):
        words[0] = "x86-64-linux"
    return hl.Target("-".join(FEATURES.get(word, word) for word in words))


@functools.cache
def load(autoscheduler: str) -> None:
    hl.load_plugin(str(next(Path(hl.install_dir()).glob(f"lib*/libautoschedule_{autoscheduler.lower()}.so"))))


@functools.cache
def start(spelling: str) -> hl.Target:
    """The same, with LLVM started and the shared runtime compiled, so that neither is timed."""
    target = translate(spelling)
    ramp, x, block, thread = hl.Func(), hl.Var(), hl.Var(), hl.Var()
    ramp[x] = x
    if target.has_gpu_feature():
        ramp.gpu_tile(x, block, thread, 8)
    # Strict floats make another target, which should not pay for a first use either.
    for variant in (target, target.with_feature(hl.TargetFeature.StrictFloat)):
        ramp.realize([8], variant)
    return target


class Peer:
    """One app in Halide, with its buffers."""

    def __init__(
        self, module: dict[str, Any], machine: hl.Target, inputs: list[Array], scalars: list[Scalar], like: Array
    ) -> None:
        self.module = module
        self.target = module["target"](machine)
        self.tail = hl.TailStrategy.Auto
        self.result = aligned_zeros(like.shape, like.dtype)
        self.output = hl.Buffer(self.result)
        self.inputs = [hl.Buffer(array) for array in inputs]
        self.scalars = [np.dtype(scalar["dtype"]).type(scalar["value"]).item() for scalar in scalars]

    def copy_inputs_to_device(self) -> None:
        for buffer in self.inputs:
            buffer.set_host_dirty()
            buffer.copy_to_device(self.target)

    def with_exported_schedule(self) -> Callable[[], None]:
        try:
            run = self.compile(*self.scheduled())
            run()
        except hl.HalideError as error:
            progress(f"  Halide's default tails fail, so they are guarded: {str(error).strip()}")
            self.tail = hl.TailStrategy.GuardWithIf
            run = self.compile(*self.scheduled())
        return run

    def with_autoscheduler(self, name: str, threads: int) -> Callable[[], None]:
        return self.compile(*self.autoscheduled(name, threads))

    def autoscheduled(self, name: str, threads: int) -> tuple[hl.Pipeline, list[Any]]:
        load(name)
        algorithm = self.module["define"]()
        for parameter, value in zip(algorithm.arguments, [*self.inputs, *self.scalars], strict=True):
            if isinstance(value, hl.Buffer):
                parameter.set_estimates(region(value))
            else:
                parameter.set_estimate(value)
        algorithm.outputs[0].set_estimates(region(self.output))
        pipeline = algorithm.pipeline()
        # On a GPU, the autoscheduler's own figure for parallelism stands.
        settings = (
            {"experimental_gpu_schedule": "1"} if self.target.has_gpu_feature() else {"parallelism": str(threads)}
        )
        pipeline.apply_autoscheduler(self.target, hl.AutoschedulerParams(name, settings))
        return pipeline, algorithm.arguments

    def output_of(self, run: Callable[[], None]) -> Array:
        """What one call writes, over values that no earlier call left."""
        self.output.copy_to_host()
        self.result.view(np.uint8).fill(0xFF)
        self.output.set_host_dirty()
        run()
        self.output.copy_to_host()
        return self.result

    def compile_ms(self) -> float:
        # A pipeline keeps its code, so each compile needs a new one.
        times: list[float] = []
        while not times or sum(times) < LEAST_SECONDS * 1e3:
            times.append(once_ms(functools.partial(self.compile, *self.scheduled())))
        return min(times)

    def scheduled(self) -> tuple[hl.Pipeline, list[Any]]:
        algorithm = self.module["schedule"](self.tail)
        return algorithm.pipeline(), algorithm.arguments

    def compile(self, pipeline: hl.Pipeline, parameters: list[Any]) -> Callable[[], None]:
        values, output, target = [*self.inputs, *self.scalars], self.output, self.target
        if not target.has_gpu_feature():
            compiled = pipeline.compile_to_callable(parameters, target)
            return lambda: compiled(*values, output)

        # From Python, a callable copies its output back to the host in every call, and `realize` does not.
        for parameter, value in zip(parameters, values, strict=True):
            parameter.set(value)
        pipeline.compile_jit(target)

        def run() -> None:
            pipeline.realize(output, target)
            output.device_sync()

        return run


def region(buffer: hl.Buffer) -> list[hl.Range]:
    return [hl.Range(0, buffer.dim(d).extent()) for d in range(buffer.dimensions())]
