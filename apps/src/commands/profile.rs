//! `--profile`: where an app's time and memory go.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tintype::profiling::{CopyProfile, KernelProfile, Profile, StageProfile};
use tintype::{Artifact, Context, Target};

use crate::app::Scheduled;

/// Enough for some two thousand samples.
const LEAST_TIME: Duration = Duration::from_millis(500);

pub fn with_profile(target: &Target) -> Result<Target> {
    Ok(format!("{target}-profile").parse()?)
}

/// The profile's tables, and the loop nest's note on which back end compiled what.
pub fn as_text(profile: &Profile, (pipeline, schedule): &Scheduled, target: &Target) -> Result<String> {
    let loops = String::from_utf8(pipeline.emit(schedule, target, Artifact::LoopNest)?)?;
    let notes = loops.lines().filter(|line| line.starts_with("note: "));
    Ok(notes.fold(profile.to_string().trim_end().into(), |text, note| format!("{text}\n{note}")))
}

/// Makes a call often enough that the samples tell something.
pub fn repeat(context: &Context, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    call()?;
    // The first call loads the kernels, which may take all the time.
    let start = Instant::now();
    while start.elapsed() < LEAST_TIME {
        call()?;
    }
    Ok(context.synchronize()?)
}

/// `profile` has one pipeline. Its times are given for one call.
pub fn as_json(profile: &Profile) -> Value {
    let Some(pipeline) = profile.pipelines.first() else { return Value::Null };
    let ms = |time: Duration| time.as_secs_f64() * 1e3 / pipeline.calls as f64;
    let stage = |stage: &StageProfile| {
        json!({
            "name": stage.name, "ms": ms(stage.time), "share": stage.time.div_duration_f64(pipeline.time),
            "threads": stage.threads, "peak_bytes": stage.peak_bytes,
            "recompute": stage.points_computed as f64 / stage.points_needed as f64,
        })
    };
    let per_call = |count: u64| count as f64 / pipeline.calls as f64;
    let kernel = |kernel: &KernelProfile| json!({ "name": kernel.name, "ms": ms(kernel.time), "launches": per_call(kernel.launches) });
    let copies =
        |all: &CopyProfile| json!({ "ms": ms(all.time), "copies": per_call(all.copies), "bytes": per_call(all.bytes) });
    json!({
        "calls": pipeline.calls, "ms": ms(pipeline.time), "samples": pipeline.samples, "peak_bytes": pipeline.peak_bytes,
        "stages": Value::from_iter(pipeline.stages.iter().map(stage)),
        "kernels": Value::from_iter(pipeline.kernels.iter().map(kernel)),
        "to_device": copies(&profile.to_device), "to_host": copies(&profile.to_host),
    })
}
