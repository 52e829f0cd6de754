//! Calls of extern stages, and the `tin_buffer` descriptors that code makes for itself.

use indexmap::IndexMap;
use tintype_runtime::abi::{TIN_ABI_VERSION, TIN_BUFFER_READ_ONLY};

use super::flatten::in_vectors;
use super::layout::Room;
use super::{Builder, Layout, Region};
use crate::ir::{
    Block, DefinitionId, ExprId, Exprs, Extern, Interval, MAX_BUFFER_RANK, Memory, Op, Runtime, Scalar, Source,
    StageKind, Stmt, Type, dimension_name,
};
use crate::lower::Convention;

/// What a copy moves at a time.
const COPIED_BYTES: i64 = 32;

/// The words of a `tin_buffer` whose first point is at `host`.
pub fn descriptor(exprs: &mut Exprs, element: Scalar, host: ExprId, layout: &Layout, is_written: bool) -> Vec<ExprId> {
    let code = element.element().expect("buffers that leave the pipeline have an element type").code();
    let pairs =
        [(TIN_ABI_VERSION, code), (layout.dims.len() as u32, if is_written { 0 } else { TIN_BUFFER_READ_ONLY })];
    let mut words =
        pairs.map(|(low, high)| exprs.constant(Scalar::U64, u64::from(low) | u64::from(high) << 32)).to_vec();
    words.extend([host, exprs.null()]);
    for (dim, &stride) in layout.dims.iter().zip(&layout.strides) {
        words.extend([dim.lo, dim.extent(exprs), stride].map(|field| exprs.cast(Scalar::I64, field)));
    }
    words.resize(4 + 3 * MAX_BUFFER_RANK, exprs.int(Scalar::I64, 0));
    words
}

impl Builder<'_> {
    pub(super) fn call_extern(&mut self, id: DefinitionId, region: &Region, out: &mut Block) {
        let stage = self.program.stage(id.stage);
        let StageKind::Extern(call) = &stage.kind else { unreachable!("its nest says so") };
        let mut boxes: IndexMap<Source, Region> = IndexMap::new();
        for (source, read) in self.accesses(id, region) {
            let all = boxes.get(&source).map(|earlier| earlier.hull(self.exprs, &read));
            boxes.insert(source, all.unwrap_or(read));
        }
        boxes.insert(Source::Stage(id.stage, 0), region.clone());
        if self.convention.is_none_or(|convention| convention == Convention::Exported) {
            return;
        }
        let (mut values, mut before, mut after) = (Vec::new(), Block::new(), Block::new());
        for (&source, part) in &boxes {
            let written = (source.stage() == Some(id.stage)).then_some(&mut after);
            values.extend(self.lend(source, &part.dims, &mut before, written));
        }
        let var = self.exprs.new_var(format!("{}.buffers", stage.name), Scalar::Ptr);

        let mut args = vec![self.exprs.var(self.context), self.exprs.var(var)];
        let (callee, lack) = match self.convention {
            Some(Convention::Typed) => {
                let lack = ("calls a Rust closure, which emitted code cannot", "use `Extern::c`");
                (Runtime::Extern(self.parts.externs.len()), call.callee.symbol.is_none().then_some(lack))
            }
            _ => {
                let handle = self.exprs.new_var(format!("{}.handle", stage.name), Scalar::Ptr);
                self.parts.handles.push(handle);
                args.push(self.exprs.var(handle));
                let lack = ("names a C function whose address the JIT does not know", "use `Extern::c_function`");
                (Runtime::Callback, call.callee.function.is_none().then_some(lack))
            }
        };
        if let Some((problem, remedy)) = lack {
            self.refuse(stage.location, format!("extern stage `{}` {problem}", stage.name), remedy);
        }
        self.parts.externs.push(Extern { callee: call.callee.clone(), buffers: boxes.len() });
        self.run_remarks(id, &region.dims, &[], out);
        out.extend(before.into_iter().chain([Stmt::Pack { var, values }, Stmt::call(callee, args)]).chain(after));
    }

    /// A box that could wrap around a ring goes through a copy. The work for that goes `before` the call, and `after` it if
    /// the function writes the box.
    fn lend(
        &mut self,
        source: Source,
        dims: &[Interval],
        before: &mut Block,
        after: Option<&mut Block>,
    ) -> Vec<ExprId> {
        let (element, mut whole, written) =
            (self.program.element_of(source), self.layouts[&source].clone(), after.is_some());
        if whole.folds.iter().any(|&(d, _)| dims[d].lo != dims[d].hi) {
            let (name, always) = (format!("{}.lent", self.exprs[whole.buffer].name), self.exprs.bool(true));
            let room = |(dimension, dim): (usize, &Interval)| Room {
                dimension,
                extent: dim.extent(self.exprs),
                padding: None,
                is_default: false,
            };
            let rooms = Vec::from_iter(dims.iter().enumerate().map(room));
            let (strides, count) = self.dense_strides(&name, &rooms, always, before);
            let flat = Layout::new(self.exprs.new_var(name, Scalar::Ptr), dims.to_vec(), strides);
            before.push(Stmt::Allocate { buffer: flat.buffer, element, count, memory: Memory::Any });
            let ends = if written { [&whole, &flat] } else { [&flat, &whole] };
            after.unwrap_or(before).push(copy(self.exprs, element, ends, dims, &[]));
            whole = flat;
        }
        let first: Vec<ExprId> = dims.iter().map(|dim| dim.lo).collect();
        let args = [self.exprs.var(whole.buffer), whole.index(self.exprs, &first)];
        let host = self.exprs.build(Op::Address { element, written }, Type::PTR, &args);
        descriptor(self.exprs, element, host, &Layout { dims: dims.to_vec(), ..whole }, written)
    }
}

/// Loops around have fixed the later coordinates at `outer`.
fn copy(exprs: &mut Exprs, element: Scalar, [to, from]: [&Layout; 2], dims: &[Interval], outer: &[ExprId]) -> Stmt {
    let Some((dim, inner)) = dims.split_last() else {
        let [target, source] = [to, from].map(|layout| layout.index(exprs, outer));
        return Stmt::store(to.buffer, target, exprs.load(element, from.buffer, source));
    };
    let (zero, end) = (exprs.idx(0), dim.extent(exprs));
    let each = exprs.serial_loop(dimension_name(inner.len()), zero, end, |exprs, offset| {
        let point = [&[exprs.add(dim.lo, offset)], outer].concat();
        vec![copy(exprs, element, [to, from], inner, &point)]
    });
    match each {
        Stmt::For(row) if inner.is_empty() && !to.is_folded(0) && !from.is_folded(0) => {
            in_vectors(exprs, &row, COPIED_BYTES / i64::from(element.bytes()))
        }
        each => each,
    }
}
