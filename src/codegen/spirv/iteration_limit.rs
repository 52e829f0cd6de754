//! Finds out whether the driver cut a loop short.
//!
//! Mesa's software driver gives a thread 65,535 iterations for all its loops, and after that ends each loop at once.
//! So a kernel with loops ends with one more, whose length only the host knows. Other devices leave it out.

use rspirv::spirv::{Decoration, Op as Opcode, StorageClass};

use super::interface::{binding, block, decorate};
use super::{IN_ORDER, Writer};
use crate::ir::{Kernel, Scalar, Stmt, contains};

/// Tells the runtime that the first scalar is 0, and so has the place and the value of one more buffer's offset.
const ZERO_FIRST: &str = "tintype_zero_first";

impl Writer<'_> {
    pub fn check_iteration_limit(&mut self, kernel: &Kernel) {
        if !contains(&kernel.body, &|stmt| matches!(stmt, Stmt::For(_))) {
            return;
        }
        let module = &mut self.module;
        module.builder.source_extension(ZERO_FIRST);
        let (word, truth, class) =
            (module.scalar(Scalar::U32), module.scalar(Scalar::Bool), StorageClass::StorageBuffer);
        let is_wanted = module.builder.spec_constant_false(truth);
        decorate(module, is_wanted, Decoration::SpecId, 0);
        let record = block(module, &[(word, 0), (word, 4)]);
        let record = binding(module, class, record, kernel.buffers.len() as u32 + 1);

        self.when(is_wanted, |this| {
            let (zero, one, length) = (this.module.word(0), this.module.word(1), this.read_word(class, record, &[0]));
            let iterations = this.count(Scalar::U32, zero, length, |_, _| {});
            let is_short = this.module.emit(Opcode::INotEqual, Scalar::Bool, &[iterations, length]);
            this.when(is_short, |this| {
                let flag = this.module.access(class, Scalar::U32, record, &[one]);
                this.module.builder.store(flag, one, None, []).expect(IN_ORDER);
            });
        });
    }
}
