//! The order in which stages can be computed.

use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use super::{Map, Program, StageId};

impl Program {
    /// Producers first, with each key of `leaders` just before its value. `None` if there is no such order.
    pub fn stage_order(&self, outputs: &[StageId], leaders: &Map<StageId, StageId>) -> Option<Vec<StageId>> {
        let node = |id: StageId| NodeIndex::new(leaders.get(&id).unwrap_or(&id).index());
        let mut reads: DiGraph<Vec<StageId>, ()> = DiGraph::new();
        self.stages.iter().for_each(|_| _ = reads.add_node(Vec::new()));
        for consumer in (0..self.stages.len()).map(StageId::new) {
            reads[node(consumer)].extend(leaders.contains_key(&consumer).then_some(consumer));
            for producer in self.stages_read_by(consumer) {
                reads.update_edge(node(consumer), node(producer), ());
            }
        }
        // Depth first, so that a stage comes just before its consumer and its storage lives briefly.
        let mut walk = DfsPostOrder::empty(&reads);
        let mut order = Vec::new();
        for &output in outputs {
            walk.move_to(node(output));
            while let Some(next) = walk.next(&reads) {
                order.extend(reads[next].iter().copied().chain([StageId::new(next.index())]));
            }
        }
        toposort(&reads, None).is_ok().then_some(order)
    }
}
