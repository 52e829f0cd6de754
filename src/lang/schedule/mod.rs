//! Schedules: where and when each stage is computed.

mod arguments;
mod gpu;
mod handle;
mod loops;
mod memory;
mod placement;
mod print;
mod reductions;
mod scans;
mod source;
mod wrappers;

use arguments::{Argument, Recording};
pub use gpu::GpuTile;
pub use handle::Loop;
pub(super) use handle::{Miscount, describe};
pub use loops::Tile;
pub use reductions::Factored;
pub use scans::FactoredScan;
pub use source::Source;

use super::{AnyExpr, Expr, Graph, Idx};
use crate::ir::{self, Call, CallId, Diagnostic, Field, Location, Method};

/// Says where and when the stages of a [`Graph`] are computed. It never changes what they compute: a
/// schedule that would, or that would race, is refused with the reason.
///
/// A stage that no directive places is inlined into its consumers. Outputs are computed at the root, and
/// so are stages with updates, extern stages, and the stages that extern ones read.
/// Unless a [`tail`](Self::tail) says otherwise, every directive accepts every extent.
///
/// A schedule is a record of the calls made on it. The loops and stages that those make, and its mistakes, are its own,
/// so schedules never affect each other. It prints as Rust, and a pipeline can [save](crate::Pipeline::save_schedule) it.
/// Two schedules of one graph are equal if they have the same calls, wherever those were written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schedule<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) written: ir::Schedule,
}

impl<'g> Schedule<'g> {
    pub(super) fn new(graph: &'g Graph) -> Self {
        Schedule { graph, written: ir::Schedule::default() }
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
        self.add(Method::Specialize, &[&AnyExpr::from(condition), &schedule])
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

    /// If the buffer or the dimension is wrong, so is any directive that is given the result.
    #[track_caller]
    fn field(&self, buffer: source::Handle<'g>, dimension: usize, field: fn(u8) -> Field) -> Expr<'g, Idx> {
        let graph = buffer.graph();
        let var = match (buffer, buffer.in_algorithm(), field(dimension.try_into().unwrap_or(u8::MAX))) {
            // A table's are constants.
            (source::Handle::Input(input), _, Field::Extent(_)) if dimension < input.rank() => {
                return input.extents()[dimension];
            }
            (_, Some(source), field) => graph.program_mut().named_field(source, field),
            (_, None, _) => {
                let cause = "this asks for the shape of a stage that a schedule made";
                let mistake =
                    Diagnostic::new(Location::caller(), cause, "name one of the pipeline's inputs or outputs");
                return Expr::new(graph.mistaken_expr(mistake, ir::Scalar::Idx, &[]));
            }
        };
        graph.variables([var])[0]
    }

    /// Records a call, or else the mistake in its arguments.
    #[track_caller]
    fn record(&mut self, method: Method, args: &[&dyn Argument]) -> CallId {
        let (id, location) = (CallId::fresh(), Location::caller());
        match args.iter().map(|arg| arg.record(&Recording { graph: self.graph, method, location })).collect() {
            Ok(args) => self.written.calls.push(Call { id, method, args, location }),
            Err(mistake) => self.written.mistakes.push(mistake),
        }
        id
    }

    /// The same, for a call that makes nothing.
    #[track_caller]
    fn add(&mut self, method: Method, args: &[&dyn Argument]) -> &mut Self {
        self.record(method, args);
        self
    }
}
