//! Where the points of a stage lie in memory.

use tintype_runtime::abi::TIN_ERROR_MEMORY;

use super::checks::Message;
use super::{Builder, Region};
use crate::ir::{Block, Diagnostic, ExprId, Exprs, Interval, LoopKind, Memory, Scalar, Source, StageId, Stmt, VarId};

/// Rows start on this boundary, so that vectors do not straddle cache lines.
const ROW_ALIGNMENT: i64 = 64;
/// Up to this many elements, storage takes its greatest size in every iteration, for constant strides.
const MAX_CONSTANT_COUNT: i128 = 1 << 17;
const MAX_COUNT: f64 = (1u64 << 56) as f64;

#[derive(Clone, Debug)]
pub struct Layout {
    pub buffer: VarId,
    /// The points that can be read.
    pub dims: Vec<Interval>,
    pub strides: Vec<ExprId>,
}

impl Layout {
    pub fn index(&self, exprs: &mut Exprs, point: &[ExprId]) -> ExprId {
        let terms = point.iter().zip(&self.dims).zip(&self.strides);
        terms.fold(exprs.idx(0), |index, ((&coordinate, dim), &stride)| {
            let offset = exprs.sub(coordinate, dim.lo);
            let term = exprs.mul(offset, stride);
            exprs.add(index, term)
        })
    }
}

impl Builder<'_> {
    pub(super) fn allocate(&mut self, id: StageId, region: &Region, out: &mut Block) {
        let stage = self.program.stage(id);
        let within = |test: fn(LoopKind) -> bool| self.plan.loops_around(id).any(|axis| test(axis.kind));
        let memory = match () {
            () if within(|kind| matches!(kind, LoopKind::GpuThreads(_))) => Memory::Stack,
            () if within(LoopKind::is_gpu) => Memory::Shared,
            () => Memory::Heap,
        };
        for (value, element) in self.program.element_types(id).into_iter().enumerate() {
            let name = stage.value_name(value);
            let (strides, count) = self.dense_strides(&name, element, region, memory, out);
            if memory != Memory::Heap && self.exprs.as_idx(count).is_none() {
                let cause = format!(
                    "stage `{name}` is computed inside a GPU kernel, but its size there has no small constant bound"
                );
                let remedy = "compute it within a smaller tile, `bound` its other dimensions, or use `compute_root`";
                self.mistakes.push(Diagnostic::new(self.plan.stage(id).placed_at, cause, remedy));
            }
            let buffer = self.exprs.new_var(name, Scalar::Ptr);
            out.push(Stmt::Allocate { buffer, element, count, memory });
            self.layouts.insert(Source::Stage(id, value as u8), Layout { buffer, dims: region.dims.clone(), strides });
        }
    }

    /// The strides and the element count of storage for `region`, with dimension 0 innermost.
    pub(super) fn dense_strides(
        &mut self,
        name: &str,
        element: Scalar,
        region: &Region,
        memory: Memory,
        out: &mut Block,
    ) -> (Vec<ExprId>, ExprId) {
        let exprs = &mut self.exprs;
        let row = ROW_ALIGNMENT / i64::from(element.bytes());
        let (mut strides, mut count, mut estimate) = (Vec::new(), exprs.idx(1), exprs.float(Scalar::F64, 1.0));
        for (d, dim) in region.dims.iter().enumerate() {
            let mut extent = dim.extent(exprs);
            let most = exprs.upper_bound(extent).max(1);
            if exprs.as_int(count).is_some_and(|count| count.saturating_mul(most) <= MAX_CONSTANT_COUNT) {
                extent = exprs.idx(most as i64);
            }
            if d == 0 && region.dims.len() > 1 && memory == Memory::Heap && most > row.into() {
                let rows = exprs.div_ceil(extent, row);
                extent = exprs.mul(rows, row);
            }
            strides.push(count);
            count = exprs.mul(count, extent);
            let extent = exprs.cast(Scalar::F64, extent);
            estimate = exprs.mul(estimate, extent);
        }
        if exprs.as_idx(count).is_none() {
            count = exprs.select(region.used, count, 0);
        }
        if memory == Memory::Heap && exprs.range(count).ints().1 > MAX_COUNT as i128 {
            let fits = exprs.le(estimate, MAX_COUNT);
            let message = Message::new(format!(
                "`{name}` would need more memory than can be addressed; compute it in smaller pieces"
            ));
            self.require(region.used, fits, TIN_ERROR_MEMORY, message, out);
        }
        (strides, count)
    }
}
