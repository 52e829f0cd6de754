//! How far `fast_math` may take each output from the interpreter's answer.
//!
//! The bound holds whichever operations are fused, and in whatever order sums and products are taken. It follows only
//! operations whose result moves little when an operand does. A case has no bound, and is not drawn, if a value that
//! may be rounded otherwise reaches any other, such as a comparison or a cast to an integer. Coordinates are not
//! followed at all: they must be exact, and a wrong one reads an unrelated value.

use std::collections::HashMap;

use tintype::{ElementType, Type};

use crate::case::{Call, Case, InputKind, StageKind};
use crate::expr::{Domain, Expr, Op, Source, element, is_float};
use crate::harness::values;
use crate::reach::Reach;

/// No random float is larger.
const NOISE: f64 = 256.0;
/// Nothing of this size overflows an `f32`.
const MAX_SIZE: f64 = 1e30;
/// A case whose bound is a larger share of its values would test little.
const MAX_SHARE: f64 = 1.0 / 4096.0;

/// For each function that has a rule: part of its text, its greatest value and slope, and the error of each of two
/// results as a share of that value. The errors are at least those of `docs/arithmetic.md`.
const FUNCTIONS: [(&str, f64, f64, f64); 8] = [
    ("a.sin()", 1.01, 1.0, 4e-7),
    ("a.cos()", 1.01, 1.0, 4e-7),
    ("a.tanh()", 1.01, 1.0, 4e-7),
    ("fast_sin", 1.01, 1.0, 2e-6),
    ("fast_cos", 1.01, 1.0, 2e-6),
    ("fast_exp", 7.4, 7.4, 1e-5),
    ("fast_log", 2.2, 1.0, 1e-5),
    ("fast_pow", 27.1, 4.5, 1e-5),
];

/// Whether the bound follows this operation. A divisor must be a constant.
pub fn has_rule(text: &str) -> bool {
    ["a + b", "a - b", "a * b", "a / b", "-a", "a.abs()", "a.min(b)", "a.max(b)", "a.clamp(b, c)"].contains(&text)
        || text == "a.fma(b, c)"
        || FUNCTIONS.iter().any(|function| text.contains(function.0))
}

/// What is known of a value, as the interpreter and as any compiled code give it.
#[derive(Clone, Copy)]
struct Bound {
    /// Neither is larger. Infinite if they may not be finite. For a sum, that of all its terms together.
    size: f64,
    /// How far apart they may be. With 0, they have the same bits.
    error: f64,
    /// The part of the error that comes from the terms of a sum, and how many of them there are.
    inherited: f64,
    terms: f64,
}

/// The most that rounding each of two values of this size can add to the distance between them.
fn rounding(ty: Type, size: f64) -> f64 {
    match element(ty) {
        ElementType::F16 => size / 1024.0 + 1e-7,
        // A device may flush a subnormal result.
        ElementType::F32 => size * f64::from(f32::EPSILON) + f64::from(f32::MIN_POSITIVE),
        _ => size * f64::EPSILON + f64::MIN_POSITIVE,
    }
}

impl Bound {
    fn exact(size: f64) -> Bound {
        Bound { size, error: 0.0, inherited: 0.0, terms: 1.0 }
    }

    fn rough(ty: Type, size: f64, error: f64) -> Option<Bound> {
        let most = if element(ty) == ElementType::F16 { 60_000.0 } else { MAX_SIZE };
        (size + error < most).then_some(Bound { size: size + error, error, inherited: error, terms: 1.0 })
    }

    /// One of the two. A sum that it is part of may be that of either.
    fn or(self, other: Bound) -> Option<Bound> {
        let (size, error) = (self.size.max(other.size), self.error.max(other.error));
        let (inherited, terms) = (self.inherited.max(other.inherited), self.terms.max(other.terms));
        (error == 0.0 || size.is_finite()).then_some(Bound { size, error, inherited, terms })
    }

