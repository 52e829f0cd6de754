//! Finds the searches: stages that reduce a stencil of more dimensions than they have, as over the offsets at which two patches
//! are compared. What a search reads is best computed for a tile, one step of its domain at a time.

use indexmap::IndexSet;

use crate::ir::{Exprs, Program, Set, StageId};

/// `order` has producers first.
pub fn find(program: &Program, order: &[StageId]) -> Set<StageId> {
    let (exprs, mut stencils, mut found): (&Exprs, Set<StageId>, _) = (&program.exprs, Set::default(), Set::default());
    let rank = |id: StageId| program.stage(id).coords.len();
    for &id in order {
        let roots = Vec::from_iter(program.definitions_of(id).flat_map(|each| program.roots_of(each)));
        let reads = exprs
            .reads_in(&roots)
            .into_iter()
            .filter_map(|read| Some((exprs.sources_in(&[read]).last()?.stage()?, read)));
        let mut reads: Vec<_> = reads.filter(|read| read.0 != id).collect();
        let has_updates = !program.stage(id).updates.is_empty();
        if has_updates
            && rank(id) >= 2
            && reads.iter().any(|read| rank(read.0) > rank(id) && stencils.contains(&read.0))
        {
            found.insert(id);
        }
        reads.retain(|read| rank(read.0) == rank(id));
        let producers = IndexSet::<StageId>::from_iter(reads.iter().map(|read| read.0));
        let points = IndexSet::<_>::from_iter(reads.iter().map(|&(producer, read)| (producer, &exprs[read].args)));
        if points.len() > producers.len() || producers.iter().any(|each| has_updates || stencils.contains(each)) {
            stencils.insert(id);
        }
    }
    found
}
