//! Directives that have less effect than they ask for.

use tintype::{Graph, Idx, Pipeline, Storage};

use super::transcript::{Blur, Transcript, jit};

#[test]
fn a_schedule_that_is_met_has_none() {
    let g = Graph::new();
    let Blur { across, blur, p, .. } = Blur::new(&g);
    let ([x, y], [u, v]) = (blur.loops(), across.loops());
    let sliding = jit(&g, &p, |s| _ = s.vectorize(x, 8).store_root(across).compute_at(across, y).vectorize(u, 8));
    assert_eq!(sliding.warnings(), []);
    let in_registers = jit(&g, &p, |s| {
        s.vectorize(x, 8).compute_at(across, x).vectorize(u, 8).unroll(v, 3).store_in(across, Storage::Register);
    });
    assert_eq!(in_registers.warnings(), []);
}

#[test]
fn scalar_code() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, blur, p, .. } = Blur::new(&g);
    let [x, _] = blur.loops();
    t.warnings(&jit(&g, &p, |s| _ = s.bound(x, 0, 3).vectorize(x, 8)));

    let pixels = g.domain("pixels", input.origin(), input.extents());
    let (lit, marks) = (pixels.where_(|point| input.at(point).gt(0)).coords(), g.func("marks", |[_, _]| 0u16));
    let [x, _] = marks.at_mut(lit).set(input.at(lit)).loops();
    t.warnings(&jit(&g, &Pipeline::new("p", input, marks), |s| _ = s.vectorize(x, 8)));

    let histogram = g.func("histogram", |[_]| 0u32);
    let [x, _] = histogram.at_mut(input.at(pixels.coords()).cast::<Idx>()).add(1).loops();
    t.warnings(&jit(&g, &Pipeline::new("p", input, histogram), |s| _ = s.vectorize(x, 8)));
    t.check();
}

#[test]
fn registers() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { across, blur, p, .. } = Blur::new(&g);
    let ([x, _], [u, v]) = (blur.loops(), across.loops());
    t.warnings(&jit(&g, &p, |s| _ = s.compute_at(across, x).store_in(across, Storage::Register)));
    t.warnings(&jit(&g, &p, |s| {
        s.compute_at(across, x).parallel(v).unroll(u, 1).store_in(across, Storage::Register);
    }));

    let ramp = g.func("ramp", |[x]| x.cast::<i32>());
    let slope = g.func("slope", |[x]| ramp.at(x) * ramp.at(x + 1));
    let ([x], [u]) = (slope.loops(), ramp.loops());
    t.warnings(&jit(&g, &Pipeline::new("p", (), slope), |s| {
        s.bound(x, 0, 4).vectorize(x, 4).compute_root(ramp).bound(u, 0, 8).vectorize(u, 8);
        s.store_in(ramp, Storage::Register);
    }));
    t.check();
}

#[test]
fn no_reuse_and_no_edges() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let ramp = g.func("ramp", |[x, y]| (x + y).cast::<i32>());
    let twice = g.func("twice", |[x, y]| 2 * ramp.at((x, y)));
    let (p, [_, y]) = (Pipeline::new("p", (), twice), twice.loops());
    t.warnings(&jit(&g, &p, |s| _ = s.compute_at(ramp, y).store_root(ramp)));
    t.warnings(&jit(&g, &p, |s| _ = s.always_partition(y)));
    t.check();
}

#[test]
fn nothing_to_work_on() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, blur, p, .. } = Blur::new(&g);
    let ([_, y], [width, _]) = (blur.loops(), input.extents());
    t.warnings(&jit(&g, &p, |s| _ = s.bound(y, 0, 1).prefetch(input, y, 2).always_partition(y)));
    t.warnings(&jit(&g, &p, |s| _ = s.specialize(width.ge(0), g.schedule())));
    t.warnings(&jit(&g, &p, |s| _ = s.specialize(width.eq(8), g.schedule()).specialize(width.eq(8), g.schedule())));
    t.check();
}
