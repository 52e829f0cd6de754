//! Checks the directives about memory that depend on who reads what, and where.

use super::requests::Requests;
use super::{Asked, Plan, Prefetch, memos};
use crate::ir::{
    Diagnostic, Directive, Layout, LoopId, LoopKind, MAX_CHANNELS, Program, Signature, Source, StageId, Step,
};

const MAX_DISTANCE: u32 = 1 << 16;

pub(super) fn check(program: &Program, signature: &Signature, plan: &mut Plan, requests: Requests) -> Vec<Diagnostic> {
    let outcomes = requests.deferred.into_iter().map(|step| match step.directive {
        Directive::Layout(source, layout) => add_layout(program, signature, plan, source, layout, step),
        // A stage's own storage has been ordered.
        Directive::Interleaved(image @ Source::Stage(..), _) if !signature.passes(image) => Ok(()),
        // For a kernel it is only a guess at the strides.
        Directive::Interleaved(image, channels) if plan.is_used_on_gpu(image) => {
            let guess = Asked { value: Layout::Interleaved(channels), location: step.location };
            plan.layouts.extend((program.rank_of(image) > 1).then_some((image, guess)));
            Ok(())
        }
        Directive::Interleaved(image, channels) => {
            add_layout(program, signature, plan, image, Layout::Interleaved(channels), step)
        }
        Directive::Prefetch { source, at, distance } => add_prefetch(program, plan, source, at, distance, step),
        Directive::StreamStores(id) => add_stream(program, plan, id, step),
        Directive::Memoize(id) => memos::add(program, plan, id, step),
        _ => Ok(()),
    });
    outcomes.filter_map(Result::err).collect()
}

impl Plan {
    pub fn is_used_on_gpu(&self, source: Source) -> bool {
        self.users(source).any(|user| self.runs_on_gpu(user))
    }
}

fn add_layout(
    program: &Program,
    signature: &Signature,
    plan: &mut Plan,
    source: Source,
    layout: Layout,
    step: &Step,
) -> Result<(), Diagnostic> {
    let refuse = |reason: &str, remedy: &str| {
        step.refuse(format!("{} cannot have the layout {layout:?}: {reason}", program.describe_source(source)), remedy)
    };
    let rank = program.rank_of(source);
    match layout {
        _ if !signature.passes(source) => {
            refuse("the caller does not pass its buffer", "use `reorder_storage` for a stage that is not an output")
        }
        Layout::Interleaved(channels) | Layout::ChannelsFirst(channels) if !(1..=MAX_CHANNELS).contains(&channels) => {
            refuse("it has too few channels or too many", &format!("use 1 to {MAX_CHANNELS}"))
        }
        Layout::DenseAlong(d) if d as usize >= rank => refuse("it has no such dimension", "count them from 0"),
        _ if rank < if layout.pixels(rank).is_some() { 2 } else { 1 } => {
            refuse("it has too few dimensions", "remove the `layout`")
        }
        _ => match plan.layouts.insert(source, Asked { value: layout, location: step.location }) {
            Some(first) => refuse(&format!("it was given one at {}", first.location), "use `specialize` to have both"),
            None => Ok(()),
        },
    }
}

fn add_stream(program: &Program, plan: &mut Plan, id: StageId, step: &Step) -> Result<(), Diagnostic> {
    let refuse = |reason: &str, remedy: &str| {
        step.refuse(format!("the stores of `{}` cannot be streamed: {reason}", program.stage(id).name), remedy)
    };
    match &plan.stage(id).nests[..] {
        [_, _, ..] => refuse("it has updates", "stream a copy of it, which `in_` makes"),
        _ if program.recursion(id).is_some() => refuse("it reads them again", "stream a copy of it, which `in_` makes"),
        [nest] if nest.is_extern => refuse("it is an extern stage", "remove the `stream_stores`"),
        [nest] if plan.runs_on_gpu(nest.definition) => refuse("it runs on the GPU", "remove the `stream_stores`"),
        _ => {
            plan.streamed.insert(id);
            Ok(())
        }
    }
}

fn add_prefetch(
    program: &Program,
    plan: &mut Plan,
    source: Source,
    at: LoopId,
    distance: u32,
    step: &Step,
) -> Result<(), Diagnostic> {
    let definition = program.loop_name(at).definition;
    let site = plan.site(definition, plan.nest(definition).depth_of(program, at, step)?);
    let refuse = |reason: &str, remedy: &str| {
        let (source, at) = (program.describe_source(source), program.describe_loop(at));
        step.refuse(format!("{source} cannot be prefetched at {at}: {reason}"), remedy)
    };
    if distance > MAX_DISTANCE {
        return refuse("the distance is too great", "use at most 65536");
    }
    if plan.loops_from(Some(site)).any(|axis| axis.kind.is_gpu() || axis.kind == LoopKind::Vector) {
        return refuse("the loop lies in a vector or a GPU kernel", "prefetch further out");
    }
    if program.state(source).is_some() || source.stage().is_some_and(|id| program.recursion(id).is_some()) {
        return refuse("it is part of a recursion or of a step", "remove the `prefetch`");
    }
    if source.stage().is_some_and(|id| plan.is_inlined(id) || plan.encloses(Some(site), plan.stage(id).site)) {
        return refuse("it is not computed before the loop", "prefetch what it reads, or compute it further out");
    }
    if !plan.readers(source).any(|reader| plan.encloses(Some(site), plan.body_of(reader))) {
        return refuse("nothing in the loop reads it", "remove the `prefetch`");
    }
    plan.prefetches.entry(site).or_default().push(Prefetch {
        source,
        distance: distance.into(),
        location: step.location,
    });
    Ok(())
}
