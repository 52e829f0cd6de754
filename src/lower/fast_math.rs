//! Relaxes float arithmetic, for pipelines that opted in.
//!
//! Whatever an address or a loop's range depends on stays exact, since bounds were worked out for
//! exact arithmetic.
//!
//! ```text
//! a * b + c / 3.0        fma(c, 0.33333334, a * b)
//! ```

use crate::ir::{Capabilities, ExprId, Exprs, Map, Module, Op, Scalar, Type, roots_in, visit_mut};

pub fn relax(module: &mut Module, capabilities: &Capabilities) {
    let (exprs, body) = (&mut module.exprs, &mut module.functions[0].body);
    let mut coordinates = exprs.reachable(&roots_in(body));
    coordinates.retain(|&id| exprs.ty(id) == Type::IDX);
    let exact = exprs.postorder(&coordinates, |_| true);
    let mut done: Map<ExprId, ExprId> = exact.into_iter().map(|id| (id, id)).collect();
    visit_mut(body, &mut |stmt| {
        if let crate::ir::Stmt::Store { value, .. } = stmt {
            *value = exprs.transform(
                *value,
                &mut done,
                |_, _| true,
                |exprs, id, args| relaxed(exprs, id, args, capabilities).unwrap_or_else(|| exprs.rebuild(id, args)),
            );
        }
    });
}

fn relaxed(exprs: &mut Exprs, id: ExprId, args: &[ExprId], capabilities: &Capabilities) -> Option<ExprId> {
    let (op, ty) = (exprs.op(id), exprs.ty(id));
    let (Scalar::F32 | Scalar::F64, &[a, b]) = (ty.scalar, args) else { return None };
    match op {
        Op::Div => {
            let inverse = exprs.float(ty, 1.0 / exprs.as_float(b)?);
            let is_normal = exprs.as_float(inverse).is_some_and(|inverse| (inverse as f32).is_normal());
            is_normal.then(|| exprs.mul(a, inverse))
        }
        Op::Add | Op::Sub if capabilities.fused_multiply_add => {
            let signed = |exprs: &mut Exprs, value| if op == Op::Sub { exprs.unary(Op::Neg, value) } else { value };
            let operands = match (exprs.op(a), exprs.op(b)) {
                (_, Op::Mul) => [exprs[b].args[0], signed(exprs, exprs[b].args[1]), a],
                (Op::Mul, _) => [exprs[a].args[0], exprs[a].args[1], signed(exprs, b)],
                _ => return None,
            };
            Some(exprs.build(Op::Fma, ty, &operands))
        }
        _ => None,
    }
}
