//! Calls that a compiled pipeline, or the interpreter, refuses.

use tintype::{AnyBuffer, AnyInputValue, Buffer, Context, Element, ElementType, Extern, Graph, Idx, Layout};
use tintype::{Pipeline, Tail};

use super::transcript::{Blur, Transcript, jit};

fn zeros<T: Element, const N: usize>(extents: [usize; N]) -> Buffer<'static, T, N> {
    Buffer::new(extents).unwrap()
}

#[test]
fn arguments() {
    let (g, mut t, context) = (Graph::new(), Transcript::default(), Context::new());
    let image = g.input::<u8, 1>("image");
    let gain = g.param::<u8>("gain");
    let out = g.func("out", |[x]| image.at(x) * gain);
    let compiled = jit(&g, &Pipeline::new("p", (image, gain), out).untyped(), |_| {});
    let (bytes, floats, square) = (zeros::<u8, 1>([4]), zeros::<f32, 1>([4]), zeros::<u8, 2>([4, 4]));
    let calls: [&[AnyInputValue]; 5] = [
        &[(&bytes).into()],
        &[(&bytes).into(), 2f32.into()],
        &[2u8.into(), 2u8.into()],
        &[(&floats).into(), 2u8.into()],
        &[(&square).into(), 2u8.into()],
    ];
    for inputs in calls {
        t.failure(compiled.run(&context, inputs, &mut [AnyBuffer::new(ElementType::U8, &[4]).unwrap()]));
    }

    let pair = g.func("pair", |[_]| (0u8, 0u8));
    let p = Pipeline::new("p", (), pair);
    t.failure(jit(&g, &p, |_| {}).run(&context, (), (&mut zeros([4]), &mut zeros([5]))));
    t.check();
}

#[test]
fn buffers_that_are_too_small() {
    let (g, mut t, context) = (Graph::new(), Transcript::default(), Context::new());
    let image = g.input::<u8, 1>("image");
    let next = g.func("next", |[x]| image.at(x + 1));
    let p = Pipeline::new("p", image, next);
    t.failure(jit(&g, &p, |_| {}).run(&context, &zeros([4]), &mut zeros([4])));
    t.failure(p.interpret(&zeros([4]), &mut zeros([4])));

    let table = g.table("table", [2], &[1u8, 2]);
    let p = Pipeline::new("p", (), g.func("entries", |[x]| table.at(x)));
    t.failure(jit(&g, &p, |_| {}).run(&context, (), &mut zeros([4])));
    t.failure(p.interpret((), &mut zeros([4])));

    let first = g.unwritten::<u8, 1>("first");
    let p = Pipeline::new("p", (), (first, g.func("second", |[x]| first.at(x + 1))));
    t.failure(jit(&g, &p, |_| {}).run(&context, (), (&mut zeros([4]), &mut zeros([4]))));
    t.failure(p.interpret((), (&mut zeros([4]), &mut zeros([4]))));

    let counts = g.func("counts", |[_]| 0u8);
    counts.at_mut(image.at(0).cast::<Idx>()).add(1);
    t.failure(jit(&g, &Pipeline::new("p", image, counts), |_| {}).run(&context, &zeros([4]), &mut zeros([4])));
    t.check();
}

#[test]
fn what_a_schedule_assumes() {
    let (g, mut t, context) = (Graph::new(), Transcript::default(), Context::new());
    let Blur { input, across, blur, .. } = Blur::new(&g);
    let (p, [x, _], [u, v]) = (Pipeline::new("p", input, blur), blur.loops(), across.loops());
    let schedules = [
        jit(&g, &p, |s| _ = s.bound(x, 0, 8)),
        jit(&g, &p, |s| _ = s.compute_root(across).bound(u, 0, 4)),
        jit(&g, &p, |s| _ = s.align_bounds(x, 4, 0)),
        jit(&g, &p, |s| _ = s.vectorize(x, 4).tail(x, Tail::RoundUp)),
        jit(&g, &p, |s| _ = s.vectorize(x, 8).tail(x, Tail::ShiftInwards)),
        jit(&g, &p, |s| _ = s.compute_root(across).fold_storage(v, 4)),
        jit(&g, &p, |s| _ = s.layout(blur, Layout::Interleaved(3))),
    ];
    for compiled in schedules {
        t.failure(compiled.run(&context, &zeros([16, 16]), &mut zeros([6, 6])));
    }

    let ([r], total) = (g.domain("r", 0, input.extents()[0]).coords(), g.func("total", |[]| 0u16));
    let [r] = total.at_mut(()).add(input.at((r, 0))).loops();
    let compiled = jit(&g, &Pipeline::new("p", input, total), |s| _ = s.unroll(r, 4).tail(r, Tail::RoundUp));
    t.failure(compiled.run(&context, &zeros([6, 1]), &mut zeros([])));
    t.check();
}

#[test]
fn numbers_that_are_too_large() {
    let (g, mut t, context) = (Graph::new(), Transcript::default(), Context::new());
    let size = g.param::<i32>("size");
    let n = size.cast::<Idx>();
    let cube = g.func("cube", |[x, y, z]| (x + y + z).cast::<u8>());
    let corners = g.func("corners", |[]| cube.at([0; 3]) + cube.at([n; 3]));
    let compiled = jit(&g, &Pipeline::new("p", size, corners), |s| _ = s.compute_root(cube));
    t.failure(compiled.run(&context, i32::MAX, &mut zeros([])));
    t.failure(compiled.run(&context, 1 << 29, &mut zeros([])));

    let r = g.domain("r", 0, n);
    let long = g.func("long", |[x]| r.sum((x + r.coords()[0]).cast::<u8>()));
    t.failure(jit(&g, &Pipeline::new("p", size, long), |_| {}).run(&context, i32::MAX, &mut zeros([1])));
    let power = g.func("power", |[]| (n * n * n / 7).cast::<u8>());
    t.failure(jit(&g, &Pipeline::new("p", size, power), |_| {}).run(&context, i32::MAX, &mut zeros([])));
    t.check();
}

#[test]
fn requirements_and_extern_stages() {
    let (g, mut t, context) = (Graph::new(), Transcript::default(), Context::new());
    let gain = g.param::<f32>("gain");
    let out = g.func("out", |[x]| gain.require(x.lt(2), "x and gain are", &[x.into(), gain.into()]));
    let p = Pipeline::new("p", gain, out).require(gain.gt(0.0), "gain is over 0%");
    for gain in [0.0, 1.5] {
        t.failure(jit(&g, &p, |_| {}).run(&context, gain, &mut zeros([4])));
        t.failure(p.interpret(gain, &mut zeros([4])));
    }

    let failing = g.extern_stage::<u8, 1>("failing", Extern::rust(|_, _| Err("no paper".into())), |_| vec![]);
    t.failure(jit(&g, &Pipeline::new("p", (), failing), |_| {}).run(&context, (), &mut zeros([4])));
    let named = g.extern_stage::<u8, 1>("named", Extern::c("fill"), |_| vec![]);
    t.failure(Pipeline::new("p", (), named).interpret((), &mut zeros([4])));
    t.check();
}
