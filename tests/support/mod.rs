//! What the test binaries share, those of the apps included.

pub mod spirv;

use std::io::{self, Write};
use std::process::Command;

/// Gives up on what this machine cannot run, which in CI is a failure.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    note(&format!("skipped: {reason}"));
}

/// Unlike `eprintln!`, this shows even when the test passes.
pub fn note(line: &str) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Whether `tool` can be run. If not, what needs it is skipped.
pub fn has_tool(tool: impl AsRef<std::ffi::OsStr>) -> bool {
    let (tool, found) = (tool.as_ref(), Command::new(&tool).arg("--version").output());
    found.inspect_err(|error| skip(&format!("what needs {tool:?}, which does not run: {error}"))).is_ok()
}
