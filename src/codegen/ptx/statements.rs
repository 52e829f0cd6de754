//! Statements, as instructions and branches.

use super::values::{Value, held_type};
use super::{Writer, emit};
use crate::ir::{ExprId, Loop, Op, Scalar, Stmt, StoreMode, recurse};

impl Writer<'_> {
    pub fn statements(&mut self, block: &[Stmt]) {
        recurse(|| block.iter().for_each(|stmt| self.statement(stmt)));
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let { var, value } if self.exprs.ty(*value).is_vector() => {
                let lanes = self.lanes(*value);
                self.vectors.insert(*var, lanes);
            }
            Stmt::Exchange { var, value, mask } => {
                let operands = [self.value(*value), self.value(*mask), Value::word(31), Value::word(u32::MAX)];
                // No mask but zero is below a width of 1.
                let alone = self.subgroup_width == 1;
                let value =
                    if alone { operands[0] } else { self.compute("shfl.sync.bfly.b32", Scalar::U32, &operands) };
                self.vars.insert(*var, value);
            }
            Stmt::Let { var, value } => {
                let value = self.value(*value);
                self.vars.insert(*var, value);
            }
            Stmt::Store { buffer, index, value, mode } => {
                let (scalar, values) = (self.exprs.scalar(*value), self.lanes(*value));
                let element = self.element(*buffer, *index, scalar);
                match *mode {
                    StoreMode::Assign => self.store(&element, &values),
                    mode => self.store_atomically(mode, &element, values[0]),
                }
            }
            Stmt::For(serial) => self.serial_loop(serial),
            Stmt::If { condition, then, otherwise } => self.branch(*condition, then, otherwise),
            Stmt::Break => {
                let after = self.loop_exits.last().expect("it is in a loop").clone();
                emit!(self, "bra {after}");
            }
            Stmt::Barrier => emit!(self, "bar.sync 0"),
            Stmt::Allocate { .. } | Stmt::Note(_) => {}
            _ => unreachable!("a kernel has no {stmt:?}"),
        }
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    pub fn begin(&mut self, label: &str) {
        self.body += &format!("{label}:\n");
    }

    fn branch(&mut self, condition: ExprId, then: &[Stmt], otherwise: &[Stmt]) {
        let (condition, second) = (self.value(condition), self.label());
        emit!(self, "@!{condition} bra {second}");
        self.statements(then);
        if otherwise.is_empty() {
            return self.begin(&second);
        }
        let after = self.label();
        emit!(self, "bra {after}");
        self.begin(&second);
        self.statements(otherwise);
        self.begin(&after);
    }

    /// Tests at the bottom, as NVIDIA's compiler does, since that is the shape which the driver unrolls.
    fn serial_loop(&mut self, Loop { var, begin, end, body, .. }: &Loop) {
        let scalar = self.exprs[*var].ty.scalar;
        let (begin, end, top, after) = (self.value(*begin), self.value(*end), self.label(), self.label());
        let counter = self.copy(begin, scalar);
        self.vars.insert(*var, counter);
        let runs = self.compare(Op::Lt, scalar, &[counter, end]);
        emit!(self, "@!{runs} bra {after}");
        self.begin(&top);
        self.loop_exits.push(after.clone());
        self.statements(body);
        self.loop_exits.pop();
        emit!(self, "add.{} {counter}, {counter}, 1", held_type(scalar));
        let goes_on = self.compare(Op::Lt, scalar, &[counter, end]);
        emit!(self, "@{goes_on} bra {top}");
        self.begin(&after);
    }
}
