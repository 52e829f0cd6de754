//! Turns a case's directives into a schedule.

use tintype::{AnyFunc, Idx, Schedule};

use super::Builder;
use crate::case::{Arg, Definition, Directive, Loop, Reduction};
use crate::expr::Source;

impl<'g> Builder<'g> {
    /// Removes from `directives` those that it cannot give.
    pub fn schedule(&mut self, directives: &mut Vec<Directive>) -> Schedule<'g> {
        let mut schedule = self.g.schedule();
        directives.retain_mut(|directive| self.directive(&mut schedule, directive).is_some());
        schedule
    }

    fn update(&self, Definition { stage, index }: Definition) -> Option<tintype::Update<'g>> {
        self.stages.get(&stage)?.updates().get(index - 1).copied()
    }

    fn stage_of(&self, reduction: Reduction) -> Option<AnyFunc<'g>> {
        self.g.stage_named(&reduction.name()).ok()
    }

    fn loop_(&self, name: Loop) -> Option<tintype::Loop<'g>> {
        match name {
            Loop::Of(Definition { stage, index: 0 }, position) => {
                self.stages.get(&stage)?.loops().get(position).copied()
            }
            Loop::Of(definition, position) => self.update(definition)?.any_loops().get(position).copied(),
            Loop::OfMerge(partial, position) => self.merges.get(&partial)?.any_loops().get(position).copied(),
            Loop::OfReduction(reduction, position) => {
                self.stage_of(reduction)?.updates()[0].any_loops().get(position).copied()
            }
            Loop::Made(id) => self.loops.get(&id).copied(),
        }
    }

    fn directive(&mut self, s: &mut Schedule<'g>, Directive { method, args, made }: &mut Directive) -> Option<()> {
        let (mut loops, mut stages, mut numbers, mut source) = (Vec::new(), Vec::new(), Vec::new(), None);
        for arg in args.iter() {
            match arg {
                Arg::Loop(name) => loops.push(self.loop_(*name)?),
                Arg::Loops(names) => loops = names.iter().map(|&name| self.loop_(name)).collect::<Option<_>>()?,
                Arg::Stages(ids) => {
                    stages = ids.iter().map(|id| self.stages.get(id).copied()).collect::<Option<_>>()?
                }
                Arg::Number(number) => numbers.push(*number as u32),
                Arg::Sizes(sizes) => numbers.clone_from(sizes),
                Arg::Source(named) => source = Some(*named),
                _ => {}
            }
        }
        let stage = match args.first() {
            Some(&(Arg::Reduction(reduction) | Arg::UpdateOf(reduction))) => self.stage_of(reduction),
            _ => source.and_then(|source| self.stages.get(&source.stage()?).copied()),
        };
        let (mut new_loops, mut new_stages) = (Vec::new(), Vec::new());
        match (*method, &mut args[..]) {
            ("split", _) => new_loops = <[_; 2]>::from(s.split(loops[0], numbers[0])).into(),
            ("split_by", [_, Arg::Expr(size)]) => {
                new_loops = <[_; 2]>::from(s.split_by(loops[0], self.expr(size).typed::<Idx>())).into()
            }
            ("tile", _) => {
                let tile = s.tile([loops[0], loops[1]], [numbers[0], numbers[1]]);
                new_loops = [tile.outer, tile.inner].concat();
            }
            ("fuse", _) => new_loops.push(s.fuse(loops[0], loops[1])),
            ("skew", _) => new_loops = <[_; 2]>::from(s.skew(loops[0], loops[1], numbers[0])).into(),
            ("reorder", _) => _ = s.reorder(loops),
            ("vectorize", _) => _ = s.vectorize(loops[0], numbers[0]),
            ("unroll", _) => _ = s.unroll(loops[0], numbers[0]),
            ("parallel", _) => _ = s.parallel(loops[0]),
            ("gpu_blocks", _) => _ = s.gpu_blocks(loops),
            ("gpu_threads", _) => _ = s.gpu_threads(loops),
            ("gpu_lanes", _) => _ = s.gpu_lanes(loops[0]),
            ("gpu_single_thread", _) => _ = s.gpu_single_thread(stage?),
            ("tail", [_, Arg::Tail(tail)]) => _ = s.tail(loops[0], *tail),
            ("never_partition", _) => _ = s.never_partition(loops[0]),
            ("always_partition", _) => _ = s.always_partition(loops[0]),
            ("compute_root", _) => _ = s.compute_root(stage?),
            ("compute_at", _) => _ = s.compute_at(stage?, loops[0]),
            ("memoize", _) => _ = s.memoize(stage?),
            ("store_root", _) => _ = s.store_root(stage?),
            ("store_at", _) => _ = s.store_at(stage?, loops[0]),
            ("hoist_storage_root", _) => _ = s.hoist_storage_root(stage?),
            ("hoist_storage", _) => _ = s.hoist_storage(stage?, loops[0]),
            ("compute_with", _) => _ = s.compute_with(loops[0], loops[1]),
            ("bound", _) => _ = s.bound(loops[0], numbers[0] as i32, numbers[1] as i32),
            ("align_bounds", _) => _ = s.align_bounds(loops[0], numbers[0], numbers[1]),
            ("store_in", [_, Arg::Storage(storage)]) => _ = s.store_in(stage?, *storage),
            ("reorder_storage", _) => _ = s.reorder_storage(loops),
            ("align_storage", _) => _ = s.align_storage(loops[0], numbers[0]),
            ("fold_storage", _) => _ = s.fold_storage(loops[0], numbers[0]),
            ("stream_stores", _) => _ = s.stream_stores(stage?),
            ("layout", [_, Arg::Layout(layout)]) => {
                with_source!(self, source?, buffer => _ = s.layout(buffer, *layout))?
            }
            ("interleaved", _) => with_source!(self, source?, image => _ = s.interleaved(image, numbers[0]))?,
            ("prefetch", _) => with_source!(self, source?, read => _ = s.prefetch(read, loops[0], numbers[0]))?,
            ("in_", _) => new_stages.push(with_source!(self, source?, read => s.in_(read, stages))?),
            ("in_all", _) => new_stages.push(with_source!(self, source?, read => s.in_all(read))?),
            ("clone_in", _) => new_stages.push(s.clone_in(stage?, stages)),
            ("atomic", [Arg::Update(definition)]) => _ = s.atomic(self.update(*definition)?),
            ("atomic", _) => _ = s.atomic(stage?.updates()[0]),
            ("rfactor", _) => {
                let factored = if let [a, b] = loops[..] { s.rfactor([a, b]) } else { s.rfactor([loops[0]]) };
                self.merges.insert(made[0], factored.merge);
                new_stages.push(factored.stage);
            }
            ("factor_scan", _) => {
                let chunks = s.factor_scan(loops[0], numbers[0]);
                self.merges.insert(made[0], chunks.merge);
                new_stages = [chunks.within, chunks.totals, chunks.carries].map(|part| part.stage).into();
            }
            ("specialize", [Arg::Expr(condition), Arg::Schedule(inner)]) => {
                let mut buffers = condition.nodes().into_iter().filter_map(|node| node.op.source()?.stage());
                buffers.all(|id| self.stages.contains_key(&id)).then_some(())?;
                s.specialize(self.expr(condition).typed(), self.schedule(inner));
            }
            _ => panic!("there is no directive `{method}` with such arguments"),
        }
        self.loops.extend(made.iter().copied().zip(new_loops));
        self.stages.extend(made.iter().copied().zip(new_stages));
        Some(())
    }
}
