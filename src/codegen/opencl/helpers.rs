//! Functions for what OpenCL C lacks. A program defines only those that it calls.

use super::Writer;
use crate::ir::{Memory, Op, Scalar, VarId};

fn word(op: Op) -> &'static str {
    match op {
        Op::Add => "add",
        Op::Mul => "mul",
        Op::Min => "min",
        Op::Max => "max",
        Op::And => "and",
        Op::Or => "or",
        Op::Xor => "xor",
        _ => unreachable!("{op:?} is no update's operator"),
    }
}

impl Writer<'_> {
    /// The function for `Min` or `Max` of floats. OpenCL's `fmin` passes over a NaN on either side.
    pub fn float_extreme(&mut self, op: Op, ty: Scalar) -> String {
        let (ty, order) = (self.type_name(ty), if op == Op::Min { '<' } else { '>' });
        let name = format!("{}_of_{ty}s", word(op));
        self.helpers.insert(format!("static {ty} {name}({ty} a, {ty} b) {{\n    return a {order} b ? a : b;\n}}"));
        name
    }

    /// The function that updates an element of `buffer`, from its address and a value.
    pub fn atomic(&mut self, buffer: VarId, op: Op, ty: Scalar) -> String {
        let space = match self.memories.get(&buffer) {
            None => "global",
            Some(Memory::Shared) => "local",
            Some(_) => unreachable!("no other thread can reach private memory"),
        };
        let updated = match (op, ty) {
            (Op::Min | Op::Max, Scalar::F32) => format!("{}(value, as_float(old))", self.float_extreme(op, ty)),
            (_, Scalar::F32) => format!("value {} as_float(old)", op.infix().expect("it is an operator")),
            (Op::Mul, _) => "(uint)value * old".into(),
            _ => return format!("atomic_{}", word(op)),
        };
        let ty = self.type_name(ty);
        let name = format!("{}_{space}_{ty}_atomically", word(op));
        // The first try is a guess, because a plain load would race with other threads.
        self.helpers.insert(format!(
            "static void {name}({space} {ty} *place, {ty} value) {{
    uint old, found = 0;
    do {{
        old = found;
        found = atomic_cmpxchg((volatile {space} uint *)place, old, as_uint({updated}));
    }} while (found != old);
}}"
        ));
        name
    }
}
