//! What the loops over images have left in them: interleaved pixels, edges, resampling and look-ups.

use tintype::{Artifact, Expr, Func, Graph, Idx, Input, Layout, Pipeline, Schedule, select};

use super::innermost_loops;
use crate::fixtures::emit;

const TARGETS: [&str; 2] = ["x86-64-linux-avx2", "x86-64-linux-avx512"];

/// For each target, the innermost loops that store vectors, shortest first.
fn vector_loops<'g, I, O>(pipeline: &Pipeline<'g, I, O>, s: &Schedule<'g>) -> [Vec<String>; 2] {
    TARGETS.map(|target| {
        let mut loops = innermost_loops(&emit(pipeline, s, target, Artifact::Stmt));
        loops.retain(|body| {
            body.lines()
                .any(|line| line.split_once("] ").is_some_and(|sides| sides.0.contains(';') && !line.contains("let ")))
        });
        loops.sort_by_key(String::len);
        assert!(!loops.is_empty());
        loops
    })
}

fn has_any(code: &str, words: &[&str]) -> bool {
    words.iter().any(|word| code.contains(word))
}

/// Whether a vector is put together from elements that are loaded one by one.
fn loads_lanes(code: &str) -> bool {
    code.split("build(").skip(1).any(|lanes| lanes.split(',').next().unwrap().contains('['))
}

type Extend = for<'g> fn(Input<'g, u8, 3>) -> Func<'g, u8, 3>;

#[test]
fn a_maximum_over_interleaved_pixels_runs_on_flat_rows_up_to_every_edge() {
    let boundaries: [Extend; 5] = [
        |input| input.repeat_edge(),
        |input| input.repeat_image(),
        |input| input.mirror_image(),
        |input| input.mirror_interior(),
        |input| input.constant_exterior(0),
    ];
    for extend in boundaries {
        let g = Graph::new();
        let input = g.input::<u8, 3>("input");
        let src = extend(input);
        let out = g.func("out", |[x, y, c]| src.at((x - 2, y, c)).max(src.at((x + 1, y + 1, c))));
        let (pipeline, [x, y, c], mut s) = (Pipeline::new("p", input, out), out.loops(), g.schedule());
        s.layout(input, Layout::Interleaved(3)).layout(out, Layout::Interleaved(3)).bound(c, 0, 3).reorder([c, x, y]);
        let mut fused = s.clone();
        let flat = fused.fuse(c, x);
        for s in [s.unroll(c, 3).vectorize(x, 64), fused.vectorize(flat, 64)] {
            for loops in vector_loops(&pipeline, s) {
                assert!(!has_any(&loops[0], &["shuffle", "permute", "gather", "build("]), "{}", loops[0]);
            }
            let code = emit(&pipeline, s, TARGETS[0], Artifact::Stmt);
            assert!(code.contains("permute_bytes") && !loads_lanes(&code) && !code.contains("gather"), "{code}");
        }
    }
}

#[test]
fn an_input_at_a_fraction_of_x_is_loaded_in_vectors() {
    for divisor in [2, 3, 4, 8] {
        let g = Graph::new();
        let input = g.input::<u8, 1>("input");
        let out = g.func("out", |[x]| input.at(x / divisor));
        for loops in vector_loops(&Pipeline::new("p", input, out), g.schedule().vectorize(out.loops()[0], 64)) {
            assert!(!loads_lanes(&loops[0]) && !loops[0].contains("gather"), "{}", loops[0]);
        }
    }
}

#[test]
fn bilinear_taps_are_fetched_together_at_32_bit_offsets() {
    for (channels, gathers, loads) in [(1, 2, 0), (3, 0, 16)] {
        let g = Graph::new();
        let (input, scale) = (g.input::<u8, 3>("input"), g.param::<f32>("scale"));
        let src = input.repeat_edge();
        let out = g.func("out", |[x, y, c]| {
            let [u, v] = [x, x + y].map(|at| (at.cast::<f32>() * scale).cast::<Idx>());
            (0..4).map(|corner| src.at((u + corner % 2, v + corner / 2, c)).cast::<i32>()).sum::<Expr<i32>>()
        });
        let mut s = g.schedule();
        s.interleaved(input, channels).interleaved(out, channels).vectorize(out.loops()[0], 8);
        let [loops, _] = vector_loops(&Pipeline::new("p", (input, scale), out), &s);
        let counts = ["gather_words(", "input.rows["].map(|what| loops[0].matches(what).count());
        assert!(counts == [gathers, loads] && !loops[0].contains("select(i64"), "{}", loops[0]);
    }
}

