//! Finds the stored values that bounds inference can see into, as it would if they were inlined.
//!
//! With `i(x) = x / 4` stored, a tile of `f(i(x))` still needs only a quarter of a tile of `f`. The clamps of
//! `value_bounds` cannot say so, since they hold for all of `i`. So the bounds of such a read are those of the
//! definition, over the box that is read. No code comes of it.

use super::Inliner;
use crate::ir::{ExprId, Exprs, Map, Op, Range, Set, Source, Type, recurse};

/// How many operations bounds inference goes through for one read. A chain of stencils would multiply them.
const MAX_SIZE: usize = 400;

/// What bounds a stored value.
pub struct Trace {
    /// In the coordinates of the stage.
    pub value: ExprId,
    /// The reads in `value` to see into in turn, innermost first.
    pub reads: Vec<ExprId>,
}

#[derive(Clone, Copy)]
enum Found {
    Nothing,
    /// A float with this range at every point.
    Within(Range),
    /// Its bounds depend on the point, by way of so many operations.
    Moving(usize),
}

impl Inliner<'_> {
    pub(super) fn trace_indices(&mut self) {
        let mut found = Map::default();
        for source in self.indices.clone() {
            self.trace(source, &mut found);
        }
    }

    fn trace(&mut self, source: Source, found: &mut Map<Source, Found>) -> Found {
        if !found.contains_key(&source) {
            let kind = recurse(|| self.find_trace(source, found)).map_or(Found::Nothing, |(kind, trace)| {
                let stage = source.stage().and_then(|id| self.stages.get_mut(&id)).expect("it has a definition");
                stage.traces.insert(source.value(), trace);
                kind
            });
            found.insert(source, kind);
        }
        found[&source]
    }

    fn find_trace(&mut self, source: Source, found: &mut Map<Source, Found>) -> Option<(Found, Trace)> {
        let (definition, value) = self.plain_value(source)?;
        let point = definition.point.clone();
        let nodes = self.exprs.reachable(&[value]);
        // A GPU may round a float otherwise than the code that works out the bounds.
        if nodes.iter().any(|&id| self.exprs.scalar(id).is_float()) && self.plan.has_kernels() {
            return None;
        }
        let (mut moving, mut stand_ins) = (Set::from_iter(point.iter().copied()), Map::default());
        let (mut reads, mut size) = (Vec::new(), nodes.len());
        for &id in &nodes {
            let (op, args) = (self.exprs.op(id), self.exprs.args(id));
            let kind = if let Op::Call(inner) = op { self.trace(inner, found) } else { Found::Nothing };
            match kind {
                Found::Moving(more) if size + more <= MAX_SIZE => {
                    size += more;
                    reads.push(id);
                    moving.insert(id);
                }
                Found::Within(range) => {
                    let var = self.exprs.new_var_in("", self.exprs.ty(id), range);
                    stand_ins.insert(id, self.exprs.var(var));
                    reads.push(id);
                }
                _ if op.reads_memory() || self.exprs.ty(id) == Type::BOOL => {}
                _ => moving.extend(args.iter().any(|arg| moving.contains(arg)).then_some(id)),
            }
        }
        // `value_bounds` has clamped an integer that depends on the arguments alone.
        let is_fixed_float = self.exprs.scalar(value).is_float() && !self.exprs.reads_memory(value);
        if (moving.contains(&value) || is_fixed_float) && size <= MAX_SIZE {
            return Some((Found::Moving(size), Trace { value, reads }));
        }
        let exprs = &mut *self.exprs;
        let value = exprs.transform(value, &mut stand_ins, Exprs::reads_memory, Exprs::rebuild);
        let range @ Range::Float(lo, hi) = exprs.range(value) else { return None };
        let any = exprs.intern(Op::Call(source), exprs.ty(value), &point);
        Some((Found::Within(range), Trace { value: exprs.clamp(any, lo, hi), reads: Vec::new() }))
    }
}
