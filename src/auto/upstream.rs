//! Estimates what the stages that are not yet placed will cost, so that placing their consumers can allow for them.

use indexmap::IndexSet;

use super::model::{Model, Rule};
use super::work::Work;
use crate::ir::{Map, Source, StageId};

/// What it takes to have a stage in one more group, and to compute all that it needs.
#[derive(Clone, Copy, Default)]
pub struct Upstream {
    again: f64,
    pub producers_again: f64,
    pub total: f64,
}

pub fn upstream(model: &Model) -> Map<Source, Upstream> {
    let mut all: Map<Source, Upstream> = Map::default();
    let sources_of = |id: StageId| -> IndexSet<Source> {
        let reads = model.stages[&id].bodies.iter().flat_map(|body| &body.reads);
        reads.map(|read| read.source).filter(|it| it.stage() != Some(id)).collect()
    };
    let mut readers: Map<Source, f64> = Map::default();
    model.stages.keys().flat_map(|&id| sources_of(id)).for_each(|source| *readers.entry(source).or_default() += 1.0);
    for (&id, stage) in &model.stages {
        let sources = sources_of(id);
        let producers = || sources.iter().map(|source| all.get(source).copied().unwrap_or_default());
        let work: f64 = model.program.definitions_of(id).map(|each| Work::alone(model, each).0.totals.cost).sum();
        let (own, stored) = (work / model.device.threads, model.device.round_trip(model.bytes_of(id)));
        // A producer with other readers may well be needed in several kernels anyway.
        let share = |source: &Source| if model.device.is_gpu { 1.0 / readers[source] } else { 1.0 };
        let producers_again: f64 = producers().zip(&sources).map(|(it, source)| it.again * share(source)).sum();
        let again = match stage.rule {
            _ if model.is_wrapper(id) => stored / 3.0,
            Rule::Free | Rule::Inlined => stored.min(own + producers_again),
            _ => stored,
        };
        let total = own + producers().map(|it| it.total).fold(0.0, f64::max);
        all.insert(Source::Stage(id, 0), Upstream { again, producers_again, total });
    }
    all
}
