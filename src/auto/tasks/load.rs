//! What the stages of one task ask of the caches, and the time that tasks then take.

use crate::auto::device::Device;

#[derive(Clone, Copy, Default)]
pub struct Load {
    /// The bytes that are live throughout.
    lasting: f64,
    /// Those of the stages that are freed after their last use: all, and the largest.
    passing: [f64; 2],
    /// The bytes that are written to the working set, and read back.
    pub passed: f64,
    /// Any other cost that is not arithmetic.
    pub overhead: f64,
}

impl Load {
    pub fn with_overhead(overhead: f64) -> Load {
        Load { overhead, ..Load::default() }
    }

    pub fn hold(&mut self, bytes: f64, is_lasting: bool) {
        match is_lasting {
            true => self.lasting += bytes,
            false => self.passing = [self.passing[0] + bytes, self.passing[1].max(bytes)],
        }
    }

    /// Few of the stages that are computed one after another are live at once.
    fn working_set(self) -> f64 {
        self.lasting + self.passing[0].min(3.0 * self.passing[1])
    }

    /// Of `tasks` that each do `work`, and go down columns of so many bytes: on one thread, and on all.
    pub fn times(self, device: &Device, tasks: f64, work: f64, in_columns: f64) -> [f64; 2] {
        let (costs, [first, second, last]) = (&device.costs, device.cache_bytes);
        let spilled = |capacity: f64| (1.0 - capacity / self.working_set()).max(0.0);
        let byte_cost = costs.past_first_level * spilled(0.8 * first)
            + costs.past_second_level * spilled(0.6 * second)
            + costs.past_last_level * spilled(last / (4.0 * device.threads));
        let misses = self.passed * byte_cost + in_columns * costs.column_past_second_level * spilled(second);
        let task = work + self.overhead + misses + costs.task;
        // Threads do not start together, or run equally fast, so at the end some wait for a part of a task. Past
        // a dozen tasks each, smaller ones only make neighbours contend for cache lines.
        let each = tasks / device.threads;
        let turns = each.ceil().max(each + 0.3).max(each * 1.025);
        [task * tasks, task * turns + costs.parallel]
    }
}
