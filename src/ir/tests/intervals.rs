//! `Intervals` holds every value, and a narrower scope never gives wider bounds.

use fastrand::Rng;

use super::boxes::{Span, Table, bytes, encloses, ends};
use super::random::{Generator, OPS, State, TYPES, is_nan, listing, pick, seeds, simplified};
use crate::ir::interpret::Tape;
use crate::ir::{ExprId, Exprs, Interval, Intervals, Map, Op, Range, Scalar, Type, VarId, decode_float, evaluate};
use crate::ir::{MathFn, decode_int, encode_int, math};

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
        Bounds { ends, ty, tape: expanded(exprs, &[lo, hi]) }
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

/// A tape of `roots`, with their math functions written out.
fn expanded(exprs: &mut Exprs, roots: &[ExprId]) -> Tape {
    let step = |exprs: &mut Exprs, id, args: &[ExprId]| match exprs.op(id) {
        Op::Math(function) => math::expand(exprs, function, args, false),
        op => exprs.intern(op, exprs.ty(id), args),
    };
    let done = &mut Map::default();
    let roots: Vec<ExprId> = roots.iter().map(|&root| exprs.transform(root, done, |_, _| true, step)).collect();
    Tape::new(exprs, &roots)
}

fn span_of(ty: Scalar, lo: u64, hi: u64) -> Range {
    match ty.is_float() {
        true => Range::Float(decode_float(ty, lo), decode_float(ty, hi)),
        false => Range::Int(decode_int(ty, lo), decode_int(ty, hi)),
    }
}

/// Every box is enclosed by its bounds, and those by the bounds of any larger box.
fn assert_holds_on_boxes(exprs: &mut Exprs, root: ExprId, vars: [VarId; 2], boxes: &[([Span; 2], Range)]) {
    // With one variable in scope, the other is fixed, and the rules choose differently.
    for varying in [2, 1] {
        let bounds = Bounds::new(exprs, root, &vars[..varying], None);
        let mut found: Vec<([Span; 2], Range)> = Vec::new();
        for &(spans, reached) in boxes.iter().filter(|(spans, _)| varying == 2 || spans[1].0 == spans[1].1) {
            let range = bounds.at(&State { vars: Map::from_iter([(vars[1], spans[1].0 as u64)]), memory: 0 }, spans);
            assert!(encloses(range, reached), "{spans:?} leaves {range:?}\n{}", listing(exprs, root));
            found.push((spans, range));
        }
        let lines = |side: usize| {
            let mut lines: Map<Span, Vec<(Span, Range)>> = Map::default();
            found
                .iter()
                .for_each(|&(spans, range)| lines.entry(spans[1 - side]).or_default().push((spans[side], range)));
            lines.into_iter().map(|line| line.1)
        };
        for line in lines(0).chain(lines(1)) {
            for (outer, inner) in line.iter().flat_map(|outer| line.iter().map(move |inner| (outer, inner))) {
                let is_inside = outer.0.0 <= inner.0.0 && inner.0.1 <= outer.0.1;
                assert!(!is_inside || encloses(outer.1, inner.1), "{outer:?} to {inner:?}\n{}", listing(exprs, root));
            }
        }
    }
}

fn few_ends(ty: Scalar) -> &'static [i64] {
    if ty.is_signed() { &[-128, -3, -1, 0, 1, 7, 127] } else { &[0, 1, 7, 8, 128, 255] }
}

fn operands(ty: Scalar, declared: [Span; 2]) -> (Exprs, [VarId; 2], [ExprId; 2]) {
    let mut exprs = Exprs::default();
    let vars = declared.map(|span| exprs.new_var_in("", Type::IDX, Range::between(span.0, span.1)));
    let args = vars.map(|var| exprs.var(var)).map(|value| exprs.cast(ty, value));
    (exprs, vars, args)
}

#[test]
fn each_rule_holds_on_every_box_of_bytes() {
    use Op::*;
    let ops = [Add, Sub, Mul, Div, Mod, Min, Max, And, Or, Xor, Shl, Shr];
    for ty in [Scalar::I8, Scalar::U8, Scalar::Idx] {
        for &op in if ty == Scalar::Idx { &ops[..7] } else { &ops } {
            let (table, all) = (Table::new(op, ty, ty), bytes(ty));
            // Declared signs and shift counts choose among the rules.
            let mut cases = vec![[all, all]];
            if matches!(op, Mul | Div | Mod | Shl | Shr) {
                cases.extend([[(0, 127), all], [all, (0, 7)], [all, (1, 127)]]);
                cases.extend(ty.is_signed().then_some([all, (-128, -1)]));
            }
            for declared in cases {
                let (mut exprs, vars, args) = operands(ty, declared);
                let root = exprs.intern(op, ty.into(), &args);
                let [a, b] = declared.map(|(lo, hi)| {
                    few_ends(ty).iter().copied().filter(|end| (lo..=hi).contains(end)).collect::<Vec<_>>()
                });
                assert_holds_on_boxes(&mut exprs, root, vars, &table.boxes([&a, &b]));
            }
            for constant in if matches!(op, Shl | Shr) { &[0, 1, 2, 3, 4, 5, 6, 7, 8, 127] } else { few_ends(ty) } {
                let (mut exprs, vars, [a, _]) = operands(ty, [all; 2]);
                let b = exprs.int(ty, (*constant).into());
                let root = exprs.intern(op, ty.into(), &[a, b]);
                assert_holds_on_boxes(&mut exprs, root, vars, &table.boxes([few_ends(ty), &[*constant]]));
            }
        }
    }
}

