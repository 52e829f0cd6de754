//! Bundles for several APIs, with vendor binaries and with constants: which image runs, and that it is right.

use std::process::Command;
use std::{env, fs, thread};

use tintype::gpu::DeviceApi;
use tintype::{
    AnyParameter, Artifact, Backend, Buffer, Context, ContextOptions, Element, Error, ErrorKind, Graph, Idx, Pipeline,
    Target,
};

use crate::harness::values::{self, with_type};
use crate::harness::{Case, Region, list, scalar};
use crate::support::gpus::{CUDA, GPUS, Gpu, OPENCL, VULKAN};
use crate::support::programs::succeed;
use crate::support::{has_tool, is_chosen};

const BINARY: [u64; 3] = [1, 0, 0];
const PORTABLE: [u64; 3] = [0, 0, 1];

fn is_tried(gpu: &Gpu) -> bool {
    is_chosen(&gpu.target().with_backend(Backend::Cranelift)) && gpu.is_present()
}

fn has_ptxas() -> bool {
    has_tool(env::var_os("PTXAS").filter(|name| !name.is_empty()).unwrap_or("ptxas".into()))
}

fn on(device: impl ToString) -> Context {
    Context::with_options(ContextOptions::default().with_device(device.to_string()))
}

/// The binaries that were loaded and refused, and the portable forms that were loaded.
fn loads(context: &Context) -> [u64; 3] {
    let counts = context.cache_counts();
    [counts.binary_loads, counts.binary_refusals, counts.portable_loads]
}

/// Two kernels, of which one has shared memory and a loop over the constant `radius`. The function checks their result.
fn window_sum(spelling: &str) -> impl Fn(&Context, u8) -> Result<(), Error> + use<> {
    let g = Graph::new();
    let radius = g.param::<u8>("radius");
    let reach = radius.cast::<Idx>().min(8);
    let squares = g.func("squares", |[x]| (x * x).cast::<i32>());
    let tripled = g.func("tripled", |[x]| squares.at(x) * 3);
    let window = g.domain("window", [-reach], [2 * reach + 1]);
    let sum = g.func("sum", |[x]| window.sum(tripled.at(x + window.coords()[0])));

    let mut s = g.schedule();
    let tile = s.gpu_constant(radius).gpu_tile(sum.loops(), [16]);
    s.compute_at(tripled, tile.blocks[0]).gpu_threads(tripled.loops());
    s.compute_root(squares).gpu_tile(squares.loops(), [8]);
    let (pipeline, target) = (Pipeline::new("window_sum", radius, sum), spelling.parse::<Target>().unwrap());
    let compiled = pipeline.jit(&s, &target.with_backend(Backend::Cranelift)).unwrap();
    assert_eq!(compiled.warnings(), []);
    let source = String::from_utf8(pipeline.emit(&s, &target, Artifact::CSource).unwrap()).unwrap();
    for gpu in GPUS.into_iter().filter(|gpu| target.to_string().contains(gpu.name)) {
        (gpu.validate)(&source).unwrap();
    }

    move |context, radius| {
        let (mut out, reach) = (Buffer::new([37])?, i32::from(radius));
        compiled.run(context, radius, &mut out)?;
        let expected = (0..37).map(|x| (x - reach..=x + reach).map(|at| 3 * at * at).sum::<i32>());
        assert_eq!(out.into_vec()?, expected.collect::<Vec<_>>());
        Ok(())
    }
}

#[test]
fn one_bundle_serves_the_api_that_each_context_chooses() -> Result<(), Error> {
    let run = window_sum("host-opencl-cuda-vulkan");
    for gpu in GPUS.into_iter().filter(|gpu| is_tried(gpu)) {
        let context = on(gpu.name);
        run(&context, 2)?;
        assert_eq!(loads(&context), PORTABLE);
        // The context is now settled on that API, so this shows which it took.
        window_sum(&gpu.target().to_string())(&context, 2)?;
    }
    Ok(())
}

