//! Cuts vectors into pieces of the target's width, and replaces the operations that it lacks.
//!
//! A schedule chooses a number of lanes, whatever the types and the machine, while a back end takes only what fits a
//! register. So each vector expression becomes a list of pieces, and a cast between widths changes how many there are.
//! An operation that the back end declines is rewritten with others (`substitutes`), or else done lane by lane. Gathers
//! are in `loads`. A shuffle or a permute already fits a register.
//!
//! ```text
//! out[x; 16] = u16(in[x; 16]) + 1        out[x; 8] = u16(in[x; 8]) + 1
//!                                        out[x + 8; 8] = u16(in[x + 8; 8]) + 1
//! ```
//!
//! Pieces are interned and not simplified, which would merge the steps of a cast again.

use super::fixed_point::saturated;
use super::masks::any_lane;
use super::substitutes::substitute;
use crate::ir::{
    Args, Block, Capabilities, ExprId, Exprs, Features, Map, Memory, Op, Scalar, Stmt, StoreMode, Type, VarId, recurse,
    replace_stmts,
};
use crate::lower::shuffles::{interleave, pack};

pub fn split(exprs: &mut Exprs, block: &mut Block, capabilities: &Capabilities) {
    let mut splitter = Splitter { exprs, capabilities, pieces: Map::default(), variables: Map::default() };
    replace_stmts(block, &mut |mut stmt, out| match stmt {
        Stmt::Store { buffer, index, value, mode } => splitter.store(buffer, index, value, mode, out),
        Stmt::Allocate { buffer, element, count, memory: Memory::Variable } => {
            splitter.variable(buffer, element, count, out)
        }
        _ => {
            stmt.exprs_mut().into_iter().for_each(|id| *id = splitter.scalar(*id));
            out.push(stmt);
        }
    });
}

pub struct Splitter<'a> {
    pub exprs: &'a mut Exprs,
    pub capabilities: &'a Capabilities,
    pieces: Map<(ExprId, u16, u16), ExprId>,
    /// What each `Memory::Variable` was cut into.
    variables: Map<VarId, Vec<VarId>>,
}

