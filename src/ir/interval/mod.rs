//! Symbolic bounds on an expression, given bounds on its variables.
//!
//! Every rule is monotonic: narrower variables never give wider bounds. Storage is sized at one loop
//! level and filled at another, and relies on that. So a rule may choose its method by what is known
//! of the expression, but never by what is known of the bounds.

mod floats;
mod magnitudes;
mod wrapping;

use floats::without_nan;

use super::{ExprId, Exprs, Map, Op, Range, Scalar, VarId};

/// Inclusive. The bounds of an integer are `Idx`; those of a float have its type, and ignore NaN.
/// A `u64` may pass the greatest `Idx`, which then stands for everything above it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub lo: ExprId,
    pub hi: ExprId,
}

impl Interval {
    pub fn point(value: ExprId) -> Interval {
        Interval { lo: value, hi: value }
    }

    pub fn from_extent(exprs: &mut Exprs, min: ExprId, extent: ExprId) -> Interval {
        let end = exprs.add(min, extent);
        Interval { lo: min, hi: exprs.sub(end, 1) }
    }

    pub fn extent(self, exprs: &mut Exprs) -> ExprId {
        let span = exprs.sub(self.hi, self.lo);
        exprs.add(span, 1)
    }

    pub fn hull(self, exprs: &mut Exprs, other: Interval) -> Interval {
        Interval { lo: exprs.min(self.lo, other.lo), hi: exprs.max(self.hi, other.hi) }
    }

    pub fn contains(self, exprs: &mut Exprs, other: Interval) -> ExprId {
        let conditions = [exprs.le(self.lo, other.lo), exprs.le(other.hi, self.hi)];
        exprs.all(conditions)
    }

    /// This interval where `condition` holds, and `other` elsewhere.
    fn or_else(self, exprs: &mut Exprs, condition: ExprId, other: Interval) -> Interval {
        Interval { lo: exprs.select(condition, self.lo, other.lo), hi: exprs.select(condition, self.hi, other.hi) }
    }

    fn map(self, mut f: impl FnMut(ExprId) -> ExprId) -> Interval {
        Interval { lo: f(self.lo), hi: f(self.hi) }
    }
}

/// Bounds over one set of variables. Other variables are fixed, and memory may hold anything.
pub struct Intervals {
    /// `None` for a node that does not vary.
    known: Map<ExprId, Option<Interval>>,
    /// For a float that varies, whether it may be NaN although its bounds do not show that: see `floats`.
    hidden_nans: Map<ExprId, ExprId>,
    oldest: Option<VarId>,
}

impl Intervals {
    /// The variables are `Idx`, and their intervals are not empty.
    pub fn new(exprs: &mut Exprs, scope: impl IntoIterator<Item = (VarId, Interval)>) -> Intervals {
        let mut intervals = Intervals { known: Map::default(), hidden_nans: Map::default(), oldest: None };
        for (var, interval) in scope {
            intervals.known.insert(exprs.var(var), Some(interval));
            intervals.oldest = Some(intervals.oldest.map_or(var, |oldest| oldest.min(var)));
        }
        intervals
    }

    pub fn of(&mut self, exprs: &mut Exprs, root: ExprId) -> Interval {
        let may_vary = |id| exprs.reads_memory(id) || self.oldest.is_some_and(|oldest| exprs.may_use(id, oldest));
        let order = exprs
            .postorder(&[root], |id| may_vary(id) && !self.known.contains_key(&id) && !exprs.op(id).reads_memory());
        for id in order {
            let varies = exprs[id].args.iter().any(|&arg| self.varies(exprs, arg));
            let interval = varies.then(|| self.apply_rule(exprs, id));
            self.known.insert(id, interval);
            if varies && exprs.range(id) == Range::AnyFloat {
                let hidden = self.nan_rule(exprs, id);
                self.hidden_nans.insert(id, hidden);
            }
        }
        self.operand(exprs, root)
    }

