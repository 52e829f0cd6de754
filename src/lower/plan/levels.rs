//! Places each stage, and checks that its place encloses every use of it.
//!
//! A schedule names a loop for a stage to be computed in, but that is valid only if every reader runs inside the loop.
//! So stages are placed consumers first, when the loops around each reader are already known. An inlined stage has no
//! loops, and hands its readers on to whatever it reads.

use indexmap::IndexSet;

use super::merges::Merges;
use super::requests::{Requests, StageRequests};
use super::{Plan, Site, StagePlan};
use crate::ir::loops::describe;
use crate::ir::{
    DefinitionId, Diagnosed, Diagnostic, Directive, Level, LoopId, LoopKind, MAX_RANK, Map, Placement, Program,
    Signature, Source, StageId, StageKind, Step, unless_mistaken,
};

/// Passes and back ends recurse over nested loops.
const MAX_DEPTH: usize = 100;

pub(super) fn place(
    program: &Program,
    signature: &Signature,
    order: &[StageId],
    requests: &mut Requests,
    merges: Merges,
) -> Diagnosed<Plan> {
    let (plan, steps_around) = (Plan { merges, ..Plan::default() }, program.steps_around(order));
    let mut placer = Placer { program, plan, steps_around, mistakes: Vec::new() };
    // Consumers first, so that a stage's readers and their loops are known.
    for &id in order.iter().rev() {
        let is_memoized =
            requests.deferred.iter().any(|step| matches!(step.directive, Directive::Memoize(it) if it == id));
        let mut requests = requests.stages.remove(&id).expect("each stage comes once");
        let is_stored_anyway = signature.outputs.contains(&id) || is_memoized || placer.cannot_be_inlined(id);
        let is_reduction = matches!(program.stage(id).kind, StageKind::Reduction);
        if is_reduction && !is_stored_anyway && requests.has_only_loop_steps && requests.nests[1].reshapes_only_domain()
        {
            placer.plan.inline_reductions.insert(id, requests.nests.swap_remove(1));
        } else if is_stored_anyway || requests.first_step.is_some() {
            placer.add(id, requests, is_stored_anyway);
            if let Err(mistake) = placer.check_nesting(id) {
                return Err([placer.mistakes, vec![mistake]].concat());
            }
        }
        placer.note_reads(id);
    }
    placer.plan.order.reverse();
    unless_mistaken(placer.plan, placer.mistakes)
}

struct Placer<'a> {
    program: &'a Program,
    plan: Plan,
    steps_around: Map<StageId, IndexSet<StageId>>,
    mistakes: Vec<Diagnostic>,
}

