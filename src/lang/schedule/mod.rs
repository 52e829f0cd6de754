//! Schedules: where and when each stage is computed.

mod gpu;
mod loops;
mod memory;
mod placement;
mod reductions;
mod source;
mod wrappers;

use std::fmt;
use std::panic::Location;

pub use gpu::GpuTile;
pub use loops::Tile;
pub use reductions::Factored;
pub use source::Source;

use super::{Expr, Graph, Idx};
use crate::ir::{self, DimensionDirective, Directive, Field, LoopDirective, LoopId, Step};

/// One loop of one definition. It comes from [`Func::loops`](super::Func::loops), from
/// [`Update::loops`](super::Update::loops) or from a directive.
#[derive(Clone, Copy)]
pub struct Loop<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: LoopId,
}

impl fmt::Debug for Loop<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.graph.program();
        let name = program.loop_name(self.id);
        write!(f, "Loop({}.{})", program.stage(name.definition.stage).name, name.name)
    }
}

/// Says where and when the stages of a [`Graph`] are computed. It never changes what they compute: a
/// schedule that would, or that would race, is refused with the reason.
///
/// A stage that no directive places is inlined into its consumers. Outputs are computed at the root, and
/// so are stages with updates, extern stages, and the stages that extern ones read.
/// Unless a [`tail`](Self::tail) says otherwise, every directive accepts every extent.
#[derive(Clone, Debug)]
pub struct Schedule<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) steps: Vec<Step>,
}

impl<'g> Schedule<'g> {
    pub(super) fn new(graph: &'g Graph) -> Self {
        Schedule { graph, steps: Vec::new() }
    }

    /// Uses another schedule for the whole pipeline in calls where `condition` holds, and simplifies that
    /// code with what the condition says. It may test parameters, inputs' shapes, and a buffer's
    /// [`extent`](Self::extent) or [`stride`](Self::stride). The first condition that holds is taken.
    ///
    /// ```text
    /// for x: out = select(flip, a, b)         if flip
    ///                                           for x: out = a
    ///                                         else
    ///                                           for x: out = b
    /// ```
    ///
    /// ```
    /// # use tintype::{Graph, Layout};
    /// # let g = Graph::new();
    /// # let image = g.input::<u8, 3>("image");
    /// let mut planar = g.schedule();
    /// let mut interleaved = planar.clone();
    /// interleaved.layout(image, Layout::Interleaved(3));
    /// planar.specialize(planar.stride(image, 0).eq(3), interleaved);
    /// ```
    #[track_caller]
    pub fn specialize(&mut self, condition: Expr<'g, bool>, schedule: Schedule<'g>) -> &mut Self {
        let directive = Directive::Specialize(self.graph.own(condition.into()), schedule.steps);
        self.push("specialize", [schedule.graph], directive)
    }

    /// The extent of one dimension of an input's or an output's buffer, for [`specialize`](Self::specialize).
    #[track_caller]
    pub fn extent(&self, buffer: impl Source<'g>, dimension: usize) -> Expr<'g, Idx> {
        self.field(buffer.handle(), dimension, Field::Extent)
    }

    /// The stride of one dimension of an input's or an output's buffer, for [`specialize`](Self::specialize).
    #[track_caller]
    pub fn stride(&self, buffer: impl Source<'g>, dimension: usize) -> Expr<'g, Idx> {
        self.field(buffer.handle(), dimension, Field::Stride)
    }

    #[track_caller]
    fn field(&self, buffer: source::Handle<'g>, dimension: usize, field: fn(u8) -> Field) -> Expr<'g, Idx> {
        let graph = self.graph;
        if !graph.owns(buffer.graph) {
            return graph.constant(0);
        }
        let name = buffer.name();
        if dimension >= buffer.rank() {
            graph.mistake(format!("`{name}` has no dimension {dimension}"), "count dimensions from 0");
            return graph.constant(0);
        }
        let (field, name) = (field(dimension as u8), format!("{name}.{}", ir::dimension_name(dimension)));
        let var = match (buffer.source, field) {
            (ir::Source::Input(id), Field::Extent(_)) => return super::AnyInput { graph, id }.extents()[dimension],
            _ => {
                let ir::Program { fields, exprs, .. } = &mut *graph.program_mut();
                *fields.entry((buffer.source, field)).or_insert_with(|| match field {
                    Field::Extent(_) => exprs.new_extent(format!("{name}.extent")),
                    _ => exprs.new_var(format!("{name}.stride"), ir::Type::IDX),
                })
            }
        };
        graph.variables([var])[0]
    }

    #[track_caller]
    fn push_loops(&mut self, method: &'static str, loops: &[Loop<'g>], directive: LoopDirective) -> &mut Self {
        self.push(method, loops.iter().map(|each| each.graph), Directive::Loops(directive))
    }

    #[track_caller]
    fn push_dimension(&mut self, method: &'static str, dimension: Loop<'g>, what: DimensionDirective) -> &mut Self {
        self.push(method, [dimension.graph], Directive::Dimension(dimension.id, what))
    }

    /// Records a directive about handles into `graphs`, unless one of those is another graph.
    #[track_caller]
    fn push(
        &mut self,
        method: &'static str,
        graphs: impl IntoIterator<Item = &'g Graph>,
        directive: Directive,
    ) -> &mut Self {
        for graph in graphs {
            if !self.graph.owns(graph) {
                return self;
            }
        }
        self.steps.push(Step { directive, method, location: Location::caller() });
        self
    }
}
