//! Mistakes in the directives about regions and memory.

use tintype::{Extern, Graph, Idx, Layout, Pipeline, Storage};

use super::transcript::{Blur, Transcript};

#[test]
fn dimensions() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    let ([x, y], [u, v]) = (blur.loops(), across.loops());
    t.refusal(&g, &p, |s| {
        let (outer, _) = s.split(x, 8);
        s.bound(outer, 0, 4);
    });
    t.refusal(&g, &p, |s| _ = s.bound(x, 0, input.at((0, 0)).cast::<Idx>()));
    t.refusal(&g, &p, |s| _ = s.bound(x, 0, 4).bound(x, 0, 8));
    t.refusal(&g, &p, |s| _ = s.align_bounds(x, 0, 0));
    t.refusal(&g, &p, |s| _ = s.align_storage(u, u32::MAX));
    t.refusal(&g, &p, |s| _ = s.reorder_storage([y, x]));
    t.refusal(&g, &p, |s| _ = s.reorder_storage([v, v]));
    t.refusal(&g, &p, |s| _ = s.reorder_storage([v, x]));
    t.check();
}

#[test]
fn storage() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { across, blur, p, .. } = Blur::new(&g);
    let ([_, y], [_, v]) = (blur.loops(), across.loops());
    t.refusal(&g, &p, |s| _ = s.compute_at(across, y).store_in(across, Storage::Stack));
    t.refusal(&g, &p, |s| _ = s.store_in(across, Storage::Heap).store_in(across, Storage::Register));
    t.refusal(&g, &p, |s| _ = s.compute_at(across, y).store_root(across).fold_storage(v, 2));
    t.check();
}

#[test]
fn streams() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    t.refusal(&g, &p, |s| _ = s.stream_stores(across));
    t.refusal_for("host-vulkan", &g, &p, |s| _ = s.stream_stores(blur).gpu_tile(blur.loops(), [8, 8]));
    let foreign = g.extern_stage::<u16, 2>("foreign", Extern::c("foreign"), |point| vec![across.at(point).into()]);
    t.refusal(&g, &Pipeline::new("p", input, foreign), |s| _ = s.stream_stores(foreign));
    let counts = g.func("counts", |[_]| 0u8);
    counts.at_mut(0).add(1);
    t.refusal(&g, &Pipeline::new("p", (), counts), |s| _ = s.stream_stores(counts));
    t.check();
}

#[test]
fn memos() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { across, blur, p, .. } = Blur::new(&g);
    t.refusal(&g, &p, |s| _ = s.memoize(across));
    t.refusal(&g, &p, |s| _ = s.memoize(blur));
    let foreign = g.extern_stage::<u16, 1>("foreign", Extern::c("foreign"), |_| vec![]);
    let [plain, other] = ["plain", "other"].map(|name| g.func(name, |[x]| x.cast::<u16>()));
    let (copied, noisy) = (g.func("copied", |[x]| foreign.at(x)), g.func("noisy", |[x]| plain.at(x).print("at", &[])));
    let out = g.func("out", |[x]| copied.at(x) + noisy.at(x) + other.at(x));
    let (p, [[x], [plain_x], [other_x]]) = (Pipeline::new("p", (), out), [out, plain, other].map(|f| f.loops()));
    t.refusal(&g, &p, |s| _ = s.memoize(copied));
    t.refusal(&g, &p, |s| _ = s.memoize(noisy));
    t.refusal(&g, &p, |s| _ = s.memoize(plain).compute_at(plain, x));
    t.refusal(&g, &p, |s| _ = s.memoize(plain).compute_root(other).compute_with(other_x, plain_x));
    t.check();
}

#[test]
fn layouts() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, p, .. } = Blur::new(&g);
    t.refusal(&g, &p, |s| _ = s.layout(across, Layout::Planar));
    t.refusal(&g, &p, |s| _ = s.layout(input, Layout::Interleaved(0)));
    t.refusal(&g, &p, |s| _ = s.layout(input, Layout::Planar).layout(input, Layout::Strided));
    let row = g.func("row", |[_]| 0u8);
    t.refusal(&g, &Pipeline::new("p", (), row), |s| _ = s.layout(row, Layout::Interleaved(3)));
    t.check();
}

#[test]
fn interleaved_images() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    let ([x, c], row) = (blur.loops(), g.func("row", |[_]| 0u8));
    t.refusal(&g, &Pipeline::new("p", (), row), |s| _ = s.interleaved(row, 3));
    t.refusal(&g, &p, |s| _ = s.interleaved(input, 0));
    t.refusal(&g, &p, |s| _ = s.interleaved(across, 3));
    t.refusal(&g, &p, |s| _ = s.bound(c, 0, 3).interleaved(blur, 3));
    t.refusal(&g, &p, |s| _ = s.interleaved(blur, 3).unroll(c, 3));
    t.refusal(&g, &p, |s| _ = s.interleaved(blur, 3).fuse(x, c));
    t.refusal(&g, &p, |s| _ = s.interleaved(input, 3).layout(input, Layout::Planar));
    t.check();
}

#[test]
fn prefetches() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    let [x, y] = blur.loops();
    t.refusal(&g, &p, |s| _ = s.prefetch(input, y, 100_000));
    t.refusal(&g, &p, |s| _ = s.vectorize(y, 4).prefetch(input, x, 2));
    t.refusal(&g, &p, |s| _ = s.compute_at(across, y).prefetch(across, y, 2));
    t.refusal(&g, &p, |s| _ = s.compute_root(across).prefetch(input, y, 2));
    t.check();
}