    /// Takes it that what `read` gives is within the bounds that `other` has for `value`. Call it before asking for
    /// the bounds of anything that holds `read`.
    pub fn assume(&mut self, exprs: &mut Exprs, read: ExprId, other: &mut Intervals, value: ExprId) {
        self.known.insert(read, Some(other.of(exprs, value)));
        self.hidden_nans.extend(other.hidden_nans.get(&value).map(|&hidden| (read, hidden)));
    }

    fn varies(&self, exprs: &Exprs, id: ExprId) -> bool {
        exprs.reads_memory(id) || matches!(self.known.get(&id), Some(Some(_)))
    }

    fn operand(&self, exprs: &mut Exprs, id: ExprId) -> Interval {
        match self.known.get(&id) {
            Some(Some(interval)) => *interval,
            _ if exprs.reads_memory(id) || !has_symbolic_bounds(exprs.scalar(id)) => constant_bounds(exprs, id),
            _ if exprs.scalar(id).is_float() => without_nan(exprs, id),
            _ => Interval::point(exprs.cast(Scalar::Idx, id)),
        }
    }

    fn apply_rule(&self, exprs: &mut Exprs, id: ExprId) -> Interval {
        let (op, ty, args) = (exprs.op(id), exprs.scalar(id), exprs.args(id));
        if !has_symbolic_bounds(ty)
            || !args.iter().all(|&arg| has_symbolic_bounds(exprs.scalar(arg)))
            || ty == Scalar::Bool
        {
            return constant_bounds(exprs, id);
        }
        if op == Op::Select {
            let (then, otherwise) = (self.operand(exprs, args[1]), self.operand(exprs, args[2]));
            return match self.varies(exprs, args[0]) {
                true => {
                    let (may_hold, both) = (self.may_hold(exprs, args[0]), then.hull(exprs, otherwise));
                    both.or_else(exprs, may_hold, otherwise)
                }
                false => then.or_else(exprs, args[0], otherwise),
            };
        }
        let exact = match op {
            Op::Cast => Some(self.cast(exprs, ty, args[0])),
            _ if let Some(wrapped) = self.wrapping_rule(exprs, id) => Some(wrapped),
            _ if let Some(magnitude) = self.magnitude_rule(exprs, id) => Some(magnitude),
            _ if ty.is_float() => self.float_rule(exprs, id),
            _ => self.integer_rule(exprs, op, ty, &args),
        };
        let fallback = constant_bounds(exprs, id);
        match exact {
            None => fallback,
            Some(exact) if ty == Scalar::Idx || ty.is_float() => exact,
            // Bounds that leave the type mean that the value may wrap.
            Some(exact) => {
                let limits = Interval { lo: exprs.idx(ty.limits().0 as i64), hi: exprs.idx(ty.limits().1 as i64) };
                let fits = limits.contains(exprs, exact);
                let (lo, hi) = (exprs.max(exact.lo, fallback.lo), exprs.min(exact.hi, fallback.hi));
                Interval { lo, hi }.or_else(exprs, fits, fallback)
            }
        }
    }

    fn cast(&self, exprs: &mut Exprs, to: Scalar, value: ExprId) -> Interval {
        let bounds = self.operand(exprs, value);
        if to.is_float() {
            return bounds.map(|end| exprs.cast(to, end));
        }
        if !exprs.scalar(value).is_float() {
            return bounds;
        }
        let bounds = bounds.map(|end| {
            let saturated = exprs.cast(to, end);
            exprs.cast(Scalar::Idx, saturated)
        });
        let (nan_becomes, hides_nan) = (Interval::point(exprs.idx(0)), self.hides_nan(exprs, value));
        bounds.hull(exprs, nan_becomes).or_else(exprs, hides_nan, bounds)
    }

