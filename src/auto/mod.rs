//! The automatic scheduler: from a program, a typical call and a machine to a schedule.
//!
//! It works on plain numbers, and never lowers. `model` gives each stage its region in the typical call, and `shape`
//! gives each definition its vector loop by what kind of definition it is. `place` then goes from the outputs back to the
//! inputs, and has each stage inlined, computed inside its consumers' loops, or computed at the root, whichever is
//! quickest by the `costs`. The stages that share loops are a `group`, which keeps a few dozen ways to tile them, into
//! `tasks` on a CPU and `blocks` on a GPU. So a stage is placed knowing how the tiles would change for it. `write` turns the
//! choices into directives. A tuner can overrule them through `choices`.
//!
//! The typical call decides only speed. No directive that is written needs more of a call than the boxes that it reads.

mod blocks;
mod body;
mod bounding;
mod choices;
mod costs;
mod device;
mod domains;
mod estimate;
mod given;
mod group;
mod growth;
mod machine;
mod model;
mod place;
mod region;
mod searches;
mod shape;
mod storage;
mod sweeps;
mod tasks;
mod upstream;
mod work;
mod write;

use std::ops::Range;

pub use choices::{Change, Overrides};
pub use costs::Costs;
pub use machine::Machine;

use self::group::Tiling;
use self::model::Model;
use self::write::Writer;
use crate::ir::{Call, Expected, Map, Program, Signature, StageId, Step, Target, VarId};

/// The most channels that an image has. A dimension no longer than this is unrolled, not vectorized.
pub const MAX_CHANNELS: i64 = 4;
/// The most that are taken for channels where a buffer has them side by side.
pub const MAX_PIXEL_CHANNELS: i64 = 8;

/// The call to schedule for.
#[derive(Clone, Copy)]
pub struct Typical<'a> {
    /// Canonical bits for inputs' shapes, and for parameters. A parameter that is not here is 1.
    pub arguments: &'a [(VarId, u64)],
    /// For every output.
    pub outputs: &'a Map<StageId, Vec<Range<i64>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storing {
    WhereQuicker,
    /// Lowering may find no constant size for a stage in a kernel.
    OutsideKernels,
    /// A stored stage is computed over a box, which can need more of an input than its points do.
    OnlyWhereNeeded,
}

/// An algorithm that has no mistakes, and what its user has scheduled of it.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// As `steps` schedule it.
    pub program: &'a Program,
    /// How many of its stages are the algorithm's. `steps` made the others.
    pub algorithm_stages: usize,
    pub signature: &'a Signature,
    pub steps: &'a [Step],
    pub typical: Typical<'a>,
    pub target: &'a Target,
    pub machine: &'a Machine,
    pub overrides: &'a Overrides,
}

#[derive(Default)]
pub struct Plan {
    /// To add to the user's. They have no GPU loops if no stage can run in a kernel.
    pub calls: Vec<Call>,
    pub stages: Vec<Expected>,
    /// What a tuner could try next, the most promising first.
    pub changes: Vec<Change>,
}

pub fn schedule(task: Task<'_>, storing: Storing) -> Plan {
    let _span = tracing::debug_span!("automatic schedule").entered();
    let model = &mut Model::new(task, storing);
    let plan =
        if model.device.is_gpu { plan(model, |it| it.write_kernels()) } else { plan(model, |it| it.write_tasks()) };
    plan.unwrap_or_default()
}

fn plan<T: Tiling>(model: &mut Model, write: fn(&mut Writer<T>)) -> Option<Plan> {
    let placed = place::place(model)?;
    let (mut writer, estimate) = (Writer::new(model, &placed), estimate::Estimate::new(model, &placed));
    write(&mut writer);
    let changes = model.picker.changes(|knob, definition| estimate.share(model, knob, definition));
    Some(Plan { calls: writer.into_calls(), stages: estimate.stages, changes })
}

impl Storing {
    /// This, and the plainer ways to try if it is refused.
    pub fn and_plainer(self, target: &Target) -> impl Iterator<Item = Storing> {
        let all = [Storing::WhereQuicker, Storing::OutsideKernels, Storing::OnlyWhereNeeded].into_iter();
        all.skip_while(move |&each| each != self).filter(|&each| each != Storing::OutsideKernels || target.has_gpu())
    }
}
