//! Exchanges between threads.
//!
//! Vulkan does not say which threads make up a subgroup. So a kernel that exchanges values numbers its threads by
//! their subgroups, if those are all full, and otherwise has a width of 1. Its workgroup has one dimension, because
//! lavapipe starts a subgroup at each row without counting it.

use rspirv::spirv::{BuiltIn, Capability, Op as Opcode, Scope, StorageClass, Word};

use super::Writer;
use super::declarations::Declarations;
use super::interface::built_in;
use crate::ir::{ExprId, Kernel, Scalar};

/// The variables for a subgroup's size, their count, this one's number, and the thread's number in it.
pub fn declare(module: &mut Declarations) -> [Word; 4] {
    module.require(Capability::GroupNonUniform, None);
    module.require(Capability::GroupNonUniformShuffle, None);
    let word = module.scalar(Scalar::U32);
    [BuiltIn::SubgroupSize, BuiltIn::NumSubgroups, BuiltIn::SubgroupId, BuiltIn::SubgroupLocalInvocationId]
        .map(|which| built_in(module, which, word))
}

#[derive(Clone, Copy)]
pub struct Subgroup {
    pub width: Word,
    lane: Word,
}

impl Writer<'_> {
    pub fn number_threads_by_subgroup(&mut self, built_ins: [Word; 4], kernel: &Kernel) {
        let [size, count, group, lane] = built_ins.map(|variable| self.read_word(StorageClass::Input, variable, &[]));
        let module = &mut self.module;
        let (room, threads) = (module.emit(Opcode::IMul, Scalar::U32, &[size, count]), kernel.threads.iter().product());
        let [threads, one] = [threads, 1].map(|value| module.word(value));
        let are_full = module.emit(Opcode::IEqual, Scalar::Bool, &[room, threads]);
        let first = module.emit(Opcode::IMul, Scalar::U32, &[group, size]);
        let by_subgroup = module.emit(Opcode::IAdd, Scalar::U32, &[first, lane]);
        let given = self.vars[&kernel.thread_ids[0]];
        let mut rest = module.emit(Opcode::Select, Scalar::U32, &[are_full, by_subgroup, given]);
        for (id, extent) in kernel.thread_ids.iter().zip(kernel.threads) {
            let extent = module.word(extent);
            self.vars.insert(*id, module.emit(Opcode::UMod, Scalar::U32, &[rest, extent]));
            rest = module.emit(Opcode::UDiv, Scalar::U32, &[rest, extent]);
        }
        self.subgroup =
            Some(Subgroup { width: module.emit(Opcode::Select, Scalar::U32, &[are_full, size, one]), lane });
    }

    pub fn exchange(&mut self, value: ExprId, mask: ExprId) -> Word {
        let (value, mask, subgroup) = (self.value(value), self.value(mask), self.subgroup.expect("it was declared"));
        let other = self.module.emit(Opcode::BitwiseXor, Scalar::U32, &[subgroup.lane, mask]);
        let scope = self.module.word(Scope::Subgroup as u32);
        self.module.emit(Opcode::GroupNonUniformShuffle, Scalar::U32, &[scope, value, other])
    }
}
