//! Substitutes inlined stages into their consumers, simplifying as it goes.
//!
//! Needs the plan. Leaves, in a fresh arena, definitions that read only inputs and planned stages.
//! Inline reductions, checks and prints become work to be done before the expression that held them. What simplifying
//! could hide from the checks, an overflow or the read of a stage that has a `require`, is kept there too.
//!
//! ```text
//! p(x) = in(x) * 2; out(x) = p(x) + p(x + 1)        out(x) = in(x) * 2 + in(x + 1) * 2
//! ```

mod definition;
mod facts;
mod selects;
mod traces;
mod unwritten;
mod value_bounds;

pub use definition::{Definition, Evaluation, Operators, Prelude};
pub use facts::Facts;
pub use traces::Trace;

use super::plan::Plan;
use crate::ir::loops::Scan;
use crate::ir::{
    Args, DefinitionId, Diagnosed, Diagnostic, ExprId, Exprs, Interval, MAX_COORDINATE, Map, Op, Operator, Program,
    Range, Set, Signature, Source, Span, StageId, StageKind, Type, Update, VarId, recurse,
};

/// How many more operations inlining may add to one stage than the whole algorithm has.
const MAX_GROWTH: usize = 100_000;
/// How many loops of inline reductions may lie inside each other.
const MAX_DEPTH: usize = 48;

pub struct InlinedStage {
    pub definitions: Vec<Definition>,
    /// By dimension.
    pub bounds: Vec<Option<Interval>>,
    /// The box of a recursive or a repeated stage.
    pub domain: Vec<Interval>,
    /// Of the splits that are given at run time, by their nodes in the program's arena.
    pub sizes: Map<ExprId, ExprId>,
    /// The arithmetic that works out `bounds` and the ranges of the stage's domains, to be checked for overflow.
    pub fixed_arithmetic: Vec<ExprId>,
    /// By definition, how many copies of each inlined stage it holds.
    pub copies: Vec<Map<StageId, usize>>,
    /// By value, for those that coordinates depend on and that bounds inference can see into.
    pub traces: Map<u8, Trace>,
    /// Whether `fast_math` must leave it alone, since it uses a coordinate that depends on floats, and no read shows that.
    pub is_exact: bool,
}

impl InlinedStage {
    /// Gives its domains and its bounds the sizes that they have in one call.
    pub fn set_sizes(&mut self, exprs: &mut Exprs, call: &Facts) {
        self.bounds
            .iter_mut()
            .flatten()
            .chain(&mut self.domain)
            .for_each(|bound| *bound = call.apply_to(exprs, *bound));
        self.sizes.values_mut().for_each(|size| *size = call.apply(exprs, *size));
        for span in self.definitions.iter_mut().flat_map(|definition| &mut definition.spans) {
            (span.min, span.extent) = (call.apply(exprs, span.min), call.apply(exprs, span.extent));
        }
    }
}

pub type Definitions = Map<StageId, InlinedStage>;

