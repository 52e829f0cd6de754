//! Where rows are prefetched without being asked for.

use tintype::{Artifact, Expr, Graph, Pipeline, Schedule};

use super::innermost_loops;
use crate::fixtures::emit;

fn loops_that_prefetch<'g, I, O>(pipeline: &Pipeline<'g, I, O>, s: &Schedule<'g>) -> Vec<String> {
    let mut loops = innermost_loops(&emit(pipeline, s, "x86-64-linux-avx512", Artifact::Stmt));
    loops.retain(|body| body.contains("prefetch "));
    loops
}

fn count(body: &str, buffer: &str) -> usize {
    body.lines().filter(|line| line.contains("prefetch ") && line.contains(buffer)).count()
}

#[test]
fn the_costliest_stage_of_a_row_prefetches_the_next_for_all() {
    let g = Graph::new();
    let input = g.input::<f32, 3>("input");
    let grey = g.func("grey", |[x, y]| (0..3).map(|c| input.at((x, y, c))).sum::<Expr<f32>>());
    let out = g.func("out", |[x, y]| (grey.at((x, y - 1)) * grey.at((x, y + 1))).exp().sqrt());
    let ([x, y], mut s) = (out.loops(), g.schedule());
    s.vectorize(x, 16).store_root(grey).compute_at(grey, y).vectorize(grey.loops()[0], 16);
    let loops = loops_that_prefetch(&Pipeline::new("p", input, out), &s);
    let [body] = &loops[..] else { panic!("{loops:#?}") };
    assert!(body.contains("sqrt") && (count(body, "input"), count(body, "out.")) == (3, 1), "{body}");
}

#[test]
fn a_stencil_prefetches_only_its_last_row_and_nothing_that_is_streamed() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let out = g.func("out", |[x, y]| (0..9).map(|i| input.at((x + i % 3, y + i / 3))).sum::<Expr<f32>>());
    let (pipeline, mut s) = (Pipeline::new("p", input, out), g.schedule());
    let [x, y] = out.loops();
    s.stream_stores(out);
    // The CPU follows whole rows by itself, but not those of a tile.
    assert_eq!(loops_that_prefetch(&pipeline, s.clone().vectorize(x, 16)), [""; 0]);
    let (tiles, x) = s.split(x, 1024);
    s.reorder([y, tiles]).vectorize(x, 16);
    let loops = loops_that_prefetch(&pipeline, &s);
    let [body] = &loops[..] else { panic!("{loops:#?}") };
    assert_eq!((count(body, "input"), count(body, "")), (1, 1), "{body}");
}

#[test]
fn a_sum_over_taps_is_left_alone() {
    let g = Graph::new();
    let (input, taps) = (g.input::<f32, 2>("input"), g.input::<f32, 1>("taps"));
    let window = g.domain("window", 0, taps.extents()[0]);
    let [k] = window.coords();
    let out = g.func("out", |[x, y]| window.sum(taps.at(k) * input.at((x, y + k))));
    let pipeline = Pipeline::new("p", (input, taps), out);
    assert_eq!(loops_that_prefetch(&pipeline, g.schedule().vectorize(out.loops()[0], 64)), [""; 0]);
}
