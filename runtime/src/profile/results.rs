//! What a profile holds.

use std::time::Duration;

/// What pipelines for a `profile` target measured, from [`Context::take_profile`](crate::Context::take_profile).
///
/// Its fields are totals over all calls. It displays as tables for people to read, whose form may change.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// In the order of their first calls. Pipelines with the same name, target and stages count as one.
    pub pipelines: Vec<PipelineProfile>,
    /// The context's copies to its GPU since the first of those calls, whatever caused them.
    pub to_device: CopyProfile,
    /// The same for copies back, as when an output is read.
    pub to_host: CopyProfile,
}

/// The calls of one pipeline, in a [`Profile`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PipelineProfile {
    /// The pipeline's name. Here and in its stages and kernels, a control character becomes `?`.
    pub name: String,
    /// The target that it was compiled for.
    pub target: String,
    /// How many calls computed anything.
    pub calls: u64,
    /// Their time on the clock. What the stages leave of it went on checks, repacking and loading kernels.
    pub time: Duration,
    /// How often the threads were looked at. The times of stages that share loops are only as good as this is large.
    pub samples: u64,
    /// The most memory that a call held at once for itself, on the heap and the device together.
    pub peak_bytes: u64,
    /// In the order of their definitions. A stage that is inlined, or computed inside another's kernel, counts in
    /// its consumers.
    pub stages: Vec<StageProfile>,
    /// Those that were launched.
    pub kernels: Vec<KernelProfile>,
    /// The copies of each buffer that did not have the layout that the pipeline was compiled for, by its name.
    pub repacks: Vec<(String, CopyProfile)>,
    /// The compiler's warnings, a line each.
    pub warnings: Vec<String>,
}

/// One stage of a [`PipelineProfile`], with its updates.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StageProfile {
    /// The stage's name.
    pub name: String,
    /// Its part of the pipeline's time, without that of the stages computed inside it.
    pub time: Duration,
    /// How many CPU threads were working, on average, while it was computed. `None` if no sample saw it.
    pub threads: Option<f64>,
    /// The most storage that it had at once over all threads: on the heap, stacks and the device. Registers and the
    /// caller's buffers do not count.
    pub peak_bytes: u64,
    /// How many points were computed. Over `points_needed`, this is the stage's recomputation.
    pub points_computed: u64,
    /// How many points lie in the box that each call needs of it.
    pub points_needed: u64,
}

/// One GPU kernel of a [`PipelineProfile`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The name of its outermost loop, which starts with its stage's.
    pub name: String,
    /// How often it was launched.
    pub launches: u64,
    /// From each launch until the device had finished, on the host's clock.
    pub time: Duration,
}

/// Copies in a [`Profile`]: those in one direction between the host and a GPU, or those that repack a buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyProfile {
    /// How many there were.
    pub copies: u64,
    /// How much they moved.
    pub bytes: u64,
    /// How long they took.
    pub time: Duration,
}
