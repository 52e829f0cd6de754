//! Folds the values of a pipeline's constants into the portable code that a driver is about to compile.
//!
//! The code marks a place for each constant that it uses, as `docs/compatibility.md` describes. Code that is not
//! well formed is left for the driver to refuse.

use std::collections::HashMap;

use super::spirv::{HEADER_WORDS, OP_DECORATE};
use crate::bundle::{Api, Kernel};

const OP_SPEC_CONSTANT: u32 = 50;
const SPEC_ID: u32 = 1;

pub(super) fn fold(api: Api, kernel: &Kernel, values: &[u64]) -> Kernel {
    let mut kernel = kernel.clone();
    match api {
        _ if values.is_empty() => {}
        Api::Vulkan => into_spirv(&mut kernel.code, values),
        Api::Cuda => kernel.code = into_ptx(&String::from_utf8_lossy(&kernel.code), values).into_bytes(),
        Api::OpenCl => kernel.code = into_opencl(&String::from_utf8_lossy(&kernel.code), values).into_bytes(),
        Api::Simulator => kernel.code.extend(values.iter().flat_map(|value| value.to_le_bytes())),
    }
    kernel
}

/// Sets the specialization constants' defaults, so that the code alone says what is built, whoever builds it.
fn into_spirv(code: &mut [u8], values: &[u64]) {
    let mut rest = code.as_chunks_mut::<4>().0.get_mut(HEADER_WORDS..).unwrap_or_default();
    let mut halves = HashMap::new();
    let word = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes);
    while let Some(head) = rest.first().map(word)
        && let Some([_, operands @ ..]) = rest.split_off_mut(..(head >> 16) as usize)
    {
        match (head & 0xFFFF, operands) {
            // Decorations come before what they decorate. Number 0 is the Vulkan driver's own.
            (OP_DECORATE, [id, decoration, number]) if word(decoration) == SPEC_ID && word(number) > 0 => {
                let half = word(number) as usize - 1;
                halves.extend(values.get(half / 2).map(|value| (*id, (value >> (half % 2 * 32)) as u32)));
            }
            (OP_SPEC_CONSTANT, [_, id, default]) => {
                *default = halves.get(&*id).map_or(*default, |half| half.to_le_bytes());
            }
            _ => {}
        }
    }
}

/// `// constant 0: mov.b32 %r3` becomes `mov.b32 %r3, 0x2a;`.
fn into_ptx(text: &str, values: &[u64]) -> String {
    let complete = |line: &str| {
        let (number, instruction) = line.strip_prefix("\t// constant ")?.split_once(": ")?;
        Some(format!("\t{instruction}, {:#x};\n", values.get(number.parse::<usize>().ok()?)?))
    };
    text.lines().map(|line| complete(line).unwrap_or_else(|| format!("{line}\n"))).collect()
}

fn into_opencl(text: &str, values: &[u64]) -> String {
    let used = values.iter().enumerate().filter(|(number, _)| text.contains(&format!("TIN_CONSTANT_{number}\n")));
    used.map(|(number, value)| format!("#define TIN_CONSTANT_{number} {value:#x}UL\n")).collect::<String>() + text
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: [u64; 2] = [7, 0xA_0000_000B];

    #[test]
    fn spirv_gets_each_half_that_it_declares() {
        let module = |defaults: [u32; 5]| {
            let decorations = (0..5).map(|id| [4 << 16 | OP_DECORATE, id, SPEC_ID, [0, 1, 3, 4, 5][id as usize]]);
            let constants = (0..5).map(|id| [4 << 16 | OP_SPEC_CONSTANT, 9, id, defaults[id as usize]]);
            let words = [0; HEADER_WORDS].into_iter().chain(decorations.chain(constants).flatten());
            words.flat_map(u32::to_le_bytes).collect::<Vec<_>>()
        };
        let mut code = module([1; 5]);
        into_spirv(&mut code, &VALUES);
        assert_eq!(code, module([1, 7, 0xB, 0xA, 1]));
        for length in 0..code.len() {
            into_spirv(&mut code[..length], &VALUES);
            into_spirv(&mut vec![0; length], &VALUES);
        }
    }

    #[test]
    fn text_gets_the_values_that_it_marks() {
        let ptx = "\t// constant 1: mov.b64 %d2\n\t// constant 2: mov.b32 %r0\n";
        assert_eq!(into_ptx(ptx, &VALUES), "\tmov.b64 %d2, 0xa0000000b;\n\t// constant 2: mov.b32 %r0\n");
        let source = "#ifdef TIN_CONSTANT_1\n";
        assert_eq!(into_opencl(source, &VALUES), format!("#define TIN_CONSTANT_1 0xa0000000bUL\n{source}"));
    }
}
