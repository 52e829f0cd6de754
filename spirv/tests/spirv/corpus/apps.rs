//! tintype's apps, with the OpenCL C that they emit swapped for SPIR-V that was made of it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::modules::{self, FORMS, PACKED};
use super::{Device, layer};
use crate::programs::{POCL, has, succeed};

const SWAP_LAYER: &str = "libswap_layer.so";

/// An input's name, or "" for the first, with its type and shape.
type Input = (&'static str, &'static str, &'static [usize]);

const RGB: Input = ("", "<f4", &[3, 45, 70]);
const GRAY: Input = ("", "<u2", &[45, 70]);
const APPS: [(&str, &[Input]); 14] = [
    ("blur", &[GRAY]),
    ("unsharp", &[RGB]),
    ("mat_mul", &[("", "<f4", &[45, 70]), ("b", "<f4", &[70, 37])]),
    ("hist", &[("", "|u1", &[3, 45, 70])]),
    ("harris", &[RGB]),
    ("bilateral_grid", &[("", "<f4", &[45, 70])]),
    ("local_laplacian", &[("", "<u2", &[3, 45, 70])]),
    ("camera_pipe", &[("", "<u2", &[90, 120])]),
    ("nl_means", &[RGB]),
    ("interpolate", &[("", "<f4", &[4, 45, 70])]),
    ("stencil_chain", &[GRAY]),
    ("iir_blur", &[RGB]),
    ("max_filter", &[RGB]),
    ("conv_layer", &[("", "<f4", &[2, 9, 11, 8]), ("filter", "<f4", &[8, 3, 3, 16]), ("bias", "<f4", &[16])]),
];

/// A test of the whole workspace has built it.
pub fn program() -> PathBuf {
    let beside = || env::current_exe().unwrap().parent().unwrap().with_file_name("tintype-apps");
    std::path::absolute(env::var_os("TINTYPE_APPS").map_or_else(beside, PathBuf::from)).unwrap()
}

fn npy(ty: &str, shape: &[usize]) -> Vec<u8> {
    let extents: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let header = format!("{{'descr': '{ty}', 'fortran_order': False, 'shape': ({extents})}}\n");
    let mut bytes = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..shape.iter().product() {
        match ty {
            "<f4" => bytes.extend(random.f32().to_le_bytes()),
            "<u2" => bytes.extend(random.u16(..1024).to_le_bytes()),
            _ => bytes.push(random.u8(..)),
        }
    }
    bytes
}

/// Runs an app, on `modules` if there are any. Gives the source of each program that it made, and its result.
fn run(swap_layer: &Path, (app, inputs): (&str, &[Input]), modules: &[Vec<u8>]) -> (Vec<String>, Vec<u8>) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let mut command = Command::new(program());
    command.current_dir(folder).args(["run", app, "in.npy", "out.npy", "--target=host-opencl", "--backend=cranelift"]);
    for &(name, ty, shape) in inputs {
        fs::write(folder.join(format!("in{name}.npy")), npy(ty, shape)).unwrap();
        command.args((!name.is_empty()).then(|| format!("{name}=in{name}.npy")));
    }
    for (index, module) in modules.iter().enumerate() {
        fs::write(folder.join(format!("{index}.spv")), module).unwrap();
    }
    // The last layer is the first to be called.
    command.env("OPENCL_LAYERS", env::join_paths([&layer(), swap_layer]).unwrap());
    succeed(command.env("TINTYPE_CACHE_PERSISTENT", "0"));
    let sources: Vec<_> =
        (0..).map_while(|index| fs::read_to_string(folder.join(format!("{index}.cl"))).ok()).collect();
    let is_loaded = |index| !folder.join(format!("{index}.spv")).exists();
    assert!(!sources.is_empty() && (0..modules.len()).all(is_loaded), "{app} did not load its programs");
    (sources, fs::read(folder.join("out.npy")).unwrap())
}

fn build_swap_layer(folder: &Path) -> PathBuf {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/swap_layer.c");
    succeed(Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(folder.join(SWAP_LAYER)));
    folder.join(SWAP_LAYER)
}

pub fn pack(to: &Path) {
    let swap_layer = build_swap_layer(to);
    for app in APPS {
        for (index, source) in run(&swap_layer, app, &[]).0.iter().enumerate() {
            for form in FORMS {
                fs::write(to.join(format!("{}.{index}.{form}.spv", app.0)), modules::compile_as(form, source)).unwrap();
            }
        }
    }
}

fn agrees_with_its_source(name: &str) {
    let packed = env::var_os(PACKED).map(|folder| std::path::absolute(folder).unwrap());
    if !modules::can_be_made()
        || !has(&[program().to_str().unwrap()])
        || Device::is_default() && !has(&[POCL])
        || packed.is_none() && !has(&["cc", "/usr/include/CL/cl_layer.h"])
    {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let swap_layer = packed.as_ref().map_or_else(|| build_swap_layer(folder.path()), |packed| packed.join(SWAP_LAYER));
    let app = APPS.into_iter().find(|app| app.0 == name).unwrap();
    let (sources, expected) = run(&swap_layer, app, &[]);
    for form in FORMS {
        let modules = sources.iter().enumerate().map(|(index, source)| match &packed {
            Some(packed) => fs::read(packed.join(format!("{name}.{index}.{form}.spv"))).unwrap(),
            None => modules::compile_as(form, source),
        });
        let (_, actual) = run(&swap_layer, app, &modules.collect::<Vec<_>>());
        assert!(actual == expected, "{name} from {form} gives another result");
    }
}

macro_rules! apps {
    ($($name:ident)*) => { $(#[test] fn $name() { agrees_with_its_source(stringify!($name)) })* };
}

apps!(
    bilateral_grid blur camera_pipe conv_layer harris hist iir_blur interpolate local_laplacian mat_mul max_filter
    nl_means stencil_chain unsharp
);
