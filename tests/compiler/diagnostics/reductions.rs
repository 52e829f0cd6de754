//! Schedules that would race, or change the result of an update.

use tintype::{Graph, Pipeline, f16};

use super::transcript::Transcript;

#[test]
fn order() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let ([i, j], scan) = (g.domain("r", (1, 1), (9, 9)).coords(), g.func("scan", |[_, _]| 1u32));
    let update = scan.at_mut((i, j)).set(scan.at((i - 1, j)) * 2 + scan.at((i, j - 1)));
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
    t.refusal(&g, &p, |s| _ = s.atomic(updates[1]).parallel(narrow));
    t.refusal_for("x86-64-linux-vulkan", &g, &p, |s| _ = s.atomic(updates[1]).gpu_blocks([narrow]));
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
    let ([i, j], sums) = (g.domain("r", (0, 0), (9, 9)).coords(), g.func("sums", |[_, _, _, _, _]| 0i32));
    let [x, ..] = sums.coords();
    let [ri, rj, x] = sums.at_mut((x, 0, 0, 0, 0)).add((i + j).cast::<i32>()).loops();
    let p = Pipeline::new("p", (), sums);
    t.refusal(&g, &p, |s| _ = s.rfactor([sums.loops()[0]]));
    t.refusal(&g, &p, |s| _ = s.rfactor([x]));
    t.refusal(&g, &p, |s| _ = s.rfactor([rj, rj]));
    t.refusal(&g, &p, |s| _ = s.rfactor([ri, rj]));
    t.refusal(&g, &p, |s| _ = s.unroll(ri, 3).rfactor([rj]));
    t.refusal(&g, &p, |s| _ = (s.rfactor([rj]), s.unroll(ri, 3)));
    t.check();
}
