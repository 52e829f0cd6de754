//! Finds or makes the trace for a call's arguments, and decides where the call runs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use smallvec::SmallVec;
use tintype::Target;

use super::arguments::{self, Argument, Parameter, arrays, plain_numpy};
use super::array::{Array, Axes, Cuda, Library};
use super::tiles::{Plan, Tiling};
use super::traced::Size;
use super::{Call, Traced, contexts, outputs};
use crate::dtypes;
use crate::errors::{OrRaise, guarded, raise};
use crate::trace::{Expr, Number, Stage, Trace};

/// Beyond this, the oldest is forgotten.
const MAX_TRACES: usize = 128;

type Object<'a, 'py> = &'a Bound<'py, PyAny>;
/// The `Pipeline`, and the positional and keyword arguments of its call. It is not kept here, so no cycle runs through Rust.
type Request<'py> = (Bound<'py, PyAny>, Bound<'py, PyTuple>, Bound<'py, PyDict>);

/// The traces and code of one `tintype_lang.Pipeline`.
#[pyclass(frozen, module = "tintype_lang._core")]
pub struct Dispatcher {
    name: String,
    parameters: Vec<Parameter>,
    /// For arrays on the host, and for those on a GPU.
    targets: [Target; 2],
    /// It is replaced whole, since comparing static values can run any Python code, which must not be under the lock.
    traces: Mutex<Arc<[Arc<Traced>]>>,
}

impl Dispatcher {
    fn traces(&self) -> Arc<[Arc<Traced>]> {
        Arc::clone(&self.traces.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn replace_traces(&self, traces: Arc<[Arc<Traced>]>) {
        let old = std::mem::replace(&mut *self.traces.lock().unwrap_or_else(PoisonError::into_inner), traces);
        drop(old);
    }

    fn trace_for<'py>(
        &self,
        pipeline: Object<'_, 'py>,
        arguments: &[Argument<'py>],
        is_on_cuda: bool,
    ) -> PyResult<Arc<Traced>> {
        for traced in self.traces().iter().rev().filter(|traced| traced.is_for_cuda_arrays == is_on_cuda) {
            let mut pairs = arguments.iter().zip(&traced.classes);
            if pairs.try_fold(true, |so_far, (argument, class)| PyResult::Ok(so_far && argument.is_of(class)?))? {
                return Ok(Arc::clone(traced));
            }
        }
        let place = (self.targets[usize::from(is_on_cuda)].clone(), is_on_cuda);
        let traced = Arc::new(Traced::new((&self.name, &self.parameters), &pipeline.extract()?, arguments, place)?);
        let known = self.traces();
        let kept = &known[known.len().saturating_sub(MAX_TRACES - 1)..];
        self.replace_traces(kept.iter().chain([&traced]).cloned().collect());
        Ok(traced)
    }

    fn prepare<'py>(
        &self,
        pipeline: Object<'_, 'py>,
        args: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Call<'py>> {
        let (py, (objects, out)) = (args.py(), arguments::bind((&self.name, &self.parameters), args, keywords)?);
        let (mut arguments, mut outputs, mut places) = (Vec::new(), Vec::new(), Places::default());
        for (object, parameter) in objects.iter().zip(&self.parameters) {
            let (argument, library) = Argument::of(object, parameter)?;
            if let Argument::Array(array) = &argument {
                places.add(&parameter.name, array, library)?;
            }
            arguments.push(argument);
        }
        for object in out.iter().map(items_of).collect::<PyResult<SmallVec<[_; 1]>>>()?.into_iter().flatten() {
            let (array, library) = output_of(&object)?;
            places.add("out", &array, library)?;
            outputs.push(array);
        }

        let cuda: Option<&Cuda<'_>> = arrays(&arguments).chain(&outputs).next().and_then(|array| array.cuda.as_ref());
        let traced = self.trace_for(pipeline, &arguments, cuda.is_some())?;
        let context = contexts::context_for(py, &traced.target, cuda)?;
        let (shapes, library) = (traced.shapes(&arguments, &context)?, places.first.and_then(|first| first.library));
        let wanted = traced.outputs.iter().map(|output| output.element).zip(&shapes);
        match (&out, &library) {
            (Some(_), _) if outputs.len() != shapes.len() => {
                raise!(PyValueError, "`out` has {} arrays, but `{}` returns {}", outputs.len(), self.name, shapes.len())
            }
            (Some(_), _) => outputs.iter().zip(wanted).try_for_each(|(array, wanted)| check_out(array, wanted))?,
            (None, _) => {
                for (element, shape) in wanted {
                    outputs.push(match &library {
                        Some(library) if traced.is_for_cuda_arrays => {
                            let is_alike = arrays(&arguments).next().is_some_and(|first| first.is_like(shape, element));
                            library.allocate(shape, element, is_alike)?
                        }
                        _ => outputs::allocate(py, shape, element)?,
                    });
                }
            }
        }
        let call = Call { py, traced, context, arguments, outputs, library, out };
        call.out.as_ref().map_or(Ok(()), |_| call.check_overlap_on_device())?;
        Ok(call)
    }

    /// Calls the function in the current trace. It gets stages and expressions, as it would in a call of its own.
    fn inline<'py>(
        &self,
        pipeline: Object<'_, 'py>,
        args: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, (objects, out)) = (args.py(), arguments::bind((&self.name, &self.parameters), args, keywords)?);
        if out.is_some() {
            raise!(
                PyTypeError,
                "inside another pipeline, `{}` takes no `out`; use the stage that it returns",
                self.name
            );
        }
        let (mut positional, named, trace) = (Vec::new(), PyDict::new(py), Trace::current()?);
        for (object, parameter) in objects.iter().zip(&self.parameters) {
            let symbol = match (!is_symbolic(object)).then(|| Argument::of(object, parameter)).transpose()? {
                Some((Argument::Array(_), _)) => py.import("tintype_lang")?.call_method1("table", (object,))?,
                Some((Argument::Number(..), _)) => {
                    Bound::new(py, Expr::new(Number::extract(&trace, object)?))?.into_any()
                }
                _ => object.clone(),
            };
            if parameter.is_keyword_only { named.set_item(&parameter.name, symbol)? } else { positional.push(symbol) }
        }
        pipeline.getattr("function")?.call(PyTuple::new(py, positional)?, Some(&named))
    }

    /// A call's arguments, and its trace as for arrays on the host.
    fn on_host<'py>(&self, (pipeline, args, keywords): &Request<'py>) -> PyResult<(Vec<Argument<'py>>, Arc<Traced>)> {
        let objects = arguments::bind((&self.name, &self.parameters), args, keywords)?.0;
        let arguments = objects.iter().zip(&self.parameters).map(|(object, each)| Ok(Argument::of(object, each)?.0));
        let arguments = arguments.collect::<PyResult<Vec<_>>>()?;
        let traced = self.trace_for(pipeline, &arguments, false)?;
        Ok((arguments, traced))
    }

    fn view<R>(
        &self,
        (pipeline, args, keywords): Request<'_>,
        ask: impl FnOnce(&Call<'_>) -> PyResult<R>,
    ) -> PyResult<R> {
        guarded(|| {
            let call = self.prepare(&pipeline, &args, &keywords)?;
            let answer = ask(&call);
            call.wait_if_needed().and(answer)
        })
    }
}

