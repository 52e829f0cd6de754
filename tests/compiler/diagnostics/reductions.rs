//! Schedules that would race, or change the result of an update.

use tintype::{Graph, Pipeline, f16};

use super::transcript::Transcript;

#[test]
fn order() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let ([i, j], scan) = (g.domain("r", (1, 1), (9, 9)).coords(), g.func("scan", |[_, _]| 1u32));
    let update = scan.at_mut((i, j)).set(scan.at((i - 1, j)) * 2 + scan.at((i + 1, j - 1)));
    let (p, [x, y]) = (Pipeline::new("p", (), scan), update.loops());
    t.refusal(&g, &p, |s| _ = s.parallel(y));
    t.refusal(&g, &p, |s| _ = s.vectorize(x, 4));
    t.refusal(&g, &p, |s| _ = s.reorder([y, x]));
    t.refusal(&g, &p, |s| _ = s.atomic(update));
    t.refusal(&g, &p, |s| _ = s.rfactor([y]));
    t.check();
}

#[test]
fn races_and_rounding() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let [r] = g.domain("r", 0, 99).coords();
    let (total, half) = (g.func("total", |[]| 0f32), g.func("half", |[]| f16::ZERO));
    let updates = [total.at_mut(()).add(r.cast::<f32>()), half.at_mut(()).add(r.cast::<f16>())];
    let (p, [[wide], [narrow]]) = (Pipeline::new("p", (), (total, half)), updates.map(|update| update.loops()));
    t.refusal(&g, &p, |s| _ = s.vectorize(wide, 4));
    t.refusal(&g, &p, |s| _ = s.parallel(wide));
    t.refusal(&g, &p, |s| _ = s.parallel(narrow));
    t.check();
}

#[test]
fn inline_loops() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let (input, taps) = (g.input::<f32, 1>("input"), g.domain("taps", 0, 9));
    let smooth = g.func("smooth", |[x]| taps.sum(input.at(x + taps.coords()[0])));
    let (p, sum) = (Pipeline::new("p", input, smooth), smooth.reductions()[0]);
    let [tap, x] = sum.update.loops();
    t.refusal(&g, &p, |s| _ = s.unroll(sum.update.loops::<3>()[0], 3));
    t.refusal(&g, &p, |s| _ = s.vectorize(tap, 4));
    t.refusal(&g, &p, |s| _ = s.parallel(tap));
    t.refusal(&g, &p, |s| _ = s.vectorize(x, 4));
    t.refusal(&g, &p, |s| _ = s.atomic(sum.update).parallel(tap));
    t.check();
}

#[test]
fn factoring() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let ([i, j], sums) = (g.domain("r", (0, 0), (9, 9)).coords(), g.func("sums", |[_, _, _, _, _, _, _]| 0i32));
    let [x, ..] = sums.coords();
    let [ri, rj, x] = sums.at_mut((x, 0, 0, 0, 0, 0, 0)).add((i + j).cast::<i32>()).loops();
    let p = Pipeline::new("p", (), g.func("first", |[x]| sums.at((x, 0, 0, 0, 0, 0, 0))));
    t.refusal(&g, &p, |s| _ = s.rfactor([sums.loops()[0]]));
    t.refusal(&g, &p, |s| _ = s.rfactor([x]));
    t.refusal(&g, &p, |s| _ = s.rfactor([rj, rj]));
    t.refusal(&g, &p, |s| _ = s.rfactor([ri, rj]));
    t.refusal(&g, &p, |s| _ = s.unroll(ri, 3).rfactor([rj]));
    t.refusal(&g, &p, |s| _ = (s.rfactor([rj]), s.unroll(ri, 3)));
    t.check();
}

