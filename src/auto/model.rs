//! The program summed up for the search: each stage's definitions, its region in the typical call, and what may be done
//! with it.

use std::cell::RefCell;

use indexmap::{IndexMap, IndexSet};

use super::body::{Absorbed, Body, Tap};
use super::bounding::stages_that_bound;
use super::choices::Picker;
use super::device::Device;
use super::given::Given;
use super::region::{self, Bounds, Footprint, Known, Region};
use super::shape::{self, Shape};
use super::storage::{self, Storage};
use super::sweeps::Scan;
use super::{Storing, Task, domains, growth, searches};
use crate::ir::{
    Argument, DefinitionId, ExprId, MAX_COORDINATE, MAX_RANK, Map, Op, Program, Range, Set, Source, StageId, StageKind,
    VarId, decode_float, decode_int,
};

/// An inline reduction with more steps than this is a stage of its own, whose domain threads can share.
const MAX_ABSORBED_STEPS: f64 = 65536.0;
/// The operations of a stage that computes coordinates, and is inlined so that footprints can be seen through it.
const MAX_ABSORBED_NODES: usize = 200;
/// Stands for the extent of a dimension that has no useful bounds.
const GUESSED_EXTENT: i64 = 1024;
const MAX_STORED_POINTS: f64 = 1e11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Free,
    Inlined,
    /// At the root, or inside its consumers' loops.
    Stored,
    Root,
    /// The user has placed it, and left its loops alone.
    Placed,
    /// Nothing may be said of it.
    AsWritten,
}

pub struct Stage {
    pub bodies: Vec<Body>,
    /// What inlining it adds to a consumer, if it can be inlined.
    pub inlined: Option<Body>,
    pub rule: Rule,
    /// With a guess for each dimension that has no useful bounds.
    pub region: Region,
    pub is_bounded: bool,
    pub point_bytes: f64,
    /// Whether computing a point of it runs a `require` or a `print`.
    pub has_effects: bool,
    /// By definition.
    pub shapes: Vec<Shape>,
}

pub struct Model<'a> {
    pub task: Task<'a>,
    /// With a wrapper for each input, which is inlined unless a copy proves quicker.
    pub program: Program,
    /// The program as it was given, for tests that add nodes.
    pub scratch: RefCell<Program>,
    pub wrappers: Map<Source, StageId>,
    pub given: Given,
    pub device: Device,
    pub storing: Storing,
    pub picker: Picker<'a>,
    pub known: Known,
    /// Producers first.
    pub stages: IndexMap<StageId, Stage>,
    pub storage: Map<Source, Storage>,
    /// Whether the lanes of a GPU share any sum along a row.
    pub has_sums_along_rows: bool,
    /// The inline reductions that belong to one stage each, whose loops that stage may therefore schedule.
    pub private_reductions: Set<StageId>,
    /// The stages that a coordinate depends on.
    pub behind_coordinates: Set<StageId>,
    /// Those of them that also give it its bounds.
    bounding: Set<StageId>,
    /// The dimensions along which a stage may be computed further than it is needed.
    pub growable: Set<(StageId, usize)>,
    /// The variables of the domains that are the same in every call.
    pub constant_domains: Set<VarId>,
    /// The reductions whose producers are best computed one step of the domain at a time.
    pub searches: Set<StageId>,
    /// For each stage in the body of a step, the repeated stages whose steps those are.
    pub steps_around: Map<StageId, IndexSet<StageId>>,
    /// For each inline reduction, how many steps of each loop a kernel unrolls.
    pub unrolled_taps: IndexMap<StageId, Vec<i64>>,
}

