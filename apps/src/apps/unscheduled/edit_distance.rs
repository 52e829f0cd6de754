//! Levenshtein's distance: the fewest insertions, deletions and changes that make one string of bytes another.

use tintype::{ElementType, Graph, Pipeline};

use crate::app::{App, Input, Output, Scheduled};
use crate::options::Options;

/// The benchmark has four letters, as DNA has.
const TEXT: Input = Input { photo: None, benchmark_extents: &[4096], benchmark_limit: 4.0, ..Input::GREY };

pub const APP: App = App {
    name: "edit_distance",
    summary: "edit distance of two strings of bytes, on .npy arrays",
    inputs: &[TEXT, Input { name: "b", ..TEXT }],
    output: Output { element: Some(ElementType::U16), extents: |_, _| Ok(Vec::new()), ..Output::NUMBERS },
    parameters: &[],
    benchmark_settings: &[],
    build,
};

fn build<'g>(g: &'g Graph, options: &Options) -> Scheduled<'g> {
    let (a, b) = (g.input::<u8, 1>("input"), g.input::<u8, 1>("b"));
    let ([n], [m]) = (a.extents(), b.extents());
    // Between the first i + 1 bytes of one and the first j + 1 of the other.
    let edits = g.domain("pairs", (0, 0), (n, m)).recursive(
        "edits",
        |[i, j]| (i + j + 2).cast::<u16>(),
        |edits, [i, j]| {
            let changed = edits.at((i - 1, j - 1)) + a.at(i).ne(b.at(j)).cast::<u16>();
            changed.min(edits.at((i - 1, j)).min(edits.at((i, j - 1))) + 1)
        },
    );
    let distance = g.func("distance", |[]| edits.at((n - 1, m - 1)));
    let (fits, message) =
        (n.max(m).lt(i32::from(u16::MAX)), "the distance has 16 bits; give strings of at most 65534 bytes");
    (Pipeline::new(&options.function, (a, b), distance).require(fits, message).untyped(), g.schedule())
}
