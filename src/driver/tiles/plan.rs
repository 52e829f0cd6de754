//! Divides a call into passes.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::FxHasher;
use tintype_runtime::abi::tin_value;
use tintype_runtime::{Context, Error, ErrorKind};

use super::code::Lazy;
use super::pass::{Image, Pass};
use super::rewrite::{self, Parts, Reduction};
use super::shape::{Region, Shape, extents, widened};
use super::{Argument, Options, sizing};
use crate::auto::{Machine, Storing};
use crate::driver::arguments::Passed;
use crate::driver::automatic::Algorithm;
use crate::driver::{AnyInputValue, CompileError, interpret};
use crate::ir::{
    self, Arg, Call, CallId, ExprId, InputId, MAX_COORDINATE, Map, Method, Operator, ParamId, ParameterKind, Program,
    Resolved, Signature, StageId, StageKind, StageRef, counted, from_memory,
};
use crate::lower::{self, Failure, Reach};

/// A reduction's total stays in memory, so it may take only one part in this many of the budget.
const TOTAL_SHARE: f64 = 3.0;
/// Or if it is kept elsewhere, of the inputs.
const INPUT_SHARE: f64 = 16.0;

/// Output stages that share their tiles, and the places of their buffers among the images.
type OutputGroup = (Vec<StageId>, Vec<usize>);

/// The passes that make up a call in tiles, for a scheduler of your own. Made by [`Tiler::plan`](super::Tiler::plan).
#[derive(Debug)]
pub struct Plan {
    images: Vec<Image>,
    passes: Vec<Pass>,
    /// How many of the images are inputs and outputs.
    pub(super) given: usize,
    fingerprint: u64,
}

/// A call as the user made it.
struct Request<'a> {
    /// With the shapes of the whole images.
    algorithm: Algorithm,
    call: lower::Query,
    params: Vec<(ParamId, AnyInputValue<'static>)>,
    inputs: Vec<InputId>,
    /// The inputs and then the output buffers.
    images: Vec<Image>,
    options: &'a Options,
    context: &'a Context,
}

impl Plan {
    /// The pipeline's inputs, then its output buffers, and then the totals of its reductions.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// Each reads only the inputs, and what those before it write.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// A hash of the algorithm, by which a worker that has built the pipeline again can tell that it is the same one.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub(super) fn new(
        algorithm: &Algorithm,
        arguments: &[Argument<Shape>],
        outputs: &[Shape],
        options: &Options,
        context: &Context,
    ) -> Result<Plan, Error> {
        lower::check_algorithm(&algorithm.program, &algorithm.signature)
            .map_err(|mistakes| CompileError::from(mistakes).in_call())?;
        let request = Request::new(algorithm, arguments, outputs, options, context)?;
        let chunks = request.images[..request.inputs.len()].iter().filter_map(|input| input.shape.chunks.as_ref());
        let chunk_points = chunks.map(|sizes| sizes.iter().map(|&size| size as f64).product()).fold(f64::MAX, f64::min);
        let chunk_points = if options.cuts_every_reduction { 0.0 } else { chunk_points };
        let reductions = rewrite::reductions(algorithm, &request.call, chunk_points, options.regroups_floats);
        let direct = request.divide(&[])?;
        if let Some(tiles) = &options.tiles {
            let plan = if tiles.len() == direct.passes.len() { direct } else { request.divide_at_small(reductions)? };
            return plan.with_tiles(tiles);
        }
        let (count, direct) = (direct.passes.len(), request.sized(direct));
        // What only a stored reduction would be refused for is no mistake of the call's.
        let cut = (!reductions.is_empty()).then(|| request.divide_at_small(reductions).ok()).flatten();
        match (direct, cut.filter(|cut| cut.passes.len() > count).map(|cut| request.sized(cut))) {
            (Ok((plan, cost)), Some(Ok((_, other)))) if cost <= other && !options.cuts_every_reduction => Ok(plan),
            (Ok((plan, _)), Some(Err(_))) => Ok(plan),
            (direct, cut) => Ok(cut.unwrap_or(direct)?.0),
        }
    }

    fn with_tiles(mut self, tiles: &[Vec<usize>]) -> Result<Plan, Error> {
        let fits = |(pass, tile): (&Pass, &Vec<usize>)| {
            let is_cut = |d: usize| tile[d] < pass.space[d].len();
            tile.len() == pass.space.len()
                && (0..tile.len()).all(|d| tile[d] > 0 && (!is_cut(d) || pass.can_cut(tile, d)))
        };
        if tiles.len() != self.passes.len() || !self.passes.iter().zip(tiles).all(fits) {
            let message =
                format!("the tiles {tiles:?} are from another plan; give both the same arguments and options");
            return Err(Error::new(ErrorKind::Argument, message));
        }
        for (pass, tile) in self.passes.iter_mut().zip(tiles) {
            sizing::set_tile(pass, tile.clone());
        }
        Ok(self)
    }
}

