//! The operations of expressions. All are pure and total; `evaluate` defines the lane-wise ones.

use super::{Boundary, DataId, FunctionId, InputId, MistakeId, PatternId, RemarkId, Scalar, StageId, VarId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A scalar in canonical bits: see `evaluate`.
    Const(u64),
    Var(VarId),

    Add,
    Sub,
    Mul,
    /// Euclidean on integers, with `x / 0 = 0`.
    Div,
    /// Integers only. Euclidean, with `x % 0 = 0`.
    Mod,
    /// `a < b ? a : b`
    Min,
    /// `a > b ? a : b`
    Max,
    /// These four serve integers and bools.
    And,
    Or,
    Xor,
    Not,
    /// The count has the value's type and is taken modulo the width. Once legal, it is in range.
    Shl,
    /// Arithmetic on signed types.
    Shr,
    /// Comparisons give bools. Once legal, a vector comparison gives a mask: signed integers of the
    /// operands' width, all ones or all zeros.
    Eq,
    Ne,
    Lt,
    Le,
    /// `[condition, then, otherwise]`; both sides are evaluated. The condition of a vector is one
    /// scalar bool, or one per lane (once legal, a mask of the values' width).
    Select,
    /// The same, where `then` is costly and seldom chosen. It comes from math functions, and ends up behind a branch.
    RareSelect,
    /// As Rust's `as`. Once legal, never from a float to an integer, nor to a bool.
    Cast,
    /// The same bytes as another type, whose lane count may differ.
    Bitcast,

    /// These seven serve floats only.
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    /// To nearest, ties to even.
    Round,
    Trunc,
    /// Defined by its expansion in `math`.
    Math(MathFn),
    /// The bool operand, which is expected to be true away from the edges of a loop.
    Likely,

    /// These three come from `fast_math`, and legalising decides what they are on each target. `a * b + c`, rounded
    /// once or twice.
    MulAdd,
    /// A float quotient whose last bits may be off. Once legal, only of `f32` in a kernel.
    RoughDiv,
    /// As `Math`, but its expansion may use `Fma`.
    RoughMath(MathFn),

    /// `a * b + c`, rounded once.
    Fma,
    /// The upper half of the double-width product.
    MulHigh,
    /// The machine's division, towards zero. The divisor is never 0, nor -1 under the least value.
    TruncDiv,
    TruncRem,
    /// A float to a 32 or 64-bit integer, towards zero. The result is known to fit.
    Convert,

    /// These seven serve integer vectors, and only where the back end has them. Half the exact sum, rounded up.
    Average,
    /// Half the exact sum, rounded down.
    HalvingAdd,
    /// The greater less the smaller, which wraps.
    Distance,
    SaturatingAdd,
    SaturatingSub,
    /// Takes each `i32` as two `i16`: the product of the low ones plus that of the high ones.
    MulPairs,
    /// The exact product of the low halves of 64-bit integers.
    MulHalves,

    /// A value of a stage or an input, at the operands as coordinates.
    Call(Source),
    /// `[value, condition, shown..]`: the value, once the condition is seen to hold. Only in a program.
    Require(RemarkId),
    /// `[value, condition, shown..]`: the value, which is printed if the condition holds. Only in a program.
    Print(RemarkId),
    /// Stands for an expression that was written wrongly, from these operands. No program that has one is compiled.
    Mistake(MistakeId),
    /// A value of an inlined reduction, by its number, which statements have worked out beforehand.
    Local(u32, u8),

    /// `[buffer, index]`: as many consecutive elements as the type has lanes, from a scalar index.
    Load,
    /// `[buffer, index, offsets]`: each lane is `buffer[index + offset]`. Until legalised, offsets are `Idx`, or else
    /// `i32` that still fit when they count the bytes of narrow elements. A cast of them from `Idx` then loses nothing.
    Gather,
    /// The same for 4 bytes in each lane, at any address: the index and the `i32` offsets count bytes.
    GatherWords,
    /// `[buffer, index, x, lo, hi, first, last]`, a scalar: `buffer[index + step * x]`, once the boundary condition has
    /// moved `x` to between `lo` and `hi`. For every `x` from `first` to `last`, that element is readable.
    LoadExtended(Boundary, u8),
    /// `[buffer, index, count]`: as `Load`, but lanes from `count` on hold anything, and their elements need not exist.
    /// Once legal, the count is from 0 to the number of lanes.
    LoadFirst,
    /// `[descriptor]`: a field of a `tin_buffer`.
    Field(Field),
    /// `[values]`: that entry of an array of `tin_value`.
    Unpack(u32),
    /// `[buffer, index]`: where that element is, for code that reads or writes behind the IR's back.
    Address {
        element: Scalar,
        written: bool,
    },
    FunctionAddress(FunctionId),
    DataAddress(DataId),
    /// `[buffer]`, in a kernel: by how many elements its first lies past a multiple of 16 bytes, as `i32`.
    Misalignment,
    /// In a kernel: how many threads can `Exchange` values, as `i32`. It is a power of two, 1 if none can,
    /// and the same for all threads.
    SubgroupWidth,

    Broadcast,
    /// `[base, stride]`: lane `l` is `base + l * stride`.
    Ramp,
    /// A vector of its scalar operands.
    Build,
    Extract(u16),
    /// Whether any lane of a vector of bools is set. Once legal, that is a mask of 16 bytes or more.
    AnyLane {
        is_rare: bool,
    },
    /// The lanes from this one on, which is a multiple of their number.
    Slice(u16),
    /// Two vectors of one type, end to end.
    Concat,
    /// Takes a lane from each operand in turn, and gives this part of the result, of the operands' type.
    Interleave(u16),
    /// Lanes picked from two vectors of one type, numbered end to end, or `ANY_LANE`.
    Shuffle(PatternId),
    /// `[values, picks]`: lane `l` is `values[picks[l]]`. Picks are in range, and signed integers
    /// of the values' width.
    Permute,
    /// `[a, b, picks]`: the same from two vectors end to end. Picks are taken modulo the number of their lanes.
    PermutePair,
    /// As `Permute`, of `i8` and within each 16 lanes.
    PermuteBytes,
    /// Two vectors of signed integers, saturated to a type of half their width. Each 16 bytes of the result come from
    /// those of the first vector and then those of the second.
    Pack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MathFn {
    Exp,
    Log,
    Pow,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Exp2,
    Log2,
    Log10,
    Cbrt,
    Hypot,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    FastSin,
    FastCos,
    FastExp,
    FastLog,
    FastPow,
}

impl MathFn {
    pub const ALL: [MathFn; 27] = {
        use MathFn::*;
        [
            Exp, Log, Pow, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Exp2, Log2, Log10, Cbrt, Hypot,
            Asinh, Acosh, Atanh, Erf, FastSin, FastCos, FastExp, FastLog, FastPow,
        ]
    };

    pub fn arity(self) -> usize {
        1 + usize::from(matches!(self, MathFn::Pow | MathFn::Atan2 | MathFn::Hypot | MathFn::FastPow))
    }
}

/// What an algorithm reads from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Input(InputId),
    /// A stage, and which value of its tuple.
    Stage(StageId, u8),
}

