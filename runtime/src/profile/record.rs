//! The raw measurements of a pipeline's calls, and the results that follow from them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CopyProfile, KernelProfile, PipelineProfile, StageProfile};

#[derive(Clone)]
pub(super) struct Record {
    /// Lines with the pipeline's name, its target, and the names of its stages from number 1 on. After them, each
    /// line that starts with a tab has a warning.
    pub description: String,
    calls: u64,
    /// Number 0 stands for work outside any stage, and has the peak of the whole call.
    pub stages: Vec<Counts>,
    /// By the stage that is computed at the root.
    pub phases: BTreeMap<usize, Phase>,
    /// The launches and their time, by the kernel's number and name.
    pub kernels: BTreeMap<(i32, String), (u64, Duration)>,
    /// By the buffer.
    pub repacks: BTreeMap<String, CopyProfile>,
}

#[derive(Clone, Default)]
pub(super) struct Counts {
    pub computed: u64,
    pub needed: u64,
    pub peak_bytes: u64,
}

#[derive(Clone, Default)]
pub(super) struct Phase {
    pub time: Duration,
    samples: u64,
    seen: BTreeMap<usize, Seen>,
}

/// What the samples showed of a stage.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// Each sample is shared out equally between the threads that were working.
    samples: f64,
    threads: f64,
}

impl Phase {
    /// `working` has the stage of each thread at work. With none, the threads of `root` are starting or ending.
    pub fn add_sample(&mut self, root: usize, working: &[usize]) {
        self.samples += 1;
        for &stage in working {
            self.see(stage, Seen { samples: 1.0 / working.len() as f64, threads: 1.0 });
        }
        if working.is_empty() {
            self.see(root, Seen { samples: 1.0, threads: 0.0 });
        }
    }

    fn see(&mut self, stage: usize, more: Seen) {
        let seen = self.seen.entry(stage).or_default();
        seen.samples += more.samples;
        seen.threads += more.threads;
    }
}

fn names_and_warnings(description: &str) -> (impl Iterator<Item = String>, impl Iterator<Item = String>) {
    let mut parts = description.split("\n\t");
    (parts.next().unwrap_or_default().split('\n').map(String::from), parts.map(String::from))
}

impl Record {
    pub fn new(description: &str) -> Record {
        let stages = vec![Counts::default(); 1 + names_and_warnings(description).0.skip(2).count()];
        let (phases, kernels, repacks) = Default::default();
        Record { description: description.into(), calls: 1, stages, phases, kernels, repacks }
    }

    pub fn add_repacks(&mut self, buffer: String, more: &CopyProfile) {
        let all = self.repacks.entry(buffer).or_default();
        *all =
            CopyProfile { copies: all.copies + more.copies, bytes: all.bytes + more.bytes, time: all.time + more.time };
    }

    /// `other` has the same description.
    pub fn add(&mut self, other: Record) {
        self.calls += other.calls;
        for (stage, more) in self.stages.iter_mut().zip(other.stages) {
            stage.computed = stage.computed.saturating_add(more.computed);
            stage.needed = stage.needed.saturating_add(more.needed);
            stage.peak_bytes = stage.peak_bytes.max(more.peak_bytes);
        }
        for (root, more) in other.phases {
            let phase = self.phases.entry(root).or_default();
            phase.time += more.time;
            phase.samples += more.samples;
            more.seen.into_iter().for_each(|(stage, seen)| phase.see(stage, seen));
        }
        for (key, (launches, time)) in other.kernels {
            let kernel = self.kernels.entry(key).or_default();
            *kernel = (kernel.0 + launches, kernel.1 + time);
        }
        other.repacks.into_iter().for_each(|(buffer, more)| self.add_repacks(buffer, &more));
    }

    pub fn results(&self) -> PipelineProfile {
        let (mut times, mut sightings) = (vec![Duration::ZERO; self.stages.len()], Phase::default());
        for (&root, phase) in &self.phases {
            if phase.samples == 0 {
                times[root] += phase.time;
            }
            for (&stage, &seen) in &phase.seen {
                times[stage] += phase.time.mul_f64(seen.samples / phase.samples as f64);
                sightings.see(stage, seen);
            }
        }
        let (mut lines, warnings) = names_and_warnings(&self.description);
        let (name, target) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let stage = |(name, number): (String, usize)| StageProfile {
            name,
            time: times[number],
            threads: sightings.seen.get(&number).map(|seen| seen.threads / seen.samples),
            peak_bytes: self.stages[number].peak_bytes,
            points_computed: self.stages[number].computed,
            points_needed: self.stages[number].needed,
        };
        let kernel = |((_, name), &(launches, time)): (&(i32, String), _)| KernelProfile {
            name: name.replace(char::is_control, "?"),
            launches,
            time,
        };
        PipelineProfile {
            name,
            target,
            calls: self.calls,
            time: self.phases.values().map(|phase| phase.time).sum(),
            samples: self.phases.values().map(|phase| phase.samples).sum(),
            peak_bytes: self.stages[0].peak_bytes,
            stages: lines.zip(1..).map(stage).collect(),
            kernels: self.kernels.iter().map(kernel).collect(),
            repacks: self.repacks.clone().into_iter().collect(),
            warnings: warnings.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_share_out_a_phase_and_one_without_any_goes_to_its_root() {
        let mut record = Record::new("p\nhost\ninner\nouter\nshort");
        let phase = record.phases.entry(2).or_default();
        phase.time = Duration::from_secs(8);
        for working in [&[1, 1, 1, 2][..], &[1, 1, 1, 1], &[2], &[]] {
            phase.add_sample(2, working);
        }
        record.phases.entry(3).or_default().time = Duration::from_secs(1);
        record.add(record.clone());

        let results = record.results();
        assert_eq!((results.calls, results.samples, results.time.as_secs()), (2, 8, 18));
        let stages: Vec<_> = results.stages.iter().map(|stage| (stage.time.as_secs_f64(), stage.threads)).collect();
        assert_eq!(stages, [(7.0, Some(4.0)), (9.0, Some(2.0 / 2.25)), (2.0, None)]);
    }
}