#[test]
fn with_no_choice_the_targets_first_api_that_has_a_device_is_taken() -> Result<(), Error> {
    let is_software =
        |api| tintype::gpu::devices().iter().find(|device| device.api == api).map(|best| best.is_software);
    if !is_tried(&VULKAN) || !OPENCL.is_present() || is_software(DeviceApi::Vulkan) != is_software(DeviceApi::OpenCl) {
        return Ok(());
    }
    for (both, first) in [("host-vulkan-opencl", "host-vulkan"), ("host-opencl-vulkan", "host-opencl")] {
        let context = on("");
        window_sum(both)(&context, 2)?;
        window_sum(first)(&context, 2)?;
    }
    Ok(())
}

#[test]
fn when_nothing_fits_the_error_says_what_is_held_and_needed() -> Result<(), Error> {
    if !is_tried(&VULKAN) || !has_ptxas() {
        return Ok(());
    }
    let (context, run) = (on("vulkan"), window_sum("host-sm_75-opencl"));
    let holds = "holds PTX and a cubin for sm_75 and OpenCL C.";
    let unchosen = run(&context, 2).unwrap_err().to_string();
    assert!(
        unchosen.contains("for CUDA or OpenCL, but the choice `vulkan`") && unchosen.ends_with(holds),
        "{unchosen}"
    );

    window_sum("host-vulkan")(&context, 2)?;
    let (error, device) = (run(&context, 2).unwrap_err(), context.device_name().unwrap());
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    assert!(error.to_string().ends_with(&format!("{holds} The device, {device}, needs SPIR-V.")), "{error}");
    Ok(())
}

#[test]
fn an_opencl_binary_runs_on_its_own_device_and_the_portable_form_on_others() -> Result<(), Error> {
    if !is_tried(&OPENCL) {
        return Ok(());
    }
    // PoCL then has a second device. It reads the environment once, so that takes a process of its own.
    if env::var_os("POCL_DEVICES").is_none() {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact"]).env("POCL_DEVICES", "pthread basic");
        let output = command.output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
        return Ok(());
    }
    let (run, devices) = (window_sum("host-opencl_binary-vulkan"), tintype::gpu::devices());
    let own = devices.iter().find(|device| device.api == DeviceApi::OpenCl).unwrap();
    for device in devices.iter().filter(|device| device.api != DeviceApi::Cuda) {
        // The binary was built before either value was known.
        for radius in [2, 5] {
            let (context, fits) = (on(device), (device.api, &device.name) == (own.api, &own.name));
            run(&context, radius)?;
            assert_eq!(loads(&context), if fits { BINARY } else { PORTABLE }, "{device}");
        }
    }
    Ok(())
}

/// No AMD GPU is at hand, so the device only has the name of one, and its driver refuses what it is offered.
#[test]
fn a_code_object_is_offered_to_its_own_architecture_and_fallen_back_from() -> Result<(), Error> {
    if !is_tried(&OPENCL) || !has_tool("ld.lld-19") {
        return Ok(());
    }
    if env::var_os("TINTYPE_TEST_DISGUISE").is_none() {
        let folder = tempfile::tempdir().unwrap();
        let (source, layer) = (folder.path().join("layer.c"), folder.path().join("layer.so"));
        fs::write(&source, include_str!("amd_disguise.c")).unwrap();
        succeed(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&layer, &source]));
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact"]).env("OPENCL_LAYERS", layer);
        let printed = succeed(command.env("TINTYPE_TEST_DISGUISE", "gfx90a:sramecc+:xnack-"));
        assert!(printed.contains("1 passed"), "{printed}");
        return Ok(());
    }
    for (spelling, expected) in [("host-gfx90a", [0, 1, 1]), ("host-gfx1030", PORTABLE)] {
        let context = on("opencl");
        window_sum(spelling)(&context, 2)?;
        assert_eq!(loads(&context), expected, "{spelling}");
    }
    Ok(())
}

