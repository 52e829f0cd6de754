//! A model of the stages that a schedule works on, and the directives that make more of them.

use super::loops::{Axis, Freedom, Nest};
use super::placement::Place;
use super::recursion::sweep;
use super::schedule::Scheduler;
use super::totals::is_scan;
use crate::case::{Arg, Case, Definition, InputKind, Loop, StageKind, Update};
use crate::expr::{Expr, Op, Source, is_float};

#[derive(Clone)]
pub struct Node {
    /// What it is, copies or holds partial results of.
    pub origin: Source,
    pub rank: usize,
    pub nests: Vec<Nest>,
    pub reads: Vec<Read>,
    /// The updates whose result is the same in any order.
    pub commuting: Vec<usize>,
    pub is_extern: bool,
    pub is_recursive: bool,
    /// Whether its dimensions are not those of its origin.
    pub has_unknown_region: bool,
    pub place: Option<Place>,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub source: Source,
    /// The definition that it is in. An inline reduction that uses no coordinate is in none.
    pub index: Option<usize>,
}

pub fn pure_nest(stage: usize, rank: usize) -> Nest {
    let definition = Definition { stage, index: 0 };
    Nest::new(definition, (0..rank).rev().map(|d| Axis::pure(Loop::Of(definition, d), d)).collect(), Freedom::None)
}

/// `axes` are innermost first, and get their names in that order.
pub fn named_nest(definition: Definition, axes: Vec<Axis>, freedom: Freedom, name: impl Fn(usize) -> Loop) -> Nest {
    let mut nest = Nest::new(definition, axes, freedom);
    nest.axes.iter_mut().enumerate().for_each(|(position, axis)| axis.name = Some(name(position)));
    nest.axes.reverse();
    nest
}

