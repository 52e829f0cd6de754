//! How compile time grows with the size of a pipeline. Run it with `cargo bench --bench compile_time`.

use std::time::Instant;

use tintype::{Backend, Graph, Pipeline, Target};

#[path = "../tests/support/chains.rs"]
mod chains;

/// The best of a few runs, in milliseconds, from the built graph to callable code.
fn time(build: chains::Chain, length: usize) -> f64 {
    let g = Graph::new();
    let (input, output, schedule) = build(&g, length);
    let (pipeline, target) = (Pipeline::new("chain", input, output), Target::host().with_backend(Backend::Cranelift));
    let once = |_| {
        let start = Instant::now();
        pipeline.jit(&schedule, &target).expect("the chain compiles");
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..3).map(once).fold(f64::INFINITY, f64::min)
}

/// The milliseconds to choose a schedule in place of the chain's own.
fn time_to_schedule(build: chains::Chain, length: usize, target: &str) -> f64 {
    let g = Graph::new();
    let ((input, output, _), none, target) = (build(&g, length), g.schedule(), target.parse().expect("it is a target"));
    let pipeline = Pipeline::new("chain", input, output);
    let start = Instant::now();
    pipeline.auto_schedule(&pipeline.query(&none), &target).expect("the chain has a schedule");
    start.elapsed().as_secs_f64() * 1e3
}

/// The mean of the first and of the last hundred among 1,000 schedules of one graph, each with stages of its own. Between
/// two of them, a hundred others are written with conditions of their own.
fn many_schedules() -> [f64; 2] {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let out = g.func("out", |[x, y]| input.at((x, y)) + input.at((x + 1, y + 1)));
    let (pipeline, target) = (Pipeline::new("out", input, out), Target::host().with_backend(Backend::Cranelift));
    let once = |number: i32| {
        for width in 100 * number..100 * (number + 1) {
            g.schedule().specialize(input.extents()[0].eq(width), g.schedule());
        }
        let (start, mut s) = (Instant::now(), g.schedule());
        let (tile, staged) = (s.tile(out.loops(), [64, 8]), s.in_all(input));
        pipeline.jit(s.compute_at(staged, tile.outer[0]), &target).expect("the schedule compiles");
        start.elapsed().as_secs_f64() * 1e3
    };
    let times: Vec<f64> = (0..1000).map(once).collect();
    [&times[..100], &times[900..]].map(|times| times.iter().sum::<f64>() / 100.0)
}

fn main() {
    println!("{:<22}{:>10}{:>10}{:>8}", "Cranelift, ms", "100", "1,000", "ratio");
    for (name, build) in chains::ALL {
        let [short, long] = [100, 1000].map(|length| time(build, length));
        println!("{name:<22}{short:>10.1}{long:>10.1}{:>8.1}", long / short);
    }
    for (target, (name, build)) in
        ["host", "host-cuda"].into_iter().flat_map(|target| chains::ALL.map(|chain| (target, chain)))
    {
        let [short, long] = [100, 1000].map(|length| time_to_schedule(build, length, target));
        println!("{name:<22}{short:>10.1}{long:>10.1}{:>8.1}  to choose a schedule for {target}", long / short);
    }
    println!("500 squarings: {:.1} ms", time(chains::squarings, 500));
    let [first, last] = many_schedules();
    println!("1,000 schedules of one graph: {first:.2} ms each for the first hundred, {last:.2} for the last");
}
