//! Stores that combine a value with the old one while other threads do so too.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, Value};

use super::address::ACCESS;
use super::function::{Translator, machine_type};
use crate::ir::{ExprId, Op, Scalar};

fn native(op: Op, scalar: Scalar) -> Option<AtomicRmwOp> {
    Some(match (op, scalar.is_signed()) {
        _ if scalar.is_float() => return None,
        (Op::Add, _) => AtomicRmwOp::Add,
        (Op::And, _) => AtomicRmwOp::And,
        (Op::Or, _) => AtomicRmwOp::Or,
        (Op::Xor, _) => AtomicRmwOp::Xor,
        (Op::Min, true) => AtomicRmwOp::Smin,
        (Op::Min, false) => AtomicRmwOp::Umin,
        (Op::Max, true) => AtomicRmwOp::Smax,
        (Op::Max, false) => AtomicRmwOp::Umax,
        _ => return None,
    })
}

impl Translator<'_, '_> {
    pub fn store_atomically(&mut self, op: Op, buffer: Value, index: ExprId, value: ExprId) {
        let scalar = self.exprs.scalar(value);
        let (value, address) = (self.value(value), self.element_address(buffer, index, scalar));
        let word = machine_type(scalar.unsigned());
        if let Some(op) = native(op, scalar) {
            self.at.ins().atomic_rmw(word, ACCESS, op, address, value);
            return;
        }
        // Bits are compared, and not floats, so that a NaN ends the loop too.
        let (attempt, after) = (self.at.func.dfg.make_block(), self.at.func.dfg.make_block());
        let first = self.at.ins().atomic_load(word, ACCESS, address);
        self.at.ins().jump(attempt, &[first.into()]);
        let expected = self.at.func.dfg.append_block_param(attempt, word);
        self.begin(attempt);
        let wanted = if scalar.is_float() {
            let old = self.bitcast(expected, scalar.unsigned().into(), scalar.into());
            let new = self.float_binary(op, value, old);
            self.bitcast(new, scalar.into(), scalar.unsigned().into())
        } else {
            self.integer_binary(op, scalar.into(), value, expected)
        };
        let found = self.at.ins().atomic_cas(ACCESS, address, expected, wanted);
        let is_done = self.at.ins().icmp(IntCC::Equal, found, expected);
        self.at.ins().brif(is_done, after, &[], attempt, &[found.into()]);
        self.begin(after);
    }
}