pub fn pure_axes(dims: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Axis> {
    dims.into_iter().map(|d| Axis::pure(Loop::Made(0), d))
}

fn note_reads(expr: &Expr, mut index: Option<usize>, reads: &mut Vec<Read>) {
    match expr.op {
        Op::Read(source, _) => reads.push(Read { source, index }),
        Op::Reduce(_, own) => {
            // Domains are numbered from the outside in.
            let is_free = |node: &&Expr| {
                matches!(node.op, Op::Coordinate(_)) || matches!(node.op, Op::Variable(id, _) if id < own)
            };
            index = index.filter(|_| expr.nodes().iter().any(is_free));
        }
        _ => {}
    }
    expr.args.iter().for_each(|arg| note_reads(arg, index, reads));
}

fn commutes(update: &Update, origin: usize) -> bool {
    update.method != "set" && !update.exprs().flat_map(Expr::sources).any(|source| source == Source::Stage(origin))
}

fn update_nest(definition: Definition, update: &Update, origin: usize, case: &Case) -> Nest {
    let own_reads = update.exprs().flat_map(Expr::nodes).filter(|node| node.op.source() == Some(Source::Stage(origin)));
    let own_reads: Vec<&Expr> = own_reads.collect();
    let mut axes = Vec::new();
    if let Some(domain) = &update.domain {
        for (variable, [_, extent]) in domain.variables().iter().zip(domain.spans()) {
            let is_apart = |(d, written): (usize, &Expr)| {
                written.base_and_offset().0 == Some(variable) && own_reads.iter().all(|read| read.args[d] == *written)
            };
            let is_ordered = !update.point.iter().enumerate().any(is_apart);
            axes.push(Axis::reduction(Loop::Made(0), extent.as_idx().map(|extent| extent.max(0) as u32), is_ordered));
        }
    }
    if is_scan(update, origin) {
        axes[0].is_scan = case.has_fast_math || !is_float(update.values[0].ty);
    }
    axes.extend(pure_axes(update.pure_dims()));
    let is_free =
        commutes(update, origin) && (case.has_fast_math || !case.stages[origin].types.iter().any(|&ty| is_float(ty)));
    named_nest(definition, axes, if is_free { Freedom::Reorder } else { Freedom::None }, |at| Loop::Of(definition, at))
}

impl Node {
    /// Stage `origin` of the algorithm, or a clone of it, under the number `id`.
    pub fn new(case: &Case, origin: usize, id: usize, may_dare: bool) -> Node {
        let stage = &case.stages[origin];
        let is_extern = stage.kind == StageKind::Extern;
        let (mut nests, mut reads) =
            (vec![pure_nest(id, if is_extern && !may_dare { 0 } else { stage.rank })], Vec::new());
        stage.values.iter().chain(&stage.step).for_each(|value| note_reads(value, Some(0), &mut reads));
        for (update, index) in stage.updates.iter().zip(1..) {
            nests.push(update_nest(Definition { stage: id, index }, update, origin, case));
            update.exprs().for_each(|expr| note_reads(expr, Some(index), &mut reads));
        }
        match stage.kind {
            StageKind::Recursive => {
                let axes = sweep(stage, origin).into_iter().map(|d| nests[0].axes[stage.rank - 1 - d].clone());
                (nests[0].axes, nests[0].is_dared) = (axes.collect(), true);
            }
            StageKind::Extern => nests[0].is_dared = may_dare,
            StageKind::Steps => {
                nests[1].axes.rotate_right(1);
                nests[1].is_dared = true;
            }
            _ => {}
        }
        reads.retain(|read| read.source != Source::Stage(origin));
        let is_reorderable = nests.len() > 1 && case.reorderable_stages().contains(&origin);
        let commuting = (1..nests.len()).filter(|index| is_reorderable && commutes(&stage.updates[index - 1], origin));
        let commuting = commuting.collect();
        let (origin, is_recursive) = (Source::Stage(origin), stage.kind == StageKind::Recursive);
        Node {
            origin,
            rank: stage.rank,
            nests,
            reads,
            commuting,
            is_extern,
            is_recursive,
            has_unknown_region: false,
            place: None,
        }
    }
}

impl Scheduler<'_> {
    /// Returns its number.
    pub fn add_node(&mut self, position: usize, make: impl FnOnce(&mut Self, usize) -> Node) -> usize {
        let id = self.new_id();
        let node = make(self, id);
        self.nodes.insert(id, node);
        self.order.insert(position, id);
        id
    }

    pub fn position(&self, id: usize) -> usize {
        self.order.iter().position(|&each| each == id).expect("it is in use")
    }

    /// Reshapes the loops over a domain, and returns some for `rfactor` to keep, and then the others, innermost first.
    pub fn keep_loops(&mut self, nest: &mut Nest) -> (Vec<Axis>, Vec<Axis>) {
        let over_domain = |nest: &Nest| nest.places(|axis| axis.is_reduction);
        let places = over_domain(nest);
        if places.len() > 1 && self.dice.chance(25) {
            self.fuse_at(nest, places[0]);
        }
        if self.dice.chance(55) {
            let place = self.dice.pick(&over_domain(nest));
            self.split_at(nest, place);
        }
        let mut places = over_domain(nest);
        self.dice.0.shuffle(&mut places);
        places.truncate(1 + self.dice.weighted(&[80, 20]));
        let rest = (0..nest.axes.len()).rev().filter(|place| !places.contains(place));
        let axis = |place: usize| nest.axes[place].clone();
        (places.iter().copied().map(axis).collect(), rest.map(axis).collect())
    }

    /// Whether a call may be refused if more of this stage is computed than is needed, as that would leave a domain.
    pub fn is_fenced(&self, id: usize) -> bool {
        let is_state = |source| matches!(source, Source::Input(id) if self.case.inputs[id].kind == InputKind::State);
        match self.nodes[&id].origin.stage().map(|origin| &self.case.stages[origin]) {
            _ if self.nodes[&id].has_unknown_region => true,
            None => is_state(self.nodes[&id].origin),
            Some(stage) => match stage.kind {
                StageKind::Steps | StageKind::Repeated(_) => true,
                StageKind::Recursive => self.case.outputs.contains(&id),
                StageKind::Boundary(_) => false,
                _ => stage.exprs().flat_map(Expr::sources).any(is_state),
            },
        }
    }

    pub fn rfactor(&mut self, id: usize, index: usize) {
        let mut nest = self.nodes[&id].nests[index].clone();
        let (rank, places) = (self.nodes[&id].rank, nest.places(|axis| axis.is_reduction));
        // The stage would not be computed where its update writes but nothing reads. The interpreter does compute it
        // there, with any check, print or overflow.
        let skips_points = || self.case.stages[id].updates[index - 1].pure_dims().len() < rank;
        if places.is_empty() || rank > 6 || ((self.aim.has_remarks || self.aim.has_extremes) && skips_points()) {
            return;
        }
        let (kept, mut rest) = self.keep_loops(&mut nest);
        let extra = kept.len();
        rest.extend(pure_axes(rank..rank + extra));

        let partial = self.add_node(self.position(id), |this, partial| {
            let (whole, definition) = (this.nodes.get_mut(&id).unwrap(), Definition { stage: partial, index: 1 });
            let reads = whole.reads.extract_if(.., |read| read.index == Some(index));
            let reads = reads.map(|read| Read { index: Some(1), ..read }).collect();
            let filling = named_nest(definition, rest, nest.freedom, |at| Loop::Of(definition, at));
            let nests = vec![pure_nest(partial, rank + extra), filling];
            Node { rank: rank + extra, nests, reads, commuting: vec![1], ..whole.clone() }
        });
        self.push("rfactor", [Arg::Loops(kept.iter().filter_map(|axis| axis.name).collect())]).made = vec![partial];
        let merged =
            kept.iter().map(|axis| Axis::reduction(Loop::Made(0), axis.extent, true)).chain(pure_axes(0..rank));
        let whole = self.nodes.get_mut(&id).unwrap();
        whole.nests[index] =
            named_nest(nest.definition, merged.collect(), nest.freedom, |at| Loop::OfMerge(partial, at));
        whole.reads.push(Read { source: Source::Stage(partial), index: Some(index) });
    }

    fn consumers(&self, source: Source) -> Vec<usize> {
        self.order.iter().copied().filter(|id| self.nodes[id].reads.iter().any(|read| read.source == source)).collect()
    }

    /// At least one, if there is one.
    fn some_consumers(&mut self, source: Source) -> Vec<usize> {
        let mut consumers = self.consumers(source);
        self.dice.0.shuffle(&mut consumers);
        consumers.truncate(1 + self.dice.weighted(&[75, 25]));
        consumers
    }

    fn redirect(&mut self, source: Source, by: usize, consumers: &[usize]) {
        for id in consumers {
            let reads = self.nodes.get_mut(id).unwrap().reads.iter_mut();
            reads.filter(|read| read.source == source).for_each(|read| read.source = Source::Stage(by));
        }
    }

    pub fn is_used_twice(&self, id: usize) -> bool {
        self.consumers(Source::Stage(id)).len() + usize::from(self.case.outputs.contains(&id)) > 1
    }

    pub fn clone_in(&mut self, id: usize) {
        let (source, consumers) = (Source::Stage(id), self.some_consumers(Source::Stage(id)));
        let is_factored = self.nodes[&id].reads.iter().any(|read| read.source.stage() >= Some(self.case.stages.len()));
        // The stage must stay in use, or its directives would be refused.
        let stays = self.case.outputs.contains(&id) || consumers.len() < self.consumers(source).len();
        if !consumers.is_empty() && stays && !is_factored {
            let clone =
                self.add_node(self.position(id) + 1, |this, clone| Node::new(this.case, id, clone, this.may_dare()));
            self.redirect(source, clone, &consumers);
            self.push("clone_in", [Arg::Source(source), Arg::Stages(consumers)]).made = vec![clone];
        }
    }

    pub fn wrap(&mut self, source: Source) {
        let is_for_all = self.dice.chance(40);
        let consumers = if is_for_all { self.consumers(source) } else { self.some_consumers(source) };
        if consumers.is_empty() {
            return;
        }
        let (origin, rank, position) = match source {
            Source::Stage(id) => (self.nodes[&id].origin, self.nodes[&id].rank, self.position(id) + 1),
            Source::Input(id) => (source, self.case.inputs[id].rank, 0),
        };
        let wrapper = self.add_node(position, |_, id| {
            let (nests, reads) = (vec![pure_nest(id, rank)], vec![Read { source, index: Some(0) }]);
            Node {
                origin,
                rank,
                nests,
                reads,
                commuting: Vec::new(),
                is_extern: false,
                is_recursive: false,
                has_unknown_region: false,
                place: None,
            }
        });
        self.redirect(source, wrapper, &consumers);
        let directive = match is_for_all {
            true => self.push("in_all", [Arg::Source(source)]),
            false => self.push("in_", [Arg::Source(source), Arg::Stages(consumers)]),
        };
        directive.made = vec![wrapper];
    }
}