impl<'a> Request<'a> {
    fn new(
        algorithm: &Algorithm,
        arguments: &[Argument<Shape>],
        outputs: &[Shape],
        options: &'a Options,
        context: &'a Context,
    ) -> Result<Self, Error> {
        let (Algorithm { program, signature }, wrong) = (algorithm, |message| Error::new(ErrorKind::Argument, message));
        let (name, parameters) = (&signature.name, signature.parameters(program));
        let (taken, filled) = parameters.split_at(signature.arguments.len());
        if (arguments.len(), outputs.len()) != (taken.len(), filled.len()) {
            let (inputs, buffers) = (counted(taken.len(), "input"), counted(filled.len(), "output"));
            return Err(wrong(format!(
                "`{name}` has {inputs} and {buffers}, but got {} and {}",
                arguments.len(),
                outputs.len()
            )));
        }
        let image = |role: &str, parameter: &ir::Parameter, shape: &Shape| {
            let (ParameterKind::Input { rank } | ParameterKind::Output { rank }) = parameter.kind else {
                unreachable!("it is a buffer")
            };
            let (description, element) =
                (format!("{role} `{}` of `{name}`", parameter.name), element_of(parameter.element));
            match shape.fault(rank) {
                Some(fault) => Err(wrong(format!("{description} {fault}"))),
                None => Ok(Image { element, shape: shape.clone(), description }),
            }
        };
        let (call, params, inputs, images) = Default::default();
        let mut this = Request { algorithm: algorithm.clone(), call, params, inputs, images, options, context };
        for ((&argument, parameter), given) in signature.arguments.iter().zip(taken).zip(arguments) {
            match (argument, given) {
                (ir::Argument::Input(id), Argument::Image(shape)) => {
                    this.images.push(image("input", parameter, shape)?);
                    this.call.set_shape(program.input(id), &widened(&shape.region()));
                    this.inputs.push(id);
                }
                (ir::Argument::Param(id), &Argument::Scalar(value @ AnyInputValue(Passed::Scalar(element, raw))))
                    if parameter.element == element.into() =>
                {
                    this.call.arguments.push((program.param(id).var, from_memory(element.into(), raw)));
                    this.params.push((id, value));
                }
                (ir::Argument::Input(_), _) => {
                    return Err(wrong(format!("input `{}` of `{name}` takes an image", parameter.name)));
                }
                _ => {
                    let ir::Parameter { name: own, element, .. } = parameter;
                    return Err(wrong(format!("parameter `{own}` of `{name}` takes a scalar of type {element}")));
                }
            }
        }
        for (parameter, shape) in filled.iter().zip(outputs) {
            this.images.push(image("output", parameter, shape)?);
        }
        rewrite::fix_shapes(&mut this.algorithm, &this.call);
        Ok(this)
    }

