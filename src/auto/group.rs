//! A definition at the root, the stages that are computed inside its loops, and the ways to tile them.
//!
//! Every tiling keeps what each member computes in a typical tile, so the time with one more member follows from that
//! member's footprint alone. A tiling is of `tasks` on a CPU, and of `blocks` on a GPU.

use super::choices::Knob;
use super::model::{Model, Rule};
use super::region::{self, Footprint, Region};
use super::work::Work;
use crate::ir::{DefinitionId, ExprId, Op, Site, Source, StageId};

pub trait Tiling: Sized {
    /// What it works out of a member, whatever the tile.
    type Facts: Clone + Default;

    fn candidates(model: &Model, root: &mut Member<Self>) -> Vec<Self>;

    /// Is called when a member's work has changed.
    fn study(_model: &Model, _member: &mut Member<Self>) {}

    /// Is called before a stage's definitions are tried in any tiling.
    fn introduce(_model: &Model, _group: &[Member<Self>], _stage: &mut [Member<Self>], _reads: &[Reader]) {}

    fn time(&self, model: &Model, members: &[&Member<Self>]) -> f64;

    /// The quickest way to hold one more stage, whose definitions are the last of `members`, and its time.
    fn with_stage(&self, model: &Model, members: &[&Member<Self>], stage: &mut Newcomer) -> Option<(Self, f64)>;

    /// Notes that the members read an input, or a stage at the root.
    fn fetch(&mut self, _model: &Model, _members: &[Member<Self>], _source: Source, _readers: &mut [Reader]) {}

    /// Whether it can be written, now that the root's work is final.
    fn suits(&self, _model: &Model, _root: &Member<Self>) -> bool {
        true
    }

    /// How often each point of a member is computed.
    fn repeats(&self, index: usize) -> f64;

    /// `root` is the name of the stage that has the loops.
    fn site(&self, index: usize, root: String) -> Site;
}

/// A definition that has loops of its own.
pub struct Member<T: Tiling> {
    pub definition: DefinitionId,
    /// Of the stage, its clone or its wrapper, among all that are placed.
    pub instance: usize,
    pub work: Work,
    /// What its loops cover in the whole call.
    pub loops: Region,
    /// The time that is lost to margins, in it and in the members that read it.
    pub waste: f64,
    pub facts: T::Facts,
}

pub struct Group<T: Tiling> {
    /// The root first.
    pub members: Vec<Member<T>>,
    /// None for a sweep, or if the user has arranged the loops.
    pub tilings: Vec<T>,
}

/// What one member reads of a stage or an input.
pub struct Reader {
    pub member: usize,
    pub reads: Vec<ExprId>,
    pub footprint: Footprint,
}

/// What a member's loops cover in one step of a domain, which is its own or a reader's.
pub struct Step {
    /// The member that has the domain.
    pub search: usize,
    pub count: f64,
    pub loops: Region,
}

/// A stage that is being tried in a group.
pub struct Newcomer {
    pub stage: StageId,
    pub readers: Vec<Reader>,
    /// Whether it can have storage here, though other groups may read it too.
    pub may_store: bool,
    /// The time that its producers would take, were they computed once more.
    pub producers: f64,
}

/// A stage that could join a group.
pub struct Applicant<T: Tiling> {
    pub members: Vec<Member<T>>,
    tilings: Vec<T>,
    /// Of the group, with it.
    pub time: f64,
    /// How often each of its points is then computed.
    pub repeats: f64,
}

impl<T: Tiling> Member<T> {
    pub fn new(model: &Model, definition: DefinitionId, instance: usize) -> Self {
        let (work, loops) = Work::alone(model, definition);
        let mut member = Member { definition, instance, work, loops, waste: 0.0, facts: T::Facts::default() };
        T::study(model, &mut member);
        member
    }

    /// Of its whole work, if it is done in pieces like `loops`.
    pub fn cost_in(&self, loops: &Region) -> f64 {
        let (totals, channels) = (self.work.totals, self.work.shape.channels);
        let is_by_planes = channels.is_some_and(|at| loops[at].extent() < self.loops[at].extent());
        totals.cost + if is_by_planes { totals.shared_by_channels } else { 0.0 }
    }

