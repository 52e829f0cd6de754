//! Builds the loop nests: bounds inference, storage, entry checks and flattening.
//!
//! Needs the plan and the inlined definitions. Leaves one function of loops, loads and stores.
//!
//! Nests are built from the outside in. At each loop where a stage is computed, the points that one
//! iteration covers are pushed back through the stages inside it, which gives what each must supply.
//!
//! ```text
//! out(x) = p(x) + p(x + 1)          for x.outer in 0..(n + 7) / 8
//! split(x, 8)                         allocate p[9]
//! compute_at(p, x.outer)              for x in 0..min(8 x.outer + 8, n) - 8 x.outer + 1: p[x] = ..
//!                                     for x.inner in 0..min(8 x.outer + 8, n) - 8 x.outer: out[..] = ..
//! ```

mod accesses;
mod accumulators;
mod arguments;
mod checks;
mod combining;
mod entry;
mod externs;
mod flatten;
mod invariants;
mod kernels;
mod layout;
mod loops;
mod memory;
mod memos;
mod overflow;
mod overruns;
mod prefetch;
mod probes;
mod query;
mod reach;
mod reads;
mod recomputation;
mod recursion;
mod regions;
mod repack;
mod sites;
mod skipping;
mod sliding;
mod stencils;
mod steps;
mod summarise;
mod summary;
mod uses;

use layout::Layout;
pub use overruns::{Overruns, find_overruns};
pub use query::{Query, required_region};
pub use reach::{Failure, Reach, Work};
pub use reads::PassedTable;
use regions::{Fit, Needs, Region};
pub use summarise::{summarise, with_assumed_shapes};
pub use summary::{Entry, Summary};

use super::Convention;
use super::gpu::Buffers;
use super::inline::{Definition, Definitions, Facts};
use super::plan::{Plan, Site};
use super::variants::Variant;
use crate::ir::{
    Block, Data, DataId, DefinitionId, Diagnosed, Diagnostic, ExprId, Exprs, Extern, InputId, Interval, Map, Module,
    Program, Set, Signature, Source, StageId, Target, VarId, unless_mistaken,
};

/// What all variants add to.
#[derive(Default)]
struct Parts {
    is_profiled: bool,
    data: Vec<Data>,
    tables: Map<InputId, DataId>,
    externs: Vec<Extern>,
    /// The variable for each extern's handle, under the packed convention.
    handles: Vec<VarId>,
    buffers: Buffers,
    reaches: Map<VarId, ExprId>,
    tables_passed: Map<VarId, PassedTable>,
    assumptions: Map<ExprId, ExprId>,
    usual_strides: Map<VarId, i64>,
    exact_buffers: Vec<VarId>,
    tails: overruns::Tails,
    memos: memos::Memos,
    warnings: Vec<Diagnostic>,
    mistakes: Vec<Diagnostic>,
}

/// A loop around the statement being built.
struct OpenLoop {
    site: Site,
    /// `None` if it has one iteration.
    counter: Option<VarId>,
    end: ExprId,
    /// Where the conditions inside it start in the builder's `path`.
    path_start: usize,
}

/// Builds one variant.
struct Builder<'a> {
    program: &'a Program,
    signature: &'a Signature,
    plan: &'a Plan,
    definitions: &'a Definitions,
    has_traces: bool,
    overruns: &'a Overruns,
    /// Whether regions are only inferred, to find those overruns.
    is_trial: bool,
    skipping: skipping::Skipping,
    facts: &'a Facts,
    /// The arguments of the call that a query is about.
    call: &'a Facts,
    /// `None` if the code is only to be looked at.
    convention: Option<Convention>,
    context: VarId,
    exprs: &'a mut Exprs,
    parts: &'a mut Parts,
    /// The stages computed within each site at any remove, producers first.
    guests: Map<Site, Vec<StageId>>,
    layouts: Map<Source, Layout>,
    stepping: Map<StageId, steps::Stepping>,
    /// What one iteration covers of a stage, where it is stored and where it is allocated.
    stored: Map<StageId, Region>,
    allocated: Map<StageId, Region>,
    /// A layout is settled where its stage is computed, so its allocation waits here for the way back out.
    allocations: Map<Option<Site>, Block>,
    /// Outermost first.
    open: Vec<OpenLoop>,
    /// The conditions under which the statement being built is reached.
    path: Vec<ExprId>,
    /// The counters of the loops whose iterations never touch the same point.
    unordered: Set<VarId>,
    /// How many copies unrolling will make of it.
    copies: usize,
    /// What the whole call needs of each stage, for the profiler.
    whole_regions: Map<StageId, Region>,
    /// The same, only for a summary.
    needed: Option<Map<StageId, Region>>,
}

