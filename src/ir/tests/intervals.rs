//! `Intervals` holds every value, and a narrower scope never gives wider bounds.

use fastrand::Rng;

use super::random::{Generator, OPS, State, is_nan, listing, pick, seeds, simplified};
use crate::ir::interpret::Tape;
use crate::ir::{ExprId, Exprs, Interval, Intervals, Map, Op, Range, Scalar, Type, VarId, decode_float, evaluate};
use crate::ir::{decode_int, encode_int};

type Span = (i64, i64);

fn span_within(rng: &mut Rng, (lo, hi): Span) -> Span {
    let [a, b] = [(); 2].map(|()| {
        let inner = rng.i64(lo..=hi);
        let small = rng.i64(-2..=2).clamp(lo, hi);
        pick(rng, &[lo, hi, inner, inner, small])
    });
    (a.min(b), a.max(b))
}

/// The bounds of an expression over two variables, whose own bounds are variables or constants.
struct Bounds {
    ends: [[VarId; 2]; 2],
    ty: Scalar,
    tape: Tape,
}

impl Bounds {
    /// The ends are constants if `fixed` gives them, and otherwise left for `at` to give.
    fn new(exprs: &mut Exprs, root: ExprId, scope: &[VarId], fixed: Option<[Span; 2]>) -> Bounds {
        let ends = [[(); 2]; 2].map(|pair| pair.map(|()| exprs.new_var_in("", Type::IDX, Range::between(-999, 999))));
        let intervals = [0, 1].map(|at| match fixed {
            Some(spans) => Interval { lo: exprs.idx(spans[at].0), hi: exprs.idx(spans[at].1) },
            None => Interval { lo: exprs.var(ends[at][0]), hi: exprs.var(ends[at][1]) },
        });
        let Interval { lo, hi } = Intervals::new(exprs, scope.iter().copied().zip(intervals)).of(exprs, root);
        let ty = if exprs.scalar(root).is_float() { exprs.scalar(root) } else { Scalar::Idx };
        assert_eq!([exprs.ty(lo), exprs.ty(hi)], [ty.into(); 2]);
        assert!([lo, hi].iter().all(|&end| !exprs.reads_memory(end) && !scope.iter().any(|&var| exprs.uses(end, var))));
        Bounds { ends, ty, tape: Tape::new(exprs, &[lo, hi]) }
    }

    fn at(&self, state: &State, spans: [Span; 2]) -> Range {
        let mut state = state.clone();
        for ([lo, hi], span) in self.ends.into_iter().zip(spans) {
            state.vars.extend([(lo, span.0 as u64), (hi, span.1 as u64)]);
        }
        let ends = state.run(&self.tape);
        span_of(self.ty, ends[0], ends[1])
    }
}

fn span_of(ty: Scalar, lo: u64, hi: u64) -> Range {
    match ty.is_float() {
        true => Range::Float(decode_float(ty, lo), decode_float(ty, hi)),
        false => Range::Int(decode_int(ty, lo), decode_int(ty, hi)),
    }
}

/// False if any end is NaN.
fn encloses(outer: Range, inner: Range) -> bool {
    match (outer, inner) {
        (Range::Int(a, b), Range::Int(c, d)) => a <= c && d <= b,
        (Range::Float(a, b), Range::Float(c, d)) => a <= c && d <= b,
        _ => false,
    }
}

#[test]
fn each_operation_on_bytes_is_sound_and_monotonic() {
    use Op::*;
    let mut rng = Rng::with_seed(1);
    let ops = [Add, Sub, Mul, Div, Mod, Min, Max, And, Or, Xor, Shl, Shr];
    for (op, ty) in ops.into_iter().flat_map(|op| [(op, Scalar::I8), (op, Scalar::U8), (op, Scalar::Idx)]) {
        if ty == Scalar::Idx && matches!(op, And | Or | Xor | Shl | Shr) {
            continue;
        }
        let all: Span = if ty == Scalar::U8 { (0, 255) } else { (-128, 127) };
        let result = |a: i64, b: i64| decode_int(ty, evaluate(op, ty, ty, &[a as u64, b as u64])) as i32;
        let table: Vec<Vec<i32>> = (all.0..=all.1).map(|a| (all.0..=all.1).map(|b| result(a, b)).collect()).collect();
        let reached = |[a, b]: [Span; 2]| {
            let (mut least, mut greatest) = (i32::MAX, i32::MIN);
            for row in &table[(a.0 - all.0) as usize..=(a.1 - all.0) as usize] {
                for &value in &row[(b.0 - all.0) as usize..=(b.1 - all.0) as usize] {
                    least = if value < least { value } else { least };
                    greatest = if value > greatest { value } else { greatest };
                }
            }
            Range::Int(least.into(), greatest.into())
        };
        for case in 0..36 {
            // The rules choose by the second operand's declared range, and by whether it varies.
            let declared = if case < 3 { all } else { span_within(&mut rng, all) };
            let fixed = rng.i64(declared.0..=declared.1.min(declared.0 + 9));
            let mut exprs = Exprs::default();
            let vars = [all, declared].map(|span| exprs.new_var_in("", Type::IDX, Range::between(span.0, span.1)));
            let mut args = vars.map(|var| exprs.var(var)).map(|value| exprs.cast(ty, value));
            if case % 3 == 2 {
                args[1] = exprs.constant(ty, encode_int(ty, fixed.into()));
            }
            let root = exprs.intern(op, ty.into(), &args);
            let bounds = Bounds::new(&mut exprs, root, &vars[..if case % 3 == 0 { 2 } else { 1 }], None);
            let state = State { vars: Map::from_iter([(vars[1], fixed as u64)]), memory: 0 };
            let mut spans = [all, if case % 3 == 0 { declared } else { (fixed, fixed) }];
            let mut wider = bounds.at(&state, spans);
            for _ in 0..5 {
                let range = bounds.at(&state, spans);
                assert!(encloses(range, reached(spans)), "{op:?} of {ty} {spans:?} leaves {range:?}");
                assert!(encloses(wider, range), "{op:?} of {ty} {spans:?} widens {wider:?} to {range:?}");
                (wider, spans) = (range, spans.map(|span| span_within(&mut rng, span)));
            }
        }
    }
}

