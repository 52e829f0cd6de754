//! Stages, their updates, and the domains that updates run over.

use std::fmt;
use std::sync::Arc;

use tintype_runtime::abi::{tin_buffer, tin_context};

use super::{
    ExprId, Exprs, Location, LoopId, Op, Operator, Program, Recursion, Repeated, Scalar, Source, VarId, dimension_name,
    id_type,
};

id_type!(StageId);
id_type!(UpdateId);
id_type!(DomainId);

/// A stage's first definition, at index 0, or one of its updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DefinitionId {
    pub stage: StageId,
    pub index: usize,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub location: Location,
    pub kind: StageKind,
    pub coords: Vec<VarId>,
    /// One for each coordinate.
    pub loops: Vec<LoopId>,
    /// More than one for a tuple. Zeros, if the stage is unwritten or extern.
    pub values: Vec<ExprId>,
    pub updates: Vec<UpdateId>,
    /// The first other stage to read this one. No update may follow it, so stages form no cycle.
    pub first_reader: Option<StageId>,
}

#[derive(Clone, Debug)]
pub enum StageKind {
    Plain,
    /// As an output, it starts from what the caller's buffer holds.
    Unwritten,
    /// Stands behind an inline reduction. Users have no handle on it, so it is always inlined.
    Reduction,
    Extern(ExternCall),
    Recursive(Recursion),
    Repeated(Repeated),
}

#[derive(Clone, Debug)]
pub struct ExternCall {
    pub callee: Callee,
    /// Calls whose bounding box, for each source, is what one point needs of it.
    pub reads: Vec<ExprId>,
}

/// Takes the context and the buffers, the output last, and returns a status.
pub type ExternFunction = dyn Fn(*mut tin_context, &[tin_buffer]) -> i32 + Send + Sync;

#[derive(Clone)]
pub struct Callee {
    /// For emitted code.
    pub symbol: Option<String>,
    /// For this process.
    pub function: Option<Arc<ExternFunction>>,
}

impl fmt::Debug for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Callee").field(&self.symbol).finish()
    }
}

/// For each point of the domain in order, `stage(point) = operator(values, stage(point))`.
#[derive(Clone, Debug)]
pub struct Update {
    pub definition: DefinitionId,
    pub location: Location,
    pub point: Vec<ExprId>,
    /// `None` assigns.
    pub operator: Option<Operator>,
    pub values: Vec<ExprId>,
    pub domain: Option<DomainId>,
    /// The dimensions where `point`, and every read of the stage itself, has the stage's own coordinate.
    pub pure: Vec<usize>,
    /// Over the domain, then over the pure dimensions.
    pub loops: Vec<LoopId>,
}

#[derive(Clone, Debug)]
pub struct Domain {
    pub name: String,
    /// Innermost first.
    pub spans: Vec<Span>,
    pub condition: ExprId,
}

/// An extent of 0 or less is empty.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub var: VarId,
    pub min: ExprId,
    pub extent: ExprId,
}

impl StageId {
    pub fn first_definition(self) -> DefinitionId {
        DefinitionId { stage: self, index: 0 }
    }
}

impl StageKind {
    /// The box outside which a stage of this kind holds nothing.
    pub fn domain(&self) -> Option<DomainId> {
        match self {
            StageKind::Recursive(Recursion { domain, .. }) | StageKind::Repeated(Repeated { domain, .. }) => {
                Some(*domain)
            }
            _ => None,
        }
    }
}

impl Stage {
    /// The name of the buffer for one of the stage's values.
    pub fn value_name(&self, value: usize) -> String {
        if self.values.len() == 1 { self.name.clone() } else { format!("{}.{value}", self.name) }
    }
}

impl Domain {
    pub fn roots(&self) -> impl Iterator<Item = ExprId> {
        self.spans.iter().flat_map(|span| [span.min, span.extent]).chain([self.condition])
    }
}

impl Exprs {
    /// The value that `operator` leaves every other alone with.
    pub fn identity(&mut self, operator: Op, ty: Scalar) -> ExprId {
        match operator {
            Op::Mul => self.int(ty, 1),
            Op::Add if ty.is_float() => self.float(ty, -0.0),
            Op::Min if ty.is_float() => self.float(ty, f64::INFINITY),
            Op::Max if ty.is_float() => self.float(ty, f64::NEG_INFINITY),
            Op::Min => self.int(ty, ty.limits().1),
            Op::Max => self.int(ty, ty.limits().0),
            Op::And => self.int(ty, -1),
            _ => self.int(ty, 0),
        }
    }
}

impl Program {
    pub fn add_stage(
        &mut self,
        name: String,
        location: Location,
        kind: StageKind,
        coords: Vec<VarId>,
        values: Vec<ExprId>,
    ) -> StageId {
        let id = StageId::new(self.stages.len());
        let loops = (0..coords.len()).map(|d| self.new_loop(id.first_definition(), dimension_name(d))).collect();
        self.stages.push(Stage {
            name,
            location,
            kind,
            coords,
            loops,
            values,
            updates: Vec::new(),
            first_reader: None,
        });
        self.note_definition(id.first_definition());
        id
    }

    pub fn add_domain(&mut self, domain: Domain) -> DomainId {
        self.adopt_mistakes_in(&Vec::from_iter(domain.roots()));
        self.domains.push(domain);
        DomainId::new(self.domains.len() - 1)
    }

    /// Appends an update to `stage`. Each dimension where `point` is the stage's coordinate is pure.
    pub fn add_update(
        &mut self,
        stage: StageId,
        location: Location,
        point: Vec<ExprId>,
        (operator, values): (Option<Operator>, Vec<ExprId>),
        domain: Option<DomainId>,
    ) -> UpdateId {
        let definition = DefinitionId { stage, index: self.stage(stage).updates.len() + 1 };
        let coords = &self.stage(stage).coords;
        let pure: Vec<usize> = (0..point.len()).filter(|&d| self.exprs.as_var(point[d]) == Some(coords[d])).collect();
        let spans = domain.into_iter().flat_map(|id| &self.domain(id).spans);
        let names = spans
            .map(|span| self.exprs[span.var].name.clone())
            .chain(pure.iter().map(|&d| self.dimension(Source::Stage(stage, 0), d)));
        let names: Vec<String> = names.collect();
        let loops = names.into_iter().map(|name| self.new_loop(definition, name)).collect();
        self.updates.push(Update { definition, location, point, operator, values, domain, pure, loops });
        let id = UpdateId::new(self.updates.len() - 1);
        self.stages[stage.index()].updates.push(id);
        self.note_definition(definition);
        id
    }

    pub(super) fn note_definition(&mut self, reader: DefinitionId) {
        let roots = self.roots_of(reader);
        self.adopt_mistakes_in(&roots);
        self.inherit_dimension_names(reader, &roots);
        for producer in self.exprs.sources_in(&roots).filter_map(Source::stage) {
            if producer != reader.stage {
                self.stages[producer.index()].first_reader.get_or_insert(reader.stage);
            }
        }
    }
}
