//! The targets and back ends that can be tried here.

use std::sync::LazyLock;
use std::{env, fmt};

use tintype::{Backend, Buffer, Context, ErrorKind, Target};

use crate::support::{has_tool, note, skip};

/// The environment variable whose words choose machines.
pub const ONLY: &str = "TINTYPE_TEST_ONLY";

pub struct Machine {
    pub target: Target,
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.target.backend(), self.target)
    }
}

pub static HAS_C_COMPILER: LazyLock<bool> =
    LazyLock::new(|| has_tool(env::var_os("CC").filter(|name| !name.is_empty()).unwrap_or("cc".into())));

static HAS_VULKAN: LazyLock<bool> = LazyLock::new(|| {
    let context = Context::new();
    let Err(error) = Buffer::<u8, 1>::new([1]).unwrap().copy_to_device(&context) else {
        note(&format!("the Vulkan device is {}", context.device_name().expect("it is open")));
        return true;
    };
    assert_eq!(error.kind(), ErrorKind::NoDevice, "{error}");
    skip(&format!("Vulkan: {error}"));
    false
});

fn machines(targets: &[Target], backends: &[Backend]) -> Vec<Machine> {
    let only = env::var(ONLY).unwrap_or_default();
    targets
        .iter()
        .flat_map(|target| backends.iter().map(|&backend| Machine { target: target.with_backend(backend) }))
        .filter(|machine| {
            let name = format!("{machine} {}", if machine.target.has_gpu() { "gpu" } else { "cpu" });
            only.split_whitespace().all(|word| name.split([' ', '-']).any(|own| own == word))
        })
        .filter(|machine| machine.target.backend() != Backend::C || *HAS_C_COMPILER)
        .filter(|machine| !machine.target.has_gpu() || *HAS_VULKAN)
        .collect()
}

const BOTH: [Backend; 2] = [Backend::Cranelift, Backend::C];

/// This CPU, and the older ones that it can stand in for.
pub fn cpus() -> Vec<Target> {
    let x86 = ["x86-64-linux-avx512", "x86-64-linux-avx2", "x86-64-linux-sse41", "x86-64-linux"];
    let older = x86.iter().map(|name| name.parse().unwrap()).skip_while(|&target| target != Target::host()).skip(1);
    [Target::host()].into_iter().chain(older).collect()
}

fn vulkan() -> Target {
    "host-vulkan".parse().unwrap()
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
    machines(&[vulkan()], &BOTH)
}

/// For a case that is about a kernel's code, which is the same from both host back ends.
pub fn quick_gpu() -> Vec<Machine> {
    if tries_everything() { gpu() } else { machines(&[vulkan()], &[Backend::Cranelift]) }
}
