//! Translates a function's statements. The IR binds each name once, so it is SSA already.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, StackSlotData, StackSlotKind, Value, types};
use indexmap::{IndexMap, IndexSet};

use super::address::{ACCESS, BaseKey};
use super::isa::VECTOR_BYTES;
use super::lanes::Origin;
use super::symbols::Symbols;
use crate::codegen::layout::SLOT_BYTES;
use crate::ir::{
    ExprId, Exprs, Features, Function, Loop, Map, Memory, Op, Scalar, Stmt, StoreMode, Type, VarId, assigned_in,
    recurse, variable_types,
};

pub struct Translator<'a, 'output> {
    pub exprs: &'a Exprs,
    pub features: Features,
    pub symbols: &'a mut Symbols<'output>,
    pub at: FuncCursor<'a>,
    pub vars: Map<VarId, Value>,
    /// What each `Memory::Variable` in scope now holds, oldest first.
    pub variables: IndexMap<VarId, Value>,
    pub variable_types: Map<VarId, Type>,
    pub origins: Map<Value, Origin>,
    pub innermost: Option<Preheader>,
    /// Runs `finally` and returns its parameter.
    exit: clif::Block,
    /// For each open loop, the block after it and the variables that are its parameters.
    loop_exits: Vec<(clif::Block, IndexSet<VarId>)>,
    frame: Frame,
}

/// The place just before a loop, for the invariants that only arise in translation.
pub struct Preheader {
    /// The branch into the loop.
    pub branch: clif::Inst,
    /// Values are numbered in order, so those before the counter are invariant.
    pub counter: Value,
    pub bases: Map<BaseKey, Value>,
    pub constants: Map<(clif::Constant, clif::Type), Value>,
}

/// All stack memory is one slot, so that blocks which follow each other use the same bytes.
struct Frame {
    slot: clif::StackSlot,
    in_use: u64,
    size: u64,
}

/// Whether control reaches the end of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Continues,
    Left,
}

/// A vector that is narrower than a register lies in its low lanes.
pub fn machine_type(ty: impl Into<Type>) -> clif::Type {
    let ty = ty.into();
    let lane = match ty.scalar {
        Scalar::F32 => types::F32,
        Scalar::F64 => types::F64,
        scalar => clif::Type::int(scalar.bits() as u16).expect("Cranelift has integers of every width"),
    };
    if ty.is_vector() { lane.by(VECTOR_BYTES / lane.bytes()).expect("lanes divide a register") } else { lane }
}

/// Fills in `output`, which has its signature already.
pub fn translate(
    exprs: &Exprs,
    function: &Function,
    features: Features,
    symbols: &mut Symbols<'_>,
    output: &mut clif::Function,
) -> Result<(), String> {
    let alignment = VECTOR_BYTES.ilog2() as u8;
    let slot = output.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 0, alignment));
    let (entry, exit) = (output.dfg.make_block(), output.dfg.make_block());
    let status = output.dfg.append_block_param(exit, types::I32);
    let params = function.params.iter();
    let vars = params.map(|&var| (var, output.dfg.append_block_param(entry, machine_type(exprs[var].ty)))).collect();
    let frame = Frame { slot, in_use: 0, size: 0 };
    let at = FuncCursor::new(output);
    let (variables, origins, innermost, loop_exits) = Default::default();
    let variable_types = variable_types(exprs, &function.body);
    let mut translator = Translator {
        exprs,
        features,
        symbols,
        at,
        vars,
        variables,
        variable_types,
        origins,
        innermost,
        exit,
        loop_exits,
        frame,
    };

    translator.begin(entry);
    translator.statements(&function.prologue);
    translator.block(&function.body);
    translator.begin(exit);
    translator.block(&function.finally);
    translator.at.ins().return_(&[status]);

    let size = translator.frame.size;
    output.sized_stack_slots[slot].size = size.try_into().map_err(|_| format!("it needs {size} bytes of stack"))?;
    Ok(())
}

impl Translator<'_, '_> {
    pub fn begin(&mut self, block: clif::Block) {
        self.at.func.layout.append_block(block);
        self.at.goto_bottom(block);
    }

    fn block(&mut self, block: &[Stmt]) -> Flow {
        let (in_use, in_scope) = (self.frame.in_use, self.variables.len());
        let flow = recurse(|| self.statements(block));
        self.frame.in_use = in_use;
        self.variables.truncate(in_scope);
        flow
    }

    fn statements(&mut self, block: &[Stmt]) -> Flow {
        let leaves = block.iter().any(|stmt| self.statement(stmt) == Flow::Left);
        if leaves { Flow::Left } else { Flow::Continues }
    }

