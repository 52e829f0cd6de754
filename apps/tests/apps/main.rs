//! Tests of `tintype-apps`, from outside.
//!
//! Except for `manual`, they need no files but the program: set `TINTYPE_APPS` to its path to run them away from cargo.

mod arrays;
mod commands;
mod definitions;
mod everyday;
mod halide_export;
mod manual;
mod memory;
mod metadata;
mod photos;
mod refusals;
mod schedules;
#[path = "../../../tests/support/mod.rs"]
mod shared;
mod support;
mod tiffs;
mod tiles;
mod unscheduled;

// The program's own modules, so that `definitions` can compile an app once and call it at many sizes.
#[allow(dead_code)]
#[path = "../../src"]
mod program {
    pub mod app;
    pub mod apps;
    pub mod array;
    pub mod call;
    pub mod options;
}
use program::{app, apps, array, call, options};
