//! Questions about one call of a pipeline, answered without compiling or running it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use tintype_runtime::Element;
use tintype_runtime::abi::tin_buffer;
use tintype_runtime::float_mode::IeeeMode;

use super::arguments::Passed;
use super::jit::check_kinds;
use super::summary::Summary;
use super::{AnyInputValue, CompileError, Pipeline};
use crate::ir::{
    self, Argument, Diagnostic, Location, MAX_COORDINATE, Program, Resolved, Signature, Source, StageRef, Step,
};
use crate::lang::{AnyExpr, AnyFunc, AnyInput, Graph, Schedule};
use crate::lower;

/// What is known of one call: the region asked of each output, and whichever parameters and inputs'
/// shapes matter. Made by [`Pipeline::query`].
///
/// ```
/// # use tintype::{Graph, Pipeline};
/// let g = Graph::new();
/// let (image, shift) = (g.input::<f32, 2>("image"), g.param::<i32>("shift"));
/// let edges = g.func("edges", |[x, y]| image.at((x + shift.cast(), y)) - image.at((x, y - 1)));
///
/// let (pipeline, schedule) = (Pipeline::new("edges", (image, shift), edges), g.schedule());
/// let tile = pipeline.query(&schedule).output(edges, [64..128, 0..32]).param(shift, 5);
/// assert_eq!(tile.region(image)?, Some(vec![64..133, -1..32]));
/// # Ok::<(), tintype::CompileError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Query<'a> {
    graph: &'a Graph,
    signature: &'a Signature,
    schedule: &'a ir::Schedule,
    /// `None` if there are mistakes.
    resolved: Option<Arc<(Resolved, Cow<'a, Signature>)>>,
    known: lower::Query,
    mistakes: Vec<Diagnostic>,
}

impl<'g, I, O> Pipeline<'g, I, O> {
    /// Starts a question about a call under `schedule`: which input it needs, or which loops it runs.
    #[track_caller]
    pub fn query<'a>(&'a self, schedule: &'a Schedule<'g>) -> Query<'a> {
        let resolved = self.resolve(schedule).map(Arc::new);
        let mistakes = resolved.as_ref().err().map_or(Vec::new(), |error| error.mistakes().to_vec());
        let (graph, signature) = (schedule.graph, &self.signature);
        Query {
            graph,
            signature,
            schedule: &schedule.written,
            resolved: resolved.ok(),
            known: Default::default(),
            mistakes,
        }
    }
}

impl<'a> Query<'a> {
    /// The coordinates that are asked of an output. One that is not named is empty for [`region`](Self::region);
    /// [`loop_nest`](Self::loop_nest) assumes a size for it, and says which.
    #[track_caller]
    pub fn output(mut self, stage: impl Into<AnyFunc<'a>>, region: impl AsRef<[Range<i32>]>) -> Self {
        let stage = stage.into();
        let StageRef::Algorithm(id) = stage.id else {
            self.mistake(self.stranger("a stage that a schedule made"), "name what `Pipeline::new` lists");
            return self;
        };
        if let Some(shape) = self.checked(stage.graph, Source::Stage(id, 0), region.as_ref()) {
            self.known.outputs.insert(id, shape);
        }
        self
    }

    /// The coordinates that an input's buffer covers, on which its boundary conditions depend.
    #[track_caller]
    pub fn shape(mut self, input: impl Into<AnyInput<'a>>, region: impl AsRef<[Range<i32>]>) -> Self {
        let input = input.into();
        if let Some(shape) = self.checked(input.graph, Source::Input(input.id), region.as_ref()) {
            self.known.set_shape(self.graph.program().input(input.id), &shape);
        }
        self
    }