    fn plus(self, ty: Type, other: Bound) -> Option<Bound> {
        let (size, inherited, terms) =
            (self.size + other.size, self.inherited + other.inherited, self.terms + other.terms);
        Some(Bound { size, inherited, terms, ..Bound::rough(ty, size, inherited + terms * rounding(ty, size))? })
    }

    fn times(self, ty: Type, other: Bound) -> Option<Bound> {
        let size = self.size * other.size;
        Bound::rough(ty, size, self.error * other.size + other.error * self.size + rounding(ty, size))
    }

    /// One step of an update or an inline reduction.
    fn folded(self, ty: Type, method: &str, value: Bound) -> Option<Bound> {
        // In another order, the factors that are less than 1 may come last.
        let factor = |bound: Bound| Bound { size: bound.size.max(1.0), ..bound };
        match method {
            _ if !is_float(ty) => self.or(value),
            "set" => self.or(value),
            "add" | "sum" => self.plus(ty, value),
            "mul" | "product" => factor(self).times(ty, factor(value)),
            // The order decides the sign of a zero.
            _ => self.or(value)?.or(Bound::rough(ty, 0.0, rounding(ty, 0.0))?),
        }
    }
}

struct Analysis<'a> {
    case: &'a Case,
    call: &'a Call,
    stages: HashMap<usize, Option<Vec<Bound>>>,
}

/// For each output buffer. `None` if there is no useful bound.
pub fn of_outputs(case: &Case) -> Option<Vec<f64>> {
    let mut tolerances = Vec::new();
    for call in &case.calls {
        let mut analysis = Analysis { case, call, stages: HashMap::new() };
        for node in case.live_nodes().into_iter().filter(|node| node.op.is_remark()) {
            let observed = &node.args[usize::from(!matches!(node.op, Op::Print(_)))..];
            observed.iter().try_for_each(|expr| analysis.exactly(expr))?;
        }
        let bounds = case.outputs.iter().map(|&id| analysis.stage(id)).collect::<Option<Vec<_>>>()?.concat();
        tolerances.resize(bounds.len(), 0f64);
        for (tolerance, bound) in tolerances.iter_mut().zip(bounds) {
            *tolerance = (bound.error <= MAX_SHARE * bound.size).then_some(tolerance.max(bound.error))?;
        }
    }
    Some(tolerances)
}

