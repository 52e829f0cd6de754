//! Decides where each stage is computed, from the outputs back to the inputs.
//!
//! When a stage's turn comes, all that read it have their loops, so each choice has a time: inlined, in the readers'
//! group, or at the root, where it starts a group of its own. If several groups read it, each may have a copy.
//!
//! A choice also bears on the stages that are still to come, and two estimates allow for that. A second copy of a stage
//! needs its producers a second time. And margins grow along a chain of stencils, so the chain is cut once the time lost
//! to them would have paid for a trip through memory.

use indexmap::{IndexMap, IndexSet};

use super::Storing;
use super::body::Body;
use super::choices::Knob;
use super::group::{Applicant, Group, Member, Newcomer, Reader, Tiling};
use super::model::{Model, Rule};
use super::region::Footprint;
use super::shape::BlockKind;
use super::upstream::{Upstream, upstream};
use super::work::Work;
use crate::ir::{DefinitionId, ExprId, Map, Op, Scalar, Source, StageId, StageKind};

/// A definition with more operations than this takes long to compile, and spills its registers.
const MAX_OPERATIONS: usize = 3000;
/// Lowering refuses a definition that has this many, so there is no point in going on.
const REFUSED_OPERATIONS: usize = 200_000;
/// A stage that is this many times as large as a search has a point for each of its steps.
const MIN_SEARCH: f64 = 4.0;
/// So few are quicker to work out again than to load.
const LIGHT_OPERATIONS: usize = 3;
const MAX_TAPS: usize = 8;
const MAX_MEMBERS: usize = 48;
/// What a contraction loses if its operand has whole rows, which crowd a few sets of the cache, and not a task's panel.
const UNPACKED: f64 = 0.15;
/// A copy of a stage takes time to compile, so it must save this share of the pipeline's time.
const WORTH_A_COPY: f64 = 0.001;

/// What a tuner may multiply the costs of a trip through memory and of inlining by.
const ROOT_FACTORS: [f64; 5] = [1.0, 3.0, 0.3, 10.0, 0.0];
const INLINE_FACTORS: [f64; 4] = [1.0, 0.6, 1.7, 0.3];

/// Where a tuner wants a stage, if it can go there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wish {
    Quickest,
    /// Inlined or joined, whichever is quicker.
    Local,
    Inlined,
    Joined,
    Root,
}

/// A stage, a clone of it, or a wrapper of an input.
pub struct Instance {
    pub stage: StageId,
    /// The instances that read it, if that is not all that read the stage.
    pub readers: Option<IndexSet<usize>>,
    pub is_at_root: bool,
}

pub struct Placed<T: Tiling> {
    /// Consumers first.
    pub instances: Vec<Instance>,
    pub groups: Vec<Group<T>>,
}

/// A read, in the definition that it ends up in.
#[derive(Clone, Copy)]
struct Site {
    member: usize,
    node: ExprId,
    /// The instance whose definition has it, if a clone can be given to that alone.
    reader: Option<usize>,
}

/// By group.
type Sites = IndexMap<usize, Vec<Site>>;

struct Placer<'a, 'm, T: Tiling> {
    model: &'a mut Model<'m>,
    placed: Placed<T>,
    sites: IndexMap<Source, Sites>,
    upstream: Map<Source, Upstream>,
    /// Roughly the time of the whole pipeline.
    work: f64,
}

/// `None` if the pipeline is too large to compile in any way.
pub fn place<T: Tiling>(model: &mut Model) -> Option<Placed<T>> {
    let (upstream, placed) = (upstream(model), Placed { instances: Vec::new(), groups: Vec::new() });
    let order: Vec<StageId> = model.stages.keys().copied().collect();
    let work = upstream.values().map(|stage| stage.total).fold(0.0, f64::max);
    let mut placer = Placer { model, placed, sites: IndexMap::new(), upstream, work };
    for id in order.into_iter().rev() {
        let sites = placer.sites.swap_remove(&Source::Stage(id, 0)).unwrap_or_default();
        placer.place(id, sites)?;
    }
    for (input, sites) in std::mem::take(&mut placer.sites) {
        placer.fetch(input, &sites);
    }
    Some(placer.placed)
}

