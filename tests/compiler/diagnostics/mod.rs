//! The text of every mistake, warning and run-time error: its place in the user's source, its cause and its remedy.
//!
//! Each test compares a transcript with a file in `snapshots`. After a change, run it with `INSTA_UPDATE=always` and
//! read the difference.

mod algorithms;
mod calls;
mod gpu;
mod limits;
mod loop_nests;
mod loops;
mod machine;
mod memory;
mod placement;
mod queries;
mod reductions;
mod slowness;
mod transcript;
mod warnings;
