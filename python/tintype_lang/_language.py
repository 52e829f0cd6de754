"""Stages, boundary conditions, domains and loops. These work only while a pipeline is traced."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np

from . import _core, _source
from ._core import Domain, Expr, Stage

Value: TypeAlias = "Expr | float | np.number[Any] | np.bool_"
Values: TypeAlias = "Value | tuple[Value, ...]"
Size: TypeAlias = "Expr | int | np.integer[Any]"
Shape: TypeAlias = "Size | Sequence[Size]"
DType: TypeAlias = "np.typing.DTypeLike | tuple[np.typing.DTypeLike, ...]"
Definition: TypeAlias = Callable[..., Values]


def _ndim(shape: Shape) -> int:
    return len(shape) if isinstance(shape, Sequence) else 1


@overload
def func(
    definition: Definition,
    *,
    shape: "Shape | None" = None,
    dtype: "DType | None" = None,
    ndim: int | None = None,
    name: str | None = None,
) -> Stage: ...
@overload
def func(
    *, shape: "Shape | None" = None, dtype: "DType | None" = None, ndim: int | None = None, name: str | None = None
) -> Callable[[Definition], Stage]: ...
def func(
    definition: Definition | None = None,
    *,
    shape: "Shape | None" = None,
    dtype: "DType | None" = None,
    ndim: int | None = None,
    name: str | None = None,
) -> Stage | Callable[[Definition], Stage]:
    """A stage: a value, or a tuple of them, at every point of an infinite grid. It also works as a decorator.

    Args:
        definition: Takes one index for each axis, and is called once, now.
        shape: The part of the grid that is returned, or that a boundary condition extends. Other stages need none.
        dtype: What the value is converted to, or a tuple with one for each value.
        ndim: The number of axes, if the definition takes `*args` and there is no shape.
        name: For messages and schedules. The default is that of the variable, or of the definition.
    """
    if definition is None:
        return functools.partial(func, shape=shape, dtype=dtype, ndim=ndim, name=name)
    if not callable(definition):
        raise TypeError("`func` takes a function of the indices; write `lambda y, x: ...`")
    axes = _source.index_names(definition, ndim if shape is None else _ndim(shape))
    return _core.func(definition, axes, shape, dtype, name or _source.own_name(definition))


def full(shape: Shape, value: Values, dtype: "DType | None" = None, *, name: str | None = None) -> Stage:
    """A stage with one value or tuple everywhere, for updates to start from."""
    return _core.filled(shape, value, dtype, name)


def zeros(shape: Shape, dtype: DType = float, *, name: str | None = None) -> Stage:
    """A stage of zeros, for updates to start from. With a tuple of dtypes, it holds tuples."""
    return _core.filled(shape, 0, dtype, name)


def empty(shape: Shape, dtype: DType = float, *, name: str | None = None) -> Stage:
    """A stage that only its updates write, which saves a pass.

    If it is returned, its other points keep what `out` held, or are arbitrary as in `np.empty`. Otherwise they are 0.
    """
    return _core.filled(shape, None, dtype, name)


def table(
    values: "np.typing.ArrayLike", dtype: "np.typing.DTypeLike | None" = None, *, name: str | None = None
) -> Stage:
    """Constants, up to 16 MiB, that are compiled into the pipeline and can be indexed by expressions."""
    array = np.asarray(values, dtype)
    stored = array.view(np.uint8) != 0 if array.dtype == bool else array.astype(array.dtype.newbyteorder("<"))
    return _core.table(stored.tobytes(), array.shape, array.dtype, name)


def repeat_edge(array: Stage) -> Stage:
    """The array, with its edges repeated outwards: `a a | a b c | c c`, as `np.pad` has it for "edge"."""
    return _core.extend(array, "repeat_edge", None)


def repeat_image(array: Stage) -> Stage:
    """The array, tiled: `b c | a b c | a b`, as `np.pad` has it for "wrap"."""
    return _core.extend(array, "repeat_image", None)


def mirror_image(array: Stage) -> Stage:
    """The array, mirrored with its edges: `b a | a b c | c b`, as `np.pad` has it for "symmetric"."""
    return _core.extend(array, "mirror_image", None)


def mirror_interior(array: Stage) -> Stage:
    """The array, mirrored about its edges: `c b | a b c | b a`, as `np.pad` has it for "reflect"."""
    return _core.extend(array, "mirror_interior", None)


def constant_exterior(array: Stage, value: Values = 0) -> Stage:
    """The array, with `value` all around it."""
    return _core.extend(array, "constant_exterior", value)


def domain(*axes: "Size | range | Domain | tuple[Size, ...]", name: str | None = None) -> Domain:
    """A box of points to reduce or update over. Each axis is a size, a `range` or a `span`; one tuple is a shape."""
    is_shape = len(axes) == 1 and isinstance(axes[0], tuple)
    return _core.domain(axes[0] if is_shape else axes, name)


def span(start: Size, stop: Size, *, name: str | None = None) -> Domain:
    """A domain of one axis, like `range(start, stop)`, whose ends may depend on shapes and parameters."""
    return _core.span(start, stop, name)


@dataclasses.dataclass(frozen=True)
class Combiner:
    """An associative way to make one value or tuple of two, for `Domain.reduce`, or to call in an update or a scan.

    Attributes:
        combine: Takes the earlier value and the later one, and may use only those, constants and parameters.
        identity: Changes nothing that it is combined with.
        commutative: Whether the operands can trade places, which vectors and atomic updates need.
        trusted: Whether the automatic schedule may regroup it, on your word. One with floats needs `fast_math` instead.
    """

    combine: Callable[[Any, Any], Values]
    identity: Values
    commutative: bool = False
    trusted: bool = False

    @property
    def name(self) -> str:
        """What messages call it."""
        return _source.own_name(self.combine) or "combine"

    def __call__(self, earlier: Values, later: Values) -> Any:
        """The two, combined."""
        return _core.combine(self, earlier, later)


def recursive(
    step: Definition,
    base: "Definition | Values",
    *,
    shape: Shape,
    dtype: "DType | None" = None,
    name: str | None = None,
) -> Stage:
    """A stage that may read itself, as in dynamic programming.

    Args:
        step: Takes the stage and the indices, and gives the value inside `shape`. With the axes in some order, each
            upwards or downwards, every read of the stage must lie before the point itself.
        base: The value outside `shape`, or a function of the indices that gives it.
        shape: The box in which `step` applies.
        dtype: What the stage holds. The default is that of `base`.
        name: As for `func`.
    """
    axes = _source.index_names(step, _ndim(shape), skipped=1)
    if len(axes) != _ndim(shape):
        raise ValueError(
            f"the step takes {len(axes)} indices after the stage; take one for each of {_ndim(shape)} axes"
        )
    return _core.recursive(step, base, axes, shape, dtype, name or _source.own_name(step))


def while_loop(condition: Callable[..., Value], step: Definition, start: Values, *, limit: Size) -> Any:
    """A loop at each point, which gives the last state.

    From `start`, the state is replaced by `step(*state)` while `condition(*state)` holds, at most `limit` times.
    """
    return _core.while_loop(condition, step, start, limit)


def repeat(
    step: Callable[..., Stage], start: Stage, count: Size, *, until_stable: bool = False, name: str | None = None
) -> Stage:
    """The array `start` after `count` steps, in two buffers that take turns.

    Args:
        step: Takes the array, and perhaps the step's number from 0, and returns the stage that replaces it.
        start: It must have a shape.
        count: It may depend on shapes and parameters.
        until_stable: Whether to end early, after a step that changes nothing. The step then gets no number.
        name: As for `func`.
    """
    is_numbered = len(_source.required_parameters(step)[0]) == 2
    return _core.repeat(step, start, count, is_numbered, until_stable, name)


def require(condition: Value, message: str) -> None:
    """Has a call raise ValueError, before it writes anything, unless this condition on shapes and parameters holds."""
    _core.require(condition, message)


def checked(value: Value, condition: Value, message: str, *shown: Value) -> Expr:
    """`value`, but the call stops with ValueError, which gives `message` and `shown`, where `condition` is false."""
    return _core.checked(value, condition, message, shown)


def printed(value: Value, label: str, *shown: Value, when: Value = True) -> Expr:
    """`value`, after a line on standard error with `label`, `shown` and itself, at each point where it is computed."""
    return _core.printed(value, when, label, shown)


def random(seed: Size, *indices: Size) -> Expr:
    """A uniform float32 in [0, 1), which is a hash of the arguments. It is not for cryptography."""
    return _core.random(seed, indices, True)


def random_bits(seed: Size, *indices: Size) -> Expr:
    """As `random`, but a uniform uint32."""
    return _core.random(seed, indices, False)
