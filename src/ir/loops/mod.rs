//! The loops of one definition, as directives split, fuse, reorder and mark them.
//!
//! This is the one account of those directives. Lowering builds its loops from it, `rfactor` reshapes a domain by it,
//! and the export to Halide follows it.
//!
//! A nest starts with an axis for each of the definition's variables. A split or a fuse adds axes and records a
//! `Transform`, so that `Axes` can work back from the counters of the final loops to the variables. Once all directives are
//! in, `legality` takes the definition's `Dependence` through the same transforms.

mod axes;
mod conflicts;
mod dependence;
mod distances;
mod legality;
mod running;
mod scan;
mod skew;
mod tails;

pub use axes::Axes;
pub use dependence::Dependence;
use dependence::Freedom;
pub use running::Running;
pub use scan::Scan;
pub use tails::Demand;

use crate::ir::{
    Asked, DefinitionId, Diagnostic, ExprId, Location, LoopDirective, LoopId, LoopKind, MAX_COORDINATE, Map, Op,
    Partitioning, Program, StageKind, Step, StoreMode, Tail,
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
    pub method: &'static str,
    pub location: Location,
    pub partitioning: Option<Asked<Partitioning>>,
    /// Whether it comes from a reduction domain.
    pub is_reduction: bool,
    /// Whether two of its iterations can touch the same point.
    pub is_ordered: bool,
    /// Whether they can do so within one iteration of the loops around it. Unless it is a loop that runs at once or
    /// belongs to a recursion, this is only known after `find_carriers`.
    pub carries: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Transform {
    Split {
        whole: AxisId,
        outer: AxisId,
        inner: AxisId,
        factor: i64,
        /// As in `LoopDirective::Split`, in the program's arena.
        size: Option<ExprId>,
        tail: Option<Asked<Tail>>,
    },
    Fuse {
        inner: AxisId,
        outer: AxisId,
        fused: AxisId,
    },
    /// `wave` is `inner + factor * outer`, and `step` counts the values of `outer` that one wave has.
    Skew {
        inner: AxisId,
        outer: AxisId,
        wave: AxisId,
        step: AxisId,
        factor: i64,
        /// Whether some of the steps lie outside some of the waves, which is known after `finish`. Then `step` is `outer`
        /// itself, and a guard keeps `inner` in its range.
        is_slanted: bool,
    },
    /// Adds an axis of one iteration.
    Unit,
}

#[derive(Debug)]
pub struct Nest {
    pub definition: DefinitionId,
    /// An extern stage's function runs its innermost loops, which `finish` takes out of the nest.
    pub is_extern: bool,
    /// The definition's variables come first: those of its domain, then its pure coordinates.
    pub axes: Vec<Axis>,
    /// By variable.
    pub demands: Vec<Option<Demand>>,
    pub transforms: Vec<Transform>,
    /// The axes that are loops now, outermost first.
    pub order: Vec<AxisId>,
    /// Whether the iterations that touch one point still start in the definition's order.
    pub keeps_order: bool,
    dependence: Dependence,
    /// The last directive that changed the order of ordered loops.
    last_move: Option<(&'static str, Location)>,
    current: Map<LoopId, AxisId>,
}

impl Nest {
    pub fn new(program: &Program, definition: DefinitionId, dependence: Dependence) -> Nest {
        Nest::over(program, definition, program.loops_of(definition), dependence)
    }

    /// For a definition that has these loops, innermost first, in place of its own.
    pub(super) fn over(program: &Program, definition: DefinitionId, loops: &[LoopId], dependence: Dependence) -> Nest {
        let stage = program.stage(definition.stage);
        let location = program.update_at(definition).map_or(stage.location, |update| update.location);
        let axis = |(index, &id): (usize, &LoopId)| Axis {
            id: Some(id),
            name: program.loop_name(id).name.clone(),
            kind: LoopKind::Serial,
            method: "",
            location,
            partitioning: None,
            is_reduction: index < dependence.domain_rank,
            is_ordered: dependence.is_ordered(index),
            carries: false,
        };
        let is_extern = matches!(stage.kind, StageKind::Extern(_));
        Nest {
            definition,
            is_extern,
            axes: loops.iter().enumerate().map(axis).collect(),
            demands: vec![None; loops.len()],
            transforms: Vec::new(),
            order: dependence.sweep.iter().map(|each| each.0).collect(),
            keeps_order: true,
            dependence,
            last_move: None,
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
        self.sizes().next().is_none()
            && outer.iter().all(|axis| !self.axes[*axis].is_reduction && is_untouched(axis))
            && inner.iter().all(|&axis| self.axes[axis].is_reduction && !self.axes[axis].kind.is_concurrent())
    }

    /// Those of the splits that are given at run time.
    pub fn sizes(&self) -> impl Iterator<Item = ExprId> {
        self.transforms
            .iter()
            .filter_map(|transform| if let Transform::Split { size, .. } = *transform { size } else { None })
    }

    /// Whether threads may update one point, at once or with nothing to order them.
    pub fn is_atomic(&self) -> bool {
        let may_meet = |axis: &Axis| axis.is_ordered && axis.kind.is_concurrent();
        self.dependence.freedom == Freedom::Atomic && self.loops().any(may_meet)
    }

    /// The vectorized loop whose lanes may update one point.
    pub fn combining_lanes(&self) -> Option<&Axis> {
        self.loops().find(|axis| axis.carries && axis.kind == LoopKind::Vector).filter(|_| self.may_reorder())
    }

    /// How an update with this operator must write, given which of its iterations run at once.
    pub fn store_mode(&self, operator: Op) -> StoreMode {
        match () {
            () if self.is_atomic() => StoreMode::Atomic(operator),
            () if self.combining_lanes().is_some() => StoreMode::Combine(operator),
            () => StoreMode::Assign,
        }
    }

    /// Whether the steps of the update may run in any order.
    pub fn may_reorder(&self) -> bool {
        matches!(self.dependence.freedom, Freedom::Reorder | Freedom::Atomic)
    }

    /// Whether a loop whose iterations touch different points is fused or skewed with one whose iterations may not.
    pub fn mixes_orders(&self) -> bool {
        self.transforms.iter().any(|transform| match *transform {
            Transform::Fuse { inner, outer, .. } | Transform::Skew { inner, outer, .. } => {
                self.axes[inner].is_ordered != self.axes[outer].is_ordered
            }
            _ => false,
        })
    }

    /// Whether a variable runs from its highest value down.
    pub fn descends(&self, variable: AxisId) -> bool {
        self.dependence.sweep.contains(&(variable, true))
    }

    /// The variable along which the update is a running total, if it is one.
    pub fn scan_axis(&self) -> Option<AxisId> {
        self.dependence.scan.map(|scan| scan.position)
    }

    /// The running total that the update is, if it is vectorized along that.
    pub fn vectorized_scan(&self) -> Option<Scan> {
        self.dependence.scan.filter(|_| self.order.iter().any(|&axis| self.is_scanned(axis)))
    }

    /// Whether the lanes of a loop are consecutive steps of a running total, with all other steps outside them.
    fn is_scanned(&self, axis: AxisId) -> bool {
        matches!(self.axes[axis].kind, LoopKind::Vector | LoopKind::GpuLanes)
            && self.scan_axis() == Some(self.whole_of(axis))
            && self.order.iter().rfind(|&&each| self.axes[each].is_ordered) == Some(&axis)
    }

    /// Whether any loop that was made from `axis` passes `test`.
    pub fn any_loop_from(&self, axis: AxisId, test: impl Fn(&Axis) -> bool) -> bool {
        self.made_from(axis).into_iter().any(|axis| test(&self.axes[axis]))
    }

    /// An axis, and all that were made from it and bear on its value.
    pub fn made_from(&self, axis: AxisId) -> Vec<AxisId> {
        self.derived_from(axis, false)
    }

    /// The waves of a slanted skew do not bear on its outer loop's value, but `with_waves` counts them too.
    fn derived_from(&self, axis: AxisId, with_waves: bool) -> Vec<AxisId> {
        let mut derived = vec![axis];
        for transform in &self.transforms {
            let has = |axes: &[AxisId]| axes.iter().any(|each| derived.contains(each));
            match *transform {
                Transform::Split { whole, outer, inner, .. } if has(&[whole]) => derived.extend([outer, inner]),
                Transform::Fuse { inner, outer, fused } if has(&[inner, outer]) => derived.push(fused),
                Transform::Skew { inner, outer, step, is_slanted: true, .. }
                    if !with_waves && has(&[outer]) && !has(&[inner]) =>
                {
                    derived.push(step)
                }
                Transform::Skew { inner, outer, wave, step, .. } if has(&[inner, outer]) => {
                    derived.extend([wave, step])
                }
                _ => {}
            }
        }
        derived
    }

    /// The depth of the loop inside which an axis has one value.
    pub fn depth_that_fixes(&self, axis: AxisId) -> usize {
        let derived = self.made_from(axis);
        self.order.iter().rposition(|each| derived.contains(each)).expect("every axis leads to a loop")
    }

    /// Whether an axis takes its values one at a time and in order, outside all other ordered loops.
    pub fn sweeps(&self, axis: AxisId) -> bool {
        let derived = self.made_from(axis);
        let is_in_order = |transform: &Transform| match *transform {
            Transform::Split { whole, outer, inner, .. } if derived.contains(&whole) => {
                let within = self.made_from(inner);
                !self.order[..=self.depth_that_fixes(outer)].iter().any(|each| within.contains(each))
            }
            Transform::Fuse { inner, outer, .. } | Transform::Skew { inner, outer, .. } => {
                !derived.contains(&inner) && !derived.contains(&outer)
            }
            _ => true,
        };
        let suits = |each: &AxisId| match derived.contains(each) {
            true => matches!(self.axes[*each].kind, LoopKind::Serial | LoopKind::Unrolled),
            false => !self.axes[*each].is_ordered,
        };
        self.transforms.iter().all(is_in_order) && self.order[..=self.depth_that_fixes(axis)].iter().all(suits)
    }

    /// A serial axis that takes over the nature of `parents`.
    fn add_axis(&mut self, program: &Program, id: LoopId, location: Location, parents: &[AxisId]) -> AxisId {
        let parents = || parents.iter().map(|&parent| &self.axes[parent]);
        self.axes.push(Axis {
            id: Some(id),
            name: program.loop_name(id).name.clone(),
            kind: LoopKind::Serial,
            method: "",
            location,
            carries: false,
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
            } else if self.is_extern && self.current.get(&id).is_some_and(|&axis| self.made_from(axis).len() == 1) {
                (
                    format!("`{method}` names {name}, which its extern function runs"),
                    "split it, and name the outer part",
                )
            } else if self.current.contains_key(&id) {
                (
                    format!("`{method}` names {name}, which has been split, fused or skewed"),
                    "use a loop that this directive returned",
                )
            } else {
                (
                    format!("`{method}` names {name}, which an `rfactor` or a `factor_scan` took away"),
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
            LoopDirective::Split { whole, outer, inner, factor, size } => {
                self.split(program, whole, [outer, inner], (factor, size), step)
            }
            LoopDirective::Fuse { inner, outer, fused } => self.fuse(program, [inner, outer], fused, step),
            LoopDirective::Skew { inner, outer, wave, step: across, factor } => {
                self.skew(program, [inner, outer], [wave, across], factor, step)
            }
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
        (factor, size): (u32, Option<ExprId>),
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
        self.axes[outer].method = self.axes[whole].method;
        self.axes[inner].partitioning = None;
        self.order.splice(depth..=depth, [outer, inner]);
        self.transforms.push(Transform::Split { whole, outer, inner, factor: factor.into(), size, tail: None });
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
        if before.iter().filter(is_ordered).ne(self.order.iter().filter(is_ordered)) {
            self.last_move = Some((step.method, step.location));
        }
        Ok(())
    }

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
        if self.loop_at(depth).is_ordered {
            self.last_move = Some((step.method, step.location));
        }
        self.order[depth..].rotate_left(1);
        self.split(program, id, [id, copies], (count, None), step)?;
        self.mark(program, copies, LoopKind::Unrolled, step)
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
        if self.is_extern && (kind == LoopKind::Vector || kind.is_gpu()) {
            let cause = format!("`{method}` names {}, an extern stage", program.describe_loop(id));
            return step.refuse(cause, "only split, reorder and run in parallel the loops around its function");
        }
        if kind.is_gpu()
            && let Some(other) = self.loops().find(|axis| axis.kind == kind)
        {
            let owner = program.describe(self.definition);
            let cause = format!("{owner} already has a loop that is {}, from {}", describe(kind), other.location);
            let takes_three = matches!(kind, LoopKind::GpuBlocks(_) | LoopKind::GpuThreads(_));
            let several =
                if takes_three { "which takes up to three loops" } else { "and `fuse` loops to cover several" };
            return step.refuse(cause, format!("give it one `{method}`, {several}"));
        }
        let marked = &mut self.axes[axis];
        (marked.kind, marked.method, marked.location) = (kind, method, step.location);
        Ok(())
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
            method: "gpu_single_thread",
            location,
            partitioning: None,
            is_reduction: false,
            is_ordered: false,
            carries: false,
        });
        self.transforms.push(Transform::Unit);
        self.order.insert(0, self.axes.len() - 1);
        true
    }

    /// Checks what depends on the final order and roles of the loops.
    pub fn finish(&mut self, program: &Program) -> Result<(), Diagnostic> {
        self.find_slants();
        self.check_dependences(program)?;
        self.unroll_vectors(1);
        while self.is_extern && self.order.last().is_some_and(|&axis| self.is_left_to_extern(axis)) {
            self.order.pop();
        }
        let owner = || program.describe(self.definition);
        if self.definition.index > 0
            && program.repeated(self.definition.stage).is_some_and(|it| it.may_settle)
            && !self.order.contains(&0)
        {
            let cause = format!("the loop over the steps of {} is reshaped, but may end after any step", owner());
            return Err(Diagnostic::new(
                self.loop_at(self.depth_that_fixes(0)).location,
                cause,
                "leave that loop as it is",
            ));
        }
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

    /// A vector has one dimension. So all vectorized loops but the innermost `kept` are unrolled.
    pub fn unroll_vectors(&mut self, kept: usize) {
        let vectors =
            Vec::from_iter(self.order.iter().rev().copied().filter(|&axis| self.axes[axis].kind == LoopKind::Vector));
        vectors.into_iter().skip(kept).for_each(|axis| self.axes[axis].kind = LoopKind::Unrolled);
    }

    /// Whether a loop goes point by point along a dimension, and has no role.
    fn is_left_to_extern(&self, axis: AxisId) -> bool {
        self.axes[axis].kind == LoopKind::Serial && self.whole_of(axis) < self.demands.len()
    }

    /// The axis whose inner part this one is, at any remove.
    fn whole_of(&self, axis: AxisId) -> AxisId {
        self.transforms.iter().rev().fold(axis, |part, transform| match *transform {
            Transform::Split { whole, inner, .. } if inner == part => whole,
            _ => part,
        })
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
