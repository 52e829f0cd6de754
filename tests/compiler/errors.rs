//! Each error names its cause and a remedy. A mistake in a pipeline also gives the user's file and line.

use tintype::{Backend, Buffer, CompileError, Context, ErrorKind, Graph, Idx, Pipeline, Target};

use crate::fixtures::{rerun_with, target};
use crate::support::has_tool;

#[track_caller]
fn assert_says(message: &impl ToString, phrases: &[&str]) {
    let message = message.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is not in: {message}");
    }
}

#[track_caller]
fn assert_mistake(error: CompileError, line: u32, cause: &[&str], remedy: &[&str]) {
    assert_says(&error, &[&format!("{}:{line}:", file!())]);
    let CompileError::Mistakes(mistakes) = &error else { panic!("not a mistake: {error}") };
    assert_eq!(mistakes.len(), 1, "{error}");
    assert_says(&mistakes[0].cause(), cause);
    assert_says(&mistakes[0].remedy(), remedy);
}

#[test]
fn an_input_that_is_too_small() {
    let g = Graph::new();
    let (photo, line) = (g.input::<u8, 2>("photo"), line!());
    let slope = g.func("slope", |[x, y]| photo.at((x, y + 1)) - photo.at((x, y)));
    for backend in [Backend::Cranelift, Backend::C].into_iter().filter(|&each| each != Backend::C || has_tool("cc")) {
        let compiled = Pipeline::new("p", photo, slope).jit(&g.schedule(), &Target::host().with_backend(backend));
        let mut out = Buffer::from_fn([4, 3], |_| 9).unwrap();
        let error = compiled.unwrap().run(&Context::new(), &Buffer::new([4, 3]).unwrap(), &mut out).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Bounds);
        assert_says(&error, &["`photo`", &format!("errors.rs:{line}"), "too small", "y from 0 to 2", "from 0 to 3"]);
        assert_says(&error, &["pass a larger buffer", "`repeat_edge`"]);
        assert_eq!(out.read().unwrap().to_vec(), [9; 12]);
    }
}

#[test]
fn an_unbounded_access() {
    let g = Graph::new();
    let (keys, table) = (g.input::<i32, 1>("keys"), g.input::<f32, 1>("table"));
    let (found, line) = (g.func("found", |[x]| table.at(keys.at(x).cast::<Idx>())), line!());
    let error = Pipeline::new("p", (keys, table), found).jit(&g.schedule(), &Target::host()).unwrap_err();
    assert_mistake(error, line, &["`found`", "`table`", "unbounded x"], &["`clamp`"]);
}

#[test]
fn an_impossible_compute_at() {
    let g = Graph::new();
    let ramp = g.func("ramp", |[x, y]| (x + y).cast::<i32>());
    let twice = g.func("twice", |[x, y]| 2 * ramp.at((x, y)));
    let both = g.func("both", |[x, y]| ramp.at((x, y)) + twice.at((x, y)));
    let pipeline = Pipeline::new("p", (), both);

    let mut s = g.schedule();
    s.compute_at(twice, both.loops()[1]);
    let (s, line) = (s.compute_at(ramp, twice.loops()[0]), line!());
    let error = pipeline.jit(s, &Target::host()).unwrap_err();
    assert_mistake(error, line, &["`ramp`", "`both` uses it outside"], &["loop `y` of `both`"]);

    let mut s = g.schedule();
    let (s, line) = (s.compute_at(ramp, twice.loops()[0]), line!());
    let error = pipeline.jit(s, &Target::host()).unwrap_err();
    assert_mistake(error, line, &["`ramp`", "`twice` is inlined"], &["of `both`"]);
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
    assert_says(&error, &["cannot run the C compiler `./absent-cc`", "install gcc or clang", "Cranelift"]);
    // The remedy works.
    pipeline.jit(&g.schedule(), &Target::host().with_backend(Backend::Cranelift)).unwrap();
}
