//! Directives that say how values lie in memory.

use super::{Loop, Schedule, Source};
use crate::ir::{Layout, Method, Storage};
use crate::lang::AnyFunc;

impl<'g> Schedule<'g> {
    /// Chooses where a stage's values are kept. By default they go on the stack if their size is small
    /// and known, in registers if every access is then at a known place, and else on the heap. The stack takes
    /// 64 KiB of stages in all, and any more go to the heap.
    ///
    /// ```text
    /// allocate tile[4096] on the stack        allocate tile[4096] on the heap
    /// ```
    #[track_caller]
    pub fn store_in(&mut self, stage: impl Into<AnyFunc<'g>>, storage: Storage) -> &mut Self {
        self.add(Method::StoreIn, &[&stage.into(), &storage])
    }

    /// Writes a stage's vectors straight to memory, without first reading their cache lines or keeping them. That
    /// saves traffic where a stage is larger than the caches, and slows a reader that would have found it there.
    /// It is a hint, which holds for aligned vectors with AVX2 and AVX-512. The stage must have no updates.
    ///
    /// ```text
    /// out[x; 16] = ..               out[x; 16] stream= ..   stream_stores(out)
    /// ```
    #[track_caller]
    pub fn stream_stores(&mut self, stage: impl Into<AnyFunc<'g>>) -> &mut Self {
        self.add(Method::StreamStores, &[&stage.into()])
    }

    /// Computes a stage at the root, and keeps a copy in the [`Context`](crate::Context). A later call that needs the same region of
    /// it, with the same parameters behind it, takes that copy and skips the stages that only this one reads. It may
    /// depend on parameters, tables and the shapes of inputs, but not on their contents, an extern stage or a `print`.
    ///
    /// A context keeps up to 32 MiB of the most recently used stages, and counts each as at least 128 KiB.
    ///
    /// ```text
    /// compute curve                 if curve is not kept for this gamma: compute and keep curve     memoize(curve)
    /// ```
    #[track_caller]
    pub fn memoize(&mut self, stage: impl Into<AnyFunc<'g>>) -> &mut Self {
        self.add(Method::Memoize, &[&stage.into()])
    }

    /// Puts dimensions of a stage in this order in memory, innermost first. Those not listed keep their places.
    ///
    /// ```text
    /// f[x + width * y]              f[y + height * x]       reorder_storage([y, x])
    /// ```
    #[track_caller]
    pub fn reorder_storage(&mut self, innermost_first: impl AsRef<[Loop<'g>]>) -> &mut Self {
        self.add(Method::ReorderStorage, &[&innermost_first.as_ref()])
    }

    /// Pads a dimension's extent in memory to a multiple of `elements`. By default, long rows are padded
    /// to 64 bytes, and by 64 more where that would make a multiple of 1024, which crowds a few sets of the cache.
    ///
    /// ```text
    /// f[c + 3 * x]                  f[c + 4 * x]            align_storage(c, 4)
    /// ```
    #[track_caller]
    pub fn align_storage(&mut self, dimension: Loop<'g>, elements: u32) -> &mut Self {
        self.add(Method::AlignStorage, &[&dimension, &elements])
    }

    /// Keeps a dimension in a ring of `size` coordinates. If more are needed at once, the schedule is
    /// refused, or where that depends on the call, the call fails.
    ///
    /// ```text
    /// store f[width, height]        store f[width, 4]       fold_storage(y, 4)
    /// f[x, y] = ..                  f[x, y % 4] = ..
    /// ```
    #[track_caller]
    pub fn fold_storage(&mut self, dimension: Loop<'g>, size: u32) -> &mut Self {
        self.add(Method::FoldStorage, &[&dimension, &size])
    }

    /// Declares how the buffer of an input or an output usually lies in memory, and compiles for that. A
    /// buffer that lies otherwise goes through a copy; a call that uses more channels than were declared
    /// fails. For an RGB or RGBA image, [`interleaved`](Self::interleaved) also arranges the loops. A kernel takes any strides, with no
    /// copy, and has wide loads and stores for the declared ones.
    ///
    /// ```text
    /// out[x + plane * c; 16] = ..   out[3 * x; 48] = interleave(r, g, b)      layout(out, Layout::Interleaved(3))
    /// ```
    #[track_caller]
    pub fn layout(&mut self, buffer: impl Source<'g>, layout: Layout) -> &mut Self {
        self.add(Method::Layout, &[&buffer.handle(), &layout])
    }

    /// Declares an image `[x, y, c]` whose `channels` lie side by side in memory: 3 for RGB, 4 for RGBA.
    ///
    /// - An input or an output gets the [`layout`](Self::layout) `Interleaved(channels)`.
    ///   Any other stage is stored that way.
    /// - A stage has `c` [bound](Self::bound) to `0..channels`. In each definition that has a loop over `c`, that loop
    ///   is unrolled inside all others, whatever directives they get before or after.
    ///
    /// With another number of dimensions, from two, the last one holds the channels.
    ///
    /// ```text
    /// for c                         for y                   interleaved(out, 3)
    ///   for y                         for x
    ///     for x                         unrolled c in 0..3
    ///       out[x, y, c] = ..             out[c + 3 * x, y] = ..
    /// ```
    #[track_caller]
    pub fn interleaved(&mut self, image: impl Source<'g>, channels: u32) -> &mut Self {
        self.add(Method::Interleaved, &[&image.handle(), &channels])
    }

    /// In each iteration of a loop, asks the CPU to fetch what the iteration `distance` later will read
    /// of an input, or of a stage that is computed outside the loop.
    ///
    /// ```text
    /// for y                         for y                   prefetch(input, y, 2)
    ///   for x: .. = input(x, y)       prefetch input(.., y + 2)
    ///                                 for x: .. = input(x, y)
    /// ```
    #[track_caller]
    pub fn prefetch(&mut self, source: impl Source<'g>, at: Loop<'g>, distance: u32) -> &mut Self {
        self.add(Method::Prefetch, &[&source.handle(), &at, &distance])
    }
}
