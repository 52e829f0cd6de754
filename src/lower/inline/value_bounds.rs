//! Keeps what is known of a stage's values when it is stored, so that placing it widens no region that it indexes.
//!
//! When a stage is used as a coordinate, as in `curve(level(x))`, bounds inference sees the clamps inside `level` only
//! if it is inlined. Stored, it is a load that could hold any value of its type, and a valid pipeline would be refused
//! because of its schedule. So the bounds of its definition are found by interval analysis, and each such load is
//! clamped to them, which changes no value.

use super::{Definition, Inliner};
use crate::ir::{
    Args, ExprId, Exprs, Interval, Intervals, MAX_COORDINATE, Map, Op, Scalar, Source, StageKind, Type, recurse,
};

impl Inliner<'_> {
    /// A coordinate in which stored values are as bounded as they would be if they were inlined.
    pub(super) fn with_bounded_reads(&mut self, coordinate: ExprId) -> ExprId {
        if !self.exprs.reads_memory(coordinate) {
            return coordinate;
        }
        let reads = self.exprs.reads_in(&[coordinate]).into_iter();
        let mut done: Map<ExprId, ExprId> = reads.map(|read| (read, self.bounded(read))).collect();
        self.exprs.transform(coordinate, &mut done, Exprs::reads_memory, Exprs::rebuild)
    }

    /// `read`, clamped to bounds that its value is known to keep.
    pub(super) fn bounded(&mut self, read: ExprId) -> ExprId {
        if let Op::Call(source) = self.exprs.op(read) {
            self.indices.insert(source);
        }
        let Some(Interval { lo, hi }) = self.bounds_of(read) else { return read };
        let scalar = self.exprs.scalar(read);
        let [lo, hi] = [lo, hi].map(|end| {
            let end = if scalar == Scalar::Idx { end } else { unchecked(self.exprs, end) };
            self.exprs.cast(scalar, end)
        });
        self.exprs.clamp(read, lo, hi)
    }

    fn bounds_of(&mut self, read: ExprId) -> Option<Interval> {
        let Op::Call(source) = self.exprs.op(read) else { return None };
        if !self.value_bounds.contains_key(&source) {
            let bounds = recurse(|| self.find_bounds(source));
            self.value_bounds.insert(source, bounds);
        }
        self.value_bounds[&source]
    }

    /// The one definition of a stored stage that has no updates, and this value of it.
    pub(super) fn plain_value(&self, source: Source) -> Option<(&Definition, ExprId)> {
        let id = source.stage().filter(|&id| matches!(self.program.stage(id).kind, StageKind::Plain))?;
        let [definition] = &self.stages.get(&id)?.definitions[..] else { return None };
        Some((definition, definition.values[usize::from(source.value())]))
    }

    fn find_bounds(&mut self, source: Source) -> Option<Interval> {
        let (stage, (definition, value)) = (self.program.stage(source.stage()?), self.plain_value(source)?);
        if !self.exprs.scalar(value).is_integer() || self.exprs.scalar(value) == Scalar::U64 {
            return None;
        }
        // The stage might then never be computed, and so never be checked.
        if definition.roots().into_iter().any(|root| self.exprs.may_overflow(root)) {
            return None;
        }
        let anywhere = Interval { lo: self.exprs.idx(-MAX_COORDINATE), hi: self.exprs.idx(MAX_COORDINATE) };
        let mut scope = Vec::from_iter(stage.coords.iter().map(|&var| (var, anywhere)));
        // A variable stands for each stored value that it reads in turn.
        let mut stand_ins = Map::default();
        for read in self.exprs.reads_in(&[value]) {
            let Some(bounds) = self.bounds_of(read) else { continue };
            let range = self.exprs.range(bounds.lo).hull(self.exprs.range(bounds.hi));
            if range.is_small() {
                let var = self.exprs.new_var_in("", Type::IDX, range);
                let stand_in = self.exprs.var(var);
                stand_ins.insert(read, self.exprs.cast(self.exprs.scalar(read), stand_in));
                scope.push((var, bounds));
            }
        }
        let exprs = &mut *self.exprs;
        let value = exprs.transform(value, &mut stand_ins, Exprs::reads_memory, Exprs::rebuild);
        // The value may itself be a read.
        let nodes = [vec![value], exprs.postorder(&[value], |id| !exprs.op(id).reads_memory())].concat();
        let cannot_overflow = nodes.into_iter().all(|id| exprs.scalar(id) != Scalar::Idx || exprs.range(id).is_small());
        cannot_overflow.then(|| Intervals::new(exprs, scope).of(exprs, value))
    }
}

/// A bound on a product of two `i32` fits 64 bits, but may pass the limit of `Idx`. In `i64`, no entry check refuses a call for that.
fn unchecked(exprs: &mut Exprs, bound: ExprId) -> ExprId {
    let mut done = Map::default();
    for id in exprs.reachable(&[bound]) {
        if exprs.may_overflow(id) || exprs[id].args.iter().any(|arg| done.contains_key(arg)) {
            let args = exprs.args(id);
            let in_i64 = |arg: ExprId| match done.get(&arg) {
                Some(&wide) => wide,
                None if exprs.ty(arg) == Type::IDX => exprs.cast(Scalar::I64, arg),
                None => arg,
            };
            let args: Args = args.into_iter().map(in_i64).collect();
            let ty = if exprs.ty(id) == Type::IDX { Scalar::I64.into() } else { exprs.ty(id) };
            done.insert(id, exprs.build(exprs.op(id), ty, &args));
        }
    }
    *done.get(&bound).unwrap_or(&bound)
}