pub fn inline(
    program: &Program,
    signature: &Signature,
    plan: &Plan,
    exprs: &mut Exprs,
    facts: &Facts,
) -> Diagnosed<Definitions> {
    let mut inliner = Inliner::new(program, plan, exprs, facts);
    for &id in &plan.order {
        (inliner.fuel, inliner.most_copied) = (MAX_GROWTH + program.exprs.node_count(), None);
        inliner.consumer = Some(id);
        let (mut definitions, mut copies) = (Vec::new(), Vec::new());
        for each in program.definitions_of(id) {
            definitions.push(inliner.definition(each).map_err(|limit| inliner.refusal(id, limit))?);
            copies.push(std::mem::take(&mut inliner.copied));
        }
        let (stage, exprs) = (program.stage(id), &mut *inliner.exprs);
        if matches!(stage.kind, StageKind::Unwritten) {
            definitions[0].condition = match signature.outputs.contains(&id) {
                true => exprs.bool(false),
                false => unwritten::needs_zero(exprs, id, &stage.coords, &definitions[1..]),
            };
        }
        let mut bounds =
            Vec::from_iter(plan.stage(id).dims.iter().map(|dim| Some(inliner.fixed_range(dim.bound?.value).0)));
        let spans = stage.kind.domain().into_iter().flat_map(|id| &program.domain(id).spans);
        let domain = Vec::from_iter(spans.map(|span| inliner.fixed_range([span.min, span.extent]).0));
        match stage.kind {
            StageKind::Recursive(_) => {
                let has_points = Vec::from_iter(domain.iter().map(|dim| inliner.exprs.le(dim.lo, dim.hi)));
                definitions[0].condition = inliner.exprs.all(has_points);
            }
            StageKind::Repeated(_) => bounds = domain.iter().copied().map(Some).collect(),
            _ => {}
        }
        let sizes = plan.stage(id).nests.iter().flat_map(|nest| nest.sizes());
        let sizes = sizes.map(|size| (size, inliner.fixed_range([size; 2]).1)).collect();
        for definition in definitions.iter_mut().filter(|_| !matches!(stage.kind, StageKind::Extern(_))) {
            selects::Narrower::run(program, facts, inliner.exprs, definition, &stage.coords);
        }
        let fixed_arithmetic = std::mem::take(&mut inliner.fixed_arithmetic);
        let points = std::mem::take(&mut inliner.inlined_points);
        let is_exact = signature.fast_math && hides_float_coordinate(inliner.exprs, &definitions, &points);
        let traces = Map::default();
        inliner.stages.insert(
            id,
            InlinedStage { definitions, bounds, domain, sizes, fixed_arithmetic, copies, traces, is_exact },
        );
    }
    inliner.trace_indices();
    Ok(inliner.stages)
}

/// An inlined stage may use its coordinate only as a value, and simplifying then leaves no trace that it was one.
fn hides_float_coordinate(exprs: &Exprs, definitions: &[Definition], inlined_points: &[ExprId]) -> bool {
    let mut floats = Set::from_iter(exprs.reachable(inlined_points));
    floats.retain(|&id| exprs.scalar(id).is_float() && !exprs[id].args.is_empty() && !exprs.op(id).reads_memory());
    if floats.is_empty() {
        return false;
    }
    let roots = Vec::from_iter(definitions.iter().flat_map(Definition::roots));
    let read_points = Vec::from_iter(exprs.reads_in(&roots).into_iter().flat_map(|read| exprs.args(read)));
    exprs.reachable(&read_points).iter().for_each(|id| _ = floats.remove(id));
    exprs.reachable(&roots).iter().any(|id| floats.contains(id))
}

/// Expressions of the arguments alone, in the new arena.
pub struct Fixed {
    pub values: Vec<ExprId>,
    /// What to check for overflow before the values are used: their arithmetic as written, and as simplified.
    pub arithmetic: Vec<ExprId>,
}

pub fn import_fixed(program: &Program, exprs: &mut Exprs, facts: &Facts, roots: &[ExprId]) -> Fixed {
    let plan = Plan::default();
    let mut inliner = Inliner::new(program, &plan, exprs, facts);
    let values = inliner.import(roots, &Bindings::default()).unwrap_or_else(|_| unreachable!("they call nothing"));
    let written = inliner.scope.preludes.iter().map(|prelude| match *prelude {
        Prelude::Accounted(root) => root,
        _ => unreachable!("they neither reduce nor check"),
    });
    Fixed { arithmetic: written.chain(values.iter().copied()).collect(), values }
}

#[derive(Clone, Copy)]
enum Limit {
    Size,
    Depth,
}

/// What the names in a definition stand for.
#[derive(Default)]
struct Bindings {
    vars: Vec<(VarId, ExprId)>,
    /// The inline reduction that is being updated, and its number.
    accumulator: Option<(StageId, u32)>,
}

/// What has been imported for the current definition.
#[derive(Default)]
struct Scope {
    calls: Map<(StageId, Args), Vec<ExprId>>,
    preludes: Vec<Prelude>,
}

