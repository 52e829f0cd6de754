//! Passes that reshape loops.

mod assume;
mod edges;
mod groups;
mod indices;
mod interleave;
mod jam;
mod parallel;
mod partition;
mod pieces;
mod pixels;
mod private;
mod shortfalls;
mod solve;
mod stores;
mod tails;
mod taps;
mod unroll;
mod unswitch;
mod vectorize;
mod widen;

pub use assume::assume;
pub use groups::group_gathers;
pub use jam::jam;
pub use parallel::outline_parallel_loops;
pub use partition::partition;
pub use pieces::cut_long_functions;
pub use pixels::flatten_pixels;
pub use shortfalls::Shortfalls;
pub use solve::{away_from_edges, worst_margin};
pub use stores::{Store, across_lanes};
pub use tails::first_lanes_of;
pub use taps::tidy_taps;
pub use unroll::{unroll, unroll_block};
pub use unswitch::unswitch;
pub use vectorize::vectorize;
