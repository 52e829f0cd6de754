//! `compute_with` beyond one leader and its followers.

use tintype::{Buffer, Context, ElementType, Func, Graph, Input, Pipeline, Target};

use crate::harness::{Case, Grid, Region, images, list};

fn on_noise<'g>(input: Input<'g, i32, 2>, outputs: &[Func<'g, i32, 2>]) -> Case<'g> {
    let mut case = Case::new(list![input], outputs.iter().map(|&out| out.into()).collect());
    case.call_each(images(), |_| list![Grid::noise(ElementType::I32, &Region::new([0, 0], [20, 9]), 1)]);
    case
}

#[test]
fn a_chain_of_followers() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let source = input.repeat_edge();
    let [a, b, c] = [1, 2, 3].map(|by| g.func("part", |[x, y]| source.at((x + by, y)) * by));
    let out = g.func("out", |[x, y]| a.at((x, y - 1)) + b.at((x + 2, y)) + c.at((x - 1, y + 3)));
    let (case, mut s) = (on_noise(input, &[out]), g.schedule());
    s.compute_root(a).compute_root(b).compute_root(c);
    for (first, second) in [(0, 1), (1, 0), (1, 1)] {
        let mut s = s.clone();
        s.compute_with(c.loops()[first], b.loops()[first]).compute_with(b.loops()[second], a.loops()[second]);
        case.on_cpu(s.compute_at(source, c.loops()[1]));
    }
    s.compute_with(a.loops()[1], b.loops()[1]).compute_with(b.loops()[1], a.loops()[1]);
    assert!(Pipeline::new("p", input, out).jit(&s, &Target::host()).is_err());
}

#[test]
fn an_update_with_its_first_definition() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (source, out) = (input.repeat_edge(), g.func("out", |[x, y]| (x * y).cast::<i32>()));
    let ([x, y], [r]) = (out.coords(), g.domain("r", 0, 3).coords());
    let ([r, own_x, own_y], [x, y]) = (out.at_mut((x, y)).add(source.at((x + r, y))).loops(), out.loops());
    let (case, pipeline, mut s) = (on_noise(input, &[out]), Pipeline::new("p", input, out), g.schedule());
    case.on_cpu(g.schedule().compute_with(own_x, x).parallel(y).parallel(own_y));
    assert!(pipeline.jit(g.schedule().reorder([own_x, own_y, r]).compute_with(r, y), &Target::host()).is_err());
    assert!(pipeline.jit(g.schedule().reorder([own_y, own_x]).compute_with(own_x, y), &Target::host()).is_err());
    let (strips, mut uneven) = (s.split(y, 4).0, s.clone());
    let [even, odd] = [(&mut s, 4), (&mut uneven, 3)].map(|(s, rows)| s.split(own_y, rows).0);
    case.on_cpu(s.compute_with(strips, even).vectorize(x, 8).vectorize(own_x, 4));
    assert!(pipeline.jit(uneven.compute_with(odd, strips), &Target::host()).is_err());

    let mut s = g.schedule();
    let [first, second] = [[x, y], [own_x, own_y]].map(|loops| s.gpu_tile(loops, [8, 4]));
    case.on_gpu(s.compute_with(second.threads[0], first.threads[0]));
}

#[test]
fn two_outputs_in_one_kernel() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let source = input.repeat_edge();
    let outputs = [1, -1].map(|by| g.func("out", |[x, y]| source.at((x + by, y)) * by));
    let (case, mut s) = (on_noise(input, &outputs), g.schedule());
    let [first, second] =
        [(outputs[0], [8, 4]), (outputs[1], [16, 2])].map(|(out, size)| s.gpu_tile(out.loops(), size));
    for (follower, leader) in [(second.threads[0], first.threads[0]), (second.blocks[0], first.blocks[0])] {
        let mut s = s.clone();
        case.on_gpu(s.compute_with(follower, leader));
        assert_eq!(case.kernel_code(&s).matches("tin_run(").count(), 1);
    }
}

#[test]
fn a_window_slides_beneath_merged_loops() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let source = input.repeat_edge();
    let shared = g.func("shared", |at| source.at(at) * 3);
    let [a, b] = [1, 2].map(|by| g.func("out", |[x, y]| shared.at((x - by, y - 1)) + shared.at((x + by, y + by))));
    let mut s = g.schedule();
    s.compute_with(b.loops()[1], a.loops()[1]).store_root(shared).compute_at(shared, a.loops()[1]);
    on_noise(input, &[a, b]).on_cpu(&s);

    let (context, image) = (Context::new(), Buffer::new([9, 9]).unwrap());
    let (mut short, mut tall) = (Buffer::new([20, 10]).unwrap(), Buffer::new([20, 30]).unwrap());
    let compiled = Pipeline::new("p", input, (a, b)).jit(&s, &"host-profile".parse().unwrap()).unwrap();
    compiled.run(&context, &image, (&mut short, &mut tall)).unwrap();
    let profile = context.take_profile();
    let stage = profile.pipelines[0].stages.iter().find(|stage| stage.name == "shared").unwrap();
    assert_eq!(stage.points_computed, 24 * 33);
}