#[test]
fn casts_and_selects_of_bytes_hold_every_value() {
    for ty in [Scalar::I8, Scalar::U8] {
        let (mut exprs, vars, [a, b]) = operands(ty, [bytes(ty); 2]);
        let mut roots: Vec<ExprId> = TYPES.iter().map(|&to| exprs.cast(to, a)).collect();
        for tested in [a, b] {
            let (condition, other) = (exprs.lt(tested, 5), exprs.shr(a, 2));
            roots.push(exprs.select(condition, other, b));
        }
        // See `a_u64_has_bounds_in_order`.
        roots.retain(|&root| !(ty.is_signed() && exprs.scalar(root) == Scalar::U64));
        let (ends, (first, last)) = (ends(ty), bytes(ty));
        for (root, fixed) in roots.into_iter().flat_map(|root| [(root, 0), (root, 100)]) {
            let (to, tape) = (exprs.scalar(root), Tape::new(&exprs, &[root]));
            let value = |a: i64| {
                let bits =
                    State { vars: vars.into_iter().zip([a as u64, fixed as u64]).collect(), memory: 0 }.run(&tape)[0];
                span_of(to, bits, bits)
            };
            let values: Vec<Range> = (first..=last).map(value).collect();
            let spans = ends.iter().flat_map(|&lo| ends.iter().filter(move |&&hi| hi >= lo).map(move |&hi| (lo, hi)));
            let boxes = spans.map(|(lo, hi)| {
                let reached = values[(lo - first) as usize..=(hi - first) as usize].iter().copied().reduce(Range::hull);
                ([(lo, hi), (fixed, fixed)], reached.unwrap())
            });
            assert_holds_on_boxes(&mut exprs, root, vars, &boxes.collect::<Vec<_>>());
        }
    }
}

#[test]
fn wrapped_and_reflected_coordinates_have_exact_bounds() {
    let mut exprs = Exprs::default();
    let vars = [(); 2].map(|()| exprs.new_var_in("", Type::IDX, Range::between(-999, 999)));
    let [x, period] = vars.map(|var| exprs.var(var));
    let wrapped = exprs.rem(x, period);
    let mut roots = vec![wrapped];
    for offset in [-1, 0, 3] {
        let turn = exprs.add(period, offset);
        let back = exprs.sub(turn, wrapped);
        roots.push(exprs.min(wrapped, back));
    }
    for root in roots {
        let (bounds, tape) = (Bounds::new(&mut exprs, root, &vars[..1], None), Tape::new(&exprs, &[root]));
        for (period, lo) in [-3, 0, 1, 2, 5, 6].into_iter().flat_map(|period| (-7..7).map(move |lo| (period, lo))) {
            let mut reached = None;
            for hi in lo..lo + 15 {
                let state = State { vars: Map::from_iter(vars.into_iter().zip([hi as u64, period as u64])), memory: 0 };
                let value = state.run(&tape)[0] as i64;
                let hull = Range::between(value, value).hull(reached.unwrap_or(Range::between(value, value)));
                assert_eq!(
                    bounds.at(&state, [(lo, hi); 2]),
                    hull,
                    "{lo} to {hi} by {period}\n{}",
                    listing(&exprs, root)
                );
                reached = Some(hull);
            }
        }
    }
}

#[test]
fn magnitudes_have_exact_bounds_unless_they_wrap() {
    for ty in [Scalar::I8, Scalar::U8, Scalar::Idx, Scalar::F32] {
        let (mut exprs, vars, [a, b]) = operands(ty, [bytes(ty); 2]);
        let mut roots = vec![exprs.mul(a, a)];
        if ty.is_float() {
            roots.push(exprs.unary(Op::Abs, a));
        } else {
            let (greater, less, zero) = (exprs.max(a, b), exprs.min(a, b), exprs.int(ty, 0));
            let (negated, back) = (exprs.sub(zero, a), exprs.sub(b, a));
            roots.push(exprs.sub(greater, less));
            roots.extend(ty.is_signed().then(|| exprs.max(a, negated)));
            roots.extend([Op::Min, Op::Max].iter().filter(|_| ty == Scalar::Idx).map(|&op| exprs.binary(op, a, back)));
        }
        for (root, fixed) in roots.into_iter().flat_map(|root| [(root, 0), (root, 7)]) {
            let (bounds, tape) = (Bounds::new(&mut exprs, root, &vars[..1], None), Tape::new(&exprs, &[root]));
            let state = |a: i64| State { vars: vars.into_iter().zip([a as u64, fixed as u64]).collect(), memory: 0 };
            let value = |a: i64| state(a).run(&tape)[0];
            let mut boxes = Vec::new();
            for &lo in few_ends(ty) {
                for &hi in few_ends(ty).iter().filter(|&&hi| hi >= lo) {
                    let reached = (lo..=hi).map(value).map(|bits| span_of(ty, bits, bits)).reduce(Range::hull).unwrap();
                    if -8 <= lo && hi <= 8 {
                        assert_eq!(bounds.at(&state(0), [(lo, hi); 2]), reached, "{}", listing(&exprs, root));
                    }
                    boxes.push(([(lo, hi), (fixed, fixed)], reached));
                }
            }
            assert_holds_on_boxes(&mut exprs, root, vars, &boxes);
        }
    }
}

