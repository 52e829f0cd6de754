//! Host memory for the copy of a wrapped buffer, which most never need.
//!
//! Mapping it takes longer than a launch, and the allocator may also clear it. So memory that went unused is kept.

use super::Device;
use crate::lock;
use crate::zeroed::ZeroedBytes;

const MAX_SPARE_SHADOWS: usize = 16;

impl Device {
    /// At least so many bytes.
    pub(crate) fn take_shadow(&self, bytes: usize) -> Option<ZeroedBytes> {
        let mut spare = lock(&self.spare_shadows);
        match spare.iter().position(|each| each.len() >= bytes) {
            Some(position) => Some(spare.remove(position)),
            None => ZeroedBytes::new(bytes),
        }
    }

    /// It has not been written.
    pub(crate) fn keep_shadow(&self, shadow: ZeroedBytes) {
        // A forked child may have inherited the lock held.
        if self.driver.is_inherited() {
            return;
        }
        let mut spare = lock(&self.spare_shadows);
        let position = spare.partition_point(|each| each.len() < shadow.len());
        spare.insert(position, shadow);
        if spare.len() > MAX_SPARE_SHADOWS {
            spare.remove(0);
        }
    }
}