#[test]
fn combiners() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let [r] = g.domain("r", 0, 99).coords();
    let clipped = g.combiner("clipped", 0i8, |a, b| a.saturating_add(b));
    let latest = g.combiner("latest", 0i8, |a, b| tintype::select(b.eq(0), a, b));
    for combiner in [clipped, latest, latest.commutative(), g.combiner("least", 0i8, |a, b| a.min(b)).commutative()] {
        let total = g.func("total", |[]| 0i8);
        let [r] = total.at_mut(()).combine(combiner, r.cast::<i8>()).loops();
        t.refusal(&g, &Pipeline::new("p", (), total), |s| _ = s.vectorize(r, 4));
    }
    let times = g.combiner("times", (1i32, 0i32), |(a, b), (c, d)| (a * c - b * d, a * d + b * c)).commutative();
    let product = g.func("product", |[]| (1, 0));
    let update = product.at_mut(()).combine(times, (r.cast::<i32>(), 1));
    t.refusal(&g, &Pipeline::new("p", (), product), |s| _ = s.atomic(update).parallel(update.loops::<1>()[0]));

    // Within a wave, the later iteration has the lower step.
    let bits = g.func("bits", |[]| 0u8);
    let [all] = bits.at_mut(()).or(r.cast::<u8>()).loops();
    t.refusal(&g, &Pipeline::new("p", (), bits), |s| {
        let (outer, inner) = s.split(all, 2);
        let (_, step) = s.reorder([outer, inner]).skew(outer, inner, 1);
        s.parallel(step);
    });

    let base = g.param::<u32>("base");
    let (rolled, hashes) = (g.combiner("rolled", 0u32, |hash, byte| hash * base + byte), g.func("hashes", |[_]| 0u32));
    let [steps] = hashes.at_mut(r).set(rolled.apply(hashes.at(r - 1), r.cast::<u32>())).loops();
    t.refusal(&g, &Pipeline::new("p", base, hashes), |s| _ = s.factor_scan(steps, 8));
    for combiner in [g.combiner("leaky", 0f32, |a, b| a * 0.999 + b), g.combiner("most", 0f32, |a, b| a.max(b))] {
        let total = g.func("total", |[]| -9f32);
        let [r] = total.at_mut(()).combine(combiner, r.cast::<f32>()).loops();
        t.refusal(&g, &Pipeline::new("p", (), total), |s| _ = s.rfactor([r]));
    }
    t.check();
}

#[test]
fn recursions_and_steps() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let square = g.domain("square", (0, 0), (9, 9));
    let paths = square.recursive("paths", |[_, _]| 1u32, |paths, [x, y]| paths.at((x - 1, y)) + paths.at((x, y - 1)));
    let (p, [x, y]) = (Pipeline::new("p", (), paths), paths.loops());
    t.refusal(&g, &p, |s| _ = s.vectorize(x, 4));
    t.refusal(&g, &p, |s| _ = s.skew(y, x, 1));
    t.refusal(&g, &p, |s| {
        let (wave, step) = s.skew(x, y, 1);
        s.reorder([wave, step]).vectorize(wave, 4);
    });

    let mut inside = None;
    let moved = square.repeat(
        "moved",
        5,
        |[x, _]| x.cast::<u8>(),
        |now, _| *inside.insert(g.func("next", |[x, y]| now.repeat_edge().at((x, y + 2)))),
    );
    let (p, [step, _, y], next) =
        (Pipeline::new("p", (), moved), moved.steps().unwrap().update.loops(), inside.unwrap());
    t.refusal(&g, &p, |s| _ = s.reorder([step, y]));
    t.refusal(&g, &p, |s| _ = s.skew(y, step, 1));
    t.refusal(&g, &p, |s| {
        _ = s.compute_at(next, moved.loops()[1]).compute_at(moved.steps().unwrap().stage, moved.loops()[1])
    });
    t.refusal(&g, &p, |s| {
        let (pair, _) = s.split(step, 2);
        s.compute_at(next, pair).store_root(next);
    });
    t.refusal(&g, &Pipeline::new("p", (), next), |_| {});
    let noisy = square.repeat("noisy", 3, |_| 1u8, |now, _| g.func("shown", |at| now.at(at).print("now", &[])));
    let [step, x, _] = noisy.steps().unwrap().update.loops();
    t.refusal(&g, &Pipeline::new("p", (), noisy), |s| _ = s.reorder([step, x]));
    let mut halved = None;
    let settled =
        square.repeat_until_stable("settled", 9, |_| 99u8, |now| *halved.insert(g.func("halved", |at| now.at(at) / 2)));
    t.refusal_for("host-vulkan", &g, &Pipeline::new("p", (), settled), |s| {
        s.gpu_single_thread(settled.steps().unwrap().stage);
        s.compute_root(halved.unwrap()).gpu_threads(halved.unwrap().loops());
    });
    g.func("uneven", |[x]| g.iterate("doubling", x, 1u8, |n| n.lt(99), |n| 2 * n));

    let endless =
        square.recursive("endless", |[_, _]| 1u32, |f, [x, y]| f.at((x - 1, y)) + f.at((x + 1, y)) + f.at((x, y - 1)));
    let row = g.domain("row", 0, 300);
    square.recursive("around", |[_, _]| 1u32, |f, [x, y]| row.sum(f.at((x + row.coords()[0], y - 1))));
    t.refusal(&g, &Pipeline::new("p", (), endless), |_| {});
    t.check();
}