#[test]
fn a_u64_has_bounds_in_order() {
    let mut exprs = Exprs::default();
    let var = exprs.new_var("", Scalar::U64);
    let any = exprs.var(var);
    let huge = exprs.max(any, -2);
    for (value, lo) in [(any, 0), (huge, i64::MAX)] {
        let bounds = Intervals::new(&mut exprs, []).of(&mut exprs, value);
        assert_eq!([bounds.lo, bounds.hi].map(|end| exprs.as_idx(end)), [Some(lo), Some(i64::MAX)]);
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
fn float_operands(exprs: &mut Exprs, x: VarId, fixed: VarId) -> [ExprId; 10] {
    let (index, fixed, memory) = (exprs.var(x), exprs.var(fixed), exprs.null());
    let x = exprs.cast(Scalar::F32, index);
    let (ratio, huge, root) = (exprs.div(x, x), exprs.mul(x, 3e38), exprs.unary(Op::Sqrt, x));
    let loaded = exprs.build(Op::Load, Scalar::F32.into(), &[memory, index]);
    // These may be NaN although a bound is finite, or leaves out 0.
    let (capped, floored, shifted) = (exprs.min(x, fixed), exprs.max(x, fixed), exprs.add(root, 3.0));
    [x, ratio, huge, capped, floored, shifted, exprs.mul(x, fixed), exprs.clamp(root, 0.5, 1.5), fixed, loaded]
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
        roots.extend([MathFn::Sin, MathFn::Atan, MathFn::Exp].map(|function| exprs.unary(Op::Math(function), left)));
        roots.push(exprs.mul(left, left));
        roots.extend([Neg, Abs, Sqrt, Floor, Ceil, Round, Trunc].map(|op| exprs.unary(op, left)));
        roots.extend([Scalar::U8, Scalar::I32, Scalar::F16, Scalar::F64].map(|to| exprs.cast(to, left)));
        for right in rights {
            roots.extend([Add, Sub, Mul, Div, Min, Max].map(|op| exprs.binary(op, left, right)));
        }
    }
    // A NaN becomes 0, which the offset keeps out of the bounds of the numbers.
    for root in roots.clone() {
        if exprs.scalar(root).is_float() {
            let moved = exprs.add(root, 100.0);
            roots.push(exprs.cast(Scalar::I32, moved));
        }
    }
    let mut rng = Rng::with_seed(1);
    let specials = [0.0, -0.0, -2.5, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN].map(|v| u64::from(v.to_bits()));
    for root in roots {
        let (ty, tape) = (exprs.scalar(root), expanded(&mut exprs, &[root]));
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

fn assert_sound_and_monotonic(generator: Generator, seed: u64) {
    assert_sound_and_monotonic_with(generator, seed, |generator, _| {
        // The bounds of a `u64` do not fit an `Idx`; a coordinate made from one is cast first.
        let ty = Some(generator.any_type()).filter(|&ty| ty != Scalar::U64).unwrap_or(Scalar::Idx);
        generator.expr(ty, 4)
    });
}

/// `draw` makes an expression of the variables in scope.
fn assert_sound_and_monotonic_with(
    mut generator: Generator,
    seed: u64,
    draw: impl FnOnce(&mut Generator, [VarId; 2]) -> ExprId,
) {
    let declared = [(-300, 300), pick(&mut generator.rng, &[(-9, 9), (0, 12), (1, 5)])];
    let scope = declared.map(|span| generator.new_var(Scalar::Idx, Range::between(span.0, span.1)));
    let mut root = draw(&mut generator, scope);
    let ty = generator.exprs.scalar(root);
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
fn random_float_coordinates_are_sound_and_monotonic() {
    use Op::*;
    for seed in seeds(400) {
        let mut generator = Generator::new(seed);
        let float = pick(&mut generator.rng, &[Scalar::F16, Scalar::F32]);
        generator.types = vec![float];
        generator.ops = vec![Add, Sub, Mul, Div, Min, Max, Neg, Abs, Sqrt, Floor, Select, Lt];
        assert_sound_and_monotonic_with(generator, seed, |generator, scope| {
            for var in scope {
                let index = generator.exprs.var(var);
                let position = generator.exprs.cast(float, index);
                generator.share(position, 3);
            }
            let position = generator.expr(float, 4);
            let moved = generator.exprs.add(position, 1000.0);
            generator.exprs.cast(Scalar::I32, moved)
        });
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
