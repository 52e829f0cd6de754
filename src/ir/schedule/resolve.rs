//! Replays a schedule's calls on a copy of the algorithm. Whether the steps are legal is for lowering to say.

use super::factor_scan::factor_scan;
use super::{
    Arg, Call, CallId, DefinitionRef, DimensionDirective, Directive, Level, LoopDirective, LoopId, LoopRef,
    MAX_CHANNELS, Method, Placement, Schedule, StageRef, Step, factor,
};
use crate::ir::{
    DefinitionId, Diagnosed, Diagnostic, ExprId, LoopKind, MAX_COORDINATE, Map, Partitioning, Program, Scalar, Source,
    StageId, StageKind, UpdateId, counted, recurse, unless_mistaken,
};

/// An algorithm with the loops and stages that one schedule makes, and the steps that use them.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub program: Program,
    pub steps: Vec<Step>,
}

impl Schedule {
    pub fn resolve(&self, mut program: Program) -> Diagnosed<Resolved> {
        let (stages, in_algorithm) = (program.stages.len(), program.mistakes.clone());
        let Resolver { steps, mistakes, .. } = Resolver::run(self, &mut program, stages);
        unless_mistaken((), [in_algorithm, mistakes].concat())?;
        Ok(Resolved { program, steps })
    }
}

pub struct Resolver<'a> {
    pub program: &'a mut Program,
    pub mistakes: Vec<Diagnostic>,
    /// How many of the program's stages are the algorithm's. Any specialization may have made the others.
    algorithm_stages: usize,
    steps: Vec<Step>,
    loops: Map<CallId, Vec<LoopId>>,
    stages: Map<(CallId, usize), StageId>,
    merges: Map<CallId, UpdateId>,
    /// For each stage in `stages`, what in the algorithm it takes its values from.
    origins: Map<StageId, Source>,
}

/// Why a call has no steps.
enum Failure {
    /// It names something that no earlier call made.
    Stranger(&'static str),
    /// Only a saved schedule can be.
    Malformed,
    Refused(Diagnostic),
}

type Outcome<T = ()> = Result<T, Failure>;

impl<'a> Resolver<'a> {
    /// Goes on after a mistake, since users need handles of the right shape whether or not a call is right.
    pub fn run(schedule: &Schedule, program: &'a mut Program, algorithm_stages: usize) -> Self {
        let (steps, loops, stages, merges, origins) = Default::default();
        let mistakes = schedule.mistakes.clone();
        let mut this = Resolver { program, mistakes, algorithm_stages, steps, loops, stages, merges, origins };
        for call in &schedule.calls {
            let method = call.method.name();
            let (cause, remedy) = match this.apply(call) {
                Ok(()) => continue,
                // It may only echo an earlier mistake.
                Err(Failure::Stranger(_)) if !this.mistakes.is_empty() => continue,
                Err(Failure::Stranger(what)) => (
                    format!("`{method}` names {what} that another schedule made"),
                    "use the handles that this schedule returns",
                ),
                Err(Failure::Malformed) => (format!("`{method}` has the wrong arguments"), "save the schedule again"),
                Err(Failure::Refused(mistake)) => {
                    this.mistakes.push(mistake);
                    continue;
                }
            };
            this.mistakes.push(Diagnostic::new(call.location, cause, remedy));
        }
        this.unroll_channels();
        this.list_all_consumers();
        this
    }

    pub fn stage_id(&self, stage: StageRef) -> Option<StageId> {
        match stage {
            StageRef::Algorithm(id) => Some(id),
            StageRef::Made(call, index) => self.stages.get(&(call, index)).copied(),
        }
    }

    /// A definition, and the loops that it starts with.
    pub fn definition(&self, definition: DefinitionRef) -> Option<(DefinitionId, &[LoopId])> {
        match definition {
            DefinitionRef::Of(stage, index) => {
                let id = self.program.definitions_of(self.stage_id(stage)?).nth(index)?;
                Some((id, self.program.loops_of(id)))
            }
            DefinitionRef::Merge(call) => {
                let merge = self.program.update(*self.merges.get(&call)?);
                Some((merge.definition, &merge.loops))
            }
        }
    }

    pub fn loop_id(&self, of: LoopRef) -> Option<LoopId> {
        match of {
            LoopRef::Of(definition, position) => self.definition(definition)?.1.get(position).copied(),
            LoopRef::Made(call, position) => self.loops.get(&call)?.get(position).copied(),
        }
    }

