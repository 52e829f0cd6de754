//! Keeps each `Memory::Variable` in a register. A store gives it a new value, and where paths meet, the
//! variables that either may have changed become parameters of the block.

use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, Value};
use indexmap::IndexSet;

use super::function::{Translator, machine_type};
use crate::ir::{ExprId, VarId};

impl Translator<'_, '_> {
    /// It starts as zero, because every path to a block must give it some value.
    pub fn declare_variable(&mut self, buffer: VarId) {
        let ty = self.variable_types[&buffer];
        let zero = self.constant(ty.scalar, 0);
        let zero = if ty.is_vector() { self.at.ins().splat(machine_type(ty), zero) } else { zero };
        self.variables.insert(buffer, zero);
    }

    /// The value that `buffer` holds, if it is a variable.
    pub fn variable(&self, buffer: ExprId) -> Option<Value> {
        self.variables.get(&self.exprs.as_var(buffer)?).copied()
    }

    pub fn arguments(&self, carried: &IndexSet<VarId>) -> Vec<BlockArg> {
        carried.iter().map(|var| self.variables[var].into()).collect()
    }

    /// Goes on at a block whose last parameters are the `carried` variables.
    pub fn begin_with(&mut self, block: clif::Block, carried: &IndexSet<VarId>) {
        for var in carried {
            self.variables[var] = self.at.func.dfg.append_block_param(block, machine_type(self.variable_types[var]));
        }
        self.begin(block);
    }
}
