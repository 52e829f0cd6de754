//! Statements.
//!
//! WGSL wants to see that all threads of a block reach a barrier alike. It can, because only bounds steer the code
//! around one, and those come from the block's place and the uniforms, never from memory.

use super::Writer;
use crate::codegen::shader::identifier;
use crate::ir::{Loop, Op, Scalar, Stmt, StoreMode, recurse};

impl Writer<'_> {
    pub fn statements(&mut self, block: &[Stmt]) {
        recurse(|| block.iter().for_each(|stmt| self.statement(stmt)));
    }

    fn nested(&mut self, block: &[Stmt]) {
        self.depth += 1;
        self.statements(block);
        self.depth -= 1;
    }

    fn statement(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Let { var, value } => {
                let value = self.value(value);
                self.define(var, value);
            }
            Stmt::Store { buffer, index, value, mode: StoreMode::Assign } => self.store(buffer, index, value),
            Stmt::Store { buffer, index, value, mode } => self.update_atomically(buffer, index, mode, value),
            Stmt::For(Loop { var, begin, end, ref body, .. }) => {
                let (ty, counter) = (self.exprs[var].ty.scalar, identifier(self.exprs, var));
                let [begin, end] = [begin, end].map(|bound| self.value(bound));
                let end = self.bind(end);
                let runs = self.operation(Op::Lt, ty, Scalar::Bool, &[counter.clone(), end]);
                let next = self.operation(Op::Add, ty, ty, &[counter.clone(), Self::constant(ty, 1)]);
                self.line(format!("for (var {counter} = {begin}; {runs}; {counter} = {next}) {{"));
                self.nested(body);
                self.line("}");
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                let condition = self.value(condition);
                self.line(format!("if {condition} {{"));
                self.nested(then);
                if !otherwise.is_empty() {
                    self.line("} else {");
                    self.nested(otherwise);
                }
                self.line("}");
            }
            Stmt::Break => self.line("break;"),
            Stmt::Barrier if self.fences_device_memory => self.line("storageBarrier(); workgroupBarrier();"),
            Stmt::Barrier => self.line("workgroupBarrier();"),
            Stmt::Note(ref note) => self.line(format!("// {}", note.to_string().escape_default())),
            Stmt::Allocate { .. } => {}
            _ => unreachable!("a kernel has no {stmt:?}"),
        }
    }
}
