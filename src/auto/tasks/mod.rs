//! A group's tiling on a CPU, and its time.
//!
//! The root's loops are cut into tasks, and a task goes row by row. A member is computed once for the task, or for each
//! row, where it may slide. If a member sums over a domain, what it reads may instead be computed for each step of that.
//!
//! ```text
//! parallel task                  a tile of the root
//!   Level::Task                  all that the tile needs
//!   for r in a member's domain
//!     Level::Step                all that the tile needs in this step
//!     for y, x: member += ..
//!   for row
//!     Level::Row                 all that the row needs
//!     Level::Sliding             what the rows before did not need
//!     for x: root
//! ```

mod load;
pub mod sizes;

use std::rc::Rc;

use load::Load;
use sizes::Sizes;

use super::choices::Knob;
use super::group::{self, Newcomer, Reader, Step, Tiling};
use super::model::Model;
use super::region::{self, Bounds, Region};
use super::shape::BlockKind;
use crate::ir::{Site, Source};

/// Rows of different stages that take turns overlap their waits for memory with arithmetic.
const ROW_PREFERENCE: f64 = 1.02;
const MIN_COLUMN_ROWS: i64 = 32;
/// The elements to which a row's length is in effect rounded up.
const GRAIN: f64 = 16.0;

pub type Member = group::Member<Tasks>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Task,
    Row,
    Sliding,
    /// With the member that has the domain.
    Step(usize),
}

/// What one member computes in a task.
pub struct Part {
    pub level: Level,
    /// What its loops cover in the task, and if it is computed by rows, in one.
    task: Region,
    row: Option<Region>,
    step: Option<Step>,
    /// As a share of its whole work.
    share: f64,
}

#[derive(Clone)]
pub struct Tasks {
    pub sizes: Sizes,
    count: f64,
    /// How full an average task is.
    fill: f64,
    /// The iterations of the loop over rows in a task.
    rows: f64,
    /// By member.
    pub parts: Vec<Rc<Part>>,
    load: Load,
}

impl Part {
    /// What its loops cover, when they start.
    pub fn covered(&self) -> &Region {
        self.step.as_ref().filter(|_| self.level != Level::Task).map_or(&self.task, |step| &step.loops)
    }
}

impl Member {
    /// Vectors and register tiles are computed whole.
    fn effort(&self, loops: &[Bounds]) -> f64 {
        let shape = &self.work.shape;
        let grain = |at: usize| match shape.block {
            Some(block) if shape.row == Some(at) && block.kind != BlockKind::Consumer => block.rows.into(),
            _ if shape.along == Some(at) && shape.is_vector => GRAIN,
            _ => 1.0,
        };
        loops.iter().enumerate().map(|(at, bounds)| (bounds.extent() as f64 / grain(at)).ceil() * grain(at)).product()
    }

    fn share(&self, loops: &[Bounds]) -> f64 {
        self.effort(loops) / self.effort(&self.loops)
    }

    /// How often its innermost loop starts.
    fn runs(&self, loops: &[Bounds]) -> f64 {
        self.work.shape.outer.iter().map(|&at| loops[at].extent() as f64).product()
    }

    fn cost(&self, part: &Part) -> f64 {
        // The first row of a column has none to take over from.
        let rows = self.work.shape.row.map_or(1.0, |at| part.covered()[at].extent() as f64);
        let kept = self
            .work
            .shape
            .down_columns
            .filter(|_| self.goes_down_columns(part))
            .map_or(1.0, |kept| kept + (1.0 - kept) / rows);
        part.share * kept * self.cost_in(&part.task)
    }

    pub fn goes_down_columns(&self, part: &Part) -> bool {
        let shape = &self.work.shape;
        let is_tall = shape.row.is_some_and(|at| part.covered()[at].extent() >= MIN_COLUMN_ROWS);
        // A boundary condition's clamps keep the rows of a stencil apart.
        let can_share = self.work.totals.clamped == 0 || self.work.taps() > 0;
        matches!(part.level, Level::Task | Level::Step(_)) && shape.down_columns.is_some() && is_tall && can_share
    }
}

impl Tiling for Tasks {
    type Facts = ();

    fn candidates(model: &Model, root: &mut Member) -> Vec<Tasks> {
        sizes::candidates(&root.work.shape, &root.loops).into_iter().map(|it| Tasks::new(model, root, it)).collect()
    }

