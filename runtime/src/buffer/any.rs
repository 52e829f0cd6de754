//! The untyped core of every buffer.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::shape::{self, Dim, Dims, Shape, coordinates_fit};
use super::storage::Storage;
use crate::abi_types::{TIN_ABI_VERSION, TIN_BUFFER_READ_ONLY, TIN_MAX_RANK, tin_buffer, tin_dim};
use crate::allocation::{Allocation, Terms};
use crate::error::{Result, bail};
use crate::footprint::Footprint;
use crate::zeroed::ZeroedBytes;
use crate::{Context, ElementType, overlap};

/// A buffer whose element type and rank are known only at run time.
///
/// To get at the elements, turn it or a reference to it into a [`Buffer`](crate::Buffer) with
/// `try_into`.
pub struct AnyBuffer<'a> {
    element: ElementType,
    pub(super) dims: Dims,
    /// The element at the origin. Aligned and not null, even in an empty buffer.
    pub(super) host: *mut u8,
    pub(super) allocation: Arc<Allocation>,
    pub(super) storage: Storage,
    borrow: PhantomData<&'a ()>,
}

// SAFETY: it stands for a `Vec<T>`, `&[T]` or `&mut [T]` of a plain type, and the allocation's lock
// orders the copies that shared references can cause.
unsafe impl Send for AnyBuffer<'_> {}
// SAFETY: as above.
unsafe impl Sync for AnyBuffer<'_> {}

impl<'a> AnyBuffer<'a> {
    /// A buffer of zeros with origin 0 and dimension 0 innermost, aligned to 64 bytes.
    pub fn new(element: ElementType, extents: &[usize]) -> Result<Self> {
        Self::zeros(Shape::dense(element, extents)?)
    }

    /// For the tuner: zeros with the origin and the strides of the buffer that gave this descriptor.
    #[doc(hidden)]
    pub fn zeros_like(buffer: &tin_buffer) -> Result<Self> {
        let (Some(element), Some(dims)) =
            (ElementType::from_code(buffer.element), buffer.dim.get(..buffer.rank as usize))
        else {
            bail!(Argument, "the descriptor is not that of a buffer");
        };
        let (extents, strides): (Vec<_>, Vec<_>) =
            dims.iter().map(|dim| (dim.extent as usize, dim.stride as isize)).unzip();
        let mut zeros = Self::zeros(Shape::strided(element, &extents, &strides)?)?;
        zeros.set_origin(&Vec::from_iter(dims.iter().map(|dim| dim.min as i32)))?;
        Ok(zeros)
    }

    fn zeros(shape: Shape) -> Result<Self> {
        let (element, bytes) = (shape.element, shape.span * shape.element.bytes());
        let Some(memory) = ZeroedBytes::new(bytes) else {
            let extents = Vec::from_iter(shape.dims.iter().map(|dim| dim.extent));
            bail!(
                Memory,
                "cannot allocate {bytes} bytes for a buffer of {element} with extents \
                 {extents:?}; use a smaller one"
            );
        };
        let host = memory.aligned().wrapping_add(shape.origin_offset() * element.bytes());
        // SAFETY: the storage holds the whole span, and zeros are a value of every element type.
        unsafe { Self::from_parts(host, shape, Storage::Zeroed(memory)) }
    }

    /// As [`Buffer::from_device`](crate::Buffer::from_device).
    ///
    /// # Safety
    /// The same holds as there.
    pub unsafe fn from_device(context: &Context, memory: u64, element: ElementType, extents: &[usize]) -> Result<Self> {
        // SAFETY: by the caller.
        unsafe { Self::wrapping(context, memory, Shape::dense(element, extents)?) }
    }

    /// As [`from_device`](Self::from_device), with any strides, in elements. The memory starts with the element at the
    /// lowest address.
    ///
    /// # Safety
    /// The same holds as there, for the gaps between the elements too.
    pub unsafe fn from_device_strided(
        context: &Context,
        memory: u64,
        element: ElementType,
        extents: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: by the caller.
        unsafe { Self::wrapping(context, memory, Shape::strided(element, extents, strides)?) }
    }

    unsafe fn wrapping(context: &Context, memory: u64, shape: Shape) -> Result<Self> {
        let (device, element) = (context.0.devices.adopted()?, shape.element);
        // SAFETY: by the caller.
        let allocation = unsafe { Allocation::wrapping(&device, memory, shape.span * element.bytes(), element) }?;
        let host = allocation.footprint().start.wrapping_add(shape.origin_offset() * element.bytes());
        Ok(Self { element, dims: shape.dims, host, allocation, storage: Storage::Wrapped, borrow: PhantomData })
    }

