//! Rewrites an algorithm so that it gives the whole call's values from a part of each input.
//!
//! An input's shape becomes that of the whole image, as constants. A reduction over the whole image is cut out: one stage
//! reduces a piece of its domain, one merges two such parts, and the total comes back as an input.
//!
//! ```text
//! counts(in(r)) += 1, r in 0..n        part(in(r)) += 1, r in first..=last
//!                                      merged(i) = earlier(i) + later(i)
//!                                      counts(i) += total(i)
//! ```

use std::ops::Range;

use crate::driver::automatic::Algorithm;
use crate::ir::{
    Args, Argument, Boundary, DefinitionId, ExprId, Exprs, Input, InputId, Location, MAX_BUFFER_RANK, MAX_COORDINATE,
    Map, Op, Param, ParamId, Program, Scalar, Source, Span, StageId, StageKind, Type, dimension_name,
};
use crate::{auto, lower};

/// A domain of fewer points is taken for a stencil's, unless it depends on an input's shape or is larger than a chunk.
const MANY_POINTS: f64 = 4096.0;

/// An update that could be a pass of its own.
#[derive(Clone)]
pub struct Reduction {
    pub definition: DefinitionId,
    spans: Vec<Range<i32>>,
    /// Whether its parts must be merged in the order of the domain.
    pub is_ordered: bool,
    /// Whether the whole call would leave its floats alone, as `fast_math` does those that a coordinate depends on.
    pub is_exact: bool,
}

/// What has taken a reduction's place.
pub struct Parts {
    /// The output that has one piece's result.
    pub part: StageId,
    /// For each dimension of the domain that may be cut: all of it, and the parameters for a piece's first and last point.
    pub pieces: Vec<(Range<i32>, [ParamId; 2])>,
    /// One for each value.
    pub totals: Vec<InputId>,
    /// The output of the merge, which reads the values of the earlier part and then those of the later one.
    pub merged: StageId,
    pub operands: Vec<InputId>,
}

/// The updates that reduce much of an image, producers first.
pub fn reductions(
    algorithm: &Algorithm,
    call: &lower::Query,
    chunk_points: f64,
    regroups_floats: bool,
) -> Vec<Reduction> {
    let (mut program, signature) = (algorithm.program.clone(), &algorithm.signature);
    program.keep_doubtful_combiners_in_order();
    let order = program.stage_order(&signature.outputs, &Map::default()).unwrap_or_default();
    let (steps_around, mut exprs, mut done) = (program.steps_around(&order), program.exprs.clone(), Map::default());
    for &(var, bits) in &call.arguments {
        done.insert(exprs.var(var), exprs.constant(exprs[var].ty, bits));
    }
    let behind_coordinates = program.stages_behind_coordinates(&order);
    let reduction = |definition: DefinitionId| {
        let is_exact = !signature.fast_math || behind_coordinates.contains(&definition.stage);
        let (stage, update) = (program.stage(definition.stage), program.update_at(definition)?);
        let can_be_cut = matches!(stage.kind, StageKind::Plain | StageKind::Unwritten | StageKind::Reduction)
            && !steps_around.contains_key(&definition.stage)
            && stage.coords.len() <= MAX_BUFFER_RANK
            && !program.element_types(definition.stage).contains(&Scalar::Idx)
            && program.associates(update)
            && (regroups_floats || !is_exact || !program.rounds(update));
        let spans = &program.domain(update.domain.filter(|_| can_be_cut)?).spans;
        let sizes = program.exprs.vars_in(&Vec::from_iter(spans.iter().map(|span| span.extent)));
        let follows_shape = sizes.iter().any(|var| program.inputs.iter().any(|input| input.extents.contains(var)));
        let range = |span: &Span| {
            let [min, extent] = [span.min, span.extent].map(|end| exprs.simplified(end, &mut done));
            let (min, extent) = (exprs.as_idx(min)?, exprs.as_idx(extent)?);
            let fits = min.abs() <= MAX_COORDINATE && (1..=MAX_COORDINATE - min.max(0)).contains(&extent);
            fits.then(|| min as i32..(min + extent) as i32)
        };
        let spans: Vec<Range<i32>> = spans.iter().map(range).collect::<Option<_>>()?;
        let is_large = follows_shape || super::shape::points(&spans) > MANY_POINTS.min(chunk_points);
        is_large.then(|| Reduction { definition, spans, is_ordered: !program.commutes(update), is_exact })
    };
    order.iter().flat_map(|&id| program.definitions_of(id)).filter_map(reduction).collect()
}

