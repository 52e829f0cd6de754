//! Copies elements from one layout to another, for a buffer that does not lie as its pipeline was compiled for.
//!
//! The copy goes row by row, along dimension 0. Between planes and pixels of 2 to 4 channels, which are the last
//! dimension or else are moved there, a row has a routine whose strides are constants, so that it is compiled to shuffles of whole vectors.

/// A task takes about this many bytes.
const TASK_BYTES: usize = 64 << 10;

/// One dimension. Its strides are in elements: that of the source, and that of the destination.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub extent: usize,
    pub strides: [isize; 2],
}

const ONE_POINT: Axis = Axis { extent: 1, strides: [1, 1] };

/// Takes the source, the destination, the pixels and the channels.
type RowRoutine = unsafe fn(*const u8, *mut u8, Axis, Axis);

pub(crate) struct Repack {
    from: *const u8,
    to: *mut u8,
    element_bytes: usize,
    routine: RowRoutine,
    pixels: Axis,
    channels: Axis,
    /// The other dimensions, innermost first.
    rows: Vec<Axis>,
}

// SAFETY: `run` alone uses the pointers, and no two tasks write one element.
unsafe impl Sync for Repack {}

impl Repack {
    /// There is at least one axis, none of them empty, and an element has 1, 2, 4 or 8 bytes.
    pub(crate) fn new(from: *const u8, to: *mut u8, element_bytes: usize, mut axes: Vec<Axis>) -> Repack {
        // Channels that come first would make rows of a few elements.
        if matches!(axes[..], [first, second, ..] if first.extent <= 4 && second.extent > first.extent) {
            axes.rotate_left(1);
        }
        let pixels = axes.remove(0);
        let routine_for = |channels| match element_bytes {
            1 => vectorized::<u8>(pixels, channels),
            2 => vectorized::<u16>(pixels, channels),
            4 => vectorized::<u32>(pixels, channels),
            _ => None,
        };
        let (routine, channels) = match axes.last().and_then(|&last| routine_for(last)) {
            Some(routine) => (routine, axes.pop().unwrap_or(ONE_POINT)),
            None => (routine_for(ONE_POINT).unwrap_or(strided_routine(element_bytes)), ONE_POINT),
        };
        // The channels of a pixel then follow each other, while its row is in the cache.
        axes.sort_by_key(|axis| axis.strides[0].unsigned_abs().min(axis.strides[1].unsigned_abs()));
        Repack { from, to, element_bytes, routine, pixels, channels, rows: axes }
    }

    fn row_count(&self) -> usize {
        self.rows.iter().map(|axis| axis.extent).product()
    }

    fn row_elements(&self) -> usize {
        self.pixels.extent * self.channels.extent
    }

    pub(crate) fn elements(&self) -> usize {
        self.row_count() * self.row_elements()
    }

    fn rows_of_task(&self) -> usize {
        TASK_BYTES.div_ceil(self.row_elements() * self.element_bytes)
    }

    pub(crate) fn tasks(&self) -> usize {
        self.row_count().div_ceil(self.rows_of_task())
    }

    /// # Safety
    /// Every element of the source can be read, and every one of the destination written. They do not overlap, and are aligned.
    pub(crate) unsafe fn run(&self, task: usize) {
        let first = task * self.rows_of_task();
        for row in first..self.row_count().min(first + self.rows_of_task()) {
            let (mut rest, mut from, mut to) = (row, self.from, self.to);
            for &Axis { extent, strides } in &self.rows {
                let [source, destination] =
                    strides.map(|stride| (rest % extent) as isize * stride * self.element_bytes as isize);
                (rest, from, to) = (rest / extent, from.wrapping_offset(source), to.wrapping_offset(destination));
            }
            // SAFETY: by the caller; `vectorized` has checked the strides and the CPU.
            unsafe { (self.routine)(from, to, self.pixels, self.channels) };
        }
    }
}

fn strided_routine(element_bytes: usize) -> RowRoutine {
    match element_bytes {
        1 => strided_row::<u8>,
        2 => strided_row::<u16>,
        4 => strided_row::<u32>,
        _ => strided_row::<u64>,
    }
}

fn vectorized<T: Copy>(pixels: Axis, channels: Axis) -> Option<RowRoutine> {
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("avx2") {
        return None;
    }
    if (channels.extent, channels.strides, pixels.strides) == (3, [-1, 1], [3, 3]) {
        return Some(reversed_row::<T>);
    }
    if (0..2).any(|side| pixels.strides[side] != 1 && channels.strides[side] != 1) {
        return None;
    }
    #[cfg(target_arch = "x86_64")]
    if (size_of::<T>(), channels.extent, pixels.strides) == (1, 3, [4, 3]) {
        return Some(drop_fourth_bytes);
    }
    macro_rules! routines {
        ($(($channels:literal, $from:literal, $to:literal))*) => {
            match (channels.extent, pixels.strides) {
                $(($channels, [$from, $to]) => Some(constant_row::<T, $channels, $from, $to>),)*
                _ => None,
            }
        };
    }
    routines! {
        (1, 2, 1) (1, 3, 1) (1, 4, 1)
        (2, 1, 2) (3, 1, 3) (4, 1, 4)
        (3, 4, 3) (3, 3, 4) (3, 1, 4)
    }
}

