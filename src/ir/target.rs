//! The machine to compile for.

use std::fmt;
use std::str::FromStr;

use tintype_runtime::{Element, abi};

use super::gpu_target::{self, Gpu};

/// The machine to compile for, and the back end that writes its host code.
///
/// It parses from `host` or `ARCH-64-linux`, followed by features: `"host-vulkan"`, `"host-cuda"`,
/// `"host-opencl"`, `"x86-64-linux-avx2"`, `"arm-64-linux"`. The x86 features are `sse41`, `avx2` and `avx512`;
/// after `host`, one of them sets the vector instructions in place of the machine's own. `portable`, in place of
/// `host`, gives ISO C for any 64-bit little-endian machine, without vector extensions.
///
/// It may name several GPU APIs, the preferred one first, and devices whose binaries are to lie beside the portable
/// kernels: `"host-cuda-sm_80-sm_90-vulkan"`. `sm_90`, or `cuda_capability_90`, is a cubin from `ptxas`.
/// `opencl_binary_1` is what the driver of this machine's device `opencl:1` builds, and `opencl_binary` is for device 0.
/// `gfx90a` and its like are code objects for AMD's OpenCL driver, from clang.
///
/// With `profile`, as in `"host-profile"`, each call measures its stages for
/// [`Context::take_profile`](tintype_runtime::Context::take_profile). `c` and `cranelift` choose the [`Backend`], and of
/// several the last holds. A target prints as a text that parses to the same target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    pub(crate) simd: Simd,
    /// Each API once, the preferred one first.
    pub(crate) gpus: Vec<Gpu>,
    pub(crate) is_profiled: bool,
    backend: Backend,
}

/// A host back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Compiles in milliseconds and needs no other tool. With AVX2 or AVX-512, which Cranelift lacks, tintype's own
    /// x86 back end compiles the functions that hold vectors.
    Cranelift,
    /// Writes C at the machine's full vector width, for the compiler that `CC` names, or `cc`.
    C,
}

/// The architecture and its vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Simd {
    /// No vectors, and no particular architecture.
    Portable,
    Sse2,
    Sse41,
    /// With FMA and F16C.
    Avx2,
    /// F, BW, DQ and VL.
    Avx512,
    Neon,
}

/// A target, a back end or an artifact that is misspelt or not supported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(crate) String);

impl Simd {
    #[cfg(target_arch = "x86_64")]
    fn of_host() -> Simd {
        let has = abi::cpu_features();
        [Simd::Avx512, Simd::Avx2, Simd::Sse41].into_iter().find(|simd| simd.needs() & has != 0).unwrap_or(Simd::Sse2)
    }

    #[cfg(target_arch = "aarch64")]
    fn of_host() -> Simd {
        Simd::Neon
    }

    pub fn architecture(self) -> Option<&'static str> {
        match self {
            Simd::Portable => None,
            Simd::Neon => Some("aarch64"),
            _ => Some("x86_64"),
        }
    }

    fn default_backend(self) -> Backend {
        if self == Simd::Portable { Backend::C } else { Backend::Cranelift }
    }

    /// What every CPU of the architecture has.
    pub fn baseline(self) -> Simd {
        if self.needs() == 0 { self } else { Simd::Sse2 }
    }

    /// For `tin_can_run`.
    pub fn needs(self) -> u32 {
        match self {
            Simd::Sse41 => abi::TIN_NEEDS_SSE41,
            Simd::Avx2 => abi::TIN_NEEDS_AVX2,
            Simd::Avx512 => abi::TIN_NEEDS_AVX512,
            _ => 0,
        }
    }

    /// What it takes beyond the architecture's baseline, as Rust spells it.
    pub fn features(self) -> &'static [&'static str] {
        match self {
            Simd::Sse41 => &["sse4.1"],
            Simd::Avx2 => &["avx2", "fma", "f16c", "bmi1", "bmi2"],
            Simd::Avx512 => &["avx2", "fma", "f16c", "bmi1", "bmi2", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
            _ => &[],
        }
    }

    /// Portable code has loops of this width, for its C compiler to vectorize.
    pub fn vector_bytes(self) -> u32 {
        match self {
            Simd::Avx512 => 64,
            Simd::Avx2 => 32,
            _ => 16,
        }
    }
}

impl Target {
    /// This machine's CPU.
    pub fn host() -> Target {
        Target { simd: Simd::of_host(), gpus: Vec::new(), is_profiled: false, backend: Backend::Cranelift }
    }

    /// This target with its host code written by `backend`.
    #[must_use]
    pub fn with_backend(&self, backend: Backend) -> Target {
        Target { backend, ..self.clone() }
    }

    pub(crate) fn with_simd(&self, simd: Simd) -> Target {
        Target { simd, ..self.clone() }
    }

