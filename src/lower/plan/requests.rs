//! Sorts directives by the stage that they are about, and checks each by itself.

use super::{Asked, Dimension, Nest};
use crate::ir::loops::Dependence;
use crate::ir::{
    Diagnosed, Diagnostic, DimensionDirective, Directive, Level, LoopDirective, LoopId, Map, Placement, Program, Set,
    Signature, Source, StageId, StageKind, Step, Storage, unless_mistaken,
};
use crate::lower::algorithm::Scope;

/// Larger paddings, folds and alignments are mistakes, and could overflow a size.
const MAX_SIZE: u32 = 1 << 20;

/// What the directives say of one stage.
pub struct StageRequests<'a> {
    pub nests: Vec<Nest>,
    /// By `Placement`.
    pub levels: [Option<(Level, &'a Step)>; 3],
    pub dims: Vec<Dimension>,
    pub storage_order: Vec<usize>,
    pub storage: Option<Asked<Storage>>,
    pub first_step: Option<&'a Step>,
    /// Whether every directive is about the loops of an update, or about their order.
    pub has_only_loop_steps: bool,
}

#[derive(Default)]
pub struct Requests<'a> {
    pub stages: Map<StageId, StageRequests<'a>>,
    /// Those that can be checked only once the loops are final.
    pub deferred: Vec<&'a Step>,
}

pub fn gather<'a>(
    program: &mut Program,
    signature: &Signature,
    order: &[StageId],
    exact: &Set<StageId>,
    steps: &'a [Step],
) -> Diagnosed<Requests<'a>> {
    let mut requests = Requests::default();
    for &id in order {
        let nests = program.definitions_of(id).map(|definition| {
            let is_atomic =
                steps.iter().any(|step| matches!(step.directive, Directive::Atomic(of) if of == definition));
            let dependence =
                Dependence::of(program, definition, is_atomic, signature.fast_math && !exact.contains(&id));
            Nest::new(program, definition, dependence)
        });
        let (nests, rank) = (nests.collect(), program.stage(id).coords.len());
        let (dims, storage_order) = (vec![Dimension::default(); rank], (0..rank).collect());
        let stage = StageRequests {
            nests,
            levels: [None; 3],
            dims,
            storage_order,
            storage: None,
            first_step: None,
            has_only_loop_steps: true,
        };
        requests.stages.insert(id, stage);
    }
    let recorder = Recorder { program, signature, scope: Scope::new(program, signature) };
    let (mut mistakes, mut spoilt) = (Vec::new(), Vec::new());
    for step in steps {
        use Directive::{ComputeWith, Interleaved, Layout, Memoize, Prefetch, StreamStores};
        if matches!(
            step.directive,
            ComputeWith { .. } | Prefetch { .. } | Layout(..) | Interleaved(..) | StreamStores(_) | Memoize(_)
        ) {
            requests.deferred.push(step);
        }
        mistakes.extend(check_clone(program, signature, step).err());
        for stage in subjects(program, &step.directive) {
            // After one mistake about a stage, its other directives would only echo it.
            if !spoilt.contains(&stage)
                && let Err(mistake) = recorder.record(stage, requests.stages.get_mut(&stage), step)
            {
                mistakes.push(mistake);
                spoilt.push(stage);
            }
        }
    }
    // Last, because it leaves alone the definitions that other directives put on the GPU.
    for step in steps {
        if let Directive::SingleThread(id) = step.directive
            && let Some(stage) = requests.stages.get_mut(&id)
            && stage.nests.iter_mut().filter_map(|nest| nest.wrap_in_kernel(step.location).then_some(())).count() == 0
        {
            let cause =
                format!("`gpu_single_thread` finds no loops of `{}` that are not on the GPU", program.stage(id).name);
            mistakes.push(Diagnostic::new(step.location, cause, "remove it"));
        }
    }
    for id in order.iter().filter(|id| !spoilt.contains(id)) {
        let nests = &mut requests.stages.get_mut(id).expect("each stage has an entry").nests;
        mistakes.extend(nests.iter_mut().filter_map(|nest| nest.finish(program).err()));
    }
    unless_mistaken(requests, mistakes)
}

