//! Tuned schedules in the disk cache. An entry is a saved schedule, which has its own version.

use tintype_runtime::Context;
use tintype_runtime::cache::Key;

use crate::auto::Machine;
use crate::driver::automatic::Algorithm;
use crate::ir::{self, Target};
use crate::lower;

pub struct Entry<'a> {
    algorithm: &'a Algorithm,
    context: &'a Context,
    /// `None` if the cache is off.
    key: Option<Key>,
}

impl<'a> Entry<'a> {
    /// The automatic schedule stands for the algorithm, the layouts and the rough shape of the call. Two algorithms that it
    /// does not tell apart can use each other's schedules.
    pub fn new(
        algorithm: &'a Algorithm,
        automatic: &ir::Schedule,
        call: &lower::Query,
        (target, machine): (&Target, &Machine),
        context: &'a Context,
    ) -> Entry<'a> {
        let key = || {
            let schedule = automatic.to_json(&algorithm.program, &algorithm.signature).ok()?;
            let extents = call.outputs.values().map(|region| region.iter().map(|dim| (dim.end - dim.start) as f64));
            let octave = extents.map(Iterator::product::<f64>).fold(1.0, f64::max).log2().round();
            let place = format!("{target} {machine:?} {octave}");
            Some(Key::new(&[b"tuned schedule", schedule.as_bytes(), place.as_bytes()]))
        };
        Entry { algorithm, context, key: context.disk_cache().is_on().then(key).flatten() }
    }

    pub fn load(&self) -> Option<ir::Schedule> {
        let Algorithm { program, signature } = self.algorithm;
        let parse = |bytes: &[u8]| ir::Schedule::from_json(str::from_utf8(bytes).ok()?, program, signature).ok();
        self.context.disk_cache().get(self.key.as_ref()?, parse)
    }

    pub fn save(&self, tuned: &ir::Schedule) {
        if let (Some(key), Ok(text)) = (&self.key, tuned.to_json(&self.algorithm.program, &self.algorithm.signature)) {
            self.context.disk_cache().put(key, text.as_bytes());
        }
    }
}
