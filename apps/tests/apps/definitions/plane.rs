//! A stage of a plain definition, worked out in full.

/// Values over an image and a margin around it. Further out, the nearest is repeated.
pub struct Plane<T = f64> {
    pub size: [isize; 2],
    margin: isize,
    values: Vec<T>,
}

impl<T: Copy> Plane<T> {
    /// `size` is the height and the width.
    pub fn new(size: [isize; 2], margin: isize, value: impl Fn(isize, isize) -> T) -> Self {
        let mut values = Vec::new();
        for y in -margin..size[0] + margin {
            values.extend((-margin..size[1] + margin).map(|x| value(y, x)));
        }
        Plane { size, margin, values }
    }

    pub fn at(&self, y: isize, x: isize) -> T {
        let (rows, columns) = (self.size[0] + 2 * self.margin, self.size[1] + 2 * self.margin);
        self.values[((y + self.margin).clamp(0, rows - 1) * columns + (x + self.margin).clamp(0, columns - 1)) as usize]
    }
}

/// Level after level of a pyramid over an image that repeats its edge is constant this far out.
pub const PYRAMID_MARGIN: isize = 4;

pub fn size_of_image<T>(image: &ndarray::Array3<T>) -> [isize; 2] {
    [image.dim().1 as isize, image.dim().2 as isize]
}

pub fn halved(size: [isize; 2]) -> [isize; 2] {
    size.map(|extent| (extent + 1) / 2)
}
