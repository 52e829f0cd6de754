//! A call in tiles, for `tintype_lang._dask` to make tasks of. Every list of axes is in Python's order.

use std::ops::Range;

use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;
use tintype::tiles::{self, Pass, Shape};
use tintype::{AnyBuffer, Context, Target};

use super::arguments::Argument;
use super::array::{Array, Axes};
use super::{Traced, contexts};
use crate::dtypes;
use crate::errors::{OrRaise, guarded, raise};

/// The start and the stop of each axis.
type Region = Vec<(i32, i32)>;
type Arrays<'py> = Vec<Bound<'py, PyUntypedArray>>;

/// The fields of a `tintype_lang._dask.Tiling`.
#[derive(FromPyObject)]
pub struct Tiling {
    /// Of each input that has them.
    chunks: Vec<Option<Vec<usize>>>,
    /// The same for the outputs. It may be empty.
    out_chunks: Vec<Option<Vec<usize>>>,
    memory: u64,
    groups_chunks: bool,
    tiles: Option<Vec<Vec<usize>>>,
}

#[pyclass(frozen, module = "tintype_lang._core")]
pub struct Plan {
    plan: tiles::Plan,
    target: Target,
}

fn reversed<T: Clone>(axes: &[T]) -> Vec<T> {
    axes.iter().rev().cloned().collect()
}

fn to_python(region: &[Range<i32>]) -> Region {
    region.iter().rev().map(|range| (range.start, range.end)).collect()
}

fn from_python(region: &[(i32, i32)]) -> tiles::Region {
    region.iter().rev().map(|&(start, stop)| start..stop).collect()
}

impl Plan {
    pub(super) fn new(
        py: Python<'_>,
        traced: &Traced,
        arguments: &[Argument<'_>],
        shapes: &[Axes<usize>],
        tiling: Tiling,
    ) -> PyResult<Plan> {
        let shape = |extents: Vec<usize>, chunks: Option<&Option<Vec<usize>>>| match chunks {
            Some(Some(chunks)) => Shape::new(extents).with_chunks(reversed(chunks)),
            _ => Shape::new(extents),
        };
        let mut chunks = tiling.chunks.iter();
        let described = arguments.iter().filter_map(|argument| match argument {
            Argument::Array(array) => Some(shape(array.extents.to_vec(), chunks.next()).into()),
            Argument::Number(_, scalar) => Some(tiles::Argument::Scalar(scalar.value())),
            Argument::Static(_) => None,
        });
        let outputs =
            shapes.iter().enumerate().map(|(place, sizes)| shape(reversed(sizes), tiling.out_chunks.get(place)));
        let mut tiler = traced.pipeline.get().tiler(&traced.target, tiling.memory).with_totals_elsewhere();
        if !tiling.groups_chunks {
            tiler = tiler.chunk_by_chunk();
        }
        if let Some(tiles) = tiling.tiles {
            tiler = tiler.with_tiles(tiles.iter().map(|tile| reversed(tile)).collect());
        }
        let context = contexts::context_for_task(py, &traced.target);
        let plan = tiler.plan(&context, &Vec::from_iter(described), &Vec::from_iter(outputs)).or_raise()?;
        Ok(Plan { plan, target: traced.target.clone() })
    }

    fn pass(&self, number: usize) -> PyResult<&Pass> {
        self.plan.passes().get(number).map_or_else(|| raise!(PyIndexError, "there is no pass {number}"), Ok)
    }

    /// Gives `work` the inputs, each at the start of its region, and the outputs at that of theirs.
    fn with_buffers(
        &self,
        py: Python<'_>,
        (inputs, regions): (&Arrays<'_>, &[tiles::Region]),
        (outputs, region): (&Arrays<'_>, &[Range<i32>]),
        work: impl FnOnce(&Context, &[AnyBuffer<'_>], &mut [AnyBuffer<'_>]) -> Result<(), tintype::Error> + Send,
    ) -> PyResult<()> {
        fn placed<'a>(
            array: &'a Array<'_>,
            region: &[Range<i32>],
            context: &Context,
            is_output: bool,
        ) -> PyResult<AnyBuffer<'a>> {
            let origin = Vec::from_iter(region.iter().take(array.extents.len()).map(|range| range.start));
            array.buffer(context, is_output)?.with_origin(&origin).or_raise()
        }
        let context = contexts::context_for_task(py, &self.target);
        let inputs = inputs.iter().map(|array| Array::of_numpy(array, "a chunk")).collect::<PyResult<Vec<_>>>()?;
        let outputs = outputs.iter().map(Array::of_numpy_out).collect::<PyResult<Vec<_>>>()?;
        if outputs.iter().any(|output| !output.is_writable) {
            raise!(PyValueError, "an output is read-only; pass an array that can be written");
        }
        let inputs = inputs.iter().zip(regions).map(|(array, region)| placed(array, region, &context, false));
        let outputs = outputs.iter().map(|array| placed(array, region, &context, true));
        let (inputs, mut outputs) = (inputs.collect::<PyResult<Vec<_>>>()?, outputs.collect::<PyResult<Vec<_>>>()?);
        py.detach(|| work(&context, &inputs, &mut outputs)).or_raise()
    }
}

#[pymethods]
impl Plan {
    /// The dtype, the region and the description of each input, output and total.
    fn images<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Bound<'py, PyArrayDescr>, Region, String)>> {
        let describe = |image: &tiles::Image| {
            Ok((dtypes::descr(py, image.element)?.clone(), to_python(&image.shape.region()), image.to_string()))
        };
        self.plan.images().iter().map(describe).collect()
    }

    /// The fields of a `tintype_lang._dask.Pass` for each. A reduction's domain has the first axes.
    fn passes(&self) -> Vec<(Region, [Vec<usize>; 4])> {
        let describe = |pass: &Pass| {
            (to_python(pass.space()), [reversed(pass.tile()), reversed(pass.chunks()), pass.reads(), pass.writes()])
        };
        self.plan.passes().iter().map(describe).collect()
    }

    fn fingerprint(&self) -> u64 {
        self.plan.fingerprint()
    }

    fn regions(&self, number: usize, tile: Region) -> PyResult<Vec<Region>> {
        guarded(|| Ok(self.pass(number)?.regions(&from_python(&tile)).iter().map(|it| to_python(it)).collect()))
    }

    fn compute(
        &self,
        py: Python<'_>,
        number: usize,
        tile: Region,
        inputs: Arrays<'_>,
        outputs: Arrays<'_>,
    ) -> PyResult<()> {
        let (pass, tile) = (self.pass(number)?, from_python(&tile));
        guarded(|| {
            self.with_buffers(py, (&inputs, &pass.regions(&tile)), (&outputs, &tile), |context, inputs, outputs| {
                pass.compute(context, &tile, inputs, outputs)
            })
        })
    }

    /// `parts` has the values of the earlier part, and then those of the later one.
    fn merge(
        &self,
        py: Python<'_>,
        number: usize,
        region: Region,
        parts: Arrays<'_>,
        outputs: Arrays<'_>,
    ) -> PyResult<()> {
        let (pass, region) = (self.pass(number)?, from_python(&region));
        guarded(|| {
            self.with_buffers(
                py,
                (&parts, &vec![region.clone(); parts.len()]),
                (&outputs, &region),
                |context, parts, outputs| {
                    let (earlier, later) = parts.split_at(parts.len() / 2);
                    pass.merge(context, earlier, later, outputs)
                },
            )
        })
    }
}
