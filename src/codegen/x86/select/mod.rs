//! Chooses instructions, in one walk over the statements. Operands are computed just before their user, and
//! statements stay in order, so a tile of sums needs few registers besides its own.
//!
//! An integer is kept in all 64 bits of its register, extended by its sign or by zeros. A vector that is narrower
//! than 16 bytes, or a float, lies in the low lanes, and the other lanes hold anything.

mod address;
mod builder;
mod calls;
mod constants;
mod integers;
mod lanes;
mod masks;
mod memory;
mod numbers;
mod shuffles;
mod statements;
mod vectors;

use iced_x86::Mnemonic;
use indexmap::{IndexMap, IndexSet};
use regalloc2::RegClass;

use super::machine::{Code, Form, GENERAL, Inst, Label, MASK, Reg, Symbol, VECTOR};
use crate::codegen::address::Sum;
use crate::ir::{ExprId, Exprs, Features, Function, Map, Node, Op, Set, Type, VarId, recurse, variable_types};

/// With spills and displacements, offsets from the stack pointer then still fit 32 bits.
const MAX_LOCAL_BYTES: u64 = 1 << 29;

struct Selector<'a> {
    exprs: &'a Exprs,
    features: Features,
    code: Code,
    current: Label,
    /// Runs `finally` and returns its parameter.
    exit: Label,
    /// For each open loop, the block after it and the variables that are its parameters.
    loop_exits: Vec<(Label, IndexSet<VarId>)>,
    vars: Map<VarId, Reg>,
    /// The offset of each buffer on the stack. Blocks that follow each other use the same bytes.
    locals: Map<VarId, i32>,
    local_bytes_in_use: u64,
    /// What each `Memory::Variable` in scope now holds, oldest first.
    variables: IndexMap<VarId, Reg>,
    variable_types: Map<VarId, Type>,
    /// How registers were added up, for addresses to take apart.
    sums: Map<Reg, Sum<Reg>>,
    /// The results of the pure instructions that have certainly run, oldest first.
    computed: IndexMap<Inst, Reg, rustc_hash::FxBuildHasher>,
    innermost: Option<Innermost>,
    pooled: Map<Vec<u8>, i32>,
}

/// A loop with no loop inside. Invariants that only arise in selection go before it.
struct Innermost {
    preheader: Label,
    /// Registers are numbered in order, so those before the counter are invariant.
    counter: Reg,
    hoisted: Map<Inst, Reg>,
    hoisted_results: Set<Reg>,
    /// The addresses of the rows that it touches.
    bases: Set<Reg>,
}

pub fn select(exprs: &Exprs, function: &Function, features: Features) -> Result<Code, String> {
    let mut selector = Selector {
        exprs,
        features,
        code: Code::default(),
        current: 0,
        exit: 0,
        loop_exits: Vec::new(),
        vars: Map::default(),
        locals: Map::default(),
        local_bytes_in_use: 0,
        variables: IndexMap::new(),
        variable_types: variable_types(exprs, &function.body),
        sums: Map::default(),
        computed: IndexMap::default(),
        innermost: None,
        pooled: Map::default(),
    };
    selector.function(function);
    match selector.code.local_bytes {
        ..=MAX_LOCAL_BYTES => Ok(selector.code),
        bytes => Err(format!("it needs {bytes} bytes of stack")),
    }
}

fn class_of(ty: Type) -> RegClass {
    if ty.is_vector() || ty.scalar.is_float() { VECTOR } else { GENERAL }
}

#[track_caller]
fn legal(instruction: Option<Mnemonic>) -> Mnemonic {
    instruction.expect("legalisation leaves only what the CPU has")
}

/// The bytes of the narrowest vector register that holds `ty`.
fn width(ty: Type) -> u32 {
    ty.bytes().max(16)
}

impl Selector<'_> {
    fn is_avx512(&self) -> bool {
        self.features.contains(Features::AVX512)
    }

    /// In a register of its type's class.
    fn value(&mut self, id: ExprId) -> Reg {
        let value = self.value_or_mask(id);
        if value.class() == MASK { self.mask_to_vector(value, self.exprs.ty(id)) } else { value }
    }

    fn value_or_mask(&mut self, id: ExprId) -> Reg {
        let exprs = self.exprs;
        let &Node { op, ty, ref args } = &exprs[id];
        match op {
            Op::Var(var) => self.vars.get(&var).copied().unwrap_or_else(|| self.local_address(var)),
            Op::Const(bits) if class_of(ty) == GENERAL => self.integer_constant(bits as i64),
            Op::FunctionAddress(function) => self.address_of(Symbol::Function(function)),
            Op::DataAddress(data) => self.address_of(Symbol::Data(data)),
            _ if let Some(bytes) = self.constant_bytes(id) => self.constant_register(&bytes),
            _ => recurse(|| match op {
                _ if op.reads_memory() => self.read(op, ty, args),
                Op::Address { element, .. } => {
                    let place = self.element(args[0], args[1], element, 0);
                    self.lea(place)
                }
                Op::AnyLane { .. } => {
                    let condition = self.condition(id);
                    self.flag(condition)
                }
                Op::Bitcast => self.bitcast(ty, args[0]),
                _ if self.is_mask(id) => self.mask_operation(op, ty, args),
                _ if !op.is_lanewise() => self.move_lanes(op, ty, args),
                Op::Cast | Op::Convert => self.cast(ty, args[0]),
                _ if class_of(ty) == GENERAL => self.integer_operation(id),
                _ => self.vector_operation(op, ty, args),
            }),
        }
    }

    fn address_of(&mut self, symbol: Symbol) -> Reg {
        self.code.symbols.push(symbol);
        self.fresh(Form::Address(self.code.symbols.len() - 1), GENERAL, 8, &[])
    }
}
