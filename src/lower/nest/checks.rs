//! The checks that run before anything is written. Once they pass, every access is in bounds.

use tintype_runtime::abi::TIN_ERROR_BOUNDS;

use super::accesses::domain_region;
use super::arguments::Passed;
use super::overflow::{check_fixed_overflow, check_overflow};
use super::{Builder, Needs, Region};
use crate::ir::loops::Nest;
use crate::ir::{
    Block, DefinitionId, ExprId, Exprs, InputId, Interval, MAX_COORDINATE, Message, Source, Span, StageId, Stmt, Type,
    brief,
};

/// Fails with `message` where `used` holds and `condition` does not.
pub fn require(exprs: &mut Exprs, used: ExprId, condition: ExprId, code: i32, message: Message, out: &mut Block) {
    let unused = exprs.not(used);
    let condition = exprs.or(unused, condition);
    if exprs.as_bool(condition) != Some(true) {
        out.push(Stmt::Assert { condition, code, message });
    }
}

impl Builder<'_> {
    pub(super) fn require(&mut self, used: ExprId, condition: ExprId, code: i32, message: Message, out: &mut Block) {
        require(self.exprs, used, condition, code, message, out);
    }

    fn name_stage(&self, id: StageId) -> String {
        let stage = self.program.stage(id);
        format!("`{}` of `{}` ({})", stage.name, self.signature.name, brief(stage.location))
    }

    pub(super) fn check_inputs(&mut self, passed: &[Passed], needs: &Needs, out: &mut Block) {
        for (index, input) in self.program.inputs.iter().enumerate() {
            let source = Source::Input(InputId::new(index));
            let Some(mut required) = needs.of(source) else { continue };
            if let Some(buffer) = passed.iter().find(|buffer| buffer.source == source) {
                let message =
                    Message::new(format!("{} is empty, but is read; pass a buffer with an element", buffer.what));
                let has_points = super::entry::has_points(self.exprs, &buffer.layout.dims);
                self.require(required.used, has_points, TIN_ERROR_BOUNDS, message, out);
                // Once it has a point, a boundary condition keeps reads inside.
                for (needed, held) in required.dims.iter_mut().zip(&buffer.layout.dims) {
                    let last = self.exprs.max(held.hi, held.lo);
                    if self.exprs.proves_at_most(held.lo, needed.lo, 0) && self.exprs.proves_at_most(needed.hi, last, 0)
                    {
                        *needed = *held;
                    }
                }
                let remedy =
                    "pass a larger buffer, ask for less output, or use a boundary condition such as `repeat_edge`";
                self.check_covers(source, &buffer.what, &buffer.layout.dims, &required, remedy, out);
            } else {
                let what = format!("{} ({})", self.program.describe_source(source), brief(input.location));
                let held = self.dims_of(InputId::new(index));
                self.check_covers(
                    source,
                    &what,
                    &held,
                    &required,
                    "`clamp` the coordinate, or use a boundary condition",
                    out,
                );
            }
        }
    }

    fn check_covers(
        &mut self,
        source: Source,
        what: &str,
        held: &[Interval],
        required: &Region,
        remedy: &str,
        out: &mut Block,
    ) {
        for (d, (&held, &needed)) in held.iter().zip(&required.dims).enumerate() {
            let dimension = self.program.dimension(source, d);
            let message = Message::new(format!("{what} is too small: it covers {dimension} from "));
            let message =
                message.interval(held).text(", but is read from ").interval(needed).text(format!("; {remedy}"));
            let covers = held.contains(self.exprs, needed);
            self.require(required.used, covers, TIN_ERROR_BOUNDS, message, out);
        }
    }

    /// The region asked of an output, which is its buffer's.
    pub(super) fn check_output(
        &mut self,
        id: StageId,
        buffer: &Region,
        required: Option<Region>,
        out: &mut Block,
    ) -> Region {
        let what = format!("output {}", self.name_stage(id));
        check_fixed_overflow(self.exprs, &what, &self.definitions[&id].fixed_arithmetic, buffer.used, out);
        let region = self.bounded(id, buffer.clone());
        let (domain, remedy) = (&self.definitions[&id].domain, "pass a smaller buffer, or output a copy of the stage");
        self.check_covers(Source::Stage(id, 0), &format!("the domain of {what}"), domain, buffer, remedy, out);
        for (d, dim) in self.plan.stage(id).dims.iter().enumerate() {
            let Some(bound) = dim.bound else { continue };
            let (held, fixed) = (buffer.dims[d], region.dims[d]);
            let dimension = self.program.dimension(Source::Stage(id, 0), d);
            let message = Message::new(format!("{what} covers {dimension} from ")).interval(held);
            let (method, remedy) = match dim.is_channels {
                true => {
                    ("interleaved", "; pass a buffer with that many channels as its last dimension, as `permute` makes")
                }
                false => ("bound", "; pass a buffer of that shape"),
            };
            let message =
                message.text(format!(", but `{method}` ({}) fixes it from ", brief(bound.location))).interval(fixed);
            let same = [self.exprs.eq(held.lo, fixed.lo), self.exprs.eq(held.hi, fixed.hi)];
            let same = self.exprs.all(same);
            self.require(buffer.used, same, TIN_ERROR_BOUNDS, message.text(remedy), out);
        }
        if let Some(required) = required {
            self.check_covers(
                Source::Stage(id, 0),
                &what,
                &buffer.dims,
                &required,
                "pass a larger buffer, or output a copy of the stage",
                out,
            );
        }
        region
    }

    /// The region asked of a stage that is not an output.
    pub(super) fn check_stage(&mut self, id: StageId, required: Region, out: &mut Block) -> Region {
        let what = format!("stage {}", self.name_stage(id));
        check_fixed_overflow(self.exprs, &what, &self.definitions[&id].fixed_arithmetic, required.used, out);
        let mut region = self.bounded(id, required.clone());
        if region != required {
            let (limit, remedy) = match self.program.repeated(id) {
                Some(_) => ("domain", "ask for less, or use a boundary condition"),
                None => ("`bound`", "widen or remove it"),
            };
            self.check_covers(
                Source::Stage(id, 0),
                &format!("the {limit} of {what}"),
                &region.dims,
                &required,
                remedy,
                out,
            );
        }
        for (d, dim) in region.dims.iter_mut().enumerate() {
            let dimension = self.program.dimension(Source::Stage(id, 0), d);
            self.check_limits(&format!("{what} is needed over {dimension}"), *dim, required.used, out);
            // Names would hide how little of a recursion is asked for.
            if self.program.recursion(id).is_some() {
                continue;
            }
            let name = format!("{}.{dimension}", self.program.stage(id).name);
            dim.lo = named(self.exprs, format!("{name}.min"), dim.lo, required.used, out);
            dim.hi = named(self.exprs, format!("{name}.max"), dim.hi, required.used, out);
        }
        region
    }

    fn check_limits(&mut self, what: &str, dim: Interval, used: ExprId, out: &mut Block) {
        let limits = Interval { lo: self.exprs.idx(-MAX_COORDINATE), hi: self.exprs.idx(MAX_COORDINATE) };
        let message = Message::new(format!("{what} from ")).interval(dim);
        let message =
            message.text(", but coordinates must lie within ±2^30; `clamp` them, or move the buffers' origins");
        let in_range = limits.contains(self.exprs, dim);
        self.require(used, in_range, TIN_ERROR_BOUNDS, message, out);
    }

    /// Checks what each definition works on, last first. `asked` has been checked.
    pub(super) fn check_definitions(&mut self, stage: StageId, asked: &Region, regions: &[Region], out: &mut Block) {
        if self.is_trial {
            return;
        }
        let mut checked = asked;
        for id in self.program.definitions_of(stage).rev() {
            let region = &regions[id.index];
            for d in (0..region.dims.len()).filter(|&d| region.dims[d] != checked.dims[d]) {
                self.check_growth(id, d, asked, region.dims[d], out);
            }
            checked = region;
            let definition = self.definition(id);
            self.check_domain(stage, &definition.spans, region.used, out);
            self.check_tails(&definition.spans, self.plan.nest(id), region.used, out);
            let variables = self.variables_over(id, region);
            for (evaluation, mut bounds) in self.evaluations(id, &variables) {
                self.check_domain(stage, &evaluation.spans, variables.used, out);
                if let Some((reduction, first)) = evaluation.reduction {
                    let nest = &self.plan.inline_reductions[&reduction];
                    self.check_tails(&evaluation.spans[first..], nest, variables.used, out);
                }
                let user = format!("stage {}", self.name_stage(stage));
                check_overflow(self.exprs, &user, &evaluation.roots, &mut bounds.intervals, bounds.used, out);
            }
        }
    }

    fn check_tails(&mut self, spans: &[Span], nest: &Nest, used: ExprId, out: &mut Block) {
        for (span, demand) in spans.iter().zip(&nest.demands) {
            let Some(demand) = demand else { continue };
            let (name, at, factor) = (&self.exprs[span.var].name, brief(demand.location), demand.multiple_of);
            let text = format!(
                "`Tail::RoundUp` ({at}) needs the extent of `{name}` to be a multiple of {factor}, but it runs from "
            );
            let whole = domain_region(self.exprs, &[*span], used);
            let remainder = self.exprs.rem(span.extent, factor);
            let message = Message::new(text).interval(whole.dims[0]).text("; use `Tail::Guard`");
            let divides = self.exprs.eq(remainder, 0);
            self.require(whole.used, divides, TIN_ERROR_BOUNDS, message, out);
        }
    }

    /// Checks a dimension that a tail, an alignment or a later update has made larger than was `asked`.
    fn check_growth(&mut self, id: DefinitionId, d: usize, asked: &Region, grown: Interval, out: &mut Block) {
        let (what, dimension) = (self.name_stage(id.stage), self.program.dimension(Source::Stage(id.stage, 0), d));
        if !self.signature.outputs.contains(&id.stage) {
            return self.check_limits(&format!("stage {what} is needed over {dimension}"), grown, asked.used, out);
        }
        let position = self.program.pure_dims(id).iter().position(|&each| each == d);
        let demand =
            position.and_then(|position| self.plan.nest(id).demands[self.definition(id).spans.len() + position]);
        let (reason, remedy) = match (demand, self.plan.stage(id.stage).dims[d].alignment) {
            (Some(demand), _) => {
                (format!("the `tail` ({}) makes it run", brief(demand.location)), ", or use `Tail::Guard`")
            }
            (_, Some(alignment)) => (format!("`align_bounds` ({}) makes it run", brief(alignment.location)), ""),
            _ if self.program.recursion(id.stage).is_some() => {
                ("its recursion reaches".into(), ", or output a copy of the stage")
            }
            _ => ("its updates reach".into(), ", or output a copy of the stage"),
        };
        let message = Message::new(format!("output {what} covers {dimension} from ")).interval(asked.dims[d]);
        let message = message.text(format!(", but {reason} from ")).interval(grown);
        let covers = asked.dims[d].contains(self.exprs, grown);
        self.require(
            asked.used,
            covers,
            TIN_ERROR_BOUNDS,
            message.text(format!("; pass a buffer that large{remedy}")),
            out,
        );
    }

    fn check_domain(&mut self, stage: StageId, spans: &[Span], used: ExprId, out: &mut Block) {
        for span in spans {
            let what = format!("in stage {}, `{}` runs", self.name_stage(stage), self.exprs[span.var].name);
            let whole = domain_region(self.exprs, &[*span], used);
            self.check_limits(&what, whole.dims[0], whole.used, out);
        }
    }
}

/// A checked bound, as a variable unless it is a plain sum. This keeps the bounds of a long chain of
/// stages shallow, and records that the value is a coordinate.
fn named(exprs: &mut Exprs, name: String, value: ExprId, used: ExprId, out: &mut Block) -> ExprId {
    let sum = exprs.linear(value);
    if sum.terms.iter().all(|&(atom, factor)| exprs.as_var(atom).is_some() && factor.unsigned_abs() == 1) {
        return value;
    }
    let (lo, hi) = exprs.range(value).ints();
    let limit = i128::from(MAX_COORDINATE);
    let (lo, hi) = (lo.clamp(-limit, limit), hi.clamp(-limit, limit));
    // A bound that already has a small range says more as it is.
    if hi - lo < 1 << 16 {
        return value;
    }
    let var = exprs.new_var_in(name, Type::IDX, crate::ir::Range::Int(lo, hi));
    out.push(Stmt::Let { var, value: exprs.select(used, value, lo as i64) });
    exprs.var(var)
}