    /// The input or stage of the algorithm that has the same types as `source`.
    pub fn origin(&self, source: Source) -> Source {
        source.stage().and_then(|id| self.origins.get(&id).copied()).unwrap_or(source)
    }

    fn stage(&self, arg: &Arg) -> Outcome<StageId> {
        let Arg::Stage(stage) = *arg else { return Err(Failure::Malformed) };
        self.stage_id(stage).ok_or(Failure::Stranger("a stage"))
    }

    fn source(&self, arg: &Arg) -> Outcome<Source> {
        if let Arg::Input(id) = *arg { Ok(Source::Input(id)) } else { Ok(Source::Stage(self.stage(arg)?, 0)) }
    }

    fn one_loop(&self, arg: &Arg) -> Outcome<LoopId> {
        let Arg::Loop(of) = *arg else { return Err(Failure::Malformed) };
        self.loop_id(of).ok_or(Failure::Stranger("a loop"))
    }

    fn list<T>(&self, arg: &Arg, each: fn(&Self, &Arg) -> Outcome<T>) -> Outcome<Vec<T>> {
        let Arg::List(items) = arg else { return Err(Failure::Malformed) };
        items.iter().map(|item| each(self, item)).collect()
    }

    fn number(&self, arg: &Arg) -> Outcome<u32> {
        if let Arg::Number(number) = *arg { Ok(number) } else { Err(Failure::Malformed) }
    }

    /// Of type `ty`, if that is given.
    fn formula(&mut self, arg: &Arg, ty: Option<Scalar>) -> Outcome<ExprId> {
        let Arg::Formula(formula) = arg else { return Err(Failure::Malformed) };
        let value = formula.build(self.program);
        ty.is_none_or(|ty| self.program.exprs.scalar(value) == ty).then_some(value).ok_or(Failure::Malformed)
    }

    fn push(&mut self, call: &Call, directive: Directive) {
        self.steps.push(Step { directive, method: call.method.name(), location: call.location });
    }

    fn push_loops(&mut self, call: &Call, directive: LoopDirective) {
        self.push(call, Directive::Loops(directive));
    }

    fn apply(&mut self, call: &Call) -> Outcome {
        use DimensionDirective::{AlignBounds, AlignStorage, Bound, FoldStorage};
        use Method as M;
        let directive = match (call.method, &call.args[..]) {
            (M::ComputeRoot, [stage]) => Directive::Place(self.stage(stage)?, Placement::Compute, Level::Root),
            (M::StoreRoot, [stage]) => Directive::Place(self.stage(stage)?, Placement::Store, Level::Root),
            (M::HoistStorageRoot, [stage]) => Directive::Place(self.stage(stage)?, Placement::Allocate, Level::Root),
            (M::ComputeAt, [stage, at]) => self.place_inside(stage, Placement::Compute, at)?,
            (M::StoreAt, [stage, at]) => self.place_inside(stage, Placement::Store, at)?,
            (M::HoistStorage, [stage, at]) => self.place_inside(stage, Placement::Allocate, at)?,
            (M::ComputeWith, [follower, leader]) => {
                Directive::ComputeWith { follower: self.one_loop(follower)?, leader: self.one_loop(leader)? }
            }
            (M::Bound, [dimension, min, extent]) => {
                let (min, extent) = (self.formula(min, Some(Scalar::Idx))?, self.formula(extent, Some(Scalar::Idx))?);
                Directive::Dimension(self.one_loop(dimension)?, Bound { min, extent })
            }
            (M::AlignBounds, &[ref dimension, Arg::Number(modulus), Arg::Number(remainder)]) => {
                Directive::Dimension(self.one_loop(dimension)?, AlignBounds { modulus, remainder })
            }
            (M::AlignStorage, &[ref dimension, Arg::Number(elements)]) => {
                Directive::Dimension(self.one_loop(dimension)?, AlignStorage(elements))
            }
            (M::FoldStorage, &[ref dimension, Arg::Number(size)]) => {
                Directive::Dimension(self.one_loop(dimension)?, FoldStorage(size))
            }
            (M::StoreIn, &[ref stage, Arg::Storage(storage)]) => Directive::StoreIn(self.stage(stage)?, storage),
            (M::Memoize, [stage]) => Directive::Memoize(self.stage(stage)?),
            (M::StreamStores, [stage]) => Directive::StreamStores(self.stage(stage)?),
            (M::ReorderStorage, [loops]) => Directive::ReorderStorage(self.list(loops, Self::one_loop)?),
            (M::Layout, &[ref buffer, Arg::Layout(layout)]) => Directive::Layout(self.source(buffer)?, layout),
            (M::Interleaved, &[ref image, Arg::Number(count)]) => self.interleave(call, self.source(image)?, count)?,
            (M::Prefetch, &[ref source, ref at, Arg::Number(distance)]) => {
                Directive::Prefetch { source: self.source(source)?, at: self.one_loop(at)?, distance }
            }
            (M::GpuSingleThread, [stage]) => Directive::SingleThread(self.stage(stage)?),
            (M::GpuConstant, [param]) => Directive::GpuConstant(self.formula(param, None)?),
            (M::Atomic, &[Arg::Update(update)]) => {
                Directive::Atomic(self.definition(update).ok_or(Failure::Stranger("an update"))?.0)
            }
            (M::Specialize, [condition, Arg::Schedule(inner)]) => {
                let condition = self.formula(condition, Some(Scalar::Bool))?;
                let inner = recurse(|| Resolver::run(inner, self.program, self.algorithm_stages));
                self.mistakes.extend(inner.mistakes);
                Directive::Specialize(condition, inner.steps)
            }
            (M::In | M::InAll | M::CloneIn, _) => self.make_stand_in(call)?,
            (M::Rfactor, [kept]) => return self.factor(call, &self.list(kept, Self::one_loop)?),
            (M::FactorScan, &[ref along, Arg::Number(size)]) => self.factor_scan(call, self.one_loop(along)?, size)?,
            _ => return self.reshape_loops(call),
        };
        self.push(call, directive);
        Ok(())
    }

