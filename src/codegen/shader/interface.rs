//! What a kernel and its launch agree on.
//!
//! Binding 0 is a uniform block of 32-bit words, in the order of `Interface::words`. Bindings from 1 on are the
//! buffers. A kernel whose loops may be too long for a driver has one more, a word that it sets if they were cut short.

use super::spelled;
use crate::ir::{Exprs, Kernel, KernelBuffer, free_vars};

#[derive(Default)]
pub struct Interface {
    pub entry: String,
    /// With each one's place among the kernel's arguments.
    pub buffers: Vec<(usize, KernelBuffer)>,
    pub words: Vec<Word>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    /// Always 0, which a shader's compiler cannot know.
    Zero,
    /// Added to the block's place along this axis, so that a large grid can be launched in parts.
    FirstBlock(usize),
    /// Where index 0 is, in elements, for the buffer at this place among the arguments.
    Offset(usize),
    /// The low half of the scalar with this number. The high half follows, if it has one.
    Low(usize),
    High(usize),
}

impl Interface {
    pub fn new(exprs: &Exprs, index: usize, kernel: &Kernel) -> Interface {
        // A layout that is derived from the shader has no place for a buffer that it does not use.
        let used = free_vars(exprs, &kernel.body);
        let mut buffers: Vec<_> = kernel.buffers.iter().copied().enumerate().collect();
        buffers.retain(|(_, buffer)| used.contains(&buffer.var));

        let mut words = vec![Word::Zero, Word::FirstBlock(0), Word::FirstBlock(1), Word::FirstBlock(2)];
        words.extend(buffers.iter().map(|&(place, _)| Word::Offset(place)));
        for (number, &var) in kernel.scalars.iter().enumerate().filter(|(_, var)| used.contains(var)) {
            words.push(Word::Low(number));
            words.extend((exprs[var].ty.scalar.bits() == 64).then_some(Word::High(number)));
        }
        words.resize(words.len().next_multiple_of(4), Word::Zero);
        // naga would rename an entry that ends in a digit.
        Interface { entry: format!("k{index}_{}_main", spelled(&kernel.name)), buffers, words }
    }
}
