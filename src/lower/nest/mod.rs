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

mod axes;
mod checks;
mod entry;
mod flatten;
mod layout;
mod regions;
mod repack;

use axes::Axes;
use layout::Layout;
use regions::{Needs, Region};

use super::Convention;
use super::gpu::Buffers;
use super::inline::{Definition, Inlined};
use super::plan::{Axis, Plan, Site};
use crate::ir::{
    Block, Data, Diagnosed, Diagnostic, ExprId, Exprs, Loop, LoopKind, Map, Module, Program, Signature, Source,
    StageId, Stmt, push_guarded, unless_mistaken,
};

const MAX_THREADS: i128 = 1024;
/// How many operations unrolling and vectorizing may make of one stage.
const MAX_UNROLLED_SIZE: usize = 1_000_000;

struct Builder<'a> {
    program: &'a Program,
    signature: &'a Signature,
    plan: &'a Plan,
    definitions: &'a Map<StageId, Definition>,
    /// For each stage, those computed within its nest at any remove, with the depth; producers first.
    guests: Map<StageId, Vec<(StageId, usize)>>,
    exprs: Exprs,
    data: Vec<Data>,
    layouts: Map<Source, Layout>,
    buffers: Buffers,
    /// How many copies unrolling will make of the statement being built.
    copies: usize,
    mistakes: Vec<Diagnostic>,
}

pub fn build(
    program: &Program,
    signature: &Signature,
    plan: &Plan,
    inlined: Inlined,
    convention: Convention,
) -> Diagnosed<(Module, Buffers)> {
    let mut guests: Map<StageId, Vec<_>> = Map::default();
    for &id in &plan.order {
        plan.sites_around(id).for_each(|site| guests.entry(site.stage).or_default().push((id, site.depth)));
    }
    let mut builder = Builder {
        program,
        signature,
        plan,
        definitions: &inlined.stages,
        guests,
        exprs: inlined.exprs,
        data: Vec::new(),
        layouts: Map::default(),
        buffers: Buffers::default(),
        copies: 1,
        mistakes: Vec::new(),
    };
    let entry = builder.entry(convention);
    let Builder { exprs, data, buffers, mistakes, .. } = builder;
    let parameters = signature.parameters(program);
    let module =
        Module { name: signature.name.clone(), exprs, parameters, functions: vec![entry], data, offloaded: None };
    unless_mistaken((module, buffers), mistakes)
}

impl Builder<'_> {
    /// Allocates and computes one stage.
    fn realize(&mut self, id: StageId, region: &Region, out: &mut Block) {
        if !self.signature.outputs.contains(&id) {
            self.allocate(id, region, out);
        }
        let nest = &self.plan.stage(id).nest;
        let axes =
            Axes::new(&mut self.exprs, &self.program.stage(id).name, nest, &region.dims, self.plan.runs_on_gpu(id));
        let mut block = vec![Stmt::Note(format!("compute {}", self.program.stage(id).name))];
        self.loops_from(id, &axes, 0, &[], &mut block);
        push_guarded(&self.exprs, out, region.used, block);
    }

    /// Appends the stage's loops from `depth` in. The conditions in `known` have been checked.
    fn loops_from(&mut self, id: StageId, axes: &Axes, depth: usize, known: &[ExprId], out: &mut Block) {
        let Some(axis) = self.plan.stage(id).nest.loops().nth(depth) else {
            let (point, _) = axes.covered(&mut self.exprs, depth);
            let point: Vec<ExprId> = point.iter().map(|interval| interval.lo).collect();
            return self.store(id, &point, out);
        };
        let (dims, guards) = axes.covered(&mut self.exprs, depth + 1);
        let (var, mut end) = axes.counter(depth);
        let mut conditions = Vec::new();
        for &guard in guards.iter().filter(|guard| !known.contains(guard)) {
            match axes.guard_as_end(&mut self.exprs, depth, end, guard) {
                Some(earlier) => end = earlier,
                None => conditions.push(guard),
            }
        }
        let copies = self.copies;
        self.check_loop(id, axis, end);

        let mut inside = Block::new();
        self.realize_guests(Site { stage: id, depth }, dims, &mut inside);
        self.loops_from(id, axes, depth + 1, &guards, &mut inside);
        self.copies = copies;

        let mut body = Block::new();
        let condition = self.exprs.all(conditions);
        push_guarded(&self.exprs, &mut body, condition, inside);
        match var {
            Some(var) => out.push(Stmt::For(Loop { var, begin: self.exprs.idx(0), end, kind: axis.kind, body })),
            None => out.extend(body),
        }
    }

    /// Computes the stages placed at `site`, where the host covers `dims` in one iteration.
    fn realize_guests(&mut self, site: Site, dims: Vec<crate::ir::Interval>, out: &mut Block) {
        let guests = self.guests.get(&site.stage).into_iter().flatten();
        let inside: Vec<StageId> = guests.filter(|guest| guest.1 >= site.depth).map(|guest| guest.0).collect();
        let Some(first) = inside.iter().position(|&id| self.plan.stage(id).site == Some(site)) else { return };
        let mut needs = Needs::default();
        let covered = Region { dims, used: self.exprs.bool(true) };
        self.add_reads(site.stage, &covered, &mut needs);
        let mut placed_here = Vec::new();
        for &id in inside[first..].iter().rev() {
            let Some(required) = needs.of_stage(id) else { continue };
            let computed = self.computed_region(id, required);
            self.add_reads(id, &computed, &mut needs);
            if self.plan.stage(id).site == Some(site) {
                placed_here.push((id, computed));
            }
        }
        placed_here.iter().rev().for_each(|(id, region)| self.realize(*id, region, out));
    }

    fn check_loop(&mut self, id: StageId, axis: &Axis, end: ExprId) {
        let (name, most) = (&self.program.stage(id).name, self.exprs.upper_bound(end));
        match axis.kind {
            LoopKind::GpuThreads(_) if most > MAX_THREADS => {
                let cause = format!(
                    "loop `{}` of `{name}` is over GPU threads, but may have more than {MAX_THREADS} iterations",
                    axis.name
                );
                self.mistakes.push(Diagnostic::new(
                    axis.location,
                    cause,
                    "split it, and make threads of the inner part",
                ));
            }
            LoopKind::Unrolled => self.copies = self.copies.saturating_mul(most as usize),
            LoopKind::Vector if self.plan.runs_on_gpu(id) => self.copies = self.copies.saturating_mul(most as usize),
            LoopKind::Vector => self.copies = self.copies.saturating_mul((most as usize).div_ceil(16)),
            _ => {}
        }
    }

    fn check_unrolled_size(&mut self, id: StageId, size: usize) {
        if self.copies > 1 && self.copies.saturating_mul(size) > MAX_UNROLLED_SIZE {
            let mut loops = self.plan.stage(id).nest.loops().chain(self.plan.loops_around(id));
            let axis = loops
                .find(|axis| matches!(axis.kind, LoopKind::Unrolled | LoopKind::Vector))
                .expect("something made copies");
            let name = &self.program.stage(id).name;
            let cause = format!("unrolling would make more than {MAX_UNROLLED_SIZE} operations of stage `{name}`");
            self.mistakes.push(Diagnostic::new(
                axis.location,
                cause,
                "unroll less, or compute the stage outside the unrolled loops",
            ));
        }
    }
}