    fn place_inside(&self, stage: &Arg, what: Placement, at: &Arg) -> Outcome<Directive> {
        Ok(Directive::Place(self.stage(stage)?, what, Level::Inside(self.one_loop(at)?)))
    }

    fn interleave(&mut self, call: &Call, image: Source, count: u32) -> Outcome<Directive> {
        let refuse = |reason: String, remedy: String| {
            let cause = format!("{} cannot be `interleaved`: {reason}", self.program.describe_source(image));
            Err(Failure::Refused(Diagnostic::new(call.location, cause, remedy)))
        };
        let rank = self.program.rank_of(image);
        if rank < 2 {
            return refuse(format!("it has {}", counted(rank, "dimension")), "index it as `[x, y, c]`".into());
        }
        if !(1..=MAX_CHANNELS).contains(&count) {
            return refuse(format!("it is given {count} channels"), format!("use 1 to {MAX_CHANNELS}"));
        }
        if let Some(stage) = image.stage() {
            let [min, extent] = [0, count].map(|value| self.program.exprs.idx(value.into()));
            let channel = self.program.stage(stage).loops[rank - 1];
            self.push(call, Directive::Dimension(channel, DimensionDirective::Bound { min, extent }));
        }
        Ok(Directive::Interleaved(image, count))
    }

    /// Comes after all calls, so that the channels end up innermost whatever those do to the other loops.
    fn unroll_channels(&mut self) {
        for position in 0..self.steps.len() {
            let Step { directive: Directive::Interleaved(Source::Stage(stage, _), count), method, location } =
                self.steps[position]
            else {
                continue;
            };
            for definition in self.program.definitions_of(stage) {
                if let Some(whole) = self.channel_loop(definition) {
                    let copies = self.derive_loop(whole, "copies");
                    let directive = Directive::Loops(LoopDirective::Channels { whole, copies, count });
                    self.steps.push(Step { directive, method, location });
                }
            }
        }
    }

    /// The loop over the stage's last dimension, if the definition, or the merge that replaces it, has one.
    fn channel_loop(&self, definition: DefinitionId) -> Option<LoopId> {
        let (program, stage) = (&*self.program, self.program.stage(definition.stage));
        let merge = self.merges.values().filter(|&&id| program.update(id).definition == definition).max();
        match merge.map(|&id| program.update(id)).or(program.update_at(definition)) {
            Some(update) => update.loops.last().filter(|_| update.pure.contains(&(stage.coords.len() - 1))),
            None => stage.loops.last().filter(|_| !matches!(stage.kind, StageKind::Extern(_))),
        }
        .copied()
    }

