//! Gives vectorized loops in kernels wide loads and stores. Their arithmetic stays scalar.
//!
//! Needs each stage's own thread loops, with vectorized and unrolled loops still whole. A thread that has one gets a
//! second, unrolled body, which runs if its points are all in the interior and its buffers are dense and aligned.
//! A third, with clamps but no guards, serves whole threads at the edges of what they read.
//!
//! ```text
//! vectorized l in 0..4                    if x + 3 < n && in.stride == 1 && (misalignment(in) + x) & 3 == 0 && ..
//!   if x + l < n                            out[x; 4] = build(lane<0>(in[x; 4]) * 2, ..)
//!     out[x + l] = in[x + l] * 2          else: vectorized l in 0..4: ..
//! ```

use std::collections::BTreeMap;
use std::slice;

use indexmap::{IndexMap, IndexSet};

use super::interior::{Edges, assume_aligned_origins, interior};
use super::owned::counters_of_owned_points;
use super::{accesses, spelled_out, thread_axis};
use crate::ir::{
    Block, ExprId, Exprs, Field, Loop, LoopKind, MAX_ACCESS_BYTES, Map, Memory, Module, Op, Rewriter, Scalar, Set,
    Stmt, StoreMode, Type, VarId, contains, replace_stmts, visit,
};
use crate::lower::loops::{Shortfalls, unroll_block};

pub fn widen_accesses(module: &mut Module) {
    let mut facts = Facts::default();
    facts.block(&mut module.exprs, &mut module.functions[0].body, false);
    module.warnings.extend(facts.shortfalls.warnings());
}

/// What the statements so far say of their variables.
#[derive(Default)]
struct Facts {
    values: Map<VarId, ExprId>,
    /// The strides of dimension 0 in the caller's buffers.
    row_strides: Set<VarId>,
    origins: Set<VarId>,
    /// The buffers that are not private to a thread.
    global: Set<VarId>,
    shared: Set<VarId>,
    /// What kernels bind, and of that the counters of their loops.
    moving: Set<VarId>,
    counters: Set<VarId>,
    shortfalls: Shortfalls,
}

fn is_wide(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::For(Loop { kind: LoopKind::Vector | LoopKind::Unrolled, .. }))
}

/// With a guard around each copy, unrolled code is no faster, and can take a driver minutes to compile.
fn roll_loops(body: &mut Block, except: &[VarId]) {
    crate::ir::visit_mut(body, &mut |stmt| {
        if let Stmt::For(Loop { var, kind: kind @ (LoopKind::Vector | LoopKind::Unrolled), .. }) = stmt
            && !except.contains(var)
        {
            *kind = LoopKind::Serial;
        }
    });
}

impl Facts {
    fn block(&mut self, exprs: &mut Exprs, block: &mut Block, in_kernel: bool) {
        for stmt in block {
            let in_kernel = in_kernel || matches!(stmt, Stmt::For(each) if each.kind.is_gpu());
            self.note(exprs, stmt, in_kernel);
            let is_innermost = |(_, each): (usize, &Loop)| !contains(&each.body, &|stmt| thread_axis(stmt).is_some());
            let is_thread = thread_axis(stmt).is_some_and(is_innermost);
            let keeps_in_step = matches!(stmt, Stmt::For(each) if each.kind == LoopKind::GpuLanes);
            for inner in stmt.blocks_mut() {
                self.block(exprs, inner, in_kernel);
                if is_thread && contains(inner, &is_wide) {
                    self.add_fast_version(exprs, inner, keeps_in_step);
                }
            }
        }
    }

    fn note(&mut self, exprs: &Exprs, stmt: &Stmt, in_kernel: bool) {
        self.moving.extend(stmt.bound_var().filter(|_| in_kernel));
        self.global.extend(stmt.bound_var().filter(|&var| !in_kernel && exprs[var].ty == Type::PTR));
        match *stmt {
            Stmt::Let { var, value } if exprs.op(value) == Op::Field(Field::Stride(0)) => {
                self.row_strides.insert(var);
            }
            Stmt::Let { var, value } if matches!(exprs.op(value), Op::Field(Field::Min(_))) => {
                self.origins.insert(var);
            }
            Stmt::Let { var, value } if !exprs.reads_memory(value) => _ = self.values.insert(var, value),
            Stmt::Allocate { buffer, memory: Memory::Shared, .. } => _ = self.shared.insert(buffer),
            Stmt::For(Loop { var, kind, ref body, .. }) if in_kernel => {
                self.counters.insert(var);
                let is_far = |(&buffer, access): (&VarId, &super::Access)| self.lanes(buffer, access.element) > 1;
                if kind == LoopKind::Vector && accesses(exprs, body).iter().any(is_far) {
                    let cause = format!("the vectorized loop `{}` loads and stores only scalars", exprs[var].name);
                    let remedy =
                        "vectorize dimension 0 by 2 or 4, inside the threads, and `align_storage` shared stages";
                    self.shortfalls.missed(&exprs[var], cause, remedy);
                }
            }
            _ => {}
        }
    }

