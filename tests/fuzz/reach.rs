//! Rough bounds inference, which sizes inputs and folds, and keeps cases small.

use std::collections::HashMap;

use tintype::{ElementType, Type};

use crate::case::{Call, Case, InputKind, StageKind};
use crate::expr::{Domain, Expr, ITERATION, Op, Source, element, is_float};
use crate::harness::{Region, values};
use crate::tolerance;

/// How many reads the interpreter may need for one call.
const MAX_WORK: f64 = 40_000.0;
/// No repetition is drawn with more.
const MAX_STEPS: i64 = 9;
const FAR: i64 = 1 << 30;
const ANYTHING: Span = Span { lo: -FAR, hi: FAR };

#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub lo: i64,
    pub hi: i64,
}

impl Span {
    pub fn new(lo: i64, extent: i64) -> Span {
        Span { lo, hi: lo + extent - 1 }
    }

    pub fn extent(self) -> i64 {
        (self.hi - self.lo + 1).max(0)
    }

    pub fn hull(self, other: Span) -> Span {
        Span { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    /// For a function that is monotonic in each operand.
    fn corners(self, other: Span, function: impl Fn(i64, i64) -> i64) -> Span {
        let values = [(self.lo, other.lo), (self.lo, other.hi), (self.hi, other.lo), (self.hi, other.hi)];
        values.map(|(a, b)| Span::new(function(a, b).clamp(-FAR, FAR), 1)).into_iter().reduce(Span::hull).unwrap()
    }
}

pub fn volume(spans: &[Span]) -> f64 {
    spans.iter().map(|span| span.extent() as f64).product()
}

fn spans_of(region: &Region) -> Vec<Span> {
    region.origin.iter().zip(&region.extents).map(|(&min, &extent)| Span::new(min.into(), extent as i64)).collect()
}

pub struct Reach<'a> {
    case: &'a Case,
    call: Option<&'a Call>,
    pub needs: HashMap<Source, Vec<Span>>,
    variables: Vec<(Op, Span)>,
    work: f64,
}

impl<'a> Reach<'a> {
    pub fn new(case: &'a Case, call: Option<&'a Call>) -> Self {
        Reach { case, call, needs: HashMap::new(), variables: Vec::new(), work: 0.0 }
    }

    pub fn of_call(case: &'a Case, call: &'a Call) -> Self {
        let outputs = case.outputs.iter().map(|&id| (id, spans_of(&call.stages[id].region)));
        Reach::of_boxes(case, call, outputs.filter(|(_, spans)| volume(spans) > 0.0))
    }

    /// What these parts of stages need.
    pub fn of_boxes(case: &'a Case, call: &'a Call, boxes: impl IntoIterator<Item = (usize, Vec<Span>)>) -> Self {
        let mut reach = Reach::new(case, Some(call));
        reach.needs.extend(boxes.into_iter().map(|(id, spans)| (Source::Stage(id), spans)));
        let given: Vec<Source> = reach.needs.keys().copied().collect();
        for id in (0..case.stages.len()).rev() {
            let before = reach.work;
            if case.stages[id].domain.is_some() {
                reach.boxed_stage(id, given.contains(&Source::Stage(id)));
            }
            if case.outputs.contains(&id) && !case.stages[id].updates.is_empty() {
                // An output grows to hold its updates, which then run over all of it.
                reach.stage(id);
            }
            reach.stage(id);
            let around = case.repetitions_around(id).filter(|&repeated| repeated != id + 1);
            let steps = around.map(|repeated| volume(&reach.spans(case.step_of(repeated).0)).max(1.0)).product::<f64>();
            reach.work = before + (reach.work - before) * steps;
        }
        reach
    }

