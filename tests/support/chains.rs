//! Pipelines that are long, for measuring and testing how the compiler scales.

use tintype::{Func, Graph, Input, Schedule};

type Stage<'g> = Func<'g, u32, 2>;
pub type Chain = for<'g> fn(&'g Graph, usize) -> (Input<'g, u32, 2>, Stage<'g>, Schedule<'g>);

pub const ALL: [(&str, Chain); 6] = [
    ("inlined stages", inlined),
    ("root stencils", root_stencils),
    ("stencils in tiles", stencils_in_tiles),
    ("sliding windows", sliding_windows),
    ("updated stages", updated),
    ("squarings", squarings),
];

/// The input, and `length` stages after one that repeats its edge.
fn chain<'g>(
    g: &'g Graph,
    length: usize,
    next: impl Fn(&str, Stage<'g>) -> Stage<'g>,
) -> (Input<'g, u32, 2>, Vec<Stage<'g>>) {
    let input = g.input::<u32, 2>("input");
    let mut previous = input.repeat_edge();
    let stages = (0..length).map(|index| {
        previous = next(&format!("s{index}"), previous);
        previous
    });
    (input, stages.collect())
}

fn stencils(g: &Graph, length: usize) -> (Input<'_, u32, 2>, Vec<Stage<'_>>, Schedule<'_>) {
    let (input, stages) = chain(g, length, |name, f| g.func(name, |[x, y]| f.at((x, y - 1)) + f.at((x, y + 1)) * 3));
    let mut s = g.schedule();
    for stage in &stages {
        s.vectorize(stage.loops()[0], 4);
    }
    (input, stages, s)
}

fn inlined(g: &Graph, length: usize) -> (Input<'_, u32, 2>, Stage<'_>, Schedule<'_>) {
    let (input, stages) = chain(g, length, |name, f| g.func(name, |[x, y]| (f.at((x + 1, y)) * 3) ^ 5));
    (input, stages[length - 1], g.schedule())
}

fn root_stencils(g: &Graph, length: usize) -> (Input<'_, u32, 2>, Stage<'_>, Schedule<'_>) {
    let (input, stages, mut s) = stencils(g, length);
    for &stage in &stages {
        s.compute_root(stage).parallel(stage.loops()[1]);
    }
    (input, stages[length - 1], s)
}

fn stencils_in_tiles(g: &Graph, length: usize) -> (Input<'_, u32, 2>, Stage<'_>, Schedule<'_>) {
    let (input, stages, mut s) = stencils(g, length);
    let (strip, _) = s.split(stages[length - 1].loops()[1], 64);
    for &stage in &stages[..length - 1] {
        s.compute_at(stage, strip);
    }
    (input, stages[length - 1], s)
}

fn sliding_windows(g: &Graph, length: usize) -> (Input<'_, u32, 2>, Stage<'_>, Schedule<'_>) {
    let (input, stages, mut s) = stencils(g, length);
    for &stage in &stages[..length - 1] {
        s.compute_at(stage, stages[length - 1].loops()[1]).store_root(stage);
    }
    (input, stages[length - 1], s)
}

fn updated(g: &Graph, length: usize) -> (Input<'_, u32, 2>, Stage<'_>, Schedule<'_>) {
    let (input, stages) = chain(g, length, |name, f| {
        let sum = g.func(name, |[_, _]| 1u32);
        let ([x, y], [r]) = (sum.coords(), g.domain("r", 0, 2).coords());
        sum.at_mut((x, y)).add(f.at((x + r, y)));
        sum
    });
    (input, stages[length - 1], g.schedule())
}

/// As a tree, the expression would have `2^length` leaves.
pub fn squarings(g: &Graph, length: usize) -> (Input<'_, u32, 2>, Stage<'_>, Schedule<'_>) {
    let (input, stages) = chain(g, length, |name, f| g.func(name, |[x, y]| f.at((x, y)) * f.at((x, y)) + 1));
    (input, stages[length - 1], g.schedule())
}
