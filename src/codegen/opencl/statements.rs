//! Statements.

use super::Writer;
use super::names::comment;
use crate::ir::{ExprId, Loop, Memory, Scalar, Stmt, StoreMode, VarId, recurse};

impl Writer<'_> {
    pub fn block(&mut self, depth: usize, block: &[Stmt]) {
        recurse(|| block.iter().for_each(|stmt| self.statement(depth, stmt)));
    }

    pub fn bind(&mut self, depth: usize, var: VarId, value: &str) {
        let line = format!("const {} {} = {value};", self.vector_name(self.exprs[var].ty), self.name(var));
        self.line(depth, &line);
    }

    pub fn array(&mut self, buffer: VarId, element: Scalar, count: ExprId) -> String {
        let count = self.exprs.as_idx(count).expect("the count is a constant");
        format!("{} {}[{}]", self.type_name(element), self.name(buffer), count.max(1))
    }

    fn statement(&mut self, depth: usize, stmt: &Stmt) {
        let line = match *stmt {
            Stmt::Let { var, value } => {
                let value = self.expr(value);
                return self.bind(depth, var, &value);
            }
            Stmt::Store { buffer, index, value, mode: StoreMode::Assign } => {
                format!("{} = {};", self.elements(buffer, index, self.exprs.ty(value), ""), self.expr(value))
            }
            Stmt::Store { buffer, index, value, mode } => {
                let call = self.atomic(buffer, index, value, mode);
                match stmt.bound_var() {
                    Some(var) => return self.bind(depth, var, &call),
                    None => call + ";",
                }
            }
            Stmt::Exchange { var, value, mask } => {
                self.define_exchange();
                let call = format!("exchange({}, {})", self.expr(value), self.expr(mask));
                return self.bind(depth, var, &call);
            }
            Stmt::For(ref serial) => {
                let head = self.loop_head(serial);
                self.line(depth, &head);
                self.block(depth + 1, &serial.body);
                "}".into()
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                let head = format!("if ({}) {{", self.expr(condition));
                self.line(depth, &head);
                self.block(depth + 1, then);
                if !otherwise.is_empty() {
                    self.line(depth, "} else {");
                    self.block(depth + 1, otherwise);
                }
                "}".into()
            }
            Stmt::Allocate { memory: Memory::Shared, .. } => return,
            Stmt::Allocate { buffer, element, memory: Memory::Variable, .. } => {
                format!("{} {} = 0;", self.type_name(element), self.name(buffer))
            }
            Stmt::Allocate { buffer, element, count, .. } => self.array(buffer, element, count) + ";",
            Stmt::Break => "break;".into(),
            Stmt::Barrier if self.fences_device_memory => "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);".into(),
            Stmt::Barrier => "barrier(CLK_LOCAL_MEM_FENCE);".into(),
            Stmt::Note(ref note) => format!("/* {} */", comment(&note.to_string())),
            _ => unreachable!("a kernel has no {stmt:?}"),
        };
        self.line(depth, &line);
    }

    fn loop_head(&mut self, &Loop { var, begin, end, .. }: &Loop) -> String {
        let (ty, name) = (self.type_name(self.exprs[var].ty.scalar), self.name(var));
        let (mut start, mut limit) = (self.expr(begin), self.comparand(end));
        // The body may write what the end reads.
        if self.exprs.reads_memory(end) {
            let fixed = self.names.unique(format!("{name}_end"));
            start += &format!(", {fixed} = {limit}");
            limit = fixed;
        }
        format!("for ({ty} {name} = {start}; {name} < {limit}; {name}++) {{")
    }
}