impl<'a> Model<'a> {
    pub fn new(task: Task<'a>, storing: Storing) -> Self {
        let (mut program, given) = (task.program.clone(), Given::new(task));
        program.keep_doubtful_combiners_in_order();
        let scratch = RefCell::new(program.clone());
        let order = program.stage_order(&task.signature.outputs, &Map::default()).unwrap_or_default();
        let is_extern = |&&id: &&StageId| matches!(program.stage(id).kind, StageKind::Extern(_));
        let lent: Set<Source> =
            order.iter().filter(is_extern).flat_map(|&id| program.sources_read_by(id)).map(Source::whole).collect();
        let prints = order.iter().any(|&id| program.has_remark(id, |op| matches!(op, Op::Print(_))));
        let (picker, is_gpu) = (Picker::new(task.overrides), task.target.has_gpu() && !prints);
        let device = Device::new(task.target, task.machine, picker.costs(is_gpu), is_gpu);

        let inputs = task.signature.arguments.iter().filter_map(|argument| match *argument {
            Argument::Input(id) => Some(Source::Input(id)),
            Argument::Param(_) => None,
        });
        let wrapped = inputs.filter(|input| !(given.names_readers || device.is_gpu || lent.contains(input)));
        let wrappers: IndexMap<Source, StageId> =
            wrapped.map(|input| (input, program.add_wrapper(input, task.signature.location))).collect();
        let growable = growth::growable(&program, &order, &task.signature.outputs, &given);
        let mut model = Model {
            known: known(&program, Some(task.typical.arguments)),
            behind_coordinates: program.stages_behind_coordinates(&order),
            bounding: stages_that_bound(&program, &order, &growable),
            growable,
            constant_domains: domains::constant(&program, &known(&program, None)),
            searches: searches::find(&program, &order),
            steps_around: program.steps_around(&order),
            unrolled_taps: IndexMap::new(),
            storing,
            wrappers: wrappers.iter().map(|(&input, &wrapper)| (input, wrapper)).collect(),
            scratch,
            picker,
            stages: IndexMap::new(),
            storage: Map::default(),
            has_sums_along_rows: false,
            private_reductions: Set::default(),
            task,
            program,
            given,
            device,
        };
        model.import(&Vec::from_iter(wrappers.into_values().chain(order)), &lent);
        model.measure();
        model.storage = storage::choose(&model, &lent);
        for position in 0..model.stages.len() {
            let id = *model.stages.get_index(position).expect("it is in range").0;
            let definitions = model.program.definitions_of(id);
            if model.is_wrapper(id) && model.storage[&Source::Stage(id, 0)].pixels.is_some() {
                model.stages[position].rule = Rule::Inlined;
            }
            model.stages[position].shapes = definitions.map(|each| shape::choose(&model, each)).collect();
        }
        for (id, dense, next) in storage::for_register_tiles(&model, &lent) {
            model
                .storage
                .entry(Source::Stage(id, 0))
                .and_modify(|storage| (storage.dense, storage.next) = (dense, next));
            model.stages[&id].shapes =
                model.program.definitions_of(id).map(|each| shape::choose(&model, each)).collect();
        }
        for stage in model.stages.values_mut().filter(|stage| stage.rule == Rule::Stored && stage.is_bounded) {
            if stage.shapes.iter().any(|shape| shape.sweep.is_some()) {
                stage.rule = Rule::Root;
            }
        }
        model.has_sums_along_rows = model.stages.values().flat_map(|stage| &stage.shapes).any(Shape::sums_along_row);
        model
    }

