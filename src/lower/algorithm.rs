//! Checks an algorithm apart from any schedule, and puts its stages in order.

use crate::ir::{
    Argument, Diagnosed, Diagnostic, ExprId, Location, MAX_BUFFER_RANK, MAX_RANK, Map, Op, Program, Scalar, Set,
    Signature, Source, StageId, StageKind, VarId, unless_mistaken,
};

/// The stages that the outputs depend on, producers first.
pub fn check_algorithm(program: &Program, signature: &Signature) -> Diagnosed<Vec<StageId>> {
    // Only a mistake that was reported as it was made can close a cycle.
    let order = program.stage_order(&signature.outputs, &Map::default()).unwrap_or_default();
    let mut mistakes = [&program.mistakes[..], &signature.mistakes].concat();
    let twice = |what: String| Diagnostic::new(signature.location, format!("{what} is listed twice"), "list it once");
    for (index, argument) in signature.arguments.iter().enumerate() {
        if signature.arguments[..index].contains(argument) {
            mistakes.push(twice(describe(program, *argument)));
        }
        if let Argument::Input(id) = *argument
            && !program.input(id).is_passed()
        {
            let cause = format!("{} is listed as a parameter", program.describe_source(Source::Input(id)));
            mistakes.push(Diagnostic::new(signature.location, cause, "leave it out; the pipeline has its values"));
        }
    }
    let steps_around = program.steps_around(&order);
    for (index, &output) in signature.outputs.iter().enumerate() {
        if let Some(&repeated) =
            steps_around.get(&output).and_then(|all| all.first()).or(program.repeated(output).and(Some(&output)))
        {
            let [output, repeated] = [output, repeated].map(|id| &program.stage(id).name);
            let cause = format!("output `{output}` depends on values that exist only within a step of `{repeated}`");
            mistakes.push(Diagnostic::new(signature.location, cause, "use the stage that `repeat` returns"));
        }
        if signature.outputs[..index].contains(&output) {
            mistakes.push(twice(format!("output `{}`", program.stage(output).name)));
        }
        let rank = program.stage(output).coords.len();
        if (MAX_BUFFER_RANK + 1..=MAX_RANK).contains(&rank) {
            let cause = format!("output `{}` has {rank} dimensions", program.stage(output).name);
            mistakes.push(Diagnostic::new(
                signature.location,
                cause,
                format!("a buffer has at most {MAX_BUFFER_RANK}; output a copy that joins some"),
            ));
        }
        if program.element_types(output).contains(&Scalar::Idx) {
            let cause = format!("output `{}` holds Idx, which no buffer can", program.stage(output).name);
            mistakes.push(Diagnostic::new(signature.location, cause, "cast it to a sized integer, such as i32"));
        }
    }
    let scope = Scope::new(program, signature);
    for definition in order.iter().flat_map(|&id| program.definitions_of(id)) {
        let (stage, update) = (program.stage(definition.stage), program.update_at(definition));
        let spans = update.and_then(|update| update.domain).into_iter().flat_map(|id| &program.domain(id).spans);
        let mut own: Vec<VarId> = stage.coords.iter().copied().chain(spans.map(|span| span.var)).collect();
        let mut roots = program.roots_of(definition);
        roots.extend(stage.kind.domain().into_iter().flat_map(|id| program.domain(id).roots()));
        if let Some(combiner) = update.and_then(|update| program.combiner_of(update)) {
            roots.extend(combiner.roots());
            own.extend(combiner.earlier.iter().chain(&combiner.later));
        }
        let user = match stage.kind {
            StageKind::Reduction => format!("the {}", stage.name),
            _ if update.is_some() => program.describe(definition),
            _ => format!("stage `{}`", stage.name),
        };
        let location = update.map_or(stage.location, |update| update.location);
        mistakes.extend(scope.check(&user, location, &roots, &own).err());
    }
    for (condition, remark) in &signature.requirements {
        mistakes.extend(scope.check_fixed("the pipeline's requirement", remark.location, &[*condition], false).err());
    }
    unless_mistaken(order, mistakes)
}

fn describe(program: &Program, argument: Argument) -> String {
    match argument {
        Argument::Input(input) => format!("input `{}`", program.input(input).name),
        Argument::Param(param) => format!("parameter `{}`", program.param(param).name),
    }
}

/// What the expressions of one pipeline may use.
pub struct Scope<'a> {
    program: &'a Program,
    signature: &'a Signature,
    arguments: Set<VarId>,
}

impl<'a> Scope<'a> {
    pub fn new(program: &'a Program, signature: &'a Signature) -> Self {
        let arguments = signature.arguments.iter().flat_map(|&argument| program.vars_of(argument)).collect();
        Scope { program, signature, arguments }
    }

    /// Finds the first thing in `roots` that is neither an argument of the pipeline nor one of `own`.
    fn check(&self, user: &str, location: Location, roots: &[ExprId], own: &[VarId]) -> Result<(), Diagnostic> {
        let (program, exprs) = (self.program, &self.program.exprs);
        let unlisted = |argument| {
            let (what, pipeline) = (describe(program, argument), &self.signature.name);
            (format!("{what}, which pipeline `{pipeline}` does not take"), "list it in `Pipeline::new`")
        };
        let stray = |var: VarId| {
            let name = &exprs[var].name;
            match program.arguments().find(|&argument| program.vars_of(argument).contains(&var)) {
                Some(argument) => unlisted(argument),
                None if program.domain_of.contains_key(&var) => (
                    format!("`{name}` outside a reduction over its domain"),
                    "use it in an update, or in that domain's `sum` and the like; `where_` makes a new domain",
                ),
                None if program.fields.values().chain(program.named_fields.values()).any(|&field| field == var) => (
                    format!("`{name}`"),
                    "use `extent` and `stride` only in `specialize`, and of the pipeline's inputs and outputs",
                ),
                None => (
                    format!("the coordinate `{name}` of another stage"),
                    "use a coordinate only in the definition that it was given to",
                ),
            }
        };
        let found = exprs.reachable(roots).into_iter().find_map(|id| match exprs.op(id) {
            Op::Call(source @ Source::Input(input))
                if !self.signature.passes(source) && program.input(input).is_passed() =>
            {
                Some(unlisted(Argument::Input(input)))
            }
            Op::Var(var) if !own.contains(&var) && !self.arguments.contains(&var) => Some(stray(var)),
            _ => None,
        });
        found.map_or(Ok(()), |(what, remedy)| Err(Diagnostic::new(location, format!("{user} uses {what}"), remedy)))
    }

    /// As `check`, for expressions that have one value in a call. `with_fields` admits strides.
    pub fn check_fixed(
        &self,
        user: &str,
        location: Location,
        roots: &[ExprId],
        with_fields: bool,
    ) -> Result<(), Diagnostic> {
        let exprs = &self.program.exprs;
        if exprs.reachable(roots).iter().any(|&id| matches!(exprs.op(id), Op::Call(_) | Op::Require(_) | Op::Print(_)))
        {
            let cause = format!("{user} reads a buffer or a stage, or has a `require` or a `print`");
            return Err(Diagnostic::new(location, cause, "use constants, parameters and inputs' sizes"));
        }
        let fields =
            self.program.fields.iter().filter(|((source, _), _)| with_fields && self.signature.passes(*source));
        self.check(user, location, roots, &fields.map(|(_, &var)| var).collect::<Vec<_>>())
    }
}
