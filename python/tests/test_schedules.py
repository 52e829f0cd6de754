"""Hand schedules, tuning, and what a pipeline shows of itself."""

import html
import pickle
import subprocess

import numpy as np
import pytest
from support import assert_same, blur, blurred, lacks, noise

import tintype_lang as tt

IMAGE = noise((70, 90, 3))


def sliding(s):
    y, x, c = s["blur"].loops
    strip, row = s.split(y, 16)
    s.pixels("image", 3).pixels("blur", 3).bound(c, 3).unroll(c, 3).parallel(strip).vectorize(x, s.lanes(np.uint8))
    s.store_at("across", strip).compute_at("across", row).fold_storage(s["across"].loops[0], 4)


def tiled(s):
    y, x, c = s["blur"].loops
    (rows, columns), (v, u) = s.tile([y, x], [8, 32])
    task = s.fuse(rows, columns)
    s.reorder(task, c, v, u)
    u_outer, _ = s.split(u, 5)
    s.parallel(task).tail(u_outer, "guard").never_partition(v).stream_stores("blur")
    s.compute_at("across", task).store_in("across", "heap").reorder_storage(*s["across"].loops[::-1])
    s.compute_at(s.wrap("image"), task).prefetch("image", task, 1)


def specialized(s):
    width = s.arguments["image"].shape[1]
    s.specialize(width > 64, lambda wide: wide.compute_root("across").split(wide["blur"].loops[1], width // 2))


def partial(s):
    s.compute_root("across").complete()


@pytest.mark.parametrize(
    ("schedule", "shown"),
    [
        (sliding, "y folded"),
        (tiled, "compute image.in"),
        (specialized, "compute across"),
        (partial, "across: at the root"),
    ],
)
def test_a_schedule_changes_the_loops_and_not_the_answer(schedule, shown):
    scheduled = blur.replace(schedule=schedule)
    assert shown in scheduled.loop_nest(IMAGE)
    assert_same(scheduled(IMAGE), blurred(IMAGE))
    assert_same(scheduled(IMAGE[:9, :9]), blurred(IMAGE[:9, :9]))


def test_loops_are_listed_from_the_outermost():
    nest = blur.replace(schedule=lambda s: s.reorder(*(s["blur"].loops[axis] for axis in (2, 0, 1)))).loop_nest(IMAGE)
    assert nest.index("blur.c") < nest.index("blur.y") < nest.index("blur.x")


def test_reductions_scans_and_recursions_can_be_scheduled():
    def by_hand(s):
        strip, _ = s.split(s["total"].reductions[0].updates[0].loops[0], 100)
        parts, _ = s.rfactor(strip)
        s.compute_root(parts).parallel(parts.updates[0].loops[0])
        _, totals, _, _ = s.factor_scan(s["running"].updates[0].loops[0], 64)
        s.parallel(totals.updates[0].loops[0])
        s.vectorize(s.skew(*s["paths"].loops)[1], 4)

    def function(a):
        total = tt.func(lambda: tt.domain(a.shape).sum(lambda i: a[i]), shape=())
        running, (i,) = tt.func(lambda i: a[i], dtype=int, shape=a.shape), tt.span(1, a.shape[0]).coords
        running[i] += running[i - 1]
        paths = tt.recursive(lambda f, y, x: f[y - 1, x] + f[y, x - 1], 1, shape=(9, 9))
        return total, tt.func(lambda i: running[i], shape=a.shape), paths

    a = noise(1000)
    total, running, paths = tt.jit(function, schedule=by_hand)(a)
    assert (total, running.tolist(), paths[-1, -1]) == (a.sum(), a.cumsum().tolist(), 48620)


def test_a_schedule_for_a_gpu():
    def kernels(s):
        assert s.has_gpu
        y, x, c = s["blur"].loops
        blocks, _ = s.reorder(y, x, c).bound(c, 3).gpu_tile([y, x], [8, 16])
        s.compute_at("across", blocks[1]).gpu_threads(*s["across"].loops[:2])

    try:
        result = blur.replace(schedule=kernels, target="host-vulkan")(IMAGE)
    except RuntimeError as error:
        lacks(error)
    assert_same(result, blurred(IMAGE))


def test_a_refused_directive_names_its_line():
    def wrong(s):
        s.split(s["blur"].loops[0], 0)

    with pytest.raises(ValueError, match=rf"test_schedules.py:{wrong.__code__.co_firstlineno + 1}:9: `split`"):
        blur.replace(schedule=wrong)(IMAGE)
    with pytest.raises(KeyError, match=r"no stage or array `acros`.*across"):
        blur.replace(schedule=lambda s: s.compute_root("acros"))(IMAGE)


def test_a_schedule_can_be_saved(tmp_path):
    path = tmp_path / "blur.json"
    blur.replace(schedule=sliding).save_schedule(path, IMAGE)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert blur.replace(schedule=path).loop_nest(IMAGE) == blur.replace(schedule=sliding).loop_nest(IMAGE)
    with pytest.raises(OSError, match="missing"):
        blur.replace(schedule=tmp_path / "missing.json")(IMAGE)


def test_tuning(capsys):
    out = np.zeros_like(IMAGE)
    tuned = blur.replace().tune(1, IMAGE, out=out)
    assert "schedules" in capsys.readouterr().err
    assert not out.any()
    assert_same(pickle.loads(pickle.dumps(tuned))(IMAGE), blurred(IMAGE))


def test_an_interrupt_stops_the_tuner(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tt._text.ProgressLine, "show", interrupt)
    with pytest.raises(KeyboardInterrupt):
        blur.replace().tune(1e6, IMAGE)


def test_emitted_c_builds_and_gives_the_answer(tmp_path):
    ramp = tt.jit(lambda: tt.func(lambda y, x: 10 * y + x, shape=(2, 3), dtype=np.uint8))
    (tmp_path / "pipeline.c").write_text(ramp.c_source())
    (tmp_path / "pipeline.h").write_bytes(ramp.emit("c_header"))
    (tmp_path / "runtime.c").write_bytes(ramp.emit("c_runtime"))
    (tmp_path / "main.c").write_text("""#include <stddef.h>
#include "pipeline.h"
int main(void) {
    uint8_t values[6];
    tin_buffer out = tin_buffer_dense(values, TIN_U8, 2, (const int64_t[]){3, 2});
    return pipeline(tin_context_new(NULL), &out) ? 0 : values[5];
}""")
    subprocess.run(["cc", "main.c", "pipeline.c", "runtime.c", "-pthread", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run(["./a.out"], cwd=tmp_path, check=False).returncode == 12


def test_names_stay_text_in_a_notebook():
    name = '<img src="x">'
    pipeline = tt.jit(lambda a: tt.func(lambda x: a[x], shape=a.shape, name=name))
    nest, profile = pipeline.loop_nest(np.ones(9)), pipeline.profile(np.ones(9))
    assert name in repr(nest) and name in repr(profile)
    assert html.escape(name) in nest._repr_html_()
    assert "<img" not in nest._repr_html_() + profile._repr_html_() + profile.page