    pub(crate) fn with_profile(&self, is_profiled: bool) -> Target {
        Target { is_profiled, ..self.clone() }
    }

    pub(crate) fn baseline_cpu(&self) -> Target {
        Target { simd: self.simd.baseline(), backend: self.backend, ..Target::host() }
    }

    /// Its spelling without the back end, for what must read the same from both.
    pub(crate) fn machine(&self) -> String {
        self.with_backend(self.simd.default_backend()).to_string()
    }

    /// Tells it from the other targets of one file.
    pub(crate) fn variant_name(&self) -> String {
        format!("{:?}{}", self.simd, if self.has_gpu() { "_gpu" } else { "" }).to_lowercase()
    }

    /// The back end that was chosen, or else Cranelift; for the target `portable`, C.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Whether schedules may use GPU directives.
    pub fn has_gpu(&self) -> bool {
        !self.gpus.is_empty()
    }

    /// How many values of type `T` fill one of the CPU's vectors.
    pub fn lanes<T: Element>(&self) -> u32 {
        self.simd.vector_bytes() / size_of::<T>() as u32
    }

    pub(crate) fn runs_here(&self) -> bool {
        let host = Simd::of_host();
        [Simd::Portable, host].contains(&self.simd) || (host != Simd::Neon && self.simd < host)
    }
}

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Target, ParseError> {
        let refuse = |cause: String| {
            ParseError(format!(
                "target `{text}`: {cause}; write `host`, `x86-64-linux`, `arm-64-linux` or `portable`, then any of \
                 `-sse41`, `-avx2`, `-avx512`, `-vulkan`, `-cuda`, `-opencl`, `-opencl_binary`, one like `-sm_90` or \
                 `-gfx90a`, `-profile`, and `-c` or `-cranelift`"
            ))
        };
        let words: Vec<&str> = text.split('-').collect();
        let (base, features) = match &words[..] {
            ["host", features @ ..] => (Simd::of_host(), features),
            ["x86", "64", "linux", features @ ..] => (Simd::Sse2, features),
            ["arm", "64", "linux", features @ ..] => (Simd::Neon, features),
            ["portable", features @ ..] => (Simd::Portable, features),
            _ => return Err(refuse("the machine is not one that tintype knows".into())),
        };
        let is_x86 = base.architecture() == Simd::Sse2.architecture();
        let (mut simd, mut gpus, mut backend) = (None, Vec::new(), base.default_backend());
        for &feature in features {
            match feature {
                "sse41" | "avx" if is_x86 => simd = simd.max(Some(Simd::Sse41)),
                "avx2" if is_x86 => simd = simd.max(Some(Simd::Avx2)),
                "avx512" | "avx512_skylake" if is_x86 => simd = simd.max(Some(Simd::Avx512)),
                // Halide's users list these beside avx2, which includes them.
                "fma" | "f16c" if is_x86 => {}
                "profile" => {}
                "c" | "cranelift" => backend = feature.parse()?,
                _ if gpu_target::add(&mut gpus, feature).map_err(refuse)? => {}
                _ => return Err(refuse(format!("the feature `{feature}` is not supported"))),
            }
        }
        Ok(Target { simd: simd.unwrap_or(base), gpus, is_profiled: features.contains(&"profile"), backend })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.simd {
            Simd::Portable => "portable",
            Simd::Sse2 => "x86-64-linux",
            Simd::Sse41 => "x86-64-linux-sse41",
            Simd::Avx2 => "x86-64-linux-avx2",
            Simd::Avx512 => "x86-64-linux-avx512",
            Simd::Neon => "arm-64-linux",
        })?;
        self.gpus.iter().try_for_each(|gpu| write!(f, "-{gpu}"))?;
        f.write_str(if self.is_profiled { "-profile" } else { "" })?;
        if self.backend == self.simd.default_backend() { Ok(()) } else { write!(f, "-{}", self.backend) }
    }
}

impl FromStr for Backend {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Backend, ParseError> {
        match text {
            "cranelift" => Ok(Backend::Cranelift),
            "c" => Ok(Backend::C),
            _ => Err(ParseError(format!("there is no back end `{text}`; write `cranelift` or `c`"))),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Backend::Cranelift => "cranelift",
            Backend::C => "c",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_prints_as_what_parses_to_it() {
        for machine in ["host", "x86-64-linux", "arm-64-linux-vulkan-profile", "portable", "host-sm_90-gfx90a"] {
            for backend in [Backend::Cranelift, Backend::C] {
                let target = machine.parse::<Target>().unwrap().with_backend(backend);
                assert_eq!(target.to_string().parse(), Ok(target.clone()));
                assert_eq!(format!("{machine}-c-cranelift-{backend}").parse(), Ok(target));
            }
        }
        assert_eq!(Target::host().with_backend(Backend::Cranelift), Target::host());
    }
}
