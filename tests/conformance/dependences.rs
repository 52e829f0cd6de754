//! Updates that read their own stage, on loops that the test of dependences finds free.

use tintype::{ElementType, Graph, Pipeline, Target};

use crate::harness::{Case, Grid, Region, list};

const SIZES: [[usize; 2]; 5] = [[0, 2], [1, 1], [3, 40], [37, 9], [131, 21]];

fn on_noise<'g>(input: tintype::Input<'g, i32, 2>, out: tintype::Func<'g, i32, 2>) -> Case<'g> {
    let mut case = Case::new(list![input], list![out]);
    case.call_each(SIZES.map(|size| Region::new([0, 0], size)), |region| {
        list![Grid::noise(ElementType::I32, region, 1)]
    });
    case
}

#[test]
fn a_row_that_reads_only_the_one_before() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let ([width, height], cells) = (input.extents(), g.func("cells", |at| input.at(at)));
    let [x, t] = g.domain("r", (1, 1), (width - 2, height - 1)).coords();
    let [x, t] = cells.at_mut((x, t)).set(cells.at((x - 1, t - 1)) + cells.at((x + 1, t - 1))).loops();
    let case = on_noise(input, cells);
    case.on_every_cpu(g.schedule().vectorize(x, 8));
    case.on_cpu(g.schedule().vectorize(x, 4).parallel(x).unroll(t, 2));

    let mut launches = g.schedule();
    launches.gpu_tile(cells.loops(), [8, 8]);
    let mut barriers = launches.clone();
    launches.gpu_tile([x], [32]);
    case.on_gpu(&launches);
    let ((steps, once), (turns, thread)) = (barriers.split(t, 1), barriers.split(x, 64));
    case.on_gpu(barriers.reorder([turns, thread, steps, once]).gpu_blocks([once]).gpu_threads([thread]));

    let pipeline = Pipeline::new("p", input, cells);
    assert!(pipeline.jit(g.schedule().parallel(t), &Target::host()).is_err());
    assert!(pipeline.jit(g.schedule().reorder([t, x]), &Target::host()).is_err());
}

#[test]
fn accesses_that_never_meet() {
    const STRIDE: i32 = 4;
    const RADIX: i32 = 3;
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (source, [width, _]) = (input.repeat_edge(), input.extents());
    let [odd, first, mixed] = ["odd", "first", "mixed"].map(|name| g.func(name, |at| source.at(at)));
    let ([k], [r]) = (g.domain("k", 0, width / 2).coords(), g.domain("r", 0, width).coords());
    let [k, _] = odd.at_mut((2 * k + 1, odd.coords()[1])).add(odd.at((2 * k, odd.coords()[1]))).loops();
    let [r, _] = first.at_mut((r, first.coords()[1])).add(first.at((-1, first.coords()[1]))).loops();
    let ([digit, at], y) = (g.domain("s", (0, 0), (RADIX, width)).coords(), mixed.coords()[1]);
    let place = at / STRIDE * RADIX * STRIDE + at % STRIDE + digit * STRIDE;
    let [digit, at, _] = mixed.at_mut((place, y)).set(mixed.at((place, y)) * 3 + source.at((at + digit, y))).loops();
    let out = g.func("out", |at| odd.at(at) ^ first.at(at) ^ mixed.at(at));

    let case = on_noise(input, out);
    case.on_cpu(g.schedule().parallel(k).parallel(r).parallel(at).parallel(digit));
    case.on_every_cpu(g.schedule().vectorize(k, 8).vectorize(r, 8).reorder([at, digit]).vectorize(at, 4));
    let mut s = g.schedule();
    [odd, first, mixed, out].into_iter().for_each(|stage| _ = s.gpu_tile(stage.loops(), [8, 8]));
    s.gpu_tile([k], [16]);
    s.gpu_tile([r], [16]);
    s.gpu_tile([digit, at], [2, 16]);
    case.on_gpu(&s);
}

#[test]
fn a_skewed_wavefront() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let ([width, height], cells) = (input.extents(), g.func("cells", |at| input.at(at)));
    let [x, y] = g.domain("r", (1, 1), (width - 2, height - 1)).coords();
    let [x, y] = cells.at_mut((x, y)).xor(cells.at((x - 1, y)) * 3 + cells.at((x + 1, y - 1))).loops();
    let (case, pipeline) = (on_noise(input, cells), Pipeline::new("p", input, cells));
    let skewed = |factor| {
        let mut s = g.schedule();
        let loops = s.skew(x, y, factor);
        (s, loops)
    };
    let (mut s, (_, step)) = skewed(1);
    case.on_cpu(&s);
    assert!(pipeline.jit(s.vectorize(step, 4), &Target::host()).is_err());
    for factor in [2, 5] {
        let (mut s, (wave, step)) = skewed(factor);
        case.on_cpu(s.clone().vectorize(step, 4).unroll(wave, 2));
        case.on_cpu(s.parallel(step));
    }
    let (mut s, (_, step)) = skewed(2);
    s.gpu_tile(cells.loops(), [8, 8]);
    s.gpu_tile([step], [8]);
    case.on_gpu(&s);
}
