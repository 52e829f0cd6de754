//! The graph that owns an algorithm.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use tintype_runtime::float_mode::IeeeMode;
use tintype_runtime::{Element, ElementType};

use super::{AnyExpr, AnyFunc, AnyInput, Definition, Expr, Func, Idx, Input, IntoExpr, Scalar, Schedule, Type, Value};
use crate::ir::{
    self, Diagnostic, ExprId, InputId, Location, MAX_BUFFER_RANK, MAX_RANK, Program, StageKind, Table, VarId,
    dimension_name,
};

const MAX_TABLE_BYTES: usize = 16 << 20;

/// Holds what `Iterator::sum` makes of no expressions, since it is given no graph.
static NO_GRAPH: LazyLock<Graph> = LazyLock::new(Graph::new);

/// Holds inputs, parameters and stages. Everything else in the language is a `Copy` handle into one.
///
/// Building never fails. Mistakes are kept, with the file and line that made them, and are reported
/// together when a pipeline is compiled. One in an expression counts once a stage, a requirement or a schedule uses that.
///
/// Threads may share a graph, and schedule and compile its pipelines at once. A clone is the same graph, and is equal to it.
#[derive(Clone, Default)]
pub struct Graph {
    /// A reader may keep the inner `Arc`, which freezes what it sees: the next change then goes to a copy.
    program: Arc<Mutex<Arc<Program>>>,
}

impl PartialEq for Graph {
    fn eq(&self, other: &Graph) -> bool {
        Arc::ptr_eq(&self.program, &other.program)
    }
}

impl Eq for Graph {}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.program).hash(state);
    }
}

/// The program while it changes. Constants are folded as nodes are made, which the caller's float mode must not affect.
pub(super) struct Editing<'g> {
    program: MutexGuard<'g, Arc<Program>>,
    _mode: IeeeMode,
}

impl Deref for Editing<'_> {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl DerefMut for Editing<'_> {
    fn deref_mut(&mut self) -> &mut Program {
        Arc::make_mut(&mut self.program)
    }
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

