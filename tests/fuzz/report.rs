//! Counts what was drawn and what came of it.

use std::collections::BTreeMap;
use std::fmt;

use tintype::Backend;

use crate::case::{Case, flattened};
use crate::features::FEATURES;
use crate::harness::trial::{Event, Outcome};
use crate::worker::Answer;

pub const DIRECTIVES: [&str; 41] = [
    "split",
    "split_by",
    "tile",
    "fuse",
    "skew",
    "reorder",
    "vectorize",
    "unroll",
    "parallel",
    "tail",
    "never_partition",
    "always_partition",
    "compute_root",
    "compute_at",
    "memoize",
    "store_root",
    "store_at",
    "hoist_storage_root",
    "hoist_storage",
    "compute_with",
    "bound",
    "align_bounds",
    "store_in",
    "stream_stores",
    "reorder_storage",
    "align_storage",
    "fold_storage",
    "layout",
    "interleaved",
    "prefetch",
    "in_",
    "in_all",
    "clone_in",
    "atomic",
    "rfactor",
    "factor_scan",
    "specialize",
    "gpu_blocks",
    "gpu_threads",
    "gpu_lanes",
    "gpu_single_thread",
];
/// Kernels refuse these, except `store_in`, which in a thread can only ask for the default, and `interleaved`, which is rare.
const NOT_ON_GPUS: [&str; 7] =
    ["never_partition", "always_partition", "layout", "interleaved", "prefetch", "store_in", "stream_stores"];

/// What a fair run has seen. One on a GPU need only have seen the first two.
const EVENTS: [Event; 5] = [
    Event::RequirementFailed,
    Event::OverflowRefused,
    Event::LinesPrinted,
    Event::ToleranceWasUsed,
    Event::DeviceFailed,
];

/// Fewer cases than this say little about the generator. Several directives are rare in kernels, which need more.
const ENOUGH_CASES: u64 = 200;

pub struct Probe {
    /// Its place in `DIRECTIVES`.
    pub directive: usize,
    pub changed_code: bool,
}

/// Numbers of cases.
#[derive(Clone, Copy, Default)]
struct Counts {
    drawn: u64,
    agreed: u64,
    probed: u64,
    changed_code: u64,
}

#[derive(Default)]
pub struct Report {
    pub cases: u64,
    on_c: u64,
    wrong: u64,
    directives: Vec<Counts>,
    features: Vec<Counts>,
    events: BTreeMap<String, u64>,
    refusals: BTreeMap<String, u64>,
}

/// A message without its names and numbers.
fn gist(message: &str) -> String {
    let outside_names =
        message.split('\t').next().unwrap().split('`').enumerate().map(|(index, part)| match index % 2 {
            1 if !DIRECTIVES.contains(&part) => "_",
            _ => part,
        });
    outside_names.flat_map(str::chars).filter(|letter| !letter.is_ascii_digit() && *letter != '-').take(100).collect()
}

impl Report {
    pub fn new() -> Report {
        let [directives, features] = [DIRECTIVES.len(), FEATURES.len()].map(|count| vec![Counts::default(); count]);
        Report { directives, features, ..Report::default() }
    }

    pub fn add(&mut self, case: &Case, backend: Backend, Answer { outcome, probes, events }: &Answer) {
        self.cases += 1;
        self.on_c += u64::from(backend == Backend::C);
        let directives = flattened(&case.schedule);
        let methods = DIRECTIVES.map(|method| directives.iter().any(|directive| directive.method == method));
        let drawn = methods.into_iter().chain(FEATURES.iter().map(|feature| (feature.is_in)(case)));
        for (is_drawn, counts) in drawn.zip(self.directives.iter_mut().chain(&mut self.features)) {
            counts.drawn += u64::from(is_drawn);
            counts.agreed += u64::from(is_drawn && *outcome == Outcome::Agreed);
        }
        events.iter().for_each(|event| *self.events.entry(event.clone()).or_default() += 1);
        for probe in probes {
            self.directives[probe.directive].probed += 1;
            self.directives[probe.directive].changed_code += u64::from(probe.changed_code);
        }
        match outcome {
            Outcome::Agreed => {}
            Outcome::Refused(reason) => *self.refusals.entry(gist(reason)).or_default() += 1,
            Outcome::Wrong(_) => self.wrong += 1,
        }
    }