    /// With a pass for each of those reductions whose total is small enough to keep.
    fn divide_at_small(&self, mut reductions: Vec<Reduction>) -> Result<Plan, Error> {
        let (plan, program, count) = (self.divide(&reductions)?, &self.algorithm.program, reductions.len());
        let inputs = if self.options.has_totals_elsewhere { bytes_of(&self.images[..self.inputs.len()]) } else { 0.0 };
        let (most, mut rest) =
            ((inputs / INPUT_SHARE).max(self.options.memory as f64 / TOTAL_SHARE), &plan.images[plan.given..]);
        reductions.retain(|reduction| {
            let values = rest.split_off(..program.stage(reduction.definition.stage).values.len());
            bytes_of(values.expect("each value has a total")) <= most
        });
        if reductions.len() == count { Ok(plan) } else { self.divide(&reductions) }
    }

    /// Each pass has one tile. They are made consumers first, since what those read is what a total must cover.
    fn divide(&self, reductions: &[Reduction]) -> Result<Plan, Error> {
        let mut program = self.algorithm.program.clone();
        let parts = Vec::from_iter(reductions.iter().map(|reduction| rewrite::cut_out(&mut program, reduction)));
        let (mut images, mut call, given) = (self.images.clone(), self.call.clone(), self.images.len());
        let mut places = Map::from_iter(self.inputs.iter().copied().zip(0..));
        for &id in parts.iter().flat_map(|parts| &parts.totals) {
            let (input, everywhere) = (program.input(id), -MAX_COORDINATE..MAX_COORDINATE);
            call.set_shape(input, &vec![everywhere; input.mins.len()]);
            places.insert(id, images.len());
            let (description, shape) = (format!("`{}`", input.name), Shape::new(vec![0; input.mins.len()]));
            images.push(Image { element: element_of(input.element), shape, description });
        }
        let groups = self.output_groups(&mut program)?;
        let mut maker = Maker { request: self, program: &program, call, places, images, passes: Vec::new() };
        for (stages, buffers) in groups.into_iter().rev() {
            maker.add(stages, buffers, None)?;
        }
        for (reduction, parts) in reductions.iter().zip(&parts).rev() {
            maker.add_reduction(reduction, parts)?;
        }
        let Maker { images, mut passes, .. } = maker;
        passes.reverse();
        for (place, image) in passes.iter_mut().flat_map(|pass| &mut pass.reads) {
            *image = images[*place].clone();
        }
        Ok(Plan { images, passes, given, fingerprint: fingerprint(&self.algorithm) })
    }

    /// The stages and the buffers of the outputs that have one region and the same chunks, and so can share their tiles.
    fn output_groups(&self, program: &mut Program) -> Result<Vec<OutputGroup>, Error> {
        let (outputs, mut next) = (&self.algorithm.signature.outputs, self.inputs.len());
        let (read, mut groups) = (program.producers_of(outputs), Vec::<OutputGroup>::new());
        let grid = |place: usize| (self.images[place].shape.region(), &self.images[place].shape.chunks);
        for &id in outputs {
            let buffers = next..next + program.stage(id).values.len();
            if let Some(other) = buffers.clone().find(|&other| grid(other) != grid(next)) {
                let message =
                    format!("{} differs in its shape from the tuple's first; make them alike", self.images[other]);
                return Err(Error::new(ErrorKind::Argument, message));
            }
            if !grid(next).0.iter().any(Range::is_empty) {
                let position = groups.iter().position(|group| grid(group.1[0]) == grid(next)).unwrap_or(groups.len());
                groups.resize(groups.len().max(position + 1), Default::default());
                groups[position].0.push(rewrite::as_output(program, id, read.contains(&id)));
                groups[position].1.extend(buffers.clone());
            }
            next = buffers.end;
        }
        Ok(groups)
    }

