//! Tests of `tintype-apps`, from outside.
//!
//! They need no files but the program: set `TINTYPE_APPS` to its path to run them away from cargo.

mod commands;
mod definitions;
mod halide_export;
mod photos;
mod refusals;
#[path = "../../../tests/support/mod.rs"]
mod shared;
mod support;
