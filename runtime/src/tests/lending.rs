//! What the runtime does with memory that is the user's, on the simulated device.

use super::assert_fails;
use crate::abi::*;
use crate::error::Result;
use crate::simulator::Simulator;
use crate::{Buffer, ErrorKind};

const LARGE: usize = 4 << 20;

#[test]
fn only_memory_that_is_owned_or_offered_is_locked() -> Result<()> {
    let simulator = Simulator::new(|_| {});
    let (context, mut mine) = (simulator.context(), vec![0u8; LARGE]);
    let raw = context.as_raw();
    let locks = |buffer: &tin_buffer| {
        for _ in 0..5 {
            assert_eq!(unsafe { [tin_claim_on_host(raw, buffer), tin_copy_to_device(raw, buffer)] }, [TIN_OK; 2]);
        }
        simulator.locked_buffers()
    };
    assert_eq!(locks(&Buffer::<u8, 1>::new([LARGE])?.descriptor()), 1);
    assert_eq!(locks(&Buffer::from_vec(mine.clone(), [LARGE])?.descriptor()), 1);
    let lent = Buffer::from_slice_mut(&mut mine, [LARGE])?;
    assert_eq!(locks(&lent.descriptor()), 0);
    assert_eq!(locks(&lent.with_page_locking().descriptor()), 1);
    for flags in [0, TIN_BUFFER_LOCKABLE] {
        unsafe {
            let mut buffer =
                tin_buffer { flags, ..tin_buffer_dense(mine.as_mut_ptr().cast(), TIN_U8, 1, &(LARGE as i64)) };
            context.check(tin_buffer_track(raw, &raw const buffer, &raw mut buffer))?;
            assert_eq!(locks(&buffer), usize::from(flags != 0));
            tin_buffer_release(raw, &mut buffer);
        }
    }
    assert_eq!(simulator.locked_buffers(), 0);
    Ok(())
}

#[test]
fn a_failed_copy_back_in_c_is_reported_at_once_or_by_the_next_call() -> Result<()> {
    let simulator = Simulator::new(|_| {});
    let (context, mut mine) = (simulator.context(), [1u8; 4]);
    let (raw, host) = (context.as_raw(), mine.as_mut_ptr().cast());
    unsafe {
        let doomed = || {
            let mut buffer = tin_buffer { flags: TIN_BUFFER_COPY_BACK, ..tin_buffer_dense(host, TIN_U8, 1, &4) };
            assert_eq!(tin_buffer_track(raw, &raw const buffer, &raw mut buffer), TIN_OK);
            assert_eq!(tin_claim_on_device(raw, &buffer), TIN_OK);
            buffer
        };
        let mut buffer = doomed();
        simulator.fail_at(0);
        assert_fails(context.check(tin_buffer_finish(raw, &mut buffer)), ErrorKind::Device, "copied back");
        context.synchronize()?;
        // The second failure must not swallow the first.
        for mut buffer in [doomed(), doomed()] {
            simulator.fail_at(0);
            tin_buffer_release(raw, &mut buffer);
        }
    }
    assert_fails(context.synchronize(), ErrorKind::Device, "copied back");
    assert_eq!(simulator.live_allocations(), 0);
    context.synchronize()
}
