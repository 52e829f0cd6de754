//! Recognises a scan that can be cut into chunks: by a built-in operator, or by a user's combiner.

use super::Scan;
use super::scan::direction;
use crate::ir::{CombinerId, ExprId, Exprs, Map, Operator, Program, StageKind, Update, VarId};

/// Over a domain of one dimension, `stage(point) = operator(previous, terms)`, in that order.
pub struct Running {
    pub operator: Operator,
    /// The reads of what the step before wrote.
    pub previous: Vec<ExprId>,
    /// They do not read the stage.
    pub terms: Vec<ExprId>,
}

impl Running {
    /// Whether floats may be regrouped is for the caller to say. The program's arena gains scratch nodes.
    pub fn of(program: &mut Program, update: &Update) -> Option<Running> {
        let (id, domain) = (update.definition.stage, program.domain(update.domain?).clone());
        let (&[span], Some(true)) = (&domain.spans[..], program.exprs.as_bool(domain.condition)) else { return None };
        let mut running = match Scan::of(program, update, (0, span.var), true) {
            Some(Scan { operator, term, previous, .. }) => {
                Running { operator: Operator::Each(operator), previous: vec![previous], terms: vec![term] }
            }
            None => by_combiner(program, update)?,
        };

        let (exprs, mut done) = (&mut program.exprs, Map::default());
        let mut simplified = |exprs: &mut Exprs, point: &[ExprId]| {
            Vec::from_iter(point.iter().map(|&at| exprs.simplified(at, &mut done)))
        };
        let (here, step) = (simplified(exprs, &update.point), exprs.var(span.var));
        direction(exprs, &here, span.var)?;
        let back = [(span.var, exprs.sub(step, 1))];
        let (before, read) =
            (Vec::from_iter(here.iter().map(|&at| exprs.substitute(at, &back))), exprs.args(running.previous[0]));
        (simplified(exprs, &read) == before && program.read(id, &read) == running.previous).then_some(())?;

        // A scan in place has its stage's first definition for terms.
        let (stage, mut replaced) = (program.stage(id).clone(), Map::default());
        for read in program.reads_of(id, &running.terms) {
            let (exprs, is_first) =
                (&mut program.exprs, update.definition.index == 1 && matches!(stage.kind, StageKind::Plain));
            let (crate::ir::Op::Call(source), point) = (exprs.op(read), exprs.args(read)) else { return None };
            (is_first && simplified(exprs, &point) == here).then_some(())?;
            let coordinates = Vec::from_iter(stage.coords.iter().copied().zip(point));
            replaced.insert(read, exprs.substitute_verbatim(stage.values[usize::from(source.value())], &coordinates));
        }
        for term in &mut running.terms {
            *term = program.exprs.transform(*term, &mut replaced, Exprs::reads_memory, Exprs::with_args);
        }
        Some(running)
    }

    /// Why it cannot be regrouped after all.
    pub fn fault(&self, program: &Program) -> Option<(String, &'static str)> {
        let Operator::Combiner(id) = self.operator else { return None };
        program.combiner(id).broken_promise()
    }
}

fn by_combiner(program: &mut Program, update: &Update) -> Option<Running> {
    if let Some(operator) = update.operator {
        program.combiner_of(update).filter(|combiner| combiner.unordered.is_some())?;
        let terms = program.read(update.definition.stage, &update.point);
        return Some(Running { operator, previous: update.values.clone(), terms });
    }
    let mut usable = Vec::from_iter(program.combiners.iter().enumerate().rev());
    usable.retain(|(_, it)| it.values.len() == update.values.len());
    usable.sort_by_key(|(_, it)| it.fault.is_some());
    usable.into_iter().find_map(|(index, combiner)| {
        let operands = [&combiner.earlier[..], &combiner.later].concat();
        let found = unify(
            &program.exprs,
            &operands,
            combiner.values.iter().copied().zip(update.values.iter().copied()).collect(),
        )?;
        // An operand that the combiner ignores may be anything.
        let value = |(at, var): (usize, &VarId)| found.get(var).copied().unwrap_or(combiner.identity[at]);
        let [previous, terms] =
            [&combiner.earlier, &combiner.later].map(|vars| vars.iter().enumerate().map(value).collect());
        Some(Running { operator: Operator::Combiner(CombinerId::new(index)), previous, terms })
    })
}

/// What each of `operands` must stand for, for each pattern to be its partner.
fn unify(exprs: &Exprs, operands: &[VarId], mut pending: Vec<(ExprId, ExprId)>) -> Option<Map<VarId, ExprId>> {
    let (mut matched, mut found) = (Map::default(), Map::default());
    while let Some((pattern, actual)) = pending.pop() {
        if let Some(earlier) = matched.insert(pattern, actual) {
            (earlier == actual).then_some(())?;
            continue;
        }
        (exprs.ty(pattern) == exprs.ty(actual)).then_some(())?;
        match exprs.as_var(pattern).filter(|var| operands.contains(var)) {
            Some(var) => _ = found.insert(var, actual),
            None if exprs.op(pattern) == exprs.op(actual) => {
                pending.extend(exprs.args(pattern).into_iter().zip(exprs.args(actual)))
            }
            None => return None,
        }
    }
    Some(found)
}
