//! How much of its producers a stage needs: no more than it reads, and enough whatever the arguments are.

#![allow(clippy::single_range_in_vec_init, reason = "a region of one dimension")]

use std::ops::Range;

use tintype::{ElementType, Expr, Graph, Idx, Pipeline};

use crate::harness::{Case, Grid, Region, list, rows, scalar};

type Position<'g> = fn(Expr<'g, f32>, Expr<'g, f32>) -> Expr<'g, f32>;

/// Of a coordinate and a scale. Each is `x * k` where both are positive, or near it.
fn positions<'g>() -> [Position<'g>; 7] {
    [
        |x, k| x * k,
        |x, k| ((x + 0.5) * k - 0.5).floor(),
        |x, k| x / (1.0 / k),
        |x, k| (x * k).clamp(0.0, 1e6),
        |x, k| (x * k).abs(),
        |x, k| (x * k * (x * k)).sqrt(),
        |x, k| x * k + (x * k).sin() * 0.25,
    ]
}

#[test]
fn a_tile_needs_only_its_part_at_a_scale_given_at_run_time() {
    let g = Graph::new();
    let (input, k) = (g.input::<u8, 1>("input"), g.param::<f32>("k"));
    let f = g.func("f", |[x]| input.at(x) + 1);
    for (number, position) in positions().into_iter().enumerate() {
        let out = g.func("out", |[x]| f.at(position(x.cast(), k).cast::<Idx>()));
        let (p, mut s) = (Pipeline::new("p", (input, k), out), g.schedule());
        let (tile, _) = s.split(out.loops()[0], 64);
        let query = p.query(s.compute_at(f, tile)).output(out, [4096..8192]).param(k, 0.25f32);
        let read = query.region(input).unwrap().unwrap().remove(0);
        assert!((1023..=1024).contains(&read.start) && (2048..=2049).contains(&read.end), "{number}: {read:?}");
        let loops = query.loop_nest().unwrap();
        let factor = loops.split("compute f, ").nth(1).unwrap().split_whitespace().next().unwrap();
        assert!(factor == "once" || factor.parse::<f64>().unwrap() < 1.13, "{number}: {loops}");
    }
}

#[test]
fn any_scale_reads_what_was_computed() {
    let g = Graph::new();
    let (input, k) = (g.input::<i32, 1>("input"), g.param::<f32>("k"));
    let f = g.func("f", |[x]| input.at(x) * 3);
    let also: Position = |x, k| (x * k).sqrt();
    for position in positions().into_iter().chain([also]) {
        // A NaN becomes 0, far from where the numbers go.
        let out = g.func("out", |[x]| f.at((position(x.cast(), k) + 50.0).cast::<Idx>().clamp(-9, 99)));
        let mut case = Case::new(list![input, k], list![out]);
        for k in [0.25, -1.5, 0.0, 1e38, f32::INFINITY, f32::NAN] {
            case.call_each(rows(), |_| {
                vec![Grid::noise(ElementType::I32, &Region::new([-9], [109]), 1).into(), scalar(k)]
            });
        }
        let mut s = g.schedule();
        let (tile, _) = s.split(out.loops()[0], 8);
        case.on_cpu(s.compute_at(f, tile));
    }
}

/// What `outputs` need of an input that is read at `coordinate`, which is given `x` and two bytes.
fn read_at(
    outputs: Range<i32>,
    coordinate: impl for<'g> Fn(Expr<'g, Idx>, [Expr<'g, u8>; 2]) -> Expr<'g, Idx>,
) -> Range<i32> {
    let g = Graph::new();
    let (input, bytes) = (g.input::<u8, 1>("input"), g.input::<u8, 1>("bytes"));
    let out = g.func("out", |[x]| input.at(coordinate(x, [bytes.at(x), bytes.at(x + 1)])));
    let (p, s) = (Pipeline::new("p", (input, bytes), out), g.schedule());
    p.query(&s).output(out, [outputs]).region(input).unwrap().unwrap().remove(0)
}

#[test]
fn a_magnitude_is_not_negative() {
    assert_eq!(read_at(-1234..11111, |x, _| x.cast::<f32>().abs().cast()), 0..11111);
    assert_eq!(read_at(-1234..11111, |x, _| x.cast::<i32>().abs().cast()), 0..11111);
    assert_eq!(read_at(-1234..11111, |x, _| x.abs()), 0..11111);
    assert_eq!(read_at(-50..-9, |x, _| x.abs()), 10..51);
    assert_eq!(read_at(0..1000, |x, _| 100 - (100 - x % 200).abs()), 0..101);
    assert_eq!(read_at(-5..4, |x, _| x * x), 0..26);
    assert_eq!(read_at(0..9, |_, [a, b]| (a.cast::<i16>() - b.cast::<i16>()).abs().cast()), 0..256);
    assert_eq!(read_at(0..9, |_, [a, b]| a.cast::<u16>().absd(b.cast::<u16>()).cast()), 0..256);
}

#[test]
fn a_stored_index_has_the_bounds_of_an_inlined_one() {
    let g = Graph::new();
    let (input, k) = (g.input::<u8, 1>("input"), g.param::<f32>("k"));
    let f = g.func("f", |[x]| input.at(x) + 1);
    let quarter = g.func("quarter", |[x]| x / 4);
    let narrow = g.func("narrow", |[x]| quarter.at(x + 8).cast::<i32>() * 2);
    let position = g.func("position", |[x]| x.cast::<f32>() * k);
    let first = g.func("first", |[x]| position.at(x).floor().cast::<Idx>());
    let level = g.func("level", |[x]| (input.at(x).cast::<f32>() * k).clamp(0.0, 1.0));
    let shade = g.func("shade", |[x]| level.at(x) * 40.0);
    let readers = [
        (g.func("out", |[x]| f.at(quarter.at(x))), 16..32),
        (g.func("out", |[x]| f.at(narrow.at(x).cast::<Idx>() + 1)), 37..68),
        (g.func("out", |[x]| f.at(first.at(x)) + f.at(first.at(x + 2))), 32..65),
        (g.func("out", |[x]| f.at(shade.at(x).cast::<Idx>())), 0..128),
    ];
    for (out, needed) in readers {
        let (p, mut s) = (Pipeline::new("p", (input, k), out), g.schedule());
        let (tile, _) = s.split(out.loops()[0], 16);
        s.compute_at(f, tile);
        match needed.start {
            16 => s.compute_root(quarter),
            37 => s.compute_root(quarter).compute_at(narrow, tile),
            32 => s.compute_root(position).compute_root(first),
            _ => s.compute_root(level).compute_root(shade),
        };
        assert_eq!(p.query(&s).output(out, [64..128]).param(k, 0.5f32).region(input).unwrap(), Some(vec![needed]));
        let mut case = Case::new(list![input, k], list![out]);
        let input = || Grid::noise(ElementType::U8, &Region::new([-200], [400]), 1).into();
        case.call_each(rows(), |_| vec![input(), scalar(0.5f32)]).call_each(rows(), |_| vec![input(), scalar(-2f32)]);
        case.on_cpu(&s);
    }
}