/// BGR to RGB.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
unsafe fn reversed_row<T: Copy>(from: *const u8, to: *mut u8, pixels: Axis, _channels: Axis) {
    // SAFETY: by the caller; the source's first element is the last of its pixel.
    let (from, to) = unsafe {
        let from = std::slice::from_raw_parts(from.cast::<T>().sub(2).cast::<[T; 3]>(), pixels.extent);
        (from, std::slice::from_raw_parts_mut(to.cast::<std::mem::MaybeUninit<[T; 3]>>(), pixels.extent))
    };
    for (to, &[blue, green, red]) in to.iter_mut().zip(from) {
        to.write([red, green, blue]);
    }
}

/// RGBX to RGB in bytes, for which the compiler finds no shuffle.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn drop_fourth_bytes(from: *const u8, to: *mut u8, pixels: Axis, channels: Axis) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_setr_epi8, _mm_shuffle_epi8, _mm_storeu_si128};

    let picks = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
    // A step takes four pixels, and also touches the next two.
    let done = pixels.extent.saturating_sub(2) / 4 * 4;
    // SAFETY: by the caller; every byte lies within the row.
    unsafe {
        for x in (0..done).step_by(4) {
            _mm_storeu_si128(to.add(3 * x).cast(), _mm_shuffle_epi8(_mm_loadu_si128(from.add(4 * x).cast()), picks));
        }
        let rest = Axis { extent: pixels.extent - done, ..pixels };
        constant_row::<u8, 3, 4, 3>(from.add(4 * done), to.add(3 * done), rest, channels);
    }
}

/// A side whose pixels have the stride 1 is planar, and any other has its channels side by side.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
unsafe fn constant_row<T: Copy, const CHANNELS: usize, const FROM: isize, const TO: isize>(
    from: *const u8,
    to: *mut u8,
    pixels: Axis,
    channels: Axis,
) {
    let from_channel = if FROM == 1 { channels.strides[0] } else { 1 };
    let to_channel = if TO == 1 { channels.strides[1] } else { 1 };
    let (from, to) = (from.cast::<T>(), to.cast::<T>());
    for x in 0..pixels.extent as isize {
        if FROM > 1 && TO > 1 {
            // SAFETY: by the caller.
            unsafe { to.offset(x * TO).copy_from_nonoverlapping(from.offset(x * FROM), CHANNELS) };
            continue;
        }
        for c in 0..CHANNELS as isize {
            // SAFETY: by the caller.
            unsafe { *to.offset(x * TO + c * to_channel) = *from.offset(x * FROM + c * from_channel) };
        }
    }
}

unsafe fn strided_row<T: Copy>(from: *const u8, to: *mut u8, Axis { extent, strides }: Axis, _: Axis) {
    if strides == [1, 1] {
        // SAFETY: by the caller.
        return unsafe { to.cast::<T>().copy_from_nonoverlapping(from.cast(), extent) };
    }
    for x in 0..extent as isize {
        // SAFETY: by the caller.
        unsafe { *to.cast::<T>().offset(x * strides[1]) = *from.cast::<T>().offset(x * strides[0]) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Planar, pixels of 2 to 5 elements, and the same with their channels in reverse. Rows are padded.
    fn layouts(width: isize, height: isize, channels: isize) -> impl Iterator<Item = [isize; 3]> {
        let interleaved = (channels.max(2)..=5).flat_map(move |step| [1, -1].map(|c| [step, step * width + 7, c]));
        interleaved.chain([[1, width + 3, (width + 3) * height]])
    }

    fn check<T: Copy + PartialEq>(extents @ [width, height, channels]: [isize; 3], value: fn(usize) -> T) {
        // Room before the origin, for a negative stride.
        let (origin, length) = (4, (5 * width + 12) * height + 4);
        let source: Vec<T> = (0..length as usize).map(|index| value(index % 250 + 1)).collect();
        for from in layouts(width, height, channels) {
            for to in layouts(width, height, channels) {
                let mut expected = vec![value(0); source.len()];
                for point in 0..width * height * channels {
                    let (x, y, c) = (point % width, point / width % height, point / width / height);
                    let index =
                        |strides: [isize; 3]| (origin + x * strides[0] + y * strides[1] + c * strides[2]) as usize;
                    expected[index(to)] = source[index(from)];
                }
                for order in [[0, 1, 2], [2, 0, 1]] {
                    let mut actual = vec![value(0); source.len()];
                    let axes = order.map(|d| Axis { extent: extents[d] as usize, strides: [from[d], to[d]] });
                    let ends = (source.as_ptr().wrapping_offset(origin), actual.as_mut_ptr().wrapping_offset(origin));
                    let repack = Repack::new(ends.0.cast(), ends.1.cast(), size_of::<T>(), axes.to_vec());
                    // SAFETY: the loop above has indexed the same elements.
                    (0..repack.tasks()).for_each(|task| unsafe { repack.run(task) });
                    assert!(actual == expected, "{extents:?} from {from:?} to {to:?}, in the order {order:?}");
                }
            }
        }
    }

    #[test]
    fn each_element_arrives_and_nothing_between_them_changes() {
        for channels in 1..=4 {
            (65..69).for_each(|width| check([width, 2, channels], |number| number as u8));
            check([37, 2, channels], |number| number as u16 * 257);
            check([19, 2, channels], |number| number as u32 * 0x0101_0101);
            check([1, 2, channels], |number| number as u64 * 0x0101_0101_0101_0101);
        }
        // Several tasks, the last of them short.
        check([100, 50, 4], |number| number as u32);
    }
}
