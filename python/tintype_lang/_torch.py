"""PyTorch's tensors, and the operator that stands for a call inside `torch.compile`."""

import dataclasses
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ._libraries import Library
from ._pipeline import Pipeline, live

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64".split()  # noqa: SIM905
_TORCH_DTYPES = {np.dtype(name): getattr(torch, name) for name in _NAMES}
_NUMPY_DTYPES = {value: key for key, value in _TORCH_DTYPES.items()}
_HAS_EXCHANGE_API = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")


class _Torch(Library):
    def export(self, array: Any) -> object:
        if array.requires_grad:
            _refuse_gradients()
            array = array.detach()
        if array.is_neg():
            array = array.resolve_neg()
        # It can be shrunk or freed under its tensors.
        storage = array.untyped_storage()
        return array if _HAS_EXCHANGE_API else _capsule(array), storage.data_ptr() + storage.nbytes(), storage

    def export_out(self, array: Any) -> object:
        if array.is_neg():
            raise ValueError("`out` is a negated view; pass an ordinary tensor")
        exported = self.export(array)
        # Autograd then notices if it had saved the old values.
        torch.autograd.graph.increment_version(array)
        return exported

    def wrap(self, result: "np.ndarray[Any, Any]", like: Any) -> object:
        return torch.from_numpy(result)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: "np.dtype[Any]") -> tuple[object, object]:
        array = like.new_empty(shape, dtype=_TORCH_DTYPES[dtype])
        return array, array if _HAS_EXCHANGE_API else _capsule(array)

    def allocate_alike(self, like: Any) -> tuple[object, object]:
        array = torch.empty_like(like)
        return array, array if _HAS_EXCHANGE_API else _capsule(array)

    def stream(self, array: Any) -> tuple[int | None, object]:
        return torch.cuda.current_stream(array.device).cuda_stream, None


LIBRARY = _Torch()


def _capsule(tensor: Any) -> object:
    # The work goes to the current stream, so there is nothing to wait for.
    return tensor.__dlpack__(stream=-1 if tensor.is_cuda else None)


def _refuse_gradients() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "a tensor requires gradients, which a pipeline does not give; pass `tensor.detach()`, or call it under "
            "`torch.no_grad()`"
        )


@dataclasses.dataclass(frozen=True)
class _Slot:
    """Stands for an argument that the operator gets in one of its lists."""

    group: int
    position: int


@dataclasses.dataclass(frozen=True)
class _Template:
    """A call, without its tensors and numbers."""

    pipeline: Pipeline
    args: tuple[object, ...]
    kwargs: dict[str, object]

    def request(self, *groups: Sequence[object]) -> tuple[Pipeline, tuple[object, ...], dict[str, object]]:
        def fill(value: object) -> object:
            return groups[value.group][value.position] if isinstance(value, _Slot) else value

        return self.pipeline, tuple(map(fill, self.args)), {name: fill(value) for name, value in self.kwargs.items()}


# Compiled graphs refer to these by their keys, and may last as long as the process.
_templates: dict[str, _Template] = {}


def _run(key: str, tensors: list[torch.Tensor], ints: list[int], floats: list[float]) -> list[torch.Tensor]:
    template = _templates[key]
    results = template.pipeline._call(*template.request([each.detach() for each in tensors], ints, floats))
    return list(results) if isinstance(results, tuple) else [results]


def _describe(key: str, tensors: list[torch.Tensor], numbers: Sequence[Sequence[Any]], is_exact: bool) -> Any:
    """Asks about arrays that have the tensors' dtypes and ranks, and no memory."""

    def stand_in(tensor: torch.Tensor) -> object:
        if tensor.dtype not in _NUMPY_DTYPES:
            raise TypeError(f"a tensor has the dtype {tensor.dtype}; convert it to bool, an integer or an IEEE float")
        shape = [int(size) if is_exact else 1 for size in tensor.shape]
        return np.broadcast_to(np.empty((), _NUMPY_DTYPES[tensor.dtype]), shape)

    # Turning a symbolic number into an int has the graph recompiled for each value.
    ints, floats = [int(each) if is_exact else 1 for each in numbers[0]], [float(each) for each in numbers[1]]
    template = _templates[key]
    return template.pipeline._dispatcher.describe(
        template.request(list(map(stand_in, tensors)), ints, floats), is_exact
    )


