//! Finds the kernels that emitted C source embeds.

/// The code of each kernel in the portable image or the code objects whose kernels start with `magic`.
pub fn modules(c_source: &str, magic: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let bundle = arrays(c_source).find(|bytes| bytes.starts_with(b"TINK")).ok_or("the source has no kernels")?;
    let mut images = images(&bundle).into_iter();
    Ok(images.find(|image| image.iter().all(|code| code.starts_with(magic))).expect("the kernels are of another kind"))
}

/// Reads a bundle as `docs/compatibility.md` describes it.
fn images(mut rest: &[u8]) -> Vec<Vec<Vec<u8>>> {
    fn words<const N: usize>(rest: &mut &[u8]) -> [usize; N] {
        [(); N].map(|()| u32::from_le_bytes(rest.split_off(..4).unwrap().try_into().unwrap()) as usize)
    }
    fn bytes(rest: &mut &[u8]) -> Vec<u8> {
        let [length] = words(rest);
        rest.split_off(..length).unwrap().to_vec()
    }
    let kernel = |rest: &mut &[u8]| {
        let (_launch, _name) = (words::<6>(rest), bytes(rest));
        bytes(rest)
    };
    let [_magic, _version, _constants, images] = words(&mut rest);
    let image = |_| {
        let ([_api, kind], _device, [kernels]) = (words(&mut rest), bytes(&mut rest), words(&mut rest));
        let kernels = (0..kernels).map(|_| kernel(&mut rest)).collect();
        matches!(kind, 0 | 3).then_some(kernels)
    };
    (0..images).filter_map(image).collect()
}

fn arrays(c_source: &str) -> impl Iterator<Item = Vec<u8>> {
    c_source.split("static const uint8_t ").skip(1).map(|rest| {
        let elements = rest.split(['{', '}']).nth(1).expect("an array has an initialiser");
        elements.split(',').map(str::trim).filter(|byte| !byte.is_empty()).map(|byte| byte.parse().unwrap()).collect()
    })
}