/// The stages that a directive needs to be computed into buffers.
fn subjects(program: &Program, directive: &Directive) -> Vec<StageId> {
    let loops = match *directive {
        Directive::Loops(ref directive) => directive.loops().into_iter().take(1).collect(),
        Directive::ReorderStorage(ref loops) => loops.iter().copied().take(1).collect(),
        Directive::Dimension(id, _) | Directive::Prefetch { at: id, .. } => vec![id],
        Directive::ComputeWith { follower, leader } => vec![follower, leader],
        Directive::Place(stage, ..)
        | Directive::StoreIn(stage, _)
        | Directive::StreamStores(stage)
        | Directive::Memoize(stage)
        | Directive::SingleThread(stage) => {
            return vec![stage];
        }
        Directive::Interleaved(image, _) => return Vec::from_iter(image.stage()),
        Directive::Atomic(definition) => return vec![definition.stage],
        Directive::Replace(update) => return vec![program.update(update).definition.stage],
        Directive::GpuConstant(_) | Directive::Layout(..) | Directive::Redirect { .. } | Directive::Specialize(..) => {
            vec![]
        }
    };
    loops.into_iter().map(|id| program.loop_name(id).definition.stage).collect()
}

struct Recorder<'a> {
    program: &'a Program,
    signature: &'a Signature,
    scope: Scope<'a>,
}

impl Recorder<'_> {
    fn record<'a>(
        &self,
        id: StageId,
        requests: Option<&mut StageRequests<'a>>,
        step: &'a Step,
    ) -> Result<(), Diagnostic> {
        let (program, method, name) = (self.program, step.method, &self.program.stage(id).name);
        let Some(requests) = requests else {
            let pipeline = &self.signature.name;
            let cause = format!("`{method}` is applied to stage `{name}`, which pipeline `{pipeline}` does not use");
            return step.refuse(cause, "remove the directive");
        };
        requests.first_step.get_or_insert(step);
        requests.has_only_loop_steps &= match step.directive {
            Directive::Loops(ref each) => program.loop_name(each.loops()[0]).definition.index > 0,
            Directive::Atomic(_) | Directive::Replace(_) => true,
            _ => false,
        };
        if self.signature.outputs.contains(&id) {
            check_for_output(program, id, step)?;
        }
        match step.directive {
            Directive::Loops(ref directive) => {
                if let LoopDirective::Split { size: Some(size), .. } = *directive {
                    self.scope.check_fixed("the size of `split_by`", step.location, &[size], false)?;
                }
                let index = program.loop_name(directive.loops()[0]).definition.index;
                requests.nests[index].apply(program, directive, step)
            }
            Directive::Place(_, what, level) => match requests.levels[what as usize].replace((level, step)) {
                Some((earlier, first)) if earlier != level => step.refuse(
                    format!("stage `{name}` was already placed, by the `{}` at {}", first.method, first.location),
                    "keep one of the two",
                ),
                _ => Ok(()),
            },
            Directive::StoreIn(_, storage) => set(&mut requests.storage, storage, step, &format!("stage `{name}`")),
            Directive::Dimension(_, DimensionDirective::FoldStorage(_)) if program.repeated(id).is_some() => {
                step.refuse(format!("`{method}` is applied to `{name}`, all of which each step needs"), "remove it")
            }
            Directive::Dimension(dimension, directive) => {
                let d = self.dimension_of(id, dimension, step)?;
                self.record_dimension(&mut requests.dims[d], directive, step, &program.describe_loop(dimension))
            }
            Directive::ReorderStorage(ref loops) => {
                let dims: Vec<usize> =
                    loops.iter().map(|&each| self.dimension_of(id, each, step)).collect::<Result<_, _>>()?;
                let slots: Vec<&mut usize> = requests.storage_order.iter_mut().filter(|d| dims.contains(d)).collect();
                if slots.len() != dims.len() {
                    return step.refuse(format!("`{method}` names a dimension of `{name}` twice"), "name each once");
                }
                slots.into_iter().zip(dims).for_each(|(slot, d)| *slot = d);
                Ok(())
            }
            Directive::Interleaved(..) => {
                requests.dims.last_mut().expect("it has two or more").is_channels = true;
                if !self.signature.outputs.contains(&id) {
                    requests.storage_order.sort_unstable();
                    requests.storage_order.rotate_right(1);
                }
                Ok(())
            }
            Directive::Atomic(definition) => match program.update_at(definition) {
                Some(update) if !program.commutes(update) => Err(program.order_matters(update, method, step.location)),
                _ => Ok(()),
            },
            Directive::ComputeWith { .. } if program.repeated(id).is_some() => {
                step.refuse(format!("`{method}` names a loop of `{name}`, which is repeated"), "remove it")
            }
            _ => Ok(()),
        }
    }

    fn dimension_of(&self, stage: StageId, id: LoopId, step: &Step) -> Result<usize, Diagnostic> {
        let stage = self.program.stage(stage);
        stage.loops.iter().position(|&each| each == id).ok_or_else(|| {
            let cause = format!("{} is not one of the dimensions of `{}`", self.program.describe_loop(id), stage.name);
            Diagnostic::new(step.location, cause, format!("give `{}` a loop from the stage's `loops`", step.method))
        })
    }

    fn record_dimension(
        &self,
        dim: &mut Dimension,
        directive: DimensionDirective,
        step: &Step,
        name: &str,
    ) -> Result<(), Diagnostic> {
        let size = |size: u32| match size {
            1..=MAX_SIZE => Ok(i64::from(size)),
            _ => step.refuse(format!("`{}` of {name} is given {size}", step.method), format!("use 1 to {MAX_SIZE}")),
        };
        match directive {
            DimensionDirective::Bound { min, extent } => {
                self.scope.check_fixed(&format!("the bound of {name}"), step.location, &[min, extent], false)?;
                // `interleaved` makes one too.
                set(&mut dim.bound, [min, extent], &Step { method: "bound", ..step.clone() }, name)
            }
            DimensionDirective::AlignBounds { modulus, remainder } => {
                set(&mut dim.alignment, [size(modulus)?, i64::from(remainder % modulus)], step, name)
            }
            DimensionDirective::AlignStorage(elements) => set(&mut dim.padding, size(elements)?, step, name),
            DimensionDirective::FoldStorage(ring) => set(&mut dim.fold, size(ring)?, step, name),
        }
    }
}

