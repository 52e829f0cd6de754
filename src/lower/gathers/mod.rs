//! Replaces gathers by dense loads and shuffles, or by fewer and wider gathers.
//!
//! A gather costs about a load for each lane, and few targets have one for anything but 32 bits. Most need not be
//! gathers at all. The first of these that applies is used:
//!
//! 1. `patterns`: the offsets are constants, as with a stride, so dense loads and constant shuffles serve;
//! 2. `tables`: all lanes fall within a few vectors of a table or of the pipeline's own storage, which are loaded and permuted;
//! 3. `patterns` again: the offsets are constants but for a phase, as in `x / 2`;
//! 4. `neighbours`: gathers at the same offsets from nearby elements are one wider fetch, and so is a narrow one.
//!
//! Before those, `windows` tests at run time whether the lanes of a loop's gathers lie within two vectors.
//!
//! Gathers in one block all run, so what any of them reads may be read for the others. Beyond that, only the pipeline's
//! own storage is read, which gets padding at its end.
//!
//! Needs vectorized code, before outlining separates allocations from their uses.
//!
//! ```text
//! in[x + ramp(0, 2)]                          shuffle(in[x; 8], in[x + 7; 8])
//! allocate curve[16];  .. curve[levels]       permute(curve[0; 16], levels)
//! in[at], in[at + 1], in[at + 2]              gather_words(in, at) >> 0, >> 8, >> 16
//! ```

mod neighbours;
mod owned;
mod patterns;
mod tables;
mod windows;
mod words;

use neighbours::Neighbours;
use owned::Owned;
use patterns::Patterns;

use super::legalise::{from_stored, stored_as};
use super::nest::PassedTable;
use crate::ir::{Args, Block, Capabilities, ExprId, Exprs, Map, Module, Op, Stmt, Type, VarId};

pub fn replace_gathers(module: &mut Module, capabilities: &Capabilities, passed: &Map<VarId, PassedTable>) {
    let mut owned = Owned::survey(module, passed);
    let (exprs, body) = (&mut module.exprs, &mut module.functions[0].body);
    windows::try_windows(exprs, capabilities, &mut owned, body);
    replace_in(exprs, capabilities, &mut owned, body, None);
    owned.pad(module);
}

/// An `Op::Gather`, of the type in which memory holds its elements.
#[derive(Clone, Copy)]
struct Gather {
    ty: Type,
    buffer: VarId,
    index: ExprId,
    offsets: ExprId,
}

impl Gather {
    fn of(exprs: &Exprs, id: ExprId, args: &[ExprId]) -> Option<Gather> {
        let (Op::Gather, &[buffer, index, offsets]) = (exprs.op(id), args) else { return None };
        let ty = exprs.ty(id).with_scalar(stored_as(exprs.scalar(id)));
        Some(Gather { ty, buffer: exprs.as_var(buffer)?, index, offsets })
    }

    /// The whole vector, from what `piece` gives for the lanes of each register, by the first of them.
    fn in_pieces(self, exprs: &mut Exprs, lanes: u16, mut piece: impl FnMut(&mut Exprs, u16) -> ExprId) -> ExprId {
        let pieces: Vec<ExprId> = (0..self.ty.lanes).step_by(lanes.into()).map(|start| piece(exprs, start)).collect();
        exprs.concat(&pieces)
    }
}

/// An `Idx` as the part that is known only at run time, and a constant.
fn split_off_constant(exprs: &mut Exprs, id: ExprId) -> (ExprId, i64) {
    let mut sum = exprs.linear(id);
    let constant = std::mem::take(&mut sum.constant);
    (exprs.sum(&sum), constant)
}

/// `counter` is that of the innermost loop around the block.
fn replace_in(
    exprs: &mut Exprs,
    capabilities: &Capabilities,
    owned: &mut Owned,
    block: &mut Block,
    counter: Option<VarId>,
) {
    let roots: Vec<ExprId> = block.iter().flat_map(Stmt::exprs).copied().collect();
    let as_gather = |id: ExprId| Some((id, Gather::of(exprs, id, &exprs[id].args)?));
    let gathers: Vec<(ExprId, Gather)> = exprs.reads_in(&roots).into_iter().filter_map(as_gather).collect();
    if !gathers.is_empty() {
        let (patterns, neighbours) = (Patterns::survey(exprs, &gathers), Neighbours::survey(exprs, &gathers));
        let mut replacer = Replacer {
            capabilities,
            owned,
            patterns: &patterns,
            neighbours: &neighbours,
            counter,
            done: Map::default(),
        };
        block.iter_mut().flat_map(Stmt::exprs_mut).for_each(|id| *id = replacer.replace(exprs, *id));
    }
    for stmt in block {
        let counter = if let Stmt::For(each) = stmt { Some(each.var) } else { counter };
        stmt.blocks_mut().into_iter().for_each(|inner| replace_in(exprs, capabilities, owned, inner, counter));
    }
}

struct Replacer<'a> {
    capabilities: &'a Capabilities,
    owned: &'a mut Owned,
    patterns: &'a Patterns,
    neighbours: &'a Neighbours,
    counter: Option<VarId>,
    done: Map<ExprId, ExprId>,
}

impl Replacer<'_> {
    fn replace(&mut self, exprs: &mut Exprs, root: ExprId) -> ExprId {
        for id in exprs.postorder(&[root], |id| exprs.reads_memory(id) && !self.done.contains_key(&id)) {
            let args: Args = exprs[id].args.iter().map(|arg| *self.done.get(arg).unwrap_or(arg)).collect();
            let replaced = match Gather::of(exprs, id, &args).and_then(|gather| self.load(exprs, id, gather)) {
                Some(stored) => from_stored(exprs, exprs.scalar(id), stored),
                None => exprs.rebuild(id, &args),
            };
            self.done.insert(id, replaced);
        }
        *self.done.get(&root).unwrap_or(&root)
    }

    /// `gather` is what `id` has become.
    fn load(&mut self, exprs: &mut Exprs, id: ExprId, gather: Gather) -> Option<ExprId> {
        let Replacer { capabilities, patterns, neighbours, counter, .. } = *self;
        (patterns.load(exprs, capabilities, id, gather, 1))
            .or_else(|| tables::look_up(exprs, capabilities, self.owned, gather))
            .or_else(|| patterns.load(exprs, capabilities, id, gather, patterns::MAX_PHASES))
            .or_else(|| patterns::load_slow_ramp(exprs, capabilities, gather))
            .or_else(|| neighbours.fetch_in_pair(exprs, capabilities, id, |exprs, part| self.replace(exprs, part)))
            .or_else(|| neighbours.fetch(exprs, capabilities, self.owned, id, gather, counter))
    }
}
