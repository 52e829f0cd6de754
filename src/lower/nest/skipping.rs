//! Skips a stage when none of its values can matter, because `select`s discard them all.
//!
//! `uses` gives the condition on which a definition uses each producer at one point. Here that becomes a condition for
//! a whole box, which goes back through the stages beside their regions, and is tested before a stage is computed.
//! Regions and storage stay as they are, and the consumer still loads both sides of its `select`. So the condition may
//! be any that holds whenever a value matters, and a part of it that cannot be tested is taken as true.
//!
//! ```text
//! out(x) = select(mask(x / 16), a(x), 0)        for each tile: if lo / 16 != hi / 16 or mask[lo / 16]: compute a
//! ```

use super::uses::{Uses, either};
use super::{Builder, Needs, Region};
use crate::ir::{
    DefinitionId, ExprId, Exprs, Interval, Intervals, Map, Op, Program, Scalar, Set, Signature, StageId, StageKind,
    Type, VarId,
};
use crate::lower::inline::Definitions;
use crate::lower::plan::Plan;

#[derive(Default)]
pub struct Skipping {
    /// Empty if nothing could be skipped.
    uses: Map<DefinitionId, Map<StageId, ExprId>>,
    /// The stages that are computed whatever their consumers do with them.
    essential: Set<StageId>,
    /// The stages that must run in every iteration or in none, since a window slides in them.
    steady: Set<StageId>,
    /// Of each stage, at the latest site where its region was inferred.
    wants: Map<StageId, ExprId>,
    computed: Set<StageId>,
    has_kernels: bool,
}

impl Skipping {
    pub fn new(
        program: &Program,
        signature: &Signature,
        plan: &Plan,
        all: &Definitions,
        exprs: &mut Exprs,
    ) -> Skipping {
        let mut this = Skipping { has_kernels: plan.has_kernels(), ..Skipping::default() };
        let definitions = || plan.order.iter().flat_map(|&id| program.definitions_of(id).zip(&all[&id].definitions));
        // A condition that reads the state of a step cannot be tested ahead of that step.
        let has_steps = plan.order.iter().any(|&id| program.repeated(id).is_some());
        if plan.order.len() == 1
            || has_steps
            || !definitions().any(|(_, definition)| Uses::may_be_conditional(exprs, definition))
        {
            return this;
        }
        for (id, definition) in definitions() {
            let uses = Uses::of(exprs, id.stage, definition);
            this.essential.extend(uses.coordinates);
            this.uses.insert(id, uses.conditions);
        }
        for &id in &plan.order {
            // A byte that was never written may be neither true nor false.
            let has_bools = program.element_types(id).contains(&Scalar::Bool);
            if has_bools
                || signature.outputs.contains(&id)
                || plan.memoized.contains(&id)
                || matches!(program.stage(id).kind, StageKind::Extern(_) | StageKind::Recursive(_))
            {
                this.essential.insert(id);
            }
            let stage = plan.stage(id);
            let between = plan.sites_from(stage.site).take_while(|&site| Some(site) != stage.store_site);
            this.steady.extend(between.flat_map(|site| [id, site.definition.stage]));
        }
        this.steady.extend(plan.merges.all.iter().flat_map(|(follower, merge)| [follower.stage, merge.leader.stage]));
        this
    }

    pub fn note_computed(&mut self, id: StageId) {
        self.computed.insert(id);
    }
}

impl Builder<'_> {
    /// When a stage is to be computed, given what its consumers have put in `needs`.
    pub(super) fn settle_want(&mut self, id: StageId, needs: &Needs) -> ExprId {
        let Some(mut want) = needs.wants.get(&id).copied().filter(|_| !self.skipping.essential.contains(&id)) else {
            return self.exprs.bool(true);
        };
        if self.skipping.steady.contains(&id) {
            let counters: Vec<VarId> = self.open.iter().filter_map(|open| open.counter).collect();
            want = weakened(self.exprs, want, &mut |exprs, test| {
                Some(test).filter(|_| !exprs.reads_memory(test) && !counters.iter().any(|&var| exprs.uses(test, var)))
            });
        }
        self.skipping.wants.insert(id, want);
        want
    }

    /// Adds to `needs` when a definition wants each of its producers. If `own` holds, it works on the box `over`.
    pub(super) fn pass_on_wants(&mut self, id: DefinitionId, over: &Region, own: ExprId, needs: &mut Needs) {
        let Some(uses) = self.skipping.uses.get(&id).filter(|_| !self.is_trial).cloned() else { return };
        let scope: Vec<(VarId, Interval)> = self.variables(id).into_iter().zip(over.dims.iter().copied()).collect();
        // A mask is read ahead of the loops only if they are sure to read it, and only from the host's memory.
        let may_read = self.exprs.as_bool(over.used) == Some(true) && !self.skipping.has_kernels;
        let (has_kernels, is_relaxed) = (self.skipping.has_kernels, self.signature.fast_math);
        let mut tests: Map<ExprId, Option<ExprId>> = Map::default();
        for (producer, condition) in uses {
            let here = weakened(self.exprs, condition, &mut |exprs, test| {
                *tests.entry(test).or_insert_with(|| {
                    let is_usable =
                        (may_read || !exprs.reads_memory(test)) && is_repeatable(exprs, test, has_kernels, is_relaxed);
                    is_usable.then(|| somewhere(exprs, test, &scope)).flatten()
                })
            });
            let want = self.exprs.and(own, here);
            let want = needs.wants.get(&producer).map_or(want, |&earlier| either(self.exprs, earlier, want));
            needs.wants.insert(producer, want);
        }
    }

    /// `region`, which is unused if no value of the stage matters.
    pub(super) fn unless_skipped(&mut self, id: StageId, region: &Region) -> Region {
        // In a kernel, a test would come between the threads and their barriers.
        let is_on_host = !self.plan.loops_from(self.plan.stage(id).site).any(|axis| axis.kind.is_gpu());
        let Some(&want) = self.skipping.wants.get(&id).filter(|_| is_on_host) else { return region.clone() };
        let Builder { exprs, layouts, skipping, needed, call, .. } = self;
        let want = weakened(exprs, want, &mut |exprs, test| {
            // A summary counts the most that a call could compute.
            if needed.is_some() {
                let test = call.apply(exprs, test);
                return Some(test).filter(|_| exprs.as_bool(test).is_some());
            }
            let mut loads = Map::default();
            for read in exprs.reads_in(&[test]) {
                let Op::Call(source) = exprs.op(read) else { return None };
                let is_ready = source.stage().is_none_or(|mask| skipping.computed.contains(&mask));
                let layout = layouts.get(&source).filter(|_| is_ready)?;
                let index = layout.index(exprs, &exprs.args(read));
                loads.insert(read, exprs.load(exprs.ty(read), layout.buffer, index));
            }
            Some(exprs.transform(test, &mut loads, Exprs::reads_memory, Exprs::rebuild))
        });
        Region { dims: region.dims.clone(), used: self.exprs.and(region.used, want) }
    }
}

