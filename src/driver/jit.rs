//! Pipelines compiled into this process.

use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::{fmt, ptr};

use smallvec::SmallVec;
use tintype_runtime::abi::{tin_buffer, tin_context, tin_value};
use tintype_runtime::float_mode::IeeeMode;
use tintype_runtime::{Context, Error, ErrorKind};

use super::adaptive::Adaptive;
use super::arguments::Passed;
use super::arguments::listed;
use super::automatic::Algorithm;
use super::oversized::AnySize;
use super::{AnyInputValue, CompileError, InputValues, OutputBuffers, Untyped, c_compiler, compile, imports, kernels};
use crate::codegen::cranelift;
use crate::ir::{
    Backend, Diagnostic, Extern, Module, Parameter, ParameterKind, Program, Signature, Step, Target, counted,
};
use crate::lower::Convention;

type Entry = unsafe extern "C" fn(*mut tin_context, *const tin_value) -> i32;

/// A pipeline as machine code. It does not borrow its graph, and many threads may run it at once.
pub struct Compiled<I = Untyped, O = Untyped> {
    name: String,
    parameters: Vec<Parameter>,
    body: Body,
    types: PhantomData<fn(I) -> O>,
}

enum Body {
    Fixed(AnySize),
    Adaptive(Box<Adaptive>),
}

/// What one schedule compiles to.
pub(super) struct Code {
    externs: Vec<Extern>,
    warnings: Vec<Diagnostic>,
    entry: Entry,
    /// Keeps `entry` mapped.
    _mapped: Box<dyn Send + Sync>,
}

impl<I, O> fmt::Debug for Compiled<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Compiled({:?})", self.name)
    }
}

impl<I, O> Compiled<I, O> {
    /// `for_any_size` says what becomes of a call that is too large for the module's code.
    pub(super) fn from_module(
        module: Module,
        context: &Context,
        for_any_size: impl FnOnce(Code) -> Result<AnySize, CompileError>,
    ) -> Result<Self, CompileError> {
        let (name, parameters) = (module.name.clone(), module.parameters.clone());
        let body = Body::Fixed(for_any_size(Code::from_module(module, context)?)?);
        Ok(Compiled { name, parameters, body, types: PhantomData })
    }

    pub(super) fn adaptive(algorithm: Algorithm, target: &Target) -> Result<Self, CompileError> {
        check_runs_here(target)?;
        let (name, parameters) = (algorithm.signature.name.clone(), algorithm.signature.parameters(&algorithm.program));
        let body = Body::Adaptive(Box::new(Adaptive::new(algorithm, target)?));
        Ok(Compiled { name, parameters, body, types: PhantomData })
    }

    /// Where the code falls short of what the schedule asked for, as when a vectorized loop fell back to
    /// scalar code. The answer is right all the same. [`jit_auto`](crate::Pipeline::jit_auto) gives none.
    pub fn warnings(&self) -> &[Diagnostic] {
        match &self.body {
            Body::Fixed(code) => &code.usual().warnings,
            Body::Adaptive(_) => &[],
        }
    }

    /// How many kinds of call it has a schedule for: one, unless it is from [`jit_auto`](crate::Pipeline::jit_auto).
    pub fn kinds_of_call(&self) -> usize {
        match &self.body {
            Body::Fixed(_) => 1,
            Body::Adaptive(adaptive) => adaptive.kinds(),
        }
    }

    /// Fills the output buffers, whose origins and extents say which points to compute.
    ///
    /// The buffers are checked before anything is written. On a GPU the call returns once the work is
    /// queued; reading a buffer waits for it.
    pub fn run<'a>(
        &self,
        context: &Context,
        inputs: impl InputValues<'a, I>,
        mut outputs: impl OutputBuffers<O>,
    ) -> Result<(), Error> {
        let (values, buffers) = listed(inputs, &mut outputs);
        check_kinds(&self.name, &self.parameters, &values, buffers.len())?;
        match &self.body {
            Body::Fixed(code) => code.run(context, &values, &buffers),
            Body::Adaptive(adaptive) => adaptive.run(context, &values, &buffers),
        }
    }
}

pub(super) fn check_runs_here(target: &Target) -> Result<(), CompileError> {
    if target.runs_here() {
        return Ok(());
    }
    Err(CompileError::unsupported(format!(
        "code for `{target}` cannot run on this machine, which is `{}`; compile for `host`, or emit C",
        Target::host()
    )))
}

