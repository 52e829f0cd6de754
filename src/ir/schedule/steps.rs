//! What a schedule's calls resolve to: primitive directives in order, not yet checked.

use crate::ir::{
    DefinitionId, Diagnostic, ExprId, Location, LoopKind, Partitioning, Source, StageId, UpdateId, id_type,
};

id_type!(LoopId);

pub const MAX_CHANNELS: u32 = 63;

#[derive(Clone, Debug)]
pub struct LoopName {
    pub definition: DefinitionId,
    /// Such as `x.outer`.
    pub name: String,
}

#[derive(Clone, Debug)]
pub enum Directive {
    Loops(LoopDirective),
    /// The loop is one of a stage's coordinates.
    Dimension(LoopId, DimensionDirective),
    Place(StageId, Placement, Level),
    StoreIn(StageId, Storage),
    StreamStores(StageId),
    Memoize(StageId),
    /// Dimensions, innermost first. These trade places; the others stay.
    ReorderStorage(Vec<LoopId>),
    Atomic(DefinitionId),
    SingleThread(StageId),
    /// Kernels are built for each value of this parameter.
    GpuConstant(ExprId),
    ComputeWith {
        follower: LoopId,
        leader: LoopId,
    },
    Prefetch {
        source: Source,
        at: LoopId,
        distance: u32,
    },
    Layout(Source, Layout),
    /// The last dimension has this many channels, and is innermost in memory, whether that is the caller's or a stage's.
    Interleaved(Source, u32),
    /// Consumers read `by` in place of `source`.
    Redirect {
        source: Source,
        by: StageId,
        consumers: Vec<StageId>,
        /// Whether the user listed them, so that each must read `source`.
        are_named: bool,
    },
    /// This update takes the place of the one whose definition it names.
    Replace(UpdateId),
    /// Where the condition holds, these steps stand in for all others.
    Specialize(ExprId, Vec<Step>),
}

/// What changes the loops of one definition.
#[derive(Clone, Debug)]
pub enum LoopDirective {
    /// `outer` may be `whole` itself, whose name then passes to the outer loop.
    Split {
        whole: LoopId,
        outer: LoopId,
        inner: LoopId,
        factor: u32,
        /// If it is given at run time, what is clamped to between 1 and `factor`, and takes its place.
        size: Option<ExprId>,
    },
    Fuse {
        inner: LoopId,
        outer: LoopId,
        fused: LoopId,
    },
    Skew {
        inner: LoopId,
        outer: LoopId,
        wave: LoopId,
        step: LoopId,
        factor: u32,
    },
    /// Innermost first. These loops trade places; the others stay.
    Reorder(Vec<LoopId>),
    /// Moves the loop over `count` channels inside all others, and splits off `copies`, which is unrolled.
    Channels {
        whole: LoopId,
        copies: LoopId,
        count: u32,
    },
    Mark(LoopId, LoopKind),
    /// For the split that made this outer loop.
    Tail(LoopId, Tail),
    Partition(LoopId, Partitioning),
}

#[derive(Clone, Copy, Debug)]
pub enum DimensionDirective {
    Bound { min: ExprId, extent: ExprId },
    AlignBounds { modulus: u32, remainder: u32 },
    AlignStorage(u32),
    FoldStorage(u32),
}

/// From the inside out: each lies at or around the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Compute,
    Store,
    Allocate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Root,
    /// The body of this loop.
    Inside(LoopId),
}

/// What a split does when its factor does not divide the loop's extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tail {
    /// Skips the iterations past the end. It accepts every extent.
    Guard,
    /// Moves the last piece back to overlap the one before. An output must be as large as the factor;
    /// any other stage grows to that. Not for updates. Where threads share the pieces, it is a guard.
    ShiftInwards,
    /// Runs every piece whole. The extent of an output or a reduction domain must be a multiple of the
    /// factor; any other stage grows to one.
    RoundUp,
}

/// Where a stage's values are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Storage {
    /// Memory from the context, of any size. In a GPU kernel it is device memory, with a part for each block or thread.
    Heap,
    /// The thread's stack. The size must have a constant bound.
    Stack,
    /// Registers. The size must have a constant bound, and every loop that writes or reads the stage
    /// must be unrolled or vectorized whole.
    Register,
}

/// The order in memory that code is compiled for. Any other strides still give the right answer, through a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Dimension 0 has stride 1. Vectorized code assumes this by default.
    Planar,
    /// The last dimension has stride 1, and dimension 0 has this stride: 3 for RGB.
    Interleaved(u32),
    /// For an image `[c, x, y]`: dimension 0 has stride 1, and dimension 1 has this stride.
    ChannelsFirst(u32),
    /// This dimension has stride 1: 1 for a column-major matrix.
    DenseAlong(u32),
    /// No assumption, and so never a copy; vectors are loaded and stored lane by lane.
    Strided,
}

impl Layout {
    /// If channels lie side by side in a buffer of this rank.
    pub(crate) fn pixels(self, rank: usize) -> Option<Pixels> {
        match self {
            Layout::Interleaved(channels) => Some(Pixels { channels, within: rank.saturating_sub(1), along: 0 }),
            Layout::ChannelsFirst(channels) => Some(Pixels { channels, within: 0, along: 1 }),
            Layout::Planar | Layout::DenseAlong(_) | Layout::Strided => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pixels {
    pub channels: u32,
    /// The dimensions whose strides are 1 and `channels`.
    pub within: usize,
    pub along: usize,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub directive: Directive,
    /// The method that the user called, which may stand for several directives.
    pub method: &'static str,
    pub location: Location,
}

/// What a directive asked for, and where.
#[derive(Clone, Copy, Debug)]
pub struct Asked<T> {
    pub value: T,
    pub location: Location,
}

impl Step {
    pub fn refuse<T>(&self, cause: impl Into<String>, remedy: impl Into<String>) -> Result<T, Diagnostic> {
        Err(Diagnostic::new(self.location, cause, remedy))
    }
}

impl LoopDirective {
    /// The loops that it works on.
    pub fn loops(&self) -> Vec<LoopId> {
        match *self {
            Self::Split { whole: id, .. }
            | Self::Channels { whole: id, .. }
            | Self::Mark(id, _)
            | Self::Tail(id, _)
            | Self::Partition(id, _) => vec![id],
            Self::Fuse { inner, outer, .. } | Self::Skew { inner, outer, .. } => vec![inner, outer],
            Self::Reorder(ref loops) => loops.clone(),
        }
    }
}
