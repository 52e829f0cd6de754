//! `list`, `bench` and `generate`.

use serde_json::{Value, json};

use crate::shared::spirv;
use crate::support::Folder;

#[test]
fn list_names_the_apps_and_their_settings() {
    let folder = Folder::new();
    assert!(folder.succeed("list").starts_with("blur\nunsharp\nharris\n"));
    assert!(folder.succeed("list --long").contains("k=0.04"));
    let listing: Value = serde_json::from_str(&folder.succeed("list --json")).unwrap();
    let input = json!({ "name": "input", "dtype": "uint16", "extents": [2560, 1920, 1], "limit": 16384.0 });
    assert_eq!(
        listing["apps"][0],
        json!({ "app": "blur", "settings": ["sum=narrow"], "inputs": [input], "scalars": [] })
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
fn generate_writes_each_kind_under_the_functions_name() {
    let folder = Folder::new();
    folder.succeed("generate -g blur -o new/folder -e stmt,c_source,c_header -f soften target=arm-64-linux type=u8");
    for extension in ["stmt", "c", "h"] {
        assert!(folder.text(&format!("new/folder/soften.{extension}")).contains("soften"), "{extension}");
    }
}

#[test]
fn every_app_is_offloaded_for_a_gpu_target_only() {
    let folder = Folder::new();
    for app in folder.succeed("list").lines() {
        for (target, is_offloaded) in [("host", false), ("host-vulkan", true)] {
            folder.succeed(&format!("generate -g {app} -o . -e stmt target={target}"));
            assert_eq!(folder.text(&format!("{app}.stmt")).contains("tin_run"), is_offloaded, "{app} for {target}");
        }
    }
}

#[test]
fn the_kernels_of_every_app_pass_spirv_val() {
    let folder = Folder::new();
    for app in folder.succeed("list").lines() {
        folder.succeed(&format!("generate -g {app} -o . -e c_source target=host-vulkan"));
        assert_eq!(spirv::validate(&folder.text(&format!("{app}.c"))), Ok(()), "{app}");
    }
}
