//! Buffers and arrays.
//!
//! A buffer has the layout that it has on the host, so its 8 and 16-bit elements share words, which are written
//! atomically. A kernel's own arrays give each element a word, and need none of that.

use super::Writer;
use super::operations::{convert, reinterpret, type_name};
use crate::codegen::shader::identifier;
use crate::codegen::shader::interface::Word;
use crate::ir::{
    ExprId, Exprs, Kernel, MAX_ACCESS_BYTES, Memory, Op, Scalar, Stmt, StoreMode, VarId, updated_atomically, visit,
};

#[derive(Clone, Copy)]
pub struct Array {
    element: Scalar,
    /// `None` for a buffer.
    count: Option<i64>,
    /// Whether it is one thread's own.
    is_private: bool,
    is_atomic: bool,
}

impl Array {
    fn is_packed(self) -> bool {
        self.count.is_none() && self.element.bits() < 32
    }

    /// What one entry of the WGSL array holds.
    fn held(self) -> Scalar {
        if self.is_packed() || (self.is_atomic && self.element == Scalar::F32) { Scalar::U32 } else { self.element }
    }

    fn entry_type(self) -> String {
        if self.is_atomic { format!("atomic<{}>", type_name(self.held())) } else { type_name(self.held()).into() }
    }
}

/// An element.
struct Place {
    array: Array,
    entry: String,
    /// In a packed word, the number of the element's lowest bit.
    shift: Option<String>,
}

/// The size of each workgroup variable, in the order of their declarations.
pub fn workgroup_bytes(exprs: &Exprs, kernel: &Kernel) -> Vec<u64> {
    let mut sizes = Vec::new();
    visit(&kernel.body, &mut |stmt| {
        if let Stmt::Allocate { element, count, memory: Memory::Shared, .. } = *stmt {
            sizes.push(length(exprs, count) as u64 * u64::from(element.bytes().max(4)));
        }
    });
    sizes
}

/// WGSL has no empty array.
fn length(exprs: &Exprs, count: ExprId) -> i64 {
    exprs.as_idx(count).expect("the count is a constant").max(1)
}

