"""What goes in and comes out: NumPy, Pillow, JAX and other arrays on the host."""

import array
import gc
import io

import numpy as np
import pytest
from PIL import Image
from support import PHOTO, assert_same, blur, blurred, copy, lacks, need, noise

import tintype_lang as tt
from tintype_lang._libraries import by_type


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1, ::2],
        lambda a: a[..., ::-1],
        lambda a: a[..., :3],
        lambda a: a[..., :3].copy()[..., ::-1],
        lambda a: a[3:40, 5:50, 1:2],
        lambda a: a.transpose(1, 0, 2),
        lambda a: np.asfortranarray(a),
        lambda a: np.ascontiguousarray(a.transpose(2, 0, 1)).transpose(1, 2, 0),
        lambda a: np.broadcast_to(a[:1], a.shape),
    ],
)
def test_any_strides(view):
    image = view(noise((50, 70, 4)))
    result = blur(image)
    assert_same(result, blurred(image))
    assert result.flags.c_contiguous and result.flags.writeable


def test_out_is_filled_and_returned_and_its_gaps_are_kept():
    image, canvas = noise((20, 30, 3)), np.full((40, 40, 4), 9, np.uint8)
    window, expected = canvas[::-2, 5:35, :3], canvas.copy()
    expected[::-2, 5:35, :3] = blurred(image)
    assert blur(image, out=window) is window
    assert_same(canvas, expected)


def test_out_takes_a_tuple():
    both = tt.jit(lambda a: (a, a[0] > 0))
    out = np.zeros(3), np.zeros((), bool)
    assert both(np.ones(3), out=out) is out
    assert (out[0].tolist(), out[1].item()) == ([1, 1, 1], True)


def test_memory_that_is_read_only_is_read_and_never_written(tmp_path):
    np.save(tmp_path / "image.npy", noise((9, 9, 3)))
    mapped = np.load(tmp_path / "image.npy", mmap_mode="r")
    assert_same(blur(mapped), blurred(mapped))
    with pytest.raises(ValueError, match="`out` is read-only"):
        blur(noise((9, 9, 3)), out=mapped)


def test_swapped_and_misaligned_bytes_give_the_same_result():
    values = noise(40, np.float32)
    records = np.zeros(40, "u1,f4")
    records["f1"] = values
    for odd in (values.astype(">f4"), records["f1"], np.frombuffer(b"." + values.tobytes(), np.float32, offset=1)):
        assert_same(copy(odd), values)


def test_any_byte_but_zero_is_true():
    pick = tt.jit(lambda mask: tt.func(lambda x: tt.table([10, 20])[mask[x].astype(int)], shape=mask.shape))
    assert pick(np.array([0, 1, 2, 255], np.uint8).view(bool)).tolist() == [10, 20, 20, 20]


def test_other_containers_give_numpy_arrays():
    class Lender:
        __dlpack__ = np.arange(3).__dlpack__
        __dlpack_device__ = np.arange(3).__dlpack_device__

    for given in ([0, 1, 2], memoryview(array.array("q", [0, 1, 2])), Lender()):
        assert_same(copy(given), np.arange(3))


def test_a_large_result_is_not_reused_while_any_view_of_it_lives():
    corner = copy(np.full((600, 600), 1, np.uint8))[:2]
    lent = np.from_dlpack(copy(np.full((600, 600), 2, np.uint8)))
    gc.collect()
    addresses = {copy(np.full((600, 600), 3, np.uint8)).ctypes.data for _ in range(5)}
    assert (corner == 1).all() and (lent == 2).all()
    assert len(addresses) == 1


@pytest.mark.parametrize("mode", ["1", "L", "LA", "I", "I;16", "F", "RGB", "RGBA", "CMYK", "YCbCr", "HSV"])
def test_pillow_images_go_in_without_a_copy_and_come_back(mode):
    image = Image.open(PHOTO).resize((37, 20)).convert("L" if mode == "I;16" else "RGB").convert(mode)
    result = copy(image)
    assert (result.mode, result.size, result.tobytes()) == (mode, image.size, image.tobytes())
    first, second = (by_type[type(image)].export(image) for _ in range(2))
    assert np.shares_memory(first, second) and not first.flags.writeable


def test_a_file_with_a_palette_gives_its_colours():
    saved = io.BytesIO()
    Image.open(PHOTO).quantize(16).save(saved, "png")
    assert_same(blur(Image.open(saved)), blurred(Image.open(saved).convert("RGB")))


def test_images_that_pillow_cannot_lend_are_copied():
    grey = noise((5, 7))
    for image in (Image.fromarray(grey), Image.new("RGB", (2500, 2500), (1, 2, 3)), Image.new("I;16B", (2, 2), 258)):
        np.testing.assert_array_equal(copy(image), np.asarray(image))


def test_what_is_no_image_stays_an_array():
    assert_same(
        tt.jit(lambda image: tt.func(lambda x: image[0, x], shape=2))(Image.new("L", (3, 3), 7)), np.uint8([7, 7])
    )


def test_a_closed_image_is_refused():
    image = Image.open(PHOTO)
    image.close()
    with pytest.raises(ValueError, match="closed image"):
        blur(image)


def test_jax():
    jax = need("jax")
    image = jax.device_put(noise((300, 200, 3)), jax.devices("cpu")[0])
    result = blur(image)
    assert isinstance(result, jax.Array) and result.device == image.device
    assert_same(result, blurred(image))
    with pytest.raises(TypeError, match="`out` cannot be"):
        blur(image, out=result)
    with pytest.raises(TypeError, match="pure_callback"):
        jax.jit(blur)(image)
    with pytest.raises(TypeError, match="JAX would narrow"):
        tt.jit(lambda a: a[0, 0, 0] / 2)(image)
    with pytest.raises(TypeError, match="bfloat16"):
        copy(image.astype("bfloat16"))
    image.delete()
    with pytest.raises(ValueError, match="deleted"):
        blur(image)


@pytest.mark.parametrize("target", ["host-vulkan", "host-c"])
def test_arrays_on_the_host_can_use_another_target(target):
    image = noise((20, 30, 3))
    try:
        result = blur.replace(target=target)(image)
    except RuntimeError as error:
        lacks(error)
    assert_same(result, blurred(image))
