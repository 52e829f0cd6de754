//! Marks the float arithmetic that may be relaxed, in pipelines that opted in. Legalising then uses what each target has.
//!
//! Whatever a coordinate depends on stays exact, even by way of stored stages. A last bit there would choose another
//! element, and bounds were worked out for exact arithmetic.
//!
//! ```text
//! a * b + c / 3.0        mul_add(c, 0.33333334, a * b)
//! ```

use crate::ir::{ExprId, Exprs, Map, Module, Op, Scalar, Stmt, VarId, roots_in, visit, visit_mut};

/// `exact_buffers` hold stages that a coordinate depends on. Says whether no float has to stay exact.
pub fn relax(module: &mut Module, exact_buffers: &[VarId]) -> bool {
    let (exprs, body) = (&mut module.exprs, &mut module.functions[0].body);
    let exact_values = values_reaching(exprs, body, exact_buffers);
    let exact = exprs.reachable(&[exprs.coordinates_in(&roots_in(body)), exact_values].concat());
    let relaxes_all = exact.iter().all(|&id| !exprs.scalar(id).is_float());
    let mut done: Map<ExprId, ExprId> = exact.into_iter().map(|id| (id, id)).collect();
    let step =
        |exprs: &mut Exprs, id, args: &[ExprId]| relaxed(exprs, id, args).unwrap_or_else(|| exprs.rebuild(id, args));
    visit_mut(body, &mut |stmt| {
        if let Stmt::Store { value, .. } = stmt {
            *value = exprs.transform(*value, &mut done, |_, _| true, step);
        }
    });
    relaxes_all
}

/// What is stored to `buffers`, and to the accumulators and temporaries that those values are loaded from.
fn values_reaching(exprs: &Exprs, body: &[Stmt], buffers: &[VarId]) -> Vec<ExprId> {
    let mut stored: Map<VarId, Vec<ExprId>> = Map::default();
    visit(body, &mut |stmt| {
        if let Stmt::Store { buffer, value, .. } = *stmt {
            stored.entry(buffer).or_default().push(value);
        }
    });
    let (mut values, mut pending) = (Vec::new(), buffers.to_vec());
    while let Some(buffer) = pending.pop() {
        let found = stored.remove(&buffer).unwrap_or_default();
        pending.extend(exprs.reads_in(&found).iter().filter_map(|&read| exprs.as_var(exprs[read].args[0])));
        values.extend(found);
    }
    values
}

fn relaxed(exprs: &mut Exprs, id: ExprId, args: &[ExprId]) -> Option<ExprId> {
    let (op, ty) = (exprs.op(id), exprs.ty(id));
    if !matches!(ty.scalar, Scalar::F32 | Scalar::F64) {
        return None;
    }
    match (op, args) {
        (Op::Math(function), _) => Some(exprs.build(Op::RoughMath(function), ty, args)),
        (Op::Fma, _) => Some(exprs.build(Op::MulAdd, ty, args)),
        (Op::Div, &[a, b]) => match exprs.as_float(b).map(f64::recip).filter(|&inverse| (inverse as f32).is_normal()) {
            Some(inverse) => Some(exprs.mul(a, inverse)),
            None => Some(exprs.build(Op::RoughDiv, ty, args)),
        },
        (Op::Add | Op::Sub, &[a, b]) => {
            let signed = |exprs: &mut Exprs, value| if op == Op::Sub { exprs.unary(Op::Neg, value) } else { value };
            let operands = match (exprs.op(a), exprs.op(b)) {
                (_, Op::Mul) => [exprs[b].args[0], signed(exprs, exprs[b].args[1]), a],
                (Op::Mul, _) => [exprs[a].args[0], exprs[a].args[1], signed(exprs, b)],
                _ => return None,
            };
            Some(exprs.build(Op::MulAdd, ty, &operands))
        }
        _ => None,
    }
}
