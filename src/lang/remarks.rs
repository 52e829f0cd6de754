//! Expressions that check or print as they are evaluated.

use super::{AnyExpr, Expr, Scalar};
use crate::ir::{Location, Op, Remark, RemarkId};

/// These act at each point that is computed. A schedule may compute a point twice, and computes every
/// point in the box around those that are needed. With `rfactor`, it may skip one that an update writes but
/// nothing reads. A GPU kernel cannot print, and the host waits for one that checks.
impl<'g, T: Scalar> Expr<'g, T> {
    /// This value, if `condition` holds. If not, the pipeline stops with an error that gives `message`
    /// and then the values in `shown`, and its outputs may be partly written. To check parameters before
    /// anything is written, use [`Pipeline::require`](crate::Pipeline::require).
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let area = g.input::<f32, 1>("area");
    /// let side = g.func("side", |[x]| {
    ///     area.at(x).sqrt().require(area.at(x).ge(0.0), "an area is negative at", &[x.into()])
    /// });
    /// ```
    #[must_use]
    #[track_caller]
    pub fn require(self, condition: Expr<'g, bool>, message: &str, shown: &[AnyExpr<'g>]) -> Self {
        Expr::new(self.any.require(condition, message, shown))
    }

    /// This value, after printing a line with `label`, the values in `shown`, and itself. The line goes to
    /// standard error, or to the [`Context`](crate::Context)'s printer. A GPU kernel keeps 65,536 lines of each
    /// launch, in no fixed order. Exported shaders cannot print.
    #[must_use]
    #[track_caller]
    pub fn print(self, label: &str, shown: &[AnyExpr<'g>]) -> Self {
        Expr::new(self.any.print(label, shown))
    }

    /// As [`print`](Self::print), but only where `condition` holds.
    #[must_use]
    #[track_caller]
    pub fn print_when(self, condition: Expr<'g, bool>, label: &str, shown: &[AnyExpr<'g>]) -> Self {
        Expr::new(self.any.print_when(condition, label, shown))
    }
}

impl<'g> AnyExpr<'g> {
    /// See [`Expr::require`].
    #[must_use]
    #[track_caller]
    pub fn require(self, condition: Expr<'g, bool>, message: &str, shown: &[AnyExpr<'g>]) -> Self {
        self.remark(Op::Require, condition, message, shown)
    }

    /// See [`Expr::print`].
    #[must_use]
    #[track_caller]
    pub fn print(self, label: &str, shown: &[AnyExpr<'g>]) -> Self {
        self.print_when(self.graph.constant(true), label, shown)
    }

    /// See [`Expr::print_when`].
    #[must_use]
    #[track_caller]
    pub fn print_when(self, condition: Expr<'g, bool>, label: &str, shown: &[AnyExpr<'g>]) -> Self {
        self.remark(Op::Print, condition, label, &[shown, &[self]].concat())
    }

    #[track_caller]
    fn remark(self, op: fn(RemarkId) -> Op, condition: Expr<'g, bool>, text: &str, shown: &[AnyExpr<'g>]) -> Self {
        let args = self.graph.own_all(&[&[self, condition.into()], shown].concat());
        let id = {
            let remarks = &mut self.graph.program_mut().remarks;
            remarks.push(Remark { text: text.into(), location: Location::caller() });
            RemarkId::new(remarks.len() - 1)
        };
        self.node(op(id), self.scalar(), &args)
    }
}