    /// All of the domain is computed, unless it is a part of this stage that is asked about.
    fn boxed_stage(&mut self, id: usize, is_given: bool) {
        let (stage, source) = (&self.case.stages[id], Source::Stage(id));
        let (Some(asked), Some(domain)) = (self.needs.get(&source).cloned(), &stage.domain) else { return };
        let whole = self.spans(domain);
        if stage.kind != StageKind::Recursive {
            return self.need(stage.values[0].sources()[0], whole);
        }
        self.needs.insert(source, if is_given { asked.clone() } else { whole });
        let points = volume(&self.enter(source));
        stage.step.iter().for_each(|value| self.visit(value, points));
        // The base case is evaluated wherever the stage reads itself.
        let points = volume(&self.enter(source));
        stage.values.iter().for_each(|value| self.visit(value, points));
        self.needs.insert(source, asked);
    }

    fn stage(&mut self, id: usize) {
        let (stage, source) = (&self.case.stages[id], Source::Stage(id));
        if !self.needs.contains_key(&source) {
            return;
        }
        for update in stage.updates.iter().rev() {
            let region = self.enter(source);
            let pure: Vec<Span> = update.pure_dims().into_iter().map(|d| region[d]).collect();
            let points = volume(&pure) * update.domain.as_ref().map_or(1.0, |domain| self.bind(domain));
            let written = Expr { op: Op::Read(source, 0), ty: stage.types[0], args: update.point.clone() };
            update.exprs().chain([&written]).for_each(|expr| self.visit(expr, points));
        }
        let points = volume(&self.enter(source));
        self.work += points;
        if !matches!(stage.kind, StageKind::Boundary(_)) {
            stage.values.iter().for_each(|value| self.visit(value, points));
        }
    }

    fn enter(&mut self, source: Source) -> Vec<Span> {
        let region = self.needs[&source].clone();
        self.variables = region.iter().enumerate().map(|(d, &span)| (Op::Coordinate(d), span)).collect();
        region
    }

    fn spans(&self, domain: &Domain) -> Vec<Span> {
        domain.spans().iter().map(|[min, extent]| Span::new(self.span(min).lo, self.span(extent).hi)).collect()
    }

    /// Returns the number of points.
    pub fn bind(&mut self, domain: &Domain) -> f64 {
        let spans = self.spans(domain);
        self.variables.extend(spans.iter().enumerate().map(|(d, &span)| (Op::Variable(domain.id, d), span)));
        volume(&spans)
    }

    fn visit(&mut self, expr: &Expr, points: f64) {
        // An iteration has a start, even if it takes no step.
        let least = f64::from(matches!(expr.op, Op::Reduce(ITERATION, _)));
        let points = points * expr.domain().map_or(1.0, |domain| self.bind(&domain)).max(least);
        if points == 0.0 {
            return;
        }
        let seam = self.seam(expr);
        for (place, arg) in expr.args.iter().enumerate() {
            // An input is needed only where it is chosen.
            let read = if arg.op == Op::Cast { &arg.args[0] } else { arg };
            let is_plain = matches!(read.op, Op::Read(Source::Input(_), _)) && read.sources().len() == 1;
            match seam.filter(|_| place > 0 && is_plain).map(|(variable, sides)| (variable, sides[place - 1])) {
                Some((_, chosen)) if chosen.extent() == 0 => {}
                Some(narrowed) => {
                    self.variables.push(narrowed);
                    self.visit(arg, points);
                    self.variables.pop();
                }
                None => self.visit(arg, points),
            }
        }
        if let Op::Read(source, _) = expr.op {
            let spans: Vec<Span> = expr.args.iter().map(|arg| self.span(arg)).collect();
            self.need(source, spans);
            self.work += points;
        }
    }

    fn need(&mut self, source: Source, spans: Vec<Span>) {
        let all = self.needs.entry(source).or_insert_with(|| spans.clone());
        all.iter_mut().zip(spans).for_each(|(all, span)| *all = all.hull(span));
    }