    /// A bit for each directive that is due for a probe. Each costs a compilation.
    pub fn wanted_probes(&self) -> u64 {
        let is_due = |counts: &Counts| counts.changed_code == 0 || counts.probed < self.cases / 400;
        self.directives.iter().rev().fold(0, |bits, counts| bits << 1 | u64::from(is_due(counts)))
    }

    fn refused(&self) -> u64 {
        self.refusals.values().sum()
    }

    pub fn count(&self, event: Event) -> u64 {
        self.events.get(&format!("{event:?}")).copied().unwrap_or(0)
    }

    /// All but the table of what was drawn.
    pub fn outcomes(&self) -> String {
        let events = String::from_iter(self.events.iter().map(|(event, count)| format!("{count:8} {event}\n")));
        format!("cases with a call in which:\n{events}{}{}", self.refusals(), self.summary())
    }

    fn refusals(&self) -> String {
        let mut refusals: Vec<_> = self.refusals.iter().collect();
        refusals.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let rows = refusals.iter().take(12).map(|(reason, count)| format!("{count:8} {reason}\n"));
        format!("the most common refusals:\n{}", String::from_iter(rows))
    }

    pub fn summary(&self) -> String {
        let (Report { cases, on_c, wrong, .. }, refused) = (self, self.refused());
        let (share, on_cranelift) = (100.0 * refused as f64 / (*cases).max(1) as f64, cases - on_c);
        format!(
            "{cases} cases, {on_cranelift} on Cranelift and {on_c} on C: {refused} refused ({share:.1}%), {wrong} wrong"
        )
    }

    /// Checks that the run was a fair test.
    pub fn assert_thorough(&self, on_gpu: bool) {
        if self.cases >= ENOUGH_CASES * if on_gpu { 5 } else { 1 } {
            assert!(self.refused() * 5 < self.cases, "a fifth of the schedules were refused");
            for (method, counts) in DIRECTIVES.iter().zip(&self.directives) {
                let is_drawn = if on_gpu { !NOT_ON_GPUS.contains(method) } else { !method.starts_with("gpu_") };
                assert!(counts.changed_code > 0 || !is_drawn, "`{method}` never took effect");
            }
            for (feature, counts) in FEATURES.iter().zip(&self.features) {
                assert!(counts.agreed > 0 || (on_gpu && !feature.is_on_gpus), "no case with {} agreed", feature.name);
            }
            for event in if on_gpu { &EVENTS[..2] } else { &EVENTS } {
                assert!(self.count(*event) > 0, "{event:?} never happened");
            }
            let relaxed = self.features[0].agreed;
            assert!(
                2 * self.count(Event::ToleranceWasTight) >= relaxed,
                "the bound on `fast_math` is too loose to test much"
            );
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:20}{:>8}{:>8}{:>8}{:>14}", "cases with", "drawn", "agreed", "probed", "changed code")?;
        for (method, Counts { drawn, agreed, probed, changed_code }) in DIRECTIVES.iter().zip(&self.directives) {
            if *drawn > 0 {
                writeln!(f, "{method:20}{drawn:8}{agreed:8}{probed:8}{changed_code:14}")?;
            }
        }
        for (feature, Counts { drawn, agreed, .. }) in FEATURES.iter().zip(&self.features) {
            writeln!(f, "{:20}{drawn:8}{agreed:8}", feature.name)?;
        }
        f.write_str(&self.outcomes())
    }
}