pub struct Built {
    pub module: Module,
    pub buffers: Buffers,
    /// For each buffer that is not allocated here, a bound on the magnitude of its indices.
    pub reaches: Map<VarId, ExprId>,
    pub tables_passed: Map<VarId, PassedTable>,
    /// Tests, each with a condition that implies it, is fixed for a call, and almost always holds.
    pub assumptions: Map<ExprId, ExprId>,
    /// The strides that were declared for buffers that kernels use.
    pub usual_strides: Map<VarId, i64>,
    /// The buffers of the stages that a coordinate depends on, in a pipeline with `fast_math`.
    pub exact_buffers: Vec<VarId>,
}

/// `exprs` holds the variants' expressions.
pub fn build(
    signature: &Signature,
    target: &Target,
    variants: &[Variant],
    mut exprs: Exprs,
    convention: Convention,
) -> Diagnosed<Built> {
    let mut parts = Parts { is_profiled: target.is_profiled && convention != Convention::Exported, ..Parts::default() };
    let entry = entry::entry(signature, variants, convention, &mut exprs, &mut parts);
    let Parts {
        data,
        externs,
        buffers,
        reaches,
        tables_passed,
        assumptions,
        usual_strides,
        exact_buffers,
        memos,
        warnings,
        mistakes,
        ..
    } = parts;
    let (name, parameters) = (signature.name.clone(), signature.parameters(&variants[0].program));
    let (target, functions, variants) = (target.clone(), vec![entry], Vec::new());
    let mut module =
        Module { name, target, exprs, parameters, functions, data, offloaded: None, externs, warnings, variants };
    memos.sign(&mut module, signature.fast_math);
    unless_mistaken(
        Built { module, buffers, reaches, tables_passed, assumptions, usual_strides, exact_buffers },
        mistakes,
    )
}

impl<'a> Builder<'a> {
    fn new(
        signature: &'a Signature,
        Variant { program, plan, facts, call, definitions, overruns, .. }: &'a Variant,
        convention: Option<Convention>,
        context: VarId,
        exprs: &'a mut Exprs,
        parts: &'a mut Parts,
    ) -> Self {
        let mut guests: Map<Site, Vec<StageId>> = Map::default();
        for &id in &plan.order {
            plan.sites_from(plan.stage(id).site).for_each(|site| guests.entry(site).or_default().push(id));
        }
        let skipping = skipping::Skipping::new(program, signature, plan, definitions, exprs);
        let (layouts, stored, allocated, allocations, open, path) = Default::default();
        Builder {
            program,
            signature,
            plan,
            definitions,
            has_traces: definitions.values().any(|stage| !stage.traces.is_empty()),
            overruns,
            is_trial: false,
            skipping,
            facts,
            call,
            convention,
            context,
            exprs,
            parts,
            guests,
            layouts,
            stepping: Map::default(),
            stored,
            allocated,
            allocations,
            open,
            path,
            unordered: Set::default(),
            copies: 1,
            whole_regions: Map::default(),
            needed: None,
        }
    }

    fn definition(&self, id: DefinitionId) -> &'a Definition {
        &self.definitions[&id.stage].definitions[id.index]
    }

    /// A definition's variables, in the order of its nest's axes.
    fn variables(&self, id: DefinitionId) -> Vec<VarId> {
        let coords = self.program.pure_dims(id).into_iter().map(|d| self.program.stage(id.stage).coords[d]);
        self.definition(id).spans.iter().map(|span| span.var).chain(coords).collect()
    }

    /// The coordinates that an input covers.
    fn dims_of(&mut self, id: InputId) -> Vec<Interval> {
        match self.program.input(id).state {
            Some(state) => state.value.map_or(Vec::new(), |_| self.definitions[&state.stage].domain.clone()),
            None => self.program.input(id).dims(self.exprs),
        }
    }

    fn refuse(&mut self, location: crate::ir::Location, cause: String, remedy: &str) {
        self.parts.mistakes.push(Diagnostic::new(location, cause, remedy));
    }
}
