//! The projects for make, CMake and cargo, on the CPU and on each GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::GENERATOR;
use crate::support::gpus::GPUS;
use crate::support::has_tool;
use crate::support::manual::root;
use crate::support::programs::{UNOPTIMISED, runtime_build_folder, static_library, succeed};

pub const ALL_RIGHT: &str = "0 pixels are wrong\n";

/// The empty name is the CPU.
fn devices() -> impl Iterator<Item = &'static str> {
    [""].into_iter().chain(GPUS.into_iter().filter(|gpu| gpu.is_present()).map(|gpu| gpu.name))
}

fn define(name: &str, value: impl AsRef<Path>) -> String {
    format!("-D{name}={}", value.as_ref().display())
}

/// Installs the runtime that cargo built for the tests, and then moves it, as packagers do.
pub fn install_runtime(folder: &Path) -> PathBuf {
    let (build, staged, moved) = (folder.join("runtime"), folder.join("staged"), folder.join("prefix"));
    let library = define("TINTYPE_LIBRARY", static_library());
    succeed(Command::new("cmake").arg("-S").arg(root().join("runtime")).arg("-B").arg(&build).arg(library));
    succeed(Command::new("cmake").arg("--install").arg(&build).arg("--prefix").arg(&staged));
    fs::rename(staged, &moved).unwrap();
    moved
}

#[test]
fn make_builds_a_c_program() {
    if !["make", "cmake", "pkg-config"].into_iter().all(has_tool) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let prefix = install_runtime(folder.path());
    for compiler in ["gcc", "clang"].into_iter().filter(|compiler| has_tool(compiler)) {
        for device in devices() {
            let build = folder.path().join(format!("{compiler}-{device}"));
            let mut make = Command::new("make");
            make.args(["--silent", "run", &format!("CC={compiler}"), &format!("GPU={device}")])
                .args([format!("GENERATOR={GENERATOR}"), format!("BUILD={}", build.display())])
                .arg("LDFLAGS=-Wl,--strip-debug")
                .env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
            assert_eq!(succeed(make.current_dir(root().join("examples/make"))), ALL_RIGHT, "{compiler} {device}");
        }
    }
}

#[test]
fn cmake_builds_a_cpp_program() {
    if !["make", "cmake"].into_iter().all(has_tool) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let prefix = install_runtime(folder.path());
    for compiler in ["g++", "clang++"].into_iter().filter(|compiler| has_tool(compiler)) {
        // One folder for every target, so a change of target must run the generator again.
        let build = folder.path().join(compiler);
        for device in devices() {
            let target = if device.is_empty() { String::new() } else { format!("host-{device}") };
            let mut configure = Command::new("cmake");
            configure.arg("-S").arg(root().join("examples/cmake")).arg("-B").arg(&build).args([
                define("CMAKE_PREFIX_PATH", &prefix),
                define("CMAKE_CXX_COMPILER", compiler),
                define("CMAKE_EXE_LINKER_FLAGS", "-Wl,--strip-debug"),
                define("GENERATOR", GENERATOR),
                define("PIPELINE_TARGET", target),
            ]);
            succeed(&mut configure);
            succeed(Command::new("cmake").arg("--build").arg(&build));
            let source = fs::read_to_string(build.join("tintype/brighten/brighten.cpp")).unwrap();
            let targets = match device {
                "" if cfg!(target_arch = "x86_64") => " x86-64-linux-avx512,x86-64-linux-avx2,x86-64-linux",
                _ => device,
            };
            assert!(source.lines().next().unwrap().contains(&format!("{targets}, written by")), "{compiler} {device}");
            assert_eq!(succeed(&mut Command::new(build.join("example"))), ALL_RIGHT, "{compiler} {device}");
        }
    }
}

#[test]
fn cmake_takes_a_relative_path_and_a_list_of_targets_and_follows_a_cross_compiler() {
    if !["make", "cmake", "aarch64-linux-gnu-gcc"].into_iter().all(has_tool) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (prefix, project) = (install_runtime(folder.path()), folder.path().join("my project"));
    fs::create_dir_all(project.join("tools")).unwrap();
    std::os::unix::fs::symlink(GENERATOR, project.join("tools/generator")).unwrap();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(cross C)\nfind_package(Tintype REQUIRED)\n\
                 tintype_add_library(brighten COMMAND tools/generator KINDS stmt)\n\
                 tintype_add_library(lighten COMMAND tools/generator GENERATOR brighten SETTINGS --auto-schedule=4000x3000)\n\
                 tintype_add_library(blur COMMAND tools/generator TARGET arm-64-linux arm-64-linux-vulkan)\n";
    fs::write(project.join("CMakeLists.txt"), lists).unwrap();
    let cmake = |words: &str| {
        succeed(Command::new("cmake").args(words.split(' ')).env("CMAKE_PREFIX_PATH", &prefix).current_dir(&project))
    };
    cmake(
        "-B build -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
    );
    assert!(cmake("--build build --verbose").contains(" --auto-schedule=4000x3000"));
    for (name, targets) in [("brighten", "arm-64-linux"), ("blur", "arm-64-linux-vulkan,arm-64-linux")] {
        let source = fs::read_to_string(project.join(format!("build/tintype/{name}/{name}.c"))).unwrap();
        let heading = source.lines().next().unwrap();
        assert!(heading.contains(&format!(" for {targets}, written by")), "{heading}");
    }
    cmake("--build build --target clean");
    assert!(!project.join("build/tintype/brighten/brighten.stmt").exists());
}

