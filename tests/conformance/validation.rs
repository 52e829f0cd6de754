//! Runs every Vulkan case again under Khronos's validation layer, which checks each call, the
//! synchronisation between them, and each SPIR-V module as `spirv-val` does.

use std::env;
use std::process::Command;

use crate::harness::machines;

const LAYER: &str = "VK_LAYER_KHRONOS_validation";

#[test]
fn the_layer_is_silent() {
    if !machines::gpu().iter().any(|machine| machine.gpu.is_some_and(|gpu| gpu.name == "vulkan")) {
        return;
    }
    // The loader reads the environment once, so this takes a process of its own. Kernels and calls are
    // the same from both host back ends.
    let output = Command::new(env::current_exe().unwrap())
        .args(["--skip", "validation::", "--nocapture"])
        .env(crate::support::ONLY, "cranelift vulkan")
        .env("VK_INSTANCE_LAYERS", LAYER)
        .env("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT")
        .env("VK_LOADER_DEBUG", "layer")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if !text.lines().any(|line| line.contains("Insert instance layer") && line.contains(LAYER)) {
        return crate::support::skip("the Vulkan validation layer is not installed");
    }
    let complains =
        |line: &&str| ["Validation Error", "Validation Warning", "FAILED"].iter().any(|sign| line.contains(sign));
    let complaints: Vec<&str> = text.lines().filter(complains).take(10).collect();
    assert!(complaints.is_empty() && output.status.success(), "{}\n{}", output.status, complaints.join("\n"));
}
