//! The steps of a repeated stage, whose storage has two halves that take turns.
//!
//! The halves are counted back from the last step, so that the result is always in the first. Once a step has changed
//! nothing, both hold the result, and the remaining steps can be left out. To learn that, each point that changes records
//! the step's number, which needs no reset between steps and so no copy to a GPU.
//!
//! ```text
//! f[half * (n % 2) + x] = start; runs = true; changed = 0
//! for t in 0..n: if runs
//!   for x: new = step(f[half * ((n - t) % 2) + ..]); if new != old: changed = t + 1; f[half * ((n - t - 1) % 2) + x] = new
//!   runs = changed == t + 1
//! ```

use super::{Builder, Layout};
use crate::ir::loops::Axis;
use crate::ir::{
    Block, DefinitionId, ExprId, Exprs, InputId, Memory, Scalar, Source, StageId, State, Stmt, VarId, push_guarded,
};
use crate::lower::plan::Site;

/// A repeated stage that is being built.
#[derive(Clone)]
pub struct Stepping {
    /// By value: how far the second half lies from the first.
    pub halves: Vec<ExprId>,
    /// Of the step that is open.
    pub number: Option<ExprId>,
    /// A `u32`: one more than the number of the last step that changed anything.
    changed: Option<VarId>,
}

impl Stepping {
    pub fn new(halves: Vec<ExprId>) -> Self {
        Stepping { halves, number: None, changed: None }
    }
}

impl Builder<'_> {
    /// Has the stage's definitions write the half that holds its values when `done` steps are over. `None` is the last.
    pub(super) fn turn_to(&mut self, id: StageId, done: Option<ExprId>) {
        for value in 0..self.stepping.get(&id).map_or(0, |stepping| stepping.halves.len()) {
            let layout = self.half(id, value as u8, done);
            self.layouts.insert(Source::Stage(id, value as u8), layout);
        }
    }

    fn half(&mut self, id: StageId, value: u8, done: Option<ExprId>) -> Layout {
        let offset = done.map(|done| {
            let count = self.exprs.max(self.definition(DefinitionId { stage: id, index: 1 }).spans[0].extent, 0);
            let left = self.exprs.sub(count, done);
            let parity = self.exprs.rem(left, 2);
            self.exprs.mul(parity, self.stepping[&id].halves[usize::from(value)])
        });
        Layout { offset, ..self.layouts[&Source::Stage(id, value)].clone() }
    }

    /// Whether a step of this definition starts in the loop at `depth`.
    pub(super) fn starts_step(&self, id: DefinitionId, depth: usize) -> bool {
        id.index == 1 && self.stepping.contains_key(&id.stage) && self.plan.nest(id).depth_that_fixes(0) == depth
    }

    pub(super) fn open_step(&mut self, id: StageId, number: ExprId) {
        for (index, input) in self.program.inputs.iter().enumerate() {
            if let Some(State { stage, value: Some(value) }) = input.state
                && stage == id
            {
                let layout = self.half(id, value, Some(number));
                self.layouts.insert(Source::Input(InputId::new(index)), layout);
            }
        }
        let (done, may_settle) = (self.exprs.add(number, 1), self.program.repeated(id).is_some_and(|it| it.may_settle));
        self.turn_to(id, Some(done));
        let changed =
            may_settle.then(|| self.exprs.new_var(format!("{}.changed", self.program.stage(id).name), Scalar::Ptr));
        self.stepping.entry(id).and_modify(|stepping| (stepping.number, stepping.changed) = (Some(number), changed));
    }

    /// Has `body` run only while steps change something, if the stage asks for that. What it needs first goes in `out`.
    pub(super) fn close_step(&mut self, site: Site, body: &mut Block, out: &mut Block) {
        let id = site.definition.stage;
        let Stepping { number: Some(number), changed: Some(changed), .. } = self.stepping[&id] else { return };
        let (plan, is_threads) = (self.plan, |axis: &Axis| axis.kind.thread_axis().is_some());
        let block = plan.sites_from(Some(site)).find(|&around| plan.axis(around).kind.is_gpu());
        let has_threads =
            |each: DefinitionId| plan.nest(each).loops().any(is_threads) && plan.encloses(block, plan.body_of(each));
        let is_in_kernel = block.is_some();
        if is_in_kernel
            && !plan.loops_from(Some(site)).any(is_threads)
            && plan.order.iter().flat_map(|&id| self.program.definitions_of(id)).any(has_threads)
        {
            let cause = format!(
                "the threads of a block would have to agree on when `{}` is stable",
                self.program.stage(id).name
            );
            self.refuse(self.plan.stage(id).placed_at, cause, "compute it outside the kernel, or in one thread");
        }
        let exprs = &mut *self.exprs;
        let (runs, first, one) = (exprs.new_var("runs", Scalar::Ptr), exprs.idx(0), exprs.idx(1));
        let memory = if is_in_kernel { Memory::Stack } else { Memory::Any };
        out.push(Stmt::Allocate { buffer: runs, element: Scalar::U32, count: one, memory: Memory::Register });
        out.push(Stmt::Allocate { buffer: changed, element: Scalar::U32, count: one, memory });
        out.extend(
            [(runs, 1), (changed, 0)].map(|(buffer, value)| Stmt::store(buffer, first, exprs.int(Scalar::U32, value))),
        );
        let (mark, last) = (mark_of(exprs, number), exprs.load(Scalar::U32, changed, first));
        let (has_changed, flag) = (exprs.eq(last, mark), exprs.load(Scalar::U32, runs, first));
        body.push(Stmt::store(runs, first, exprs.cast(Scalar::U32, has_changed)));
        *body = vec![Stmt::when(exprs.ne(flag, 0), std::mem::take(body))];
    }

    /// For a definition that is about to store `values` at `point`.
    pub(super) fn record_changes(&mut self, id: DefinitionId, point: &[ExprId], values: &[ExprId], out: &mut Block) {
        let Some(&Stepping { number: Some(number), changed: Some(changed), .. }) =
            self.stepping.get(&id.stage).filter(|_| id.index == 1)
        else {
            return;
        };
        let mut differs = self.exprs.bool(false);
        for (&new, value) in values.iter().zip(0..=u8::MAX) {
            let (before, exprs) = (self.half(id.stage, value, Some(number)), &mut *self.exprs);
            let index = before.index(exprs, point);
            let [old, new] =
                [exprs.load(exprs.ty(new), before.buffer, index), new].map(|each| match exprs.scalar(each) {
                    ty if ty.is_float() => exprs.bitcast(ty.unsigned(), each),
                    _ => each,
                });
            let is_new = exprs.ne(old, new);
            differs = exprs.or(differs, is_new);
        }
        let (first, exprs) = (self.exprs.idx(0), &mut *self.exprs);
        let (mark, last) = (mark_of(exprs, number), exprs.load(Scalar::U32, changed, first));
        // Threads that all stored the same mark would fight over its cache line.
        let is_first = exprs.ne(last, mark);
        let condition = exprs.and(is_first, differs);
        push_guarded(exprs, out, condition, vec![Stmt::store(changed, first, mark)]);
    }
}

fn mark_of(exprs: &mut Exprs, number: ExprId) -> ExprId {
    let done = exprs.add(number, 1);
    exprs.cast(Scalar::U32, done)
}
