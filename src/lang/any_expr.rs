//! Expressions whose type is checked when they are built, not by Rust.

use std::fmt;

use super::sealed::Sealed;
use super::{Expr, Graph, Scalar, Type};
use crate::ir::{self, Diagnostic, ExprId, Location, Op};

/// An [`Expr`] whose type is chosen at run time. It has the same operators and methods; using one on
/// the wrong types is a mistake that is reported when a pipeline is compiled.
#[derive(Clone, Copy)]
pub struct AnyExpr<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: ExprId,
}

impl fmt::Debug for AnyExpr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr<{}>", self.ty())
    }
}

/// Enough for a `clamp` of a `clamp`. It bounds the work, since operands may be shared.
const LIMITS_KEPT: u32 = 4;

/// An operand of an [`AnyExpr`]: an expression, or an `i32` or `f64` literal that takes its partner's type.
pub trait IntoAnyExpr<'g>: Sealed {
    #[doc(hidden)]
    #[track_caller]
    fn into_any_expr(self, graph: &'g Graph, partner: Type) -> AnyExpr<'g>;
}

impl Sealed for AnyExpr<'_> {}

impl<'g> IntoAnyExpr<'g> for AnyExpr<'g> {
    fn into_any_expr(self, _: &'g Graph, _: Type) -> AnyExpr<'g> {
        self
    }
}

impl<'g, T: Scalar> IntoAnyExpr<'g> for Expr<'g, T> {
    fn into_any_expr(self, _: &'g Graph, _: Type) -> AnyExpr<'g> {
        self.into()
    }
}

impl<'g> IntoAnyExpr<'g> for i32 {
    fn into_any_expr(self, graph: &'g Graph, partner: Type) -> AnyExpr<'g> {
        f64::from(self).into_any_expr(graph, partner)
    }
}

impl<'g> IntoAnyExpr<'g> for f64 {
    fn into_any_expr(self, graph: &'g Graph, partner: Type) -> AnyExpr<'g> {
        let ty = partner.ir();
        if ty.is_float() {
            return graph.expr(|exprs| exprs.float(ty, self));
        }
        let (least, greatest) = if ty == ir::Scalar::Idx { ir::Scalar::I32.limits() } else { ty.limits() };
        let literal = graph.expr(|exprs| exprs.int(ty, self as i128));
        if self.fract() != 0.0 || !(least..=greatest).contains(&(self as i128)) {
            return literal
                .mistaken(format!("the literal {self} is not a value of {ty}"), "cast the other operand first");
        }
        literal
    }
}

/// The types that an operation takes, and how a message names them.
#[derive(Clone, Copy)]
pub(super) struct Class(fn(ir::Scalar) -> bool, &'static str);

impl Class {
    pub const SCALAR: Class = Class(|_| true, "any type");
    pub const NUMBER: Class = Class(|ty| ty != ir::Scalar::Bool, "a number");
    pub const INTEGER: Class = Class(ir::Scalar::is_integer, "an integer");
    pub const SIZED_INTEGER: Class = Class(|ty| ty.is_integer() && ty != ir::Scalar::Idx, "a sized integer");
    pub const WIDEN: Class = Class(|ty| ty.is_integer() && ty.bits() < 64, "an integer of at most 32 bits");
    pub const SIZED_NUMBER: Class = Class(|ty| !matches!(ty, ir::Scalar::Bool | ir::Scalar::Idx), "a sized number");
    pub const FLOAT: Class = Class(ir::Scalar::is_float, "a float");
    pub const BITS: Class = Class(|ty| !ty.is_float() && ty != ir::Scalar::Idx, "a sized integer or bool");
}

impl<'g> AnyExpr<'g> {
    /// The expression's type.
    pub fn ty(self) -> Type {
        Type::from_ir(self.scalar())
    }

    pub(crate) fn as_param(self) -> Option<ir::ParamId> {
        let program = self.graph.program();
        let var = program.exprs.as_var(self.id)?;
        program.params.iter().position(|param| param.var == var).map(ir::ParamId::new)
    }

    pub(super) fn scalar(self) -> ir::Scalar {
        self.graph.read(|program| program.exprs.scalar(self.id))
    }

    /// Stands for a mistake in using this expression, and has its type.
    #[track_caller]
    pub(super) fn mistaken(self, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        self.graph.mistaken_expr(Diagnostic::new(Location::caller(), cause, remedy), self.scalar(), &[self.id])
    }

    /// This expression as one of type `T`; it is a mistake if it has another.
    #[track_caller]
    pub fn typed<T: Scalar>(self) -> Expr<'g, T> {
        if self.ty() != T::TYPE {
            let cause = format!("this expression is {}, not {}", self.ty(), T::TYPE);
            return Expr::new(self.mistaken(cause, "use `cast` to convert it").cast(T::TYPE));
        }
        Expr::new(self)
    }

    /// See [`Expr::cast`].
    pub fn cast(self, to: impl Into<Type>) -> AnyExpr<'g> {
        let (from, to) = (self.scalar(), to.into().ir());
        if from == to {
            return self;
        }
        if to == ir::Scalar::Idx && from == ir::Scalar::I64 {
            return self.narrowed(LIMITS_KEPT);
        }
        // Keeps data that becomes a coordinate small enough to do algebra on.
        let by_way_of_i32 = to == ir::Scalar::Idx && (from.is_float() || from.bits() == 64);
        let value = if by_way_of_i32 { self.saturating_cast(Type::from_ir(ir::Scalar::I32)) } else { self };
        self.node(Op::Cast, to, &[value.id])
    }

