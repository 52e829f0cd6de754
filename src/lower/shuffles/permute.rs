//! Picks lanes from a table of a few registers, by numbers that are known only at run time.

use crate::ir::{Capabilities, ExprId, Exprs, Op, Scalar, Type};

/// How a target permutes into one register.
#[derive(Clone, Copy)]
pub struct Permuter {
    ty: Type,
    op: Op,
    /// The table is read in parts of this many elements.
    pub part: u16,
}

impl Permuter {
    /// For results of type `ty`, which fits a register.
    pub fn new(capabilities: &Capabilities, ty: Type) -> Option<Permuter> {
        let has = |op: Op, ty: Type| ty.is_vector() && capabilities.has(op, ty, ty);
        let (op, part) = match () {
            () if has(Op::PermutePair, ty) => (Op::PermutePair, ty.lanes),
            () if ty.is_vector() && ty.scalar.bits() <= 16 && has(Op::PermuteBytes, register_of_bytes(ty)) => {
                (Op::PermuteBytes, (16 / ty.scalar.bytes()) as u16)
            }
            () if has(Op::Permute, ty) => (Op::Permute, ty.lanes),
            () => return None,
        };
        Some(Permuter { ty, op, part })
    }

    /// Beyond so many elements a gather is cheaper: a permute and a blend cost about as much as two of its lanes.
    pub fn largest_table(self) -> i64 {
        let most = i64::from(self.ty.lanes / 2) * i64::from(self.part) * if self.op == Op::PermutePair { 2 } else { 1 };
        // Past this, blends cost more than a gather of words does.
        most.min(if self.ty.scalar.bits() == 8 && self.op != Op::PermutePair { 256 } else { 2048 })
    }

    /// `picks` are integers of any type, whose low bits number the elements of `parts`.
    pub fn permute(self, exprs: &mut Exprs, parts: &[ExprId], picks: ExprId) -> ExprId {
        let (whole, picks) = (picks, exprs.cast(self.ty.scalar.signed(), picks));
        let within = if parts.len() > 1 { exprs.and(picks, i64::from(self.part - 1)) } else { picks };
        let op = if self.op == Op::PermutePair && parts.len() == 1 { Op::Permute } else { self.op };
        let at_once = if op == Op::PermutePair { 2 } else { 1 };
        let permute = |parts: &[ExprId]| match op {
            Op::PermutePair => exprs.intern(op, self.ty, &[parts[0], parts[parts.len() - 1], picks]),
            Op::PermuteBytes => self.by_bytes(exprs, parts[0], within),
            _ => exprs.intern(op, self.ty, &[parts[0], within]),
        };
        let mut results: Vec<ExprId> = parts.chunks(at_once).map(permute).collect();
        // The higher bits of the picks choose among the results.
        let mut bit = i64::from(self.part) * at_once as i64;
        let mut choices = picks;
        if self.ty.scalar.bits() == 8 && parts.len() * usize::from(self.part) > 256 {
            let high = exprs.shr(whole, i64::from(bit.ilog2()));
            (choices, bit) = (exprs.cast(Scalar::I8, high), 1);
        }
        while results.len() > 1 {
            let tested = exprs.and(choices, bit);
            let is_clear = exprs.eq(tested, 0);
            results = results.chunks(2).map(|pair| exprs.select(is_clear, pair[0], pair[pair.len() - 1])).collect();
            bit *= 2;
        }
        results[0]
    }

    fn by_bytes(self, exprs: &mut Exprs, part: ExprId, mut picks: ExprId) -> ExprId {
        if self.ty.scalar.bits() == 16 {
            let doubled = exprs.mul(picks, 0x0202);
            picks = exprs.add(doubled, 0x0100);
        }
        let bytes = register_of_bytes(self.ty);
        let register = self.ty.with_lanes(self.ty.lanes.max(self.part));
        let operands = [part, picks].map(|operand| {
            let filled = exprs.repeated(operand, register.lanes);
            exprs.build(Op::Bitcast, bytes, &[filled])
        });
        let permuted = exprs.intern(Op::PermuteBytes, bytes, &operands);
        let permuted = exprs.build(Op::Bitcast, register, &[permuted]);
        exprs.slice(permuted, 0, self.ty.lanes)
    }
}

fn register_of_bytes(ty: Type) -> Type {
    Scalar::I8.lanes(ty.bytes().max(16) as u16)
}
