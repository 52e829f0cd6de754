//! Reads a photo, whose format is decided by its content.

use std::fs;
use std::io::{BufRead, Seek};
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{MAX_PIXELS, open, tiff};
use crate::photo::Photo;

/// Four `f32` channels.
const MAX_BYTES_PER_PIXEL: u64 = 16;

pub fn read(path: &Path) -> Result<Photo> {
    let mut reader = ImageReader::new(open(path)?).with_guessed_format()?;
    let format = reader.format();
    if !format.is_some_and(|format| format.reading_enabled()) {
        bail!("it is not a PNG, JPEG, TIFF or PNM file; convert it to one, or give an array a name ending in .npy");
    }
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_PIXELS * MAX_BYTES_PER_PIXEL);
    reader.limits(limits);

    let mut decoder = match reader.into_decoder() {
        Err(error @ ImageError::Unsupported(_)) if format == Some(ImageFormat::Tiff) => {
            let mut tiff = tiff::Unusual::open(fs::read(path)?).ok_or_else(|| explain(error))?;
            check_size(tiff.dimensions()?)?;
            return Ok(tiff.decode().map_err(damaged)?.into());
        }
        decoder => decoder.map_err(explain)?,
    };
    check_size(decoder.dimensions())?;
    if format == Some(ImageFormat::Jpeg) {
        check_jpeg_is_whole(open(path)?)?;
    }
    let orientation = decoder.orientation().map_err(explain)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    image.apply_orientation(orientation);
    Ok(image.into())
}

fn check_size((width, height): (u32, u32)) -> Result<()> {
    let pixels = u64::from(width) * u64::from(height);
    ensure!(pixels > 0, "it has no pixels; use a photo of at least 1×1");
    ensure!(pixels <= MAX_PIXELS, "{width}×{height} is too large; scale or crop it to at most {MAX_PIXELS} pixels");
    Ok(())
}

/// `image` fills in the missing part of a JPEG in silence. Incremental mode reports it, and unlike
/// strict mode still accepts the harmless quirks of cameras.
fn check_jpeg_is_whole(file: impl BufRead + Seek) -> Result<()> {
    let options = DecoderOptions::default().set_strict_mode(false).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(file, options);
    decoder.set_incremental_mode(true);
    decoder.decode().map(drop).map_err(damaged)
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::Limits(cause) => {
            anyhow!("it is too large ({cause}); scale or crop it to at most {MAX_PIXELS} pixels")
        }
        ImageError::Unsupported(cause) => anyhow!("{cause}; convert it to PNG"),
        _ => damaged(error),
    }
}

fn damaged(cause: impl ToString) -> anyhow::Error {
    anyhow!("it is truncated or damaged ({}); copy or export it again", cause.to_string().trim())
}
