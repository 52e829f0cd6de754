//! Turns whatever can fail into tests and returns, and frees what is live when it does.
//!
//! A back end has no exceptions and no destructors, and a function may return early at any assertion, allocation or
//! call. Freeing the live allocations at each such place would take code in proportion to the product of their numbers.
//! Instead, memory that is live at a possible failure is listed in the array `held`, which the function's `finally`
//! block frees.
//!
//! Needs outlined functions. Leaves no `Assert`, `Print`, `Free` or heap allocation, and a test after each call that
//! returns a status.
//!
//! ```text
//! allocate p[n]        let p = tin_alloc(context, 4 n); if p == null: return tin_error(..); held[0] = p
//! tin_run(..)          let status = tin_run(..); if status != 0: return status
//! free p               tin_free(context, p); held[0] = null
//! ```

use tintype_runtime::abi::TIN_ERROR_MEMORY;

use crate::ir::{
    Block, Data, ExprId, Exprs, Function, Map, Memory, Message, Module, Runtime, Scalar, Stmt, VarId, contains,
    text_constant,
};

pub fn expand_failures(module: &mut Module) {
    for Function { params, prologue, body, finally, .. } in &mut module.functions {
        let exprs = &mut module.exprs;
        let (context, held) = (exprs.var(params[0]), exprs.new_var("held", Scalar::Ptr));
        let mut expander = Expander { exprs, data: &mut module.data, context, held, slots: Map::default() };
        expander.block(body);
        let count = expander.slots.len() as i64;
        if count > 0 {
            let (zero, count, null) = (exprs.idx(0), exprs.idx(count), exprs.null());
            prologue.push(Stmt::Allocate { buffer: held, element: Scalar::Ptr, count, memory: Memory::Stack });
            prologue.push(exprs.serial_loop("slot", zero, count, |_, index| vec![Stmt::store(held, index, null)]));
            finally.push(exprs.serial_loop("slot", zero, count, |exprs, index| {
                vec![Stmt::call(Runtime::Free, [context, exprs.load(Scalar::Ptr, held, index)])]
            }));
        }
    }
}

fn may_return(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Call { callee, .. } => callee.result().is_some(),
        _ => matches!(stmt, Stmt::Assert { .. } | Stmt::Return(_) | Stmt::Allocate { memory: Memory::Heap, .. }),
    }
}

struct Expander<'a> {
    exprs: &'a mut Exprs,
    data: &'a mut Vec<Data>,
    context: ExprId,
    held: VarId,
    slots: Map<VarId, ExprId>,
}

impl Expander<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut rest = std::mem::take(block).into_iter();
        while let Some(mut stmt) = rest.next() {
            match stmt {
                Stmt::Assert { condition, code, message } => {
                    let (failed, report) = (self.exprs.not(condition), self.report(code, message));
                    block.push(Stmt::when(failed, report));
                }
                Stmt::Print(message) => {
                    let [format, values] = self.pack(message, block);
                    block.push(Stmt::call(Runtime::Print, [self.context, format, values]));
                }
                Stmt::Allocate { buffer, element, count, memory: Memory::Heap } => {
                    let mut life = rest.as_slice().iter().take_while(|stmt| **stmt != Stmt::Free { buffer });
                    let must_be_held = life.any(|stmt| contains(std::slice::from_ref(stmt), &may_return));
                    self.allocate(buffer, element, count, must_be_held, block);
                }
                Stmt::Free { buffer } => {
                    block.push(Stmt::call(Runtime::Free, [self.context, self.exprs.var(buffer)]));
                    let slot = self.slots.get(&buffer);
                    block.extend(slot.map(|&index| Stmt::store(self.held, index, self.exprs.null())));
                }
                Stmt::Call { result: None, callee, args } if callee.result().is_some() => {
                    let status = self.call(callee, args, block);
                    block.push(Stmt::when(self.exprs.ne(status, 0), vec![Stmt::Return(status)]));
                }
                _ => {
                    stmt.blocks_mut().into_iter().for_each(|inner| self.block(inner));
                    block.push(stmt);
                }
            }
        }
    }

    fn call(&mut self, callee: Runtime, args: Vec<ExprId>, out: &mut Block) -> ExprId {
        let status = self.exprs.new_var("status", Scalar::I32);
        out.push(Stmt::Call { result: Some(status), callee, args });
        self.exprs.var(status)
    }

    /// The two arguments that stand for a message: its format and its values.
    fn pack(&mut self, Message { format, values }: Message, out: &mut Block) -> [ExprId; 2] {
        let mut packed = self.exprs.null();
        if !values.is_empty() {
            let var = self.exprs.new_var("values", Scalar::Ptr);
            out.push(Stmt::Pack { var, values });
            packed = self.exprs.var(var);
        }
        [text_constant(self.exprs, self.data, &format), packed]
    }

    fn report(&mut self, code: i32, message: Message) -> Block {
        let mut block = Block::new();
        let ([format, values], code) = (self.pack(message, &mut block), self.exprs.int(Scalar::I32, code.into()));
        let status = self.call(Runtime::Error, vec![self.context, code, format, values], &mut block);
        block.push(Stmt::Return(status));
        block
    }

    fn allocate(&mut self, buffer: VarId, element: Scalar, count: ExprId, must_be_held: bool, out: &mut Block) {
        let exprs = &mut *self.exprs;
        let bytes = exprs.mul(count, i64::from(element.bytes()));
        out.push(Stmt::Call { result: Some(buffer), callee: Runtime::Alloc, args: vec![self.context, bytes] });
        let (pointer, null) = (exprs.var(buffer), exprs.null());
        // The runtime has said why.
        let message = Message::new(format!("no memory for `{}`: ", exprs[buffer].name)).last_error();
        let (failed, report) = (exprs.eq(pointer, null), self.report(TIN_ERROR_MEMORY, message));
        out.push(Stmt::when(failed, report));
        if must_be_held {
            let index = self.exprs.idx(self.slots.len() as i64);
            self.slots.insert(buffer, index);
            out.push(Stmt::store(self.held, index, pointer));
        }
    }
}