#[test]
fn cmake_follows_a_generator_with_unknown_inputs_and_forbids_contraction() {
    if !["make", "cmake", "cc"].into_iter().all(has_tool) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let prefix = install_runtime(folder.path());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(script C)\nfind_package(Tintype REQUIRED)\n\
                 add_compile_options(-ffp-contract=fast)\n\
                 tintype_add_library(blur COMMAND sh ../generate.sh TARGET portable)\n";
    write("CMakeLists.txt", lists);
    let cmake = |words: &str| {
        succeed(Command::new("cmake").args(words.split(' ')).env("CMAKE_PREFIX_PATH", &prefix).current_dir(&folder))
    };
    cmake("-B build");
    for (radius, is_new) in [(1, true), (1, false), (2, true)] {
        write("generate.sh", &format!("exec '{GENERATOR}' \"$@\" radius={radius}"));
        let log = cmake("--build build --verbose");
        let last_choice = log.rsplit_once("-ffp-contract=").map(|(_, rest)| &rest[..3]);
        assert_eq!(last_choice, is_new.then_some("off"), "{log}");
    }
}

/// Cargo shares nothing between a build dependency and the workspace's own build, so it would build Cranelift again.
/// This hands over to the example's `build.rs` as the workspace built it. `scripts/check-packages` builds the project
/// as it stands.
const RELAY: &str = concat!(
    "use std::os::unix::process::CommandExt;\n",
    "fn main() { panic!(\"{}\", std::process::Command::new(r#\"",
    env!("CARGO_BIN_EXE_example-build-script"),
    "\"#).exec()) }",
);

#[test]
fn cargo_builds_a_rust_program_with_no_compiler_in_it() {
    let (example, copy) = (root().join("examples/cargo"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("cargo-example"));
    fs::create_dir_all(copy.join("src")).unwrap();
    fs::copy(example.join("src/main.rs"), copy.join("src/main.rs")).unwrap();
    fs::copy(root().join("Cargo.lock"), copy.join("Cargo.lock")).unwrap();
    fs::write(copy.join("build.rs"), RELAY).unwrap();
    let manifest = fs::read_to_string(example.join("Cargo.toml")).unwrap();
    let manifest = manifest.replace("path = \"../..", &format!("path = \"{}", root().display()));
    let cargo = |words: &str| {
        let mut command = Command::new(env!("CARGO"));
        command.args(words.split(' ')).args(["--quiet", "--offline"]).current_dir(&copy);
        command.env("CARGO_TARGET_DIR", runtime_build_folder().join("cargo")).envs([UNOPTIMISED]);
        command
    };

    fs::write(copy.join("Cargo.toml"), &manifest).unwrap();
    let linked = succeed(&mut cargo("tree --edges normal --prefix none"));
    assert!(linked.contains("tintype-runtime v"), "{linked}");
    assert!(!["tintype v", "cranelift", "naga"].iter().any(|name| linked.contains(name)), "{linked}");

    fs::write(copy.join("Cargo.toml"), manifest.replace("\ntintype =", "\n# tintype =")).unwrap();
    for compiler in ["gcc", "clang"].into_iter().filter(|compiler| has_tool(compiler)) {
        for device in devices() {
            let run = || {
                let mut command = cargo("run --release");
                command.env("CC", compiler).env("GPU", device);
                command
            };
            assert_eq!(succeed(&mut run()), ALL_RIGHT, "{compiler} {device}");
            // Only a program that was built again for the GPU misses it.
            let without_gpus = run().env("TINTYPE_DEVICE", "no such device").output().unwrap();
            assert_eq!(without_gpus.status.success(), device.is_empty(), "{compiler} {device}");
        }
    }
}

#[test]
fn two_crates_may_each_have_a_pipeline_of_one_name_and_get_no_warning() {
    if !has_tool("cc") {
        return;
    }
    let (folder, runtime) = (tempfile::tempdir().unwrap(), static_library().with_extension("rlib"));
    let rustc = |words: &str| {
        let mut command = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
        command.args("--edition 2024 -D warnings -C strip=debuginfo".split(' ')).args(words.split(' '));
        command.arg(format!("--extern=tintype_runtime={}", runtime.display())).arg("-L").arg(runtime.parent().unwrap());
        command.current_dir(&folder);
        command
    };
    fs::write(folder.path().join("lib.rs"), r#"include!(concat!(env!("OUT_DIR"), "/brighten.rs"));"#).unwrap();
    for (name, gpu) in [("on_cpu", ""), ("on_gpu", "vulkan")] {
        let out = folder.path().join(name);
        let mut script = Command::new(env!("CARGO_BIN_EXE_example-build-script"));
        script.env("OUT_DIR", &out).env("GPU", gpu);
        script.envs([("CARGO_CFG_TARGET_ARCH", std::env::consts::ARCH), ("CARGO_CFG_TARGET_OS", "linux")]);
        let said = succeed(&mut script);
        let library = said.lines().find_map(|line| line.strip_prefix("cargo::rustc-link-lib=")).unwrap();
        // Cargo shows a crate the folders of its dependencies too.
        let words = format!("lib.rs --crate-type rlib --crate-name {name} -L on_cpu -L {name} -l {library}");
        succeed(rustc(&words).env("OUT_DIR", out));
    }
    let main = r#"use tintype_runtime::{Buffer, Context};
        fn main() {
            let (context, image) = (Context::new(), Buffer::new([4, 4]).unwrap());
            for brighten in [on_cpu::brighten, on_gpu::brighten] {
                println!("{}", brighten(&context, &image, 1, &mut Buffer::new([4, 4]).unwrap()).is_ok());
            }
        }"#;
    fs::write(folder.path().join("main.rs"), main).unwrap();
    succeed(&mut rustc("main.rs --extern on_cpu=libon_cpu.rlib --extern on_gpu=libon_gpu.rlib"));
    let mut program = Command::new(folder.path().join("main"));
    assert_eq!(succeed(program.env("TINTYPE_DEVICE", "no such device")), "true\nfalse\n");
}
