//! Passes that reshape loops.

mod interleave;
mod parallel;
mod partition;
mod pieces;
mod private;
mod shortfalls;
mod solve;
mod stores;
mod unroll;
mod vectorize;
mod widen;

pub use parallel::outline_parallel_loops;
pub use partition::partition;
pub use shortfalls::Shortfalls;
pub use solve::{away_from_edges, worst_margin};
pub use unroll::{unroll, unroll_block};
pub use vectorize::vectorize;
