//! What the statements around a thread's body say of the variables that it uses.

use crate::ir::{ExprId, Exprs, Field, Loop, MAX_ACCESS_BYTES, Map, Memory, Op, Scalar, Set, Stmt, Type, VarId};

#[derive(Default)]
pub struct Facts {
    /// The bindings that read no memory.
    pub values: Map<VarId, ExprId>,
    /// The strides of the caller's buffers for which the fastest body is made.
    pub usual_strides: Map<VarId, i64>,
    /// The least coordinates of the caller's buffers.
    pub origins: Set<VarId>,
    /// The buffers that are not private to a thread.
    pub global: Set<VarId>,
    shared: Set<VarId>,
    /// What kernels bind, and of that the counters of their loops.
    pub varying: Set<VarId>,
    pub counters: Set<VarId>,
}

impl Facts {
    pub fn new(declared: &Map<VarId, i64>) -> Facts {
        Facts { usual_strides: declared.clone(), ..Facts::default() }
    }

    pub fn note(&mut self, exprs: &Exprs, stmt: &Stmt, in_kernel: bool) {
        self.varying.extend(stmt.bound_var().filter(|_| in_kernel));
        self.global.extend(stmt.bound_var().filter(|&var| !in_kernel && exprs[var].ty == Type::PTR));
        match *stmt {
            Stmt::Let { var, value } if exprs.op(value) == Op::Field(Field::Stride(0)) => {
                self.usual_strides.insert(var, 1);
            }
            Stmt::Let { var, .. } if self.usual_strides.contains_key(&var) => {}
            Stmt::Let { var, value } if matches!(exprs.op(value), Op::Field(Field::Min(_))) => {
                self.origins.insert(var);
            }
            Stmt::Let { var, value } if !exprs.reads_memory(value) => _ = self.values.insert(var, value),
            Stmt::Allocate { buffer, memory: Memory::Shared, .. } => _ = self.shared.insert(buffer),
            Stmt::For(Loop { var, .. }) if in_kernel => _ = self.counters.insert(var),
            _ => {}
        }
    }

    pub fn is_private(&self, buffer: VarId) -> bool {
        !self.global.contains(&buffer) && !self.shared.contains(&buffer)
    }

    /// How many elements one access of this buffer can take.
    pub fn lanes(&self, buffer: VarId, element: Scalar) -> i64 {
        if self.is_private(buffer) || matches!(element, Scalar::Bool | Scalar::Idx) {
            return 1;
        }
        (MAX_ACCESS_BYTES / element.bytes()).min(4).into()
    }
}