/// Floats of `x` that are finite, sometimes NaN, infinite, clamped, fixed or unknown.
fn float_operands(exprs: &mut Exprs, x: VarId, fixed: VarId) -> [ExprId; 9] {
    let (index, fixed, memory) = (exprs.var(x), exprs.var(fixed), exprs.null());
    let x = exprs.cast(Scalar::F32, index);
    let (ratio, huge, root) = (exprs.div(x, x), exprs.mul(x, 3e38), exprs.unary(Op::Sqrt, x));
    let loaded = exprs.build(Op::Load, Scalar::F32.into(), &[memory, index]);
    // These two may be NaN although one bound is finite.
    let (capped, floored) = (exprs.min(x, fixed), exprs.max(x, fixed));
    [x, ratio, huge, capped, floored, exprs.mul(x, fixed), exprs.clamp(root, 0.5, 1.5), fixed, loaded]
}

#[test]
fn each_operation_on_floats_is_sound_and_monotonic() {
    use Op::*;
    let mut exprs = Exprs::default();
    let scope = [(); 2].map(|()| exprs.new_var_in("", Type::IDX, Range::between(-2, 2)));
    let fixed = [(); 2].map(|()| exprs.new_var("", Scalar::F32));
    let [lefts, rights] = [0, 1].map(|at| float_operands(&mut exprs, scope[at], fixed[at]));
    let mut roots = Vec::new();
    for left in lefts {
        roots.extend([Neg, Abs, Sqrt, Floor, Ceil, Round, Trunc].map(|op| exprs.unary(op, left)));
        roots.extend([Scalar::U8, Scalar::I32, Scalar::F16, Scalar::F64].map(|to| exprs.cast(to, left)));
        for right in rights {
            roots.extend([Add, Sub, Mul, Div, Min, Max].map(|op| exprs.binary(op, left, right)));
        }
    }
    let mut rng = Rng::with_seed(1);
    let specials = [0.0, -0.0, -2.5, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN].map(|v| u64::from(v.to_bits()));
    for root in roots {
        let (ty, tape) = (exprs.scalar(root), Tape::new(&exprs, &[root]));
        let bounds = Bounds::new(&mut exprs, root, &scope, None);
        for round in 0..2 * specials.len() {
            let values = [specials[round / 2], pick(&mut rng, &specials)];
            let mut state = State { vars: fixed.into_iter().zip(values).collect(), memory: rng.u64(..) };
            let spans = [(); 2].map(|()| span_within(&mut rng, (-2, 2)));
            let range = bounds.at(&state, spans);
            assert!(
                encloses(bounds.at(&state, [(-2, 2); 2]), range),
                "{spans:?} {state:x?}\n{}",
                listing(&exprs, root)
            );
            for (x, y) in (spans[0].0..=spans[0].1).flat_map(|x| (spans[1].0..=spans[1].1).map(move |y| (x, y))) {
                state.vars.extend([(scope[0], x as u64), (scope[1], y as u64)]);
                let bits = state.run(&tape)[0];
                let is_held = is_nan(ty, bits) || encloses(range, span_of(ty, bits, bits));
                assert!(is_held, "{bits:#x} is outside {range:?} for {state:x?}\n{}", listing(&exprs, root));
            }
        }
    }
}

