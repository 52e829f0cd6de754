//! Where a kernel says that a software driver cut its loops short, which Mesa's does in silence.

use crate::error::{Result, bail};

/// The length of the loop that a kernel ends with, and whether that one was cut short.
pub(super) const FRESH: [u32; 2] = [2, 0];

/// `kernel` starts the message.
pub(super) fn check(record: [u32; 2], kernel: &str, device: &str) -> Result<()> {
    if record != FRESH {
        bail!(
            Device,
            "{kernel} needs more turns of its loops in one thread, but the limit of {device} is 65535; spread the work \
             over more threads, or use another device"
        );
    }
    Ok(())
}