    fn is_private(&self, buffer: VarId) -> bool {
        !self.global.contains(&buffer) && !self.shared.contains(&buffer)
    }

    /// How many elements one access of this buffer can take.
    fn lanes(&self, buffer: VarId, element: Scalar) -> i64 {
        if self.is_private(buffer) || matches!(element, Scalar::Bool | Scalar::Idx) {
            return 1;
        }
        (MAX_ACCESS_BYTES / element.bytes()).min(4).into()
    }

    fn add_fast_version(&mut self, exprs: &mut Exprs, body: &mut Block, keeps_in_step: bool) {
        let (general, is_interior) = interior(exprs, body, &self.moving, Edges::Read);
        let (mut tests, mut strides) = (IndexSet::from([is_interior]), Map::default());
        for stride in self.strides_along_lanes(exprs, &general) {
            tests.insert(exprs.eq(stride, 1));
            strides.insert(stride, exprs.idx(1));
        }
        let mut fast = Block::new();
        Rewriter::new(exprs, VarId::new(0), strides).copy(&general, &mut fast);
        replace_stmts(&mut fast, &mut |mut stmt, out| match &mut stmt {
            Stmt::For(each) if each.kind == LoopKind::Vector => self.with_stores_last(exprs, each, out),
            _ => out.push(stmt),
        });
        unroll_block(exprs, &mut fast, true);

        assume_aligned_origins(exprs, &mut fast, &self.origins, &mut tests);
        let mut inner = Set::default();
        visit(&fast, &mut |stmt| {
            inner.extend(stmt.bound_var());
            self.note(exprs, stmt, true);
        });
        let mut widener = Widener { facts: self, exprs, inner, tests, has_widened: false };
        if contains(body, &|stmt| matches!(stmt, Stmt::For(each) if each.kind == LoopKind::Vector)) {
            widener.block(&mut fast);
        }
        let Widener { tests, has_widened, .. } = widener;
        let assumes_more = tests.len() > 1;
        if !has_widened && exprs.as_bool(is_interior).is_some() {
            return;
        }
        visit(body, &mut |stmt| {
            if let (true, Stmt::For(Loop { var, kind: LoopKind::Vector, .. })) = (has_widened, stmt) {
                let var = *var;
                self.shortfalls.met(&exprs[var]);
            }
        });
        // The host can then make one test of those that come first.
        let mut tests: Vec<ExprId> = tests.into_iter().flat_map(|test| exprs.conjuncts(test)).collect();
        let stays =
            |id: &ExprId| exprs.as_var(*id).is_some_and(|var| self.moving.contains(&var) || exprs[var].ty == Type::PTR);
        tests.sort_by_cached_key(|&test| exprs.reachable(&[test]).iter().any(stays));
        // Under a guard each, loads would wait for each other, and a kernel lasts as long as its slowest thread.
        let (whole, is_whole) = interior(exprs, body, &self.moving, Edges::Computed);
        if exprs.as_bool(is_whole).is_none() {
            let mut rest = std::mem::take(body);
            if !keeps_in_step {
                let outer = accesses(exprs, &rest);
                let is_owned = |buffer| outer.contains_key(&buffer) && self.is_private(buffer);
                let written_out = counters_of_owned_points(exprs, &rest, is_owned);
                roll_loops(&mut rest, &written_out);
            }
            let is_needed = has_widened || is_whole != is_interior || assumes_more;
            *body = if is_needed { vec![Stmt::If { condition: is_whole, then: whole, otherwise: rest }] } else { rest };
        }
        let choice = [Stmt::If { condition: exprs.all(tests), then: fast, otherwise: std::mem::take(body) }];
        Rewriter::new(exprs, VarId::new(0), Map::default()).copy(&choice, body);
    }

