"""PyTorch, on the CPU and on CUDA. It is large, so CI does without it; docs/testing.md says where these run."""

import runpy

import apps
import numpy as np
import pytest
from support import ROOT, assert_same, blur, blurred, copy, noise, python_blocks

import tintype_lang as tt

torch = pytest.importorskip("torch")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


@tt.jit
def normalise(a, gain=1.0, shift=0, *, flip=False):
    """It has scratch memory, a table, parameters and several kernels."""
    signs, src = tt.table(np.float32([1, -1] if flip else [1, 1])), tt.repeat_edge(a)
    peak = tt.func(lambda y: tt.domain(a.shape[1]).max(lambda x: a[y, x]))
    top = tt.func(lambda: tt.domain(a.shape[0]).max(lambda y: peak[y]), shape=())
    return tt.func(lambda y, x: src[y, x + shift] * signs[x % 2] * gain / top[()], shape=a.shape)


def normalised(a, gain=1.0):
    return a * gain / a.max()


@tt.jit
def halves(a):
    return tt.func(lambda y, x: (a[y, 2 * x], a[y, 2 * x] > 0.5), shape=(a.shape[0], a.shape[1] // 2))


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@on_each_device
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a[1::2, 3:, 1:],
        lambda a: a.transpose(0, 1),
        lambda a: a.permute(2, 0, 1).contiguous().permute(1, 2, 0),
        lambda a: a[:1].expand(9, -1, -1),
        lambda a: a.flatten()[1:3001].view(20, 50, 3),
    ],
)
def test_a_tensor_gives_a_tensor_on_its_device(device, view):
    image = view(torch.from_numpy(noise((50, 70, 4))).to(device))
    result = blur(image)
    assert result.device == image.device and result.is_contiguous()
    assert_same(result.cpu(), blurred(image.cpu()))


@on_each_device
@pytest.mark.parametrize("dtype", ["bool", "uint16", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3, 2, 5)])
def test_dtypes_and_ranks(device, dtype, shape):
    tensor = (torch.rand(shape) * 3).floor().to(device, getattr(torch, dtype))
    assert_same(copy(tensor).cpu(), tensor.cpu())


@on_each_device
def test_out(device):
    image, canvas = (
        torch.from_numpy(noise((20, 30, 3))).to(device),
        torch.full((40, 40, 4), 9, dtype=torch.uint8, device=device),
    )
    window, expected = canvas[::2, 5:35, :3], canvas.cpu().numpy().copy()
    expected[::2, 5:35, :3] = blurred(image.cpu())
    assert blur(image, out=window) is window
    assert_same(canvas.cpu(), expected)
    assert canvas._version > 0
    with pytest.raises(ValueError, match="overlaps"):
        blur(image, out=image)


@on_each_device
def test_what_would_be_wrong_in_silence_is_refused(device):
    weights = torch.nn.Parameter(torch.ones(3, device=device))
    with pytest.raises(RuntimeError, match="requires gradients"):
        copy(weights)
    with torch.no_grad():
        assert copy(weights).tolist() == [1, 1, 1]
    assert copy(torch.tensor([1 + 2j], device=device).conj().imag).tolist() == [-2]
    with pytest.raises(TypeError, match="bfloat16"):
        copy(torch.ones(3, dtype=torch.bfloat16, device=device))
    for other in (torch.ones(3).to_sparse(), torch.ones(3, device="meta")):
        with pytest.raises((BufferError, RuntimeError, ValueError)):
            copy(other)
    with pytest.raises((BufferError, RuntimeError, ValueError)):
        torch.vmap(copy)(torch.ones(2, 3, device=device))


@on_each_device
@pytest.mark.parametrize("bytes_left", [0, 8])
def test_a_tensor_whose_storage_has_been_dropped(device, bytes_left):
    tensor = torch.ones(1 << 20, device=device)[2:]
    tensor.untyped_storage().resize_(bytes_left)
    with pytest.raises(ValueError, match="freed"):
        copy(tensor)


