//! `list`, `bench` and `generate`, and the settings of `run`.

use ndarray::{Array4, array};
use serde_json::{Value, json};

use crate::definitions::{assert_close, harris, rgb_noise, unsharp};
use crate::shared::gpus::{CUDA, GPUS};
use crate::support::{COFFEE, Folder};

#[test]
fn list_names_the_apps_and_their_settings() {
    let folder = Folder::new();
    assert!(folder.succeed("list").starts_with("blur\nunsharp\nharris\n"));
    assert!(folder.succeed("list --long").contains("k=0.04"));
    let listing: Value = serde_json::from_str(&folder.succeed("list --json")).unwrap();
    let input = json!({ "name": "input", "dtype": "uint16", "extents": [2560, 1920, 1], "limit": 16384.0 });
    let output = json!({ "dtype": "uint16", "extents": [2560, 1920, 1] });
    assert_eq!(
        listing["apps"][0],
        json!({ "app": "blur", "settings": ["sum=narrow"], "inputs": [input], "output": output, "scalars": [] })
    );
}

#[test]
fn bench_prints_a_row_of_times() {
    for target in ["host", "host-vulkan"] {
        let command = format!("bench blur --json --backend cranelift --target {target}");
        let Some(printed) = Folder::new().succeed_unless_no_gpu(&command) else { continue };
        let rows: Value = serde_json::from_str(&printed).unwrap();
        let [run_ms, compile_ms] = ["run_ms", "compile_ms"].map(|key| rows[0][key].as_f64().unwrap());
        assert!(run_ms > 0.0 && compile_ms > 0.0);
        let row = json!({ "app": "blur", "target": target, "backend": "cranelift", "run_ms": run_ms, "compile_ms": compile_ms });
        assert_eq!(rows, json!([row]));
    }
}

#[test]
fn bench_tells_its_progress_and_profiles_each_app() {
    let folder = Folder::new();
    let output = folder.command("bench blur blur --json --backend cranelift --report pages").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "[1/2] blur\n[2/2] blur\n");
    let rows: Value = serde_json::from_slice(&output.stdout).unwrap();
    let last = rows[1]["profile"]["stages"].as_array().unwrap().last().unwrap();
    assert!(last["recompute"] == 1.0 && last["ms"].as_f64().unwrap() > 0.0, "{last}");
    assert!(folder.text("pages/blur.html").contains(&format!("<td>{}<td>", last["name"].as_str().unwrap())));
}

#[test]
fn run_writes_the_same_photo_under_every_schedule() {
    let folder = Folder::new();
    folder.write("in.png", COFFEE);
    let [hand, auto, tuned] = ["hand", "auto", "tuned"].map(|schedule| {
        folder.succeed(&format!("run blur in.png out.npy --schedule {schedule} --tune-for 1"));
        folder.read("out.npy")
    });
    assert!(hand == auto && hand == tuned);
}

#[test]
fn run_writes_the_same_photo_with_a_profile() {
    let folder = Folder::new();
    folder.write("in.png", COFFEE);
    assert_eq!(folder.succeed("run blur in.png plain.npy --backend cranelift"), "");
    for (words, heading) in [("--report blur.html", "recompute"), ("--profile --target host-vulkan", "to the host")] {
        let command = format!("run blur in.png profiled.npy --backend cranelift {words}");
        let Some(printed) = folder.succeed_unless_no_gpu(&command) else { continue };
        assert!(printed.contains(heading), "{printed}");
        assert!(folder.read("plain.npy") == folder.read("profiled.npy"), "{words}");
    }
    assert!(folder.text("blur.html").contains("<h2>Profile</h2>"));

    let output = folder.command("run blur in.png kept.npy --report absent/blur.html").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("its folder does not exist"));
    assert!(folder.read("plain.npy") == folder.read("kept.npy"));
    let has_wide_vectors = tintype::Target::host().lanes::<f32>() > 4;
    assert_eq!(String::from_utf8_lossy(&output.stdout).contains("note: the x86 back end compiles"), has_wide_vectors);
}

#[test]
fn generate_writes_each_kind_under_the_functions_name() {
    let folder = Folder::new();
    folder.succeed("generate -g blur -o new/folder -e stmt,c_source,c_header -f soften target=arm-64-linux type=u8");
    for extension in ["stmt", "c", "h"] {
        assert!(folder.text(&format!("new/folder/soften.{extension}")).contains("soften"), "{extension}");
    }
}

#[test]
fn an_app_is_offloaded_for_a_gpu_target_only() {
    let folder = Folder::new();
    for (target, is_offloaded) in [("host", false), ("host-vulkan", true)] {
        folder.succeed(&format!("generate -g blur -o . -e stmt target={target}"));
        assert_eq!(folder.text("blur.stmt").contains("tin_run"), is_offloaded, "{target}");
    }
}