struct Inliner<'a> {
    program: &'a Program,
    plan: &'a Plan,
    exprs: &'a mut Exprs,
    facts: &'a Facts,
    stages: Definitions,
    /// The stored stage that is being built.
    consumer: Option<StageId>,
    /// The stored stages that check, print or may overflow, or read one that does.
    with_checks: Set<StageId>,
    fixed_arithmetic: Vec<ExprId>,
    /// The coordinates at which the current stage calls inlined ones.
    inlined_points: Vec<ExprId>,
    scope: Scope,
    /// Those of the definitions that the current inline reduction lies in.
    enclosing: Vec<Scope>,
    value_bounds: Map<Source, Option<Interval>>,
    /// What is read within a coordinate, or has the type of one.
    indices: Set<Source>,
    reductions: u32,
    depth: usize,
    fuel: usize,
    /// The earliest stage that has been inlined more than once.
    most_copied: Option<StageId>,
    copied: Map<StageId, usize>,
}

impl<'a> Inliner<'a> {
    fn new(program: &'a Program, plan: &'a Plan, exprs: &'a mut Exprs, facts: &'a Facts) -> Self {
        let (stages, scope, value_bounds, reductions, depth, most_copied, copied) = Default::default();
        Inliner {
            program,
            plan,
            exprs,
            facts,
            stages,
            consumer: None,
            with_checks: Set::default(),
            fixed_arithmetic: Vec::new(),
            inlined_points: Vec::new(),
            scope,
            enclosing: Vec::new(),
            value_bounds,
            indices: Set::default(),
            reductions,
            depth,
            fuel: usize::MAX,
            most_copied,
            copied,
        }
    }

    fn definition(&mut self, id: DefinitionId) -> Result<Definition, Limit> {
        if let Some(update) = self.program.update_at(id) {
            let Some(Scan { operator, term, previous, .. }) = self.plan.nest(id).vectorized_scan() else {
                return self.update(update, Bindings::default());
            };
            // The operands are simplified apart, and stay at the top.
            let parts = Update { operator: None, values: vec![term, previous], ..update.clone() };
            let parts = self.update(&parts, Bindings::default())?;
            let values = vec![self.exprs.intern(operator, self.exprs.ty(parts.values[0]), &parts.values)];
            return Ok(Definition { values, ..parts });
        }
        let (stage, none) = (self.program.stage(id.stage), Bindings::default());
        let values = match &stage.kind {
            StageKind::Extern(call) => {
                let source = &self.program.exprs;
                let read = |&read: &ExprId| {
                    let point = self.import(&source[read].args, &none)?;
                    let read = self.exprs.intern(source.op(read), source.ty(read), &point);
                    self.keep_checks_of(read);
                    Ok(read)
                };
                call.reads.iter().map(read).collect::<Result<_, _>>()?
            }
            _ => self.import(&stage.values, &none)?,
        };
        Ok(Definition {
            location: stage.location,
            spans: Vec::new(),
            before_condition: Vec::new(),
            condition: self.exprs.bool(true),
            before_values: std::mem::take(&mut self.scope).preludes,
            point: stage.coords.iter().map(|&var| self.exprs.var(var)).collect(),
            operator: None,
            values,
        })
    }

    /// In a scope of its own, and with fresh variables for its domain.
    fn update(&mut self, update: &Update, mut bindings: Bindings) -> Result<Definition, Limit> {
        self.enclosing.push(std::mem::take(&mut self.scope));
        let (mut spans, mut condition) = (Vec::new(), self.exprs.bool(true));
        if let Some(domain) = update.domain.map(|id| self.program.domain(id)) {
            for span in &domain.spans {
                spans.push(self.span(span));
                bindings.vars.push((span.var, self.exprs.var(spans[spans.len() - 1].var)));
            }
            self.depth += spans.len();
            if self.depth > MAX_DEPTH {
                return Err(Limit::Depth);
            }
            condition = self.import(&[domain.condition], &bindings)?[0];
        }
        let before_condition = std::mem::take(&mut self.scope.preludes);
        let target = if bindings.accumulator.is_some() { &[][..] } else { &update.point };
        let mut point = self.import(&[target, &update.values].concat(), &bindings)?;
        let values = point.split_off(target.len());
        point.iter_mut().for_each(|coordinate| *coordinate = self.with_bounded_reads(*coordinate));
        let operator = update.operator.map(|operator| self.operators(operator, values.len())).transpose()?;
        self.depth -= spans.len();
        let around = self.enclosing.pop().expect("it was pushed above");
        let before_values = std::mem::replace(&mut self.scope, around).preludes;
        let location = update.location;
        Ok(Definition { location, spans, before_condition, condition, before_values, point, operator, values })
    }

