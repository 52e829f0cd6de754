"""Functions that are traced, compiled and called on arrays."""

import collections
import functools
import inspect
import operator
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, overload

from . import _core, _labelled, _libraries, _source
from ._text import ProgressLine, Text

Scheduler: TypeAlias = Callable[[_core.Schedule], object] | str | os.PathLike[str]

_MEMORY = "256 MiB"

# By token, which is the same in each process that a pipeline is sent to.
live: "weakref.WeakValueDictionary[str, Pipeline]" = weakref.WeakValueDictionary()
# Keeps the last to be unpickled alive, so that a worker compiles once and not for each task.
_restored: "collections.deque[Pipeline]" = collections.deque(maxlen=64)


class _Parameter(NamedTuple):
    name: str
    default: tuple[object, ...]
    is_keyword_only: bool
    is_static: bool


class Pipeline:
    """A function under `jit`. Threads may share it, and it can be pickled if the function can.

    Calling it runs it. The methods that look into it take the arguments of such a call.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        static: str | Iterable[str] = (),
        fast_math: bool = False,
        target: str = "host",
        schedule: Scheduler | None = None,
        memory: int | str = _MEMORY,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.static = (static,) if isinstance(static, str) else tuple(static)
        self.fast_math = bool(fast_math)
        self.target = target
        self.memory = memory
        is_path = isinstance(schedule, str | os.PathLike)
        self.schedule = operator.methodcaller("load", schedule) if is_path else schedule
        code = getattr(function, "__code__", None)
        self._location = (code.co_filename, code.co_firstlineno) if code else _source.site()[:2]
        self._name = _source.own_name(function) or "pipeline"
        self._token = os.urandom(16).hex()
        self._dispatcher = _core.Dispatcher(self._name, self._parameters(), target)
        self._call = self._dispatcher.call
        live[self._token] = self

    def _parameters(self) -> list[_Parameter]:
        parameters = inspect.signature(self.function).parameters
        for each in parameters.values():
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise TypeError(f"`{self._name}` takes `{each}`, but a pipeline's arguments are named; list each one")
        if "out" in parameters:
            raise TypeError(f"`{self._name}` has a parameter `out`, which a call uses for its outputs; rename it")
        for name in set(self.static) - set(parameters):
            raise TypeError(f"`{name}` is to be static, but `{self._name}` has no such parameter")
        return [
            _Parameter(
                name,
                () if each.default is each.empty else (each.default,),
                each.kind == each.KEYWORD_ONLY,
                name in self.static,
            )
            for name, each in parameters.items()
        ]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs it, and returns arrays of the kind that it was given, or fills and returns `out=`.

        For Dask or Zarr arrays it returns lazy Dask arrays, unless `out=` is a Zarr array or a new path.
        """
        if "torch" in sys.modules and _is_torch_recording(sys.modules["torch"]):
            from . import _torch

            return _torch.call_as_operator(self, args, kwargs)
        try:
            return self._call(self, args, kwargs)
        except _libraries.NotInMemoryError as error:
            # It may be about an array that the function itself uses.
            if not any(each is error.array for each in _flattened((*args, *kwargs.values()))):
                raise
        if any(map(_labelled.is_labelled, _flattened((*args, *kwargs.values())))):
            return _labelled.call(self, args, kwargs)
        from . import _chunked

        return _chunked.call(self, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method, it gets its object as a static argument, so that must be immutable."""
        return self if instance is None else functools.partial(self, instance)

    def __repr__(self) -> str:
        return f"<pipeline {self._name}{inspect.signature(self.function)}>"

    def __reduce__(self) -> tuple[Callable[..., "Pipeline"], tuple[object, ...]]:
        # Pickle finds a function by its name, which the decorator has given to the pipeline.
        function: Any = self.function
        path = getattr(function, "__qualname__", "").split(".")
        named = functools.reduce(lambda owner, part: getattr(owner, part, None), path, inspect.getmodule(function))
        if isinstance(named, Pipeline) and named.function is function:
            function.__qualname__ += ".function"
        return _restore, (self._token, function, self._options())

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("static", "fast_math", "target", "schedule", "memory")}

    def replace(self, **options: Any) -> "Pipeline":
        """The same function with other options of `jit`, such as a `schedule` or a `target`."""
        return Pipeline(self.function, **(self._options() | options))

    def loop_nest(self, /, *args: Any, **kwargs: Any) -> Text:
        """Where each stage is computed for this call, the time that is expected of it, and the loops."""
        return Text(self._dispatcher.loop_nest((self, args, kwargs)))

    def c_source(self, /, *args: Any, **kwargs: Any) -> Text:
        """The pipeline as one C function, scheduled for this call. Its buffers have their axes in reverse order."""
        return Text(self.emit("c_source", *args, **kwargs).decode())

    def emit(self, artifact: str, /, *args: Any, **kwargs: Any) -> bytes:
        """Any file that a generator writes, such as "c_header", "c_runtime", "object", "assembly" or "device_code"."""
        return self._dispatcher.emit((self, args, kwargs), artifact)

    def profile(self, /, *args: Any, **kwargs: Any) -> Text:
        """Repeats this call for a moment, and gives the time, memory and recomputation of each stage."""
        text, page = self._dispatcher.profile((self, args, kwargs))
        profile = Text(text)
        profile.page = page
        return profile

    def save_schedule(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes the schedule for this call to a file, whose path can then be given as `schedule`."""
        self._dispatcher.save_schedule((self, args, kwargs), path)

    def tune(self, seconds: float, /, *args: Any, **kwargs: Any) -> "Pipeline":
        """Spends about this long timing other schedules for this call, with its progress on standard error.

        Returns a pipeline with the best schedule, which needs these dtypes and channels. This one also uses it for such
        calls from now on, in any process, unless the disk cache is off. Ctrl-C stops the search.
        """
        with ProgressLine(f"tuning {self._name}") as line:
            found = self._dispatcher.tune((self, args, kwargs), seconds, line.show)
        return self.replace(schedule=operator.methodcaller("loads", found))


def _flattened(values: Iterable[object]) -> list[object]:
    return [each for value in values for each in (value if isinstance(value, tuple | list) else [value])]


def _is_torch_recording(torch: Any) -> bool:
    """Whether PyTorch is compiling, exporting or tracing, so that work outside an operator would be lost."""
    return bool(torch.compiler.is_dynamo_compiling() or torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())


def _restore(token: str, function: Callable[..., object], options: dict[str, Any]) -> Pipeline:
    pipeline = live.get(token)
    if pipeline is None:
        pipeline = live[token] = Pipeline(function, **options)
        pipeline._token = token
        _restored.append(pipeline)
    return pipeline


@overload
def jit(
    function: Callable[..., object],
    *,
    static: str | Iterable[str] = (),
    fast_math: bool = False,
    target: str = "host",
    schedule: Scheduler | None = None,
    memory: int | str = _MEMORY,
) -> Pipeline: ...
@overload
def jit(
    *,
    static: str | Iterable[str] = (),
    fast_math: bool = False,
    target: str = "host",
    schedule: Scheduler | None = None,
    memory: int | str = _MEMORY,
) -> Callable[[Callable[..., object]], Pipeline]: ...
def jit(
    function: Callable[..., object] | None = None,
    *,
    static: str | Iterable[str] = (),
    fast_math: bool = False,
    target: str = "host",
    schedule: Scheduler | None = None,
    memory: int | str = _MEMORY,
) -> Pipeline | Callable[[Callable[..., object]], Pipeline]:
    """Makes a pipeline of a function that returns stages.

    The function runs once for each set of dtypes, ranks and static values, with a `Stage` for each array and an `Expr`
    for each number. Sizes are symbolic, so a new shape needs no new trace. Whatever else it reads is fixed then.

    Args:
        function: It returns a stage that has a shape, an expression, or a tuple of those.
        static: The numbers that it gets as they are, for `if` and `range`. Bools, strings, tuples and other immutable
            values are always static.
        fast_math: Lets float operations be fused and reordered, so that results may differ in their last bits.
        target: Where calls on the host's arrays run, such as "host", "host-vulkan" or "host-cuda". CUDA arrays stay
            where they are.
        schedule: A function that writes into a `Schedule`, or the path of a saved one. The default is automatic.
        memory: For Dask and Zarr arrays, the most bytes that one task may take, such as "200 MB".
    """
    make = functools.partial(
        Pipeline, static=static, fast_math=fast_math, target=target, schedule=schedule, memory=memory
    )
    return make if function is None else make(function)
