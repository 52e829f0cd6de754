//! Makes vectors, and moves their lanes about.

use std::array::from_fn;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, ConstantData, Endianness, InstBuilder, MemFlagsData, Value, types};

use super::function::{Translator, machine_type};
use super::isa::{VECTOR_BYTES, lacks_sse41};
use super::vectors::Narrowing;
use crate::ir::{ANY_LANE, ExprId, Features, Scalar, Type, to_memory};

const BYTES: usize = VECTOR_BYTES as usize;

/// For each byte of a result, which byte of two registers it takes.
type ByteIndices = [u8; BYTES];

/// How a vector was made, where a later operation has a shorter way from there. It is kept by value
/// and not by expression, so that it reaches through a `Let`.
#[derive(Clone, Copy)]
pub enum Origin {
    /// These bits in every lane.
    Constant(u64),
    Broadcast(Value),
    UpperHalfOf(Value),
    Narrowed(Value, Narrowing),
}

/// Interleaves pieces of `unit` bytes from the two registers, starting at byte `start` of each.
fn interleaving(unit: usize, start: usize) -> ByteIndices {
    from_fn(|byte| (start + byte / (2 * unit) * unit + byte % unit + byte / unit % 2 * BYTES) as u8)
}

/// Every machine has one instruction for each of these.
fn interleavings() -> impl Iterator<Item = ByteIndices> {
    [1, 2, 4, 8].into_iter().flat_map(|unit| [interleaving(unit, 0), interleaving(unit, BYTES / 2)])
}

impl Translator<'_, '_> {
    pub fn type_of(&self, value: Value) -> clif::Type {
        self.at.func.dfg.value_type(value)
    }

    pub fn reinterpret(&mut self, value: Value, to: clif::Type) -> Value {
        if self.type_of(value) == to {
            return value;
        }
        self.at.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    pub fn bitcast(&mut self, value: Value, from: Type, to: Type) -> Value {
        match (from.is_vector(), to.is_vector()) {
            (true, false) => {
                let words = self.reinterpret(value, machine_type(to.with_lanes(2)));
                self.at.ins().extractlane(words, 0)
            }
            (false, true) => {
                let words = self.at.ins().splat(machine_type(from.with_lanes(2)), value);
                self.reinterpret(words, machine_type(to))
            }
            _ => self.reinterpret(value, machine_type(to)),
        }
    }

    /// A register that repeats `lanes`, loaded before the innermost loop.
    fn constant_vector(&mut self, scalar: Scalar, lanes: &[u64]) -> Value {
        let bytes = lanes.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(scalar.bytes() as usize));
        let constant = self.at.func.dfg.constants.insert(bytes.cycle().take(BYTES).collect());
        let ty = machine_type(scalar.lanes(2));
        let Some(preheader) = &mut self.innermost else { return self.at.ins().vconst(ty, constant) };
        let mut before = FuncCursor::new(self.at.func).at_inst(preheader.branch);
        *preheader.constants.entry((constant, ty)).or_insert_with(|| before.ins().vconst(ty, constant))
    }

    pub fn broadcast_constant(&mut self, scalar: Scalar, bits: u64) -> Value {
        let vector = self.constant_vector(scalar, &[bits]);
        self.origins.insert(vector, Origin::Constant(to_memory(scalar, bits)));
        vector
    }

    pub fn broadcast(&mut self, ty: Type, lane: ExprId) -> Value {
        if let Some(bits) = self.exprs.as_constant(lane) {
            return self.broadcast_constant(ty.scalar, bits);
        }
        let lane = self.value(lane);
        let vector = self.at.ins().splat(machine_type(ty), lane);
        self.origins.insert(vector, Origin::Broadcast(lane));
        vector
    }

    /// The bits of an integer constant, or of one in every lane.
    pub fn uniform_constant(&self, value: Value) -> Option<u64> {
        match self.origins.get(&value) {
            Some(&Origin::Constant(bits)) => Some(bits),
            _ => self.integer_constant(value).map(|bits| bits as u64),
        }
    }

    /// What each lane holds, of a vector whose lanes are equal.
    pub fn uniform_lane(&mut self, vector: Value, scalar: Scalar) -> Value {
        match self.origins.get(&vector) {
            Some(&Origin::Constant(bits)) => self.constant(scalar, bits),
            Some(&Origin::Broadcast(lane)) => lane,
            _ => self.at.ins().extractlane(vector, 0),
        }
    }

    pub fn build(&mut self, ty: Type, lanes: &[ExprId]) -> Value {
        let exprs = self.exprs;
        let known: Vec<u64> = lanes.iter().map(|&lane| exprs.as_constant(lane).unwrap_or(0)).collect();
        let mut vector = self.constant_vector(ty.scalar, &known);
        for (position, &lane) in (0u8..).zip(lanes).filter(|(_, lane)| exprs.as_constant(**lane).is_none()) {
            let lane = self.value(lane);
            vector = self.at.ins().insertlane(vector, lane, position);
        }
        vector
    }

