//! Cuts small buffers into variables, which a back end keeps in registers.
//!
//! A tile of sums is fast only if it stays in registers, but the nest gives every stage an array, and the back ends do
//! not analyse memory. This is scalar replacement of aggregates. After unrolling and vectorizing, a small array may
//! have only constant indices. If so, and no other thread or function can reach it, it is cut into pieces as wide as
//! the alignment of its stores allows. Each piece is a variable that is only loaded and stored whole, so a narrower
//! load takes a slice of one, and a wider load joins several. A masked store becomes a select.
//!
//! Needs unrolled and vectorized code. Leaves no `Memory::Register`: a buffer that cannot be cut goes on the stack.
//!
//! ```text
//! allocate sum[16]                               allocate a[8], b[8] as variables
//! for k: sum[0; 8] = ..; sum[8; 8] = ..          for k: a[0; 8] = ..; b[0; 8] = ..
//! out[x] = sum[9]                                out[x] = b[0; 8][1]
//! ```

use indexmap::IndexMap;

use super::loops::{Shortfalls, first_lanes_of};
use crate::ir::{
    Block, ExprId, Exprs, Map, Memory, Module, Op, Scalar, Set, Stmt, StoreMode, Type, VarId, replace_stmts,
};

/// As much as the largest register file holds. More is cut only on request.
pub const MAX_BYTES: i64 = 2048;

pub fn promote_to_registers(module: &mut Module) {
    let (exprs, body) = (&mut module.exprs, &mut module.functions[0].body);
    let mut survey = Survey { exprs, buffers: IndexMap::new(), region: 0, regions: 0, seen: Set::default() };
    survey.block(body);

    let (mut cut, mut shortfalls) = (Map::default(), Shortfalls::default());
    let Some(oldest) = survey.buffers.keys().copied().min() else { return };
    for (buffer, candidate) in survey.buffers {
        match candidate.piece_lanes() {
            Ok(lanes) => {
                shortfalls.met(&exprs[buffer]);
                cut.insert(buffer, Pieces::new(exprs, buffer, &candidate, lanes));
            }
            Err(obstacle) if candidate.is_requested => obstacle.report(exprs, buffer, &mut shortfalls),
            Err(_) => {}
        }
    }
    module.warnings.extend(shortfalls.warnings());

    let mut done = Map::default();
    let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| match args {
        &[buffer, index, ..] if let Some(pieces) = exprs.as_var(buffer).and_then(|buffer| cut.get(&buffer)) => {
            pieces.load(exprs, constant(exprs, index), exprs.ty(id).lanes)
        }
        _ => exprs.rebuild(id, args),
    };
    replace_stmts(body, &mut |mut stmt, out| {
        for id in stmt.exprs_mut() {
            *id = exprs.transform(*id, &mut done, |exprs, id| exprs.may_use(id, oldest), step);
        }
        match stmt {
            Stmt::Allocate { buffer, .. } if let Some(pieces) = cut.get(&buffer) => {
                out.extend(pieces.vars.values().map(|&piece| variable(exprs, piece, pieces.ty)));
            }
            Stmt::Allocate { buffer, element, count, memory: Memory::Register } => {
                out.push(Stmt::Allocate { buffer, element, count, memory: Memory::Stack });
            }
            Stmt::Store { buffer, index, mut value, mode } if let Some(pieces) = cut.get(&buffer) => {
                let index = constant(exprs, index);
                if let StoreMode::First(count) = mode {
                    let old = pieces.load(exprs, index, exprs.ty(value).lanes);
                    value = first_lanes_of(exprs, count, value, old);
                }
                pieces.store(exprs, index, value, out);
            }
            Stmt::Free { buffer } if cut.contains_key(&buffer) => {}
            _ => out.push(stmt),
        }
    });
}

fn constant(exprs: &Exprs, index: ExprId) -> i64 {
    exprs.as_idx(index).expect("the survey found only constant indices")
}

