//! Stores that combine a value with the old one while other threads do so too.

use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, Value};

use super::address::ACCESS;
use super::function::{Translator, machine_type};
use crate::ir::{ExprId, Op, StoreMode};

impl Translator<'_, '_> {
    pub fn store_atomically(&mut self, mode: StoreMode, buffer: Value, index: ExprId, value: ExprId) {
        let scalar = self.exprs.scalar(value);
        let (value, address) = (self.value(value), self.element_address(buffer, index, scalar));
        let op = match mode {
            StoreMode::Swap { expected, found } => {
                let expected = self.value(expected);
                return self.vars.extend([(found, self.at.ins().atomic_cas(ACCESS, address, expected, value))]);
            }
            StoreMode::Atomic(Op::Add) => AtomicRmwOp::Add,
            StoreMode::Atomic(Op::And) => AtomicRmwOp::And,
            StoreMode::Atomic(Op::Or) => AtomicRmwOp::Or,
            StoreMode::Atomic(Op::Xor) => AtomicRmwOp::Xor,
            _ => unreachable!("{mode:?} is not legal"),
        };
        self.at.ins().atomic_rmw(machine_type(scalar), ACCESS, op, address, value);
    }
}