    /// Brings the bytes from `start` on down to the low lanes.
    pub fn slice(&mut self, vector: Value, start: u32) -> Value {
        let half = VECTOR_BYTES / 2;
        let mut moved = vector;
        if start >= half {
            moved = self.shuffle_bytes(vector, vector, interleaving(BYTES / 2, BYTES / 2));
            self.origins.insert(moved, Origin::UpperHalfOf(vector));
        }
        if !start.is_multiple_of(half) {
            // A rotation within the low half would cost more; the zeros that come in are harmless.
            let words = self.reinterpret(moved, types::I64X2);
            let shifted = self.at.ins().ushr_imm_u(words, i64::from(start % half * 8));
            moved = self.reinterpret(shifted, self.type_of(vector));
        }
        moved
    }

    /// Joins two vectors of type `half`.
    pub fn concat(&mut self, low: Value, high: Value, half: Type) -> Value {
        match (self.origins.get(&low), self.origins.get(&high)) {
            (Some(&Origin::Narrowed(low, first)), Some(&Origin::Narrowed(high, second))) => {
                let how = first.and(second);
                let wide = half.with_scalar(half.scalar.with_bits(2 * half.scalar.bits()));
                if wide.bytes() == VECTOR_BYTES {
                    return self.pack(low, high, how);
                }
                let joined = self.concat(low, high, wide);
                self.narrow(joined, how)
            }
            _ => self.shuffle_bytes(low, high, interleaving(half.bytes() as usize, 0)),
        }
    }

    /// `pattern` numbers the lanes of `a` and `b`, each of type `ty`, end to end.
    pub fn shuffle(&mut self, a: Value, b: Value, ty: Type, pattern: &[u16]) -> Value {
        let (size, lanes, used) = (ty.scalar.bytes() as usize, usize::from(ty.lanes), ty.bytes() as usize);
        let known = pattern.iter().copied().find(|&lane| lane != ANY_LANE).expect("some lane is wanted");
        let pattern: Vec<u16> = pattern.iter().map(|&lane| if lane == ANY_LANE { known } else { lane }).collect();
        let indices: ByteIndices = from_fn(|byte| {
            let lane = usize::from(pattern[byte / size % lanes]);
            (lane / lanes * BYTES + lane % lanes * size + byte % size) as u8
        });
        if let Some(indices) = interleavings().find(|interleaving| interleaving[..used] == indices[..used]) {
            return self.shuffle_bytes(a, b, indices);
        }
        let source = |lane: u16| if lane < ty.lanes { a } else { b };
        if lacks_sse41(self.features) {
            // Cranelift would call a library function for a general shuffle.
            return (0u8..).zip(&pattern).fold(a, |vector, (position, &lane)| {
                let lane = self.at.ins().extractlane(source(lane), (lane % ty.lanes) as u8);
                self.at.ins().insertlane(vector, lane, position)
            });
        }
        let only = source(pattern[0]);
        if pattern.iter().all(|&lane| source(lane) == only) {
            return self.shuffle_bytes(only, only, indices.map(|index| index % BYTES as u8));
        }
        self.shuffle_bytes(a, b, indices)
    }

    /// The lower (0) or upper (1) half of every lane of `a`, then of `b`. On SSE2 the lanes have 64 bits.
    pub fn halves(&mut self, a: Value, b: Value, which: usize) -> Value {
        let half = self.type_of(a).lane_type().half_width().expect("the lanes are wider than a byte");
        let size = half.bytes() as usize;
        let shuffled = self.shuffle_bytes(a, b, from_fn(|byte| ((byte / size * 2 + which) * size + byte % size) as u8));
        self.reinterpret(shuffled, half.by((BYTES / size) as u32).expect("lanes divide a register"))
    }

    fn shuffle_bytes(&mut self, a: Value, b: Value, indices: ByteIndices) -> Value {
        let first = self.reinterpret(a, types::I8X16);
        let second = if a == b { first } else { self.reinterpret(b, types::I8X16) };
        let indices = self.at.func.dfg.immediates.push(ConstantData::from(&indices[..]));
        let shuffled = self.at.ins().shuffle(first, second, indices);
        self.reinterpret(shuffled, self.type_of(a))
    }

    pub fn permute(&mut self, values: Value, mut indices: Value, ty: Type) -> Value {
        // Lane number `n` becomes the byte numbers `n * size + 0`, `n * size + 1` and so on.
        let (scalar, size) = (ty.scalar.signed(), u64::from(ty.scalar.bytes()));
        if size > 1 {
            let spread = self.broadcast_constant(scalar, 0x0101_0101 * size);
            let steps = self.broadcast_constant(scalar, 0x0302_0100);
            let firsts = self.at.ins().imul(indices, spread);
            indices = self.at.ins().iadd(firsts, steps);
        }
        let (bytes, indices) = (self.reinterpret(values, types::I8X16), self.reinterpret(indices, types::I8X16));
        let shuffled = match self.features.contains(Features::NEON) {
            true => self.at.ins().swizzle(bytes, indices),
            false => self.at.ins().x86_pshufb(bytes, indices),
        };
        self.reinterpret(shuffled, machine_type(ty))
    }
}
