//! Finds fixed-point instructions in plain integer arithmetic on vectors, and the fewest bits that it needs.
//!
//! Users widen their pixels so that nothing overflows, and each doubling of the width doubles the instructions.
//! Machines also have single instructions for rounded averages, saturation and the like, which reach this pass as
//! several operations. `fixed_point` matches those patterns. The rest is narrowed: the low bits of a sum or a product
//! depend only on those of its operands, and other operations can be done in a narrow type when their operands' ranges
//! fit it. A tree is narrowed only if all its leaves are narrow already.
//!
//! ```text
//! u8((i32(a) + i32(b) + 1) / 2)          average(a, b)
//! u8((i32(a) + i32(b) + i32(c)) / 3)     u8((u16(a) + u16(b) + u16(c)) / 3)
//! ```

use super::fixed_point::{Idiom, in_own_width, on_exact_values, products};
use crate::ir::{Args, Block, Capabilities, ExprId, Exprs, Map, Op, Scalar, Type, recurse, visit_mut};

pub fn find(exprs: &mut Exprs, block: &mut Block, capabilities: &Capabilities) {
    let mut finder = Finder { exprs, capabilities, whole: Map::default(), low: Map::default() };
    visit_mut(block, &mut |stmt| stmt.exprs_mut().into_iter().for_each(|id| *id = finder.whole(*id)));
}

/// One load of both scalars, if they are widened from elements that lie side by side.
fn neighbours(exprs: &mut Exprs, scalars: [ExprId; 2]) -> Option<ExprId> {
    let [first, second] = scalars.map(|id| {
        let load = exprs[id].args.first().copied().filter(|_| exprs.op(id) == Op::Cast);
        load.filter(|&load| exprs.op(load) == Op::Load)
    });
    let (element, first, second) = (exprs.scalar(first?), exprs.args(first?), exprs.args(second?));
    let is_next = first[0] == second[0] && exprs.add(first[1], 1) == second[1];
    (is_next && matches!(element, Scalar::U8 | Scalar::I8 | Scalar::I16))
        .then(|| exprs.build(Op::Load, element.lanes(2), &first))
}

/// A vector of `i32`, each of which holds the two lanes of `pair` as `i16`.
fn repeated_pair(exprs: &mut Exprs, pair: ExprId, register: Type, ty: Type) -> ExprId {
    if ty != register {
        let half = repeated_pair(exprs, pair, register, ty.with_lanes(ty.lanes / 2));
        return exprs.build(Op::Concat, ty, &[half, half]);
    }
    let (element, count) = (exprs.scalar(pair), ty.bytes() as u16);
    let both = exprs.build(Op::Bitcast, Scalar::integer(false, 2 * element.bits()).into(), &[pair]);
    let mut words = exprs.broadcast(both, count / (2 * element.bytes() as u16));
    if element.bits() == 8 {
        // Unlike a cast, this moves no byte out of its 16, which is slower.
        let bytes = Scalar::U8.lanes(count);
        let (values, zeros) = (exprs.build(Op::Bitcast, bytes, &[words]), exprs.int(bytes, 0));
        let [low, high] = if element.is_signed() { [zeros, values] } else { [values, zeros] };
        let picks = (0..count).map(|byte| byte % 2 * count + byte / 16 * 16 + byte % 16 / 2);
        let unpacked = exprs.shuffle(low, high, picks.collect());
        words = exprs.build(Op::Bitcast, Scalar::I16.lanes(count / 2), &[unpacked]);
        words = exprs.shr(words, if element.is_signed() { 8 } else { 0 });
    }
    exprs.build(Op::Bitcast, ty, &[words])
}

struct Finder<'a> {
    exprs: &'a mut Exprs,
    capabilities: &'a Capabilities,
    whole: Map<ExprId, ExprId>,
    low: Map<(ExprId, u32), Option<ExprId>>,
}

