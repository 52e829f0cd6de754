//! What any tile of a call needs, as formulas in the tile's place.
//!
//! A bounds query plans and inlines the whole pipeline, which takes milliseconds. A large image has many thousands of
//! tiles, so here bounds are inferred once with the outputs' box left as variables, and are then only evaluated.

use std::convert::Infallible;
use std::ops::Range;

use super::arguments::Arguments;
use super::{Builder, Fit, Needs, Parts, Query, Region};
use crate::ir::{
    Argument, Block, Diagnosed, ExprId, Exprs, Interval, Map, MathTapes, Op, Program, Scalar, Signature, Source,
    StageId, Step, Stmt, Tape, VarId, unless_mistaken,
};
use crate::lower::variants;

/// `None` if nothing is needed.
type Needed = Option<Vec<Range<i64>>>;

pub struct Reach {
    /// The first and the last coordinate of each dimension of a tile.
    place: Vec<[VarId; 2]>,
    inputs: Boxes,
    /// Of each stored stage in turn: what is asked of it, what it computes, and what it reads of each source.
    work: Boxes,
    stages: Vec<(StageId, Vec<Source>)>,
    /// Each gives its condition and then the values of its message.
    checks: Vec<(Tape, i32, String)>,
}

/// What one stored stage does for a tile.
pub struct Work {
    pub stage: StageId,
    pub asked: Needed,
    pub computed: Needed,
    pub reads: Vec<(Source, Needed)>,
}

/// A check that compiled code would make on entry, as `tin_error` takes it.
pub struct Failure {
    pub code: i32,
    pub format: String,
    pub values: Vec<u64>,
}

struct Boxes {
    tape: Tape,
    ranks: Vec<usize>,
}

impl Reach {
    /// A tile is a box of the outputs, which have one rank, and then has a dimension for each pair of parameters in
    /// `pieces`. The call has all other arguments.
    pub fn new(
        program: &Program,
        signature: &Signature,
        steps: &[Step],
        call: &Query,
        pieces: &[[VarId; 2]],
    ) -> Diagnosed<Reach> {
        let (mut exprs, mut parts, mut body) = (program.exprs.with_same_vars(), Parts::default(), Block::new());
        let facts = call.facts(program, &mut exprs);
        let variants = variants::prepare(program, signature, steps, &mut exprs, &facts)?;
        let mut arguments = Arguments::new(program, signature, &mut exprs);
        arguments.check_requirements(&mut exprs, &mut body);
        for dim in arguments.buffers.iter_mut().flat_map(|buffer| &mut buffer.layout.dims) {
            *dim = facts.apply_to(&mut exprs, *dim);
        }
        let rank = program.stage(signature.outputs[0]).coords.len();
        let own = Vec::from_iter((0..rank).map(|_| [exprs.new_coordinate("first"), exprs.new_coordinate("last")]));
        let dims = own.iter().map(|&[lo, hi]| Interval { lo: exprs.var(lo), hi: exprs.var(hi) }).collect();
        let tile = Region { dims, used: exprs.bool(true) };
        let outputs = Map::from_iter(signature.outputs.iter().map(|&id| (id, tile.clone())));

        let (context, general) = (exprs.new_var("context", Scalar::Ptr), variants.last().expect("there is one"));
        let mut builder = Builder::new(signature, general, None, context, &mut exprs, &mut parts);
        let (realizations, needs) = builder.root_regions(&outputs, &mut body);
        builder.check_inputs(&arguments.buffers, &needs, &mut body);
        let (mut stages, mut work) = (Vec::new(), Vec::new());
        for realization in realizations {
            let (id, regions, mut own) = (realization.id, realization.regions, Needs::default());
            builder.cover(id, regions[regions.len() - 1].clone(), Fit::Exact, &mut own);
            let (sources, reads): (Vec<_>, Vec<_>) = own.into_regions().unzip();
            work.extend(outputs.get(&id).cloned().or_else(|| needs.of_stage(id)));
            work.extend([regions[0].clone()].into_iter().chain(reads));
            stages.push((id, sources));
        }
        let unread = Region { dims: Vec::new(), used: exprs.bool(false) };
        let inputs = signature.arguments.iter().filter_map(|argument| match *argument {
            Argument::Input(id) => Some(needs.of(Source::Input(id)).unwrap_or_else(|| unread.clone())),
            Argument::Param(_) => None,
        });
        let inputs = Vec::from_iter(inputs);

        let mut formulas = Formulas::default();
        for &(var, bits) in &call.arguments {
            formulas.done.insert(exprs.var(var), exprs.constant(exprs[var].ty, bits));
        }
        let checks = body.into_iter().filter_map(|stmt| formulas.take(&mut exprs, stmt)).collect();
        let [inputs, work] = [inputs, work].map(|regions| formulas.boxes(&mut exprs, &regions));
        unless_mistaken(Reach { place: [&own, pieces].concat(), inputs, work, stages, checks }, parts.mistakes)
    }

