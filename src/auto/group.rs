//! A definition at the root, the stages that are computed inside its loops, and the ways to tile them.
//!
//! The root's loops are cut into tasks, and a task goes row by row. A member is computed once for the task, or for each
//! row, where it may slide. Every tiling keeps what each member computes in a typical task, so the time with one more
//! member follows from that member's footprint alone.
//!
//! ```text
//! parallel task                  a tile of the root
//!   Level::Task                  all that the tile needs
//!   for row
//!     Level::Row                 all that the row needs
//!     Level::Sliding             what the rows before did not need
//!     for x: root
//! ```

use super::choices::Knob;
use super::device::{Load, ROW_COST, SEGMENT_COST};
use super::model::Model;
use super::region::{self, Bounds, Footprint, Region};
use super::shape::BlockKind;
use super::tiles::{self, Sizes};
use super::work::Work;
use crate::ir::{DefinitionId, Source, StageId};

/// The points that a GPU's thread may compute of one stage, and the operations that its unrolled code may have.
const MAX_THREAD_POINTS: f64 = 128.0;
const MAX_THREAD_OPERATIONS: f64 = 4000.0;
/// Rows of different stages that take turns overlap their waits for memory with arithmetic.
const ROW_PREFERENCE: f64 = 1.02;
const MIN_COLUMN_ROWS: i64 = 32;
/// The elements to which a row's length is in effect rounded up.
const GRAIN: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Task,
    Row,
    Sliding,
}

/// A definition that has loops of its own.
pub struct Member {
    pub definition: DefinitionId,
    /// Of the stage, its clone or its wrapper, among all that are placed.
    pub instance: usize,
    pub work: Work,
    /// What its loops cover in the whole call.
    pub loops: Region,
    /// The time that is lost to margins, in it and in the members that read it.
    pub waste: f64,
}

/// What one member computes in a task.
#[derive(Clone)]
pub struct Part {
    pub level: Level,
    /// What its loops cover in the task, and if it is computed by rows, in one.
    pub task: Region,
    row: Option<Region>,
    /// As a share of its whole work.
    share: f64,
}

pub struct Tiling {
    pub sizes: Sizes,
    tasks: f64,
    /// How full an average task is.
    fill: f64,
    /// The iterations of the loop over rows in a task.
    rows: f64,
    /// By member.
    pub parts: Vec<Part>,
    load: Load,
}

pub struct Group {
    /// The root first.
    pub members: Vec<Member>,
    /// None, if the user has arranged the loops.
    pub tilings: Vec<Tiling>,
}

/// A stage that could join a group.
pub struct Applicant {
    pub members: Vec<Member>,
    /// By tiling.
    parts: Vec<(Vec<Part>, Load)>,
    /// Of the group, with it.
    pub time: f64,
    /// Its work in all tasks, and by what share that exceeds doing each point once.
    pub work: f64,
    pub excess: f64,
}

/// For each member that reads a stage, by position, what it reads.
pub type Readers = Vec<(usize, Footprint)>;

impl Member {
    pub fn new(model: &Model, definition: DefinitionId, instance: usize) -> Member {
        let loops = model.loops_over(definition, &model.stages[&definition.stage].region);
        let work = Work::new(model, definition, model.shape(definition).clone(), &loops);
        Member { definition, instance, work, loops, waste: 0.0 }
    }

    /// Vectors and register tiles are computed whole.
    fn effort(&self, model: &Model, loops: &[Bounds]) -> f64 {
        let shape = &self.work.shape;
        let grain = |at: usize| match shape.block {
            _ if model.device.is_gpu => 1.0,
            Some(block) if shape.row == Some(at) && block.kind != BlockKind::Consumer => block.rows.into(),
            _ if shape.along == Some(at) && shape.is_vector => GRAIN,
            _ => 1.0,
        };
        loops.iter().enumerate().map(|(at, bounds)| (bounds.extent() as f64 / grain(at)).ceil() * grain(at)).product()
    }

    fn share(&self, model: &Model, loops: &[Bounds]) -> f64 {
        self.effort(model, loops) / self.effort(model, &self.loops)
    }

    /// How often its innermost loop starts.
    fn runs(&self, loops: &[Bounds]) -> f64 {
        let extents = self.work.shape.outer.iter().map(|&at| loops[at].extent() as f64);
        extents.product()
    }

    pub fn cost(&self, part: &Part) -> f64 {
        let (totals, channels) = (self.work.totals, self.work.shape.channels);
        let is_by_planes = channels.is_some_and(|at| part.task[at].extent() < self.loops[at].extent());
        let kept = self.work.shape.down_columns.filter(|_| self.goes_down_columns(part)).unwrap_or(1.0);
        part.share * kept * (totals.cost + if is_by_planes { totals.shared_by_channels } else { 0.0 })
    }

    /// Whether it writes out the channels inside the vector loop.
    pub fn unrolls_channels(&self, model: &Model) -> bool {
        self.work.unrolls_channels(&model.program.exprs) != model.picker.flips(Knob::UnrolledChannels, self.definition)
    }