fn variable(exprs: &mut Exprs, buffer: VarId, ty: Type) -> Stmt {
    Stmt::Allocate { buffer, element: ty.scalar, count: exprs.idx(ty.lanes.into()), memory: Memory::Variable }
}

#[derive(Clone, Copy)]
enum Obstacle {
    Index,
    Layout,
    Shared,
}

impl Obstacle {
    fn report(self, exprs: &Exprs, buffer: VarId, shortfalls: &mut Shortfalls) {
        let (cause, remedy) = match self {
            Obstacle::Index => (
                "it is accessed at an index that is not a constant",
                "unroll or vectorize the whole of every loop that writes or reads it",
            ),
            Obstacle::Layout => (
                "it is read in vectors that do not line up with those it is written in",
                "vectorize its readers along the same dimension, or store it on the stack",
            ),
            Obstacle::Shared => (
                "other threads or other code must reach it",
                "compute it inside the parallel loop, or store it on the stack",
            ),
        };
        let cause = format!("`{}` is on the stack, not in registers: {cause}", exprs[buffer].name);
        shortfalls.missed(&exprs[buffer], cause, remedy);
    }
}

#[derive(Clone, Copy)]
struct Access {
    index: i64,
    lanes: u16,
    is_store: bool,
}

struct Candidate {
    element: Scalar,
    is_requested: bool,
    /// The body of a concurrent loop, or the entry's, in which it is allocated.
    region: usize,
    accesses: Result<Vec<Access>, Obstacle>,
}

impl Candidate {
    fn piece_lanes(&self) -> Result<u16, Obstacle> {
        let accesses = self.accesses.as_ref().map_err(|&obstacle| obstacle)?;
        let stores = accesses.iter().filter(|access| access.is_store);
        let alignment = stores.map(|store| (store.index | i64::from(store.lanes)).trailing_zeros()).min();
        let lanes = 1 << alignment.unwrap_or(0);
        // Memory puts a vector together, or takes it apart, more cheaply than registers do.
        let fits = |access: &Access| {
            access.index % i64::from(access.lanes.min(lanes)) == 0
                && (lanes > 1 || access.lanes == 1 || self.is_requested)
        };
        if accesses.iter().all(fits) { Ok(lanes) } else { Err(Obstacle::Layout) }
    }
}

/// Finds the buffers that might be cut, and how each is used.
struct Survey<'a> {
    exprs: &'a Exprs,
    buffers: IndexMap<VarId, Candidate>,
    region: usize,
    regions: usize,
    seen: Set<(ExprId, usize)>,
}

