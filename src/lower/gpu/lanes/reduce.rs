//! Combines the lanes of an atomic update, so that each subgroup makes one atomic operation.
//!
//! Atomic updates of one element run one after another. Where the element does not depend on the lane, each lane
//! accumulates in a register instead. A butterfly of shuffles then combines those registers, and the subgroup's first
//! lane updates memory.
//!
//! ```text
//! gpu_lanes l: for r                  partial = 0; gpu_lanes l: for r: partial += in[r, l]
//!   atomic out[y] += in[r, l]         if 1 < width: partial += exchange(partial, 1); if 2 < width: ..
//!                                     if l % width == 0 && partial != 0: atomic out[y] += partial
//! ```

use super::{Lanes, Register, counters, depends_only_on_place, exchanged, replace_nests};
use crate::ir::{Block, ExprId, Op, Scalar, Stmt, StoreMode, VarId, visit_mut};
use crate::lower::gpu::bits_of;

use indexmap::IndexMap;

impl Lanes<'_> {
    pub(super) fn combine_updates(&mut self, body: &mut Block) {
        replace_nests(body, &mut |nest, out| {
            let Some(counters @ [Some(lane), ..]) = counters(&nest) else { return out.push(nest) };
            let (exprs, mut changed) = (&mut *self.exprs, [nest.clone()]);
            let mut partials: IndexMap<(VarId, ExprId, Op), Register> = IndexMap::new();
            visit_mut(&mut changed, &mut |stmt| {
                if let Stmt::Store { buffer, index, value, mode: StoreMode::Atomic(op) } = *stmt
                    && !exprs.uses(index, lane)
                    && depends_only_on_place(exprs, index, &nest)
                {
                    let partial = *partials.entry((buffer, index, op)).or_insert_with(|| {
                        let partial = Register::new(exprs, "partial", exprs.scalar(value), out);
                        let identity = exprs.identity(op, exprs.scalar(value));
                        out.push(partial.set(exprs, identity));
                        partial
                    });
                    let combined = exprs.binary(op, value, partial.value);
                    *stmt = partial.set(exprs, combined);
                }
            });
            out.extend(changed);
            for (update, partial) in partials {
                self.shortfalls.met(&self.exprs[lane]);
                out.push(self.combine_and_update(counters, update, partial));
            }
        });
    }

    fn combine_and_update(
        &mut self,
        counters: [Option<VarId>; 3],
        (buffer, index, op): (VarId, ExprId, Op),
        partial: Register,
    ) -> Stmt {
        let (width, lanes) = (self.width(), self.sizes[0]);
        self.in_all_threads(counters, |exprs, lane, renamed| {
            let mut body = Block::new();
            for step in 0..lanes.ilog2() {
                let (mask, mut then) = (exprs.int(Scalar::I32, 1 << step), Block::new());
                let other = exchanged(exprs, partial.value, mask, &mut then);
                let combined = exprs.binary(op, other, partial.value);
                then.push(partial.set(exprs, combined));
                body.push(Stmt::when(exprs.lt(mask, width), then));
            }
            let last = exprs.sub(width, 1);
            let within = exprs.and(lane, last);
            // A row of threads that had no work may have no point to update either.
            let identity = exprs.identity(op, exprs.scalar(partial.value));
            let [now, at_first] = [partial.value, identity].map(|value| bits_of(exprs, value));
            let tests = [exprs.eq(within, 0), exprs.binary(Op::Ne, now, at_first)];
            let index = exprs.substitute(index, renamed);
            let update = Stmt::Store { buffer, index, value: partial.value, mode: StoreMode::Atomic(op) };
            body.push(Stmt::when(exprs.all(tests), vec![update]));
            body
        })
    }
}
