//! Writes `define()`: the algorithm with no schedule, as an autoscheduler needs it.

use super::expression::{Body, subscript};
use super::{function, names};
use crate::ir::{Argument, Diagnosed, Program, Signature, StageId, StageKind};

pub fn define(program: &Program, signature: &Signature, stages: &[StageId]) -> Diagnosed<String> {
    let mut body = Body::new(program);
    let mut arguments = Vec::new();
    for &argument in &signature.arguments {
        let name = body.bind_argument(argument);
        body.line(match argument {
            Argument::Input(id) => {
                let (ty, rank) = (names::halide_type(program.input(id).element), program.input(id).mins.len());
                format!("{name} = hl.ImageParam({ty}, {rank}, \"{name}\")")
            }
            Argument::Param(id) => {
                let ty = names::halide_type(program.exprs[program.param(id).var].ty.scalar);
                format!("{name} = hl.Param({ty}, \"{name}\")")
            }
        });
        arguments.push(name);
    }
    for (_, remark) in &signature.requirements {
        body.refuse(remark.location, "a pipeline's requirement");
    }
    for &stage in stages {
        define_stage(&mut body, program, stage);
    }

    let outputs: Vec<_> = signature.outputs.iter().map(|&stage| names::stage(program, stage)).collect();
    let entries: Vec<_> = stages.iter().map(|&stage| format!("\"{0}\": {0}", names::stage(program, stage))).collect();
    let [arguments, outputs, entries] = [arguments, outputs, entries].map(|list| list.join(", "));
    body.line(format!("return Algorithm([{arguments}], [{outputs}], {{{entries}}})"));
    Ok(function("define()", "A fresh copy of the algorithm, with no schedule.", &body.finish()?))
}

fn define_stage(body: &mut Body<'_>, program: &Program, id: StageId) {
    let (stage, name) = (program.stage(id), names::stage(program, id));
    match stage.kind {
        StageKind::Plain if stage.updates.is_empty() => {}
        StageKind::Plain => body.refuse(stage.location, &format!("stage `{}`, which has updates,", stage.name)),
        StageKind::Unwritten => body.refuse(stage.location, &format!("the unwritten stage `{}`", stage.name)),
        StageKind::Reduction => return body.refuse(stage.location, "an inline reduction"),
        StageKind::Extern(_) => body.refuse(stage.location, &format!("extern stage `{}`", stage.name)),
    }
    body.line(format!("{name} = hl.Func(\"{name}\")"));
    let variables: Vec<_> = stage.loops.iter().map(|&each| names::variable(program, each)).collect();
    for (&coordinate, variable) in stage.coords.iter().zip(&variables) {
        body.line(format!("{variable} = hl.Var(\"{variable}\")"));
        body.bind_coordinate(coordinate, variable);
    }
    let values: Vec<_> = stage.values.iter().map(|&value| body.value(value, stage.location)).collect();
    body.line(format!("{name}{} = {}", subscript(&variables), values.join(", ")));
}
