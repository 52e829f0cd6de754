//! Has the host work out, once, what is the same for every thread of a kernel.
//!
//! A thread may compute only a few points, so arithmetic on bounds, strides and parameters can be most of its work, and
//! there is no loop to hoist it out of. Each largest expression that depends on nothing in the kernel becomes an
//! argument, and so do the uniform terms of each sum, until there is no room for more.
//!
//! ```text
//! kernel(min, n, k)                                   let a = min - n; let b = 1 / k; kernel(a, b)
//!   if x + min - n < 0: out[x] = in[x] * (1 / k)        if x + a < 0: out[x] = in[x] * b
//! ```

use super::offsets::narrow_comparisons;
use crate::ir::{Args, Block, ExprId, Exprs, Map, Op, Scalar, Set, Stmt, Type, VarId, recurse, visit, visit_mut};

/// OpenCL promises room for only 128 arguments.
const MAX_VALUES: usize = 40;

/// Appends bindings to `out`, for `body` to use. `stays` holds variables that are bound around it, and must be seen there.
pub fn hoist_uniform_values(exprs: &mut Exprs, body: &mut Block, mut stays: Set<VarId>, out: &mut Block) {
    visit(body, &mut |stmt| stays.extend(stmt.bound_var()));
    let mut known = Map::default();
    narrow_comparisons(exprs, body, |exprs, id| is_uniform(exprs, id, &stays, &mut known));
    let mut all = exprs.reachable(&crate::ir::roots_in(body));
    all.retain(|&id| is_uniform(exprs, id, &stays, &mut known));
    let uniform = Set::from_iter(all);
    let mut hoister = Hoister { exprs, uniform, done: Map::default(), room: MAX_VALUES, out };
    visit_mut(body, &mut |stmt| stmt.exprs_mut().into_iter().for_each(|id| *id = hoister.expr(*id)));
}

fn is_uniform(exprs: &Exprs, root: ExprId, stays: &Set<VarId>, known: &mut Map<ExprId, bool>) -> bool {
    for id in exprs.postorder(&[root], |id| !known.contains_key(&id)) {
        let is_uniform = match exprs.op(id) {
            Op::Var(var) => !stays.contains(&var) && exprs.scalar(id) != Scalar::Ptr,
            Op::Const(_) => true,
            Op::Likely => false,
            op => op.is_lanewise() && exprs[id].args.iter().all(|arg| known[arg]),
        };
        known.insert(id, is_uniform);
    }
    known[&root]
}

struct Hoister<'a> {
    exprs: &'a mut Exprs,
    uniform: Set<ExprId>,
    done: Map<ExprId, ExprId>,
    room: usize,
    out: &'a mut Block,
}

impl Hoister<'_> {
    fn expr(&mut self, id: ExprId) -> ExprId {
        if let Some(&done) = self.done.get(&id) {
            return done;
        }
        let new = recurse(|| self.make(id));
        self.done.insert(id, new);
        new
    }

    fn make(&mut self, id: ExprId) -> ExprId {
        let (op, ty, is_uniform) = (self.exprs.op(id), self.exprs.ty(id), self.uniform.contains(&id));
        // A sum keeps its constant, so that its neighbours share the rest.
        if ty == Type::IDX && matches!(op, Op::Add | Op::Sub) {
            let mut sum = self.exprs.linear(id);
            let fixed = sum.take_terms(|atom, _| self.uniform.contains(&atom));
            let fixed = self.exprs.sum(&fixed);
            let mut total = self.bound(fixed);
            for (atom, factor) in sum.terms {
                let atom = self.expr(atom);
                let term = self.exprs.mul(atom, factor);
                total = self.exprs.add(total, term);
            }
            return self.exprs.add(total, sum.constant);
        }
        if is_uniform {
            return self.bound(id);
        }
        let args: Args = self.exprs.args(id).into_iter().map(|arg| self.expr(arg)).collect();
        self.exprs.rebuild(id, &args)
    }

    fn bound(&mut self, value: ExprId) -> ExprId {
        let exprs = &mut *self.exprs;
        let is_cheap = exprs.height(value) == 0 || (exprs.height(value) == 1 && exprs.op(value) == Op::Cast);
        let known = self.out.iter().rev().take(MAX_VALUES - self.room).find_map(|stmt| match *stmt {
            Stmt::Let { var, value: earlier } => (earlier == value).then_some(var),
            _ => None,
        });
        if is_cheap || (known.is_none() && self.room == 0) {
            return value;
        }
        let var = known.unwrap_or_else(|| {
            let var = exprs.new_var_in("", exprs.ty(value), exprs.range(value));
            self.out.push(Stmt::Let { var, value });
            self.room -= 1;
            var
        });
        exprs.var(var)
    }
}