    fn integer_rule(&self, exprs: &mut Exprs, op: Op, ty: Scalar, args: &[ExprId]) -> Option<Interval> {
        let &[left, right] = args else { return None };
        let (a, b) = (self.operand(exprs, left), self.operand(exprs, right));
        let (least, greatest) = exprs.range(right).ints();
        let shift = exprs.as_idx(right).filter(|count| (0..31.min(ty.bits().into())).contains(count));
        Some(match op {
            Op::Add | Op::Min | Op::Max => {
                Interval { lo: exprs.binary(op, a.lo, b.lo), hi: exprs.binary(op, a.hi, b.hi) }
            }
            Op::Sub => Interval { lo: exprs.sub(a.lo, b.hi), hi: exprs.sub(a.hi, b.lo) },
            // The product of two u32 may not fit an `Idx`.
            Op::Mul if ty == Scalar::U32 && greatest >= 1 << 31 => return None,
            Op::Mul | Op::Div if b.lo == b.hi && least >= 0 && !self.varies(exprs, right) => {
                a.map(|end| exprs.binary(op, end, b.lo))
            }
            Op::Mul => corners(exprs, op, a, b),
            Op::Div if !self.varies(exprs, right) => corners(exprs, op, a, b),
            Op::Div if least > 0 || greatest < 0 => quotients(exprs, a, b, right),
            Op::Div => {
                let hi = magnitude(exprs, a);
                Interval { lo: exprs.mul(hi, -1), hi }
            }
            Op::Mod => {
                let hi = greatest_remainder(exprs, b);
                Interval {
                    lo: exprs.idx(0),
                    hi: if exprs.range(left).ints().0 >= 0 { exprs.min(hi, a.hi) } else { hi },
                }
            }
            Op::Shl if let Some(count) = shift => a.map(|end| exprs.mul(end, 1i64 << count)),
            Op::Shr if let Some(count) = shift => a.map(|end| exprs.div(end, 1i64 << count)),
            Op::Shl | Op::Shr if least >= 0 && greatest < 31.min(ty.bits().into()) => {
                let powers = Interval { lo: exprs.idx(1 << least), hi: exprs.idx(1 << greatest) };
                corners(exprs, if op == Op::Shl { Op::Mul } else { Op::Div }, a, powers)
            }
            _ => return None,
        })
    }
}

/// The bounds of a 64-bit integer could overflow an `Idx`, so only its constant range is used.
fn has_symbolic_bounds(ty: Scalar) -> bool {
    !matches!(ty, Scalar::I64 | Scalar::U64 | Scalar::Ptr)
}

fn constant_bounds(exprs: &mut Exprs, id: ExprId) -> Interval {
    let (lo, hi) = match exprs.range(id) {
        Range::Int(lo, hi) => {
            let [lo, hi] = [lo, hi].map(|end| exprs.idx(end.try_into().unwrap_or(i64::MAX)));
            return Interval { lo, hi };
        }
        Range::Float(lo, hi) => (lo, hi),
        Range::AnyFloat => (f64::NEG_INFINITY, f64::INFINITY),
    };
    Interval { lo: exprs.float(exprs.ty(id), lo), hi: exprs.float(exprs.ty(id), hi) }
}

fn corners(exprs: &mut Exprs, op: Op, a: Interval, b: Interval) -> Interval {
    let values = [(a.lo, b.lo), (a.lo, b.hi), (a.hi, b.lo), (a.hi, b.hi)].map(|(a, b)| {
        let value = exprs.binary(op, a, b);
        without_nan(exprs, value)
    });
    values.into_iter().reduce(|all, next| all.hull(exprs, next)).expect("there are four")
}

/// For a `divisor` whose range excludes zero. Its bounds `b` may be looser than that range, and the
/// corners bound a quotient only if they too stay on one side of zero.
fn quotients(exprs: &mut Exprs, a: Interval, b: Interval, divisor: ExprId) -> Interval {
    let b = within_range(exprs, b, divisor);
    corners(exprs, Op::Div, a, b)
}

/// `bounds` on `id`, which are then no looser than its constant range.
fn within_range(exprs: &mut Exprs, bounds: Interval, id: ExprId) -> Interval {
    let range = constant_bounds(exprs, id);
    bounds.map(|end| exprs.clamp(end, range.lo, range.hi))
}

fn magnitude(exprs: &mut Exprs, interval: Interval) -> ExprId {
    let negated = exprs.mul(interval.lo, -1);
    exprs.max(interval.hi, negated)
}

fn greatest_remainder(exprs: &mut Exprs, divisor: Interval) -> ExprId {
    let divisor = magnitude(exprs, divisor);
    let below = exprs.sub(divisor, 1);
    exprs.max(below, 0)
}