    fn time(&self, model: &Model, members: &[&Member]) -> f64 {
        self.times(model, members).into_iter().fold(f64::INFINITY, f64::min)
    }

    fn with_stage(&self, model: &Model, members: &[&Member], stage: &mut Newcomer) -> Option<(Tasks, f64)> {
        let (id, new) = (stage.stage, &members[self.parts.len()..]);
        let task = stage.needed(model, |at| Some(&self.parts[at].task))?;
        let timed = |tasks: Tasks| (tasks.time(model, members), tasks);
        let mut best = timed(self.with_parts(model, new, Level::Task, [&task; 2], 1.0));

        if let Some(Step { search, count, loops: step }) =
            stage.needed_in_step(model, |at| self.parts[at].step.as_ref())
        {
            let mut tasks = self.with_parts(model, new, Level::Step(search), [&task, &step], count);
            if !self.has_steps(search) {
                // Its sums leave the registers.
                let (member, part) = (members[search], &self.parts[search]);
                tasks.load.passed += model.stages[&member.definition.stage].point_bytes * region::points(&part.task);
                tasks.load.overhead += model.device.costs.row * member.runs(&part.task) * count;
            }
            let stepped = timed(tasks);
            // The producers that are still to come would have all steps' points too.
            let is_volume = model.searches.contains(&members[search].definition.stage)
                && region::points(&step) * count < 2.0 * region::points(&task);
            if (is_volume || stepped.0 < best.0) != model.picker.flips(Knob::Level, new[0].definition) {
                best = stepped;
            }
        } else if !model.searches.contains(&id)
            && let Some(row) = stage.needed(model, |at| self.parts[at].row.as_ref())
        {
            let mut moving = (0..task.len()).filter(|&d| task[d] != row[d]);
            let slides = moving.next().is_some_and(|d| d != model.storage[&Source::Stage(id, 0)].dense)
                && moving.next().is_none()
                && !stage.is_read_in_cycles(model)
                && self.rows * region::points(&row) > 1.1 * region::points(&task);
            let level = if slides { Level::Sliding } else { Level::Row };
            let by_rows = timed(self.with_parts(model, new, level, [&task, &row], self.rows));
            if by_rows.0
                <= best.0 * model.picker.pick(Knob::Level, new[0].definition, &[ROW_PREFERENCE, 0.0, f64::INFINITY])
            {
                best = by_rows;
            }
        }
        Some((best.1, best.0))
    }

    fn fetch(&mut self, model: &Model, members: &[Member], source: Source, readers: &mut [Reader]) {
        let (bytes, storage) = (f64::from(model.program.element_of(source).bytes()), model.storage[&source]);
        let mut task = group::needed(readers, |at| Some(&self.parts[at].task)).expect("it has a reader");
        // The box around reads that lie far apart is mostly empty.
        let loads = |it: &Reader| {
            it.reads.len() as f64 * region::points(&self.parts[it.member].task) * members[it.member].work.rolled_steps()
        };
        let (whole, most) = (region::points(&task), readers.iter().map(loads).sum::<f64>());
        let points = whole.min(storage.points).min(most);
        if let Some(pixels) = storage.pixels {
            task[pixels.within] = task[pixels.within].middle(1);
        }
        let rows = region::points(&task) * (most / whole).min(1.0)
            / task.get(storage.dense).map_or(1.0, |dim| dim.extent() as f64);
        self.load.overhead += points * bytes * model.device.transfer(bytes * storage.points)
            + rows.min(points) * model.device.costs.segment;
    }

    fn suits(&self, model: &Model, root: &Member) -> bool {
        let joined = root.work.shape.channels.filter(|_| root.unrolls_channels(model));
        joined.is_none_or(|at| self.sizes[at] == root.loops[at].extent())
    }

    fn repeats(&self, index: usize) -> f64 {
        self.parts[index].share * self.count * self.fill
    }

    fn site(&self, index: usize, root: String) -> Site {
        match self.parts[index].level {
            Level::Task => Site::Tile(root),
            Level::Row => Site::Row(root),
            Level::Sliding => Site::Sliding(root),
            Level::Step(_) => Site::Step(root),
        }
    }
}

