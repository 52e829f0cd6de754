//! Functions for what OpenCL C lacks. A program defines only those that it calls.

use super::Writer;
use crate::ir::{ExprId, Memory, Op, Scalar, StoreMode, VarId};

fn word(op: Op) -> &'static str {
    match op {
        Op::Add => "add",
        Op::Min => "min",
        Op::Max => "max",
        Op::And => "and",
        Op::Or => "or",
        Op::Xor => "xor",
        _ => unreachable!("{op:?} is no update's operator"),
    }
}

impl Writer<'_> {
    pub fn space(&self, buffer: VarId) -> &'static str {
        match self.memories.get(&buffer) {
            None => "global",
            Some(Memory::Shared) => "local",
            Some(_) => "private",
        }
    }

    /// OpenCL 1.2 has no subgroups, but NVIDIA's driver, which alone has this extension, takes PTX.
    pub fn define_exchange(&mut self) {
        let width = self.warp_width;
        self.helpers.insert(format!(
            r#"#if defined(cl_nv_pragma_unroll) && {width} > 1
#define SUBGROUP_WIDTH {width}
static uint exchange(uint value, int mask) {{
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(mask));
    return value;
}}
#else
#define SUBGROUP_WIDTH 1
#define exchange(value, mask) (value)
#endif"#
        ));
    }

    /// The function for `Min` or `Max` of floats. OpenCL's `fmin` passes over a NaN on either side.
    pub fn float_extreme(&mut self, op: Op, ty: Scalar) -> String {
        let [lesser, greater] = if op == Op::Min { ["a", "b"] } else { ["b", "a"] };
        let (takes_first, ty) = (self.float_infix(Op::Lt, ty, lesser, greater), self.type_name(ty));
        let name = format!("{}_of_{ty}s", word(op));
        self.helpers.insert(format!("static {ty} {name}({ty} a, {ty} b) {{\n    return {takes_first} ? a : b;\n}}"));
        name
    }

    pub fn atomic(&mut self, buffer: VarId, index: ExprId, value: ExprId, mode: StoreMode) -> String {
        let (ty, space) = (self.exprs.scalar(value), self.space(buffer));
        self.has_wide_atomics |= ty.bits() == 64;
        let place = format!("(volatile {space} {} *)&{}", self.type_name(ty), self.element(buffer, index));
        let (name, operands) = match mode {
            StoreMode::Atomic(op) => (word(op), &[value][..]),
            StoreMode::Claim(_) => (word(Op::Add), &[value][..]),
            StoreMode::Swap { expected, .. } => ("cmpxchg", &[expected, value][..]),
            _ => unreachable!("{mode:?} is not legal"),
        };
        let operands: Vec<String> = operands.iter().map(|&operand| self.expr(operand)).collect();
        format!("{}_{name}({place}, {})", if ty.bits() == 64 { "atom" } else { "atomic" }, operands.join(", "))
    }
}
