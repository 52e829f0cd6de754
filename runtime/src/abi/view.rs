//! Reading a `tin_buffer` that a caller filled in.

use std::fmt::Display;
use std::ops::Range;

use crate::ElementType;
use crate::abi_types::*;
use crate::allocation::Allocation;
use crate::error::{Result, bail};
use crate::footprint::{self, Footprint, MAX_SPAN};

/// A descriptor whose fields make sense. `what` names it in errors.
pub(super) struct View<'a> {
    pub(super) raw: &'a tin_buffer,
    pub(super) element: ElementType,
    /// The addresses from its lowest byte to its highest. Most checks need no more of its footprint.
    pub(super) bytes: Range<usize>,
    what: &'a dyn Display,
}

impl<'a> View<'a> {
    /// # Safety
    /// `buffer` is null or valid for `'a`, and so is its allocation.
    #[inline]
    pub(super) unsafe fn new(buffer: *const tin_buffer, what: &'a dyn Display) -> Result<Self> {
        if buffer.is_null() {
            bail!(Argument, "{what} is null; pass a buffer");
        }
        // SAFETY: every version of the struct starts with its version.
        let version = unsafe { (*buffer).version };
        if !super::versions::is_known(version) {
            bail!(
                Version,
                "{what} has ABI version {version}, but the runtime has {TIN_ABI_VERSION}; make it \
                 with tin_buffer_dense, and build with the header that came with this runtime"
            );
        }
        // SAFETY: by the caller, now that the layout is known to be ours.
        let raw = unsafe { &*buffer };
        let Some(element) = ElementType::from_code(raw.element) else {
            bail!(Argument, "{what} has the unknown element type {}; use one of TIN_BOOL to TIN_F64", raw.element);
        };
        let Some(dims) = raw.dim.get(..raw.rank as usize) else {
            bail!(Argument, "{what} has {} dimensions; use at most {TIN_MAX_RANK}", raw.rank);
        };
        if let Some(index) = dims.iter().position(|dim| dim.extent < 0) {
            bail!(Bounds, "{what} has extent {} in dimension {index}; an extent must be 0 or more", dims[index].extent);
        }
        let Some(span) = footprint::span(element.bytes(), dims) else {
            bail!(Bounds, "{what} spans more than 2^{} bytes; check its extents and strides", MAX_SPAN.ilog2());
        };
        let start = raw.host.addr().wrapping_sub(footprint::elements_below_origin(dims) * element.bytes());
        Ok(Self { raw, element, bytes: start..start.saturating_add(span), what })
    }

    pub(super) fn footprint(&self) -> Footprint {
        Footprint::new(self.raw.host.cast(), self.element.bytes(), self.dims()).expect("it has a span")
    }

    pub(super) fn dims(&self) -> &'a [tin_dim] {
        &self.raw.dim[..self.raw.rank as usize]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.dims().iter().any(|dim| dim.extent == 0)
    }

    pub(super) fn require_host_memory(&self) -> Result<()> {
        let (what, host, element) = (self.what, self.raw.host, self.element);
        if self.is_empty() {
            return Ok(());
        }
        if host.is_null() {
            bail!(Argument, "{what} has a null host pointer; point it at the first element");
        }
        if host.addr() & (element.bytes() - 1) != 0 {
            bail!(
                Argument,
                "{what} is misaligned: {element} elements cannot start at {host:p}; align them to \
                 {} bytes",
                element.bytes()
            );
        }
        Ok(())
    }

    pub(super) fn require_writable(&self) -> Result<()> {
        if self.raw.flags & TIN_BUFFER_READ_ONLY != 0 {
            bail!(Argument, "{} is read-only; pass a buffer that owns its memory or borrows it mutably", self.what);
        }
        Ok(())
    }

    /// The allocation that this is a view of, if it is tracked.
    pub(super) fn allocation(&self) -> Result<Option<&'a Allocation>> {
        // SAFETY: the caller of `new` vouches for it.
        let allocation = unsafe { self.raw.allocation.cast::<Allocation>().as_ref() };
        if allocation.is_some_and(|whole| !whole.footprint().surrounds(&self.bytes)) {
            bail!(
                Bounds,
                "{} reaches outside the memory that was tracked; keep a view inside its buffer, \
                 or track it by itself",
                self.what
            );
        }
        Ok(allocation)
    }

    pub(super) fn require_allocation(&self) -> Result<&'a Allocation> {
        match self.allocation()? {
            Some(allocation) => Ok(allocation),
            None => {
                bail!(Argument, "{} is plain host memory; call tin_buffer_track before using it on a device", self.what)
            }
        }
    }
}
