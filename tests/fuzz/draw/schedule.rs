//! Draws a schedule that is likely to be legal, and bends the calls to what it declares.

use std::collections::HashMap;

use tintype::{ElementType, Layout, Type};

use super::loops::{Freedom, Nest, Side};
use super::stages::Node;
use super::{Aim, Dice, Theme, Verdicts};
use crate::case::{Arg, Call, Case, Definition, Directive, InputKind, Loop, StageKind};
use crate::expr::{BOOL, Expr, Op, Source, apply, compare, idx};
use crate::harness;
use crate::reach::{Reach, Span};

pub struct Scheduler<'a> {
    pub dice: &'a mut Dice,
    pub aim: Aim,
    pub verdicts: &'a mut Verdicts,
    pub case: &'a mut Case,
    pub directives: Vec<Directive>,
    pub nodes: HashMap<usize, Node>,
    /// Producers first.
    pub order: Vec<usize>,
    /// Whether to break the rules. What the compiler accepts all the same must be right.
    pub is_reckless: bool,
    pub tail_odds: u32,
    pub lane_odds: u32,
    /// Of asking for the stack for a stage in a large tile. Small ones go there by themselves.
    pub stack_odds: u32,
    /// How far the tails and alignments so far may widen a region.
    pub slack: u32,
    /// Each `fold_storage`: its place among the directives, and the slack that it allows for.
    pub folds: Vec<(usize, u32)>,
    /// The last number that was given to a stage or a loop.
    last_id: usize,
    has_bound: bool,
}

pub fn draw(dice: &mut Dice, case: &mut Case, verdicts: &mut Verdicts) -> Vec<Directive> {
    let (last_id, aim) = (case.stages.len(), dice.1);
    let lane_odds = if aim.on_gpu && !aim.is_simulated { dice.pick(&[0, 30, 100]) } else { 0 };
    let stack_odds = if aim.fills_stack { dice.pick(&[0, 70]) } else { 0 };
    let (directives, nodes, order, folds, is_reckless, tail_odds, slack, has_bound) = Default::default();
    Scheduler {
        dice,
        aim,
        verdicts,
        lane_odds,
        stack_odds,
        case,
        directives,
        nodes,
        order,
        is_reckless,
        tail_odds,
        slack,
        folds,
        last_id,
        has_bound,
    }
    .schedule(0)
}

