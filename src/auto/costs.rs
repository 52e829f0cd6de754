//! The cost model's weights. `bench/fit` fits them on generated pipelines, and prints the values to put here.
//!
//! On a CPU a cost is in cycles of one core. On a GPU it is in instructions of one thread.

macro_rules! costs {
    ($($(#[$about:meta])* $name:ident: $value:expr,)*) => {
        /// The weights of the cost model.
        #[derive(Clone, Copy, Debug)]
        pub struct Costs {
            $($(#[$about])* pub(super) $name: f64,)*
        }

        impl Default for Costs {
            fn default() -> Costs {
                Costs { $($name: $value,)* }
            }
        }

        impl Costs {
            /// Those of a GPU or of a CPU, each with its name.
            pub fn weights(&mut self, of_gpu: bool) -> Vec<(&'static str, &mut f64)> {
                let all = [$((stringify!($name), &mut self.$name),)*];
                all.into_iter().filter(|weight| weight.0.starts_with("gpu_") == of_gpu).collect()
            }
        }
    };
}

costs! {
    /// An operation on one register.
    operation: 0.4,
    /// A load or a store of one register: dense, and at a small stride.
    dense: 0.8,
    shuffled: 2.5,
    /// For each lane of a gather, and of a load down a column.
    gathered: 1.2,
    strided: 2.0,
    /// To start an innermost loop, with its bounds, its edges and its tail.
    row: 25.0,
    /// To start on a row in memory that the hardware has not prefetched.
    segment: 60.0,
    /// For each load through a boundary condition, at the two ends of a row.
    edge: 16.0,
    /// Mostly for the streams from memory to start again.
    task: 1500.0,
    /// To wake the other threads, and wait for them.
    parallel: 30_000.0,
    /// To write a byte at the root and read it back, if the stage fits: a core's cache, the shared one, or neither.
    trip_in_core: 0.08,
    trip_in_cache: 0.25,
    trip_in_memory: 0.5,
    /// For each byte that a task passes between its stages, if they overflow the first, the second and the last level.
    past_first_level: 0.03,
    past_second_level: 0.08,
    past_last_level: 0.5,
    /// More for a byte that is computed down a column, where nothing prefetches it.
    column_past_second_level: 0.3,
    /// For each byte that a task reads or writes of a buffer that the caches can keep, and of a larger one.
    cached_byte: 0.05,
    streamed_byte: 0.15,
    /// The share of its producers' work that a second copy of a stage repeats.
    copy: 1.0,
    /// What a stage's margins are taken to add to its producers', as a multiple of what they add to it and its readers.
    margins: 1.0,

    gpu_operation: 1.0,
    /// To start a thread, and to work out its place.
    gpu_thread: 7.5,
    /// To issue a load or a store, and for each line of the first-level cache that a warp then touches.
    gpu_access: 3.0,
    gpu_line: 4.0,
    /// The share of the lines that a gather could touch which it does.
    gpu_scattered: 0.5,
    /// For each byte that a block takes from the shared cache, and that a kernel takes from memory.
    gpu_cached_byte: 3.5,
    gpu_streamed_byte: 10.0,
    /// For each buffer that a thread's code uses: to test for its edges, and to find its place in it.
    gpu_buffer: 12.0,
    /// For each load through a boundary condition, at an edge.
    gpu_edge: 2.0,
    /// For each thread, each turn at a stage in shared memory.
    gpu_barrier: 60.0,
    gpu_launch: 6e7,
    /// At 0 the bounds on a kernel's time add up, and at infinity only the greatest counts.
    gpu_overlap: 0.7,
    /// An instruction of a thread that runs by itself takes as long as one each of so many threads.
    gpu_threads: 50_000.0,
    /// For each step of a thread that waits for its loads.
    gpu_wait: 5e6,
    /// The bytes of values that a thread can hold before it slows down.
    gpu_registers: 640.0,
    /// The bytes that it holds besides, for each operation of its code.
    gpu_live: 0.2,
    /// What a warp with a partial patch costs, as a multiple of the others.
    gpu_tail: 3.0,
    /// As on a CPU.
    gpu_copy: 1.0,
    /// The share of its producers' work that is repeated with a stage's.
    gpu_margins: 0.5,
}
