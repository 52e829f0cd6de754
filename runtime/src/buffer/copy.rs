//! Copies between buffers.

use super::AnyBuffer;
use crate::error::{Result, bail};
use crate::repack::{Axis, Repack};

impl AnyBuffer<'_> {
    /// Copies the elements at the coordinates that both buffers have, on the host. The layouts may differ.
    pub fn copy_from(&mut self, source: &AnyBuffer<'_>) -> Result<()> {
        let element = self.element();
        if (source.element(), source.rank()) != (element, self.rank()) {
            bail!(Argument, "cannot copy {source:?} into {self:?}; give both one element type and rank");
        }
        if self.is_read_only() {
            bail!(Argument, "the buffer is read-only; make it with `from_slice_mut` or `crop_mut` to write it");
        }
        let (mut origin, mut extents) = (Vec::new(), Vec::new());
        for (a, b) in self.dims.iter().zip(&source.dims) {
            let (start, end) = (a.min.max(b.min), (a.min + a.extent as i32).min(b.min + b.extent as i32));
            if end <= start {
                return Ok(());
            }
            origin.push(start);
            extents.push(end.abs_diff(start) as usize);
        }
        source.allocation.copy_to_host()?;
        self.allocation.claim_on_host(false)?;
        let (from, to) = (source.view().cropped(&origin, &extents)?, self.view_mut().cropped(&origin, &extents)?);
        let axes =
            from.dims.iter().zip(&to.dims).map(|(a, b)| Axis { extent: a.extent, strides: [a.stride, b.stride] });
        let repack = Repack::new(from.host, to.host, element.bytes(), in_long_rows(axes.collect()));
        // SAFETY: the host is current for both, and the destination is writable and borrowed exclusively.
        (0..repack.tasks()).for_each(|task| unsafe { repack.run(task) });
        Ok(())
    }
}

/// In the destination's order, with neighbours joined where both sides have no gap between them.
fn in_long_rows(mut axes: Vec<Axis>) -> Vec<Axis> {
    axes.sort_by_key(|axis| axis.strides[1].unsigned_abs());
    let mut joined = vec![Axis { extent: 1, strides: [1, 1] }];
    for axis in axes.into_iter().filter(|axis| axis.extent > 1) {
        match joined.last_mut().expect("it starts with one") {
            last if last.extent == 1 => *last = axis,
            last if last.strides.map(|stride| stride * last.extent as isize) == axis.strides => {
                last.extent *= axis.extent
            }
            _ => joined.push(axis),
        }
    }
    joined
}
