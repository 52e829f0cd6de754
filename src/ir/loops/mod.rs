//! The loops of one definition, as directives split, fuse, reorder and mark them.
//!
//! This is the one account of those directives. Lowering builds its loops from it, `rfactor` reshapes a domain by it,
//! and the export to Halide follows it.
//!
//! A nest starts with an axis for each of the definition's variables. A split or a fuse adds axes and records a
//! `Transform`, so that `Axes` can work back from the counters of the final loops to the variables. An axis inherits
//! from its parents whether its iterations can touch the same point, which decides what may be done with it.

mod atomics;
mod axes;
mod dependence;
mod scan;
mod tails;

pub use axes::Axes;
pub use dependence::Dependence;
use dependence::Freedom;
pub use scan::Scan;
pub use tails::Demand;

use crate::ir::{
    Asked, DefinitionId, Diagnostic, Location, LoopDirective, LoopId, LoopKind, MAX_COORDINATE, Map, Op, Partitioning,
    Program, StageKind, Step, StoreMode, Tail,
};

const MAX_LANES: u32 = 1024;
const MAX_LOOPS: usize = 32;

pub type AxisId = usize;

/// A loop, or one that has since been split or fused. It counts from zero.
#[derive(Debug)]
pub struct Axis {
    /// `None` if no directive can name it.
    pub id: Option<LoopId>,
    pub name: String,
    pub kind: LoopKind,
    /// The directive that last touched it.
    pub location: Location,
    pub partitioning: Option<Asked<Partitioning>>,
    /// Whether it comes from a reduction domain.
    pub is_reduction: bool,
    /// Whether two of its iterations can touch the same point.
    pub is_ordered: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Transform {
    Split {
        whole: AxisId,
        outer: AxisId,
        inner: AxisId,
        factor: i64,
        tail: Option<Asked<Tail>>,
    },
    Fuse {
        inner: AxisId,
        outer: AxisId,
        fused: AxisId,
    },
    /// Adds an axis of one iteration.
    Unit,
}

#[derive(Debug)]
pub struct Nest {
    pub definition: DefinitionId,
    /// An extern stage has variables, but no loops.
    pub is_extern: bool,
    /// The definition's variables come first: those of its domain, then its pure coordinates.
    pub axes: Vec<Axis>,
    /// By variable.
    pub demands: Vec<Option<Demand>>,
    pub transforms: Vec<Transform>,
    /// The axes that are loops now, outermost first.
    pub order: Vec<AxisId>,
    freedom: Freedom,
    scan: Option<Scan>,
    current: Map<LoopId, AxisId>,
}

impl Nest {
    pub fn new(program: &Program, definition: DefinitionId, dependence: Dependence) -> Nest {
        Nest::over(program, definition, program.loops_of(definition), dependence)
    }

    /// For a definition that has these loops, innermost first, in place of its own.
    pub(super) fn over(program: &Program, definition: DefinitionId, loops: &[LoopId], dependence: Dependence) -> Nest {
        let (stage, Dependence { ordered, freedom, scan }) = (program.stage(definition.stage), dependence);
        let location = program.update_at(definition).map_or(stage.location, |update| update.location);
        let axis = |(index, &id): (usize, &LoopId)| Axis {
            id: Some(id),
            name: program.loop_name(id).name.clone(),
            kind: LoopKind::Serial,
            location,
            partitioning: None,
            is_reduction: index < ordered.len(),
            is_ordered: ordered.get(index) == Some(&true),
        };
        let is_extern = matches!(stage.kind, StageKind::Extern(_));
        Nest {
            definition,
            is_extern,
            axes: loops.iter().enumerate().map(axis).collect(),
            demands: vec![None; loops.len()],
            transforms: Vec::new(),
            order: (0..if is_extern { 0 } else { loops.len() }).rev().collect(),
            freedom,
            scan,
            current: loops.iter().copied().zip(0..).collect(),
        }
    }

    pub fn loops(&self) -> impl Iterator<Item = &Axis> {
        self.order.iter().map(|&axis| &self.axes[axis])
    }

    pub fn loop_at(&self, depth: usize) -> &Axis {
        &self.axes[self.order[depth]]
    }

    /// What a loop is now, or was until it was split or fused.
    pub fn axis_of(&self, id: LoopId) -> Option<&Axis> {
        self.current.get(&id).map(|&axis| &self.axes[axis])
    }

