//! Converts a photo to what an app takes, and the app's output back to a photo.

use anyhow::{Result, ensure};
use tintype::ElementType;

use crate::app::{Channels, Content, Output};
use crate::apps::LUMA;
use crate::array::{Array, Samples};
use crate::mosaic;
use crate::pixels::{Layout, Pixels, Plane};

/// How a photo's pixels are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Encoding {
    pub is_grey: bool,
    pub has_alpha: bool,
    /// Whether the colours have been multiplied by alpha, if there is any.
    pub is_premultiplied: bool,
    pub element: ElementType,
    pub layout: Layout,
}

impl Encoding {
    fn channels(self) -> usize {
        (if self.is_grey { 1 } else { 3 }) + usize::from(self.has_alpha)
    }
}

pub struct Photo {
    /// Grey or RGB. The last of two or four channels is alpha.
    pixels: Pixels,
    /// The alpha that passed an app by.
    alpha: Option<Pixels>,
    is_premultiplied: bool,
    /// That of the file that it came from, less what the app took away.
    pub encoding: Encoding,
}

/// What an output takes over from the photo that it was made from.
pub struct Original {
    encoding: Encoding,
    /// Of the output's size, unless the app was given it.
    alpha: Option<Pixels>,
    was_given_premultiplied: bool,
}

impl Photo {
    pub fn new(pixels: Pixels, is_premultiplied: bool) -> Photo {
        Photo { encoding: encoding_of(&pixels, is_premultiplied), pixels, alpha: None, is_premultiplied }
    }

    /// Whether integers can hold the samples without clamping them.
    pub fn is_within_0_and_1(&self) -> bool {
        match &self.pixels.samples {
            Samples::F32(samples) => samples.iter().all(|sample| (0.0..=1.0).contains(sample)),
            _ => true,
        }
    }

    /// An app that filters alpha like a colour is right on premultiplied colours, so it gets
    /// them as they are if `returns_as_photo`. A bare array could not say that it holds them.
    pub fn into_input(
        self,
        channels: Channels,
        element: ElementType,
        layout: Layout,
        returns_as_photo: bool,
    ) -> (Pixels, Original) {
        let stored = self.encoding;
        let (is_grey, has_alpha) = match channels {
            Channels::Any => (stored.is_grey, stored.has_alpha),
            Channels::Exactly(count) => (count == 1, count == 4),
            Channels::Mosaic => (false, false),
        };
        let is_premultiplied = stored.is_premultiplied && channels == Channels::Any && returns_as_photo;
        let alpha = (stored.has_alpha && !has_alpha).then(|| {
            self.pixels.map(1, stored.element, Layout::Planar, |planes, _| *planes = planes.split_off(planes.len() - 1))
        });
        let original = Original { encoding: stored, alpha, was_given_premultiplied: is_premultiplied };
        let given = Encoding { is_grey, has_alpha, is_premultiplied, element, layout };
        if channels == Channels::Mosaic {
            let colours = self.convert(Encoding { element: stored.element, layout: stored.layout, ..given });
            return (
                mosaic::expose(&colours),
                Original { alpha: original.alpha.as_ref().map(mosaic::crop), ..original },
            );
        }
        (self.convert(given), original)
    }

    /// `original` is `None` if the input was no photo.
    pub fn from_output(output: Array, declared: &Output, original: Option<Original>) -> Result<Photo> {
        ensure!(
            declared.layout == Layout::Interleaved || matches!(output.extents[..], [_, _] | [_, _, 1..=4]),
            "a photo holds 1 to 4 channels, and the output does not have that shape; write a .npy file"
        );
        let mut photo = Photo::new(Pixels::from_array(output, declared.layout), false);
        if let Some(Original { encoding, alpha, was_given_premultiplied }) = original {
            ensure!(
                alpha.is_none() || declared.content == Content::Filtered,
                "this app moves the pixels of RGB, and would lose the input's alpha; give it a picture without alpha"
            );
            let is_grey = encoding.is_grey || photo.encoding.is_grey;
            let has_alpha = photo.encoding.has_alpha || alpha.is_some();
            let encoding = Encoding { is_grey, has_alpha, ..encoding };
            photo = Photo { alpha, is_premultiplied: was_given_premultiplied, encoding, ..photo };
        }
        Ok(photo)
    }

    pub fn convert(self, wanted: Encoding) -> Pixels {
        let present = encoding_of(&self.pixels, self.is_premultiplied);
        let needs_luma = !present.is_grey && (self.encoding.is_grey || wanted.is_grey);
        if present == wanted && !needs_luma {
            return self.pixels;
        }
        self.pixels.map(wanted.channels(), wanted.element, wanted.layout, |planes, run| {
            let apart = || self.alpha.as_ref().map(|alpha| alpha.read(0, run.clone()));
            let alpha = if present.has_alpha { planes.pop() } else { apart() };
            if needs_luma {
                *planes = vec![luma(planes)];
            }
            if let Some(alpha) = alpha.as_ref().filter(|_| present.is_premultiplied != wanted.is_premultiplied) {
                for (colour, &alpha) in planes.iter_mut().flat_map(|plane| plane.iter_mut().zip(alpha)) {
                    if wanted.is_premultiplied {
                        *colour *= alpha;
                    } else if alpha > 0.0 {
                        *colour /= alpha;
                    }
                }
            }
            if !wanted.is_grey && planes.len() == 1 {
                *planes = vec![planes.remove(0); 3];
            }
            if wanted.has_alpha {
                planes.push(alpha.unwrap_or_else(|| vec![1.0; run.len()]));
            }
        })
    }
}

fn encoding_of(pixels: &Pixels, is_premultiplied: bool) -> Encoding {
    let (is_grey, has_alpha) = (pixels.channels < 3, pixels.channels.is_multiple_of(2));
    Encoding { is_grey, has_alpha, is_premultiplied, element: pixels.element(), layout: pixels.layout }
}

fn luma(rgb: &[Plane]) -> Plane {
    (0..rgb[0].len()).map(|i| LUMA[0] * rgb[0][i] + LUMA[1] * rgb[1][i] + LUMA[2] * rgb[2][i]).collect()
}
