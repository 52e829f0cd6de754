//! A part of a graph with a name and a calling convention.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use tintype_runtime::float_mode::IeeeMode;
use tintype_runtime::{Context, Error};

use super::arguments::Handle;
use super::arguments::listed;
use super::automatic::Algorithm;
use super::emit::Emitter;
use super::oversized::AnySize;
use super::variants::Variant;
use super::{AnyParameter, Artifact, CompileError, Compiled, InputValues, OutputBuffers, Outputs, Parameters, Untyped};
use super::{interpret, jit};
use crate::ir::{self, Argument, Diagnostic, Location, Program, Remark, Resolved, Signature, StageRef, Target};
use crate::lang::{AnyExpr, AnyFunc, AnyInput, Expr, Graph, Ownable, Parts, Schedule};
use crate::lower::Convention;

/// An algorithm ready to compile: which parameters it takes, in which order, and which stages it outputs.
///
/// `I` and `O` record their types, so that calls are checked by Rust.
#[derive(Clone, Debug)]
pub struct Pipeline<'g, I = Untyped, O = Untyped> {
    /// `None` if there are no outputs.
    graph: Option<&'g Graph>,
    pub(super) signature: Signature,
    types: PhantomData<fn(I) -> O>,
}

impl<'g, I, O> Pipeline<'g, I, O> {
    /// `name` becomes the function's name in C.
    ///
    /// ```
    /// # use tintype::{Graph, Pipeline};
    /// let g = Graph::new();
    /// let (image, gain) = (g.input::<f32, 2>("image"), g.param::<f32>("gain"));
    /// let scaled = g.func("scaled", |[x, y]| image.at((x, y)) * gain);
    /// let pipeline = Pipeline::new("scale", (image, gain), scaled);
    /// ```
    #[track_caller]
    pub fn new(name: &str, parameters: impl Parameters<'g, Types = I>, outputs: impl Outputs<'g, Types = O>) -> Self {
        let (mut handles, mut stages) = (Vec::new(), Vec::new());
        parameters.list(&mut handles);
        outputs.list(&mut stages);
        let mut signature = Signature {
            name: name.into(),
            location: Location::caller(),
            arguments: Vec::new(),
            outputs: Vec::new(),
            requirements: Vec::new(),
            fast_math: false,
            mistakes: Vec::new(),
        };
        let (graph, location) = (stages.first().map(|stage| stage.graph), signature.location);
        if let Some(graph) = graph {
            for stage in stages {
                match stage.id {
                    _ if stage.graph != graph => signature.mistakes.push(Graph::stranger(location)),
                    StageRef::Algorithm(id) => signature.outputs.push(id),
                    StageRef::Made(..) => {
                        let cause = "a stage that a schedule made is listed as an output";
                        signature.mistakes.push(Diagnostic::new(location, cause, "list a stage of the algorithm"));
                    }
                }
            }
            for handle in handles {
                match argument(graph, handle.0, location) {
                    Ok(argument) => signature.arguments.push(argument),
                    Err(mistake) => signature.mistakes.push(mistake),
                }
            }
        }
        Pipeline { graph, signature, types: PhantomData }
    }

    /// Lets the compiler fuse and reorder float operations, so that results may differ in their last
    /// bits between schedules and targets, and lets a GPU flush subnormal numbers. Coordinates are still computed
    /// exactly, and so is every stage that one depends on.
    #[must_use]
    pub fn fast_math(mut self) -> Self {
        self.signature.fast_math = true;
        self
    }

    /// Refuses a call, before anything is written, unless `condition` holds. It may use parameters and
    /// inputs' sizes. The error gives `message`.
    ///
    /// ```
    /// # use tintype::{Graph, Pipeline};
    /// let g = Graph::new();
    /// let (image, gamma) = (g.input::<f32, 2>("image"), g.param::<f32>("gamma"));
    /// let curved = g.func("curved", |[x, y]| image.at((x, y)).pow(gamma));
    /// let pipeline = Pipeline::new("curve", (image, gamma), curved).require(gamma.gt(0.0), "gamma is positive");
    /// ```
    #[must_use]
    #[track_caller]
    pub fn require(mut self, condition: Expr<'g, bool>, message: &str) -> Self {
        let (condition, location) = (AnyExpr::from(condition), Location::caller());
        let mistakes = match self.graph == Some(condition.graph) {
            true => condition.graph.read(|program| program.mistakes_in(&[condition.id])),
            false => vec![Graph::stranger(location)],
        };
        match mistakes[..] {
            [] => self.signature.requirements.push((condition.id, Remark { text: message.into(), location })),
            _ => self.signature.mistakes.extend(mistakes),
        }
        self
    }

