//! What stays alive after many calls, failed calls and calls from many threads, with each cache on and off.

use std::thread;

use tempfile::{TempDir, tempdir};

use super::*;
use crate::ContextOptions;

const AMPLE: u64 = 1 << 30;

/// The bounds of the two caches, and a folder of its own.
#[derive(Debug)]
struct Setting {
    memory: u64,
    disk: u64,
    folder: TempDir,
}

impl Setting {
    fn context(&self, simulator: &Simulator) -> Context {
        let options = ContextOptions::default().with_memory_cache_bytes(self.memory).with_disk_cache_bytes(self.disk);
        simulator.context_with(options.with_cache_dir(self.folder.path()))
    }
}

fn for_each_setting(mut test: impl FnMut(&Setting)) {
    for (memory, disk) in [(0, 0), (0, AMPLE), (AMPLE, 0), (AMPLE, AMPLE)] {
        test(&Setting { memory, disk, folder: tempdir().unwrap() });
    }
}

/// Between calls only the memory cache holds anything, and then all of a program or none of it.
#[track_caller]
fn assert_idle(simulator: &Simulator, context: &Context, setting: &Setting, kernels: usize) {
    assert_eq!((simulator.live_allocations(), context.live_host_allocations()), (0, 0), "{setting:?}");
    let kept = if setting.memory == 0 { 0 } else { kernels };
    assert_eq!(simulator.live_kernels(), kept, "{setting:?}");
}

#[track_caller]
fn assert_nothing_outlives(context: Context, simulator: &Simulator) {
    drop(context);
    assert_eq!((simulator.live_kernels(), simulator.allocated_bytes()), (0, 0));
}

#[test]
fn ten_thousand_calls_leave_nothing() {
    let g = Graph::new();
    let chain = Chain::new(&g);
    let (compiled, _) = chain.compile(&chain.on("GCG"));
    for_each_setting(|setting| {
        // Running the kernels would only take time.
        let simulator = Simulator::new(|_| {});
        let context = setting.context(&simulator);
        let call = || compiled.run(&context, &blank(), &mut blank()).unwrap();
        call();
        let pooled = simulator.allocated_bytes();
        (1..10_000).for_each(|_| call());
        assert_idle(&simulator, &context, setting, 2);
        assert_eq!(simulator.allocated_bytes(), pooled);

        let counts = context.cache_counts();
        let loads = if setting.memory == 0 { 10_000 } else { 1 };
        assert_eq!((counts.memory_hits, counts.memory_misses), (10_000 - loads, loads));
        let on_disk = if setting.disk == 0 { (0, 0) } else { (loads - 1, 1) };
        assert_eq!((counts.disk_hits, counts.disk_misses), on_disk);
        assert_nothing_outlives(context, &simulator);
    });
}

#[test]
fn each_failure_reaches_the_caller_and_leaks_nothing() {
    let g = Graph::new();
    let chain = Chain::new(&g);
    let expected = values(&chain.expected(&photo()));
    for sides in ["GGG", "GCG", "CGC"] {
        let (compiled, simulator) = chain.compile(&chain.on(sides));
        let kernels = sides.matches('G').count();
        let attempt = |context: &Context| -> Result<Vec<i32>, crate::Error> {
            let mut output = blank();
            compiled.run(context, &photo(), &mut output)?;
            Ok(output.read()?.to_vec())
        };
        let fail_each_call = |setting: &Setting, is_warm: bool| {
            let new_context = || {
                if !is_warm {
                    let _ = std::fs::remove_dir_all(setting.folder.path());
                }
                setting.context(&simulator)
            };
            simulator.take_log();
            attempt(&new_context()).unwrap();
            let mut calls = simulator.take_log();
            calls.retain(|call| *call != Call::Free);
            assert!(calls.len() >= 6, "{calls:?}");
            assert_eq!(calls.contains(&Call::Reload), is_warm, "{calls:?}");

            for (number, call) in calls.iter().enumerate() {
                let (context, what) = (new_context(), format!("{sides}, at call {number}, with {setting:?}"));
                simulator.fail_at(number);
                // A binary that does not load is built again.
                if *call != Call::Reload {
                    let error = attempt(&context).expect_err(&what);
                    assert_eq!(error.kind(), ErrorKind::Device, "{what}");
                    assert!(error.to_string().contains(&format!("{call:?}")), "{what}: {error}");
                    assert_idle(&simulator, &context, setting, if *call == Call::Load { 0 } else { kernels });
                }
                assert_eq!(attempt(&context).unwrap(), expected, "after {what}");
                assert_idle(&simulator, &context, setting, kernels);
                assert_nothing_outlives(context, &simulator);
            }
        };
        for_each_setting(|setting| {
            fail_each_call(setting, false);
            if setting.disk != 0 {
                fail_each_call(setting, true);
            }
        });
    }
}

#[test]
fn many_threads_call_one_pipeline() {
    let g = Graph::new();
    let chain = Chain::new(&g);
    let (compiled, simulator) = chain.compile(&chain.on("GCG"));
    // An input for each pair of threads, so that both mixed-up memory and a race to upload would show.
    let input = |seed| Buffer::from_fn(EXTENTS, |[x, y]| x * x * seed + y).unwrap();
    let expected = [1, 2, 3, 4].map(|seed| (seed, values(&chain.expected(&input(seed)))));
    for_each_setting(|setting| {
        let context = setting.context(&simulator);
        let cases = expected.each_ref().map(|(seed, expected)| (input(*seed), expected));
        thread::scope(|scope| {
            for (input, expected) in cases.iter().chain(&cases) {
                let (compiled, context) = (&compiled, &context);
                scope.spawn(move || {
                    for _ in 0..10 {
                        let mut output = blank();
                        compiled.run(context, input, &mut output).unwrap();
                        assert_eq!(values(&output), **expected);
                    }
                });
            }
        });
        drop(cases);
        assert_idle(&simulator, &context, setting, 2);
        assert!(setting.memory == 0 || context.cache_counts().memory_misses == 1);
        assert_nothing_outlives(context, &simulator);
    });
}
