"""Calls on xarray's arrays: the pipeline gets their data, and its results get their labels."""

import itertools
import sys
from collections.abc import Callable
from typing import Any


def is_labelled(value: object) -> bool:
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def call(pipeline: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    out = kwargs.get("out")
    if any(map(is_labelled, out if isinstance(out, tuple | list) else [out])):
        raise TypeError("`out` cannot be a DataArray; pass its `data`, or use the result")
    labelled = [each for each in (*args, *kwargs.values()) if is_labelled(each)]
    for first, second in itertools.combinations(labelled, 2):
        if [name for name in first.dims if name in second.dims] != [name for name in second.dims if name in first.dims]:
            raise ValueError(
                f"two arrays have the dims {first.dims} and {second.dims}, but a pipeline goes by position; "
                "`transpose` one of them"
            )

    def data(value: Any) -> Any:
        return value.data if is_labelled(value) else value

    results = pipeline(*map(data, args), **{name: data(value) for name, value in kwargs.items()})
    if out is not None:
        return results
    like = labelled[0]
    return tuple(_label(each, like) for each in results) if isinstance(results, tuple) else _label(results, like)


def _label(result: Any, like: Any) -> Any:
    """A result with as many axes keeps their names, and the coordinates of those whose size is the same."""
    if result.ndim != like.ndim:
        return result
    kept = {name for name, size in zip(like.dims, result.shape, strict=True) if size == like.sizes[name]}
    coords = {name: values for name, values in like.coords.items() if kept.issuperset(values.dims)}
    return sys.modules["xarray"].DataArray(result, coords, like.dims, attrs=like.attrs).rename(like.name)