    /// Whether the directives have only reshaped the loops over the domain, for one thread.
    /// An inline reduction can then stay inside its consumer.
    pub fn reshapes_only_domain(&self) -> bool {
        let is_untouched = |&axis: &AxisId| axis < self.demands.len() && self.axes[axis].kind == LoopKind::Serial;
        let pure = self.axes[..self.demands.len()].iter().filter(|axis| !axis.is_reduction).count();
        let (outer, inner) = self.order.split_at(pure.min(self.order.len()));
        outer.iter().all(|axis| !self.axes[*axis].is_reduction && is_untouched(axis))
            && inner.iter().all(|&axis| self.axes[axis].is_reduction && !self.axes[axis].kind.is_concurrent())
    }

    /// How an update with this operator must write, given which of its iterations run at once.
    pub fn store_mode(&self, operator: Op) -> StoreMode {
        let ordered = || self.loops().filter(|axis| axis.is_ordered);
        match () {
            () if ordered().any(|axis| axis.kind.is_concurrent()) => StoreMode::Atomic(operator),
            () if ordered().any(|axis| axis.kind == LoopKind::Vector) => StoreMode::Combine(operator),
            () => StoreMode::Assign,
        }
    }

    /// Whether the steps of the update may run in any order.
    pub fn may_reorder(&self) -> bool {
        matches!(self.freedom, Freedom::Reorder | Freedom::Atomic)
    }

    /// The variable along which the update is a running total, if it is one.
    pub fn scan_axis(&self) -> Option<AxisId> {
        self.scan.map(|scan| scan.position)
    }

    /// The running total that the update is, if it is vectorized along that.
    pub fn vectorized_scan(&self) -> Option<Scan> {
        let has_lanes = |axis: &Axis| axis.is_ordered && matches!(axis.kind, LoopKind::Vector | LoopKind::GpuLanes);
        self.scan.filter(|_| self.loops().any(has_lanes))
    }

    /// Whether the iterations of an axis are consecutive steps of a running total.
    fn steps_along_scan(&self, axis: AxisId) -> bool {
        let whole = self.transforms.iter().rev().fold(axis, |part, transform| match *transform {
            Transform::Split { whole, inner, .. } if inner == part => whole,
            _ => part,
        });
        self.scan.is_some_and(|scan| scan.position == whole)
    }

    /// Whether any loop that was made from `axis` passes `test`.
    pub fn any_loop_from(&self, axis: AxisId, test: impl Fn(&Axis) -> bool) -> bool {
        let mut derived = vec![axis];
        for transform in &self.transforms {
            match *transform {
                Transform::Split { whole, outer, inner, .. } if derived.contains(&whole) => {
                    derived.extend([outer, inner])
                }
                Transform::Fuse { inner, outer, fused } if derived.contains(&inner) || derived.contains(&outer) => {
                    derived.push(fused)
                }
                _ => {}
            }
        }
        derived.into_iter().any(|axis| test(&self.axes[axis]))
    }

    /// A serial axis that takes over the nature of `parents`.
    fn add_axis(&mut self, program: &Program, id: LoopId, location: Location, parents: &[AxisId]) -> AxisId {
        let parents = || parents.iter().map(|&parent| &self.axes[parent]);
        self.axes.push(Axis {
            id: Some(id),
            name: program.loop_name(id).name.clone(),
            kind: LoopKind::Serial,
            location,
            partitioning: parents().find_map(|parent| parent.partitioning),
            is_reduction: parents().any(|parent| parent.is_reduction),
            is_ordered: parents().any(|parent| parent.is_ordered),
        });
        self.current.insert(id, self.axes.len() - 1);
        self.axes.len() - 1
    }

    /// Where a loop is in the nest, from the outside.
    pub fn depth_of(&self, program: &Program, id: LoopId, step: &Step) -> Result<usize, Diagnostic> {
        let depth = self.current.get(&id).and_then(|axis| self.order.iter().position(|each| each == axis));
        depth.ok_or_else(|| {
            let (method, name) = (step.method, program.describe_loop(id));
            let (cause, remedy) = if program.loop_name(id).definition != self.definition {
                let owner = program.describe(self.definition);
                (format!("`{method}` mixes {name} with loops of {owner}"), "give it loops of one definition")
            } else if self.is_extern {
                (format!("`{method}` names {name}, an extern stage, which has no loops"), "schedule its consumer")
            } else if self.current.contains_key(&id) {
                (
                    format!("`{method}` names {name}, which has been split or fused"),
                    "use a loop that the split or fuse returned",
                )
            } else {
                (
                    format!("`{method}` names {name}, which `rfactor` took away"),
                    "use the loops of the updates that it returns",
                )
            };
            Diagnostic::new(step.location, cause, remedy)
        })
    }

