//! The rarer things that an algorithm or a schedule can say.

use std::sync::{Arc, Mutex};

use tintype::{Buffer, Context, ElementType, Extern, Func, Graph, Idx, Input, Pipeline, Tail, Target, select};

use crate::harness::trial::mixer;
use crate::harness::{Case, Grid, Region, images, list, machines, scalar};

fn noise(size: [usize; 2], seed: u64) -> Grid {
    Grid::noise(ElementType::I32, &Region::new([0, 0], size), seed)
}

fn on_noise<'g>(input: Input<'g, i32, 2>, out: Func<'g, i32, 2>) -> Case<'g> {
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images(), |_| list![noise([20, 9], 1)]);
    case
}

fn two_passes(g: &Graph) -> (Input<'_, i32, 2>, Func<'_, i32, 2>, Func<'_, i32, 2>) {
    let input = g.input::<i32, 2>("input");
    let source = input.repeat_edge();
    let across = g.func("across", |[x, y]| source.at((x - 1, y)) + source.at((x + 1, y)) * 3);
    (input, across, g.func("out", |[x, y]| across.at((x, y - 1)) - across.at((x, y + 1))))
}

#[test]
fn two_vectorized_loops() {
    let g = Graph::new();
    let (input, _, out) = two_passes(&g);
    let (case, [x, y], mut s) = (on_noise(input, out), out.loops(), g.schedule());
    case.on_every_cpu(g.schedule().vectorize(x, 8).vectorize(y, 2));
    let tile = s.tile([x, y], [4, 2]);
    s.vectorize(tile.inner[0], 4).vectorize(tile.inner[1], 2);
    case.on_cpu(&s);
    s.gpu_tile(tile.outer, [8, 4]);
    case.on_gpu(&s);
}

#[test]
fn a_stage_inside_the_lanes() {
    let g = Graph::new();
    let (input, across, out) = two_passes(&g);
    let (case, [x, y], mut s) = (on_noise(input, out), out.loops(), g.schedule());
    let (strip, row) = s.split(y, 4);
    s.reorder([row, x, strip]).vectorize(x, 8).compute_at(across, row);
    case.on_every_cpu(&s);
    case.on_cpu(s.clone().vectorize(across.loops()[1], 2));
    assert!(Pipeline::new("p", input, out).jit(s.store_at(across, x), &Target::host()).is_err());
}

#[test]
fn shifted_tails_on_threads() {
    let g = Graph::new();
    let (input, across, out) = two_passes(&g);
    let (case, [x, y], mut s) = (on_noise(input, out), out.loops(), g.schedule());
    let (strip, _) = s.split(y, 4);
    case.on_cpu(s.tail(strip, Tail::ShiftInwards).parallel(strip).compute_at(across, strip));
    let mut s = g.schedule();
    let tile = s.gpu_tile([x, y], [8, 4]);
    case.on_gpu(s.tail(tile.blocks[0], Tail::ShiftInwards));
}

#[test]
fn an_extern_stage_in_tiles_and_in_rings() {
    let g = Graph::new();
    let (input, across, _) = two_passes(&g);
    let taps = [[0, -1], [1, 1]];
    let mixed = g.extern_stage::<i32, 2>("mixed", mixer(taps.map(|tap| (0, tap.into())).into()), |[x, y]| {
        taps.map(|[i, j]| across.at((x + i, y + j)).into()).into()
    });
    let out = g.func("out", |[x, y]| mixed.at((x, y - 1)) + mixed.at((x, y + 1)));
    let (case, mut s) = (on_noise(input, out), g.schedule());
    let tile = s.tile(mixed.loops(), [8, 3]);
    let tiles = s.fuse(tile.outer[0], tile.outer[1]);
    case.check(s.parallel(tiles).compute_at(across, tiles), machines::native(machines::cpu()));

    let mut s = g.schedule();
    let (pair, _) = s.split(out.loops()[1], 2);
    s.store_root(mixed).compute_at(mixed, pair).fold_storage(mixed.loops()[1], 5);
    case.check(
        s.store_root(across).compute_at(across, pair).fold_storage(across.loops()[1], 7),
        machines::native(machines::cpu()),
    );
}

#[test]
fn an_extern_function_gets_one_tile_at_a_time() {
    let (g, seen) = (Graph::new(), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&seen);
    let note = Extern::rust(move |_, output| {
        log.lock().unwrap().push(Vec::from_iter(output.dims().iter().map(|dim| (dim.min, dim.extent))));
        Ok(())
    });
    let (out, mut s) = (g.extern_stage::<u8, 2>("out", note, |_| Vec::new()), g.schedule());
    s.split(out.loops()[1], 4);
    let compiled = Pipeline::new("p", (), out).jit(&s, &Target::host()).unwrap();
    compiled.run(&Context::new(), (), &mut Buffer::new([9, 6]).unwrap()).unwrap();
    assert_eq!(*seen.lock().unwrap(), [[(0, 9), (0, 4)], [(0, 9), (4, 2)]]);
}

