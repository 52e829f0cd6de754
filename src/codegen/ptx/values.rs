//! Registers and constants.
//!
//! An integer of 8 or 16 bits lives in a 32-bit register, extended as its type says. The GPU has no narrower
//! arithmetic.

use std::fmt::{self, Display, Write};

use super::Writer;
use crate::ir::Scalar;

/// A kind of register. Integers and floats share them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Predicate,
    Single,
    Double,
}

#[derive(Clone, Copy)]
pub enum Value {
    Register(Class, u32),
    /// Canonical bits. Never a bool.
    Constant(Scalar, u64),
}

pub type Lanes = smallvec::SmallVec<[Value; 4]>;

impl Class {
    pub const ALL: [Class; 3] = [Class::Predicate, Class::Single, Class::Double];

    pub fn of(scalar: Scalar) -> Class {
        match scalar {
            Scalar::Bool => Class::Predicate,
            _ if scalar.bits() == 64 => Class::Double,
            _ => Class::Single,
        }
    }

    pub fn prefix(self) -> &'static str {
        ["%p", "%r", "%d"][self as usize]
    }
}

impl Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["pred", "b32", "b64"][*self as usize])
    }
}

impl Value {
    pub fn word(value: u32) -> Value {
        Value::Constant(Scalar::U32, value.into())
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Value::Register(class, number) => write!(f, "{}{number}", class.prefix()),
            Value::Constant(Scalar::F32, bits) => write!(f, "0f{bits:08X}"),
            Value::Constant(Scalar::F64, bits) => write!(f, "0d{bits:016X}"),
            Value::Constant(scalar, bits) if scalar.is_signed() && bits as i64 != i64::MIN => (bits as i64).fmt(f),
            Value::Constant(_, bits) => write!(f, "{bits:#X}"),
        }
    }
}

/// PTX's name for a type that is not a bool, as memory holds it.
pub fn stored_type(scalar: Scalar) -> String {
    type_name(scalar, scalar.bits())
}

/// The same, as a register holds it.
pub fn held_type(scalar: Scalar) -> String {
    type_name(scalar, scalar.bits().max(32))
}

fn type_name(scalar: Scalar, bits: u32) -> String {
    match () {
        () if scalar.is_float() => format!("f{bits}"),
        () if scalar.is_signed() => format!("s{bits}"),
        () => format!("u{bits}"),
    }
}

impl Writer<'_> {
    pub fn register(&mut self, scalar: Scalar) -> Value {
        let class = Class::of(scalar);
        let count = &mut self.registers[class as usize];
        *count += 1;
        Value::Register(class, *count - 1)
    }

    /// Writes an instruction whose result goes to a new register.
    pub fn compute(&mut self, opcode: impl Display, result: Scalar, operands: &[Value]) -> Value {
        let register = self.register(result);
        let mut text = format!("{opcode} {register}");
        operands.iter().for_each(|operand| _ = write!(text, ", {operand}"));
        self.instruction(format_args!("{text}"));
        register
    }

    pub fn copy(&mut self, value: Value, scalar: Scalar) -> Value {
        self.compute(format_args!("mov.{}", Class::of(scalar)), scalar, &[value])
    }

    pub fn constant(&mut self, scalar: Scalar, bits: u64) -> Value {
        match scalar {
            Scalar::Bool => self.copy(Value::word(bits as u32), scalar),
            _ => Value::Constant(scalar, bits),
        }
    }

    /// Extends the low bits of a register that hold a narrow integer.
    pub fn wrap(&mut self, value: Value, scalar: Scalar) -> Value {
        match scalar.bits() {
            32.. => value,
            bits if scalar.is_signed() => self.compute("bfe.s32", scalar, &[value, Value::word(0), Value::word(bits)]),
            bits => self.compute("and.b32", scalar, &[value, Value::word((1 << bits) - 1)]),
        }
    }
}