fn set<T>(slot: &mut Option<Asked<T>>, value: T, step: &Step, what: &str) -> Result<(), Diagnostic> {
    match slot.replace(Asked { value, location: step.location }) {
        Some(first) => {
            step.refuse(format!("{what} already has a `{}`, at {}", step.method, first.location), "keep one")
        }
        None => Ok(()),
    }
}

fn check_clone(program: &Program, signature: &Signature, step: &Step) -> Result<(), Diagnostic> {
    match step.directive {
        Directive::Redirect { source: Source::Stage(id, _), by, .. }
            if signature.outputs.contains(&id) && matches!(program.stage(by).kind, StageKind::Unwritten) =>
        {
            let name = &program.stage(id).name;
            let cause = format!("`clone_in` would change the result: output `{name}` starts from the caller's values");
            step.refuse(cause, "use `in_`, which copies the finished stage")
        }
        _ => Ok(()),
    }
}

fn check_for_output(program: &Program, id: StageId, step: &Step) -> Result<(), Diagnostic> {
    let (name, method) = (&program.stage(id).name, step.method);
    match step.directive {
        Directive::Place(_, Placement::Compute, Level::Inside(_)) => step
            .refuse(format!("stage `{name}` is an output, so all of it must be computed"), "remove this `compute_at`"),
        Directive::Place(_, Placement::Store | Placement::Allocate, _)
        | Directive::StoreIn(..)
        | Directive::Memoize(_)
        | Directive::ReorderStorage(_)
        | Directive::Dimension(_, DimensionDirective::AlignStorage(_) | DimensionDirective::FoldStorage(_)) => step
            .refuse(
                format!("`{method}` is applied to output `{name}`, whose memory is the caller's"),
                "remove it; `layout` declares how an output's buffer lies",
            ),
        Directive::Loops(LoopDirective::Channels { .. }) => Ok(()),
        Directive::Loops(ref directive)
            if matches!(program.stage(id).kind, StageKind::Unwritten)
                && program.loop_name(directive.loops()[0]).definition.index == 0 =>
        {
            step.refuse(
                format!("`{method}` is applied to the start of output `{name}`, which is left unwritten"),
                "schedule the loops of its updates",
            )
        }
        _ => Ok(()),
    }
}
