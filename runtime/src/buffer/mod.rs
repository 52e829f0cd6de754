//! Arrays that pipelines read and write.
//!
//! Safety rests on three rules. A view borrows the buffer it came from, so only one buffer of an
//! allocation can be written at a time. A writable buffer has an address for each element. And a
//! reference to an element comes only from a guard, which borrows the buffer after making the
//! host's copy current, so nothing is copied back while one is alive.

mod any;
mod copy;
mod guard;
#[cfg(feature = "image-0_25")]
mod image;
mod lend;
#[cfg(feature = "ndarray-0_17")]
mod ndarray;
mod shape;
mod storage;
mod typed;

pub use any::AnyBuffer;
pub use guard::{ReadGuard, WriteGuard};
pub use lend::lend_buffers;
pub use shape::Dim;
pub(crate) use shape::coordinates_fit;
pub use typed::Buffer;
