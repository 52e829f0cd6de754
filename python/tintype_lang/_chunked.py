"""Calls on Dask, Zarr and xarray arrays, which are lazy unless they have an `out`."""

import contextlib
import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _libraries
from ._text import ProgressLine

try:
    import dask
    import dask.array as da
    from dask.callbacks import Callback
    from dask.utils import parse_bytes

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
    arrays = {
        name: value
        for name, value in bound.arguments.items()
        if name not in pipeline.static and _libraries.by_type[type(value)] is not None
    }
    inputs = {name: _image(name, array) for name, array in arrays.items()}
    arguments = bound.arguments | {name: Blank(it.array.shape, it.array.dtype) for name, it in inputs.items()}
    returns_tuple, described = pipeline._dispatcher.describe(request(pipeline, arguments), True)
    destinations = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
    if out is not None:
        _check_destinations(destinations, described, inputs)

    tiling = Tiling(
        chunks=[_chunks_of(image) for image in inputs.values()],
        out_chunks=[_written_chunks(each) if _is_zarr(each) else None for each in destinations],
        memory=parse_bytes(pipeline.memory),
        # Dask shares a chunk between the tiles that need it, but a store is read again for each.
        groups_chunks=all(image.store is not None or not image.has_chunks for image in inputs.values()),
    )
    results = outputs_of(Job(pipeline, arguments, tiling), list(inputs.values()), len(described))
    if out is not None:
        results = _store(pipeline._name, results, destinations)
    elif arrays and _libraries.by_type[type(first := next(iter(arrays.values())))] is _libraries.XARRAY:
        results = [_libraries.XARRAY.wrap(result, first) for result in results]
    return tuple(results) if returns_tuple else results[0]


def _is_zarr(value: object) -> bool:
    return "zarr" in sys.modules and isinstance(value, sys.modules["zarr"].Array)


def _image(name: str, array: Any) -> Image:
    if _libraries.by_type[type(array)] is _libraries.XARRAY:
        array = array.data
    if _is_zarr(array):
        return Image(da.from_array(array, array.chunks, name=False), array)
    if not isinstance(array, da.Array):
        library = _libraries.by_type[type(array)]
        host = library.export(array) if library else array
        host = host if isinstance(host, np.ndarray) else np.asarray(array)
        return Image(da.from_array(host, -1, name=False), has_chunks=False)
    if np.isnan(array.shape).any():
        raise ValueError(f"`{name}` has chunks of unknown sizes; call its `compute_chunk_sizes` first")
    # `from_zarr` and xarray put the store in the graph under this key, and each chunk is a slice of it.
    store = dict(array.dask.layers.get(f"original-{array.name}", {})).get(f"original-{array.name}")
    return Image(array, store if _is_zarr(store) or type(store).__module__.startswith("xarray.") else None)


def _chunks_of(image: Image) -> tuple[int, ...] | None:
    return tuple(max(size, 1) for size in image.array.chunksize) if image.has_chunks else None


def _written_chunks(array: Any) -> tuple[int, ...]:
    """Two tasks must not write one of these."""
    return tuple(array.shards or array.chunks)


def _check_destinations(
    destinations: list[Any], described: list[tuple[Any, list[int]]], inputs: dict[str, Image]
) -> None:
    if len(destinations) != len(described):
        raise ValueError(f"`out` has {len(destinations)} arrays, but the pipeline returns {len(described)}")
    read = {place: name for name, image in inputs.items() for place in _places_in(image.array)}
    for each, (dtype, shape) in zip(destinations, described, strict=True):
        if isinstance(each, str | os.PathLike):
            if os.path.lexists(each):
                raise FileExistsError(f"`out` is {os.fspath(each)!r}, which exists; remove it, or pass its Zarr array")
            place: object = Path(each).resolve()
        elif not _is_zarr(each):
            raise TypeError(f"`out` is a {type(each).__name__}; in a call in chunks, pass a Zarr array or a new path")
        elif each.dtype.newbyteorder("=") != dtype:
            raise TypeError(f"`out` has the dtype {each.dtype}, but the result has {dtype}; use `astype`")
        elif each.shape != tuple(shape):
            raise ValueError(f"`out` has the shape {each.shape}, but the result has {tuple(shape)}")
        elif _place_of(each)[0] is None and _client() is not None:
            raise ValueError("`out` is in this process's memory, which workers cannot write; pass a stored array")
        else:
            place = _place_of(each)
        if place in read:
            raise ValueError(f"`out` is also `{read[place]}`; a pipeline cannot work in place, so give it a new array")
        read[place] = "out"