    /// An `i64` as an `Idx`. Bounds are not worked out in 64 bits, so the limits that were last put on it, up to `depth` of
    /// them, are applied after it has been narrowed. Saturating keeps the order of values, so the result is the same.
    #[track_caller]
    fn narrowed(self, depth: u32) -> AnyExpr<'g> {
        let (op, operands) = self.parts();
        let whole = || self.saturating_cast(Type::from_ir(ir::Scalar::I32)).cast(Type::Idx);
        match op {
            Op::Min if depth > 0 => operands[0].narrowed(depth - 1).min(operands[1].narrowed(depth - 1)),
            Op::Max if depth > 0 => operands[0].narrowed(depth - 1).max(operands[1].narrowed(depth - 1)),
            Op::Select if depth > 0 => {
                operands[0].select(operands[1].narrowed(depth - 1), operands[2].narrowed(depth - 1))
            }
            Op::Mod if let Some(divisor) = operands[1].exact_index() => {
                whole().max(0).min((divisor.max(-divisor) - 1).max(0))
            }
            Op::Cast if operands[0].scalar() == ir::Scalar::Idx => operands[0].max(i32::MIN).min(i32::MAX),
            Op::Cast if operands[0].scalar().is_float() => operands[0].cast(Type::Idx),
            _ => whole(),
        }
    }

