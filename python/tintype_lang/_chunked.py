"""Calls on Dask and Zarr arrays, which are lazy unless they have an `out`."""

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _libraries

try:
    import dask.array as da
    from dask.utils import parse_bytes

    from . import _zarr
    from ._dask import Blank, Image, Job, Tiling, outputs_of, request
except ModuleNotFoundError as error:
    raise ImportError("a call in chunks needs Dask; install `tintype-lang[dask]`") from error

if TYPE_CHECKING:
    from ._pipeline import Pipeline


def call(pipeline: "Pipeline", args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
    kwargs = dict(kwargs)
    out = kwargs.pop("out", None)
    bound = inspect.signature(pipeline.function).bind(*args, **kwargs)
    bound.apply_defaults()
    inputs = {
        name: _image(name, value)
        for name, value in bound.arguments.items()
        if name not in pipeline.static and _libraries.by_type[type(value)] is not None
    }
    arguments = bound.arguments | {name: Blank(it.array.shape, it.array.dtype) for name, it in inputs.items()}
    returns_tuple, described = pipeline._dispatcher.describe(request(pipeline, arguments), True)
    destinations = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
    if out is not None:
        _zarr.check_destinations(destinations, described, {name: image.array for name, image in inputs.items()})

    tiling = Tiling(
        chunks=[_zarr.chunks_of(image.array) if image.has_chunks else None for image in inputs.values()],
        out_chunks=[_zarr.written_chunks(each) if _zarr.is_array(each) else None for each in destinations],
        memory=_bytes(pipeline.memory),
        # Dask shares a chunk between the tiles that need it, but a store is read again for each.
        groups_chunks=all(image.store is not None or not image.has_chunks for image in inputs.values()),
    )
    results = outputs_of(Job(pipeline, arguments, tiling), list(inputs.values()), len(described))
    arrays = [each.array for each in results] if out is None else _zarr.store(pipeline._name, results, destinations)
    return tuple(arrays) if returns_tuple else arrays[0]


def _bytes(memory: object) -> int:
    count = parse_bytes(memory) if isinstance(memory, str | int | float) else 0
    if not 0 < count < 1 << 63:
        raise ValueError(f'`memory` is {memory!r}; give a positive number of bytes, or a text such as "200 MB"')
    return int(count)


def _image(name: str, array: Any) -> Image:
    if _zarr.is_array(array):
        return Image(da.from_array(array, array.chunks, name=False), array)
    if not isinstance(array, da.Array):
        library = _libraries.by_type[type(array)]
        host = library.export(array) if library else array
        host = host if isinstance(host, np.ndarray) else np.asarray(array)
        return Image(da.from_array(host, -1, name=False), has_chunks=False)
    if np.isnan(array.shape).any():
        raise ValueError(f"`{name}` has chunks of unknown sizes; call its `compute_chunk_sizes` first")
    return Image(array, _store_behind(array))


def _store_behind(array: Any) -> Any:
    """What `from_zarr` or xarray made it from, if each chunk is a plain slice of that."""
    layers, key = array.dask.layers, f"original-{array.name}"
    task = getattr(layers.get(array.name), "task", None)
    if key not in layers or task is None or task.func is not da.core.getter or task.kwargs.get("lock"):
        return None
    store = layers[key][key]
    return store if _zarr.is_array(store) or type(store).__module__.startswith("xarray.") else None