    fn statement(&mut self, stmt: &Stmt) -> Flow {
        let exprs = self.exprs;
        match stmt {
            Stmt::Let { var, value } => {
                let value = self.value(*value);
                self.vars.insert(*var, value);
            }
            Stmt::Store { buffer, value, mode: StoreMode::Assign, .. } if self.variables.contains_key(buffer) => {
                self.variables[buffer] = self.value(*value);
            }
            Stmt::Store { buffer, index, value, mode: StoreMode::Assign } => {
                self.store(self.vars[buffer], *index, *value)
            }
            Stmt::Store { buffer, index, value, mode } if mode.is_atomic() => {
                self.store_atomically(*mode, self.vars[buffer], *index, *value);
            }
            Stmt::Prefetch(address) => self.prefetch(*address),
            Stmt::For(serial) => self.serial_loop(serial),
            Stmt::If { condition, then, otherwise } => return self.branch(*condition, then, otherwise),
            Stmt::Allocate { buffer, memory: Memory::Variable, .. } => self.declare_variable(*buffer),
            Stmt::Allocate { buffer, element, count, memory: Memory::Stack | Memory::Register } => {
                let count = exprs.as_idx(*count).expect("the count is a constant");
                let address = self.reserve(count.max(0) as u64 * u64::from(element.bytes()));
                self.vars.insert(*buffer, address);
            }
            Stmt::Pack { var, values } => {
                let address = self.reserve(values.len() as u64 * SLOT_BYTES as u64);
                for (slot, &value) in (0..).zip(values) {
                    // The runtime compares whole slots, to notice a call that repeats.
                    if exprs.scalar(value).bytes() < 8 {
                        let zero = self.at.ins().iconst(types::I64, 0);
                        self.at.ins().store(ACCESS, zero, address, slot * SLOT_BYTES);
                    }
                    let value = self.value(value);
                    self.at.ins().store(ACCESS, value, address, slot * SLOT_BYTES);
                }
                self.vars.insert(*var, address);
            }
            Stmt::Call { result, callee, args } => {
                let values: Vec<Value> = args.iter().map(|&arg| self.value(arg)).collect();
                let callee = self.symbols.runtime(*callee, args.iter().map(|&arg| exprs.ty(arg)), self.at.func);
                let call = self.at.ins().call(callee, &values);
                self.vars.extend(result.map(|var| (var, self.at.func.dfg.first_result(call))));
            }
            Stmt::Return(status) => {
                let status = self.value(*status);
                self.at.ins().jump(self.exit, &[status.into()]);
                return Flow::Left;
            }
            Stmt::Break => {
                let (after, carried) = self.loop_exits.last().expect("it is in a loop");
                let (after, passed) = (*after, self.arguments(carried));
                self.at.ins().jump(after, &passed);
                return Flow::Left;
            }
            Stmt::Note(_) => {}
            _ => {
                unreachable!("lowering leaves no {stmt:?}")
            }
        }
        Flow::Continues
    }

    /// The address of stack memory that lasts to the end of the block.
    fn reserve(&mut self, bytes: u64) -> Value {
        let offset = self.frame.in_use;
        self.frame.in_use += bytes.max(1).next_multiple_of(VECTOR_BYTES.into());
        self.frame.size = self.frame.size.max(self.frame.in_use);
        // A frame too large for this offset is refused later.
        self.at.ins().stack_addr(types::I64, self.frame.slot, offset as i32)
    }

    fn branch(&mut self, condition: ExprId, then: &[Stmt], otherwise: &[Stmt]) -> Flow {
        let after = self.at.func.dfg.make_block();
        let arms =
            [then, otherwise].map(|arm| (arm, if arm.is_empty() { after } else { self.at.func.dfg.make_block() }));
        let is_rare = self.exprs.op(condition) == Op::AnyLane { is_rare: true };
        let condition = self.value(condition);
        // The constants of a rare arm must not take registers from the rest of the loop.
        let innermost = self.innermost.take_if(|_| is_rare);
        let carried = assigned_in(&self.variables, &[then, otherwise]);
        let before: Vec<(VarId, Value)> = carried.iter().map(|var| (*var, self.variables[var])).collect();
        let passed = arms.map(|(_, start)| if start == after { self.arguments(&carried) } else { Vec::new() });
        self.at.ins().brif(condition, arms[0].1, &passed[0], arms[1].1, &passed[1]);

        let mut flow = Flow::Left;
        for (arm, start) in arms {
            if start == after {
                flow = Flow::Continues;
                continue;
            }
            self.begin(start);
            self.variables.extend(before.iter().copied());
            if self.block(arm) == Flow::Continues {
                let passed = self.arguments(&carried);
                self.at.ins().jump(after, &passed);
                flow = Flow::Continues;
            } else if (then.is_empty() || otherwise.is_empty()) && arm.iter().all(|stmt| stmt.blocks().is_empty()) {
                // An early return with no work before it is nearly always an error.
                self.at.func.layout.set_cold(start);
            }
        }
        if is_rare {
            self.innermost = innermost;
            self.at.func.layout.set_cold(arms[0].1);
        }
        if flow == Flow::Continues {
            self.begin_with(after, &carried);
        }
        flow
    }

    /// Tests once before the loop and then at its bottom, which takes one branch an iteration.
    fn serial_loop(&mut self, Loop { var, begin, end, body, .. }: &Loop) {
        let (begin, end) = (self.value(*begin), self.value(*end));
        let (top, after) = (self.at.func.dfg.make_block(), self.at.func.dfg.make_block());
        let runs = self.at.ins().icmp(IntCC::SignedLessThan, begin, end);
        let carried = assigned_in(&self.variables, &[body]);
        let passed = [vec![begin.into()], self.arguments(&carried)].concat();
        let branch = self.at.ins().brif(runs, top, &passed, after, &passed[1..]);

        let counter = self.at.func.dfg.append_block_param(top, machine_type(self.exprs[*var].ty));
        self.vars.insert(*var, counter);
        let preheader = Preheader { branch, counter, bases: Map::default(), constants: Map::default() };
        let outer = self.innermost.replace(preheader);
        self.begin_with(top, &carried);
        self.loop_exits.push((after, carried.clone()));
        if self.block(body) == Flow::Continues {
            let next = self.at.ins().iadd_imm_s(counter, 1);
            let again = self.at.ins().icmp(IntCC::SignedLessThan, next, end);
            let passed = [vec![next.into()], self.arguments(&carried)].concat();
            self.at.ins().brif(again, top, &passed, after, &passed[1..]);
        }
        self.loop_exits.pop();
        self.innermost = outer;
        self.begin_with(after, &carried);
    }
}
