//! Real kernels on a registered device, of which the runtime knows nothing. They then use their own float routines.

use tintype::gpu::DeviceApi;
use tintype::{Buffer, Context, Element, ErrorKind, Graph, Pipeline};
use tintype_runtime::simulator;

use crate::support::gpus::{Gpu, OPENCL, VULKAN};
use crate::support::is_chosen;

fn context_on(gpu: &Gpu, api: DeviceApi) -> Option<Context> {
    (is_chosen(&gpu.target()) && gpu.is_present()).then(|| simulator::forwarding_context(api).unwrap())
}

macro_rules! floats_are_exact {
    ($test:ident, $float:ty, $other:ty) => {
        #[test]
        fn $test() {
            let (least, normal) = (<$float>::from_bits(1), <$float>::MIN_POSITIVE);
            let sizes = [0.0, least, 3.0 * least, normal * 0.7, normal, normal * 1.3, 1e-40, 0.3, 1.0, 7.0, 1e30];
            let values: Vec<$float> =
                sizes.iter().flat_map(|&size| [size, -size]).chain([<$float>::INFINITY]).collect();
            let g = Graph::new();
            let input = g.input::<$float, 1>("input");
            let out = g.func("out", |[x, y, c]| {
                let (a, b) = (input.at(x), input.at(y));
                let order = a.lt(b).cast::<$float>() + a.le(b).cast::<$float>() * 2.0 + a.eq(b).cast::<$float>() * 4.0;
                let recast = a.cast::<$other>().max(b.cast::<$other>()).cast::<$float>();
                let results = [a + b, a - b, a * b, a / b, a.sqrt(), a.floor(), b.ceil(), -a.abs(), a.min(b), recast];
                (0..).zip(results).fold(order, |rest, (index, result)| tintype::select(c.eq(index), result, rest))
            });
            let (pipeline, mut s, [x, y, _]) = (Pipeline::new("p", input, out), g.schedule(), out.loops());
            s.gpu_tile([x, y], [8, 4]);
            let (extents, values) =
                ([values.len(), values.len(), 11], Buffer::from_slice(&values, [values.len()]).unwrap());
            let mut expected = Buffer::new(extents).unwrap();
            pipeline.interpret(&values, &mut expected).unwrap();
            for (gpu, api) in [(&VULKAN, DeviceApi::Vulkan), (&OPENCL, DeviceApi::OpenCl)] {
                let (Some(context), mut actual) = (context_on(gpu, api), Buffer::new(extents).unwrap()) else {
                    continue;
                };
                pipeline.jit(&s, &gpu.target()).unwrap().run(&context, &values, &mut actual).unwrap();
                assert_eq!(as_text(&actual), as_text(&expected), "on {}", gpu.name);
            }
        }
    };
}
floats_are_exact!(singles_are_exact, f32, f64);
floats_are_exact!(doubles_are_exact, f64, f32);

/// In which every NaN is alike, and zeros have their signs.
fn as_text<T: Element + std::fmt::Debug>(buffer: &Buffer<'_, T, 3>) -> String {
    format!("{:?}", buffer.read().unwrap().to_vec())
}

#[test]
fn long_loops_finish_or_fail() {
    let Some(context) = context_on(&VULKAN, DeviceApi::Vulkan) else { return };
    let g = Graph::new();
    let (input, gain) = (g.input::<u8, 2>("input"), g.param::<u32>("gain"));
    let all = g.domain("all", (0, 0), input.extents());
    let out = g.func("out", |[x]| all.sum(input.at(all.coords()).cast::<u32>() * gain + x.cast::<u32>()));
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [8]);
    let compiled = Pipeline::new("p", (input, gain), out).jit(&s, &VULKAN.target()).unwrap();
    for side in [20, 250, 300] {
        let (ones, mut out) = (Buffer::from_fn([side; 2], |_| 1).unwrap(), Buffer::new([3]).unwrap());
        match compiled.run(&context, (&ones, 5), &mut out).and_then(|()| out.into_vec()) {
            Ok(sums) => assert_eq!(sums, [5, 6, 7].map(|each| each * side.pow(2) as u32)),
            Err(error) => {
                assert!(side == 300 && error.kind() == ErrorKind::Device && error.to_string().contains("65535"))
            }
        }
    }
}