    /// With what it is expected to cost.
    fn sized(&self, mut plan: Plan) -> Result<(Plan, f64), Error> {
        let kept = if self.options.has_totals_elsewhere { 0.0 } else { bytes_of(&plan.images[plan.given..]) };
        let costs = plan.passes.iter_mut().map(|pass| sizing::choose_tile(pass, kept, self.options, self.context));
        let cost = costs.sum::<Result<f64, _>>()?;
        Ok((plan, cost))
    }
}

struct Maker<'a> {
    request: &'a Request<'a>,
    program: &'a Program,
    /// In it, a total covers every point.
    call: lower::Query,
    /// Of each input among the images.
    places: Map<InputId, usize>,
    images: Vec<Image>,
    passes: Vec<Pass>,
}

impl Maker<'_> {
    fn add_reduction(&mut self, reduction: &Reduction, parts: &Parts) -> Result<(), Error> {
        let totals = Vec::from_iter(parts.totals.iter().map(|id| self.places[id]));
        let needs = self.passes.iter().flat_map(|pass| pass.reach.inputs(&pass.space).into_iter().zip(pass.reads()));
        let needs = needs.filter_map(|(needed, place)| needed.filter(|_| totals.contains(&place)));
        let hull = |all: Vec<Range<i64>>, one: Vec<Range<i64>>| {
            all.iter().zip(one).map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect()
        };
        // A total of no dimensions cannot be empty, so it is computed even if no tile needs it.
        let Some(needed) = needs.reduce(hull).or(self.images[totals[0]].shape.region().is_empty().then(Vec::new))
        else {
            return Ok(());
        };
        let region = Region::from_iter(needed.into_iter().map(|range| range.start as i32..range.end as i32));
        totals.iter().for_each(|&place| self.images[place].shape = Shape::covering(&region));
        self.add(vec![parts.part], totals, Some(parts))?;
        let mut merge = self.algorithm(vec![parts.merged], &[], &parts.operands);
        let pass = self.passes.last_mut().expect("it was just added");
        [&mut merge, &mut pass.code.algorithm].into_iter().for_each(|it| it.signature.fast_math = !reduction.is_exact);
        pass.merge = Some(Lazy::new(merge, &self.request.options.target.without_gpu(), Vec::new()));
        pass.is_ordered = reduction.is_ordered;
        Ok(())
    }

    fn add(&mut self, outputs: Vec<StageId>, writes: Vec<usize>, parts: Option<&Parts>) -> Result<(), Error> {
        let (domain, ends): (Region, Vec<[ParamId; 2]>) = parts.iter().flat_map(|parts| parts.pieces.clone()).unzip();
        let (inputs, region) = (rewrite::inputs_behind(self.program, &outputs), self.images[writes[0]].shape.region());
        let (algorithm, space) =
            (self.algorithm(outputs, ends.as_flattened(), &inputs), [&region[..], &domain].concat());
        let with_image = |place: usize| (place, self.images[place].clone());
        let (reach, assumed) = self.reach(&algorithm, &ends, &region, &space)?;
        self.passes.push(Pass {
            tile: extents(&space),
            chunks: extents(&space),
            reads: inputs.iter().map(|id| with_image(self.places[id])).collect(),
            writes: writes.into_iter().map(with_image).collect(),
            scalars: self.request.params.iter().map(|each| each.1).collect(),
            reach,
            code: Lazy::new(algorithm, &self.request.options.target, assumed),
            merge: None,
            is_ordered: false,
            space,
        });
        Ok(())
    }

    fn algorithm(&self, outputs: Vec<StageId>, ends: &[ParamId], inputs: &[InputId]) -> Algorithm {
        let params = self.request.params.iter().map(|each| each.0).chain(ends.iter().copied());
        let arguments =
            params.map(ir::Argument::Param).chain(inputs.iter().copied().map(ir::Argument::Input)).collect();
        let signature = Signature { arguments, outputs, ..self.request.algorithm.signature.clone() };
        Algorithm { program: self.program.clone(), signature }
    }

    /// Bounds with every stage stored are the same on each machine, and serve nearly any schedule that it chooses. Where the
    /// call does not allow those, the plainest schedule's serve, as they would for the whole call. Also gives the directives
    /// that the bounds assume.
    fn reach(
        &self,
        algorithm: &Algorithm,
        ends: &[[ParamId; 2]],
        region: &[Range<i32>],
        space: &[Range<i32>],
    ) -> Result<(Reach, Vec<Call>), Error> {
        let pieces = Vec::from_iter(ends.iter().map(|ends| ends.map(|id| self.program.param(id).var)));
        let under = |schedule: &ir::Schedule| -> Result<Reach, CompileError> {
            let Resolved { program, steps } = schedule.resolve(algorithm.program.clone())?;
            Ok(Reach::new(&program, &algorithm.signature, &steps, &self.call, &pieces)?)
        };
        let stored = storing_all(algorithm);
        if let Some(reach) = under(&stored).ok().filter(|reach| reach.check(space).is_ok()) {
            return Ok((reach, stored.calls));
        }
        let outputs = algorithm.signature.outputs.iter().map(|&id| (id, widened(region))).collect();
        let (call, place) = (
            lower::Query { outputs, ..self.call.clone() },
            (&self.request.options.target.baseline_cpu(), &Machine::default()),
        );
        let reach = algorithm.first_accepted(&ir::Schedule::default(), &call, place, Storing::OnlyWhereNeeded, under);
        let reach = reach.map_err(CompileError::in_call)?;
        if let Err(Failure { code, format, values }) = reach.check(space) {
            let values = Vec::from_iter(values.into_iter().map(|bits| tin_value { u64: bits }));
            // SAFETY: a message has a value for each placeholder.
            unsafe { interpret::fail(self.request.context, code, &format, &values) }?;
        }
        Ok((reach, Vec::new()))
    }
}

