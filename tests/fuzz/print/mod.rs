//! Writes a case as a test for the conformance suite.

mod directives;

use std::fmt::Display;

use tintype::{Target, Type};

use crate::build::taps;
use crate::case::{Case, InputKind, Repetition, StageKind, Update};
use crate::combiners::{self, Combiner};
use crate::expr::{Domain, Expr, ITERATION, Op, Source, element, types_of};
use crate::harness::trial::{Caller, Shape};
use crate::harness::values;
use crate::operations::{self, Role};
use crate::{confined, tolerance};

const DIMENSIONS: [&str; 8] = ["x", "y", "z", "w", "u", "v", "t", "q"];

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// One item stands alone.
fn tuple(items: impl IntoIterator<Item = String>) -> String {
    match &Vec::from_iter(items)[..] {
        [one] => one.clone(),
        items => format!("({})", list(items)),
    }
}

fn name(source: Source) -> String {
    match source {
        Source::Input(id) => format!("in{id}"),
        Source::Stage(id) => format!("f{id}"),
    }
}

fn literal(ty: Type, bits: u64) -> String {
    let element = element(ty);
    match values::as_float(element, bits) {
        Some(value) if !value.is_finite() || element.bytes() == 2 => format!("{element}::from_bits({bits:#x})"),
        _ => values::show(element, bits),
    }
}

fn shape(Shape { region, layout, seed }: &Shape) -> String {
    format!("Shape::new({:?}, {:?}, Layout::{layout:?}, {seed})", region.origin, region.extents)
}

pub fn test(case: &Case, title: &str, target: &Target) -> String {
    let mut printer = Printer { case, lines: vec!["let g = Graph::new();".into()] };
    printer.arguments();
    case.stages_within(None).into_iter().for_each(|id| printer.stage(id));
    printer.schedule("s", &case.schedule);
    printer.calls();
    printer.terms();
    let check = match target.has_gpu() {
        _ if let Some(seed) = case.tiled => format!("passes_in_tiles({seed})"),
        _ if let Some(seed) = case.automatic => format!("passes_automatically(&s, {seed})"),
        true if case.is_simulated => format!("passes_on_simulator(&s, \"{target}\")"),
        true => "passes_on_gpu(&s)".into(),
        false => "passes(&s)".into(),
    };
    printer.lines.push(format!("trial.{check}; // It failed on {} {target}.", target.backend()));
    let body: String = printer.lines.iter().map(|line| format!("    {line}\n")).collect();
    format!("#[test]\nfn {title}() {{\n{body}}}\n")
}

struct Printer<'a> {
    case: &'a Case,
    lines: Vec<String>,
}

