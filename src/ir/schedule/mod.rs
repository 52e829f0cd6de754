//! Schedules, as plain data.
//!
//! A [`Schedule`] is the list of calls that the user made. It changes nothing in the algorithm, so many can share one.
//! The loops and stages that a call makes are known only by that call's id. To be compiled, a schedule is *resolved*:
//! its calls are replayed on a copy of the algorithm, which gains those loops and stages, and each call becomes one or
//! more primitive [`Step`]s.
//!
//! ```text
//! vectorize(f.x, 8)        Split { whole: f.x, outer: f.x, inner: f.x.lanes, factor: 8 }
//!                          Mark(f.x.lanes, Vector)
//! ```

mod equality;
mod factor;
mod factor_scan;
mod file;
mod forecast;
mod formula;
mod redirect;
mod resolve;
mod steps;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use forecast::{Expected, Forecast, Site};
pub use formula::{Formula, Term};
pub use resolve::{Resolved, Resolver};
pub use steps::*;

use super::{Diagnostic, InputId, Location, StageId};

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub calls: Vec<Call>,
    /// Calls that could not even be recorded.
    pub mistakes: Vec<Diagnostic>,
    /// If the automatic scheduler made it. It is neither compared nor saved.
    pub forecast: Option<Arc<Forecast>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: CallId,
    pub method: Method,
    /// As the method of that name takes them.
    pub args: Vec<Arg>,
    pub location: Location,
}

/// No two calls have the same, unless one schedule is a clone of the other. So a handle works only where it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId(u64);

impl CallId {
    pub fn fresh() -> CallId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        CallId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Arg {
    Input(InputId),
    Stage(StageRef),
    Update(DefinitionRef),
    Loop(LoopRef),
    Number(u32),
    Formula(Formula),
    Tail(Tail),
    Storage(Storage),
    Layout(Layout),
    List(Vec<Arg>),
    Schedule(Schedule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StageRef {
    Algorithm(StageId),
    /// A wrapper, a clone, or the partial results of an `rfactor`; or one of the three that `factor_scan` makes.
    Made(CallId, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DefinitionRef {
    /// The first definition, at 0, or an update.
    Of(StageRef, usize),
    /// The update that an `rfactor` puts in the reduction's place.
    Merge(CallId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LoopRef {
    /// One of the loops that a definition starts with, innermost first.
    Of(DefinitionRef, usize),
    /// One of those that a call returns. A split or a tile gives all outer loops, and then all inner ones.
    Made(CallId, usize),
}

macro_rules! methods {
    ($($variant:ident: $name:ident,)*) => {
        /// A method of the language's `Schedule`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Method {
            $($variant,)*
        }

        impl Method {
            /// As Rust and saved schedules spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Method::$variant => stringify!($name),)*
                }
            }

            fn named(name: &str) -> Option<Method> {
                [$(Method::$variant,)*].into_iter().find(|method| method.name() == name)
            }
        }
    };
}

methods! {
    Split: split,
    SplitBy: split_by,
    Tile: tile,
    Fuse: fuse,
    Skew: skew,
    Reorder: reorder,
    Vectorize: vectorize,
    Unroll: unroll,
    Parallel: parallel,
    Tail: tail,
    NeverPartition: never_partition,
    AlwaysPartition: always_partition,
    ComputeRoot: compute_root,
    ComputeAt: compute_at,
    StoreRoot: store_root,
    StoreAt: store_at,
    HoistStorageRoot: hoist_storage_root,
    HoistStorage: hoist_storage,
    ComputeWith: compute_with,
    Bound: bound,
    AlignBounds: align_bounds,
    StoreIn: store_in,
    StreamStores: stream_stores,
    Memoize: memoize,
    ReorderStorage: reorder_storage,
    AlignStorage: align_storage,
    FoldStorage: fold_storage,
    Layout: layout,
    Interleaved: interleaved,
    Prefetch: prefetch,
    GpuBlocks: gpu_blocks,
    GpuThreads: gpu_threads,
    GpuLanes: gpu_lanes,
    GpuTile: gpu_tile,
    GpuSingleThread: gpu_single_thread,
    GpuConstant: gpu_constant,
    Atomic: atomic,
    Rfactor: rfactor,
    FactorScan: factor_scan,
    In: in_,
    InAll: in_all,
    CloneIn: clone_in,
    Specialize: specialize,
}
