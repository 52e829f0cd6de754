//! The decisions that a tuner may take otherwise than the scheduler would.
//!
//! Wherever the scheduler settles something that only timing can really tell, it picks from a list whose first option is
//! its own. The tuner overrides a pick by its position, for one definition or for all. So every candidate is a whole
//! run of the scheduler, in which the later decisions adapt to the one that was changed.

use std::cell::RefCell;

use indexmap::IndexMap;

use super::Costs;
use crate::ir::{DefinitionId, Map};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Knob {
    /// How dear a trip through memory is taken to be, and how dear inlining.
    RootCost,
    InlineCost,
    /// One of the cost model's weights, by its position.
    Weight(usize),
    /// Whether the stages between interleaved images are stored in planes.
    Planar,
    Placement,
    /// Whether a stage is computed for each row, or for each task.
    Level,
    TileWidth,
    TileHeight,
    Parallel,
    Streaming,
    VectorLoop,
    Lanes,
    RegisterTile,
    UnrolledRows,
    UnrolledSteps,
    UnrolledChannels,
    DownColumns,
    /// Whether a stage is computed to the end of its last vector.
    Tail,
    /// A GPU thread's points, and the threads of a block.
    Patch,
    Block,
    Atomic,
    /// Into how many parts a GPU cuts a reduction's domain.
    Parts,
    /// How large the slabs or tiles of a repeated stage are, and how many steps follow each other through them.
    Slab,
    SkewedSteps,
}

impl Knob {
    /// Whether it bears on all that is computed in a definition's loops.
    pub(super) fn is_of_group(self) -> bool {
        use Knob::*;
        matches!(
            self,
            TileWidth | TileHeight | Parallel | Streaming | Patch | Block | Atomic | Parts | Slab | SkewedSteps
        )
    }

    /// How often another option wins, compared with other knobs.
    fn promise(self) -> f64 {
        use Knob::*;
        match self {
            RegisterTile | Patch => 1.5,
            RootCost | TileWidth | TileHeight | Parts | Lanes | Slab | SkewedSteps => 1.0,
            InlineCost | Level | Streaming | Placement | Planar | Block | Atomic => 0.8,
            UnrolledRows | UnrolledSteps | UnrolledChannels | DownColumns => 0.6,
            Weight(_) | Tail => 0.5,
            VectorLoop | Parallel => 0.2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decision {
    knob: Knob,
    /// `None` for every definition that has no override of its own.
    definition: Option<DefinitionId>,
}

/// A decision, and the position of the option to take.
pub type Change = (Decision, usize);

#[derive(Clone, Debug, Default)]
pub struct Overrides {
    options: Map<Decision, usize>,
    costs: Costs,
}

impl Overrides {
    pub fn of(costs: Costs) -> Overrides {
        Overrides { options: Map::default(), costs }
    }

    pub fn with(&self, (decision, option): Change) -> Overrides {
        let mut changed = self.clone();
        changed.options.insert(decision, option);
        changed
    }

    fn option(&self, decision: Decision) -> usize {
        let general = || self.options.get(&Decision { definition: None, ..decision });
        self.options.get(&decision).or_else(general).copied().unwrap_or(0)
    }
}

pub(super) struct Picker<'a> {
    overrides: &'a Overrides,
    /// With how many options each had.
    met: RefCell<IndexMap<Decision, usize>>,
}

/// A definition with a smaller share of the time is not worth a candidate of its own.
const MIN_SHARE: f64 = 0.015;
/// Options are listed from the likeliest, and each is taken to be this much less so than the one before.
const DECAY: f64 = 0.8;
const WEIGHT_FACTORS: [f64; 5] = [1.0, 2.0, 0.5, 4.0, 0.25];

impl<'a> Picker<'a> {
    pub fn new(overrides: &'a Overrides) -> Self {
        Picker { overrides, met: RefCell::default() }
    }

    pub fn pick<T: Clone>(&self, knob: Knob, definition: impl Into<Option<DefinitionId>>, options: &[T]) -> T {
        let decision = Decision { knob, definition: definition.into() };
        self.met.borrow_mut().insert(decision, options.len());
        options.get(self.overrides.option(decision)).unwrap_or(&options[0]).clone()
    }

    /// The weights that bear on a CPU or a GPU, as the tuner has scaled them.
    pub fn costs(&self, is_gpu: bool) -> Costs {
        let mut costs = self.overrides.costs;
        for (position, (_, weight)) in costs.weights(is_gpu).into_iter().enumerate() {
            *weight *= self.pick(Knob::Weight(position), None, &WEIGHT_FACTORS);
        }
        costs
    }

    /// Whether to do the opposite of what the scheduler would.
    pub fn flips(&self, knob: Knob, definition: impl Into<Option<DefinitionId>>) -> bool {
        self.pick(knob, definition, &[false, true])
    }

    /// Every other option of the decisions that were met, the most promising first. `share` is that of the pipeline's time
    /// on which a decision bears.
    pub fn changes(&self, share: impl Fn(Knob, DefinitionId) -> f64) -> Vec<Change> {
        let mut decisions: Vec<(Decision, usize, f64)> = Vec::new();
        let mut for_all: IndexMap<Knob, (usize, f64, f64)> = IndexMap::new();
        for (&decision, &options) in self.met.borrow().iter() {
            let own = decision.definition.map_or(1.0, |definition| share(decision.knob, definition));
            decisions.push((decision, options, own));
            let (most_options, total, largest) = for_all.entry(decision.knob).or_default();
            (*most_options, *total, *largest) = (options.max(*most_options), *total + own, largest.max(own));
        }
        // The two costs move all stages' places at once, and more gently.
        let is_spread = |knob: Knob, total: f64, largest: f64| knob != Knob::Placement && total > 1.5 * largest;
        for (knob, (options, total, largest)) in for_all {
            let general = (Decision { knob, definition: None }, options, total.min(1.0));
            decisions.extend(is_spread(knob, total, largest).then_some(general));
        }

        let mut changes: Vec<(f64, Change)> = Vec::new();
        for (decision, options, share) in decisions.into_iter().filter(|it| it.2 >= MIN_SHARE) {
            let others = (0..options).filter(|&option| option != self.overrides.option(decision));
            let promise = |option: usize| share * decision.knob.promise() * DECAY.powi(option as i32);
            changes.extend(others.map(|option| (promise(option), (decision, option))));
        }
        changes.sort_by(|a, b| b.0.total_cmp(&a.0));
        changes.into_iter().map(|it| it.1).collect()
    }
}
