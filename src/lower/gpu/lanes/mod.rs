//! Has the lanes of a `gpu_lanes` loop exchange values directly, whatever the width of the device's subgroups.
//!
//! Threads of one subgroup (a warp) can read each other's registers with a shuffle, which is far cheaper than an atomic
//! operation or a trip through shared memory. But the subgroup's width is known only on the device, and every thread
//! must take part in a shuffle, even one that has no point to compute. So the code tests `Op::SubgroupWidth` and keeps
//! a way that needs no shuffle, and each `Exchange` gets thread loops of its own over the whole block, which fusing the
//! threads leaves unguarded. `reduce` applies this to atomic updates, `scan` to running totals, and `share` to stages in
//! shared memory.
//!
//! Needs unrolled kernels in which each stage has thread loops of its own.

mod reduce;
mod scan;
mod share;

use super::{block_size, counters_of_lanes, for_each_kernel, from_words, thread_axis, to_words};
use crate::ir::{Block, ExprId, Exprs, Loop, LoopKind, Memory, Module, Op, Scalar, Stmt, Type, VarId, visit};
use crate::lower::loops::Shortfalls;

/// Without subgroups, only running totals need anything done.
pub fn exchange_between_lanes(module: &mut Module, has_subgroups: bool) {
    let mut shortfalls = Shortfalls::default();
    for_each_kernel(module, |exprs, body| {
        let mut sizes = block_size(body);
        sizes[0] = sizes[0].next_power_of_two();
        let mut lanes = Lanes { exprs, sizes, has_subgroups, shortfalls: &mut shortfalls };
        for var in counters_of_lanes(body).into_iter().filter(|_| has_subgroups) {
            let cause = format!("the lanes of `{}` exchange nothing", lanes.exprs[var].name);
            lanes.shortfalls.missed(&lanes.exprs[var], cause, "use `gpu_threads`, or see what `gpu_lanes` can do");
        }
        lanes.expand_scans(body);
        if has_subgroups && !counters_of_lanes(body).is_empty() {
            lanes.combine_updates(body);
            lanes.keep_stages_in_registers(body);
        }
    });
    module.warnings.extend(shortfalls.warnings());
}

/// The counter of each axis in a nest of thread loops that has one loop over lanes, and no two along an axis.
fn counters(nest: &Stmt) -> Option<[Option<VarId>; 3]> {
    let (mut counters, mut is_plain) = ([None; 3], true);
    visit(std::slice::from_ref(nest), &mut |stmt| {
        if let Some((axis, each)) = thread_axis(stmt) {
            is_plain &= counters[axis].replace(each.var).is_none() && each.kind != LoopKind::GpuThreads(0);
        }
    });
    (is_plain && counters[0].is_some()).then_some(counters)
}

/// Replaces each outermost thread loop by what `each` appends.
fn replace_nests(block: &mut Block, each: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        if thread_axis(&stmt).is_some() {
            each(stmt, block);
        } else {
            stmt.blocks_mut().into_iter().for_each(|inner| replace_nests(inner, each));
            block.push(stmt);
        }
    }
}

/// Whether `id` can be worked out outside `nest`, by any thread, from its place in the block.
fn depends_only_on_place(exprs: &Exprs, id: ExprId, nest: &Stmt) -> bool {
    let (used, mut is_inner) = (exprs.vars_in(&[id]), false);
    visit(std::slice::from_ref(nest), &mut |stmt| {
        is_inner |= thread_axis(stmt).is_none() && stmt.bound_var().is_some_and(|var| used.contains(&var));
    });
    !is_inner && !exprs.reads_memory(id)
}

struct Lanes<'a> {
    exprs: &'a mut Exprs,
    /// The block's size, with a power of two along axis 0.
    sizes: [u32; 3],
    has_subgroups: bool,
    shortfalls: &'a mut Shortfalls,
}

/// One value for each thread.
#[derive(Clone, Copy)]
struct Register {
    var: VarId,
    value: ExprId,
}

impl Register {
    fn new(exprs: &mut Exprs, name: &str, element: Scalar, out: &mut Block) -> Register {
        let (var, zero) = (exprs.new_var(name, Type::PTR), exprs.idx(0));
        out.push(Stmt::Allocate { buffer: var, element, count: exprs.idx(1), memory: Memory::Variable });
        Register { var, value: exprs.load(element, var, zero) }
    }

    fn set(self, exprs: &mut Exprs, value: ExprId) -> Stmt {
        Stmt::store(self.var, exprs.idx(0), value)
    }
}

impl Lanes<'_> {
    fn width(&mut self) -> ExprId {
        match self.has_subgroups {
            true => self.exprs.intern(Op::SubgroupWidth, Scalar::I32.into(), &[]),
            false => self.exprs.int(Scalar::I32, 1),
        }
    }

    /// Loops over all threads. `fill` makes their body from the lane's number, and from pairs that put their counters
    /// in place of `counters`.
    fn in_all_threads(
        &mut self,
        counters: [Option<VarId>; 3],
        fill: impl FnOnce(&mut Exprs, ExprId, &[(VarId, ExprId)]) -> Block,
    ) -> Stmt {
        let exprs = &mut *self.exprs;
        let (zero, ends) = (exprs.idx(0), self.sizes.map(|size| exprs.idx(size.into())));
        let vars = ends.map(|end| exprs.new_loop_var("thread", zero, end));
        let ids = vars.map(|var| exprs.var(var));
        let renamed: Vec<_> = counters.into_iter().zip(ids).filter_map(|(old, new)| Some((old?, new))).collect();
        let lane = exprs.cast(Scalar::I32, ids[0]);
        let nest = (0..3).fold(fill(exprs, lane, &renamed), |body, axis| {
            vec![Stmt::For(Loop::over_threads(exprs, vars[axis], axis, self.sizes[axis], body))]
        });
        nest.into_iter().next().expect("it is one loop")
    }
}

/// `value` in the lane whose number is this one's xor `mask`.
fn exchanged(exprs: &mut Exprs, value: ExprId, mask: ExprId, out: &mut Block) -> ExprId {
    let mut words = to_words(exprs, value).into_iter();
    from_words(exprs, exprs.scalar(value), |exprs| {
        let var = exprs.new_var("", Scalar::U32);
        out.push(Stmt::Exchange { var, value: words.next().expect("it has as many"), mask });
        exprs.var(var)
    })
}
