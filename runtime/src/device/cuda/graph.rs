//! Records launches as a CUDA graph: a straight line of kernels, which is the shape that costs least to launch.

use std::ptr::{null, null_mut};

use super::library::{Handle, Status};
use super::{Cuda, Retired};
use crate::device::driver::MemoryId;
use crate::device::launches::Launch;
use crate::device::replay::Recorder;
use crate::error::Result;

/// A graph takes longer to start than a kernel does, which fewer launches do not make up for.
const LEAST_LAUNCHES: usize = 4;

/// An executable one.
pub(in crate::device) struct Graph(Handle);

impl Cuda {
    /// The context must be current.
    fn instantiate(&self, graph: Handle, launches: &[Launch<'_>]) -> Result<Handle> {
        let (cuda, mut last, mut executable) = (self.gpu.cuda, Handle::NULL, Handle::NULL);
        for Launch { kernel, blocks, buffers, scalars } in launches {
            self.modules[kernel].for_each_part(*blocks, self.blocks_per_axis, buffers, scalars, |node| {
                let before = last;
                let (after, count) = if before == Handle::NULL { (null(), 0) } else { (&raw const before, 1) };
                // SAFETY: the node before is in this graph, and the call copies the arguments.
                let status = unsafe { (cuda.cuGraphAddKernelNode)(&mut last, graph, after, count, node) };
                cuda.check(status, "record a launch")
            })?;
        }
        // SAFETY: the graph is alive, and neither the node at fault nor a log is asked for.
        let status = unsafe { (cuda.cuGraphInstantiate_v2)(&mut executable, graph, null_mut(), null_mut(), 0) };
        cuda.check(status, "record launches").map(|()| executable)
    }
}

impl Recorder for Cuda {
    type Recording = Graph;

    fn lead(&self, launches: usize) -> usize {
        if launches < LEAST_LAUNCHES { launches } else { 1 }
    }

    fn record(&mut self, launches: &[Launch<'_>]) -> Option<Graph> {
        let (_entered, mut graph) = (self.gpu.enter().ok()?, Handle::NULL);
        self.release_retired_if_idle();
        // SAFETY: it writes one handle.
        if unsafe { (self.gpu.cuda.cuGraphCreate)(&mut graph, 0) } != Status::SUCCESS {
            return None;
        }
        let executable = self.instantiate(graph, launches);
        // SAFETY: the graph is ours, and what was instantiated from it is a copy.
        unsafe { (self.gpu.cuda.cuGraphDestroy)(graph) };
        executable.ok().map(Graph)
    }

    fn play(&mut self, &Graph(graph): &Graph) -> Result<()> {
        let (_entered, cuda) = (self.gpu.enter()?, self.gpu.cuda);
        // SAFETY: a recording is discarded before any kernel that it uses, and is played only for memory that is there.
        cuda.check(unsafe { (cuda.cuGraphLaunch)(graph, self.gpu.stream) }, "launch a call's kernels")
    }

    /// The user's arrays are wrapped anew for each call.
    fn outlasts(&self, memory: MemoryId) -> bool {
        self.wrapped.contains(&memory)
    }

    fn discard(&mut self, Graph(graph): Graph) {
        self.retired.push(Retired::Graph(graph));
    }
}
