//! Marks the float arithmetic that may be relaxed, in pipelines that opted in. Legalising then uses what each target has.
//!
//! Whatever a coordinate depends on stays exact, even by way of stored stages. A last bit there would choose another
//! element, and bounds were worked out for exact arithmetic.
//!
//! ```text
//! a * b + c / 3.0        mul_add(c, 0.33333334, a * b)
//! ```

use crate::ir::{ExprId, Exprs, Map, Module, Op, Scalar, Stmt, roots_in, visit_mut};

/// `exact_values` are those stored to stages that a coordinate depends on. Says whether no float has to stay exact.
pub fn relax(module: &mut Module, exact_values: &[ExprId]) -> bool {
    let (exprs, body) = (&mut module.exprs, &mut module.functions[0].body);
    let exact = exprs.reachable(&[&exprs.coordinates_in(&roots_in(body))[..], exact_values].concat());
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
