//! Statements and control flow. Where paths meet, the variables that either may have changed become parameters.

use iced_x86::Mnemonic::{Cmp, Mov, Prefetcht0, Sfence, Vmovaps};
use indexmap::IndexSet;

use super::{Innermost, Selector, class_of, width};
use crate::codegen::x86::machine::{Arg, Base, Condition, Exit, Form, GENERAL, Label, Memory as Place, RAX, Reg};
use crate::ir::{ExprId, Function, Loop, Map, Memory, Op, Set, Stmt, StoreMode, VarId, assigned_in, contains, recurse};

const LOCAL_ALIGNMENT: u64 = 64;

/// Whether control reaches the end of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Continues,
    Left,
}

impl Selector<'_> {
    pub fn function(&mut self, function: &Function) {
        let entry = self.new_block();
        self.exit = self.new_block();
        let status = self.new_param(self.exit, GENERAL);
        self.begin(entry);
        self.receive(&function.params);
        self.statements(&function.prologue);
        self.block(&function.body);
        self.begin(self.exit);
        self.block(&function.finally);
        self.effect(Form::Return, &[Arg::In(status, RAX)]);
    }

    fn block(&mut self, block: &[Stmt]) -> Flow {
        let (in_use, variables, computed) = (self.local_bytes_in_use, self.variables.len(), self.computed.len());
        let flow = recurse(|| self.statements(block));
        self.local_bytes_in_use = in_use;
        self.variables.truncate(variables);
        self.computed.truncate(computed);
        flow
    }

    fn statements(&mut self, block: &[Stmt]) -> Flow {
        let leaves = block.iter().any(|stmt| self.statement(stmt) == Flow::Left);
        if leaves { Flow::Left } else { Flow::Continues }
    }

    fn statement(&mut self, stmt: &Stmt) -> Flow {
        match *stmt {
            Stmt::Let { var, value } => {
                let value = self.value_or_mask(value);
                self.vars.insert(var, value);
            }
            Stmt::Store { buffer, value, mode: StoreMode::Assign, .. } if self.variables.contains_key(&buffer) => {
                self.variables[&buffer] = self.value(value);
            }
            Stmt::Store { buffer, index, value, mode } => self.store(buffer, index, value, mode),
            Stmt::Prefetch(address) => {
                let place = match (self.exprs.op(address), &self.exprs[address].args[..]) {
                    (Op::Address { element, .. }, &[buffer, index]) => self.element(buffer, index, element, 1),
                    _ => Place::at(Base::Reg(self.value(address)), 0, 1),
                };
                self.effect(Form::Plain(Prefetcht0), &[Arg::Memory(place)]);
            }
            Stmt::Fence => self.effect(Form::Plain(Sfence), &[]),
            Stmt::For(ref serial) => self.serial_loop(serial),
            Stmt::If { condition, ref then, ref otherwise } => return self.branch(condition, [then, otherwise]),
            // It starts as zero, because every path to a block must give it some value.
            Stmt::Allocate { buffer, memory: Memory::Variable, .. } => {
                let zero = match class_of(self.variable_types[&buffer]) {
                    GENERAL => self.integer_constant(0),
                    _ => self.constant_register(&[0; 16]),
                };
                self.variables.insert(buffer, zero);
            }
            Stmt::Allocate { buffer, element, count, memory: Memory::Stack | Memory::Register } => {
                let count = self.exprs.as_idx(count).expect("the count is a constant");
                self.reserve(buffer, count.max(0) as u64 * u64::from(element.bytes()));
            }
            Stmt::Pack { var, ref values } => self.pack_values(var, values),
            Stmt::Call { result, callee, ref args } => self.call(result, callee, args),
            Stmt::Return(status) => {
                let status = self.value(status);
                self.end(Exit::Jump(self.exit, vec![status]));
                return Flow::Left;
            }
            Stmt::Break => {
                let (after, carried) = self.loop_exits.last().expect("it is in a loop");
                self.end(Exit::Jump(*after, self.values_of(carried)));
                return Flow::Left;
            }
            Stmt::Note(_) => {}
            _ => unreachable!("lowering leaves no {stmt:?}"),
        }
        Flow::Continues
    }

    /// Gives `buffer` stack memory that lasts to the end of the block, and returns its offset.
    pub fn reserve(&mut self, buffer: VarId, bytes: u64) -> i32 {
        // A frame too large for this offset is refused later.
        let offset = self.local_bytes_in_use.min(super::MAX_LOCAL_BYTES) as i32;
        self.local_bytes_in_use += bytes.max(1).next_multiple_of(LOCAL_ALIGNMENT);
        self.code.local_bytes = self.code.local_bytes.max(self.local_bytes_in_use);
        self.locals.insert(buffer, offset);
        offset
    }

    fn branch(&mut self, condition: ExprId, arms: [&[Stmt]; 2]) -> Flow {
        let (starts, after) = ([self.new_block(), self.new_block()], self.new_block());
        let is_rare = self.exprs.op(condition) == Op::AnyLane { is_rare: true };
        let condition = self.condition(condition);
        // The constants of a rare arm must not take registers from the rest of the loop.
        let innermost = self.innermost.take_if(|_| is_rare);
        self.end(Exit::Branch(condition, starts));
        let carried = assigned_in(&self.variables, &arms);
        let before = self.values_of(&carried);
        let mut flow = Flow::Left;
        for (arm, start) in arms.into_iter().zip(starts) {
            self.begin(start);
            self.variables.extend(carried.iter().copied().zip(before.iter().copied()));
            if is_rare && !arm.is_empty() {
                carried.iter().for_each(|&var| self.move_to_new_register(var));
            }
            if self.block(arm) == Flow::Continues {
                self.end(Exit::Jump(after, self.values_of(&carried)));
                flow = Flow::Continues;
            }
        }
        if is_rare {
            self.innermost = innermost;
        }
        if flow == Flow::Continues {
            self.begin_with(after, &carried);
        }
        flow
    }

    /// If this vector must be spilled, that then happens from here on and not where it was computed.
    fn move_to_new_register(&mut self, var: VarId) {
        let (value, bytes) = (self.variables[&var], width(self.variable_types[&var]));
        self.variables[&var] = self.fresh(Form::Plain(Vmovaps), value.class(), bytes, &[Arg::Reg(value, bytes)]);
    }

    /// Tests once before the loop and then at its bottom, which takes one branch an iteration.
    fn serial_loop(&mut self, Loop { var, begin, end, body, .. }: &Loop) {
        let [preheader, top, again, done, skipped, after] = [(); 6].map(|()| self.new_block());
        let may_skip = self.exprs.range(*begin).ints().1 >= self.exprs.range(*end).ints().0
            || contains(body, &|stmt| matches!(stmt, Stmt::Return(_)));
        let is_copied = self.exprs.as_var(*begin).is_some();
        let (begin, end) = (self.value(*begin), self.integer_operand(*end));
        // The body may write the memory.
        let end = if let Arg::Memory(_) = end { Arg::Any(self.in_register(end), 8) } else { end };
        if may_skip {
            self.effect(Form::Plain(Cmp), &[Arg::Reg(begin, 8), end]);
            self.end(Exit::Branch(Condition::Less, [preheader, skipped]));
        } else {
            self.end(Exit::Jump(preheader, Vec::new()));
        }
        let carried = assigned_in(&self.variables, &[body]);
        let before = self.values_of(&carried);
        self.begin(preheader);
        // The counter would otherwise share the live range of a start that is used elsewhere, and be spilled with it.
        let begin = if is_copied { self.fresh(Form::Plain(Mov), GENERAL, 8, &[Arg::Any(begin, 8)]) } else { begin };
        self.end(Exit::Jump(top, [&[begin], &before[..]].concat()));

        let counter = self.new_param(top, GENERAL);
        self.vars.insert(*var, counter);
        if !contains(body, &|stmt| matches!(stmt, Stmt::For(_))) {
            self.innermost = Some(Innermost {
                preheader,
                counter,
                hoisted: Map::default(),
                hoisted_results: Set::default(),
                bases: Set::default(),
            });
            self.code.blocks[top].starts_innermost_loop = true;
        }
        self.begin_with(top, &carried);
        self.loop_exits.push((after, carried.clone()));
        if self.block(body) == Flow::Continues {
            let next = self.fresh(
                Form::InPlace(iced_x86::Mnemonic::Add),
                GENERAL,
                8,
                &[Arg::Reg(counter, 8), Arg::Immediate(1)],
            );
            self.effect(Form::Plain(Cmp), &[Arg::Reg(next, 8), end]);
            self.end(Exit::Branch(Condition::Less, [again, done]));
            let values = self.values_of(&carried);
            self.begin(again);
            self.end(Exit::Jump(top, [&[next], &values[..]].concat()));
            self.begin(done);
            // A sum that is spilled while later loops run then keeps its register in its own.
            if self.innermost.take().is_some() {
                let sums: Vec<VarId> =
                    carried.iter().copied().filter(|var| self.variable_types[var].is_vector()).collect();
                sums.into_iter().for_each(|var| self.move_to_new_register(var));
            }
            self.end(Exit::Jump(after, self.values_of(&carried)));
        }
        self.loop_exits.pop();
        self.innermost = None;
        if may_skip {
            self.begin(skipped);
            self.end(Exit::Jump(after, before));
        }
        self.begin_with(after, &carried);
    }

    fn values_of(&self, carried: &IndexSet<VarId>) -> Vec<Reg> {
        carried.iter().map(|var| self.variables[var]).collect()
    }

    /// Goes on at a block whose last parameters are the `carried` variables.
    fn begin_with(&mut self, block: Label, carried: &IndexSet<VarId>) {
        for var in carried {
            self.variables[var] = self.new_param(block, class_of(self.variable_types[var]));
        }
        self.begin(block);
    }
}
