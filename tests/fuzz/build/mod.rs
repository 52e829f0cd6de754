//! Turns a case into a graph.

use std::cell::RefCell;
use std::collections::HashMap;

use tintype::{AnyCombiner, AnyDomain, AnyExpr, AnyFunc, AnyInput, AnyParameter, Element, Graph, Idx, Type};

use crate::case::{Call, Case, InputKind, Repetition, Stage, StageKind, Update};
use crate::combiners::{self, Combiner};
use crate::expr::{Domain, Expr, ITERATION, Op, Source, element, types_of};
use crate::harness::trial::{self, Given, Trial};
use crate::harness::values::{self, with_type};
use crate::{confined, operations, tolerance};

type Coordinate<'g> = tintype::Expr<'g, Idx>;

pub struct Builder<'g> {
    g: &'g Graph,
    params: Vec<AnyExpr<'g>>,
    inputs: HashMap<usize, AnyInput<'g>>,
    stages: HashMap<usize, AnyFunc<'g>>,
    loops: HashMap<usize, tintype::Loop<'g>>,
    /// By the stage of partial results.
    merges: HashMap<usize, tintype::Update<'g>>,
    coords: Vec<Coordinate<'g>>,
    /// What closures were given: domains' variables, states, operands and the numbers of steps.
    bound: HashMap<Op, AnyExpr<'g>>,
}

/// Drops the directives that name what the case no longer has.
pub fn tidy(case: &mut Case) {
    let g = Graph::new();
    Builder::new(&g, case).schedule(&mut case.schedule);
}

/// For each of an extern stage's reads, which of its buffers that is from, and how far from the point.
pub fn taps(stage: &Stage) -> Vec<(usize, Vec<i32>)> {
    let mut buffers = Vec::new();
    let tap = |read: &Expr| {
        buffers.extend((!buffers.contains(&read.op)).then_some(read.op));
        let buffer = buffers.iter().position(|&op| op == read.op).unwrap();
        (buffer, read.args.iter().map(|arg| arg.base_and_offset().1).collect())
    };
    stage.values.iter().map(tap).collect()
}

macro_rules! with_source {
    ($builder:ident, $source:expr, $handle:ident => $body:expr) => {
        match $source {
            Source::Input(id) => $builder.inputs.get(&id).copied().map(|$handle| $body),
            Source::Stage(id) => $builder.stages.get(&id).copied().map(|$handle| $body),
        }
    };
}

// It uses the macro.
mod directives;

