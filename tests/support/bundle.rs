//! Finds the kernels that emitted C source embeds.

/// The code of each, which starts with `magic`.
pub fn modules(c_source: &str, magic: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let bundle = arrays(c_source).find(|bytes| bytes.starts_with(b"TINK")).ok_or("the source has no kernels")?;
    let word = |at: usize| u32::from_le_bytes(bundle[at..at + 4].try_into().unwrap()) as usize;
    // In a bundle, the fourth word counts the modules, and each one follows its length.
    let starts: Vec<usize> = (0..bundle.len()).filter(|&at| bundle[at..].starts_with(magic)).collect();
    assert_eq!(starts.len(), word(12), "some kernels are of another kind");
    Ok(starts.into_iter().map(|start| bundle[start..start + word(start - 4)].to_vec()).collect())
}

fn arrays(c_source: &str) -> impl Iterator<Item = Vec<u8>> {
    c_source.split("static const uint8_t ").skip(1).map(|rest| {
        let elements = rest.split(['{', '}']).nth(1).expect("an array has an initialiser");
        elements.split(',').map(str::trim).filter(|byte| !byte.is_empty()).map(|byte| byte.parse().unwrap()).collect()
    })
}