    /// What a call is given before its outputs, in order.
    pub fn parameters(&self) -> Vec<AnyParameter<'g>> {
        let listed =
            self.graph.into_iter().flat_map(|graph| self.signature.arguments.iter().map(move |each| (graph, *each)));
        let parameter = |(graph, argument): (&'g Graph, _)| match argument {
            Argument::Input(id) => AnyInput { graph, id }.into(),
            Argument::Param(id) => graph.param_at(id).into(),
        };
        listed.map(parameter).collect()
    }

    /// The stages that a call fills buffers with, in order.
    pub fn outputs(&self) -> Vec<AnyFunc<'g>> {
        self.graph
            .into_iter()
            .flat_map(|graph| self.signature.outputs.iter().map(|&id| AnyFunc::of(graph, id)))
            .collect()
    }

    /// The outputs and every stage that they depend on, producers first. Boundary conditions and inline reductions are
    /// among them.
    pub fn stages(&self) -> Vec<AnyFunc<'g>> {
        let Some(graph) = self.graph else { return Vec::new() };
        let order = graph.program().stage_order(&self.signature.outputs, &Default::default()).unwrap_or_default();
        order.into_iter().map(|id| AnyFunc::of(graph, id)).collect()
    }

    /// The same pipeline, with calls checked at run time.
    pub fn untyped(self) -> Pipeline<'g> {
        Pipeline { graph: self.graph, signature: self.signature, types: PhantomData }
    }

    /// Compiles the pipeline into this process. The C back end uses the disk cache that the environment chooses.
    #[track_caller]
    pub fn jit(&self, schedule: &Schedule<'g>, target: &Target) -> Result<Compiled<I, O>, CompileError> {
        self.jit_in(&Context::new(), schedule, target)
    }

    /// As [`jit`](Self::jit), with the disk cache of `context`, which counts the hit or miss. The result runs in
    /// any context.
    #[track_caller]
    pub fn jit_in(
        &self,
        context: &Context,
        schedule: &Schedule<'g>,
        target: &Target,
    ) -> Result<Compiled<I, O>, CompileError> {
        let ((Resolved { program, steps }, signature), _mode) = (self.resolve(schedule)?, IeeeMode::enter());
        let module = jit::lowered(&program, &signature, &steps, target, Convention::Packed)?;
        Compiled::from_module(module, context, |code| AnySize::new(code, target, || self.source(schedule)))
    }

    /// Compiles with no schedule. The result schedules itself, for the layouts and the rough sizes that its calls bring.
    ///
    /// So a call of a new kind first takes the time of a compile, and reports what only a compile can find, such as a
    /// coordinate without bounds. Sizes within a factor of two share their code, and at most about 150 kinds get
    /// their own. A pipeline that prints runs on the CPU, whatever the target.
    ///
    /// ```
    /// # use tintype::{Buffer, Context, Graph, Pipeline, Target};
    /// let g = Graph::new();
    /// let image = g.input::<u8, 2>("image");
    /// let negative = g.func("negative", |[x, y]| 255 - image.at((x, y)));
    /// let compiled = Pipeline::new("negative", image, negative).jit_auto(&Target::host())?;
    ///
    /// let (black, mut out) = (Buffer::new([640, 480])?, Buffer::new([640, 480])?);
    /// compiled.run(&Context::new(), &black, &mut out)?;
    /// assert_eq!(out.read()?[[10, 20]], 255);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn jit_auto(&self, target: &Target) -> Result<Compiled<I, O>, CompileError> {
        let _mode = IeeeMode::enter();
        Compiled::adaptive(self.algorithm()?, target)
    }

    /// The contents of one file that describes or implements the pipeline. The same pipeline, schedule and target
    /// always give the same bytes. For several files, several targets or the compiler's warnings, use an
    /// [`emitter`](Self::emitter).
    #[track_caller]
    pub fn emit(&self, schedule: &Schedule<'g>, target: &Target, artifact: Artifact) -> Result<Vec<u8>, CompileError> {
        self.emitter([(schedule, target.clone())])?.emit(artifact)
    }

    /// Starts to compile files with one or more variants behind the one function. Each call takes the variant with
    /// the widest vectors that the CPU has. If there are variants with and without a GPU, it takes the former unless
    /// the context's [device](crate::ContextOptions::with_device) is `"cpu"`.
    ///
    /// ```
    /// # use tintype::{Artifact, Graph, Pipeline};
    /// let g = Graph::new();
    /// let ramp = g.func("ramp", |[x]| x.cast::<u8>());
    /// let (pipeline, mut s) = (Pipeline::new("ramp", (), ramp), g.schedule());
    /// s.vectorize(ramp.loops()[0], 32);
    ///
    /// let mut emitter = pipeline.emitter([(&s, "x86-64-linux-avx2".parse()?), (&s, "x86-64-linux".parse()?)])?;
    /// let (source, header) = (emitter.emit(Artifact::CSource)?, emitter.emit(Artifact::CHeader)?);
    /// assert!(emitter.warnings().is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn emitter<'a>(
        &'a self,
        variants: impl IntoIterator<Item = (&'a Schedule<'g>, Target)>,
    ) -> Result<Emitter<'a>, CompileError> {
        let mut all = Vec::new();
        for (schedule, target) in variants {
            all.push(self.variant(schedule, target)?);
        }
        Emitter::new(all)
    }

    #[track_caller]
    pub(super) fn variant<'a>(
        &'a self,
        schedule: &'a Schedule<'g>,
        target: Target,
    ) -> Result<Variant<'a>, CompileError> {
        let (Resolved { program, steps }, signature) = self.resolve(schedule)?;
        Ok(Variant { steps, program, signature, target })
    }

    /// Runs the algorithm in the reference interpreter, which defines the right answer for every
    /// schedule and target. It is thousands of times slower than compiled code.
    pub fn interpret<'a>(
        &self,
        inputs: impl InputValues<'a, I>,
        mut outputs: impl OutputBuffers<O>,
    ) -> Result<(), Error> {
        let (values, buffers) = listed(inputs, &mut outputs);
        let run = |program: &Program| interpret::run(program, &self.signature, &Context::new(), &values, &buffers);
        self.with_program(run).map_err(|error| Error::new(tintype_runtime::ErrorKind::Argument, error.to_string()))?
    }

    /// The algorithm as it is now, with what the schedule adds to it, and the signature that goes with that copy.
    #[track_caller]
    pub(super) fn resolve(&self, schedule: &Schedule<'g>) -> Result<(Resolved, Cow<'_, Signature>), CompileError> {
        let (graph, _mode) = (self.graph()?, IeeeMode::enter());
        if graph != schedule.graph {
            let cause = format!("the schedule of `{}` is for another `Graph`", self.signature.name);
            let remedy = "call `schedule` on the pipeline's graph";
            return Err(vec![Diagnostic::new(Location::caller(), cause, remedy)].into());
        }
        let (algorithm, signature) = self.snapshot(graph);
        Ok((schedule.written.resolve(algorithm)?, signature))
    }

    pub(super) fn algorithm(&self) -> Result<Algorithm, CompileError> {
        let (program, signature) = self.snapshot(self.graph()?);
        Ok(Algorithm { program, signature: signature.into_owned() })
    }

    pub(super) fn source(&self, schedule: &Schedule<'g>) -> Result<(Arc<Algorithm>, ir::Schedule), CompileError> {
        Ok((Arc::new(self.algorithm()?), schedule.written.clone()))
    }

    fn snapshot(&self, graph: &Graph) -> (Program, Cow<'_, Signature>) {
        let mut signature = Cow::Borrowed(&self.signature);
        let requirements = (!signature.requirements.is_empty()).then(|| &mut signature.to_mut().requirements);
        let conditions = requirements.into_iter().flatten().map(|(condition, _)| condition);
        let mut algorithm = graph.read(|program| program.snapshot(conditions));
        algorithm.number_namesakes(&signature.outputs);
        (algorithm, signature)
    }

    /// `work` runs in IEEE mode, since it may fold constants or interpret.
    pub(super) fn with_program<R>(
        &self,
        work: impl FnOnce(&Program) -> Result<R, CompileError>,
    ) -> Result<R, CompileError> {
        let _mode = IeeeMode::enter();
        work(&self.graph()?.program())
    }

    pub(super) fn graph(&self) -> Result<&'g Graph, CompileError> {
        self.graph.ok_or_else(|| {
            let cause = format!("pipeline `{}` has no outputs", self.signature.name);
            vec![Diagnostic::new(self.signature.location, cause, "list at least one stage")].into()
        })
    }
}