#[test]
fn a_cubin_runs_on_its_own_gpu_and_the_ptx_on_others() -> Result<(), Error> {
    if !is_tried(&CUDA) || !has_ptxas() {
        return Ok(());
    }
    let loads_for = |spelling| {
        let context = on("cuda");
        window_sum(spelling)(&context, 3).map(|()| loads(&context))
    };
    let (turing, hopper) = (loads_for("host-cuda-sm_75")?, loads_for("host-cuda-cuda_capability_90")?);
    let both = loads_for("host-sm_75-sm_90-vulkan")?;
    let gpu = tintype::gpu::devices().into_iter().find(|device| device.api == DeviceApi::Cuda).unwrap().name;
    if gpu.contains("H100") || gpu.contains("H200") {
        assert_eq!([turing, hopper, both], [PORTABLE, BINARY, BINARY]);
    } else {
        let outcomes = [[PORTABLE; 3], [PORTABLE, BINARY, BINARY], [BINARY, PORTABLE, BINARY]];
        assert!(outcomes.contains(&[turing, hopper, both]), "{:?}", [turing, hopper, both]);
    }
    Ok(())
}

/// The disk's key is the code that the driver is given, so a miss for a new value shows that the value is in it.
#[test]
fn each_value_of_a_constant_is_built_once() -> Result<(), Error> {
    let run = window_sum("host-vulkan-cuda-opencl");
    for gpu in GPUS.into_iter().filter(|gpu| is_tried(gpu)) {
        let folder = tempfile::tempdir().unwrap();
        let options = ContextOptions::default().with_device(gpu.name).with_cache_dir(folder.path());
        let options = options.with_memory_cache_bytes(1 << 30).with_disk_cache_bytes(1 << 30);
        for expected in [(1, 0, 2), (1, 2, 0)] {
            let context = Context::with_options(options.clone());
            [2, 5, 2].into_iter().try_for_each(|radius| run(&context, radius))?;
            let counts = context.cache_counts();
            assert_eq!((counts.memory_hits, counts.disk_hits, counts.disk_misses), expected, "{}", gpu.name);
        }
    }
    Ok(())
}

#[test]
fn constants_of_every_type_give_the_same_results() {
    let g = Graph::new();
    let params = values::ALL_TYPES.map(|element| g.any_param(&format!("p_{element}"), element));
    let out = g.any_func("out", 1, |x| {
        let odd = tintype::AnyExpr::from((x[0] % 2).eq(1));
        params.map(|param| odd.select(param, odd.cast(param.ty()))).into()
    });
    let mut case = Case::new(params.map(AnyParameter::from).into(), vec![out]);
    let mut random = fastrand::Rng::with_seed(2);
    case.call_each([3, 4, 5].map(Region::row), |_| {
        let any = |element| with_type!(element, T => scalar(T::from_raw(values::random(element, &mut random))));
        values::ALL_TYPES.map(any).into()
    });
    let mut gpu = g.schedule();
    gpu.gpu_tile([out.loops()[0]], [8]);
    params.into_iter().for_each(|param| _ = gpu.gpu_constant(param));
    case.on_gpu(&gpu);
}

#[test]
fn a_bound_that_follows_from_a_constant_alone_is_one_too() {
    let g = Graph::new();
    let (size, gain) = (g.param::<i32>("size"), g.param::<i32>("gain"));
    let ramp = g.func("ramp", |[x]| x.cast::<i32>() * gain);
    let window = g.domain("window", [-size.cast::<Idx>()], [size.cast::<Idx>() * 2]);
    let total = g.func("total", |[_]| window.sum(ramp.at(window.coords()[0] * 3)));
    let mut gpu = g.schedule();
    gpu.gpu_constant(size).compute_root(ramp).gpu_tile(ramp.loops(), [8]);
    gpu.gpu_tile(total.loops(), [2]);

    let listing = Pipeline::new("p", (size, gain), total).emit(&gpu, &OPENCL.target(), Artifact::DeviceCode).unwrap();
    let listing = String::from_utf8(listing).unwrap();
    let kernel = listing.split("The kernel of").nth(1).unwrap();
    // Only `gain` and the zero are left to be read as arguments.
    assert_eq!([kernel.matches("ulong scalar").count(), kernel.matches("#ifdef TIN_").count()], [4, 2], "{kernel}");
    assert!(kernel.contains("v_ramp_x_min = "), "{kernel}");

    let mut case = Case::new(list![size, gain], list![total]);
    for size in [1, 20] {
        case.call(vec![scalar(size), scalar(7)], Region::row(3));
    }
    case.on_gpu(&gpu);
}