#[test]
fn a_table_of_256_bytes_from_the_caller_is_permuted() {
    let g = Graph::new();
    let (curve, keys) = (g.input::<u8, 1>("curve"), g.input::<u8, 1>("keys"));
    let out = g.func("out", |[x]| curve.at(keys.at(x).cast::<Idx>()));
    for loops in vector_loops(&Pipeline::new("p", (curve, keys), out), g.schedule().vectorize(out.loops()[0], 64)) {
        assert!(
            loops[0].contains("permute") && !loops[0].contains("gather") && !loads_lanes(&loops[0]),
            "{}",
            loops[0]
        );
    }
}

#[test]
fn neighbouring_entries_of_a_large_table_are_one_load() {
    let g = Graph::new();
    let (curve, keys) = (g.input::<f32, 1>("curve"), g.input::<u16, 1>("keys"));
    let out = g.func("out", |[x]| curve.at(keys.at(x).cast::<Idx>()) - curve.at(keys.at(x).cast::<Idx>() + 1));
    for loops in vector_loops(&Pipeline::new("p", (curve, keys), out), g.schedule().vectorize(out.loops()[0], 16)) {
        assert!(loops[0].matches("curve.rows[").count() == 16 && !loops[0].contains("gather"), "{}", loops[0]);
    }
}

#[test]
fn a_division_by_a_parameter_is_set_up_once() {
    let g = Graph::new();
    let (input, side) = (g.input::<i32, 1>("input"), g.param::<i32>("side"));
    let out = g.func("out", |[x]| input.at(x) / (side * side));
    for loops in vector_loops(&Pipeline::new("p", (input, side), out), g.schedule().vectorize(out.loops()[0], 16)) {
        assert!(loops[0].contains("mul_halves") && !has_any(&loops[0], &["div", " / ", "lane<"]), "{}", loops[0]);
    }
}

#[test]
fn a_test_for_the_edge_leaves_the_interior_with_its_clamp() {
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    let last = input.extents()[0] - 1;
    let out = g.func("out", |[x]| {
        let (left, right) = (x - 1, x + 1);
        select(left.ge(0) & left.le(last), input.at(left.clamp(0, last)), 0.0)
            + select(right.lt(0) | right.gt(last), 1.0, input.at(right.clamp(0, last)))
    });
    for loops in vector_loops(&Pipeline::new("p", input, out), g.schedule().vectorize(out.loops()[0], 16)) {
        assert!(!has_any(&loops[0], &["select", "min(", "max(", "permute"]), "{}", loops[0]);
    }
}

#[test]
fn half_cache_lines_are_not_streamed_to_several_planes_in_turn() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let out = g.func("out", |[x, c]| input.at((x, c)) * 2.0);
    let (pipeline, [x, c], mut s) = (Pipeline::new("p", input, out), out.loops(), g.schedule());
    let streams = |s: &_| vector_loops(&pipeline, s).map(|loops| loops[0].contains("stream"));
    assert_eq!(streams(s.stream_stores(out).vectorize(x, 16)), [true, true]);
    assert_eq!(streams(s.bound(c, 0, 3).reorder([c, x]).unroll(c, 3)), [false, true]);
}

#[test]
fn taps_of_a_stage_that_may_be_enlarged_have_a_loop_of_permutes() {
    let g = Graph::new();
    let (input, step) = (g.input::<f32, 1>("input"), g.param::<f32>("step"));
    let (src, taps) = (input.repeat_edge(), g.domain("taps", 0, (step * 6.0).cast::<Idx>()));
    let out = g.func("out", |[x]| taps.sum(src.at((x.cast::<f32>() * step).cast::<Idx>() + taps.coords()[0])));
    let mut s = g.schedule();
    s.compute_root(src).vectorize(out.loops()[0], 16);
    for loops in vector_loops(&Pipeline::new("p", (input, step), out), &s) {
        assert!(loops.iter().any(|body| body.contains("permute") && !body.contains("gather")), "{loops:#?}");
        assert!(loops.iter().any(|body| body.contains("gather")), "{loops:#?}");
    }
}
