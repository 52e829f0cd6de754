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

fn main() {
    println!("{:<22}{:>10}{:>10}{:>8}", "Cranelift, ms", "100", "1,000", "ratio");
    for (name, build) in chains::ALL {
        let [short, long] = [100, 1000].map(|length| time(build, length));
        println!("{name:<22}{short:>10.1}{long:>10.1}{:>8.1}", long / short);
    }
    println!("500 squarings: {:.1} ms", time(chains::squarings, 500));
}