    pub fn goes_down_columns(&self, part: &Part) -> bool {
        let shape = &self.work.shape;
        let is_tall = shape.row.is_some_and(|at| part.task[at].extent() >= MIN_COLUMN_ROWS);
        // A boundary condition's clamps keep the rows of a stencil apart.
        let can_share = self.work.totals.clamped == 0 || self.work.taps() > 0;
        part.level == Level::Task && shape.down_columns.is_some() && is_tall && can_share
    }
}

impl Group {
    pub fn closed(root: Member) -> Group {
        Group { members: vec![root], tilings: Vec::new() }
    }

    pub fn new(model: &Model, root: Member) -> Group {
        let tilings = tiles::candidates(model, root.definition, &root.work.shape, &root.loops).into_iter();
        Group { tilings: tilings.map(|sizes| Tiling::new(model, &root, sizes)).collect(), members: vec![root] }
    }

    fn time_of(&self, model: &Model, tiling: &Tiling, more: (&[Member], &[Part]), load: Load) -> (f64, bool) {
        let all = || self.members.iter().zip(&tiling.parts).chain(more.0.iter().zip(more.1));
        let work: f64 = all().map(|(member, part)| member.cost(part)).sum();
        let (time, is_parallel) = model.device.time(tiling.tasks, work * tiling.fill, load);
        if !model.device.is_gpu || !tiles::is_optional_patch(&self.members[0].work.shape, &tiling.sizes) {
            return (time, is_parallel);
        }
        // A thread's points are unrolled, and each would have a loop of its own for an inline reduction.
        let unrolled = |(member, part): (&Member, &Part)| match member.work.taps() {
            0 => member.work.totals.operations as f64 * region::points(&part.task),
            _ => f64::INFINITY,
        };
        (if all().map(unrolled).sum::<f64>() > MAX_THREAD_OPERATIONS { f64::INFINITY } else { time }, is_parallel)
    }

    /// The quickest tiling, its time, and whether its tasks run in parallel.
    pub fn best(&self, model: &Model) -> Option<(&Tiling, f64, bool)> {
        let root = &self.members[0];
        let joined = root.work.shape.channels.filter(|_| root.unrolls_channels(model));
        let suitable = self.tilings.iter().filter(|it| joined.is_none_or(|at| it.sizes[at] == root.loops[at].extent()));
        let timed = suitable.map(|tiling| {
            let (time, is_parallel) = self.time_of(model, tiling, (&[], &[]), tiling.load);
            (tiling, time, is_parallel)
        });
        timed.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The least time of any tiling, for the members' work as it now stands.
    pub fn time(&self, model: &Model) -> f64 {
        let times = self.tilings.iter().map(|tiling| self.time_of(model, tiling, (&[], &[]), tiling.load).0);
        times.reduce(f64::min).unwrap_or(self.members[0].work.totals.cost / model.device.threads)
    }

    pub fn apply(&self, model: &Model, stage: StageId, members: Vec<Member>, readers: &mut Readers) -> Applicant {
        let mut applicant = Applicant { members, parts: Vec::new(), time: f64::INFINITY, work: 0.0, excess: 0.0 };
        let preference = match model.device.is_gpu {
            true => ROW_PREFERENCE,
            false => {
                model.picker.pick(Knob::Level, applicant.members[0].definition, &[ROW_PREFERENCE, 0.0, f64::INFINITY])
            }
        };
        for tiling in &self.tilings {
            let (task, row) = tiling.needs(readers);
            let widened = |needed: Region| -> Region {
                let whole = &model.stages[&stage].region;
                needed
                    .into_iter()
                    .enumerate()
                    .map(|(d, dim)| if model.is_pure(stage, d) { dim } else { whole[d] })
                    .collect()
            };
            let (task, row) = (widened(task), row.map(widened));
            let options = [row.as_ref().map(Some), Some(None)].into_iter().flatten().map(|row| {
                let (parts, load) = tiling.with_stage(model, &applicant.members, &task, row);
                let is_too_large = model.device.is_gpu && region::points(&task) > MAX_THREAD_POINTS;
                let time = self.time_of(model, tiling, (&applicant.members, &parts), load).0;
                (if is_too_large { f64::INFINITY } else { time }, parts, load)
            });
            let chosen = options.reduce(|rows, task| if task.0 * preference < rows.0 { task } else { rows });
            let (time, parts, mut load) = chosen.expect("a task can hold any stage");
            if time < applicant.time {
                let share = parts.last().map_or(0.0, |part| part.share) * tiling.tasks * tiling.fill;
                let work: f64 = applicant.members.iter().zip(&parts).map(|(member, part)| member.cost(part)).sum();
                applicant.work = work * tiling.tasks * tiling.fill;
                (applicant.time, applicant.excess) = (time, (share - 1.0).max(0.0));
            }
            load.overhead += if time.is_finite() { 0.0 } else { f64::INFINITY };
            applicant.parts.push((parts, load));
        }
        applicant
    }

    pub fn admit(&mut self, applicant: Applicant) {
        self.members.extend(applicant.members);
        for (tiling, (parts, load)) in self.tilings.iter_mut().zip(applicant.parts) {
            tiling.parts.extend(parts);
            tiling.load = load;
        }
        self.tilings.retain(|tiling| tiling.load.overhead.is_finite());
    }

    /// Notes that the members read an input, or a stage at the root.
    pub fn fetch(&mut self, model: &Model, source: Source, readers: &mut Readers) {
        let (bytes, dense) = (f64::from(model.program.element_of(source).bytes()), model.storage[&source].dense);
        for tiling in &mut self.tilings {
            let (mut task, _) = tiling.needs(readers);
            let points = region::points(&task).min(model.storage[&source].points);
            if let Some(pixels) = model.storage[&source].pixels {
                task[pixels.within] = task[pixels.within].middle(1);
            }
            let rows = region::points(&task) / task.get(dense).map_or(1.0, |dim| dim.extent() as f64);
            tiling.load.overhead += points * bytes * model.device.transfer(bytes * model.storage[&source].points)
                + rows.min(points) * SEGMENT_COST;
        }
    }
}

impl Tiling {
    fn new(model: &Model, root: &Member, sizes: Sizes) -> Tiling {
        let (shape, whole) = (&root.work.shape, &root.loops);
        let task: Region = whole.iter().zip(&sizes).map(|(bounds, &size)| bounds.middle(size)).collect();
        let count = |at: usize| (whole[at].extent() as f64 / sizes[at] as f64).ceil();
        let tasks: f64 = (0..sizes.len()).map(count).product();

        let (step, mut row, mut rows) = (shape.block.map_or(1, |block| block.rows.into()), task.clone(), 1.0);
        for &at in shape.outer.iter().skip_while(|&&at| Some(at) != shape.row) {
            row[at] = task[at].middle(if Some(at) == shape.row { step } else { 1 });
            rows *= (task[at].extent() as f64 / row[at].extent() as f64).ceil();
        }
        let has_rows = !model.device.is_gpu && shape.row.is_some_and(|at| sizes[at] > step);
        let fill = region::points(whole) / (tasks * region::points(&task));
        let stage = &model.stages[&root.definition.stage];
        let bytes = stage.point_bytes * region::points(&stage.region);
        let mut overhead = root.runs(&task) * (ROW_COST + SEGMENT_COST) + bytes * model.device.transfer(bytes) / tasks;
        if model.is_left_unwritten(root.definition) {
            overhead = 0.0;
        }
        if let Some(at) = shape.factorable.filter(|&at| count(at) > 1.0) {
            // The partial results are cleared, and merged by one thread.
            overhead += (region::points(&stage.region) + ROW_COST) * model.device.threads * count(at) / tasks;
        }
        let part = Part { level: Level::Row, share: root.share(model, &task), row: has_rows.then_some(row), task };
        Tiling { sizes, tasks, fill, rows, parts: vec![part], load: Load::with_overhead(overhead) }
    }

