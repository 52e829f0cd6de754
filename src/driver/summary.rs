//! What a schedule does to each stage in one call, as data.

use crate::ir::{self, Fact, Map, Note, StageId};
use crate::lang::Type;
use crate::lower::{self, Entry};

/// The stages that one call computes into memory. Made by [`Query::summary`](crate::Query::summary).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The name and extents of each buffer whose size the query did not give.
    pub assumed: Vec<(String, Vec<i64>)>,
    /// Under the schedule itself, from the outside in and then in the order in which they run.
    pub stages: Vec<Stage>,
    /// The same under each specialization, in the order in which their conditions are tested.
    pub specializations: Vec<Vec<Stage>>,
}

/// A stage that is not inlined.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stage {
    /// As the loop nest prints it.
    pub name: String,
    /// The name and the greatest extent, if that is known, of each loop around where it is computed, outermost first.
    /// A loop that runs once is left out.
    pub enclosing_loops: Vec<(String, Option<u64>)>,
    /// How many points are computed for each that is needed, if that is known.
    pub recomputation: Option<f64>,
    /// Whether that comes from samples that differ.
    pub is_estimate: bool,
    /// One for each of its values. An output has none, since its memory is the caller's.
    pub footprints: Vec<Footprint>,
    /// By definition, the name of each stage that is inlined into it, and how many copies of that it holds.
    pub inlined: Vec<Vec<(String, usize)>>,
}

/// The memory of one value of a stage, for one iteration of the loop where it is allocated.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Footprint {
    /// The type of each element.
    pub element: Type,
    /// The greatest in each dimension, with its padding, if it is known.
    pub extents: Vec<Option<u64>>,
    /// The dimensions that are kept as rings.
    pub folded: Vec<usize>,
    /// The size, if the extents are known.
    pub bytes: Option<u64>,
}

impl Summary {
    pub(super) fn new(summary: lower::Summary) -> Summary {
        let mut specializations: Vec<_> = summary.variants.iter().map(|entries| Survey::stages_in(entries)).collect();
        Summary { assumed: summary.assumed, stages: specializations.pop().unwrap_or_default(), specializations }
    }
}

#[derive(Default)]
struct Survey {
    stages: Map<StageId, Stage>,
    order: Vec<StageId>,
    loops: Vec<(String, Option<u64>)>,
}

impl Survey {
    fn stages_in(entries: &[Entry]) -> Vec<Stage> {
        let mut survey = Survey::default();
        survey.visit(entries);
        survey.order.iter().filter_map(|id| survey.stages.remove(id)).collect()
    }

    fn visit(&mut self, entries: &[Entry]) {
        for entry in entries {
            match entry {
                Entry::Loop { name, extent, body, .. } => {
                    self.loops.push((name.clone(), count(*extent)));
                    self.visit(body);
                    self.loops.pop();
                }
                Entry::Note(Note { stage: Some(id), name, fact }) => self.note(*id, name, fact),
                Entry::Note(_) => {}
            }
        }
    }

    fn note(&mut self, id: StageId, name: &str, fact: &Fact) {
        let stage = self.stages.entry(id).or_default();
        match fact {
            Fact::Compute(repetition) => {
                self.order.push(id);
                (stage.name, stage.enclosing_loops) = (name.into(), self.loops.clone());
                stage.recomputation = repetition.map(|repetition| repetition.factor);
                stage.is_estimate = repetition.is_some_and(|repetition| repetition.is_estimate);
            }
            Fact::Storage(footprint) => stage.footprints.push(Footprint::new(footprint)),
            Fact::Point { inlined, .. } => {
                stage.inlined.push(inlined.iter().map(|(copies, name)| (name.clone(), *copies)).collect())
            }
            _ => {}
        }
    }
}

impl Footprint {
    fn new(footprint: &ir::Footprint) -> Footprint {
        Footprint {
            element: Type::from_ir(footprint.element),
            extents: footprint.extents.iter().copied().map(count).collect(),
            folded: footprint.folded.iter().map(|(d, _)| *d).collect(),
            bytes: footprint.bytes().map(|bytes| bytes as u64),
        }
    }
}

fn count(extent: Option<i128>) -> Option<u64> {
    extent?.max(0).try_into().ok()
}