    /// Borrows memory that another language or library describes, read-only. `first` is the element whose coordinates
    /// are all 0, and the strides are in elements.
    ///
    /// # Safety
    /// For `'a`, each element that the extents and strides reach holds a value of its type, and nothing writes it.
    pub unsafe fn from_raw_parts(
        first: *const u8,
        element: ElementType,
        extents: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: by the caller.
        unsafe { Self::foreign(first.cast_mut(), Shape::strided(element, extents, strides)?, Storage::Shared) }
    }

    /// As [`from_raw_parts`](Self::from_raw_parts), but writable.
    ///
    /// # Safety
    /// The same holds as there, and nothing else reads the elements either.
    pub unsafe fn from_raw_parts_mut(
        first: *mut u8,
        element: ElementType,
        extents: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        // SAFETY: by the caller.
        unsafe { Self::foreign(first, Shape::strided(element, extents, strides)?, Storage::Exclusive) }
    }

    unsafe fn foreign(first: *mut u8, shape: Shape, storage: Storage) -> Result<Self> {
        let first = if shape.span == 0 { std::ptr::dangling_mut::<u64>().cast() } else { first };
        if first.is_null() || !first.addr().is_multiple_of(shape.element.bytes()) {
            bail!(Argument, "{} elements cannot start at {first:p}; pass aligned memory", shape.element);
        }
        // SAFETY: by the caller.
        unsafe { Self::from_parts(first, shape, storage) }
    }

    /// # Safety
    /// `host` is aligned and not null. Each element that `shape` reaches from it is initialised, and
    /// is owned by `storage` or borrowed for `'a` in the way that `storage` says.
    pub(super) unsafe fn from_parts(host: *mut u8, shape: Shape, storage: Storage) -> Result<Self> {
        let Shape { element, dims, .. } = shape;
        let abi_dims = shape::to_abi(&dims);
        if !matches!(storage, Storage::Shared) && overlap::may_alias_itself(&abi_dims) {
            bail!(
                Argument,
                "strides {:?} give several elements of a writable buffer one address; change \
                 them, or borrow the memory immutably",
                dims.iter().map(|dim| dim.stride).collect::<Vec<_>>()
            );
        }
        let footprint = Footprint::new(host, element.bytes(), &abi_dims);
        let footprint = footprint.expect("a shape has a span");
        let terms = Terms {
            may_lock: matches!(storage, Storage::Zeroed(_) | Storage::Vec(_)),
            copies_back: matches!(storage, Storage::Exclusive),
        };
        Ok(Self {
            element,
            dims,
            host,
            // SAFETY: it is reached only through this buffer and views that borrow it, and
            // read-only buffers are never claimed.
            allocation: unsafe { Allocation::new(footprint, element, terms) },
            storage,
            borrow: PhantomData,
        })
    }

    /// For the compiler: a view of the buffer that gave this descriptor, which is writable if that is.
    ///
    /// # Safety
    /// That buffer is borrowed for `'a`, and mutably if the view is written.
    #[doc(hidden)]
    pub unsafe fn from_descriptor(buffer: &tin_buffer) -> Self {
        let dim = |dim: &tin_dim| Dim { min: dim.min as i32, extent: dim.extent as usize, stride: dim.stride as isize };
        let allocation = buffer.allocation.cast::<Allocation>().cast_const();
        AnyBuffer {
            element: ElementType::from_code(buffer.element).expect("a buffer gave it"),
            dims: buffer.dim[..buffer.rank as usize].iter().map(dim).collect(),
            host: buffer.host.cast(),
            // SAFETY: the pointer is from the buffer's own `Arc`, which is alive.
            allocation: unsafe {
                Arc::increment_strong_count(allocation);
                Arc::from_raw(allocation)
            },
            storage: if buffer.flags & TIN_BUFFER_READ_ONLY == 0 { Storage::MutableView } else { Storage::Shared },
            borrow: PhantomData,
        }
    }

