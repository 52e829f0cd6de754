//! Where the points of a stage lie in memory.
//!
//! Storage is a dense array over the region that one iteration needs at the loop where the stage is stored, and an
//! index is the sum of each coordinate's offset times its stride. Three things adjust that for speed. A small array
//! takes its greatest size in every iteration, which makes its strides constants. Rows are padded to cache lines, and
//! by one line more where they would compete for the same cache sets. And the dimension along which a window slides is
//! folded into a ring buffer, indexed by the coordinate modulo its size.

use tintype_runtime::abi::{TIN_ERROR_BOUNDS, TIN_ERROR_MEMORY};

use super::Builder;
use super::memory::MAX_STACK_BYTES;
use super::sites::Realization;
use super::steps::Stepping;
use crate::ir::{Block, ExprId, Exprs, Interval, Message, Scalar, Source, StageId, Stmt, VarId, brief};

/// Rows start on this boundary, so that vectors do not straddle cache lines.
const ROW_ALIGNMENT: i64 = 64;
/// A column of rows that are a multiple of this many cache lines apart uses at most 4 of the first cache's 64 sets.
const CROWDING_LINES: i64 = 16;
/// Up to this many elements, storage takes its greatest size in every iteration, for constant strides.
const MAX_CONSTANT_COUNT: i128 = 1 << 17;
const MAX_COUNT: f64 = (1u64 << 56) as f64;
/// The bytes between the halves of a large stage, so that a point and its successor differ in their lowest 12 bits.
const HALVES_GAP: i64 = 33 * ROW_ALIGNMENT;
/// A wider window is not folded unless the schedule says so.
const MAX_WINDOW: i128 = 1 << 12;

#[derive(Clone, Debug)]
pub struct Layout {
    pub buffer: VarId,
    /// The points that can be read.
    pub dims: Vec<Interval>,
    pub strides: Vec<ExprId>,
    /// The dimensions that are rings, and their sizes.
    pub folds: Vec<(usize, i64)>,
    pub diagonals: Option<Diagonals>,
    /// Where the half that is in use starts, if there are two.
    pub offset: Option<ExprId>,
}

/// A sum of multiples of two coordinates takes the place of the first. That dimension is a ring, and the other is innermost.
#[derive(Clone, Copy, Debug)]
pub struct Diagonals {
    pub multiples: [(usize, i64); 2],
}

impl Layout {
    pub fn new(buffer: VarId, dims: Vec<Interval>, strides: Vec<ExprId>) -> Layout {
        Layout { buffer, dims, strides, folds: Vec::new(), diagonals: None, offset: None }
    }

    /// The same without diagonals, and where `point` lies in that.
    pub fn straightened(&self, exprs: &mut Exprs, point: &mut [ExprId]) -> Layout {
        if let Some(Diagonals { multiples }) = self.diagonals {
            let [a, b] = multiples.map(|(d, factor)| exprs.mul(point[d], factor));
            point[multiples[0].0] = exprs.add(a, b);
        }
        Layout { diagonals: None, ..self.clone() }
    }

    pub fn is_folded(&self, d: usize) -> bool {
        self.folds.iter().any(|fold| fold.0 == d)
    }

    pub fn index(&self, exprs: &mut Exprs, point: &[ExprId]) -> ExprId {
        if self.diagonals.is_some() {
            let mut point = point.to_vec();
            return self.straightened(exprs, &mut point).index(exprs, &point);
        }
        point.iter().enumerate().fold(self.offset.unwrap_or_else(|| exprs.idx(0)), |index, (d, &coordinate)| {
            let offset = match self.folds.iter().find(|fold| fold.0 == d) {
                Some(&(_, size)) => exprs.rem(coordinate, size),
                None => exprs.sub(coordinate, self.dims[d].lo),
            };
            let term = exprs.mul(offset, self.strides[d]);
            exprs.add(index, term)
        })
    }
}

/// The room that one dimension takes.
pub struct Room {
    pub dimension: usize,
    pub extent: ExprId,
    /// The extent is rounded up to a multiple of this.
    pub padding: Option<i64>,
    /// Whether the padding is a cache line. Shorter rows then get none, which would multiply their memory, and a row gets
    /// one more line where rows would fall in few of the cache's sets.
    pub is_default: bool,
}

/// The padding of the innermost of several dimensions.
pub fn row_padding(exprs: &Exprs, extent: ExprId, element: Scalar) -> Option<i64> {
    Some(ROW_ALIGNMENT / i64::from(element.bytes())).filter(|&row| exprs.upper_bound(extent) > row.into())
}

