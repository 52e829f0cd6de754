//! Copies of blocks with some expressions replaced, simplified as they are made.

use super::{Block, ExprId, Exprs, Loop, LoopKind, Map, Range, Stmt, StoreMode, Type, VarId};

/// Copies one block. What the block binds gets fresh variables, so that the copy can stand beside it.
pub struct Rewriter<'a> {
    exprs: &'a mut Exprs,
    replaced: Map<ExprId, ExprId>,
    /// No expression changes unless it uses this variable or a later one.
    oldest: VarId,
}

impl<'a> Rewriter<'a> {
    /// Each key of `replaced` must use `oldest` or a later variable.
    pub fn new(exprs: &'a mut Exprs, oldest: VarId, replaced: Map<ExprId, ExprId>) -> Self {
        Rewriter { exprs, replaced, oldest }
    }

    pub fn substituting(exprs: &'a mut Exprs, var: VarId, value: ExprId) -> Self {
        let replaced = Map::from_iter([(exprs.var(var), value)]);
        Self::new(exprs, var, replaced)
    }

    pub fn copy(mut self, block: &[Stmt], out: &mut Block) {
        self.block(block, out);
    }

    fn block(&mut self, block: &[Stmt], out: &mut Block) {
        block.iter().for_each(|stmt| self.stmt(stmt, out));
    }

    fn nested(&mut self, block: &[Stmt]) -> Block {
        let mut out = Block::new();
        self.block(block, &mut out);
        out
    }

    fn expr(&mut self, id: ExprId) -> ExprId {
        let oldest = self.oldest;
        self.exprs.transform(id, &mut self.replaced, |exprs, id| exprs.may_use(id, oldest), Exprs::rebuild)
    }

    fn replace(&mut self, var: VarId, value: ExprId) {
        self.oldest = self.oldest.min(var);
        self.replaced.insert(self.exprs.var(var), value);
    }

    fn rename(&mut self, var: &mut VarId) {
        let fresh = self.exprs.new_var_like(*var);
        let value = self.exprs.var(fresh);
        self.replace(*var, value);
        *var = fresh;
    }

    fn stmt(&mut self, stmt: &Stmt, out: &mut Block) {
        match stmt {
            Stmt::For(Loop { var, begin, end, kind, partitioning, threads, body }) => {
                let (begin, end) = (self.expr(*begin), self.expr(*end));
                let extent = self.exprs.sub(end, begin);
                match self.exprs.as_idx(extent) {
                    Some(..=0) if !kind.is_gpu() => {}
                    Some(1) if !kind.is_gpu() => {
                        self.replace(*var, begin);
                        self.block(body, out);
                    }
                    _ => {
                        let fresh = self.exprs.new_loop_var(self.exprs[*var].name.clone(), begin, end);
                        self.exprs.set_location(fresh, self.exprs[*var].location);
                        let value = self.exprs.var(fresh);
                        self.replace(*var, value);
                        let body = self.nested(body);
                        // A copy for fewer cases may need a smaller block.
                        let threads = threads.map(|most| self.exprs.upper_bound(end).clamp(1, most.into()) as u32);
                        out.push(Stmt::For(Loop {
                            partitioning: *partitioning,
                            threads,
                            ..Loop::new(fresh, begin, end, *kind, body)
                        }));
                    }
                }
            }
            Stmt::If { condition, then, otherwise } => {
                let condition = self.expr(*condition);
                match self.exprs.as_bool(condition) {
                    Some(taken) => self.block(if taken { then } else { otherwise }, out),
                    None => {
                        let (then, otherwise) = (self.nested(then), self.nested(otherwise));
                        out.push(Stmt::If { condition, then, otherwise });
                    }
                }
            }
            _ => {
                let mut copy = stmt.clone();
                copy.exprs_mut().into_iter().for_each(|id| *id = self.expr(*id));
                if let Stmt::Store { mode: StoreMode::Swap { found, .. } | StoreMode::Claim(found), .. } = &mut copy {
                    self.rename(found);
                }
                match &mut copy {
                    Stmt::Assert { condition, .. } if self.exprs.as_bool(*condition) == Some(true) => return,
                    Stmt::Store { buffer, .. } | Stmt::Free { buffer } => {
                        let old = self.exprs.var(*buffer);
                        let new = self.expr(old);
                        *buffer = self.exprs.as_var(new).expect("a buffer is replaced by a buffer");
                    }
                    Stmt::Let { var, .. }
                    | Stmt::Pack { var, .. }
                    | Stmt::Exchange { var, .. }
                    | Stmt::Allocate { buffer: var, .. }
                    | Stmt::Call { result: Some(var), .. } => self.rename(var),
                    _ => {}
                }
                out.push(copy);
            }
        }
    }
}

impl Exprs {
    pub fn new_loop_var(&mut self, name: impl Into<String>, begin: ExprId, end: ExprId) -> VarId {
        let (least, greatest) = Type::IDX.scalar.limits();
        let lo = self.lower_bound(begin).max(least);
        let hi = (self.upper_bound(end) - 1).min(greatest);
        self.new_var_in(name, Type::IDX, Range::Int(lo, hi.max(lo)))
    }

    /// A serial loop whose body `fill` makes from the loop's counter.
    pub fn serial_loop(
        &mut self,
        name: impl Into<String>,
        begin: ExprId,
        end: ExprId,
        fill: impl FnOnce(&mut Exprs, ExprId) -> Block,
    ) -> Stmt {
        let var = self.new_loop_var(name, begin, end);
        let counter = self.var(var);
        Stmt::For(Loop::new(var, begin, end, LoopKind::Serial, fill(self, counter)))
    }
}

/// Appends `then` under `condition`, unless the condition is already decided.
pub fn push_guarded(exprs: &Exprs, out: &mut Block, condition: ExprId, then: Block) {
    match exprs.as_bool(condition) {
        Some(true) => out.extend(then),
        None if !then.is_empty() => out.push(Stmt::when(condition, then)),
        _ => {}
    }
}
