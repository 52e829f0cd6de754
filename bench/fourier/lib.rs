//! A transform in two dimensions by `rustfft`, as a C library for bench/compare. `RAYON_NUM_THREADS` sets its threads.

use std::cell::RefCell;
use std::slice;

use rayon::prelude::*;
use rustfft::FftPlanner;
use rustfft::num_complex::Complex32;

/// The columns that are transposed together. They stay in the cache until they are put back, which is quicker than
/// transposing the whole matrix twice.
const STRIP: usize = 16;
/// Keeps a strip's columns out of each other's sets in the cache.
const PADDING: usize = 8;

thread_local! {
    /// Both are kept from call to call.
    static PLANNER: RefCell<FftPlanner<f32>> = RefCell::new(FftPlanner::new());
    static MEMORY: RefCell<Vec<Complex32>> = const { RefCell::new(Vec::new()) };
}

fn with_memory(length: usize, work: impl FnOnce(&mut [Complex32])) {
    MEMORY.with_borrow_mut(|memory| {
        memory.resize(memory.len().max(length + PADDING), Complex32::ZERO);
        let start = memory.as_ptr().align_offset(64).min(PADDING);
        work(&mut memory[start..][..length]);
    });
}

/// # Safety
///
/// `from` and `to` are separate matrices of this size, without padding. The width is a multiple of [`STRIP`], and so is
/// the height.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fft(from: *const Complex32, to: *mut Complex32, width: usize, height: usize) {
    let [along, down] = [width, height].map(|length| PLANNER.with_borrow_mut(|it| it.plan_fft_forward(length)));
    // SAFETY: the caller's promise.
    let (from, rows) =
        unsafe { (slice::from_raw_parts(from, width * height), slice::from_raw_parts_mut(to, width * height)) };
    rows.par_chunks_mut(STRIP * width).zip(from.par_chunks(STRIP * width)).for_each(|(to, from)| {
        with_memory(along.get_immutable_scratch_len(), |scratch| {
            along.process_immutable_with_scratch(from, to, scratch)
        });
    });

    let (address, stride) = (to.expose_provenance(), height + PADDING);
    (0..width / STRIP).into_par_iter().for_each(|strip| {
        let pieces = std::ptr::with_exposed_provenance_mut::<[Complex32; STRIP]>(address);
        // SAFETY: it lies in the matrix, and in no other task's strip.
        let piece = |y: usize| unsafe { &mut *pieces.add(y * (width / STRIP) + strip) };
        with_memory(STRIP * stride + down.get_inplace_scratch_len(), |memory| {
            let (columns, scratch) = memory.split_at_mut(STRIP * stride);
            // Eight rows at a time fill whole cache lines of the columns.
            for top in (0..height).step_by(8) {
                let block: [_; 8] = std::array::from_fn(|y| piece(top + y));
                for (x, column) in (0..STRIP).zip(columns.chunks_exact_mut(stride)) {
                    column[top..][..8].iter_mut().zip(&block).for_each(|(to, row)| *to = row[x]);
                }
            }
            columns
                .chunks_exact_mut(stride)
                .for_each(|column| down.process_with_scratch(&mut column[..height], scratch));
            for top in (0..height).step_by(8) {
                let mut block: [_; 8] = std::array::from_fn(|y| piece(top + y));
                for (x, column) in (0..STRIP).zip(columns.chunks_exact(stride)) {
                    column[top..][..8].iter().zip(&mut block).for_each(|(from, row)| row[x] = *from);
                }
            }
        });
    });
}
