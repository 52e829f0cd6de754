//! The samples of a picture, in any type and layout, and passes over them that need no further memory.

use std::ops::Range;

use image::metadata::Orientation;
use tintype::ElementType;

pub use crate::app::Layout;
use crate::array::{Array, Samples};

/// Pixels are converted this many at a time, which stay in the cache.
const RUN: usize = 4096;

pub struct Pixels {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub layout: Layout,
    pub samples: Samples,
}

/// One channel of a run of pixels. Integers are scaled to span 0 to 1, which loses nothing.
pub type Plane = Vec<f32>;

impl Pixels {
    pub fn zeroed([width, height]: [usize; 2], channels: usize, element: ElementType, layout: Layout) -> Pixels {
        let count = width * height * channels;
        let samples = match element {
            ElementType::U8 => Samples::U8(vec![0; count]),
            ElementType::U16 => Samples::U16(vec![0; count]),
            _ => Samples::F32(vec![0.0; count]),
        };
        Pixels { width, height, channels, layout, samples }
    }

    /// From an array of rank 3, or of rank 2 for one channel.
    pub fn from_array(Array { extents, samples }: Array, layout: Layout) -> Pixels {
        let (width, height, channels) = match (&extents[..], layout) {
            (&[width, height], _) => (width, height, 1),
            (&[width, height, channels], Layout::Planar) | (&[channels, width, height], Layout::Interleaved) => {
                (width, height, channels)
            }
            _ => unreachable!("a picture has rank 2 or 3"),
        };
        Pixels { width, height, channels, layout, samples }
    }

    /// Rank 2 leaves out the axis of the one channel.
    pub fn into_array(self, rank: usize) -> Array {
        let extents = match (rank, self.layout) {
            (2, _) => vec![self.width, self.height],
            (_, Layout::Planar) => vec![self.width, self.height, self.channels],
            (_, Layout::Interleaved) => vec![self.channels, self.width, self.height],
        };
        Array { extents, samples: self.samples }
    }

    pub fn size(&self) -> [usize; 2] {
        [self.width, self.height]
    }

    pub fn element(&self) -> ElementType {
        self.samples.element()
    }

    /// The distances from one pixel to the next, and from one channel to the next.
    pub fn strides(&self) -> (usize, usize) {
        match self.layout {
            Layout::Planar => (1, self.width * self.height),
            Layout::Interleaved => (self.channels, 1),
        }
    }

    /// `change` gets the planes of each run of pixels and their indices, and leaves `channels` planes.
    pub fn map(
        &self,
        channels: usize,
        element: ElementType,
        layout: Layout,
        mut change: impl FnMut(&mut Vec<Plane>, Range<usize>),
    ) -> Pixels {
        let (mut result, count) = (Pixels::zeroed(self.size(), channels, element, layout), self.width * self.height);
        for start in (0..count).step_by(RUN) {
            let run = start..count.min(start + RUN);
            let mut planes = (0..self.channels).map(|channel| self.read(channel, run.clone())).collect();
            change(&mut planes, run);
            planes.iter().enumerate().for_each(|(channel, plane)| result.write(channel, start, plane));
        }
        result
    }

    pub fn read(&self, channel: usize, run: Range<usize>) -> Plane {
        fn scaled<T: Copy + Into<f32>>(samples: &[T], step: usize, count: usize, white: f32) -> Plane {
            (0..count).map(|i| samples[i * step].into() / white).collect()
        }
        let (step, channel_step) = self.strides();
        let first = run.start * step + channel * channel_step;
        match &self.samples {
            Samples::U8(samples) => scaled(&samples[first..], step, run.len(), 255.0),
            Samples::U16(samples) => scaled(&samples[first..], step, run.len(), 65535.0),
            Samples::F32(samples) => scaled(&samples[first..], step, run.len(), 1.0),
            Samples::I8(_) | Samples::I32(_) => unreachable!("no picture has signed samples"),
        }
    }

    /// Integers are rounded to nearest and clamped.
    fn write(&mut self, channel: usize, start: usize, plane: &[f32]) {
        fn store<T>(samples: &mut [T], step: usize, plane: &[f32], convert: impl Fn(f32) -> T) {
            plane.iter().enumerate().for_each(|(i, &value)| samples[i * step] = convert(value));
        }
        let (step, channel_step) = self.strides();
        let first = start * step + channel * channel_step;
        match &mut self.samples {
            Samples::U8(samples) => store(&mut samples[first..], step, plane, |value| (value * 255.0 + 0.5) as u8),
            Samples::U16(samples) => store(&mut samples[first..], step, plane, |value| (value * 65535.0 + 0.5) as u16),
            Samples::F32(samples) => store(&mut samples[first..], step, plane, |value| value),
            Samples::I8(_) | Samples::I32(_) => unreachable!("no picture has signed samples"),
        }
    }

    /// A picture whose pixel at `(x, y)` is this one's at `source(x, y)`.
    pub fn gather(&self, [width, height]: [usize; 2], source: impl Fn(usize, usize) -> (usize, usize)) -> Pixels {
        let (step, channel_step) = self.strides();
        let points = (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
        let firsts = points.map(|(x, y)| source(x, y)).map(|(x, y)| (y * self.width + x) * step);
        let indices = firsts.flat_map(|first| (0..self.channels).map(move |channel| first + channel * channel_step));
        let samples = self.samples.select(width * height * self.channels, indices);
        Pixels { width, height, channels: self.channels, layout: Layout::Interleaved, samples }
    }

    /// Turns and flips the picture so that it is upright.
    pub fn oriented(self, orientation: Orientation) -> Pixels {
        let (same, turned) = (self.size(), [self.height, self.width]);
        let (right, bottom) = (self.width - 1, self.height - 1);
        match orientation {
            Orientation::NoTransforms => self,
            Orientation::FlipHorizontal => self.gather(same, |x, y| (right - x, y)),
            Orientation::FlipVertical => self.gather(same, |x, y| (x, bottom - y)),
            Orientation::Rotate180 => self.gather(same, |x, y| (right - x, bottom - y)),
            Orientation::Rotate90 => self.gather(turned, |x, y| (y, bottom - x)),
            Orientation::Rotate270 => self.gather(turned, |x, y| (right - y, x)),
            Orientation::Rotate90FlipH => self.gather(turned, |x, y| (y, x)),
            Orientation::Rotate270FlipH => self.gather(turned, |x, y| (right - y, bottom - x)),
        }
    }
}
