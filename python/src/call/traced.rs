//! A function's trace for one set of dtypes, ranks and static values, and the code for it.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;
use tintype::ElementType::{self, Bool, U8};
use tintype::{AnyBuffer, AnyExpr, AnyFunc, AnyParameter, Compiled, Context, Location, Owned, Pipeline, Target, Type};

use super::arguments::{Argument, Class, Parameter, arrays};
use super::array::{Axes, check_ndim};
use super::{buffers, input_values};
use crate::errors::{OrRaise, or_unwind, raise};
use crate::schedule::Schedule;
use crate::trace::{Expr, Number, Source, Stage, Trace, Ty, numbered_axes};

/// The fields of a `tintype_lang.Pipeline` that a trace needs.
#[derive(FromPyObject)]
pub struct Definition<'py> {
    function: Bound<'py, PyAny>,
    schedule: Option<Bound<'py, PyAny>>,
    fast_math: bool,
    #[pyo3(attribute("_location"))]
    location: (String, u32),
}

pub struct Traced {
    pub classes: Vec<Class>,
    pub is_for_cuda_arrays: bool,
    pub target: Target,
    pub pipeline: Owned<Pipeline<'static>>,
    /// The hand schedule, with whether it is partial.
    pub written: Option<(Owned<tintype::Schedule<'static>>, bool)>,
    /// That schedule as the first call completed it.
    pub completed: OnceLock<Owned<tintype::Schedule<'static>>>,
    pub outputs: Vec<Output>,
    pub returns_tuple: bool,
    /// Works out the sizes that are `Computed`.
    sizes: Option<(Compiled, usize)>,
    pub compiled: OnceLock<Compiled>,
}

pub struct Output {
    pub element: ElementType,
    /// In Python's order.
    pub shape: Vec<Size>,
}

#[derive(Clone, Copy)]
pub enum Size {
    Constant(i64),
    /// Of the array with this position among the arrays, in this dimension.
    Like(usize, usize),
    Computed(usize),
}

impl Traced {
    pub fn new<'py>(
        (name, parameters): (&str, &[Parameter]),
        definition: &Definition<'py>,
        arguments: &[Argument<'py>],
        (target, is_for_cuda_arrays): (Target, bool),
    ) -> PyResult<Traced> {
        let (py, location) =
            (definition.function.py(), Location::new(&definition.location.0, definition.location.1, 1));
        let classes =
            arguments.iter().zip(parameters).map(|(it, each)| it.class(&each.name)).collect::<PyResult<Vec<_>>>()?;
        Trace::run(definition.fast_math, |trace| {
            location.blame(|| {
                let (mut declared, named, keywords) = (Vec::new(), PyDict::new(py), PyDict::new(py));
                let mut positional = Vec::new();
                for (class, parameter) in classes.iter().zip(parameters) {
                    let symbol = declare(py, trace, class, &parameter.name, &mut declared)?;
                    named.set_item(&parameter.name, &symbol)?;
                    if parameter.is_keyword_only {
                        keywords.set_item(&parameter.name, symbol)?
                    } else {
                        positional.push(symbol)
                    }
                }
                let returned = definition.function.call(PyTuple::new(py, positional)?, Some(&keywords))?;
                let (stages, returns_tuple) = returned_stages(trace, name, &returned)?;

                let (mut outputs, mut computed) = (Vec::new(), Vec::new());
                for stage in &stages {
                    check_ndim(stage.ndim, &stage.name)?;
                    let sizes = stage.sizes(py, trace, &format!(", but `{name}` returns it"))?;
                    let shape = Vec::from_iter(sizes.into_iter().map(|size| classify(size, &declared, &mut computed)));
                    outputs.extend(stage.types.iter().map(|ty| Output { element: ty.element(), shape: shape.clone() }));
                }
                let mut pipeline = Pipeline::new(name, declared.clone(), output_funcs(py, trace, &stages)?);
                for each in trace.requirements.take() {
                    let condition = trace.get(&each.condition)?.typed();
                    pipeline = each.location.blame(|| pipeline.require(condition, &each.message));
                }
                let pipeline = Owned::new(if definition.fast_math { pipeline.fast_math() } else { pipeline });
                let mut written = None;
                if let Some(function) = &definition.schedule {
                    let schedule = Bound::new(py, Schedule::new(&pipeline, &target, named.unbind()))?;
                    function.call1((&schedule,))?;
                    written = Some(schedule.try_borrow().map(|it| (it.written.clone(), it.is_partial))?);
                }
                Ok(Traced {
                    written,
                    completed: OnceLock::new(),
                    sizes: compile_sizes(trace, name, declared, &computed)?,
                    compiled: OnceLock::new(),
                    classes,
                    is_for_cuda_arrays,
                    target,
                    pipeline,
                    outputs,
                    returns_tuple,
                })
            })
        })
    }

