//! Array code that is not about pictures.

use tintype::{Expr, Func, Graph, Idx, Pipeline, Target, lerp, select};

use crate::Job;
use crate::scheduling::{Kernel, in_registers, register_tile};

/// The wave equation on a volume, with a Laplacian of 25 points. The last dimension has the field now, the one before, and the speed.
pub fn seismic_step<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 4, 3> {
    let input = g.input::<f32, 4>("input");
    let output = g.func("output", |[x, y, z]| {
        let at = |[i, j, k]: [i32; 3], field: i32| input.at((x + 4 + i, y + 4 + j, z + 4 + k, field));
        let shell = |r: i32| {
            [r, -r].into_iter().flat_map(|r| [[r, 0, 0], [0, r, 0], [0, 0, r]]).map(|it| at(it, 0)).sum::<Expr<f32>>()
        };
        let laplacian = 1.6 * shell(1) - 0.2 * shell(2) + 0.0254 * shell(3) - 0.0018 * shell(4) - 8.54 * at([0; 3], 0);
        2.0 * at([0; 3], 0) - at([0; 3], 1) + at([0; 3], 2) * laplacian
    });

    let ([x, y, z], mut s) = (output.loops(), g.schedule());
    if target.has_gpu() {
        Kernel::new(s.reorder([z, y]), &[x, z, y], [4, 4], [16, 8]);
    } else {
        let tile = s.tile([y, z], [16, 48]);
        let task = s.fuse(tile.outer[0], tile.outer[1]);
        s.parallel(task).vectorize(x, 2 * target.lanes::<f32>()).stream_stores(output);
    }
    let pipeline = Pipeline::new("seismic_step", input, output).fast_math();
    Job { pipeline, hand: s, extents: ([200, 200, 200, 3], [192, 192, 192]), is_interleaved: false }
}

/// Filtered back-projection's last step: each pixel sums its place in 180 projections.
pub fn projection<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 2, 2> {
    let input = g.input::<f32, 2>("input");
    let (src, views) = (input.repeat_edge(), g.domain("views", 0, input.extents()[1]));
    let direction = g.func("direction", |[n]| ((n.cast::<f32>() * 0.01745).cos(), (n.cast::<f32>() * 0.01745).sin()));
    let (total, [n]) = (g.func("total", |[_, _]| 0.0f32), views.coords());
    let [x, y] = total.coords();
    let place = (x - 256).cast::<f32>() * direction.at(n).0 + (y - 256).cast::<f32>() * direction.at(n).1 + 384.0;
    let bin = place.cast::<Idx>().clamp(0, 766);
    let add = total.at_mut((x, y)).add(lerp(src.at((bin, n)), src.at((bin + 1, n)), place - bin.cast::<f32>()));
    let output = g.func("output", |at: [_; 2]| total.at(at) * 0.01745);

    let ([n, tx, ty], [x, y], mut s) = (add.loops(), output.loops(), g.schedule());
    s.compute_root(direction).reorder([tx, ty, n]);
    if target.has_gpu() {
        s.gpu_tile(direction.loops(), [64]);
        Kernel::at_root(s.unroll(n, 4), output, [2, 1], [16, 8]).sums(&mut s, total, [tx, ty], [2, 1]);
    } else {
        let (lanes, (strip, _)) = (target.lanes::<f32>(), s.split(y, 8));
        s.parallel(strip)
            .compute_at(total, strip)
            .vectorize(x, lanes)
            .vectorize(tx, lanes)
            .vectorize(total.loops()[0], lanes);
    }
    Job {
        pipeline: Pipeline::new("projection", input, output),
        hand: s,
        extents: ([768, 180], [512, 512]),
        is_interleaved: false,
    }
}

/// Walsh and Hadamard's transform down each run of 64 rows, in six rounds of butterflies.
pub fn hadamard<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 3, 3> {
    let input = g.input::<f32, 3>("input");
    let mut rounds: Vec<Func<f32, 3>> = vec![g.func("start", |at| input.at(at))];
    for n in 0..6 {
        let last = rounds[n];
        rounds.push(g.func(&format!("round{n}"), |[x, y, run]| {
            let (a, b) = (last.at((x, y / 2 % 32, run)), last.at((x, y / 2 % 32 + 32, run)));
            select((y % 2).eq(0), a + b, a - b)
        }));
    }

    let ([x, y, run], mut s) = (rounds[6].loops(), g.schedule());
    s.bound(y, 0, 64).reorder([y, x]).unroll(y, 64);
    if target.has_gpu() {
        s.gpu_tile([x, run], [64, 1]);
    } else {
        let lanes = target.lanes::<f32>();
        let (piece, column) = s.parallel(run).split(x, 8 * lanes);
        s.vectorize(column, lanes);
        let [x, y, _] = rounds[3].loops();
        s.compute_at(rounds[3], piece).reorder([y, x]).unroll(y, 64).vectorize(x, lanes);
    }
    Job {
        pipeline: Pipeline::new("hadamard", input, rounds[6]),
        hand: s,
        extents: ([1920, 64, 24], [1920, 64, 24]),
        is_interleaved: false,
    }
}

/// Two dense layers of 64, with a rectifier between, on each of 65,536 vectors.
pub fn perceptron<'g>(g: &'g Graph, target: &Target) -> Job<'g, f32, f32, 2, 2> {
    let input = g.input::<f32, 2>("input");
    let weights =
        g.table("weights", [64, 64, 2], &Vec::from_iter((0..8192).map(|n| (n * 29 % 17) as f32 / 64.0 - 0.12)));
    let [k] = g.domain("inputs", 0, 64).coords();
    let (mut last, mut layers) = (input.repeat_edge(), Vec::new());
    for n in 0..2 {
        let total = g.func(&format!("total{n}"), |[_, _]| 0.1f32);
        let [c, v] = total.coords();
        let add = total.at_mut((c, v)).add(weights.at((c, k, n)) * last.at((k, v)));
        last = g.func(&format!("layer{n}"), |at| total.at(at).max(0.0));
        layers.push((total, add, last));
    }

    let (mut s, mut strip) = (g.schedule(), None);
    s.bound(last.loops()[0], 0, 64);
    for &(total, add, layer) in layers.iter().rev() {
        let [k, c, v] = add.loops();
        s.reorder([c, v, k]).unroll(k, 4);
        if target.has_gpu() {
            Kernel::at_root(&mut s, layer, [4, 8], [16, 8]).sums(&mut s, total, [c, v], [4, 8]);
            continue;
        }
        let size = register_tile(target);
        let tile = s.tile(layer.loops(), size);
        match strip {
            Some(strip) => _ = s.compute_at(layer, strip),
            None => strip = Some(s.split(tile.outer[1], 16).0).inspect(|&strip| _ = s.parallel(strip)),
        }
        in_registers(s.vectorize(tile.inner[0], target.lanes::<f32>()), total, layer, tile.outer[0], [c, v], size);
    }
    let pipeline = Pipeline::new("perceptron", input, last).fast_math();
    Job { pipeline, hand: s, extents: ([64, 65536], [64, 65536]), is_interleaved: false }
}
