//! What counts as the right answer.
//!
//! Every target must give the interpreter's bits, except that one NaN is as good as another.

use tintype::ElementType;

use super::{Argument, Grid, values};

/// The arguments only serve the message.
pub fn grids(actual: &Grid, expected: &Grid, arguments: &[Argument]) -> Result<(), String> {
    if actual.raw == expected.raw {
        return Ok(());
    }
    let Grid { element, region, raw } = expected;
    let mut wrong = (0..raw.len()).filter(|&index| !agree(*element, actual.raw[index], raw[index]));
    let Some(first) = wrong.next() else { return Ok(()) };

    let alike = arguments.iter().filter_map(Argument::grid).filter(|input| input.region.extents == region.extents);
    let inputs: Vec<String> = alike.map(|input| values::show(input.element, input.raw[first])).collect();
    Err(format!(
        "{} wrong; at {:?} it is {} and should be {}; inputs there: [{}]",
        1 + wrong.count(),
        region.point(first),
        values::show(*element, actual.raw[first]),
        values::show(*element, raw[first]),
        inputs.join(", ")
    ))
}

pub fn agree(element: ElementType, actual: u64, expected: u64) -> bool {
    let (Some(got), Some(wanted)) = (values::as_float(element, actual), values::as_float(element, expected)) else {
        return actual == expected;
    };
    actual == expected || (got.is_nan() && wanted.is_nan())
}

#[test]
fn only_the_stated_differences_are_allowed() {
    let agree =
        |actual: f32, expected: f32| agree(ElementType::F32, actual.to_bits().into(), expected.to_bits().into());
    assert!(agree(-f32::NAN, f32::NAN) && !agree(f32::INFINITY, f32::NAN));
    assert!(!agree(-0.0, 0.0) && !agree(1f32.next_up(), 1.0) && !agree(0.0, 1e-40));
}
