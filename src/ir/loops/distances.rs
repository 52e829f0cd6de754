//! How far apart two iterations can be, given equations that hold between them.
//!
//! Each unknown is the difference of one value between a second iteration and a first: of a loop's counter, or of a part of
//! a coordinate. Bounds are narrowed until they settle. That never loses a solution, so "none" can be trusted.

/// Stands for no bound. Any two coordinates are closer than this.
pub const FAR: i128 = 1 << 64;
const MAX_ROUNDS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Relation {
    /// The multiples add up to the constant.
    Sum(Vec<(usize, i128)>, i128),
    /// `fused` counts through `outer` and then `inner`, whose extent is not known.
    Fused { inner: usize, outer: usize, fused: usize },
    /// `output` is the same where all the `inputs` are.
    Function { inputs: Vec<usize>, output: usize },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Distances {
    bounds: Vec<[i128; 2]>,
    relations: Vec<Relation>,
}

impl Distances {
    pub fn len(&self) -> usize {
        self.bounds.len()
    }

    /// A new unknown, of at most this magnitude.
    pub fn add(&mut self, most: i128) -> usize {
        let most = most.clamp(0, FAR);
        self.bounds.push([-most, most]);
        self.bounds.len() - 1
    }

    pub fn relate(&mut self, relation: Relation) {
        self.relations.push(relation);
    }

    /// These distances with one unknown between `lo` and `hi`, unless there are none.
    pub fn with(&self, unknown: usize, [lo, hi]: [i128; 2]) -> Option<Distances> {
        let [least, most] = self.bounds[unknown];
        (least <= hi && lo <= most).then_some(())?;
        let mut narrowed = self.clone();
        narrowed.bounds[unknown] = [least.max(lo), most.min(hi)];
        narrowed.settled()
    }

    pub fn may_differ(&self, unknown: usize) -> bool {
        self.with(unknown, [1, FAR]).is_some() || self.with(unknown, [-FAR, -1]).is_some()
    }

    /// From the second iteration to the first.
    pub fn reversed(&self) -> Distances {
        let reverse = |relation: &Relation| match relation {
            Relation::Sum(terms, constant) => Relation::Sum(terms.clone(), -constant),
            other => other.clone(),
        };
        let bounds = self.bounds.iter().map(|&[lo, hi]| [-hi, -lo]).collect();
        Distances { bounds, relations: self.relations.iter().map(reverse).collect() }
    }

    pub fn settled(mut self) -> Option<Distances> {
        for _ in 0..MAX_ROUNDS {
            let before = self.bounds.clone();
            self.relations.iter().try_for_each(|relation| narrow(&mut self.bounds, relation))?;
            if self.bounds == before {
                break;
            }
        }
        Some(self)
    }
}

fn limit(bounds: &mut [i128; 2], lo: i128, hi: i128) -> Option<()> {
    *bounds = [bounds[0].max(lo), bounds[1].min(hi)];
    (bounds[0] <= bounds[1]).then_some(())
}

fn narrow(bounds: &mut [[i128; 2]], relation: &Relation) -> Option<()> {
    match *relation {
        Relation::Sum(ref terms, constant) => {
            for (position, &(unknown, factor)) in terms.iter().enumerate() {
                let mut rest = [constant; 2];
                for (_, &(other, by)) in terms.iter().enumerate().filter(|each| each.0 != position) {
                    let [a, b] = bounds[other].map(|end| end * by);
                    rest = [rest[0] - a.max(b), rest[1] - a.min(b)];
                }
                let [lo, hi] = if factor > 0 { rest } else { [-rest[1], -rest[0]] };
                limit(&mut bounds[unknown], -(-lo).div_euclid(factor.abs()), hi.div_euclid(factor.abs()))?;
            }
        }
        Relation::Fused { inner, outer, fused } => {
            // Once for lower bounds, and once for upper ones, as the lower bounds of the negations.
            for (end, sign) in [(0, 1), (1, -1)] {
                let least = |bounds: &[[i128; 2]], unknown: usize| bounds[unknown][end] * sign;
                let raise = |bounds: &mut [[i128; 2]], unknown: usize, to: i128| match sign {
                    1 => limit(&mut bounds[unknown], to, FAR),
                    _ => limit(&mut bounds[unknown], -FAR, -to),
                };
                if least(bounds, outer) > 0 || least(bounds, outer) == 0 && least(bounds, inner) >= 0 {
                    raise(bounds, fused, least(bounds, outer).max(least(bounds, inner)).min(1))?;
                }
                if least(bounds, fused) >= 0 {
                    raise(bounds, outer, 0)?;
                    if bounds[outer] == [0, 0] {
                        raise(bounds, inner, least(bounds, fused))?;
                    }
                }
            }
        }
        Relation::Function { ref inputs, output } => {
            if inputs.iter().all(|&input| bounds[input] == [0, 0]) {
                limit(&mut bounds[output], 0, 0)?;
            }
        }
    }
    Some(())
}