    fn reshape_loops(&mut self, call: &Call) -> Outcome {
        use LoopDirective::{Fuse, Mark, Partition, Reorder, Skew, Split, Tail};
        use Method as M;
        let directive = match (call.method, &call.args[..]) {
            (M::Split, &[ref whole, Arg::Number(factor)]) => {
                self.split(call, &[self.one_loop(whole)?], &[factor], ["outer", "inner"]);
                return Ok(());
            }
            (M::SplitBy, [whole, size]) => {
                let (whole, size) = (self.one_loop(whole)?, Some(self.formula(size, Some(Scalar::Idx))?));
                let [outer, inner] = ["outer", "inner"].map(|name| self.derive_loop(whole, name));
                self.loops.insert(call.id, vec![outer, inner]);
                Split { whole, outer, inner, factor: MAX_COORDINATE as u32, size }
            }
            (M::Tile | M::GpuTile, [loops, sizes]) => {
                return self.tile(call, &self.list(loops, Self::one_loop)?, &self.list(sizes, Self::number)?);
            }
            (M::Fuse, [inner, outer]) => {
                let (inner, outer) = (self.one_loop(inner)?, self.one_loop(outer)?);
                let fused = self.derive_loop(inner, &self.program.loop_name(outer).name.clone());
                self.loops.insert(call.id, vec![fused]);
                Fuse { inner, outer, fused }
            }
            (M::Skew, &[ref inner, ref outer, Arg::Number(factor)]) => {
                let (inner, outer) = (self.one_loop(inner)?, self.one_loop(outer)?);
                let [wave, step] = [self.derive_loop(inner, "wave"), self.derive_loop(outer, "step")];
                self.loops.insert(call.id, vec![wave, step]);
                Skew { inner, outer, wave, step, factor }
            }
            // The inner loop has no handle, and the outer one keeps the name.
            (M::Vectorize | M::Unroll, &[ref whole, Arg::Number(factor)]) => {
                let (name, kind) =
                    if call.method == M::Unroll { ("copies", LoopKind::Unrolled) } else { ("lanes", LoopKind::Vector) };
                let whole = self.one_loop(whole)?;
                let inner = self.derive_loop(whole, name);
                self.push_loops(call, Split { whole, outer: whole, inner, factor, size: None });
                Mark(inner, kind)
            }
            (M::GpuBlocks | M::GpuThreads, [loops]) => {
                let kind = if call.method == M::GpuBlocks { LoopKind::GpuBlocks } else { LoopKind::GpuThreads };
                self.mark_axes(call, &self.list(loops, Self::one_loop)?, kind);
                return Ok(());
            }
            (M::Reorder, [loops]) => Reorder(self.list(loops, Self::one_loop)?),
            (M::Parallel, [target]) => Mark(self.one_loop(target)?, LoopKind::Parallel),
            (M::GpuLanes, [target]) => Mark(self.one_loop(target)?, LoopKind::GpuLanes),
            (M::Tail, &[ref outer, Arg::Tail(tail)]) => Tail(self.one_loop(outer)?, tail),
            (M::NeverPartition, [target]) => Partition(self.one_loop(target)?, Partitioning::Never),
            (M::AlwaysPartition, [target]) => Partition(self.one_loop(target)?, Partitioning::Always),
            _ => return Err(Failure::Malformed),
        };
        self.push_loops(call, directive);
        Ok(())
    }

    fn derive_loop(&mut self, from: LoopId, suffix: &str) -> LoopId {
        let from = self.program.loop_name(from);
        self.program.new_loop(from.definition, format!("{}.{suffix}", from.name))
    }

    /// Returns the outer loops and the inner ones.
    fn split(&mut self, call: &Call, loops: &[LoopId], factors: &[u32], names: [&str; 2]) -> [Vec<LoopId>; 2] {
        let (mut outers, mut inners) = (Vec::new(), Vec::new());
        for (&whole, &factor) in loops.iter().zip(factors) {
            let [outer, inner] = names.map(|name| self.derive_loop(whole, name));
            self.push_loops(call, LoopDirective::Split { whole, outer, inner, factor, size: None });
            outers.push(outer);
            inners.push(inner);
        }
        self.loops.insert(call.id, [&outers[..], &inners].concat());
        [outers, inners]
    }

    fn tile(&mut self, call: &Call, loops: &[LoopId], sizes: &[u32]) -> Outcome {
        if loops.len() != sizes.len() {
            let (method, loops, sizes) =
                (call.method.name(), counted(loops.len(), "loop"), counted(sizes.len(), "size"));
            let cause = format!("`{method}` is given {loops} and {sizes}");
            return Err(Failure::Refused(Diagnostic::new(call.location, cause, "give a size for each loop")));
        }
        let is_for_gpu = call.method == Method::GpuTile;
        let [outer, inner] =
            self.split(call, loops, sizes, if is_for_gpu { ["block", "thread"] } else { ["outer", "inner"] });
        self.push_loops(call, LoopDirective::Reorder([&inner[..], &outer].concat()));
        if is_for_gpu {
            self.mark_axes(call, &outer, LoopKind::GpuBlocks);
            self.mark_axes(call, &inner, LoopKind::GpuThreads);
        }
        Ok(())
    }

