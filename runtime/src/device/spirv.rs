//! Reading and editing a kernel's SPIR-V, as `docs/compatibility.md` describes it. Code that is not well formed is left
//! for the driver to refuse.

use std::collections::{HashMap, HashSet};

pub(super) const HEADER_WORDS: usize = 5;

const OP_SOURCE_EXTENSION: u32 = 4;
pub(super) const OP_EXECUTION_MODE: u32 = 16;
pub(super) const OP_CAPABILITY: u32 = 17;
const OP_TYPE_INT: u32 = 21;
const OP_TYPE_POINTER: u32 = 32;
const OP_SPEC_CONSTANT_TRUE: u32 = 48;
pub(super) const OP_SPEC_CONSTANT_FALSE: u32 = 49;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_PARAMETER: u32 = 55;
const OP_FUNCTION_END: u32 = 56;
const OP_FUNCTION_CALL: u32 = 57;
const OP_ACCESS_CHAIN: u32 = 65;
pub(super) const OP_DECORATE: u32 = 71;
const OP_ATOMIC_EXCHANGE: u32 = 229;
const OP_ATOMIC_XOR: u32 = 242;
const OP_LABEL: u32 = 248;
/// The control of a function that only keeps subnormal numbers.
const CONST: u32 = 8;
const NO_CONTRACTION: u32 = 42;
const WORKGROUP: u32 = 4;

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

/// For each atomic update of 64 bits, whether it is in shared memory.
pub(super) fn wide_atomics(module: &[u32]) -> Vec<bool> {
    // Integer types of that width, and pointers to shared memory with their types.
    let (mut wide, mut shared, mut found) = (HashSet::new(), HashSet::new(), Vec::new());
    for instruction in instructions(module) {
        match instruction {
            (OP_TYPE_INT, &[id, 64, _]) => _ = wide.insert(id),
            (OP_TYPE_POINTER, &[id, WORKGROUP, _]) => _ = shared.insert(id),
            (OP_ACCESS_CHAIN, &[ty, id, ..]) if shared.contains(&ty) => _ = shared.insert(id),
            (OP_ATOMIC_EXCHANGE..=OP_ATOMIC_XOR, &[ty, _, pointer, ..]) if wide.contains(&ty) => {
                found.push(shared.contains(&pointer));
            }
            _ => {}
        }
    }
    found
}

/// Each call of such a function becomes the instruction that it starts with, whose last operands are its parameters,
/// if `is_safe` holds for that opcode.
pub(super) fn without_subnormal_functions(module: &[u32], is_safe: impl Fn(u32) -> bool) -> Vec<u32> {
    let (mut kept, mut firsts, mut gone) = (Vec::new(), HashMap::new(), HashSet::new());
    let mut rest = instructions(module);
    while let Some(instruction) = rest.next() {
        let (OP_FUNCTION, &[_, function, CONST, _]) = instruction else {
            kept.push(instruction);
            continue;
        };
        let body = Vec::from_iter(rest.by_ref().take_while(|each| each.0 != OP_FUNCTION_END));
        match body.iter().find(|each| !matches!(each.0, OP_FUNCTION_PARAMETER | OP_LABEL)) {
            Some(&first) if is_safe(first.0) => {
                firsts.insert(function, first);
                // Among these are all its results that could be decorated.
                gone.extend(body.iter().filter(|each| each.0 < OP_LABEL).filter_map(|each| each.1.get(1).copied()));
            }
            _ => kept.extend([instruction].into_iter().chain(body).chain([(OP_FUNCTION_END, &[][..])])),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_functions_that_the_device_does_not_need_are_taken_out() {
        let (add, less) = (129, 184);
        let assemble = |instructions: &[(u32, &[u32])]| {
            let mut words = Vec::new();
            instructions.iter().for_each(|(opcode, operands)| push(&mut words, *opcode, operands));
            words
        };
        let function = |id: u32, opcode: u32| {
            let (head, parameter, first) = ([1, id, CONST, 2], [1, id + 1], [1, id + 3, id + 1, id + 1]);
            let label = (OP_LABEL, &[id + 2][..]);
            assemble(&[
                (OP_FUNCTION, &head),
                (OP_FUNCTION_PARAMETER, &parameter),
                label,
                (opcode, &first),
                (OP_FUNCTION_END, &[]),
            ])
        };
        let (inner, second) = ((OP_DECORATE, &[13, NO_CONTRACTION][..]), (OP_FUNCTION_CALL, &[1, 8, 20, 7, 6][..]));
        let module =
            [assemble(&[inner, (OP_FUNCTION_CALL, &[1, 7, 10, 5, 6]), second]), function(10, add), function(20, less)];
        let expected = [assemble(&[(add, &[1, 7, 5, 6]), second]), function(20, less)];
        assert_eq!(without_subnormal_functions(&module.concat(), |opcode| opcode == add), expected.concat());
        assert_eq!(without_subnormal_functions(&module.concat(), |_| false), module.concat());
    }
}