    /// The value of a parameter.
    #[track_caller]
    pub fn param<T: Element + Into<AnyInputValue<'a>>>(self, param: impl Into<AnyExpr<'a>>, value: T) -> Self {
        self.any_param(param, value.into())
    }

    /// [`param`](Self::param), with the type chosen at run time.
    #[track_caller]
    pub fn any_param(mut self, param: impl Into<AnyExpr<'a>>, value: AnyInputValue<'a>) -> Self {
        let (param, program) = (param.into(), self.graph.program());
        let var = (param.graph == self.graph).then(|| program.exprs.as_var(param.id)).flatten();
        let is_listed = |var| {
            self.signature
                .arguments
                .iter()
                .any(|each| matches!(*each, Argument::Param(id) if program.param(id).var == var))
        };
        match (var.filter(|&var| is_listed(var)), value.0) {
            (Some(var), Passed::Scalar(element, raw)) if program.exprs[var].ty.scalar == element.into() => {
                self.known.arguments.push((var, ir::from_memory(element.into(), raw)));
            }
            (Some(var), given) => {
                let given =
                    if let Passed::Scalar(element, _) = given { element.to_string() } else { "a buffer".into() };
                let ir::Variable { name, ty, .. } = &program.exprs[var];
                self.mistake(
                    format!("parameter `{name}` is {ty}, but is given {given}"),
                    "give it a value of its type",
                );
            }
            (None, _) => self.mistake(self.stranger("an expression"), "name what `Pipeline::new` lists"),
        }
        self
    }

    /// The box that the call reads of an input, or `None` if it reads nothing of it. A buffer that covers
    /// this passes the pipeline's checks.
    #[track_caller]
    pub fn region(&self, input: impl Into<AnyInput<'a>>) -> Result<Option<Vec<Range<i32>>>, CompileError> {
        let (input, location, mut query) = (input.into(), Location::caller(), self.clone());
        query.is_passed(input.graph, Source::Input(input.id));
        let ask = |program: &Program, signature: &Signature, steps: &[Step]| {
            lower::required_region(program, signature, steps, &self.known, (input.id, location))
        };
        let Some(region) = query.answer(ask)? else { return Ok(None) };
        if !region.iter().all(is_coordinates) {
            let cause = format!(
                "input `{}` is needed over {region:?}, but coordinates must lie within ±2^30",
                self.graph.program().input(input.id).name
            );
            return Err(vec![Diagnostic::new(location, cause, "`clamp` them, or use a boundary condition")].into());
        }
        Ok(Some(region.into_iter().map(|range| range.start as i32..range.end as i32).collect()))
    }

    /// The loops that the call runs, with each stage's storage and how many times each point is computed.
    /// A loop shows its greatest extent, or `?` where that depends on a parameter that was not given. One
    /// that runs once is left out. A large nest is sampled, and its factor says "about" if the samples differ.
    ///
    /// An automatic schedule's nest starts with where each stage went, and the time that is expected of it.
    ///
    /// A buffer whose size was not given is taken to be 1024 by 1024 by 3. The text's form may change.
    pub fn loop_nest(&self) -> Result<String, CompileError> {
        let forecast = self.schedule.forecast.as_ref().filter(|forecast| forecast.calls == self.schedule.calls.len());
        Ok(forecast.map_or(String::new(), ToString::to_string) + &self.summarise()?.to_string())
    }

    /// What [`loop_nest`](Self::loop_nest) says of each stage, as data.
    ///
    /// ```
    /// # use tintype::{Graph, Pipeline};
    /// let g = Graph::new();
    /// let ramp = g.func("ramp", |[x, y]| (x + y).cast::<u16>());
    /// let step = g.func("step", |[x, y]| ramp.at((x, y + 1)) - ramp.at((x, y)));
    /// let (pipeline, mut s) = (Pipeline::new("step", (), step), g.schedule());
    /// s.compute_at(ramp, step.loops()[1]);
    ///
    /// let summary = pipeline.query(&s).output(step, [0..128, 0..4]).summary()?;
    /// let ramp = summary.stages.iter().find(|stage| stage.name == "ramp").unwrap();
    /// assert_eq!((ramp.footprints[0].bytes, ramp.recomputation), (Some(512), Some(1.6)));
    /// # Ok::<(), tintype::CompileError>(())
    /// ```
    pub fn summary(&self) -> Result<Summary, CompileError> {
        self.summarise().map(Summary::new)
    }

    /// Its schedule and what it knows, or `None` if it is about another pipeline.
    pub(super) fn about(
        &self,
        graph: &Graph,
        signature: &Signature,
    ) -> Result<Option<(&ir::Schedule, &lower::Query)>, CompileError> {
        ir::unless_mistaken((), self.mistakes.clone())?;
        Ok((graph == self.graph && signature == self.signature).then_some((self.schedule, &self.known)))
    }

    fn summarise(&self) -> Result<lower::Summary, CompileError> {
        self.answer(|program, signature, steps| lower::summarise(program, signature, steps, &self.known))
    }

    fn answer<T>(
        &self,
        ask: impl FnOnce(&Program, &Signature, &[Step]) -> ir::Diagnosed<T>,
    ) -> Result<T, CompileError> {
        ir::unless_mistaken((), self.mistakes.clone())?;
        let _mode = IeeeMode::enter();
        let (Resolved { program, steps }, signature) = self.resolved.as_deref().expect("there are no mistakes");
        Ok(ask(program, signature, steps)?)
    }

    #[track_caller]
    fn mistake(&mut self, cause: String, remedy: &str) {
        self.mistakes.push(Diagnostic::new(Location::caller(), cause, remedy));
    }

    fn stranger(&self, what: &str) -> String {
        format!("the query names {what}, which a call of `{}` is not given", self.signature.name)
    }

    #[track_caller]
    fn is_passed(&mut self, graph: &Graph, source: Source) -> bool {
        let is_passed = graph == self.graph && self.signature.passes(source);
        if !is_passed {
            self.mistake(self.stranger(&graph.program().describe_source(source)), "name what `Pipeline::new` lists");
        }
        is_passed
    }

    #[track_caller]
    fn checked(&mut self, graph: &Graph, source: Source, region: &[Range<i32>]) -> Option<Vec<Range<i64>>> {
        let shape: Vec<Range<i64>> = region.iter().map(|range| range.start.into()..range.end.into()).collect();
        let (what, rank) = (graph.program().describe_source(source), graph.program().rank_of(source));
        let fits = shape.len() == rank && shape.iter().all(is_coordinates);
        if !fits {
            let remedy = format!("give it {} within ±2^30", ir::counted(rank, "range"));
            self.mistake(format!("{what} cannot cover {region:?}"), &remedy);
        }
        (self.is_passed(graph, source) && fits).then_some(shape)
    }
}

