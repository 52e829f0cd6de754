//! Kernels of nothing but random integer arithmetic. They find what a GPU's driver compiles wrongly far sooner than
//! whole pipelines do.

use tintype::{Graph, Target};

use crate::harness::trees::{INTEGERS, random_tree};
use crate::harness::trial::{Given, Outcome, Shape, Trial};
use crate::harness::{Layout, list};

const INPUTS: u64 = 8;
const OUTPUTS: usize = 16;

/// What went wrong in a case, if anything did, with the expression at fault.
pub fn fault(seed: u64, number: u64, target: &Target) -> Option<String> {
    let (g, mut random) = (Graph::new(), fastrand::Rng::with_seed(seed << 32 ^ number));
    let (element, mut texts) = (random.choice(INTEGERS).unwrap(), Vec::new());
    let inputs = Vec::from_iter((0..INPUTS).map(|n| g.any_input(&format!("in{n}"), element, 1)));
    let out = g.any_func("out", 1, |x| {
        let draw = |_| {
            let [wide, to] = [(); 2].map(|()| random.choice(INTEGERS).unwrap());
            let (leaves, depth) = ([(); 2].map(|()| inputs[random.usize(..inputs.len())].at(x)), random.u32(1..5));
            let (value, text) = random_tree(&mut random, leaves, wide, depth);
            texts.push(format!("{text} of {element} in {wide}, as {to}"));
            value.cast(to)
        };
        (0..OUTPUTS).map(draw).collect()
    });
    let row = |seed| Shape::new([0], [200], Layout::Dense, seed);
    let mut trial = Trial::new(inputs.iter().map(|&input| input.into()).collect(), list![out]);
    trial.call((0..INPUTS).map(|n| Given::Buffer(element, row(n))).collect(), vec![row(INPUTS)]);
    let mut s = g.schedule();
    s.gpu_tile([out.loops()[0]], [32]);
    let (Outcome::Wrong(fault) | Outcome::Refused(fault)) = trial.outcome(&s, target) else { return None };
    let culprit = (0..).zip(texts).find(|(n, _)| fault.contains(&format!("buffer {n},"))).unwrap_or_default().1;
    Some(format!("with seed {seed}, case {number} failed on {target}: {fault}\n{culprit}"))
}
