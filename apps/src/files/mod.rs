//! Reading and writing photos and arrays.

pub mod atomic;
pub mod decode;
pub mod encode;
pub mod npy;
mod tiff;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

/// The most pixels that a photo may have. An array may have four samples for each.
const MAX_PIXELS: u64 = 1 << 27;

fn open(path: &Path) -> Result<BufReader<File>> {
    let file = File::open(path).map_err(|cause| anyhow!("{cause}; check the path and its permissions"))?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file; name a photo or a .npy file");
    ensure!(metadata.len() > 0, "the file is empty; name a photo or a .npy file");
    Ok(BufReader::new(file))
}
