//! Sliding windows and folded storage: the right answer, with each point computed once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tintype::{Buffer, Context, Expr, Func, Graph, Idx, Pipeline, Schedule, Tail, Target};

use crate::harness::{Case, images, list};
use crate::placement::Stencils;

type Reader<'g> = fn(Func<'g, i32, 2>, [Expr<'g, Idx>; 2]) -> Expr<'g, i32>;

/// How many points of a producer are computed for 20×10 outputs, and the line that describes its storage,
/// whose rows are padded to 64 bytes.
fn points_computed<'g>(
    g: &'g Graph,
    read: Reader<'g>,
    place: impl Fn(&mut Schedule<'g>, Func<'g, i32, 2>, Func<'g, i32, 2>),
) -> (usize, String) {
    let count = Arc::new(AtomicUsize::new(0));
    let p = g.func("p", |[x, y]| (3 * x + 70 * y).cast::<i32>().print("p", &[]));
    let o = g.func("o", |point| read(p, point));
    let (pipeline, mut s) = (Pipeline::new("p", (), o), g.schedule());
    place(&mut s, p, o);
    let counter = count.clone();
    let context = Context::new().with_printer(move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
    let [mut slid, mut inlined] = [(); 2].map(|()| Buffer::new([20, 10]).unwrap());
    pipeline
        .jit(&g.schedule(), &Target::host().with_backend(tintype::Backend::Cranelift))
        .unwrap()
        .run(&context, (), &mut inlined)
        .unwrap();
    count.store(0, Ordering::Relaxed);
    pipeline
        .jit(&s, &Target::host().with_backend(tintype::Backend::Cranelift))
        .unwrap()
        .run(&context, (), &mut slid)
        .unwrap();
    assert_eq!(slid.into_vec().unwrap(), inlined.into_vec().unwrap());
    let loops = pipeline.query(&s).output(o, [0..20, 0..10]).loop_nest().unwrap();
    let storage = loops.lines().find(|line| line.contains(" p: i32[")).unwrap().trim().to_owned();
    (count.load(Ordering::Relaxed), storage)
}

#[test]
fn each_point_is_computed_once() {
    let g = Graph::new();
    let at =
        |read, level: usize| points_computed(&g, read, |s, p, o| _ = s.compute_at(p, o.loops()[level]).store_root(p));
    let down = at(|p, [x, y]| p.at((x, y - 1)) + p.at((x, y + 1)), 1);
    assert_eq!(down, (20 * 12, "store p: i32[32, 3], 384 B, y folded".into()));
    let up = at(|p, [x, y]| p.at((x, -y)) + p.at((x, 4 - y)), 1);
    assert_eq!(up, (20 * 14, "store p: i32[32, 5], 640 B, y folded".into()));
    assert_eq!(at(|p, [x, y]| p.at((x, y / 2)) + p.at((x, y / 2 + 1)), 1).0, 20 * 6);
    assert_eq!(at(|p, [x, y]| p.at((x, 2 * y)) + p.at((x, 2 * y + 3)), 1).0, 20 * 22);
    assert_eq!(at(|p, [x, y]| p.at((x, y.clamp(2, 6))) + p.at((x, (y + 1).clamp(2, 6))), 1).0, 20 * 5);
    assert_eq!(at(|p, [x, y]| p.at((x, 0)) + y.cast(), 1).0, 20);
    assert_eq!(at(|p, [x, y]| p.at((x - 1, y - 1)) + p.at((x + 1, y + 1)), 0).0, 22 * 12);
}

#[test]
fn storage_holds_only_what_is_used_again() {
    let g = Graph::new();
    let at = |read| points_computed(&g, read, |s, p, o| _ = s.compute_at(p, o.loops()[0]).store_root(p));
    let apart = at(|p, [x, y]| p.at((2 * x, 2 * y)) + p.at((2 * x + 1, 2 * y + 1)));
    assert_eq!(apart, (40 * 20, "store p: i32[2, 2], 16 B".into()));
    let along_rows = at(|p, [x, y]| p.at((x, 2 * y)) + p.at((x + 1, 2 * y + 1)));
    assert_eq!(along_rows, (21 * 20, "store p: i32[2, 2], 16 B, x folded".into()));
}

#[test]
fn hoisted_storage_keeps_no_values() {
    let g = Graph::new();
    let hoisted = points_computed(
        &g,
        |p, [x, y]| p.at((x, y - 1)) + p.at((x, y + 1)),
        |s, p, o| {
            s.compute_at(p, o.loops()[1]).hoist_storage_root(p);
        },
    );
    assert_eq!(hoisted, (20 * 3 * 10, "allocate p: i32[32, 3], 384 B".into()));
}

#[test]
fn a_chain_of_windows_in_parallel_strips() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let ([x, y], mut s) = (p.out.loops(), g.schedule());
    let (strip, row) = s.split(y, 4);
    s.parallel(strip).vectorize(x, 16);
    for stage in [p.wide, p.across] {
        s.store_at(stage, strip).compute_at(stage, row).vectorize(stage.loops()[0], 16);
    }
    p.case.on_cpu(&s);
    p.case.on_cpu(s.tail(p.across.loops()[0], Tail::RoundUp).fold_storage(p.wide.loops()[1], 7));
}

#[test]
fn a_scan_slides_along_its_pure_dimension() {
    let g = Graph::new();
    let sums = g.func("sums", |[x, y]| (x * y).cast::<i32>());
    let ([_, y], [r]) = (sums.coords(), g.domain("r", 1, 9).coords());
    sums.at_mut((r, y)).add(sums.at((r - 1, y)));
    let o = g.func("o", |[x, y]| sums.at((x % 10, y)) - sums.at((x % 7, y + 2)));
    let mut case = Case::new(list![], list![o]);
    case.call_each(images(), |_| list![]);
    for level in o.loops() {
        case.on_cpu(g.schedule().compute_at(sums, level).store_root(sums));
    }
}
