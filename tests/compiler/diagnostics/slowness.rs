//! Schedules that are met, and slow: work that goes lane by lane, and stages that are computed many times over.

use tintype::{Buffer, Context, Expr, Func, Graph, Idx, Layout, Pipeline, Schedule};

use super::transcript::{Transcript, jit};

#[test]
fn lane_by_lane() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let input = g.input::<i32, 2>("input");
    let turned = g.func("turned", |[x, y]| input.at((y, x)) + 1);
    let (p, [x, y]) = (Pipeline::new("p", input, turned), turned.loops());
    t.warnings(&jit(&g, &p, |s| _ = s.vectorize(x, 8)));
    t.warnings(&jit(&g, &p, |s| _ = s.reorder([y, x]).vectorize(y, 8)));

    let copy = g.func("copy", |[x, y]| input.at((x, y)));
    let (p, [x, _]) = (Pipeline::new("p", input, copy), copy.loops());
    t.warnings(&jit(&g, &p, |s| _ = s.vectorize(x, 8).layout(input, Layout::Strided)));

    let wide = g.input::<u64, 1>("wide");
    let ratio = g.func("ratio", |[x]| wide.at(x) / wide.at(x + 1));
    t.warnings(&jit(&g, &Pipeline::new("p", wide, ratio), |s| _ = s.vectorize(ratio.loops()[0], 8)));
    t.check();
}

#[test]
fn lanes_that_cost_little_give_no_warning() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let src = input.repeat_edge();
    // At the edges alone; as a small part of the work; and once for a row.
    let at_edges = g.func("at_edges", |[x, y]| src.at((x - 1, y)) + src.at((x + 1, y)));
    let outweighed = g.func("outweighed", |[x, y]| input.at((y, x)).exp().sin().log());
    let summed = g.func("summed", |[x, y]| {
        let steps = g.domain("steps", 0, 100);
        steps.sum(input.at((x, y + steps.coords()[0])) * input.at((y, x)))
    });
    for stage in [at_edges, outweighed, summed] {
        let compiled = jit(&g, &Pipeline::new("p", input, stage), |s| _ = s.vectorize(stage.loops()[0], 8));
        assert_eq!(compiled.warnings(), []);
    }
}

/// A filter of `taps` weights along x and then y.
struct Separable<'g> {
    weight: Func<'g, f32, 1>,
    across: Func<'g, f32, 2>,
    blur: Func<'g, f32, 2>,
    p: Pipeline<'g>,
}

impl<'g> Separable<'g> {
    fn new(g: &'g Graph, taps: Option<i32>) -> Self {
        let (input, given) = (g.input::<f32, 2>("input"), g.param::<i32>("given"));
        let window = g.domain("window", 0, taps.map_or(given, |taps| g.constant(taps)).cast::<Idx>());
        let [k] = window.coords();
        let weight = g.func("weight", |[i]| (-i.cast::<f32>()).exp());
        let across = g.func("across", |[x, y]| window.sum(weight.at(k) * input.at((x + k, y))));
        let blur = g.func("blur", |[x, y]| window.sum(weight.at(k) * across.at((x, y + k))));
        Separable { weight, across, blur, p: Pipeline::new("p", (input, given), blur).untyped() }
    }
}