impl Tasks {
    fn new(model: &Model, root: &Member, sizes: Sizes) -> Tasks {
        let (shape, whole, costs) = (&root.work.shape, &root.loops, &model.device.costs);
        let task: Region = whole.iter().zip(&sizes).map(|(bounds, &size)| bounds.middle(size)).collect();
        let along = |at: usize| (whole[at].extent() as f64 / sizes[at] as f64).ceil();
        let count: f64 = (0..sizes.len()).map(along).product();

        let (step, mut row, mut rows) = (shape.block.map_or(1, |block| block.rows.into()), task.clone(), 1.0);
        for &at in shape.outer.iter().skip_while(|&&at| Some(at) != shape.row) {
            row[at] = task[at].middle(if Some(at) == shape.row { step } else { 1 });
            rows *= (task[at].extent() as f64 / row[at].extent() as f64).ceil();
        }
        let row = shape.row.is_some_and(|at| sizes[at] > step).then_some(row);
        let fill = region::points(whole) / (count * region::points(&task));
        let stage = &model.stages[&root.definition.stage];
        let bytes = model.bytes_of(root.definition.stage);
        let mut overhead =
            root.runs(&task) * (costs.row + costs.segment) + bytes * model.device.transfer(bytes) / count;
        if model.is_left_unwritten(root.definition) {
            overhead = 0.0;
        }
        if let Some(at) = shape.factorable.filter(|&at| along(at) > 1.0) {
            // The partial results are cleared, and merged by one thread.
            overhead += (region::points(&stage.region) + costs.row) * model.device.threads * along(at) / count;
        }
        let part = Part { level: Level::Row, share: root.share(&task), row, step: None, task };
        Tasks { sizes, count, fill, rows, parts: vec![Rc::new(part)], load: Load::with_overhead(overhead) }
    }

    /// On one thread, and on all.
    fn times(&self, model: &Model, members: &[&Member]) -> [f64; 2] {
        let work: f64 = members.iter().zip(&self.parts).map(|(member, part)| member.cost(part)).sum();
        let columns = members.iter().zip(&self.parts).filter(|(member, part)| member.goes_down_columns(part));
        let bytes = |(member, part): (&&Member, &Rc<Part>)| {
            model.stages[&member.definition.stage].point_bytes * region::points(&part.task)
        };
        self.load.times(&model.device, self.count, work * self.fill, columns.map(bytes).sum())
    }

    pub fn is_parallel(&self, model: &Model, members: &[&Member]) -> bool {
        let [serial, parallel] = self.times(model, members);
        parallel < serial
    }

    /// Whether a stage is computed inside the loops over a member's domain.
    pub fn has_steps(&self, search: usize) -> bool {
        self.parts.iter().any(|part| part.level == Level::Step(search))
    }

    /// With a stage's definitions, which compute `each` of it `times` over, and `task` in all.
    fn with_parts(
        &self,
        model: &Model,
        new: &[&Member],
        level: Level,
        [task, each]: [&Region; 2],
        times: f64,
    ) -> Tasks {
        let (mut tasks, row_cost) = (self.clone(), model.device.costs.row);
        let (computed, repeats) = if level == Level::Sliding { (task, 1.0) } else { (each, times) };
        let bytes = model.stages[&new[0].definition.stage].point_bytes;
        tasks.load.hold(bytes * region::points(each), level != Level::Task);
        tasks.load.passed += bytes * region::points(computed) * repeats;
        tasks.load.overhead += row_cost * times;
        for member in new {
            let (shape, loops) = (&member.work.shape, |region: &Region| model.loops_over(member.definition, region));
            let (task, computed) = (loops(task), loops(computed));
            tasks.load.overhead += row_cost * member.runs(&computed) * repeats;
            let step = match level {
                Level::Step(search) => Some(Step { search, count: times, loops: computed.clone() }),
                Level::Task if !shape.inner.is_empty() && shape.block.is_none() => {
                    let mut one = task.clone();
                    shape.inner.iter().for_each(|&at| one[at] = task[at].middle(1));
                    Some(Step {
                        search: tasks.parts.len(),
                        count: region::points(&task) / region::points(&one),
                        loops: one,
                    })
                }
                _ => None,
            };
            let row = matches!(level, Level::Row | Level::Sliding).then(|| loops(each));
            tasks.parts.push(Rc::new(Part { level, task, row, step, share: member.share(&computed) * repeats }));
        }
        tasks
    }
}
