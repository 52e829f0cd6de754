//! The expressions that a schedule holds: of parameters and buffers' shapes, and apart from any arena.

use crate::ir::verify::is_well_typed;
use crate::ir::{Args, ExprId, Field, Map, Op, ParamId, Program, Scalar, Source, Type, from_memory};

/// Operands come before their users, and the value last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Const(Scalar, u64),
    Param(ParamId),
    Field(Source, Field),
    /// The operands are positions in the formula.
    Apply(Op, Scalar, Vec<usize>),
}

impl Term {
    pub fn scalar(&self, program: &Program) -> Scalar {
        match *self {
            Term::Const(ty, _) | Term::Apply(_, ty, _) => ty,
            Term::Param(id) => program.exprs[program.param(id).var].ty.scalar,
            Term::Field(..) => Scalar::Idx,
        }
    }
}

impl Formula {
    pub fn index(value: u32) -> Formula {
        Formula { terms: vec![Term::Const(Scalar::Idx, value.into())] }
    }

    /// A copy of `root`. The error is what else it uses, with a remedy.
    pub fn copy_of(program: &Program, root: ExprId) -> Result<Formula, (String, &'static str)> {
        let exprs = &program.exprs;
        let (mut terms, mut positions) = (Vec::new(), Map::default());
        for id in exprs.reachable(&[root]) {
            positions.insert(id, terms.len());
            terms.push(match exprs.op(id) {
                Op::Const(bits) => Term::Const(exprs.scalar(id), bits),
                Op::Var(var) if let Some(index) = program.params.iter().position(|param| param.var == var) => {
                    Term::Param(ParamId::new(index))
                }
                Op::Var(var) if let Some((source, field)) = program.field_of(var) => Term::Field(source, field),
                Op::Var(var) => {
                    let remedy = "use constants, parameters, and the dimensions that the pipeline's buffers have";
                    return Err((format!("uses `{}`", exprs[var].name), remedy));
                }
                Op::Call(_) | Op::Require(_) | Op::Print(_) => {
                    let what = "reads a buffer or a stage, or has a `require` or a `print`";
                    return Err((what.into(), "use constants, parameters and inputs' sizes"));
                }
                op => Term::Apply(op, exprs.scalar(id), exprs[id].args.iter().map(|arg| positions[arg]).collect()),
            });
        }
        Ok(Formula { terms })
    }

    /// `None` unless the language could have built these terms.
    pub(super) fn checked(program: &Program, terms: Vec<Term>) -> Option<Formula> {
        let is_valid = |(position, term): (usize, &Term)| match *term {
            // The greatest `Idx` that the language writes is that of a `saturating_cast` to `u32`.
            Term::Const(Scalar::Idx, bits) => (i32::MIN.into()..=u32::MAX.into()).contains(&(bits as i64)),
            Term::Const(ty, bits) => from_memory(ty, bits) == bits,
            Term::Param(_) => true,
            Term::Field(source, Field::Min(d)) => source.stage().is_none() && usize::from(d) < program.rank_of(source),
            Term::Field(source, Field::Extent(d) | Field::Stride(d)) => usize::from(d) < program.rank_of(source),
            Term::Field(..) => false,
            Term::Apply(op, ty, ref args) => {
                let types = args.iter().map(|&arg| Some(terms[..position].get(arg)?.scalar(program).into()));
                types.collect::<Option<Vec<Type>>>().is_some_and(|types| is_in_language(op, ty, &types))
            }
        };
        (!terms.is_empty() && terms.iter().enumerate().all(is_valid)).then_some(Formula { terms })
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The expression in the arena of `program`, which gains a variable for each field that it lacks.
    pub(super) fn build(&self, program: &mut Program) -> ExprId {
        let mut built: Vec<ExprId> = Vec::new();
        for term in &self.terms {
            built.push(match *term {
                Term::Const(ty, bits) => program.exprs.constant(ty, bits),
                Term::Param(id) => program.exprs.var(program.params[id.index()].var),
                Term::Field(source, field) => {
                    let var = program.tested_field(source, field);
                    program.exprs.var(var)
                }
                Term::Apply(op, ty, ref args) => {
                    program.exprs.intern(op, ty.into(), &args.iter().map(|&arg| built[arg]).collect::<Args>())
                }
            });
        }
        built[built.len() - 1]
    }
}

fn is_in_language(op: Op, to: Scalar, args: &[Type]) -> bool {
    let is_sized = |ty: Scalar| !matches!(ty, Scalar::Idx | Scalar::Bool);
    is_well_typed(op, to.into(), args)
        && match op {
            Op::And | Op::Or | Op::Xor | Op::Not | Op::Shl | Op::Shr => to != Scalar::Idx,
            Op::Bitcast => is_sized(to) && is_sized(args[0].scalar),
            Op::Cast => to != Scalar::Idx || (!args[0].scalar.is_float() && args[0].scalar.bits() <= 32),
            Op::Lt | Op::Le => args[0] != Type::BOOL,
            Op::Math(function) => args.len() == function.arity(),
            _ => true,
        }
}
