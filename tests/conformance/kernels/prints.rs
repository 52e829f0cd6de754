//! `print` inside kernels.

use std::sync::{Arc, Mutex};

use tintype::{Buffer, BufferOf, Context, Graph, Pipeline, Schedule};

use crate::harness::list;
use crate::harness::machines::{self, Machine};

/// The lines of a call for `count` points, in order.
fn printed<'g>(
    p: &Pipeline<'g, (), BufferOf<i32, 1>>,
    s: &Schedule<'g>,
    machine: &Machine,
    count: usize,
) -> Vec<String> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&lines);
    let context = Context::new().with_printer(move |line| sink.lock().unwrap().push(line.to_owned()));
    let mut out = Buffer::new([count]).unwrap();
    p.jit(s, &machine.target).unwrap().run(&context, (), &mut out).unwrap();
    assert_eq!(out.into_vec().unwrap(), (0..count as i32).collect::<Vec<_>>(), "on {machine}");
    std::mem::take(&mut lines.lock().unwrap())
}

#[test]
fn each_line_reaches_the_host_with_its_values() {
    let g = Graph::new();
    let once = g.func("once", |[]| g.constant::<i32>(0).print("block", &[]));
    let out = g.func("out", |[x]| {
        let value = x.cast::<i32>() + once.at(());
        let shown =
            list![x, value.gt(1), (0 - value).cast::<i8>(), (0 - value).cast::<u64>(), value.cast::<f32>() / 4.0];
        value.print_when((x % 20).eq(2), "100% of", &shown).print_when(x.eq(39), "last", &[])
    });
    let mut s = g.schedule();
    s.vectorize(out.loops()[0], 4);
    let tile = s.gpu_tile(out.loops(), [8]);
    s.compute_at(once, tile.blocks[0]);
    for machine in machines::gpu() {
        let mut lines = printed(&Pipeline::new("p", (), out), &s, &machine, 40);
        lines.sort();
        let shown = ["100% of 2 1 -2 18446744073709551614 0.5 2", "100% of 22 1 -22 18446744073709551594 5.5 22"];
        assert_eq!(lines, [shown[0], shown[1], "block 0", "block 0", "last 39"], "on {machine}");
    }
}

#[test]
fn lines_beyond_the_limit_are_counted() {
    let g = Graph::new();
    let out = g.func("out", |[x]| x.cast::<i32>().print("at", &[]));
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [64]);
    for machine in machines::quick_gpu() {
        let mut lines = printed(&Pipeline::new("p", (), out), &s, &machine, 65_600);
        assert_eq!(lines.pop().unwrap(), "a GPU kernel prints at most 65536 lines in one launch, and left out 64");
        lines.sort();
        lines.dedup();
        assert_eq!(lines.len(), 65_536, "on {machine}");
    }
}