def _fake(key: str, tensors: list[torch.Tensor], ints: list[int], floats: list[float]) -> list[torch.Tensor]:
    _, outputs = _describe(key, tensors, (ints, floats), False)
    if any(size is None for _, shape in outputs for size in shape):
        _, outputs = _describe(key, tensors, (ints, floats), True)

    def size_of(size: int | tuple[int, int]) -> int:
        return tensors[size[0]].shape[size[1]] if isinstance(size, tuple) else size

    return [tensors[0].new_empty(list(map(size_of, shape)), dtype=_TORCH_DTYPES[dtype]) for dtype, shape in outputs]


_operators = torch.library.Library("tintype", "DEF")
_operators.define("call(str key, Tensor[] tensors, SymInt[] ints, float[] floats) -> Tensor[]")
_operators.impl("call", _run, "CompositeExplicitAutograd")
torch.library.register_fake("tintype::call", _fake, lib=_operators)


def operands(pipeline: Pipeline, args: Sequence[object], kwargs: dict[str, object]) -> tuple[Any, ...]:
    """The arguments of `torch.ops.tintype.call` for a call of the pipeline."""
    bound = inspect.signature(pipeline.function).bind(*args, **kwargs)
    groups: tuple[list[object], ...] = ([], [], [])

    def take(name: str, value: Any) -> object:
        if name in pipeline.static:
            return (
                int(value)
                if isinstance(value, torch.SymInt)
                else float(value)
                if isinstance(value, torch.SymFloat)
                else value
            )
        kinds = (torch.Tensor, int | torch.SymInt, float | torch.SymFloat)
        if isinstance(value, list | bytes | np.ndarray):
            raise TypeError(f"under `torch.compile`, `{name}` must be a tensor; convert it outside the call")
        # Beyond int32 it has another dtype, so the graph is for that value.
        if isinstance(value, int | torch.SymInt) and not -(2**31) <= value < 2**31:
            return int(value)
        group = next((group for group, kind in enumerate(kinds) if isinstance(value, kind)), None)
        if group is None or isinstance(value, bool):
            return value
        groups[group].append(float(value) if group == 2 else value)
        return _Slot(group, len(groups[group]) - 1)

    bound.arguments = {name: take(name, value) for name, value in bound.arguments.items()}
    template = _Template(pipeline, bound.args, bound.kwargs)
    key = f"{pipeline._name} {pipeline._token} {template.args} {template.kwargs}"
    # Static values that print alike may still differ.
    while _templates.setdefault(key, template) != template:
        key += "'"
    return (key, *groups)


def record_call(token: str, *args: object, **kwargs: object) -> Any:
    key, tensors, ints, floats = operands(live[token], args, kwargs)
    if any(each.requires_grad for each in tensors):
        _refuse_gradients()
    results = torch.ops.tintype.call(key, tensors, ints, floats)
    returns_tuple, _ = _describe(key, tensors, (ints, floats), False)
    return tuple(results) if returns_tuple else results[0]


def call_as_operator(pipeline: Pipeline, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
    """A call that PyTorch can see. With `out`, it makes a result and copies that."""
    if not any(isinstance(each, torch.Tensor) for each in (*args, *kwargs.values())):
        return pipeline._call(pipeline, args, kwargs)
    from . import _dynamo

    out = kwargs.get("out")
    results = _dynamo.record(pipeline._token, *args, **{name: each for name, each in kwargs.items() if name != "out"})
    if out is None:
        return results
    targets = out if isinstance(out, tuple | list) else (out,)
    for target, result in zip(targets, results if isinstance(results, tuple) else (results,), strict=True):
        if (target.dtype, target.shape) != (result.dtype, result.shape):
            raise ValueError("`out` does not have the result's dtype and shape")
        target.copy_(result)
    return out
