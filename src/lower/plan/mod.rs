//! Checks a schedule, and works out from its directives each stage's loops and place.

mod gpu;
mod levels;
mod memory;
mod memos;
mod merges;
mod requests;

use indexmap::IndexSet;
use merges::Merges;

use super::algorithm;
use crate::ir::loops::{Axis, Nest};
use crate::ir::{
    Asked, DefinitionId, Diagnosed, ExprId, Layout, Location, LoopKind, Map, Program, Set, Signature, Source, StageId,
    Step, Storage, unless_mistaken,
};
pub use gpu::check_target;

/// The body of one loop. A loop that `compute_with` merged goes by its leader's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub definition: DefinitionId,
    /// The loop's place in the nest, from the outside.
    pub depth: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Dimension {
    /// The first coordinate and the extent, in the program's arena.
    pub bound: Option<Asked<[ExprId; 2]>>,
    /// Whether that comes from `interleaved`.
    pub is_channels: bool,
    /// The modulus and the remainder.
    pub alignment: Option<Asked<[i64; 2]>>,
    pub padding: Option<Asked<i64>>,
    pub fold: Option<Asked<i64>>,
}

/// A stage that is computed into a buffer.
#[derive(Debug)]
pub struct StagePlan {
    /// One for each definition.
    pub nests: Vec<Nest>,
    /// Where it is computed; `None` is the root. The next two lie at or around the one before.
    pub site: Option<Site>,
    pub store_site: Option<Site>,
    pub allocation_site: Option<Site>,
    /// Where the schedule placed it, and its storage.
    pub placed_at: Location,
    pub stored_at: Location,
    pub dims: Vec<Dimension>,
    /// Innermost first.
    pub storage_order: Vec<usize>,
    pub storage: Option<Asked<Storage>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Prefetch {
    pub source: Source,
    pub distance: i64,
    pub location: Location,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// The stages that are not inlined, producers first. Merged ones are adjacent.
    pub order: Vec<StageId>,
    stages: Map<StageId, StagePlan>,
    /// For each input and each stage in `order`, the other stages' definitions that read it after inlining.
    readers: Map<Source, IndexSet<DefinitionId>>,
    /// The loops of each inline reduction that stays inside its consumers.
    pub inline_reductions: Map<StageId, Nest>,
    pub merges: Merges,
    pub prefetches: Map<Site, Vec<Prefetch>>,
    pub layouts: Map<Source, Asked<Layout>>,
    pub streamed: Set<StageId>,
    pub memoized: Set<StageId>,
    /// The stages, inlined ones too, that `fast_math` leaves alone because a coordinate depends on them.
    pub exact: Set<StageId>,
}

impl Plan {
    pub fn stage(&self, id: StageId) -> &StagePlan {
        &self.stages[&id]
    }

    pub fn nest(&self, id: DefinitionId) -> &Nest {
        &self.stage(id.stage).nests[id.index]
    }

    pub fn axis(&self, site: Site) -> &Axis {
        self.nest(site.definition).loop_at(site.depth)
    }

    pub fn is_inlined(&self, id: StageId) -> bool {
        !self.stages.contains_key(&id)
    }

    /// The definitions that read or write a buffer.
    pub fn users(&self, source: Source) -> impl Iterator<Item = DefinitionId> {
        let writers = source.stage().and_then(|id| self.stages.get(&id)).into_iter().flat_map(|stage| &stage.nests);
        self.readers(source).chain(writers.map(|nest| nest.definition))
    }

    pub fn readers(&self, source: Source) -> impl Iterator<Item = DefinitionId> {
        self.readers.get(&source.whole()).into_iter().flatten().copied()
    }

    pub fn site(&self, definition: DefinitionId, depth: usize) -> Site {
        Site { definition: self.merges.owner(definition, depth), depth }
    }

    /// The site that holds the first `loops` loops of a definition.
    fn site_within(&self, definition: DefinitionId, loops: usize) -> Option<Site> {
        loops.checked_sub(1).map_or(self.stage(definition.stage).site, |depth| Some(self.site(definition, depth)))
    }

    /// A site and those around it, innermost first.
    pub fn sites_from(&self, site: Option<Site>) -> impl Iterator<Item = Site> {
        std::iter::successors(site, |site| self.site_within(site.definition, site.depth))
    }

    pub fn loops_from(&self, site: Option<Site>) -> impl Iterator<Item = &Axis> {
        self.sites_from(site).map(|site| self.axis(site))
    }

    /// Where a definition's values are worked out.
    pub fn body_of(&self, definition: DefinitionId) -> Option<Site> {
        self.site_within(definition, self.nest(definition).order.len())
    }

    /// Whether `inner` is `outer` or lies inside it.
    pub fn encloses(&self, outer: Option<Site>, inner: Option<Site>) -> bool {
        outer.is_none_or(|outer| self.sites_from(inner).any(|site| site == outer))
    }

    pub fn runs_on_gpu(&self, definition: DefinitionId) -> bool {
        self.loops_from(self.body_of(definition)).any(|axis| axis.kind.is_gpu())
    }

    pub fn is_inside_lanes(&self, id: StageId) -> bool {
        self.loops_from(self.stage(id).site).any(|axis| axis.kind == LoopKind::Vector)
    }

    pub fn is_merged(&self, id: StageId) -> bool {
        self.order.iter().any(|&other| other != id && self.merges.group_of(other) == self.merges.group_of(id))
    }

    pub fn has_kernels(&self) -> bool {
        self.stages.values().flat_map(|stage| &stage.nests).any(|nest| nest.loops().any(|axis| axis.kind.is_gpu()))
    }

    /// Whether an extern stage is handed this stage's memory, which must then be a plain array.
    pub fn is_lent(&self, id: StageId) -> bool {
        self.users(Source::Stage(id, 0)).any(|user| self.nest(user).is_extern)
    }
}

/// `program` is as `steps` schedule it. Its arena gains scratch nodes.
pub fn plan(program: &mut Program, signature: &Signature, steps: &[Step]) -> Diagnosed<Plan> {
    let order = algorithm::check_algorithm(program, signature)?;
    let exact = if signature.fast_math { program.stages_behind_coordinates(&order) } else { Set::default() };
    let mut requests = requests::gather(program, signature, &order, &exact, steps)?;
    let (merges, order) = merges::resolve(program, signature, &requests, order)?;
    let mut plan = levels::place(program, signature, &order, &mut requests, merges)?;
    plan.exact = exact;
    let mistakes = [
        merges::check_sites(program, &plan),
        memory::check(program, signature, &mut plan, requests),
        gpu::check(program, &plan),
    ];
    unless_mistaken(plan, mistakes.concat())
}