impl<T: Tiling> Placer<'_, '_, T> {
    fn place(&mut self, id: StageId, sites: Sites) -> Option<()> {
        let stage = &self.model.stages[&id];
        let (rule, is_bounded) = (stage.rule, stage.is_bounded);
        let must_inline = match rule {
            Rule::Root | Rule::Placed | Rule::AsWritten => return self.at_root(id, &sites),
            Rule::Stored => false,
            Rule::Inlined => true,
            Rule::Free => !is_bounded || stage.has_effects && !sites.values().all(|sites| self.reads_box(sites)),
        };
        if must_inline {
            return self.inline(id, &sites);
        }
        let (is_plain, is_gpu) = (self.model.storing == Storing::OnlyWhereNeeded, self.model.device.is_gpu);
        let wishes = match () {
            () if !is_plain && (self.turns_scans(id) || self.would_be_repeated(id, &sites)) => {
                [Wish::Root, Wish::Joined, Wish::Inlined, Wish::Quickest]
            }
            () if !is_plain && !is_gpu && self.feeds_steps(id, &sites) => {
                [Wish::Joined, Wish::Root, Wish::Inlined, Wish::Quickest]
            }
            () if self.is_searched(id, &sites) => [Wish::Local, Wish::Joined, Wish::Inlined, Wish::Root],
            () => [Wish::Quickest, Wish::Joined, Wish::Inlined, Wish::Root],
        };
        let wish = self.model.picker.pick(Knob::Placement, DefinitionId { stage: id, index: 0 }, &wishes);
        let (factor, mut inlined) = (self.model.picker.pick(Knob::InlineCost, None, &INLINE_FACTORS), Vec::new());
        for (&group, sites) in &sites {
            let may_inline = rule == Rule::Free
                && matches!(wish, Wish::Quickest | Wish::Local | Wish::Inlined)
                && (is_plain
                    || !self.has_loops_of_its_own(id)
                        && !self.feeds_register_tile(group, sites)
                        && !self.picks_channels(id, sites));
            let added = if may_inline { self.try_inlining(id, group, sites) } else { f64::INFINITY };
            inlined.push(if added > 0.0 { factor * added } else { added });
        }
        let all_inlined: f64 = inlined.iter().sum();
        if (is_plain || wish == Wish::Inlined) && (all_inlined.is_finite() || self.model.is_wrapper(id)) {
            return self.inline(id, &sites);
        }

        // What a GPU's threads compute for themselves needs no storage, and so no clone.
        let is_alone = sites.len() == 1;
        let may_join =
            is_bounded && !is_plain && wish != Wish::Root && (is_alone || is_gpu || self.can_be_cloned(id, &sites));
        let mut joined: Vec<Option<(f64, Applicant<T>)>> = Vec::new();
        for ((&group, sites), &inlined) in sites.iter().zip(&inlined) {
            let application = may_join.then(|| self.try_joining(id, group, sites, is_alone)).flatten();
            joined.push(application.filter(|(time, _)| !inlined.is_finite() || *time < inlined));
        }
        let local = joined.iter().zip(&inlined).map(|(joined, &inlined)| joined.as_ref().map_or(inlined, |it| it.0));
        let costs = &self.model.device.costs;
        let copy = self.upstream[&Source::Stage(id, 0)].producers_again
            * if is_gpu { costs.gpu_copy } else { costs.copy }
            + WORTH_A_COPY * self.work;
        let copies = (sites.len() - 1) as f64 * copy;
        let tiles =
            sites.iter().filter(|(group, sites)| sites.chunks(1).all(|site| self.feeds_register_tile(**group, site)));
        let unpacked: f64 = tiles.map(|(&group, _)| UNPACKED * self.placed.groups[group].time(self.model)).sum();
        let local = local.sum::<f64>() + copies;
        if !local.is_finite() || !matches!(wish, Wish::Joined | Wish::Local) && self.time_at_root(id) + unpacked < local
        {
            return self.at_root(id, &sites);
        }

        let (mut rest, mut has_original) = (Sites::new(), joined.iter().any(Option::is_none));
        let is_divided = sites.len() > 1 && joined.iter().any(Option::is_some);
        for ((group, sites), joined) in sites.into_iter().zip(joined) {
            let Some((_, applicant)) = joined else {
                rest.insert(group, sites);
                continue;
            };
            let is_named = is_divided && (std::mem::replace(&mut has_original, true) || self.model.is_wrapper(id));
            let readers = is_named.then(|| sites.iter().filter_map(|site| site.reader).collect());
            self.join(id, group, applicant, readers);
        }
        if rest.is_empty() { Some(()) } else { self.inline(id, &rest) }
    }

    /// Whether it transposes a stage with updates. That can share its tiles, but not those of its readers, which lie the
    /// other way.
    fn turns_scans(&self, id: StageId) -> bool {
        let (stages, stage) = (&self.model.stages, &self.model.stages[&id]);
        let mut producers = stage.bodies[0].reads.iter().filter_map(|read| read.source.stage());
        stage.shapes[0].is_block(BlockKind::Transpose) && producers.any(|producer| stages[&producer].bodies.len() > 1)
    }