impl Source {
    pub fn stage(self) -> Option<StageId> {
        match self {
            Source::Stage(stage, _) => Some(stage),
            Source::Input(_) => None,
        }
    }

    pub fn value(self) -> u8 {
        match self {
            Source::Stage(_, value) => value,
            Source::Input(_) => 0,
        }
    }

    /// Stands for all the values of a tuple.
    pub fn whole(self) -> Source {
        self.stage().map_or(self, |stage| Source::Stage(stage, 0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Host,
    Allocation,
    Min(u8),
    Extent(u8),
    Stride(u8),
}

impl Op {
    pub fn is_comparison(self) -> bool {
        matches!(self, Op::Eq | Op::Ne | Op::Lt | Op::Le)
    }

    /// Whether the value depends on memory, so that it may not move past a store or out of a guard.
    pub fn reads_memory(self) -> bool {
        self.is_load() || matches!(self, Op::Field(_) | Op::Unpack(_) | Op::Call(_) | Op::Local(..))
    }

    /// Whether it reads elements of the buffer that is its first operand.
    pub fn is_load(self) -> bool {
        matches!(self, Op::Load | Op::Gather | Op::GatherWords | Op::LoadExtended(..) | Op::LoadFirst)
    }

    /// Whether each lane of the result depends on that lane of the operands alone.
    pub fn is_lanewise(self) -> bool {
        use Op::*;
        !self.reads_memory()
            && !matches!(
                self,
                Const(_)
                    | Var(_)
                    | Require(_)
                    | Print(_)
                    | Address { .. }
                    | Interleave(_)
                    | FunctionAddress(_)
                    | DataAddress(_)
                    | Misalignment
                    | SubgroupWidth
                    | Broadcast
                    | Ramp
                    | Build
                    | Extract(_)
                    | AnyLane { .. }
                    | Slice(_)
                    | Concat
                    | Shuffle(_)
                    | Permute
                    | PermutePair
                    | PermuteBytes
                    | Pack
            )
    }

    /// The operator as Rust and C both spell it.
    pub fn infix(self) -> Option<&'static str> {
        Some(match self {
            Op::Add => "+",
            Op::Sub => "-",
            Op::Mul => "*",
            Op::Div => "/",
            Op::Mod => "%",
            Op::And => "&",
            Op::Or => "|",
            Op::Xor => "^",
            Op::Shl => "<<",
            Op::Shr => ">>",
            Op::Eq => "==",
            Op::Ne => "!=",
            Op::Lt => "<",
            Op::Le => "<=",
            _ => return None,
        })
    }
}
