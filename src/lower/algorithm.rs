//! Checks an algorithm apart from any schedule, and puts its stages in order.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use crate::ir::{
    Argument, Diagnosed, Diagnostic, ExprId, Location, Program, Set, Signature, Source, StageId, VarId, unless_mistaken,
};

/// The stages that the outputs depend on, producers first.
pub fn check_algorithm(program: &Program, signature: &Signature) -> Diagnosed<Vec<StageId>> {
    let (order, mistakes) = examine(program, signature);
    unless_mistaken(order, mistakes)
}

/// As `check_algorithm`, for a caller that goes on to find more mistakes.
pub fn examine(program: &Program, signature: &Signature) -> (Vec<StageId>, Vec<Diagnostic>) {
    let order = stage_order(program, &signature.outputs);
    let mut mistakes = program.mistakes.clone();
    let twice = |what: String| Diagnostic::new(signature.location, format!("{what} is listed twice"), "list it once");
    for (index, argument) in signature.arguments.iter().enumerate() {
        if signature.arguments[..index].contains(argument) {
            mistakes.push(twice(describe(program, *argument)));
        }
    }
    for (index, &output) in signature.outputs.iter().enumerate() {
        if signature.outputs[..index].contains(&output) {
            mistakes.push(twice(format!("output `{}`", program.stage(output).name)));
        }
    }
    let scope = Scope::new(program, signature);
    for &id in &order {
        let stage = program.stage(id);
        mistakes.extend(scope.check(&format!("stage `{}`", stage.name), stage.location, &stage.values, &stage.coords));
    }
    (order, mistakes)
}

fn stage_order(program: &Program, outputs: &[StageId]) -> Vec<StageId> {
    let mut reads: DiGraph<(), ()> = DiGraph::new();
    program.stages.iter().for_each(|_| _ = reads.add_node(()));
    for consumer in 0..program.stages.len() {
        let sources: Vec<Source> = program.sources_of(StageId::new(consumer)).collect();
        for source in sources {
            if let Source::Stage(producer, _) = source {
                reads.update_edge(NodeIndex::new(consumer), NodeIndex::new(producer.index()), ());
            }
        }
    }
    // Depth first, so that a stage comes just before its consumer and its storage lives briefly.
    let mut walk = DfsPostOrder::empty(&reads);
    let mut order = Vec::new();
    for output in outputs {
        walk.move_to(NodeIndex::new(output.index()));
        order.extend(std::iter::from_fn(|| walk.next(&reads)).map(|node| StageId::new(node.index())));
    }
    order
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

    /// The first thing in `roots` that is neither an argument of the pipeline nor one of `own`.
    pub fn check(&self, user: &str, location: Location, roots: &[ExprId], own: &[VarId]) -> Option<Diagnostic> {
        let exprs = &self.program.exprs;
        let unlisted = |argument| {
            let (what, pipeline) = (describe(self.program, argument), &self.signature.name);
            let cause = format!("{user} uses {what}, which pipeline `{pipeline}` does not take");
            Diagnostic::new(location, cause, "list it in `Pipeline::new`")
        };
        exprs.reachable(roots).into_iter().find_map(|id| match exprs.op(id) {
            crate::ir::Op::Call(Source::Input(input))
                if !self.signature.arguments.contains(&Argument::Input(input)) =>
            {
                Some(unlisted(Argument::Input(input)))
            }
            crate::ir::Op::Var(var) if !own.contains(&var) && !self.arguments.contains(&var) => {
                let owner = self.program.arguments().find(|&argument| self.program.vars_of(argument).contains(&var));
                Some(owner.map(unlisted).unwrap_or_else(|| {
                    let cause = format!("{user} uses the coordinate `{}` of another stage", exprs[var].name);
                    Diagnostic::new(location, cause, "use a coordinate only in the definition that it was given to")
                }))
            }
            _ => None,
        })
    }
}