    /// The shape of each output in this call.
    pub fn shapes(&self, arguments: &[Argument<'_>], context: &Context) -> PyResult<SmallVec<[Axes<usize>; 1]>> {
        let mut computed = SmallVec::<[i64; 8]>::new();
        if let Some((sizes, count)) = &self.sizes {
            computed.resize(*count, 0);
            // SAFETY: it has that many elements, and outlives the buffer.
            let buffer = unsafe {
                AnyBuffer::from_raw_parts_mut(computed.as_mut_ptr().cast(), ElementType::I64, &[*count], &[1])
            };
            let inputs = buffers(arrays(arguments), context, false)?;
            sizes.run(context, &input_values(arguments, &inputs)[..], &mut [buffer.or_raise()?]).or_raise()?;
        }
        let size = |&size: &Size| {
            let value = match size {
                Size::Constant(value) => value,
                Size::Like(array, d) => arrays(arguments).nth(array).expect("it was traced").extents[d] as i64,
                Size::Computed(position) => computed[position],
            };
            usize::try_from(value)
                .or_else(|_| raise!(PyValueError, "an output would have the size {value}; pass a larger array"))
        };
        self.outputs.iter().map(|output| output.shape.iter().map(size).collect()).collect()
    }
}

/// What the function is given for an argument.
fn declare<'g>(
    py: Python<'g>,
    trace: &'g Trace,
    class: &Class,
    name: &str,
    declared: &mut Vec<AnyParameter<'g>>,
) -> PyResult<Bound<'g, PyAny>> {
    match *class {
        Class::Static(ref value) => Ok(value.bind(py).clone()),
        Class::Number(ty, element) => {
            let parameter = trace.graph.any_param(name, element);
            declared.push(parameter.into());
            Number::uniform(py, trace, if ty == Ty::Int { parameter.cast(Type::Idx) } else { parameter }, ty)
                .into_object()
        }
        Class::Array(element, ndim) => {
            let axes = numbered_axes(ndim);
            let input = trace.graph.any_input(name, if element == Bool { U8 } else { element }, ndim);
            declared.push(input.with_dimensions(&Vec::from_iter(axes.iter().rev().map(String::as_str))).into());
            let shape =
                input.extents().into_iter().rev().map(|extent| Expr::new(Number::uniform(py, trace, extent, Ty::Int)));
            let mut stage = Stage::of_input(input, name, shape.collect());
            if element == Bool {
                let truth = trace.graph.any_func(&format!("{name}.truth"), ndim, |point| vec![input.at(point).ne(0)]);
                (stage.source, stage.types) = (Source::Derived(Owned::new(truth)), vec![Ty::Typed(Bool)]);
            }
            Ok(Bound::new(py, stage)?.into_any())
        }
    }
}

