//! Interleaved stores, tiles in registers, and control of partitioning.

use tintype::{Artifact, ElementType, Expr, Graph, Layout, Pipeline, Schedule, Storage, Target, mux};

use crate::harness::{Case, Grid, Region, for_types, list, machines};

/// The lowered code, and the causes of the warnings.
fn lowered<'g>(pipeline: &Pipeline<'g>, schedule: &Schedule<'g>) -> (String, Vec<String>) {
    let text = String::from_utf8(pipeline.emit(schedule, &Target::host(), Artifact::Stmt).unwrap()).unwrap();
    let compiled = pipeline.jit(schedule, &Target::host()).unwrap();
    (text, compiled.warnings().iter().map(|warning| warning.cause().to_owned()).collect())
}

for_types!(interleaved_channels: bool u8 f16 f32 u64);
fn interleaved_channels(element: ElementType) {
    for channels in 2..=6 {
        let g = Graph::new();
        let input = g.any_input("input", element, 3);
        let out = g.any_func("out", 3, |at| vec![input.at(&[at[0], at[1], channels - 1 - at[2]])]);
        let mut case = Case::new(list![input], vec![out]);
        let regions = [1, 16, 71].map(|width| Region::new([-4, 2, 0], [width, 2, channels as usize]));
        case.call_each(regions, |region| list![Grid::noise(element, region, 1)]);

        let [x, y, c] = out.loops()[..] else { unreachable!() };
        let (mut s, layout) = (g.schedule(), Layout::Interleaved(channels as u32));
        s.layout(out, layout).bound(c, 0, channels).reorder([c, x, y]).unroll(c, channels as u32);
        s.vectorize(x, if channels == 2 { 4 } else { 32 });
        if channels != 4 {
            s.layout(input, layout);
        }
        case.check(&s, if channels == 3 { machines::cpu() } else { machines::quick_cpu() });
    }
}

#[test]
fn stages_that_are_declared_interleaved() {
    for channels in [3, 4] {
        let g = Graph::new();
        let photo = g.input::<u8, 3>("photo");
        let (src, [tap]) = (photo.repeat_edge(), g.domain("taps", -1, 3).coords());
        let across = g.func("across", |[_, _, c]| mux(c, [1u16, 2, 3]));
        let [x, y, c] = across.coords();
        let add_tap = across.at_mut((x, y, c)).add(src.at((x + tap, y, c)).cast::<u16>());
        across.at_mut((x, y, 1)).add(7);
        let soft = g.func("soft", |[x, y, c]| (0..2).map(|dy| across.at((x, y + dy, c))).sum::<Expr<u16>>());
        let mut case = Case::new(list![photo], list![soft]);
        let regions = [1, 16, 71].map(|width| Region::new([-4, 2, 0], [width, 3, channels as usize]));
        case.call_each(regions, |region| list![Grid::noise(ElementType::U8, region, 1)]);

        let ([x, y, _], [tap, tap_x, _, _]) = (soft.loops(), add_tap.loops());
        let mut s = g.schedule();
        s.interleaved(photo, channels).interleaved(across, channels).interleaved(soft, channels);
        let (mut factored, mut on_gpu) = (s.clone(), s.clone());
        s.vectorize(x, 16).compute_at(across, y).store_root(across).vectorize(tap_x, 8);
        case.check(&s, machines::quick_cpu());
        if channels == 3 {
            factored.rfactor([tap]);
            case.check(&factored, machines::quick_cpu());
            on_gpu.gpu_tile([x, y], [8, 2]);
            case.on_gpu(&on_gpu);
        }
    }
}

#[test]
fn interleaved_channels_are_stored_as_whole_vectors() {
    let g = Graph::new();
    let input = g.input::<u8, 3>("input");
    let out = g.func("out", |[x, y, c]| input.at((x, y, c)) / 2);
    let ([x, y, c], mut s) = (out.loops(), g.schedule());
    s.layout(input, Layout::Interleaved(3)).layout(out, Layout::Interleaved(3));
    s.bound(c, 0, 3).reorder([c, x, y]).unroll(c, 3).vectorize(x, 16);
    let (text, warnings) = lowered(&Pipeline::new("halve", input, out).untyped(), &s);
    assert!(text.contains(">> x16(1u8)") && !text.contains("shuffle") && !text.contains("extract"), "{text}");
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_tile_of_a_matrix_product_stays_in_registers() {
    let g = Graph::new();
    let (a, b) = (g.input::<f32, 2>("a"), g.input::<f32, 2>("b"));
    let product = g.func("product", |[_, _]| g.constant(0f32));
    let ([x, y], [k]) = (product.coords(), g.domain("k", 0, a.extents()[0]).coords());
    let update = product.at_mut((x, y)).add(a.at((k, y)) * b.at((x, k)));
    let out = g.func("out", |[x, y]| product.at((x, y)));

    let tiled = |unrolled: bool| {
        let mut s = g.schedule();
        let ([x, y], [first_x, first_y], [k, sum_x, sum_y]) = (out.loops(), product.loops(), update.loops());
        let ((across, x), (down, y)) = (s.split(x, 8), s.split(y, 3));
        s.reorder([x, y, across, down]).compute_at(product, across).store_in(product, Storage::Register);
        s.reorder([sum_x, sum_y, k]).vectorize(x, 8).vectorize(first_x, 4).unroll(first_x, 2).vectorize(sum_x, 8);
        if unrolled {
            s.unroll(y, 3).unroll(first_y, 3).unroll(sum_y, 3);
        }
        s
    };
    let mut case = Case::new(list![a, b], list![out]);
    for [width, height, depth] in [[1, 1, 1], [8, 3, 0], [16, 6, 5], [21, 10, 70]] {
        let [a, b] =
            [[depth, height], [width, depth]].map(|size| Grid::noise(ElementType::F32, &Region::new([0, 0], size), 1));
        case.call(list![a, b], Region::new([0, 0], [width, height]));
    }
    case.on_every_cpu(&tiled(true));

    let pipeline = Pipeline::new("product", (a, b), out).untyped();
    let (text, warnings) = lowered(&pipeline, &tiled(true));
    assert!(text.contains("in registers") && warnings.is_empty(), "{text}{warnings:?}");
    let expected = "`product` is on the stack, not in registers: it is accessed at an index that is not a constant";
    assert_eq!(lowered(&pipeline, &tiled(false)).1, [expected]);
}

#[test]
fn partitioning_follows_its_directives() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let source = input.repeat_edge();
    let out = g.func("out", |[x, y]| source.at((x - 1, y)) ^ source.at((x + 1, y + 1)));
    let ([x, y], pipeline) = (out.loops(), Pipeline::new("edges", input, out).untyped());
    let copies = |schedule: &_| lowered(&pipeline, schedule).0.matches(" ^ ").count();
    assert_eq!(copies(g.schedule().never_partition(x)), 1);
    assert_eq!(copies(&g.schedule()), 2);
    assert_eq!(copies(g.schedule().always_partition(y)), 4);

    let copy = g.func("copy", |[x, y]| input.at((x, y)));
    let pipeline = Pipeline::new("copy", input, copy).untyped();
    let expected = "the loop `copy.x` is not partitioned: no clamp or guard inside depends on it";
    assert_eq!(lowered(&pipeline, g.schedule().always_partition(copy.loops()[0])).1, [expected]);
}
