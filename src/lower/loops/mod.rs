//! Passes that reshape loops.

mod parallel;
mod partition;
mod solve;
mod unroll;
mod vectorize;
mod widen;

pub use parallel::outline_parallel_loops;
pub use partition::partition;
pub use unroll::unroll;
pub use vectorize::vectorize;