/// Checks that a call's arrays are all in one place.
#[derive(Default)]
struct Places<'a, 'py> {
    first: Option<Place<'a, 'py>>,
}

struct Place<'a, 'py> {
    name: &'a str,
    device: Option<i32>,
    library: Option<Library<'py>>,
}

impl<'a, 'py> Places<'a, 'py> {
    fn add(&mut self, name: &'a str, array: &Array<'py>, library: Option<Library<'py>>) -> PyResult<()> {
        let device = array.cuda.as_ref().map(|cuda| cuda.device);
        let Some(first) = &self.first else {
            self.first = Some(Place { name, device, library });
            return Ok(());
        };
        if device != first.device {
            let [here, there] =
                [device, first.device].map(|it| it.map_or("the CPU".into(), |index| format!("cuda:{index}")));
            raise!(PyValueError, "`{name}` is on {here}, but `{}` is on {there}; move them to one device", first.name);
        }
        if device.is_some() && library.zip(first.library.as_ref()).is_some_and(|(a, b)| !a.adapter.is(&b.adapter)) {
            raise!(
                PyValueError,
                "`{name}` and `{}` are from different libraries, whose streams are not in order; convert one with \
                 `from_dlpack`",
                first.name
            );
        }
        Ok(())
    }
}

fn is_symbolic(object: Object<'_, '_>) -> bool {
    object.is_instance_of::<Stage>() || object.is_instance_of::<Expr>()
}

fn items_of<'py>(out: Object<'_, 'py>) -> PyResult<SmallVec<[Bound<'py, PyAny>; 2]>> {
    match out.is_instance_of::<PyTuple>() || out.is_instance_of::<PyList>() {
        true => out.try_iter()?.collect(),
        false => Ok(SmallVec::from_iter([out.clone()])),
    }
}

fn output_of<'py>(object: Object<'_, 'py>) -> PyResult<(Array<'py>, Option<Library<'py>>)> {
    if let Some(array) = plain_numpy(object) {
        return Ok((Array::of_numpy_out(array)?, None));
    }
    if object.is_instance_of::<PyString>() || object.hasattr("__fspath__")? {
        let class = object.py().import("tintype_lang._libraries")?.getattr("NotInMemoryError")?;
        return Err(PyErr::from_value(class.call1((object,))?));
    }
    let Some(library) = Library::of(object)? else {
        raise!(PyTypeError, "`out` is a {}; pass an array, or a tuple of them", object.get_type().name()?);
    };
    Ok((library.output()?, Some(library)))
}

