//! A folder that no other user can put code into.

use std::fs::{self, DirBuilder, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

fn user() -> u32 {
    // SAFETY: the call has no preconditions and cannot fail.
    unsafe { libc::geteuid() }
}

/// This user's folder inside `parent`, which others may share.
pub(super) fn folder_in(parent: &Path) -> PathBuf {
    parent.join(format!("user-{}", user()))
}

/// Whether this user owns the file, and no other can change it.
pub(super) fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == user() && metadata.mode() & 0o022 == 0
}

pub(super) fn check(folder: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    if metadata.is_dir() && is_private(&metadata) { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

pub(super) fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    check(folder)
}
