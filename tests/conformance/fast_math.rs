//! `fast_math` changes no coordinate, however the schedule stores what the coordinate comes from.

use tintype::{AnyFunc, Expr, Func, Graph, Idx, Pipeline, Target};

use crate::harness::{Case, Grid, Region, list, machines};

const POINTS: i32 = 300;

/// Shows the low bits of each value of `source`, by way of a coordinate.
fn low_bits<'g>(g: &'g Graph, source: Func<'g, f32, 1>) -> Func<'g, u8, 1> {
    let bytes = g.table("bytes", [256], &Vec::from_iter(0..=255u8));
    let place = g.func("place", |[x]| source.at(x).reinterpret::<u32>().cast::<u8>());
    g.func("out", |[x]| bytes.at(place.at(x).cast::<Idx>()))
}

fn check<'g>(g: &'g Graph, stored: &[AnyFunc<'g>], out: Func<'g, u8, 1>) {
    let mut case = Case::new(list![], list![out]).with_fast_math();
    case.call(list![], Region::new([0], [POINTS as usize]));
    for count in [0, 1, stored.len()] {
        let (mut cpu, mut gpu) = (g.schedule(), g.schedule());
        for &stage in &stored[..count] {
            cpu.compute_root(stage).vectorize(stage.loops()[0], 8);
            gpu.compute_root(stage).gpu_tile(<[_; 1]>::try_from(stage.loops()).unwrap(), [32]);
        }
        case.on_cpu(&cpu);
        gpu.gpu_tile(out.loops(), [32]);
        case.check(&gpu, machines::gpu());
    }
}

fn ramp(x: Expr<'_, Idx>) -> Expr<'_, f32> {
    x.cast::<f32>() * 0.37
}

#[test]
fn a_quotient_a_product_and_a_function_stay_exact_through_stored_stages() {
    let g = Graph::new();
    let quotient = g.func("quotient", |[x]| ramp(x) / 49.0 + 1.0 / (ramp(x) + 3.0));
    let product = g.func("product", |[x]| quotient.at(x) * 1.1 + ramp(x));
    let function = g.func("function", |[x]| (product.at(x) * 0.01).exp());
    check(&g, &[function.into(), product.into(), quotient.into()], low_bits(&g, function));
}

#[test]
fn so_do_reductions_and_updates() {
    let g = Graph::new();
    let r = g.domain("r", 0, 5);
    let [k] = r.coords();
    let inline = g.func("inline", |[x]| r.sum(ramp(x + k) * ramp(k)));
    let updated = g.func("updated", |[x]| inline.at(x));
    let [x] = updated.coords();
    updated.at_mut(x).add(ramp(k) * ramp(x));
    let copy = g.func("copy", |[x]| updated.at(x));
    check(&g, &[copy.into(), inline.into()], low_bits(&g, copy));
}

#[test]
fn a_sum_that_a_coordinate_depends_on_keeps_its_order() {
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    let total = g.func("total", |[_]| 0f32);
    let [k] = g.domain("k", 0, 64).coords();
    let [k] = total.at_mut(0).add(input.at(k)).loops();
    let mut s = g.schedule();
    s.vectorize(k, 8);
    Pipeline::new("p", input, total).fast_math().jit(&s, &Target::host()).unwrap();
    let error = Pipeline::new("p", input, low_bits(&g, total)).fast_math().jit(&s, &Target::host()).unwrap_err();
    assert!(error.to_string().contains("floats would round differently"), "{error}");
}

#[test]
fn values_are_relaxed_on_every_cpu() {
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    // Each step is exact, so fused or not, the bits are the interpreter's.
    let out = g.func("out", |[x]| input.at(x) * 3.0 - input.at(x) / 4.0 + 6.0 / input.at(x));
    let mut case = Case::new(list![input], list![out]).with_fast_math();
    case.call(list![Grid::row([1f32, 2.0, -4.0, 0.5])], Region::row(4)).gives(0, [8.75f32, 8.5, -12.5, 13.375]);
    case.on_every_cpu(g.schedule().vectorize(out.loops()[0], 4));
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [4]);
    case.on_gpu(&s);
}
