//! The targets and back ends that can be tried here.

use std::sync::LazyLock;
use std::{env, fmt};

use tintype::{Backend, Target};

use crate::support::gpus::{GPUS, Gpu};
use crate::support::{has_tool, is_chosen};

pub struct Machine {
    pub target: Target,
    pub gpu: Option<&'static Gpu>,
}

impl Machine {
    /// Whether it must give the interpreter's very bits.
    pub fn is_exact(&self) -> bool {
        self.gpu.is_none_or(|gpu| gpu.is_exact)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.target.backend(), self.target)
    }
}

pub static HAS_C_COMPILER: LazyLock<bool> =
    LazyLock::new(|| has_tool(env::var_os("CC").filter(|name| !name.is_empty()).unwrap_or("cc".into())));

fn machines(targets: &[Target], backends: &[Backend]) -> Vec<Machine> {
    let with_each_backend = |&target: &Target| {
        let gpu = GPUS.into_iter().find(|gpu| gpu.target() == target);
        backends.iter().map(move |&backend| Machine { target: target.with_backend(backend), gpu })
    };
    targets
        .iter()
        .flat_map(with_each_backend)
        .filter(|machine| is_chosen(&machine.target))
        .filter(|machine| machine.target.backend() != Backend::C || *HAS_C_COMPILER)
        .filter(|machine| machine.gpu.is_none_or(Gpu::is_present))
        .collect()
}

const BOTH: [Backend; 2] = [Backend::Cranelift, Backend::C];

/// This CPU, and the older ones that it can stand in for.
pub fn cpus() -> Vec<Target> {
    let x86 = ["x86-64-linux-avx512", "x86-64-linux-avx2", "x86-64-linux-sse41", "x86-64-linux"];
    let older = x86.iter().map(|name| name.parse().unwrap()).skip_while(|&target| target != Target::host()).skip(1);
    [Target::host()].into_iter().chain(older).collect()
}

fn tries_everything() -> bool {
    env::var_os("TINTYPE_TEST_EVERYTHING").is_some()
}

pub fn every_cpu() -> Vec<Machine> {
    machines(&cpus(), &BOTH)
}

pub fn cpu() -> Vec<Machine> {
    if tries_everything() { every_cpu() } else { machines(&[Target::host()], &BOTH) }
}

/// Cranelift alone: it compiles fast enough to try many more schedules than a C compiler can.
pub fn quick_cpu() -> Vec<Machine> {
    if tries_everything() { every_cpu() } else { machines(&[Target::host()], &[Backend::Cranelift]) }
}

pub fn gpu() -> Vec<Machine> {
    machines(&GPUS.map(Gpu::target), &BOTH)
}

/// For a case that is about a kernel's code, which is the same from both host back ends.
pub fn quick_gpu() -> Vec<Machine> {
    if tries_everything() { gpu() } else { machines(&GPUS.map(Gpu::target), &[Backend::Cranelift]) }
}
