//! What an operation on bytes gives over boxes of operands, found by trying every pair of values.

use crate::ir::{Op, Range, Scalar, decode_int, evaluate};

pub type Span = (i64, i64);

/// The values of a byte type. `Idx` is tried on those of `i8`.
pub fn bytes(ty: Scalar) -> Span {
    if ty.is_signed() { (-128, 127) } else { (0, 255) }
}

/// Where the rules change their case: the ends of the type, the signs, shift counts and powers of two.
pub fn ends(ty: Scalar) -> Vec<i64> {
    match ty.is_signed() {
        true => vec![-128, -127, -65, -8, -2, -1, 0, 1, 2, 7, 8, 11, 63, 64, 127],
        false => vec![0, 1, 2, 3, 7, 8, 15, 16, 100, 127, 128, 129, 254, 255],
    }
}

/// The result for each pair of bytes.
pub struct Table {
    first: i64,
    rows: Vec<Vec<i32>>,
}

impl Table {
    pub fn new(op: Op, to: Scalar, ty: Scalar) -> Table {
        let (first, last) = bytes(ty);
        let result = |a: i64, b: i64| decode_int(to, evaluate(op, to, ty, &[a as u64, b as u64])) as i32;
        Table { first, rows: (first..=last).map(|a| (first..=last).map(|b| result(a, b)).collect()).collect() }
    }

    pub fn at(&self, a: i64, b: i64) -> Range {
        let value = self.rows[(a - self.first) as usize][(b - self.first) as usize];
        Range::between(value.into(), value.into())
    }

    /// The least and greatest result in every box whose sides run between two of `ends`, which are sorted.
    pub fn boxes(&self, ends: [&[i64]; 2]) -> Vec<([Span; 2], Range)> {
        let by_row: Vec<_> = self.rows.iter().map(|row| self.hulls(ends[1], |b| (row[b], row[b]))).collect();
        let mut boxes = Vec::new();
        for (column, &(b, _)) in by_row[0].iter().enumerate() {
            let hulls = self.hulls(ends[0], |a| by_row[a][column].1);
            boxes.extend(hulls.into_iter().map(|(a, (lo, hi))| ([a, b], Range::between(lo.into(), hi.into()))));
        }
        boxes
    }

    fn hulls(&self, ends: &[i64], bounds: impl Fn(usize) -> (i32, i32)) -> Vec<(Span, (i32, i32))> {
        let place = |end: i64| (end - self.first) as usize;
        let hull =
            |a: (i32, i32), b: (i32, i32)| (if a.0 < b.0 { a.0 } else { b.0 }, if a.1 > b.1 { a.1 } else { b.1 });
        let between = |pair: &[i64]| (place(pair[0])..=place(pair[1])).map(&bounds).reduce(hull).unwrap();
        let gaps: Vec<_> = ends.windows(2).map(between).collect();
        let mut hulls = Vec::new();
        for (start, &lo) in ends.iter().enumerate() {
            let mut reached = bounds(place(lo));
            hulls.push(((lo, lo), reached));
            for (&hi, &gap) in ends[start + 1..].iter().zip(&gaps[start..]) {
                reached = hull(reached, gap);
                hulls.push(((lo, hi), reached));
            }
        }
        hulls
    }
}

/// False if any end is NaN.
pub fn encloses(outer: Range, inner: Range) -> bool {
    match (outer, inner) {
        (Range::Int(a, b), Range::Int(c, d)) => a <= c && d <= b,
        (Range::Float(a, b), Range::Float(c, d)) => a <= c && d <= b,
        (outer, _) => outer == Range::AnyFloat,
    }
}
