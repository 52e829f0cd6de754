//! Draws a case from a seed and its number.

mod algorithm;
mod calls;
mod expressions;
mod kernels;
mod loops;
mod placement;
mod schedule;
mod stages;

use crate::case::Case;
use crate::reach;

/// What a case is for.
#[derive(Clone, Copy)]
pub struct Aim {
    pub on_gpu: bool,
    /// False for a device that may round them otherwise than the interpreter, which casts and tests would amplify.
    pub has_floats: bool,
}

impl Aim {
    fn lanes(self) -> u32 {
        if self.on_gpu { 1 } else { 8 }
    }
}

pub struct Dice(fastrand::Rng, Aim);

impl Dice {
    fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    fn between(&mut self, lo: i32, hi: i32) -> i32 {
        self.0.i32(lo..=hi)
    }

    fn below(&mut self, count: usize) -> usize {
        self.0.usize(..count)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn any_of<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.0.choice(choices.into_iter().collect::<Vec<T>>())
    }

    /// An index, with odds in proportion to the weights.
    fn weighted(&mut self, weights: &[u32]) -> usize {
        let mut rest = self.0.u32(..weights.iter().sum::<u32>());
        weights.iter().position(|&weight| rest.checked_sub(weight).map(|left| rest = left).is_none()).unwrap()
    }
}

pub fn case(seed: u64, number: u64, aim: Aim) -> Case {
    // Streams whose states lie a few steps apart would repeat each other.
    let stir = |value: u64| fastrand::Rng::with_seed(value).u64(..);
    let dice = &mut Dice(fastrand::Rng::with_seed(stir(stir(seed) ^ number)), aim);
    loop {
        let mut case = algorithm::draw(dice);
        if calls::draw(dice, &mut case) {
            case.schedule = schedule::draw(dice, &mut case);
            if reach::settle(&mut case) {
                return case;
            }
        }
    }
}
