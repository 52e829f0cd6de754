//! Where each buffer lives, and loads and stores of its elements.

use smallvec::smallvec;

use super::values::{Class, Lanes, Value, stored_type};
use super::{Writer, emit};
use crate::ir::{ExprId, MAX_ACCESS_BYTES, Memory, Op, Scalar, Stmt, VarId, visit};

/// A constant below this is added to the address and not to the index. Where that is an `i32`, the runtime keeps
/// a buffer this much shorter than 2^31 elements, so the rest of the index fits too.
const MAX_DISPLACEMENT: u64 = 1 << 16;

/// Memory that loads and stores can name, with the address of its first element.
#[derive(Clone, Copy)]
pub enum Place {
    Global { base: Value, element: Scalar, written: bool },
    Shared(Value),
    Local(Value),
    Register(Value),
}

pub struct Element {
    pub place: Place,
    pub scalar: Scalar,
    /// In brackets. Empty for a register.
    pub address: String,
}

impl Place {
    pub fn space(self) -> &'static str {
        match self {
            Place::Global { .. } => "global",
            Place::Shared(_) => "shared",
            Place::Local(_) => "local",
            Place::Register(_) => "reg",
        }
    }
}

impl Writer<'_> {
    /// Shared buffers are cut from the launch's dynamic memory, because static memory stops at 48 KiB.
    pub fn declare_allocations(&mut self, body: &[Stmt]) {
        let mut allocations = Vec::new();
        visit(body, &mut |stmt| {
            let &Stmt::Allocate { buffer, element, count, memory } = stmt else { return };
            let count = self.exprs.as_idx(count).expect("the count is a constant");
            allocations.push((buffer, element, count.max(0) * i64::from(element.bytes()), memory));
        });
        let mut shared_bytes = 0;
        for (number, (buffer, element, bytes, memory)) in allocations.into_iter().enumerate() {
            let place = match memory {
                Memory::Variable => Place::Register(self.register(element)),
                Memory::Shared => {
                    let base = self.register(Scalar::U32);
                    emit!(self, "mov.u32 {base}, shared_memory");
                    emit!(self, "add.u32 {base}, {base}, {shared_bytes}");
                    shared_bytes += bytes;
                    Place::Shared(base)
                }
                _ => {
                    let base = self.register(Scalar::U64);
                    emit!(self, ".local .align 8 .b8 local_{number}[{}]", bytes.max(1));
                    emit!(self, "mov.u64 {base}, local_{number}");
                    Place::Local(base)
                }
            };
            self.places.insert(buffer, place);
        }
    }

    pub fn element(&mut self, buffer: VarId, index: ExprId, scalar: Scalar) -> Element {
        let place = self.places[&buffer];
        let (opcode, width, base) = match place {
            Place::Global { base, .. } if self.exprs.scalar(index) == Scalar::Idx => ("mad.lo.s64", Scalar::U64, base),
            Place::Register(_) => return Element { place, scalar, address: String::new() },
            Place::Shared(base) => ("mad.lo.s32", Scalar::U32, base),
            Place::Global { base, .. } | Place::Local(base) => ("mad.wide.s32", Scalar::U64, base),
        };
        // Neighbours in a stencil then share one address. The sum of shared addresses wraps, so the driver does this.
        let (index, displacement) = if width == Scalar::U64 { self.without_constant(index) } else { (index, 0) };
        let (value, is_wide) = (self.value(index), opcode == "mad.lo.s64");
        let index = if is_wide { value } else { self.cast(value, self.exprs.scalar(index), Scalar::I32) };
        // A swap may span several elements.
        let size = if let Place::Global { element, .. } = place { element.bytes() } else { scalar.bytes() };
        let address = self.compute(opcode, width, &[index, Value::word(size), base]);
        Element { place, scalar, address: format!("[{address}+{}]", displacement * i64::from(size)) }
    }

    fn without_constant(&self, index: ExprId) -> (ExprId, i64) {
        let small = |id| self.exprs.as_idx(id).filter(|constant| constant.unsigned_abs() < MAX_DISPLACEMENT);
        match (self.exprs.op(index), &self.exprs[index].args[..]) {
            (Op::Add, &[rest, last]) if let Some(constant) = small(last) => (rest, constant),
            (Op::Sub, &[rest, last]) if let Some(constant) = small(last) => (rest, -constant),
            _ => (index, 0),
        }
    }

    /// A scalar is a vector of one lane.
    pub fn load(&mut self, &Element { place, scalar, ref address }: &Element, lanes: u16) -> Lanes {
        let cache = match place {
            Place::Register(register) => return smallvec![self.copy(register, scalar)],
            // No other argument shares an element with an output, so the read-only cache cannot be stale.
            Place::Global { written: false, .. } => ".nc",
            _ => "",
        };
        let values: Lanes = (0..lanes).map(|_| self.register(scalar)).collect();
        let (ty, operand) = typed_operand(scalar, &values);
        emit!(self, "ld.{}{cache}.{ty} {operand}, {address}", place.space());
        values
    }

    pub fn misalignment(&mut self, buffer: VarId) -> Value {
        let Place::Global { base, element, .. } = self.places[&buffer] else { unreachable!("others are aligned") };
        let low = self.compute("cvt.u32.u64", Scalar::U32, &[base]);
        let bytes = self.compute("and.b32", Scalar::U32, &[low, Value::word(MAX_ACCESS_BYTES - 1)]);
        self.compute("shr.u32", Scalar::I32, &[bytes, Value::word(element.bytes().ilog2())])
    }

    pub fn store(&mut self, &Element { place, scalar, ref address }: &Element, values: &[Value]) {
        let (ty, operand) = typed_operand(scalar, values);
        match place {
            Place::Register(register) => emit!(self, "mov.{} {register}, {operand}", Class::of(scalar)),
            _ => emit!(self, "st.{}.{ty} {address}, {operand}", place.space()),
        }
    }
}

fn typed_operand(scalar: Scalar, values: &[Value]) -> (String, String) {
    let (ty, names) = (stored_type(scalar), values.iter().map(Value::to_string).collect::<Vec<_>>().join(", "));
    if values.len() == 1 { (ty, names) } else { (format!("v{}.{ty}", values.len()), format!("{{{names}}}")) }
}
