//! Decides where each expression is computed, which shares common parts and hoists invariant ones.
//!
//! Until now an expression is a node of a graph with no position, and the back ends do not optimise. This pass does
//! common subexpression elimination and loop-invariant code motion in one walk. It keeps a stack of the open blocks,
//! and puts each node in the outermost one that has its operands. A node that is used twice, or that leaves a loop, is
//! bound by a `Let`, and later uses find that binding while it is in scope.
//!
//! No load leaves an `If`, which may be what makes it safe. Arithmetic does only to leave a loop that cannot change
//! the condition, such as a tile's guard inside a sum. A load leaves a loop only if the loop does not write
//! its buffer, and then under a test that the loop runs at all; its value is reused only until the next write. A store
//! of any mode writes its buffer, and a call writes them all, since it may have their addresses. The report of a
//! failure writes none, but no load leaves a loop that may fail.
//!
//! Needs legal code. Leaves shallow trees.
//!
//! ```text
//! for x: out[x] = in[x] * in[x] * (k + 1)        let t1 = k + 1
//!                                                for x: let t2 = in[x]; out[x] = t2 * t2 * t1
//! ```

use super::for_each_unit;
use crate::ir::{
    Args, Block, ExprId, Exprs, Loop, Map, Module, Op, Runtime, Set, Stmt, VarId, contains, roots_in, visit,
};

/// Back ends recurse over what is left of a tree, and people read it.
const MAX_HEIGHT: u32 = 8;

/// A set of buffers, by bits that they may share. Every read includes the two bits below.
type Buffers = u64;
const WRITTEN_BY_CALLS: Buffers = 1;
const MAY_FAIL: Buffers = 2;