    /// As `depth_of`, for a directive that needs a plain serial loop.
    fn depth_of_serial(&self, program: &Program, id: LoopId, step: &Step) -> Result<usize, Diagnostic> {
        let depth = self.depth_of(program, id, step)?;
        let axis = &self.axes[self.order[depth]];
        if axis.kind != LoopKind::Serial {
            let (method, name) = (step.method, program.describe_loop(id));
            let cause = format!("`{method}` names {name}, which was made {} at {}", describe(axis.kind), axis.location);
            return Err(Diagnostic::new(
                step.location,
                cause,
                "split and fuse a loop first, then give each part one role",
            ));
        }
        Ok(depth)
    }

    pub fn apply(&mut self, program: &Program, directive: &LoopDirective, step: &Step) -> Result<(), Diagnostic> {
        match *directive {
            LoopDirective::Split { whole, outer, inner, factor } => {
                self.split(program, whole, [outer, inner], factor, step)
            }
            LoopDirective::Fuse { inner, outer, fused } => self.fuse(program, [inner, outer], fused, step),
            LoopDirective::Reorder(ref loops) => self.reorder(program, loops, step),
            LoopDirective::Channels { whole, copies, count } => self.unroll_inside(program, whole, copies, count, step),
            LoopDirective::Mark(id, kind) => self.mark(program, id, kind, step),
            LoopDirective::Partition(id, value) => {
                let axis = self.order[self.depth_of(program, id, step)?];
                choose(&mut self.axes[axis].partitioning, value, step, &program.describe_loop(id))
            }
            LoopDirective::Tail(id, value) => {
                let axis = self.current.get(&id).copied();
                let slot = self.transforms.iter_mut().find_map(|transform| match transform {
                    Transform::Split { outer, tail, .. } if Some(*outer) == axis => Some(tail),
                    _ => None,
                });
                let Some(slot) = slot else {
                    let cause =
                        format!("`tail` names {}, which is not the outer part of a split", program.describe_loop(id));
                    return step.refuse(cause, "name the first loop that `split` returned, or one that was vectorized");
                };
                choose(slot, value, step, &program.describe_loop(id))
            }
        }
    }

    fn split(
        &mut self,
        program: &Program,
        id: LoopId,
        parts: [LoopId; 2],
        factor: u32,
        step: &Step,
    ) -> Result<(), Diagnostic> {
        // A loop that keeps its name keeps its role, so `parallel` and `vectorize` go in either order.
        let (depth, limit) = match id == parts[0] {
            true => (self.depth_of(program, id, step)?, MAX_LANES),
            false => (self.depth_of_serial(program, id, step)?, MAX_COORDINATE as u32),
        };
        if !(1..=limit).contains(&factor) {
            let cause = format!("`{}` of {} has the factor {factor}", step.method, program.describe_loop(id));
            return step.refuse(cause, format!("use one from 1 to {limit}"));
        }
        if self.order.len() == MAX_LOOPS {
            let cause = format!("{} has too many loops", program.describe(self.definition));
            return step.refuse(cause, format!("use at most {MAX_LOOPS}"));
        }
        let whole = self.order[depth];
        let [outer, inner] = parts.map(|id| self.add_axis(program, id, step.location, &[whole]));
        self.axes[outer].kind = std::mem::replace(&mut self.axes[whole].kind, LoopKind::Serial);
        self.axes[inner].partitioning = None;
        self.order.splice(depth..=depth, [outer, inner]);
        self.transforms.push(Transform::Split { whole, outer, inner, factor: factor.into(), tail: None });
        Ok(())
    }

    fn fuse(&mut self, program: &Program, ids: [LoopId; 2], fused: LoopId, step: &Step) -> Result<(), Diagnostic> {
        let (within, around) =
            (self.depth_of_serial(program, ids[0], step)?, self.depth_of_serial(program, ids[1], step)?);
        if within != around + 1 {
            let [inner, outer] = ids.map(|id| program.describe_loop(id));
            let cause = format!("`fuse` needs {inner} to lie directly inside {outer}");
            return step.refuse(cause, "name the inner loop first, and `reorder` the two next to each other");
        }
        let (inner, outer) = (self.order[within], self.order[around]);
        let fused = self.add_axis(program, fused, step.location, &[inner, outer]);
        self.transforms.push(Transform::Fuse { inner, outer, fused });
        self.order.splice(around..=within, [fused]);
        Ok(())
    }

