//! Summarises one call, by building its nests as the compiler does and putting in the call's sizes.

use super::arguments::Arguments;
use super::layout::Room;
use super::summary::{Entry, Summary};
use super::{Builder, Layout, Parts, Query, Region};
use crate::ir::{
    DefinitionId, Diagnosed, DimensionDirective, Directive, ExprId, Exprs, Fact, Footprint, Loop, Note, Op, Operator,
    Program, Range, Repetition, Scalar, Signature, Source, StageId, StageKind, Step, Stmt, VarId, unless_mistaken,
};
use crate::lower::inline::{Facts, import_fixed};
use crate::lower::variants;

/// How many iterations are looked at to count a stage's points.
const SAMPLES: i64 = 1024;
/// A bound this large says only that the value is a coordinate.
const UNKNOWN: i128 = 1 << 29;

pub fn summarise(program: &Program, signature: &Signature, steps: &[Step], query: &Query) -> Diagnosed<Summary> {
    let (mut exprs, mut parts) = (program.exprs.with_same_vars(), Parts::default());
    crate::lower::check_algorithm(program, signature)?;
    let (query, assumed) = with_assumed_shapes(program, signature, steps, query);
    let facts = query.facts(program, &mut exprs);
    let variants = variants::prepare(program, signature, steps, &mut exprs, &facts)?;
    let context = exprs.new_var("context", Scalar::Ptr);
    let mut passed = Arguments::new(program, signature, &mut exprs).buffers;
    for buffer in &mut passed {
        if let Source::Stage(id, _) = buffer.source {
            buffer.layout.dims = query.dims_of(program, &mut exprs, id);
        }
    }
    let summarise = |variant| {
        let builder = Builder::new(signature, variant, None, context, &mut exprs, &mut parts);
        let block = Builder { needed: Some(Default::default()), ..builder }.root(&passed);
        entries(&mut exprs, &facts, block)
    };
    let variants = variants.iter().map(summarise).collect();
    unless_mistaken(Summary { assumed, variants }, parts.mistakes)
}

/// Gives each buffer that the query is silent on the size of a small colour image, and lists those.
pub fn with_assumed_shapes(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    query: &Query,
) -> (Query, Vec<(String, Vec<i64>)>) {
    let exprs = &mut program.exprs.with_same_vars();
    let (mut query, mut assumed) = (query.clone(), Vec::new());
    let usual = |d: usize| if d < 2 { 0..1024 } else { 0..3 };
    let mut list = |name: &str, shape: &[std::ops::Range<i64>]| {
        let extents = shape.iter().map(|range| range.end - range.start).collect();
        assumed.extend((!shape.is_empty()).then(|| (name.into(), extents)));
    };
    for (id, input) in program.inputs.iter().enumerate() {
        let is_given = query.arguments.iter().any(|(var, _)| input.mins.contains(var));
        if signature.passes(Source::Input(crate::ir::InputId::new(id))) && !is_given {
            let shape: Vec<_> = (0..input.mins.len()).map(usual).collect();
            list(&input.name, &shape);
            query.set_shape(input, &shape);
        }
    }
    let facts = query.facts(program, exprs);
    let unnamed: Vec<StageId> =
        signature.outputs.iter().copied().filter(|id| !query.outputs.contains_key(id)).collect();
    for id in unnamed {
        let dim = |(d, &dimension)| {
            let bound = steps.iter().find_map(|step| match step.directive {
                Directive::Dimension(of, DimensionDirective::Bound { min, extent }) if of == dimension => {
                    Some([min, extent])
                }
                _ => None,
            });
            let ends = bound.filter(|ends| ends.iter().all(|&end| program.depends_only_on_arguments(end)));
            let ends = ends.map(|ends| import_fixed(program, exprs, &facts, &ends).values).unwrap_or_default();
            match ends.iter().filter_map(|&end| exprs.as_idx(end)).collect::<Vec<_>>()[..] {
                [min, extent] => min..min.saturating_add(extent),
                _ => usual(d),
            }
        };
        let shape: Vec<_> = program.stage(id).loops.iter().enumerate().map(dim).collect();
        list(&program.stage(id).name, &shape);
        query.outputs.insert(id, shape);
    }
    (query, assumed)
}

