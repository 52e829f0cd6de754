//! Moves lanes between registers of the target's width, for the passes that avoid loading them one by one.

mod arrange;
mod interleave;
mod pack;
mod permute;

pub use arrange::{arrange, segment_lanes};
pub use interleave::{interleave, interleave_segments};
pub use pack::pack;
pub use permute::Permuter;