    fn reorder(&mut self, program: &Program, loops: &[LoopId], step: &Step) -> Result<(), Diagnostic> {
        let mut depths = loops.iter().map(|&id| self.depth_of(program, id, step)).collect::<Result<Vec<_>, _>>()?;
        let axes: Vec<AxisId> = depths.iter().map(|&depth| self.order[depth]).collect();
        depths.sort_unstable_by(|a, b| b.cmp(a));
        if depths.windows(2).any(|pair| pair[0] == pair[1]) {
            let cause = format!("`{}` names a loop of {} twice", step.method, program.describe(self.definition));
            return step.refuse(cause, "name each once");
        }
        let before = self.order.clone();
        depths.into_iter().zip(axes).for_each(|(depth, axis)| self.order[depth] = axis);
        let is_ordered = |axis: &&AxisId| self.axes[**axis].is_ordered;
        match before.iter().filter(is_ordered).zip(self.order.iter().filter(is_ordered)).find(|(a, b)| a != b) {
            Some((&moved, _)) => self.check_order_is_free(program, moved, step),
            None => Ok(()),
        }
    }

    /// `id` is a pure coordinate, so it may pass any other loop.
    fn unroll_inside(
        &mut self,
        program: &Program,
        id: LoopId,
        copies: LoopId,
        count: u32,
        step: &Step,
    ) -> Result<(), Diagnostic> {
        let is_untouched = |&depth: &usize| self.order[depth] < self.demands.len();
        let Some(depth) = self.depth_of_serial(program, id, step).ok().filter(is_untouched) else {
            let cause = format!("`{}` unrolls {}, which has another directive", step.method, program.describe_loop(id));
            return step.refuse(cause, "remove that one, or use `layout` and schedule the channels yourself");
        };
        self.order[depth..].rotate_left(1);
        self.split(program, id, [id, copies], count, step)?;
        self.mark(program, copies, LoopKind::Unrolled, step)
    }

    fn check_order_is_free(&self, program: &Program, axis: AxisId, step: &Step) -> Result<(), Diagnostic> {
        let (reason, remedy) = match self.freedom {
            Freedom::None => (
                "its iterations depend on each other",
                "apply it to another loop, or write the update with an operator such as `add`, without reading the stage",
            ),
            Freedom::ExactFloats => (
                "floats would round differently",
                "opt in with `atomic` or `rfactor`, or with `fast_math` if no coordinate depends on it",
            ),
            Freedom::Reorder | Freedom::Atomic => return Ok(()),
        };
        let (name, owner) = (self.axes[axis].name.trim_end_matches(".lanes"), program.describe(self.definition));
        step.refuse(format!("`{}` of loop `{name}` would change the result of {owner}: {reason}", step.method), remedy)
    }

    fn mark(&mut self, program: &Program, id: LoopId, kind: LoopKind, step: &Step) -> Result<(), Diagnostic> {
        let (axis, method) = (self.order[self.depth_of(program, id, step)?], step.method);
        // The innermost threads that `gpu_tile` made may become lanes.
        if (self.axes[axis].kind, kind) != (LoopKind::GpuThreads(0), LoopKind::GpuLanes) {
            self.depth_of_serial(program, id, step)?;
        }
        if matches!(kind, LoopKind::GpuBlocks(3..) | LoopKind::GpuThreads(3..)) {
            return step.refuse(format!("`{method}` has more than three loops"), "`fuse` some of them first");
        }
        if (kind == LoopKind::Vector || kind.is_gpu())
            && let Some(other) = self.loops().find(|axis| axis.kind == kind)
        {
            let owner = program.describe(self.definition);
            let cause = format!("{owner} already has a loop that is {}, from {}", describe(kind), other.location);
            let takes_three = matches!(kind, LoopKind::GpuBlocks(_) | LoopKind::GpuThreads(_));
            let several =
                if takes_three { "which takes up to three loops" } else { "and `fuse` loops to cover several" };
            return step.refuse(cause, format!("give it one `{method}`, {several}"));
        }
        let has_scan = kind == LoopKind::Vector || kind == LoopKind::GpuLanes && atomics::LANES_SCAN;
        let is_scan = has_scan && self.steps_along_scan(axis);
        if self.axes[axis].is_ordered && kind != LoopKind::Unrolled && !is_scan {
            if kind.is_concurrent() && self.freedom != Freedom::None {
                self.check_threads_may_meet(program, id, kind, step)?;
            }
            self.check_order_is_free(program, axis, step)?;
        }
        (self.axes[axis].kind, self.axes[axis].location) = (kind, step.location);
        Ok(())
    }

