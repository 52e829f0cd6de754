//! A schedule as the user wrote it: directives in order, not yet checked.

use super::{ExprId, Location, LoopKind, StageId, id_type};

id_type!(LoopId);

#[derive(Clone, Debug)]
pub struct LoopName {
    pub stage: StageId,
    /// Such as `x.outer`.
    pub name: String,
}

#[derive(Clone, Debug)]
pub enum Directive {
    /// `outer` may be `whole` itself, whose name then passes to the outer loop.
    Split {
        whole: LoopId,
        outer: LoopId,
        inner: LoopId,
        factor: u32,
    },
    Fuse {
        inner: LoopId,
        outer: LoopId,
        fused: LoopId,
    },
    /// Innermost first. These loops trade places; the others stay.
    Reorder(Vec<LoopId>),
    Mark(LoopId, LoopKind),
    ComputeAt(StageId, Level),
    /// The loop is one of a stage's coordinates.
    Bound {
        dimension: LoopId,
        min: ExprId,
        extent: ExprId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Root,
    /// The body of this loop.
    Inside(LoopId),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub directive: Directive,
    /// The method that the user called, which may stand for several directives.
    pub method: &'static str,
    pub location: Location,
}
