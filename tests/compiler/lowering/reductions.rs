//! What the loops of sums and scans have left in them.

use tintype::{Artifact, Graph, Idx, Pipeline, Schedule};

use super::innermost_loops;
use crate::fixtures::emit;

const AVX2: &str = "x86-64-linux-avx2";

fn loops<'g, I, O>(pipeline: &Pipeline<'g, I, O>, s: &Schedule<'g>) -> Vec<String> {
    innermost_loops(&emit(pipeline, s, AVX2, Artifact::Stmt))
}

/// The buffers that the lines of `body` store to, without the variables.
fn stores_in(body: &str) -> Vec<&str> {
    let stores = body.lines().map(str::trim).filter(|line| !line.starts_with("let ") && !line.starts_with("if "));
    let places = stores.filter_map(|line| line.split_once("] ")?.0.split_once('['));
    places.filter(|(_, index)| *index != "0" && !index.starts_with("0;")).map(|(buffer, _)| buffer).collect()
}

#[test]
fn a_softmax_reduces_each_row_once_and_in_vectors() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let row = g.domain("row", 0, input.extents()[0]);
    let [k] = row.coords();
    let power = g.func("power", |[x, y]| (input.at((x, y)) - row.maximum(input.at((k, y)))).exp());
    let out = g.func("out", |[x, y]| power.at((x, y)) / row.sum(power.at((k, y))));
    let (pipeline, mut s) = (Pipeline::new("p", input, out).fast_math(), g.schedule());
    let nest = pipeline.query(s.vectorize(out.loops()[0], 8)).loop_nest().unwrap();
    let (ahead, within) = nest.split_once("for out.x").unwrap_or_else(|| panic!("{nest}"));
    assert_eq!([" maximum over row", " sum over row"].map(|name| ahead.matches(name).count()), [1, 1], "{nest}");
    assert!(ahead.matches("vectorized").count() == 2 && !within.contains("over row"), "{nest}");
}

#[test]
fn a_sum_vectorized_along_its_own_loop_has_no_horizontal_step_inside() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (all, row) = (g.domain("all", (0, 0), input.extents()), g.domain("row", 0, input.extents()[0]));
    let total = g.func("total", |[_]| 0);
    let update = total.at_mut(0).add(input.at(all.coords()));
    let least = g.func("least", |[y]| row.minimum(input.at((row.coords()[0], y))));
    let mut s = g.schedule();
    s.vectorize(update.any_loops()[0], 16).vectorize(least.reductions()[0].update.any_loops()[0], 16);
    let loops = loops(&Pipeline::new("p", input, (total, least)), &s);
    let summing: Vec<&String> = loops.iter().filter(|body| body.contains("; 8]") && body.contains("input")).collect();
    assert!(summing.len() >= 2 && summing.iter().any(|body| body.contains("min(input")), "{loops:#?}");
    for body in summing {
        assert!(body.contains("partial") && !body.contains("slice") && !body.contains("total.rows["), "{body}");
    }
}

#[test]
fn a_tile_of_sums_is_not_stored_under_its_taps_even_at_the_edges() {
    let g = Graph::new();
    let (input, weights) = (g.input::<f32, 2>("input"), g.input::<f32, 2>("weights"));
    let total = g.func("total", |[_, _]| 0.0f32);
    let ([x, y], [i, j]) = (total.coords(), g.domain("taps", (0, 0), (3, 3)).coords());
    let update = total.at_mut((x, y)).add(input.at((x + i, y + j)) * weights.at((i, j)));
    let out = g.func("out", |at| total.at(at));
    let ([i, j, x, y], mut s) = (update.loops(), g.schedule());
    let tile = s.tile(out.loops(), [24, 4]);
    s.compute_at(total, tile.outer[0]).reorder([x, y, i, j]).vectorize(x, 8).unroll(x, 3).unroll(y, 4);
    let mut taps = loops(&Pipeline::new("p", (input, weights), out).fast_math(), &s);
    taps.retain(|body| body.contains("fma("));
    assert!(taps.iter().any(|body| body.contains("load_first")), "{taps:#?}");
    assert!(taps.iter().all(|body| body.matches("fma(").count() == 12 && !body.contains("if ")), "{taps:#?}");
    assert!(taps.iter().all(|body| stores_in(body).is_empty()), "{taps:#?}");
}

#[test]
fn an_output_is_not_stored_under_a_radius_that_is_a_parameter() {
    let g = Graph::new();
    let (input, radius) = (g.input::<f32, 1>("input"), g.param::<i32>("radius"));
    let out = g.func("out", |[_]| 0.0f32);
    let ([x], [r]) = (out.coords(), g.domain("r", 0, radius.cast::<Idx>()).coords());
    let [_, x] = out.at_mut(x).add(input.at(x + r)).loops();
    for s in [g.schedule(), g.schedule().vectorize(x, 16).clone()] {
        let mut taps = loops(&Pipeline::new("p", (input, radius), out), &s);
        taps.retain(|body| body.contains("sums"));
        assert!(!taps.is_empty() && taps.iter().all(|body| stores_in(body).is_empty()), "{taps:#?}");
    }
}