/// `condition`, with each test that its `and`s and `or`s join replaced by one that it implies, or for `None` by true.
fn weakened(
    exprs: &mut Exprs,
    condition: ExprId,
    replace: &mut dyn FnMut(&mut Exprs, ExprId) -> Option<ExprId>,
) -> ExprId {
    let is_link = |exprs: &Exprs, id: ExprId| matches!(exprs.op(id), Op::And | Op::Or);
    let links = exprs.postorder(&[condition], |id| is_link(exprs, id));
    let mut done = Map::default();
    for test in links.iter().flat_map(|&link| exprs.args(link)).chain([condition]).collect::<Vec<_>>() {
        if !is_link(exprs, test) && !done.contains_key(&test) {
            let weaker = replace(exprs, test).unwrap_or_else(|| exprs.bool(true));
            done.insert(test, weaker);
        }
    }
    exprs.transform(condition, &mut done, is_link, Exprs::rebuild)
}

/// Whether `test` is sure to come out the same ahead of the loops as inside them. Fast math may round a float
/// otherwise in each place, and a GPU may flush it.
fn is_repeatable(exprs: &Exprs, test: ExprId, has_kernels: bool, is_relaxed: bool) -> bool {
    let is_given = |id: ExprId| matches!(exprs.op(id), Op::Const(_) | Op::Var(_) | Op::Call(_));
    let mut floats = exprs.reachable(&[test]).into_iter().filter(|&id| exprs.scalar(id).is_float());
    floats.all(|id| !has_kernels && (!is_relaxed || is_given(id)))
}

/// A condition that holds if `test` does anywhere in `scope`.
fn somewhere(exprs: &mut Exprs, test: ExprId, scope: &[(VarId, Interval)]) -> Option<ExprId> {
    let (fixed, moving): (Vec<_>, Vec<_>) = scope.iter().copied().partition(|(_, dim)| dim.lo == dim.hi);
    let fixed: Vec<(VarId, ExprId)> = fixed.into_iter().map(|(var, dim)| (var, dim.lo)).collect();
    let (test, mut intervals) = (exprs.substitute(test, &fixed), Intervals::new(exprs, moving.iter().copied()));
    // A mask that is coarse enough has one value here, unless the box straddles two of its cells.
    let (mut corners, mut straddles) = (Map::default(), exprs.bool(false));
    for read in exprs.reads_in(&[test]) {
        let mut corner = exprs.args(read);
        for coordinate in &mut corner {
            let Interval { lo, hi } = intervals.of(exprs, *coordinate);
            if exprs.reads_memory(*coordinate) || !exprs.proves_at_most(hi, lo, 1) {
                return None;
            }
            let differs = exprs.ne(lo, hi);
            (*coordinate, straddles) = (lo, exprs.or(straddles, differs));
        }
        corners.insert(read, exprs.intern(exprs.op(read), exprs.ty(read), &corner));
    }
    let test = exprs.transform(test, &mut corners, Exprs::reads_memory, Exprs::rebuild);
    if !moving.iter().any(|&(var, _)| exprs.uses(test, var)) {
        return Some(exprs.or(straddles, test));
    }
    let &[a, b] = &exprs[test].args[..] else { return None };
    if exprs.ty(a) != Type::IDX || !corners.is_empty() {
        return None;
    }
    let [a, b] = [a, b].map(|side| intervals.of(exprs, side));
    match exprs.op(test) {
        op @ (Op::Lt | Op::Le) => Some(exprs.binary(op, a.lo, b.hi)),
        Op::Eq => {
            let meet = [exprs.le(a.lo, b.hi), exprs.le(b.lo, a.hi)];
            Some(exprs.all(meet))
        }
        _ => None,
    }
}
