//! A stage that each thread computes for itself.

use smallvec::smallvec;

use super::facts::Move;
use super::{Blocks, Level, Member, Part, Run};
use crate::auto::Storing;
use crate::auto::group::{Newcomer, Step};
use crate::auto::model::Model;
use crate::auto::region::{self, Region};

/// The points that a thread may compute of one stage.
const MAX_THREAD_POINTS: f64 = 160.0;

impl Blocks {
    /// With the new stage computed by each thread that needs it.
    pub(super) fn in_threads(
        &self,
        model: &Model,
        members: &[&Member],
        stage: &mut Newcomer,
        block: &Region,
        step: Option<&Step>,
    ) -> Option<Blocks> {
        let (new, mut runs) = (&members[self.parts.len()..], Vec::<Run>::new());
        let moves = new[0].facts.moves.as_ref()?;
        for reader in &mut stage.readers {
            for theirs in &self.parts[reader.member].runs {
                let [code, warp] = [&theirs.code, &theirs.warp].map(|loops| reader.footprint.over(loops));
                let position = runs
                    .iter()
                    .position(|run| (run.owner, run.search) == (theirs.owner, theirs.search))
                    .unwrap_or_else(|| {
                        runs.push(Run {
                            code: code.clone(),
                            warp: warp.clone(),
                            pitch: smallvec![1 << 30; code.len()],
                            ..*theirs
                        });
                        runs.len() - 1
                    });
                let run = &mut runs[position];
                (run.code, run.warp) = (region::hull(code, run.code.clone()), region::hull(warp, run.warp.clone()));
                for &Move { at, dimension, divisor, .. } in moves.iter().filter(|each| each.reader == reader.member) {
                    (theirs.pitch[at] % divisor == 0).then_some(())?;
                    run.pitch[dimension] = run.pitch[dimension].min(theirs.pitch[at] / divisor);
                }
            }
        }
        runs.iter().all(|run| region::points(&run.code) <= MAX_THREAD_POINTS).then_some(())?;
        // Where each thread's window starts by a float, its loop is cut at the edges thread by thread, and patches only slow it.
        let is_resampling = new.iter().any(|member| {
            member.facts.reaches.iter().any(|reach| reach.is_irregular_in(|at| member.work.is_rolled(at)))
        });
        let points =
            |run: &Run| new[0].work.shape.axes().into_iter().flatten().map(|at| run.code[at].extent()).product::<i64>();
        (!is_resampling || runs.iter().all(|run| points(run) == 1)).then_some(())?;
        if new[0].needs_storage(model) || model.wraps_sum(stage.stage) {
            let is_plain = model.storing == Storing::WhereQuicker || new[0].facts.is_at_roots_point;
            let is_simple = matches!(runs[..], [Run { search: None, .. }]) && stage.may_store && is_plain;
            (is_simple && self.has_constant_size(model, members, Level::Thread)).then_some(())?;
        }

        let mut blocks = self.clone();
        for member in new {
            let (index, loops) = (blocks.parts.len(), |region: &Region| model.loops_over(member.definition, region));
            let own = |run: &Run| {
                let ((code, steps), (warp, _)) = (member.unrolled(loops(&run.code)), member.unrolled(loops(&run.warp)));
                let pitch =
                    std::iter::repeat_n(1, code.len() - run.pitch.len()).chain(run.pitch.iter().copied()).collect();
                Run {
                    code,
                    warp,
                    pitch,
                    times: run.times * steps,
                    search: run.search.or((steps > 1.0).then_some(index)),
                    ..*run
                }
            };
            let is_search = member.definition.index == 1
                && new.len() == 2
                && member.facts.is_at_roots_point
                && model.searches.contains(&stage.stage)
                && !self.sizes.has_whole_rows;
            let own_step = is_search.then(|| member.unrolled(loops(block))).map(|(loops, count)| Step {
                search: index,
                count,
                loops,
            });
            let step = own_step.or_else(|| step.map(|step| Step { loops: loops(&step.loops), ..*step }));
            blocks.push(
                member,
                Part { level: Level::Thread, block: loops(block), step, runs: runs.iter().map(own).collect() },
            );
        }
        Some(blocks)
    }
}
