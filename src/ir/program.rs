//! An algorithm as the user wrote it. Its expressions are not simplified.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::{
    Combiner, DefinitionId, Diagnostic, Domain, DomainId, ExprId, Exprs, Field, Interval, Location, LoopId, LoopName,
    MAX_COORDINATE, Map, Op, Range, Scalar, Set, Source, Stage, StageId, StageKind, State, Type, Update, UpdateId,
    VarId, from_memory, id_type, unique_name_at, unique_names,
};

id_type!(InputId);
id_type!(ParamId);
id_type!(RemarkId);
id_type!(MistakeId);

/// The dimensions of a stage, and of a buffer that a caller or an extern function sees.
pub const MAX_RANK: usize = 8;
pub const MAX_BUFFER_RANK: usize = tintype_runtime::abi::TIN_MAX_RANK;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub exprs: Exprs,
    pub inputs: Vec<Input>,
    pub params: Vec<Param>,
    pub stages: Vec<Stage>,
    pub updates: Vec<Update>,
    pub domains: Vec<Domain>,
    pub combiners: Vec<Combiner>,
    /// The domain that each reduction variable was made for.
    pub domain_of: Map<VarId, DomainId>,
    /// Those that the user gave, or that a stage took over from what it reads.
    pub dimension_names: Map<(Source, usize), String>,
    pub remarks: Vec<Remark>,
    /// Variables by which users write strides and outputs' extents, for schedules to copy. An algorithm may not use them.
    pub named_fields: IndexMap<(Source, Field), VarId>,
    /// Once a schedule is resolved, its own variables for those that it tests.
    pub fields: IndexMap<(Source, Field), VarId>,
    /// The loops of the definitions, and once a schedule is resolved, those that it makes.
    pub loops: Vec<LoopName>,
    /// Mistakes made while building, kept until the program is compiled.
    pub mistakes: Vec<Diagnostic>,
    /// What each `Op::Mistake` stands for. It counts only for the definition, requirement or schedule that uses it.
    pub expression_mistakes: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub location: Location,
    pub element: Scalar,
    pub mins: Vec<VarId>,
    pub extents: Vec<VarId>,
    /// The contents, if they are part of the program and not passed by its caller.
    pub table: Option<Table>,
    /// What it stands for, if that is the state before a step. No caller passes it then, and its shape is its stage's.
    pub state: Option<State>,
}

/// Dense, from the origin.
#[derive(Clone, Debug)]
pub struct Table {
    pub extents: Vec<i64>,
    pub bytes: Arc<[u8]>,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub var: VarId,
}

/// The text of a `require` or a `print`.
#[derive(Clone, Debug)]
pub struct Remark {
    pub text: String,
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Input(InputId),
    Param(ParamId),
}

impl Input {
    /// Whether its values come from the caller.
    pub fn is_passed(&self) -> bool {
        self.table.is_none() && self.state.is_none()
    }

    /// The coordinates that the buffer covers.
    pub fn dims(&self, exprs: &mut Exprs) -> Vec<Interval> {
        let dim = |d: usize| {
            let (min, extent) = match &self.table {
                Some(table) => (exprs.idx(0), exprs.idx(table.extents[d])),
                None => (exprs.var(self.mins[d]), exprs.var(self.extents[d])),
            };
            Interval::from_extent(exprs, min, extent)
        };
        (0..self.mins.len()).map(dim).collect()
    }

    /// The canonical bits at a point, if this is a table that has it.
    pub fn entry(&self, point: &[i64]) -> Option<u64> {
        let Table { extents, bytes } = self.table.as_ref()?;
        let step = |index, (&at, &extent): (&i64, &i64)| (0..extent).contains(&at).then(|| index * extent + at);
        let index = point.iter().zip(extents).rev().try_fold(0, step)? as usize;
        let (size, mut raw) = (self.element.bytes() as usize, [0; 8]);
        raw[..size].copy_from_slice(&bytes[index * size..][..size]);
        Some(from_memory(self.element, u64::from_le_bytes(raw)))
    }
}

impl Exprs {
    pub fn new_coordinate(&mut self, name: impl Into<String>) -> VarId {
        self.new_var_in(name, Type::IDX, Range::between(-MAX_COORDINATE, MAX_COORDINATE))
    }

