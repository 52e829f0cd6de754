//! The loops that a user can print, with their storage sizes and how often stages are computed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tintype::{Artifact, Buffer, Context, Extern, Graph, Idx, Pipeline, Schedule, Storage, Tail};

use super::transcript::{Blur, assert_matches_snapshot, jit, schedule};
use crate::fixtures::emit;

fn placements<'g>(g: &'g Graph, Blur { across, blur, .. }: &Blur<'g>) -> Vec<Schedule<'g>> {
    let (across, [x, y], [u, _]) = (*across, blur.loops(), across.loops());
    vec![
        schedule(g, |s| _ = s.compute_root(across)),
        schedule(g, |s| _ = s.compute_at(across, y)),
        schedule(g, |s| _ = s.compute_at(across, y).store_root(across)),
        schedule(g, |s| _ = s.compute_at(across, x).hoist_storage(across, y)),
        schedule(g, |s| _ = s.compute_root(across).unroll(u, 16).tail(u, Tail::RoundUp)),
        schedule(g, |s| {
            let tile = s.tile([x, y], [32, 8]);
            s.compute_at(across, tile.outer[0]);
        }),
        schedule(g, |s| {
            let (strip, row) = s.split(y, 16);
            s.parallel(strip).store_at(across, strip).compute_at(across, row);
        }),
    ]
}

#[test]
fn stencils() {
    let g = Graph::new();
    let blur = Blur::new(&g);
    let print = |s| blur.p.query(s).shape(blur.input, [0..102, 0..62]).output(blur.blur, [0..100, 0..60]).loop_nest();
    let schedules = [vec![g.schedule()], placements(&g, &blur)].concat();
    assert_matches_snapshot(&schedules.iter().map(|s| print(s).unwrap()).collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_factor_is_what_a_call_computes() {
    let g = Graph::new();
    let input = g.input::<u16, 2>("input");
    let across = g.func("across", |[x, y]| input.at((x, y)).print("", &[]));
    let blur = g.func("blur", |[x, y]| across.at((x, y)) + across.at((x + 1, y + 2)));
    let p = Pipeline::new("p", input, blur);

    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    let context = Context::new().with_printer(move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
    for s in placements(&g, &Blur { input, across, blur, p: p.clone().untyped() }) {
        let text = p.query(&s).output(blur, [0..100, 0..60]).loop_nest().unwrap();
        let claim = text.split("compute across, ").nth(1).unwrap().split_whitespace().next().unwrap();
        let claim: f64 = if claim == "once" { 1.0 } else { claim.parse().unwrap() };
        let (image, mut out) = (Buffer::new([128, 62]).unwrap(), Buffer::new([100, 60]).unwrap());
        jit(&g, &p, |own| *own = s).run(&context, &image, &mut out).unwrap();
        let factor = count.swap(0, Ordering::Relaxed) as f64 / (101.0 * 62.0);
        assert!((claim - factor).abs() < 0.006, "it is computed {factor} times over:\n{text}");
    }
}

#[test]
fn an_estimate_says_so() {
    let g = Graph::new();
    let Blur { across, blur, p, .. } = Blur::new(&g);
    let mut s = g.schedule();
    let tile = s.tile(blur.loops(), [10, 10]);
    let tiles = s.fuse(tile.outer[0], tile.outer[1]);
    let text = p.query(s.compute_at(across, tiles)).loop_nest().unwrap();
    assert!(text.contains("compute across, about 1.2 times over"), "{text}");
}

#[test]
fn reductions() {
    let g = Graph::new();
    let (image, radius) = (g.input::<u8, 2>("image"), g.param::<i32>("radius"));
    let (pixels, r) = (g.domain("pixels", image.origin(), image.extents()), g.domain("r", 0, radius.cast::<Idx>()));
    let histogram = g.func("histogram", |[_]| 0u32);
    let count = histogram.at_mut(image.at(pixels.coords()).cast::<Idx>()).add(1);
    let ends = g.func("ends", |[x]| (histogram.at(x), r.maximum(histogram.at(x + r.coords()[0]))));
    let foreign = g.extern_stage::<u32, 1>("foreign", Extern::c("foreign"), |[x]| vec![ends.at(x).1.into()]);
    let (p, [_, y]) = (Pipeline::new("p", (image, radius), foreign), count.loops());

    let atomic = schedule(&g, |s| _ = s.atomic(count).parallel(y));
    let factored = schedule(&g, |s| {
        let (strip, _) = s.split(y, 256);
        let [.., strip] = s.rfactor([strip]).partial.loops::<3>();
        s.parallel(strip);
    });
    let texts = [p.query(&atomic).loop_nest(), p.query(&factored).param(radius, 5).loop_nest()];
    assert_matches_snapshot(&texts.map(Result::unwrap).join("\n"));
}

#[test]
fn other_directives() {
    let g = Graph::new();
    let Blur { input, across, blur, p } = Blur::new(&g);
    let ([x, y], [u, v]) = (blur.loops(), across.loops());
    let gpu = schedule(&g, |s| {
        let tile = s.gpu_tile([x, y], [16, 8]);
        s.compute_at(across, tile.blocks[0]).gpu_threads([u, v]);
    });
    let specialized = schedule(&g, |s| {
        let wide = schedule(&g, |s| _ = s.vectorize(x, 16).prefetch(input, y, 2));
        s.specialize(s.stride(blur, 0).eq(1), wide);
        s.compute_at(across, y).reorder_storage([v, u]).align_storage(v, 4);
    });
    let warned = schedule(&g, |s| _ = s.compute_at(across, x).store_in(across, Storage::Register));
    let warned = emit(&p, &warned, "x86-64-linux", Artifact::LoopNest);
    let (warned, warning) = warned.split_once("warning: ").unwrap();
    assert!(warning.starts_with(file!()) && warning.contains("not in registers"), "{warning}");

    let sharp = g.func("sharp", |[x, y]| across.at((x, y)) - input.at((x, y)));
    let merged = schedule(&g, |s| _ = s.compute_with(sharp.loops()[1], y).compute_at(across, y));
    let both = Pipeline::new("p", input, (blur, sharp));
    let texts = [p.query(&gpu), p.query(&specialized), both.query(&merged)].map(|query| query.loop_nest().unwrap());
    assert_matches_snapshot(&[&texts[..], &[warned.into()]].concat().join("\n"));
}
