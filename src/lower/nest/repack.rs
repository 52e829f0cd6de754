//! Lets code assume a layout: a declared one, or for vectors, that dimension 0 is dense.
//!
//! Vector loads need a stride that is known at compile time, but a caller may pass any view. A second copy of the loops
//! for other strides would double the code. Instead the strides are tested on entry, and a buffer that does not match
//! is copied to a temporary that does, or from one if it is an output. The one body reads through a pointer and strides
//! that are chosen at run time. The runtime makes the copy, so that no pipeline has to compile it, and
//! it warns of a large one, which only a call can reveal.
//!
//! ```text
//! allocate packed[strided ? size : 0]
//! if strided: tin_repack(context, .., &input[..], &packed[0], shape)
//! let rows = strided ? packed : input
//! ```

use tintype_runtime::abi::TIN_ERROR_BOUNDS;

use super::arguments::Passed;
use super::layout::{Room, row_padding};
use super::{Builder, Layout, Region};
use crate::ir::{
    self, Block, ExprId, Interval, LoopKind, MAX_COORDINATE, Memory, Message, Op, Range, Runtime, Scalar, Stmt, Type,
    brief, dimension_name, text_constant,
};

impl Builder<'_> {
    /// The dimensions whose strides the code takes for granted, innermost first.
    fn assumed_strides(&self, passed: &Passed) -> Vec<(usize, i64)> {
        let (plan, strides) = (self.plan, &passed.layout.strides);
        let is_vectorized = |user| self.has_vectors(user);
        let is_worth_it = || {
            strides.first().is_some_and(|&stride| self.exprs.as_idx(stride).is_none())
                && plan.users(passed.source).any(is_vectorized)
                && !plan.is_used_on_gpu(passed.source)
        };
        match plan.layouts.get(&passed.source.whole()).map(|asked| asked.value) {
            Some(layout) if let Some(pixels) = layout.pixels(strides.len()) => {
                vec![(pixels.within, 1), (pixels.along, pixels.channels.into())]
            }
            Some(ir::Layout::Planar) => vec![(0, 1)],
            Some(ir::Layout::DenseAlong(d)) => vec![(d as usize, 1)],
            None if is_worth_it() => vec![(0, 1)],
            _ => Vec::new(),
        }
    }

    /// The caller's layout. A kernel takes any strides, and has its fastest body for the declared ones.
    pub(super) fn with_usual_strides(&mut self, passed: &Passed, out: &mut Block) -> Layout {
        let mut layout = passed.layout.clone();
        let declared = if self.plan.is_used_on_gpu(passed.source) { self.assumed_strides(passed) } else { Vec::new() };
        for (d, stride) in layout.strides.iter_mut().enumerate().filter(|_| !declared.is_empty()) {
            // A variable of its own is not expected to have the stride of another variant, or of a planar buffer.
            let usual = declared.iter().find(|each| each.0 == d).map(|each| each.1);
            if let Some(original) = self.exprs.as_var(*stride).filter(|_| d == 0 || usual.is_some()) {
                let var = self.exprs.new_var_like(original);
                out.push(Stmt::Let { var, value: *stride });
                self.parts.usual_strides.extend(Some(var).zip(usual));
                *stride = self.exprs.var(var);
            }
        }
        layout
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
        let within = assumed[0].0;
        rooms[..=within].rotate_right(1);
        if let &[_, (_, channels)] = assumed {
            let at = brief(self.plan.layouts[&passed.source.whole()].location);
            let message = Message::new(format!(
                "`layout` ({at}) gives {} {channels} channels, but it is used from ",
                passed.what
            ));
            let message = message.interval(region.dims[within]).text("; `specialize` on the number of channels");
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
        if self.plan.is_used_on_gpu(passed.source) {
            return None;
        }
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
        let packed = Layout::new(self.exprs.new_var(format!("{name}.packed"), Scalar::Ptr), region.dims, strides);
        before.push(Stmt::Allocate { buffer: packed.buffer, element, count, memory: Memory::Any });
        if !is_output || keeps_contents {
            before.push(Stmt::when(strided, self.copy(passed, &assumed, [given, &packed], &packed.dims)));
        }
        if is_output {
            after.push(Stmt::when(strided, self.copy(passed, &assumed, [&packed, given], &packed.dims)));
        }

        let exprs = &mut *self.exprs;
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

    /// What the runtime prints of a copy. Its placeholders take the caller's strides in the `assumed` dimensions.
    fn warning(&self, passed: &Passed, assumed: &[(usize, i64)]) -> String {
        let declared = self.plan.layouts.get(&passed.source.whole()).map(|asked| asked.location);
        let loops = self.plan.users(passed.source).flat_map(|user| self.plan.nest(user).loops());
        let vectorized = loops.filter(|axis| axis.kind == LoopKind::Vector).map(|axis| axis.location).next();
        let at = brief(declared.or(vectorized).unwrap_or(self.signature.location));
        let (pipeline, name) = (&self.signature.name, &passed.parameter.name);
        let role = if passed.source.stage().is_some() { "output" } else { "input" };
        let start = Message::new(format!("warning: {at}: `{pipeline}` copies {role} `{name}` in each call, "));
        let cause = match *assumed {
            [_, (_, channels)] => {
                format!("since its channels have the stride %d and its pixels %d, not 1 and {channels}")
            }
            [(d @ 1.., _)] => format!("since its dimension {d} has the stride %d, not 1"),
            _ => "since its first dimension has the stride %d, not 1".into(),
        };
        format!("{}{cause}\n  help: say how it lies in memory, with `interleaved` or `layout`", start.format)
    }

    /// Copies `dims` of a buffer between the caller's layout and the `assumed` one.
    fn copy(
        &mut self,
        passed: &Passed,
        assumed: &[(usize, i64)],
        [from, to]: [&Layout; 2],
        dims: &[Interval],
    ) -> Block {
        // A pipeline that asks for no threads starts none.
        let mut nests = self.plan.order.iter().flat_map(|&id| &self.plan.stage(id).nests);
        let is_parallel = nests.any(|nest| nest.loops().any(|axis| axis.kind == LoopKind::Parallel));
        let (warning, element, exprs) = (self.warning(passed, assumed), passed.parameter.element, &mut *self.exprs);
        let mut shape = [assumed[0], assumed[assumed.len() - 1]].map(|(d, _)| passed.layout.strides[d]).to_vec();
        shape.extend([element.bytes().into(), is_parallel.into(), dims.len() as i64].map(|value| exprs.idx(value)));
        for (d, dim) in dims.iter().enumerate() {
            shape.extend([dim.extent(exprs), from.strides[d], to.strides[d]]);
        }
        let values = shape.into_iter().map(|value| exprs.cast(Scalar::I64, value)).collect();
        let var = exprs.new_var("shape", Scalar::Ptr);

        let mut args = vec![exprs.var(self.context), exprs.null()];
        args.extend([&passed.parameter.name, &warning].map(|text| text_constant(exprs, &mut self.parts.data, text)));
        let first: Vec<ExprId> = dims.iter().map(|dim| dim.lo).collect();
        for (layout, written) in [(from, false), (to, true)] {
            let place = [exprs.var(layout.buffer), layout.index(exprs, &first)];
            args.push(exprs.build(Op::Address { element, written }, Type::PTR, &place));
        }
        args.push(exprs.var(var));
        vec![Stmt::Pack { var, values }, Stmt::call(Runtime::Repack, args)]
    }
}
