//! Gives each lane of a vectorized loop its own copy of what the body binds. The result is still
//! scalar code, so a statement can go on to be widened or to run lane by lane.
//!
//! ```text
//! allocate t[1]; t[0] = in[x + l]        allocate t[8]; t[l] = in[x + l]
//! ```

use crate::ir::{Block, ExprId, Exprs, Map, Memory, Op, Set, Stmt, VarId, visit_mut};

pub struct Private {
    /// The number of the lane, from zero.
    lane: ExprId,
    lanes: i64,
    buffers: Set<VarId>,
    values: Map<VarId, ExprId>,
    /// Of the variables in those two.
    oldest: Option<VarId>,
    done: Map<ExprId, ExprId>,
}

impl Private {
    pub fn new(lane: ExprId, lanes: i64) -> Private {
        Private { lane, lanes, buffers: Set::default(), values: Map::default(), oldest: None, done: Map::default() }
    }

    pub fn owns(&self, buffer: VarId) -> bool {
        self.buffers.contains(&buffer)
    }

    /// Takes on a buffer, and returns its new count. The lanes of one element lie side by side.
    pub fn add_buffer(&mut self, exprs: &mut Exprs, buffer: VarId, count: ExprId) -> ExprId {
        self.note(buffer);
        self.buffers.insert(buffer);
        exprs.mul(count, self.lanes)
    }

    /// Takes on a variable whose value differs between lanes, and returns the statements that bind it.
    pub fn add_value(&mut self, exprs: &mut Exprs, var: VarId, value: ExprId) -> Option<[Stmt; 2]> {
        self.note(var);
        if !exprs.reads_memory(value) {
            self.values.insert(var, value);
            return None;
        }
        // Memory may have changed by the time that the variable is used.
        let (element, count) = (exprs.scalar(value), exprs.idx(self.lanes));
        let buffer = exprs.new_var(exprs[var].name.clone(), crate::ir::Type::PTR);
        self.values.insert(var, exprs.load(element, buffer, self.lane));
        let allocate = Stmt::Allocate { buffer, element, count, memory: Memory::Register };
        Some([allocate, Stmt::store(buffer, self.lane, value)])
    }

    fn note(&mut self, var: VarId) {
        self.oldest = Some(self.oldest.map_or(var, |oldest| oldest.min(var)));
    }

    /// Rewrites the statement's own expressions, without those of nested blocks.
    pub fn rewrite(&mut self, exprs: &mut Exprs, stmt: &mut Stmt) {
        let mut done = std::mem::take(&mut self.done);
        self.rewrite_with(exprs, stmt, &mut done);
        self.done = done;
    }

    /// Rewrites a block that runs lane by lane. What it binds itself stays as it is.
    pub fn rewrite_all(&self, exprs: &mut Exprs, block: &mut Block) {
        let mut done = Map::default();
        visit_mut(block, &mut |stmt| self.rewrite_with(exprs, stmt, &mut done));
    }

    fn rewrite_with(&self, exprs: &mut Exprs, stmt: &mut Stmt, done: &mut Map<ExprId, ExprId>) {
        let Some(oldest) = self.oldest else { return };
        let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| match (exprs.op(id), args) {
            (Op::Var(var), _) => self.values.get(&var).copied().unwrap_or(id),
            (Op::Load, &[buffer, index]) if exprs.as_var(buffer).is_some_and(|buffer| self.owns(buffer)) => {
                let index = self.index(exprs, index);
                exprs.rebuild(id, &[buffer, index])
            }
            _ => exprs.rebuild(id, args),
        };
        for id in stmt.exprs_mut() {
            *id = exprs.transform(*id, done, |exprs, id| exprs.may_use(id, oldest), step);
        }
        if let Stmt::Store { buffer, index, .. } = stmt
            && self.owns(*buffer)
        {
            *index = self.index(exprs, *index);
        }
    }

    fn index(&self, exprs: &mut Exprs, index: ExprId) -> ExprId {
        let start = exprs.mul(index, self.lanes);
        exprs.add(start, self.lane)
    }
}
