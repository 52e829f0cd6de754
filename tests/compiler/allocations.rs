//! What a call asks of the system's allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tintype::{Backend, Buffer, Context, ContextOptions, Graph, Pipeline, Target};

use crate::support::has_tool;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: by the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: by the caller.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, data: *mut u8, layout: Layout) {
        // SAFETY: by the caller.
        unsafe { System.dealloc(data, layout) }
    }
}

#[test]
fn only_the_first_call_on_one_element_allocates() {
    let g = Graph::new();
    let (input, gain) = (g.input::<f32, 2>("input"), g.param::<f32>("gain"));
    let src = input.repeat_edge();
    let down = g.func("down", |[x, y]| src.at((x, y - 1)) + src.at((x, y + 1)));
    let across = g.func("across", |[x, y]| down.at((x - 1, y)) + down.at((x + 1, y)));
    let out = g.func("out", |[x, y]| gain * (across.at((x, y - 1)) + across.at((x, y + 1))));
    let ([x, y], mut s) = (out.loops(), g.schedule());
    // `down` has three rows, so its loop is shared.
    s.compute_root(down).parallel(down.loops()[1]).compute_at(across, y).parallel(y).vectorize(x, 8);

    for backend in [Backend::Cranelift].into_iter().chain(has_tool("cc").then_some(Backend::C)) {
        let compiled =
            Pipeline::new("small", (input, gain), out).jit(&s, &Target::host().with_backend(backend)).unwrap();
        let context = Context::with_options(ContextOptions::default().with_threads(2));
        let (image, mut result) = (Buffer::from_vec(vec![1.0], [1, 1]).unwrap(), Buffer::new([1, 1]).unwrap());
        let counts = [(); 3].map(|()| {
            let before = ALLOCATIONS.get();
            compiled.run(&context, (&image, 2.0), &mut result).unwrap();
            ALLOCATIONS.get() - before
        });
        assert!(counts[0] > 0 && counts[1..] == [0, 0], "{backend}: {counts:?}");
        assert_eq!(result.into_vec().unwrap(), [16.0]);
    }
}