impl Survey<'_> {
    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            stmt.exprs().into_iter().for_each(|&root| self.expr(root));
            match *stmt {
                Stmt::Allocate { buffer, element, count, memory } => {
                    let is_requested = memory == Memory::Register;
                    let most = MAX_BYTES / i64::from(element.bytes());
                    let is_small = self.exprs.as_idx(count).is_some_and(|count| count <= most);
                    if is_requested || (is_small && matches!(memory, Memory::Any | Memory::Stack)) {
                        let candidate = Candidate { element, is_requested, region: self.region, accesses: Ok(vec![]) };
                        self.buffers.insert(buffer, candidate);
                    }
                }
                Stmt::Store {
                    buffer,
                    index,
                    value,
                    mode: StoreMode::Assign | StoreMode::Stream | StoreMode::First(_),
                } => {
                    self.note(buffer, self.access(index, value, true));
                }
                Stmt::Store { buffer, .. } => self.note(buffer, Err(Obstacle::Shared)),
                _ => {}
            }
            let outer = self.region;
            // Each thread of a GPU block has its own copy of what the block does not share.
            if matches!(stmt, Stmt::For(each) if each.kind.is_concurrent() && each.kind.thread_axis().is_none()) {
                self.regions += 1;
                self.region = self.regions;
            }
            stmt.blocks().into_iter().for_each(|inner| self.block(inner));
            self.region = outer;
        }
    }

    fn expr(&mut self, root: ExprId) {
        let exprs = self.exprs;
        if let Some(buffer) = exprs.as_var(root) {
            self.note(buffer, Err(Obstacle::Shared));
        }
        for id in exprs.postorder(&[root], |id| !self.seen.contains(&(id, self.region))) {
            self.seen.insert((id, self.region));
            for buffer in exprs[id].args.iter().filter_map(|&arg| exprs.as_var(arg)) {
                let access = match exprs.op(id) {
                    Op::Load | Op::LoadFirst => self.access(exprs[id].args[1], id, false),
                    Op::Gather | Op::LoadExtended(..) => Err(Obstacle::Layout),
                    _ => Err(Obstacle::Shared),
                };
                self.note(buffer, access);
            }
        }
    }

    fn access(&self, index: ExprId, value: ExprId, is_store: bool) -> Result<Access, Obstacle> {
        let index = self.exprs.as_idx(index).ok_or(Obstacle::Index)?;
        Ok(Access { index, lanes: self.exprs.ty(value).lanes, is_store })
    }

    fn note(&mut self, buffer: VarId, access: Result<Access, Obstacle>) {
        let Some(candidate) = self.buffers.get_mut(&buffer) else { return };
        let Ok(accesses) = &mut candidate.accesses else { return };
        match access {
            _ if candidate.region != self.region => candidate.accesses = Err(Obstacle::Shared),
            Ok(access) => accesses.push(access),
            Err(obstacle) => candidate.accesses = Err(obstacle),
        }
    }
}

/// The variables that stand for one buffer.
struct Pieces {
    ty: Type,
    /// By the index of the first element.
    vars: IndexMap<i64, VarId>,
}

impl Pieces {
    fn new(exprs: &mut Exprs, buffer: VarId, candidate: &Candidate, lanes: u16) -> Pieces {
        let mut vars = IndexMap::new();
        for access in candidate.accesses.iter().flatten() {
            let first = access.index - access.index.rem_euclid(lanes.into());
            for start in (first..access.index + i64::from(access.lanes)).step_by(lanes.into()) {
                vars.entry(start).or_insert_with(|| exprs.new_var_like(buffer));
            }
        }
        Pieces { ty: candidate.element.lanes(lanes), vars }
    }

    fn load(&self, exprs: &mut Exprs, index: i64, lanes: u16) -> ExprId {
        let ty = self.ty.with_lanes(lanes);
        if lanes <= self.ty.lanes {
            let (lane, zero) = (index.rem_euclid(self.ty.lanes.into()), exprs.idx(0));
            let piece = exprs.load(self.ty, self.vars[&(index - lane)], zero);
            return if ty == self.ty { piece } else { exprs.slice(piece, lane as u16, lanes) };
        }
        let (op, each) = if self.ty.is_vector() { (Op::Concat, lanes / 2) } else { (Op::Build, 1) };
        let starts = (0..lanes).step_by(each.into());
        let parts: Vec<ExprId> = starts.map(|start| self.load(exprs, index + i64::from(start), each)).collect();
        exprs.build(op, ty, &parts)
    }

    fn store(&self, exprs: &mut Exprs, index: i64, value: ExprId, out: &mut Block) {
        let (ty, zero) = (exprs.ty(value), exprs.idx(0));
        if ty.lanes == self.ty.lanes {
            return out.push(Stmt::store(self.vars[&index], zero, value));
        }
        // The value may read the pieces that it is about to replace.
        let whole = exprs.new_var("", Type::PTR);
        out.extend([variable(exprs, whole, ty), Stmt::store(whole, zero, value)]);
        let whole = exprs.load(ty, whole, zero);
        for start in (0..ty.lanes).step_by(self.ty.lanes.into()) {
            let part = exprs.slice(whole, start, self.ty.lanes);
            out.push(Stmt::store(self.vars[&(index + i64::from(start))], zero, part));
        }
    }
}
