//! Schedules whose GPU loops do not form kernels.

use tintype::{Artifact, Backend, Extern, Graph, Layout, Pipeline, Storage};

use super::transcript::{Blur, Transcript};
use crate::fixtures::target;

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
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([y]).parallel(x));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([y]).never_partition(x));
    t.refusal_for(GPU, &g, &p, |s| _ = s.unroll(y, 2).gpu_blocks([x, y]));
    t.refusal_for(GPU, &g, &p, |s| {
        let tile = s.tile([x, y], [8, 8]);
        s.gpu_blocks([tile.inner, tile.outer].concat());
    });
    t.refusal_for(GPU, &g, &p, |s| {
        let tile = s.tile([x, y], [8, 8]);
        let small = s.tile(tile.inner, [2, 2]);
        s.gpu_blocks(tile.outer).gpu_lanes(small.inner[0]);
        s.gpu_threads([small.inner[1], small.outer[0], small.outer[1]]);
    });
    t.check();
}

#[test]
fn vectors_and_lanes_that_fall_short() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { blur, p, .. } = Blur::new(&g);
    let [x, y] = blur.loops();
    let mut s = g.schedule();
    let ((block, lane), (strip, row)) = (s.split(x, 32), s.split(y, 4));
    s.reorder([row, lane, block, strip]).vectorize(row, 4);
    s.gpu_blocks([block, strip]).gpu_lanes(lane);
    t.warnings(&p.jit(&s, &target("host-vulkan").with_backend(Backend::Cranelift)).unwrap());
    t.check();
}

#[test]
fn stages_inside_kernels() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    let ([x, y], [_, v]) = (blur.loops(), across.loops());
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).compute_at(across, y));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).compute_at(across, x).gpu_blocks([v]));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).compute_at(across, x).store_in(across, Storage::Stack));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).gpu_single_thread(blur));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x, y]).layout(input, Layout::DenseAlong(2)));
    t.refusal_for(GPU, &g, &p, |s| {
        let tile = s.gpu_tile([x, y], [8, 8]);
        s.compute_at(across, tile.threads[0]).gpu_threads([v]);
    });
    t.refusal_for(GPU, &g, &p, |s| {
        let tile = s.gpu_tile([x, y], [8, 8]);
        s.compute_at(across, tile.threads[1]).store_in(across, Storage::Heap);
    });
    t.check();
}

#[test]
fn what_shaders_cannot_express() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let foreign = g.extern_stage::<f32, 1>("foreign", Extern::c("foreign"), |_| vec![]);
    let sums = g.func("sums", |[x]| foreign.at(x));
    sums.at_mut(0).add(1.0);
    let mut s = g.schedule();
    s.gpu_tile(sums.loops(), [8]);
    t.mistakes(Pipeline::new("p", (), sums).emit(&s, &target(GPU), Artifact::Launches).map(drop));

    let (precise, mut s) = (g.func("precise", |[x]| (x.cast::<f64>() / 3.0).cast::<f32>()), g.schedule());
    s.gpu_tile(precise.loops(), [8]);
    t.mistakes(Pipeline::new("p", (), precise).emit(&s, &target(GPU), Artifact::Wgsl).map(drop));

    let (wide, [r], mut s) = (g.func("wide", |[_]| 0u64), g.domain("r", 0, 99).coords(), g.schedule());
    let count = wide.at_mut(r % 4).add(1);
    s.gpu_single_thread(wide).atomic(count).gpu_tile(count.loops(), [8]);
    t.mistakes(Pipeline::new("p", (), wide).emit(&s, &target(GPU), Artifact::Wgsl).map(drop));
    t.check();
}

#[test]
fn effects() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let foreign = g.extern_stage::<u8, 1>("foreign", Extern::c("foreign"), |_| vec![]);
    let out = g.func("out", |[x]| foreign.at(x).print("value", &[]));
    let (p, [x]) = (Pipeline::new("p", (), out), out.loops());
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_blocks([x]).compute_at(foreign, x));
    let printing = g.func("printing", |[x]| x.cast::<i32>().print("value", &[]));
    let mut s = g.schedule();
    s.gpu_blocks(printing.loops());
    t.mistakes(Pipeline::new("p", (), printing).emit(&s, &target(GPU), Artifact::Wgsl).map(drop));
    t.check();
}

#[test]
fn steps_that_threads_take_together() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let (weight, sums) = (g.func("weight", |[y]| y.cast::<i32>()), g.func("sums", |[_, _]| 1i32));
    let ([_, y], [r]) = (sums.coords(), g.domain("r", 1, 99).coords());
    let [r, y] = sums.at_mut((r, y)).set(sums.at((r - 1, y)) + weight.at(y)).loops();
    t.refusal_for(GPU, &g, &Pipeline::new("p", (), sums), |s| {
        let ((_, lane), (block, row)) = (s.split(r, 32), s.split(y, 4));
        s.gpu_blocks([block]).gpu_threads([row]).gpu_lanes(lane).compute_at(weight, row);
    });
    t.refusal_for(GPU, &g, &Pipeline::new("p", (), sums), |s| {
        let ((_, lane), (row, block)) = (s.split(r, 32), s.split(y, 1));
        s.reorder([row, block]).gpu_blocks([block]).gpu_threads([row]).gpu_lanes(lane);
    });
    t.check();
}

#[test]
fn constants() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let (gain, idle, unlisted) = (g.param::<i32>("gain"), g.param::<f32>("idle"), g.param::<i32>("unlisted"));
    let ramp = g.func("ramp", |[x]| x.cast::<i32>() * gain);
    let p = Pipeline::new("p", (gain, idle), ramp);
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_constant(gain + 1).gpu_tile(ramp.loops(), [8]));
    t.refusal_for(GPU, &g, &p, |s| _ = s.gpu_constant(unlisted).gpu_tile(ramp.loops(), [8]));
    let mut s = g.schedule();
    s.gpu_constant(gain).gpu_constant(idle).gpu_tile(ramp.loops(), [8]);
    t.warnings(&p.jit(&s, &target("host-vulkan").with_backend(Backend::Cranelift)).unwrap());
    t.check();
}