    fn import(&mut self, order: &[StageId], lent: &Set<Source>) {
        let mut readers: Map<StageId, IndexSet<StageId>> = Map::default();
        for &id in order {
            self.program.stages_read_by(id).for_each(|producer| _ = readers.entry(producer).or_default().insert(id));
        }
        let (mut absorbed, mut with_effects) = (Map::default(), Set::default());
        // Storing one of these would take a reader out of the loop in which the user has placed its producer.
        let mut confined: Set<StageId> = Set::default();
        for &id in order {
            let definitions = self.program.definitions_of(id);
            let import = |each| Body::import(&mut self.program, each, &absorbed, &self.wrappers);
            let bodies: Vec<Body> = definitions.map(import).collect();
            let inlined = match (&self.program.stage(id).kind, &bodies[..]) {
                (StageKind::Extern(_) | StageKind::Recursive(_), _) => None,
                _ if lent.contains(&Source::Stage(id, 0)) => None,
                (StageKind::Reduction, [start, update]) if !start.loops.is_empty() => {
                    Some(Body::of_reduction(&mut self.program.exprs, id, start, update))
                }
                (_, [only]) => Some(only.clone()),
                _ => None,
            };
            if let (Some(_), [_, update]) = (&inlined, &bodies[..]) {
                self.unrolled_taps
                    .insert(id, domains::unrolled_steps(self, DefinitionId { stage: id, index: 1 }, update));
            }
            let producers: Vec<StageId> = self.program.stages_read_by(id).collect();
            let has_effects =
                self.program.has_effects(id) || producers.iter().any(|producer| with_effects.contains(producer));
            with_effects.extend(has_effects.then_some(id));
            let is_confined = producers.iter().any(|producer| confined.contains(producer));
            let rule = self.rule(id, inlined.is_some(), is_confined, lent);
            confined.extend((self.given.placed.contains(&id) || is_confined && rule == Rule::Inlined).then_some(id));
            if let [only] = &bodies[..] {
                for (value, &root) in only.values.iter().enumerate().filter(|_| inlined.is_some()) {
                    let range = self.known.range_of(&self.program.exprs, root);
                    self.known.values.insert(Source::Stage(id, value as u8), range);
                }
            }

            let readers = readers.remove(&id).unwrap_or_default();
            match inlined {
                Some(body) if matches!(rule, Rule::Free | Rule::Inlined) && self.is_absorbed(id, &body, &readers) => {
                    let has_one_reader = readers.len() == 1;
                    self.private_reductions.extend((has_one_reader && !self.given.mentions(id)).then_some(id));
                    absorbed.insert(id, Absorbed { body, has_one_reader });
                }
                _ => {
                    let point_bytes = self.program.element_types(id).iter().map(|ty| f64::from(ty.bytes())).sum();
                    let (region, is_bounded, shapes) = (Region::new(), true, Vec::new());
                    let stage = Stage { bodies, inlined, rule, region, is_bounded, point_bytes, has_effects, shapes };
                    self.stages.insert(id, stage);
                }
            }
        }
    }

    fn rule(&self, id: StageId, can_be_inlined: bool, is_confined: bool, lent: &Set<Source>) -> Rule {
        let (given, stage) = (&self.given, self.program.stage(id));
        let is_output = self.task.signature.outputs.contains(&id);
        let is_placed = given.placed.contains(&id) || given.at_root.contains(&id) || given.stored.contains(&id);
        let is_made = id.index() >= self.task.algorithm_stages && !self.is_wrapper(id);
        match () {
            // The user has scheduled the loops over its domain, which leaves it inline.
            () if matches!(stage.kind, StageKind::Reduction) && can_be_inlined && !is_placed && given.mentions(id) => {
                Rule::Inlined
            }
            () if given.arranged.contains(&id) || matches!(stage.kind, StageKind::Extern(_)) => Rule::AsWritten,
            () if given.placed.contains(&id) => Rule::Placed,
            () if is_output || given.at_root.contains(&id) || lent.contains(&Source::Stage(id, 0)) => Rule::Root,
            () if stage.kind.domain().is_some() && !is_confined => Rule::Root,
            () if !can_be_inlined || is_placed => Rule::Stored,
            () if is_confined || is_made || stage.coords.len() > MAX_RANK => Rule::Inlined,
            // With kernels, bounds are not followed through stored floats.
            () if self.device.is_gpu && self.bounding.contains(&id) && self.holds_floats(id) => Rule::Inlined,
            () => Rule::Free,
        }
    }

