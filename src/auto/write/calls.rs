//! Records calls, and keeps track of the order of a definition's loops.

use crate::ir::{Arg, Call, CallId, DefinitionRef, Location, LoopRef, Method, StageRef};

pub struct Calls {
    all: Vec<Call>,
    location: Location,
}

pub struct Loops {
    pub definition: DefinitionRef,
    /// By position.
    first: Vec<LoopRef>,
    /// As they now stand, innermost first.
    order: Vec<LoopRef>,
}

/// What `rfactor` leaves.
pub struct Factored {
    pub stage: StageRef,
    /// The reduction's loops keep their positions in it.
    pub partial: Loops,
    /// The first loop of `partial` over the parts.
    pub parts: LoopRef,
    /// The loops over the parts, and then the stage's coordinates.
    pub merge: Loops,
}

impl Loops {
    pub fn new(definition: DefinitionRef, count: usize) -> Loops {
        Loops::over(definition, 0..count)
    }

    /// Those at `positions`, which are numbered from 0 here.
    pub fn over(definition: DefinitionRef, positions: std::ops::Range<usize>) -> Loops {
        let first = Vec::from_iter(positions.map(|at| LoopRef::Of(definition, at)));
        Loops { definition, order: first.clone(), first }
    }

    /// For a recursion, whose dimension 0 need not be innermost.
    pub fn start_in_order(&mut self, positions: impl Iterator<Item = usize>) {
        self.order = positions.map(|at| self.at(at)).collect();
    }

    /// Takes in a loop that lies around all the others, and gives it back.
    pub fn surround(&mut self, outermost: LoopRef) -> LoopRef {
        self.order.push(outermost);
        outermost
    }

    /// One of those that the definition starts with.
    pub fn at(&self, position: usize) -> LoopRef {
        self.first[position]
    }
}

impl Calls {
    pub fn new(location: Location) -> Calls {
        Calls { all: Vec::new(), location }
    }

    pub fn into_vec(self) -> Vec<Call> {
        self.all
    }

    pub fn add(&mut self, method: Method, args: impl Into<Vec<Arg>>) -> CallId {
        let id = CallId::fresh();
        self.all.push(Call { id, method, args: args.into(), location: self.location });
        id
    }

    /// For a method that takes a loop and a factor.
    pub fn by(&mut self, method: Method, target: LoopRef, factor: i64) -> CallId {
        self.add(method, [Arg::Loop(target), Arg::Number(factor as u32)])
    }

    /// For a method that takes a list of loops.
    pub fn on_all(&mut self, method: Method, loops: impl IntoIterator<Item = LoopRef>) -> CallId {
        self.add(method, [Arg::List(loops.into_iter().map(Arg::Loop).collect())])
    }

    /// Gives the outer loop and the inner one.
    pub fn split(&mut self, loops: &mut Loops, whole: LoopRef, factor: i64) -> (LoopRef, LoopRef) {
        let call = self.by(Method::Split, whole, factor);
        let (outer, inner) = (LoopRef::Made(call, 0), LoopRef::Made(call, 1));
        let position = loops.order.iter().position(|&each| each == whole).expect("it is one of the loops");
        loops.order.splice(position..=position, [inner, outer]);
        (outer, inner)
    }

    /// Splits a loop, whose inner part takes over its position. Gives the outer part.
    pub fn narrow(&mut self, loops: &mut Loops, position: usize, factor: i64) -> LoopRef {
        let whole = loops.at(position);
        let (outer, inner) = self.split(loops, whole, factor);
        loops.first[position] = inner;
        outer
    }

    /// Gives the loop over waves, and the one within a wave.
    pub fn skew(&mut self, loops: &mut Loops, inner: LoopRef, outer: LoopRef, factor: i64) -> (LoopRef, LoopRef) {
        let call = self.add(Method::Skew, [Arg::Loop(inner), Arg::Loop(outer), Arg::Number(factor as u32)]);
        let (wave, step) = (LoopRef::Made(call, 0), LoopRef::Made(call, 1));
        for each in loops.order.iter_mut().filter(|each| [inner, outer].contains(each)) {
            *each = if *each == inner { step } else { wave };
        }
        (wave, step)
    }

    /// Skews a loop, whose waves take over its position. Gives what `outer` has become.
    pub fn slant(&mut self, loops: &mut Loops, position: usize, outer: LoopRef, factor: i64) -> LoopRef {
        let inner = loops.at(position);
        let (wave, step) = self.skew(loops, inner, outer, factor);
        loops.first[position] = wave;
        step
    }

    /// As `split`, with no inner loop for a factor of 1.
    pub fn cut(&mut self, loops: &mut Loops, whole: LoopRef, factor: i64) -> (LoopRef, Option<LoopRef>) {
        let parts = (factor > 1).then(|| self.split(loops, whole, factor));
        parts.map_or((whole, None), |(outer, inner)| (outer, Some(inner)))
    }

    /// Says nothing of loops that are in their places already.
    pub fn reorder(&mut self, loops: &mut Loops, wanted: &[LoopRef]) {
        let mut moved = Vec::new();
        for (now, &wanted) in loops.order.iter_mut().filter(|each| wanted.contains(each)).zip(wanted) {
            moved.extend((std::mem::replace(now, wanted) != wanted).then_some(wanted));
        }
        if !moved.is_empty() {
            self.on_all(Method::Reorder, moved);
        }
    }

    /// The loops are adjacent, and the innermost comes first.
    pub fn fuse(&mut self, loops: &[LoopRef]) -> Option<LoopRef> {
        let fuse = |inner, outer| LoopRef::Made(self.add(Method::Fuse, [Arg::Loop(inner), Arg::Loop(outer)]), 0);
        loops.iter().copied().reduce(fuse)
    }

    /// Reduces in parts of `size` iterations of the loop at `position`. The stage has `rank` dimensions.
    pub fn factor(&mut self, mut loops: Loops, position: usize, size: i64, rank: usize) -> Factored {
        let (count, whole) = (loops.order.len(), loops.at(position));
        let (parts, _) = self.split(&mut loops, whole, size);
        self.factor_by(&[parts], count, rank)
    }

    /// Gives each iteration of `kept` a partial result. The update has so many `others`, and the stage has `rank` dimensions.
    pub fn factor_by(&mut self, kept: &[LoopRef], others: usize, rank: usize) -> Factored {
        let call = self.on_all(Method::Rfactor, kept.iter().copied());
        let stage = StageRef::Made(call, 0);
        let partial = Loops::new(DefinitionRef::Of(stage, 1), others + kept.len());
        let merge = Loops::new(DefinitionRef::Merge(call), rank + kept.len());
        Factored { stage, parts: partial.at(others), partial, merge }
    }
}
