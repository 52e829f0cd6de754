//! Every app gives in tiles what it gives whole, and is refused a small budget only if a stage needs the whole image.

use tintype::tiles::{Argument, Shape, Sink, Source};
use tintype::{AnyBuffer, AnyInputValue, Context, ElementType, ErrorKind, Graph, Pipeline, Target};

use crate::app::{Input, Layout};
use crate::array::{Array, Samples};
use crate::options::Options;

/// Each has a scan, a recursion, steps or a transform over all of the image, or a pyramid whose top covers it.
const UNTILED: [&str; 6] = ["interpolate", "integral", "edit_distance", "heat", "canny", "fft"];

fn buffer(array: Array, layout: Layout) -> AnyBuffer<'static> {
    let buffer = array.into_buffer().unwrap();
    match layout {
        Layout::Planar => buffer,
        Layout::Interleaved => tintype::Buffer::<u8, 3>::try_from(buffer).unwrap().permute([1, 2, 0]).unwrap().into(),
    }
}

fn shape(extents: &[usize], layout: Layout) -> Shape {
    match layout {
        Layout::Planar => Shape::new(extents),
        Layout::Interleaved => Shape::new([extents[1], extents[2], extents[0]]).interleaved(),
    }
}

#[test]
fn only_what_needs_the_whole_image_is_refused() {
    let (context, mut refused) = (Context::new(), Vec::new());
    for app in crate::apps::all() {
        let (options, g) = (Options::for_benchmark(app, Target::host()).unwrap(), Graph::new());
        let (pipeline, extents) = ((app.build)(&g, &options).0, options.benchmark_extents());
        let output = options.output_extents(&extents).unwrap();
        let elements = pipeline.parameters().into_iter().filter_map(|each| Some(each.input()?.element()));
        let buffers = extents.iter().zip(elements).chain([(&output, options.output_element())]);
        let bytes: usize = buffers.map(|(extents, element)| extents.iter().product::<usize>() * element.bytes()).sum();
        let inputs = app.inputs.iter().zip(&extents).map(|(input, extents)| shape(extents, input.layout).into());
        let arguments = Vec::from_iter(inputs.chain(crate::call::scalars(&options).into_iter().map(Argument::Scalar)));
        let tiler = pipeline.tiler(&Target::host(), bytes as u64 * 2 / 3);
        if let Err(error) = tiler.plan(&context, &arguments, &[shape(&output, app.output.layout)]) {
            assert!(error.kind() == ErrorKind::Memory && error.to_string().contains("since stage `"), "{error}");
            refused.push(app.name);
        }
    }
    assert_eq!(refused, UNTILED);
}

#[test]
fn every_app_has_the_same_bits_in_tiles() {
    let (context, mut random) = (Context::new(), fastrand::Rng::with_seed(1));
    for app in crate::apps::all().filter(|app| app.name == "interpolate" || !UNTILED.contains(&app.name)) {
        let (options, g) = (Options::for_benchmark(app, Target::host()).unwrap(), Graph::new());
        // Without any `fast_math`, under which two schedules may differ.
        let built = (app.build)(&g, &options).0;
        let pipeline = Pipeline::new(app.name, built.parameters(), built.outputs());
        // Sizes that must agree stay equal, or in proportion.
        let mut extents = options.benchmark_extents();
        extents.iter_mut().flatten().filter(|extent| **extent >= 480).for_each(|extent| *extent = *extent * 2 / 10);
        let extents = if options.output_extents(&extents).is_ok() { extents } else { options.benchmark_extents() };
        let elements = pipeline.parameters().into_iter().filter_map(|each| Some(each.input()?.element()));
        let noise = |((input, extents), element): ((&Input, &Vec<usize>), ElementType)| {
            let values = (0..extents.iter().product()).map(|_: usize| random.f32() * input.benchmark_limit);
            buffer(Array { extents: extents.clone(), samples: Samples::collect(element, values) }, input.layout)
        };
        let inputs = Vec::from_iter(app.inputs.iter().zip(&extents).zip(elements).map(noise));
        let (scalars, extents) = (crate::call::scalars(&options), options.output_extents(&extents).unwrap());
        let zeros = Samples::collect(options.output_element(), std::iter::repeat_n(0.0, extents.iter().product()));
        let [mut whole, mut tiled] = [zeros.clone(), zeros]
            .map(|samples| [buffer(Array { extents: extents.clone(), samples }, app.output.layout)]);

        let chunks = Vec::from_iter(
            whole[0].dims().iter().map(|dim| random.usize(dim.extent / 5 + 1..=dim.extent / 2 + 1).max(4)),
        );
        let sources = inputs.iter().map(|input| Source::from(input).into());
        let sink =
            Sink::any(options.output_element(), shape(&extents, app.output.layout).with_chunks(chunks), |tile| {
                Ok(tiled[0].copy_from(tile)?)
            });
        let tiler = pipeline.tiler(&Target::host(), 1 << 30).chunk_by_chunk();
        tiler.run(&context, sources.chain(scalars.iter().map(|&value| Argument::Scalar(value))), [sink]).unwrap();

        let values = Vec::from_iter(inputs.iter().map(AnyInputValue::from).chain(scalars));
        pipeline.jit_auto(&Target::host()).unwrap().run(&context, &values, &mut whole).unwrap();
        let [whole, tiled] = [whole, tiled].map(|[buffer]| Array::copy_of(&buffer).unwrap().samples);
        assert!(whole.as_bytes() == tiled.as_bytes(), "{}", app.name);
    }
}
