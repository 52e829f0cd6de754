//! Brings a kernel's guards and clamps down to 32 bits.
//!
//! A coordinate in a kernel is an offset, which differs between threads, plus a base that the host knows. The offset spans
//! under 2^32, but the base may be anything, so their sum needs 64 bits to be compared. The host can instead subtract
//! the base from the bound, and saturate that just beyond every offset, within 32 bits, so nothing changes.
//!
//! ```text
//! x + a < n               i32(x) < saturate(n - a)
//! min(x + a, n)           min(i32(x), saturate(n - a)) + a + min(n - a - saturate(n - a), 0)
//! ```

use crate::ir::{Block, ExprId, Exprs, Map, Op, Scalar, Type, visit_mut};

/// Limits are multiples of this, so that neighbouring offsets share one bound.
const STEP: i128 = 1 << 26;

/// `is_uniform` says whether a value is the same for every thread.
pub fn narrow_comparisons(exprs: &mut Exprs, body: &mut Block, mut is_uniform: impl FnMut(&Exprs, ExprId) -> bool) {
    let mut done = Map::default();
    let mut step = |exprs: &mut Exprs, id, args: &[ExprId]| {
        let id = exprs.rebuild(id, args);
        narrowed(exprs, id, &mut is_uniform).unwrap_or(id)
    };
    visit_mut(body, &mut |stmt| {
        for root in stmt.exprs_mut() {
            *root = exprs.transform(*root, &mut done, |_, _| true, &mut step);
        }
    });
}

fn narrowed(exprs: &mut Exprs, id: ExprId, is_uniform: &mut impl FnMut(&Exprs, ExprId) -> bool) -> Option<ExprId> {
    let (op, [a, b]) = (exprs.op(id), exprs[id].args[..].try_into().ok()?);
    let is_extreme = matches!(op, Op::Min | Op::Max);
    let is_wide = |value| exprs.ty(value) == Type::IDX && !exprs.range(value).fits(Scalar::I32);
    if !(is_extreme || op.is_comparison()) || !(is_wide(a) || is_wide(b)) || is_uniform(exprs, id) {
        return None;
    }
    let (a, b) = if is_extreme && is_uniform(exprs, a) { (b, a) } else { (a, b) };
    if is_extreme && !is_uniform(exprs, b) {
        return None;
    }

    // a - b is offset - bound.
    let mut varying = exprs.difference(a, b);
    let uniform = varying.take_terms(|atom, _| is_uniform(exprs, atom));
    let (offset, uniform) = (exprs.sum(&varying), exprs.sum(&uniform));
    let (limit, bias) = centre(exprs, offset)?;
    let (offset, bound) = (exprs.add(offset, bias), exprs.idx(bias));
    let bound = exprs.sub(bound, uniform);
    let saturated = exprs.clamp(bound, -limit, limit);
    let [offset, narrow_bound] = [offset, saturated].map(|value| exprs.cast(Scalar::I32, value));
    let result = exprs.binary(op, offset, narrow_bound);
    if !is_extreme {
        return Some(result);
    }
    let (result, excess) = (exprs.cast(Scalar::Idx, result), exprs.sub(bound, saturated));
    let (base, rest) = (exprs.sub(b, bound), exprs.binary(op, excess, 0));
    let base = exprs.add(base, rest);
    Some(exprs.add(result, base))
}

/// A limit that fits `i32`, and what to add to the offset to bring it strictly within that. The less the limit, the more
/// room is left for the other side of a clamp.
fn centre(exprs: &Exprs, offset: ExprId) -> Option<(i64, i64)> {
    let (lo, hi) = exprs.range(offset).ints();
    let with_limit = |bias: i128| (((lo + bias).abs().max((hi + bias).abs()) / STEP + 1) * STEP, bias);
    let (limit, bias) = [0, -1 << 30, 1 << 30].into_iter().map(with_limit).min_by_key(|choice| choice.0)?;
    Some((i32::try_from(limit).ok()?.into(), bias as i64))
}