    /// The strides that are 1 in a planar buffer, and that some vectorized or unrolled loop steps by.
    fn strides_along_lanes(&self, exprs: &Exprs, body: &[Stmt]) -> IndexSet<ExprId> {
        let mut strides = IndexSet::new();
        visit(body, &mut |stmt| {
            let Stmt::For(Loop { var, kind: LoopKind::Vector | LoopKind::Unrolled, ref body, .. }) = *stmt else {
                return;
            };
            for id in exprs.reachable(&crate::ir::roots_in(body)) {
                if exprs.op(id) == Op::Mul && exprs.ty(id) == Type::IDX && exprs.uses(id, var) {
                    let is_stride =
                        |&arg: &ExprId| exprs.as_var(arg).is_some_and(|var| self.row_strides.contains(&var));
                    strides.extend(exprs.args(id).into_iter().filter(is_stride));
                }
            }
        });
        strides
    }

    /// Appends a vectorized loop whose last stores to each buffer wait for loops of their own, so that the lanes'
    /// stores end up side by side. Lanes are independent, so none misses what another stores.
    fn with_stores_last(&self, exprs: &mut Exprs, lanes: &mut Loop, out: &mut Block) {
        unroll_block(exprs, &mut lanes.body, true);
        let mut inner = Set::default();
        visit(&lanes.body, &mut |stmt| inner.extend(stmt.bound_var()));
        let (lane, mut needed, mut late) = (exprs.var(lanes.var), Set::default(), Vec::new());
        for stmt in lanes.body.iter_mut().rev() {
            if let Stmt::Store { buffer, index, value, mode: StoreMode::Assign } = *stmt
                && self.lanes(buffer, exprs.scalar(value)) > 1
                && !needed.contains(&buffer)
                && !exprs.reads_memory(index)
                && !exprs.vars_in(&[index]).iter().any(|var| inner.contains(var))
            {
                let (held, element) = (exprs.new_var("", Type::PTR), exprs.scalar(value));
                out.push(Stmt::Allocate { buffer: held, element, count: lanes.end, memory: Memory::Register });
                *stmt = Stmt::store(held, lane, value);
                late.push(Stmt::store(buffer, index, exprs.load(element, held, lane)));
            }
            needed.extend(accesses(exprs, slice::from_ref(stmt)).into_keys());
        }
        out.push(Stmt::For(lanes.clone()));
        out.extend(late.into_iter().rev().map(|store| Stmt::For(Loop { body: vec![store], ..*lanes })));
    }
}

/// Merges accesses of neighbouring elements, in unrolled code.
struct Widener<'a> {
    facts: &'a Facts,
    exprs: &'a mut Exprs,
    /// What the thread's body binds, so that no test before it can use it.
    inner: Set<VarId>,
    tests: IndexSet<ExprId>,
    has_widened: bool,
}

/// Accesses of one buffer whose indices differ by constants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    buffer: VarId,
    element: Scalar,
    base: ExprId,
}

