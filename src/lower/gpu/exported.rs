//! Checks that a pipeline is all kernels, as it must be where no code for the CPU comes with it.

use crate::ir::{DefinitionId, Diagnosed, Diagnostic, Exprs, unless_mistaken};
use crate::lower::variants::Variant;

pub fn check_all_on_gpu(exprs: &Exprs, Variant { program, plan, definitions, .. }: &Variant) -> Diagnosed<()> {
    // An unwritten stage may need no zeros, and then its first definition has no code.
    let has_code =
        |id: DefinitionId| exprs.as_bool(definitions[&id.stage].definitions[id.index].condition) != Some(false);
    let refuse = |id: DefinitionId| {
        let location = program.update_at(id).map_or(program.stage(id.stage).location, |update| update.location);
        let cause = format!("{} runs on the CPU, so it cannot be exported as a shader", program.describe(id));
        let remedy = match plan.nest(id).is_extern {
            true => "make the extern stage an input, and fill that yourself",
            false => "give it `gpu_tile` or `gpu_single_thread`, or compute it inside a kernel",
        };
        Diagnostic::new(location, cause, remedy)
    };
    let all = plan.order.iter().flat_map(|&id| program.definitions_of(id));
    unless_mistaken((), all.filter(|&id| has_code(id) && !plan.runs_on_gpu(id)).map(refuse).collect())
}
