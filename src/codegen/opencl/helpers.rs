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

    /// The function that updates an element of `buffer`, from its address and a value.
    pub fn atomic(&mut self, buffer: VarId, op: Op, ty: Scalar) -> String {
        let space = self.space(buffer);
        let updated = match (op, ty) {
            (Op::Min | Op::Max, Scalar::F32) => format!("{}(value, as_float(old))", self.float_extreme(op, ty)),
            (_, Scalar::F32) => self.float_infix(op, ty, "value", "as_float(old)"),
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