    fn check_threads_may_meet(
        &self,
        program: &Program,
        id: LoopId,
        kind: LoopKind,
        step: &Step,
    ) -> Result<(), Diagnostic> {
        let types = program.element_types(self.definition.stage);
        let remedy = match () {
            () if let Some(remedy) = atomics::missing_atomics(&types, kind.is_gpu()) => remedy,
            () if self.freedom != Freedom::Atomic => "make the update `atomic`, or use `rfactor`",
            () => return Ok(()),
        };
        let cause = format!("`{}` would make threads race: they could update one point", step.method);
        step.refuse(format!("{cause} from different iterations of {}", program.describe_loop(id)), remedy)
    }

    /// Makes a kernel of one thread of the whole nest, unless it has GPU loops. Says whether it did.
    pub fn wrap_in_kernel(&mut self, location: Location) -> bool {
        if self.is_extern || self.loops().any(|axis| axis.kind.is_gpu()) {
            return false;
        }
        let (name, kind) = ("single".into(), LoopKind::GpuBlocks(0));
        self.axes.push(Axis {
            id: None,
            name,
            kind,
            location,
            partitioning: None,
            is_reduction: false,
            is_ordered: false,
        });
        self.transforms.push(Transform::Unit);
        self.order.insert(0, self.axes.len() - 1);
        true
    }

    /// Checks what depends on the final order and roles of the loops.
    pub fn finish(&mut self, program: &Program) -> Result<(), Diagnostic> {
        let owner = || program.describe(self.definition);
        let stray =
            self.loops().skip_while(|axis| axis.kind != LoopKind::Vector).find(|axis| axis.kind.is_concurrent());
        if let Some(Axis { name, kind, location, .. }) = stray {
            let cause =
                format!("loop `{name}` of {} is {}, but lies inside a vectorized loop", owner(), describe(*kind));
            return Err(Diagnostic::new(*location, cause, "`reorder` it outside"));
        }
        self.make_room_for_lanes(program)?;
        tails::resolve(program, self)
    }

    /// Moves the axes of threads up by one, if lanes have taken their first.
    fn make_room_for_lanes(&mut self, program: &Program) -> Result<(), Diagnostic> {
        let find = |kind| self.loops().find(|axis| axis.kind == kind);
        let (Some(lanes), Some(_)) = (find(LoopKind::GpuLanes), find(LoopKind::GpuThreads(0))) else { return Ok(()) };
        if find(LoopKind::GpuThreads(2)).is_some() {
            let cause = format!("{} has GPU lanes and three more axes of threads", program.describe(self.definition));
            return Err(Diagnostic::new(lanes.location, cause, "`fuse` some of them first"));
        }
        for axis in &mut self.axes {
            if let LoopKind::GpuThreads(number) = &mut axis.kind {
                *number += 1;
            }
        }
        Ok(())
    }
}

/// Records a choice about a loop, unless that would overrule an earlier one.
fn choose<T: Copy + PartialEq>(
    slot: &mut Option<Asked<T>>,
    value: T,
    step: &Step,
    name: &str,
) -> Result<(), Diagnostic> {
    match slot.replace(Asked { value, location: step.location }) {
        Some(first) if first.value != value => step
            .refuse(format!("`{}` of {name} contradicts the directive at {}", step.method, first.location), "keep one"),
        _ => Ok(()),
    }
}

pub fn describe(kind: LoopKind) -> &'static str {
    match kind {
        LoopKind::Serial => "serial",
        LoopKind::Parallel => "parallel",
        LoopKind::Unrolled => "unrolled",
        LoopKind::Vector => "vectorized",
        LoopKind::GpuBlocks(_) => "an axis of GPU blocks",
        LoopKind::GpuThreads(_) => "an axis of GPU threads",
        LoopKind::GpuLanes => "an axis of GPU lanes",
    }
}