impl Writer<'_> {
    pub fn declare_arrays(&mut self, kernel: &Kernel) {
        let atomic = updated_atomically(self.exprs, &kernel.body);
        for (number, (place, buffer)) in (1..).zip(self.interface.buffers.clone()) {
            let is_atomic = atomic.contains_key(&buffer.var) || (buffer.written && buffer.element.bits() < 32);
            let array = Array { element: buffer.element, count: None, is_private: false, is_atomic };
            let (name, ty) = (identifier(self.exprs, buffer.var), array.entry_type());
            let access = if buffer.written { "read_write" } else { "read" };
            self.globals += &format!("@group(0) @binding({number}) var<storage, {access}> {name}: array<{ty}>;\n");
            self.line(format!("let {name}_offset = {};", self.word(Word::Offset(place))));
            self.arrays.insert(buffer.var, array);
        }
        // All go at the top, because WGSL fills an array with zeros wherever it is declared.
        visit(&kernel.body, &mut |stmt| {
            let &Stmt::Allocate { buffer, element, count, memory } = stmt else { return };
            let count = length(self.exprs, count);
            let is_private = memory != Memory::Shared;
            let array = Array { element, count: Some(count), is_private, is_atomic: atomic.contains_key(&buffer) };
            let declaration = format!("{}: array<{}, {count}>;", identifier(self.exprs, buffer), array.entry_type());
            if memory == Memory::Shared {
                self.globals += &format!("var<workgroup> {declaration}\n");
            } else {
                self.line(format!("var {declaration}"));
            }
            self.arrays.insert(buffer, array);
        });
    }

    fn place(&mut self, buffer: VarId, index: ExprId) -> Place {
        let (array, name) = (self.arrays[&buffer], identifier(self.exprs, buffer));
        let at = match (array.count, self.exprs.as_idx(index)) {
            // WGSL refuses a constant index that is out of range, even where it is never reached.
            (Some(count), Some(index)) => format!("{}u", index.clamp(0, count - 1)),
            _ => convert(&self.value(index), self.exprs.scalar(index), Scalar::U32),
        };
        let at = match array.count {
            None => format!("{name}_offset + {at}"),
            // To keep it in registers, NVIDIA's compiler takes the index apart, as if no step of it could wrap.
            Some(count) if array.is_private && self.exprs.as_idx(index).is_none() => {
                format!("min({at}, {}u)", count - 1)
            }
            Some(_) => at,
        };
        if !array.is_packed() {
            return Place { array, entry: format!("{name}[{at}]"), shift: None };
        }
        let (at, bits) = (self.bind(at), array.element.bits());
        let shift = Some(format!("(({at} & {}u) * {bits}u)", 32 / bits - 1));
        Place { array, entry: format!("{name}[{at} >> {}u]", (32 / bits).ilog2()), shift }
    }

    pub fn load(&mut self, buffer: VarId, index: ExprId, ty: Scalar) -> String {
        let Place { array, entry, shift } = self.place(buffer, index);
        let held = if array.is_atomic { format!("atomicLoad(&{entry})") } else { entry };
        match shift {
            Some(shift) => convert(&format!("({held} >> {shift})"), Scalar::U32, ty),
            None => reinterpret(&held, array.held(), ty),
        }
    }

    pub fn store(&mut self, buffer: VarId, index: ExprId, value: ExprId) {
        let (ty, value) = (self.exprs.scalar(value), self.value(value));
        let Place { array, entry, shift } = self.place(buffer, index);
        let Some(shift) = shift else {
            let held = reinterpret(&value, ty, array.held());
            let store =
                if array.is_atomic { format!("atomicStore(&{entry}, {held});") } else { format!("{entry} = {held};") };
            return self.line(store);
        };
        // Only the bits that end up clear are cleared, so threads that store the same value do not disturb it.
        let bits = self.bind(format!("{} << {shift}", convert(&value, ty, ty.unsigned())));
        self.line(format!("atomicAnd(&{entry}, {bits} | ~({}u << {shift}));", ty.unsigned().limits().1));
        self.line(format!("atomicOr(&{entry}, {bits});"));
    }

    pub fn misalignment(&mut self, buffer: VarId) -> String {
        let last = MAX_ACCESS_BYTES / self.arrays[&buffer].element.bytes() - 1;
        format!("i32({}_offset & {last}u)", identifier(self.exprs, buffer))
    }

    pub fn update_atomically(&mut self, buffer: VarId, index: ExprId, mode: StoreMode, value: ExprId) {
        let (ty, value) = (self.exprs.scalar(value), self.value(value));
        let Place { array, entry, .. } = self.place(buffer, index);
        let value = reinterpret(&value, ty, array.held());
        let function = match mode {
            StoreMode::Swap { expected, found } => {
                let expected = reinterpret(&self.value(expected), ty, array.held());
                let old = self.swap(&entry, expected, value);
                return self.define(found, reinterpret(&old, array.held(), ty));
            }
            StoreMode::Claim(var) => return self.define(var, format!("atomicAdd(&{entry}, {value})")),
            StoreMode::Atomic(Op::Add) => "atomicAdd",
            StoreMode::Atomic(Op::Min) => "atomicMin",
            StoreMode::Atomic(Op::Max) => "atomicMax",
            StoreMode::Atomic(Op::And) => "atomicAnd",
            StoreMode::Atomic(Op::Or) => "atomicOr",
            StoreMode::Atomic(Op::Xor) => "atomicXor",
            _ => unreachable!("{mode:?} is not legal"),
        };
        self.line(format!("{function}(&{entry}, {value});"));
    }

    /// Gives what it found. WGSL's swap may fail though it finds what it expects.
    fn swap(&mut self, entry: &str, expected: String, value: String) -> String {
        let (expected, value, found) = (self.bind(expected), self.bind(value), self.new_name());
        self.line(format!("var {found} = {expected};"));
        self.line("loop {");
        self.line(format!("    let attempt = atomicCompareExchangeWeak(&{entry}, {expected}, {value});"));
        self.line(format!("    {found} = attempt.old_value;"));
        self.line(format!("    if attempt.exchanged || {found} != {expected} {{ break; }}"));
        self.line("}");
        found
    }
}
