//! The reference interpreter, which defines what an algorithm means.
//!
//! It evaluates the program as the user wrote it, one point at a time and on demand. It uses no
//! schedule, no bounds inference and, outside the math functions, no simplifier.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{
    ExprId, Exprs, InputId, Map, MathFn, Op, Program, Scalar, Source, StageId, VarId, evaluate, math, recurse,
};

pub type Point = SmallVec<[i64; 4]>;
pub type Values = SmallVec<[u64; 2]>;

/// Why a value could not be worked out.
#[derive(Debug)]
pub struct OutsideInput {
    pub input: InputId,
    pub point: Point,
}

/// Expressions in an order in which they can be evaluated.
pub struct Tape {
    instructions: Vec<Instruction>,
    results: Vec<usize>,
}

struct Instruction {
    op: Op,
    to: Scalar,
    from: Scalar,
    args: SmallVec<[usize; 3]>,
}

impl Tape {
    pub fn new(exprs: &Exprs, roots: &[ExprId]) -> Tape {
        let order = exprs.reachable(roots);
        let place: Map<ExprId, usize> = order.iter().enumerate().map(|(place, &id)| (id, place)).collect();
        let instructions = order.iter().map(|&id| {
            let node = &exprs[id];
            let from = node.args.first().map_or(node.ty.scalar, |&arg| exprs.scalar(arg));
            Instruction {
                op: node.op,
                to: node.ty.scalar,
                from,
                args: node.args.iter().map(|arg| place[arg]).collect(),
            }
        });
        Tape { instructions: instructions.collect(), results: roots.iter().map(|root| place[root]).collect() }
    }

    /// Evaluates scalar expressions. `outside` gives the value of each operation that `evaluate` does
    /// not define, from the operation, its type and its operands.
    pub fn run<E>(&self, mut outside: impl FnMut(Op, Scalar, &[u64]) -> Result<u64, E>) -> Result<Values, E> {
        let mut values = Vec::with_capacity(self.instructions.len());
        for Instruction { op, to, from, args } in &self.instructions {
            let args: SmallVec<[u64; 6]> = args.iter().map(|&arg| values[arg]).collect();
            values.push(match *op {
                Op::Const(bits) => bits,
                op if op.is_lanewise() && !matches!(op, Op::Math(_)) => evaluate(op, *to, *from, &args),
                op => outside(op, *to, &args)?,
            });
        }
        Ok(self.results.iter().map(|&result| values[result]).collect())
    }
}

/// Evaluates math functions by their expansions.
#[derive(Default)]
pub struct MathTapes(Map<(MathFn, Scalar), Tape>);

impl MathTapes {
    pub fn evaluate(&mut self, function: MathFn, ty: Scalar, args: &[u64]) -> u64 {
        let tape = self.0.entry((function, ty)).or_insert_with(|| {
            let mut exprs = Exprs::default();
            let vars: Vec<VarId> = args.iter().map(|_| exprs.new_var("", ty)).collect();
            let vars: Vec<ExprId> = vars.into_iter().map(|var| exprs.var(var)).collect();
            let value = math::expand(&mut exprs, function, &vars, false);
            Tape::new(&exprs, &[value])
        });
        let Ok(values) = tape.run::<std::convert::Infallible>(|op, _, _| match op {
            Op::Var(var) => Ok(args[var.index()]),
            _ => unreachable!("an expansion is plain arithmetic"),
        });
        values[0]
    }
}

pub struct Interpreter<'a> {
    program: &'a Program,
    /// The parameters and the inputs' shapes.
    fixed: Map<VarId, u64>,
    read_input: &'a dyn Fn(InputId, &[i64]) -> Option<u64>,
    tapes: Map<StageId, Rc<Tape>>,
    math: MathTapes,
    known: Map<(StageId, Point), Values>,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        program: &'a Program,
        fixed: Map<VarId, u64>,
        read_input: &'a dyn Fn(InputId, &[i64]) -> Option<u64>,
    ) -> Self {
        Interpreter {
            program,
            fixed,
            read_input,
            tapes: Map::default(),
            math: MathTapes::default(),
            known: Map::default(),
        }
    }

    pub fn value(&mut self, stage: StageId, point: Point) -> Result<Values, OutsideInput> {
        let key = (stage, point);
        if let Some(values) = self.known.get(&key) {
            return Ok(values.clone());
        }
        let program = self.program;
        let definition = program.stage(stage);
        let tape =
            self.tapes.entry(stage).or_insert_with(|| Rc::new(Tape::new(&program.exprs, &definition.values))).clone();
        let values = recurse(|| self.run(&tape, &definition.coords, &key.1))?;
        self.known.insert(key, values.clone());
        Ok(values)
    }

    fn run(&mut self, tape: &Tape, vars: &[VarId], values: &[i64]) -> Result<Values, OutsideInput> {
        tape.run(|op, ty, args| {
            let point = || args.iter().map(|&coordinate| coordinate as i64).collect::<Point>();
            match op {
                Op::Var(var) => {
                    Ok(vars.iter().position(|&v| v == var).map_or_else(|| self.fixed[&var], |at| values[at] as u64))
                }
                Op::Math(function) => Ok(self.math.evaluate(function, ty, args)),
                Op::Call(Source::Stage(stage, value)) => Ok(self.value(stage, point())?[usize::from(value)]),
                Op::Call(Source::Input(input)) => {
                    (self.read_input)(input, &point()).ok_or_else(|| OutsideInput { input, point: point() })
                }
                _ => unreachable!("an algorithm has no {op:?}"),
            }
        })
    }
}
