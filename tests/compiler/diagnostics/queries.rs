//! Bounds queries, and mistakes in them.

#![allow(clippy::single_range_in_vec_init, reason = "a region of one dimension")]

use tintype::{Buffer, Context, Graph, Idx, Pipeline, Tail};

use super::transcript::{Blur, Transcript, jit, schedule};

#[test]
fn the_region_is_the_least_that_a_call_accepts() {
    let g = Graph::new();
    let Blur { input, across, blur, .. } = Blur::new(&g);
    let (p, [u, _]) = (Pipeline::new("p", input, blur), across.loops());
    let rounded = schedule(&g, |s| _ = s.compute_root(across).vectorize(u, 8).tail(u, Tail::RoundUp));
    for (s, width) in [(g.schedule(), 12), (rounded, 18)] {
        assert_eq!(p.query(&s).output(blur, [0..10, 0..5]).region(input).unwrap(), Some(vec![0..width, 0..7]));
        let compiled = jit(&g, &p, |own| *own = s);
        let accepts = |extents| {
            compiled.run(&Context::new(), &Buffer::new(extents).unwrap(), &mut Buffer::new([10, 5]).unwrap()).is_ok()
        };
        let width = width as usize;
        assert_eq!([[width, 7], [width - 1, 7], [width, 6]].map(accepts), [true, false, false]);
    }
}

#[test]
fn the_region_follows_parameters_shapes_and_data() {
    let g = Graph::new();
    let (image, curve, count) = (g.input::<u8, 1>("image"), g.input::<u8, 1>("curve"), g.param::<i32>("count"));
    let (src, r) = (image.repeat_edge(), g.domain("r", 0, count.cast::<Idx>()));
    let out = g.func("out", |[x]| r.sum(curve.at(src.at(x + r.coords()[0]).cast::<Idx>())));
    let (p, s) = (Pipeline::new("p", (image, curve, count), out), g.schedule());
    let call = |region, terms| p.query(&s).output(out, [region]).shape(image, [0..100]).param(count, terms);
    assert_eq!(call(-5..10, 3).region(image).unwrap(), Some(vec![0..12]));
    assert_eq!(call(200..210, 3).region(image).unwrap(), Some(vec![99..100]));
    assert_eq!(call(0..1, 3).region(curve).unwrap(), Some(vec![0..256]));
    assert_eq!(call(0..10, 0).region(image).unwrap(), None);
    assert_eq!(call(7..7, 3).region(image).unwrap(), None);
}

#[test]
fn mistakes() {
    let (g, other, mut t) = (Graph::new(), Graph::new(), Transcript::default());
    let (image, unlisted, step) = (g.input::<u8, 1>("image"), g.input::<u8, 1>("unlisted"), g.param::<i32>("step"));
    let sparse = g.func("sparse", |[x]| image.at(x * step.cast()));
    let out = g.func("out", |[x]| sparse.at(x));
    let (p, s) = (Pipeline::new("p", (image, step), out), g.schedule());
    let query = p.query(&s).output(out, [0..9]);
    t.mistakes(query.region(image));
    t.mistakes(query.region(unlisted));
    t.mistakes(query.clone().param(step, 1 << 29).region(image));
    t.mistakes(query.clone().param(step, 1u8).param(step + 1, 1).region(image));
    t.mistakes(query.clone().shape(image, [0..9, 0..9]).shape(image, [0..i32::MAX]).region(image));
    t.mistakes(query.clone().output(sparse, [0..9]).loop_nest());
    t.mistakes(p.query(&other.schedule()).loop_nest());
    t.mistakes(p.query(&schedule(&g, |s| _ = s.split(out.loops()[0], 0))).loop_nest());
    t.check();
}
