//! Draws a case from a seed and its number.

mod algorithm;
mod calls;
mod dares;
mod dependences;
mod expressions;
mod extremes;
mod folds;
mod kernels;
mod loops;
mod merges;
mod placement;
mod recursion;
mod reductions;
mod remarks;
mod repetition;
mod reshaping;
mod scans;
mod schedule;
mod stages;
pub mod totals;
mod vocabulary;

pub use self::dares::Verdicts;
use crate::case::{Case, flattened};
use crate::reach;

#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    Cpu,
    Gpu,
    /// Its kernels have neither vectors nor lanes.
    Simulator,
}

/// A part of the language that a case is built around. Its schedule is drawn with the compiler's help.
#[derive(Clone, Copy, PartialEq)]
pub enum Theme {
    Dependences,
    Recursion,
    Steps,
    Iteration,
    Combiners,
    Scans,
    /// The rest of the language, and the rarer ways to schedule the usual stages.
    Vocabulary,
}

const THEMES: [Theme; 8] = [
    Theme::Dependences,
    Theme::Recursion,
    Theme::Steps,
    Theme::Iteration,
    Theme::Combiners,
    Theme::Scans,
    Theme::Vocabulary,
    Theme::Vocabulary,
];
/// Of so many cases, one has each entry of `THEMES`. It has no factor in common with the periods of targets.
const THEME_PERIOD: u64 = 17;

/// What a case is for. It is drawn first, so that cases which are harder to draw are no rarer.
#[derive(Clone, Copy)]
pub struct Aim {
    theme: Option<Theme>,
    on_gpu: bool,
    is_simulated: bool,
    has_fast_math: bool,
    has_remarks: bool,
    has_extremes: bool,
    /// A long chain of stages, in large tiles.
    fills_stack: bool,
}

impl Aim {
    fn draw(random: &mut fastrand::Rng, device: Device, theme: Option<Theme>) -> Aim {
        let mut chance = |percent| random.u32(..100) < percent;
        let on_gpu = device != Device::Cpu;
        let fills_stack = !on_gpu && theme.is_none() && chance(4);
        let has_fast_math = !fills_stack && theme.is_none() && chance(20);
        let extreme_odds = if theme.is_some() { 6 } else { 28 };
        let (has_remarks, has_extremes) = (chance(18), !has_fast_math && !fills_stack && chance(extreme_odds));
        let is_simulated = device == Device::Simulator;
        Aim { theme, on_gpu, is_simulated, has_fast_math, has_remarks, has_extremes, fills_stack }
    }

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

pub fn theme_of(number: u64) -> Option<Theme> {
    THEMES.get((number % THEME_PERIOD) as usize).copied()
}

pub fn case(seed: u64, number: u64, device: Device, verdicts: &mut Verdicts) -> Case {
    // Streams whose states lie a few steps apart would repeat each other.
    let stir = |value: u64| fastrand::Rng::with_seed(value).u64(..);
    let mut random = fastrand::Rng::with_seed(stir(stir(seed) ^ number));
    let aim = Aim::draw(&mut random, device, theme_of(number));
    let dice = &mut Dice(random, aim);
    loop {
        let mut case = algorithm::draw(dice);
        if calls::draw(dice, &mut case) {
            case.caller = calls::caller(dice);
            case.schedule = schedule::draw(dice, &mut case, verdicts);
            if flattened(&case.schedule).iter().any(|directive| directive.method == "memoize") {
                calls::repeat_first(dice, &mut case);
            }
            if reach::settle(&mut case) {
                remarks::set_edges(dice, &mut case);
                return case;
            }
        }
    }
}
