//! Which loops over domains are constant, and how far a kernel unrolls them.

use super::body::Body;
use super::choices::Knob;
use super::model::Model;
use super::region::{Bounds, Known};
use super::shape;
use crate::ir::{DefinitionId, Program, Set, VarId};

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
    let is_settled = model.searches.contains(&id.stage) || model.given.arranged.contains(&id.stage);
    if !model.device.is_gpu || is_settled || model.may_end_early(id) {
        return steps;
    }
    let is_sum = body.stays_in(exprs, domain.iter().copied());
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
