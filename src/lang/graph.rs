//! The graph that owns an algorithm.

use std::cell::{Ref, RefCell, RefMut};
use std::fmt;
use std::panic::Location;

use tintype_runtime::{Element, ElementType};

use super::{AnyExpr, AnyFunc, AnyInput, Definition, Expr, Func, Idx, Input, IntoExpr, Scalar, Schedule};
use crate::ir::{self, Diagnostic, ExprId, InputId, MAX_RANK, Program, StageId, dimension_name};

/// Holds inputs, parameters and stages. Everything else in the language is a `Copy` handle into one.
///
/// Building never fails. Mistakes are kept, with the file and line that made them, and are reported
/// together when a pipeline is compiled.
#[derive(Default)]
pub struct Graph {
    program: RefCell<Program>,
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.program().stages.iter().map(|stage| &stage.name)).finish()
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Graph {
        Graph::default()
    }

    /// A buffer of `N` dimensions that the caller will pass.
    #[track_caller]
    pub fn input<T: Element + Scalar, const N: usize>(&self, name: &str) -> Input<'_, T, N> {
        Input::new(self.any_input(name, <T as Element>::TYPE, N))
    }

    /// A scalar that the caller will pass.
    #[track_caller]
    pub fn param<T: Element + Scalar>(&self, name: &str) -> Expr<'_, T> {
        Expr::new(self.any_param(name, <T as Element>::TYPE))
    }

    /// A stage: a value at every point of an infinite grid, given by `define` from the coordinates.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let gradient = g.func("gradient", |[x, y]| (x + y).cast::<u8>());
    /// let brighter = g.func("brighter", |[x, y]| gradient.at((x, y)) + 10);
    /// ```
    #[track_caller]
    pub fn func<'g, D: Definition<'g>, const N: usize>(
        &'g self,
        name: &str,
        define: impl FnOnce([Expr<'g, Idx>; N]) -> D,
    ) -> Func<'g, D::Value, N> {
        Func::new(self.any_func(name, N, |coords| define(std::array::from_fn(|d| coords[d])).untyped(self)))
    }

    /// A literal as an expression, for where there is no other operand to take a type from.
    pub fn constant<'g, T: Scalar>(&'g self, value: impl IntoExpr<'g, T>) -> Expr<'g, T> {
        value.into_expr(self)
    }

    /// The schedule that inlines every stage into the outputs and runs plain serial loops.
    pub fn schedule(&self) -> Schedule<'_> {
        Schedule::new(self)
    }

    /// [`input`](Self::input), with the type and rank chosen at run time.
    #[track_caller]
    pub fn any_input(&self, name: &str, element: ElementType, rank: usize) -> AnyInput<'_> {
        self.check_rank(name, rank);
        let location = Location::caller();
        let program = &mut *self.program_mut();
        let mins =
            (0..rank).map(|d| program.exprs.new_coordinate(format!("{name}.{}.min", dimension_name(d)))).collect();
        let extents =
            (0..rank).map(|d| program.exprs.new_extent(format!("{name}.{}.extent", dimension_name(d)))).collect();
        program.inputs.push(ir::Input { name: name.into(), location, element: element.into(), mins, extents });
        AnyInput { graph: self, id: InputId::new(program.inputs.len() - 1) }
    }

    /// [`param`](Self::param), with the type chosen at run time.
    #[track_caller]
    pub fn any_param(&self, name: &str, element: ElementType) -> AnyExpr<'_> {
        let program = &mut *self.program_mut();
        let var = program.exprs.new_var(name, ir::Scalar::from(element));
        program.params.push(ir::Param { name: name.into(), var });
        AnyExpr { graph: self, id: program.exprs.var(var) }
    }

    /// [`func`](Self::func), with the type and rank chosen at run time. `define` gives one value, or
    /// several for a tuple.
    #[track_caller]
    pub fn any_func<'g>(
        &'g self,
        name: &str,
        rank: usize,
        define: impl FnOnce(&[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>>,
    ) -> AnyFunc<'g> {
        self.check_rank(name, rank);
        let coords: Vec<_> = (0..rank).map(|d| self.program_mut().exprs.new_coordinate(dimension_name(d))).collect();
        let handles: Vec<_> = coords.iter().map(|&var| Expr::new(self.expr(|exprs| exprs.var(var)))).collect();
        let mut values = self.own_all(&define(&handles));
        if !(1..=usize::from(u8::MAX)).contains(&values.len()) {
            self.mistake(format!("stage `{name}` has {} values", values.len()), "give it from 1 to 255");
            values = vec![self.program_mut().exprs.idx(0)];
        }
        let program = &mut *self.program_mut();
        let id = StageId::new(program.stages.len());
        let loops = (0..rank).map(|d| program.new_loop(id, dimension_name(d))).collect();
        program.stages.push(ir::Stage { name: name.into(), location: Location::caller(), coords, loops, values });
        AnyFunc { graph: self, id }
    }

    #[track_caller]
    fn check_rank(&self, name: &str, rank: usize) {
        if rank > MAX_RANK {
            self.mistake(format!("`{name}` has {rank} dimensions"), format!("use at most {MAX_RANK}"));
        }
    }

    pub(crate) fn program(&self) -> Ref<'_, Program> {
        self.program.borrow()
    }

    pub(super) fn program_mut(&self) -> RefMut<'_, Program> {
        self.program.borrow_mut()
    }

    pub(super) fn expr(&self, make: impl FnOnce(&mut ir::Exprs) -> ExprId) -> AnyExpr<'_> {
        AnyExpr { graph: self, id: make(&mut self.program_mut().exprs) }
    }

    #[track_caller]
    pub(crate) fn mistake(&self, cause: impl Into<String>, remedy: impl Into<String>) {
        self.program_mut().mistakes.push(Diagnostic::new(Location::caller(), cause, remedy));
    }

    /// Whether a handle into `graph` is one of this graph's; it is a mistake if not.
    #[track_caller]
    pub(crate) fn owns(&self, graph: &Graph) -> bool {
        let owns = std::ptr::eq(self, graph);
        if !owns {
            self.mistake("this uses a handle from another `Graph`", "build a pipeline and its schedules in one graph");
        }
        owns
    }

    /// The expression's node, or a stand-in of its type if it is from another graph.
    #[track_caller]
    pub(super) fn own(&self, expr: AnyExpr<'_>) -> ExprId {
        if self.owns(expr.graph) { expr.id } else { self.program_mut().exprs.constant(expr.scalar(), 0) }
    }

    #[track_caller]
    pub(super) fn own_all(&self, exprs: &[AnyExpr<'_>]) -> Vec<ExprId> {
        // A closure would report its own location in place of the caller's.
        let mut ids = Vec::with_capacity(exprs.len());
        for &expr in exprs {
            ids.push(self.own(expr));
        }
        ids
    }
}
