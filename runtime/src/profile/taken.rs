//! A profile in the form that C reads.

use std::ffi::CString;
use std::time::Duration;

use super::Profile;
use crate::abi_types::{
    TIN_ABI_VERSION, TIN_PROFILE_KERNEL, TIN_PROFILE_PIPELINE, TIN_PROFILE_REPACK, TIN_PROFILE_STAGE,
    TIN_PROFILE_TO_DEVICE, TIN_PROFILE_TO_HOST, tin_profile_row,
};

#[derive(Default)]
pub(crate) struct Taken {
    pub(crate) text: CString,
    /// Each with the name that it points to.
    rows: Vec<(tin_profile_row, CString)>,
}

// SAFETY: its only pointers lead to strings that it owns.
unsafe impl Send for Taken {}

impl Taken {
    pub(crate) fn new(profile: &Profile) -> Taken {
        // Names have no control characters, so no zero byte.
        let mut taken = Taken { text: CString::new(profile.to_string()).unwrap_or_default(), rows: Vec::new() };
        for pipeline in &profile.pipelines {
            taken.add(TIN_PROFILE_PIPELINE, &pipeline.name, pipeline.calls, pipeline.time, pipeline.peak_bytes);
            for stage in &pipeline.stages {
                let row = taken.add(TIN_PROFILE_STAGE, &stage.name, 0, stage.time, stage.peak_bytes);
                (row.points_computed, row.points_needed) = (stage.points_computed, stage.points_needed);
                row.threads = stage.threads.unwrap_or(0.0);
            }
            for kernel in &pipeline.kernels {
                taken.add(TIN_PROFILE_KERNEL, &kernel.name, kernel.launches, kernel.time, 0);
            }
            for (buffer, all) in &pipeline.repacks {
                taken.add(TIN_PROFILE_REPACK, buffer, all.copies, all.time, all.bytes);
            }
        }
        for (kind, all) in [(TIN_PROFILE_TO_DEVICE, &profile.to_device), (TIN_PROFILE_TO_HOST, &profile.to_host)] {
            if all.copies > 0 {
                taken.add(kind, "", all.copies, all.time, all.bytes);
            }
        }
        taken.rows.iter_mut().for_each(|(row, name)| row.name = name.as_ptr());
        taken
    }

    fn add(&mut self, kind: u32, name: &str, count: u64, time: Duration, bytes: u64) -> &mut tin_profile_row {
        let row = tin_profile_row {
            version: TIN_ABI_VERSION,
            kind,
            name: std::ptr::null(),
            count,
            nanoseconds: time.as_nanos().try_into().unwrap_or(u64::MAX),
            bytes,
            points_computed: 0,
            points_needed: 0,
            threads: 0.0,
        };
        &mut self.rows.push_mut((row, CString::new(name).unwrap_or_default())).0
    }

    pub(crate) fn row(&self, position: usize) -> Option<&tin_profile_row> {
        self.rows.get(position).map(|(row, _)| row)
    }
}
