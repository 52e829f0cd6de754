//! The loops of one stage, as directives split, fuse, reorder and mark them.

use crate::ir::{Diagnostic, Directive, Location, LoopId, LoopKind, MAX_COORDINATE, Map, Program, StageId, Step};

const MAX_LANES: u32 = 1024;
const MAX_LOOPS: usize = 32;

pub type AxisId = usize;

/// A loop, or one that has since been split or fused. It counts from zero.
#[derive(Debug)]
pub struct Axis {
    pub name: String,
    pub kind: LoopKind,
    /// The directive that last touched it.
    pub location: Location,
}

#[derive(Clone, Copy, Debug)]
pub enum Transform {
    Split { whole: AxisId, outer: AxisId, inner: AxisId, factor: i64 },
    Fuse { inner: AxisId, outer: AxisId, fused: AxisId },
}

#[derive(Debug)]
pub struct Nest {
    stage: StageId,
    /// The stage's dimensions come first.
    pub axes: Vec<Axis>,
    pub transforms: Vec<Transform>,
    /// The axes that are loops now, outermost first.
    pub order: Vec<AxisId>,
    current: Map<LoopId, AxisId>,
}

impl Nest {
    pub(super) fn new(program: &Program, stage: StageId) -> Nest {
        let mut nest =
            Nest { stage, axes: Vec::new(), transforms: Vec::new(), order: Vec::new(), current: Map::default() };
        for &id in &program.stage(stage).loops {
            let axis = nest.add_axis(program, id, program.stage(stage).location);
            nest.order.insert(0, axis);
        }
        nest
    }

    pub fn loops(&self) -> impl Iterator<Item = &Axis> {
        self.order.iter().map(|&axis| &self.axes[axis])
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

    fn add_axis(&mut self, program: &Program, id: LoopId, location: Location) -> AxisId {
        self.axes.push(Axis { name: program.loop_name(id).name.clone(), kind: LoopKind::Serial, location });
        self.current.insert(id, self.axes.len() - 1);
        self.axes.len() - 1
    }

    /// Where a loop is in the nest, from the outside.
    pub(super) fn depth_of(&self, program: &Program, id: LoopId, step: &Step) -> Result<usize, Diagnostic> {
        let depth = self.current.get(&id).and_then(|axis| self.order.iter().position(|each| each == axis));
        depth.ok_or_else(|| {
            let (method, name) = (step.method, program.describe_loop(id));
            let (cause, remedy) = if program.loop_name(id).stage != self.stage {
                let stage = &program.stage(self.stage).name;
                (format!("`{method}` mixes {name} with loops of stage `{stage}`"), "give it loops of one stage")
            } else if self.current.contains_key(&id) {
                (
                    format!("`{method}` names {name}, which has been split or fused"),
                    "use a loop that the split or fuse returned",
                )
            } else {
                (
                    format!("`{method}` names {name}, which another schedule made"),
                    "use the loops that this schedule returns",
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

    pub(super) fn apply(&mut self, program: &Program, step: &Step) -> Result<(), Diagnostic> {
        let refuse = |cause: String, remedy: String| Err(Diagnostic::new(step.location, cause, remedy));
        let (method, stage) = (step.method, &program.stage(self.stage).name);
        match step.directive {
            Directive::Split { whole: id, outer, inner, factor } => {
                // A loop that keeps its name keeps its role, so `parallel` and `vectorize` go in either order.
                let depth = if id == outer {
                    self.depth_of(program, id, step)?
                } else {
                    self.depth_of_serial(program, id, step)?
                };
                let limit = if id == outer { MAX_LANES } else { MAX_COORDINATE as u32 };
                if !(1..=limit).contains(&factor) {
                    let cause = format!("`{method}` of {} has the factor {factor}", program.describe_loop(id));
                    return refuse(cause, format!("use one from 1 to {limit}"));
                }
                if self.order.len() == MAX_LOOPS {
                    return refuse(format!("stage `{stage}` has too many loops"), format!("use at most {MAX_LOOPS}"));
                }
                let whole = self.order[depth];
                let [outer, inner] = [outer, inner].map(|id| self.add_axis(program, id, step.location));
                self.axes[outer].kind = std::mem::replace(&mut self.axes[whole].kind, LoopKind::Serial);
                self.order.splice(depth..=depth, [outer, inner]);
                self.transforms.push(Transform::Split { whole, outer, inner, factor: factor.into() });
            }
            Directive::Fuse { inner, outer, fused } => {
                let (within, around) =
                    (self.depth_of_serial(program, inner, step)?, self.depth_of_serial(program, outer, step)?);
                if within != around + 1 {
                    let [inner, outer] = [inner, outer].map(|id| program.describe_loop(id));
                    let cause = format!("`{method}` needs {inner} to lie directly inside {outer}");
                    return refuse(cause, "name the inner loop first, and `reorder` the two next to each other".into());
                }
                let fused = self.add_axis(program, fused, step.location);
                self.transforms.push(Transform::Fuse { inner: self.order[within], outer: self.order[around], fused });
                self.order.splice(around..=within, [fused]);
            }
            Directive::Reorder(ref loops) => {
                let mut depths =
                    loops.iter().map(|&id| self.depth_of(program, id, step)).collect::<Result<Vec<_>, _>>()?;
                let axes: Vec<AxisId> = depths.iter().map(|&depth| self.order[depth]).collect();
                depths.sort_unstable_by(|a, b| b.cmp(a));
                if depths.windows(2).any(|pair| pair[0] == pair[1]) {
                    return refuse(
                        format!("`{method}` names a loop of stage `{stage}` twice"),
                        "name each once".into(),
                    );
                }
                depths.into_iter().zip(axes).for_each(|(depth, axis)| self.order[depth] = axis);
            }
            Directive::Mark(id, kind) => {
                let depth = self.depth_of_serial(program, id, step)?;
                if matches!(kind, LoopKind::GpuBlocks(3..) | LoopKind::GpuThreads(3..)) {
                    return refuse(format!("`{method}` has more than three loops"), "`fuse` some of them first".into());
                }
                if (kind == LoopKind::Vector || kind.is_gpu())
                    && let Some(other) = self.loops().find(|axis| axis.kind == kind)
                {
                    let cause = format!(
                        "stage `{stage}` already has a loop that is {}, from {}",
                        describe(kind),
                        other.location
                    );
                    return refuse(cause, format!("give a stage one `{method}`; `fuse` loops to cover several"));
                }
                let axis = &mut self.axes[self.order[depth]];
                (axis.kind, axis.location) = (kind, step.location);
            }
            Directive::ComputeAt(..) | Directive::Bound { .. } => unreachable!("these leave the loops alone"),
        }
        Ok(())
    }
}

pub(super) fn describe(kind: LoopKind) -> &'static str {
    match kind {
        LoopKind::Serial => "serial",
        LoopKind::Parallel => "parallel",
        LoopKind::Unrolled => "unrolled",
        LoopKind::Vector => "vectorized",
        LoopKind::GpuBlocks(_) => "an axis of GPU blocks",
        LoopKind::GpuThreads(_) => "an axis of GPU threads",
    }
}
