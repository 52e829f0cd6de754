//! Whether what a block or a thread needs of a stage has the same size in every call, as storage in a kernel must.
//!
//! An anchor says how a coordinate moves with the loops of the kernel, and leaves out constants. A dimension has a constant
//! size if all that read it have the same anchor, apart from the loops that are covered whole.

use crate::auto::model::Model;
use crate::ir::{ExprId, Op, VarId};

const MAX_ANCHORS: usize = 8;

/// The rates of some loops' variables, in their order.
type Anchor = Vec<(VarId, f64)>;

/// Those of one dimension. There are none if a coordinate is of another form.
#[derive(Clone, Default)]
pub struct Anchors(Vec<Anchor>);

/// How much of a loop a block, a step or a thread covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cover {
    /// A constant number of iterations, from a start that varies.
    Tile,
    /// All of it, and that is the same in every call.
    Whole,
    Varying,
}

impl Anchors {
    pub fn of_loop(var: VarId) -> Anchors {
        Anchors(vec![vec![(var, 1.0)]])
    }

    /// `of_var` gives those of the reader's loops.
    pub fn of(model: &Model, coordinate: ExprId, of_var: &dyn Fn(VarId) -> Option<Anchors>) -> Anchors {
        let exprs = &model.program.exprs;
        let mut all = Anchors(vec![Anchor::new()]);
        for (atom, factor) in exprs.linear(coordinate).terms {
            let (term, rate) = match exprs.op(atom) {
                Op::Var(var) if let Some(anchors) = of_var(var) => (anchors, factor as f64),
                Op::Var(var) if model.constant_domains.contains(&var) => continue,
                Op::Div if let Some(divisor @ 1..) = exprs.as_idx(exprs[atom].args[1]) => {
                    (Anchors::of(model, exprs[atom].args[0], of_var), factor as f64 / divisor as f64)
                }
                _ => return Anchors::default(),
            };
            let sums = all.0.iter().flat_map(|before| term.0.iter().map(move |added| sum(before, added, rate)));
            all = Anchors::distinct(sums);
        }
        all
    }

    pub fn joined(self, other: Anchors) -> Anchors {
        let is_known = !self.0.is_empty() && !other.0.is_empty();
        Anchors::distinct(self.0.into_iter().chain(other.0).filter(|_| is_known))
    }

    fn distinct(anchors: impl Iterator<Item = Anchor>) -> Anchors {
        let mut all = Vec::new();
        anchors.for_each(|anchor| all.extend((!all.contains(&anchor)).then_some(anchor)));
        Anchors(if all.len() > MAX_ANCHORS { Vec::new() } else { all })
    }

    pub fn has_constant_size(&self, cover: impl Fn(VarId) -> Cover) -> bool {
        let moves = |term: &&(VarId, f64)| cover(term.0) != Cover::Whole;
        self.0.first().is_some_and(|first| {
            first.iter().all(|term| cover(term.0) != Cover::Varying)
                && self.0.iter().all(|anchor| anchor.iter().filter(moves).eq(first.iter().filter(moves)))
        })
    }
}

/// A variable that comes twice is kept twice, since intervals do not cancel.
fn sum(before: &Anchor, added: &Anchor, rate: f64) -> Anchor {
    let mut all: Anchor = added.iter().map(|&(var, own)| (var, own * rate)).chain(before.iter().copied()).collect();
    all.sort_by_key(|term| term.0);
    all
}
