//! The process's contexts: two for the CPU, one for each GPU target, and one for each CUDA stream that arrays have come on.
//!
//! Their lock is taken only while attached to Python, and no Python code runs under it, so a fork never inherits it held.

use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::prelude::*;
use tintype::{Context, ContextOptions, Target};

use super::array::Cuda;
use super::outputs;
use crate::errors::OrRaise;

/// PyTorch has 32 streams of each priority. CuPy can make any number.
const MAX_CONTEXTS: usize = 80;

#[derive(PartialEq)]
enum Place {
    Cpu,
    /// The CPU, for a task of Dask's.
    OneThread,
    Gpu(Target),
    Stream(i32, usize),
}

struct Entry {
    place: Place,
    context: Arc<Context>,
    /// It is dropped after the context.
    _stream_owner: Option<Py<PyAny>>,
}

struct Contexts {
    threads: usize,
    entries: Vec<Entry>,
}

fn contexts(_attached: Python<'_>) -> MutexGuard<'static, Contexts> {
    static ALL: Mutex<Contexts> = Mutex::new(Contexts { threads: 0, entries: Vec::new() });
    ALL.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

pub fn context_for(py: Python<'_>, target: &Target, cuda: Option<&Cuda<'_>>) -> PyResult<Arc<Context>> {
    let place = match cuda {
        Some(cuda) => Place::Stream(cuda.device, cuda.stream),
        None if target.has_gpu() => Place::Gpu(target.clone()),
        None => Place::Cpu,
    };
    context_at(py, place, cuda)
}

/// Dask keeps the cores busy, so each of its tasks takes one thread.
pub fn context_for_task(py: Python<'_>, target: &Target) -> Arc<Context> {
    let place = if target.has_gpu() { Place::Gpu(target.clone()) } else { Place::OneThread };
    context_at(py, place, None).expect("only a stream can fail")
}

fn context_at(py: Python<'_>, place: Place, cuda: Option<&Cuda<'_>>) -> PyResult<Arc<Context>> {
    let mut all = contexts(py);
    if let Some(entry) = all.entries.iter().find(|entry| entry.place == place) {
        return Ok(Arc::clone(&entry.context));
    }
    let threads = if place == Place::OneThread { 1 } else { all.threads };
    let context = Arc::new(Context::with_options(ContextOptions::default().with_threads(threads)));
    if let Some(cuda) = cuda {
        // SAFETY: the library made the stream on that device, and never destroys it unless it has an owner.
        unsafe { context.adopt_cuda_stream(cuda.device, std::ptr::with_exposed_provenance_mut(cuda.stream)) }
            .or_raise()?;
    }
    let _stream_owner = cuda.and_then(|cuda| cuda.owner.clone()).map(Bound::unbind);
    all.entries.push(Entry { place, context: Arc::clone(&context), _stream_owner });
    let is_spare = |entry: &Entry| matches!(entry.place, Place::Stream(..)) && Arc::strong_count(&entry.context) == 1;
    let oldest = all.entries.iter().position(is_spare).filter(|_| all.entries.len() > MAX_CONTEXTS);
    let evicted = oldest.map(|position| all.entries.remove(position));
    drop((all, evicted));
    Ok(context)
}

/// Frees the scratch memory, spare outputs, loaded kernels and threads that are kept between calls.
#[pyfunction]
pub fn release_memory(py: Python<'_>) {
    // One that a call is using still needs its stream.
    let is_idle =
        |entry: &mut Entry| !matches!(entry.place, Place::Stream(..)) || Arc::strong_count(&entry.context) == 1;
    let released = Vec::from_iter(contexts(py).entries.extract_if(.., is_idle));
    drop(released);
    outputs::release_spare_blocks(py);
}

/// Sets how many threads later calls use. 0, the default, means one for each CPU that the process may use.
#[pyfunction]
pub fn set_threads(py: Python<'_>, count: u16) {
    contexts(py).threads = count.into();
    release_memory(py);
}