    /// A stage that only its updates write, as when a scan fills it or an image is changed in place.
    ///
    /// As an output it starts from what the caller's buffer holds. Otherwise it starts from zeros, which
    /// are not stored where an update is seen to `set` a point before anything reads it.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let input = g.input::<i32, 1>("input");
    /// let [r] = g.domain("r", 1, input.extents()[0] - 1).coords();
    /// let running = g.unwritten::<i32, 1>("running");
    /// running.at_mut(0).set(input.at(0));
    /// running.at_mut(r).set(running.at(r - 1) + input.at(r));
    /// ```
    #[track_caller]
    pub fn unwritten<V: Value, const N: usize>(&self, name: &str) -> Func<'_, V, N> {
        Func::new(self.any_unwritten_tuple(name, V::TYPES, N))
    }

    /// Constants that become part of the compiled pipeline, up to 16 MiB. They are read like an input
    /// with origin 0, which the caller does not pass. `values` has dimension 0 innermost.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// let weights = g.table("weights", [5], &[1u16, 4, 6, 4, 1]);
    /// let ripple = g.func("ripple", |[x]| weights.at(x % 5));
    /// ```
    #[track_caller]
    pub fn table<T: Element + Scalar, const N: usize>(
        &self,
        name: &str,
        extents: [usize; N],
        values: &[T],
    ) -> Input<'_, T, N> {
        let bytes = values.iter().flat_map(|value| value.to_raw().to_le_bytes().into_iter().take(size_of::<T>()));
        Input::new(self.any_table(name, <T as Element>::TYPE, &extents, &bytes.collect::<Vec<_>>()))
    }

    /// A literal as an expression, for where there is no other operand to take a type from.
    ///
    /// An `i32` is also the literal of [`Idx`], so say which is meant. Generic code casts its literals.
    ///
    /// ```
    /// # use tintype::{Expr, Graph, traits::Number};
    /// fn half<'g, T: Number>(g: &'g Graph, value: Expr<'g, T>) -> Expr<'g, T> {
    ///     value / g.constant::<i32>(2).cast::<T>()
    /// }
    /// ```
    pub fn constant<'g, T: Scalar>(&'g self, value: impl IntoExpr<'g, T>) -> Expr<'g, T> {
        value.into_expr(self)
    }

    /// [`constant`](Self::constant), with the type chosen at run time, from the value's bits in the low bytes.
    pub fn any_constant(&self, element: ElementType, bits: u64) -> AnyExpr<'_> {
        let ty = ir::Scalar::from(element);
        self.expr(|exprs| exprs.constant(ty, ir::from_memory(ty, bits)))
    }

    /// The schedule that inlines every stage into the outputs and runs plain serial loops.
    pub fn schedule(&self) -> Schedule<'_> {
        Schedule::new(self)
    }

    /// The mistakes that its stages and domains have so far, for a binding that reports each at the line that made it.
    /// A compile can find more.
    pub fn mistakes(&self) -> Vec<Diagnostic> {
        self.read(|program| program.mistakes.clone())
    }

    /// [`input`](Self::input), with the type and rank chosen at run time.
    #[track_caller]
    pub fn any_input(&self, name: &str, element: ElementType, rank: usize) -> AnyInput<'_> {
        self.check_rank(name, rank, MAX_BUFFER_RANK);
        let location = Location::caller();
        let program = &mut *self.program_mut();
        let mins =
            (0..rank).map(|d| program.exprs.new_coordinate(format!("{name}.{}.min", dimension_name(d)))).collect();
        let extents =
            (0..rank).map(|d| program.exprs.new_extent(format!("{name}.{}.extent", dimension_name(d)))).collect();
        program.inputs.push(ir::Input {
            name: name.into(),
            location,
            element: element.into(),
            mins,
            extents,
            table: None,
            state: None,
        });
        AnyInput { graph: self, id: InputId::new(program.inputs.len() - 1) }
    }

    /// [`table`](Self::table), with the type and rank chosen at run time, from little-endian bytes.
    #[track_caller]
    pub fn any_table(&self, name: &str, element: ElementType, extents: &[usize], bytes: &[u8]) -> AnyInput<'_> {
        let input = self.any_input(name, element, extents.len());
        let size = extents.iter().fold(element.bytes(), |size, &extent| size.saturating_mul(extent));
        let mut table = Table { extents: extents.iter().map(|&extent| extent as i64).collect(), bytes: bytes.into() };
        let (count, has_bad_byte) = (bytes.len() / element.bytes(), || bytes.iter().any(|&byte| byte > 1));
        let mistake = match () {
            () if size != bytes.len() => Some((
                format!("extents {extents:?} and {}", ir::counted(count, "value")),
                "give one value for each point",
            )),
            () if !(1..=MAX_TABLE_BYTES).contains(&size) => {
                Some((format!("{size} bytes"), "give it from one value to 16 MiB; pass more as an input"))
            }
            () if element == ElementType::Bool && has_bad_byte() => {
                Some(("a byte that is not a bool".into(), "give only 0 and 1"))
            }
            () => None,
        };
        if let Some((what, remedy)) = mistake {
            self.mistake(format!("table `{name}` has {what}"), remedy);
            table = Table { extents: vec![1; extents.len()], bytes: [0; 8].into() };
        }
        self.program_mut().inputs[input.id.index()].table = Some(table);
        input
    }

    /// [`unwritten`](Self::unwritten), with the type and rank chosen at run time.
    #[track_caller]
    pub fn any_unwritten(&self, name: &str, element: ElementType, rank: usize) -> AnyFunc<'_> {
        self.any_unwritten_tuple(name, &[element.into()], rank)
    }

    /// [`any_unwritten`](Self::any_unwritten), with several values at each point.
    #[track_caller]
    pub fn any_unwritten_tuple(&self, name: &str, types: &[Type], rank: usize) -> AnyFunc<'_> {
        let stage =
            self.any_func(name, rank, |_| types.iter().map(|ty| self.expr(|exprs| exprs.int(ty.ir(), 0))).collect());
        let id = stage.in_algorithm();
        self.program_mut().stages[id.index()].kind = StageKind::Unwritten;
        stage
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
        let coords = self.new_coordinates(name, rank);
        let mut values = self.own_all(&define(&self.variables(coords.iter().copied())));
        if !(1..=usize::from(u8::MAX)).contains(&values.len()) {
            self.mistake(format!("stage `{name}` has {} values", values.len()), "give it from 1 to 255");
            values = vec![self.program_mut().exprs.idx(0)];
        }
        let id = self.program_mut().add_stage(name.into(), Location::caller(), StageKind::Plain, coords, values);
        AnyFunc::of(self, id)
    }

    pub(crate) fn param_at(&self, id: ir::ParamId) -> AnyExpr<'_> {
        let var = self.program().param(id).var;
        self.expr(|exprs| exprs.var(var))
    }

    #[track_caller]
    pub(super) fn new_coordinates(&self, name: &str, rank: usize) -> Vec<VarId> {
        self.check_rank(name, rank, MAX_RANK);
        (0..rank).map(|d| self.program_mut().exprs.new_coordinate(dimension_name(d))).collect()
    }

    pub(super) fn variables(&self, vars: impl IntoIterator<Item = VarId>) -> Vec<Expr<'_, Idx>> {
        vars.into_iter().map(|var| Expr::new(self.expr(|exprs| exprs.var(var)))).collect()
    }

    #[track_caller]
    pub(super) fn check_rank(&self, name: &str, rank: usize, most: usize) {
        if rank > most {
            self.mistake(format!("`{name}` has {rank} dimensions"), format!("use at most {most}"));
        }
    }

    /// The program as it is now.
    pub(crate) fn program(&self) -> Arc<Program> {
        Arc::clone(&self.program.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Unlike holding [`program`](Self::program), this never makes another thread copy it. `read` must not use the graph.
    pub(crate) fn read<R>(&self, read: impl FnOnce(&Program) -> R) -> R {
        read(&self.program.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The algorithm as it is now, for a schedule to add to.
    pub(super) fn snapshot(&self) -> Program {
        self.read(|program| program.snapshot([]))
    }

    pub(super) fn program_mut(&self) -> Editing<'_> {
        Editing { program: self.program.lock().unwrap_or_else(PoisonError::into_inner), _mode: IeeeMode::enter() }
    }

    pub(super) fn expr(&self, make: impl FnOnce(&mut ir::Exprs) -> ExprId) -> AnyExpr<'_> {
        AnyExpr { graph: self, id: make(&mut self.program_mut().exprs) }
    }

    #[track_caller]
    pub(crate) fn mistake(&self, cause: impl Into<String>, remedy: impl Into<String>) {
        self.program_mut().mistakes.push(Diagnostic::new(Location::caller(), cause, remedy));
    }

    /// A value of type `ty` that stands for a mistake in using `operands`. It fails only what uses it, which may be a
    /// single schedule.
    pub(super) fn mistaken_expr(&self, mistake: Diagnostic, ty: ir::Scalar, operands: &[ExprId]) -> AnyExpr<'_> {
        let program = &mut *self.program_mut();
        let op = ir::Op::Mistake(ir::MistakeId::new(program.expression_mistakes.len()));
        program.expression_mistakes.push(mistake);
        AnyExpr { graph: self, id: program.exprs.intern(op, ty.into(), operands) }
    }

    /// The mistake of using a handle into another graph.
    pub(crate) fn stranger(location: Location) -> Diagnostic {
        let remedy = "build a pipeline and its schedules in one graph";
        Diagnostic::new(location, "this uses a handle from another `Graph`", remedy)
    }

    /// Stands for a sum or a product of no expressions. It is a mistake in the graph that uses it.
    pub(super) fn empty_fold<'g>() -> AnyExpr<'g> {
        NO_GRAPH.expr(|exprs| exprs.idx(0))
    }

    /// The expression's node, or a stand-in of its type if it is from another graph, which is a mistake.
    #[track_caller]
    pub(crate) fn own(&self, expr: AnyExpr<'_>) -> ExprId {
        if expr.graph == self {
            return expr.id;
        }
        let ty = expr.scalar();
        let mistake = if *expr.graph == *NO_GRAPH {
            let remedy = "start from a constant, as in `fold(g.constant(0), |sum, term| sum + term)`";
            Diagnostic::new(Location::caller(), "this uses the `sum` or `product` of an empty iterator", remedy)
        } else {
            Graph::stranger(Location::caller())
        };
        self.mistaken_expr(mistake, ty, &[]).id
    }

    pub(super) fn handles(&self, ids: &[ExprId]) -> Vec<AnyExpr<'_>> {
        ids.iter().map(|&id| AnyExpr { graph: self, id }).collect()
    }

    /// The values of something that changes, and so cannot hold `Idx`.
    #[track_caller]
    pub(super) fn own_values(&self, what: &str, values: &[AnyExpr<'_>]) -> Vec<ExprId> {
        if values.iter().any(|value| value.ty() == Type::Idx) {
            self.mistake(format!("{what} holds Idx"), "give it a sized integer, such as i32");
        }
        if !(1..=usize::from(u8::MAX)).contains(&values.len()) {
            self.mistake(format!("{what} has {} values", values.len()), "give it from 1 to 255");
            return vec![self.program_mut().exprs.bool(false)];
        }
        self.own_all(values)
    }

    /// `values`, if they have the types of `like`. Otherwise that is a mistake, and `like` stands in.
    #[track_caller]
    pub(super) fn own_like(&self, what: &str, values: &[AnyExpr<'_>], like: &[ExprId]) -> Vec<ExprId> {
        let [given, held] = [values, &self.handles(like)]
            .map(|values| Vec::from_iter(values.iter().map(|value| value.ty().to_string())).join(", "));
        if given != held {
            self.mistake(
                format!("{what} holds ({held}), but is given ({given})"),
                "give one value of the same type for each",
            );
            return like.to_vec();
        }
        self.own_all(values)
    }

    #[track_caller]
    pub(super) fn own_coordinates(&self, point: &[Expr<'_, Idx>]) -> Vec<ExprId> {
        self.own_all(&point.iter().map(|&coordinate| coordinate.into()).collect::<Vec<_>>())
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
