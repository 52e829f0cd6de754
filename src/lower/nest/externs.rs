//! Calls of extern stages, and the `tin_buffer` descriptors that code makes for itself.

use indexmap::IndexMap;
use tintype_runtime::abi::{TIN_ABI_VERSION, TIN_BUFFER_READ_ONLY};

use super::{Builder, Layout, Region};
use crate::ir::{
    Block, DefinitionId, ExprId, Exprs, Extern, Interval, MAX_RANK, Op, Runtime, Scalar, Source, StageKind, Stmt, Type,
};
use crate::lower::Convention;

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
    words.resize(4 + 3 * MAX_RANK, exprs.int(Scalar::I64, 0));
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
        let values =
            boxes.iter().flat_map(|(&source, part)| self.lend(source, &part.dims, source.stage() == Some(id.stage)));
        let (values, var) = (values.collect(), self.exprs.new_var(format!("{}.buffers", stage.name), Scalar::Ptr));

        let mut args = vec![self.exprs.var(self.context), self.exprs.var(var)];
        let (callee, lack) = match self.convention {
            None | Some(Convention::Exported) => return,
            Some(Convention::Typed) => {
                let lack = ("calls a Rust closure, which emitted code cannot", "use `Extern::c`");
                (Runtime::Extern(self.parts.externs.len()), call.callee.symbol.is_none().then_some(lack))
            }
            Some(Convention::Packed | Convention::Polled) => {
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
        self.guarded(vec![region.used], out, |this, out| {
            this.run_remarks(id, &region.dims, &[], out);
            out.extend([Stmt::Pack { var, values }, Stmt::call(callee, args)])
        });
    }

    fn lend(&mut self, source: Source, dims: &[Interval], written: bool) -> Vec<ExprId> {
        let (element, whole) = (self.program.element_of(source), &self.layouts[&source]);
        let first: Vec<ExprId> = dims.iter().map(|dim| dim.lo).collect();
        let args = [self.exprs.var(whole.buffer), whole.index(self.exprs, &first)];
        let host = self.exprs.build(Op::Address { element, written }, Type::PTR, &args);
        descriptor(self.exprs, element, host, &Layout { dims: dims.to_vec(), ..whole.clone() }, written)
    }
}