    /// Whether a loop can be rounded up to whole vectors or patches.
    pub fn can_grow(&self, model: &Model, at: usize) -> bool {
        let id = self.definition.stage;
        let is_ours = model.stages[&id].bodies.len() == 1 && model.stages[&id].rule == Rule::Free;
        is_ours && model.growable.contains(&(id, at))
    }

    /// Whether it writes out the channels inside the vector loop.
    pub fn unrolls_channels(&self, model: &Model) -> bool {
        self.work.unrolls_channels(&model.program.exprs) != model.picker.flips(Knob::UnrolledChannels, self.definition)
    }
}

impl Newcomer {
    /// What is computed of it, if each reader's loops cover what `covered` gives.
    pub fn needed<'a>(&mut self, model: &Model, covered: impl Fn(usize) -> Option<&'a Region>) -> Option<Region> {
        needed(&mut self.readers, covered).map(|region| model.widened(self.stage, region))
    }

    /// Whether a coordinate has a remainder in it, and so comes back to rows that a window would have left behind.
    pub fn is_read_in_cycles(&self, model: &Model) -> bool {
        let exprs = &model.program.exprs;
        let mut coordinates = self.readers.iter().flat_map(|it| &it.reads).flat_map(|&read| exprs.args(read));
        coordinates.any(|each| exprs.linear(each).terms.iter().any(|term| exprs.op(term.0) == Op::Mod))
    }

    /// What is computed of it in a step, if all its readers are in the steps of one domain.
    pub fn needed_in_step<'a>(&mut self, model: &Model, step_of: impl Fn(usize) -> Option<&'a Step>) -> Option<Step> {
        let &Step { search, count, .. } = step_of(self.readers[0].member)?;
        Some(Step {
            search,
            count,
            loops: self.needed(model, |at| Some(&step_of(at).filter(|it| it.search == search)?.loops))?,
        })
    }
}

pub fn needed<'a>(readers: &mut [Reader], covered: impl Fn(usize) -> Option<&'a Region>) -> Option<Region> {
    let mut boxes = readers.iter_mut().map(|reader| Some(reader.footprint.over(covered(reader.member)?)));
    let first = boxes.next()?;
    boxes.try_fold(first?, |all, one| Some(region::hull(all, one?)))
}

impl<T: Tiling> Group<T> {
    pub fn closed(root: Member<T>) -> Self {
        Group { members: vec![root], tilings: Vec::new() }
    }

    pub fn new(model: &Model, mut root: Member<T>) -> Self {
        Group { tilings: T::candidates(model, &mut root), members: vec![root] }
    }

    pub fn listed(&self) -> Vec<&Member<T>> {
        self.members.iter().collect()
    }

    /// The quickest tiling that can be written, and its time.
    pub fn best(&self, model: &Model) -> Option<(&T, f64)> {
        let (suitable, members) = (self.tilings.iter().filter(|it| it.suits(model, &self.members[0])), self.listed());
        suitable.map(|tiling| (tiling, tiling.time(model, &members))).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The least time of any tiling, for the members' work as it now stands.
    pub fn time(&self, model: &Model) -> f64 {
        let members = self.listed();
        let times = self.tilings.iter().map(|tiling| tiling.time(model, &members));
        times.reduce(f64::min).unwrap_or(self.members[0].work.totals.cost / model.device.threads)
    }

    /// `None` if no tiling can hold it.
    pub fn apply(&self, model: &Model, mut members: Vec<Member<T>>, mut stage: Newcomer) -> Option<Applicant<T>> {
        T::introduce(model, &self.members, &mut members, &stage.readers);
        let all: Vec<&Member<T>> = self.members.iter().chain(&members).collect();
        let tilings = self.tilings.iter().filter_map(|tiling| tiling.with_stage(model, &all, &mut stage));
        let tilings: Vec<(T, f64)> = tilings.filter(|it| it.1.is_finite()).collect();
        let (best, time) = tilings.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let (time, repeats) = (*time, best.repeats(all.len() - 1));
        Some(Applicant { members, tilings: tilings.into_iter().map(|it| it.0).collect(), time, repeats })
    }

    pub fn admit(&mut self, applicant: Applicant<T>) {
        self.members.extend(applicant.members);
        self.tilings = applicant.tilings;
    }
}