    fn operators(&mut self, operator: Operator, count: usize) -> Result<Operators, Limit> {
        let mut combiner = match operator {
            Operator::Each(op) => return Ok(Operators::Each(vec![op; count])),
            Operator::Combiner(id) => self.program.combiner(id).clone(),
        };
        if let Some(each) = combiner.operators(&self.program.exprs) {
            return Ok(Operators::Each(each));
        }
        let imported = self.import(&combiner.roots(), &Bindings::default())?;
        combiner.roots_mut().zip(imported).for_each(|(root, imported)| *root = imported);
        Ok(Operators::Combiner(combiner.into()))
    }

    /// The range that has this first coordinate and extent, and that extent.
    fn fixed_range(&mut self, ends: [ExprId; 2]) -> (Interval, ExprId) {
        let Fixed { values, arithmetic } = import_fixed(self.program, self.exprs, self.facts, &ends);
        self.fixed_arithmetic.extend(arithmetic);
        (Interval::from_extent(self.exprs, values[0], values[1]), values[1])
    }

    fn span(&mut self, span: &Span) -> Span {
        let (Interval { lo: min, hi }, extent) = self.fixed_range([span.min, span.extent]);
        let (exprs, limit) = (&mut *self.exprs, i128::from(MAX_COORDINATE));
        let lo = exprs.lower_bound(min).clamp(-limit, limit);
        let range = Range::Int(lo, exprs.upper_bound(hi).clamp(lo, limit));
        Span { var: exprs.new_var_in(exprs[span.var].name.clone(), Type::IDX, range), min, extent }
    }

    /// `roots` of the program's arena in this one.
    fn import(&mut self, roots: &[ExprId], bindings: &Bindings) -> Result<Vec<ExprId>, Limit> {
        let source = &self.program.exprs;
        let mut done: Map<ExprId, ExprId> = Map::default();
        for id in source.reachable(roots) {
            self.fuel = self.fuel.checked_sub(1).ok_or(Limit::Size)?;
            let (args, ty): (Args, Type) = (source[id].args.iter().map(|arg| done[arg]).collect(), source.ty(id));
            let imported = match source.op(id) {
                Op::Var(var) if let Some(bound) = bindings.vars.iter().find(|bound| bound.0 == var) => bound.1,
                Op::Call(Source::Stage(stage, value)) => match bindings.accumulator {
                    Some((own, number)) if own == stage => self.exprs.intern(Op::Local(number, value), ty, &[]),
                    _ if self.plan.is_inlined(stage) => self.call(stage, args)?[usize::from(value)],
                    _ => self.read(Source::Stage(stage, value), ty, args),
                },
                Op::Call(input) => self.read(input, ty, args),
                op @ (Op::Require(id) | Op::Print(id)) => {
                    let (is_failure, condition, shown) = (matches!(op, Op::Require(_)), args[1], args[2..].to_vec());
                    self.scope.preludes.push(Prelude::Remark { id, is_failure, condition, shown });
                    self.with_checks.extend(self.consumer);
                    args[0]
                }
                op @ (Op::Add | Op::Sub | Op::Mul) if ty == Type::IDX => {
                    if Range::may_overflow(op, [args[0], args[1]].map(|arg| self.exprs.range(arg))) {
                        self.scope.preludes.push(Prelude::Accounted(self.exprs.intern(op, ty, &args)));
                        self.with_checks.extend(self.consumer);
                    }
                    self.facts.value_of(self.exprs.build(op, ty, &args))
                }
                op => self.facts.value_of(self.exprs.build(op, ty, &args)),
            };
            done.insert(id, imported);
        }
        Ok(roots.iter().map(|root| done[root]).collect())
    }

