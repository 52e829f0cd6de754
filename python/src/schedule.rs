//! Hand schedules. Lists of loops go from the outermost to the innermost, as an array's axes do.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tintype::{AnyExpr, AnyFunc, AnyInput, Idx, Layout, Owned, Pipeline, Storage, Tail, Target, Update};

use crate::dtypes;
use crate::errors::{OrRaise, raise};
use crate::trace::{Number, Site, Trace, Ty};

/// One loop of a stage or an update.
#[pyclass(frozen, from_py_object, module = "tintype_lang")]
#[derive(Clone)]
pub struct Loop(Owned<tintype::Loop<'static>>);

/// A stage or an update, as a schedule sees it.
#[pyclass(frozen, from_py_object, module = "tintype_lang")]
#[derive(Clone)]
pub struct Part(Handle);

#[derive(Clone)]
enum Handle {
    Input(Owned<AnyInput<'static>>),
    Stage(Owned<AnyFunc<'static>>),
    Update(Owned<Update<'static>>),
}

/// A part, or the name of a stage or an array.
#[derive(FromPyObject)]
enum Named {
    #[pyo3(annotation = "Part")]
    Part(Part),
    #[pyo3(annotation = "str")]
    Name(String),
}

impl Part {
    fn of_stage(stage: AnyFunc<'_>) -> Part {
        Part(Handle::Stage(Owned::new(stage)))
    }

    fn of_update(update: Update<'_>) -> Part {
        Part(Handle::Update(Owned::new(update)))
    }

    fn stage(&self) -> PyResult<&Owned<AnyFunc<'static>>> {
        let Handle::Stage(stage) = &self.0 else { raise!(PyTypeError, "{} is not a stage; name one", self.__repr__()) };
        Ok(stage)
    }
}

#[pymethods]
impl Part {
    /// Its loops, outermost first. A stage has one for each axis. An update has those over the stage's coordinates that it
    /// uses, and then those over its domain.
    #[getter]
    fn loops(&self) -> PyResult<Vec<Loop>> {
        Ok(match &self.0 {
            Handle::Update(update) => wrap(update.get().any_loops()),
            _ => wrap(self.stage()?.get().loops()),
        })
    }

    /// The stage's updates, in order.
    #[getter]
    fn updates(&self) -> PyResult<Vec<Part>> {
        Ok(self.stage()?.get().updates().into_iter().map(Part::of_update).collect())
    }

    /// The reductions and `while_loop`s in the stage's definition, each as a stage with one update.
    #[getter]
    fn reductions(&self) -> PyResult<Vec<Part>> {
        Ok(self.stage()?.get().reductions().into_iter().map(|each| Part::of_stage(each.stage)).collect())
    }

    fn __repr__(&self) -> String {
        match &self.0 {
            Handle::Input(input) => format!("{input:?}"),
            Handle::Stage(stage) => format!("{stage:?}"),
            Handle::Update(update) => format!("{update:?}"),
        }
    }
}

fn wrap(innermost_first: Vec<tintype::Loop<'_>>) -> Vec<Loop> {
    innermost_first.into_iter().rev().map(|each| Loop(Owned::new(each))).collect()
}

/// What a directive works with.
struct Editor<'g> {
    trace: &'g Trace,
    schedule: tintype::Schedule<'g>,
}

/// Calls a directive that takes either an input or a stage.
macro_rules! on_source {
    ($editor:ident, $named:expr, |$source:ident| $call:expr) => {
        match $editor.handle($named)? {
            Handle::Input(input) => {
                let $source = $editor.trace.get(&input)?;
                $call
            }
            other => {
                let $source = $editor.trace.get(Part(other).stage()?)?;
                $call
            }
        }
    };
}

impl<'g> Editor<'g> {
    fn handle(&self, named: Named) -> PyResult<Handle> {
        let graph = &self.trace.graph;
        match named {
            Named::Part(part) => Ok(part.0),
            Named::Name(name) => match (graph.stage_named(&name), graph.input_named(&name)) {
                (Ok(stage), _) => Ok(Handle::Stage(Owned::new(stage))),
                (_, Ok(input)) => Ok(Handle::Input(Owned::new(input))),
                _ => raise!(PyKeyError, "there is no stage or array `{name}`; the stages are {graph:?}"),
            },
        }
    }

    fn stage(&self, named: Named) -> PyResult<AnyFunc<'g>> {
        self.trace.get(Part(self.handle(named)?).stage()?)
    }

    fn stages(&self, all: Vec<Named>) -> PyResult<Vec<AnyFunc<'g>>> {
        all.into_iter().map(|each| self.stage(each)).collect()
    }

    fn level(&self, each: &Loop) -> PyResult<tintype::Loop<'g>> {
        self.trace.get(&each.0)
    }

    fn levels(&self, outermost_first: &[Loop]) -> PyResult<Vec<tintype::Loop<'g>>> {
        outermost_first.iter().rev().map(|each| self.level(each)).collect()
    }

    fn size(&self, size: &Bound<'g, PyAny>) -> PyResult<tintype::Expr<'g, Idx>> {
        Number::extract(self.trace, size)?.size("a size in a schedule")
    }
}