#[test]
fn recomputation() {
    let mut t = Transcript::default();
    for taps in [Some(9), None] {
        let g = Graph::new();
        let Separable { weight, across, blur, p } = Separable::new(&g, taps);
        let [_, y] = blur.loops();
        t.warnings(&jit(&g, &p, |s| _ = s.compute_root(weight)));
        t.warnings(&jit(&g, &p, |s| _ = s.compute_root(across)));
        t.warnings(&jit(&g, &p, |s| _ = s.compute_root(weight).compute_at(across, y)));
    }

    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let bright = g.func("bright", |[x, y]| input.at((x, y)).exp());
    let soft = g.func("soft", |[x, y]| (0..9).map(|i| bright.at((x + i % 3, y + i / 3))).sum::<Expr<f32>>());
    t.warnings(&jit(&g, &Pipeline::new("p", input, soft), |s| _ = s.vectorize(soft.loops()[0], 8)));

    let gain = g.func("gain", |[x]| x.cast::<f32>().exp());
    let even = g.func("even", |[x, y]| input.at((x, y)) * gain.at(x));
    t.warnings(&jit(&g, &Pipeline::new("p", input, even), |s| _ = s.compute_at(gain, even.loops()[1])));

    let column = g.domain("column", 0, input.extents()[1]);
    let share = g.func("share", |[x, y]| input.at((x, y)) / column.sum(input.at((x, column.coords()[0]))));
    let (p, [x, y]) = (Pipeline::new("p", input, share), share.loops());
    t.warnings(&jit(&g, &p, |s| _ = s.vectorize(x, 8)));
    assert_eq!(jit(&g, &p, |s| _ = s.reorder([y, x]).vectorize(x, 8)).warnings(), []);
    assert_eq!(jit(&g, &p, |s| _ = s.bound(y, 0, 2)).warnings(), []);
    let in_strips = jit(&g, &p, |s| {
        let (_, row) = s.split(y, 256);
        s.reorder([row, x]);
    });
    assert_eq!(in_strips.warnings(), []);
    t.check();
}

#[test]
fn a_little_recomputation_gives_no_warning() {
    type Directives<'a, 'g> = &'a dyn Fn(&mut Schedule<'g>);
    let g = Graph::new();
    let Separable { weight, across, blur, p } = Separable::new(&g, Some(9));
    let [_, y] = blur.loops();
    let sliding: Directives = &|s| _ = s.compute_root(weight).store_root(across).compute_at(across, y);
    let in_strips: Directives = &|s| {
        let (strip, _) = s.split(y, 32);
        s.compute_at(weight, strip).compute_at(across, strip);
    };
    for direct in [sliding, in_strips] {
        assert_eq!(jit(&g, &p, direct).warnings(), []);
    }
    let Separable { weight, p, .. } = Separable::new(&g, Some(3));
    assert_eq!(jit(&g, &p, |s| _ = s.compute_root(weight)).warnings(), []);

    // Each of these reads is of a point that no other output needs.
    let input = g.input::<f32, 2>("input");
    let bright = g.func("bright", |[x, y]| input.at((x, y)).exp());
    let small = g.func("small", |[x, y]| (0..9).map(|i| bright.at((3 * x + i % 3, 3 * y + i / 3))).sum::<Expr<f32>>());
    let row = g.domain("row", 0, input.extents()[0]);
    let total = g.func("total", |[_, y]| row.sum(bright.at((row.coords()[0], y))));
    for stage in [small, total] {
        let compiled = jit(&g, &Pipeline::new("p", input, stage), |s| _ = s.vectorize(stage.loops()[0], 8));
        assert_eq!(compiled.warnings(), []);
    }
}

#[test]
fn a_profile_lists_the_warnings() {
    let g = Graph::new();
    let gain = g.func("gain\n", |[x]| x.cast::<f32>().exp());
    let even = g.func("even", |[x, y]| y.cast::<f32>() * gain.at(x));
    let (mut s, context) = (g.schedule(), Context::new());
    s.compute_at(gain, even.loops()[1]);
    let compiled = Pipeline::new("p", (), even).jit(&s, &"host-profile".parse().unwrap()).unwrap();
    compiled.run(&context, (), &mut Buffer::new([8, 8]).unwrap()).unwrap();
    let profile = context.take_profile();
    let ([warning], [first, _]) = (&profile.pipelines[0].warnings[..], &profile.pipelines[0].stages[..]) else {
        panic!("{profile}")
    };
    assert!(warning.contains("slowness.rs:") && warning.contains("`gain?` is computed afresh"), "{warning}");
    assert!(first.name == "gain?" && profile.to_string().contains(&format!("warning: {warning}\n")), "{profile}");
}
