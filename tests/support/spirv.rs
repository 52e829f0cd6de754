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
    let bundle = arrays(c_source).find(|bytes| bytes.starts_with(b"TINK")).ok_or("the source has no kernels")?;
    let word = |at: usize| u32::from_le_bytes(bundle[at..at + 4].try_into().unwrap()) as usize;
    // In a bundle, the fourth word counts the modules, and each one follows its length.
    let starts: Vec<usize> = (0..bundle.len()).filter(|&at| bundle[at..].starts_with(&MAGIC)).collect();
    assert_eq!(starts.len(), word(12), "some kernels are not SPIR-V");
    let file = tempfile::NamedTempFile::new().unwrap();
    for (index, start) in starts.into_iter().enumerate() {
        fs::write(&file, &bundle[start..start + word(start - 4)]).unwrap();
        let output = Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path()).output().unwrap();
        if !output.status.success() {
            return Err(format!("spirv-val refuses kernel {index}: {}", String::from_utf8_lossy(&output.stderr)));
        }
    }
    Ok(())
}

fn arrays(c_source: &str) -> impl Iterator<Item = Vec<u8>> {
    c_source.split("static const uint8_t ").skip(1).map(|rest| {
        let elements = rest.split(['{', '}']).nth(1).expect("an array has an initialiser");
        elements.split(',').map(str::trim).filter(|byte| !byte.is_empty()).map(|byte| byte.parse().unwrap()).collect()
    })
}