    fn holds_floats(&self, id: StageId) -> bool {
        self.program.element_types(id).iter().any(|ty| ty.is_float())
    }

    /// Whether a stage is part of the definitions that read it, and has no choices of its own.
    fn is_absorbed(&self, id: StageId, body: &Body, readers: &IndexSet<StageId>) -> bool {
        let (program, exprs) = (&self.program, &self.program.exprs);
        if !matches!(program.stage(id).kind, StageKind::Reduction) {
            let outside_reads = exprs.postorder(&body.values, |node| !exprs.op(node).reads_memory());
            let is_costly =
                !self.bounding.contains(&id) && outside_reads.iter().any(|&node| matches!(exprs.op(node), Op::Math(_)));
            return self.behind_coordinates.contains(&id)
                && !is_costly
                && body.taps.is_empty()
                && outside_reads.iter().any(|node| body.point.contains(node))
                && exprs.reachable(&body.roots).len() <= MAX_ABSORBED_NODES;
        }
        let steps: f64 = body.taps.iter().map(|tap| self.bounds_of_var(tap.var).extent() as f64).product();
        let repeats_none = |&reader: &StageId| {
            let loops = program.definitions_of(reader).map(|each| program.loops_of(each).len());
            loops.max() <= Some(body.loops.len())
        };
        // The points of a patch can share a loop only if its sums are a stage.
        let is_rolled =
            |tap: &Tap| self.unrolled_taps[&tap.reduction][tap.position] < self.bounds_of_var(tap.var).extent();
        let is_long = steps > MAX_ABSORBED_STEPS || self.device.is_gpu && body.taps.iter().any(is_rolled);
        self.given.mentions(id)
            || !is_long
                && !self.searches.contains(&id)
                && readers.iter().all(repeats_none)
                && !shape::has_two_operands(
                    exprs,
                    body,
                    &Vec::from_iter(body.taps.iter().map(|tap| tap.var)),
                    &body.loops,
                )
    }

    fn measure(&mut self) {
        let outputs = self.task.typical.outputs.iter().map(|(&id, ranges)| {
            (id, ranges.iter().map(|range| Bounds::of(Range::between(range.start, range.end - 1))).collect())
        });
        let mut regions = self.regions(&self.known, outputs.collect());
        // A wrapper of an input that nothing reads has none.
        self.stages.retain(|id, _| regions.contains_key(id));
        for (id, stage) in &mut self.stages {
            let region = regions.remove(id).unwrap_or_default();
            stage.is_bounded =
                region.iter().all(|dim| dim.is_storable()) && region::points(&region) < MAX_STORED_POINTS;
            stage.region = region.into_iter().map(guessed).collect();
        }
    }

    /// What is computed of each stage if all are stored, starting from the outputs' regions.
    fn regions(&self, known: &Known, mut regions: Map<StageId, Region>) -> Map<StageId, Region> {
        let exprs = &self.program.exprs;
        for (&id, stage) in self.stages.iter().rev() {
            let Some(mut region) = regions.remove(&id) else { continue };
            let over = |definition, body: &Body, region: &Region, points: &[&[ExprId]]| {
                let loops = self.loop_bounds(definition, body, region, |var| known.vars[&var]);
                Footprint::new(exprs, known, &body.loops, points).over(&loops)
            };
            let mut reads: IndexMap<(StageId, DefinitionId), Vec<&[ExprId]>> = IndexMap::new();
            for (definition, body) in self.program.definitions_of(id).zip(&stage.bodies) {
                reads.entry((id, definition)).or_default().push(&body.point);
                for (producer, read) in body.reads.iter().filter_map(|read| Some((read.source.stage()?, read))) {
                    reads.entry((producer, definition)).or_default().push(&exprs[read.node].args);
                }
            }
            for (&(_, definition), points) in reads.iter().filter(|(key, _)| key.0 == id) {
                region = region::hull(over(definition, &stage.bodies[definition.index], &region, points), region);
            }
            let spans = self.program.stage(id).kind.domain().into_iter().flat_map(|id| &self.program.domain(id).spans);
            for (d, edges) in spans.map(|span| Bounds::of(known.vars[&span.var])).enumerate() {
                let [is_below, is_above] =
                    self.program.recursion(id).map_or([true; 2], |recursion| recursion.reaches(d));
                let [lo, hi] = [region[d].lo, region[d].hi].map(|end| end.clamp(edges.lo, edges.hi));
                region[d] =
                    Bounds { lo: if is_below { edges.lo } else { lo }, hi: if is_above { edges.hi } else { hi } };
            }
            for (&(producer, definition), points) in reads.iter().filter(|(key, _)| key.0 != id) {
                let needed = over(definition, &stage.bodies[definition.index], &region, points);
                let all = regions.remove(&producer).into_iter().fold(needed, region::hull);
                regions.insert(producer, all);
            }
            regions.insert(id, region);
        }
        regions
    }