fn assert_sound_and_monotonic(mut generator: Generator, seed: u64) {
    let declared = [(-300, 300), pick(&mut generator.rng, &[(-9, 9), (0, 12), (1, 5)])];
    let scope = declared.map(|span| generator.new_var(Scalar::Idx, Range::between(span.0, span.1)));
    // The bounds of a `u64` do not fit an `Idx`; a coordinate made from one is cast first.
    let ty = Some(generator.any_type()).filter(|&ty| ty != Scalar::U64).unwrap_or(Scalar::Idx);
    let mut root = generator.expr(ty, 4);
    if seed.is_multiple_of(2) {
        root = simplified(&mut generator.exprs, root, &mut Map::default());
    }
    let tape = Tape::new(&generator.exprs, &[root]);
    let symbolic = Bounds::new(&mut generator.exprs, root, &scope, None);
    for round in 0..3 {
        let mut state = generator.state();
        let wide = declared.map(|span| span_within(&mut generator.rng, span));
        let narrow = wide.map(|span| span_within(&mut generator.rng, span));
        // A scope is itself only a bound, so it may pass what a variable declares.
        let wide = wide.map(|(lo, hi)| (lo - round, hi + round));
        let (outer, inner) = (symbolic.at(&state, wide), symbolic.at(&state, narrow));
        let exprs = &mut generator.exprs;
        let folded = if round == 0 { Bounds::new(exprs, root, &scope, Some(narrow)).at(&state, narrow) } else { inner };
        let context =
            |state: &State| format!("seed {seed}, {narrow:?} in {wide:?}, {state:x?}\n{}", listing(exprs, root));
        assert!(encloses(outer, inner), "{outer:?} widens to {inner:?}: {}", context(&state));
        assert!(encloses(outer, folded), "{outer:?} widens to the constant {folded:?}: {}", context(&state));
        for _ in 0..8 {
            state.vars.extend(scope.into_iter().zip(narrow.map(|span| {
                let (lo, hi) = span_within(&mut generator.rng, span);
                pick(&mut generator.rng, &[lo, hi]) as u64
            })));
            state.memory = generator.rng.u64(..);
            let bits = state.run(&tape)[0];
            let value = span_of(ty, bits, bits);
            let is_held = is_nan(ty, bits) || (encloses(inner, value) && encloses(folded, value));
            assert!(is_held, "{value:?} is outside {inner:?} or {folded:?}: {}", context(&state));
        }
    }
}

#[test]
fn random_expressions_are_sound_and_monotonic() {
    for seed in seeds(500) {
        let mut generator = Generator::new(seed);
        // The bits of a NaN are not defined, so a bound and its value may disagree about them.
        let has_floats = generator.types.iter().any(|ty| ty.is_float());
        generator.ops.retain(|&op| op != Op::Bitcast || !has_floats);
        assert_sound_and_monotonic(generator, seed);
    }
}

#[test]
fn random_coordinates_are_sound_and_monotonic() {
    use Op::*;
    for seed in seeds(400) {
        let mut generator = Generator::new(seed);
        generator.types =
            vec![Scalar::Idx, Scalar::Idx, pick(&mut generator.rng, &[Scalar::Idx, Scalar::U8, Scalar::I32])];
        generator.ops = vec![Add, Sub, Mul, Div, Div, Mod, Min, Max, Select, Lt, Cast, Shl, Shr, Load];
        assert_sound_and_monotonic(generator, seed);
    }
}

#[test]
fn random_floats_are_sound_and_monotonic() {
    for seed in seeds(400) {
        let mut generator = Generator::new(seed);
        let float = pick(&mut generator.rng, &[Scalar::F16, Scalar::F32, Scalar::F64]);
        generator.types = vec![float, float, Scalar::Idx, pick(&mut generator.rng, &[Scalar::F16, Scalar::I32])];
        generator.ops = OPS.into_iter().filter(|&op| op != Op::Bitcast).collect();
        generator.ops.extend([Op::Cast, Op::Cast, Op::Cast, Op::Cast, Op::Div, Op::Mul, Op::Min, Op::Max]);
        assert_sound_and_monotonic(generator, seed);
    }
}

#[test]
fn a_divisor_that_is_never_zero_may_have_bounds_that_cross_zero() {
    for ty in [Scalar::Idx, Scalar::F32] {
        // 60 / (x / y + 1), where `y` may be zero, so that the bounds of `x / y` are symmetric.
        let mut exprs = Exprs::default();
        let scope = [(); 2].map(|()| exprs.new_var_in("", Type::IDX, Range::between(0, 9)));
        let [x, y] = scope.map(|var| exprs.var(var));
        let ratio = exprs.div(x, y);
        let divisor = exprs.add(ratio, 1);
        let (dividend, divisor) = (exprs.int(ty, 60), exprs.cast(ty, divisor));
        let root = exprs.div(dividend, divisor);
        let [lo, hi] = [6, 60].map(|end| exprs.int(ty, end));
        let bounds = Bounds::new(&mut exprs, root, &scope, None).at(&State::default(), [(0, 9); 2]);
        assert_eq!(bounds, exprs.range(lo).hull(exprs.range(hi)));
    }
}
