"""Which values a trace may be kept for. One that can change could no longer be told from the one that was traced."""

import dataclasses
import enum
import functools
import types

import numpy as np

from ._language import Combiner
from ._pipeline import Pipeline

# These are known by their identity, and what they read is fixed by the trace, as globals are.
_CODE = (type, enum.Enum, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, np.ufunc, Pipeline, Combiner)


def check(name: str, value: object) -> None:
    """Raises unless the argument `name` cannot change."""
    for part in _parts(value):
        check(name, part)
    if _can_change(value):
        raise TypeError(
            f"`{name}` is or holds a value of type {type(value).__name__}, which could change once traced; pass each "
            "array and number by itself, and anything else as an immutable value, such as a tuple or a frozen dataclass"
        )


def _parts(value: object) -> list[object]:
    if isinstance(value, tuple | frozenset):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return []


def _can_change(value: object) -> bool:
    if value is None or isinstance(value, (*_CODE, functools.partial, np.generic, type(np.where))):
        return False
    if parameters := getattr(value, "__dataclass_params__", None):
        return not parameters.frozen
    # By Python's rule, a class that hashes its value never changes that. A tensor hashes its identity.
    hash_function: object = type(value).__hash__
    return hash_function is None or hash_function is object.__hash__ or hasattr(value, "__dlpack__")
