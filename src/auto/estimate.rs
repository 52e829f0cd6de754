//! What the chosen placement is expected to take, stage by stage.

use super::choices::Knob;
use super::group::Tiling;
use super::model::Model;
use super::place::Placed;
use super::work::Work;
use crate::ir::{DefinitionId, Expected, Map, Site, StageId};

/// A larger count is a limit that a stage is expected to settle before.
const MAX_EXPECTED_STEPS: f64 = 1000.0;

pub struct Estimate {
    /// Consumers first.
    pub stages: Vec<Expected>,
    total: f64,
    /// By the definition at its root.
    of_groups: Map<DefinitionId, f64>,
    of_definitions: Map<DefinitionId, f64>,
    /// What those would take by themselves.
    of_inlined: Map<StageId, f64>,
}

impl Estimate {
    pub fn new<T: Tiling>(model: &Model, placed: &Placed<T>) -> Estimate {
        let (mut of_groups, mut of_definitions) = (Map::default(), Map::default());
        let mut of_instances: Map<usize, (Site, f64)> = Map::default();
        for group in &placed.groups {
            let (root, best) = (&group.members[0], group.best(model));
            let around = model.steps_around.get(&root.definition.stage).into_iter().flatten();
            let steps = around.map(|&stage| DefinitionId { stage, index: 1 }).chain([root.definition]);
            let steps: f64 = steps
                .filter_map(|id| model.count_of_steps(id))
                .map(|count| (count as f64).min(MAX_EXPECTED_STEPS))
                .product();
            let time = steps * best.map_or_else(|| group.time(model), |best| best.1);
            let repeats = |at: usize| best.map_or(1.0, |best| best.0.repeats(at));
            let costs = Vec::from_iter(
                group.members.iter().enumerate().map(|(at, member)| member.work.totals.cost * repeats(at)),
            );
            let all_costs = costs.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            of_groups.insert(root.definition, time);
            for (at, (member, cost)) in group.members.iter().zip(costs).enumerate() {
                let site = match best {
                    None if placed.instances[root.instance].is_at_root => Site::Root,
                    None => Site::AsGiven,
                    Some(_) if member.instance == root.instance => Site::Root,
                    Some((tiling, _)) => tiling.site(at, name(model, root.definition.stage)),
                };
                let own = time * cost / all_costs;
                *of_definitions.entry(member.definition).or_default() += own;
                of_instances.entry(member.instance).or_insert((site, 0.0)).1 += own;
            }
        }

        let (mut stages, mut of_inlined) = (Vec::new(), Map::default());
        for (index, instance) in placed.instances.iter().enumerate() {
            let id = instance.stage;
            let (site, time) = of_instances.remove(&index).unwrap_or((Site::Inlined, 0.0));
            if site == Site::Inlined {
                let alone = Work::alone(model, DefinitionId { stage: id, index: 0 }).0.totals.cost;
                of_inlined.insert(id, alone / model.device.threads);
            }
            if site != Site::Inlined || !model.is_wrapper(id) {
                stages.push(Expected { name: name(model, id), site, seconds: model.device.seconds(time) });
            }
        }
        Estimate { stages, total: of_groups.values().sum(), of_groups, of_definitions, of_inlined }
    }

    /// The share of the time on which a decision about a definition bears.
    pub fn share(&self, model: &Model, knob: Knob, id: DefinitionId) -> f64 {
        let own = |id: DefinitionId| self.of_definitions.get(&id).copied().unwrap_or(0.0);
        let time = match knob {
            _ if knob.is_of_group() => self.of_groups.get(&id).copied().unwrap_or(0.0),
            Knob::Placement | Knob::Level => {
                let inlined = self.of_inlined.get(&id.stage).filter(|_| knob == Knob::Placement);
                model.program.definitions_of(id.stage).map(own).chain(inlined.copied()).sum()
            }
            _ => own(id),
        };
        (time / self.total).min(1.0)
    }
}

fn name(model: &Model, id: StageId) -> String {
    model.program.stage(id).name.clone()
}
