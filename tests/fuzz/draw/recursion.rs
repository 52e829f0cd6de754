//! Stages that read themselves.

use tintype::Type;

use super::algorithm::Author;
use super::dependences::chained;
use super::expressions::Scope;
use crate::case::{Stage, StageKind};
use crate::expr::{Domain, Expr, Op, Source, apply, idx};

/// How far back a recursion reads, in the dimension that goes outermost.
pub const MAX_DEPTH: i32 = 3;

impl Author<'_> {
    /// Returns the stage for others to read.
    pub fn recursion(&mut self, sources: &[Source]) -> usize {
        let (id, rank, types) = (self.case.stages.len(), self.any_rank().clamp(1, 4), self.any_types());
        let (domain, scope) = (self.whole_box(rank, true), Scope::over((0..rank).map(Expr::coordinate).collect()));
        // The dimensions, outermost first, each with the direction in which it runs.
        let mut sweep: Vec<(usize, i32)> = (0..rank).rev().map(|d| (d, self.dice.pick(&[1, 1, 1, -1]))).collect();
        if self.dice.chance(30) {
            self.dice.0.shuffle(&mut sweep);
        }
        let read_by_base = if self.dice.chance(40) { &sources[..1] } else { &[] };
        let (values, mut step) =
            (self.values(&types, &scope, read_by_base, false), self.values(&types, &scope, sources, false));
        for value in &mut step {
            for _ in 0..1 + self.dice.weighted(&[50, 35, 15]) {
                let (args, at) = (self.earlier_point(&sweep, &scope), self.dice.below(types.len()));
                let earlier = Expr { op: Op::Read(Source::Stage(id), at), ty: types[at], args };
                *value = match self.dice.chance(85) {
                    true => chained(earlier, value.clone()),
                    false => self.combine(earlier.cast(value.ty), value.clone()),
                };
            }
        }
        let last =
            Vec::from_iter(sweep.iter().map(|&(d, direction)| (d, domain.ends(d)[usize::from(direction > 0)].clone())));
        self.case.stages.push(Stage { domain: Some(domain), step, ..Stage::new(StageKind::Recursive, rank, values) });
        if self.dice.chance(65) {
            return id;
        }
        // Where only the last row or the last point is read, little need be kept.
        let fixed = &last[..1 + self.dice.below(rank)];
        let mut free = (0..).map(Expr::coordinate);
        let at = |d| fixed.iter().find(|each| each.0 == d).map_or_else(|| free.next().unwrap(), |each| each.1.clone());
        let point: Vec<Expr> = (0..rank).map(at).collect();
        self.copy_of(id, rank - fixed.len(), &point)
    }

    fn earlier_point(&mut self, sweep: &[(usize, i32)], scope: &Scope) -> Vec<Expr> {
        let (mut point, level) =
            (scope.point.clone(), if self.dice.chance(40) { 0 } else { self.dice.below(sweep.len()) });
        let (d, direction) = sweep[level];
        point[d] = point[d].clone().plus(-direction * self.dice.pick(&[1, 1, 1, 1, 2, MAX_DEPTH]));
        for &(d, direction) in &sweep[level + 1..] {
            point[d] = match self.dice.weighted(&[30, 30, 25, 8, 7]) {
                0 => continue,
                1 => point[d].clone().plus(-direction),
                2 => point[d].clone().plus(self.dice.between(-2, 2)),
                3 => apply("a - b", [point[d].clone(), self.gathered(scope)]),
                _ => self.wild_coordinate(point[d].clone(), 0, scope),
            };
        }
        point
    }

    /// A domain for a stage to be defined over.
    pub fn whole_box(&mut self, rank: usize, may_be_empty: bool) -> Domain {
        let (mut domain, shaped) = (self.new_domain(), self.shaped_input().filter(|_| self.dice.chance(60)));
        for d in 0..rank {
            let most = if d == 0 { [70, 24, 12, 5][rank - 1] } else { [0, 12, 4, 3][rank - 1] };
            let min =
                if self.dice.chance(10) { self.small_param() } else { idx(self.dice.pick(&[0, 0, 0, 1, -3, -6])) };
            domain.parts.extend(match self.dice.weighted(&[78, 20, 2]) {
                _ if let Some(input) = shaped.filter(|&input| d < self.case.inputs[input].rank) => {
                    [Op::Origin(input, d), Op::Extent(Source::Input(input), d)].map(|op| Expr::leaf(op, Type::Idx))
                }
                1 => [min, self.small_param().plus(if may_be_empty { 0 } else { 2 })],
                2 if may_be_empty => [min, idx(0)],
                _ => [min, idx(self.dice.between(1, most))],
            });
        }
        domain
    }

    /// Adds a stage that is each value of stage `id` at `point`.
    pub fn copy_of(&mut self, id: usize, rank: usize, point: &[Expr]) -> usize {
        self.case.stages.push(Stage::new(StageKind::Plain, rank, self.case.reads_of(id, point)));
        self.case.stages.len() - 1
    }
}

/// The dimensions of recursive stage `id`, outermost first, in the order that the compiler is likely to choose.
pub fn sweep(stage: &Stage, id: usize) -> Vec<usize> {
    let reads = stage.step.iter().flat_map(Expr::nodes).filter(|node| node.op.source() == Some(Source::Stage(id)));
    let (mut reads, mut left): (Vec<&Expr>, Vec<usize>) = (reads.collect(), (0..stage.rank).rev().collect());
    let offset = |read: &Expr, d: usize| match read.args[d].base_and_offset() {
        (Some(base), offset) if base.op == Op::Coordinate(d) => Some(offset),
        _ => None,
    };
    let mut order = Vec::new();
    while !left.is_empty() {
        let runs = |d, direction: i32| reads.iter().all(|read| offset(read, d).is_some_and(|by| by * direction <= 0));
        let d = left.remove(left.iter().position(|&d| runs(d, 1) || runs(d, -1)).unwrap_or(0));
        reads.retain(|read| offset(read, d) == Some(0));
        order.push(d);
    }
    order
}