    /// The regions that hold in every call. Those that depend on one are too large to store.
    pub fn regions_in_any_call(&self) -> Map<StageId, Region> {
        let any = Bounds { lo: -MAX_COORDINATE, hi: MAX_COORDINATE };
        let bounds = |dimension| {
            self.given.bounds.get(dimension).map_or(any, |&[lo, extent]| Bounds { lo, hi: lo + extent - 1 })
        };
        let region_of = |&id: &StageId| (id, self.program.stage(id).loops.iter().map(bounds).collect::<Region>());
        self.regions(&known(&self.program, None), self.task.signature.outputs.iter().map(region_of).collect())
    }

    fn loop_bounds(&self, id: DefinitionId, body: &Body, region: &Region, range: impl Fn(VarId) -> Range) -> Region {
        let pure = self.program.pure_dims(id);
        let domain = body.loops[..body.loops.len() - pure.len()].iter().map(|&var| Bounds::of(range(var)));
        domain.chain(pure.into_iter().map(|d| region[d])).collect()
    }

    /// What the loops of a definition cover, when its stage is computed over `region`.
    pub fn loops_over(&self, id: DefinitionId, region: &Region) -> Region {
        self.loop_bounds(id, self.body(id), region, |var| self.known.vars[&var]).into_iter().map(guessed).collect()
    }

    /// What is computed of a stage for `needed`. An update may reach all of a dimension that it does not work on point by point.
    pub fn widened(&self, id: StageId, needed: Region) -> Region {
        let whole = &self.stages[&id].region;
        needed.into_iter().enumerate().map(|(d, dim)| if self.is_pure(id, d) { dim } else { whole[d] }).collect()
    }

    /// Whether a stage only finishes a sum that a thread should keep in its registers, so that the two belong together.
    pub fn wraps_sum(&self, id: StageId) -> bool {
        let body = &self.stages[&id].bodies[0];
        body.reads.iter().any(|read| {
            let update = read.source.stage().and_then(|producer| self.stages[&producer].shapes.get(1));
            update.is_some_and(|shape| shape.is_sum && !shape.shares_domain)
                && *self.program.exprs[read.node].args == *body.point
        })
    }

    /// Whether the user has fixed the range of one of a first definition's loops.
    pub fn is_bound(&self, id: DefinitionId, at: usize) -> bool {
        id.index == 0 && self.given.bounds.contains_key(&self.program.stage(id.stage).loops[at])
    }

    /// For a variable of a domain.
    pub fn bounds_of_var(&self, var: VarId) -> Bounds {
        guessed(Bounds::of(self.known.vars[&var]))
    }

    pub fn bytes_of(&self, id: StageId) -> f64 {
        self.stages[&id].point_bytes * region::points(&self.stages[&id].region)
    }

