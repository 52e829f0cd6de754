"""Computes Dask arrays into Zarr arrays, so that no input is overwritten and no new array is left half made."""

import contextlib
import gc
import os
import shutil
import sys
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback

from ._dask import Result
from ._text import ProgressLine

# A new array whose chunks would be smaller than the first gets ones of up to the second.
_LEAST_CHUNK_BYTES, _MERGED_CHUNK_BYTES = 16 << 10, 2 << 20


def is_array(value: object) -> bool:
    return "zarr" in sys.modules and isinstance(value, sys.modules["zarr"].Array)


def chunks_of(array: Any) -> tuple[int, ...]:
    """Of a Dask array."""
    return tuple(max(size, 1) for size in array.chunksize)


def written_chunks(array: Any) -> tuple[int, ...]:
    """Two tasks must not write one of these."""
    return tuple(array.shards or array.chunks)


def check_destinations(destinations: list[Any], described: list[tuple[Any, list[int]]], inputs: dict[str, Any]) -> None:
    if len(destinations) != len(described):
        raise ValueError(f"`out` has {len(destinations)} arrays, but the pipeline returns {len(described)}")
    places = [_checked_place(each, *wanted) for each, wanted in zip(destinations, described, strict=True)]
    if len(set(places)) < len(places):
        raise ValueError("`out` names one array twice; give each result its own")
    for name, array in inputs.items() if any(map(is_array, destinations)) else ():
        if any(_place_of(each) in places for each in _arrays_in(array.dask)):
            raise ValueError(f"`out` is read for `{name}`; a pipeline cannot work in place, so give it a new array")


def _checked_place(destination: Any, dtype: Any, shape: list[int]) -> tuple[str, str]:
    if isinstance(destination, str | os.PathLike):
        path = os.fspath(destination)
        if "://" in path:
            raise ValueError(f"`out` is the URL {path!r}; make the array with `zarr.create_array`, and pass that")
        if os.path.lexists(path):
            raise FileExistsError(f"`out` is {path!r}, which exists; remove it, or pass its Zarr array")
        return "file", str(Path(path).resolve())
    if not is_array(destination):
        raise TypeError(
            f"`out` is a {type(destination).__name__}; in a call in chunks, pass a Zarr array or a new path"
        )
    if destination.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"`out` has the dtype {destination.dtype}, but the result has {dtype}; use `astype`")
    if destination.shape != tuple(shape):
        raise ValueError(f"`out` has the shape {destination.shape}, but the result has {tuple(shape)}")
    return _place_of(destination)


def _place_of(array: Any) -> tuple[str, str]:
    """A protocol and a path, which are equal for two Zarr arrays that have the same chunks."""
    store, storage = array.store, sys.modules["zarr"].storage
    while isinstance(store, storage.WrapperStore):
        store = store._store
    if isinstance(store, storage.LocalStore):
        protocol, root = "file", str(store.root)
    elif isinstance(store, storage.FsspecStore):
        protocol, root = np.ravel(getattr(store.fs, "sync_fs", store.fs).protocol)[0], store.path
    else:
        protocol, root = "memory" if isinstance(store, storage.MemoryStore) else "", str(store)
    path = Path(root, array.path)
    return str(protocol), str(path.resolve() if protocol == "file" else path)


def _arrays_in(graph: object) -> Iterator[Any]:
    """The Zarr arrays that any task refers to, be it inline, in a wrapper or in a closure."""
    pending, seen = [graph], {}
    while pending:
        value = pending.pop()
        # These lead to everything in the process.
        is_wide = isinstance(value, type | types.ModuleType) or type(value).__module__.startswith("distributed.")
        if id(value) in seen or is_wide:
            continue
        seen[id(value)] = value
        if is_array(value):
            yield value
        elif isinstance(value, types.FunctionType):
            named = [value.__globals__.get(name) for name in value.__code__.co_names]
            pending += [value.__closure__, value.__defaults__, value.__kwdefaults__, *filter(is_array, named)]
        else:
            pending += gc.get_referents(value)


def store(name: str, results: list[Result], destinations: list[Any]) -> list[Any]:
    """Each result's chunks are whole chunks of its Zarr array. A path gets its array only once that is complete."""
    import zarr

    with contextlib.ExitStack() as stack:
        arrays, writers = [result.array for result in results], []
        for place, ((lazy, chunks), destination) in enumerate(zip(results, destinations, strict=True)):
            if is_array(destination):
                writers.append(_Writer(destination, str(destination.store_path)))
                continue
            if np.prod(chunks) * lazy.itemsize < _LEAST_CHUNK_BYTES:
                chunks = chunks_of(lazy.rechunk("auto", block_size_limit=_MERGED_CHUNK_BYTES))
                arrays[place] = lazy.rechunk(chunks)
            path = Path(destination)
            folder = Path(tempfile.mkdtemp(".partial", f"{path.name}.", path.resolve().parent))
            stack.callback(_discard, folder)
            array = zarr.create_array(folder / "array", shape=lazy.shape, dtype=lazy.dtype, chunks=chunks)
            writers.append(_Writer(array, os.fspath(destination), folder))
        _compute(name, da.store(arrays, writers, lock=False, compute=False))
        for writer in writers:
            if writer.folder:
                (writer.folder / "array").rename(writer.name)
                writer.array = zarr.open_array(writer.name, mode="r+")
        return [writer.array for writer in writers]


def _discard(folder: Path) -> None:
    """The metadata goes first, which tells the tasks that are still running."""
    (folder / "array/zarr.json").unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


class _Writer:
    def __init__(self, array: Any, name: str, folder: Path | None = None) -> None:
        self.array, self.name, self.folder, self.token = array, name, folder, os.urandom(16).hex()
        self.unchecked = array if array.shards else array.with_config({"write_empty_chunks": True})

    def __setitem__(self, cut: object, tile: "np.ndarray[Any, Any]") -> None:
        # Zarr compares all of a chunk with the fill value, which takes as long as compressing it.
        corners = tile[tuple(slice(None, None, size) for size in self.array.chunks)]
        is_filled = not np.isclose(corners, self.array.fill_value or 0, 0, 0, equal_nan=True).any()
        try:
            (self.unchecked if is_filled else self.array)[cut] = tile
        except OSError as error:
            raise OSError(error.errno, f"cannot write to {self.name}: {error.strerror or error}") from error
        finally:
            if self.folder and not (self.folder / "array/zarr.json").exists():
                _discard(self.folder)

    def __getstate__(self) -> dict[str, Any]:
        if _place_of(self.array)[0] == "memory":
            raise ValueError("`out` is in this process's memory, which workers cannot write; pass a stored array")
        return self.__dict__

    def __dask_tokenize__(self) -> str:
        return self.token


def _compute(name: str, work: Any) -> None:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    with ProgressLine(name) as line:

        def show(done: int, total: int) -> None:
            line.show(f"{100 * done // max(total, 1)}% of {total} tasks in {line.seconds():.0f} s")

        def after_task(key: object, result: object, graph: object, state: dict[str, Any], worker: object) -> None:
            show(len(state["finished"]), sum(len(state[each]) for each in ("finished", "running", "ready", "waiting")))

        distributed = sys.modules.get("distributed")
        if distributed is None or not isinstance(client, distributed.Client):
            with Callback(posttask=after_task):
                dask.compute(work)
            return
        futures = distributed.futures_of(client.persist(work))
        try:
            for done, future in enumerate(distributed.as_completed(futures), 1):
                if future.status != "finished":
                    future.result()
                show(done, len(futures))
        except BaseException:
            client.cancel(futures)
            raise
