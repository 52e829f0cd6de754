//! Holds kernels to Khronos's `spirv-val`.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

const MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();

static HAS_VALIDATOR: LazyLock<bool> = LazyLock::new(|| super::has_tool("spirv-val"));

/// Validates each kernel that emitted C source embeds.
pub fn validate(c_source: &str) -> Result<(), String> {
    if !*HAS_VALIDATOR {
        return Ok(());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    for (index, module) in super::bundle::modules(c_source, &MAGIC)?.into_iter().enumerate() {
        fs::write(&file, module).unwrap();
        let output = Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path()).output().unwrap();
        if !output.status.success() {
            return Err(format!("spirv-val refuses kernel {index}: {}", String::from_utf8_lossy(&output.stderr)));
        }
    }
    Ok(())
}
