"""Threads, processes and memory."""

import gc
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, blur, blurred, noise, run_python

import tintype_lang as tt


def scale(a, gain):
    return tt.func(lambda x: a[x] * gain, shape=a.shape)


def test_pickling_keeps_the_function_and_its_options():
    # The pipeline has gone by the time that it is loaded, as in another process.
    saved = pickle.dumps(tt.jit(scale, static="gain", fast_math=True))
    gc.collect()
    again = pickle.loads(saved)
    assert (again.static, again.fast_math, again([1, 2], 3).tolist()) == (("gain",), True, [3, 6])
    assert pickle.loads(saved) is again, "a worker would compile for each task"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_pool_of_processes(method):
    images = [noise((600, 800, 3), seed=seed) for seed in range(3)]
    # The parent's threads are running by the time it forks.
    blur(images[0])
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map_async(blur, images).get(300)
    for result, image in zip(results, images, strict=True):
        assert_same(result, blurred(image))


def test_threads_share_a_pipeline_from_its_first_call():
    fresh, images = blur.replace(), [noise((10 + 40 * seed, 200, 3), seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for result, image in zip(pool.map(fresh, images), images, strict=True):
            assert_same(result, blurred(image))


def test_other_threads_run_during_a_call():
    @tt.jit
    def fill(a):
        slow = tt.func(
            lambda x: tt.while_loop(lambda v: v != 0, lambda v: v * 5 | 1, (a[0] + x).astype(np.uint32), limit=10**6)
        )
        return tt.func(lambda x: slow[x] | 1, shape=1000)

    def watch():
        while not is_done and not seen:
            if 0 < np.count_nonzero(out) < out.size:
                seen.append(True)

    # Only a thread that runs while the call does can see the output half written.
    out, seen, is_done = np.zeros(1000, np.uint32), [], False
    watcher = threading.Thread(target=watch)
    watcher.start()
    fill.replace(schedule=lambda s: None)(np.ones(1, np.uint32), out=out)
    is_done = True
    watcher.join()
    assert seen


def test_the_number_of_threads_can_be_set():
    code = """
import os, tintype_lang as tt
from support import blur, noise

image, before = noise((1000, 1000, 3)), len(os.listdir("/proc/self/task"))
for count in (1, 3):
    tt.set_threads(count)
    blur(image)
    print(len(os.listdir("/proc/self/task")) - before)
"""
    assert run_python(code).split() == ["0", "2"]


def test_a_million_calls_leak_nothing():
    """A build without optimisation would take minutes, and makes a fifth of them."""
    code = """
import contextlib, gc, sys, numpy as np, tintype_lang as tt

def resident():
    gc.collect()
    pages = int(open("/proc/self/statm").read().split()[1])
    return pages * 4096, sys.getallocatedblocks(), sys.getrefcount(a), sys.getrefcount(a.dtype)

def function(a, gain, mode="add"):
    return tt.func(lambda x: a[x] * gain, shape=a.shape[0] - 1)

def work(calls):
    for _ in range(calls // 2):
        pipeline(a, 2.0)
        pipeline(a, gain=2, mode="other", out=out)
    for _ in range(calls // 100):
        with contextlib.suppress(ValueError):
            pipeline(a, 2.0, out=a)
    for _ in range(calls // 10_000):
        tt.jit(function)(a, 2.0)

a, out, pipeline = np.ones(4, np.float32), np.ones(3, np.float32), tt.jit(function)
calls = 1_000_000 if tt._core.IS_OPTIMISED else 200_000
work(calls // 20)
before = resident()
work(calls)
print(*(after - earlier for after, earlier in zip(resident(), before)))
"""
    resident, blocks, *references = map(int, run_python(code).split())
    assert resident < 1 << 20
    assert blocks < 500
    assert references == [0, 0]


def test_the_import_brings_in_no_other_library():
    code = "import sys, numpy; before = set(sys.modules); import tintype_lang; print(*(set(sys.modules) - before))"
    assert {name.partition(".")[0] for name in run_python(code).split()} - sys.stdlib_module_names == {"tintype_lang"}


def test_a_child_that_is_forked_during_the_first_compile_can_compile():
    code = """
import os, signal, threading, time
from support import blur, blurred, noise
image = noise((60, 80, 3))
thread = threading.Thread(target=blur, args=(image,))
thread.start()
children = []
while thread.is_alive() and len(children) < 12:
    children.append(os.fork())
    if not children[-1]:
        signal.alarm(90)
        os._exit(int((blur.replace()(image) != blurred(image)).any()))
    time.sleep(0.001)
print({os.waitpid(child, 0)[1] for child in children} <= {0})
"""
    assert run_python(code) == "True\n"
