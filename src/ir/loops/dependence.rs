//! What ties the iterations of a definition together, and how much that matters.

use super::Scan;
use super::conflicts::{Conflict, Finder};
use super::distances::{Distances, FAR};
use crate::ir::{DefinitionId, ExprId, Map, Op, Program, Recursion, Span, StageKind, Update};

/// What may be done with iterations that touch the same point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freedom {
    /// Nothing: the result depends on their order.
    None,
    /// Nothing, but only because floats would round otherwise.
    ExactFloats,
    /// Any order, on one thread.
    Reorder,
    Atomic,
}

#[derive(Debug)]
pub struct Dependence {
    /// How many of the definition's variables are a domain's.
    pub(super) domain_rank: usize,
    /// The variables, outermost first, each with whether it runs downwards. That order defines the result.
    pub(super) sweep: Vec<(usize, bool)>,
    pub(super) conflicts: Vec<Conflict>,
    pub(super) freedom: Freedom,
    /// Along the innermost variable that is ordered.
    pub(super) scan: Option<Scan>,
}

impl Dependence {
    /// For a domain of `rank` variables whose order is known not to matter.
    pub fn none(rank: usize) -> Dependence {
        Dependence { freedom: Freedom::Atomic, ..Dependence::plain(rank, rank) }
    }

    fn plain(domain_rank: usize, variables: usize) -> Dependence {
        let sweep = (0..variables).rev().map(|variable| (variable, false)).collect();
        Dependence { domain_rank, sweep, conflicts: Vec::new(), freedom: Freedom::None, scan: None }
    }

    /// The program's arena gains scratch nodes. `may_reorder_floats` comes from `fast_math`.
    pub fn of(program: &mut Program, id: DefinitionId, is_atomic: bool, may_reorder_floats: bool) -> Dependence {
        match (program.update_at(id).cloned(), program.stage(id.stage).kind.clone()) {
            (None, StageKind::Recursive(recursion)) => Dependence::of_recursion(program, id, &recursion),
            (None, _) => Dependence::plain(0, program.loops_of(id).len()),
            (Some(update), StageKind::Repeated(_)) => Dependence::of_steps(program, &update),
            (Some(update), _) => Dependence::of_update(program, &update, is_atomic, may_reorder_floats),
        }
    }

    /// Whether two values of a variable can touch the same point.
    pub(super) fn is_ordered(&self, variable: usize) -> bool {
        self.conflicts.iter().any(|conflict| conflict.distances.may_differ(variable))
    }

    fn of_update(program: &mut Program, update: &Update, is_atomic: bool, may_reorder_floats: bool) -> Dependence {
        let freedom = match () {
            () if !program.commutes(update) => Freedom::None,
            () if is_atomic => Freedom::Atomic,
            () if may_reorder_floats || !program.rounds(update) => Freedom::Reorder,
            () => Freedom::ExactFloats,
        };
        let (stage, mut done) = (update.definition.stage, Map::default());
        let own_reads = program.reads_of(stage, &program.roots_of_update(update));
        let mut spans = Vec::from_iter(update.domain.iter().flat_map(|&id| &program.domain(id).spans).copied());
        let exprs = &mut program.exprs;
        for Span { min, extent, .. } in &mut spans {
            [*min, *extent] = [*min, *extent].map(|end| exprs.simplified(end, &mut done));
        }
        let mut points = vec![update.point.clone()];
        points.extend(own_reads.iter().map(|&read| exprs[read].args.to_vec()));
        points.iter_mut().flatten().for_each(|coordinate| *coordinate = exprs.simplified(*coordinate, &mut done));

        let (mut finder, mut conflicts) = (Finder::new(exprs, stage, &spans, update.pure.len()), Vec::new());
        // Reads come first, since a refusal that names one says more.
        for read in points[1..].iter().map(|read| Some(&read[..])).chain([None]) {
            let is_new = |new: &Conflict| conflicts.iter().all(|old: &Conflict| old.distances != new.distances);
            conflicts.extend(finder.between(&points[0], read).filter(is_new));
        }
        let mut this = Dependence { conflicts, freedom, ..Dependence::plain(spans.len(), update.loops.len()) };
        let innermost = (0..spans.len()).find(|&at| this.is_ordered(at)).filter(|_| freedom == Freedom::None);
        this.scan = innermost.and_then(|at| Scan::of(program, update, (at, spans[at].var), may_reorder_floats));
        this
    }

    fn of_recursion(program: &mut Program, id: DefinitionId, recursion: &Recursion) -> Dependence {
        let (stage, mut done) = (program.stage(id.stage).clone(), Map::default());
        let written = Vec::from_iter(stage.coords.iter().map(|&var| program.exprs.var(var)));
        let mut conflicts = Vec::new();
        for read in program.reads_of(id.stage, &stage.values) {
            let read = program.exprs.args(read).into_iter().map(|at| program.exprs.simplified(at, &mut done));
            let read: Vec<ExprId> = read.collect();
            let mut bounds = program.exprs.offsets(&read, &written);
            for &(d, _) in recursion.sweep.iter().filter(|(_, descends)| !descends) {
                bounds[d] = [-bounds[d][1], -bounds[d][0]];
            }
            conflicts.extend(within(&bounds).map(|distances| Conflict {
                written: written.clone(),
                read: Some(read),
                distances,
            }));
        }
        Dependence { sweep: recursion.sweep.clone(), conflicts, ..Dependence::plain(0, written.len()) }
    }

    /// A step reads what the one before wrote, and overwrites what that one read.
    fn of_steps(program: &mut Program, update: &Update) -> Dependence {
        let reaches = program.reach_of_step(update.definition.stage);
        let bounds = Vec::from_iter([[1, 1]].into_iter().chain(reaches.iter().map(|reach| match *reach {
            Some(most) => [-i128::from(most), most.into()],
            None => [-FAR, FAR],
        })));
        let conflict = within(&bounds).map(|distances| Conflict { written: Vec::new(), read: None, distances });
        let sweep = [0].into_iter().chain((1..bounds.len()).rev()).map(|variable| (variable, false)).collect();
        Dependence { sweep, conflicts: Vec::from_iter(conflict), ..Dependence::plain(1, bounds.len()) }
    }
}

fn within(bounds: &[[i128; 2]]) -> Option<Distances> {
    bounds.iter().try_fold(Distances::default(), |mut distances, &each| {
        let unknown = distances.add(FAR);
        distances.with(unknown, each)
    })
}

impl crate::ir::Exprs {
    /// A coordinate as the user wrote it, in canonical form and without its checks and prints.
    pub fn simplified(&mut self, root: ExprId, done: &mut Map<ExprId, ExprId>) -> ExprId {
        self.transform(
            root,
            done,
            |_, _| true,
            |exprs, id, args| match exprs.op(id) {
                Op::Require(_) | Op::Print(_) => args[0],
                Op::Mistake(_) => id,
                op => exprs.build(op, exprs.ty(id), args),
            },
        )
    }

    /// In each dimension, bounds on how far `point` is from `origin`.
    pub fn offsets(&mut self, point: &[ExprId], origin: &[ExprId]) -> Vec<[i128; 2]> {
        let offset = |(&coordinate, &from): (&ExprId, &ExprId)| {
            let difference = self.sub(coordinate, from);
            [self.lower_bound(difference), self.upper_bound(difference)]
        };
        point.iter().zip(origin).map(offset).collect()
    }
}
