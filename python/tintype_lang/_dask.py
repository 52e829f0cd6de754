"""Makes a Dask graph of a call in tiles. The plan, the regions and the code all come from the core."""

import bisect
import collections
import dataclasses
import itertools
import math
import threading
import uuid
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.graph_manipulation import bind
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from . import _core

if TYPE_CHECKING:
    from ._pipeline import Pipeline

Region: TypeAlias = Sequence[tuple[int, int]]
Chunk: TypeAlias = "np.ndarray[Any, Any]"
Cut: TypeAlias = tuple[Any, ...]
Graph: TypeAlias = dict[object, object]

# The most parts of a reduction that one task merges.
_FAN_IN = 16
# A task takes about 10 µs and 1 kB to build, and much more to schedule.
_MAX_TASKS = 2_000_000
# A result that would have more chunks has one for each tile.
_MAX_CHUNKS = 100_000
_MAX_PLANS = 32


@dataclasses.dataclass(frozen=True)
class Tiling:
    chunks: list[tuple[int, ...] | None]
    out_chunks: list[tuple[int, ...] | None]
    memory: int
    groups_chunks: bool
    tiles: list[list[int]] | None = None


class Pass(NamedTuple):
    number: int
    space: Region
    tile: list[int]
    chunks: list[int]
    reads: list[int]
    writes: list[int]


@dataclasses.dataclass(frozen=True)
class Blank:
    """Stands for an array while a call is traced and planned."""

    shape: tuple[int, ...]
    dtype: "np.dtype[Any]"


@dataclasses.dataclass(frozen=True)
class Image:
    """An input or a total, which tiles read through the graph, or straight from its store."""

    array: Any
    store: Any = None
    has_chunks: bool = True


class Result(NamedTuple):
    array: Any
    # For a new Zarr array. Each of the lazy array's chunks is made of whole ones.
    stored_chunks: tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Job:
    """What a worker needs to make the same plan, and to compile it for its own CPU."""

    pipeline: "Pipeline"
    arguments: dict[str, object]
    tiling: Tiling
    fingerprint: int | None = None
    token: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    def make_plan(self) -> _core.Plan:
        plan = self.pipeline._dispatcher.plan(request(self.pipeline, self.arguments), self.tiling)
        if self.fingerprint not in (None, plan.fingerprint()):
            raise RuntimeError(
                f"`{self.pipeline._name}` is another algorithm on a worker than it was when it was called, as when a "
                "global that it reads has changed; pass such values as arguments"
            )
        return plan

    def plan(self) -> _core.Plan:
        with _lock:
            _plans[self.token] = plan = _plans.pop(self.token, None) or self.make_plan()
            while len(_plans) > _MAX_PLANS:
                _plans.popitem(last=False)
            return plan

    def __dask_tokenize__(self) -> str:
        return self.token


# By token, the least recently used first.
_plans: "collections.OrderedDict[str, _core.Plan]" = collections.OrderedDict()
_lock = threading.Lock()


def request(pipeline: "Pipeline", arguments: dict[str, object]) -> "tuple[Pipeline, tuple[()], dict[str, object]]":
    """A call with arrays of the right shapes that take no memory."""

    def stand_in(value: object) -> object:
        return np.broadcast_to(np.zeros((), value.dtype), value.shape) if isinstance(value, Blank) else value

    return pipeline, (), {name: stand_in(value) for name, value in arguments.items()}


def outputs_of(job: Job, inputs: list[Image], count: int) -> list[Result]:
    """A lazy array for each of the `count` outputs."""
    plan = job.make_plan()
    passes = [Pass(number, space, *lists) for number, (space, lists) in enumerate(plan.passes())]
    tiling = dataclasses.replace(job.tiling, tiles=[each.tile for each in passes])
    job = dataclasses.replace(job, tiling=tiling, fingerprint=plan.fingerprint())
    # An image that no pass writes has no points.
    images = inputs + [
        Image(da.empty(_sizes(region), dtype=dtype, chunks=-1)) for dtype, region, _ in plan.images()[len(inputs) :]
    ]
    read: set[int] = set()
    stored_chunks = [tuple(max(size, 1) for size in image.array.shape) for image in images]
    for each in passes:
        sources = {place: images[place] for place in each.reads}
        totals = [source.array for place, source in sources.items() if place >= len(inputs)]
        for place in read & set(each.reads):
            # Dask would hold every chunk from one pass to the next. A copy of their tasks waits for the totals instead.
            if totals and place < len(inputs) and sources[place].store is None and sources[place].array.npartitions > 1:
                sources[place] = Image(bind(sources[place].array, totals, split_every=_FAN_IN))
        read.update(each.reads)
        for place, result in zip(each.writes, _PassGraph(job, plan, each, sources).results(), strict=True):
            images[place], stored_chunks[place] = Image(result.array), result.stored_chunks
    return [Result(images[place].array, stored_chunks[place]) for place in range(len(inputs), len(inputs) + count)]


