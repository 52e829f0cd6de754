//! How much of its producers a stage needs: no more than it reads, and enough whatever the arguments are.

#![allow(clippy::single_range_in_vec_init, reason = "a region of one dimension")]

use std::ops::Range;

use tintype::{Artifact, Buffer, Context, ElementType, Expr, Graph, Idx, Pipeline, Tail, Target};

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
        assert!((16..=18).any(|size| loops.contains(&format!("store f: u8[{size}]"))), "{number}: {loops}");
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

#[test]
fn memory_that_runs_out_names_its_stage() {
    let g = Graph::new();
    let step = g.param::<i32>("step");
    let sparse = g.func("sparse", |[x, y]| (x + y).cast::<i64>());
    let out = g.func("out", |[x]| sparse.at((x * step.cast(), x * step.cast())));
    let compiled = Pipeline::new("p", step, out).jit(g.schedule().compute_root(sparse), &Target::host()).unwrap();
    let error = compiled.run(&Context::new(), 1 << 27, &mut Buffer::new([2]).unwrap()).unwrap_err().to_string();
    assert!(error.contains("no memory for `sparse`: cannot allocate 144115"), "{error}");
}

#[test]
fn pieces_that_fit_their_vectors_need_no_more() {
    let g = Graph::new();
    let input = g.input::<i32, 1>("input");
    let first = g.func("first", |[x]| input.at(x) + 1);
    let second = g.func("second", |[x]| first.at(x) * 3);
    // The reach of the stencil, and what 32 outputs read.
    for (reach, needed) in [(0, 32), (2, 48)] {
        for is_nested in [false, true] {
            let out = g.func("out", |[x]| second.at(x) - second.at(x + reach) * 2);
            let ([x], mut s) = (out.loops(), g.schedule());
            let (piece, _) = s.bound(x, 0, 32).split(x, 16);
            for [x] in [first.loops(), second.loops()] {
                s.vectorize(x, 16).tail(x, Tail::RoundUp);
            }
            s.compute_at(second, piece).compute_at(first, if is_nested { second.loops()[0] } else { piece });
            let read = Pipeline::new("p", input, out).query(&s).output(out, [0..32]).region(input).unwrap();
            assert_eq!(read, Some(vec![0..needed]), "{reach} {is_nested}");
            let mut case = Case::new(list![input], list![out]);
            case.call(list![Grid::noise(ElementType::I32, &Region::row(needed as usize), 1)], Region::row(32));
            case.on_cpu(&s);
        }
    }
}

#[test]
fn a_tile_that_is_cut_no_further_has_room_for_its_own_tail_alone() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let src = input.repeat_edge();
    let doubled = g.func("doubled", |at: [_; 2]| src.at(at) * 2);
    let out = g.func("out", |at: [_; 2]| doubled.at(at) + 1);
    let ([x, y], mut s) = (out.loops(), g.schedule());
    let tile = s.tile([x, y], [16, 4]);
    s.compute_at(src, tile.outer[0]).compute_at(doubled, tile.inner[1]);
    s.vectorize(doubled.loops()[0], 16).tail(doubled.loops()[0], Tail::RoundUp);
    let nest = Pipeline::new("p", input, out).emit(&s, &Target::host(), Artifact::LoopNest).unwrap();
    let nest = String::from_utf8(nest).unwrap();
    assert!(nest.contains("store input.repeat_edge: i32[16, 4]"), "{nest}");
    let mut case = Case::new(list![input], list![out]);
    let regions = [1, 16, 37].map(|width| Region::new([-2, 0], [width, 7]));
    case.call_each(regions, |region| list![Grid::noise(ElementType::I32, region, 1)]);
    case.on_cpu(&s);
}

#[test]
fn the_bounds_of_a_stored_product_do_not_overflow() {
    let g = Graph::new();
    let (input, gain, curve) = (g.input::<i32, 1>("input"), g.param::<i32>("gain"), g.input::<u8, 1>("curve"));
    let level = g.func("level", |[x]| (input.at(x) * gain).cast::<u8>());
    let out = g.func("out", |[x]| curve.at(level.at(x).cast::<Idx>()));
    let mut case = Case::new(list![input, gain, curve], list![out]);
    for gain in [3, i32::MAX, i32::MIN] {
        let [input, curve] = [(ElementType::I32, 9), (ElementType::U8, 256)];
        let [input, curve] = [input, curve].map(|(element, count)| Grid::noise(element, &Region::row(count), 1));
        case.call(list![input, scalar(gain), curve], Region::row(9));
    }
    case.on_cpu(g.schedule().compute_root(level));
}

