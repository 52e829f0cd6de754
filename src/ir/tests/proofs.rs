//! Constant bounds on `Idx` sums are sound, and strong enough for lowering.

use super::random::{Generator, listing, seeds, simplified};
use crate::ir::interpret::Tape;
use crate::ir::{ExprId, Exprs, MAX_COORDINATE, Map, Op, Range, Scalar, Type};

#[test]
fn bounds_and_proofs_hold_for_random_indices() {
    use Op::*;
    for seed in seeds(600) {
        let mut generator = Generator::new(seed);
        generator.types = vec![Scalar::Idx];
        generator.ops = vec![Add, Add, Sub, Mul, Div, Div, Mod, Min, Min, Max, Max, Select, Lt];
        generator.new_var(Scalar::Idx, Range::between(-1000, 1000));
        let mut pair = [3, 2].map(|depth| generator.expr(Scalar::Idx, depth));
        if seed % 2 == 0 {
            pair = pair.map(|id| simplified(&mut generator.exprs, id, &mut Map::default()));
        }
        let difference = generator.exprs.intern(Sub, Type::IDX, &pair);
        let tape = Tape::new(&generator.exprs, &[difference]);
        let values: Vec<i128> = (0..30).map(|_| i128::from(generator.state().run(&tape)[0] as i64)).collect();
        let (least, greatest) = (*values.iter().min().unwrap(), *values.iter().max().unwrap());
        let exprs = &generator.exprs;
        assert!(
            exprs.lower_bound(difference) <= least
                && greatest <= exprs.upper_bound(difference)
                && !exprs.proves_at_most(pair[0], pair[1], greatest - 1)
                && !exprs.proves_at_most(pair[1], pair[0], -least - 1),
            "seed {seed}: it reaches {least} and {greatest}\n{}",
            listing(exprs, difference)
        );
    }
}

fn coordinates<const N: usize>() -> (Exprs, [ExprId; N]) {
    let mut exprs = Exprs::default();
    let vars = [(); N].map(|()| exprs.new_var_in("", Type::IDX, Range::between(-MAX_COORDINATE, MAX_COORDINATE)));
    let values = vars.map(|var| exprs.var(var));
    (exprs, values)
}

/// `a - b` is proved to be at most `bound`, by every route, and no less.
fn assert_tight(exprs: &mut Exprs, a: ExprId, b: ExprId, bound: i128) {
    assert!(exprs.proves_at_most(a, b, bound));
    assert!(!exprs.proves_at_most(a, b, bound - 1));
    let (forwards, backwards) = (exprs.sub(a, b), exprs.sub(b, a));
    assert_eq!((exprs.upper_bound(forwards), exprs.lower_bound(backwards)), (bound, -bound));
}

#[test]
fn a_guarded_tile_is_no_larger_than_a_whole_one() {
    let (mut exprs, [begin, end]) = coordinates();
    let whole = exprs.add(begin, 31);
    let last = exprs.min(whole, end);
    assert_tight(&mut exprs, last, begin, 31);
}

#[test]
fn nor_is_one_that_is_also_clamped() {
    let (mut exprs, [begin, end, lo, hi]) = coordinates();
    let whole = exprs.add(begin, 31);
    let last = exprs.min(whole, end);
    let [first, last] = [begin, last].map(|value| {
        let neighbour = exprs.add(value, 1);
        exprs.clamp(neighbour, lo, hi)
    });
    assert_tight(&mut exprs, last, first, 31);
}

#[test]
fn clamping_keeps_order_and_distance() {
    let (mut exprs, [a, lo, hi]) = coordinates();
    let [before, at, after] = [-1, 0, 1].map(|offset: i64| {
        let value = exprs.add(a, offset);
        exprs.clamp(value, lo, hi)
    });
    assert_tight(&mut exprs, before, at, 0);
    assert_tight(&mut exprs, after, before, 2);
}

#[test]
fn halving_a_window_halves_its_extent() {
    let (mut exprs, [begin]) = coordinates();
    for (past, bound) in [(33, 17), (32, 17), (31, 16)] {
        let [last, first] = [past, -1].map(|offset: i64| {
            let value = exprs.add(begin, offset);
            exprs.div(value, 2)
        });
        assert_tight(&mut exprs, last, first, bound);
    }
}

#[test]
fn a_guarded_tile_rounds_up_to_a_whole_one() {
    let (mut exprs, [tile, end]) = coordinates();
    let begin = exprs.mul(tile, 32);
    let whole = exprs.add(begin, 31);
    let last = exprs.min(whole, end);
    let piece = exprs.div(last, 32);
    let last_start = exprs.mul(piece, 32);
    assert_tight(&mut exprs, last_start, begin, 0);
}

#[test]
fn the_ends_of_the_type_compare_as_they_should() {
    let (mut exprs, [x, y]) = coordinates();
    let any = exprs.new_var("", Type::IDX);
    let (any, shifted) = (exprs.var(any), exprs.add(x, 5));
    let [least, greatest] = [i64::MIN, i64::MAX].map(|end| exprs.idx(end));
    assert_eq!([exprs.lower_bound(least), exprs.upper_bound(least)], [i64::MIN.into(); 2]);
    for value in [x, shifted, exprs.sub(y, 5), any, exprs.min(shifted, y)] {
        assert_eq!([exprs.max(value, least), exprs.min(value, greatest)], [value; 2]);
        assert_eq!([exprs.min(value, least), exprs.max(value, greatest)], [least, greatest]);
    }
    // The end is met only once the search has opened the `select`.
    let is_before = exprs.lt(x, y);
    let chosen = exprs.select(is_before, least, x);
    assert_eq!(exprs.lower_bound(chosen), i64::MIN.into());
    assert!(!exprs.proves_at_most(x, chosen, 0));
}