#[test]
fn a_short_row_of_sums_is_in_vectors() {
    let g = Graph::new();
    let (words, bytes, taps) = (g.input::<i32, 1>("words"), g.input::<u8, 1>("bytes"), g.domain("taps", 0, 9));
    let [r] = taps.coords();
    let wide = g.func("wide", |[x]| taps.sum(words.at(x + r)));
    let narrow = g.func("narrow", |[x]| taps.sum(bytes.at(x + r)));
    let mut s = g.schedule();
    s.vectorize(wide.loops()[0], 64).vectorize(narrow.loops()[0], 64);
    let loops = loops(&Pipeline::new("p", (words, bytes), (wide, narrow)), &s);
    // AVX2 has masks for 32 bits, and none for bytes.
    assert!(loops.iter().any(|body| body.matches("load_first").count() == 8), "{loops:#?}");
    assert!(loops.iter().all(|body| !body.contains("words.rows[") || body.contains("; 8]")), "{loops:#?}");
    assert!(loops.iter().any(|body| body.contains("bytes.rows[") && body.contains("; 8]")), "{loops:#?}");
}

#[test]
fn a_scan_never_loads_what_it_has_just_stored() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (sums, [r]) = (g.unwritten::<i32, 2>("sums"), g.domain("r", 1, input.extents()[0] - 1).coords());
    let [x, y] = sums.coords();
    let across = sums.at_mut((r, y)).set(sums.at((r - 1, y)) + input.at((r, y)));
    let down = sums.at_mut((x, r)).set(sums.at((x, r - 1)) * 3 + input.at((x, r)));
    let mut s = g.schedule();
    s.vectorize(down.loops::<2>()[1], 8);
    for (s, wanted) in [(s.clone(), "last"), (s.vectorize(across.loops::<2>()[0], 8).clone(), "shuffle")] {
        let mut steps = loops(&Pipeline::new("p", input, sums), &s);
        steps.retain(|body| body.contains("input.rows[") && !body.contains("load_first"));
        assert!(steps.iter().any(|body| body.contains(wanted) && !body.contains("3i32")), "{steps:#?}");
        assert!(steps.iter().any(|body| body.contains("last") && body.contains("; 8]")), "{steps:#?}");
        assert!(steps.iter().all(|body| body.matches(" sums.rows[").count() == 1), "{steps:#?}");
    }
}

#[test]
fn products_of_bytes_are_multiplied_in_pairs() {
    let g = Graph::new();
    let (a, b) = (g.input::<u8, 2>("a"), g.input::<i8, 2>("b"));
    let depth = g.domain("k", 0, a.extents()[0]);
    let [k] = depth.coords();
    let across = g.func("across", |[x, y]| depth.sum(a.at((k, y)).cast::<i32>() * b.at((x, k)).cast::<i32>()));
    let along = g.func("along", |[x, y]| depth.sum(a.at((k, y)).cast::<i32>() * b.at((k, x)).cast::<i32>()));
    let has_one_for_16_products = |loops: &[String], loads: &str| {
        loops.iter().any(|body| body.matches("mul_pairs").count() == 1 && body.matches(loads).count() == 2)
    };
    let found = loops(&Pipeline::new("p", (a, b), across), g.schedule().vectorize(across.loops()[0], 8));
    assert!(has_one_for_16_products(&found, "b.rows["), "{found:#?}");
    assert!(found.iter().any(|body| body.contains("mul_pairs") && body.matches("; 2]").count() == 1), "{found:#?}");
    let k = along.reductions()[0].update.any_loops()[0];
    let found = loops(&Pipeline::new("p", (a, b), along), g.schedule().vectorize(k, 16));
    assert!(has_one_for_16_products(&found, "; 16]"), "{found:#?}");
}

#[test]
fn a_box_sum_slides_along_rows_and_down_columns() {
    let g = Graph::new();
    let (input, side) = (g.input::<u8, 2>("input"), g.param::<i32>("side"));
    let taps = g.domain("taps", 0, side.cast::<Idx>());
    let [k] = taps.coords();
    let down = g.func("down", |[x, y]| taps.sum(input.at((x, y + k)).cast::<i32>()));
    let out = g.func("out", |[x, y]| taps.sum(down.at((x + k, y))));
    let ([x, y], mut s) = (down.loops(), g.schedule());
    s.compute_root(down).reorder([y, x]).vectorize(x, 8).vectorize(out.loops()[0], 32);
    let stmt = emit(&Pipeline::new("p", (input, side), out), &s, AVX2, Artifact::Stmt);
    // What runs in place of the taps, once the first window is known.
    let slides = stmt.split("} else {").filter_map(|code| code.rsplit_once("  if ")).map(|code| code.1);
    let slides: Vec<&str> = slides.filter(|code| code.contains("window") && !code.contains("for ")).collect();
    assert!(slides.iter().any(|code| code.matches("input.rows[").count() == 2 && code.contains("; 8]")), "{stmt}");
    assert!(slides.iter().any(|code| code.matches("down[").count() == 8 && code.contains("shuffle")), "{stmt}");
}

#[test]
fn a_filter_has_four_sums_under_way_whatever_its_lanes() {
    let g = Graph::new();
    let (input, weights) = (g.input::<f32, 1>("input"), g.input::<f32, 1>("weights"));
    let taps = g.domain("taps", 0, weights.extents()[0]);
    let [k] = taps.coords();
    let out = g.func("out", |[x]| taps.sum(input.at(x + k) * weights.at(k)));
    for lanes in [8, 16, 32] {
        let pipeline = Pipeline::new("p", (input, weights), out).fast_math();
        let loops = loops(&pipeline, g.schedule().vectorize(out.loops()[0], lanes));
        let is_right = |body: &String| body.matches("fma(").count() == 4 && body.matches("weights.rows[").count() == 1;
        assert!(loops.iter().any(is_right), "{loops:#?}");
    }
}