impl Scheduler<'_> {
    pub fn push<const N: usize>(&mut self, method: &'static str, args: [Arg; N]) -> &mut Directive {
        self.directives.push(Directive { method, args: args.into(), made: Vec::new() });
        self.directives.last_mut().unwrap()
    }

    pub fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    pub fn nest(&self, definition: Definition) -> &Nest {
        &self.nodes[&definition.stage].nests[definition.index]
    }

    pub fn largest_call(&self) -> &Call {
        let size = |call: &&Call| self.case.outputs.iter().map(|&id| call.stages[id].region.count()).sum::<usize>();
        self.case.calls.iter().max_by_key(size).expect("there are calls")
    }

    /// The definitions whose loops take directives.
    pub fn schedulable(&self, id: usize) -> Vec<Definition> {
        let has_no_start = self.case.outputs.contains(&id) && self.case.stages[id].kind == StageKind::Unwritten;
        self.nodes[&id].nests.iter().skip(has_no_start.into()).map(|nest| nest.definition).collect()
    }

    fn schedule(&mut self, depth: u32) -> Vec<Directive> {
        self.order = self.case.live_stages();
        self.nodes = self.order.iter().map(|&id| (id, Node::new(self.case, id, id, self.may_dare()))).collect();
        (self.is_reckless, self.tail_odds) = (self.dice.chance(4), self.dice.pick(&[0, 15, 50]));
        (self.slack, self.has_bound) = (0, false);
        self.add_stages();
        for id in self.order.clone().into_iter().rev() {
            self.place(id);
            // A stage's own tails come after its folds, but must fit in them.
            for (position, slack) in self.folds.drain(..) {
                if let Arg::Number(size) = &mut self.directives[position].args[1] {
                    *size += (self.slack - slack) as i32;
                }
            }
        }
        for source in self.sources() {
            if source.stage().is_none_or(|id| self.nodes[&id].place.is_some())
                && !self.aim.on_gpu
                && self.dice.chance(4)
            {
                self.prefetch(source);
            }
        }
        self.inline_reductions();
        for input in self.case.passed_inputs() {
            if self.dice.chance(10) {
                self.layout(Source::Input(input));
            }
        }
        let mut directives = std::mem::take(&mut self.directives);
        while depth < 2 && self.dice.chance(if self.may_dare() { 3 } else { 7 }) {
            let args = vec![Arg::Expr(self.condition()), Arg::Schedule(self.schedule(depth + 1))];
            directives.push(Directive { method: "specialize", args, made: Vec::new() });
        }
        directives
    }

    fn sources(&self) -> Vec<Source> {
        self.case
            .live_inputs()
            .into_iter()
            .map(Source::Input)
            .chain(self.order.iter().copied().map(Source::Stage))
            .collect()
    }

    fn add_stages(&mut self) {
        let written = self.order.clone();
        for &id in &written {
            if self.may_dare() {
                self.factor_scans(id);
            }
            for index in self.nodes[&id].commuting.clone() {
                if self.dice.chance(if self.aim.theme == Some(Theme::Combiners) { 50 } else { 25 }) {
                    self.attempt(|this| this.rfactor(id, index));
                }
            }
        }
        // A clone of a consumer would not follow the redirections that came before.
        if let Some(id) = self.dice.any_of(written.clone()).filter(|_| self.dice.chance(35)) {
            let shared = written.into_iter().find(|&id| self.is_used_twice(id));
            self.attempt(|this| this.clone_in(shared.filter(|_| !this.is_used_twice(id)).unwrap_or(id)));
        }
        for source in self.sources() {
            if self.dice.chance(5) {
                self.attempt(|this| this.wrap(source));
            }
        }
    }

    /// `around` is how many copies the loops outside make.
    pub fn shape_loops(&mut self, id: usize, around: u32, side: Side) {
        let (is_output, tail_odds) = (self.case.outputs.contains(&id), self.tail_odds);
        let is_fenced = self.is_fenced(id) && !self.is_reckless;
        let has_layout = is_output && !self.is_fenced(id) && self.dice.chance(25);
        let channels = has_layout.then(|| self.layout(Source::Stage(id))).flatten();
        let declared = (!self.may_dare()).then(|| self.declare_channels(id, channels)).flatten();
        if is_fenced {
            self.tail_odds = 0;
        } else {
            self.limit(id, channels.or(declared), declared.is_some());
        }
        if self.may_dare() {
            self.merge_definitions(id);
        }
        for definition in self.schedulable(id) {
            let mut nest = self.nest(definition).clone();
            nest.side = side;
            let unrolled = declared.and_then(|count| nest.take_channels(self.nodes[&id].rank - 1, count));
            let around = around * declared.unwrap_or(1);
            if self.nodes[&id].commuting.contains(&definition.index)
                && self.dice.chance(if self.aim.on_gpu { 70 } else { 35 })
                // The update of a merge has the handle of the one that it replaced.
                && self.offer("atomic", [Arg::Update(definition)])
            {
                nest.freedom = Freedom::Atomic;
                // Threads that meet are what `atomic` is for.
                if !self.aim.on_gpu && self.dice.chance(60) {
                    self.try_step(&mut nest, 1, Self::parallel);
                }
            }
            let odds = if nest.axes.iter().any(|axis| axis.is_reduction) { 90 } else { 25 };
            nest.is_dared |= self.may_dare() && self.dice.chance(odds);
            if self.aim.on_gpu && !nest.is_dared {
                self.try_step(&mut nest, 1, Self::spread_all_loops);
            }
            match channels {
                _ if nest.is_dared => self.dare(&mut nest, around),
                _ if self.aim.fills_stack && is_output && nest.axes.len() > 1 && definition.index == 0 => {
                    let widths: &[u32] = if self.stack_odds == 0 { &[64, 72] } else { &[64, 128, 240] };
                    let (x, sizes) = (nest.axes.len() - 1, vec![self.dice.pick(widths), self.dice.pick(&[56, 64, 80])]);
                    self.tile_at(&mut nest, [x, x - 1], sizes);
                    if self.dice.chance(50) {
                        self.reshape(&mut nest, around);
                    }
                }
                _ if declared.is_some() && !self.aim.on_gpu && !nest.axes.is_empty() && self.dice.chance(50) => {
                    self.try_step(&mut nest, 1, Self::vectorize_pixels);
                }
                Some(channels)
                    if declared.is_none() && definition.index == 0 && !nest.axes.is_empty() && self.dice.chance(70) =>
                {
                    self.interleave(&mut nest, channels)
                }
                _ if self.aim.on_gpu && self.dice.chance(55) => {}
                _ if self.aim.fills_stack && self.dice.chance(75) => {}
                _ => self.reshape(&mut nest, around),
            }
            nest.axes.extend(unrolled.into_iter().flatten());
            self.nodes.get_mut(&id).unwrap().nests[definition.index] = nest;
        }
        if self.aim.on_gpu && !self.nodes[&id].is_extern {
            self.attempt(|this| this.single_thread(id));
        }

        if is_fenced {
            self.tail_odds = tail_odds;
        }
    }

    /// Perhaps makes a stage `interleaved`. For an output, that takes the place of the `layout` that has just given it `channels`.
    fn declare_channels(&mut self, id: usize, channels: Option<u32>) -> Option<u32> {
        let last = self.nodes[&id].rank.checked_sub(1).filter(|&last| last > 0 && self.dice.chance(70))?;
        let count = if self.case.outputs.contains(&id) {
            channels.and_then(|_| self.fix_output(id, last))?;
            self.case.calls.iter_mut().for_each(|call| call.stages[id].region.origin[last] = 0);
            self.directives.pop();
            channels?
        } else {
            let all = self.needed_of(id, last).filter(|all| all.lo >= 0 && all.hi < 5)?;
            let is_exact = self
                .case
                .calls
                .iter()
                .all(|call| self.needed_in(call, id, last).is_none_or(|span| (span.lo, span.hi) == (0, all.hi)));
            (self.slack == 0 && !self.has_bound).then_some(())?;
            self.has_bound = !is_exact;
            all.hi as u32 + 1
        };
        self.push("interleaved", [Arg::Source(Source::Stage(id)), Arg::Number(count as i32)]);
        Some(count)
    }

    /// `bound` and `align_bounds`. `interleaved` has bound any channels that are declared.
    fn limit(&mut self, id: usize, channels: Option<u32>, is_declared: bool) {
        let (rank, is_output) = (self.nodes[&id].rank, self.case.outputs.contains(&id));
        for d in 0..rank - usize::from(is_declared) {
            let dim = Arg::Loop(Loop::Of(Definition { stage: id, index: 0 }, d));
            let is_channel = channels.is_some() && d == rank - 1;
            if self.dice.chance(if is_channel { 80 } else { 4 }) {
                if let Some(span) = if is_output { self.fix_output(id, d) } else { self.room_for(id, d) } {
                    self.offer("bound", [dim, Arg::Number(span.lo as i32), Arg::Number(span.extent() as i32)]);
                }
            } else if !is_channel && self.dice.chance(4) {
                let modulus = self.dice.pick(&[2, 2, 3, 4, 8]);
                let remainder = self.dice.between(0, modulus - 1);
                self.offer("align_bounds", [dim, Arg::Number(modulus), Arg::Number(remainder)]);
                self.slack += 2 * modulus as u32;
            }
        }
    }

    /// Gives every call the same range, and keeps later tails from asking for more.
    fn fix_output(&mut self, id: usize, d: usize) -> Option<Span> {
        let is_read = self.nodes.values().flat_map(|node| &node.reads).any(|read| read.source == Source::Stage(id));
        if is_read || self.case.stages[id].updates.iter().any(|update| !update.pure_dims().contains(&d)) {
            return None;
        }
        let first = &self.case.calls[0].stages[id].region;
        let (min, extent) = (first.origin[d], first.extents[d].max(1));
        for call in &mut self.case.calls {
            (call.stages[id].region.origin[d], call.stages[id].region.extents[d]) = (min, extent);
        }
        self.tail_odds = 0;
        Some(Span::new(min.into(), extent as i64))
    }

    fn needed_in(&self, call: &Call, id: usize, d: usize) -> Option<Span> {
        Reach::of_call(self.case, call).needs.get(&self.nodes[&id].origin)?.get(d).copied()
    }

    fn needed_of(&self, id: usize, d: usize) -> Option<Span> {
        self.case.calls.iter().filter_map(|call| self.needed_in(call, id, d)).reduce(Span::hull)
    }

    /// A range that covers what every call needs.
    fn room_for(&mut self, id: usize, d: usize) -> Option<Span> {
        let (all, slack) = (self.needed_of(id, d)?, i64::from(2 * self.slack) + self.dice.pick(&[0, 0, 1, 3]));
        let span = Span { lo: all.lo - slack, hi: all.hi + slack };
        // The next would have to cover what this one needs.
        (span.extent() <= 80 && !std::mem::replace(&mut self.has_bound, true)).then_some(span)
    }

    /// Returns the number of channels, if the layout is interleaved.
    fn layout(&mut self, source: Source) -> Option<u32> {
        let rank = self.case.rank_of(source);
        let last = rank.checked_sub(1).filter(|_| !self.aim.on_gpu)?;
        let is_bare = matches!(source, Source::Input(id) if self.case.inputs[id].kind == InputKind::Bare);
        let channels = match is_bare {
            true => {
                let needs = |call| Some(Reach::of_call(self.case, call).needs.get(&source)?[last].extent());
                self.case.calls.iter().filter_map(needs).max().unwrap_or(1) as u32 + 2 * self.slack
            }
            false => self.dice.between(2, 4) as u32,
        };
        let updates = source.stage().map_or(&[][..], |id| &self.case.stages[id].updates);
        let is_pure = |d| updates.iter().all(|update| update.pure_dims().contains(&d));
        let odds = if rank == 2 { 25 } else { 75 };
        if rank < 2 || channels > 32 || !is_pure(last) || !self.dice.chance(odds) {
            let third = match rank {
                0 | 1 => Layout::Strided,
                _ if is_bare || !is_pure(0) => Layout::DenseAlong(last as u32),
                _ => Layout::ChannelsFirst(channels),
            };
            let layout = self.dice.pick(&[Layout::Planar, Layout::Strided, third]);
            if let Layout::ChannelsFirst(_) = layout {
                self.give_channels(source, 0, channels, harness::Layout::Dense);
            }
            self.push("layout", [Arg::Source(source), Arg::Layout(layout)]);
            return None;
        }
        self.give_channels(source, last, channels, harness::Layout::Interleaved);
        match source {
            Source::Input(_) if self.dice.chance(50) => {
                self.push("interleaved", [Arg::Source(source), Arg::Number(channels as i32)])
            }
            _ => self.push("layout", [Arg::Source(source), Arg::Layout(Layout::Interleaved(channels))]),
        };
        Some(channels)
    }

    fn give_channels(&mut self, source: Source, dimension: usize, channels: u32, usual: harness::Layout) {
        for call in &mut self.case.calls {
            let shape = match source {
                Source::Input(id) => &mut call.inputs[id],
                Source::Stage(id) => &mut call.stages[id],
            };
            shape.region.extents[dimension] = channels as usize;
            shape.layout = if self.dice.chance(70) { usual } else { shape.layout };
        }
        self.tail_odds = 0;
    }

    fn condition(&mut self) -> Expr {
        let inputs = self.case.passed_inputs().into_iter().map(Source::Input);
        let buffers = inputs.chain(self.case.outputs.iter().copied().map(Source::Stage));
        let dims: Vec<(Source, usize)> =
            buffers.flat_map(|source| (0..self.case.rank_of(source).min(2)).map(move |d| (source, d))).collect();
        let comparison = self.dice.pick(&["a.eq(b)", "a.eq(b)", "a.ne(b)", "a.lt(b)", "a.ge(b)"]);
        match (self.dice.weighted(&[20, 20, 20, 12, 18, 10]), self.dice.any_of(dims)) {
            (1, _) => {
                let ty = ElementType::I32.into();
                let (param, value) = (Expr::leaf(Op::Param(self.dice.below(2)), ty), self.dice.between(0, 4));
                compare(comparison, param, Expr::number(ty, value))
            }
            (2, Some((source, d))) => {
                compare(comparison, Expr::leaf(Op::Extent(source, d), Type::Idx), idx(self.dice.pick(&[1, 2, 4, 8])))
            }
            (3, Some((source, d))) => {
                let param = Expr::leaf(Op::Param(self.dice.below(2)), ElementType::I32.into());
                let size = if self.dice.chance(75) { Expr::leaf(Op::Extent(source, d), Type::Idx) } else { param };
                let remainder = Expr::number(size.ty, self.dice.pick(&[0, 0, 1]));
                compare("a.eq(b)", size.with("a % b", self.dice.pick(&[2, 2, 4])), remainder)
            }
            (4, Some((source, _))) => {
                compare("a.eq(b)", Expr::leaf(Op::Stride(source, 0), Type::Idx), idx(self.dice.pick(&[1, 1, -1, 3])))
            }
            (5, _) => apply(self.dice.pick(&["a & b", "a | b"]), [self.condition(), self.condition()]),
            _ => Expr::leaf(Op::Param(2), BOOL),
        }
    }
}
