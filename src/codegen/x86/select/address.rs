//! Sums of indices, and the addressing modes that they become.

use iced_x86::Mnemonic::{Imul, Sub};
use smallvec::{SmallVec, smallvec};

use super::Selector;
use crate::codegen::address::{Parts, Sum};
use crate::codegen::x86::machine::{Arg, Base, Memory, Reg};
use crate::ir::{ExprId, Op, Scalar, Type, VarId};

/// About how many addresses a loop can keep in registers.
const MAX_BASES: usize = 8;

impl Selector<'_> {
    /// Whether `sum` would take `id` apart.
    pub fn is_sum(&self, id: ExprId) -> bool {
        let node = &self.exprs[id];
        node.ty == Type::IDX
            && (matches!(node.op, Op::Add | Op::Sub)
                || (node.op == Op::Mul && self.exprs.as_idx(node.args[1]).is_some()))
    }

    pub fn sum(&mut self, id: ExprId) -> Sum<Reg> {
        if !self.is_sum(id) && self.exprs.as_idx(id).is_none() {
            return Sum::new(&[(self.value(id), 1)], 0);
        }
        let mut sum = Sum::new(&[], 0);
        // Left to right, as lowering ordered the terms.
        let mut pending: SmallVec<[(ExprId, i64); 8]> = smallvec![(id, 1)];
        while let Some((id, factor)) = pending.pop() {
            match (self.exprs.op(id), &self.exprs[id].args[..]) {
                (Op::Const(bits), _) => sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(bits as i64)),
                (Op::Add, &[a, b]) => pending.extend([(b, factor), (a, factor)]),
                (Op::Sub, &[a, b]) => pending.extend([(b, factor.wrapping_neg()), (a, factor)]),
                (Op::Mul, &[a, b]) if let Some(by) = self.exprs.as_idx(b) => pending.push((a, factor.wrapping_mul(by))),
                _ => sum.add(self.value(id), factor),
            }
        }
        sum
    }

    pub fn total(&mut self, Sum { mut terms, constant }: Sum<Reg>) -> Reg {
        terms.retain(|term| term.1 != 0);
        terms.sort_by_key(|term| term.1 < 0);
        let mut total: Option<Reg> = None;
        for (reg, factor) in terms {
            let Some(so_far) = total else {
                total = Some(self.times(reg, factor));
                continue;
            };
            let next = match factor {
                1 | 2 | 4 | 8 => self.lea(indexed(Memory::at(Base::Reg(so_far), 0, 0), reg, factor)),
                -1 => self.update(Sub, so_far, Arg::Any(reg, 8)),
                _ => {
                    let product = self.times(reg, factor);
                    self.lea(indexed(Memory::at(Base::Reg(so_far), 0, 0), product, 1))
                }
            };
            self.sums.insert(next, Sum::new(&[(so_far, 1), (reg, factor)], 0));
            total = Some(next);
        }
        let Some(total) = total else { return self.integer_constant(constant) };
        let result = match i32::try_from(constant) {
            Ok(0) => return total,
            Ok(offset) => self.lea(Memory::at(Base::Reg(total), offset, 0)),
            Err(_) => {
                let constant = self.integer_constant(constant);
                self.lea(indexed(Memory::at(Base::Reg(total), 0, 0), constant, 1))
            }
        };
        self.sums.insert(result, Sum::new(&[(total, 1)], constant));
        result
    }

    fn times(&mut self, reg: Reg, factor: i64) -> Reg {
        let product = match factor {
            1 => return reg,
            2 | 3 | 5 | 9 => self.lea(indexed(Memory::at(Base::Reg(reg), 0, 0), reg, factor - 1)),
            _ if i32::try_from(factor).is_ok() => self.general(Imul, &[Arg::Any(reg, 8), Arg::Immediate(factor)]),
            _ => {
                let factor = self.integer_constant(factor);
                self.update(Imul, factor, Arg::Any(reg, 8))
            }
        };
        self.sums.insert(product, Sum::new(&[(reg, factor)], 0));
        product
    }

    pub fn local_address(&mut self, buffer: VarId) -> Reg {
        self.lea(Memory::at(Base::Locals, self.locals[&buffer], 0))
    }

    pub fn start_of_var(&self, buffer: VarId, bytes: u32) -> Memory {
        match self.locals.get(&buffer) {
            Some(&offset) => Memory::at(Base::Locals, offset, bytes),
            None => Memory::at(Base::Reg(self.vars[&buffer]), 0, bytes),
        }
    }

    pub fn start_of(&mut self, buffer: ExprId, bytes: u32) -> Memory {
        match self.exprs.as_var(buffer) {
            Some(var) => self.start_of_var(var, bytes),
            None => Memory::at(Base::Reg(self.value(buffer)), 0, bytes),
        }
    }

    /// The `bytes` from an element on.
    pub fn element(&mut self, buffer: ExprId, index: ExprId, element: Scalar, bytes: u32) -> Memory {
        let start = self.start_of(buffer, bytes);
        self.element_from(start, index, element)
    }

    /// A loop with more rows than registers reloads one value for each access either way. If that is the row's offset and
    /// not its address, nothing need be worked out for it ahead of the loop.
    fn with_row_as_index(&mut self, place: Memory, index: &Sum<Reg>, element: Scalar) -> Option<Memory> {
        self.innermost.as_ref().filter(|innermost| innermost.bases.len() >= MAX_BASES)?;
        let [(a, 1), (b, 1)] = index.terms[..] else { return None };
        let [row, varying] = if self.is_invariant(a) { [a, b] } else { [b, a] };
        (self.is_invariant(row) && !self.is_invariant(varying)).then_some(())?;
        let (size, constant) = (i64::from(element.bytes()), i16::try_from(index.constant).ok()?);
        let base = Base::Reg(self.lea(indexed(place, varying, size)));
        Some(indexed(Memory::at(base, i32::from(constant) * size as i32, place.bytes), row, size))
    }

    pub fn element_from(&mut self, mut place: Memory, index: ExprId, element: Scalar) -> Memory {
        let index = self.sum(index);
        if let Some(place) = self.with_row_as_index(place, &index, element) {
            return place;
        }
        let is_invariant = self.innermost.is_some().then_some(|reg| self.is_invariant(reg));
        let Parts { mut invariant, mut varying, displacement } =
            index.split(element.bytes(), is_invariant, |reg| self.sums.get(&reg).cloned());
        // Equal sums then become equal instructions, which are made once.
        invariant.sort_by_key(|term| term.0.vreg());
        varying.terms.sort_by_key(|term| term.0.vreg());

        let size = i64::from(element.bytes());
        if !invariant.is_empty() {
            let row = self.total(Sum { terms: invariant, constant: 0 });
            let base = self.lea(indexed(place, row, size));
            self.innermost.iter_mut().for_each(|innermost| _ = innermost.bases.insert(base));
            place = Memory::at(Base::Reg(base), 0, place.bytes);
        }
        place.offset += displacement;
        match (&varying.terms[..], varying.constant) {
            ([], 0) => place,
            (&[(reg, factor @ (1 | 2 | 4 | 8))], 0) if factor * size <= 8 => indexed(place, reg, factor * size),
            _ => indexed(place, self.total(varying), size),
        }
    }
}

fn indexed(place: Memory, index: Reg, scale: i64) -> Memory {
    Memory { index: Some((index, 8)), scale: scale as u8, ..place }
}