#[test]
fn the_kernels_of_every_app_pass_each_validator() {
    let folder = Folder::new();
    for (app, generator) in folder.generators() {
        for gpu in GPUS {
            folder.succeed(&format!("generate {generator} -o . -e c_source target=host-{}", gpu.name));
            let source = folder.text(&format!("{app}.c"));
            assert!(source.contains("tin_run(context"), "{app} launches nothing");
            assert_eq!((gpu.validate)(&source), Ok(()), "{app}");
        }
    }
}

#[test]
fn every_app_that_is_all_kernels_is_exported_as_shaders() {
    let folder = Folder::new();
    for (app, generator) in folder.generators() {
        let command = format!("generate {generator} -o . -e wgsl,msl,hlsl,launches target=host-vulkan");
        if app == "camera_pipe" {
            folder.refuse(&command, &["runs on the CPU", "gpu_single_thread"]);
            continue;
        }
        folder.succeed(&command);
        let description: Value = serde_json::from_str(&folder.text(&format!("{app}.json"))).unwrap();
        let last = description["kernels"].as_array().unwrap().last().unwrap()["entry"].as_str().unwrap();
        for extension in ["wgsl", "metal", "hlsl"] {
            assert!(folder.text(&format!("{app}.{extension}")).contains(&format!(" {last}(")), "{app}.{extension}");
        }
    }
}

#[test]
fn parameters_reach_the_pipeline() {
    let (folder, image) = (Folder::new(), rgb_noise((9, 21)));
    folder.save_array("in.npy", &image);
    folder.succeed("run unsharp in.npy out.npy sigma=0.75 --backend cranelift");
    assert_close(&folder.array("out.npy"), &unsharp(&image, 0.75), "unsharp");
    folder.succeed("run harris in.npy out.npy k=0.1 --backend cranelift gain=-500");
    assert_close(&folder.array("out.npy"), &(harris(&image, 0.1) * -500.0), "harris");
}

#[test]
fn a_photo_is_the_same_from_vulkan_as_from_the_cpu() {
    let folder = Folder::new();
    folder.write("in.png", COFFEE);
    for app in ["blur", "unsharp", "harris"] {
        let on_gpu = format!("run {app} in.png gpu.npy --backend cranelift --target host-vulkan");
        let Some(_) = folder.succeed_unless_no_gpu(&on_gpu) else { return };
        folder.succeed(&format!("run {app} in.png cpu.npy --backend cranelift"));
        match app {
            "blur" => assert!(folder.array::<u8>("gpu.npy") == folder.array::<u8>("cpu.npy"), "{app}"),
            _ => assert_close(&folder.array("gpu.npy"), &folder.array::<f32>("cpu.npy").mapv(f64::from), app),
        }
    }
}

/// These apps do without `fast_math`, which may fuse differently on each side.
#[test]
fn a_photo_has_the_same_bits_from_cuda_as_from_the_cpu() {
    if !CUDA.is_present() {
        return;
    }
    let folder = Folder::new();
    folder.write("in.png", COFFEE);
    for app in ["blur", "hist", "max_filter", "stencil_chain", "local_laplacian"] {
        let [cpu, gpu] = ["host", "host-cuda"].map(|target| {
            folder.succeed(&format!("run {app} in.png {target}.npy --backend cranelift --target {target}"));
            folder.read(&format!("{target}.npy"))
        });
        assert!(cpu == gpu, "{app}");
    }
}

#[test]
fn further_inputs_are_files() {
    let folder = Folder::new();
    folder.save_array("a.npy", &array![[1.0f32, 2.0]]);
    folder.save_array("b.npy", &array![[3.0f32, 4.0, 5.0], [6.0, 7.0, 8.0]]);
    folder.succeed("run mat_mul a.npy out.npy b=b.npy --backend cranelift");
    assert_eq!(folder.array::<f32>("out.npy"), array![[15.0, 18.0, 21.0]].into_dyn());

    folder.save_array("in.npy", &Array4::<f32>::ones((1, 3, 3, 4)));
    folder.save_array("filter.npy", &Array4::<f32>::ones((4, 3, 3, 2)));
    folder.save_array("bias.npy", &array![0.5f32, -40.0]);
    folder.succeed("run conv_layer in.npy out.npy bias=bias.npy filter=filter.npy --backend cranelift");
    assert_eq!(folder.array::<f32>("out.npy"), array![[[[36.5, 0.0]]]].into_dyn());
}

#[test]
fn the_c_for_blur_is_short_enough_to_read() {
    let folder = Folder::new();
    for target in ["x86-64-linux", "x86-64-linux-avx2", "x86-64-linux-avx512", "arm-64-linux", "portable"] {
        folder.succeed(&format!("generate -g blur -o . -e c_source target={target}"));
        let lines = std::fs::read_to_string(folder.path("blur.c")).unwrap().lines().count();
        assert!(lines < 400, "{lines} lines for {target}");
    }
}
