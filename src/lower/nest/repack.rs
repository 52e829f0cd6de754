//! Lets vector code assume that dimension 0 is dense. A buffer in which it is not goes through a copy.
//!
//! ```text
//! allocate packed[strided ? size : 0]
//! if strided: for y, x: packed[..] = input[..]
//! let rows = strided ? packed : input
//! ```

use super::entry::Passed;
use super::{Builder, Layout, Region};
use crate::ir::{
    Block, ExprId, Exprs, Interval, MAX_COORDINATE, Memory, Range, Scalar, Source, Stmt, Type, dimension_name,
};

impl Builder<'_> {
    /// The layout through which the pipeline reaches `region` of a buffer. An output's copy goes in `after`.
    pub(super) fn repack(&mut self, passed: &Passed, region: Region, before: &mut Block, after: &mut Block) -> Layout {
        let (name, element, given) = (&passed.parameter.name, passed.parameter.element, &passed.layout);
        let width = given.dims[0].extent(&mut self.exprs);
        let conditions = [region.used, self.exprs.ne(given.strides[0], 1), self.exprs.gt(width, 1)];
        let strided = self.exprs.all(conditions);
        let region = Region { used: strided, ..region };
        let (strides, count) = self.dense_strides(name, element, &region, Memory::Heap, before);

        let exprs = &mut self.exprs;
        let packed =
            Layout { buffer: exprs.new_var(format!("{name}.packed"), Scalar::Ptr), dims: region.dims, strides };
        before.push(Stmt::Allocate { buffer: packed.buffer, element, count, memory: Memory::Heap });
        match passed.source {
            Source::Input(_) => {
                before.push(Stmt::when(strided, copy(exprs, element, given, &packed, &packed.dims, &[])))
            }
            Source::Stage(..) => {
                after.push(Stmt::when(strided, copy(exprs, element, &packed, given, &packed.dims, &[])))
            }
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
        let (mut dims, mut strides) = (Vec::new(), vec![packed.strides[0]]);
        for (d, (copied, held)) in packed.dims.iter().zip(&given.dims).enumerate() {
            let axis = dimension_name(d);
            let lo = either(format!("{axis}.first"), copied.lo, held.lo, true);
            dims.push(Interval { lo, hi: either(format!("{axis}.last"), copied.hi, held.hi, true) });
            if d > 0 {
                strides.push(either(format!("{axis}.step"), packed.strides[d], given.strides[d], false));
            }
        }
        let buffer = exprs.new_var(format!("{name}.rows"), Scalar::Ptr);
        let [if_strided, otherwise] = [packed.buffer, given.buffer].map(|var| exprs.var(var));
        before.push(Stmt::Let { var: buffer, value: exprs.select(strided, if_strided, otherwise) });
        self.buffers.add_argument(buffer, passed.descriptor);
        Layout { buffer, dims, strides }
    }
}

/// Loops over `dims`, inside loops that have fixed the later coordinates at `outer`.
fn copy(exprs: &mut Exprs, element: Scalar, from: &Layout, to: &Layout, dims: &[Interval], outer: &[ExprId]) -> Block {
    let Some((dim, inner)) = dims.split_last() else {
        let (source, index) = (from.index(exprs, outer), to.index(exprs, outer));
        return vec![Stmt::Store { buffer: to.buffer, index, value: exprs.load(element, from.buffer, source) }];
    };
    let end = exprs.add(dim.hi, 1);
    let name = dimension_name(inner.len());
    vec![
        exprs.serial_loop(name, dim.lo, end, |exprs, at| {
            copy(exprs, element, from, to, inner, &[&[at], outer].concat())
        }),
    ]
}