    /// Whether it is the same in each step that reads it, and is more than a copy or a cast.
    fn would_be_repeated(&self, id: StageId, sites: &Sites) -> bool {
        let (model, body) = (&*self.model, &self.model.stages[&id].bodies[0]);
        let depth = |id: StageId| model.steps_around.get(&id).map_or(0, IndexSet::len);
        let mut readers = sites.keys().map(|&group| self.placed.groups[group].members[0].definition);
        let is_arithmetic = |&node: &ExprId| {
            model.program.exprs[node].args.len() > 1
                && !matches!(model.program.exprs.scalar(node), Scalar::Idx | Scalar::Bool)
        };
        readers.any(|root| depth(root.stage) + usize::from(model.count_of_steps(root).is_some()) > depth(id))
            && (!body.taps.is_empty()
                || model.program.exprs.reachable(&body.roots).into_iter().filter(is_arithmetic).count()
                    > LIGHT_OPERATIONS)
    }

    /// Whether it has a point for each step of a sum that its group holds. At the root it would take many times an image's memory.
    fn is_searched(&self, id: StageId, sites: &Sites) -> bool {
        let is_search = |member: &Member<T>| {
            let search = member.definition.stage;
            self.model.searches.contains(&search) && self.model.bytes_of(id) > MIN_SEARCH * self.model.bytes_of(search)
        };
        sites.len() == 1 && sites.keys().all(|&group| self.placed.groups[group].members.iter().any(is_search))
    }

    /// Whether it brings an input into a tile that goes over it in every step of a domain. A copy then has no edges to test for,
    /// and is not prefetched again.
    fn feeds_steps(&self, id: StageId, sites: &Sites) -> bool {
        let (model, stage) = (&*self.model, &self.model.stages[&id]);
        let is_copy =
            matches!(stage.bodies[0].reads[..], [read] if read.source.stage().is_none_or(|it| model.is_wrapper(it)));
        let is_stepped = |(&group, sites): (&usize, &Vec<Site>)| {
            let members = &self.placed.groups[group].members;
            members.iter().any(|member| model.searches.contains(&member.definition.stage))
                && sites.iter().any(|site| members[site.member].loops.len() > stage.region.len())
        };
        is_copy && sites.iter().all(is_stepped)
    }

    /// Whether inlining would lose the loops that suit its reduction.
    fn has_loops_of_its_own(&self, id: StageId) -> bool {
        let stage = &self.model.stages[&id];
        let shape = &stage.shapes[stage.shapes.len() - 1];
        let goes_along_domain = shape.is_vector && shape.along.is_some_and(|at| !shape.is_free(at));
        shape.is_block(BlockKind::Contraction)
            || self.model.searches.contains(&id)
            || self.model.device.is_gpu && self.model.wraps_sum(id)
            || goes_along_domain && !self.model.device.is_gpu
    }

    /// Whether its channels share most of their work, and a read works out which one it wants. Inlined, that read would
    /// compute them all and keep one.
    fn picks_channels(&self, id: StageId, sites: &[Site]) -> bool {
        let (model, exprs) = (&*self.model, &self.model.program.exprs);
        let is_picked = |at: usize| sites.iter().any(|site| exprs.op(exprs[site.node].args[at]) == Op::Mod);
        model.stages[&id].shapes[0].channels.is_some_and(is_picked) && {
            let totals = Work::alone(model, DefinitionId { stage: id, index: 0 }).0.totals;
            totals.shared_by_channels > totals.cost
        }
    }

    /// A register tile needs its vectors side by side in memory, and from a panel that stays in the cache.
    fn feeds_register_tile(&self, group: usize, sites: &[Site]) -> bool {
        let members = &self.placed.groups[group].members;
        !self.model.device.is_gpu && sites.iter().any(|site| members[site.member].work.is_tile_operand(site.node))
    }

    /// Whether each read moves a box without reshaping it, so that storing the stage computes few points besides.
    fn reads_box(&self, sites: &[Site]) -> bool {
        let exprs = &self.model.program.exprs;
        sites.iter().all(|site| {
            let mut terms = exprs[site.node].args.iter().flat_map(|&coordinate| exprs.linear(coordinate).terms);
            let mut seen = IndexSet::new();
            terms.all(|(atom, factor)| factor.abs() == 1 && exprs.as_var(atom).is_some_and(|var| seen.insert(var)))
        })
    }