pub fn place_expressions(module: &mut Module) {
    for_each_unit(module, |exprs, blocks| {
        let roots: Vec<ExprId> = blocks.iter().flat_map(|block| roots_in(block)).collect();
        let (mut seen, mut shared) = (Set::default(), Set::default());
        for id in exprs.reachable(&roots).into_iter().flat_map(|id| exprs.args(id)).chain(roots) {
            if !seen.insert(id) {
                shared.insert(id);
            }
        }
        let mut bits: Map<VarId, Buffers> = Map::default();
        for block in blocks.iter() {
            visit(block, &mut |stmt| {
                if let Stmt::Store { buffer, .. } = stmt {
                    let next = 4 << (bits.len() % 62);
                    bits.entry(*buffer).or_insert(next);
                }
            });
        }
        let mut placer = Placer {
            exprs,
            shared,
            bits,
            frames: Vec::new(),
            homes: Map::default(),
            available: Map::default(),
            readers: Vec::new(),
        };
        for block in blocks {
            placer.homes.clear();
            **block = placer.nested(Kind::Branch, std::mem::take(block));
        }
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Branch,
    /// A branch whose condition is the same throughout the loop around it.
    SteadyBranch,
    /// Just before a loop, and reached only if the loop runs.
    Preheader {
        always_runs: bool,
    },
    Loop {
        writes: Buffers,
        has_loops: bool,
    },
}

/// A block that is being built.
struct Frame {
    kind: Kind,
    stmts: Block,
    bound: Vec<ExprId>,
    has_reads: bool,
}

/// An expression as it now reads, and what that depends on.
#[derive(Clone, Copy)]
struct Placed {
    value: ExprId,
    frame: usize,
    reads: Buffers,
    height: u32,
}

struct Placer<'a> {
    exprs: &'a mut Exprs,
    shared: Set<ExprId>,
    bits: Map<VarId, Buffers>,
    frames: Vec<Frame>,
    /// The frame that binds each variable; the first, for those that are not listed.
    homes: Map<VarId, usize>,
    available: Map<ExprId, Placed>,
    /// The available expressions that depend on memory.
    readers: Vec<(ExprId, Buffers)>,
}

impl Placer<'_> {
    fn enter(&mut self, kind: Kind) {
        self.frames.push(Frame { kind, stmts: Block::new(), bound: Vec::new(), has_reads: false });
    }

    fn leave(&mut self) -> Frame {
        let frame = self.frames.pop().expect("a frame was entered");
        frame.bound.iter().for_each(|id| _ = self.available.remove(id));
        if frame.has_reads {
            self.readers.retain(|(id, _)| self.available.contains_key(id));
        }
        frame
    }

    fn current(&mut self) -> &mut Block {
        &mut self.frames.last_mut().expect("a frame was entered").stmts
    }

    fn nested(&mut self, kind: Kind, block: Block) -> Block {
        self.enter(kind);
        block.into_iter().for_each(|stmt| self.stmt(stmt));
        self.leave().stmts
    }

    fn writes(&self, stmt: &Stmt) -> Buffers {
        match stmt {
            Stmt::Store { buffer, .. } => self.bits[buffer],
            Stmt::Call { callee: Runtime::Error, .. } => MAY_FAIL,
            Stmt::Call { .. } | Stmt::Barrier => WRITTEN_BY_CALLS,
            _ => stmt.blocks().into_iter().flatten().fold(0, |all, stmt| all | self.writes(stmt)),
        }
    }

    fn forget(&mut self, written: Buffers) {
        let written = written & !MAY_FAIL;
        if written == 0 {
            return;
        }
        for (id, _) in self.readers.extract_if(.., |(_, reads)| *reads & written != 0) {
            self.available.remove(&id);
        }
    }

    fn stmt(&mut self, mut stmt: Stmt) {
        stmt.exprs_mut().into_iter().for_each(|id| *id = self.expr(*id));
        let writes = if matches!(stmt, Stmt::If { .. }) { 0 } else { self.writes(&stmt) };
        self.forget(writes);
        if let Stmt::For(each) = stmt {
            return self.place_loop(each, writes);
        }
        let condition = if let Stmt::If { condition, .. } = stmt { Some(condition) } else { None };
        for block in stmt.blocks_mut() {
            let is_steady = condition.is_some_and(|condition| self.is_steady(condition, block));
            let kind = if is_steady { Kind::SteadyBranch } else { Kind::Branch };
            *block = self.nested(kind, std::mem::take(block));
        }
        self.homes.extend(stmt.bound_var().map(|var| (var, self.frames.len() - 1)));
        self.current().push(stmt);
    }

    /// Whether a placed condition has left the innermost loop, with only steady branches in between. Beside inner
    /// loops, hoisting pays only for a `block` that is the vector at the end of a row.
    fn is_steady(&self, condition: ExprId, block: &Block) -> bool {
        let around = self.frames.iter().rposition(|frame| frame.kind != Kind::SteadyBranch).expect("the first is not");
        let home = self.exprs.as_var(condition).map(|var| self.homes.get(&var).copied().unwrap_or(0));
        matches!(self.frames[around].kind, Kind::Loop { has_loops, .. } if !has_loops || self.is_one_vector(block))
            && home.is_some_and(|home| home < around)
    }

    /// Whether its likelier path stores vectors, and has no loop.
    fn is_one_vector(&self, block: &Block) -> bool {
        match &block[..] {
            [Stmt::If { then, .. }] => self.is_one_vector(then),
            [.., Stmt::Store { value, .. }] => {
                self.exprs.ty(*value).is_vector() && block.iter().all(|stmt| stmt.blocks().is_empty())
            }
            _ => false,
        }
    }

    fn place_loop(&mut self, mut each: Loop, writes: Buffers) {
        let always_runs = self.exprs.range(each.begin).ints().1 < self.exprs.range(each.end).ints().0;
        self.enter(Kind::Preheader { always_runs });
        self.homes.insert(each.var, self.frames.len());
        let has_loops = contains(&each.body, &|stmt| matches!(stmt, Stmt::For(_)));
        each.body = self.nested(Kind::Loop { writes, has_loops }, each.body);
        let Frame { mut stmts, has_reads, .. } = self.leave();
        let runs = self.exprs.intern(Op::Lt, crate::ir::Type::BOOL, &[each.begin, each.end]);
        stmts.push(Stmt::For(each));
        if has_reads && !always_runs {
            self.current().push(Stmt::when(runs, stmts))
        } else {
            self.current().extend(stmts)
        }
    }

    /// The outermost frame, from `floor` in, where a node can be computed. `own_reads` are those of the
    /// node itself: its operands have already gone as far as theirs allow.
    fn frame_for(&self, floor: usize, own_reads: Buffers) -> usize {
        let current = self.frames.len() - 1;
        let can_leave = |frame: usize| match self.frames[frame].kind {
            Kind::Branch => false,
            Kind::SteadyBranch => {
                own_reads == 0 && self.frames[floor + 1..frame].iter().any(|outer| outer.kind != Kind::SteadyBranch)
            }
            Kind::Preheader { always_runs } => always_runs || own_reads == 0,
            Kind::Loop { writes, .. } => writes & own_reads == 0,
        };
        (floor + 1..=current).rev().find(|&frame| !can_leave(frame)).unwrap_or(floor)
    }

    fn expr(&mut self, root: ExprId) -> ExprId {
        let current = self.frames.len() - 1;
        let order = self.exprs.postorder(&[root], |id| !self.available.contains_key(&id));
        // Where each node goes, and whether a user lies further in.
        let mut plans: Map<ExprId, (usize, Buffers, bool)> =
            Map::with_capacity_and_hasher(order.len(), Default::default());
        for &id in &order {
            let node = &self.exprs[id];
            let operands = || {
                node.args.iter().map(|arg| {
                    self.available
                        .get(arg)
                        .map_or_else(|| (plans[arg].0, plans[arg].1), |placed| (placed.frame, placed.reads))
                })
            };
            let (floor, reads) = operands().fold((0, 0), |all, each| (all.0.max(each.0), all.1 | each.1));
            let buffer = node.args.first().and_then(|&arg| self.exprs.as_var(arg));
            let own_reads = match node.op.reads_memory() {
                true => WRITTEN_BY_CALLS | MAY_FAIL | buffer.and_then(|buffer| self.bits.get(&buffer)).unwrap_or(&0),
                false => 0,
            };
            let frame = match node.op {
                Op::Var(var) => self.homes.get(&var).copied().unwrap_or(0),
                _ if is_free(self.exprs, id) => 0,
                _ => self.frame_for(floor, own_reads),
            };
            for arg in &node.args {
                plans.entry(*arg).and_modify(|plan| plan.2 |= plan.0 < frame);
            }
            plans.insert(id, (frame, reads | own_reads, id == root && frame < current));
        }

        let mut trees: Map<ExprId, Placed> = Map::with_capacity_and_hasher(order.len(), Default::default());
        for id in order {
            let (frame, reads, is_hoisted) = plans[&id];
            let operands: smallvec::SmallVec<[Placed; 4]> =
                self.exprs[id].args.iter().map(|arg| *trees.get(arg).unwrap_or_else(|| &self.available[arg])).collect();
            let args: Args = operands.iter().map(|operand| operand.value).collect();
            let height = operands.iter().map(|operand| operand.height + 1).max().unwrap_or(0);
            let mut placed = Placed { value: self.exprs.with_args(id, &args), frame, reads, height };
            let will_branch = self.exprs.op(id) == Op::RareSelect;
            if !is_free(self.exprs, id)
                && (is_hoisted || will_branch || height >= MAX_HEIGHT || self.shared.contains(&id))
            {
                placed = self.bind(id, placed);
            }
            trees.insert(id, placed);
        }
        trees.get(&root).unwrap_or_else(|| &self.available[&root]).value
    }

    fn bind(&mut self, id: ExprId, tree: Placed) -> Placed {
        let var = self.exprs.new_var_in("", self.exprs.ty(id), self.exprs.range(id));
        let placed = Placed { value: self.exprs.var(var), height: 0, ..tree };
        let frame = &mut self.frames[tree.frame];
        frame.stmts.push(Stmt::Let { var, value: tree.value });
        frame.bound.push(id);
        if tree.reads != 0 {
            frame.has_reads = true;
            self.readers.push((id, tree.reads));
        }
        self.homes.insert(var, tree.frame);
        self.available.insert(id, placed);
        placed
    }
}

/// Whether there is nothing to gain from naming a node: a leaf, or a broadcast constant.
fn is_free(exprs: &Exprs, id: ExprId) -> bool {
    let node = &exprs[id];
    node.args.is_empty() || (node.op == Op::Broadcast && exprs.as_constant(id).is_some())
}