/// Puts the call's shapes in the place of the inputs' own.
///
/// A plain clamp to the input's edges stays on the buffer. It gives the same point wherever that is needed, and lowering
/// then finds the pattern that it has its quickest code for.
pub fn fix_shapes(Algorithm { program, signature }: &mut Algorithm, call: &lower::Query) {
    let (inputs, mut done) = (program.inputs.clone(), Map::default());
    for &(var, bits) in call.arguments.iter().filter(|each| program.params.iter().all(|param| param.var != each.0)) {
        done.insert(program.exprs.var(var), program.exprs.constant(Type::IDX, bits));
    }
    let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| {
        let mut args = Args::from_slice(args);
        if let Op::Call(Source::Input(input)) = exprs.op(id)
            && inputs[input.index()].is_passed()
        {
            let input = &inputs[input.index()];
            for (d, written) in exprs.args(id).into_iter().enumerate() {
                if let (Some(before), Some(after)) = (unclamped(exprs, written), unclamped(exprs, args[d]))
                    && exprs.op(before) != Op::Select
                    && clamped(exprs, input, d, before) == written
                {
                    args[d] = clamped(exprs, input, d, after);
                }
            }
        }
        exprs.with_args(id, &args)
    };
    let conditions = signature.requirements.iter_mut().map(|(condition, _)| condition);
    program.replace_roots(conditions, |exprs, root| exprs.transform(root, &mut done, |_, _| true, step));
}

fn unclamped(exprs: &Exprs, coordinate: ExprId) -> Option<ExprId> {
    let operand = |id: ExprId, op: Op| (exprs.op(id) == op).then(|| exprs[id].args[0]);
    operand(operand(coordinate, Op::Max)?, Op::Min)
}

fn clamped(exprs: &mut Exprs, input: &Input, d: usize, coordinate: ExprId) -> ExprId {
    let [min, extent] = [input.mins[d], input.extents[d]].map(|var| exprs.var(var));
    Boundary::RepeatEdge.coordinate(exprs, Exprs::intern, coordinate, min, extent)
}

/// The stage, or else a copy of it, if a tile of it could not be a buffer by itself.
pub fn as_output(program: &mut Program, id: StageId, is_read: bool) -> StageId {
    let stage = program.stage(id);
    let is_local = program.definitions_of(id).all(|each| program.pure_dims(each).len() == stage.coords.len());
    if is_local && !is_read && matches!(stage.kind, StageKind::Plain) {
        return id;
    }
    let (name, location) = (format!("{}.tile", stage.name), stage.location);
    let copy = program.add_wrapper(Source::Stage(id, 0), location);
    program.stages[copy.index()].name = name;
    copy
}

pub fn cut_out(program: &mut Program, reduction: &Reduction) -> Parts {
    let (id, index) = (reduction.definition.stage, reduction.definition.index);
    let (stage, types) = (program.stage(id).clone(), program.element_types(id));
    let update = program.update_at(reduction.definition).expect("it is an update").clone();
    let (operator, location) = (update.operator.expect("it associates"), update.location);
    let point = Vec::from_iter(stage.coords.iter().map(|&var| program.exprs.var(var)));
    let add_stage = |program: &mut Program, role: &str, values: Vec<ExprId>| {
        program.add_stage(format!("{}.{role}", stage.name), location, StageKind::Plain, stage.coords.clone(), values)
    };
    let add_output = |program: &mut Program, role: &str, values: Vec<ExprId>| {
        let exprs = &mut program.exprs;
        let stored = values.into_iter().map(|value| converted(exprs, value, stored_as(exprs.scalar(value)))).collect();
        add_stage(program, role, stored)
    };
    let add_inputs = |program: &mut Program, role: &str| -> (Vec<InputId>, Vec<ExprId>) {
        let name = format!("{}.{role}", stage.name);
        types.iter().map(|&ty| add_input(program, &name, location, ty, &point)).unzip()
    };

    let (mut domain, mut pieces) = (program.domain(update.domain.expect("it has one")).clone(), Vec::new());
    for (span, whole) in domain.spans.iter_mut().zip(&reduction.spans) {
        // Channels stay a loop of constant extent.
        if reduction.is_ordered || whole.len() > auto::MAX_CHANNELS as usize {
            pieces.push((whole.clone(), cut_span(program, span, whole)));
        }
    }
    let (identity, domain) = (program.identity_of(operator, &types), program.add_domain(domain));
    let partial = add_stage(program, "partial", identity);
    program.add_update(partial, location, update.point, (Some(operator), update.values), Some(domain));
    let values = program.read(partial, &point);
    let part = add_output(program, "part", values);

    let [(earlier, before), (later, after)] = ["earlier", "later"].map(|role| add_inputs(program, role));
    let merging = if reduction.is_ordered { operator } else { program.unordered(operator) };
    let values = program.combine(merging, &before, &after);
    let merged = add_output(program, "merged", values);

    let (totals, total) = add_inputs(program, "total");
    let after = program.stages[id.index()].updates.split_off(index - 1).split_off(1);
    if matches!(stage.kind, StageKind::Reduction) {
        let values = program.combine(operator, &stage.values, &total);
        (program.stages[id.index()].kind, program.stages[id.index()].values) = (StageKind::Plain, values);
    } else {
        program.add_update(id, location, point, (Some(operator), total), None);
    }
    program.stages[id.index()].updates.extend(after);
    Parts { part, pieces, totals, merged, operands: [earlier, later].concat() }
}