class _PassGraph:
    def __init__(self, job: Job, plan: _core.Plan, own: Pass, sources: dict[int, Image]) -> None:
        self.plan, self.own, self.sources, self.images = plan, own, sources, plan.images()
        self.name, self.token = job.pipeline._name, f"{job.token}{own.number}"
        self.graph: Graph = {}
        self.is_stored, self.memory = bool(job.tiling.out_chunks), job.tiling.memory
        self.job = self._constant("job", job)
        self.readers = {place: self._reader(place, source) for place, source in sources.items()}
        self.domain_axes = len(own.space) - len(self.images[own.writes[0]][1])

    def _key(self, role: str) -> str:
        return f"{self.name}-{role}-{self.token}"

    def _add(self, key: object, *call: Any) -> Any:
        self.graph[key] = Task(key, *call)
        return TaskRef(key)

    def _constant(self, role: str, value: object) -> Any:
        self.graph[self._key(role)] = DataNode(self._key(role), value)
        return TaskRef(self._key(role))

    def _reader(self, place: int, source: Image) -> Any:
        """Its store, or else where its chunks start and stop."""
        if source.store is not None:
            return self._constant(f"store-{place}", source.store)
        return [
            _bounds(start, sizes) for (start, _), sizes in zip(self.images[place][1], source.array.chunks, strict=True)
        ]

    def _cuts(self, axis: int, size: int) -> list[int]:
        """Where the tiles or chunks start and stop: at an input's cuts, however irregular, if those are alike."""
        start, stop = self.own.space[axis]
        theirs = (source.array.chunks for source in self.sources.values() if source.store is None)
        for chunks in theirs:
            own = chunks[axis] if len(chunks) == len(self.own.space) and not self.is_stored else ()
            if sum(own) == stop - start and max(own) == size and min(own) > 0:
                return _bounds(start, own)
        return [*range(start, stop, size), stop]

    def results(self) -> list[Result]:
        cuts = [self._cuts(axis, size) for axis, size in enumerate(self.own.tile)]
        self._check_size(cuts)
        domain, written = cuts[: self.domain_axes], cuts[self.domain_axes :]
        chunks = [
            own if self.own.tile[axis] == self.own.chunks[axis] else self._cuts(axis, self.own.chunks[axis])
            for axis, own in enumerate(written, self.domain_axes)
        ]
        chunks = chunks if _count(chunks) <= _MAX_CHUNKS else written
        stored_chunks = tuple(bounds[1] - bounds[0] for bounds in chunks)
        # Zarr writes the chunks of a tile at once in far less time than one by one.
        chunks = written if self.is_stored else chunks
        names = [self._key(f"out{value}") for value in range(len(self.own.writes))]
        layers: dict[str, Graph] = {name: {} for name in names}
        for index, region in _boxes(written):
            parts = [self._tile((*at, *index), [*piece, *region]) for at, piece in _boxes(domain)]
            values = self._merged(index, region, parts)
            for at, inner in _overlaps(chunks, region):
                for value, name in enumerate(names):
                    layers[name][name, *at] = Task((name, *at), _chunk_of, values, value, _slices(inner, region))
        used = [source.array for source in self.sources.values() if source.store is None]
        sizes = tuple(tuple(np.diff(bounds).tolist()) for bounds in chunks)
        # The tiles are a layer by themselves, since several arrays may share them.
        tiles = HighLevelGraph.from_collections(self._key("tile"), self.graph, used)
        arrays = [
            da.Array(
                HighLevelGraph({**tiles.layers, name: layers[name]}, {**tiles.dependencies, name: {self._key("tile")}}),
                name,
                sizes,
                meta=np.empty((0,) * len(sizes), self.images[place][0]),
            )
            for name, place in zip(names, self.own.writes, strict=True)
        ]
        return [Result(array, stored_chunks) for array in arrays]

    def _check_size(self, cuts: list[list[int]]) -> None:
        middle = [(bounds[(len(bounds) - 1) // 2], bounds[(len(bounds) + 1) // 2]) for bounds in cuts]
        regions = zip(self.own.reads, self.plan.regions(self.own.number, middle), strict=True)
        shared = [(self.readers[place], region) for place, region in regions if self.sources[place].store is None]
        tasks = _count(cuts) * (1 + sum(len(list(_overlaps(*each))) for each in shared))
        if tasks > _MAX_TASKS:
            raise ValueError(
                f"`{self.name}` would need about {tasks:,} tasks, in tiles of {tuple(self.own.tile)}, and the limit is "
                f"{_MAX_TASKS:,}; allow more `memory`, or give the input larger or squarer chunks"
            )

    def _tile(self, index: tuple[int, ...], tile: Region) -> Any:
        regions = self.plan.regions(self.own.number, tile)
        inputs = [self._input(place, region) for place, region in zip(self.own.reads, regions, strict=True)]
        return self._add((self._key("tile"), *index), _compute, self.job, self.own.number, tile, List(*inputs))

    def _input(self, place: int, region: Region) -> Any:
        source, reader = self.sources[place], self.readers[place]
        if 0 in _sizes(region):
            return Task(None, np.empty, _sizes(region), source.array.dtype)
        if source.store is not None:
            return Task(None, _read, reader, region, self.images[place][2])
        pieces, places = [], []
        for at, inner in _overlaps(reader, region):
            whole = [(bounds[i], bounds[i + 1]) for bounds, i in zip(reader, at, strict=True)]
            chunk, cut = TaskRef((source.array.name, *at)), _slices(inner, whole)
            # A thin edge is cut by a task of its own, so that the chunk need not be kept or sent for it.
            if 2 * math.prod(_sizes(inner)) < math.prod(_sizes(whole)):
                key = (self._key(f"edge-{place}"), *itertools.chain(*inner))
                pieces.append(self._add(key, _copy_of, chunk, cut))
            else:
                pieces.append(Task(None, _view_of, chunk, cut))
            places.append(_slices(inner, region))
        return Task(None, _join, List(*pieces), places, _sizes(region), source.array.dtype)

    def _merged(self, index: tuple[int, ...], region: Region, parts: list[Any]) -> Any:
        size = math.prod(_sizes(region)) * sum(self.images[place][0].itemsize for place in self.own.writes)
        fan_in = min(max(self.memory // (2 * size), 2), _FAN_IN)
        for level in itertools.count():
            if len(parts) == 1:
                break
            parts = [
                self._add(
                    (self._key("merge"), level, first, *index),
                    *(_merge, self.job, self.own.number, region, List(*parts[first : first + fan_in])),
                )
                for first in range(0, len(parts), fan_in)
            ]
        return parts[0]


def _sizes(region: Region) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in region)


def _count(cuts: list[list[int]]) -> int:
    return math.prod(len(bounds) - 1 for bounds in cuts)


def _bounds(start: int, sizes: Sequence[int]) -> list[int]:
    return list(itertools.accumulate(sizes, initial=start))


def _slices(inner: Region, outer: Region) -> Cut:
    """The ellipsis keeps an array of no axes from becoming a number."""
    return *(slice(start - first, stop - first) for (start, stop), (first, _) in zip(inner, outer, strict=True)), ...


def _boxes(cuts: list[list[int]]) -> Iterator[tuple[tuple[int, ...], Region]]:
    return _overlaps(cuts, [(bounds[0], bounds[-1]) for bounds in cuts])


def _overlaps(cuts: list[list[int]], region: Region) -> Iterator[tuple[tuple[int, ...], Region]]:
    """The index of each block that has some of the region, and that part. The last axis changes fastest."""

    def along(bounds: list[int], start: int, stop: int) -> list[tuple[int, tuple[int, int]]]:
        blocks = range(bisect.bisect_right(bounds, start) - 1, bisect.bisect_left(bounds, stop))
        return [(i, (max(start, bounds[i]), min(stop, bounds[i + 1]))) for i in blocks if bounds[i] < bounds[i + 1]]

    for axes in itertools.product(*(along(bounds, *ends) for bounds, ends in zip(cuts, region, strict=True))):
        yield tuple(i for i, _ in axes), [ends for _, ends in axes]


# The rest are tasks.


def _read(store: Any, region: Region, what: str) -> Chunk:
    try:
        return np.asarray(store[tuple(slice(*ends) for ends in region)])
    except MemoryError:
        raise
    except Exception as error:
        shown = ", ".join(f"{start}:{stop}" for start, stop in region)
        raise OSError(f"cannot read [{shown}] of {what}: {error}") from error


def _view_of(chunk: Any, cut: Cut) -> Chunk:
    if isinstance(chunk, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass `da.ma.filled(array, value)`")
    return np.asarray(chunk)[cut]


def _copy_of(chunk: Any, cut: Cut) -> Chunk:
    return _view_of(chunk, cut).copy()


def _join(pieces: list[Chunk], places: list[Cut], shape: tuple[int, ...], dtype: Any) -> Chunk:
    if len(pieces) == 1 and pieces[0].dtype == dtype and pieces[0].strides[-1:] in ((), (dtype.itemsize,)):
        return pieces[0]
    joined = np.empty(shape, dtype)
    for piece, place in zip(pieces, places, strict=True):
        joined[place] = piece
    return joined


def _allocate(plan: _core.Plan, number: int, tile: Region) -> list[Chunk]:
    images, (_, (*_, writes)) = plan.images(), plan.passes()[number]
    return [np.empty(_sizes(tile[len(tile) - len(images[place][1]) :]), images[place][0]) for place in writes]


def _compute(job: Job, number: int, tile: Region, inputs: list[Chunk]) -> list[Chunk]:
    outputs = _allocate(job.plan(), number, tile)
    job.plan().compute(number, tile, inputs, outputs)
    return outputs


def _merge(job: Job, number: int, region: Region, parts: list[list[Chunk]]) -> list[Chunk]:
    total = parts[0]
    for part in parts[1:]:
        earlier, total = total, _allocate(job.plan(), number, region)
        job.plan().merge(number, region, earlier + part, total)
    return total


def _chunk_of(values: list[Chunk], value: int, cut: Cut) -> Chunk:
    """A view would keep the whole tile in memory."""
    chunk = values[value][cut]
    return chunk if chunk.shape == values[value].shape else chunk.copy()