fn check_out(array: &Array<'_>, (element, shape): (tintype::ElementType, &Axes<usize>)) -> PyResult<()> {
    if array.element != element {
        let [has, needs] = [array.element, element].map(dtypes::name);
        raise!(
            PyTypeError,
            "`out` has the dtype {has}, but the result has {needs}; pass such an array, or use `astype`"
        );
    }
    if !array.extents.iter().rev().eq(shape) {
        let has = Vec::from_iter(array.extents.iter().rev());
        raise!(PyValueError, "`out` has the shape {has:?}, but the result has {shape:?}; pass an array of that shape");
    }
    if !array.is_writable {
        raise!(PyValueError, "`out` is read-only; pass an array that can be written");
    }
    Ok(())
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(name: String, parameters: Vec<Parameter>, target: &str) -> PyResult<Dispatcher> {
        let has_cuda = target.parse::<Target>().or_raise()?.to_string().split('-').any(|word| word == "cuda");
        let with_cuda = if has_cuda { target.into() } else { format!("{target}-cuda") };
        let targets = [target.parse::<Target>().or_raise()?, with_cuda.parse::<Target>().or_raise()?];
        Ok(Dispatcher { name, parameters, targets, traces: Mutex::default() })
    }

    /// Inside another pipeline, the function's stages become part of that.
    fn call<'py>(
        &self,
        pipeline: Object<'_, 'py>,
        args: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if Trace::is_running() && args.iter().chain(keywords.values()).any(|each| is_symbolic(&each)) {
            return self.inline(pipeline, args, keywords);
        }
        guarded(|| self.prepare(pipeline, args, keywords)?.run())
    }

    /// Whether the call returns a tuple, and each output's dtype and shape, with nothing allocated.
    ///
    /// Unless `is_exact`, the arrays' sizes are not looked at. A size that is one of theirs is then the array's position and
    /// its axis, and one that follows from them is `None`.
    fn describe<'py>(&self, request: Request<'py>, is_exact: bool) -> PyResult<Bound<'py, PyAny>> {
        let py = request.0.py();
        guarded(|| {
            let ((arguments, traced), context) =
                (self.on_host(&request)?, contexts::context_for(py, &Target::host(), None)?);
            let exact = is_exact.then(|| traced.shapes(&arguments, &context)).transpose()?;
            let ndims = Vec::from_iter(arrays(&arguments).map(|array| array.extents.len()));
            let mut outputs = Vec::new();
            for (position, output) in traced.outputs.iter().enumerate() {
                let size = |(axis, &size): (usize, &Size)| match (&exact, size) {
                    (Some(shapes), _) => shapes[position][axis].into_bound_py_any(py),
                    (None, Size::Constant(value)) => value.into_bound_py_any(py),
                    (None, Size::Like(array, d)) => (array, ndims[array] - 1 - d).into_bound_py_any(py),
                    (None, Size::Computed(_)) => py.None().into_bound_py_any(py),
                };
                let shape = output.shape.iter().enumerate().map(size).collect::<PyResult<Vec<_>>>()?;
                outputs.push((dtypes::descr(py, output.element)?, shape));
            }
            (traced.returns_tuple, outputs).into_bound_py_any(py)
        })
    }

    /// Only the arrays' shapes and dtypes are looked at.
    fn plan(&self, request: Request<'_>, tiling: Tiling) -> PyResult<Plan> {
        let py = request.0.py();
        guarded(|| {
            let (arguments, traced) = self.on_host(&request)?;
            let shapes = traced.shapes(&arguments, &contexts::context_for_task(py, &Target::host()))?;
            Plan::new(py, &traced, &arguments, &shapes, tiling)
        })
    }

    fn loop_nest(&self, request: Request<'_>) -> PyResult<String> {
        self.view(request, |call| call.loop_nest())
    }

    fn emit(&self, request: Request<'_>, artifact: &str) -> PyResult<Vec<u8>> {
        self.view(request, |call| call.emit(artifact))
    }

    fn save_schedule(&self, request: Request<'_>, path: PathBuf) -> PyResult<()> {
        self.view(request, |call| call.save_schedule(&path))
    }

    fn profile(&self, request: Request<'_>) -> PyResult<(String, String)> {
        self.view(request, |call| call.profile())
    }

    /// Later calls start afresh, and so find the result in the disk cache.
    fn tune(&self, request: Request<'_>, seconds: f64, watcher: Py<PyAny>) -> PyResult<String> {
        let Ok(budget) = Duration::try_from_secs_f64(seconds) else {
            raise!(PyValueError, "cannot tune for {seconds} seconds; give a finite time of 0 or more");
        };
        let tuned = self.view(request, |call| call.tune(budget, &watcher));
        self.replace_traces(Arc::default());
        tuned
    }
}
