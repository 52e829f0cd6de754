//! A long chain of 5×5 stencils, which trades recomputing tiles' margins against trips through memory.

use tintype::{ElementType, Graph, Pipeline, Tail};

use super::scheduling::{Kernel, down_columns};
use super::sum;
use crate::app::{App, Channels, Input, Layout, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "stencil_chain",
    summary: "32 wrapping 5×5 stencils in a row, in one channel",
    inputs: &[Input {
        name: "input",
        elements: &[ElementType::U16],
        photo: Some(Channels::Exactly(1)),
        layout: Layout::Planar,
        benchmark_extents: &[1536, 2560],
        benchmark_limit: 65536.0,
    }],
    output: Output::LIKE_INPUT,
    parameters: &[],
    benchmark_settings: &[],
    build,
};

const STAGES: usize = 32;

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let input = g.input::<u16, 2>("input");
    let mut stages = vec![input.repeat_edge()];
    for n in 1..=STAGES {
        let (previous, taps) = (stages[n - 1], (-2..=2).flat_map(|j| (-2..=2).map(move |i| (i, j))));
        stages.push(g.func(&format!("stage{n}"), |[x, y]| {
            sum(taps.map(|(i, j)| ((i + 3) * (j + 3)) as u16 * previous.at((x + i, y + j))))
        }));
    }

    let mut s = g.schedule();
    if options.target.has_gpu() {
        for (n, &stage) in stages.iter().enumerate().skip(1) {
            let (kernel, [x, y]) = (Kernel::at_root(&mut s, stage, [4, 2], [32, 4]), stage.loops());
            if n < STAGES {
                // Each stage starts two points before the next.
                s.align_bounds(x, 4, 2 * (n as u32 % 2)).align_bounds(y, 2, 0);
            }
            if n == 1 {
                kernel.private(&mut s, stages[0], &[8, 6]);
            }
        }
    } else {
        let lanes = options.target.lanes::<u16>();
        for (number, group) in stages[1..].chunks(11).enumerate() {
            let (&last, others) = group.split_last().expect("a group has a stage");
            let tile = s.compute_root(last).tile(last.loops(), [512, 256]);
            let task = s.fuse(tile.outer[0], tile.outer[1]);
            // Memory is best written along its rows. Those that are computed together share most of their sums.
            let (_, row) = s.parallel(task).split(tile.inner[1], 4);
            s.reorder([row, tile.inner[0]]).unroll(row, 4).vectorize(tile.inner[0], lanes);
            if number == 0 {
                s.compute_at(stages[0], task).vectorize(stages[0].loops()[0], lanes);
            }
            for &stage in others {
                down_columns(s.compute_at(stage, task), stage.loops(), lanes, Tail::ShiftInwards);
            }
        }
    }
    (Pipeline::new(&options.function, input, stages[STAGES]).untyped(), s)
}