    pub fn new_extent(&mut self, name: impl Into<String>) -> VarId {
        self.new_var_in(name, Type::IDX, Range::between(0, 2 * MAX_COORDINATE))
    }

    /// The nodes of type `Idx` under `roots`.
    pub fn coordinates_in(&self, roots: &[ExprId]) -> Vec<ExprId> {
        let mut coordinates = self.reachable(roots);
        coordinates.retain(|&id| self.ty(id) == Type::IDX);
        coordinates
    }

    /// The inputs and stages that `roots` read.
    pub fn sources_in(&self, roots: &[ExprId]) -> impl Iterator<Item = Source> + use<'_> {
        self.reads_in(roots).into_iter().filter_map(|read| match self.op(read) {
            Op::Call(source) => Some(source),
            _ => None,
        })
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

    pub fn update(&self, id: UpdateId) -> &Update {
        &self.updates[id.index()]
    }

    pub fn domain(&self, id: DomainId) -> &Domain {
        &self.domains[id.index()]
    }

    /// `None` for a stage's first definition.
    pub fn update_at(&self, id: DefinitionId) -> Option<&Update> {
        Some(self.update(self.stage(id.stage).updates[id.index.checked_sub(1)?]))
    }

    pub fn definitions_of(&self, stage: StageId) -> impl DoubleEndedIterator<Item = DefinitionId> + use<> {
        (0..=self.stage(stage).updates.len()).map(move |index| DefinitionId { stage, index })
    }

    /// A definition's loops before any directive, innermost first.
    pub fn loops_of(&self, id: DefinitionId) -> &[LoopId] {
        self.update_at(id).map_or(&self.stage(id.stage).loops, |update| &update.loops)
    }

    /// The dimensions in which a definition works on each coordinate apart.
    pub fn pure_dims(&self, id: DefinitionId) -> Vec<usize> {
        self.update_at(id).map_or_else(|| (0..self.stage(id.stage).coords.len()).collect(), |each| each.pure.clone())
    }

    pub fn loop_name(&self, id: LoopId) -> &LoopName {
        &self.loops[id.index()]
    }

    /// A definition as messages name it.
    pub fn describe(&self, id: DefinitionId) -> String {
        match id.index {
            0 => format!("`{}`", self.stage(id.stage).name),
            index => format!("update {index} of `{}`", self.stage(id.stage).name),
        }
    }

    pub fn describe_loop(&self, id: LoopId) -> String {
        let LoopName { definition, name } = self.loop_name(id);
        format!("loop `{name}` of {}", self.describe(*definition))
    }

    pub fn name_of(&self, source: Source) -> &str {
        match source {
            Source::Input(id) => &self.input(id).name,
            Source::Stage(id, _) => &self.stage(id).name,
        }
    }

    /// What tells it from every other input, or from every other stage.
    pub fn unique_name(&self, source: Source) -> String {
        match source {
            Source::Input(id) => unique_name_at(self.inputs.iter().map(|input| &*input.name), id.index()),
            Source::Stage(id, _) => unique_name_at(self.stages.iter().map(|stage| &*stage.name), id.index()),
        }
    }

    /// Gives their unique names to the stages behind `outputs` that share one, so that messages tell them apart.
    pub fn number_namesakes(&mut self, outputs: &[StageId]) {
        let unique = unique_names(self.stages.iter().map(|stage| &*stage.name));
        if self.stages.iter().zip(&unique).all(|(stage, unique)| stage.name == *unique) {
            return;
        }
        let (used, mut counts) = (self.stages_used_by(outputs), Map::<String, usize>::default());
        used.iter().for_each(|&id| *counts.entry(self.stage(id).name.clone()).or_default() += 1);
        for id in used {
            if counts[&self.stage(id).name] > 1 {
                self.stages[id.index()].name.clone_from(&unique[id.index()]);
            }
        }
    }

    pub fn unique_param_name(&self, id: ParamId) -> String {
        unique_name_at(self.params.iter().map(|param| &*param.name), id.index())
    }

    pub fn describe_source(&self, source: Source) -> String {
        match source {
            Source::Input(id) if self.input(id).table.is_some() => format!("table `{}`", self.input(id).name),
            Source::Input(id) if let Some(state) = self.input(id).state => {
                format!("the state of `{}`", self.stage(state.stage).name)
            }
            Source::Input(id) => format!("input `{}`", self.input(id).name),
            Source::Stage(id, _) => format!("stage `{}`", self.stage(id).name),
        }
    }