fn most(exprs: &mut Exprs, extent: ExprId) -> Option<i128> {
    let bound = exprs.as_int(extent).unwrap_or_else(|| exprs.upper_bound(extent));
    let most = greatest_of_floats(exprs, extent).map_or(bound, |greatest| greatest.min(bound));
    Some(most).filter(|&most| most < UNKNOWN || exprs.as_int(extent).is_some())
}

/// The prover cannot cancel floats. So an extent that comes of them is worked out for each iteration, if those are few.
fn greatest_of_floats(exprs: &mut Exprs, extent: ExprId) -> Option<i128> {
    exprs.reachable(&[extent]).into_iter().find(|&id| exprs.scalar(id).is_float())?;
    let mut values = vec![extent];
    for counter in exprs.vars_in(&[extent]) {
        let Range::Int(first, last) = exprs[counter].range else { return None };
        if (last - first + 1).saturating_mul(values.len() as i128) > (4 * SAMPLES).into() {
            return None;
        }
        let cases = values.iter().flat_map(|&value| (first..=last).map(move |at| (value, at)));
        let fixed = cases.map(|(value, at)| {
            let at = exprs.int(exprs[counter].ty, at);
            exprs.substitute(value, &[(counter, at)])
        });
        values = fixed.collect();
    }
    values.into_iter().map(|value| exprs.as_int(value)).max()?
}

fn entries(exprs: &mut Exprs, call: &Facts, block: Vec<Stmt>) -> Vec<Entry> {
    let mut all = Vec::new();
    for mut stmt in block {
        match stmt {
            Stmt::Note(note) => all.push(Entry::Note(*note)),
            Stmt::For(Loop { var, end, kind, body, .. }) => {
                let (name, end) = (exprs[var].name.clone(), call.apply(exprs, end));
                all.push(Entry::Loop { name, extent: most(exprs, end), kind, body: entries(exprs, call, body) });
            }
            _ => {
                all.extend(stmt.blocks_mut().into_iter().flat_map(|inner| entries(exprs, call, std::mem::take(inner))))
            }
        }
    }
    all
}

pub(super) fn note(stage: Option<StageId>, name: &str, fact: Fact) -> Stmt {
    Stmt::Note(Box::new(Note { stage, name: name.into(), fact }))
}

