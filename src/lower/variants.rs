//! Plans and inlines the pipeline once for each specialization of its schedule.

use super::algorithm::Scope;
use super::inline::{self, Definitions, Facts, Fixed};
use super::nest::{Overruns, find_overruns};
use super::plan::{self, Plan};
use crate::ir::{Diagnosed, Directive, ExprId, Exprs, Location, Program, Signature, Step};

const MAX_VARIANTS: usize = 64;

/// One way to run the whole pipeline. The first whose condition holds is taken; the last has none.
pub struct Variant {
    pub condition: ExprId,
    /// What to check for overflow before the condition is tested.
    pub condition_arithmetic: Vec<ExprId>,
    /// Of its `specialize`; `None` for the last.
    pub location: Option<Location>,
    pub program: Program,
    pub plan: Plan,
    pub facts: Facts,
    /// The arguments, if only one call is of interest. The definitions are the same as for any call.
    pub call: Facts,
    pub definitions: Definitions,
    pub overruns: Overruns,
}

/// A variant's conditions, its location and its steps.
type Choice<'a> = (Vec<ExprId>, Option<Location>, &'a [Step]);

/// The expressions of the result are in `exprs`, which has the program's variables.
pub fn prepare(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    exprs: &mut Exprs,
    call: &Facts,
) -> Diagnosed<Vec<Variant>> {
    let mut choices = Vec::new();
    list(&Scope::new(program, signature), steps, &[], None, &mut choices)?;
    let mut facts_so_far = Facts::default();
    facts_so_far.shapeless.clone_from(&call.shapeless);
    for (requirement, _) in &signature.requirements {
        let holds = inline::import_fixed(program, exprs, &facts_so_far, &[*requirement]).values[0];
        facts_so_far.learn(exprs, holds, true);
    }
    let prepare = |(conditions, location, steps): Choice| {
        let mut scheduled = program.as_scheduled(steps)?;
        let plan = super::step("plan", || plan::plan(&mut scheduled, signature, steps))?;
        let Fixed { values, arithmetic } = inline::import_fixed(program, exprs, &facts_so_far, &conditions);
        let (condition, mut facts) = (exprs.all(values), facts_so_far.clone());
        facts.learn(exprs, condition, true);
        facts_so_far.learn(exprs, condition, false);
        let definitions = super::step("inline", || inline::inline(&scheduled, signature, &plan, exprs, &facts))?;
        let mut variant = Variant {
            condition: call.apply(exprs, condition),
            call: Facts::default(),
            condition_arithmetic: arithmetic,
            location,
            program: scheduled,
            plan,
            facts,
            definitions,
            overruns: Overruns::default(),
        };
        // Before the arguments go in, so that a query finds what the compiler does.
        super::step("nest", || find_overruns(signature, &mut variant, exprs));
        for id in &variant.plan.order {
            variant.definitions.get_mut(id).expect("it is planned").set_sizes(exprs, call);
        }
        Ok(Variant { call: call.clone(), ..variant })
    };
    choices.into_iter().map(prepare).collect()
}

fn list<'a>(
    scope: &Scope,
    steps: &'a [Step],
    conditions: &[ExprId],
    location: Option<Location>,
    choices: &mut Vec<Choice<'a>>,
) -> Diagnosed<()> {
    for step in steps {
        let Directive::Specialize(condition, ref inner) = step.directive else { continue };
        if choices.len() + conditions.len() + 1 >= MAX_VARIANTS {
            let cause = format!("the schedule has more than {MAX_VARIANTS} specializations");
            return step.refuse(cause, "clone a schedule before specializing it, not after").map_err(|one| vec![one]);
        }
        scope
            .check_fixed("the condition of `specialize`", step.location, &[condition], true)
            .map_err(|one| vec![one])?;
        list(scope, inner, &[conditions, &[condition]].concat(), Some(step.location), choices)?;
    }
    choices.push((conditions.to_vec(), location, steps));
    Ok(())
}
