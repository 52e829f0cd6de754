//! Stores that combine a value with the old one while other threads do so too. Elements have 32 or 64 bits.

use super::memory::Element;
use super::values::{Class, Value, held_type};
use super::{Writer, emit};
use crate::ir::{Op, Scalar, StoreMode};

fn opcode(op: Op, scalar: Scalar) -> String {
    match op {
        Op::Add if scalar.is_float() => format!("add.{}", held_type(scalar)),
        Op::Add => format!("add.{}", held_type(scalar.unsigned())),
        Op::Min => format!("min.{}", held_type(scalar)),
        Op::Max => format!("max.{}", held_type(scalar)),
        Op::And => format!("and.{}", Class::of(scalar)),
        Op::Or => format!("or.{}", Class::of(scalar)),
        Op::Xor => format!("xor.{}", Class::of(scalar)),
        _ => unreachable!("an atomic {op:?} is not legal"),
    }
}

impl Writer<'_> {
    pub fn store_atomically(&mut self, mode: StoreMode, element: &Element, value: Value) {
        let (space, &Element { scalar, ref address, .. }) = (element.place.space(), element);
        let (var, opcode, operands) = match mode {
            StoreMode::Atomic(op) => return emit!(self, "red.{space}.{} {address}, {value}", opcode(op, scalar)),
            StoreMode::Claim(var) => (var, opcode(Op::Add, scalar), value.to_string()),
            StoreMode::Swap { expected, found } => {
                (found, format!("cas.{}", Class::of(scalar)), format!("{}, {value}", self.value(expected)))
            }
            _ => unreachable!("{mode:?} is not legal"),
        };
        let found = self.register(scalar);
        emit!(self, "atom.{space}.{opcode} {found}, {address}, {operands}");
        self.vars.insert(var, found);
    }
}
