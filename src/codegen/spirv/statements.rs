//! Statements, as SPIR-V's structured control flow.

use rspirv::spirv::{LoopControl, MemorySemantics, Op as Opcode, Scope, SelectionControl, Word};

use super::{IN_ORDER, Writer};
use crate::ir::{Loop, Scalar, Stmt, StoreMode, recurse};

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
            Stmt::Let { var, value } => {
                let value = self.value(*value);
                self.vars.insert(*var, value);
            }
            Stmt::Exchange { var, value, mask } => {
                let value = self.exchange(*value, *mask);
                self.vars.insert(*var, value);
            }
            Stmt::Store { buffer, index, value, .. } if self.exprs.ty(*value).is_vector() => {
                self.store_vector(*buffer, *index, *value)
            }
            Stmt::Store { buffer, index, value, mode: StoreMode::Assign } => {
                let (scalar, value) = (self.exprs.scalar(*value), self.value(*value));
                let position = self.position(*buffer, *index);
                self.store(*buffer, position, 0, scalar, value);
            }
            Stmt::Store { buffer, index, value, mode } => self.update_atomically(*buffer, *index, *mode, *value),
            Stmt::For(serial) => self.serial_loop(serial),
            Stmt::If { condition, then, otherwise } => {
                let condition = self.value(*condition);
                self.branch(condition, |this| this.statements(then), otherwise)
            }
            // No path comes to the block that this begins, which the rest of the branch ends.
            Stmt::Break => {
                let (after, unreached) = (*self.loop_exits.last().expect("it is in a loop"), self.module.builder.id());
                self.jump(after, unreached);
            }
            Stmt::Barrier => {
                let block = self.module.word(Scope::Workgroup as u32);
                let mut order = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
                order.set(MemorySemantics::UNIFORM_MEMORY, self.fences_device_memory);
                let order = self.module.word(order.bits());
                self.module.builder.control_barrier(block, block, order).expect(IN_ORDER);
            }
            Stmt::Allocate { .. } | Stmt::Note(_) => {}
            _ => unreachable!("a kernel has no {stmt:?}"),
        }
    }

    pub fn begin(&mut self, label: Word) {
        self.block = self.module.builder.begin_block(Some(label)).expect(IN_ORDER);
    }

    /// Ends the current block with a jump to `target`, and goes on at `next`.
    pub fn jump(&mut self, target: Word, next: Word) {
        self.module.builder.branch(target).expect(IN_ORDER);
        self.begin(next);
    }

    pub fn when(&mut self, condition: Word, then: impl FnOnce(&mut Self)) {
        self.branch(condition, then, &[]);
    }

    fn branch(&mut self, condition: Word, then: impl FnOnce(&mut Self), otherwise: &[Stmt]) {
        let builder = &mut self.module.builder;
        let (first, after) = (builder.id(), builder.id());
        let second = if otherwise.is_empty() { after } else { builder.id() };
        builder.selection_merge(after, SelectionControl::NONE).expect(IN_ORDER);
        builder.branch_conditional(condition, first, second, []).expect(IN_ORDER);
        self.begin(first);
        then(self);
        self.jump(after, second);
        if second != after {
            self.statements(otherwise);
            self.jump(after, after);
        }
    }

    fn serial_loop(&mut self, Loop { var, begin, end, body, .. }: &Loop) {
        let (begin, end) = (self.value(*begin), self.value(*end));
        self.count(self.exprs[*var].ty.scalar, begin, end, |this, counter| {
            this.vars.insert(*var, counter);
            this.statements(body);
        });
    }

    /// A loop from `begin` up to `end`. Gives the counter, which keeps its last value.
    pub fn count(&mut self, scalar: Scalar, begin: Word, end: Word, body: impl FnOnce(&mut Self, Word)) -> Word {
        let (ty, one, before) = (self.module.scalar(scalar), self.module.constant(scalar, 1), self.block);
        let [header, top, step, after, next] = std::array::from_fn(|_| self.module.builder.id());

        self.jump(header, header);
        let counter = self.module.builder.phi(ty, None, [(begin, before), (next, step)]).expect(IN_ORDER);
        let runs = self.module.emit(Opcode::SLessThan, Scalar::Bool, &[counter, end]);
        self.module.builder.loop_merge(after, step, LoopControl::NONE, []).expect(IN_ORDER);
        self.module.builder.branch_conditional(runs, top, after, []).expect(IN_ORDER);

        self.begin(top);
        self.loop_exits.push(after);
        body(self, counter);
        self.loop_exits.pop();
        self.jump(step, step);
        self.module.builder.i_add(ty, Some(next), counter, one).expect(IN_ORDER);
        self.jump(header, after);
        counter
    }
}
