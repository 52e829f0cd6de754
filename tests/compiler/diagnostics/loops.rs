//! Mistakes in the directives that reshape loops.

use tintype::{Extern, Graph, Pipeline, Tail};

use super::transcript::{Blur, Transcript};

#[test]
fn handles() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { across, blur, p, .. } = Blur::new(&g);
    let ([x, y], unused) = (blur.loops(), g.func("unused", |[_]| 0u8));
    let (elsewhere, _) = g.schedule().split(x, 2);
    t.refusal(&g, &p, |s| _ = s.parallel(unused.loops()[0]));
    t.refusal(&g, &p, |s| _ = s.vectorize(across.loops()[0], 8));
    t.refusal(&g, &p, |s| _ = s.reorder([x, across.loops()[1]]));
    t.refusal(&g, &p, |s| _ = s.parallel(elsewhere));
    t.refusal(&g, &p, |s| _ = (s.split(y, 8), s.parallel(y)));
    let foreign = g.extern_stage::<u8, 1>("foreign", Extern::c("foreign"), |_| vec![]);
    t.refusal(&g, &Pipeline::new("p", (), foreign), |s| _ = s.vectorize(foreign.loops()[0], 8));
    let kept = g.unwritten::<u8, 1>("kept");
    t.refusal(&g, &Pipeline::new("p", (), kept), |s| _ = s.vectorize(kept.loops()[0], 8));
    t.check();
}

#[test]
fn shapes_and_roles() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { blur, p, .. } = Blur::new(&g);
    let [x, y] = blur.loops();
    t.refusal(&g, &p, |s| _ = s.split(x, 0));
    t.refusal(&g, &p, |s| _ = s.vectorize(x, 2048));
    t.refusal(&g, &p, |s| _ = s.fuse(y, x));
    t.refusal(&g, &p, |s| _ = s.reorder([x, y, x]));
    t.refusal(&g, &p, |s| _ = s.parallel(y).split(y, 8));
    t.refusal(&g, &p, |s| _ = s.vectorize(y, 8).parallel(x));
    t.refusal(&g, &p, |s| _ = s.never_partition(x).always_partition(x));
    t.check();
}

#[test]
fn tails() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { blur, p, .. } = Blur::new(&g);
    let [x, y] = blur.loops();
    t.refusal(&g, &p, |s| _ = s.tail(x, Tail::RoundUp));
    t.refusal(&g, &p, |s| _ = s.vectorize(x, 8).tail(x, Tail::RoundUp).tail(x, Tail::Guard));
    t.refusal(&g, &p, |s| {
        let (_, inner) = s.split(x, 12);
        s.vectorize(inner, 8).tail(inner, Tail::RoundUp);
    });
    t.refusal(&g, &p, |s| {
        let both = s.fuse(x, y);
        s.vectorize(both, 8).tail(both, Tail::RoundUp);
    });
    t.refusal(&g, &p, |s| {
        let (outer, _) = s.split(x, 1 << 30);
        s.unroll(outer, 2).tail(outer, Tail::RoundUp);
    });
    let counts = g.func("counts", |[_]| 0u8);
    let [x] = counts.at_mut(counts.coords()).add(1).loops();
    t.refusal(&g, &Pipeline::new("p", (), counts), |s| _ = s.vectorize(x, 8).tail(x, Tail::ShiftInwards));
    t.check();
}