@on_each_device
@pytest.mark.parametrize("backend", ["eager", "inductor"])
def test_inside_torch_compile(device, backend):
    @torch.compile(fullgraph=True, backend=backend)
    def model(a, gain):
        even, is_bright = halves(normalise(a + 1, gain, flip=False))
        return even * is_bright + 1

    for shape, gain in [((8, 20), 1.0), ((9, 30), 1.0), ((9, 30), 0.9)]:
        a = torch.rand(shape, device=device)
        even = normalised(a + 1, gain)[:, ::2]
        torch.testing.assert_close(model(a, gain), even * (even > 0.5) + 1)


def test_a_new_shape_needs_no_new_graph():
    graphs = []
    model = torch.compile(
        lambda a: normalise(a * 2), dynamic=True, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for size in (5, 6, 70):
        torch.testing.assert_close(model(a := torch.rand(size, size + 3)), normalised(a))
    assert len(graphs) == 1


def test_out_and_gradients_inside_torch_compile():
    a, out = torch.rand(4, 6), torch.zeros(4, 6)
    torch.compile(lambda a, out: normalise(a, out=out), fullgraph=True, backend="aot_eager")(a, out)
    torch.testing.assert_close(out, normalised(a))
    with pytest.raises(RuntimeError, match="requires gradients"):
        torch.compile(lambda a: normalise(a), fullgraph=True, backend="aot_eager")(a.requires_grad_())


def test_a_recorded_graph_has_the_call():
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(lambda a: normalise(a) + 1)(torch.rand(3, 4))
    torch.testing.assert_close(graph(a := torch.rand(3, 4)), normalised(a) + 1)


@on_each_device
@pytest.mark.parametrize(("pipeline", "numbers"), [(normalise, (0.5, 2)), (halves, ())])
def test_opcheck(device, pipeline, numbers):
    from tintype_lang._torch import operands

    arguments = operands(pipeline, (torch.rand(6, 10, device=device).T, *numbers), {})
    assert set(torch.library.opcheck(torch.ops.tintype.call.default, arguments).values()) == {"SUCCESS"}


class Blurred(torch.utils.data.Dataset):
    def __init__(self):
        self.transform = blur

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform(torch.from_numpy(noise((300, 400, 3), seed=index)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_in_a_data_loader_s_workers(method):
    Blurred()[0]
    batches = torch.utils.data.DataLoader(Blurred(), 2, num_workers=2, multiprocessing_context=method, timeout=200)
    assert_same(torch.cat(list(batches)), [blurred(noise((300, 400, 3), seed=index)) for index in range(4)])


def test_the_manual(tmp_path):
    blocks = [block for block in python_blocks(ROOT / "docs/python.md") if "import torch" in block]
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    runpy.run_path(str(tmp_path / "page.py"), {"blur": blur}, "__main__")


def keep_the_stream_busy():
    torch.cuda._sleep(200_000_000)


@needs_cuda
def test_two_streams_each_keep_their_order_and_nothing_waits():
    streams, a = [torch.cuda.Stream(), torch.cuda.Stream()], torch.rand(2, 500, 700, device="cuda")
    staged, results = torch.zeros_like(a), [None, None]
    for is_warm in (False, True):
        staged.zero_()
        torch.cuda.synchronize()
        for index, stream in enumerate(streams):
            with torch.cuda.stream(stream):
                keep_the_stream_busy()
                staged[index] = a[index]
                results[index] = normalise(staged[index], 2.0) + 1
        assert not (is_warm and any(stream.query() for stream in streams))
        torch.cuda.synchronize()
    for result, each in zip(results, a, strict=True):
        torch.testing.assert_close(result, normalised(each, 2.0) + 1)


@needs_cuda
@pytest.mark.parametrize("is_warm", [False, True])
def test_in_a_cuda_graph(is_warm):
    pipeline, a, graph = normalise.replace(), torch.rand(300, 500, device="cuda"), torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(is_warm):
            pipeline(a)
    with torch.cuda.graph(graph, stream=stream):
        result = pipeline(a, 2.0)
    # The graph must not depend on memory or kernels that later calls reuse or free.
    with torch.cuda.stream(stream):
        pipeline(a * 5, flip=True)
    del pipeline
    tt.release_memory()
    for _ in range(3):
        a.copy_(torch.rand_like(a) * 3)
        graph.replay()
        torch.testing.assert_close(result, normalised(a, 2.0))


@needs_cuda
def test_a_call_that_is_replayed_follows_its_arrays_and_can_be_captured():
    images = [noise((200, 300), np.uint16, seed) for seed in range(3)]
    expected, stream, graph = (
        [apps.stencil_chain(image) for image in images],
        torch.cuda.Stream(),
        torch.cuda.CUDAGraph(),
    )
    with torch.cuda.stream(stream):
        for call in range(30):
            tensor = torch.from_numpy(images[call % 3]).cuda()
            assert_same(apps.stencil_chain(tensor).cpu(), expected[call % 3])
            if call % 10 == 9:
                torch.cuda.empty_cache()
        out = torch.empty_like(tensor)
        for _ in range(5):
            apps.stencil_chain(tensor, out=out)
    with torch.cuda.graph(graph, stream=stream):
        apps.stencil_chain(tensor, out=out)
    tensor.copy_(torch.from_numpy(images[0]))
    graph.replay()
    assert_same(out.cpu(), expected[0])


@needs_cuda
def test_in_the_cuda_graphs_of_torch_compile():
    model = torch.compile(lambda a: normalise(a + 1) * 2, mode="reduce-overhead", fullgraph=True)
    for _ in range(5):
        torch.testing.assert_close(model(a := torch.rand(300, 500, device="cuda")), normalised(a + 1) * 2)


@needs_cuda
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_pipeline_that_waits_runs_but_cannot_be_captured():
    careful, a = (
        tt.jit(lambda a: tt.func(lambda x: tt.checked(a[x], a[x] > 0, "positive"), shape=a.shape)),
        torch.ones(9, device="cuda"),
    )
    assert careful(a).tolist() == [1] * 9
    with pytest.raises(ValueError, match="positive"):
        careful(-a)
    with pytest.raises(RuntimeError, match="cannot capture"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        careful(a)
    assert careful(a).tolist() == [1] * 9


@needs_cuda
def test_a_pipeline_that_prints_goes_through_the_host(capfd):
    noisy = tt.jit(lambda a: tt.func(lambda x: tt.printed(a[x] + 1, "seen"), shape=a.shape))
    assert noisy(torch.arange(4, device="cuda")[::2]).tolist() == [1, 3]
    assert capfd.readouterr().err.split() == ["seen", "1", "seen", "3"]


@needs_cuda
def test_arrays_on_two_devices_are_refused():
    with pytest.raises(ValueError, match=r"`out` is on the CPU, but `array` is on cuda:0"):
        copy(torch.ones(3, device="cuda"), out=torch.ones(3))


@needs_cuda
def test_tuning_and_profiling_on_cuda():
    image = torch.from_numpy(noise((500, 700, 3))).cuda()
    assert "gpu" in blur.loop_nest(image).lower()
    assert "kernel" in blur.profile(image)
    assert_same(blur.replace().tune(2, image)(image).cpu(), blurred(image.cpu()))


def test_a_graph_knows_the_dtype_that_a_large_int_gives():
    scale = tt.jit(lambda a, k: tt.func(lambda *at: a[at] * k, shape=a.shape))
    ones = torch.ones(2, 3)
    compiled = torch.compile(lambda a, k: scale(a, k) + 1, backend="aot_eager")
    for k in (2, 3, 2**40):
        assert_same(compiled(ones, k), scale(ones, k) + 1)


def test_a_graph_takes_no_array_but_a_tensor():
    add = tt.jit(lambda a, b: tt.func(lambda i: a[0] + b[i], shape=b.shape))
    with pytest.raises(Exception, match="`a` must be a tensor"):
        torch.compile(lambda b: add([2], b), backend="aot_eager", fullgraph=True)(torch.ones(3))
