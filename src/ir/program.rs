//! An algorithm as the user wrote it. Its expressions are not simplified.

use smallvec::SmallVec;

use super::{
    Diagnostic, ExprId, Exprs, Interval, Location, LoopId, LoopName, MAX_COORDINATE, Op, Parameter, ParameterKind,
    Range, Scalar, Set, Source, Type, VarId, id_type,
};

id_type!(StageId);
id_type!(InputId);
id_type!(ParamId);

pub const MAX_RANK: usize = tintype_runtime::abi::TIN_MAX_RANK;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub exprs: Exprs,
    pub inputs: Vec<Input>,
    pub params: Vec<Param>,
    pub stages: Vec<Stage>,
    /// Every loop that a definition or any schedule has made.
    pub loops: Vec<LoopName>,
    /// Mistakes made while building, kept until the program is compiled.
    pub mistakes: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub location: Location,
    pub element: Scalar,
    pub mins: Vec<VarId>,
    pub extents: Vec<VarId>,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub var: VarId,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub location: Location,
    pub coords: Vec<VarId>,
    /// One for each coordinate.
    pub loops: Vec<LoopId>,
    /// More than one for a tuple.
    pub values: Vec<ExprId>,
}

/// Which part of a program is compiled, and how it is called.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub location: Location,
    pub arguments: Vec<Argument>,
    pub outputs: Vec<StageId>,
    pub fast_math: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Input(InputId),
    Param(ParamId),
}

/// What users call the dimensions of a stage or a buffer.
pub fn dimension_name(dimension: usize) -> String {
    ["x", "y", "z", "w"].get(dimension).map_or_else(|| format!("d{dimension}"), |name| (*name).to_owned())
}

impl Signature {
    /// The arguments, then one buffer for each value of each output.
    pub fn parameters(&self, program: &Program) -> Vec<Parameter> {
        let arguments = self.arguments.iter().map(|argument| match *argument {
            Argument::Input(id) => {
                let Input { name, element, mins, .. } = program.input(id);
                Parameter { name: name.clone(), element: *element, kind: ParameterKind::Input { rank: mins.len() } }
            }
            Argument::Param(id) => {
                let Param { name, var } = program.param(id);
                Parameter { name: name.clone(), element: program.exprs[*var].ty.scalar, kind: ParameterKind::Scalar }
            }
        });
        let outputs = self.outputs.iter().flat_map(|&id| {
            let kind = ParameterKind::Output { rank: program.stage(id).coords.len() };
            let values = program.element_types(id).into_iter().enumerate();
            values.map(move |(value, element)| Parameter { name: program.stage(id).value_name(value), element, kind })
        });
        arguments.chain(outputs).collect()
    }
}

impl Input {
    /// The coordinates that the caller's buffer covers.
    pub fn dims(&self, exprs: &mut Exprs) -> Vec<Interval> {
        let dim = |(&min, &extent)| {
            let (min, extent) = (exprs.var(min), exprs.var(extent));
            Interval::from_extent(exprs, min, extent)
        };
        self.mins.iter().zip(&self.extents).map(dim).collect()
    }
}

impl Stage {
    /// The name of the buffer for one of the stage's values.
    pub fn value_name(&self, value: usize) -> String {
        if self.values.len() == 1 { self.name.clone() } else { format!("{}.{value}", self.name) }
    }
}

impl Exprs {
    pub fn new_coordinate(&mut self, name: impl Into<String>) -> VarId {
        self.new_var_in(name, Type::IDX, Range::between(-MAX_COORDINATE, MAX_COORDINATE))
    }

    pub fn new_extent(&mut self, name: impl Into<String>) -> VarId {
        self.new_var_in(name, Type::IDX, Range::between(0, 2 * MAX_COORDINATE))
    }
}

impl Program {
    pub fn input(&self, id: InputId) -> &Input {
        &self.inputs[id.index()]
    }

    pub fn param(&self, id: ParamId) -> &Param {
        &self.params[id.index()]
    }

    pub fn stage(&self, id: StageId) -> &Stage {
        &self.stages[id.index()]
    }

    pub fn loop_name(&self, id: LoopId) -> &LoopName {
        &self.loops[id.index()]
    }

    /// A loop as messages name it.
    pub fn describe_loop(&self, id: LoopId) -> String {
        let LoopName { stage, name } = self.loop_name(id);
        format!("loop `{name}` of `{}`", self.stage(*stage).name)
    }

    /// All inputs and parameters.
    pub fn arguments(&self) -> impl Iterator<Item = Argument> {
        let inputs = (0..self.inputs.len()).map(|index| Argument::Input(InputId::new(index)));
        inputs.chain((0..self.params.len()).map(|index| Argument::Param(ParamId::new(index))))
    }

    /// The variables that passing `argument` gives values to.
    pub fn vars_of(&self, argument: Argument) -> Vec<VarId> {
        match argument {
            Argument::Input(id) => [&self.input(id).mins[..], &self.input(id).extents].concat(),
            Argument::Param(id) => vec![self.param(id).var],
        }
    }

    /// The stages that `consumer` reads, directly or not.
    pub fn producers_of(&self, consumer: StageId) -> Set<StageId> {
        let (mut found, mut pending) = (Set::default(), vec![consumer]);
        while let Some(stage) = pending.pop() {
            for source in self.sources_of(stage) {
                if let Source::Stage(producer, _) = source
                    && found.insert(producer)
                {
                    pending.push(producer);
                }
            }
        }
        found
    }

    pub fn new_loop(&mut self, stage: StageId, name: String) -> LoopId {
        self.loops.push(LoopName { stage, name });
        LoopId::new(self.loops.len() - 1)
    }

    pub fn element_types(&self, stage: StageId) -> SmallVec<[Scalar; 2]> {
        self.stage(stage).values.iter().map(|&value| self.exprs.scalar(value)).collect()
    }

    /// The inputs and stages that `stage` reads.
    pub fn sources_of(&self, stage: StageId) -> impl Iterator<Item = Source> {
        self.exprs.reads_in(&self.stage(stage).values).into_iter().filter_map(|read| match self.exprs.op(read) {
            Op::Call(source) => Some(source),
            _ => None,
        })
    }
}
