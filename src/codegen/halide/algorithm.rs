//! Writes a function that defines the algorithm with no schedule, as an autoscheduler needs it.

use super::expression::{Body, subscript};
use super::{names, used_stages};
use crate::ir::{Argument, Diagnosed, Op, Operator, Program, Set, Signature, Source, StageId, StageKind, Update};

/// The function's statements.
pub fn define(program: &Program, signature: &Signature) -> Diagnosed<Vec<String>> {
    let program = &with_combiners_spelled_out(program);
    let (mut body, mut arguments) = (Body::new(program), Vec::new());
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
    let (stages, mut defined) = (used_stages(program, signature), Set::default());
    for &stage in &stages {
        let roots: Vec<_> = program.definitions_of(stage).flat_map(|id| program.roots_of(id)).collect();
        for source in program.exprs.sources_in(&roots).filter(|&source| defined.insert(source)) {
            define_table(&mut body, program, source);
        }
        define_stage(&mut body, program, stage);
    }

    let requirements = signature.requirements.iter().map(|(condition, remark)| {
        format!("({}, {})", body.value(*condition, remark.location), names::string(&remark.text))
    });
    let outputs = signature.outputs.iter().map(|&stage| names::stage(program, stage));
    let entries = stages.iter().map(|&stage| format!("\"{0}\": {0}", names::stage(program, stage)));
    let [arguments, outputs, entries, requirements] =
        [arguments, outputs.collect(), entries.collect(), requirements.collect()].map(|list| list.join(", "));
    body.line(format!("return Algorithm([{arguments}], [{outputs}], {{{entries}}}, [{requirements}])"));
    body.finish()
}

/// Halide finds an update's operator for itself.
fn with_combiners_spelled_out(program: &Program) -> Program {
    let mut spelled = program.clone();
    for (index, update) in program.updates.iter().enumerate() {
        if let Some(operator @ Operator::Combiner(_)) = update.operator {
            let old = spelled.read(update.definition.stage, &update.point);
            let values = spelled.combine(operator, &old, &update.values);
            spelled.updates[index] = Update { operator: None, values, ..update.clone() };
        }
    }
    spelled
}

fn define_table(body: &mut Body<'_>, program: &Program, source: Source) {
    let Source::Input(id) = source else { return };
    let Some(table) = &program.input(id).table else { return };
    let digits: String = table.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let (name, ty) = (names::input(program, id), names::numpy_type(program.input(id).element));
    body.line(format!("{name} = table(\"{name}\", \"{ty}\", {:?}, \"{digits}\")", table.extents));
}

fn define_stage(body: &mut Body<'_>, program: &Program, id: StageId) {
    let (stage, name) = (program.stage(id), names::stage(program, id));
    body.line(format!("{name} = hl.Func(\"{name}\")"));
    let variables: Vec<_> = stage.loops.iter().map(|&each| names::variable(program, each)).collect();
    for (&coordinate, variable) in stage.coords.iter().zip(&variables) {
        body.line(format!("{variable} = hl.Var(\"{variable}\")"));
        body.bind_coordinate(coordinate, variable);
    }
    let values: Vec<_> = match stage.kind {
        StageKind::Plain | StageKind::Reduction => {
            stage.values.iter().map(|&value| body.value(value, stage.location)).collect()
        }
        StageKind::Unwritten => {
            program.element_types(id).iter().map(|&ty| format!("hl.undef({})", names::halide_type(ty))).collect()
        }
        StageKind::Repeated(_) => {
            return body.refuse(stage.location, &format!("stage `{}`", stage.name), "it repeats a step");
        }
        StageKind::Recursive(_) => {
            return body.refuse(stage.location, &format!("stage `{}`", stage.name), "it is defined in terms of itself");
        }
        StageKind::Extern(_) => {
            let reason = "its function takes tintype's buffers";
            return body.refuse(stage.location, &format!("extern stage `{}`", stage.name), reason);
        }
    };
    body.line(format!("{name}{} = {}", subscript(&variables), values.join(", ")));
    stage.updates.iter().for_each(|&update| define_update(body, program, program.update(update)));
}

fn define_update(body: &mut Body<'_>, program: &Program, update: &Update) {
    let is_domain_hidden = define_domain(body, program, update);
    let point: Vec<_> = update.point.iter().map(|&coordinate| body.value(coordinate, update.location)).collect();
    let place = format!("{}{}", names::stage(program, update.definition.stage), subscript(&point));
    let mut values = Vec::new();
    for (index, &value) in update.values.iter().enumerate() {
        let mut new = body.value(value, update.location);
        // Halide learns of a domain only through its variables.
        if is_domain_hidden {
            new = format!("hl.select(domain[0] == domain[0], {new}, {new})");
        }
        let old =
            if update.values.len() > 1 { format!("hl.Expr({place}[{index}])") } else { format!("hl.Expr({place})") };
        values.push(match update.operator {
            None => new,
            Some(Operator::Each(Op::Min)) => format!("hl.min({new}, {old})"),
            Some(Operator::Each(Op::Max)) => format!("hl.max({new}, {old})"),
            Some(Operator::Each(op)) => format!("{old} {} ({new})", op.infix().expect("the other operators are infix")),
            Some(Operator::Combiner(_)) => unreachable!("combiners have been spelled out"),
        });
    }
    body.line(format!("{place} = {}", values.join(", ")));
}

/// Halide's domains hold their conditions, so each update gets its own. Says whether the update has one
/// whose variables it does not mention.
fn define_domain(body: &mut Body<'_>, program: &Program, update: &Update) -> bool {
    let Some(domain) = update.domain.map(|id| program.domain(id)) else { return false };
    let ranges = domain.spans.iter().map(|span| {
        let [min, extent] = [span.min, span.extent].map(|end| body.value(end, update.location));
        format!("hl.Range({min}, {extent})")
    });
    // An `rfactor` that keeps every loop leaves only the condition.
    let ranges = if domain.spans.is_empty() { vec!["hl.Range(0, 1)".into()] } else { ranges.collect() };
    body.line(format!("domain = hl.RDom([{}], \"{}\")", ranges.join(", "), names::domain(program, update)));
    for (d, span) in domain.spans.iter().enumerate() {
        body.bind_coordinate(span.var, &format!("domain[{d}]"));
    }
    if program.exprs.as_bool(domain.condition) != Some(true) {
        let condition = body.value(domain.condition, update.location);
        body.line(format!("domain.where({condition})"));
    }
    let mentioned = program.exprs.vars_in(&[&update.point[..], &update.values].concat());
    !domain.spans.iter().any(|span| mentioned.contains(&span.var))
}
