//! Which loops of an update must run in order.

use super::Scan;
use crate::ir::{DefinitionId, ExprId, Exprs, Map, Op, Program, VarId};

/// What may be done with loops whose iterations can touch the same point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freedom {
    /// Nothing: the result depends on their order.
    None,
    /// Nothing, but only because floats would round otherwise.
    ExactFloats,
    /// Any order, on one thread.
    Reorder,
    Atomic,
}

#[derive(Debug)]
pub struct Dependence {
    /// For each variable of the domain, whether two of its values can touch the same point.
    pub(super) ordered: Vec<bool>,
    pub(super) freedom: Freedom,
    /// Along the innermost variable that is ordered.
    pub(super) scan: Option<Scan>,
}

impl Dependence {
    /// For a domain of `rank` variables whose order is known not to matter.
    pub fn none(rank: usize) -> Dependence {
        Dependence { ordered: vec![false; rank], freedom: Freedom::Atomic, scan: None }
    }

    /// The program's arena gains scratch nodes. `may_reorder_floats` comes from `fast_math`.
    pub fn of(program: &mut Program, id: DefinitionId, is_atomic: bool, may_reorder_floats: bool) -> Dependence {
        let Some(update) = program.update_at(id).cloned() else {
            return Dependence { ordered: Vec::new(), freedom: Freedom::None, scan: None };
        };
        let freedom = match () {
            () if !program.commutes(&update) => Freedom::None,
            () if is_atomic => Freedom::Atomic,
            () if may_reorder_floats || program.element_types(id.stage).iter().all(|ty| !ty.is_float()) => {
                Freedom::Reorder
            }
            () => Freedom::ExactFloats,
        };
        let vars: Vec<VarId> =
            update.domain.iter().flat_map(|&id| &program.domain(id).spans).map(|span| span.var).collect();
        let mut own_reads = program.exprs.reads_in(&program.roots_of_update(&update));
        let exprs = &mut program.exprs;
        own_reads.retain(|&read| matches!(exprs.op(read), Op::Call(source) if source.stage() == Some(id.stage)));

        let mut done = Map::default();
        let mut simplified = |exprs: &mut Exprs, root| {
            exprs.transform(
                root,
                &mut done,
                |_, _| true,
                |exprs, id, args| exprs.build(exprs.op(id), exprs.ty(id), args),
            )
        };
        let mut ordered = vec![true; vars.len()];
        for (d, &coordinate) in update.point.iter().enumerate() {
            let written = simplified(exprs, coordinate);
            if own_reads.iter().all(|&read| simplified(exprs, exprs[read].args[d]) == written)
                && let Some(position) = only_variable(exprs, written, &vars)
            {
                ordered[position] = false;
            }
        }
        let innermost = ordered.iter().position(|&is_ordered| is_ordered).filter(|_| freedom == Freedom::None);
        let scan =
            innermost.and_then(|at| Scan::of(program, &update, (at, vars[at]), may_reorder_floats, &mut simplified));
        Dependence { ordered, freedom, scan }
    }
}

/// Which of `vars` the coordinate is a multiple of, plus something that depends on none of them.
fn only_variable(exprs: &Exprs, coordinate: ExprId, vars: &[VarId]) -> Option<usize> {
    let varies = |atom: ExprId, _| exprs.reads_memory(atom) || vars.iter().any(|&var| exprs.uses(atom, var));
    let &[(atom, _)] = &exprs.linear(coordinate).take_terms(varies).terms[..] else { return None };
    vars.iter().position(|&var| exprs.as_var(atom) == Some(var))
}