impl Widener<'_> {
    fn block(&mut self, block: &mut Block) {
        block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| self.block(inner));
        self.merge_loads(block);
        let mut rest = &std::mem::take(block)[..];
        while let Some(first) = rest.first() {
            let (merged, count) = self.merged_stores(rest).unwrap_or_else(|| (first.clone(), 1));
            block.push(merged);
            rest = &rest[count..];
        }
    }

    fn locate(&mut self, buffer: VarId, element: Scalar, index: ExprId) -> (Row, i64) {
        let offset = self.exprs.linear(index).constant;
        (Row { buffer, element, base: self.exprs.sub(index, offset) }, offset)
    }

    /// A block's own statements all run, so every element that one of them reads exists.
    fn merge_loads(&mut self, block: &mut Block) {
        let roots: Vec<ExprId> = block.iter().flat_map(|stmt| stmt.exprs()).copied().collect();
        let mut rows: IndexMap<Row, BTreeMap<i64, ExprId>> = IndexMap::new();
        for load in self.exprs.reads_in(&roots) {
            let &[buffer, index] = &self.exprs.args(load)[..] else { continue };
            let buffer = self.exprs.as_var(buffer).expect("a kernel names its buffers directly");
            let (row, offset) = self.locate(buffer, self.exprs.scalar(load), index);
            rows.entry(row).or_default().insert(offset, load);
        }
        let mut replaced = Map::default();
        for (row, loads) in rows {
            let mut next = i64::MIN;
            for &start in loads.keys() {
                let run = (start..).take(4).take_while(|offset| loads.contains_key(offset)).count();
                let Some(lanes) = (start >= next).then(|| self.widest(row, start, run)).flatten() else { continue };
                let index = self.exprs.add(row.base, start);
                let vector = self.exprs.load(row.element.lanes(lanes), row.buffer, index);
                replaced.extend((0..lanes).map(|l| (loads[&(start + i64::from(l))], self.exprs.extract(vector, l))));
                next = start + i64::from(lanes);
            }
        }
        for id in block.iter_mut().flat_map(Stmt::exprs_mut) {
            *id = self.exprs.transform(*id, &mut replaced, Exprs::reads_memory, Exprs::rebuild);
        }
    }

    /// One store in place of the first few statements, and how many those are.
    fn merged_stores(&mut self, stmts: &[Stmt]) -> Option<(Stmt, usize)> {
        let (mut first, mut values) = (None, Vec::new());
        for stmt in stmts.iter().take(4) {
            let Stmt::Store { buffer, index, value, mode: StoreMode::Assign } = *stmt else { break };
            let (row, offset) = self.locate(buffer, self.exprs.scalar(value), index);
            let start = (row, offset - values.len() as i64);
            if *first.get_or_insert(start) != start || self.exprs.uses(value, buffer) {
                break;
            }
            values.push(value);
        }
        let (row, start) = first?;
        let lanes = self.widest(row, start, values.len())?;
        let vector = self.exprs.build(Op::Build, row.element.lanes(lanes), &values[..lanes.into()]);
        Some((Stmt::store(row.buffer, self.exprs.add(row.base, start), vector), lanes.into()))
    }

    /// The most lanes, out of `available`, that can be aligned at `start`. Adds the tests that this takes.
    fn widest(&mut self, row: Row, start: i64, available: usize) -> Option<u16> {
        let most = self.facts.lanes(row.buffer, row.element).min(available as i64);
        let mut widths = [4, 2].into_iter().filter(|&lanes| lanes <= most);
        let (lanes, tests) = widths.find_map(|lanes| Some((lanes, self.alignment_tests(row, start, lanes)?)))?;
        self.tests.extend(tests);
        self.has_widened = true;
        Some(lanes as u16)
    }

    /// `None` unless the element would be aligned in every thread, were all origins and strides multiples of `lanes`.
    fn alignment_tests(&mut self, row: Row, start: i64, lanes: i64) -> Option<Vec<ExprId>> {
        let mut index = spelled_out(self.exprs, &self.facts.values, row.base);
        index.take_terms(|_, factor| factor % lanes == 0);
        let (facts, exprs) = (self.facts, &mut *self.exprs);
        let is_fixed = |exprs: &Exprs, id| !exprs.vars_in(&[id]).iter().any(|var| facts.moving.contains(var));
        let mut multiples = Vec::new();
        for (atom, _) in index.take_terms(|atom, _| exprs.op(atom) == Op::Mul).terms {
            multiples.push(exprs.args(atom).into_iter().rfind(|&factor| is_fixed(exprs, factor))?);
        }
        let is_aligned = (std::mem::take(&mut index.constant) + start) % lanes == 0;
        let origin = exprs.sum(&index);
        let varies = |var: &VarId| self.inner.contains(var) || facts.counters.contains(var);
        if !is_aligned || exprs.reads_memory(origin) || exprs.vars_in(&[origin]).iter().any(varies) {
            return None;
        }
        let mut origin = exprs.cast(Scalar::I32, origin);
        if facts.global.contains(&row.buffer) {
            let buffer = exprs.var(row.buffer);
            let misalignment = exprs.build(Op::Misalignment, Scalar::I32.into(), &[buffer]);
            origin = exprs.add(origin, misalignment);
        }
        let is_multiple = |value| {
            let value = exprs.cast(Scalar::I32, value);
            let remainder = exprs.and(value, lanes - 1);
            exprs.eq(remainder, 0)
        };
        Some(multiples.into_iter().chain([origin]).map(is_multiple).collect())
    }
}