pub(super) fn describe_call(
    program: &Program,
    signature: &Signature,
    values: &[AnyInputValue<'_>],
    buffers: &[tin_buffer],
) -> Result<lower::Query, String> {
    check_kinds(&signature.name, &signature.parameters(program), values, buffers.len())
        .map_err(|error| error.to_string())?;
    let mut call = lower::Query::default();
    let shape = |source: Source, buffer: &tin_buffer| {
        let dims = buffer.dim.iter().take(buffer.rank as usize);
        let shape: Vec<Range<i64>> = dims.map(|dim| dim.min..dim.min.saturating_add(dim.extent)).collect();
        match shape.len() == program.rank_of(source) && shape.iter().all(is_coordinates) {
            true => Ok(shape),
            false => Err(format!("{} cannot cover {shape:?}", program.describe_source(source))),
        }
    };
    for (&argument, value) in signature.arguments.iter().zip(values) {
        match (argument, value.0) {
            (Argument::Input(id), Passed::Buffer(buffer)) => {
                call.set_shape(program.input(id), &shape(Source::Input(id), &buffer.descriptor())?);
            }
            (Argument::Param(id), Passed::Scalar(element, raw)) => {
                call.arguments.push((program.param(id).var, ir::from_memory(element.into(), raw)));
            }
            _ => unreachable!("the kinds were checked"),
        }
    }
    let stages = signature.outputs.iter().flat_map(|&id| vec![id; program.element_types(id).len()]);
    for (id, buffer) in stages.zip(buffers) {
        call.outputs.insert(id, shape(Source::Stage(id, 0), buffer)?);
    }
    Ok(call)
}

fn is_coordinates(range: &Range<i64>) -> bool {
    range.start.abs() <= MAX_COORDINATE && (-MAX_COORDINATE..=MAX_COORDINATE + 1).contains(&range.end)
}