    /// The part of a buffer's shape that `var` stands for in the algorithm's graph, if the buffer has it.
    pub fn field_of(&self, var: VarId) -> Option<(Source, Field)> {
        let of_inputs = self.inputs.iter().enumerate().find_map(|(index, input)| {
            let position = |vars: &[VarId]| vars.iter().position(|&each| each == var).map(|d| d as u8);
            let field = position(&input.mins).map(Field::Min).or(position(&input.extents).map(Field::Extent))?;
            Some((Source::Input(InputId::new(index)), field))
        });
        let named = self.named_fields.iter().find(|(_, named)| **named == var).map(|(&key, _)| key);
        let exists = |&(source, field): &(Source, Field)| matches!(field, Field::Extent(d) | Field::Stride(d) if usize::from(d) < self.rank_of(source));
        of_inputs.or(named.filter(exists))
    }

    /// The variable by which a resolved schedule tests a field.
    pub fn tested_field(&mut self, source: Source, field: Field) -> VarId {
        self.field_in(|program| &mut program.fields, source, field)
    }

    /// The variable by which users write a field.
    pub fn named_field(&mut self, source: Source, field: Field) -> VarId {
        self.field_in(|program| &mut program.named_fields, source, field)
    }

    fn field_in(
        &mut self,
        vars: fn(&mut Self) -> &mut IndexMap<(Source, Field), VarId>,
        source: Source,
        field: Field,
    ) -> VarId {
        let (Field::Min(d) | Field::Extent(d) | Field::Stride(d)) = field else { unreachable!("users cannot name it") };
        let own = match (source, field) {
            (Source::Input(id), Field::Min(_)) => self.input(id).mins.get(usize::from(d)),
            (Source::Input(id), Field::Extent(_)) => self.input(id).extents.get(usize::from(d)),
            _ => None,
        };
        if let Some(var) = own.copied().or_else(|| vars(self).get(&(source, field)).copied()) {
            return var;
        }
        let name = format!("{}.{}", self.name_of(source), self.dimension(source, d.into()));
        let var = match field {
            Field::Stride(_) => self.exprs.new_var(format!("{name}.stride"), Type::IDX),
            _ => self.exprs.new_extent(format!("{name}.extent")),
        };
        vars(self).insert((source, field), var);
        var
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

    /// Whether the variable is a parameter, or part of an input's shape.
    pub fn is_argument(&self, var: VarId) -> bool {
        self.params.iter().any(|param| param.var == var)
            || self.inputs.iter().any(|input| input.mins.contains(&var) || input.extents.contains(&var))
    }

    /// Those in the expressions under `roots`, in the order in which they were made.
    pub fn mistakes_in(&self, roots: &[ExprId]) -> Vec<Diagnostic> {
        let nodes = self.exprs.postorder(roots, |_| !self.expression_mistakes.is_empty()).into_iter();
        let ids = nodes.filter_map(|node| if let Op::Mistake(id) = self.exprs.op(node) { Some(id) } else { None });
        BTreeSet::from_iter(ids).into_iter().map(|id| self.expression_mistakes[id.index()].clone()).collect()
    }

    /// Makes those the whole program's.
    pub fn adopt_mistakes_in(&mut self, roots: &[ExprId]) {
        let mut found = self.mistakes_in(roots);
        found.retain(|mistake| !self.mistakes.contains(mistake));
        self.mistakes.extend(found);
    }

    pub fn depends_only_on_arguments(&self, root: ExprId) -> bool {
        self.exprs.reachable(&[root]).into_iter().all(|id| match self.exprs.op(id) {
            Op::Var(var) => self.is_argument(var),
            op => !matches!(op, Op::Call(_) | Op::Require(_) | Op::Print(_)),
        })
    }

    /// The stages that any of `consumers` reads, directly or not.
    pub fn producers_of(&self, consumers: &[StageId]) -> Set<StageId> {
        let (mut found, mut pending) = (Set::default(), consumers.to_vec());
        while let Some(stage) = pending.pop() {
            pending.extend(self.stages_read_by(stage).filter(|&producer| found.insert(producer)));
        }
        found
    }

    /// `outputs` and their producers, in the order in which they were defined.
    pub fn stages_used_by(&self, outputs: &[StageId]) -> Vec<StageId> {
        let mut used = self.producers_of(outputs);
        used.extend(outputs);
        (0..self.stages.len()).map(StageId::new).filter(|id| used.contains(id)).collect()
    }

    /// The stages whose values reach a coordinate, directly or not. `order` has producers first.
    pub fn stages_behind_coordinates(&self, order: &[StageId]) -> Set<StageId> {
        let mut found = Set::default();
        for &stage in order.iter().rev() {
            let roots: Vec<ExprId> = self.definitions_of(stage).flat_map(|id| self.roots_of(id)).collect();
            found.extend(self.exprs.sources_in(&self.exprs.coordinates_in(&roots)).filter_map(Source::stage));
            if found.contains(&stage) {
                found.extend(self.stages_read_by(stage));
            }
        }
        found
    }

    pub fn new_loop(&mut self, definition: DefinitionId, name: String) -> LoopId {
        self.loops.push(LoopName { definition, name });
        LoopId::new(self.loops.len() - 1)
    }

    pub fn element_types(&self, stage: StageId) -> SmallVec<[Scalar; 2]> {
        self.stage(stage).values.iter().map(|&value| self.exprs.scalar(value)).collect()
    }

    pub fn rank_of(&self, source: Source) -> usize {
        match source {
            Source::Input(id) => self.input(id).mins.len(),
            Source::Stage(id, _) => self.stage(id).coords.len(),
        }
    }

    pub fn element_of(&self, source: Source) -> Scalar {
        match source {
            Source::Input(id) => self.input(id).element,
            Source::Stage(id, value) => self.element_types(id)[usize::from(value)],
        }
    }

    /// Every expression that a definition evaluates.
    pub fn roots_of(&self, id: DefinitionId) -> Vec<ExprId> {
        match (self.update_at(id), &self.stage(id.stage).kind) {
            (Some(update), _) => self.roots_of_update(update),
            (None, StageKind::Extern(call)) => call.reads.clone(),
            (None, _) => self.stage(id.stage).values.clone(),
        }
    }

    pub fn roots_of_update(&self, update: &Update) -> Vec<ExprId> {
        let domain = update.domain.into_iter().flat_map(|id| self.domain(id).roots());
        update.point.iter().chain(&update.values).copied().chain(domain).collect()
    }

    /// Each value of a stage at a point.
    pub fn read(&mut self, stage: StageId, point: &[ExprId]) -> Vec<ExprId> {
        let values = self.element_types(stage).into_iter().zip(0..=u8::MAX);
        values.map(|(ty, value)| self.exprs.intern(Op::Call(Source::Stage(stage, value)), ty.into(), point)).collect()
    }

    /// The reads of one stage under `roots`.
    pub fn reads_of(&self, stage: StageId, roots: &[ExprId]) -> Vec<ExprId> {
        let mut reads = self.exprs.reads_in(roots);
        reads.retain(|&read| matches!(self.exprs.op(read), Op::Call(source) if source.stage() == Some(stage)));
        reads
    }

    /// Whether it prints or requires.
    pub fn has_effects(&self, stage: StageId) -> bool {
        self.has_remark(stage, |op| matches!(op, Op::Require(_) | Op::Print(_)))
    }

    pub fn has_remark(&self, stage: StageId, is_wanted: impl Fn(Op) -> bool) -> bool {
        let roots = || Vec::from_iter(self.definitions_of(stage).flat_map(|id| self.roots_of(id)));
        !self.remarks.is_empty() && self.exprs.reachable(&roots()).into_iter().any(|id| is_wanted(self.exprs.op(id)))
    }

    /// The inputs and stages that any definition of `stage` reads.
    pub fn sources_read_by(&self, stage: StageId) -> impl Iterator<Item = Source> {
        let roots: Vec<ExprId> = self.definitions_of(stage).flat_map(|id| self.roots_of(id)).collect();
        self.exprs.sources_in(&roots)
    }

    /// The other stages among those.
    pub fn stages_read_by(&self, stage: StageId) -> impl Iterator<Item = StageId> {
        self.sources_read_by(stage).filter_map(Source::stage).filter(move |&producer| producer != stage)
    }
}
