//! Lets code assume a layout: a declared one, or for vectors, that dimension 0 is dense.
//!
//! Vector loads need a stride that is known at compile time, but a caller may pass any view. A second copy of the loops
//! for other strides would double the code. Instead the strides are tested on entry, and a buffer that does not match
//! is copied to a temporary that does, or from one if it is an output. The one body reads through a pointer and strides
//! that are chosen at run time.
//!
//! ```text
//! allocate packed[strided ? size : 0]
//! if strided: for y, x: packed[..] = input[..]
//! let rows = strided ? packed : input
//! ```

use tintype_runtime::abi::TIN_ERROR_BOUNDS;

use super::arguments::Passed;
use super::layout::{Room, row_padding};
use super::{Builder, Layout, Region};
use crate::ir::{
    self, Block, ExprId, Exprs, Interval, MAX_COORDINATE, Memory, Message, Range, Scalar, Stmt, Type, brief,
    dimension_name,
};

impl Builder<'_> {
    /// The dimensions whose strides the code takes for granted, innermost first.
    fn assumed_strides(&self, passed: &Passed) -> Vec<(usize, i64)> {
        let (plan, strides) = (self.plan, &passed.layout.strides);
        let is_vectorized = |user| self.has_vectors(user);
        let is_worth_it = || {
            strides.first().is_some_and(|&stride| self.exprs.as_idx(stride).is_none())
                && plan.users(passed.source).any(is_vectorized)
                && !plan.users(passed.source).any(|user| plan.runs_on_gpu(user))
        };
        match plan.layouts.get(&passed.source.whole()).map(|asked| asked.value) {
            Some(ir::Layout::Interleaved(channels)) => vec![(strides.len() - 1, 1), (0, channels.into())],
            Some(ir::Layout::Planar) => vec![(0, 1)],
            None if is_worth_it() => vec![(0, 1)],
            _ => Vec::new(),
        }
    }

    /// The rooms of a copy of `region` that has the `assumed` strides.
    fn rooms_of_copy(
        &mut self,
        passed: &Passed,
        region: &Region,
        assumed: &[(usize, i64)],
        out: &mut Block,
    ) -> Vec<Room> {
        let mut room = |d: usize| Room {
            dimension: d,
            extent: region.dims[d].extent(self.exprs),
            padding: None,
            is_default: true,
        };
        let mut rooms: Vec<Room> = (0..region.dims.len()).map(&mut room).collect();
        if let &[(last, _), (_, channels)] = assumed {
            rooms.rotate_right(1);
            let at = brief(self.plan.layouts[&passed.source.whole()].location);
            let message = Message::new(format!(
                "`layout` ({at}) gives {} {channels} channels, but it is used from ",
                passed.what
            ));
            let message = message.interval(region.dims[last]).text("; `specialize` on the number of channels");
            let fits = self.exprs.le(rooms[0].extent, channels);
            self.require(region.used, fits, TIN_ERROR_BOUNDS, message, out);
            rooms[0].extent = self.exprs.idx(channels);
        } else if rooms.len() > 1 {
            rooms[0].padding = row_padding(self.exprs, rooms[0].extent, passed.parameter.element);
        }
        rooms
    }

    /// The layout through which the pipeline reaches `region` of a buffer, if it assumes anything. An
    /// output's copy goes in `after`.
    pub(super) fn repack(
        &mut self,
        passed: &Passed,
        region: Region,
        before: &mut Block,
        after: &mut Block,
    ) -> Option<Layout> {
        let (name, element, given) = (&passed.parameter.name, passed.parameter.element, &passed.layout);
        let assumed = self.assumed_strides(passed);
        let differs = assumed.iter().fold(self.exprs.bool(false), |any, &(d, stride)| {
            let extent = given.dims[d].extent(self.exprs);
            let conditions = [self.exprs.ne(given.strides[d], stride), self.exprs.gt(extent, 1)];
            let differs = self.exprs.all(conditions);
            self.exprs.or(any, differs)
        });
        if self.exprs.as_bool(differs) == Some(false) {
            return None;
        }
        let strided = self.exprs.and(region.used, differs);
        let region = Region { used: strided, ..region };
        let rooms = self.rooms_of_copy(passed, &region, &assumed, before);
        let (strides, count) = self.dense_strides(name, &rooms, strided, before);

        let (is_output, keeps_contents) = (passed.source.stage().is_some(), self.keeps_contents(passed.source));
        let exprs = &mut *self.exprs;
        let packed = Layout::new(exprs.new_var(format!("{name}.packed"), Scalar::Ptr), region.dims, strides);
        before.push(Stmt::Allocate { buffer: packed.buffer, element, count, memory: Memory::Any });
        if !is_output || keeps_contents {
            before.push(Stmt::when(strided, copy(exprs, element, given, &packed, &packed.dims, &[])));
        }
        if is_output {
            after.push(Stmt::when(strided, copy(exprs, element, &packed, given, &packed.dims, &[])));
        }

        let mut either = |part: String, if_strided: ExprId, otherwise: ExprId, is_coordinate: bool| {
            if if_strided == otherwise {
                return otherwise;
            }
            let part = format!("{name}.{part}");
            let var = match is_coordinate {
                // The last coordinate of an empty buffer lies one below its first.
                true => exprs.new_var_in(part, Type::IDX, Range::between(-MAX_COORDINATE - 1, MAX_COORDINATE)),
                false => exprs.new_var(part, exprs.ty(otherwise)),
            };
            before.push(Stmt::Let { var, value: exprs.select(strided, if_strided, otherwise) });
            exprs.var(var)
        };
        let (mut dims, mut strides) = (Vec::new(), packed.strides.clone());
        for (d, (copied, held)) in packed.dims.iter().zip(&given.dims).enumerate() {
            let axis = dimension_name(d);
            let lo = either(format!("{axis}.first"), copied.lo, held.lo, true);
            dims.push(Interval { lo, hi: either(format!("{axis}.last"), copied.hi, held.hi, true) });
            if assumed.iter().all(|&(known, _)| known != d) {
                strides[d] = either(format!("{axis}.step"), packed.strides[d], given.strides[d], false);
            }
        }
        let buffer = exprs.new_var(format!("{name}.rows"), Scalar::Ptr);
        let [if_strided, otherwise] = [packed.buffer, given.buffer].map(|var| exprs.var(var));
        before.push(Stmt::Let { var: buffer, value: exprs.select(strided, if_strided, otherwise) });
        self.parts.buffers.add_argument(buffer, passed.descriptor);
        Some(Layout::new(buffer, dims, strides))
    }
}

/// Loops over `dims`, inside loops that have fixed the later coordinates at `outer`.
fn copy(exprs: &mut Exprs, element: Scalar, from: &Layout, to: &Layout, dims: &[Interval], outer: &[ExprId]) -> Block {
    let Some((dim, inner)) = dims.split_last() else {
        let (source, index) = (from.index(exprs, outer), to.index(exprs, outer));
        return vec![Stmt::store(to.buffer, index, exprs.load(element, from.buffer, source))];
    };
    let end = exprs.add(dim.hi, 1);
    let name = dimension_name(inner.len());
    vec![
        exprs.serial_loop(name, dim.lo, end, |exprs, at| {
            copy(exprs, element, from, to, inner, &[&[at], outer].concat())
        }),
    ]
}
