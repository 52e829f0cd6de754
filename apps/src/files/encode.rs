//! Turns a photo into the bytes of a file, keeping what the format can hold.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::codecs::tiff::TiffEncoder;
use image::{EncodableLayout, ExtendedColorType, ImageEncoder, ImageResult};
use tintype::ElementType;

use crate::array::Samples;
use crate::photo::Photo;

const JPEG_QUALITY: u8 = 95;

#[derive(Clone, Copy)]
pub enum Format {
    Png,
    Jpeg,
    Tiff,
    Pam,
    Pgm,
    Ppm,
    /// PGM or PPM, as the photo needs.
    Pnm,
}

impl Format {
    pub fn of(path: &Path) -> Result<Format> {
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Format::Png,
            Some("jpg" | "jpeg") => Format::Jpeg,
            Some("tif" | "tiff") => Format::Tiff,
            Some("pam") => Format::Pam,
            Some("pgm") => Format::Pgm,
            Some("ppm") => Format::Ppm,
            Some("pnm") => Format::Pnm,
            _ => bail!(
                "the extension of `{}` names no format that can be written; use .png, .jpg, .tif, .pgm, .ppm, .pnm, \
                 .pam or .npy",
                path.display()
            ),
        })
    }

    pub fn encode(self, mut photo: Photo) -> Result<Vec<u8>> {
        self.fit(&mut photo);
        let mut bytes = Vec::new();
        let outcome = match self {
            Format::Png => write(PngEncoder::new(&mut bytes), &photo),
            Format::Jpeg => write(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY), &photo),
            Format::Tiff => write(TiffEncoder::new(Cursor::new(&mut bytes)), &photo),
            Format::Pam | Format::Pgm | Format::Ppm | Format::Pnm => return Ok(netpbm(self, &photo)),
        };
        outcome.map_err(|cause| anyhow!("the output does not fit its format ({cause}); write a .png file"))?;
        Ok(bytes)
    }

    fn fit(self, photo: &mut Photo) {
        match self {
            Format::Jpeg => photo.depth = ElementType::U8,
            Format::Pgm => photo.make_grey(),
            Format::Ppm => photo.make_colour(),
            // The encoder has alpha only with colour.
            Format::Tiff if photo.has_alpha() => photo.make_colour(),
            _ => {}
        }
        if !matches!(self, Format::Png | Format::Tiff | Format::Pam) {
            photo.drop_alpha();
        }
    }
}

fn write(encoder: impl ImageEncoder, photo: &Photo) -> ImageResult<()> {
    use ExtendedColorType::*;
    let [narrow, wide] = match (photo.is_grey(), photo.has_alpha()) {
        (true, false) => [L8, L16],
        (true, true) => [La8, La16],
        (false, false) => [Rgb8, Rgb16],
        (false, true) => [Rgba8, Rgba16],
    };
    let (width, height) = (photo.width as u32, photo.height as u32);
    match photo.interleaved() {
        Samples::U8(samples) => encoder.write_image(&samples, width, height, narrow),
        Samples::U16(samples) => encoder.write_image(samples.as_bytes(), width, height, wide),
        Samples::F32(_) => unreachable!("a photo has 8 or 16 bits"),
    }
}

/// `image` writes no 16-bit PPM, nor a 16-bit PAM of grey and alpha.
fn netpbm(format: Format, photo: &Photo) -> Vec<u8> {
    let (white, body) = match photo.interleaved() {
        Samples::U8(samples) => (255, samples),
        Samples::U16(samples) => (65535, samples.into_iter().flat_map(u16::to_be_bytes).collect()),
        Samples::F32(_) => unreachable!("a photo has 8 or 16 bits"),
    };
    let Photo { width, height, .. } = photo;
    let (magic, colour, channels) = if photo.is_grey() { ("P5", "GRAYSCALE", 1) } else { ("P6", "RGB", 3) };
    let (alpha, channels) = if photo.has_alpha() { ("_ALPHA", channels + 1) } else { ("", channels) };
    let header = match format {
        Format::Pam => format!(
            "P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH {channels}\nMAXVAL {white}\nTUPLTYPE {colour}{alpha}\nENDHDR\n"
        ),
        _ => format!("{magic}\n{width} {height}\n{white}\n"),
    };
    [header.into_bytes(), body].concat()
}