    /// The same value as an `Idx`, if it is one that has been widened, or is known to be small.
    #[track_caller]
    fn exact_index(self) -> Option<AnyExpr<'g>> {
        let is_small = self.graph.program().exprs.range(self.id).fits(ir::Scalar::I32);
        match self.parts() {
            (Op::Cast, operands) if operands[0].scalar() == ir::Scalar::Idx => Some(operands[0]),
            _ => is_small.then(|| self.narrowed(0)),
        }
    }

    fn parts(self) -> (Op, Vec<AnyExpr<'g>>) {
        let program = self.graph.program();
        let operands = program.exprs[self.id].args.iter().map(|&id| AnyExpr { id, ..self });
        (program.exprs.op(self.id), operands.collect())
    }

    /// The reads of `stage` that are part of this expression, in no particular order.
    pub fn reads_of(self, stage: super::AnyFunc<'g>) -> Vec<AnyExpr<'g>> {
        let (stage, program) = (stage.in_algorithm(), self.graph.program());
        let is_wanted = |&id: &ExprId| matches!(program.exprs.op(id), Op::Call(it) if it.stage() == Some(stage));
        program.exprs.reads_in(&[self.id]).into_iter().filter(is_wanted).map(|id| AnyExpr { id, ..self }).collect()
    }

    /// See [`Expr::reinterpret`].
    #[track_caller]
    pub fn reinterpret(self, to: impl Into<Type>) -> AnyExpr<'g> {
        let (from, to) = (self.scalar(), to.into().ir());
        let has_bits = |ty| !matches!(ty, ir::Scalar::Bool | ir::Scalar::Idx);
        if from.bits() != to.bits() || !has_bits(from) || !has_bits(to) {
            let cause = format!("{from} cannot be reinterpreted as {to}");
            return self.mistaken(cause, "use sized numbers of one width, or `cast`").to(to);
        }
        self.node(Op::Bitcast, to, &[self.id])
    }

    /// See [`select`](super::select); this expression is the condition.
    #[track_caller]
    pub fn select(self, then: AnyExpr<'g>, otherwise: impl IntoAnyExpr<'g>) -> AnyExpr<'g> {
        let condition = AnyExpr::from(self.typed::<bool>());
        let then = AnyExpr { graph: self.graph, id: self.graph.own(then) };
        let otherwise = then.partner("select", otherwise);
        self.node(Op::Select, then.scalar(), &[condition.id, then.id, otherwise.id])
    }

    /// See [`mux`](super::mux); this expression is the index.
    #[track_caller]
    pub fn mux(self, values: &[AnyExpr<'g>]) -> AnyExpr<'g> {
        let Some((&last, others)) = values.split_last() else {
            return self.mistaken("`mux` has no values", "give it at least one");
        };
        let mut chosen = AnyExpr { graph: self.graph, id: self.graph.own(last) };
        if let Some(mistake) = self.unless_in(Class::INTEGER, "mux") {
            return mistake.cast(chosen.ty());
        }
        let reachable = usize::try_from(self.scalar().limits().1).map_or(usize::MAX, |last| last.saturating_add(1));
        for (position, &value) in others.iter().enumerate().take(reachable).rev() {
            chosen = self.eq(self.int(position as i128)).select(chosen.partner("mux", value), chosen);
        }
        chosen
    }

    pub(super) fn node(self, op: Op, ty: ir::Scalar, args: &[ExprId]) -> AnyExpr<'g> {
        self.graph.expr(|exprs| exprs.intern(op, ty.into(), args))
    }

    /// `other` with this expression's type and graph.
    #[track_caller]
    pub(super) fn partner(self, name: &str, other: impl IntoAnyExpr<'g>) -> AnyExpr<'g> {
        let other = other.into_any_expr(self.graph, self.ty());
        let other = AnyExpr { graph: self.graph, id: self.graph.own(other) };
        if other.ty() != self.ty() {
            let cause = format!("the operands of `{name}` are {} and {}", self.ty(), other.ty());
            return other.mistaken(cause, "cast one to the other's type").cast(self.ty());
        }
        other
    }

    /// What stands for the result of `name`, if this expression is not of the class that it takes.
    #[track_caller]
    pub(super) fn unless_in(self, class: Class, name: &str) -> Option<Self> {
        if class.0(self.scalar()) {
            return None;
        }
        Some(self.mistaken(format!("`{name}` does not apply to {}", self.ty()), format!("cast it to {}", class.1)))
    }

    #[track_caller]
    pub(super) fn unary(self, name: &str, class: Class, op: Op) -> AnyExpr<'g> {
        self.unless_in(class, name).unwrap_or_else(|| self.node(op, self.scalar(), &[self.id]))
    }

    #[track_caller]
    pub(super) fn binary(self, name: &str, class: Class, op: Op, other: impl IntoAnyExpr<'g>) -> AnyExpr<'g> {
        let (other, ty) =
            (self.partner(name, other), if op.is_comparison() { ir::Scalar::Bool } else { self.scalar() });
        self.unless_in(class, name).map_or_else(|| self.node(op, ty, &[self.id, other.id]), |mistake| mistake.to(ty))
    }

    /// Checks the operands once, so that a mistake names the method and not the operators in `formula`.
    #[track_caller]
    pub(super) fn expand(
        self,
        name: &str,
        class: Class,
        other: impl IntoAnyExpr<'g>,
        formula: impl FnOnce(Self, Self) -> Self,
    ) -> Self {
        let other = self.partner(name, other);
        self.unless_in(class, name).unwrap_or_else(|| formula(self, other))
    }

    pub(super) fn width(self) -> i32 {
        self.scalar().bits() as i32
    }

    pub(super) fn to(self, ty: ir::Scalar) -> Self {
        self.cast(Type::from_ir(ty))
    }

    pub(super) fn unsigned(self) -> Self {
        self.to(self.scalar().unsigned())
    }

    /// A constant, wrapped into this expression's type.
    pub(super) fn int(self, value: i128) -> Self {
        let ty = self.scalar();
        self.graph.expr(|exprs| exprs.int(ty, value))
    }

    pub(super) fn least(self) -> Self {
        self.int(self.scalar().limits().0)
    }

    pub(super) fn greatest(self) -> Self {
        self.int(self.scalar().limits().1)
    }
}