    /// What the readers need in a task, and in a row if they all go by rows.
    fn needs(&self, readers: &mut Readers) -> (Region, Option<Region>) {
        let needs = readers.iter_mut().map(|(member, footprint)| {
            let Part { task, row, .. } = &self.parts[*member];
            (footprint.over(task), row.as_ref().map(|row| footprint.over(row)))
        });
        let both = |a: (Region, Option<Region>), b: (Region, Option<Region>)| {
            (region::hull(a.0, b.0), a.1.zip(b.1).map(|(a, b)| region::hull(a, b)))
        };
        needs.reduce(both).expect("a stage has a reader")
    }

    /// The parts of a stage's definitions, if it is computed for each `row` or else for the `task`, and the new load.
    fn with_stage(&self, model: &Model, members: &[Member], task: &Region, row: Option<&Region>) -> (Vec<Part>, Load) {
        let stage = members[0].definition.stage;
        let slides = |row: &Region| {
            let mut moving = (0..task.len()).filter(|&d| task[d] != row[d]);
            let is_along_rows = moving.next().is_some_and(|d| d != model.storage[&Source::Stage(stage, 0)].dense);
            is_along_rows && moving.next().is_none() && self.rows * region::points(row) > 1.1 * region::points(task)
        };
        let level = row.map_or(Level::Task, |row| if slides(row) { Level::Sliding } else { Level::Row });
        let (computed, times) = row.filter(|_| level == Level::Row).map_or((task, 1.0), |row| (row, self.rows));
        let (bytes, mut load) = (model.stages[&stage].point_bytes, self.load);
        load.hold(bytes * region::points(row.unwrap_or(task)), row.is_some() || model.device.is_gpu);
        load.passed += bytes * region::points(computed) * times;
        load.overhead += ROW_COST * if row.is_some() { self.rows } else { 1.0 };

        let part = |member: &Member| {
            let loops = |region: &Region| model.loops_over(member.definition, region);
            let computed = loops(computed);
            load.overhead += ROW_COST * member.runs(&computed) * times;
            let share = member.share(model, &computed) * times;
            Part { level, task: loops(task), row: row.map(loops), share }
        };
        (members.iter().map(part).collect(), load)
    }
}