impl<'g> Builder<'g> {
    /// Builds the algorithm.
    pub fn new(g: &'g Graph, case: &Case) -> Self {
        let params = case.params.iter().enumerate().map(|(id, &element)| g.any_param(&format!("p{id}"), element));
        let inputs = case.live_inputs().into_iter().filter(|&id| case.inputs[id].kind != InputKind::State).map(|id| {
            let (name, input) = (format!("in{id}"), &case.inputs[id]);
            let InputKind::Table(extents, bits) = &input.kind else {
                return (id, g.any_input(&name, input.element, input.rank));
            };
            let bytes = bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(input.element.bytes()));
            (id, g.any_table(&name, input.element, extents, &bytes.collect::<Vec<u8>>()))
        });
        let (stages, loops, merges, coords, bound) = Default::default();
        let mut builder =
            Builder { g, params: params.collect(), inputs: inputs.collect(), stages, loops, merges, coords, bound };
        case.stages_within(None).into_iter().for_each(|id| builder.stage(case, id));
        builder
    }

    pub fn trial(&self, case: &Case) -> Trial<'g> {
        let (inputs, params) = (case.passed_inputs(), case.live_params());
        let handles = inputs.iter().map(|id| AnyParameter::from(self.inputs[id]));
        let handles = handles.chain(params.iter().map(|&id| self.params[id].into())).collect();
        let mut trial = Trial::new(handles, case.outputs.iter().map(|id| self.stages[id]).collect());
        trial.called_by(case.caller).confine(&Vec::from_iter(confined::labels(case).iter().map(String::as_str)));
        trial.vary(&Vec::from_iter(confined::varying_labels(case).iter().map(String::as_str)));
        if case.has_fast_math {
            trial.fast_math(&tolerance::of_outputs(case).expect("the case is settled"));
        }
        for Call { params: bits, inputs: shapes, stages } in &case.calls {
            let buffers = inputs.iter().map(|&id| Given::Buffer(case.inputs[id].element, shapes[id].clone()));
            let scalars =
                params.iter().map(|&id| with_type!(case.params[id], T => Given::scalar(T::from_raw(bits[id]))));
            trial.call(buffers.chain(scalars).collect(), case.outputs.iter().map(|&id| stages[id].clone()).collect());
        }
        trial
    }

    fn stage(&mut self, case: &Case, id: usize) {
        let (g, name, stage) = (self.g, &format!("f{id}"), &case.stages[id]);
        let mut values = |coords: &[Coordinate<'g>]| self.all_at(coords, &stage.values);
        let func = match stage.kind {
            StageKind::Plain => g.any_func(name, stage.rank, values),
            StageKind::Unwritten => g.any_unwritten_tuple(name, &stage.types, stage.rank),
            StageKind::Extern => {
                g.any_extern_stage(name, stage.element(), stage.rank, trial::mixer(taps(stage)), &mut values)
            }
            StageKind::Recursive => self.recursion(id, stage),
            StageKind::Repeated(repetition) => self.repetition(case, id, repetition),
            StageKind::Steps => unreachable!("the repeated stage makes it"),
            StageKind::Boundary(method) => self.boundary(method, stage),
        };
        self.stages.insert(id, func);
        self.coords = func.coords();
        for Update { domain, point, method, values, earlier } in &stage.updates {
            domain.iter().for_each(|domain| _ = self.domain(domain));
            let combiner = combiners::find(method).map(|combiner| self.combiner(combiner, &stage.types));
            let (place, values) = (func.at_mut(&self.point(point)), self.all(values));
            match *method {
                _ if let Some(combiner) = combiner.filter(|_| !earlier.is_empty()) => {
                    place.set(combiner.any_apply(&self.all(earlier), &values))
                }
                "set" => place.set(values),
                "add" => place.add(values),
                "mul" => place.mul(values),
                "min" => place.min(values),
                "max" => place.max(values),
                "and" => place.and(values),
                "or" => place.or(values),
                "xor" => place.xor(values),
                "saturating_add" => place.saturating_add(values),
                _ => place.combine(combiner.expect("no other method is drawn"), values),
            };
        }
    }

    fn boundary(&mut self, method: &str, stage: &Stage) -> AnyFunc<'g> {
        macro_rules! extend {
            ($source:expr, [$($domain:expr)?], $outside:expr) => {
                match method {
                    "repeat_edge" => $source.repeat_edge($($domain)?),
                    "repeat_image" => $source.repeat_image($($domain)?),
                    "mirror_image" => $source.mirror_image($($domain)?),
                    "mirror_interior" => $source.mirror_interior($($domain)?),
                    _ => $source.constant_exterior($($domain,)? $outside),
                }
            };
        }
        let (outside, domain) = (self.all(&stage.exterior()), stage.domain.as_ref().map(|domain| self.domain(domain)));
        match stage.values[0].sources()[0] {
            Source::Input(id) => extend!(self.inputs[&id], [], outside[0]),
            Source::Stage(id) => {
                extend!(self.stages[&id], [domain.expect("a stage has no edges of its own")], &outside)
            }
        }
    }

    fn recursion(&mut self, id: usize, stage: &Stage) -> AnyFunc<'g> {
        let (domain, this) = (self.domain(stage.domain.as_ref().expect("it has one")), RefCell::new(self));
        domain.recursive(
            &format!("f{id}"),
            |coords| this.borrow_mut().all_at(coords, &stage.values),
            |own, coords| {
                this.borrow_mut().stages.insert(id, own);
                this.borrow_mut().all_at(coords, &stage.step)
            },
        )
    }

    fn repetition(&mut self, case: &Case, id: usize, repetition: Repetition) -> AnyFunc<'g> {
        let (name, (steps, next)) = (&format!("f{id}"), case.step_of(id));
        let domain = self.domain(case.stages[id].domain.as_ref().expect("it has one"));
        let (count, this) = (self.expr(&steps.spans()[0][1]).typed(), RefCell::new(&mut *self));
        let start = |coords: &[Coordinate<'g>]| this.borrow_mut().all_at(coords, &case.stages[id - 1].values);
        let step = |state: &[AnyInput<'g>]| {
            let mut this = this.borrow_mut();
            this.inputs.extend((repetition.first_input..).zip(state.iter().copied()));
            case.stages_within(Some(id)).into_iter().for_each(|inner| this.stage(case, inner));
            this.stages[&next]
        };
        let result = match repetition.may_settle {
            true => domain.repeat_until_stable(name, count, start, step),
            false => domain.repeat(name, count, start, |state, number| {
                this.borrow_mut().bound.insert(Op::Step(steps.id), number.into());
                step(state)
            }),
        };
        self.stages.insert(id - 1, result.steps().expect("it is repeated").stage);
        result
    }

    fn combiner(&mut self, combiner: &Combiner, types: &[Type]) -> AnyCombiner<'g> {
        let built = self.g.any_combiner(combiner.name, &self.all(&combiner.identity(types)), |earlier, later| {
            self.bind(|at| Op::Operand(0, at), earlier);
            self.bind(|at| Op::Operand(1, at), later);
            self.all(&combiner.values(types))
        });
        if combiner.is_commutative { built.commutative().trusted() } else { built.trusted() }
    }

    fn iteration(&mut self, steps: &Domain, values: &[Expr]) -> Vec<AnyExpr<'g>> {
        let (g, (start, step)) = (self.g, values.split_at(values.len() / 2));
        let (limit, start, this) = (self.expr(&steps.spans()[0][1]).typed(), self.all(start), RefCell::new(self));
        let with_state = |state: &[AnyExpr<'g>], exprs: &[Expr]| {
            this.borrow_mut().bind(|at| Op::Held(steps.id, at), state);
            this.borrow_mut().all(exprs)
        };
        let proceeds = |state: &[AnyExpr<'g>]| with_state(state, &steps.parts[..1])[0].typed();
        g.any_iterate(&format!("r{}", steps.id), limit, &start, proceeds, |state| with_state(state, step))
    }

    /// Each value that it gives.
    fn reduction(&mut self, method: &str, domain: &Domain, terms: &[Expr]) -> Vec<AnyExpr<'g>> {
        let (domain, values) = (self.domain(domain), self.all(terms));
        vec![match method {
            _ if let Some(combiner) = combiners::find(method) => {
                return domain.reduce(self.combiner(combiner, &types_of(terms)), &values);
            }
            "sum" => domain.sum(values[0]),
            "product" => domain.product(values[0]),
            "minimum" => domain.minimum(values[0]),
            "maximum" => domain.maximum(values[0]),
            "any" => domain.any(values[0].typed()).into(),
            "all" => domain.all(values[0].typed()).into(),
            "argmin" => domain.argmin(values[0]).0[0].into(),
            _ => domain.argmax(values[0]).0[0].into(),
        }]
    }

    fn bind<T: Copy + Into<AnyExpr<'g>>>(&mut self, name: impl Fn(usize) -> Op, values: &[T]) {
        self.bound.extend(values.iter().enumerate().map(|(at, &value)| (name(at), value.into())));
    }

    fn domain(&mut self, domain: &Domain) -> AnyDomain<'g> {
        let [origin, extents] =
            [0, 1].map(|part| Vec::from_iter(domain.spans().iter().map(|span| self.expr(&span[part]).typed())));
        let mut built = self.g.any_domain(&format!("r{}", domain.id), &origin, &extents);
        if let Some(condition) = domain.condition() {
            built = built.where_(|variables| {
                self.bind(|d| Op::Variable(domain.id, d), variables);
                self.expr(condition).typed()
            });
        }
        self.bind(|d| Op::Variable(domain.id, d), &built.coords());
        built
    }

    fn all(&mut self, exprs: &[Expr]) -> Vec<AnyExpr<'g>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn all_at(&mut self, coords: &[Coordinate<'g>], exprs: &[Expr]) -> Vec<AnyExpr<'g>> {
        self.coords = coords.into();
        self.all(exprs)
    }

    fn point(&mut self, exprs: &[Expr]) -> Vec<Coordinate<'g>> {
        self.all(exprs).into_iter().map(AnyExpr::typed).collect()
    }

    fn expr(&mut self, expr: &Expr) -> AnyExpr<'g> {
        let g = self.g;
        match expr.op {
            Op::Constant(bits) if expr.ty == Type::Idx => g.constant::<Idx>(bits as i32).into(),
            Op::Constant(bits) => with_type!(element(expr.ty), T => g.constant::<T>(T::from_raw(bits)).into()),
            Op::Param(id) => self.params[id],
            Op::Coordinate(d) => self.coords[d].into(),
            Op::Variable(..) | Op::Held(..) | Op::Operand(..) | Op::Step(_) => self.bound[&expr.op],
            Op::Tuple(_) => unreachable!("its reduction takes it apart"),
            Op::Origin(input, d) => self.inputs[&input].origin()[d].into(),
            Op::Extent(source, d) => {
                with_source!(self, source, buffer => g.schedule().extent(buffer, d)).unwrap().into()
            }
            Op::Stride(source, d) => {
                with_source!(self, source, buffer => g.schedule().stride(buffer, d)).unwrap().into()
            }
            Op::Read(source, value) => match (source, self.point(&expr.args)) {
                (Source::Input(id), point) => self.inputs[&id].at(&point),
                (Source::Stage(id), point) => self.stages[&id].values_at(&point)[value],
            },
            Op::Call(id) => {
                let mask = values::mask(element(expr.ty));
                let function = move |bits: &[u64]| (bits[0].wrapping_mul(31) ^ bits[1]) & mask;
                g.any_call(&format!("call{id}"), element(expr.ty), function, &self.all(&expr.args))
            }
            Op::Cast => self.expr(&expr.args[0]).cast(expr.ty),
            Op::Select => {
                let args = self.all(&expr.args);
                args[0].select(args[1], args[2])
            }
            Op::Apply(text) => (operations::find(text).build)(&self.all(&expr.args)).cast(expr.ty),
            Op::Require(_) | Op::Print(_) | Op::Known => {
                let (args, shown) = (self.all(&expr.args), self.all(&expr.free_variables()));
                let remark = if let Op::Print(_) = expr.op { AnyExpr::print_when } else { AnyExpr::require };
                remark(args[0], args[1].typed(), &expr.op.label().unwrap(), &shown)
            }
            Op::Reduce(method, _) => {
                let (domain, parts) = (expr.domain().unwrap(), expr.args[0].parts());
                let values = if method == ITERATION {
                    self.iteration(&domain, parts)
                } else {
                    self.reduction(method, &domain, parts)
                };
                values[if let Op::Tuple(given) = expr.args[0].op { given } else { 0 }]
            }
        }
    }
}
