//! Small functions that give a float operation IEEE's bits on a device that would not.
//!
//! GPU APIs let a device flush subnormal numbers, and round divisions and square roots loosely. Which device does is
//! known only when a kernel is loaded. So a back end writes each such operation as a call, and defines the routines that
//! it calls. A kernel is then right on any device, and the runtime takes out the calls that its device does not need.

#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use super::value::{self, Format, Value};
use super::{rounding, subnormals};
use crate::ir::{Block, ExprId, Exprs, Map, Op, Scalar, Stmt, VarId};

pub struct Routine {
    /// An identifier in any language.
    pub name: String,
    pub op: Op,
    /// The type of each operand.
    pub from: Scalar,
    pub to: Scalar,
    pub exprs: Exprs,
    pub operands: Vec<VarId>,
    /// For the back end to bind to the device's own `op` of the operands, which is right if the device keeps subnormal
    /// numbers. `None` if that is not enough.
    pub own: Option<VarId>,
    pub usual: Steps,
    /// A condition, and what to give if it holds. Both may use the usual bindings.
    pub rare: Option<(ExprId, Steps)>,
}

pub struct Steps {
    pub bindings: Block,
    pub value: ExprId,
}

type Formula = for<'a> fn(own: Value<'a>, operands: [Value<'a>; 2]) -> Value<'a>;

/// With the name, and the number of operands.
const FORMULAS: [(Op, &str, usize, Formula); 14] = [
    (Op::Div, "divide", 2, |_, [a, b]| rounding::quotient(a, b)),
    (Op::Sqrt, "root", 1, |_, [a, _]| rounding::root(a, Value::sqrt)),
    (Op::Add, "add", 2, |own, both| subnormals::sum(own, both, |a, b| a + b)),
    (Op::Sub, "subtract", 2, |own, both| subnormals::sum(own, both, |a, b| a - b)),
    (Op::Mul, "multiply", 2, |own, both| subnormals::product(own, both)),
    // Even beside a large constant these are needed: NVIDIA makes a flushing minimum of a plain comparison and a choice.
    // Flushing can only make two numbers seem equal, so the device's own comparison still tells of a NaN.
    (Op::Eq, "equal", 2, |own, both| own & compare_bits(both, |a, b| a.eq(b))),
    (Op::Ne, "unequal", 2, |own, both| own | compare_bits(both, |a, b| a.ne(b))),
    (Op::Lt, "less", 2, |_, [a, b]| a.le(b) & compare_bits([a, b], |a, b| a.lt(b))),
    (Op::Le, "at_most", 2, |own, both| own & compare_bits(both, |a, b| a.le(b))),
    (Op::Floor, "floor", 1, |own, [a, _]| subnormals::whole(own, a, Value::floor)),
    (Op::Ceil, "ceil", 1, |own, [a, _]| subnormals::whole(own, a, |a| -(-a).floor())),
    (Op::Neg, "negate", 1, |_, [a, _]| (a.bits() ^ Format::of(a).sign()).bitcast(a.scalar())),
    (Op::Abs, "magnitude", 1, |_, [a, _]| a.size().bitcast(a.scalar())),
    (Op::Cast, "resize", 1, |own, [a, _]| match a.scalar() {
        Scalar::F32 => subnormals::to_double(own, a),
        _ => subnormals::to_single(own, a),
    }),
];

fn compare_bits<'a>(operands: [Value<'a>; 2], compare: fn(Value<'a>, Value<'a>) -> Value<'a>) -> Value<'a> {
    let [a, b] = subnormals::in_order(operands);
    compare(a, b)
}

impl Routine {
    /// The one to call for `op` in a kernel, if any. A kernel that `may_flush` needs only those that round.
    pub fn of(op: Op, from: Scalar, to: Scalar, may_flush: bool) -> Option<&'static Routine> {
        static BUILT: [[OnceLock<Routine>; 2]; FORMULAS.len()] = [const { [const { OnceLock::new() }; 2] }; _];
        let width = [Scalar::F32, Scalar::F64].iter().position(|&float| float == from)?;
        let number = FORMULAS.iter().position(|formula| formula.0 == op)?;
        let is_needed = (rounds(op) || !may_flush) && (op != Op::Cast || (to.is_float() && to != from));
        is_needed.then(|| BUILT[number][width].get_or_init(|| Routine::build(FORMULAS[number], from, to)))
    }

    fn build((op, name, count, formula): (Op, &str, usize, Formula), from: Scalar, to: Scalar) -> Routine {
        let mut exprs = Exprs::default();
        let vars = [("own", to), ("a", from), ("b", from)].map(|(name, ty)| exprs.new_var(name, ty));
        let args = vars.map(|var| exprs.var(var));
        let result = value::build(&mut exprs, &args, true, |args| formula(args[0], [args[1], args[2]]));

        let mut binder = Binder::new(&mut exprs, result);
        let (usual, rare) = match binder.exprs.args(result)[..] {
            [condition, rare, usual] if binder.exprs.op(result) == Op::RareSelect => {
                let (mut usual, condition) = (binder.steps(usual), binder.steps(condition));
                usual.bindings.extend(condition.bindings);
                (usual, Some((condition.value, binder.steps(rare))))
            }
            _ => (binder.steps(result), None),
        };
        let (name, operands, own) =
            (format!("{name}_{from}"), vars[1..=count].to_vec(), (!rounds(op)).then_some(vars[0]));
        Routine { name, op, from, to, exprs, operands, own, usual, rare }
    }
}

fn rounds(op: Op) -> bool {
    matches!(op, Op::Div | Op::Sqrt)
}

/// Gives a variable to each value that is used twice.
struct Binder<'a> {
    exprs: &'a mut Exprs,
    uses: Map<ExprId, usize>,
    done: Map<ExprId, ExprId>,
}

impl<'a> Binder<'a> {
    fn new(exprs: &'a mut Exprs, root: ExprId) -> Self {
        let mut uses = Map::default();
        for arg in exprs.reachable(&[root]).into_iter().flat_map(|id| exprs.args(id)) {
            *uses.entry(arg).or_default() += 1;
        }
        Binder { exprs, uses, done: Map::default() }
    }

    fn steps(&mut self, root: ExprId) -> Steps {
        let (mut bindings, uses) = (Block::new(), &self.uses);
        let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| {
            let value = exprs.intern(exprs.op(id), exprs.ty(id), args);
            if args.is_empty() || uses.get(&id).is_none_or(|&count| count == 1) {
                return value;
            }
            let var = exprs.new_var_in("", exprs.ty(id), exprs.range(id));
            bindings.push(Stmt::Let { var, value });
            exprs.var(var)
        };
        let value = self.exprs.transform(root, &mut self.done, |_, _| true, step);
        Steps { bindings, value }
    }
}
