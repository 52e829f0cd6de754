//! Compiles the pipeline. The compiler runs here, and none of it goes into the program.

use tintype::{Graph, Pipeline, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let g = Graph::new();
    let (input, amount) = (g.input::<u8, 2>("input"), g.param::<u8>("amount"));
    let output = g.func("output", |[x, y]| input.at((x, y)).saturating_add(amount));

    // Each call takes the best variant that the machine can run.
    let baseline = Target::for_cargo()?;
    let mut targets = vec![baseline.clone()];
    if baseline.to_string() == "x86-64-linux" {
        targets.push("x86-64-linux-avx2".parse()?);
    }
    if let Some(api) = std::env::var("GPU").ok().filter(|api| !api.is_empty()) {
        targets.push(format!("{baseline}-{api}").parse()?);
    }
    // With this line cargo watches only what it is told of, so add `rerun-if-changed` for any file that you read here.
    println!("cargo::rerun-if-env-changed=GPU");

    // The schedules are made for a typical call, and are right for all others.
    let (pipeline, frame) = (Pipeline::new("brighten", (input, amount), output), [0..1920, 0..1080]);
    Ok(pipeline.emit_auto_for_cargo(&pipeline.query(&g.schedule()).output(output, frame), targets)?)
}