    /// For a `select` by a bound on a variable: that variable, and its values where each side is chosen.
    fn seam(&self, expr: &Expr) -> Option<(Op, [Span; 2])> {
        let (Op::Select, Some(Expr { op: Op::Apply(text), args, .. })) = (expr.op, expr.args.first()) else {
            return None;
        };
        matches!(args[0].op, Op::Coordinate(_) | Op::Variable(..)).then_some(())?;
        let (all, bound) = (self.span(&args[0]), Some(self.span(args.get(1)?)).filter(|bound| bound.extent() == 1)?.lo);
        let place = ["a.lt(b)", "a.le(b)", "a.ge(b)", "a.gt(b)"].iter().position(|each| each == text)?;
        let first_above = bound + place as i64 % 2;
        let mut sides = [Span { hi: all.hi.min(first_above - 1), ..all }, Span { lo: all.lo.max(first_above), ..all }];
        sides.rotate_left(place / 2);
        Some((args[0].op, sides))
    }

    pub fn span(&self, expr: &Expr) -> Span {
        let (arg, exactly) = (|index: usize| self.span(&expr.args[index]), |value: i64| Span::new(value, 1));
        let span = match (expr.op, self.call) {
            _ if is_float(expr.ty) => ANYTHING,
            (Op::Constant(bits), _) => exactly(signed(element(expr.ty), bits)),
            (Op::Param(id), Some(call)) => exactly(signed(element(expr.ty), call.params[id])),
            (Op::Origin(id, d), Some(call)) => exactly(call.inputs[id].region.origin[d].into()),
            (Op::Extent(Source::Input(id), d), Some(call)) => exactly(call.inputs[id].region.extents[d] as i64),
            (Op::Coordinate(_) | Op::Variable(..), _) => {
                self.variables.iter().rfind(|variable| variable.0 == expr.op).map_or(ANYTHING, |variable| variable.1)
            }
            (Op::Step(_), _) => Span::new(0, MAX_STEPS),
            (Op::Read(Source::Stage(id), value), _) => match &self.case.stages[id] {
                stage if stage.kind == StageKind::Plain && stage.updates.is_empty() => {
                    let variables = (0..stage.rank).map(|d| (Op::Coordinate(d), arg(d))).collect();
                    Reach { variables, ..Reach::new(self.case, self.call) }.span(&stage.values[value])
                }
                _ => ANYTHING,
            },
            (Op::Cast, _) if let Some([lo, hi]) = self.position(&expr.args[0]) => {
                Span { lo: (lo - 0.01) as i64, hi: (hi + 0.01) as i64 }
            }
            (Op::Cast | Op::Require(_) | Op::Print(_) | Op::Known, _) => arg(0),
            (Op::Select, _) => arg(1).hull(arg(2)),
            (Op::Apply("a + b"), _) => arg(0).corners(arg(1), |a, b| a + b),
            (Op::Apply("a - b"), _) => arg(0).corners(arg(1), |a, b| a - b),
            (Op::Apply("a * b"), _) => arg(0).corners(arg(1), |a, b| a * b),
            (Op::Apply("a / b"), _) if arg(1).lo > 0 => arg(0).corners(arg(1), i64::div_euclid),
            (Op::Apply("a % b"), _) => Span::new(0, arg(1).hi.max(-arg(1).lo).max(1)),
            (Op::Apply("a & b"), _) if arg(1).lo >= 0 => Span::new(0, arg(1).hi + 1),
            (Op::Apply("a.abs()"), _) => Span { lo: 0, hi: arg(0).hi.max(-arg(0).lo) },
            (Op::Apply("a.min(b)"), _) => arg(0).corners(arg(1), i64::min),
            (Op::Apply("a.max(b)"), _) => arg(0).corners(arg(1), i64::max),
            (Op::Apply("a.clamp(b, c)"), _) => arg(0).corners(arg(2), i64::min).corners(arg(1), i64::max),
            _ => ANYTHING,
        };
        let Type::Element(element) = expr.ty else { return span };
        let top = values::mask(element).min(FAR as u64) as i64;
        let limits = match values::is_signed(element) {
            _ if is_float(expr.ty) => ANYTHING,
            true if top < FAR => Span { lo: -top / 2 - 1, hi: top / 2 },
            true => ANYTHING,
            false => Span { lo: 0, hi: top },
        };
        // What may have been cut off at `FAR` may also have wrapped.
        if span.hull(limits) == limits && span.lo > -FAR && span.hi < FAR { span } else { limits }
    }

