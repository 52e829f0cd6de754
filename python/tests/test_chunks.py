"""Calls on Dask, Zarr and xarray arrays."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import apps
import everyday
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, assert_same, blur, blurred, copy, need, noise, python_blocks, run_python

import tintype_lang as tt

dask, zarr, xarray, distributed = (need(name) for name in ("dask", "zarr", "xarray", "distributed"))
need("dask.array")
da = dask.array

RGB = noise((61, 83, 3))
PLANES = np.ascontiguousarray(RGB.transpose(2, 0, 1))


@tt.jit
def ranks(image):
    """It needs a histogram of the whole image first."""
    counts = tt.zeros(256, np.int32)
    counts[image[tt.domain(image.shape).coords]] += 1
    return tt.func(lambda *at: counts[image[at]], shape=image.shape)


def ranked(image):
    return np.bincount(image.ravel(), minlength=256).astype(np.int32)[image]


@tt.jit
def mixed(image, lookup, shift):
    """Far and transposed reads, a second input, and outputs of several shapes."""
    src, (height, width) = tt.mirror_image(image), image.shape
    far = tt.func(lambda y, x: lookup[src[y - shift, x + 19]] + src[y + 1, x], shape=image.shape)
    turned = tt.func(lambda y, x: (src[2 * x, y // 3], src[x, y] > 9), shape=(3 * width, height // 2))
    return far, turned, *tt.domain(image.shape).argmax(lambda y, x: image[y, x])


def cuts(size):
    return st.sets(st.integers(1, size - 1), max_size=5).map(lambda at: tuple(np.diff([0, *sorted(at), size]).tolist()))


def stored(path, array, **options):
    return zarr.create_array(path, data=array, **{"chunks": (16, 32, 3)[: array.ndim]} | options)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@given(cuts(61), cuts(83), cuts(3))
def test_the_result_is_lazy_and_has_the_input_s_chunks(rows, columns, channels):
    for pipeline, expected in ((blur, blurred), (ranks, ranked)):
        result = pipeline(da.from_array(RGB, (rows, columns, channels)))
        assert isinstance(result, da.Array)
        assert result.chunks == (rows, columns, channels)
        assert_same(result.compute(), expected(RGB))


@given(cuts(61), cuts(83), st.integers(-70, 70))
def test_halos_beyond_a_chunk_resampling_and_several_outputs(rows, columns, shift):
    image, lookup = RGB[..., 0], noise(256, seed=1)
    results = dask.compute(*mixed(da.from_array(image, (rows, columns)), lookup, shift=shift))
    for actual, expected in zip(results, mixed(image, lookup, shift), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("pipeline", "image", "arguments"),
    [
        (apps.hist, PLANES, ()),
        (apps.stencil_chain, PLANES[0].astype(np.uint16), ()),
        (everyday.median, RGB, ()),
        (everyday.integral, PLANES[0], ()),
        (copy, RGB > 99, ()),
        (copy, RGB.astype(">u2"), ()),
        (copy, np.asfortranarray(RGB), ()),
        (copy, RGB[:0], ()),
        (copy, np.array(5), ()),
    ],
)
def test_it_has_the_bits_of_the_whole_call(pipeline, image, arguments):
    assert_same(pipeline(da.from_array(image, 20), *arguments).compute(), pipeline(image, *arguments))


def counting(image, chunks, loads):
    def load(block_info=None):
        loads.append(block_info[None]["chunk-location"])
        return image[tuple(slice(*ends) for ends in block_info[None]["array-location"])]

    return da.map_blocks(load, chunks=da.core.normalize_chunks(chunks, image.shape), meta=image[:0, :0])


def test_a_chunk_loads_only_the_chunks_that_it_needs():
    @tt.jit
    def halve(image):
        return tt.func(lambda y, x: image[2 * y, 2 * x + 1], shape=(image.shape[0] // 2, image.shape[1] // 2 - 1))

    @tt.jit
    def slope(image):
        return tt.func(lambda y, x: tt.repeat_edge(image)[y, x + 25] - image[y, x], shape=image.shape)

    loads = []
    small, wide = halve(counting(noise((600, 800)), 200, loads)), slope(counting(noise((60, 80)), 10, loads))
    assert (loads, small.chunksize) == ([], (100, 100))
    small.blocks[1, 2].compute()
    wide.blocks[3, 1].compute()
    assert sorted(loads) == [(1, 2), (3, 1), (3, 2), (3, 3), (3, 4)]


def test_chunks_are_not_held_from_one_pass_to_the_next():
    image, loads = noise((900, 900)), []
    assert_same(ranks(counting(image, 300, loads)).compute(), ranked(image))
    assert len(set(loads[:9])) == 9
    assert sorted(loads[:9]) == sorted(loads[9:])


def test_what_does_not_fit_is_refused_before_any_work():
    huge = da.zeros((200_000, 200_000), dtype=np.uint8, chunks=4096)
    with pytest.raises(MemoryError, match=r"cannot be tiled within 256.0 MiB.* stage `(sums|across)` \(.*everyday.py"):
        everyday.integral(huge)
    with pytest.raises(IndexError, match="too small"):
        tt.jit(lambda image: tt.func(lambda y, x: image[y, x + 1], shape=image.shape))(huge)
    with pytest.raises(ValueError, match="unknown sizes"):
        copy(huge[huge[:, 0] > 0])
    with pytest.raises(TypeError, match="pass a NumPy array"):
        copy.loop_nest(huge)
    with pytest.raises(TypeError, match="mask"):
        copy(da.ma.masked_equal(huge[:5, :5], 0)).compute()


def test_a_task_starts_no_threads():
    before = len(os.listdir("/proc/self/task"))  # noqa: PTH208
    result = blur(da.from_array(noise((600, 800, 3)), 400)).compute(scheduler="synchronous")
    assert result.shape == (600, 800, 3)
    assert len(os.listdir("/proc/self/task")) <= before  # noqa: PTH208


def test_zarr_arrays_are_read_and_written(tmp_path, capsys):
    image = stored(tmp_path / "in", RGB)
    for given_as in (image, da.from_zarr(image), xarray.DataArray(da.from_zarr(image))):
        result = blur.replace(memory="30 kB")(given_as)
        assert tuple(each[0] for each in result.chunks) == (16, 32, 3)
        assert_same(result.compute(), blurred(RGB))
    assert_same(ranks.replace(memory="60 kB")(image, out=tmp_path / "new")[...], ranked(RGB))
    assert "ranks: 100% of" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "new"]

    sharded = zarr.create_array(
        tmp_path / "sharded", shape=RGB.shape, dtype=np.uint8, chunks=(5, 7, 3), shards=(25, 14, 3)
    )
    for given_as in (image, da.from_array(RGB, 9), RGB):
        sharded[...] = 0
        assert blur(given_as, out=sharded) is sharded
        assert_same(sharded[...], blurred(RGB))


def test_xarray_keeps_its_labels(tmp_path):
    image = xarray.DataArray(RGB, {"y": np.arange(61) * 0.5, "band": [4, 5, 6]}, ("y", "x", "band"), name="scene")
    image.attrs["units"] = "counts"
    image.to_dataset().chunk(y=20).to_zarr(tmp_path / "in", consolidated=False)
    opened = xarray.open_zarr(tmp_path / "in", consolidated=False)["scene"]
    assert isinstance(blur(opened).data, da.Array)
    for given_as in (image, opened):
        xarray.testing.assert_identical(blur(given_as).compute(), image.copy(data=blurred(RGB)))
    with pytest.raises(ValueError, match="cannot work in place"):
        blur(opened, out=zarr.open_array(tmp_path / "in/scene"))


def test_arrays_whose_names_are_in_another_order_are_refused():
    square = xarray.DataArray(noise((4, 4)), dims=("y", "x"))
    with pytest.raises(ValueError, match="goes by position"):
        tt.jit(lambda a, b: tt.func(lambda y, x: a[y, x] + b[y, x], shape=a.shape))(square, square.T)


def test_a_store_is_not_read_past_its_own_getter(tmp_path):
    halved = da.from_array(stored(tmp_path / "in", RGB), 20, getitem=lambda array, cut: array[cut] // 2)
    assert_same(blur(halved).compute(), blurred(RGB // 2))


def stages_of(array):
    return {key[0].split("-")[1] for key in array.dask if isinstance(key, tuple) and "-" in key[0]}


def test_a_large_total_is_a_pass_so_that_each_frame_is_read_once_in_it():
    @tt.jit
    def less_mean(movie):
        total = tt.func(lambda y, x: tt.domain(movie.shape[0]).sum(lambda t: movie[t, y, x]))
        return tt.func(lambda t, y, x: movie[t, y, x] - total[y, x] // movie.shape[0], shape=movie.shape)

    long = less_mean(zarr.zeros((1000, 4608, 4608), dtype=np.uint16, chunks=(1, 2304, 2304)))
    assert (long.chunksize, "merge" in stages_of(long)) == ((1, 2304, 2304), True)
    movie = noise((80, 200, 200), np.uint16)
    result = less_mean.replace(memory="800 kB")(da.from_array(movie, (1, 100, 200)))
    assert "merge" in stages_of(result)
    assert_same(result.compute(), less_mean(movie))


def test_a_graph_stays_of_a_size_that_dask_can_schedule(tmp_path):
    assert copy(zarr.zeros((100_000, 100_000), dtype=np.uint8, chunks=(128, 128))).npartitions < 10_000
    with pytest.raises(ValueError, match=r"would need about [\d,]+ tasks"):
        blur(da.zeros((600_000, 600_000, 3), dtype=np.uint8, chunks=(512, 512, 3)))
    thumbnail = tt.jit(lambda a: tt.func(lambda y, x: a[64 * y, 64 * x], shape=(a.shape[0] // 64, a.shape[1] // 64)))
    image = noise((1280, 1280))
    small = thumbnail(da.from_array(image, 64), out=tmp_path / "small")
    assert small.chunks == (20, 20)
    assert_same(small[...], image[::64, ::64])


def test_another_process_neither_loses_the_result_nor_traces_another_algorithm(tmp_path):
    (tmp_path / "main.py").write_text("""
