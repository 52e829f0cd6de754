//! Describes the code to regalloc2, which assigns its registers.

use regalloc2::{Algorithm, Block, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass, RegallocOptions};
use smallvec::SmallVec;

use super::machine::{Arg, Code, Exit, Form, GENERAL, Inst, MASK, Reg, VECTOR};
use crate::ir::Features;

pub const SPILL_SLOT_BYTES: usize = 8;
/// By their numbers in instructions. The other two are the stack and frame pointers.
const CALLER_SAVED: [usize; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];
pub const CALLEE_SAVED: [usize; 5] = [3, 12, 13, 14, 15];

pub struct Allocated<'a> {
    pub flat: Flat<'a>,
    pub output: Output,
}

/// The code with its blocks and instructions numbered in the order of the layout.
pub struct Flat<'a> {
    code: &'a Code,
    features: Features,
    /// `None` stands for a block's jump or branch.
    pub insts: Vec<Option<&'a Inst>>,
    /// An instruction's are its result, and then the registers of its arguments in order.
    operands: Vec<Operand>,
    first_operands: Vec<usize>,
    first_insts: Vec<usize>,
    successors: Vec<SmallVec<[Block; 2]>>,
    predecessors: Vec<SmallVec<[Block; 2]>>,
}

pub fn allocate(code: &Code, features: Features) -> Result<Allocated<'_>, String> {
    let flat = Flat::new(code, features);
    let (mut preferred, mut others) = ([PRegSet::empty(); 3], [PRegSet::empty(); 3]);
    caller_saved(features).for_each(|reg| preferred[reg.class() as usize].add(reg));
    CALLEE_SAVED.iter().for_each(|&number| others[GENERAL as usize].add(PReg::new(number, GENERAL)));
    let machine = MachineEnv {
        preferred_regs_by_class: preferred,
        non_preferred_regs_by_class: others,
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let options =
        RegallocOptions { verbose_log: false, validate_ssa: cfg!(debug_assertions), algorithm: Algorithm::Ion };
    let output = regalloc2::run(&flat, &machine, &options).map_err(|error| error.to_string())?;
    Ok(Allocated { flat, output })
}

fn caller_saved(features: Features) -> impl Iterator<Item = PReg> {
    // `k0` cannot serve as a mask.
    let (vectors, masks) = (0..features.vector_registers(), 1..8);
    (CALLER_SAVED.into_iter().map(|number| PReg::new(number, GENERAL)))
        .chain(vectors.map(|number| PReg::new(number, VECTOR)))
        .chain(masks.map(|number| PReg::new(number, MASK)))
}

impl<'a> Flat<'a> {
    fn new(code: &'a Code, features: Features) -> Self {
        let mut numbers = vec![Block::invalid(); code.blocks.len()];
        code.layout.iter().enumerate().for_each(|(position, &label)| numbers[label] = Block::new(position));
        let mut flat = Flat {
            code,
            features,
            insts: Vec::new(),
            operands: Vec::new(),
            first_operands: vec![0],
            first_insts: vec![0],
            successors: Vec::new(),
            predecessors: vec![SmallVec::new(); code.layout.len()],
        };
        for &label in &code.layout {
            let block = &code.blocks[label];
            let targets = match &block.exit {
                Exit::Jump(to, _) => std::slice::from_ref(to),
                Exit::Branch(_, targets) => targets,
                Exit::Return => &[],
            };
            for inst in block.insts.iter().map(Some).chain((!targets.is_empty()).then_some(None)) {
                inst.into_iter().for_each(|inst| list_operands(inst, &mut flat.operands));
                flat.insts.push(inst);
                flat.first_operands.push(flat.operands.len());
            }
            flat.first_insts.push(flat.insts.len());
            flat.successors.push(targets.iter().map(|&to| numbers[to]).collect());
            targets.iter().for_each(|&to| flat.predecessors[numbers[to].index()].push(numbers[label]));
        }
        flat
    }

    pub fn form(&self, inst: regalloc2::Inst) -> Option<Form> {
        self.insts[inst.index()].map(|inst| inst.form)
    }
}

fn list_operands(inst: &Inst, operands: &mut Vec<Operand>) {
    let is_gather = matches!(inst.form, Form::Gather(_));
    operands.extend(inst.result.map(|(reg, _)| match inst.form {
        Form::InPlace(_) => Operand::reg_reuse_def(reg, 1),
        _ if is_gather => Operand::reg_def_at_start(reg),
        _ => Operand::reg_def(reg),
    }));
    for &arg in &inst.args {
        match arg {
            Arg::Reg(scratch, _) if is_gather => operands.push(Operand::reg_temp(scratch)),
            Arg::Any(reg, _) => operands.push(Operand::any_use(reg)),
            Arg::In(reg, fixed) => operands.push(Operand::reg_fixed_use(reg, fixed)),
            Arg::Out(reg, fixed) => operands.push(Operand::reg_fixed_def(reg, fixed)),
            _ => operands.extend(arg.reads().map(Operand::reg_use)),
        }
    }
}

impl regalloc2::Function for Flat<'_> {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.code.layout.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let [first, end] = [0, 1].map(|step| regalloc2::Inst::new(self.first_insts[block.index() + step]));
        InstRange::new(first, end)
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[Reg] {
        &self.code.blocks[self.code.layout[block.index()]].params
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        self.form(inst) == Some(Form::Return)
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        self.form(inst).is_none()
    }

    fn branch_blockparams(&self, block: Block, _: regalloc2::Inst, _: usize) -> &[Reg] {
        match &self.code.blocks[self.code.layout[block.index()]].exit {
            Exit::Jump(_, args) => args,
            _ => &[],
        }
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.operands[self.first_operands[inst.index()]..self.first_operands[inst.index() + 1]]
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        let Some(Inst { form: Form::Call, args, .. }) = self.insts[inst.index()] else { return PRegSet::empty() };
        let is_result = |reg: &PReg| args.iter().any(|arg| matches!(arg, Arg::Out(_, fixed) if fixed == reg));
        caller_saved(self.features).filter(|reg| !is_result(reg)).collect()
    }

    fn num_vregs(&self) -> usize {
        self.code.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == VECTOR { self.features.vector_bytes() as usize / SPILL_SLOT_BYTES } else { 1 }
    }
}