impl Builder<'_> {
    /// Settles a stage's layout. Its allocation goes where the schedule puts it, and checks go in `out`. Gives the
    /// elements in each value's buffer.
    pub(super) fn lay_out(&mut self, realization: &Realization, out: &mut Block) -> Vec<ExprId> {
        let (id, mut folds) = (realization.id, self.folds(realization, out));
        let (stage, memory) = (self.plan.stage(id), self.memory_for(id));
        let (mut order, diagonals, mut halves) =
            (stage.storage_order.clone(), realization.diagonals.map(|it| it.0), Vec::new());
        if let Some((Diagonals { multiples: [(ring, _), (dense, _)] }, size)) = realization.diagonals {
            folds = vec![(ring, size)];
            order.sort_by_key(|&d| d != dense);
        }
        let (stored, allocated) = (self.stored[&id].clone(), self.allocated[&id].clone());
        let (mut allocations, mut counts) = (Block::new(), Vec::new());
        for (value, element) in self.program.element_types(id).into_iter().enumerate() {
            let room = |(position, &d): (usize, &usize)| {
                let [mut extent, piece] = [&allocated, &stored].map(|region| region.dims[d].extent(self.exprs));
                if let Some(&(_, size)) = folds.iter().find(|fold| fold.0 == d) {
                    extent = self.exprs.idx(size);
                } else if extent != piece {
                    let most = self.exprs.upper_bound(piece).clamp(1, i32::MAX.into());
                    extent = self.exprs.min(extent, most as i64);
                }
                let is_row = position == 0 && stored.dims.len() > 1 && memory.may_be_heap();
                let by_default = row_padding(self.exprs, extent, element).filter(|_| is_row);
                let asked = stage.dims[d].padding.map(|asked| asked.value);
                Room { dimension: d, extent, padding: asked.or(by_default), is_default: asked.is_none() }
            };
            let rooms: Vec<Room> = order.iter().enumerate().map(room).collect();
            let name = self.program.stage(id).value_name(value);
            let (strides, mut count) = self.dense_strides(&name, &rooms, allocated.used, &mut allocations);
            if self.program.repeated(id).is_some() {
                let gap = if self.exprs.upper_bound(count) > MAX_CONSTANT_COUNT {
                    HALVES_GAP / i64::from(element.bytes())
                } else {
                    0
                };
                halves.push(self.exprs.add(count, gap));
                count = self.exprs.add(count, halves[value]);
            }
            self.check_size(id, memory, element, count);
            if self.plan.is_inside_lanes(id) && self.exprs.as_idx(count).is_none() {
                let cause = format!(
                    "stage `{name}` is computed inside a vectorized loop, but its size has no small constant bound"
                );
                self.refuse(stage.placed_at, cause, "compute it further in, or at the loop over vectors");
            }
            let buffer = self.exprs.new_var(name, Scalar::Ptr);
            self.exprs.set_location(buffer, stage.storage.map(|asked| asked.location));
            let layout =
                Layout { buffer, dims: stored.dims.clone(), strides, folds: folds.clone(), diagonals, offset: None };
            allocations.extend(self.describe_storage(id, &layout, element, &rooms));
            allocations.push(Stmt::Allocate { buffer, element, count, memory });
            self.layouts.insert(Source::Stage(id, value as u8), layout);
            counts.push(count);
        }
        self.allocations.entry(stage.allocation_site).or_default().extend(allocations);
        if !halves.is_empty() {
            let none = self.exprs.idx(0);
            self.stepping.insert(id, Stepping::new(halves));
            self.turn_to(id, Some(none));
        }
        counts
    }

    fn folds(&mut self, realization: &Realization, out: &mut Block) -> Vec<(usize, i64)> {
        let (id, mut folds) = (realization.id, Vec::new());
        for (d, dim) in self.plan.stage(id).dims.iter().enumerate() {
            let around = realization.around_window[d].extent(self.exprs);
            let most = self.exprs.upper_bound(around).max(1);
            if let Some(asked) = dim.fold {
                if most > asked.value.into() {
                    self.check_fold(realization, d, out);
                }
                folds.push((d, asked.value));
            } else if realization.may_fold == Some(d) && most <= MAX_WINDOW {
                folds.extend(self.automatic_fold(id, d, most as i64).map(|size| (d, size)));
            }
        }
        folds
    }

    fn automatic_fold(&mut self, id: StageId, d: usize, window: i64) -> Option<i64> {
        let (plan, is_innermost) = (self.plan, self.plan.stage(id).storage_order[0] == d);
        let is_vectorized = |user| self.has_vectors(user);
        // A vector would wrap around the ring.
        if plan.is_lent(id) || (is_innermost && plan.users(Source::Stage(id, 0)).any(is_vectorized)) {
            return None;
        }
        // A remainder costs little once for each row, but not for each element.
        let size = if is_innermost { (window as u64).next_power_of_two() as i64 } else { window };
        let unfolded = self.stored[&id].dims[d].extent(self.exprs);
        (i128::from(size) < self.exprs.upper_bound(unfolded)).then_some(size)
    }

    fn check_fold(&mut self, realization: &Realization, d: usize, out: &mut Block) {
        let (stage, window) = (self.plan.stage(realization.id), &realization.window);
        let asked = stage.dims[d].fold.expect("the caller saw it");
        let (name, dimension, size) = (
            &self.program.stage(realization.id).name,
            self.program.dimension(crate::ir::Source::Stage(realization.id, 0), d),
            asked.value,
        );
        let extent = window.dims[d].extent(self.exprs);
        let (fits, least) = (self.exprs.le(extent, size), self.exprs.lower_bound(extent));
        if least > size.into() {
            let cause = format!(
                "dimension {dimension} of `{name}` is folded to {size}, but {least} or more are needed at once"
            );
            return self.refuse(asked.location, cause, "use a larger ring, or compute the stage further in");
        }
        let at = brief(asked.location);
        let message = Message::new(format!(
            "`fold_storage` ({at}) keeps {size} of dimension {dimension} of `{name}`, but coordinates "
        ));
        let message = message.interval(window.dims[d]).text(" are needed at once; use a larger ring");
        self.require(window.used, fits, TIN_ERROR_BOUNDS, message, out);
    }

    /// The strides, by dimension, and the element count of storage that has `rooms`, innermost first.
    pub(super) fn dense_strides(
        &mut self,
        name: &str,
        rooms: &[Room],
        used: ExprId,
        out: &mut Block,
    ) -> (Vec<ExprId>, ExprId) {
        let exprs = &mut *self.exprs;
        let (mut count, mut estimate) = (exprs.idx(1), exprs.float(Scalar::F64, 1.0));
        let mut strides = vec![count; rooms.len()];
        for (position, &Room { dimension, mut extent, padding, is_default }) in rooms.iter().enumerate() {
            let most = exprs.upper_bound(extent).max(1);
            if exprs.as_int(count).is_some_and(|count| count.saturating_mul(most) <= MAX_CONSTANT_COUNT) {
                extent = exprs.idx(most as i64);
            }
            // Rows are then seen to lie apart.
            if position + 1 < rooms.len() {
                extent = exprs.max(extent, 1);
            }
            if let Some(padding) = padding {
                let mut pieces = exprs.div_ceil(extent, padding);
                if is_default && exprs.upper_bound(pieces) >= CROWDING_LINES.into() {
                    let (phase, more) = (exprs.rem(pieces, CROWDING_LINES), exprs.add(pieces, 1));
                    let is_crowding = exprs.eq(phase, 0);
                    pieces = exprs.select(is_crowding, more, pieces);
                }
                let padded = exprs.mul(pieces, padding);
                let is_padded = if is_default { exprs.gt(extent, padding) } else { exprs.bool(true) };
                extent = exprs.select(is_padded, padded, extent);
            }
            strides[dimension] = count;
            count = exprs.mul(count, extent);
            let extent = exprs.cast(Scalar::F64, extent);
            estimate = exprs.mul(estimate, extent);
        }
        let fits = exprs.le(estimate, MAX_COUNT);
        // What might go on the stack keeps its constant size.
        if exprs.as_idx(count).is_none_or(|count| count > MAX_STACK_BYTES) || exprs.as_bool(fits) == Some(false) {
            count = exprs.select(used, count, 0);
        }
        let message = Message::new(format!(
            "`{name}` would need more memory than can be addressed; compute it in smaller pieces"
        ));
        if exprs.as_bool(fits).is_some() || exprs.range(count).ints().1 > MAX_COUNT as i128 {
            self.require(used, fits, TIN_ERROR_MEMORY, message, out);
        }
        (strides, count)
    }
}