    fn can_be_cloned(&self, id: StageId, sites: &Sites) -> bool {
        let (model, stage) = (&*self.model, &self.model.stages[&id]);
        // A clone would share its inline reductions with the original.
        let is_reduction = |id: StageId| matches!(model.program.stage(id).kind, StageKind::Reduction);
        let mut groups = Map::default();
        stage.rule == Rule::Free
            && !model.given.names_readers
            && !is_reduction(id)
            && !model.program.stages_read_by(id).any(is_reduction)
            && stage.bodies[0].reads.iter().all(|read| read.is_own)
            && sites.iter().all(|(&group, sites)| {
                sites
                    .iter()
                    .all(|site| site.reader.is_some_and(|reader| *groups.entry(reader).or_insert(group) == group))
            })
    }

    fn members_of(&self, id: StageId) -> Vec<Member<T>> {
        let instance = self.placed.instances.len();
        self.model.program.definitions_of(id).map(|each| Member::new(self.model, each, instance)).collect()
    }

    fn time_at_root(&self, id: StageId) -> f64 {
        let times = self.members_of(id).into_iter().map(|member| {
            let (model, definition) = (&*self.model, member.definition);
            // Nothing prefetches what a scatter touches.
            let is_slowed = !model.device.is_gpu
                && model.is_scatter(definition)
                && !model.device.fits_own_cache(model.bytes_of(id));
            Group::new(model, member).time(model) * if is_slowed { 2.0 } else { 1.0 }
        });
        let (device, trips) = (&self.model.device, 0.5 + 0.5 * self.model.stages[&id].bodies.len() as f64);
        // The time of a kernel has its traffic already.
        let factor =
            self.model.picker.pick(Knob::RootCost, None, &ROOT_FACTORS) - if device.is_gpu { 1.0 } else { 0.0 };
        times.sum::<f64>() + factor * trips * device.round_trip(self.model.bytes_of(id))
    }

    fn at_root(&mut self, id: StageId, sites: &Sites) -> Option<()> {
        self.fetch(Source::Stage(id, 0), sites);
        let is_ours = !matches!(self.model.stages[&id].rule, Rule::Placed | Rule::AsWritten);
        let members = self.members_of(id);
        self.placed.instances.push(Instance { stage: id, readers: None, is_at_root: is_ours });
        for member in members {
            let (definition, instance) = (member.definition, member.instance);
            let is_tiled = is_ours && member.work.shape.sweep.is_none();
            self.placed.groups.push(if is_tiled { Group::new(self.model, member) } else { Group::closed(member) });
            self.note_reads(&self.model.body(definition).clone(), instance, self.placed.groups.len() - 1, 0);
        }
        Some(())
    }

    fn fetch(&mut self, source: Source, sites: &Sites) {
        for (&group, sites) in sites {
            // The box around a gather says little of what it touches.
            let exprs = &self.model.program.exprs;
            if sites.iter().all(|site| exprs[site.node].args.iter().all(|&arg| !exprs.reads_memory(arg))) {
                let mut readers = self.readers(group, sites);
                let Group { members, tilings } = &mut self.placed.groups[group];
                tilings.iter_mut().for_each(|tiling| tiling.fetch(self.model, members, source, &mut readers));
            }
        }
    }

    fn readers(&self, group: usize, sites: &[Site]) -> Vec<Reader> {
        let (model, exprs) = (&*self.model, &self.model.program.exprs);
        let mut reads: IndexMap<usize, Vec<ExprId>> = IndexMap::new();
        sites.iter().for_each(|site| reads.entry(site.member).or_default().push(site.node));
        let reader = |(member, reads): (usize, Vec<ExprId>)| {
            let loops = &model.body(self.placed.groups[group].members[member].definition).loops;
            let points: Vec<&[ExprId]> = reads.iter().map(|&read| &exprs[read].args[..]).collect();
            Reader { member, footprint: Footprint::new(exprs, &model.known, loops, &points), reads }
        };
        reads.into_iter().map(reader).collect()
    }

    /// What it would add to the group's time.
    fn try_joining(&self, id: StageId, index: usize, sites: &[Site], may_store: bool) -> Option<(f64, Applicant<T>)> {
        let (model, group) = (&*self.model, &self.placed.groups[index]);
        if group.tilings.is_empty()
            || model.is_chunked(group.members[0].definition.stage)
            || group.members.len() >= MAX_MEMBERS
        {
            return None;
        }
        let stage = Newcomer {
            stage: id,
            readers: self.readers(index, sites),
            may_store,
            producers: self.upstream[&Source::Stage(id, 0)].producers_again,
        };
        let mut applicant = group.apply(model, self.members_of(id), stage)?;
        let own: f64 = applicant.members.iter().map(|member| member.work.totals.cost / model.device.threads).sum();
        let inherited = sites.iter().map(|site| group.members[site.member].waste).fold(0.0, f64::max);
        let excess = (applicant.repeats - 1.0).max(0.0);
        let waste = inherited + own * excess;
        applicant.members.iter_mut().for_each(|member| member.waste = waste);
        let to_come = excess * (self.upstream[&Source::Stage(id, 0)].total - own);
        // A kernel has allowed for its producers already.
        let margins = if model.device.is_gpu { 0.0 } else { model.device.costs.margins };
        Some((applicant.time - group.time(model) + (margins * waste).min(to_come), applicant))
    }

