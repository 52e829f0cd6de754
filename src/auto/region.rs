//! Boxes of coordinates in plain numbers, and the box that a definition reads of a producer.

use smallvec::SmallVec;

use crate::ir::{ExprId, Exprs, MAX_COORDINATE, Map, Op, Range, Scalar, Source, VarId};

/// Inclusive, and never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub lo: i64,
    pub hi: i64,
}

pub type Region = SmallVec<[Bounds; 6]>;

impl Bounds {
    /// So far out that nothing can be stored there, and near enough that sums do not overflow.
    const FAR: i128 = 1 << 40;

    pub fn of(range: Range) -> Bounds {
        let (lo, hi) = range.ints();
        let [lo, hi] = [lo, hi.max(lo)].map(|end| end.clamp(-Self::FAR, Self::FAR) as i64);
        Bounds { lo, hi }
    }

    pub fn extent(self) -> i64 {
        self.hi - self.lo + 1
    }

    pub fn hull(self, other: Bounds) -> Bounds {
        Bounds { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    pub fn is_storable(self) -> bool {
        -MAX_COORDINATE < self.lo && self.hi < MAX_COORDINATE
    }

    /// At most `extent` points from the middle, where no edge makes a footprint smaller than usual.
    pub fn middle(self, extent: i64) -> Bounds {
        let lo = self.lo + (self.extent() - extent).max(0) / 2;
        Bounds { lo, hi: self.hi.min(lo + extent - 1) }
    }
}

pub fn hull(a: Region, b: Region) -> Region {
    a.into_iter().zip(b).map(|(a, b)| a.hull(b)).collect()
}

pub fn points(region: &[Bounds]) -> f64 {
    region.iter().map(|bounds| bounds.extent() as f64).product()
}

/// Ranges that are narrower than those of the types.
#[derive(Clone, Default)]
pub struct Known {
    pub vars: Map<VarId, Range>,
    pub values: Map<Source, Range>,
}

impl Known {
    pub fn range_of(&self, exprs: &Exprs, root: ExprId) -> Range {
        let (tape, positions) = Tape::new(exprs, self, &[], &[root]);
        tape.values[positions[&root]]
    }
}

/// Expressions in a form that is quick to evaluate for many ranges of the loops' variables.
struct Tape {
    /// Final for each node that does not depend on the loops.
    values: Vec<Range>,
    steps: Vec<(usize, Step)>,
}

enum Step {
    Loop(usize),
    Apply { op: Op, to: Scalar, from: Scalar, args: SmallVec<[usize; 3]> },
}

impl Tape {
    fn new(exprs: &Exprs, known: &Known, loops: &[VarId], roots: &[ExprId]) -> (Tape, Map<ExprId, usize>) {
        let (mut tape, mut positions) = (Tape { values: Vec::new(), steps: Vec::new() }, Map::default());
        let mut varies = Vec::new();
        let mut reads = Vec::new();
        let arithmetic = exprs.postorder(roots, |id| {
            reads.extend(exprs.op(id).reads_memory().then_some(id));
            !exprs.op(id).reads_memory()
        });
        for id in reads.into_iter().chain(arithmetic) {
            let (mut value, mut step) = (exprs.range(id), None);
            match exprs.op(id) {
                Op::Var(var) if let Some(position) = loops.iter().position(|&each| each == var) => {
                    step = Some(Step::Loop(position))
                }
                Op::Var(var) => value = known.vars.get(&var).copied().unwrap_or(value),
                Op::Call(source) => value = known.values.get(&source).copied().unwrap_or(value),
                op if op.is_lanewise() => {
                    let args: SmallVec<[usize; 3]> = exprs[id].args.iter().map(|arg| positions[arg]).collect();
                    let is_varying = args.iter().any(|&arg| varies[arg]);
                    let apply = Step::Apply { op, to: exprs.scalar(id), from: exprs.scalar(exprs[id].args[0]), args };
                    if is_varying { step = Some(apply) } else { value = apply.evaluate(&tape.values, &[]) }
                }
                _ => {}
            }
            positions.insert(id, tape.values.len());
            varies.push(step.is_some());
            tape.steps.extend(step.map(|step| (tape.values.len(), step)));
            tape.values.push(value);
        }
        (tape, positions)
    }
}

impl Step {
    fn evaluate(&self, values: &[Range], loops: &[Bounds]) -> Range {
        match *self {
            Step::Loop(position) => Range::between(loops[position].lo, loops[position].hi),
            Step::Apply { op, to, from, ref args } => {
                Range::of(op, to, from, &args.iter().map(|&arg| values[arg]).collect::<SmallVec<[Range; 3]>>())
            }
        }
    }
}

/// The box around some points, as a function of the box that a definition's loops cover.
pub struct Footprint {
    tape: Tape,
    /// By dimension, where the distinct coordinates are on the tape.
    dims: Vec<Vec<usize>>,
}

impl Footprint {
    /// There is at least one point.
    pub fn new(exprs: &Exprs, known: &Known, loops: &[VarId], points: &[&[ExprId]]) -> Footprint {
        let (tape, positions) = Tape::new(exprs, known, loops, &points.concat());
        let dim = |d: usize| {
            let mut coordinates: Vec<usize> = points.iter().map(|point| positions[&point[d]]).collect();
            coordinates.sort_unstable();
            coordinates.dedup();
            coordinates
        };
        Footprint { dims: (0..points[0].len()).map(dim).collect(), tape }
    }

    pub fn over(&mut self, loops: &[Bounds]) -> Region {
        let Tape { values, steps } = &mut self.tape;
        for (position, step) in steps {
            values[*position] = step.evaluate(values, loops);
        }
        let dim = |coordinates: &Vec<usize>| coordinates.iter().map(|&at| Bounds::of(values[at])).reduce(Bounds::hull);
        self.dims.iter().filter_map(dim).collect()
    }
}