pub(super) fn lowered(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    target: &Target,
    convention: Convention,
) -> Result<Module, CompileError> {
    check_runs_here(target)?;
    let mut module = compile::lowered(program, signature, steps, target, convention)?;
    kernels::compile_kernels(&mut module, target)?;
    Ok(module)
}

impl Code {
    pub fn from_module(mut module: Module, context: &Context) -> Result<Self, CompileError> {
        let _span = tracing::debug_span!("host back end").entered();
        // The user's name for a pipeline need not be an identifier, and may be that of an import.
        let name = std::mem::replace(&mut module.name, "pipeline".into());
        let (address, code): (*const u8, Box<dyn Send + Sync>) = match module.target.backend() {
            Backend::Cranelift => {
                module.name = format!("tintype.{}", name.escape_debug());
                let code = cranelift::jit(&module, imports::symbols()).map_err(CompileError::toolchain)?;
                (code.entry(), Box::new(code))
            }
            Backend::C => {
                let (address, library) = c_compiler::jit(&module, context.disk_cache())?;
                (address, Box::new(library))
            }
        };
        // SAFETY: the module was lowered with the packed convention, which has this signature.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(address) };
        let Module { externs, warnings, .. } = module;
        Ok(Code { externs, warnings, entry, _mapped: code })
    }

    /// There is a value of the right kind for each parameter.
    pub fn run(&self, context: &Context, values: &[AnyInputValue<'_>], outputs: &[tin_buffer]) -> Result<(), Error> {
        self.run_until(context, values, outputs, &AtomicBool::new(false))
    }

    /// Code that was lowered with polls fails soon after `interrupt` is set.
    pub fn run_until(
        &self,
        context: &Context,
        values: &[AnyInputValue<'_>],
        outputs: &[tin_buffer],
        interrupt: &AtomicBool,
    ) -> Result<(), Error> {
        let descriptors: SmallVec<[tin_buffer; 4]> = values.iter().filter_map(|value| value.descriptor()).collect();
        let mut pointers =
            descriptors.iter().chain(outputs).map(|buffer| tin_value { ptr: ptr::from_ref(buffer).cast_mut().cast() });
        let mut packed: SmallVec<[tin_value; 16]> = SmallVec::new();
        for value in values {
            packed.extend(match value.0 {
                Passed::Scalar(_, raw) => Some(tin_value { u64: raw }),
                Passed::Buffer(_) => pointers.next(),
            });
        }
        packed.extend(pointers);
        packed.extend(self.externs.iter().map(imports::handle));
        packed.push(tin_value { ptr: interrupt.as_ptr().cast() });
        let _mode = IeeeMode::enter();
        // SAFETY: there is one value of the right kind for each parameter and extern, the buffers are
        // borrowed for the call, and the code checks their types, sizes and overlap before it touches them.
        context.check(unsafe { (self.entry)(context.as_raw(), packed.as_ptr()) })
    }
}

impl AnyInputValue<'_> {
    pub(super) fn descriptor(&self) -> Option<tin_buffer> {
        match self.0 {
            Passed::Buffer(buffer) => Some(buffer.descriptor()),
            Passed::Scalar(..) => None,
        }
    }
}

/// What Rust's types cannot promise of an untyped call, and the pipeline itself cannot see.
pub(super) fn check_kinds(
    name: &str,
    parameters: &[Parameter],
    values: &[AnyInputValue<'_>],
    outputs: usize,
) -> Result<(), Error> {
    let inputs = parameters.iter().take_while(|each| !matches!(each.kind, ParameterKind::Output { .. })).count();
    if (values.len(), outputs) != (inputs, parameters.len() - inputs) {
        let (inputs, buffers) = (counted(inputs, "input"), counted(parameters.len() - inputs, "output buffer"));
        let message = format!("`{name}` takes {inputs} and {buffers}, but got {} and {outputs}", values.len());
        return Err(Error::new(ErrorKind::Argument, message));
    }
    for (parameter, value) in parameters.iter().zip(values) {
        let wanted = match (parameter.kind, value.0) {
            (ParameterKind::Scalar, Passed::Scalar(element, _)) if parameter.element == element.into() => continue,
            (ParameterKind::Scalar, _) => format!("a scalar of type {}", parameter.element),
            (_, Passed::Buffer(_)) => continue,
            (_, Passed::Scalar(..)) => "a buffer".into(),
        };
        return Err(Error::new(
            ErrorKind::Argument,
            format!("parameter `{}` of `{name}` takes {wanted}", parameter.name),
        ));
    }
    Ok(())
}