    /// As [`Buffer::with_origin`](crate::Buffer::with_origin).
    pub fn with_origin(mut self, origin: &[i32]) -> Result<Self> {
        if origin.len() != self.rank() {
            bail!(Argument, "a buffer of rank {} cannot start at {origin:?}; give each dimension one", self.rank());
        }
        self.set_origin(origin)?;
        Ok(self)
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The origin, extent and stride of each dimension.
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// Describes the buffer to generated code. It holds no reference of its own, so it is valid
    /// only while the buffer is borrowed; mutably, if it is to be written.
    #[doc(hidden)]
    pub fn descriptor(&self) -> tin_buffer {
        let mut dim = [tin_dim::default(); TIN_MAX_RANK];
        dim[..self.rank()].copy_from_slice(&shape::to_abi(&self.dims));
        tin_buffer {
            version: TIN_ABI_VERSION,
            element: self.element.code(),
            rank: self.rank() as u32,
            flags: if self.is_read_only() { TIN_BUFFER_READ_ONLY } else { 0 },
            host: self.host.cast(),
            allocation: Arc::as_ptr(&self.allocation).cast_mut().cast(),
            dim,
        }
    }

    /// Copies the contents to the context's GPU now, not when a pipeline first needs them.
    pub fn copy_to_device(&self, context: &Context) -> Result<()> {
        self.allocation.copy_to_device(&context.0.devices.open()?)
    }

    /// Waits for the GPU and copies the contents back, if it has them. Dropping a buffer that borrows mutable memory does the
    /// same, but can only panic if that fails.
    pub fn copy_to_host(&self) -> Result<()> {
        self.allocation.copy_to_host()
    }

    pub(super) fn is_read_only(&self) -> bool {
        matches!(self.storage, Storage::Shared)
    }

    pub(super) fn view(&self) -> AnyBuffer<'_> {
        AnyBuffer {
            element: self.element,
            dims: self.dims.clone(),
            host: self.host,
            allocation: Arc::clone(&self.allocation),
            storage: Storage::Shared,
            borrow: PhantomData,
        }
    }

    /// A view that is writable if this buffer is.
    pub(super) fn view_mut(&mut self) -> AnyBuffer<'_> {
        let mut view = self.view();
        if !self.is_read_only() {
            view.storage = Storage::MutableView;
        }
        view
    }

    pub(super) fn set_origin(&mut self, origin: &[i32]) -> Result<()> {
        for (index, (dim, &min)) in self.dims.iter_mut().zip(origin).enumerate() {
            if !coordinates_fit(min.into(), dim.extent as i64) {
                bail!(
                    Bounds,
                    "dimension {index}, of extent {}, cannot start at {min}; keep coordinates \
                     between -2^30 and 2^30",
                    dim.extent
                );
            }
            dim.min = min;
        }
        Ok(())
    }

    /// Narrows this buffer to a region of itself.
    pub(super) fn cropped(mut self, origin: &[i32], extents: &[usize]) -> Result<Self> {
        let mut offset = 0isize;
        for (index, dim) in self.dims.iter_mut().enumerate() {
            let (min, extent) = (origin[index], extents[index]);
            let skipped = i128::from(min) - i128::from(dim.min);
            if skipped < 0 || skipped + extent as i128 > dim.extent as i128 {
                bail!(
                    Bounds,
                    "cannot crop dimension {index} to {min}..{}; stay within {}..{}",
                    i128::from(min) + extent as i128,
                    dim.min,
                    i128::from(dim.min) + dim.extent as i128
                );
            }
            // This wraps only for an empty crop, which does not use it.
            offset = offset.wrapping_add((skipped as isize).wrapping_mul(dim.stride));
            (dim.min, dim.extent) = (min, extent);
        }
        if !extents.contains(&0) {
            let bytes = offset * self.element.bytes() as isize;
            self.host = self.host.wrapping_offset(bytes);
        }
        Ok(self)
    }
}

impl Drop for AnyBuffer<'_> {
    fn drop(&mut self) {
        // Nothing else could keep the caller from taking stale memory for the result.
        if matches!(self.storage, Storage::Exclusive | Storage::Wrapped)
            && let Err(error) = self.allocation.give_back()
            && !std::thread::panicking()
        {
            let method = if matches!(self.storage, Storage::Wrapped) { "copy_to_device" } else { "read" };
            panic!("{error}. To handle this as an error, call `{method}` before dropping the buffer");
        }
    }
}

impl fmt::Debug for AnyBuffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("element", &self.element)
            .field("dims", &self.dims)
            .field("read_only", &self.is_read_only())
            .finish()
    }
}
