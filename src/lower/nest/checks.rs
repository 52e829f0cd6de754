//! The checks that run before anything is written. Once they pass, every access is in bounds.

use tintype_runtime::abi::TIN_ERROR_BOUNDS;

use super::entry::Passed;
use super::{Builder, Needs, Region};
use crate::ir::{
    Block, ExprId, Exprs, Failure, Interval, MAX_COORDINATE, Op, Scalar, Source, StageId, Stmt, Type, brief,
    dimension_name,
};

/// `Idx` values below this leave room for the arithmetic of bounds and addresses.
const MAX_MAGNITUDE: i128 = 1 << 61;

/// Text with values that are known only at run time.
pub struct Message {
    format: String,
    values: Vec<ExprId>,
}

impl Message {
    pub fn new(text: impl AsRef<str>) -> Message {
        Message { format: String::new(), values: Vec::new() }.text(text)
    }

    pub fn text(mut self, text: impl AsRef<str>) -> Message {
        self.format += &text.as_ref().replace('%', "%%");
        self
    }

    pub fn interval(mut self, interval: Interval) -> Message {
        self.format += "%d to %d";
        self.values.extend([interval.lo, interval.hi]);
        self
    }
}

impl Builder<'_> {
    /// Fails with `message` where `used` holds and `condition` does not.
    pub(super) fn require(&mut self, used: ExprId, condition: ExprId, code: i32, message: Message, out: &mut Block) {
        let unused = self.exprs.not(used);
        let condition = self.exprs.or(unused, condition);
        if self.exprs.as_bool(condition) != Some(true) {
            out.push(Stmt::Assert {
                condition,
                error: Failure { code, message: message.format, values: message.values },
            });
        }
    }

    fn name_stage(&self, id: StageId) -> String {
        let stage = self.program.stage(id);
        format!("`{}` of `{}` ({})", stage.name, self.signature.name, brief(stage.location))
    }

    pub(super) fn check_inputs(&mut self, passed: &[Passed], needs: &Needs, out: &mut Block) {
        for buffer in passed {
            if let Source::Input(id) = buffer.source
                && let Some(required) = needs.of_input(id)
            {
                let remedy =
                    "pass a larger buffer, ask for less output, or use a boundary condition such as `repeat_edge`";
                self.check_covers(&buffer.what, &buffer.layout.dims, &required, remedy, out);
            }
        }
    }

    fn check_covers(&mut self, what: &str, held: &[Interval], required: &Region, remedy: &str, out: &mut Block) {
        for (d, (&held, &needed)) in held.iter().zip(&required.dims).enumerate() {
            let message = Message::new(format!("{what} is too small: it covers {} from ", dimension_name(d)));
            let message =
                message.interval(held).text(", but is read from ").interval(needed).text(format!("; {remedy}"));
            let covers = held.contains(&mut self.exprs, needed);
            self.require(required.used, covers, TIN_ERROR_BOUNDS, message, out);
        }
    }

    /// The region computed of an output, which is its buffer's.
    pub(super) fn check_output(
        &mut self,
        id: StageId,
        buffer: &Region,
        required: Option<Region>,
        out: &mut Block,
    ) -> Region {
        let what = format!("output {}", self.name_stage(id));
        let mut computed = self.computed_region(id, buffer.clone());
        for (d, bound) in self.definitions[&id].bounds.iter().enumerate() {
            let Some(bound) = bound else { continue };
            let (held, fixed) = (buffer.dims[d], computed.dims[d]);
            let message = Message::new(format!("{what} covers {} from ", dimension_name(d))).interval(held);
            let message =
                message.text(format!(", but `bound` ({}) fixes it from ", brief(bound.location))).interval(fixed);
            let same = [self.exprs.eq(held.lo, fixed.lo), self.exprs.eq(held.hi, fixed.hi)];
            let same = self.exprs.all(same);
            self.require(buffer.used, same, TIN_ERROR_BOUNDS, message.text("; pass a buffer of that shape"), out);
        }
        if let Some(required) = required {
            self.check_covers(
                &what,
                &buffer.dims,
                &required,
                "pass a larger buffer, or output a copy of the stage",
                out,
            );
            // If another output reads this one, it is not empty.
            computed.used = self.exprs.or(computed.used, required.used);
        }
        computed
    }

    /// The region computed of a stage that is not an output.
    pub(super) fn check_stage(&mut self, id: StageId, required: Region, out: &mut Block) -> Region {
        let what = format!("stage {}", self.name_stage(id));
        let mut computed = self.computed_region(id, required.clone());
        if self.definitions[&id].bounds.iter().any(Option::is_some) {
            self.check_covers(&format!("the `bound` of {what}"), &computed.dims, &required, "widen or remove it", out);
        }
        let limits = Interval { lo: self.exprs.idx(-MAX_COORDINATE), hi: self.exprs.idx(MAX_COORDINATE) };
        for (d, dim) in computed.dims.iter_mut().enumerate() {
            let message = Message::new(format!("{what} is needed over {} from ", dimension_name(d))).interval(*dim);
            let message =
                message.text(", but coordinates must lie within ±2^30; `clamp` them, or move the buffers' origins");
            let in_range = limits.contains(&mut self.exprs, *dim);
            self.require(required.used, in_range, TIN_ERROR_BOUNDS, message, out);
            let name = format!("{}.{}", self.program.stage(id).name, dimension_name(d));
            dim.lo = named(&mut self.exprs, format!("{name}.min"), dim.lo, required.used, out);
            dim.hi = named(&mut self.exprs, format!("{name}.max"), dim.hi, required.used, out);
        }
        computed
    }

    /// Checks each `Idx` operation that is not small enough for all arguments, operands first.
    pub(super) fn check_overflow(&mut self, id: StageId, region: &Region, out: &mut Block) {
        let mut intervals = self.intervals_over(id, region);
        for node in self.exprs.reachable(&self.definitions[&id].values) {
            let op = self.exprs.op(node);
            if self.exprs.ty(node) != Type::IDX || !matches!(op, Op::Add | Op::Sub | Op::Mul) {
                continue;
            }
            let (lo, hi) = self.exprs.range(node).ints();
            if hi.max(-lo) < MAX_MAGNITUDE {
                continue;
            }
            let sizes = self.exprs.args(node).into_iter().map(|arg| {
                let Interval { lo, hi } = intervals.of(&mut self.exprs, arg);
                let [lo, hi] = [lo, hi].map(|end| self.exprs.cast(Scalar::F64, end));
                let negated = self.exprs.unary(Op::Neg, lo);
                self.exprs.max(hi, negated)
            });
            let sizes: Vec<ExprId> = sizes.collect();
            let size = self.exprs.binary(if op == Op::Mul { op } else { Op::Add }, sizes[0], sizes[1]);
            let fits = self.exprs.lt(size, MAX_MAGNITUDE as f64);
            let what = self.name_stage(id);
            let message = Message::new(format!(
                "`Idx` arithmetic in stage {what} could overflow; cast to a sized integer, which wraps"
            ));
            self.require(region.used, fits, TIN_ERROR_BOUNDS, message, out);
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
