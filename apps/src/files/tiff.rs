//! The two kinds of TIFF that `image` does not read: grey with alpha, and palette.

use std::io::Cursor;

use anyhow::{Context, Result};
use image::{DynamicImage, ImageBuffer, Rgb};
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::{PhotometricInterpretation, Tag};

/// A TIFF of one of those kinds, of which only the header has been read.
pub struct Unusual {
    decoder: Decoder<Cursor<Vec<u8>>>,
    /// All the reds, then the greens, then the blues.
    palette: Option<Vec<u16>>,
}

impl Unusual {
    pub fn open(mut bytes: Vec<u8>) -> Option<Unusual> {
        let mut header = Decoder::new(Cursor::new(&bytes)).ok()?;
        let palette = header.get_tag_u16_vec(Tag::ColorMap).ok();
        if palette.is_some() {
            let directory = header.ifd_pointer()?.0;
            relabel_as_grey(&mut bytes, usize::try_from(directory).ok()?)?;
        }
        // The caller limits the number of pixels.
        let mut limits = Limits::default();
        limits.decoding_buffer_size = usize::MAX;
        let mut decoder = Decoder::new(Cursor::new(bytes)).ok()?.with_limits(limits);
        match (decoder.colortype().ok()?, &palette) {
            (ColorType::Gray(bits @ (1 | 2 | 4 | 8)), Some(palette)) if palette.len() == 3 << bits => {}
            (ColorType::Multiband { bit_depth: 8 | 16, num_samples: 2 }, None) => {}
            _ => return None,
        }
        Some(Unusual { decoder, palette })
    }

    pub fn dimensions(&mut self) -> Result<(u32, u32)> {
        Ok(self.decoder.dimensions()?)
    }

    pub fn decode(mut self) -> Result<DynamicImage> {
        let (width, height) = self.dimensions()?;
        let image = match (self.decoder.read_image()?, &self.palette) {
            (DecodingResult::U8(rows), Some(palette)) => look_up(&rows, palette, width, height),
            (DecodingResult::U8(pairs), None) => {
                ImageBuffer::from_raw(width, height, pairs).map(DynamicImage::ImageLumaA8)
            }
            (DecodingResult::U16(pairs), None) => {
                ImageBuffer::from_raw(width, height, pairs).map(DynamicImage::ImageLumaA16)
            }
            _ => None,
        };
        let mut image = image.context("its samples are not those that its header describes")?;
        let exif = self.decoder.get_tag_unsigned(Tag::Orientation).ok();
        if let Some(orientation) = exif.and_then(image::metadata::Orientation::from_exif) {
            image.apply_orientation(orientation);
        }
        Ok(image)
    }
}

/// The `tiff` crate refuses a palette, but gives the indices if the header calls them grey levels.
fn relabel_as_grey(bytes: &mut [u8], directory: usize) -> Option<()> {
    let short = if bytes.starts_with(b"MM") { u16::to_be_bytes } else { u16::to_le_bytes };
    // A directory is a count, then entries of a tag, a type, a length and a value.
    let mut entries = bytes.get_mut(directory + 2..)?.chunks_exact_mut(12);
    let entry = entries.find(|entry| entry[..2] == short(Tag::PhotometricInterpretation.to_u16()))?;
    (entry[8..10] == short(PhotometricInterpretation::RGBPalette.to_u16()))
        .then(|| entry[8..10].copy_from_slice(&short(PhotometricInterpretation::BlackIsZero.to_u16())))
}

/// Indices are packed from the top bit down, and each row starts on a byte.
fn look_up(rows: &[u8], palette: &[u16], width: u32, height: u32) -> Option<DynamicImage> {
    let colours = palette.len() / 3;
    let bits = colours.ilog2() as usize;
    let row_bytes = (width as usize * bits).div_ceil(8);
    let pixel = |x: u32, y: u32| {
        let bit = x as usize * bits;
        let index = usize::from(rows[y as usize * row_bytes + bit / 8] >> (8 - bits - bit % 8)) % colours;
        Rgb([0, 1, 2].map(|c| (palette[c * colours + index] >> 8) as u8))
    };
    (rows.len() >= row_bytes * height as usize).then(|| ImageBuffer::from_fn(width, height, pixel).into())
}