/// With whether a call returns a tuple. A lone value becomes a stage with no axes.
fn returned_stages<'g>(trace: &'g Trace, name: &str, returned: &Bound<'g, PyAny>) -> PyResult<(Vec<Stage>, bool)> {
    let is_many = returned.is_instance_of::<PyTuple>() || returned.is_instance_of::<PyList>();
    let items = if is_many { returned.try_iter()?.collect::<PyResult<_>>()? } else { vec![returned.clone()] };
    let stage = |item: &Bound<'g, PyAny>| match () {
        () if let Ok(stage) = item.cast::<Stage>() => Ok(stage.get().clone()),
        () if item.is_instance_of::<Expr>() => {
            let value = Number::extract(trace, item)?;
            let func = trace.graph.any_func(name, 0, |_| vec![value.converted(value.ty.stored())]);
            Ok(Stage { shape: Some(Vec::new()), ..Stage::of_func(func, name, vec![value.ty.stored()], false) })
        }
        () => raise!(PyTypeError, "`{name}` returned {item:?}; return a stage, an expression, or a tuple of those"),
    };
    let stages = items.iter().map(stage).collect::<PyResult<Vec<_>>>()?;
    if stages.is_empty() {
        raise!(PyTypeError, "`{name}` returned no stages; return at least one");
    }
    let returns_tuple = is_many || stages[0].is_tuple;
    Ok((stages, returns_tuple))
}

/// A stage is its own output unless it is read by another, which may be beyond its shape, or holds no dtype.
fn output_funcs<'g>(py: Python<'g>, trace: &'g Trace, stages: &[Stage]) -> PyResult<Vec<AnyFunc<'g>>> {
    let own = |stage: &Stage| match &stage.source {
        Source::Func(func) | Source::Derived(func) => trace.get(func).map(Some),
        Source::Input(_) => Ok(None),
    };
    let funcs = stages.iter().map(own).collect::<PyResult<Vec<_>>>()?;
    #[allow(clippy::mutable_key_type, reason = "a stage is hashed by its identity")]
    let mut readers = std::collections::HashMap::<_, usize>::new();
    for &func in funcs.iter().flatten() {
        Pipeline::new("", (), vec![func]).stages().into_iter().for_each(|read| *readers.entry(read).or_default() += 1);
    }
    let output = |(stage, func): (&Stage, Option<AnyFunc<'g>>)| match func {
        Some(func) if readers.get(&func) == Some(&1) && !stage.types.contains(&Ty::Int) => func,
        _ => trace.graph.any_func(&format!("{}.out", stage.name), stage.ndim, |point| {
            or_unwind(stage.numbers_at(py, trace, point))
                .iter()
                .map(|value| value.converted(value.ty.stored()))
                .collect()
        }),
    };
    Ok(stages.iter().zip(funcs).map(output).collect())
}

fn classify<'g>(size: Number<'g>, declared: &[AnyParameter<'g>], computed: &mut Vec<AnyExpr<'g>>) -> Size {
    if let Some(constant) = size.as_int() {
        return Size::Constant(constant as i64);
    }
    let is_it = |extent: tintype::Expr<'g, tintype::Idx>| Owned::new(AnyExpr::from(extent)) == Owned::new(size.expr);
    let mut inputs = declared.iter().filter_map(|each| each.input()).enumerate();
    inputs
        .find_map(|(array, input)| Some(Size::Like(array, input.extents().into_iter().position(is_it)?)))
        .unwrap_or_else(|| {
            computed.push(size.expr.cast(ElementType::I64));
            Size::Computed(computed.len() - 1)
        })
}

fn compile_sizes<'g>(
    trace: &'g Trace,
    name: &str,
    declared: Vec<AnyParameter<'g>>,
    computed: &[AnyExpr<'g>],
) -> PyResult<Option<(Compiled, usize)>> {
    if computed.is_empty() {
        return Ok(None);
    }
    let sizes = trace.graph.any_func("shape", 1, |point| vec![AnyExpr::from(point[0]).mux(computed)]);
    let compiled = Pipeline::new(name, declared, vec![sizes]).jit(&trace.graph.schedule(), &Target::host());
    Ok(Some((compiled.or_raise()?, computed.len())))
}
