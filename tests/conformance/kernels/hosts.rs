//! Kernels inside a parallel loop on the host.

use tintype::{Buffer, Context, ElementType, ErrorKind, Graph, Pipeline};

use crate::harness::{Case, Grid, images, list, machines};

#[test]
fn each_task_launches_kernels_on_storage_of_its_own() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let before = g.func("before", |[x, y]| input.at((x, y)) * 3);
    let middle = g.func("middle", |[x, y]| before.at((x, y - 1)) + before.at((x + 1, y)) + input.at((x, y)));
    let out = g.func("out", |[x, y]| middle.at((x, y)) - middle.at((x, y + 1)));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images(), |region| list![Grid::noise(ElementType::I32, &region.grown(1), 1)]);
    for is_output_on_gpu in [false, true] {
        let ([x, y], mut s) = (out.loops(), g.schedule());
        let (strip, row) = s.split(y, 2);
        s.parallel(strip).compute_at(before, strip).compute_at(middle, strip).gpu_tile(middle.loops(), [8, 2]);
        if is_output_on_gpu {
            s.gpu_tile([x, row], [8, 2]);
        }
        assert!(case.kernel_code(&s).contains("tin_parallel_for"));
        case.on_gpu(&s);
    }
}

#[test]
fn an_export_launches_them_in_turn() {
    let g = Graph::new();
    let out = g.func("out", |[x, y]| (x * y).cast::<i32>());
    let ([x, y], mut s) = (out.loops(), g.schedule());
    s.parallel(y).gpu_tile([x], [8]);
    let mut case = Case::new(list![], list![out]);
    case.call_each(images(), |_| list![]).on_gpu(&s);
    case.as_shaders(&s);
}

#[test]
fn a_task_that_fails_gives_its_device_memory_back() {
    let g = Graph::new();
    let p = g.func("p", |[x, y]| x.cast::<i32>().require(y.ne(5), "row", &[y.into()]));
    let out = g.func("out", |at: [_; 2]| p.at(at) + 1);
    let ([_, y], mut s) = (out.loops(), g.schedule());
    s.parallel(y).compute_at(p, y).gpu_tile([p.loops()[0]], [8]);
    for machine in machines::gpu() {
        for target in [machine.target.clone(), format!("{}-profile", machine.target).parse().unwrap()] {
            let (compiled, context) = (Pipeline::new("p", (), out).jit(&s, &target).unwrap(), Context::poisoned());
            let error = compiled.run(&context, (), &mut Buffer::new([20, 9]).unwrap()).unwrap_err();
            assert!(error.kind() == ErrorKind::Requirement && error.to_string().ends_with("row 5"), "{error}");
            assert_eq!(context.live_host_allocations(), 0);
            let mut rows = Buffer::new([3, 2]).unwrap();
            compiled.run(&context, (), &mut rows).unwrap();
            assert_eq!(rows.into_vec().unwrap(), [1, 2, 3, 1, 2, 3]);
        }
    }
}

#[test]
fn tasks_take_turns_where_both_sides_use_what_they_write() {
    let g = Graph::new();
    let input = g.input::<i32, 2>("input");
    let (image, mut on_host) = (g.domain("image", input.origin(), input.extents()), None);
    let result = image.repeat(
        "result",
        g.constant(3),
        |at| input.at(at),
        |now, _| {
            let across = *on_host.insert(g.func("across", |[x, y]| now.repeat_edge().at((x - 1, y + 1)) * 3));
            g.func("next", |at| across.at(at) + now.at(at))
        },
    );
    let out = g.func("out", |at| result.at(at));
    let mut case = Case::new(list![input], list![out]);
    case.call_each(images().into_iter().skip(2), |region| list![Grid::noise(ElementType::I32, region, 1)]);
    let ([_, x, y], mut s) = (result.steps().unwrap().update.loops(), g.schedule());
    s.parallel(y).compute_at(on_host.unwrap(), y).gpu_tile([x], [8]);
    let code = case.kernel_code(&s);
    assert!(
        code.contains("is not parallel: the CPU and the GPU both use") && !code.contains("tin_parallel_for"),
        "{code}"
    );
    case.on_gpu(&s);
}
