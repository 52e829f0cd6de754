//! Pipelines that would take the compiler too much time, memory or stack.

use tintype::{Graph, Pipeline};

use super::transcript::{Blur, Transcript};

#[test]
fn inlining() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let ramp = g.func("ramp", |[x]| x.cast::<u32>());
    let doubling = (0..30).fold(ramp, |f, n| g.func(&format!("level{n}"), |[x]| f.at(2 * x) * f.at(2 * x + 1)));
    t.refusal(&g, &Pipeline::new("p", (), doubling), |_| {});
    let r = g.domain("r", 0, 2);
    let nested = (0..50).fold(ramp, |f, n| g.func(&format!("sum{n}"), |[x]| r.sum(f.at(x + r.coords()[0]))));
    t.refusal(&g, &Pipeline::new("p", (), nested), |_| {});
    t.check();
}

#[test]
fn schedules() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let Blur { input, blur, p, .. } = Blur::new(&g);
    let [x, y] = blur.loops();
    t.refusal(&g, &p, |s| _ = s.unroll(x, 1024).unroll(y, 1024));
    t.refusal(&g, &p, |s| _ = (0..40).fold(x, |whole, _| s.split(whole, 2).0));
    t.refusal(&g, &p, |s| (0..7).for_each(|n| _ = s.specialize(input.extents()[0].eq(n), s.clone())));

    let (mut stages, mut s) = (vec![blur], g.schedule());
    for n in 0..60 {
        let (producer, name) = (stages[n], format!("copy{n}"));
        stages.push(g.func(&name, |point| producer.at(point)));
        s.compute_at(producer, stages[n + 1].loops()[0]);
    }
    t.refusal(&g, &Pipeline::new("p", input, stages[60]), |own| *own = s);
    t.check();
}