import dask, dask.array as da, numpy as np, pytest, zarr, tintype_lang as tt

@tt.jit
def scale(a):
    return tt.func(lambda x: a[x] * GAIN, shape=a.shape)

if __name__ == "__main__":
    GAIN = 2
    dask.config.set(scheduler="processes", num_workers=1)
    lazy = scale(da.arange(9, chunks=3))
    with pytest.raises(ValueError, match="workers cannot write"):
        scale(lazy, out=zarr.zeros(9, dtype=np.int64))
    GAIN = 3
    with pytest.raises(RuntimeError, match="another algorithm on a worker"):
        lazy.compute()
""")
    run_python(f"import subprocess, sys; subprocess.run([sys.executable, {str(tmp_path / 'main.py')!r}], check=True)")


def test_a_task_that_outlasts_a_failure_leaves_nothing(tmp_path):
    has_started, has_failed = threading.Event(), threading.Event()

    def load(chunk, block_id=None):
        if block_id == (0,):
            has_started.wait(60)
            raise KeyboardInterrupt
        has_started.set()
        has_failed.wait(60)
        return chunk

    with ThreadPoolExecutor(2) as pool, dask.config.set(pool=pool):
        with pytest.raises(KeyboardInterrupt):
            copy(da.ones(20_000, chunks=10_000).map_blocks(load, meta=np.ones(0)), out=tmp_path / "out")
        has_failed.set()
    assert list(tmp_path.iterdir()) == []


def test_an_out_that_would_lose_data_is_refused(tmp_path):
    image = stored(tmp_path / "in", RGB)
    before = files_in(tmp_path)
    for given_as, out, error, phrase in (
        (image, zarr.open_array(tmp_path / "in/../in"), ValueError, "`out` is read for `image`"),
        (da.from_zarr(image)[::-1], image, ValueError, "`out` is read for `image`"),
        (da.from_zarr(image, inline_array=True), image, ValueError, "`out` is read for `image`"),
        (dask.optimize(blur(image).rechunk(9))[0], image, ValueError, "`out` is read for `image`"),
        (da.from_delayed(dask.delayed(lambda: image[...])(), RGB.shape, np.uint8), image, ValueError, "is read for"),
        (image, zarr.open_array(f"file://{tmp_path}/in", mode="r+"), ValueError, "`out` is read for `image`"),
        (image, "memory://out", ValueError, "URL"),
        (image, tmp_path / "in", FileExistsError, "exists"),
        (image, np.empty_like(RGB), TypeError, "a Zarr array or a new path"),
        (image, zarr.zeros((61, 83, 4), dtype=np.uint8), ValueError, "shape"),
        (image, zarr.zeros((61, 83, 3), dtype=np.int8), TypeError, "dtype"),
    ):
        with pytest.raises(error, match=phrase):
            blur(given_as, out=out)
    assert files_in(tmp_path) == before


def test_a_failed_read_names_the_input_and_leaves_no_output(tmp_path):
    image = stored(tmp_path / "in", RGB)
    (tmp_path / "in/c/2/1/0").write_bytes(b"damaged")
    before = files_in(tmp_path)
    with pytest.raises(OSError, match=r"cannot read \[.*\] of input `image` of `blur`"):
        blur.replace(memory="12 kB")(image, out=tmp_path / "out")
    assert files_in(tmp_path) == before
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_full_disk_names_the_output_and_leaves_none(tmp_path):
    stored(tmp_path / "in", RGB)
    before = files_in(tmp_path)
    printed = run_python(f"""
