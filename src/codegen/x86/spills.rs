//! Finds the allocator's stores that put back on the stack what was just loaded from there.
//!
//! regalloc2 treats a reload as moving the value, so it spills it again on the way round a loop. That costs a store and a
//! jump in each iteration, and makes the next reload wait for the store.
//!
//! This relies on what `allocate` tells regalloc2: every result is in a register, and only calls clobber others.

use iced_x86::Mnemonic::Vmovaps;
use regalloc2::{Allocation, Block, Edit, Function, InstOrEdit, OperandKind, Output};

use super::allocate::Flat;
use super::machine::Form;

/// Selection copies a value only to start a new live range.
fn is_move_to_itself(flat: &Flat<'_>, output: &Output, inst: regalloc2::Inst) -> bool {
    flat.form(inst) == Some(Form::Plain(Vmovaps)) && matches!(output.inst_allocs(inst), [to, from] if to == from)
}

/// For each block, its instructions and the moves that are needed.
pub fn without_redundant_spills<'a>(flat: &Flat<'_>, output: &'a Output) -> Vec<Vec<InstOrEdit<'a>>> {
    // At the end of each block: registers, with the slots that hold the same values.
    let mut copies_after: Vec<Vec<(Allocation, Allocation)>> = Vec::new();
    let steps = |block: Block| {
        let mut copies = match flat.block_preds(block) {
            [only] => copies_after.get(only.index()).cloned().unwrap_or_default(),
            _ => Vec::new(),
        };
        let is_needed = |step: &InstOrEdit<'_>| {
            match *step {
                InstOrEdit::Inst(inst) if is_move_to_itself(flat, output, inst) => return false,
                InstOrEdit::Edit(&Edit::Move { from, to }) if copies.contains(&(from, to)) => return false,
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    copies.retain(|&(register, slot)| register != to && slot != to);
                    copies.extend(from.is_stack().then_some((to, from)));
                }
                InstOrEdit::Inst(inst) if flat.form(inst) == Some(Form::Call) => copies.clear(),
                InstOrEdit::Inst(inst) => {
                    for (operand, &place) in flat.inst_operands(inst).iter().zip(output.inst_allocs(inst)) {
                        if operand.kind() == OperandKind::Def {
                            copies.retain(|&(register, _)| register != place);
                        }
                    }
                }
            }
            true
        };
        let needed = output.block_insts_and_edits(flat, block).filter(is_needed).collect();
        copies_after.push(copies);
        needed
    };
    (0..flat.num_blocks()).map(Block::new).map(steps).collect()
}
