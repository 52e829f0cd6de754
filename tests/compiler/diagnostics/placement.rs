//! Mistakes in where stages are computed and stored, in wrappers, and in specializations.

use tintype::{AnyFunc, Graph, Pipeline};

use super::transcript::{Blur, Transcript};

#[test]
fn computing() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let ramp = g.func("ramp", |[x, y]| (x + y).cast::<i32>());
    let twice = g.func("twice", |[x, y]| 2 * ramp.at((x, y)));
    let both = g.func("both", |[x, y]| ramp.at((x, y)) + twice.at((x, y)));
    let (p, [x, y]) = (Pipeline::new("p", (), both), both.loops());
    t.refusal(&g, &p, |s| _ = s.compute_at(twice, y).compute_at(ramp, twice.loops()[0]));
    t.refusal(&g, &p, |s| _ = s.compute_root(twice).compute_at(ramp, y));
    t.refusal(&g, &p, |s| _ = s.compute_at(ramp, twice.loops()[0]));
    t.refusal(&g, &p, |s| _ = s.compute_at(twice, ramp.loops()[0]));
    t.refusal(&g, &p, |s| _ = s.compute_at(twice, twice.loops()[0]));
    t.refusal(&g, &p, |s| _ = s.compute_root(ramp).compute_at(ramp, y));
    t.refusal(&g, &p, |s| _ = s.compute_at(both, y));
    t.refusal(&g, &p, |s| _ = s.vectorize(y, 4).compute_at(ramp, x).store_root(ramp));
    t.check();
}

#[test]
fn storing() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { across, blur, p, .. } = Blur::new(&g);
    let [x, y] = blur.loops();
    t.refusal(&g, &p, |s| _ = s.store_root(across));
    t.refusal(&g, &p, |s| _ = s.store_root(blur));
    t.refusal(&g, &p, |s| _ = s.compute_at(across, y).store_at(across, x));
    t.refusal(&g, &p, |s| _ = s.compute_at(across, x).store_root(across).hoist_storage(across, y));
    t.refusal(&g, &p, |s| _ = s.parallel(y).compute_at(across, y).store_root(across));
    t.refusal(&g, &p, |s| _ = s.parallel(y).compute_at(across, x).hoist_storage_root(across));
    t.check();
}

#[test]
fn merging() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let [a, b, c] = ["a", "b", "c"].map(|name| g.func(name, |[x, y]| (x + y).cast::<i32>()));
    let [_, update] = c.at_mut(c.coords()).add(1).loops();
    let out = g.func("out", |point: [_; 2]| a.at(point) + b.at(point) + c.at(point));
    let (p, [[ax, ay], [_, by], [_, cy], [_, y]]) = (Pipeline::new("p", (), out), [a, b, c, out].map(|f| f.loops()));
    t.refusal(&g, &p, |s| _ = s.compute_with(ax, by));
    t.refusal(&g, &p, |s| _ = s.parallel(ay).compute_with(ay, by));
    t.refusal(&g, &p, |s| _ = s.compute_with(ay, by).compute_with(by, ay));
    t.refusal(&g, &p, |s| {
        let (strip, _) = s.split(cy, 4);
        s.compute_with(update, strip);
    });
    t.refusal(&g, &p, |s| _ = s.compute_root(a).compute_with(ay, y));
    t.refusal(&g, &p, |s| _ = s.compute_root(a).compute_at(b, y).compute_with(ay, by));
    t.refusal(&g, &p, |s| _ = s.compute_root(b).compute_with(ay, by));
    t.check();
}

#[test]
fn wrappers() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    t.refusal(&g, &p, |s| _ = s.in_(input, [blur]));
    t.refusal(&g, &p, |s| _ = s.clone_in(across, [across]));
    t.refusal(&g, &p, |s| _ = s.in_(across, Vec::<AnyFunc>::new()));
    t.refusal(&g, &p, |s| _ = s.in_all(blur));
    t.check();
}

#[test]
fn specializations() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, across, blur, p } = Blur::new(&g);
    t.refusal(&g, &p, |s| _ = s.specialize(input.at((0, 0)).eq(0), g.schedule()));
    t.refusal(&g, &p, |s| _ = s.specialize(g.param::<bool>("flag"), g.schedule()));
    t.refusal(&g, &p, |s| _ = s.specialize(s.extent(across, 0).gt(8), g.schedule()));
    t.refusal(&g, &p, |s| _ = s.specialize(blur.coords()[0].gt(8), g.schedule()));
    t.refusal(&g, &p, |s| _ = s.specialize(s.extent(input, 2).gt(8), g.schedule()));
    t.check();
}
