//! Plain integer arithmetic that the compiler does in fewer bits or by special instructions, and its near misses.

use tintype::{ElementType, Graph};

use crate::harness::pointwise::{Operation, Pointwise, operations};
use crate::harness::trees::{INTEGERS, random_tree};
use crate::harness::{Case, Grid, Region, for_types, list, machines, values};

fn wider_than(element: ElementType) -> impl Iterator<Item = ElementType> {
    INTEGERS.into_iter().filter(move |wide| wide.bytes() > element.bytes())
}

for_types!(widened: u8 i8 u16 i16 u32 i32);
fn widened(element: ElementType) {
    let bits = values::bits(element) as i32;
    let is_usual = |wide: ElementType| values::is_signed(wide) && wide.bytes() == (2 * element.bytes()).max(4);
    for wide in wider_than(element).filter(|&wide| is_usual(wide) || crate::support::tries_everything()) {
        Pointwise::new(element).representative(wide.bytes() == 4 && values::is_signed(wide)).check(|a, b| {
            let (a, b) = (a.cast(wide), b.cast(wide));
            let mut all = operations![
                ((a + b + 1) / 2).cast(element),
                ((a + 1 + b) >> 1).cast(element),
                ((a + b + 2) / 2).cast(element),
                ((a + b) / 2).cast(element),
                ((a - b) / 2).cast(element),
                (a + b).saturating_cast(element),
                (a - b).saturating_cast(element),
                (a + b).clamp(1, 127).cast(element),
                (a * b).saturating_cast(element),
                ((a * b) >> bits).cast(element),
                (a * b) >> (bits + 3),
                (a * b) >> (bits - 1),
                ((a + 2 * b + a / 2) / 3).cast(element),
                a.max(b) - a.min(b),
                a * b + a * 37 + b * 101 + 5,
                a * b + b * b + a * a,
                a / 7 + b % 10,
            ];
            all.iter_mut().for_each(|each| each.name += &format!(" in {wide}"));
            all
        });
    }
}

for_types!(random_trees: u8 i8 u16 i16);
fn random_trees(element: ElementType) {
    let batches = if crate::support::tries_everything() { 12 } else { 1 };
    for seed in 0..batches {
        let mut random = fastrand::Rng::with_seed(seed << 8 | element as u64);
        Pointwise::new(element).check(|a, b| {
            let draw = |_| {
                let wide = random.choice(wider_than(element).collect::<Vec<_>>()).unwrap();
                let (depth, to) = (random.u32(1..5), random.choice(INTEGERS).unwrap());
                let (value, text) = random_tree(&mut random, [a, b], wide, depth);
                Operation::new(format!("{text} in {wide}, as {to}"), value.cast(to))
            };
            (0..24).map(draw).collect()
        });
    }
}

for_types!(stencils_are_regrouped_and_carried: u8 i16 i64);
fn stencils_are_regrouped_and_carried(element: ElementType) {
    let (g, mut random) = (Graph::new(), fastrand::Rng::with_seed(3));
    let input = g.any_input("input", element, 2);
    let out = g.any_func("out", 2, |point| {
        let tap = |i: i32, j: i32| input.at(&[point[0] + i, point[1] + j]);
        let taps = || (-1..=1).flat_map(|j| (-2..=1).map(move |i| (i, j)));
        let mut mixed = |sum, (i, j)| match (random.bool(), random.choice([0, 1, 1, 2, 4, 6, 9, 126]).unwrap()) {
            (true, weight) => sum + tap(i, j) * weight,
            (false, weight) => sum - tap(j, i) * weight,
        };
        let separable = taps().map(|(i, j)| tap(i, j) * ((i + 3) * (2 * j + 4))).reduce(|sum, term| sum + term);
        vec![separable.unwrap(), taps().fold(tap(0, 0), &mut mixed), taps().fold(!tap(0, 0) * 3, &mut mixed)]
    });
    let mut case = Case::new(list![input], vec![out]);
    let regions = [[64, 1], [70, 2], [128, 9]].map(|extents| Region::new([-3, 4], extents));
    case.call_each(regions, |region| list![Grid::noise(element, &region.grown(2), 1)]);
    let [x, y] = out.loops()[..] else { unreachable!() };
    let mut s = g.schedule();
    let (column, lane) = s.split(x, 64 / element.bytes() as u32);
    case.on_every_cpu(
        s.tail(column, tintype::Tail::ShiftInwards)
            .reorder([lane, y, column])
            .vectorize(lane, 64 / element.bytes() as u32),
    );
    case.check(g.schedule().reorder([y, x]), machines::quick_cpu());
    case.check(&g.schedule(), machines::quick_cpu());
}

#[test]
fn division_in_floats_is_exact_up_to_the_widest_range_that_takes_it() {
    for bits in [20, 21, 49, 50] {
        let most = (1i64 << bits) - 1;
        let divisors = [0, 1, 2, 3, 7, 49, 1023, most / 3, most / 2 + 1, most - 1, most];
        // A rounding would show on either side of the last multiple.
        let near = |divisor: i64| [-1, 0, 1, divisor - 1].map(|off| (most / divisor.max(1) * divisor + off, divisor));
        let signed = |(a, b): (i64, i64)| [(a, b), (-a, b), (a, -b), (-a, -b), (1, b), (-1, b)];
        let pairs: Vec<(i64, i64)> = divisors.into_iter().flat_map(near).flat_map(signed).collect();

        let g = Graph::new();
        let [a, b] = ["a", "b"].map(|name| g.input::<i64, 1>(name));
        let out = g.func("out", |[x]| {
            let [a, b] = [a, b].map(|input| input.at(x).clamp(-most, most));
            (a / b, a % b)
        });
        let mut case = Case::new(list![a, b], list![out]);
        let sides = list![Grid::row(pairs.iter().map(|pair| pair.0)), Grid::row(pairs.iter().map(|pair| pair.1))];
        case.call(sides, Region::row(pairs.len()));
        case.gives(0, pairs.iter().map(|&(a, b)| a.clamp(-most, most).checked_div_euclid(b).unwrap_or(0)));
        case.on_every_cpu(g.schedule().vectorize(out.loops()[0], 8));
    }
}