impl Finder<'_> {
    /// The same value.
    fn whole(&mut self, id: ExprId) -> ExprId {
        if self.exprs[id].args.is_empty() {
            return id;
        }
        if let Some(&done) = self.whole.get(&id) {
            return done;
        }
        let result = recurse(|| {
            self.improved(id).unwrap_or_else(|| {
                let args: Args = self.exprs.args(id).into_iter().map(|arg| self.whole(arg)).collect();
                self.exprs.rebuild(id, &args)
            })
        });
        self.whole.insert(id, result);
        result
    }

    fn improved(&mut self, id: ExprId) -> Option<ExprId> {
        let (op, ty) = (self.exprs.op(id), self.exprs.ty(id));
        if !ty.is_vector() || !ty.scalar.is_integer() || ty.scalar == Scalar::Idx || !op.is_lanewise() {
            return None;
        }
        if op == Op::Cast {
            let value = self.exprs[id].args[0];
            let from = self.exprs.scalar(value);
            let is_narrowing = from.is_integer() && from.bits() > ty.scalar.bits();
            let widths =
                [8, 16, 32].into_iter().filter(|&bits| is_narrowing && (ty.scalar.bits()..from.bits()).contains(&bits));
            let low = widths.into_iter().find_map(|bits| self.low(value, bits))?;
            return Some(self.exprs.cast(ty.scalar, low));
        }
        for bits in [8, 16, 32].into_iter().filter(|&bits| bits < ty.scalar.bits()) {
            if let Some(narrow) = self.holding(&[id], bits)
                && let Some(value) = self.exact(id, narrow)
            {
                return Some(self.exprs.cast(ty.scalar, value));
            }
        }
        if let Some(Idiom { op, operands }) = in_own_width(self.exprs, id)
            && self.capabilities.has_in_pieces(op, ty)
        {
            let [a, b] = operands.map(|operand| self.whole(operand));
            return Some(self.exprs.binary(op, a, b));
        }
        self.multiplied(id)
    }

    /// A product, or a sum of them, by the instructions that multiply narrower integers.
    fn multiplied(&mut self, id: ExprId) -> Option<ExprId> {
        let (ty, args) = (self.exprs.ty(id), self.exprs.args(id));
        if ty.scalar.bits() == 64 && self.exprs.op(id) == Op::Mul && self.capabilities.has_in_pieces(Op::MulHalves, ty)
        {
            let wide = self.holding(&args, 32)?.with_bits(64);
            let [a, b] = [args[0], args[1]].map(|arg| self.whole(arg)).map(|arg| self.exprs.cast(wide, arg));
            let product = self.exprs.binary(Op::MulHalves, a, b);
            return Some(self.exprs.cast(ty.scalar, product));
        }
        if ty.scalar.bits() != 32 || !self.capabilities.has_in_pieces(Op::MulPairs, ty.with_scalar(Scalar::I32)) {
            return None;
        }
        let (factors, others) = products(self.exprs, id)?;
        let mut terms: Vec<ExprId> = others.into_iter().map(|term| self.whole(term)).collect();
        for pair in factors.chunks(2) {
            let [a, b] = [0, 1].map(|side| self.paired(pair[0][side], pair.get(1).map(|second| second[side]), side));
            let sum = self.exprs.binary(Op::MulPairs, a, b);
            terms.push(self.exprs.cast(ty.scalar, sum));
        }
        terms.into_iter().reduce(|sum, term| self.exprs.add(sum, term))
    }

    /// Two values that fit `i16`, in the halves of an `i32`. Without a second, side 1 has zero there.
    fn paired(&mut self, first: ExprId, second: Option<ExprId>, side: usize) -> ExprId {
        let (ty, first) = (self.exprs.ty(first).with_scalar(Scalar::I32), self.whole(first));
        let Some(second) = second.map(|second| self.whole(second)) else {
            let whole = self.exprs.cast(Scalar::I32, first);
            return if side == 0 || self.exprs.range(whole).ints().0 >= 0 {
                whole
            } else {
                self.exprs.and(whole, 0xffff)
            };
        };
        let exprs = &mut *self.exprs;
        if [first, second].iter().all(|&half| exprs.op(half) == Op::Broadcast) {
            if let Some(both) = neighbours(exprs, [first, second].map(|half| exprs[half].args[0])) {
                return repeated_pair(exprs, both, self.capabilities.piece_of(ty), ty);
            }
            let [low, high] = [first, second].map(|half| exprs.cast(Scalar::I32, exprs[half].args[0]));
            let (low, high) = (exprs.and(low, 0xffff), exprs.binary(Op::Shl, high, 16));
            let both = exprs.or(low, high);
            return exprs.broadcast(both, ty.lanes);
        }
        let words = [first, second].map(|half| exprs.cast(Scalar::I16, half));
        let parts = [0, 1].map(|part| exprs.build(Op::Interleave(part), exprs.ty(words[0]), &words));
        let all = exprs.build(Op::Concat, Scalar::I16.lanes(2 * ty.lanes), &parts);
        exprs.build(Op::Bitcast, ty, &[all])
    }

    /// A type of this width that holds all the values, unsigned if that does.
    fn holding(&self, ids: &[ExprId], bits: u32) -> Option<Scalar> {
        let holds = |&ty: &Scalar| ids.iter().all(|&id| self.exprs.range(id).fits(ty));
        [false, true].map(|signed| Scalar::integer(signed, bits)).into_iter().find(holds)
    }

    /// `id`, which fits `narrow`, as that type.
    fn exact(&mut self, id: ExprId, narrow: Scalar) -> Option<ExprId> {
        self.low(id, narrow.bits()).map(|low| self.exprs.cast(narrow, low))
    }

    /// The low bits of `id` in an integer of that width, if nothing wider is needed to work them out.
    fn low(&mut self, id: ExprId, bits: u32) -> Option<ExprId> {
        if let Some(&done) = self.low.get(&(id, bits)) {
            return done;
        }
        let result = recurse(|| self.make_low(id, bits));
        self.low.insert((id, bits), result);
        result
    }

    fn make_low(&mut self, id: ExprId, bits: u32) -> Option<ExprId> {
        let (op, ty, args) = (self.exprs.op(id), self.exprs.ty(id), self.exprs.args(id));
        if let Some(found) = self.fixed_point(id, bits) {
            return Some(found);
        }
        let wrapping = self.holding(&[id], bits).unwrap_or(Scalar::integer(false, bits));
        let constant = args.get(1).and_then(|&arg| self.exprs.as_int(arg));
        let is_short_shift = constant.is_some_and(|count| (0..bits.into()).contains(&count));
        let narrow = match op {
            Op::Broadcast => {
                let scalar = self.whole(args[0]);
                let scalar = self.exprs.cast(wrapping, scalar);
                return Some(self.exprs.broadcast(scalar, ty.lanes));
            }
            Op::Build if self.exprs.constant_lanes(id, ty.lanes).is_some() => {
                return Some(self.exprs.cast(wrapping, id));
            }
            Op::Ramp => {
                let line = [args[0], args[1]].map(|arg| self.whole(arg)).map(|arg| self.exprs.cast(wrapping, arg));
                return Some(self.exprs.build(op, ty.with_scalar(wrapping), &line));
            }
            Op::Cast if !self.exprs.scalar(args[0]).is_integer() => return None,
            Op::Cast if self.exprs.scalar(args[0]).bits() > bits => return self.low(args[0], bits),
            Op::Cast => {
                let value = self.whole(args[0]);
                return Some(self.exprs.cast(wrapping, value));
            }
            Op::Select => {
                let [then, otherwise] = [self.exact(args[1], wrapping)?, self.exact(args[2], wrapping)?];
                let condition = self.whole(args[0]);
                return Some(self.exprs.select(condition, then, otherwise));
            }
            Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor | Op::Not => wrapping,
            Op::Min | Op::Max => self.holding(&args, bits)?,
            // x86 neither multiplies nor shifts bytes.
            _ if bits == 8 => return None,
            Op::Mul => wrapping,
            Op::Shl if is_short_shift => wrapping,
            Op::Shr if is_short_shift => self.holding(&args, bits)?,
            Op::Div | Op::Mod if constant > Some(0) => self.holding(&args, bits)?,
            _ => return None,
        };
        let args: Args = args.into_iter().map(|arg| self.exact(arg, narrow)).collect::<Option<_>>()?;
        Some(self.exprs.build(op, ty.with_scalar(narrow), &args))
    }

    /// `id` as one instruction on integers of this width, and perhaps a shift.
    fn fixed_point(&mut self, id: ExprId, bits: u32) -> Option<ExprId> {
        [false, true].into_iter().find_map(|signed| {
            let narrow = Scalar::integer(signed, bits);
            let (Idiom { op, operands: [a, b] }, shift) = on_exact_values(self.exprs, id, narrow)?;
            let is_native = self.capabilities.has_in_pieces(op, self.exprs.ty(id).with_scalar(narrow));
            if !is_native || ![a, b].iter().all(|&operand| self.exprs.range(operand).fits(narrow)) {
                return None;
            }
            let (a, b) = (self.exact(a, narrow)?, self.exact(b, narrow)?);
            let value = self.exprs.binary(op, a, b);
            Some(self.exprs.shr(value, shift))
        })
    }
}
