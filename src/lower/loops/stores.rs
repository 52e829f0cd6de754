//! Turns the store of one lane into stores for all of them.
//!
//! ```text
//! out[x + l] = v           out[x; 4] = v
//! out[3 * l] = v           out[ramp(0, 3)] = v, which is left to `interleave`
//! sum[0] += v              sum[0] add= v, which is left to `reductions`
//! bins[in[l]] += v         bins[in[0]] += v[0]; bins[in[1]] += v[1]; ..
//! ```

use super::widen::{Address, Widener};
use crate::ir::{Block, ExprId, Exprs, Memory, Op, Scalar, Stmt, StoreMode, Type, VarId};

/// A `Stmt::Store` in terms of the lane's number.
#[derive(Clone, Copy)]
pub struct Store {
    pub buffer: VarId,
    pub index: ExprId,
    pub value: ExprId,
    pub mode: StoreMode,
}

impl Store {
    /// The same effect without `Combine`, provided that no two lanes share an element.
    pub fn spelled_out(self, exprs: &mut Exprs) -> Store {
        let StoreMode::Combine(op) = self.mode else { return self };
        let old = exprs.load(exprs.ty(self.value), self.buffer, self.index);
        Store { value: exprs.binary(op, self.value, old), mode: StoreMode::Assign, ..self }
    }

    pub fn stmt(self) -> Stmt {
        Stmt::Store { buffer: self.buffer, index: self.index, value: self.value, mode: self.mode }
    }

    /// Appends the stores of all lanes. Returns false if an update had to take them one at a time.
    pub(super) fn widen(mut self, exprs: &mut Exprs, widener: &mut Widener, out: &mut Block) -> bool {
        let address = widener.address(exprs, self.index);
        let stride = address.constant_stride(exprs);
        match (self.mode, stride) {
            (StoreMode::Combine(_) | StoreMode::Atomic(_), Some(0)) => {
                let (index, value) = (widener.in_lane(exprs, self.index, 0), widener.vector(exprs, self.value));
                out.push(Store { index, value, ..self }.stmt());
                return true;
            }
            (StoreMode::Combine(_), Some(_)) => return self.spelled_out(exprs).widen(exprs, widener, out),
            (StoreMode::Exclusive, _) => {
                for lane in 0..widener.lanes {
                    let [index, value] = [self.index, self.value].map(|id| widener.in_lane(exprs, id, lane));
                    out.push(Store { index, value, ..self }.stmt());
                }
                return false;
            }
            _ => {}
        }
        let mut value = widener.vector(exprs, self.value);
        if let StoreMode::Scan(op, before) = self.mode {
            let mode = StoreMode::Scan(op, widener.in_lane(exprs, before, 0));
            (value, self.mode) = (kept(exprs, value, mode, out), StoreMode::Assign);
        }
        let is_plain = matches!(self.mode, StoreMode::Assign | StoreMode::Stream);
        if let (true, Address::Dense(index)) = (is_plain, address) {
            out.push(Store { index, value, ..self }.stmt());
            return true;
        }
        if exprs.uses(value, self.buffer) {
            value = kept(exprs, value, StoreMode::Assign, out);
        }
        let lanes = exprs.ty(value).lanes;
        if let (true, Some(stride @ 2..)) = (is_plain, stride) {
            let line = [widener.in_lane(exprs, self.index, 0), exprs.idx(stride)];
            out.push(Store { index: exprs.build(Op::Ramp, Scalar::Idx.lanes(lanes), &line), value, ..self }.stmt());
            return true;
        }
        for lane in 0..lanes {
            let index = widener.in_lane(exprs, self.index, lane);
            out.push(Store { index, value: exprs.extract(value, lane), ..self }.stmt());
        }
        is_plain
    }
}

/// `value` as it is now, whatever is stored later.
fn kept(exprs: &mut Exprs, value: ExprId, mode: StoreMode, out: &mut Block) -> ExprId {
    let (ty, buffer, zero) = (exprs.ty(value), exprs.new_var("", Type::PTR), exprs.idx(0));
    let count = exprs.idx(ty.lanes.into());
    out.push(Stmt::Allocate { buffer, element: ty.scalar, count, memory: Memory::Register });
    out.push(Stmt::Store { buffer, index: zero, value, mode });
    exprs.load(ty, buffer, zero)
}

/// Combines the lanes of a vector, half with half.
pub fn across_lanes(exprs: &mut Exprs, op: Op, mut values: ExprId) -> ExprId {
    if op == Op::Or && exprs.scalar(values) == Scalar::Bool && exprs.ty(values).is_vector() {
        return match exprs.op(values) {
            Op::Broadcast => exprs[values].args[0],
            _ => exprs.intern(Op::AnyLane { is_rare: false }, Type::BOOL, &[values]),
        };
    }
    while exprs.ty(values).is_vector() {
        let half = exprs.ty(values).with_lanes(exprs.ty(values).lanes / 2);
        let [low, high] = [0, half.lanes].map(|start| exprs.slice(values, start, half.lanes));
        values = exprs.binary(op, low, high);
    }
    values
}
