//! The operations that move lanes about.

use iced_x86::Mnemonic::*;

use super::{Selector, class_of, legal, width};
use crate::codegen::x86::instructions::{self, by_size};
use crate::codegen::x86::machine::{Arg, Form, GENERAL, Reg, VECTOR};
use crate::ir::{ANY_LANE, ExprId, Op, Scalar, Type};

impl Selector<'_> {
    pub fn move_lanes(&mut self, op: Op, ty: Type, args: &[ExprId]) -> Reg {
        let (size, bytes) = (ty.scalar.bytes(), width(ty));
        match op {
            Op::Broadcast => return self.broadcast(ty, args[0]),
            Op::Build => return self.build(ty, args),
            Op::Concat
                if let Some(high) =
                    (bytes == ty.bytes() && bytes == 16).then(|| self.place_of(args[1], 8)).flatten() =>
            {
                let low = self.value(args[0]);
                return self.binary(Vmovhps, 16, low, Arg::Memory(high));
            }
            Op::Concat if ty.bytes() >= 32 => {
                let (low, high) = (self.value(args[0]), self.operand(args[1], ty.bytes() / 2));
                return self.concat(low, high, ty.bytes() / 2);
            }
            _ => {}
        }
        let from = self.exprs.ty(args[0]);
        let values: smallvec::SmallVec<[Reg; 3]> = args.iter().map(|&arg| self.value(arg)).collect();
        match (op, &values[..]) {
            (Op::Extract(lane) | Op::Slice(lane), &[vector]) if class_of(ty) == GENERAL => {
                self.extract(vector, from, u32::from(lane) * size)
            }
            (Op::Extract(lane) | Op::Slice(lane), &[vector]) => {
                self.slice(vector, from, u32::from(lane) * size, ty.bytes())
            }
            (Op::Concat, &[low, high]) => self.concat(low, Arg::Any(high, 16), from.bytes()),
            (Op::Shuffle(pattern), &[a, b]) => {
                let start = |lane: u16| u32::from(lane / ty.lanes) * bytes + u32::from(lane % ty.lanes) * size;
                let each = |&lane: &u16| (0..size).map(move |byte| (lane != ANY_LANE).then(|| start(lane) + byte));
                let indices: Vec<_> = self.exprs[pattern].iter().flat_map(each).collect();
                let has_zeros = self.exprs.as_constant(args[1]) == Some(0);
                (has_zeros.then(|| self.among_zeros(a, bytes, &indices)).flatten())
                    .unwrap_or_else(|| self.shuffle_some_bytes([a, b], bytes, indices))
            }
            (Op::Permute, &[values, indices]) => self.permute(ty, values, indices),
            (Op::PermuteBytes, &[values, indices]) => self.binary(Vpshufb, bytes, values, Arg::Any(indices, bytes)),
            (Op::PermutePair, &[a, b, indices]) => {
                let mnemonic = legal(instructions::permute_pair(self.features, ty.scalar));
                let args = [Arg::Reg(indices, bytes), Arg::Reg(a, bytes), Arg::Any(b, bytes)];
                self.compute(Form::InPlace(mnemonic), VECTOR, bytes, &args)
            }
            (Op::Pack, &[a, b]) => self.on_registers(op, ty, a, b),
            _ => unreachable!("{op:?} is not legal"),
        }
    }

    fn broadcast(&mut self, ty: Type, lane: ExprId) -> Reg {
        let size = ty.scalar.bytes();
        let lane = if self.exprs.op(lane) == Op::Bitcast { self.exprs[lane].args[0] } else { lane };
        let source = self.place_of(lane, size).map(Arg::Memory).unwrap_or_else(|| match self.value(lane) {
            value if value.class() == VECTOR => Arg::Reg(value, 16),
            value if self.is_avx512() => Arg::Reg(value, size.max(4)),
            value => Arg::Reg(self.in_vector(value), 16),
        });
        self.vector(by_size(ty.scalar, [Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq]), width(ty), &[source])
    }

    fn build(&mut self, ty: Type, lanes: &[ExprId]) -> Reg {
        let size = ty.scalar.bytes();
        if ty.bytes() > 16 || (ty.scalar == Scalar::F64 && ty.is_vector()) {
            let (half, (low, high)) = (ty.with_lanes(ty.lanes / 2), lanes.split_at(lanes.len() / 2));
            let [low, high] = [low, high].map(|lanes| self.build(half, lanes));
            return self.concat(low, Arg::Any(high, width(half)), half.bytes());
        }
        let first = self.value(lanes[0]);
        let mut vector = if first.class() == GENERAL { self.in_vector(first) } else { first };
        for (position, &lane) in (1..).zip(&lanes[1..]) {
            let source = self.place_of(lane, size).map_or_else(|| Arg::Reg(self.value(lane), size.max(4)), Arg::Memory);
            let (mnemonic, position) = match ty.scalar {
                Scalar::F32 => (Vinsertps, position << 4),
                scalar => (by_size(scalar, [Vpinsrb, Vpinsrw, Vpinsrd, Vpinsrq]), position),
            };
            vector = self.vector(mnemonic, 16, &[Arg::Reg(vector, 16), source, Arg::Immediate(position)]);
        }
        vector
    }

    fn extract(&mut self, vector: Reg, from: Type, offset: u32) -> Reg {
        let (part, size) = (self.slice(vector, from, offset / 16 * 16, 16), from.scalar.bytes());
        let mnemonic = by_size(from.scalar, [Vpextrb, Vpextrw, Vpextrd, Vpextrq]);
        let args = [Arg::Reg(part, 16), Arg::Immediate((offset % 16 / size).into())];
        let lane = self.compute(Form::Plain(mnemonic), GENERAL, size.max(4), &args);
        if from.scalar.is_signed() { self.wrapped(lane, from.scalar) } else { lane }
    }

    /// `bytes` bytes from `offset` on.
    fn slice(&mut self, mut vector: Reg, from: Type, offset: u32, bytes: u32) -> Reg {
        let part = bytes.max(16);
        if offset >= part {
            let mnemonic = match part {
                32 => Vextracti64x4,
                _ if self.is_avx512() => Vextracti32x4,
                _ => Vextracti128,
            };
            vector =
                self.vector(mnemonic, part, &[Arg::Reg(vector, width(from)), Arg::Immediate((offset / part).into())]);
        }
        match offset % part {
            0 => vector,
            rest => self.binary(Vpsrldq, 16, vector, Arg::Immediate(rest.into())),
        }
    }

    /// Each has `bytes` bytes.
    fn concat(&mut self, low: Reg, high: Arg, bytes: u32) -> Reg {
        let mnemonic = match bytes {
            2 => Vpunpcklwd,
            4 => Vpunpckldq,
            8 => Vpunpcklqdq,
            16 if self.is_avx512() => Vinserti32x4,
            16 => Vinserti128,
            _ => Vinserti64x4,
        };
        if bytes < 16 {
            return self.binary(mnemonic, 16, low, high);
        }
        self.vector(mnemonic, 2 * bytes, &[Arg::Reg(low, 2 * bytes), high, Arg::Immediate(1)])
    }

    fn permute(&mut self, ty: Type, values: Reg, indices: Reg) -> Reg {
        let bytes = width(ty);
        match ty.scalar.bytes() {
            4 if bytes == 16 => self.binary(Vpermilps, bytes, values, Arg::Any(indices, bytes)),
            // It reads bit 1 of each index.
            8 if bytes == 16 => {
                let doubled = self.binary(Vpaddq, bytes, indices, Arg::Any(indices, bytes));
                self.binary(Vpermilpd, bytes, values, Arg::Any(doubled, bytes))
            }
            _ => self.binary(
                legal(instructions::permute(self.features, ty.scalar)),
                bytes,
                indices,
                Arg::Any(values, bytes),
            ),
        }
    }
}
