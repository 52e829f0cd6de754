//! Calls of scalar functions within expressions. Each is an extern stage over the coordinates that its arguments use.

use tintype_runtime::{AnyBuffer, Element, ElementType};

use super::fold::free_coordinates;
use super::{AnyExpr, Expr, Extern, Graph, Scalar};
use crate::ir::{self, interpret::points};

impl Graph {
    /// What a function of Rust or C gives for these arguments. It must depend on nothing else, and may run on several
    /// threads, any number of times, and at points around those that are needed.
    ///
    /// It is an [extern stage](Self::extern_stage) of this name, so it serves the JIT and the interpreter, and a schedule
    /// can place and tile it.
    ///
    /// ```
    /// # let g = tintype::Graph::new();
    /// unsafe extern "C" {
    ///     safe fn tgammaf(value: f32) -> f32;
    /// }
    /// let input = g.input::<f32, 1>("input");
    /// let factorial = g.func("factorial", |[x]| g.call("gamma", |[value]| tgammaf(value), [input.at(x) + 1.0]));
    /// ```
    #[track_caller]
    pub fn call<'g, A: Element + Scalar, R: Element + Scalar, const N: usize>(
        &'g self,
        name: &str,
        function: impl Fn([A; N]) -> R + Send + Sync + 'static,
        arguments: [Expr<'g, A>; N],
    ) -> Expr<'g, R> {
        let function = move |bits: &[u64]| function(std::array::from_fn(|at| A::from_raw(bits[at]))).to_raw();
        Expr::new(self.any_call(name, <R as Element>::TYPE, function, &arguments.map(AnyExpr::from)))
    }

    /// [`call`](Self::call), with the types chosen at run time. Each value's bits are in the low bytes.
    #[track_caller]
    pub fn any_call<'g>(
        &'g self,
        name: &str,
        result: ElementType,
        function: impl Fn(&[u64]) -> u64 + Send + Sync + 'static,
        arguments: &[AnyExpr<'g>],
    ) -> AnyExpr<'g> {
        if arguments.is_empty() {
            self.mistake(
                format!("the call of `{name}` has no arguments"),
                "call it in Rust, and pass the result as a parameter",
            );
            return self.expr(|exprs| exprs.int(ir::Scalar::from(result), 0));
        }
        let values = self.own_values(&format!("the call of `{name}`"), arguments);
        let free = free_coordinates(&mut self.program_mut(), &format!("call of `{name}`"), &values, &[]);
        let arguments = self.any_func(&format!("{name}.arguments"), free.len(), |at| {
            let renamed = Vec::from_iter(free.iter().copied().zip(self.own_coordinates(at)));
            Vec::from_iter(values.iter().map(|&value| self.expr(|exprs| exprs.substitute_verbatim(value, &renamed))))
        });
        let at_each_point = Extern::rust(move |inputs, output| {
            let (mut bits, dims) = (vec![0; inputs.len()], output.dims());
            for point in
                points(dims.iter().map(|it| it.min.into()).collect(), dims.iter().map(|it| it.extent as i64).collect())
            {
                // SAFETY: each buffer is lent for this call, and has the point, which is all that the stage lists.
                unsafe {
                    for (bits, input) in bits.iter_mut().zip(inputs) {
                        address(input, &point).copy_to(std::ptr::from_mut(bits).cast(), input.element().bytes());
                    }
                    let value = ir::to_memory(result.into(), ir::from_memory(result.into(), function(&bits)));
                    address(&output, &point).copy_from(value.to_le_bytes().as_ptr(), result.bytes());
                }
            }
            Ok(())
        });
        let stage = self.any_extern_stage(name, result, free.len(), at_each_point, |at| arguments.values_at(at));
        stage.at(&self.variables(free))
    }
}

fn address(buffer: &AnyBuffer<'_>, point: &[i64]) -> *mut u8 {
    ir::interpret::address(&buffer.descriptor(), buffer.element().into(), point).expect("the buffer has the point")
}
