//! Converts a `.npy` array to what an app takes, and the app's output back to that array's form.

use std::path::Path;

use anyhow::{Result, ensure};
use tintype::ElementType;

use crate::app::{Channels, Content, Input, Output};
use crate::array::Array;
use crate::files::npy::{self, Stored};
use crate::photo::{Encoding, Original, Photo};
use crate::pixels::{Layout, Pixels};

/// What an output takes over from the array that it was made from.
pub struct Form {
    is_f64: bool,
    rank: usize,
    /// If the array was converted as a photo is.
    original: Option<Original>,
}

/// `elements` are the types that the app may be built for.
pub fn load(path: &Path, input: &Input, elements: &[ElementType]) -> Result<(Array, Form)> {
    let is_float_image = input.photo.is_some() && elements == [ElementType::F32];
    let accepted = if is_float_image { &[ElementType::F32, ElementType::U16, ElementType::U8] } else { elements };
    let Stored { mut array, is_f64 } = npy::read(path, accepted)?;
    let shape: Vec<_> = array.extents.iter().rev().copied().collect();
    let (stored, layout) = (array.samples.element(), layout(&shape, input)?);
    let element = if is_float_image { ElementType::F32 } else { stored };
    let mut form = Form { is_f64, rank: shape.len(), original: None };
    if let Some(channels) =
        input.photo.filter(|_| layout == Layout::Interleaved || layout != input.layout || element != stored)
    {
        let (pixels, original) =
            Photo::new(Pixels::from_array(array, layout), false).into_input(channels, element, input.layout, true);
        (array, form.original) = (pixels.into_array(input.rank()), Some(original));
    }
    // One channel may come without an axis.
    array.extents.resize(input.rank(), 1);
    Ok((array, form))
}

/// Tells whether the channels are on the first axis or the last, or refuses the shape.
fn layout(shape: &[usize], input: &Input) -> Result<Layout> {
    // Whether the app takes so many channels on the first axis, and so many on the last.
    let (fits_first, fits_last, wanted): (bool, bool, String) = match (input.photo, input.rank(), shape) {
        (Some(Channels::Any), _, &[first, _, last]) => {
            let is_last = matches!(last, 3 | 4) || last <= 2 && first > 4;
            (!is_last || matches!(first, 3 | 4), is_last, String::new())
        }
        (Some(Channels::Any), ..) => {
            (shape.len() == 2, false, "the shape (y, x), (y, x, 3), (y, x, 4) or (c, y, x)".into())
        }
        (Some(Channels::Exactly(count)), 3, _) => (
            matches!(shape, &[first, _, _] if first == count),
            matches!(shape, &[_, _, last] if last == count || last == 4),
            format!("the shape (y, x, {count}) or ({count}, y, x)"),
        ),
        (Some(_), ..) => (shape.len() == 2, false, "the shape (y, x)".into()),
        (None, 1, _) => (shape.len() == 1, false, "1 axis".into()),
        (None, rank, _) => (shape.len() == rank, false, format!("{rank} axes")),
    };
    ensure!(fits_first || fits_last, "its shape is {shape:?}; reshape or transpose it to have {wanted}");
    ensure!(
        !(fits_first && fits_last),
        "its shape is {shape:?}, so its channels could come first or last; pad the image to 5 pixels each way"
    );
    Ok(if fits_first { Layout::Planar } else { Layout::Interleaved })
}

impl Form {
    /// For an output that was made from no array.
    pub fn plain(rank: usize) -> Form {
        Form { is_f64: false, rank, original: None }
    }

    /// Floats get 16 bits.
    pub fn photo(self, output: Array, declared: &Output) -> Result<Photo> {
        let mut photo = Photo::from_output(output, declared, self.original)?;
        let element = if photo.encoding.element == ElementType::U8 { ElementType::U8 } else { ElementType::U16 };
        photo.encoding = Encoding { element, layout: Layout::Interleaved, ..photo.encoding };
        Ok(photo)
    }

    pub fn array(self, mut output: Array, declared: &Output) -> Result<Stored> {
        // One channel that came without an axis leaves without one.
        let is_bare = declared.layout == Layout::Planar && output.extents.get(self.rank..) == Some(&[1]);
        let rank = if is_bare { self.rank } else { output.extents.len() };
        if let Some(original) = self.original.filter(|_| declared.content != Content::Numbers) {
            let photo = Photo::from_output(output, declared, Some(original))?;
            let encoding = Encoding { has_alpha: photo.encoding.has_alpha && rank == 3, ..photo.encoding };
            output = photo.convert(encoding).into_array(rank);
        }
        output.extents.truncate(rank);
        Ok(Stored { array: output, is_f64: self.is_f64 })
    }
}
