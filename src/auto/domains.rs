//! What is known of the loops over domains before any stage is placed.

use indexmap::IndexSet;

use super::body::Body;
use super::choices::Knob;
use super::model::Model;
use super::region::{Bounds, Known};
use super::shape;
use crate::ir::{DefinitionId, Exprs, Program, Set, StageId, VarId};

/// The nodes that unrolling a domain may make of a definition in a kernel, and the steps of a contraction.
const MAX_UNROLLED_NODES: i64 = 800;
const MAX_CONTRACTED_STEPS: i64 = 16;
/// The steps that are unrolled so that their loads start together: of a long loop, and of a short one.
const LONG_LOOP: i64 = 256;
const LONG_STEPS: i64 = 32;
const SHORT_STEPS: i64 = 8;

/// The variables of the domains that are the same in every call. `any` holds in all calls.
pub fn constant(program: &Program, any: &Known) -> Set<VarId> {
    let is_constant = |end| Bounds::of(any.range_of(&program.exprs, end)).extent() == 1;
    let spans = program.domains.iter().flat_map(|domain| &domain.spans);
    spans.filter(|span| is_constant(span.min) && is_constant(span.extent)).map(|span| span.var).collect()
}

/// For each loop over an update's domain, how many of its steps a kernel unrolls.
pub fn unrolled_steps(model: &Model, id: DefinitionId, body: &Body) -> Vec<i64> {
    let exprs = &model.program.exprs;
    let domain = &body.loops[..body.loops.len() - model.program.pure_dims(id).len()];
    let mut steps = vec![1; domain.len()];
    if !model.device.is_gpu || model.steppers.contains(&id.stage) || model.given.arranged.contains(&id.stage) {
        return steps;
    }
    let is_sum = !body.point.iter().any(|&each| domain.iter().any(|&var| exprs.uses(each, var)));
    let mut room =
        MAX_UNROLLED_NODES / exprs.reachable(&body.roots).len() as i64 / if body.taps.is_empty() { 1 } else { 8 };
    if is_sum && shape::has_two_operands(exprs, body, domain, &body.loops[domain.len()..]) {
        room = room.min(MAX_CONTRACTED_STEPS);
    }
    for (at, var) in domain.iter().enumerate() {
        let extent = model.bounds_of_var(*var).extent();
        if extent <= room && model.constant_domains.contains(var) {
            (steps[at], room) = (extent, room / extent);
            continue;
        }
        if at == 0 && room > 1 && extent >= SHORT_STEPS {
            let most = (1 << room.ilog2()).min(if extent >= LONG_LOOP && room > MAX_CONTRACTED_STEPS {
                LONG_STEPS
            } else {
                SHORT_STEPS
            });
            // A short loop would spend much of its time in a tail.
            let usual = if is_sum && extent < 4 * SHORT_STEPS { most.min(1 << extent.trailing_zeros()) } else { most };
            steps[0] = model.picker.pick(Knob::UnrolledSteps, id, &[usual, 4, 16, 8, 2, 32, 1]).min(extent);
        }
        break;
    }
    steps
}

/// The stages that sum a stencil of more dimensions than they have, as over the offsets of a search. Those are best
/// computed for a tile, one step of the domain at a time. `order` has producers first.
pub fn steppers(program: &Program, order: &[StageId]) -> Set<StageId> {
    let (exprs, mut stencils, mut found): (&Exprs, Set<StageId>, _) = (&program.exprs, Set::default(), Set::default());
    let rank = |id: StageId| program.stage(id).coords.len();
    for &id in order {
        let roots = Vec::from_iter(program.definitions_of(id).flat_map(|each| program.roots_of(each)));
        let reads = exprs
            .reads_in(&roots)
            .into_iter()
            .filter_map(|read| Some((exprs.sources_in(&[read]).last()?.stage()?, read)));
        let mut reads: Vec<_> = reads.filter(|read| read.0 != id).collect();
        let has_updates = !program.stage(id).updates.is_empty();
        if has_updates
            && rank(id) >= 2
            && reads.iter().any(|read| rank(read.0) > rank(id) && stencils.contains(&read.0))
        {
            found.insert(id);
        }
        reads.retain(|read| rank(read.0) == rank(id));
        let producers = IndexSet::<StageId>::from_iter(reads.iter().map(|read| read.0));
        let points = IndexSet::<_>::from_iter(reads.iter().map(|&(producer, read)| (producer, &exprs[read].args)));
        if points.len() > producers.len() || producers.iter().any(|each| has_updates || stencils.contains(each)) {
            stencils.insert(id);
        }
    }
    found
}
