//! Reading and editing a kernel's SPIR-V, as `docs/compatibility.md` describes it. Code that is not well formed is left
//! for the driver to refuse.

use std::collections::{HashMap, HashSet};

pub(super) const HEADER_WORDS: usize = 5;

const OP_SOURCE_EXTENSION: u32 = 4;
pub(super) const OP_EXECUTION_MODE: u32 = 16;
pub(super) const OP_CAPABILITY: u32 = 17;
const OP_SPEC_CONSTANT_TRUE: u32 = 48;
pub(super) const OP_SPEC_CONSTANT_FALSE: u32 = 49;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_PARAMETER: u32 = 55;
const OP_FUNCTION_END: u32 = 56;
const OP_FUNCTION_CALL: u32 = 57;
pub(super) const OP_DECORATE: u32 = 71;
const OP_LABEL: u32 = 248;
/// The control of a function that only keeps subnormal numbers.
const CONST: u32 = 8;
const NO_CONTRACTION: u32 = 42;

/// A note that the kernel needs no float modes.
pub(super) const FAST_MATH: &str = "tintype_fast_math";
/// A note that the kernel has loops, and that its first scalar is 0.
const ZERO_FIRST: &str = "tintype_zero_first";

/// The opcode and operands of each instruction in the words after a module's header.
pub(super) fn instructions(mut words: &[u32]) -> impl Iterator<Item = (u32, &[u32])> {
    std::iter::from_fn(move || {
        let head = *words.first()?;
        Some((head & 0xffff, &words.split_off(..(head >> 16).max(1) as usize)?[1..]))
    })
}

pub(super) fn push(words: &mut Vec<u32>, opcode: u32, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | opcode);
    words.extend(operands);
}

pub(super) fn has_note(module: &[u32], note: &str) -> bool {
    let text =
        |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0));
    instructions(module).any(|(opcode, operands)| opcode == OP_SOURCE_EXTENSION && text(operands) == note.as_bytes())
}

/// Each call of such a function becomes the instruction that it starts with, whose last operands are its parameters.
pub(super) fn without_subnormal_functions(module: &[u32]) -> Vec<u32> {
    let (mut kept, mut firsts, mut gone) = (Vec::new(), HashMap::new(), HashSet::new());
    let mut rest = instructions(module);
    while let Some(instruction) = rest.next() {
        let (OP_FUNCTION, &[_, function, CONST, _]) = instruction else {
            kept.push(instruction);
            continue;
        };
        for (opcode, operands) in rest.by_ref().take_while(|each| each.0 != OP_FUNCTION_END) {
            if !matches!(opcode, OP_FUNCTION_PARAMETER | OP_LABEL) {
                firsts.entry(function).or_insert((opcode, operands));
                // Among these are all its results that could be decorated.
                gone.extend(operands.get(1).filter(|_| opcode < OP_LABEL).copied());
            }
        }
    }
    let mut words = Vec::with_capacity(module.len());
    for instruction in kept {
        match instruction {
            (OP_DECORATE, [id, NO_CONTRACTION]) if gone.contains(id) => {}
            (OP_FUNCTION_CALL, [ty, result, function, arguments @ ..])
                if let Some(&(opcode, first)) = firsts.get(function)
                    && let Some(leading) = first.get(2..first.len().saturating_sub(arguments.len())) =>
            {
                push(&mut words, opcode, &[&[*ty, *result], leading, arguments].concat());
            }
            (opcode, operands) => push(&mut words, opcode, operands),
        }
    }
    words
}

/// The code of a kernel that notices whether its loops are cut short, and takes the record of that in place of its first
/// scalar. `None` if it has no loops, or is too old for that.
pub(super) fn with_record_as_buffer(code: &[u8]) -> Option<Vec<u8>> {
    let switch_on =
        |opcode, _: &mut [u32]| if opcode == OP_SPEC_CONSTANT_FALSE { OP_SPEC_CONSTANT_TRUE } else { opcode };
    has_note(words_of(code).get(HEADER_WORDS..)?, ZERO_FIRST).then(|| edited(code, switch_on))
}

/// With no function that `without_subnormal_functions` would take out.
#[cfg(any(test, feature = "_simulator"))]
pub(super) fn with_plain_functions(code: &[u8]) -> Vec<u8> {
    edited(code, |opcode, operands| {
        if let (OP_FUNCTION, [_, _, control, _]) = (opcode, operands) {
            *control &= !CONST;
        }
        opcode
    })
}

pub(super) fn words_of(code: &[u8]) -> Vec<u32> {
    code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// `edit` may change each instruction's operands, and gives its new opcode.
fn edited(code: &[u8], edit: impl Fn(u32, &mut [u32]) -> u32) -> Vec<u8> {
    let mut words = words_of(code);
    for (opcode, operands) in instructions(&words.split_off(HEADER_WORDS.min(words.len()))) {
        let mut operands = operands.to_vec();
        push(&mut words, edit(opcode, &mut operands), &operands);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
