//! Stages that call Rust or C.

use std::fmt;
use std::sync::Arc;

use tintype_runtime::abi::{tin_buffer, tin_context};
use tintype_runtime::{AnyBuffer, Element, ElementType, ExternError, lend_buffers};

use super::{AnyExpr, AnyFunc, Expr, Func, Graph, Idx, Scalar};
use crate::ir::{self, Callee, ExternCall, ExternFunction, Location, Op, StageKind};

type RustStage = dyn Fn(&[AnyBuffer<'_>], AnyBuffer<'_>) -> Result<(), ExternError> + Send + Sync;
type CStage = unsafe extern "C" fn(*mut tin_context, *const tin_buffer) -> i32;

#[derive(Clone)]
enum Function {
    Rust(Arc<RustStage>),
    C(CStage),
}

/// The code behind an [extern stage](Graph::extern_stage).
///
/// It gets a buffer for each input and one to fill, with any origins and strides. It may be called many
/// times and on several threads at once, for whichever regions the schedule needs; a point's value must
/// not depend on the region.
#[derive(Clone)]
pub struct Extern {
    symbol: Option<String>,
    function: Option<Function>,
}

impl fmt::Debug for Extern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extern").field("symbol", &self.symbol).finish_non_exhaustive()
    }
}

impl Extern {
    /// A closure from the inputs to the output, which starts as zeros. It serves the JIT and the
    /// interpreter. An error or a panic in it becomes the pipeline's error.
    pub fn rust(
        stage: impl Fn(&[AnyBuffer<'_>], AnyBuffer<'_>) -> Result<(), ExternError> + Send + Sync + 'static,
    ) -> Extern {
        Extern { symbol: None, function: Some(Function::Rust(Arc::new(stage))) }
    }

    /// A C function that emitted code calls by name. `buffers` holds the inputs and then the output, all
    /// of which it must write. It returns `TIN_OK`, or what `tin_error` returns.
    ///
    /// ```c
    /// int32_t name(tin_context *context, const tin_buffer *buffers);
    /// ```
    pub fn c(name: &str) -> Extern {
        Extern { symbol: Some(name.into()), function: None }
    }

    /// [`c`](Self::c), with the function's address, so that the JIT and the interpreter can call it too.
    ///
    /// # Safety
    /// `function` has that signature, lives as long as any pipeline that uses it, writes every element of
    /// the output and nothing else, and may run on several threads at once.
    pub unsafe fn c_function(name: &str, function: *const std::ffi::c_void) -> Extern {
        // SAFETY: the caller vouches for the signature.
        let function = Function::C(unsafe { std::mem::transmute::<*const std::ffi::c_void, CStage>(function) });
        Extern { symbol: Some(name.into()), function: Some(function) }
    }

    fn into_callee(self, stage: &str) -> Callee {
        let stage = stage.to_owned();
        let function = self.function.map(|function| -> Arc<ExternFunction> {
            // SAFETY: only generated code and the interpreter call this, with buffers that they own for the call.
            Arc::new(move |context, buffers| unsafe {
                match &function {
                    Function::Rust(closure) => lend_buffers(context, &stage, buffers, &**closure),
                    Function::C(function) => function(context, buffers.as_ptr()),
                }
            })
        });
        Callee { symbol: self.symbol, function }
    }
}

impl Graph {
    /// A stage that other code computes.
    ///
    /// `reads` lists what one point needs, as reads of inputs and stages: the function gets one buffer
    /// for each of those, in the order of first mention, that covers the box around its reads. To pass
    /// a parameter, read a stage of no dimensions that holds it. The stage and those that it reads are
    /// computed at the root unless the schedule places them. Split its loops, and it is called for each piece; the outer
    /// loops can be parallel, and can have stages computed at them.
    ///
    /// ```
    /// use tintype::{Buffer, Extern, Graph};
    /// let g = Graph::new();
    /// let image = g.input::<u8, 2>("image");
    /// let [width, _] = image.extents();
    ///
    /// let sort_rows = Extern::rust(|inputs, output| {
    ///     let (image, mut output) = (Buffer::<u8, 2>::try_from(&inputs[0])?, Buffer::<u8, 2>::try_from(output)?);
    ///     let ([left, top], [columns, rows]) = (output.origin(), output.extents().map(|extent| extent as i32));
    ///     let (width, image, mut output) = (image.extents()[0] as i32, image.read()?, output.write()?);
    ///     for y in top..top + rows {
    ///         let mut row: Vec<u8> = (0..width).map(|x| image[[x, y]]).collect();
    ///         row.sort();
    ///         (left..left + columns).for_each(|x| output[[x, y]] = row[x as usize]);
    ///     }
    ///     Ok(())
    /// });
    /// let sorted = g.extern_stage::<u8, 2>("sorted", sort_rows, |[_, y]| {
    ///     vec![image.at((0, y)).into(), image.at((width - 1, y)).into()]
    /// });
    /// ```
    #[track_caller]
    pub fn extern_stage<'g, T: Element + Scalar, const N: usize>(
        &'g self,
        name: &str,
        function: Extern,
        reads: impl FnOnce([Expr<'g, Idx>; N]) -> Vec<AnyExpr<'g>>,
    ) -> Func<'g, T, N> {
        let reads = |coords: &[Expr<'g, Idx>]| reads(std::array::from_fn(|d| coords[d]));
        Func::new(self.any_extern_stage(name, <T as Element>::TYPE, N, function, reads))
    }

    /// [`extern_stage`](Self::extern_stage), with the type and rank chosen at run time.
    #[track_caller]
    pub fn any_extern_stage<'g>(
        &'g self,
        name: &str,
        element: ElementType,
        rank: usize,
        function: Extern,
        reads: impl FnOnce(&[Expr<'g, Idx>]) -> Vec<AnyExpr<'g>>,
    ) -> AnyFunc<'g> {
        let coords = self.new_coordinates(name, rank);
        let mut reads = self.own_all(&reads(&self.variables(coords.iter().copied())));
        let listed = reads.len();
        reads.retain(|&read| {
            let program = self.program();
            let is_stored = |stage| !matches!(program.stage(stage).kind, StageKind::Reduction);
            matches!(program.exprs.op(read), Op::Call(source) if source.stage().is_none_or(is_stored))
                && program.exprs.scalar(read) != ir::Scalar::Idx
                && program.exprs[read].args.iter().all(|&arg| !program.exprs.reads_memory(arg))
        });
        if reads.len() != listed {
            self.mistake(
                format!("extern stage `{name}` lists something that is not a plain read of an input or a stage"),
                "list the results of `at`, of types other than Idx, at coordinates that read nothing",
            );
        }
        let widest = reads.iter().map(|&read| self.program().exprs[read].args.len()).fold(rank, usize::max);
        if (ir::MAX_BUFFER_RANK + 1..=ir::MAX_RANK).contains(&widest) {
            self.check_rank(name, widest, ir::MAX_BUFFER_RANK);
        }
        let kind = StageKind::Extern(ExternCall { callee: function.into_callee(name), reads });
        let values = vec![self.any_constant(element, 0).id];
        let id = self.program_mut().add_stage(name.into(), Location::caller(), kind, coords, values);
        AnyFunc::of(self, id)
    }
}
