//! The functions that give float operations IEEE's bits on any device.
//!
//! One that only keeps subnormal numbers has the control `Const`, and starts with the plain instruction. On a device
//! that keeps them itself, the runtime puts that instruction in place of each call.

use rspirv::spirv::{FunctionControl, Op as Opcode, Word};

use super::{IN_ORDER, Writer};
use crate::ir::math::{Routine, Steps};
use crate::ir::{Map, Op, Scalar};

/// Routines by name, with their functions.
pub type Called = Map<&'static str, (&'static Routine, Word)>;

fn subtraction(float: Scalar) -> &'static Routine {
    Routine::of(Op::Sub, float, float, false).expect("a difference can be subnormal")
}

impl<'a> Writer<'a> {
    /// `None` if the device's own instruction will do.
    pub fn call_routine(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[Word]) -> Option<Word> {
        let routine = self.routines.as_ref().and(Routine::of(op, from, to, self.may_flush))?;
        if let Some(result) = self.compare_with_large(op, from, operands) {
            return Some(result);
        }
        let mut operands = operands.to_vec();
        if op == Op::Lt {
            self.function_of(subtraction(from));
            // NVIDIA would make a negation of the difference from a zero that it can see, and that flushes.
            for operand in &mut operands {
                if self.floats.get(operand) == Some(&0.0) {
                    *operand = self.cast(self.vars[&self.zero], Scalar::U32, from);
                }
            }
        }
        let function = self.function_of(routine);
        Some(self.call(routine, function, &operands))
    }

    fn function_of(&mut self, routine: &'static Routine) -> Word {
        let called = self.routines.as_mut().expect("only the entry adds routines");
        called.entry(&routine.name).or_insert_with(|| (routine, self.module.builder.id())).1
    }

    fn call(&mut self, routine: &Routine, function: Word, operands: &[Word]) -> Word {
        let result = self.module.emit(Opcode::FunctionCall, routine.to, &[&[function], operands].concat());
        if routine.own.is_some() {
            self.forbid_contraction(routine.op, result);
        }
        result
    }

    /// Comes after the entry's end.
    pub fn define_routines(&mut self) {
        let called = self.routines.take().unwrap_or_default();
        called.values().for_each(|&(routine, function)| self.define(routine, function, &called));
    }

    fn define(&mut self, routine: &'a Routine, function: Word, called: &Called) {
        let [from, to] = [routine.from, routine.to].map(|ty| self.module.scalar(ty));
        let control = if routine.own.is_some() { FunctionControl::CONST } else { FunctionControl::INLINE };
        let builder = &mut self.module.builder;
        let signature = builder.type_function(to, routine.operands.iter().map(|_| from));
        builder.begin_function(to, Some(function), control, signature).expect(IN_ORDER);
        let operands: Vec<Word> =
            routine.operands.iter().map(|_| builder.function_parameter(from).expect(IN_ORDER)).collect();
        self.block = builder.begin_block(None).expect(IN_ORDER);
        self.exprs = &routine.exprs;
        self.vars = routine.operands.iter().copied().zip(operands.iter().copied()).collect();
        if let Some(own) = routine.own {
            let value = self.operation(routine.op, routine.from, routine.to, &operands);
            self.vars.insert(own, value);
        }

        let mut result = if routine.op == Op::Lt {
            let (subtract, function) = called[subtraction(routine.from).name.as_str()];
            let difference = self.call(subtract, function, &[operands[1], operands[0]]);
            self.is_positive(difference, routine.from)
        } else {
            self.steps(&routine.usual)
        };
        if let Some((condition, rare)) = &routine.rare {
            let (condition, mut ways) = (self.value(*condition), vec![(result, self.block)]);
            self.when(condition, |this| ways.push((this.steps(rare), this.block)));
            result = self.module.builder.phi(to, None, ways).expect(IN_ORDER);
        }
        self.module.builder.ret_value(result).expect(IN_ORDER);
        self.module.builder.end_function().expect(IN_ORDER);
    }

    fn steps(&mut self, steps: &Steps) -> Word {
        self.statements(&steps.bindings);
        self.value(steps.value)
    }
}
