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
pub use unroll::unroll;
pub use vectorize::vectorize;
