//! What the user's directives have settled, and the scheduler must leave alone.

use super::Task;
use crate::ir::{
    DimensionDirective, Directive, Layout, Level, LoopDirective, LoopId, Map, Pixels, Placement, Set, Source, StageId,
};

#[derive(Default)]
pub struct Given {
    /// A directive needs these to have storage.
    pub stored: Set<StageId>,
    pub at_root: Set<StageId>,
    /// The user has chosen where these are computed or stored, other than by `compute_root`.
    pub placed: Set<StageId>,
    /// The user has arranged the loops of these, or has named one.
    pub arranged: Set<StageId>,
    /// The buffers whose channels lie side by side.
    pub pixels: Map<Source, Pixels>,
    /// The others whose dense dimension is declared.
    pub dense: Map<Source, usize>,
    /// The stages that are `interleaved`, which sees to their loops over channels.
    pub interleaved: Set<StageId>,
    /// The first coordinate and the extent of a stage's dimension.
    pub bounds: Map<LoopId, [i64; 2]>,
    /// Whether a directive names who reads what, which a further wrapper or clone could upset.
    pub names_readers: bool,
}

impl Given {
    pub fn new(Task { program, steps, algorithm_stages, .. }: Task<'_>) -> Given {
        let mut given = Given::default();
        let owner = |id: LoopId| program.loop_name(id).definition.stage;
        let pixels = |source: Source, layout: Layout| {
            let rank = program.rank_of(source);
            Some(source).zip(layout.pixels(rank).filter(|_| rank > 1))
        };
        for step in steps {
            match step.directive {
                Directive::Loops(LoopDirective::Channels { .. }) => {}
                Directive::Loops(ref directive) => given.arranged.extend(directive.loops().into_iter().map(owner)),
                Directive::Place(stage, Placement::Compute, Level::Root) | Directive::Memoize(stage) => {
                    _ = given.at_root.insert(stage)
                }
                Directive::Place(stage, _, level) => {
                    given.placed.insert(stage);
                    given.arranged.extend(if let Level::Inside(at) = level { Some(owner(at)) } else { None });
                }
                Directive::Dimension(dimension, DimensionDirective::FoldStorage(_)) => {
                    given.placed.insert(owner(dimension));
                }
                Directive::Dimension(dimension, directive) => {
                    given.stored.insert(owner(dimension));
                    if let DimensionDirective::Bound { min, extent } = directive
                        && let [Some(min), Some(extent)] = [min, extent].map(|end| program.exprs.as_idx(end))
                    {
                        given.bounds.insert(dimension, [min, extent]);
                    }
                }
                Directive::StoreIn(stage, _) => _ = given.placed.insert(stage),
                Directive::ReorderStorage(ref loops) => given.arranged.extend(loops.iter().copied().map(owner)),
                Directive::StreamStores(stage) => _ = given.stored.insert(stage),
                Directive::Atomic(definition) => _ = given.arranged.insert(definition.stage),
                Directive::SingleThread(stage) => _ = given.arranged.insert(stage),
                Directive::ComputeWith { follower, leader } => given.arranged.extend([follower, leader].map(owner)),
                Directive::Prefetch { at, .. } => {
                    given.arranged.insert(owner(at));
                    given.names_readers = true;
                }
                Directive::Layout(source, Layout::DenseAlong(d)) => {
                    given.dense.extend(Some((source, d as usize)).filter(|each| each.1 < program.rank_of(source)))
                }
                Directive::Layout(source, layout) => given.pixels.extend(pixels(source, layout)),
                Directive::Interleaved(source, count) => {
                    given.pixels.extend(pixels(source, Layout::Interleaved(count)));
                    given.interleaved.extend(source.stage());
                }
                Directive::Redirect { .. } => given.names_readers = true,
                Directive::Replace(update) => _ = given.arranged.insert(program.update(update).definition.stage),
                Directive::GpuConstant(_) | Directive::Specialize(..) => {}
            }
        }
        // There is no handle by which to give these further directives.
        for made in (algorithm_stages..program.stages.len()).map(StageId::new) {
            if given.mentions(made) || !program.stage(made).updates.is_empty() {
                given.arranged.insert(made);
            }
        }
        given
    }

    pub fn mentions(&self, stage: StageId) -> bool {
        [&self.stored, &self.at_root, &self.placed, &self.arranged].iter().any(|set| set.contains(&stage))
    }
}
