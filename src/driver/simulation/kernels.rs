//! Runs kernels from their IR, for the simulated device.
//!
//! Each thread runs alone from one barrier to the next, so a missing barrier reads poison. An access outside its
//! buffer panics. A subgroup is one thread.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::{ptr, slice};

use tintype_runtime::simulator::{Launch, SimulatedBuffer};

use crate::ir::interpret::Tape;
use crate::ir::{
    ExprId, Exprs, Kernel, Loop, MAX_ACCESS_BYTES, Map, Memory, Op, Scalar, Stmt, StoreMode, VarId, contains, evaluate,
    from_memory, visit,
};

const POISON: u64 = 0xCDCD_CDCD_CDCD_CDCD;

#[derive(Clone)]
enum Array {
    Device(SimulatedBuffer, Scalar),
    Local(Rc<RefCell<Vec<u64>>>),
}

#[derive(Clone, Default)]
struct Thread {
    /// An array's variable holds its place in `arrays`.
    vars: Map<VarId, u64>,
    arrays: Vec<Array>,
}

pub fn run(exprs: &Exprs, kernel: &Kernel, launch: &Launch<'_>) {
    let mut tapes = Map::default();
    visit(&kernel.body, &mut |stmt| tapes.extend(stmt.exprs().into_iter().map(|&id| (id, Tape::new(exprs, &[id])))));
    let machine = Machine { exprs, tapes };

    let mut arguments = Thread::default();
    for (buffer, &memory) in kernel.buffers.iter().zip(launch.buffers) {
        arguments.bind_array(buffer.var, Array::Device(memory, buffer.element));
    }
    for (&var, &raw) in kernel.scalars.iter().zip(launch.scalars) {
        arguments.vars.insert(var, from_memory(exprs[var].ty.scalar, raw));
    }
    for block in points(launch.blocks) {
        let start = |place| {
            let mut thread = arguments.clone();
            thread.vars.extend(kernel.block_ids.into_iter().zip(block).chain(kernel.thread_ids.into_iter().zip(place)));
            thread
        };
        _ = machine.together(&kernel.body, &mut points(launch.threads).map(start).collect::<Vec<_>>());
    }
}

fn points(extents: [u32; 3]) -> impl Iterator<Item = [u64; 3]> {
    let [x, y, z] = extents.map(u64::from);
    (0..x * y * z).map(move |i| [i % x, i / x % y, i / (x * y)])
}

struct Machine<'a> {
    exprs: &'a Exprs,
    tapes: Map<ExprId, Tape>,
}

