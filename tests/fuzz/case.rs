//! A pipeline, its schedule and its calls, as plain data.
//!
//! Everything is named by number, and numbers never change: what the outputs do not need is left out
//! when the case is built or printed.

use tintype::{ElementType, Layout, Storage, Tail, Type};

use crate::combiners;
use crate::expr::{Domain, Expr, Op, Source, is_float, types_of};
use crate::harness::trial::{Caller, Shape};

#[derive(Clone, Default)]
pub struct Case {
    pub params: Vec<ElementType>,
    pub inputs: Vec<Input>,
    /// Producers first. Those that the schedule makes are numbered after these.
    pub stages: Vec<Stage>,
    pub outputs: Vec<usize>,
    pub schedule: Vec<Directive>,
    pub calls: Vec<Call>,
    pub has_fast_math: bool,
    pub caller: Caller,
    /// Whether it runs on the simulated device, each of whose calls then fails in turn.
    pub is_simulated: bool,
    /// If the schedule is to be completed automatically, the seed of the call and the machine that it is completed for.
    pub automatic: Option<u64>,
    /// The seed of its chunks and its budget, if it is run in tiles and not under its schedule.
    pub tiled: Option<u64>,
}

#[derive(Clone)]
pub struct Input {
    pub element: ElementType,
    pub rank: usize,
    pub kind: InputKind,
}

#[derive(Clone, PartialEq)]
pub enum InputKind {
    /// Read directly, so its buffer is cut to fit.
    Bare,
    /// Read through a boundary condition, so its buffer has any shape.
    Extended,
    /// The extents and the elements' bits.
    Table(Vec<usize>, Vec<u64>),
    /// One value of a repeated stage, as it is before a step.
    State,
}

