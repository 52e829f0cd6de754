//! Faults that the fuzzer found, as it shrank them.

use tintype::*;

use crate::harness::trial::*;
use crate::harness::{Layout, list};

#[test]
fn floats_are_compared_in_unaligned_memory() {
    let g = Graph::new();
    let input = g.input::<f64, 1>("input");
    let out = g.func("out", |[x]| input.at(x).ge(1.0) ^ input.at(x + 3).gt(2.0));
    let mut trial = Trial::new(list![input], list![out]);
    let shape = |extent| Shape::new([0], [extent], Layout::Dense, 0);
    trial.call(vec![Given::Buffer(ElementType::F64, shape(11))], vec![shape(8)]);
    trial.passes(g.schedule().vectorize(out.loops()[0], 2));
}

#[test]
fn merged_loops_are_unrolled_when_either_stage_may_be_empty() {
    let g = Graph::new();
    let (a, b) = (g.func("a", |[x, y]| (x + y).cast::<u8>()), g.func("b", |[x, y]| (x - y).cast::<u8>()));
    let mut s = g.schedule();
    s.unroll(a.loops()[1], 2).unroll(b.loops()[1], 3).compute_with(a.loops()[0], b.loops()[0]);
    let mut trial = Trial::new(list![], list![a, b]);
    for heights in [[5, 4], [0, 7], [3, 0]] {
        trial.call(vec![], heights.map(|height| Shape::new([0, 0], [3, height], Layout::Dense, 1)).into());
    }
    trial.passes(&s);
}

#[test]
fn an_unwritten_output_is_not_cloned() {
    let g = Graph::new();
    let held = g.unwritten::<u16, 1>("held");
    let copy = g.func("copy", |[x]| held.at(x));
    let mut trial = Trial::new(list![], list![held, copy]);
    trial.call(vec![], [1, 2].map(|seed| Shape::new([0], [4], Layout::Dense, seed)).into());
    let (mut wrapped, mut cloned) = (g.schedule(), g.schedule());
    wrapped.in_(held, [copy]);
    trial.passes(&wrapped);
    cloned.clone_in(held, [copy]);
    let cause = "`clone_in` would change the result: output `held` starts from the caller's values";
    assert_eq!(trial.outcome(&cloned, &Target::host()), Outcome::Refused(cause.into()));
}
