//! Scans that `factor_scan` cuts into chunks.

use tintype::{AnyFunc, ElementType, FactoredScan, Graph, Input, Loop, Schedule};

use crate::harness::{Case, Grid, Region, list};

fn on_rows<'g>(input: Input<'g, u8, 2>, out: impl Into<AnyFunc<'g>>) -> Case<'g> {
    let mut case = Case::new(list![input], vec![out.into()]);
    let regions = [[1, 1], [2, 2], [17, 1], [33, 3], [700, 2]].map(|size| Region::new([0, 0], size));
    case.call_each(regions, |region| list![Grid::noise(ElementType::U8, region, 1)]);
    case
}

/// Gives each chunk a thread.
fn spread<'g>(s: &mut Schedule<'g>, chunks: FactoredScan<'g>) {
    let ([_, chunk, y], [_, own_chunk, own_y]) = (chunks.merge.loops(), chunks.totals.update.loops());
    let tile = s.gpu_tile([chunk, y], [8, 2]);
    s.compute_at(chunks.within.stage, tile.threads[0]).gpu_tile([own_chunk, own_y], [8, 2]);
    [chunks.totals, chunks.carries].into_iter().for_each(|part| _ = s.gpu_tile(part.stage.loop_array(), [8, 2]));
}

fn in_chunks<'g>(g: &'g Graph, case: &Case<'g>, steps: Loop<'g>, others: impl Fn(&mut Schedule<'g>)) {
    let mut s = g.schedule();
    let chunks = s.factor_scan(steps, 16);
    case.on_cpu(&s);
    let [step, chunk, _] = chunks.merge.loops();
    let mut threads = s.clone();
    threads.parallel(chunk).vectorize(step, 8).compute_at(chunks.within.stage, chunk);
    case.on_cpu(threads.parallel(chunks.totals.update.loops::<3>()[1]));

    let again = s.factor_scan(chunks.carries.update.loops::<2>()[0], 4);
    [chunks, again].into_iter().for_each(|each| spread(&mut s, each));
    s.gpu_tile([again.carries.update.loops::<2>()[1]], [2]);
    others(&mut s);
    case.on_gpu(&s);
}

#[test]
fn a_running_sum_in_place_and_backwards() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let (sums, [width, _]) = (g.func("sums", |at| input.at(at).cast::<u16>() * 3), input.extents());
    let ([r], [_, y]) = (g.domain("r", 1, width - 1).coords(), sums.coords());
    let [steps, _] = sums.at_mut((width - 1 - r, y)).add(sums.at((width - r, y))).loops();
    in_chunks(&g, &on_rows(input, sums), steps, |s| _ = s.gpu_tile(sums.loops(), [8, 2]));
}

#[test]
fn a_linear_recurrence_by_a_combiner_that_does_not_commute() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let compose = g.combiner("compose", (1u32, 0u32), |(a, b), (c, d)| (a * c, b * c + d));
    let (maps, [r]) = (g.func("maps", |[_, y]| (5u32, y.cast::<u32>())), g.domain("r", 0, input.extents()[0]).coords());
    let (y, value) = (maps.coords()[1], input.at((r, maps.coords()[1])).cast::<u32>());
    let [steps, _] = maps.at_mut((r, y)).set(compose.apply(maps.at((r - 1, y)), (value | 1, value))).loops();
    let out = g.func("out", |at| maps.at(at).0 ^ maps.at(at).1);
    in_chunks(&g, &on_rows(input, out), steps, |s| {
        s.gpu_tile(maps.loops(), [8, 2]);
        s.gpu_tile(out.loops(), [8, 2]);
    });
}