#[derive(Clone)]
pub struct Stage {
    pub kind: StageKind,
    pub rank: usize,
    pub types: Vec<Type>,
    /// For a boundary condition or an extern stage, what it reads. For a recursive one, the base case.
    pub values: Vec<Expr>,
    pub updates: Vec<Update>,
    /// The box of a recursive or a repeated stage, or that of a boundary condition on a stage.
    pub domain: Option<Domain>,
    /// A recursive stage's values within that.
    pub step: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StageKind {
    Plain,
    Unwritten,
    /// The name of the method.
    Boundary(&'static str),
    Extern,
    Recursive,
    /// What `Func::steps` gives for the next stage. Its one update copies the last stage of a step.
    Steps,
    /// It copies the stage before it.
    Repeated(Repetition),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Repetition {
    /// The state has an input for each value, from this one on.
    pub first_input: usize,
    /// The stages from this one on are defined within the step.
    pub first_stage: usize,
    pub may_settle: bool,
}

#[derive(Clone)]
pub struct Update {
    pub domain: Option<Domain>,
    pub point: Vec<Expr>,
    /// `set`, `add` and so on, or a combiner's name.
    pub method: &'static str,
    pub values: Vec<Expr>,
    /// If there are any, the update sets the point to the combiner's result for these and `values`.
    pub earlier: Vec<Expr>,
}

/// A stage's first definition has index 0, and its updates follow.
#[derive(Clone, Copy, PartialEq)]
pub struct Definition {
    pub stage: usize,
    pub index: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Loop {
    Of(Definition, usize),
    /// One of the update that merges the partial results in this stage, or its scans of chunks.
    OfMerge(usize, usize),
    OfReduction(Reduction, usize),
    Made(usize),
}

/// An inline one.
#[derive(Clone, Copy, PartialEq)]
pub struct Reduction {
    pub method: &'static str,
    pub domain: usize,
}

impl Reduction {
    pub fn name(self) -> String {
        format!("{} over r{}", self.method, self.domain)
    }
}

/// A call of one of `Schedule`'s methods.
#[derive(Clone)]
pub struct Directive {
    pub method: &'static str,
    pub args: Vec<Arg>,
    /// The numbers of the loops that it returns, or those of the stages.
    pub made: Vec<usize>,
}

#[derive(Clone)]
pub enum Arg {
    Source(Source),
    Stages(Vec<usize>),
    Update(Definition),
    Reduction(Reduction),
    UpdateOf(Reduction),
    Loop(Loop),
    Loops(Vec<Loop>),
    Number(i32),
    Sizes(Vec<u32>),
    Tail(Tail),
    Storage(Storage),
    Layout(Layout),
    Expr(Expr),
    Schedule(Vec<Directive>),
}

#[derive(Clone)]
pub struct Call {
    /// Their bits.
    pub params: Vec<u64>,
    pub inputs: Vec<Shape>,
    /// For every stage, so that any can become an output.
    pub stages: Vec<Shape>,
}

impl Update {
    pub fn new(domain: Option<Domain>, point: Vec<Expr>, method: &'static str, values: Vec<Expr>) -> Update {
        Update { domain, point, method, values, earlier: Vec::new() }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.domain.iter().flat_map(Domain::exprs).chain(&self.point).chain(&self.earlier).chain(&self.values)
    }

    pub fn pure_dims(&self) -> Vec<usize> {
        (0..self.point.len()).filter(|&d| self.point[d].op == Op::Coordinate(d)).collect()
    }
}

impl Stage {
    pub fn new(kind: StageKind, rank: usize, values: Vec<Expr>) -> Stage {
        Stage { kind, rank, types: types_of(&values), values, updates: Vec::new(), domain: None, step: Vec::new() }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let first = self.domain.iter().flat_map(Domain::exprs).chain(&self.values).chain(&self.step);
        first.chain(self.updates.iter().flat_map(Update::exprs))
    }

    /// Whether its updates' operators give the same in any order: any float in it is a small whole number.
    pub fn is_exact(&self) -> bool {
        let is_whole = |value: &Expr| match (value.op, &value.args[..]) {
            (Op::Cast, [masked]) => {
                masked.op == Op::Apply("a & b") && masked.args[1] == Expr::number(ElementType::U8.into(), 3)
            }
            _ => *value == Expr::number(value.ty, 1),
        };
        let mut values = self.values.iter().chain(self.updates.iter().flat_map(|update| &update.values));
        let multiplies = |method| method == "mul" || (method != combiners::MIXED && combiners::find(method).is_some());
        // Long sums pass what an f16 counts exactly, and an unwritten output starts from anything.
        let may_be_whole = !self.types.contains(&ElementType::F16.into())
            && self.kind == StageKind::Plain
            && self.updates.iter().all(|update| !multiplies(update.method));
        values.all(|value| !is_float(value.ty) || (may_be_whole && is_whole(value)))
    }

    /// Whether it exists only within its domain, or is another expression outside that.
    pub fn is_boxed(&self) -> bool {
        matches!(self.kind, StageKind::Recursive | StageKind::Repeated(_))
    }

    /// What it has outside, if it is a `constant_exterior`.
    pub fn exterior(&self) -> Vec<Expr> {
        self.types.iter().map(|&ty| Expr::number(ty, 7)).collect()
    }

    pub fn element(&self) -> ElementType {
        crate::expr::element(self.types[0])
    }
}

impl Directive {
    /// Those that it names.
    pub fn loops(&self) -> impl Iterator<Item = Loop> {
        let named = self.args.iter().flat_map(|arg| match arg {
            Arg::Loop(name) => std::slice::from_ref(name),
            Arg::Loops(names) => names,
            _ => &[],
        });
        named.copied()
    }

    /// The schedule that a `specialize` holds.
    pub fn inner(&self) -> &[Directive] {
        if let Some(Arg::Schedule(inner)) = self.args.last() { inner } else { &[] }
    }
}

/// Each directive, with those of specializations.
pub fn flattened(schedule: &[Directive]) -> Vec<&Directive> {
    schedule.iter().flat_map(|directive| [directive].into_iter().chain(flattened(directive.inner()))).collect()
}

/// Removes the directive at `position` in the order of `flattened`, which counts down.
pub fn remove_directive(schedule: &mut Vec<Directive>, position: &mut usize) -> bool {
    for index in 0..schedule.len() {
        let Some(next) = position.checked_sub(1) else {
            schedule.remove(index);
            return true;
        };
        *position = next;
        if let Some(Arg::Schedule(inner)) = schedule[index].args.last_mut()
            && remove_directive(inner, position)
        {
            return true;
        }
    }
    false
}

impl Case {
    pub fn rank_of(&self, source: Source) -> usize {
        match source {
            Source::Input(id) => self.inputs[id].rank,
            Source::Stage(id) => self.stages[id].rank,
        }
    }

    pub fn types_of(&self, source: Source) -> Vec<Type> {
        match source {
            Source::Input(id) => vec![self.inputs[id].element.into()],
            Source::Stage(id) => self.stages[id].types.clone(),
        }
    }

    /// Each value of a stage at a point.
    pub fn reads_of(&self, id: usize, point: &[Expr]) -> Vec<Expr> {
        let read = |(at, &ty)| Expr { op: Op::Read(Source::Stage(id), at), ty, args: point.into() };
        self.stages[id].types.iter().enumerate().map(read).collect()
    }

    /// The repeated stages within whose steps a stage is defined, innermost first.
    pub fn repetitions_around(&self, id: usize) -> impl Iterator<Item = usize> {
        (id + 1..self.stages.len())
            .filter(move |&outer| matches!(self.stages[outer].kind, StageKind::Repeated(it) if it.first_stage <= id))
    }

    /// The live stages that are defined directly within the step of a repeated stage, or else outside all steps.
    pub fn stages_within(&self, repeated: Option<usize>) -> Vec<usize> {
        let is_within = |&id: &usize| self.repetitions_around(id).next() == repeated;
        self.live_stages()
            .into_iter()
            .filter(|&id| self.stages[id].kind != StageKind::Steps)
            .filter(is_within)
            .collect()
    }

    /// For a repeated stage: the domain that counts its steps, and the last stage of one.
    pub fn step_of(&self, repeated: usize) -> (&Domain, usize) {
        let update = &self.stages[repeated - 1].updates[0];
        (update.domain.as_ref().expect("it has steps"), update.values[0].sources()[0].stage().expect("it copies one"))
    }

    /// The stages that the outputs need, producers first.
    pub fn live_stages(&self) -> Vec<usize> {
        self.stages_behind(self.outputs.clone())
    }

    /// These stages, and all that they need.
    fn stages_behind(&self, mut live: Vec<usize>) -> Vec<usize> {
        for id in (0..self.stages.len()).rev() {
            if live.contains(&id) {
                live.extend(self.stages[id].exprs().flat_map(Expr::sources).filter_map(Source::stage));
            }
        }
        (0..self.stages.len()).filter(|id| live.contains(id)).collect()
    }

    /// Whether a stage depends on the contents of an input that is not a table.
    pub fn reads_inputs(&self, id: usize) -> bool {
        let mut sources =
            self.stages_behind(vec![id]).into_iter().flat_map(|id| self.stages[id].exprs()).flat_map(Expr::sources);
        sources
            .any(|source| matches!(source, Source::Input(id) if !matches!(self.inputs[id].kind, InputKind::Table(..))))
    }

    /// Where the live stages read and write.
    pub fn coordinates(&self) -> Vec<&Expr> {
        let reads = self.live_nodes().into_iter().filter(|node| matches!(node.op, Op::Read(..)));
        let updates = self.live_stages().into_iter().flat_map(|id| &self.stages[id].updates);
        reads.flat_map(|read| &read.args).chain(updates.flat_map(|update| &update.point)).collect()
    }

    /// The stages that any coordinate depends on.
    pub fn stages_behind_coordinates(&self) -> Vec<usize> {
        self.stages_behind(self.coordinates().into_iter().flat_map(Expr::sources).filter_map(Source::stage).collect())
    }

    /// The stages whose updates a schedule may take in any order, if their operators allow it.
    pub fn reorderable_stages(&self) -> Vec<usize> {
        let exact = self.has_fast_math.then(|| self.stages_behind_coordinates());
        let is_relaxed = |id| exact.as_ref().is_some_and(|exact| !exact.contains(&id));
        (0..self.stages.len()).filter(|&id| self.stages[id].is_exact() || is_relaxed(id)).collect()
    }

    /// Each node of the live stages, and of the schedule's conditions and sizes.
    pub fn live_nodes(&self) -> Vec<&Expr> {
        let args = flattened(&self.schedule).into_iter().flat_map(|directive| &directive.args);
        let conditions = args.filter_map(|arg| if let Arg::Expr(condition) = arg { Some(condition) } else { None });
        let exprs = self.live_stages().into_iter().flat_map(|id| self.stages[id].exprs());
        exprs.chain(conditions).flat_map(Expr::nodes).collect()
    }

    pub fn live_inputs(&self) -> Vec<usize> {
        let named: Vec<Source> = self.live_nodes().into_iter().filter_map(|node| node.op.source()).collect();
        (0..self.inputs.len()).filter(|&id| named.contains(&Source::Input(id))).collect()
    }

    /// The inputs that the caller passes.
    pub fn passed_inputs(&self) -> Vec<usize> {
        let is_passed = |&id: &usize| matches!(self.inputs[id].kind, InputKind::Bare | InputKind::Extended);
        self.live_inputs().into_iter().filter(is_passed).collect()
    }

    pub fn live_params(&self) -> Vec<usize> {
        let nodes = self.live_nodes();
        (0..self.params.len()).filter(|&id| nodes.iter().any(|node| node.op == Op::Param(id))).collect()
    }
}