def _place_of(array: Any) -> tuple[object, object]:
    """Is equal for two Zarr arrays that have the same chunks. It starts with None for one in memory."""
    store, storage = array.store, sys.modules["zarr"].storage
    if isinstance(store, storage.LocalStore):
        return "file", (store.root / array.path).resolve()
    return (None, (str(store), array.path)) if isinstance(store, storage.MemoryStore) else (str(store), array.path)


def _places_in(array: Any) -> Iterator[object]:
    """Of the Zarr arrays that a Dask array is computed from."""
    for key, layer in array.dask.layers.items():
        value = layer[key] if key.startswith("original-") and key in layer else None
        # xarray wraps its arrays several times.
        while not _is_zarr(value) and type(value).__module__.startswith("xarray."):
            value = value.get_array() if hasattr(value, "get_array") else getattr(value, "array", None)  # type: ignore[union-attr]
        if _is_zarr(value):
            yield _place_of(value)


def _client() -> Any:
    """That of the cluster that Dask would compute on."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if "distributed" in sys.modules and isinstance(owner, sys.modules["distributed"].Client) else None


def _store(name: str, results: list[Any], destinations: list[Any]) -> list[Any]:
    """A path gets its array only once that is whole."""
    import zarr

    with contextlib.ExitStack() as stack:
        arrays, moves = list(destinations), []
        for place, (result, path) in enumerate(zip(results, destinations, strict=True)):
            if not _is_zarr(path):
                folder = Path(tempfile.mkdtemp(".partial", f"{Path(path).name}.", Path(path).resolve().parent))
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                chunks = tuple(max(size, 1) for size in result.chunksize)
                arrays[place] = zarr.create_array(
                    folder / "array", shape=result.shape, dtype=result.dtype, chunks=chunks
                )
                moves.append((place, folder / "array", path))
        writers = [_Writer(array, each) for array, each in zip(arrays, destinations, strict=True)]
        aligned = [result.rechunk(_written_chunks(array)) for result, array in zip(results, arrays, strict=True)]
        _compute(name, da.store(aligned, writers, lock=False, compute=False))
        for place, partial, path in moves:
            partial.rename(path)
            arrays[place] = zarr.open_array(path, mode="r+")
        return arrays


class _Writer:
    def __init__(self, array: Any, destination: object) -> None:
        self.array, self.name = array, str(array.store_path if _is_zarr(destination) else destination)
        self.unchecked = array if array.shards else array.with_config({"write_empty_chunks": True})

    def __setitem__(self, cut: object, chunk: "np.ndarray[Any, Any]") -> None:
        # Zarr compares all of a chunk with the fill value, which takes as long as compressing it.
        is_filled = chunk.size > 0 and not np.array_equal(chunk.flat[0], self.array.fill_value or 0, equal_nan=True)
        try:
            (self.unchecked if is_filled else self.array)[cut] = chunk
        except OSError as error:
            raise OSError(error.errno, f"cannot write to {self.name}: {error.strerror or error}") from error


def _compute(name: str, work: Any) -> None:
    with ProgressLine(name) as line:

        def show(done: int, total: int) -> None:
            line.show(f"{100 * done // max(total, 1)}% of {total} tasks in {line.seconds():.0f} s")

        def after_task(key: object, result: object, graph: object, state: dict[str, Any], worker: object) -> None:
            show(len(state["finished"]), sum(len(state[each]) for each in ("finished", "running", "ready", "waiting")))

        client = _client()
        if client is None:
            with Callback(posttask=after_task):
                dask.compute(work)
            return
        distributed = sys.modules["distributed"]
        futures = distributed.futures_of(client.persist(work))
        try:
            for done, future in enumerate(distributed.as_completed(futures), 1):
                if future.status != "finished":
                    future.result()
                show(done, len(futures))
        except BaseException:
            client.cancel(futures)
            raise