    fn call(&mut self, id: StageId, point: Args) -> Result<&[ExprId], Limit> {
        let key = (id, point);
        // A reduction that has been worked out before the loops of this one serves inside them too.
        if !self.program.stage(id).updates.is_empty()
            && let Some(depth) = self.enclosing.iter().position(|scope| scope.calls.contains_key(&key))
        {
            return Ok(&self.enclosing[depth].calls[&key]);
        }
        if !self.scope.calls.contains_key(&key) {
            if *self.copied.entry(id).and_modify(|count| *count += 1).or_insert(1) > 1 {
                self.most_copied = Some(self.most_copied.map_or(id, |earlier| earlier.min(id)));
            }
            self.inlined_points.extend(&key.1);
            let values = recurse(|| self.instantiate(id, &key.1))?;
            self.scope.calls.insert(key.clone(), values);
        }
        Ok(&self.scope.calls[&key])
    }

    fn instantiate(&mut self, id: StageId, point: &[ExprId]) -> Result<Vec<ExprId>, Limit> {
        let stage = self.program.stage(id);
        let mut bindings =
            Bindings { vars: stage.coords.iter().copied().zip(point.iter().copied()).collect(), accumulator: None };
        let start = self.import(&stage.values, &bindings)?;
        // Of the stages with an update, only an inline reduction is inlined.
        let &[update] = &stage.updates[..] else { return Ok(start) };
        let number = self.reductions;
        (self.reductions, bindings.accumulator) = (number + 1, Some((id, number)));
        let update = Box::new(self.update(self.program.update(update), bindings)?);
        let local = |(value, &start): (usize, &ExprId)| {
            self.exprs.intern(Op::Local(number, value as u8), self.exprs.ty(start), &[])
        };
        let values = start.iter().enumerate().map(local).collect();
        self.scope.preludes.push(Prelude::Reduction { number, stage: id, start, update });
        Ok(values)
    }

    fn read(&mut self, source: Source, ty: Type, mut point: Args) -> ExprId {
        point.iter_mut().for_each(|coordinate| *coordinate = self.with_bounded_reads(*coordinate));
        if let Source::Input(input) = source
            && let Some(point) = point.iter().map(|&at| self.exprs.as_idx(at)).collect::<Option<Vec<_>>>()
            && let Some(bits) = self.program.input(input).entry(&point)
        {
            return self.exprs.constant(ty, bits);
        }
        let read = self.exprs.intern(Op::Call(source), ty, &point);
        self.keep_checks_of(read);
        if ty == Type::IDX { self.bounded(read) } else { read }
    }

    /// Has the point computed whether or not its value is used, as an inlined stage's checks and prints would run.
    fn keep_checks_of(&mut self, read: ExprId) {
        if let Op::Call(Source::Stage(stage, _)) = self.exprs.op(read)
            && self.with_checks.contains(&stage)
        {
            self.scope.preludes.push(Prelude::Accounted(read));
            self.with_checks.extend(self.consumer);
        }
    }

    /// Blames a stage halfway down those that were being multiplied.
    fn refusal(&self, consumer: StageId, limit: Limit) -> Vec<Diagnostic> {
        let can_be_placed = |&id: &StageId| self.plan.is_inlined(id) && self.program.stage(id).updates.is_empty();
        let first = self.most_copied.map_or(0, StageId::index);
        let candidates =
            self.program.producers_of(&[consumer]).into_iter().filter(can_be_placed).filter(|id| id.index() >= first);
        let mut candidates: Vec<StageId> = candidates.collect();
        candidates.sort_unstable();
        let culprit = self.program.stage(*candidates.get(candidates.len() / 2).unwrap_or(&consumer));
        let consumer = &self.program.stage(consumer).name;
        let cause = match limit {
            Limit::Size => format!("inlining would make stage `{consumer}` more than {MAX_GROWTH} operations larger"),
            Limit::Depth => format!("inlining would nest more than {MAX_DEPTH} reduction loops in stage `{consumer}`"),
        };
        let remedy = format!("place `{}`, and stages like it, with `compute_root` or `compute_at`", culprit.name);
        vec![Diagnostic::new(culprit.location, cause, remedy)]
    }
}
