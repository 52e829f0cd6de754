//! Bounds queries: what a call would need of its inputs, worked out without running it.

use std::ops::Range;

use super::entry::has_points;
use super::{Builder, Parts, Region};
use crate::ir::{
    Block, Diagnosed, Diagnostic, ExprId, Exprs, Field, Input, InputId, Interval, Location, Map, Program, Scalar,
    Signature, Source, StageId, Step, VarId, unless_mistaken,
};
use crate::lower::inline::Facts;
use crate::lower::variants;

/// What is known of a call.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Canonical bits for parameters and inputs' shapes.
    pub arguments: Vec<(VarId, u64)>,
    /// An output that is not here is empty.
    pub outputs: Map<StageId, Vec<Range<i64>>>,
}

impl Query {
    pub fn set_shape(&mut self, input: &Input, shape: &[Range<i64>]) {
        for ((&min, &extent), range) in input.mins.iter().zip(&input.extents).zip(shape) {
            self.arguments.extend([(min, range.start as u64), (extent, range.clone().count() as u64)]);
        }
    }

    fn shape_of(&self, program: &Program, id: StageId) -> Vec<Range<i64>> {
        self.outputs.get(&id).cloned().unwrap_or_else(|| vec![0..0; program.stage(id).coords.len()])
    }

    pub(super) fn dims_of(&self, program: &Program, exprs: &mut Exprs, id: StageId) -> Vec<Interval> {
        let dim =
            |range: Range<i64>| Interval { lo: exprs.idx(range.start), hi: exprs.idx(range.end.max(range.start) - 1) };
        self.shape_of(program, id).into_iter().map(dim).collect()
    }

    pub(super) fn facts(&self, program: &Program, exprs: &mut Exprs) -> Facts {
        let extents = program.fields.iter().filter_map(|(&(source, field), &var)| match field {
            Field::Extent(d) => {
                Some((var, self.shape_of(program, source.stage()?).into_iter().nth(d.into())?.count() as u64))
            }
            _ => None,
        });
        let mut facts = Facts::default();
        let is_given = |input: &Input| input.mins.iter().all(|min| self.arguments.iter().any(|each| each.0 == *min));
        facts.shapeless.extend((0..program.inputs.len()).map(InputId::new).filter(|&id| !is_given(program.input(id))));
        for (var, bits) in self.arguments.iter().copied().chain(extents) {
            facts.insert(exprs.var(var), exprs.constant(exprs[var].ty, bits));
        }
        facts
    }
}

/// The box that the call reads of `input`, or `None` if it reads nothing of it.
pub fn required_region(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    query: &Query,
    (input, location): (InputId, Location),
) -> Diagnosed<Option<Vec<Range<i64>>>> {
    let mut exprs = program.exprs.with_same_vars();
    let facts = query.facts(program, &mut exprs);
    let outputs = signature.outputs.iter().map(|&id| {
        let dims = query.dims_of(program, &mut exprs, id);
        let used = has_points(&mut exprs, &dims);
        (id, Region { dims, used: exprs.and(used, i64::from(query.outputs.contains_key(&id))) })
    });
    let outputs: Map<StageId, Region> = outputs.collect();

    // Where a specialization depends on something unknown, such as a stride, the answer serves either way.
    let (mut parts, mut all) = (Parts::default(), None::<Region>);
    let context = exprs.new_var("context", Scalar::Ptr);
    for variant in &variants::prepare(program, signature, steps, &mut exprs, &facts)? {
        let is_taken = exprs.as_bool(variant.condition);
        if is_taken != Some(false) {
            let mut builder = Builder::new(signature, variant, None, context, &mut exprs, &mut parts);
            let needed = builder.root_regions(&outputs, &mut Block::new()).1.of(Source::Input(input));
            all = all.into_iter().chain(needed).reduce(|a, b| a.hull(&mut exprs, &b));
        }
        if is_taken == Some(true) {
            break;
        }
    }
    let Some(region) = unless_mistaken(all, parts.mistakes)?.filter(|all| exprs.as_bool(all.used) != Some(false))
    else {
        return Ok(None);
    };
    let value = |id| known(&exprs, id, &program.input(input).name, location);
    value(region.used)?;
    region
        .dims
        .iter()
        .map(|dim| Ok(value(dim.lo)?..value(dim.hi)?.saturating_add(1)))
        .collect::<Result<_, _>>()
        .map(Some)
}

fn known(exprs: &Exprs, id: ExprId, input: &str, location: Location) -> Diagnosed<i64> {
    exprs.as_idx(id).ok_or_else(|| {
        let names: Vec<String> = exprs.vars_in(&[id]).iter().map(|&var| format!("`{}`", exprs[var].name)).collect();
        let cause = format!("what is needed of input `{input}` depends on {}", names.join(", "));
        vec![Diagnostic::new(
            location,
            cause,
            "give the query each parameter with `param`, and each input's shape with `shape`",
        )]
    })
}
