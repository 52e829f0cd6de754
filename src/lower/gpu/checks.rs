//! Lets a check that fails inside a kernel reach the caller.
//!
//! A kernel cannot return an error, and many threads may fail at once, while the message should show the values of one
//! failure, the same on every run. So a thread that fails writes to a record and goes on, which is safe because no
//! bound rests on such a check, and the host tests the record after the launch. The record takes only atomic minima.
//! Each word holds the failing iteration's number above four bits of a value, so the earliest failure wins every word
//! without a lock.
//!
//! Needs loop nests. Leaves no `Assert` in a kernel, and with `prints` no `Print`.
//!
//! ```text
//! gpu_blocks x: assert in[x] >= 0        allocate failure; failure[..] = NONE
//!                                        gpu_blocks x: if in[x] < 0: atomic failure[..] min= x << 4 | ..
//!                                        assert failure[0] == NONE
//! ```

use super::prints::record_prints;
use super::{bits_of, replace_kernels};
use crate::ir::{Block, ExprId, Exprs, Memory, Message, Module, Op, Scalar, Stmt, StoreMode, VarId};

const NONE: i64 = u32::MAX as i64;
const DIGIT_BITS: i64 = 4;
/// Of a 64-bit value.
const DIGITS: i64 = 64 / DIGIT_BITS;

pub fn report_failed_checks(module: &mut Module) {
    let exprs = &mut module.exprs;
    replace_kernels(&mut module.functions[0].body, &mut |stmt, block| {
        let (buffer, first) = (exprs.new_var("failure", Scalar::Ptr), exprs.int(Scalar::U32, 0));
        let (mut record, mut kernel) = (Record { buffer, words: 0, tests: Block::new() }, vec![stmt]);
        record.take_checks(exprs, &mut kernel, first);
        record_prints(exprs, &mut kernel);
        if record.words > 0 {
            let (zero, count, none) = (exprs.idx(0), exprs.idx(record.words), exprs.int(Scalar::U32, NONE.into()));
            block.push(Stmt::Allocate { buffer, element: Scalar::U32, count, memory: Memory::Any });
            block.push(exprs.serial_loop("word", zero, count, |_, index| vec![Stmt::store(buffer, index, none)]));
        }
        block.extend(kernel.into_iter().chain(record.tests));
    });
}

/// The failures of one kernel.
struct Record {
    buffer: VarId,
    words: i64,
    /// For the host.
    tests: Block,
}

impl Record {
    /// `iteration` numbers the iterations of the loops around `block`.
    fn take_checks(&mut self, exprs: &mut Exprs, block: &mut Block, iteration: ExprId) {
        for stmt in block {
            match stmt {
                Stmt::Assert { condition, code, message } => {
                    let report = self.add(exprs, *code, std::mem::take(message), iteration);
                    *stmt = Stmt::when(exprs.not(*condition), report);
                }
                Stmt::For(each) => {
                    // A loop that is sometimes shorter counts as its longest, where that is known.
                    let most = exprs.upper_bound(each.end);
                    let extent = if most < 1 << 16 { exprs.idx(most as i64) } else { each.end };
                    let [counter, extent] = [exprs.var(each.var), extent].map(|value| exprs.cast(Scalar::U32, value));
                    let before = exprs.mul(iteration, extent);
                    let iteration = exprs.add(before, counter);
                    self.take_checks(exprs, &mut each.body, iteration);
                }
                _ => stmt.blocks_mut().into_iter().for_each(|inner| self.take_checks(exprs, inner, iteration)),
            }
        }
    }

    /// Makes room for one check, and gives the code that records its failure.
    fn add(&mut self, exprs: &mut Exprs, code: i32, mut message: Message, iteration: ExprId) -> Block {
        let (buffer, flag, rank) = (self.buffer, exprs.idx(self.words), exprs.binary(Op::Shl, iteration, DIGIT_BITS));
        let lower = |index, value| Stmt::Store { buffer, index, value, mode: StoreMode::Atomic(Op::Min) };
        let mut report = vec![lower(flag, rank)];
        self.words += 1;
        for value in &mut message.values {
            let (ty, start) = (exprs.scalar(*value), self.words);
            let bits = bits_of(exprs, *value);
            let (bits, zero, end) = (exprs.cast(Scalar::U64, bits), exprs.idx(0), exprs.idx(DIGITS));
            report.push(exprs.serial_loop("digit", zero, end, |exprs, place| {
                let shift = exprs.mul(place, DIGIT_BITS);
                let shift = exprs.cast(Scalar::U64, shift);
                let digit = exprs.shr(bits, shift);
                let digit = last_digit(exprs, Scalar::U32, digit);
                vec![lower(exprs.add(place, start), exprs.or(rank, digit))]
            }));
            *value = self.read_value(exprs, ty, start);
            self.words += DIGITS;
        }
        let recorded = exprs.load(Scalar::U32, buffer, flag);
        self.tests.push(Stmt::Assert { condition: exprs.eq(recorded, NONE), code, message });
        report
    }

    fn read_value(&self, exprs: &mut Exprs, ty: Scalar, start: i64) -> ExprId {
        let bits = (0..DIGITS).fold(exprs.int(Scalar::U64, 0), |bits, place| {
            let index = exprs.idx(start + place);
            let word = exprs.load(Scalar::U32, self.buffer, index);
            let digit = last_digit(exprs, Scalar::U64, word);
            let digit = exprs.binary(Op::Shl, digit, place * DIGIT_BITS);
            exprs.or(bits, digit)
        });
        if !ty.is_float() {
            return exprs.cast(ty, bits);
        }
        let bits = exprs.cast(ty.unsigned(), bits);
        exprs.bitcast(ty, bits)
    }
}

fn last_digit(exprs: &mut Exprs, to: Scalar, value: ExprId) -> ExprId {
    let value = exprs.cast(to, value);
    exprs.and(value, (1 << DIGIT_BITS) - 1)
}