import resource, zarr
from support import blur
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    blur(zarr.open_array({str(tmp_path / "in")!r}), out={str(tmp_path / "out")!r})
except OSError as error:
    print(error)
""")
    assert f"cannot write to {tmp_path / 'out'}: File too large" in printed
    assert files_in(tmp_path) == before
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_the_result_is_right_although_a_worker_is_killed(tmp_path):
    image, marker = noise((240, 320, 3)), tmp_path / "killed"

    def die_once(chunk, block_id=None):
        if block_id == (3, 2, 0) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    def count_plans():
        from tintype_lang import _dask

        return len(_dask._plans)

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "workers"}
    with (
        distributed.LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        smooth = blur(stored(tmp_path / "in", image, chunks=(40, 40, 3)))
        result = ranks(smooth.map_blocks(die_once, meta=smooth), out=tmp_path / "out")
        assert marker.exists()
        assert_same(result[...], ranked(blurred(image)))
        assert max(client.run(count_plans).values()) == 2
        assert_same(ranks(smooth.persist()).compute(), ranked(blurred(image)))
        with pytest.raises(Exception) as caught:
            blur(smooth, out=zarr.zeros(image.shape, dtype=np.uint8))
        assert "workers cannot write" in str(caught.getrepr())


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = python_blocks(ROOT / "docs/large-images.md")
    assert blocks
    run_python("\n".join(blocks))
