//! Recursive stages: the order that computes each point after those that it reads, and how far back it reads.

use super::{DomainId, ExprId, Map, Program, StageId, StageKind};

/// Within its domain, the stage's definition may read the stage itself. Outside, every read of it takes `base`: the language
/// wraps each in a `select`, so that what the stage itself holds there is never used.
#[derive(Clone, Debug)]
pub struct Recursion {
    pub domain: DomainId,
    pub base: StageId,
    /// The dimensions, outermost first, each with whether it runs downwards.
    pub sweep: Vec<(usize, bool)>,
    /// For each read of the stage itself and each dimension, bounds on its offset from the point.
    pub offsets: Vec<Vec<[i128; 2]>>,
}

impl Recursion {
    /// Whether a point can need lower coordinates in a dimension, and higher ones.
    pub fn reaches(&self, d: usize) -> [bool; 2] {
        [self.offsets.iter().any(|read| read[d][0] < 0), self.offsets.iter().any(|read| read[d][1] > 0)]
    }

    /// Bounds on a sum of multiples of the offsets, over all reads and the point itself.
    pub fn spread(&self, multiples: &[(usize, i64)]) -> [i128; 2] {
        let of_read = |read: &Vec<[i128; 2]>| {
            multiples.iter().fold([0, 0], |[lo, hi], &(d, factor)| {
                let [a, b] = read[d].map(|end| end * i128::from(factor));
                [lo + a.min(b), hi + a.max(b)]
            })
        };
        self.offsets.iter().map(of_read).fold([0, 0], |all, one| [all[0].min(one[0]), all[1].max(one[1])])
    }

    /// The furthest that a read with these offsets lies ahead, along a dimension that may run downwards.
    pub fn ahead(offsets: &[[i128; 2]], (d, descends): (usize, bool)) -> i128 {
        if descends { -offsets[d][0] } else { offsets[d][1] }
    }

    pub fn descends(&self, d: usize) -> bool {
        self.sweep.contains(&(d, true))
    }
}

impl Program {
    pub fn recursion(&self, id: StageId) -> Option<&Recursion> {
        if let StageKind::Recursive(recursion) = &self.stage(id).kind { Some(recursion) } else { None }
    }

    /// Gives a recursive stage its values, unless no order can be shown to compute them. The error has the reads that stand
    /// in the way.
    pub fn define_recursion(&mut self, id: StageId, values: Vec<ExprId>) -> Result<(), Vec<String>> {
        let (coords, mut done) = (self.stage(id).coords.clone(), Map::default());
        let here = Vec::from_iter(coords.iter().map(|&var| self.exprs.var(var)));
        let (mut points, mut offsets) = (Vec::new(), Vec::new());
        for read in self.reads_of(id, &values) {
            let point = Vec::from_iter(self.exprs.args(read).iter().map(|&at| self.exprs.simplified(at, &mut done)));
            if !points.contains(&point) {
                offsets.push(self.exprs.offsets(&point, &here));
                points.push(point);
            }
        }
        let sweep = find_sweep(coords.len(), &offsets)
            .map_err(|left| Vec::from_iter(left.into_iter().map(|read| self.show_access(id, &points[read]))))?;
        let stage = &mut self.stages[id.index()];
        if let StageKind::Recursive(recursion) = &mut stage.kind {
            (recursion.sweep, recursion.offsets) = (sweep, offsets);
        }
        stage.values = values;
        self.note_definition(id.first_definition());
        Ok(())
    }
}

/// A dimension can go outermost if no read lies ahead in it. The reads that always lie behind are then dealt with, which
/// can only make the choice of the next one freer. The error has the positions of the reads that are left.
fn find_sweep(rank: usize, offsets: &[Vec<[i128; 2]>]) -> Result<Vec<(usize, bool)>, Vec<usize>> {
    let (mut left, mut sweep): (Vec<usize>, Vec<(usize, bool)>) = ((0..offsets.len()).collect(), Vec::new());
    let ahead = |read: usize, along: (usize, bool)| Recursion::ahead(&offsets[read], along);
    while sweep.len() < rank {
        let unused = (0..rank).rev().filter(|&d| sweep.iter().all(|each| each.0 != d));
        let mut choices = unused.flat_map(|d| [(d, false), (d, true)]);
        let Some(next) = choices.find(|&choice| left.iter().all(|&read| ahead(read, choice) <= 0)) else { break };
        left.retain(|&read| ahead(read, next) == 0);
        sweep.push(next);
    }
    if left.is_empty() { Ok(sweep) } else { Err(left) }
}