    fn join(&mut self, id: StageId, group: usize, mut applicant: Applicant<T>, readers: Option<IndexSet<usize>>) {
        let (instance, first) = (self.placed.instances.len(), self.placed.groups[group].members.len());
        applicant.members.iter_mut().for_each(|member| member.instance = instance);
        self.placed.instances.push(Instance { stage: id, readers, is_at_root: false });
        self.placed.groups[group].admit(applicant);
        for (index, body) in self.model.stages[&id].bodies.clone().iter().enumerate() {
            self.note_reads(body, instance, group, first + index);
        }
    }

    /// What it would add to the group's time.
    fn try_inlining(&mut self, id: StageId, group: usize, sites: &[Site]) -> f64 {
        let before = self.placed.groups[group].time(self.model);
        let saved: Vec<_> =
            self.placed.groups[group].members.iter().map(|member| (member.work.totals, member.facts.clone())).collect();
        let fits = self.count_inlined(id, group, sites, (MAX_OPERATIONS, MAX_TAPS)).is_some();
        let group = &mut self.placed.groups[group];
        let after = if fits { group.time(self.model) } else { f64::INFINITY };
        for (member, (totals, facts)) in group.members.iter_mut().zip(saved) {
            member.work.restore(totals);
            member.facts = facts;
        }
        after - before
    }

    fn inline(&mut self, id: StageId, sites: &Sites) -> Option<()> {
        let instance = self.placed.instances.len();
        self.placed.instances.push(Instance { stage: id, readers: None, is_at_root: false });
        for (&group, sites) in sites {
            for (member, body) in self.count_inlined(id, group, sites, (REFUSED_OPERATIONS, usize::MAX))? {
                self.note_reads(&body, instance, group, member);
            }
        }
        Some(())
    }

    /// Adds a copy of the stage to each reader's work, unless that passes the limits on operations and taps.
    fn count_inlined(
        &mut self,
        id: StageId,
        group: usize,
        sites: &[Site],
        (operations, taps): (usize, usize),
    ) -> Option<Vec<(usize, Body)>> {
        let (model, mut copies, mut done) = (&mut *self.model, Vec::new(), IndexSet::new());
        let body = model.stages[&id].inlined.clone().expect("its rule lets it be inlined");
        for (member, node) in sites.iter().map(|site| (site.member, site.node)).collect::<IndexSet<_>>() {
            let (work, point) = (&mut self.placed.groups[group].members[member].work, model.program.exprs.args(node));
            work.refund(&model.program.exprs, node);
            if !done.insert((member, point.clone())) {
                continue;
            }
            // A reduction inside another over the same domain has a loop of its own.
            let mut renamed = Vec::new();
            for tap in body.taps.iter().filter(|tap| work.uses(node, tap.var)) {
                let fresh = model.program.exprs.new_var_like(tap.var);
                model.known.vars.insert(fresh, model.known.vars[&tap.var]);
                renamed.push((tap.var, fresh));
            }
            let copy = body.at(&mut model.program.exprs, &point, &renamed);
            work.add(model, &copy);
            (work.size() <= operations && (work.taps() <= taps || body.taps.is_empty())).then_some(())?;
            copies.push((member, copy));
        }
        for member in sites.iter().map(|site| site.member).collect::<IndexSet<_>>() {
            T::study(model, &mut self.placed.groups[group].members[member]);
        }
        Some(copies)
    }

    fn note_reads(&mut self, body: &Body, instance: usize, group: usize, member: usize) {
        let stage = self.placed.instances[instance].stage;
        // A wrapper for a stage also takes the reads of the inline reductions in it.
        let is_chunked = self.model.is_chunked(self.placed.groups[group].members[member].definition.stage);
        let is_nameable = !matches!(self.model.program.stage(stage).kind, StageKind::Reduction) && !is_chunked;
        for read in body.reads.iter().filter(|read| read.source.stage() != Some(stage)) {
            let site = Site { member, node: read.node, reader: (read.is_own && is_nameable).then_some(instance) };
            self.sites.entry(read.source).or_default().entry(group).or_default().push(site);
        }
    }
}
