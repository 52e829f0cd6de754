//! The steps that are code and not table: order, casts and index algebra.

use fastrand::Rng;

use crate::ir::Op::{self, *};
use crate::ir::interpret::Tape;
use crate::ir::tests::boxes::{Table, bytes, ends};
use crate::ir::tests::random::{self, State, TYPES, listing, same_value, simplified};
use crate::ir::{ExprId, Exprs, Map, Range, Scalar, Type, VarId};

fn new_var(exprs: &mut Exprs, ty: Type, range: Range) -> (VarId, ExprId) {
    let var = exprs.new_var_in("", ty, range);
    (var, exprs.var(var))
}

#[test]
fn order_is_decided_just_when_the_ranges_decide_it() {
    for ty in [Scalar::I8, Scalar::U8, Scalar::Idx] {
        let ends: Vec<i64> = ends(ty).into_iter().filter(|end| !(3..127).contains(&end.abs())).collect();
        let boxes = |op| Table::new(op, Scalar::Bool, ty).boxes([&ends; 2]);
        let (always, never) = (Range::Int(1, 1), Range::Int(0, 0));
        let comparisons = [Lt, Le, Eq, Ne].map(|op| (op, boxes(op)));
        for (at, &(spans, less)) in comparisons[0].1.iter().enumerate() {
            let mut exprs = Exprs::default();
            let args = spans.map(|span| new_var(&mut exprs, ty.into(), Range::between(span.0, span.1)).1);
            for (op, reached) in comparisons.iter().map(|(op, boxes)| (*op, boxes[at].1)) {
                let built = exprs.binary(op, args[0], args[1]);
                let decided = exprs.as_int(built).map(|value| Range::Int(value, value));
                // Two variables that can each have only the same one value are not worth a step.
                let is_open = ![always, never].contains(&reached) || (spans[0] == spans[1] && matches!(op, Eq | Ne));
                assert_eq!(decided, (!is_open).then_some(reached), "{op:?} of {ty} {spans:?}");
            }
            let lesser = if comparisons[1].1[at].1 == always { Some(0) } else { (less == never).then_some(1) };
            let built = [Min, Max].map(|op| exprs.binary(op, args[0], args[1]));
            let wanted = lesser.map_or_else(
                || [Min, Max].map(|op| exprs.intern(op, ty.into(), &args)),
                |lesser| [args[lesser], args[1 - lesser]],
            );
            assert_eq!(built, wanted, "min and max of {ty} {spans:?}");
        }
    }
}

/// Whether simplifying changed `root`. Either way, its value is the same for each of `values`.
fn assert_same(exprs: &mut Exprs, root: ExprId, vars: &[VarId], values: impl Iterator<Item = [u64; 2]>) -> bool {
    let built = simplified(exprs, root, &mut Map::default());
    if built == root {
        return false;
    }
    assert_eq!(exprs.ty(built), exprs.ty(root));
    let tape = Tape::new(exprs, &[root, built]);
    for values in values {
        let results = State { vars: vars.iter().copied().zip(values).collect(), memory: 0 }.run(&tape);
        let is_same = same_value(exprs.scalar(root), results[0], results[1]);
        assert!(is_same, "for {values:x?}\n{}became\n{}", listing(exprs, root), listing(exprs, built));
    }
    true
}

#[test]
fn every_pair_of_casts_keeps_its_value() {
    let (mut rng, mut changed) = (Rng::with_seed(1), 0);
    let is_sized = |ty| !matches!(ty, Scalar::Bool | Scalar::Idx);
    for from in TYPES {
        let narrower = [(0, 127), (0, 128), (-1, 127), (0, 256), (-129, 0)].map(|(lo, hi)| Range::Int(lo, hi));
        for range in
            narrower.into_iter().filter(|range| !from.is_float() && range.fits(from)).chain([Range::full(from)])
        {
            let values: Vec<u64> = match range {
                Range::Int(lo, hi) if hi - lo <= 256 => (lo..=hi).map(|value| value as u64).collect(),
                _ => (0..100).map(|_| random::value(&mut rng, from)).collect(),
            };
            for (between, to) in TYPES.into_iter().flat_map(|between| TYPES.map(|to| (between, to))) {
                let can_reinterpret = [from, between, to].iter().all(|&ty| is_sized(ty) && ty.bits() == from.bits());
                // A `u64` could overflow an `Idx`, so it never becomes one directly.
                if [[from, between], [between, to]].contains(&[Scalar::U64, Scalar::Idx]) {
                    continue;
                }
                for op in if can_reinterpret { &[Cast, Bitcast][..] } else { &[Cast] } {
                    let mut exprs = Exprs::default();
                    let (var, value) = new_var(&mut exprs, from.into(), range);
                    let root = [between, to].iter().fold(value, |value, &ty| exprs.intern(*op, ty.into(), &[value]));
                    changed += u32::from(assert_same(&mut exprs, root, &[var], values.iter().map(|&value| [value; 2])));
                }
            }
        }
    }
    assert!(changed > 1000, "only {changed} were simplified");
}

/// Builds `Idx` expressions without the simplifier.
struct Raw(Exprs);

impl Raw {
    fn by(&mut self, op: Op, value: ExprId, constant: i64) -> ExprId {
        let constant = self.0.idx(constant);
        self.0.intern(op, Type::IDX, &[value, constant])
    }
}

#[test]
fn index_algebra_keeps_its_value_for_all_bytes() {
    let mut changed = 0;
    // The short spans settle a quotient, or just fail to.
    for span in [bytes(Scalar::Idx), (0, 3), (0, 4), (-4, -1), (5, 6)] {
        let mut raw = Raw(Exprs::default());
        let (x, y) = [span, (0, 1)].map(|(lo, hi)| new_var(&mut raw.0, Type::IDX, Range::between(lo, hi))).into();
        let mut roots = Vec::new();
        for (factor, offset) in [-4, -1, 1, 2, 3, 8].into_iter().flat_map(|factor| [-5, 0, 3].map(|c| (factor, c))) {
            let (scaled, divided) = (raw.by(Mul, x.1, factor), raw.by(Div, x.1, factor));
            let (sum, nested) = (raw.by(Add, scaled, offset), raw.by(Add, divided, offset));
            let mixed = raw.0.intern(Sub, Type::IDX, &[sum, y.1]);
            for (dividend, divisor) in [sum, nested, mixed].into_iter().flat_map(|id| [-2, 1, 3, 4].map(|d| (id, d))) {
                roots.extend([Div, Mod].map(|op| raw.by(op, dividend, divisor)));
            }
            for other in [scaled, mixed, x.1] {
                roots.extend([Eq, Ne, Lt, Le].map(|op| raw.0.intern(op, Type::BOOL, &[sum, other])));
                roots.extend([Add, Sub, Min, Max].map(|op| raw.0.intern(op, Type::IDX, &[sum, other])));
            }
        }
        for root in roots {
            let values = (span.0..=span.1).flat_map(|x| [[x as u64, 0], [x as u64, 1]]);
            changed += u32::from(assert_same(&mut raw.0, root, &[x.0, y.0], values));
        }
    }
    assert!(changed > 3000, "only {changed} were simplified");
}
