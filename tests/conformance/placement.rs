//! Where the stages of a pipeline are computed.

use tintype::{ElementType, Func, Graph, Schedule};

use crate::harness::{Case, Grid, Region, images, list, machines};

/// A diamond: `wide` feeds both `across` and `out`.
pub struct Stencils<'g> {
    pub case: Case<'g>,
    pub wide: Func<'g, u16, 2>,
    pub across: Func<'g, u16, 2>,
    pub out: Func<'g, u8, 2>,
}

impl<'g> Stencils<'g> {
    pub fn new(g: &'g Graph) -> Self {
        let input = g.input::<u8, 2>("input");
        let source = input.repeat_edge();
        let wide = g.func("wide", |[x, y]| source.at((x, y)).cast::<u16>() * 5);
        let across = g.func("across", |[x, y]| (wide.at((x - 1, y)) + wide.at((x, y)) + wide.at((x + 2, y))) / 3);
        let out = g.func("out", |[x, y]| {
            ((across.at((x, y - 1)) + across.at((x, y + 1)) + wide.at((x, y))) / 15).cast::<u8>()
        });
        let mut case = Case::new(list![input], list![out]);
        case.call_each(images(), |region| {
            let extents = region.extents.iter().map(|&extent| extent.max(1)).collect();
            list![Grid::noise(ElementType::U8, &Region { extents, ..region.clone() }, 1)]
        });
        Stencils { case, wide, across, out }
    }

    fn vectorized(&self, g: &'g Graph, lanes: u32) -> Schedule<'g> {
        let mut schedule = g.schedule();
        schedule.vectorize(self.wide.loops()[0], lanes).vectorize(self.across.loops()[0], lanes);
        schedule
    }
}

#[test]
fn inline_and_root() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    p.case.on_cpu(&g.schedule());
    p.case.on_cpu(g.schedule().compute_root(p.wide));
    let [x, y] = p.out.loops();
    let mut s = p.vectorized(&g, 16);
    p.case.on_cpu(
        s.compute_root(p.wide).compute_root(p.across).parallel(p.across.loops()[1]).vectorize(x, 16).parallel(y),
    );
}

#[test]
fn at_every_pair_of_levels() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let mut tiled = p.vectorized(&g, 4);
    let tile = tiled.tile(p.out.loops(), [8, 3]);
    let levels = [tile.inner[0], tile.inner[1], tile.outer[0], tile.outer[1]];
    for (inner, &across_at) in levels.iter().enumerate() {
        for &wide_at in &levels[inner..] {
            let mut s = tiled.clone();
            s.compute_at(p.across, across_at).compute_at(p.wide, wide_at);
            p.case.check(&s, if inner == 1 { machines::cpu() } else { machines::quick_cpu() });
        }
    }
}

#[test]
fn in_parallel_strips() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let [x, y] = p.out.loops();
    let mut s = p.vectorized(&g, 32);
    let (strip, row) = s.split(y, 4);
    p.case.on_every_cpu(s.parallel(strip).vectorize(x, 32).compute_at(p.wide, strip).compute_at(p.across, row));
}

#[test]
fn at_a_loop_of_vectors_and_at_a_fused_loop() {
    let g = Graph::new();
    let p = Stencils::new(&g);
    let [x, y] = p.out.loops();
    let mut s = g.schedule();
    s.vectorize(x, 8).compute_at(p.across, x).vectorize(p.across.loops()[0], 8).unroll(p.across.loops()[1], 3);
    p.case.on_cpu(&s);

    let mut s = p.vectorized(&g, 8);
    let tile = s.tile([x, y], [16, 4]);
    let tiles = s.fuse(tile.outer[0], tile.outer[1]);
    p.case.on_cpu(s.parallel(tiles).compute_at(p.across, tiles).compute_at(p.wide, tiles));

    let mut s = g.schedule();
    let points = s.fuse(x, y);
    let (run, _) = s.split(points, 10);
    p.case.on_cpu(s.compute_at(p.across, run));
}

#[test]
fn inside_a_producer_that_is_itself_inside() {
    let g = Graph::new();
    let first = g.func("first", |[x, y]| ((x * 3 + y * 7).cast::<i32>(), (x - y).cast::<f32>(), x.lt(y)));
    let second = g.func("second", |[x, y]| {
        let ((a, _, _), (_, b, c)) = (first.at((x - 1, y)), first.at((x * 2, y + 1)));
        tintype::select(c, a, b.cast::<i32>())
    });
    let out = g.func("out", |[x, y]| second.at((x, y)) + second.at((x + 1, y / 2)));
    let mut case = Case::new(list![], list![out]);
    case.call_each(images().into_iter().take(7), |_| list![]);

    let mut s = g.schedule();
    s.compute_at(second, out.loops()[1]).compute_at(first, second.loops()[1]);
    case.on_cpu(&s);
    case.on_cpu(s.vectorize(first.loops()[0], 8).vectorize(second.loops()[0], 4).parallel(second.loops()[1]));
}

#[test]
fn two_outputs_share_a_producer() {
    let g = Graph::new();
    let input = g.input::<f32, 2>("input");
    let shared = g.func("shared", |[x, y]| input.at((x, y)) * 0.3 + 1.0);
    let left = g.func("left", |[x, y]| shared.at((x - 1, y)) * shared.at((x, y + 1)));
    let right = g.func("right", |[x, y]| shared.at((x + 1, y - 1)).cast::<i16>());
    let mut case = Case::new(list![input], list![left, right]);
    case.call_each(images(), |region| list![Grid::noise(ElementType::F32, &region.grown(1), 1)]);

    case.on_cpu(g.schedule().compute_root(shared).vectorize(shared.loops()[0], 8).vectorize(right.loops()[0], 16));
    let mut gpu = g.schedule();
    gpu.compute_root(shared).gpu_tile(shared.loops(), [8, 8]);
    gpu.gpu_tile(left.loops(), [16, 2]);
    case.on_gpu(&gpu);
}