    /// The box that is read of each input in the signature.
    pub fn inputs(&self, tile: &[Range<i32>]) -> Vec<Needed> {
        self.boxes(&self.inputs, tile)
    }

    /// Consumers first.
    pub fn work(&self, tile: &[Range<i32>]) -> Vec<Work> {
        let mut boxes = self.boxes(&self.work, tile).into_iter();
        let mut next = || boxes.next().expect("they are in this order");
        let work = |(stage, sources): &(StageId, Vec<Source>)| Work {
            stage: *stage,
            asked: next(),
            computed: next(),
            reads: sources.iter().map(|&source| (source, next())).collect(),
        };
        self.stages.iter().map(work).collect()
    }

    /// The boxes mean something only for a tile that passes, or a part of one.
    pub fn check(&self, tile: &[Range<i32>]) -> Result<(), Failure> {
        self.checks.iter().try_for_each(|(tape, code, format)| match &self.evaluate(tape, tile)[..] {
            [0, values @ ..] => Err(Failure { code: *code, format: format.clone(), values: values.into() }),
            _ => Ok(()),
        })
    }

    fn boxes(&self, boxes: &Boxes, tile: &[Range<i32>]) -> Vec<Needed> {
        let mut values = self.evaluate(&boxes.tape, tile).into_iter().map(u64::cast_signed);
        let mut next = || values.next().expect("they are in this order");
        let region = |&rank: &usize| {
            let is_used = next() != 0;
            Some(Vec::from_iter((0..rank).map(|_| next()..next().saturating_add(1)))).filter(|_| is_used)
        };
        boxes.ranks.iter().map(region).collect()
    }

    fn evaluate(&self, tape: &Tape, tile: &[Range<i32>]) -> Vec<u64> {
        let mut functions = MathTapes::default();
        let Ok(values) = tape.run::<Infallible>(|op, ty, args| match op {
            Op::Math(function) => Ok(functions.evaluate(function, ty, args)),
            Op::Var(var) => {
                let d = self.place.iter().position(|ends| ends.contains(&var)).expect("the call has the others");
                Ok(i64::from(if self.place[d][0] == var { tile[d].start } else { tile[d].end - 1 }) as u64)
            }
            _ => unreachable!("a bound is plain arithmetic, and has no {op:?}"),
        });
        values.into_vec()
    }
}

/// Writes expressions with no variables but the tile's.
#[derive(Default)]
struct Formulas {
    done: Map<ExprId, ExprId>,
}

impl Formulas {
    fn of(&mut self, exprs: &mut Exprs, root: ExprId) -> ExprId {
        exprs.transform(root, &mut self.done, |_, _| true, Exprs::with_args)
    }

    fn tape(&mut self, exprs: &mut Exprs, roots: impl IntoIterator<Item = ExprId>) -> Tape {
        let roots = Vec::from_iter(roots.into_iter().map(|root| self.of(exprs, root)));
        Tape::new(exprs, &roots)
    }

    /// Remembers a binding, or gives a check.
    fn take(&mut self, exprs: &mut Exprs, stmt: Stmt) -> Option<(Tape, i32, String)> {
        match stmt {
            Stmt::Let { var, value } => {
                let value = self.of(exprs, value);
                self.done.insert(exprs.var(var), value);
                None
            }
            Stmt::Assert { condition, code, message } => {
                Some((self.tape(exprs, [condition].into_iter().chain(message.values)), code, message.format))
            }
            _ => unreachable!("the entry has only checks and their bindings"),
        }
    }

    fn boxes(&mut self, exprs: &mut Exprs, regions: &[Region]) -> Boxes {
        let ends = |region: &Region| Vec::from_iter(region.dims.iter().flat_map(|dim| [dim.lo, dim.hi]));
        let roots = regions.iter().flat_map(|region| [region.used].into_iter().chain(ends(region)));
        Boxes { tape: self.tape(exprs, roots), ranks: regions.iter().map(|region| region.dims.len()).collect() }
    }
}