    pub fn body(&self, id: DefinitionId) -> &Body {
        &self.stages[&id.stage].bodies[id.index]
    }

    pub fn shape(&self, id: DefinitionId) -> &Shape {
        &self.stages[&id.stage].shapes[id.index]
    }

    /// If the definition is the update of a repeated stage.
    pub fn count_of_steps(&self, id: DefinitionId) -> Option<i64> {
        let steps = self.program.update_at(id).filter(|_| self.program.repeated(id.stage).is_some())?.domain?;
        Some(self.bounds_of_var(self.program.domain(steps).spans[0].var).extent())
    }

    pub fn may_reorder_floats(&self, id: StageId) -> bool {
        self.task.signature.fast_math && !self.behind_coordinates.contains(&id)
    }

    /// Whether an update's condition reads its own stage, as that of a `while` loop does.
    pub fn may_end_early(&self, id: DefinitionId) -> bool {
        let (program, exprs) = (&self.program, &self.program.exprs);
        let is_own = |&read: &ExprId| matches!(exprs.op(read), Op::Call(source) if source.stage() == Some(id.stage));
        let domain = program.update_at(id).and_then(|update| update.domain);
        domain.is_some_and(|domain| exprs.reads_in(&[program.domain(domain).condition]).iter().any(is_own))
    }

    /// Whether it has a scan in chunks. What any of its definitions reads may then be read by the stages that those make.
    pub fn is_chunked(&self, id: StageId) -> bool {
        self.stages[&id]
            .shapes
            .iter()
            .any(|shape| shape.sweep.as_ref().is_some_and(|sweep| sweep.scan == Some(Scan::Chunks)))
    }

    pub fn is_wrapper(&self, id: StageId) -> bool {
        id.index() >= self.task.program.stages.len()
    }

    pub fn is_scatter(&self, id: DefinitionId) -> bool {
        self.body(id).point.iter().any(|&coordinate| self.program.exprs.reads_memory(coordinate))
    }

    /// Whether each update works on each coordinate of a dimension apart.
    pub fn is_pure(&self, stage: StageId, d: usize) -> bool {
        self.program.stage(stage).updates.iter().all(|&update| self.program.update(update).pure.contains(&d))
    }

    /// The loops of an unwritten stage's first definition seldom run, and an output's cannot be scheduled.
    pub fn is_left_unwritten(&self, id: DefinitionId) -> bool {
        id.index == 0 && matches!(self.program.stage(id.stage).kind, StageKind::Unwritten)
    }
}

fn guessed(bounds: Bounds) -> Bounds {
    if bounds.is_storable() { bounds } else { Bounds { lo: 0, hi: GUESSED_EXTENT - 1 } }
}

/// The ranges of the arguments and of the domains' variables: in one call, or in any.
fn known(program: &Program, arguments: Option<&[(VarId, u64)]>) -> Known {
    let (exprs, mut known) = (&program.exprs, Known::default());
    for param in program.params.iter().filter(|_| arguments.is_some()) {
        let is_float = exprs[param.var].ty.scalar.is_float();
        known.vars.insert(param.var, if is_float { Range::Float(1.0, 1.0) } else { Range::Int(1, 1) });
    }
    for &(var, bits) in arguments.unwrap_or_default() {
        let range = match exprs[var].ty.scalar {
            ty if !ty.is_float() => Range::Int(decode_int(ty, bits), decode_int(ty, bits)),
            ty if decode_float(ty, bits).is_nan() => Range::AnyFloat,
            ty => Range::Float(decode_float(ty, bits), decode_float(ty, bits)),
        };
        known.vars.insert(var, range);
    }
    for span in program.domains.iter().flat_map(|domain| &domain.spans) {
        let [min, extent] = [span.min, span.extent].map(|end| Bounds::of(known.range_of(exprs, end)));
        known.vars.insert(span.var, Range::between(min.lo, min.hi + extent.hi.max(1) - 1));
    }
    known
}