#[test]
fn inputs_side_by_side_need_only_what_is_chosen() {
    let g = Graph::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| g.input::<i32, 2>(name));
    let ([first, _], [second, _]) = (a.extents(), b.extents());
    let shifted = g.func("shifted", |[x, y]| c.at((x - first - second, y)));
    let out = g.func("out", |[x, y]| {
        select(x.lt(first), a.at((x, y)), select(x.ge(first + second), shifted.at((x, y)), b.at((x - first, y))))
    });
    let (mut case, mut s) = (Case::new(list![a, b, c], list![out]), g.schedule());
    for (widths, from, extent) in [([1, 1, 1], 0, 3), ([30, 7, 41], 0, 78), ([30, 7, 41], 33, 9), ([5, 40, 1], 1, 3)] {
        let [a, b, c] = widths.map(|width| noise([width, 3], width as u64));
        case.call(list![a, b, c], Region::new([from, 0], [extent, 3]));
    }
    case.on_every_cpu(g.schedule().vectorize(out.loops()[0], 8));
    s.gpu_tile(out.loops(), [8, 4]);
    case.on_gpu(&s);

    let (pipeline, part) = (Pipeline::new("p", (a, b, c), out), Buffer::<i32, 2>::new([4, 1]).unwrap());
    let (compiled, mut wide) = (pipeline.jit(&g.schedule(), &Target::host()).unwrap(), Buffer::new([13, 1]).unwrap());
    let error = compiled.run(&Context::new(), (&part, &part, &part), &mut wide).unwrap_err().to_string();
    assert!(error.contains("`c`") && error.contains("read from 0 to 4"), "{error}");
    assert!(pipeline.interpret((&part, &part, &part), &mut wide).is_err());
}

#[test]
fn boundary_conditions_on_a_stage() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (inside, image) =
        (g.func("inside", |at| (input.at(at) * 3, 1u8)), g.domain("image", input.origin(), input.extents()));
    let all = [
        inside.repeat_edge(image),
        inside.repeat_image(image),
        inside.mirror_image(image),
        inside.mirror_interior(image),
        inside.constant_exterior(image, (7, 2)),
    ];
    let out = g.func("out", |at| {
        all.iter().fold(g.constant(0), |sum, each| sum * 5 + each.at(at).0 + each.at(at).1.cast::<i32>())
    });
    let (case, mut s) = (on_noise(input, out), g.schedule());
    case.on_cpu(s.compute_root(inside).clone().vectorize(out.loops()[0], 8));
    s.gpu_tile(inside.loops(), [8, 4]);
    s.gpu_tile(out.loops(), [8, 4]);
    case.on_gpu(&s);
}

#[test]
fn a_split_by_a_parameter() {
    let g = Graph::new();
    let ((input, across, out), rows) = (two_passes(&g), g.param::<i32>("rows"));
    let (mut case, [x, y], mut s) = (Case::new(list![input, rows], list![out]), out.loops(), g.schedule());
    for (region, rows) in images().into_iter().zip([1, 0, -4, 3, i32::MAX, 2, 5, 8]) {
        case.call(list![noise([20, 9], 1), scalar(rows)], region);
    }
    let (strip, row) = s.split_by(y, rows.cast::<Idx>());
    case.on_cpu(s.clone().parallel(strip).store_at(across, strip).compute_at(across, row).vectorize(x, 8));
    let (block, thread) = s.split(x, 16);
    case.on_gpu(s.reorder([row, thread, block, strip]).gpu_threads([thread]).gpu_blocks([block, strip]));
}

#[test]
fn an_unwritten_tuple_and_a_stage_of_eight_dimensions() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (source, pairs, [r]) =
        (input.repeat_edge(), g.unwritten::<(i32, u8), 2>("pairs"), g.domain("r", 0, 9).coords());
    let (y, before) = (pairs.coords()[1], pairs.at((r - 1, pairs.coords()[1])));
    let update = pairs.at_mut((r, y)).set((before.0 + source.at((r, y)), before.1 + 2));
    let wide = g.func("wide", |[x, y, a, b, c, d, e, f]| {
        pairs.at((x + a, y + b)).0 + (c + 2 * d + 4 * e + 8 * f).cast::<i32>()
    });
    let out = g.func("out", |[x, y]| {
        wide.at((x, y, 0, 1, 0, 1, 0, 1)) * wide.at((x, y, 1, 0, 1, 0, 1, 0)) + pairs.at((x, y)).1.cast::<i32>()
    });
    let (case, mut s) = (on_noise(input, out), g.schedule());
    case.on_cpu(s.compute_root(wide).clone().vectorize(wide.loops()[0], 4));
    [pairs.loops(), out.loops(), [wide.loops()[0], wide.loops()[1]]]
        .into_iter()
        .for_each(|loops| _ = s.gpu_tile(loops, [8, 4]));
    s.gpu_tile([update.loops::<2>()[1]], [4]);
    case.on_gpu(&s);
}

#[test]
fn a_scalar_call_of_a_c_function() {
    unsafe extern "C" {
        safe fn abs(value: i32) -> i32;
    }
    let g = Graph::new();
    let (input, across, _) = two_passes(&g);
    let out =
        g.func("out", |[x, y]| g.call("distance", |[a, b]| abs(a / 2 - b / 2), [across.at((x, y)), y.cast()]) + 1);
    let (case, mut s) = (on_noise(input, out), g.schedule());
    case.check(&s, machines::native(machines::cpu()));
    case.check(
        s.compute_at(g.stage_named("distance").unwrap(), out.loops()[1]).parallel(out.loops()[1]),
        machines::native(machines::cpu()),
    );

    let lone = g.func("lone", |[x]| g.call("abs", |[a]| abs(a), [(x - 2).cast()]));
    Case::new(list![], list![lone]).call(list![], Region::new([0], [4])).gives(0, [2, 1, 0, 1]);
}
