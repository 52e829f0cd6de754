//! The directive that frees a scan from its order.

use super::{Loop, Schedule};
use crate::ir::{DefinitionRef, Method};
use crate::lang::{Reduction, Update};

/// What [`Schedule::factor_scan`] makes. Each stage's own dimensions, and each update's own loops, are followed by those
/// over the coordinates that the scan used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FactoredScan<'g> {
    /// The scan of each chunk by itself. Its dimensions and its loops are the step within a chunk, and the chunk.
    pub within: Reduction<'g>,
    /// Each chunk's total. Its dimension is the chunk, and its loops are the step and the chunk.
    pub totals: Reduction<'g>,
    /// What comes before each chunk. It is a scan of one loop, which can be factored again.
    pub carries: Reduction<'g>,
    /// The update that takes the scan's place. Its loops are the step and the chunk, and are independent.
    pub merge: Update<'g>,
}

impl<'g> Schedule<'g> {
    /// Cuts a scan into chunks of `size` steps, which can run in parallel, on a GPU too. Floats are then rounded in another
    /// order. Compute `within` at the merge's loop over chunks, and it needs no trip through memory.
    ///
    /// The loop is over a domain of one dimension, and has had no other directive. Each step sets a point to the one
    /// before it, combined with a term: by `+`, `*`, an integer's `min`, `max`, `&`, `|` or `^`, or a
    /// [combiner](crate::Combiner::apply).
    ///
    /// ```text
    /// for r                            for u: for v: totals(u) += in(K u + v)           factor_scan(r, K)
    ///   f(r) = f(r - 1) + in(r)        for u: carries(u) = carries(u - 1) + totals(u - 1)
    ///                                  for u: for v: within(v, u) = within(v - 1, u) + in(K u + v)
    ///                                  for u: for v: f(K u + v) = f(-1) + carries(u) + within(v, u)
    /// ```
    #[track_caller]
    pub fn factor_scan(&mut self, steps: Loop<'g>, size: u32) -> FactoredScan<'g> {
        let call = self.record(Method::FactorScan, &[&steps, &size]);
        let ([within, totals, carries], loops) = self.made_by(call, [2, 2, 1]);
        FactoredScan {
            within,
            totals,
            carries,
            merge: Update { graph: self.graph, id: DefinitionRef::Merge(call), loops },
        }
    }
}