/// Has two new parameters say where the span starts and ends. The clamps keep the bounds that the whole of it had.
fn cut_span(program: &mut Program, span: &mut Span, whole: &Range<i32>) -> [ParamId; 2] {
    let [(first, min), (last, max)] = ["first", "last"].map(|end| {
        let (name, exprs) = (format!("{}.{end}", program.exprs[span.var].name), &mut program.exprs);
        let var = exprs.new_var(&name, Scalar::I32);
        let value = exprs.var(var);
        let value = exprs.cast(Scalar::Idx, value);
        let value = exprs.clamp(value, i64::from(whole.start), i64::from(whole.end - 1));
        program.params.push(Param { name, var });
        (ParamId::new(program.params.len() - 1), value)
    });
    let steps = program.exprs.sub(max, min);
    (span.min, span.extent) = (min, program.exprs.add(steps, 1));
    [first, last]
}

/// With its value at `point`. A schedule may compute more points than are needed, so it is read through a clamp.
fn add_input(program: &mut Program, name: &str, location: Location, ty: Scalar, point: &[ExprId]) -> (InputId, ExprId) {
    let (id, exprs) = (InputId::new(program.inputs.len()), &mut program.exprs);
    let field = |d: usize, field: &str| format!("{name}.{}.{field}", dimension_name(d));
    let mins = (0..point.len()).map(|d| exprs.new_coordinate(field(d, "min"))).collect();
    let extents = (0..point.len()).map(|d| exprs.new_extent(field(d, "extent"))).collect();
    let input = Input { name: name.into(), location, element: stored_as(ty), mins, extents, table: None, state: None };
    let point = Vec::from_iter(point.iter().enumerate().map(|(d, &at)| clamped(exprs, &input, d, at)));
    let stored = exprs.intern(Op::Call(Source::Input(id)), input.element.into(), &point);
    program.inputs.push(input);
    (id, converted(exprs, stored, ty))
}

/// Bindings to other languages pass an input of bools as bytes.
fn stored_as(ty: Scalar) -> Scalar {
    if ty == Scalar::Bool { Scalar::U8 } else { ty }
}

fn converted(exprs: &mut Exprs, value: ExprId, to: Scalar) -> ExprId {
    match to {
        _ if to == exprs.scalar(value) => value,
        Scalar::Bool => exprs.ne(value, 0),
        _ => exprs.cast(to, value),
    }
}

/// The inputs that a caller must pass for these outputs.
pub fn inputs_behind(program: &Program, outputs: &[StageId]) -> Vec<InputId> {
    let sources =
        Vec::from_iter(program.stages_used_by(outputs).into_iter().flat_map(|id| program.sources_read_by(id)));
    let is_read = |&id: &InputId| program.input(id).is_passed() && sources.contains(&Source::Input(id));
    program
        .arguments()
        .filter_map(|each| if let Argument::Input(id) = each { Some(id) } else { None })
        .filter(is_read)
        .collect()
}