impl Ownable for Pipeline<'_> {}

impl Parts for Pipeline<'_> {
    type Borrowing<'g> = Pipeline<'g>;
    type Kind = Pipeline<'static>;
    /// With whether it has a graph.
    type Data = (Signature, bool);

    fn split(self) -> (Graph, Self::Data) {
        (self.graph.cloned().unwrap_or_default(), (self.signature, self.graph.is_some()))
    }

    fn join(graph: &Graph, (signature, has_graph): Self::Data) -> Pipeline<'_> {
        Pipeline { graph: has_graph.then_some(graph), signature, types: PhantomData }
    }
}

impl Ownable for AnyParameter<'_> {}

impl Parts for AnyParameter<'_> {
    type Borrowing<'g> = AnyParameter<'g>;
    type Kind = AnyParameter<'static>;
    /// An input, or else a scalar.
    type Data = Result<crate::ir::InputId, crate::ir::ExprId>;

    fn split(self) -> (Graph, Self::Data) {
        match self.0 {
            Handle::Input(input) => (input.graph.clone(), Ok(input.id)),
            Handle::Scalar(expr) => (expr.graph.clone(), Err(expr.id)),
        }
    }

    fn join(graph: &Graph, id: Self::Data) -> AnyParameter<'_> {
        id.map_or_else(|id| AnyExpr { graph, id }.into(), |id| AnyInput { graph, id }.into())
    }
}

fn argument(graph: &Graph, handle: Handle<'_>, location: Location) -> Result<Argument, Diagnostic> {
    match handle {
        Handle::Input(input) if input.graph == graph => Ok(Argument::Input(input.id)),
        Handle::Scalar(expr) if expr.graph == graph => expr.as_param().map(Argument::Param).ok_or_else(|| {
            let remedy = "list only what `input` and `param` return";
            Diagnostic::new(location, "an expression is listed as a parameter", remedy)
        }),
        _ => Err(Graph::stranger(location)),
    }
}
