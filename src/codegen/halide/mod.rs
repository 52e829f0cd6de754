//! Exports an algorithm and its schedule as a Python module for Halide 21, to compare the two compilers.
//!
//! The export is what a Halide user would write, so that it runs as fast as theirs would. It therefore
//! has Halide's semantics where ours cost something: `Idx` is `Int(32)`, signed 32 and 64-bit integers
//! must not overflow, a float that is cast to one must fit, and `min` and `max` of a NaN are unspecified.

mod algorithm;
mod expression;
mod names;
mod schedule;

use crate::ir::{Diagnosed, Program, Signature, StageId, Step};

const PROLOGUE: &str = r#""""A pipeline exported by tintype, for Halide 21."""

from typing import NamedTuple

import halide as hl


class Algorithm(NamedTuple):
    """The arguments and outputs in calling order, and every stage by its name in Halide."""

    arguments: list
    outputs: list
    stages: dict
"#;

pub fn python(program: &Program, signature: &Signature, steps: &[Step]) -> Diagnosed<String> {
    let stages = used_stages(program, signature);
    let sections = [
        PROLOGUE.to_owned(),
        target(signature),
        algorithm::define(program, signature, &stages)?,
        schedule::schedule(program, signature, &stages, steps)?,
    ];
    Ok(sections.join("\n\n"))
}

/// The stages that the outputs depend on, producers first.
fn used_stages(program: &Program, signature: &Signature) -> Vec<StageId> {
    let mut is_used = vec![false; program.stages.len()];
    let mut pending = signature.outputs.clone();
    while let Some(stage) = pending.pop() {
        if !std::mem::replace(&mut is_used[stage.index()], true) {
            pending.extend(program.stages_read_by(stage));
        }
    }
    (0..program.stages.len()).filter(|&index| is_used[index]).map(StageId::new).collect()
}

fn target(signature: &Signature) -> String {
    let target = if signature.fast_math { "machine" } else { "machine.with_feature(hl.TargetFeature.StrictFloat)" };
    function(
        "target(machine)",
        "The target to compile for, with the pipeline's rules for floats.",
        &[format!("return {target}")],
    )
}

fn function(head: &str, doc: &str, body: &[String]) -> String {
    let body: String = body.iter().map(|line| format!("    {line}\n")).collect();
    format!("def {head}:\n    \"\"\"{doc}\"\"\"\n{body}")
}
