//! Parameters' values, and the shapes of buffers.

use tintype::ElementType;

use super::extremes::WIDE_PARAM;
use super::{Dice, Theme};
use crate::case::{Call, Case};
use crate::harness::trial::{Caller, FloatMode, Shape};
use crate::harness::{Layout, Region, values};
use crate::reach;

/// False if the algorithm is too costly even on small buffers.
pub fn draw(dice: &mut Dice, case: &mut Case) -> bool {
    // The simulator interprets kernels, which is slow. And where dependences lie, outputs grow to hold them anyway.
    let is_small = dice.1.is_simulated || dice.1.theme == Some(Theme::Dependences);
    let (mut calls, first) = (Vec::new(), if is_small { 2 } else { 0 });
    for _ in 0..dice.between(2, 3) {
        let is_affordable = (first..6).any(|attempt| {
            case.calls = vec![call(dice, case, attempt)];
            reach::settle(case)
        });
        if !is_affordable {
            return false;
        }
        calls.append(&mut case.calls);
    }
    case.calls = calls;
    true
}

/// Repeats the first call with another parameter, and then as it was, so that one must miss what is kept and one can use it.
pub fn repeat_first(dice: &mut Dice, case: &mut Case) {
    let (first, mut other) = (case.calls[0].clone(), case.calls[0].clone());
    let param = dice.below(2);
    other.params[param] = u64::from(other.params[param] == 0);
    case.calls.splice(1..2, [other, first]);
}

pub fn caller(dice: &mut Dice) -> Caller {
    if dice.1.is_simulated {
        return Caller::default();
    }
    let modes = [FloatMode::FlushToZero, FloatMode::RoundDown, FloatMode::RoundUp, FloatMode::RoundToZero];
    let (odds, flushing) = if dice.1.has_extremes { (40, 6) } else { (8, 1) };
    let float_mode = dice.chance(odds).then(|| modes[dice.weighted(&[flushing, 1, 1, 1])]);
    Caller { has_small_stack: dice.1.fills_stack || dice.chance(25), float_mode }
}

/// Each attempt is smaller than the last.
fn call(dice: &mut Dice, case: &Case, attempt: i32) -> Call {
    let params = case.params.iter().enumerate().map(|(id, &element)| match element {
        _ if id == WIDE_PARAM || (id == 3 && dice.1.has_extremes && dice.chance(40)) => dice.extreme(element),
        ElementType::I32 => dice.pick(&[-1, 0, 0, 1, 1, 2, 3, 4, 5, 8, 9i32]).cast_unsigned().into(),
        _ => values::random(element, &mut dice.0),
    });
    let params = params.collect();
    let centre = if attempt == 0 && dice.chance(10) { dice.between(-1 << 24, 1 << 24) } else { 0 };
    let is_aligned = dice.1.on_gpu && attempt == 0 && dice.chance(40);
    let mut shape = |rank: usize, least: usize| {
        if is_aligned {
            // Only then do kernels load and store vectors.
            let extents =
                (0..rank).map(|d| extent(dice, d, rank, 0).max(1).next_multiple_of(if d == 0 { 4 } else { 1 }));
            let region = Region { extents: extents.collect(), origin: vec![0; rank] };
            return Shape { region, layout: Layout::Dense, seed: dice.0.u64(..100) };
        }
        let origin = (0..rank).map(|_| centre + if dice.chance(40) { 0 } else { dice.between(-9, 9) }).collect();
        let extents = (0..rank).map(|d| extent(dice, d, rank, attempt).max(least)).collect();
        Shape { region: Region { origin, extents }, layout: layout(dice), seed: dice.0.u64(..100) }
    };
    let inputs = case.inputs.iter().map(|input| shape(input.rank, 1)).collect();
    Call { params, inputs, stages: case.stages.iter().map(|stage| shape(stage.rank, 0)).collect() }
}

fn extent(dice: &mut Dice, d: usize, rank: usize, attempt: i32) -> usize {
    let most = match (d, rank) {
        (0, 1) => 150,
        (0, 2) => 48,
        (0, 3) | (1, 2) => 20,
        (0 | 1, _) => 9,
        _ => 4,
    };
    let most = (most / (attempt + 1)).max(2);
    (match dice.weighted(&[2, 7, 12, 79]) {
        0 => 0,
        1 => 1,
        2 => 1 << dice.between(1, most.ilog2() as i32),
        _ => dice.between(2, most),
    }) as usize
}

fn layout(dice: &mut Dice) -> Layout {
    match dice.weighted(&[45, 15, 25, 15]) {
        0 => Layout::Dense,
        1 => Layout::Padded,
        2 => dice.pick(&[Layout::Transposed, Layout::Reversed, Layout::Spread, Layout::Interleaved]),
        _ => Layout::Shuffled(dice.0.u8(..)),
    }
}