impl Machine<'_> {
    /// Breaks if the threads leave their loop.
    fn together(&self, mut block: &[Stmt], threads: &mut [Thread]) -> ControlFlow<()> {
        let is_joint = |stmt: &Stmt| matches!(stmt, Stmt::Barrier | Stmt::Allocate { memory: Memory::Shared, .. });
        while !block.is_empty() {
            let alone = block.iter().take_while(|&stmt| !contains(slice::from_ref(stmt), &is_joint)).count();
            let run = |thread| {
                let thread = slice::from_mut(thread);
                block[..alone].iter().try_for_each(|stmt| self.statement(stmt, thread))
            };
            let flows: Vec<ControlFlow<()>> = threads.iter_mut().map(run).collect();
            assert!(flows.iter().all(|&flow| flow == flows[0]), "threads part ways around a barrier");
            flows[0]?;
            let Some((joint, rest)) = block[alone..].split_first() else { break };
            self.statement(joint, threads)?;
            block = rest;
        }
        ControlFlow::Continue(())
    }

    fn statement(&self, stmt: &Stmt, threads: &mut [Thread]) -> ControlFlow<()> {
        match *stmt {
            Stmt::Let { var, value } | Stmt::Exchange { var, value, .. } => {
                let value = self.value(value, threads);
                threads[0].vars.insert(var, value);
            }
            Stmt::Store { buffer, index, value, mode } => {
                let (array, ty) = (&threads[0].arrays[threads[0].vars[&buffer] as usize], self.exprs.scalar(value));
                let (index, value) = (self.value(index, threads) as i64, self.value(value, threads));
                let old = array.load(index, ty);
                let new = match mode {
                    StoreMode::Atomic(op) => evaluate(op, ty, ty, &[value, old]),
                    StoreMode::Claim(_) => evaluate(Op::Add, ty, ty, &[value, old]),
                    StoreMode::Swap { expected, .. } if self.value(expected, threads) != old => old,
                    _ => value,
                };
                array.store(index, ty, new);
                threads[0].vars.extend(stmt.bound_var().map(|var| (var, old)));
            }
            Stmt::For(Loop { var, begin, end, ref body, .. }) => {
                for counter in self.value(begin, threads) as i64..self.value(end, threads) as i64 {
                    for thread in threads.iter_mut() {
                        thread.vars.insert(var, counter as u64);
                    }
                    if self.together(body, threads).is_break() {
                        break;
                    }
                }
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                return self.together(if self.value(condition, threads) != 0 { then } else { otherwise }, threads);
            }
            Stmt::Break => return ControlFlow::Break(()),
            Stmt::Allocate { buffer, count, .. } => {
                let array = Array::Local(Rc::new(vec![POISON; self.value(count, threads) as usize].into()));
                threads.iter_mut().for_each(|thread| thread.bind_array(buffer, array.clone()));
            }
            Stmt::Barrier | Stmt::Note(_) => {}
            _ => unreachable!("a kernel has no {stmt:?}"),
        }
        ControlFlow::Continue(())
    }

    fn value(&self, id: ExprId, threads: &[Thread]) -> u64 {
        let mut values = threads.iter().map(|thread| {
            let Ok(values) = self.tapes[&id].run::<Infallible>(|op, ty, args| match op {
                Op::Var(var) => Ok(thread.vars[&var]),
                Op::Load => Ok(thread.arrays[args[0] as usize].load(args[1] as i64, ty)),
                Op::SubgroupWidth => Ok(1),
                Op::Misalignment => Ok(thread.arrays[args[0] as usize].misalignment()),
                _ => unreachable!("a kernel has no {op:?}"),
            });
            values[0]
        });
        let first = values.next().expect("a block has a thread");
        assert!(values.all(|value| value == first), "threads part ways around a barrier");
        first
    }
}

impl Thread {
    fn bind_array(&mut self, var: VarId, array: Array) {
        self.vars.insert(var, self.arrays.len() as u64);
        self.arrays.push(array);
    }
}

impl Array {
    fn misalignment(&self) -> u64 {
        let Array::Device(buffer, element) = self else { unreachable!("others are aligned") };
        (buffer.offset % MAX_ACCESS_BYTES as usize) as u64 / u64::from(element.bytes())
    }

    fn load(&self, index: i64, ty: Scalar) -> u64 {
        let mut raw = [0; 8];
        match self {
            Array::Device(buffer, element) => {
                let (address, bytes) = place(buffer, *element, index, ty);
                // SAFETY: `place` checks that the bytes lie in the buffer, and no type is wider than `raw`.
                unsafe { ptr::copy(address, raw.as_mut_ptr(), bytes) }
            }
            Array::Local(elements) => raw = elements.borrow()[index as usize].to_le_bytes(),
        }
        from_memory(ty, u64::from_le_bytes(raw))
    }

    fn store(&self, index: i64, ty: Scalar, bits: u64) {
        match self {
            Array::Device(buffer, element) => {
                let (address, bytes) = place(buffer, *element, index, ty);
                // SAFETY: as in `load`.
                unsafe { ptr::copy(bits.to_le_bytes().as_ptr(), address, bytes) }
            }
            Array::Local(elements) => elements.borrow_mut()[index as usize] = bits,
        }
    }
}

/// The address and the size of a `ty`. Of a word that spans elements, only the first needs to be in the buffer.
fn place(buffer: &SimulatedBuffer, element: Scalar, index: i64, ty: Scalar) -> (*mut u8, usize) {
    let size = i64::from(element.bytes());
    let start = buffer.offset as i64 + index * size;
    assert!(0 <= start && start + size <= buffer.bytes as i64, "element {index} is outside {buffer:?}");
    (buffer.base.wrapping_add(start as usize), (buffer.bytes - start as usize).min(ty.bytes() as usize))
}
