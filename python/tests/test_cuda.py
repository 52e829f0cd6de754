"""CuPy's and JAX's arrays on a GPU, and the examples there."""

import apps
import everyday
import numpy as np
import pytest
from support import assert_same, blur, blurred, copy, noise

cupy = pytest.importorskip("cupy")


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[::-1, ::2, ::-1], lambda a: a.transpose(1, 0, 2)[1:]])
def test_cupy(view):
    image = view(cupy.asarray(noise((50, 70, 3))))
    result = blur(image)
    assert isinstance(result, cupy.ndarray)
    assert_same(result.get(), blurred(image.get()))
    out = view(cupy.zeros((50, 70, 3), np.uint8))
    assert_same(blur(image, out=out).get(), result.get())


def test_cupy_s_current_stream_is_used_and_may_end():
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin() { for (long long t = clock64(); clock64() - t < 2e6;); }', "spin"
    )
    for value in range(100):
        with cupy.cuda.Stream(non_blocking=True):
            a = cupy.zeros(1000)
            spin((1,), (1,), ())
            a += value
            assert (copy(a) == value).all()


def test_jax():
    jax = pytest.importorskip("jax")
    image = jax.device_put(noise((500, 700, 3)), jax.devices("gpu")[0])
    first, second = blur(image), blur(image // 2)
    assert isinstance(first, jax.Array) and first.device == image.device
    assert_same(first, blurred(image))
    assert_same(second, blurred(image // 2))
    assert [copy(image[0, 0, channel]) for channel in range(3)] == list(image[0, 0])


def test_libraries_are_not_mixed_on_a_gpu():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="different libraries"):
        copy(cupy.ones(3), out=torch.ones(3, dtype=torch.float64, device="cuda"))


RGB, PLANAR, GREY = noise((301, 403, 3)), noise((3, 301, 403), np.float32), noise((301, 403))


@pytest.mark.parametrize(
    ("pipeline", "arguments", "tolerance"),
    [
        (apps.blur, (GREY.astype(np.uint16),), 0),
        (apps.unsharp, (PLANAR,), 1e-3),
        (apps.harris, (PLANAR,), 1e-6),
        (apps.hist, (noise((3, 301, 403)),), 0),
        (apps.stencil_chain, (noise((301, 403), np.uint16),), 0),
        (apps.local_laplacian, (noise((3, 301, 403), np.uint16),), 4),
        (apps.nl_means, (PLANAR,), 1e-4),
        (everyday.nv12, (GREY, noise((151, 202, 2))), 0),
        (everyday.letterbox, (RGB,), 1e-3),
        (everyday.warp_affine, (RGB, 0.87, -0.23, 20.0, 0.23, 0.87, -10.0), 1),
        (everyday.gaussian, (RGB, 3.0), 1),
        (everyday.median, (RGB, 5), 0),
        (everyday.integral, (GREY,), 0),
        (everyday.adaptive_threshold, (GREY,), 0),
        (everyday.resize, (RGB, 0.5), 1),
        (everyday.softmax, (PLANAR[0],), 1e-7),
        (everyday.mat_mul_i8, (GREY, noise((403, 77), np.int8)), 0),
        (everyday.seam, (GREY,), 0),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_an_example_gives_what_it_does_on_the_cpu(pipeline, arguments, tolerance):
    on_gpu = [cupy.asarray(each) if isinstance(each, np.ndarray) else each for each in arguments]
    np.testing.assert_allclose(pipeline(*on_gpu).get(), pipeline(*arguments), rtol=0, atol=tolerance)
