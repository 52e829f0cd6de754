//! What happens at the top of a loop's body: the stages placed there get regions, storage and values.

use super::layout::Diagonals;
use super::loops::Member;
use super::{Builder, Fit, Needs, Region};
use crate::ir::{Block, DefinitionId, Interval, StageId};
use crate::lower::plan::Site;

/// One computation of a stage.
pub struct Realization {
    pub id: StageId,
    /// By definition.
    pub regions: Vec<Region>,
    /// The points that its storage must hold at once, and a box around those that is easier to bound.
    pub window: Region,
    pub around_window: Vec<Interval>,
    /// The dimension that a sliding window lets be folded.
    pub may_fold: Option<usize>,
    /// If it is stored by diagonals, in a ring of this many.
    pub diagonals: Option<(Diagonals, i64)>,
}

impl Realization {
    pub fn new(id: StageId, regions: Vec<Region>) -> Self {
        let window = regions[0].clone();
        Realization { id, regions, around_window: window.dims.clone(), window, may_fold: None, diagonals: None }
    }
}

impl Builder<'_> {
    /// Computes the stages placed at `site`. `hosts` has what one iteration covers of each definition
    /// that owns the loop.
    pub(super) fn fill_site(&mut self, site: Site, hosts: &[(DefinitionId, Region)], out: &mut Block) {
        let guests = self.guests.remove(&site).unwrap_or_default();
        let prefetches = self.plan.prefetches.get(&site).filter(|_| !self.is_trial);
        let is_placed_here = |&id: &StageId| {
            let stage = self.plan.stage(id);
            [stage.site, stage.store_site, stage.allocation_site].contains(&Some(site))
        };
        let Some(first) = prefetches.map(|_| 0).or_else(|| guests.iter().position(is_placed_here)) else { return };
        let mut needs = Needs::default();
        for (id, covered) in hosts {
            for (source, region) in self.accesses(*id, covered) {
                needs.add(self.exprs, source, region);
            }
            let always = self.exprs.bool(true);
            self.pass_on_wants(*id, covered, always, &mut needs);
        }
        let realizations = self.infer(site, &guests[first..], &mut needs);
        prefetches.into_iter().flatten().for_each(|prefetch| self.prefetch(*prefetch, &needs, out));
        let has_guests = !realizations.is_empty();
        self.realize_all(Some(site), realizations, out);
        if has_guests {
            self.probe_work(Some(site.definition.stage), out);
        }
    }

    /// Pushes `needs` back through `guests`, and gives those that are computed at `site`, consumers first.
    fn infer(&mut self, site: Site, guests: &[StageId], needs: &mut Needs) -> Vec<Realization> {
        // What would be needed if no window slid. Windows are cut from this, so that they do not nest.
        let mut unslid: Option<Needs> = None;
        let mut realizations = Vec::new();
        for &id in guests.iter().rev() {
            let Some(required) = needs.of_stage(id) else { continue };
            let whole = unslid.as_ref().and_then(|unslid| unslid.of_stage(id)).unwrap_or_else(|| required.clone());
            let [required, asked] = [required, whole].map(|region| self.aligned(id, self.bounded(id, region)));
            let [required, whole] = [required, asked.clone()].map(|region| self.with_ancestors(id, region));
            let is_here = self.plan.stage(id).site == Some(site);
            let slide = if is_here { self.slide(id, &whole) } else { None };
            if slide.is_some() {
                unslid.get_or_insert_with(|| needs.clone());
            }
            let fit = if is_here { Fit::Exact } else { Fit::Covering };
            let fresh = slide.as_ref().map_or(required, |slide| slide.fresh.clone());
            let whole_fit = if fresh == whole { fit } else { Fit::Covering };
            let around = unslid.as_mut().map(|unslid| self.cover(id, whole.clone(), whole_fit, unslid).swap_remove(0));
            let mut realization = Realization::new(id, self.cover(id, fresh, fit, needs));
            self.note_storage(id, Some(site), &realization.window);
            if let (Some(slide), Some(around)) = (&slide, around) {
                realization.window = whole.hull(self.exprs, &realization.window);
                (realization.around_window, realization.may_fold) = (around.dims, slide.may_fold);
            }
            if is_here {
                self.shrink_storage(
                    id,
                    &realization.around_window,
                    slide.as_ref().map_or(&[], |slide| &slide.counters),
                );
                self.forget_early_rows(&mut realization, &asked, slide.as_ref());
                realizations.push(realization);
            }
        }
        realizations
    }

    /// Records what one iteration at `site` covers of a stage, if its storage depends on that.
    pub(super) fn note_storage(&mut self, id: StageId, site: Option<Site>, region: &Region) {
        let stage = self.plan.stage(id);
        self.stored.extend((stage.store_site == site).then(|| (id, region.clone())));
        self.allocated.extend((stage.allocation_site == site).then(|| (id, region.clone())));
    }

    /// `realizations` has consumers first.
    pub(super) fn realize_all(&mut self, site: Option<Site>, mut realizations: Vec<Realization>, out: &mut Block) {
        realizations.reverse();
        self.realize_in_order(site, realizations, out);
    }

    pub(super) fn realize_in_order(&mut self, site: Option<Site>, mut stages: Vec<Realization>, out: &mut Block) {
        let (merges, mut later) = (&self.plan.merges, Vec::new());
        while let Some(at) = stages.iter().rposition(|each| self.is_memoized(each.id)) {
            let (after, memoized) = (stages.split_off(at + 1), stages.remove(at));
            later.push((self.take_private_producers(memoized.id, &mut stages), memoized, after));
        }
        let realize = |this: &mut Self, stages: &[Realization], out: &mut Block| {
            for group in stages.chunk_by(|a, b| merges.group_of(a.id) == merges.group_of(b.id)) {
                this.after_allocations(site, out, |this, out| this.realize(group, out));
            }
        };
        realize(self, &stages, out);
        for (producers, memoized, after) in later.into_iter().rev() {
            self.realize_memoized(&memoized, producers, out);
            realize(self, &after, out);
        }
    }

    /// Appends what `fill` makes, after the allocations at `site` that it calls for.
    pub(super) fn after_allocations(
        &mut self,
        site: Option<Site>,
        out: &mut Block,
        fill: impl FnOnce(&mut Self, &mut Block),
    ) {
        let mut block = Block::new();
        fill(self, &mut block);
        out.extend(self.allocations.remove(&site).into_iter().flatten().chain(block));
    }

    /// Computes a stage, and those that `compute_with` merged into it.
    fn realize(&mut self, group: &[Realization], out: &mut Block) {
        let stored = if self.is_trial { &[] } else { group };
        for realization in stored.iter().filter(|each| !self.signature.outputs.contains(&each.id)) {
            self.lay_out(realization, out);
        }
        self.compute(group, out);
    }

    pub(super) fn compute(&mut self, group: &[Realization], out: &mut Block) {
        let stages = Vec::from_iter(group.iter().map(|each| each.id));
        let region = |id: DefinitionId| {
            (id, &group.iter().find(|each| each.id == id.stage).expect("it is listed").regions[id.index])
        };
        for together in self.plan.merges.turns(self.program, &stages).expect("the plan has checked that") {
            self.define(&Vec::from_iter(together.into_iter().map(region)), out);
        }
        for each in group {
            self.skipping.note_computed(each.id);
            self.turn_to(each.id, None);
        }
    }

    /// Whether a stage that is computed within a loop is stored outside it.
    pub(super) fn has_sliding_guests(&self, site: Site) -> bool {
        let mut guests = self.guests.get(&site).into_iter().flatten();
        guests.any(|&id| !self.plan.encloses(Some(site), self.plan.stage(id).store_site))
    }

    pub(super) fn has_guests(&self, id: DefinitionId) -> bool {
        (0..self.plan.nest(id).order.len()).any(|depth| self.guests.contains_key(&self.plan.site(id, depth)))
    }

    /// Runs definitions that share their outer loops.
    fn define(&mut self, definitions: &[(DefinitionId, &Region)], out: &mut Block) {
        if self.is_trial && !definitions.iter().any(|&(id, _)| self.has_guests(id)) {
            return;
        }
        let mut members = Vec::new();
        for &(id, region) in definitions {
            self.check_overruns(id, region.used, out);
            let region = &self.unless_skipped(id.stage, region);
            out.push(self.describe_definition(id, region));
            self.probe_definition(id, region, out);
            self.warn_of_recomputation(id, region);
            members.push(Member::new(self, id, region));
        }
        self.loops_from(members, 0, out);
    }
}
