//! Errors whose text depends on the back end or on this machine.

use tintype::{Backend, Buffer, CompileErrorKind, Context, ErrorKind, Graph, Pipeline, Target};

use crate::fixtures::{rerun_with, target};
use crate::support::has_tool;

#[track_caller]
fn assert_says(message: &impl ToString, phrases: &[&str]) {
    let message = message.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is not in: {message}");
    }
}

#[test]
fn both_back_ends_format_a_message() {
    let g = Graph::new();
    let (photo, line) = (g.input::<u8, 2>("photo"), line!());
    let slope = g.func("slope", |[x, y]| photo.at((x, y + 1)) - photo.at((x, y)));
    for backend in [Backend::Cranelift, Backend::C].into_iter().filter(|&each| each != Backend::C || has_tool("cc")) {
        let compiled = Pipeline::new("p", photo, slope).jit(&g.schedule(), &Target::host().with_backend(backend));
        let mut out = Buffer::from_fn([4, 3], |_| 9).unwrap();
        let error = compiled.unwrap().run(&Context::new(), &Buffer::new([4, 3]).unwrap(), &mut out).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Bounds);
        assert_says(&error, &["`photo`", &format!("machine.rs:{line}"), "too small", "y from 0 to 2", "from 0 to 3"]);
        assert_says(&error, &["pass a larger buffer", "`repeat_edge`"]);
        assert_eq!(out.read().unwrap().to_vec(), [9; 12]);
    }
}

#[test]
fn a_missing_gpu() {
    if rerun_with(&[("VK_DRIVER_FILES", "absent.json"), ("VK_ICD_FILENAMES", "absent.json")]).is_some() {
        return;
    }
    let g = Graph::new();
    let ramp = g.func("ramp", |[x]| x.cast::<u8>());
    let mut s = g.schedule();
    s.gpu_tile(ramp.loops(), [8]);
    let compiled = Pipeline::new("p", (), ramp).jit(&s, &target("host-vulkan").with_backend(Backend::Cranelift));
    let mut out = Buffer::from_fn([4], |_| 9).unwrap();
    let error = compiled.unwrap().run(&Context::new(), (), &mut out).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    assert_says(&error, &["no Vulkan device", "install", "mesa-vulkan-drivers"]);
    assert_eq!(out.read().unwrap().to_vec(), [9; 4]);
}

#[test]
fn a_missing_c_compiler() {
    if rerun_with(&[("CC", "./absent-cc")]).is_some() {
        return;
    }
    let g = Graph::new();
    let pipeline = Pipeline::new("p", (), g.func("ramp", |[x]| x.cast::<u8>()));
    let error = pipeline.jit(&g.schedule(), &Target::host().with_backend(Backend::C)).unwrap_err();
    assert_eq!(error.kind(), CompileErrorKind::Toolchain);
    assert_says(&error, &["cannot run the C compiler `./absent-cc`", "install gcc or clang", "Cranelift"]);
    // The remedy works.
    pipeline.jit(&g.schedule(), &Target::host().with_backend(Backend::Cranelift)).unwrap();
}

#[test]
fn a_c_compiler_that_fails() {
    if rerun_with(&[("CC", "false")]).is_some() {
        return;
    }
    let g = Graph::new();
    let pipeline = Pipeline::new("p", (), g.func("ramp", |[x]| x.cast::<u8>()));
    let error = pipeline.jit(&g.schedule(), &Target::host().with_backend(Backend::C)).unwrap_err();
    assert_says(&error, &["the C compiler `false` failed", "name gcc or clang in CC", "Cranelift"]);
}

#[test]
fn a_target_for_another_machine() {
    let g = Graph::new();
    let pipeline = Pipeline::new("p", (), g.func("ramp", |[x]| x.cast::<u8>()));
    let other = if cfg!(target_arch = "aarch64") { "x86-64-linux" } else { "arm-64-linux" };
    let error = pipeline.jit(&g.schedule(), &target(other)).unwrap_err();
    assert_says(&error, &[&format!("code for `{other}` cannot run on this machine"), "compile for `host`, or emit C"]);
}
