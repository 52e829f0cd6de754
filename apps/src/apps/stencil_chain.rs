//! A long chain of 5×5 stencils, which trades recomputing tiles' margins against trips through memory.

use tintype::{ElementType, Graph, Pipeline, Tail};

use super::scheduling::gpu_pass;
use super::sum;
use crate::app::{App, Channels, Input, Output, Scheduled};
use crate::options::Options;

pub const APP: App = App {
    name: "stencil_chain",
    summary: "32 wrapping 5×5 stencils in a row, in one channel",
    inputs: &[Input {
        name: "input",
        elements: &[ElementType::U16],
        photo: Some(Channels::Exactly(1)),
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
        for &stage in &stages[1..] {
            gpu_pass(&mut s, stage);
        }
    } else {
        let lanes = options.target.lanes::<u16>();
        for group in stages.rchunks(11) {
            let (&last, others) = group.split_last().expect("a group has a stage");
            let tile = s.compute_root(last).tile(last.loops(), [512, 256]);
            let task = s.fuse(tile.outer[0], tile.outer[1]);
            s.parallel(task).vectorize(tile.inner[0], lanes);
            for &stage in others {
                let [x, y] = stage.loops();
                // Rows that are computed together share their loads.
                let (rows, row) = s.compute_at(stage, task).split(y, 2);
                s.reorder([row, x]).unroll(row, 2).vectorize(x, lanes);
                s.tail(x, Tail::ShiftInwards).tail(rows, Tail::ShiftInwards);
            }
        }
    }
    (Pipeline::new(&options.function, input, stages[STAGES]).untyped(), s)
}