fn storing_all(Algorithm { program, signature }: &Algorithm) -> ir::Schedule {
    let mut order = program.stage_order(&signature.outputs, &Map::default()).unwrap_or_default();
    let in_steps = program.steps_around(&order);
    order.retain(|id| {
        let is_inline = matches!(program.stage(*id).kind, StageKind::Reduction);
        !(is_inline || in_steps.contains_key(id) || signature.outputs.contains(id))
    });
    let store = |id: StageId| {
        let args = vec![Arg::Stage(StageRef::Algorithm(id))];
        Call { id: CallId::fresh(), method: Method::ComputeRoot, args, location: signature.location }
    };
    ir::Schedule { calls: order.into_iter().map(store).collect(), ..ir::Schedule::default() }
}

fn bytes_of(images: &[Image]) -> f64 {
    images.iter().map(|image| image.bytes(&image.shape.region())).sum()
}

/// Of every expression and table, but of no name or location.
fn fingerprint(Algorithm { program, signature }: &Algorithm) -> u64 {
    let (mut program, mut hasher) = (program.clone(), FxHasher::default());
    for node in (0..program.exprs.node_count()).map(|index| &program.exprs[ExprId::new(index)]) {
        (node.op, node.ty, &node.args).hash(&mut hasher);
    }
    program.replace_roots([], |_, root| {
        root.hash(&mut hasher);
        root
    });
    let operator = |update: &ir::Update| if let Some(Operator::Each(op)) = update.operator { Some(op) } else { None };
    program.updates.iter().for_each(|update| (update.definition, operator(update)).hash(&mut hasher));
    program.inputs.iter().for_each(|input| input.table.as_ref().map(|table| &table.bytes).hash(&mut hasher));
    (&signature.outputs, signature.fast_math).hash(&mut hasher);
    hasher.finish()
}

fn element_of(scalar: ir::Scalar) -> tintype_runtime::ElementType {
    scalar.element().expect("a buffer has an element type")
}
