//! The targets and back ends that can be tried here.

use std::sync::{LazyLock, Once};
use std::{env, fmt};

use tintype::{Backend, Target};

use super::emulator;
use crate::support::gpus::{GPUS, Gpu};
use crate::support::{has_tool, is_chosen, note, tries_everything};

pub struct Machine {
    pub target: Target,
    pub gpu: Option<&'static Gpu>,
}

impl Machine {
    pub fn is_emulated(&self) -> bool {
        emulator::is_needed_for(&self.target)
    }

    fn is_sampled(&self) -> bool {
        self.gpu.is_some_and(Gpu::gets_only_a_sample)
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
    let with_each_backend = |target: Target| {
        let gpu = GPUS.into_iter().find(|gpu| gpu.target() == target);
        backends.iter().map(move |&backend| Machine { target: target.with_backend(backend), gpu })
    };
    targets
        .iter()
        .cloned()
        .flat_map(with_each_backend)
        .filter(|machine| is_chosen(&machine.target))
        .filter(|machine| machine.target.backend() != Backend::C || *HAS_C_COMPILER)
        .filter(|machine| machine.gpu.is_none_or(Gpu::is_present))
        .filter(|machine| !machine.is_emulated() || *emulator::IS_INSTALLED)
        .collect()
}

const BOTH: [Backend; 2] = [Backend::Cranelift, Backend::C];

/// This CPU, and the older ones that it can stand in for.
pub fn cpus() -> Vec<Target> {
    let x86 =
        ["x86-64-linux-avx512_vbmi", "x86-64-linux-avx512", "x86-64-linux-avx2", "x86-64-linux-sse41", "x86-64-linux"];
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        for name in x86.iter().take_while(|name| name.parse() != Ok(Target::host())) {
            note(&format!("skipped: code for `{name}`, which this CPU cannot run"));
        }
    });
    let older = x86.iter().map(|name| name.parse().unwrap()).skip_while(|target| *target != Target::host()).skip(1);
    [Target::host()].into_iter().chain(older).collect()
}

pub fn every_cpu() -> Vec<Machine> {
    let emulated = Some(emulator::TARGET.parse().unwrap()).filter(emulator::is_needed_for);
    machines(&cpus().into_iter().chain(emulated).collect::<Vec<_>>(), &BOTH)
}

/// Those that run in this process, for a case that needs the JIT or a Rust closure.
pub fn native(machines: Vec<Machine>) -> Vec<Machine> {
    machines.into_iter().filter(|machine| !machine.is_emulated()).collect()
}

pub fn cpu() -> Vec<Machine> {
    if tries_everything() { every_cpu() } else { machines(&[Target::host()], &BOTH) }
}

/// Cranelift alone: it compiles fast enough to try many more schedules than a C compiler can.
pub fn quick_cpu() -> Vec<Machine> {
    if tries_everything() { every_cpu() } else { machines(&[Target::host()], &[Backend::Cranelift]) }
}

pub fn every_gpu() -> Vec<Machine> {
    machines(&GPUS.map(Gpu::target), &BOTH)
}

pub fn gpu() -> Vec<Machine> {
    every_gpu()
        .into_iter()
        .filter(|machine| machine.target.backend() == Backend::Cranelift || !machine.is_sampled())
        .collect()
}

/// For a case that is about a kernel's code, which is the same from both host back ends. It leaves out slow drivers.
pub fn quick_gpu() -> Vec<Machine> {
    let is_quick = |machine: &Machine| machine.target.backend() == Backend::Cranelift && !machine.is_sampled();
    gpu().into_iter().filter(|machine| tries_everything() || is_quick(machine)).collect()
}