    fn mark_axes(&mut self, call: &Call, loops: &[LoopId], kind: fn(u8) -> LoopKind) {
        for (axis, &target) in loops.iter().enumerate() {
            self.push_loops(call, LoopDirective::Mark(target, kind(axis.try_into().unwrap_or(u8::MAX))));
        }
    }

    fn note_stages(&mut self, call: &Call, made: &[StageId], from: Source) {
        for (index, &stage) in made.iter().enumerate() {
            self.stages.insert((call.id, index), stage);
            self.origins.insert(stage, self.origin(from));
        }
    }

    /// A wrapper or a clone.
    fn make_stand_in(&mut self, call: &Call) -> Outcome<Directive> {
        let (source, consumers) = match (call.method, &call.args[..]) {
            (Method::InAll, [source]) => (self.source(source)?, Vec::new()),
            (Method::In | Method::CloneIn, [source, named]) => (self.source(source)?, self.list(named, Self::stage)?),
            _ => return Err(Failure::Malformed),
        };
        if consumers.is_empty() && call.method != Method::InAll {
            let cause =
                format!("`{}` names no consumer of {}", call.method.name(), self.program.describe_source(source));
            self.mistakes.push(Diagnostic::new(call.location, cause, "name the stages that read it directly"));
        }
        let by = match call.method {
            Method::CloneIn => {
                let id = source.stage().ok_or(Failure::Malformed)?;
                if self.program.repeated(id).is_some() {
                    let cause = format!("`clone_in` names {}, which is repeated", self.program.describe_source(source));
                    self.mistakes.push(Diagnostic::new(
                        call.location,
                        cause,
                        "use `in_`, which copies the finished stage",
                    ));
                }
                self.program.add_clone(id, call.location)
            }
            _ => self.program.add_wrapper(source, call.location),
        };
        self.note_stages(call, &[by], source);
        Ok(Directive::Redirect { source, by, consumers, are_named: call.method != Method::InAll })
    }

    /// `in_all` applies to the algorithm's stages and to all that this schedule makes, even later.
    fn list_all_consumers(&mut self) {
        let mut all: Vec<StageId> = self.stages.values().copied().collect();
        all.extend((0..self.algorithm_stages).map(StageId::new));
        all.sort_unstable();
        for step in &mut self.steps {
            if let Directive::Redirect { consumers, are_named: false, .. } = &mut step.directive {
                consumers.clone_from(&all);
            }
        }
    }

    fn factor_scan(&mut self, call: &Call, along: LoopId, size: u32) -> Outcome<Directive> {
        let definition = self.program.loop_name(along).definition;
        let names_it = |step: &&Step| match &step.directive {
            Directive::Loops(directive) => directive.loops().contains(&along),
            Directive::Replace(update) => self.program.update(*update).definition == definition,
            _ => false,
        };
        if let Some(step) = self.steps.iter().find(names_it) {
            let cause = format!("`factor_scan` cannot carry over the `{}` at {}", step.method, step.location);
            return Err(Failure::Refused(Diagnostic::new(call.location, cause, "schedule the loops that it returns")));
        }
        let update = self.program.update_at(definition).cloned();
        let chunked = factor_scan(self.program, update, along, size, call.location).map_err(Failure::Refused)?;
        self.note_stages(call, &chunked.stages, Source::Stage(definition.stage, 0));
        self.merges.insert(call.id, chunked.merge);
        Ok(Directive::Replace(chunked.merge))
    }

    fn factor(&mut self, call: &Call, kept: &[LoopId]) -> Outcome {
        let Some(&first) = kept.first() else {
            let mistake = Diagnostic::new(call.location, "`rfactor` keeps no loop", "name at least one");
            return Err(Failure::Refused(mistake));
        };
        let reduction = Source::Stage(self.program.loop_name(first).definition.stage, 0);
        let factored = factor::factor(self.program, &mut self.steps, kept, call.location);
        self.note_stages(call, &[factored.stage], reduction);
        self.merges.insert(call.id, factored.merge);
        self.push(call, Directive::Replace(factored.merge));
        factored.refusal.map_or(Ok(()), |mistake| Err(Failure::Refused(mistake)))
    }
}