impl Placer<'_> {
    fn readers(&self, id: StageId) -> impl Iterator<Item = DefinitionId> {
        self.plan.readers(Source::Stage(id, 0))
    }

    fn cannot_be_inlined(&self, id: StageId) -> bool {
        let stage = self.program.stage(id);
        match stage.kind {
            StageKind::Extern(_) | StageKind::Recursive(_) => true,
            // It would be the same at every point.
            StageKind::Reduction => stage.coords.is_empty(),
            _ => !stage.updates.is_empty() || self.readers(id).any(|reader| self.plan.nest(reader).is_extern),
        }
    }

    fn note_reads(&mut self, id: StageId) {
        let inherited =
            self.plan.is_inlined(id).then(|| self.plan.readers.remove(&Source::Stage(id, 0)).unwrap_or_default());
        for definition in self.program.definitions_of(id) {
            let sources: IndexSet<Source> = self.program.exprs.sources_in(&self.program.roots_of(definition)).collect();
            for source in sources.into_iter().filter(|source| source.stage() != Some(id)) {
                let readers = self.plan.readers.entry(source.whole()).or_default();
                match &inherited {
                    Some(inherited) => readers.extend(inherited),
                    None => _ = readers.insert(definition),
                }
            }
        }
    }

    fn add(&mut self, id: StageId, requests: StageRequests, is_stored_anyway: bool) {
        let StageRequests { mut nests, levels, dims, storage_order, storage, first_step, .. } = requests;
        let site = match (levels[0], first_step) {
            (Some((Level::Inside(at), step)), _) => self.compute_site(id, at, step).map(Some),
            (None, Some(step)) if !is_stored_anyway && nests.len() > 1 => step.refuse(
                format!(
                    "the {} is inlined, so only the loops over its domain can be scheduled, and on one thread",
                    self.name(id)
                ),
                "place its `stage` with `compute_root` or `compute_at`",
            ),
            (None, Some(step)) if !is_stored_anyway => step.refuse(
                format!("`{}` is applied to stage `{}`, which is inlined and has no loops", step.method, self.name(id)),
                "place it with `compute_root` or `compute_at`",
            ),
            _ => Ok(self.root_of(id)),
        };
        let sites = site.and_then(|site| {
            let store_site = self.site_around(id, site, levels[1])?;
            if let Some(at) = [site, store_site].iter().position(|&it| !self.plan.encloses(self.root_of(id), it)) {
                let step = levels[at].expect("by default it is within the step").1;
                let cause = format!("`{}` puts `{}` outside the step that it is part of", step.method, self.name(id));
                return step.refuse(cause, "name a loop within the step; `hoist_storage` may go further out");
            }
            Ok([site, store_site, self.site_around(id, store_site, levels[2])?])
        });
        let [site, store_site, allocation_site] = sites.unwrap_or_else(|mistake| {
            self.mistakes.push(mistake);
            [self.root_of(id); 3]
        });
        if self.plan.loops_from(site).any(|axis| axis.kind == LoopKind::Vector) {
            nests.iter_mut().for_each(|nest| nest.unroll_vectors(0));
        }
        let [placed_at, stored_at] = [levels[0], levels[1].or(levels[0])]
            .map(|level| level.map_or(self.program.stage(id).location, |(_, step)| step.location));
        let stage =
            StagePlan { nests, site, store_site, allocation_site, placed_at, stored_at, dims, storage_order, storage };
        self.plan.stages.insert(id, stage);
        self.plan.order.push(id);
    }

    /// The outermost place for a stage: the root, or the innermost step whose state it depends on.
    fn root_of(&self, id: StageId) -> Option<Site> {
        let steps = self.steps_around.get(&id)?.iter().map(|&stage| DefinitionId { stage, index: 1 });
        let sites = steps.map(|steps| self.plan.site(steps, self.plan.nest(steps).depth_that_fixes(0)));
        sites.max_by_key(|&site| self.plan.sites_from(Some(site)).count())
    }

    fn name(&self, id: StageId) -> &str {
        &self.program.stage(id).name
    }

    /// `None` if the loop's stage has not been placed, being inlined or no consumer.
    fn site_of(&self, at: LoopId, step: &Step) -> Result<Option<Site>, Diagnostic> {
        let host = self.program.loop_name(at).definition;
        if self.plan.is_inlined(host.stage) {
            return Ok(None);
        }
        Ok(Some(self.plan.site(host, self.plan.nest(host).depth_of(self.program, at, step)?)))
    }

    fn compute_site(&self, id: StageId, at: LoopId, step: &Step) -> Result<Site, Diagnostic> {
        let (program, host) = (self.program, self.program.loop_name(at).definition.stage);
        let reason = match self.site_of(at, step)? {
            None if host == id => "that loop is its own".into(),
            None if program.producers_of(&[host]).contains(&id) => {
                format!("`{}` is inlined and has no loops", self.name(host))
            }
            None => format!("`{}` does not use it", self.name(host)),
            Some(site) => {
                match self.readers(id).find(|&reader| !self.plan.encloses(Some(site), self.plan.body_of(reader))) {
                    Some(reader) => format!("{} uses it outside that loop", program.describe(reader)),
                    None => return Ok(site),
                }
            }
        };
        let remedy = match self.enclosing_all_readers(id) {
            Some(site) => {
                let (name, host) = (&self.plan.axis(site).name, program.describe(site.definition));
                format!("compute it at loop `{name}` of {host}, at a loop around that, or at the root")
            }
            None => "use `compute_root`, since no loop encloses all its uses".into(),
        };
        step.refuse(
            format!("stage `{}` cannot be computed at {}: {reason}", self.name(id), program.describe_loop(at)),
            remedy,
        )
    }

    /// The innermost site that encloses every use of a stage and can hold it.
    fn enclosing_all_readers(&self, id: StageId) -> Option<Site> {
        let plan = &self.plan;
        plan.sites_from(plan.body_of(self.readers(id).next()?)).find(|&site| {
            plan.loops_from(Some(site)).all(|axis| axis.kind != LoopKind::Vector)
                && self.readers(id).all(|reader| plan.encloses(Some(site), plan.body_of(reader)))
        })
    }

    /// Where storage lies that is used at `inner`.
    fn site_around(
        &self,
        id: StageId,
        inner: Option<Site>,
        level: Option<(Level, &Step)>,
    ) -> Result<Option<Site>, Diagnostic> {
        let Some((level, step)) = level else { return Ok(inner) };
        let (name, method) = (self.name(id), step.method);
        let (inside, at_loop) = match step.directive {
            Directive::Place(_, Placement::Store, _) => ("computed", "store_at"),
            _ => ("stored", "hoist_storage"),
        };
        let site = match level {
            Level::Root if matches!(step.directive, Directive::Place(_, Placement::Store, _)) => self.root_of(id),
            Level::Root => None,
            Level::Inside(at) => match self.site_of(at, step)? {
                Some(site) if self.plan.encloses(Some(site), inner) => Some(site),
                _ => {
                    let at = self.program.describe_loop(at);
                    let cause = format!("`{method}` puts `{name}` at {at}, which is not around where it is {inside}");
                    return step.refuse(cause, format!("name the loop where it is {inside}, or one around that"));
                }
            },
        };
        let mut between = self.plan.sites_from(inner).take_while(|&each| Some(each) != site);
        match between.find(|&each| !matches!(self.plan.axis(each).kind, LoopKind::Serial | LoopKind::Unrolled)) {
            Some(shared) => {
                let (axis, host) = (self.plan.axis(shared), self.program.describe(shared.definition));
                let (loop_name, kind) = (&axis.name, describe(axis.kind));
                let who = if axis.kind == LoopKind::Vector { "lanes" } else { "threads" };
                let cause =
                    format!("{who} would race on the storage of `{name}`: loop `{loop_name}` of {host} is {kind}");
                step.refuse(cause, format!("use `{at_loop}` with that loop, or one inside it"))
            }
            None => Ok(site),
        }
    }

    fn check_nesting(&self, id: StageId) -> Result<(), Diagnostic> {
        let (name, stage) = (self.name(id), self.plan.stage(id));
        let refuse = |cause: String, remedy: &str| Err(Diagnostic::new(stage.placed_at, cause, remedy));
        if stage.dims.len() > MAX_RANK {
            let cause = format!("the {name} depends on {} variables, too many to store", stage.dims.len());
            return refuse(cause, "leave it inlined");
        }
        let depth = self.plan.sites_from(stage.site).count();
        if stage.nests.iter().any(|nest| depth + nest.order.len() > MAX_DEPTH) {
            let cause = format!("stage `{name}` lies more than {MAX_DEPTH} loops deep");
            return refuse(cause, "compute it, or a stage around it, further out");
        }
        let mut loops = stage.nests.iter().flat_map(|nest| nest.loops());
        let is_plain = !stage.nests[0].is_extern
            && self.program.stage(id).kind.domain().is_none()
            && !loops.any(|axis| axis.kind.is_concurrent())
            && !self.plan.loops_from(stage.site).any(|axis| axis.kind.is_gpu());
        if let Some(lanes) = self.plan.loops_from(stage.site).find(|axis| axis.kind == LoopKind::Vector && !is_plain) {
            let cause = format!(
                "stage `{name}` is computed inside the vectorized loop `{}`, where only a plain stage on one CPU thread can be",
                lanes.name
            );
            return refuse(cause, "compute it at the loop over vectors, and vectorize it too");
        }
        Ok(())
    }
}