#[test]
fn a_requirement_on_an_extent_sizes_shared_memory() {
    let g = Graph::new();
    let (input, taps) = (g.input::<i32, 1>("input"), g.input::<i32, 1>("taps"));
    let (src, [count]) = (input.repeat_edge(), taps.extents());
    let (doubled, r) = (g.func("doubled", |[x]| src.at(x) * 2), g.domain("r", 0, count));
    let out = g.func("out", |[x]| r.sum(doubled.at(x + r.coords()[0]) * taps.at(r.coords())));
    let mut s = g.schedule();
    let tile = s.gpu_tile(out.loops(), [32]);
    s.compute_at(doubled, tile.blocks[0]).gpu_threads(doubled.loops());
    for condition in [count.le(16), count.lt(17), !count.gt(16), count.ge(1) & count.le(16)] {
        let p = Pipeline::new("p", (input, taps), out).require(condition, "at most 16 taps");
        let loops = p.query(&s).shape(taps, [0..16]).loop_nest().unwrap();
        assert!(loops.contains("store doubled: i32[47]"), "{loops}");
        let stmt = p.emit(&s, &"host-vulkan".parse().unwrap(), Artifact::Stmt).unwrap();
        assert!(String::from_utf8(stmt).unwrap().contains("; 48] in shared memory"));
    }

    let (mut case, mut either) = (Case::new(list![input, taps], list![out]), g.schedule());
    for count in [1, 16, 17] {
        let noise = |length| Grid::noise(ElementType::I32, &Region::row(length), 1);
        case.call(list![noise(50), noise(count)], Region::new([-3], [70]));
    }
    either.gpu_tile(out.loops(), [32]);
    case.on_gpu(either.specialize(count.le(16), s));
}

#[test]
fn an_extent_that_is_a_multiple_leaves_no_tail() {
    let g = Graph::new();
    let (input, n) = (g.input::<i32, 1>("input"), g.param::<i32>("n"));
    let r = g.domain("r", 0, n.cast::<Idx>());
    let total = g.func("total", |[]| 0);
    let add = total.at_mut(()).add(input.at(r.coords()));
    let out = g.func("out", |[x]| input.at(x) + total.at(()));
    let mut plain = g.schedule();
    plain.vectorize(out.loops()[0], 8).unroll(add.loops::<1>()[0], 4);
    let (width, p) = (plain.extent(out, 0), Pipeline::new("p", (input, n), out));
    let multiples = (width % 32).eq(0) & (n % 4).eq(0);
    for condition in [multiples, multiples & width.ge(64) & n.lt(1000), (width % 8).eq(0) & (n.cast::<Idx>() % 8).eq(0)]
    {
        let mut s = plain.clone();
        s.specialize(condition, plain.clone());
        let stmt = p.emit(&s, &"x86-64-linux-avx2".parse().unwrap(), Artifact::Stmt).unwrap();
        let stmt = String::from_utf8(stmt).unwrap();
        let loops = |name: &str| stmt.lines().filter(|line| line.trim().starts_with(&format!("for {name}."))).count();
        let general = p.emit(&plain, &"x86-64-linux-avx2".parse().unwrap(), Artifact::Stmt).unwrap();
        let general = String::from_utf8(general).unwrap();
        for name in ["total", "out"] {
            let with_tails = general.matches(&format!("for {name}.")).count();
            assert!(with_tails > 1 && loops(name) == with_tails + 1, "{name}:\n{stmt}");
        }
        let mut case = Case::new(list![input, n], list![out]);
        for n in [-8, 0, 7, 8, 24] {
            case.call_each(rows(), |_| {
                vec![Grid::noise(ElementType::I32, &Region::new([-70], [140]), 1).into(), scalar(n)]
            });
        }
        case.on_cpu(&s);
    }
}