impl Analysis<'_> {
    /// It covers the stage's values at any time.
    fn stage(&mut self, id: usize) -> Option<Vec<Bound>> {
        if !self.stages.contains_key(&id) {
            let bounds = self.follow_updates(id);
            self.stages.insert(id, bounds);
        }
        self.stages[&id].clone()
    }

    fn follow_updates(&mut self, id: usize) -> Option<Vec<Bound>> {
        let stage = &self.case.stages[id];
        let mut bounds = match stage.kind {
            StageKind::Plain => stage.values.iter().map(|value| self.expr(value)).collect::<Option<_>>()?,
            StageKind::Boundary(_) => vec![self.expr(&stage.values[0])?.or(Bound::exact(7.0))?],
            StageKind::Unwritten | StageKind::Extern => {
                stage.values.iter().try_for_each(|read| self.exactly(read))?;
                vec![Bound::exact(NOISE); stage.types.len()]
            }
            StageKind::Recursive | StageKind::Steps | StageKind::Repeated(_) => return None,
        };
        for update in &stage.updates {
            // Every step might write the same point. Without one, the update's condition and reads are still checked.
            for _ in 0..update.domain.as_ref().map_or(1, |domain| self.points(domain)).max(1) {
                self.stages.insert(id, Some(bounds.clone()));
                update.domain.iter().try_for_each(|domain| self.exactly(&domain.parts[0]))?;
                for (bound, value) in bounds.iter_mut().zip(&update.values) {
                    *bound = bound.folded(value.ty, update.method, self.expr(value)?)?;
                }
            }
        }
        Some(bounds)
    }

    fn points(&self, domain: &Domain) -> usize {
        Reach::new(self.case, Some(self.call)).bind(domain) as usize
    }

    fn exactly(&mut self, expr: &Expr) -> Option<()> {
        (self.expr(expr)?.error == 0.0).then_some(())
    }

    fn expr(&mut self, expr: &Expr) -> Option<Bound> {
        let constant = |bits| {
            let size = values::as_float(element(expr.ty), bits).map(f64::abs);
            Some(Bound::exact(size.filter(|size| size.is_finite()).unwrap_or(f64::INFINITY)))
        };
        match expr.op {
            Op::Read(Source::Stage(id), value) => Some(self.stage(id)?[value]),
            Op::Read(Source::Input(id), _) => match &self.case.inputs[id].kind {
                InputKind::Table(_, bits) => {
                    bits.iter().try_fold(Bound::exact(0.0), |all, &each| all.or(constant(each)?))
                }
                _ => Some(Bound::exact(NOISE)),
            },
            op if op.is_remark() => self.expr(&expr.args[0]),
            _ if !is_float(expr.ty) => {
                expr.args.iter().try_for_each(|arg| self.exactly(arg)).map(|()| Bound::exact(f64::INFINITY))
            }
            Op::Constant(bits) => constant(bits),
            Op::Param(id) => constant(self.call.params[id]),
            Op::Cast => self.cast(expr.ty, &expr.args[0]),
            Op::Select => self.exactly(&expr.args[0]).and(self.expr(&expr.args[1])?.or(self.expr(&expr.args[2])?)),
            Op::Reduce(method, _) => {
                let (value, points) = (self.expr(&expr.args[0])?, self.points(&expr.domain()?));
                // A minimum or a maximum of nothing is infinite.
                let may_be_empty = points == 0 || expr.domain()?.condition().is_some();
                (!may_be_empty || !method.ends_with("imum")).then_some(())?;
                self.exactly(&expr.args[1])?;
                (0..points).try_fold(Bound::exact(1.0), |all, _| all.folded(expr.ty, method, value))
            }
            Op::Apply(text) => self.apply(text, expr),
            _ => None,
        }
    }

    fn cast(&mut self, to: Type, value: &Expr) -> Option<Bound> {
        let Bound { mut size, error, .. } = self.expr(value)?;
        if !is_float(value.ty) {
            size = match (value.op, value.args.last().map(|arg| arg.op)) {
                _ if value.ty == Type::Idx => f64::INFINITY,
                (Op::Apply("a & b"), Some(Op::Constant(mask))) if !values::is_signed(element(value.ty)) => mask as f64,
                _ => values::mask(element(value.ty)) as f64,
            };
        }
        let rounded = Bound::rough(to, size, error + rounding(to, size));
        if error == 0.0 { Some(Bound::exact(rounded.map_or(f64::INFINITY, |bound| bound.size))) } else { rounded }
    }

    fn apply(&mut self, text: &str, expr: &Expr) -> Option<Bound> {
        let (ty, args) = (expr.ty, expr.args.iter().map(|arg| self.expr(arg)).collect::<Option<Vec<_>>>()?);
        match (text, expr.args.last()?.op) {
            ("a + b" | "a - b", _) => args[0].plus(ty, args[1]),
            ("a * b", _) => args[0].times(ty, args[1]),
            ("a.fma(b, c)", _) => args[0].times(ty, args[1])?.plus(ty, args[2]),
            ("a / b", Op::Constant(_)) if args[1].size.is_finite() => {
                // By way of the reciprocal, or 2 ulps off as on CUDA.
                let inverse = 1.0 / args[1].size;
                args[0].times(ty, Bound::rough(ty, inverse, 3.0 * rounding(ty, inverse))?)
            }
            ("-a" | "a.abs()" | "a.min(b)" | "a.max(b)" | "a.clamp(b, c)", _) => {
                args.iter().copied().try_fold(args[0], Bound::or)
            }
            _ => {
                let &(_, size, slope, share) = FUNCTIONS.iter().find(|function| text.contains(function.0))?;
                let error = slope * args[0].error + 2.0 * share * size + rounding(ty, size);
                Bound::rough(ty, size, error).filter(|_| args[0].size.is_finite())
            }
        }
    }
}