impl Printer<'_> {
    fn arguments(&mut self) {
        for id in self.case.live_inputs() {
            let input = &self.case.inputs[id];
            let types = format!("{}, {}", input.element, input.rank);
            self.lines.push(match &input.kind {
                InputKind::Table(extents, bits) => {
                    let values = list(bits.iter().map(|&bits| literal(input.element.into(), bits)));
                    format!("let in{id} = g.table::<{types}>(\"in{id}\", {extents:?}, &[{values}]);")
                }
                InputKind::State => continue,
                _ => format!("let in{id} = g.input::<{types}>(\"in{id}\");"),
            });
        }
        for id in self.case.live_params() {
            self.lines.push(format!("let p{id} = g.param::<{}>(\"p{id}\");", self.case.params[id]));
        }
    }

    /// A pattern for the coordinates, with names for those that `exprs` use.
    fn coords<'e>(rank: usize, exprs: impl Iterator<Item = &'e Expr>) -> String {
        let ops: Vec<Op> = exprs.flat_map(Expr::nodes).map(|node| node.op).collect();
        list((0..rank).map(|d| if ops.contains(&Op::Coordinate(d)) { DIMENSIONS[d] } else { "_" }))
    }

    /// A closure from the coordinates to these values.
    fn definition(&self, before: &str, rank: usize, values: &[Expr]) -> String {
        format!("|{before}[{}]| {}", Self::coords(rank, values.iter()), self.handles(values))
    }

    fn stage(&mut self, id: usize) {
        let stage = &self.case.stages[id];
        let (coords, types) = (
            Self::coords(stage.rank, stage.values.iter()),
            format!("{}, {}", tuple(stage.types.iter().map(Type::to_string)), stage.rank),
        );
        let made = match stage.kind {
            StageKind::Plain => format!("g.func(\"f{id}\", {})", self.definition("", stage.rank, &stage.values)),
            StageKind::Recursive => {
                let (domain, base) =
                    (self.domain(stage.domain.as_ref().unwrap()), self.definition("", stage.rank, &stage.values));
                let step = self.definition(&format!("f{id}, "), stage.rank, &stage.step);
                format!("{domain}.recursive(\"f{id}\", {base}, {step})")
            }
            StageKind::Repeated(repetition) => return self.repetition(id, repetition),
            StageKind::Steps => unreachable!("the repeated stage makes it"),
            StageKind::Unwritten => format!("g.unwritten::<{types}>(\"f{id}\")"),
            StageKind::Boundary(method) => {
                let outside = (method == "constant_exterior").then(|| self.all(&stage.exterior()));
                let domain = stage.domain.iter().map(|domain| self.domain(domain));
                format!("{}.{method}({})", name(stage.values[0].sources()[0]), list(domain.chain(outside)))
            }
            StageKind::Extern => {
                let taps = list(taps(stage).iter().map(|(buffer, offsets)| format!("({buffer}, vec!{offsets:?})")));
                let reads = list(stage.values.iter().map(|read| self.expr(read)));
                format!("g.extern_stage::<{types}>(\"f{id}\", mixer(vec![{taps}]), |[{coords}]| list![{reads}])")
            }
        };
        self.lines.push(format!("let f{id} = {made};"));
        let coords = Self::coords(stage.rank, stage.updates.iter().flat_map(Update::exprs));
        if coords.contains(char::is_alphabetic) {
            self.lines.push(format!("let [{coords}] = f{id}.coords();"));
        }
        for Update { domain, point, method, values, earlier } in &stage.updates {
            self.lines.extend(
                domain.as_ref().map(|domain| format!("let r{} = {}.coords();", domain.id, self.domain(domain))),
            );
            let (combiner, values) =
                (combiners::find(method).map(|it| self.combiner(it, &stage.types)), self.all(values));
            let call = match combiner {
                Some(combiner) if earlier.is_empty() => format!("combine({combiner}, {values})"),
                Some(combiner) => format!("set({combiner}.apply({}, {values}))", self.all(earlier)),
                None => format!("{method}({values})"),
            };
            self.lines.push(format!("f{id}.at_mut({}).{call};", self.all(point)));
        }
    }

    fn repetition(&mut self, id: usize, Repetition { first_input, first_stage, may_settle }: Repetition) {
        let (case, stage, (steps, next)) = (self.case, &self.case.stages[id], self.case.step_of(id));
        let (domain, count) = (self.domain(stage.domain.as_ref().unwrap()), self.handle(&steps.spans()[0][1]));
        let (start, inputs) = (
            self.definition("", stage.rank, &case.stages[id - 1].values),
            first_input..first_input + stage.types.len(),
        );
        let state = tuple(inputs.map(|input| format!("in{input}")));
        let (method, number) =
            if may_settle { ("repeat_until_stable", String::new()) } else { ("repeat", format!(", step{}", steps.id)) };
        // A schedule may name any of what is defined within.
        let stages = case.live_stages().into_iter().filter(|inner| (first_stage..id - 1).contains(inner));
        let inputs = stages.clone().flat_map(|inner| case.stages[inner].exprs()).flat_map(Expr::sources);
        let inputs: Vec<Source> = inputs.collect();
        let states = (first_input..case.inputs.len()).filter(|&input| case.inputs[input].kind == InputKind::State);
        let named = states.map(Source::Input).filter(|input| inputs.contains(input)).chain(stages.map(Source::Stage));
        let named = tuple(named.map(name));
        self.lines.push(format!("let mut within{id} = None;"));
        self.lines.push(format!("let f{id} = {domain}.{method}(\"f{id}\", {count}, {start}, |{state}{number}| {{"));
        case.stages_within(Some(id)).into_iter().for_each(|inner| self.stage(inner));
        self.lines.extend([format!("within{id} = Some({named});"), format!("f{next}"), "});".into()]);
        self.lines.push(format!("let ({named}, f{}) = (within{id}.unwrap(), f{id}.steps().unwrap().stage);", id - 1));
    }

    fn combiner(&self, combiner: &Combiner, types: &[Type]) -> String {
        let (name, [earlier, later]) = (combiner.name, combiners::operands(types).map(|operand| self.all(&operand)));
        let [identity, values] = [combiner.identity(types), combiner.values(types)].map(|each| self.handles(&each));
        let promise = if combiner.is_commutative { ".commutative().trusted()" } else { ".trusted()" };
        format!("g.combiner({name:?}, {identity}, |{earlier}, {later}| {values}){promise}")
    }

    fn iteration(&self, steps: &Domain, values: &[Expr]) -> String {
        let (id, (start, step)) = (steps.id, values.split_at(values.len() / 2));
        let state = tuple((0..start.len()).map(|at| format!("held{id}_{at}")));
        let ([start, step], limit, proceeds) = (
            [start, step].map(|each| self.handles(each)),
            self.expr(&steps.spans()[0][1]),
            self.handle(&steps.parts[0]),
        );
        format!("g.iterate(\"r{id}\", {limit}, {start}, |{state}| {proceeds}, |{state}| {step})")
    }

    fn inline_reduction(&self, method: &str, domain: &Domain, terms: &[Expr]) -> String {
        let call = match combiners::find(method) {
            Some(combiner) => format!("reduce({}, ", self.combiner(combiner, &types_of(terms))),
            None => format!("{method}("),
        };
        let (id, domain, terms) = (domain.id, self.domain(domain), self.handles(terms));
        format!("({{ let d = {domain}; let r{id} = d.coords(); d.{call}{terms}) }})")
    }

    fn domain(&self, domain: &Domain) -> String {
        let [origin, extents] = [0, 1].map(|part| tuple(domain.spans().iter().map(|span| self.expr(&span[part]))));
        let id = domain.id;
        let condition = domain.condition().map(|condition| format!(".where_(|r{id}| {})", self.handle(condition)));
        format!("g.domain(\"r{id}\", {origin}, {extents}){}", list(condition))
    }

    fn all(&self, exprs: &[Expr]) -> String {
        tuple(exprs.iter().map(|expr| self.expr(expr)))
    }

    fn handles(&self, exprs: &[Expr]) -> String {
        tuple(exprs.iter().map(|expr| self.handle(expr)))
    }

    /// Never a bare literal.
    fn handle(&self, expr: &Expr) -> String {
        let text = self.expr(expr);
        if matches!(expr.op, Op::Constant(_)) { format!("g.constant::<{}>({text})", expr.ty) } else { text }
    }

    /// `text` for an expression, as the operand of an operator.
    fn enclosed(expr: &Expr, text: String) -> String {
        match expr.op {
            Op::Apply(form) if !form.ends_with(')') && operations::find(form).role != Role::Converting => {
                format!("({text})")
            }
            _ => text,
        }
    }

    fn expr(&self, expr: &Expr) -> String {
        let receiver = || Self::enclosed(&expr.args[0], self.handle(&expr.args[0]));
        match expr.op {
            Op::Constant(bits) => literal(expr.ty, bits),
            Op::Param(id) => format!("p{id}"),
            Op::Coordinate(d) => DIMENSIONS[d].into(),
            Op::Variable(domain, d) => format!("r{domain}[{d}]"),
            Op::Held(domain, at) => format!("held{domain}_{at}"),
            Op::Operand(side, at) => format!("{}{at}", ["a", "b"][side]),
            Op::Step(domain) => format!("step{domain}"),
            Op::Tuple(_) => unreachable!("its reduction takes it apart"),
            Op::Origin(input, d) => format!("in{input}.origin()[{d}]"),
            Op::Extent(Source::Input(input), d) => format!("in{input}.extents()[{d}]"),
            Op::Extent(source, d) => format!("s.extent({}, {d})", name(source)),
            Op::Stride(source, d) => format!("s.stride({}, {d})", name(source)),
            Op::Read(source, value) => {
                let field = (self.case.types_of(source).len() > 1).then(|| format!(".{value}"));
                format!("{}.at({}){}", name(source), self.all(&expr.args), list(field))
            }
            Op::Call(id) => {
                let args = list(expr.args.iter().map(|arg| self.handle(arg)));
                format!("g.call(\"call{id}\", |[a, b]: [{}; 2]| a.wrapping_mul(31) ^ b, [{args}])", expr.ty)
            }
            Op::Cast => format!("{}.cast::<{}>()", receiver(), expr.ty),
            Op::Select => format!("select({})", list(expr.args.iter().map(|arg| self.handle(arg)))),
            Op::Apply(form) => {
                let operand = |index: usize| match form.contains('(') {
                    _ if index == 0 => receiver(),
                    true => self.expr(&expr.args[index]),
                    false => Self::enclosed(&expr.args[index], self.expr(&expr.args[index])),
                };
                let words = form.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
                let words = words.map(|word| match word.as_bytes() {
                    &[letter @ b'a'..=b'c', ref rest @ ..] if !rest.first().is_some_and(u8::is_ascii_alphabetic) => {
                        operand((letter - b'a').into()) + &word[1..]
                    }
                    _ => word.into(),
                });
                let text: String = words.collect();
                if operations::find(form).role == Role::Converting {
                    format!("({text}).cast::<{}>()", expr.ty)
                } else {
                    text
                }
            }
            Op::Require(_) | Op::Print(_) | Op::Known => {
                let method = if let Op::Print(_) = expr.op { "print_when" } else { "require" };
                let label =
                    if expr.op == Op::Known { "KNOWN".into() } else { format!("{:?}", expr.op.label().unwrap()) };
                let shown = list(expr.free_variables().iter().map(|variable| self.expr(variable) + ".into()"));
                format!("{}.{method}({}, {label}, &[{shown}])", receiver(), self.handle(&expr.args[1]))
            }
            Op::Reduce(method, _) => {
                let (domain, parts) = (expr.domain().unwrap(), expr.args[0].parts());
                let (all, count) = match method {
                    ITERATION => (self.iteration(&domain, parts), parts.len() / 2),
                    _ => (self.inline_reduction(method, &domain, parts), parts.len()),
                };
                match expr.args[0].op {
                    Op::Tuple(given) if count > 1 => format!("{all}.{given}"),
                    _ if expr.ty == Type::Idx => format!("{all}.0[0]"),
                    _ => all,
                }
            }
        }
    }

    /// How the calls are made and judged.
    fn terms(&mut self) {
        let (case, Caller { has_small_stack, float_mode }) = (self.case, self.case.caller);
        if case.has_fast_math {
            self.lines.push(format!("trial.fast_math(&{:?});", tolerance::of_outputs(case).expect("it is settled")));
        }
        let labels = confined::labels(case);
        self.lines.extend((!labels.is_empty()).then(|| format!("trial.confine(&{labels:?});")));
        let labels = confined::varying_labels(case);
        self.lines.extend((!labels.is_empty()).then(|| format!("trial.vary(&{labels:?});")));
        if has_small_stack || float_mode.is_some() {
            let mode = float_mode.map_or("None".into(), |mode| format!("Some(FloatMode::{mode:?})"));
            self.lines
                .push(format!("trial.called_by(Caller {{ has_small_stack: {has_small_stack}, float_mode: {mode} }});"));
        }
    }

    fn calls(&mut self) {
        let (case, inputs, params) = (self.case, self.case.passed_inputs(), self.case.live_params());
        let handles = list(inputs.iter().map(|id| format!("in{id}")).chain(params.iter().map(|id| format!("p{id}"))));
        let outputs = list(case.outputs.iter().map(|id| format!("f{id}")));
        self.lines.push(format!("let mut trial = Trial::new(list![{handles}], list![{outputs}]);"));
        for call in &case.calls {
            let buffers = inputs.iter().map(|&id| {
                format!("Given::Buffer(ElementType::{:?}, {})", case.inputs[id].element, shape(&call.inputs[id]))
            });
            let scalars = params.iter().map(|&id| {
                let element = case.params[id];
                format!("Given::scalar::<{element}>({})", literal(element.into(), call.params[id]))
            });
            let outputs = list(case.outputs.iter().map(|&id| shape(&call.stages[id])));
            self.lines.push(format!("trial.call(vec![{}], vec![{outputs}]);", list(buffers.chain(scalars))));
        }
    }
}