    /// Bounds, but for rounding, on a float that is worked out from small integers.
    fn position(&self, expr: &Expr) -> Option<[f64; 2]> {
        let arg = |index: usize| self.position(&expr.args[index]);
        let corners = |function: fn(f64, f64) -> f64| {
            let ([a, b], [c, d]) = (arg(0)?, arg(1)?);
            let values = [function(a, c), function(a, d), function(b, c), function(b, d)];
            Some([f64::min, f64::max].map(|pick| values.into_iter().reduce(pick).unwrap()))
        };
        let ends = match expr.op {
            _ if !matches!(element(expr.ty), ElementType::F32 | ElementType::F64) => return None,
            Op::Constant(bits) => [values::as_float(element(expr.ty), bits)?; 2],
            Op::Cast if expr.args[0].ty == Type::Idx => {
                let span = self.span(&expr.args[0]);
                [span.lo as f64, span.hi as f64]
            }
            Op::Apply("a + b") => corners(|a, b| a + b)?,
            Op::Apply("a * b") => corners(|a, b| a * b)?,
            Op::Apply("a / b") if arg(1)?[0] > 0.0 => corners(|a, b| a / b)?,
            Op::Apply("a.min(b)") => corners(f64::min)?,
            Op::Apply("a.max(b)") => corners(f64::max)?,
            Op::Apply("a.floor()") => arg(0).map(|[lo, hi]| [(lo - 0.01).floor(), (hi + 0.01).floor()])?,
            Op::Apply("a.abs()") => arg(0).map(|[lo, hi]| [0.0, hi.max(-lo)])?,
            _ => return None,
        };
        ends.iter().all(|end| end.abs() < 1e4).then_some(ends)
    }
}

fn signed(element: ElementType, bits: u64) -> i64 {
    let unused = 64 - values::bits(element);
    let value =
        if values::is_signed(element) { (bits << unused) as i64 >> unused } else { bits.min(FAR as u64) as i64 };
    value.clamp(-FAR, FAR)
}

fn region_of(spans: &[Span]) -> Region {
    let (origin, extents) = spans.iter().map(|span| (span.lo as i32, span.extent() as usize)).unzip();
    Region { origin, extents }
}

/// Cuts the buffers of bare inputs to what is read of them, and those of outputs to their domains. False if a call would take too long, or if no bound
/// on the error of `fast_math` is known.
pub fn settle(case: &mut Case) -> bool {
    for index in 0..case.calls.len() {
        for &id in &case.outputs {
            if let Some(domain) = case.stages[id].domain.as_ref().filter(|_| case.stages[id].is_boxed()) {
                let spans = Reach::new(case, Some(&case.calls[index])).spans(domain);
                case.calls[index].stages[id].region = region_of(&spans);
            }
        }
        let Reach { needs, work, .. } = Reach::of_call(case, &case.calls[index]);
        if work > MAX_WORK || needs.values().any(|spans| volume(spans) > MAX_WORK) {
            return false;
        }
        for (id, input) in case.inputs.iter().enumerate().filter(|(_, input)| input.kind == InputKind::Bare) {
            let spans = needs.get(&Source::Input(id)).cloned().unwrap_or_else(|| vec![Span::new(0, 0); input.rank]);
            case.calls[index].inputs[id].region = region_of(&spans);
        }
    }
    !case.has_fast_math || tolerance::of_outputs(case).is_some()
}
