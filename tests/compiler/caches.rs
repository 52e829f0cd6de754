//! The caches as a user meets them: through the environment, from several processes, with real compilers and drivers.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use tempfile::tempdir;
use tintype::{Backend, Buffer, Context, ContextOptions, ErrorKind, Graph, Pipeline, Target};

use crate::fixtures::{rerun_with, target};
use crate::support::{has_tool, skip};

/// Tells a test that it is the process under test.
const INNER: &str = "TINTYPE_TEST_SECOND_RUN";

/// Compiles and calls two pipelines of one name, twice each. False if there is no device for them.
fn use_two_pipelines(context: &Context, target: &Target) -> bool {
    for (factor, addend) in [(3, 0), (1, 40)] {
        let g = Graph::new();
        let o = g.func("o", |[x]| x.cast::<i32>() * factor + addend);
        let mut s = g.schedule();
        if target.has_gpu() {
            s.gpu_tile(o.loops(), [2]);
        }
        let compiled = Pipeline::new("p", (), o).jit_in(context, &s, target).unwrap();
        for _ in 0..2 {
            let mut out = Buffer::new([3]).unwrap();
            match compiled.run(context, (), &mut out) {
                Err(error) if error.kind() == ErrorKind::NoDevice => return false,
                result => result.unwrap(),
            }
            assert_eq!(out.into_vec().unwrap(), [0, 1, 2].map(|x| x * factor + addend));
        }
    }
    true
}

/// Whether this is the process under test, which then has used the pipelines and printed its counts.
fn is_inner() -> bool {
    let Ok(spelling) = env::var(INNER) else { return false };
    let context = Context::new();
    assert!(use_two_pipelines(&context, &target(&spelling).with_backend(Backend::C)));
    let counts = context.cache_counts();
    println!(
        "<memory {}/{}, disk {}/{}>",
        counts.memory_hits, counts.memory_misses, counts.disk_hits, counts.disk_misses
    );
    true
}

/// The hits and misses of a new process, whose home is `home`.
fn counts_of_a_process(target: &str, home: &Path, settings: &[(&str, &str)]) -> String {
    let mut variables = vec![(INNER, target), ("HOME", home.to_str().unwrap())];
    let defaults = ["XDG_CACHE_HOME", "TINTYPE_CACHE_DIR", "TINTYPE_CACHE_PERSISTENT", "TINTYPE_CACHE_IN_MEM"];
    variables.extend(defaults.map(|name| (name, "")));
    let printed = rerun_with(&[&variables, settings].concat()).unwrap();
    printed.split_once("<memory").and_then(|(_, rest)| Some(format!("memory{}", rest.split_once('>')?.0))).unwrap()
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    let children = |folder: &Path| fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect::<Vec<_>>();
    children(&children(cache)[0])
}

#[test]
fn a_second_process_finds_kernels_and_host_code() {
    if is_inner() || !has_tool("cc") {
        return;
    }
    if !use_two_pipelines(&Context::new(), &target("host-vulkan").with_backend(Backend::Cranelift)) {
        return skip("there is no Vulkan device");
    }
    let home = tempdir().unwrap();
    let counts = |settings: &[_]| counts_of_a_process("host-vulkan", home.path(), settings);
    let cache = home.path().join(".cache/tintype");
    assert_eq!(counts(&[("TINTYPE_CACHE_PERSISTENT", "0")]), "memory 2/2, disk 0/0");
    assert!(!cache.exists());
    assert_eq!(counts(&[]), "memory 2/2, disk 0/4");
    assert_eq!(counts(&[]), "memory 2/2, disk 4/0");
    assert_eq!(counts(&[("TINTYPE_CACHE_IN_MEM", "0")]), "memory 0/4, disk 6/0");

    let moved = home.path().join("moved");
    fs::rename(&cache, &moved).unwrap();
    let in_moved = [("TINTYPE_CACHE_DIR", moved.to_str().unwrap())];
    assert_eq!(counts(&in_moved), "memory 2/2, disk 4/0");
    for entry in entries(&moved) {
        let bytes = fs::read(&entry).unwrap();
        fs::write(entry, &bytes[..bytes.len() / 2]).unwrap();
    }
    assert_eq!(counts(&in_moved), "memory 2/2, disk 0/4");
    assert!(!cache.exists());
}

#[test]
fn two_processes_fill_one_cache_at_once() {
    if is_inner() || !has_tool("cc") {
        return;
    }
    let home = tempdir().unwrap();
    let counts = || counts_of_a_process("host", home.path(), &[]);
    thread::scope(|scope| {
        // The thread's name says which test to run.
        thread::Builder::new().name(thread::current().name().unwrap().into()).spawn_scoped(scope, counts).unwrap();
        counts();
    });
    assert_eq!(counts(), "memory 0/0, disk 2/0");
}

#[test]
fn a_wrapper_is_known_by_its_text_and_by_what_it_runs() {
    if is_inner() || !has_tool("cc") {
        return;
    }
    let home = tempdir().unwrap();
    let (wrapper, log) = (home.path().join("wrapper"), home.path().join("log"));
    // The counts, and how many libraries the wrapper was asked to build.
    let with = |comment: &str, flags: &str| {
        let script = format!("#!/bin/sh\n# {comment}\necho \"$@\" >> \"$HOME/log\"\nexec cc \"$@\" $MORE_FLAGS\n");
        fs::write(&wrapper, script).unwrap();
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o700)).unwrap();
        fs::write(&log, "").unwrap();
        let settings = [("CC", wrapper.to_str().unwrap()), ("MORE_FLAGS", flags)];
        let counts = counts_of_a_process("host", home.path(), &settings);
        format!("{counts}, built {}", fs::read_to_string(&log).unwrap().matches("pipeline.so").count())
    };
    let (cold, warm) = ("memory 0/0, disk 0/2, built 2", "memory 0/0, disk 2/0, built 0");
    assert_eq!([with("a", ""), with("a", ""), with("b", ""), with("a", "-O1")], [cold, warm, cold, cold]);
}

#[test]
fn the_vector_width_and_fast_math_are_in_the_key() {
    if !has_tool("cc") {
        return;
    }
    let folder = tempdir().unwrap();
    let options = ContextOptions::default().with_disk_cache_bytes(1 << 30).with_cache_dir(folder.path());
    let (context, g) = (Context::with_options(options), Graph::new());
    let third = g.func("third", |[x]| x.cast::<f32>() / 3.0);
    let exact = Pipeline::new("p", (), third);
    let fast = exact.clone().fast_math();
    let hits = [(&exact, 4), (&exact, 8), (&fast, 4), (&exact, 4)].map(|(pipeline, width)| {
        let mut s = g.schedule();
        s.vectorize(third.loops()[0], width);
        pipeline.jit_in(&context, &s, &Target::host().with_backend(Backend::C)).unwrap();
        context.cache_counts().disk_hits
    });
    assert_eq!(hits, [0, 0, 0, 1]);
}
