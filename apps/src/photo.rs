//! Converts a photo to what an app takes, and the app's output back to a photo.

use anyhow::{Result, bail};
use image::DynamicImage;
use tintype::ElementType;

use crate::app::Channels;
use crate::apps::LUMA;
use crate::array::{Array, Samples};
use crate::mosaic;

/// Samples from 0 to 1, in which both 8 and 16-bit ones are kept without loss.
type Plane = Vec<f32>;

pub struct Photo {
    pub width: usize,
    pub height: usize,
    /// `u8` or `u16`.
    pub depth: ElementType,
    /// One plane or three.
    colour: Vec<Plane>,
    alpha: Option<Plane>,
}

/// What an output takes over from the photo that it was made from.
pub struct Original {
    depth: ElementType,
    is_grey: bool,
    /// Of the output's size, unless the app was given it.
    alpha: Option<Plane>,
}

impl From<DynamicImage> for Photo {
    fn from(image: DynamicImage) -> Photo {
        let (width, height) = (image.width() as usize, image.height() as usize);
        let count = usize::from(image.color().channel_count());
        let (depth, planes) = if let Some(flat) = image.as_flat_samples_u8() {
            (ElementType::U8, deinterleave(flat.samples, count, 255.0))
        } else if let Some(flat) = image.as_flat_samples_u16() {
            (ElementType::U16, deinterleave(flat.samples, count, 65535.0))
        } else {
            let flat = image.as_flat_samples_f32().expect("samples are u8, u16 or f32");
            (ElementType::U16, deinterleave(flat.samples, count, 1.0))
        };
        Photo::from_planes([width, height], depth, planes)
    }
}

fn deinterleave<T: Copy + Into<f32>>(samples: &[T], count: usize, white: f32) -> Vec<Plane> {
    (0..count).map(|c| samples.chunks_exact(count).map(|pixel| pixel[c].into() / white).collect()).collect()
}

impl Photo {
    /// The last of two or four planes is alpha.
    fn from_planes([width, height]: [usize; 2], depth: ElementType, mut planes: Vec<Plane>) -> Photo {
        let alpha = if planes.len().is_multiple_of(2) { planes.pop() } else { None };
        Photo { width, height, depth, colour: planes, alpha }
    }

    pub fn into_input(mut self, channels: Channels, rank: usize, element: ElementType) -> (Array, Original) {
        let mut original = Original { depth: self.depth, is_grey: self.is_grey(), alpha: None };
        match channels {
            Channels::Any => {}
            Channels::Mosaic => {
                self.make_colour();
                original.alpha = self.alpha.take().map(|alpha| mosaic::crop(&alpha, self.width));
                let samples = Samples::U16(mosaic::expose(&self.colour, self.width));
                return (Array { extents: vec![self.width, self.height], samples }, original);
            }
            Channels::Exactly(4) => {
                self.make_colour();
                self.alpha.get_or_insert_with(|| vec![1.0; self.width * self.height]);
            }
            Channels::Exactly(count) => {
                if count == 1 {
                    self.make_grey()
                } else {
                    self.make_colour()
                }
                original.alpha = self.alpha.take();
            }
        }
        let extents = [self.width, self.height, self.planes().count()][..rank].to_vec();
        let samples = Samples::from_unit(element, self.colour.into_iter().chain(self.alpha).flatten());
        (Array { extents, samples }, original)
    }

    /// `original` is `None` if the input was an array.
    pub fn from_output(output: Array, original: Option<Original>) -> Result<Photo> {
        let size = match output.extents[..] {
            [width, height] | [width, height, 1..=4] => [width, height],
            _ => bail!("a photo holds 1 to 4 channels, and the output does not have that shape; write a .npy file"),
        };
        let depth = if output.samples.element() == ElementType::U8 { ElementType::U8 } else { ElementType::U16 };
        let planes = output.samples.into_unit().chunks(size[0] * size[1]).map(<[f32]>::to_vec).collect();
        let mut photo = Photo::from_planes(size, depth, planes);
        if let Some(original) = original {
            photo.depth = original.depth;
            if original.is_grey {
                photo.make_grey();
            }
            photo.alpha = photo.alpha.or(original.alpha);
        }
        Ok(photo)
    }

    pub fn is_grey(&self) -> bool {
        self.colour.len() == 1
    }

    pub fn has_alpha(&self) -> bool {
        self.alpha.is_some()
    }

    pub fn make_grey(&mut self) {
        if let [red, green, blue] = &self.colour[..] {
            let luma = (0..red.len()).map(|i| LUMA[0] * red[i] + LUMA[1] * green[i] + LUMA[2] * blue[i]);
            self.colour = vec![luma.collect()];
        }
    }

    pub fn make_colour(&mut self) {
        if self.is_grey() {
            self.colour = vec![self.colour.remove(0); 3];
        }
    }

    pub fn drop_alpha(&mut self) {
        self.alpha = None;
    }

    /// The samples at the photo's depth, pixel by pixel.
    pub fn interleaved(&self) -> Samples {
        let pixel = |i| self.planes().map(move |plane| plane[i]);
        Samples::from_unit(self.depth, (0..self.width * self.height).flat_map(pixel))
    }

    fn planes(&self) -> impl Iterator<Item = &Plane> {
        self.colour.iter().chain(&self.alpha)
    }
}