/// Says where and when each stage is computed, and never changes the answer. A pipeline's `schedule` function gets one.
///
/// A stage is named by its variable, or is a `Part` from `schedule[name]`. Most directives return the schedule.
#[pyclass(module = "tintype_lang")]
pub struct Schedule {
    pub written: Owned<tintype::Schedule<'static>>,
    /// Whether the automatic scheduler is to add what it leaves open.
    pub is_partial: bool,
    pipeline: Owned<Pipeline<'static>>,
    target: Target,
    /// What the traced function was given, by name, for sizes and conditions.
    #[pyo3(get)]
    arguments: Py<PyDict>,
}

impl Schedule {
    pub fn new(pipeline: &Owned<Pipeline<'static>>, target: &Target, arguments: Py<PyDict>) -> Schedule {
        let written = Owned::new(pipeline.graph().schedule());
        Schedule { written, is_partial: false, pipeline: pipeline.clone(), target: target.clone(), arguments }
    }

    fn edit<R>(&mut self, py: Python<'_>, work: impl for<'g> FnOnce(&mut Editor<'g>) -> PyResult<R>) -> PyResult<R> {
        let trace = Trace::current()?;
        let mut editor = Editor { trace: &trace, schedule: trace.get(&self.written)? };
        let result = Site::current(py)?.location.blame(|| work(&mut editor))?;
        self.written = Owned::new(editor.schedule);
        Ok(result)
    }
}

fn word<T: Copy>(what: &str, given: &str, words: &[(&str, T)]) -> PyResult<T> {
    let Some(found) = words.iter().find(|each| each.0 == given) else {
        let all = Vec::from_iter(words.iter().map(|each| each.0)).join("`, `");
        raise!(PyValueError, "there is no {what} `{given}`; choose from `{all}`");
    };
    Ok(found.1)
}

fn loops_in(tuple: &Bound<'_, PyTuple>) -> PyResult<Vec<Loop>> {
    tuple.extract()
}

fn pair((outer, inner): (tintype::Loop<'_>, tintype::Loop<'_>)) -> (Loop, Loop) {
    (Loop(Owned::new(outer)), Loop(Owned::new(inner)))
}

/// Adds the directives that return the schedule to the other methods, since a class has only one block of them.
macro_rules! methods {
    (
        chained { $($(#[$($attribute:tt)*])* fn $name:ident($($argument:ident: $ty:ty),*) |$editor:ident| $body:expr;)* }
        $($others:tt)*
    ) => {
        #[pymethods]
        impl Schedule {
            $($(#[$($attribute)*])*
            fn $name<'py>(this: Bound<'py, Self>, $($argument: $ty),*) -> PyResult<Bound<'py, Self>> {
                this.try_borrow_mut()?.edit(this.py(), |$editor| {
                    $body;
                    Ok(())
                })?;
                Ok(this)
            })*

            $($others)*
        }
    };
}

methods! {
    chained {
        /// Puts the loops in this order, outermost first, in the places that they have between them.
        #[pyo3(signature = (*loops))]
        fn reorder(loops: &Bound<'_, PyTuple>) |s| s.schedule.reorder(s.levels(&loops_in(loops)?)?);
        /// Computes so many iterations at once, in vectors.
        fn vectorize(level: Loop, lanes: u32) |s| s.schedule.vectorize(s.level(&level)?, lanes);
        /// Writes out so many iterations.
        fn unroll(level: Loop, copies: u32) |s| s.schedule.unroll(s.level(&level)?, copies);
        /// Shares the iterations among threads.
        fn parallel(level: Loop) |s| s.schedule.parallel(s.level(&level)?);
        /// Chooses how a split loop ends: "guard", "shift_inwards" or "round_up".
        fn tail(outer: Loop, kind: &str) |s| {
            let kinds = [("guard", Tail::Guard), ("shift_inwards", Tail::ShiftInwards), ("round_up", Tail::RoundUp)];
            s.schedule.tail(s.level(&outer)?, word("tail", kind, &kinds)?)
        };
        /// Gives the loop's interior no body of its own.
        fn never_partition(level: Loop) |s| s.schedule.never_partition(s.level(&level)?);
        /// Gives the loop's interior a body of its own, without clamps.
        fn always_partition(level: Loop) |s| s.schedule.always_partition(s.level(&level)?);
        /// Computes all of the stage before anything reads it.
        fn compute_root(stage: Named) |s| s.schedule.compute_root(s.stage(stage)?);
        /// Computes what each iteration of a consumer's loop needs of the stage.
        fn compute_at(stage: Named, level: Loop) |s| s.schedule.compute_at(s.stage(stage)?, s.level(&level)?);
        /// Keeps the stage's values through the whole call, so that it slides.
        fn store_root(stage: Named) |s| s.schedule.store_root(s.stage(stage)?);
        /// Keeps the stage's values through an iteration of this loop, so that it slides.
        fn store_at(stage: Named, level: Loop) |s| s.schedule.store_at(s.stage(stage)?, s.level(&level)?);
        /// Allocates the stage once in a call, without keeping its values.
        fn hoist_storage_root(stage: Named) |s| s.schedule.hoist_storage_root(s.stage(stage)?);
        /// Allocates the stage once in each iteration of this loop, without keeping its values.
        fn hoist_storage(stage: Named, level: Loop) |s| s.schedule.hoist_storage(s.stage(stage)?, s.level(&level)?);
        /// Merges two stages' loops, from the outermost down to these.
        fn compute_with(follower: Loop, leader: Loop) |s| s.schedule.compute_with(s.level(&follower)?, s.level(&leader)?);
        /// Fixes the range of an axis, which is named by the stage's loop over it. For an output, a call must agree.
        #[pyo3(signature = (axis, size, start = 0))]
        fn bound(axis: Loop, size: Py<PyAny>, start: i32) |s| {
            let size = Python::attach(|py| Ok::<_, PyErr>(Owned::new(AnyExpr::from(s.size(size.bind(py))?))))?;
            s.schedule.bound(s.level(&axis)?, start, s.trace.get(&size)?.typed::<Idx>())
        };
        /// Widens what is computed of an axis to multiples of `modulus`, plus `remainder`.
        #[pyo3(signature = (axis, modulus, remainder = 0))]
        fn align_bounds(axis: Loop, modulus: u32, remainder: u32) |s| s.schedule.align_bounds(s.level(&axis)?, modulus, remainder);
        /// Keeps the stage in "heap", "stack" or "register".
        fn store_in(stage: Named, memory: &str) |s| {
            let kinds = [("heap", Storage::Heap), ("stack", Storage::Stack), ("register", Storage::Register)];
            s.schedule.store_in(s.stage(stage)?, word("memory", memory, &kinds)?)
        };
        /// Writes the stage past the caches.
        fn stream_stores(stage: Named) |s| s.schedule.stream_stores(s.stage(stage)?);
        /// Keeps a stage that depends only on parameters from call to call.
        fn memoize(stage: Named) |s| s.schedule.memoize(s.stage(stage)?);
        /// Lays out a stage's axes in this order, outermost first.
        #[pyo3(signature = (*axes))]
        fn reorder_storage(axes: &Bound<'_, PyTuple>) |s| s.schedule.reorder_storage(s.levels(&loops_in(axes)?)?);
        /// Pads an axis of a stage's storage to a multiple of so many elements.
        fn align_storage(axis: Loop, elements: u32) |s| s.schedule.align_storage(s.level(&axis)?, elements);
        /// Stores an axis as a ring of this size.
        fn fold_storage(axis: Loop, size: u32) |s| s.schedule.fold_storage(s.level(&axis)?, size);
        /// Declares that the last axis of an array or a stage is a pixel of so many channels.
        fn pixels(array: Named, channels: u32) |s| on_source!(s, array, |it| s.schedule.layout(it, Layout::ChannelsFirst(channels)));
        /// Declares that an argument or an output may have any strides, so that it is never copied.
        fn strided(array: Named) |s| on_source!(s, array, |it| s.schedule.layout(it, Layout::Strided));
        /// Fetches what this loop will read of an array or a stage, so many iterations ahead.
        fn prefetch(array: Named, level: Loop, distance: u32) |s| on_source!(s, array, |it| s.schedule.prefetch(it, s.level(&level)?, distance));
        /// Lets an update by an operator run in any order, with atomic writes where threads could meet.
        fn atomic(update: Part) |s| {
            let Handle::Update(update) = &update.0 else { raise!(PyTypeError, "`atomic` takes one of a stage's `updates`") };
            s.schedule.atomic(s.trace.get(update)?)
        };
        /// Runs these loops as a GPU's blocks.
        #[pyo3(signature = (*loops))]
        fn gpu_blocks(loops: &Bound<'_, PyTuple>) |s| s.schedule.gpu_blocks(s.levels(&loops_in(loops)?)?);
        /// Runs these loops as a block's threads.
        #[pyo3(signature = (*loops))]
        fn gpu_threads(loops: &Bound<'_, PyTuple>) |s| s.schedule.gpu_threads(s.levels(&loops_in(loops)?)?);
        /// Runs this loop as the lanes of a warp.
        fn gpu_lanes(level: Loop) |s| s.schedule.gpu_lanes(s.level(&level)?);
        /// Computes the stage in a kernel of one thread.
        fn gpu_single_thread(stage: Named) |s| s.schedule.gpu_single_thread(s.stage(stage)?);
        /// Builds the kernels again for each value of this parameter.
        fn gpu_constant(parameter: &str) |s| {
            let Ok(parameter) = s.trace.graph.param_named(parameter) else { raise!(PyKeyError, "there is no parameter `{parameter}`") };
            s.schedule.gpu_constant(parameter)
        };
    }

    /// Whether this schedule is for a GPU.
    #[getter]
    fn has_gpu(&self) -> bool {
        self.target.has_gpu()
    }

    /// How many values of this dtype fill one of the CPU's vectors.
    fn lanes(&self, dtype: &Bound<'_, PyAny>) -> PyResult<u32> {
        Ok(self.target.lanes::<u8>() / dtypes::parse(dtype)?.bytes() as u32)
    }

    fn __getitem__(&mut self, py: Python<'_>, name: String) -> PyResult<Part> {
        self.edit(py, |s| s.handle(Named::Name(name)).map(Part))
    }

    /// Makes an outer and an inner loop of one. The inner has `size` iterations, which may depend on `arguments`.
    fn split(&mut self, level: Loop, size: &Bound<'_, PyAny>) -> PyResult<(Loop, Loop)> {
        self.edit(size.py(), |s| {
            let level = s.level(&level)?;
            if let Ok(constant) = size.extract() {
                return Ok(pair(s.schedule.split(level, constant)));
            }
            let size = Owned::new(AnyExpr::from(s.size(size)?));
            Ok(pair(s.schedule.split_by(level, s.trace.get(&size)?.typed::<Idx>())))
        })
    }

    /// Splits each loop, and puts the inner loops inside all the outer ones. Returns the two lists.
    fn tile(&mut self, py: Python<'_>, loops: Vec<Loop>, mut sizes: Vec<u32>) -> PyResult<(Vec<Loop>, Vec<Loop>)> {
        sizes.reverse();
        self.edit(py, |s| Ok(s.schedule.any_tile(&s.levels(&loops)?, &sizes)).map(|(outer, inner)| (wrap(outer), wrap(inner))))
    }

    /// As `tile`, with the outer loops as a GPU's blocks and the inner ones as their threads.
    fn gpu_tile(&mut self, py: Python<'_>, loops: Vec<Loop>, mut sizes: Vec<u32>) -> PyResult<(Vec<Loop>, Vec<Loop>)> {
        sizes.reverse();
        self.edit(py, |s| Ok(s.schedule.any_gpu_tile(&s.levels(&loops)?, &sizes)).map(|(outer, inner)| (wrap(outer), wrap(inner))))
    }

    /// Makes one loop of two.
    fn fuse(&mut self, py: Python<'_>, outer: Loop, inner: Loop) -> PyResult<Loop> {
        self.edit(py, |s| Ok(Loop(Owned::new(s.schedule.fuse(s.level(&inner)?, s.level(&outer)?)))))
    }

    /// Makes a loop over the diagonals `inner + factor * outer`, and one along each.
    #[pyo3(signature = (outer, inner, factor = 1))]
    fn skew(&mut self, py: Python<'_>, outer: Loop, inner: Loop, factor: u32) -> PyResult<(Loop, Loop)> {
        self.edit(py, |s| Ok(pair(s.schedule.skew(s.level(&inner)?, s.level(&outer)?, factor))))
    }

    /// A stage that copies an array or a stage for these consumers, or for all, and can be placed by itself.
    #[pyo3(signature = (array, consumers = None))]
    fn wrap(&mut self, py: Python<'_>, array: Named, consumers: Option<Vec<Named>>) -> PyResult<Part> {
        self.edit(py, |s| {
            Ok(Part::of_stage(match consumers.map(|all| s.stages(all)).transpose()? {
                Some(consumers) => on_source!(s, array, |it| s.schedule.in_(it, consumers)),
                None => on_source!(s, array, |it| s.schedule.in_all(it)),
            }))
        })
    }

    /// A stage that computes the same values again for these consumers, and can be placed by itself.
    fn clone_in(&mut self, py: Python<'_>, stage: Named, consumers: Vec<Named>) -> PyResult<Part> {
        self.edit(py, |s| Ok(Part::of_stage(s.schedule.clone_in(s.stage(stage)?, s.stages(consumers)?))))
    }

    /// Gives each iteration of these loops of a reduction a partial result. Returns the stage of those, and the update
    /// that merges them.
    #[pyo3(signature = (*loops))]
    fn rfactor(&mut self, loops: &Bound<'_, PyTuple>) -> PyResult<(Part, Part)> {
        self.edit(loops.py(), |s| {
            let parts = s.schedule.any_rfactor(&s.levels(&loops_in(loops)?)?);
            Ok((Part::of_stage(parts.stage), Part::of_update(parts.merge)))
        })
    }

    /// Cuts a scan into chunks. Returns the stages of the scans within them, of their totals and of their carries, and
    /// the update that merges those.
    fn factor_scan(&mut self, py: Python<'_>, level: Loop, size: u32) -> PyResult<(Part, Part, Part, Part)> {
        self.edit(py, |s| {
            let parts = s.schedule.factor_scan(s.level(&level)?, size);
            let [within, totals, carries] = [parts.within, parts.totals, parts.carries].map(|it| Part::of_stage(it.stage));
            Ok((within, totals, carries, Part::of_update(parts.merge)))
        })
    }

    /// In the calls where a condition on `arguments` holds, uses what `schedule` writes into a new schedule instead.
    fn specialize<'py>(
        this: Bound<'py, Self>,
        condition: &Bound<'py, PyAny>,
        schedule: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, Self>> {
        let (py, trace) = (this.py(), Trace::current()?);
        let fresh = this.try_borrow().map(|it| Schedule::new(&it.pipeline, &it.target, it.arguments.clone_ref(py)))?;
        let inner = Bound::new(py, fresh)?;
        schedule.call1((&inner,))?;
        let inner = inner.try_borrow()?.written.clone();
        let condition = Owned::new(Number::extract(&trace, condition)?.converted(Ty::Typed(tintype::ElementType::Bool)));
        this.try_borrow_mut()?.edit(py, |s| {
            s.schedule.specialize(s.trace.get(&condition)?.typed(), s.trace.get(&inner)?);
            Ok(())
        })?;
        Ok(this)
    }

    /// Has the automatic scheduler decide all that this schedule leaves open, for the sizes of the first call.
    fn complete(&mut self) {
        self.is_partial = true;
    }

    /// Replaces this schedule by the one in a file that `save_schedule` wrote.
    fn load(&mut self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.written = Site::current(py)?.location.blame(|| self.pipeline.get().load_schedule(path).map(Owned::new)).or_raise()?;
        Ok(())
    }

    /// Replaces this schedule by the one in such a file's text.
    fn loads(&mut self, py: Python<'_>, text: &str) -> PyResult<()> {
        let parse = || self.pipeline.get().schedule_from_json(text).map(Owned::new);
        self.written = Site::current(py)?.location.blame(parse).or_raise()?;
        Ok(())
    }
}
