use ndarray::{Array3, ArrayD};

use super::trial::Trial;
use super::{SIZES, repeating};

pub fn blur<T: Copy + Into<f64> + TryFrom<u32>>(image: &Array3<T>) -> ArrayD<T> {
    let at = repeating(image);
    let h = |c, y, x| (at(c, y, x - 1) + at(c, y, x) + at(c, y, x + 1)) as u32 / 3;
    let v = |c, y, x| (h(c, y - 1, x) + h(c, y, x) + h(c, y + 1, x)) / 3;
    Array3::from_shape_fn(image.dim(), |(c, y, x)| v(c, y as isize, x as isize).try_into().ok().unwrap()).into_dyn()
}

#[test]
fn matches_its_definition() {
    let mut random = fastrand::Rng::with_seed(1);
    let [for_bytes, wide, narrow] = ["blur type=u8", "blur", "blur sum=narrow"].map(Trial::new);
    for (height, width) in SIZES {
        let bytes = Array3::from_shape_simple_fn((4, height, width), || random.u8(..));
        for_bytes.expect(&[&bytes], "", &blur(&bytes));
        for (trial, channels, greatest) in [(&wide, 2, u16::MAX), (&narrow, 1, (1 << 14) - 1)] {
            let words = Array3::from_shape_simple_fn((channels, height, width), || random.u16(..=greatest));
            trial.expect(&[&words], "", &blur(&words));
        }
    }
}