impl Splitter<'_> {
    fn native_lanes(&self, ty: Type) -> u16 {
        self.capabilities.piece_of(ty).lanes
    }

    fn variable(&mut self, buffer: VarId, element: Scalar, count: ExprId, out: &mut Block) {
        let ty = element.lanes(self.exprs.as_idx(count).expect("a variable has a constant size") as u16);
        let lanes = self.native_lanes(ty);
        let parts: Vec<VarId> = (0..ty.lanes / lanes).map(|_| self.exprs.new_var_like(buffer)).collect();
        let count = self.exprs.idx(lanes.into());
        out.extend(parts.iter().map(|&buffer| Stmt::Allocate { buffer, element, count, memory: Memory::Variable }));
        self.variables.insert(buffer, parts);
    }

    fn store(&mut self, buffer: VarId, index: ExprId, value: ExprId, mode: StoreMode, out: &mut Block) {
        let (mut index, ty) = (self.scalar(index), self.exprs.ty(value));
        let lanes = self.native_lanes(ty);
        let mut pieces: Vec<ExprId> =
            (0..ty.lanes).step_by(lanes.into()).map(|start| self.piece(value, start, lanes)).collect();
        // A statement reads all that it needs before it writes.
        if pieces.len() > 1 && self.exprs.uses(value, buffer) {
            pieces.iter_mut().for_each(|piece| *piece = self.bound(*piece, out));
        }
        if pieces.len() > 1 && self.exprs.uses(index, buffer) {
            index = self.bound(index, out);
        }
        for (number, value) in pieces.into_iter().enumerate() {
            let mode = match mode {
                StoreMode::First(count) => StoreMode::First(self.count_in_piece(count, number as u16 * lanes, lanes)),
                _ => mode,
            };
            let (buffer, index) = match self.variables.get(&buffer) {
                Some(parts) => (parts[number], index),
                None => (buffer, self.exprs.add(index, number as i64 * i64::from(lanes))),
            };
            out.push(Stmt::Store { buffer, index, value, mode });
        }
    }

    /// How many of the first `count` lanes lie in a piece.
    fn count_in_piece(&mut self, count: ExprId, start: u16, lanes: u16) -> ExprId {
        let count = self.scalar(count);
        let rest = self.exprs.sub(count, i64::from(start));
        self.exprs.clamp(rest, 0, i64::from(lanes))
    }

    fn bound(&mut self, value: ExprId, out: &mut Block) -> ExprId {
        let var = self.exprs.new_var_in("", self.exprs.ty(value), self.exprs.range(value));
        out.push(Stmt::Let { var, value });
        self.exprs.var(var)
    }

    pub fn scalar(&mut self, id: ExprId) -> ExprId {
        self.piece(id, 0, 1)
    }

    /// `lanes` lanes of `id` from `start` on, which is a multiple of their number.
    pub fn piece(&mut self, id: ExprId, start: u16, lanes: u16) -> ExprId {
        if let Some(&done) = self.pieces.get(&(id, start, lanes)) {
            return done;
        }
        let piece = recurse(|| self.make_piece(id, start, lanes));
        self.pieces.insert((id, start, lanes), piece);
        piece
    }

    fn make_piece(&mut self, id: ExprId, start: u16, lanes: u16) -> ExprId {
        let (op, whole, args) = (self.exprs.op(id), self.exprs.ty(id), self.exprs.args(id));
        let (ty, native) = (whole.with_lanes(lanes), self.native_lanes(whole));
        let half = whole.lanes / 2;
        match op {
            Op::Extract(offset) | Op::Slice(offset) => return self.piece(args[0], offset + start, lanes),
            Op::Concat if lanes <= half => return self.piece(args[usize::from(start / half)], start % half, lanes),
            Op::Load if let Some(parts) = self.exprs.as_var(args[0]).and_then(|var| self.variables.get(&var)) => {
                let part = self.exprs.load(whole.with_lanes(native), parts[usize::from(start / native)], args[1]);
                return self.exprs.slice(part, start % native, lanes);
            }
            Op::AnyLane { is_rare } => return self.any_lane(args[0], is_rare),
            _ => {}
        }
        if !whole.is_vector() {
            // Only a `Bitcast` has a vector here.
            let args: Args = args.iter().map(|&arg| self.piece(arg, 0, self.exprs.ty(arg).lanes)).collect();
            return self.exprs.intern(op, ty, &args);
        }
        // Arithmetic is done once at full width, however narrow the pieces that its users want.
        let moves_lanes = matches!(op, Op::Shuffle(_) | Op::Permute | Op::PermutePair | Op::PermuteBytes);
        let is_one_instruction = op.is_lanewise() || moves_lanes || matches!(op, Op::GatherWords | Op::LoadFirst);
        if lanes < native && (is_one_instruction || lanes == 1) {
            let wide = self.piece(id, start / native * native, native);
            return self.exprs.slice(wide, start % native, lanes);
        }
        match op {
            Op::Broadcast => {
                let value = self.scalar(args[0]);
                self.exprs.broadcast(value, lanes)
            }
            Op::Ramp => {
                let (base, stride) = (self.scalar(args[0]), self.scalar(args[1]));
                self.ramp(ty, base, stride, start)
            }
            Op::Load => {
                let index = self.scalar(args[1]);
                self.load(ty, args[0], index, start.into())
            }
            Op::LoadFirst => {
                let (index, count) = (self.scalar(args[1]), self.count_in_piece(args[2], start, lanes));
                let index = self.exprs.add(index, i64::from(start));
                self.exprs.intern(op, ty, &[args[0], index, count])
            }
            Op::Build => self.by_lanes(ty, |this, lane| this.scalar(args[usize::from(start + lane)])),
            Op::Concat => {
                let halves = [args[0], args[1]].map(|arg| self.piece(arg, 0, half));
                self.exprs.intern(op, ty, &halves)
            }
            Op::Interleave(part) => {
                // Each run of as many pieces as there are operands draws on one piece of each.
                let number = usize::from(part) * usize::from(whole.lanes / lanes) + usize::from(start / lanes);
                let from = (number / args.len()) as u16 * lanes;
                let operands: Vec<ExprId> = args.iter().map(|&arg| self.piece(arg, from, lanes)).collect();
                interleave(self.exprs, self.capabilities, &operands, number % args.len())
            }
            Op::Gather => self.gather(ty, &args, start),
            Op::Bitcast if self.exprs.ty(args[0]).lanes != whole.lanes => {
                let from = u32::from(self.exprs.ty(args[0]).lanes);
                let [start, count] =
                    [start, lanes].map(|each| (u32::from(each) * from / u32::from(whole.lanes)) as u16);
                let bytes = self.piece(args[0], start, count);
                self.exprs.build(op, ty, &[bytes])
            }
            Op::Cast if let Some(packed) = self.packed(ty, args[0], start) => packed,
            _ => self.lanewise(id, start, lanes),
        }
    }

    fn any_lane(&mut self, mask: ExprId, is_rare: bool) -> ExprId {
        let (whole, ty) = (self.exprs.ty(mask), self.capabilities.piece_of(self.exprs.ty(mask)));
        let mut any = self.piece(mask, 0, ty.lanes);
        for start in (ty.lanes..whole.lanes).step_by(ty.lanes.into()) {
            let piece = self.piece(mask, start, ty.lanes);
            any = self.exprs.intern(Op::Or, ty, &[any, piece]);
        }
        any_lane(self.exprs, any, is_rare)
    }

    /// A narrowing cast by the instruction that saturates two vectors into one.
    fn packed(&mut self, ty: Type, mut value: ExprId, start: u16) -> Option<ExprId> {
        let (whole, bits) = (self.exprs.ty(value), ty.scalar.bits());
        if !whole.scalar.is_integer() || !ty.scalar.is_integer() || whole.scalar.bits() <= bits {
            return None;
        }
        let half = Scalar::integer(true, 2 * bits).lanes(ty.lanes / 2);
        // One vector that a single instruction narrows gains only if that saves a clamp.
        let is_one_step =
            ty.lanes <= self.native_lanes(whole) && self.capabilities.has(Op::Cast, ty, whole.with_lanes(ty.lanes));
        let is_halving = whole.scalar.bits() == 2 * bits;
        let clamped =
            saturated(self.exprs, value, ty.scalar).filter(|&inner| self.exprs.range(inner).fits(half.scalar));
        let is_worthwhile = !is_one_step || (is_halving && (clamped.is_some() || self.capabilities.vector_bytes < 64));
        // Masks that have registers of their own are joined there, whatever the width of their lanes.
        let is_mask =
            self.capabilities.features.contains(Features::AVX512) && self.exprs.range(value).ints() == (-1, 0);
        if !is_worthwhile || is_mask || !self.capabilities.has(Op::Pack, ty, half) {
            return None;
        }
        let range = self.exprs.range(value);
        let packed = if range.fits(ty.scalar) { ty } else { ty.with_scalar(ty.scalar.unsigned()) };
        let fits = range.fits(packed.scalar);
        let clamped = clamped.filter(|_| packed == ty);
        value = if fits { clamped.unwrap_or(value) } else { self.exprs.and(value, (1 << bits) - 1) };
        value = self.exprs.cast(half.scalar, value);
        let halves = [start, start + half.lanes].map(|start| self.piece(value, start, half.lanes));
        let result = pack(self.exprs, packed, halves);
        Some(self.exprs.cast(ty.scalar, result))
    }

    fn lanewise(&mut self, id: ExprId, start: u16, lanes: u16) -> ExprId {
        let (op, whole, args) = (self.exprs.op(id), self.exprs.ty(id), self.exprs.args(id));
        let source = self.exprs.ty(*args.last().expect("it has operands"));
        let (ty, fitting) = (whole.with_lanes(lanes), lanes.min(self.native_lanes(source)));
        let is_native = match op {
            Op::TruncDiv | Op::TruncRem => false,
            Op::Shl | Op::Shr if self.exprs.op(args[1]) == Op::Broadcast => true,
            Op::Mul
            | Op::MulHigh
            | Op::Min
            | Op::Max
            | Op::Shl
            | Op::Shr
            | Op::Cast
            | Op::Convert
            | Op::Floor
            | Op::Ceil
            | Op::Round
            | Op::Trunc => self.capabilities.has(op, ty.with_lanes(fitting), source.with_lanes(fitting)),
            _ => true,
        };
        if !is_native && let Some(other_way) = substitute(self.exprs, self.capabilities, id) {
            return self.piece(other_way, start, lanes);
        }
        if fitting < lanes {
            let halves = [start, start + lanes / 2].map(|start| self.lanewise(id, start, lanes / 2));
            return self.exprs.intern(Op::Concat, ty, &halves);
        }
        let mut operand =
            |arg: ExprId| if self.exprs.ty(arg).is_vector() { self.piece(arg, start, lanes) } else { self.scalar(arg) };
        let operands: Args = args.iter().map(|&arg| operand(arg)).collect();
        if is_native {
            return self.exprs.intern(op, ty, &operands);
        }
        self.by_lanes(ty, |this, lane| {
            let scalars: Args = operands.iter().map(|&operand| this.exprs.extract(operand, lane)).collect();
            this.exprs.intern(op, ty.with_lanes(1), &scalars)
        })
    }

    pub fn by_lanes(&mut self, ty: Type, mut lane: impl FnMut(&mut Self, u16) -> ExprId) -> ExprId {
        let scalars: Vec<ExprId> = (0..ty.lanes).map(|number| lane(self, number)).collect();
        self.exprs.build(Op::Build, ty, &scalars)
    }

    fn ramp(&mut self, ty: Type, base: ExprId, stride: ExprId, start: u16) -> ExprId {
        let steps = self.by_lanes(ty, |this, lane| this.exprs.mul(stride, i64::from(start + lane)));
        let base = self.exprs.broadcast(base, ty.lanes);
        self.exprs.add(base, steps)
    }
}
