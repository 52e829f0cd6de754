//! A profile as tables. The compiler's HTML report shows the same cells.

use std::fmt;
use std::time::Duration;

use super::{CopyProfile, KernelProfile, PipelineProfile, Profile, StageProfile};

/// Rows of cells, the first of which has the headings.
type Table = Vec<Vec<String>>;

const UNKNOWN: &str = "-";

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Table {
    [headings.map(String::from)].into_iter().chain(rows).map(Vec::from).collect()
}

fn milliseconds(time: Duration, count: u64) -> String {
    format!("{:.3}", time.as_secs_f64() * 1e3 / count.max(1) as f64)
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1048576.0),
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[doc(hidden)]
impl PipelineProfile {
    pub fn summary(&self) -> String {
        let (calls, samples) = (counted(self.calls, "call"), counted(self.samples, "sample"));
        let (time, peak) = (milliseconds(self.time, self.calls), size(self.peak_bytes));
        format!("{calls}, {time} ms a call, {peak} at the peak besides stacks, {samples}")
    }

    pub fn percent(&self, time: Duration) -> f64 {
        100.0 * time.div_duration_f64(self.time.max(Duration::from_nanos(1)))
    }

    fn share(&self, time: Duration) -> String {
        format!("{:.1}%", self.percent(time))
    }

    /// A row for each stage and each buffer that was repacked, and a last one for the rest of the time.
    pub fn stage_table(&self) -> Table {
        let row = |stage: &StageProfile| {
            let threads = stage.threads.map_or(UNKNOWN.into(), |threads| format!("{threads:.1}"));
            let recompute = match stage.points_needed {
                0 => UNKNOWN.into(),
                needed => format!("{:.2}", stage.points_computed as f64 / needed as f64),
            };
            let (time, share) = (milliseconds(stage.time, self.calls), self.share(stage.time));
            [stage.name.clone(), time, share, threads, size(stage.peak_bytes), recompute]
        };
        let timed =
            |name: &str, time| [name, &milliseconds(time, self.calls), &self.share(time), "", "", ""].map(String::from);
        let repack = |(buffer, all): &(String, CopyProfile)| timed(&format!("(copy of {buffer})"), all.time);
        let times = self.stages.iter().map(|stage| stage.time).chain(self.repacks.iter().map(|repack| repack.1.time));
        let other = timed("(other)", self.time.saturating_sub(times.sum()));
        let headings = ["stage", "ms/call", "share", "threads", "peak memory", "recompute"];
        table(headings, self.stages.iter().map(row).chain(self.repacks.iter().map(repack)).chain([other]))
    }

    pub fn kernel_table(&self) -> Table {
        let row = |KernelProfile { name, launches, time }: &KernelProfile| {
            let [in_call, in_launch] = [self.calls, *launches].map(|count| milliseconds(*time, count));
            [name.clone(), in_call, self.share(*time), launches.to_string(), in_launch]
        };
        table(["kernel", "ms/call", "share", "launches", "ms/launch"], self.kernels.iter().map(row))
    }
}

#[doc(hidden)]
impl Profile {
    pub fn copy_table(&self) -> Table {
        let directions = [("to the device", &self.to_device), ("to the host", &self.to_host)];
        let rows = directions.into_iter().filter(|(_, all)| all.copies > 0).map(|(name, all)| {
            let rate = format!("{:.1}", all.bytes as f64 / all.time.as_nanos().max(1) as f64);
            [name.into(), milliseconds(all.time, 1), all.copies.to_string(), size(all.bytes), rate]
        });
        table(["copies", "ms in all", "count", "size", "GB/s"], rows)
    }
}

fn write_table(f: &mut fmt::Formatter<'_>, table: &Table) -> fmt::Result {
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..table[0].len()).map(width).collect();
    for row in table.iter().filter(|_| table.len() > 1) {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width - cell.chars().count());
            line += &if column == 0 { format!("  {cell}{padding}") } else { format!("  {padding}{cell}") };
        }
        writeln!(f, "{}", line.trim_end())?;
    }
    Ok(())
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.pipelines.is_empty() {
            writeln!(f, "no profiled pipeline has run; add `-profile` to a target, as in `host-profile`")?;
        }
        for pipeline in &self.pipelines {
            writeln!(f, "{} on {}: {}", pipeline.name, pipeline.target, pipeline.summary())?;
            write_table(f, &pipeline.stage_table())?;
            write_table(f, &pipeline.kernel_table())?;
            pipeline.warnings.iter().try_for_each(|warning| writeln!(f, "  warning: {warning}"))?;
        }
        write_table(f, &self.copy_table())
    }
}
