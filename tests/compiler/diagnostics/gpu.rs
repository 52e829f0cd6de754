//! Schedules whose GPU loops do not form kernels.

use tintype::{Extern, Graph, Layout, Pipeline, Storage};

use super::transcript::{Blur, Transcript};

const GPU: &str = "x86-64-linux-vulkan";

#[test]
fn loops() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { blur, p, .. } = Blur::new(&g);
    let [x, y] = blur.loops();
    t.refusal_for(GPU, &g, &p, |_| {});
    t.refusal(&g, &p, |s| _ = s.gpu_tile([x, y], [8, 8]));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_threads([x]));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x]).gpu_blocks([y]));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x]).parallel(y));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([y]).parallel(x));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([y]).gpu_threads([x]));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([y]).never_partition(x));
    t.refusal_for(GPU, &g, &p, |s| _ = s.unroll(y, 2).gpu_blocks([x, y]));
    t.refusal_for(GPU, &g, &p, |s| {
        let tile = s.tile([x, y], [8, 8]);
        s.gpu_blocks([tile.inner, tile.outer].concat());
    });
    t.check();
}

#[test]
fn stages_inside_kernels() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    let ([x, y], [_, v]) = (blur.loops(), across.loops());
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).compute_at(across, y));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([y]).compute_at(across, y));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).compute_at(across, x).gpu_blocks([v]));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).compute_at(across, x).store_in(across, Storage::Stack));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).gpu_single_thread(blur));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).layout(input, Layout::Planar));
    t.refusal_for(GPU, &g, &p, |s| {
        let tile = s.gpu_tile([x, y], [8, 8]);
        s.compute_at(across, tile.threads[0]).gpu_threads([v]);
    });
    t.refusal_for(GPU, &g, &p, |s| {
        let tile = s.gpu_tile([x, y], [8, 8]);
        s.compute_at(across, tile.threads[0]).store_in(across, Storage::Heap);
    });
    t.check();
}

#[test]
fn effects() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let foreign = g.extern_stage::<u8, 1>("foreign", Extern::c("foreign"), |_| vec![]);
    let out = g.func("out", |[x]| foreign.at(x).print("value", &[]));
    let (p, [x]) = (Pipeline::new("p", (), out), out.loops());
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x]).compute_at(foreign, x));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x]));
    t.check();
}