impl Builder<'_> {
    /// The start of a definition that works on `region`.
    pub(super) fn describe_definition(&mut self, id: DefinitionId, region: &Region) -> Stmt {
        let fact = if id.index == 0 { Fact::Compute(self.repetition(id.stage, region)) } else { Fact::Update };
        note(Some(id.stage), &self.program.stage(id.stage).name, fact)
    }

    /// What a definition does at one point, or the inline reduction within it that fills `accumulator`.
    pub(super) fn describe_store(&self, id: DefinitionId, accumulator: Option<VarId>) -> Option<Stmt> {
        self.needed.as_ref()?;
        if let Some(var) = accumulator {
            return Some(note(Some(id.stage), &self.exprs[var].name, Fact::Accumulate));
        }
        let operator =
            self.program.update_at(id).filter(|_| self.definition(id).operator.is_some()).and_then(|it| it.operator);
        let operator = operator.map(|operator| match operator {
            Operator::Each(op) => op.infix().map_or_else(|| format!("{op:?}").to_lowercase(), String::from),
            Operator::Combiner(combiner) => self.program.combiner(combiner).name.clone(),
        });
        let is_atomic = self.plan.nest(id).is_atomic();
        let mut copies: Vec<_> = self.definitions[&id.stage].copies[id.index].iter().collect();
        copies.retain(|&(&stage, _)| !matches!(self.program.stage(stage).kind, StageKind::Reduction));
        copies.sort_unstable_by(|a, b| b.cmp(a));
        let inlined = copies.into_iter().map(|(&stage, &count)| (count, self.program.stage(stage).name.clone()));
        let fact = Fact::Point { operator, is_atomic, inlined: inlined.collect() };
        Some(note(Some(id.stage), &self.program.stage(id.stage).name, fact))
    }

    pub(super) fn describe_storage(
        &mut self,
        id: StageId,
        layout: &Layout,
        element: Scalar,
        rooms: &[Room],
    ) -> Option<Stmt> {
        self.needed.as_ref()?;
        let mut extents = vec![None; rooms.len()];
        for &Room { dimension, extent, padding, .. } in rooms {
            let multiple = i128::from(padding.unwrap_or(1));
            extents[dimension] = most(self.exprs, extent).map(|most| (most + multiple - 1) / multiple * multiple);
        }
        let folded = layout.folds.iter().map(|fold| (fold.0, self.program.dimension(Source::Stage(id, 0), fold.0)));
        let (stage, folded) = (self.plan.stage(id), folded.collect());
        let footprint = Footprint { element, extents, folded, is_hoisted: stage.allocation_site != stage.store_site };
        Some(note(Some(id), &self.exprs[layout.buffer].name, Fact::Storage(footprint)))
    }

    /// Of a stage that is computed here over `region`.
    fn repetition(&mut self, id: StageId, region: &Region) -> Option<Repetition> {
        let needed = self.needed.as_ref()?[&id].clone();
        let reached = self.exprs.all(self.path.clone());
        let [needed, computed] = [&needed, region].map(|region| volume(self.exprs, region));
        let computed = self.exprs.select(reached, computed, 0.0);
        let mut in_this_call = |id| self.call.apply(self.exprs, id);
        let loops: Vec<_> = self.open.iter().filter_map(|open| Some((open.counter?, in_this_call(open.end)))).collect();
        let computed = in_this_call(computed);
        let (points, is_estimate) = total(self.exprs, &loops, &mut Vec::new(), computed, SAMPLES)?;
        let factor = Some(points / self.exprs.as_float(needed)?).filter(|factor| factor.is_finite())?;
        Some(Repetition { factor, is_estimate })
    }
}

fn volume(exprs: &mut Exprs, region: &Region) -> ExprId {
    let all = region.dims.iter().fold(exprs.float(Scalar::F64, 1.0), |volume, dim| {
        let extent = dim.extent(exprs);
        let extent = exprs.cast(Scalar::F64, extent);
        exprs.binary(Op::Mul, volume, extent)
    });
    exprs.select(region.used, all, 0.0)
}

/// The sum of `term` over `loops`. The ends of a loop are counted, and `samples` points estimate the rest.
/// Also says whether the sum is rough, as it is if those points differ.
fn total(
    exprs: &mut Exprs,
    loops: &[(VarId, ExprId)],
    fixed: &mut Vec<(VarId, ExprId)>,
    term: ExprId,
    samples: i64,
) -> Option<(f64, bool)> {
    let Some((&(counter, end), inner)) = loops.split_first() else {
        let value = exprs.substitute(term, fixed);
        return Some((exprs.as_float(value)?, false));
    };
    let end = exprs.substitute(end, fixed);
    let end = exprs.as_idx(end)?;
    let here = ((samples as f64).powf(1.0 / loops.len() as f64) as i64).max(3);
    let points: Vec<(i64, f64)> = match () {
        () if samples < 3 && end > 0 => vec![(end / 2, end as f64)],
        () if end <= here => (0..end).map(|at| (at, 1.0)).collect(),
        () => {
            let (middle, parts) = (end - 2, here - 2);
            let spread =
                (0..parts).map(|part| (1 + middle * (2 * part + 1) / (2 * parts), middle as f64 / parts as f64));
            spread.chain([(0, 1.0), (end - 1, 1.0)]).collect()
        }
    };
    let each = samples / points.len().max(1) as i64;
    let (mut sum, mut is_rough, mut sample) = (0.0, samples < 3 && end > 1, None);
    for (at, weight) in points {
        fixed.push((counter, exprs.idx(at)));
        let (part, is_part_rough) = total(exprs, inner, fixed, term, each)?;
        fixed.pop();
        sum += weight * part;
        is_rough |= is_part_rough || (weight > 1.0 && *sample.get_or_insert(part) != part);
    }
    Some((sum, is_rough))
}
