//! The machine to compile for.

mod platform;

use std::fmt;
use std::str::FromStr;

pub use platform::{Architecture, Features, Os, Platform};
use tintype_runtime::Element;

use super::gpu_target::{self, Gpu};

/// The machine to compile for, and the back end that writes its host code.
///
/// It parses from `host` or `ARCH-64-linux`, followed by features: `"host-vulkan"`, `"host-cuda"`,
/// `"host-opencl"`, `"x86-64-linux-avx2"`, `"arm-64-linux"`. The x86 features are `sse41`, `avx2`, `avx512` and `avx512_vbmi`;
/// after `host`, one of them sets the vector instructions in place of the machine's own. `portable`, in place of
/// `host`, gives ISO C for any 64-bit little-endian machine, without vector extensions.
///
/// It may name several GPU APIs, the preferred one first, and devices whose binaries are to lie beside the portable
/// kernels: `"host-cuda-sm_80-sm_90-vulkan"`. `sm_90`, or `cuda_capability_90`, is a cubin from `ptxas`.
/// `opencl_binary_1` is what the driver of this machine's device `opencl:1` builds, and `opencl_binary` is for device 0.
/// `gfx90a` and its like are code objects for AMD's OpenCL driver, from clang.
///
/// With `large_buffers`, kernels for CUDA and OpenCL index in 64 bits, as buffers of 2 GiB and more need. Only emitted code has
/// to ask for that.
///
/// With `profile`, as in `"host-profile"`, each call measures its stages for
/// [`Context::take_profile`](tintype_runtime::Context::take_profile). `c` and `cranelift` choose the [`Backend`], and of
/// several the last holds. A target prints as a text that parses to the same target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    pub(crate) platform: Platform,
    /// Each API once, the preferred one first.
    pub(crate) gpus: Vec<Gpu>,
    pub(crate) is_profiled: bool,
    pub(crate) has_large_buffers: bool,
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

/// A target, a back end or an artifact that is misspelt or not supported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub(crate) String);

fn default_backend(platform: Platform) -> Backend {
    if platform == Platform::PORTABLE { Backend::C } else { Backend::Cranelift }
}

impl Target {
    /// This machine's CPU.
    pub fn host() -> Target {
        let (gpus, is_profiled, has_large_buffers) = Default::default();
        Target { platform: Platform::host(), gpus, is_profiled, has_large_buffers, backend: Backend::Cranelift }
    }

    /// This target with its host code written by `backend`.
    #[must_use]
    pub fn with_backend(&self, backend: Backend) -> Target {
        Target { backend, ..self.clone() }
    }

    pub(crate) fn with_platform(&self, platform: Platform) -> Target {
        Target { platform, ..self.clone() }
    }

    pub(crate) fn with_profile(&self, is_profiled: bool) -> Target {
        Target { is_profiled, ..self.clone() }
    }

    pub(crate) fn with_large_buffers(&self) -> Target {
        Target { has_large_buffers: true, ..self.clone() }
    }

    pub(crate) fn without_gpu(&self) -> Target {
        Target { gpus: Vec::new(), ..self.clone() }
    }

    pub(crate) fn baseline_cpu(&self) -> Target {
        Target { platform: self.platform.baseline(), backend: self.backend, ..Target::host() }
    }

    /// Its spelling without the back end, for what must read the same from both.
    pub(crate) fn machine(&self) -> String {
        self.with_backend(default_backend(self.platform)).to_string()
    }

    /// Tells it from the other targets of one file.
    pub(crate) fn variant_name(&self) -> String {
        self.platform.variant_name() + if self.has_gpu() { "_gpu" } else { "" }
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
        self.platform.features.vector_bytes() / size_of::<T>() as u32
    }

    pub(crate) fn runs_here(&self) -> bool {
        self.platform.runs_on(Platform::host())
    }
}

impl FromStr for Target {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Target, ParseError> {
        let refuse = |cause: String| {
            ParseError(format!(
                "target `{text}`: {cause}; write `host`, `x86-64-linux`, `arm-64-linux` or `portable`, then any of \
                 `-sse41`, `-avx2`, `-avx512`, `-avx512_vbmi`, `-vulkan`, `-cuda`, `-opencl`, `-opencl_binary`, one \
                 like `-sm_90` or `-gfx90a`, `-large_buffers`, `-profile`, and `-c` or `-cranelift`"
            ))
        };
        let words: Vec<&str> = text.split('-').collect();
        let (base, features) = match &words[..] {
            ["host", features @ ..] => (Platform::host(), features),
            ["x86", "64", "linux", features @ ..] => (Platform::new(Architecture::X86_64, Os::Linux), features),
            ["arm", "64", "linux", features @ ..] => (Platform::new(Architecture::Aarch64, Os::Linux), features),
            ["portable", features @ ..] => (Platform::PORTABLE, features),
            _ => return Err(refuse("the machine is not one that tintype knows".into())),
        };
        let is_x86 = base.architecture == Some(Architecture::X86_64);
        let (mut extensions, mut gpus, mut backend) = (Vec::new(), Vec::new(), default_backend(base));
        for &feature in features {
            match feature {
                _ if base.possible_extensions().any(|extension| extension.word == feature) => extensions.push(feature),
                // Halide's spellings. Its users list the last two beside avx2, which includes them.
                "avx" if is_x86 => extensions.push("sse41"),
                "avx512_skylake" if is_x86 => extensions.push("avx512"),
                "fma" | "f16c" if is_x86 => {}
                "profile" | "large_buffers" => {}
                "c" | "cranelift" => backend = feature.parse()?,
                _ if gpu_target::add(&mut gpus, feature).map_err(refuse)? => {}
                _ => return Err(refuse(format!("the feature `{feature}` is not supported"))),
            }
        }
        let is_named = |extension: &platform::Extension| extensions.contains(&extension.word);
        let platform = if extensions.is_empty() { base } else { base.with_extensions(is_named) };
        let [is_profiled, has_large_buffers] = ["profile", "large_buffers"].map(|word| features.contains(&word));
        Ok(Target { platform, gpus, is_profiled, has_large_buffers, backend })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.platform)?;
        self.gpus.iter().try_for_each(|gpu| write!(f, "-{gpu}"))?;
        f.write_str(if self.has_large_buffers { "-large_buffers" } else { "" })?;
        f.write_str(if self.is_profiled { "-profile" } else { "" })?;
        if self.backend == default_backend(self.platform) { Ok(()) } else { write!(f, "-{}", self.backend) }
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
    use tintype_runtime::abi;

    use super::*;

    #[test]
    fn a_target_prints_as_what_parses_to_it() {
        for machine in
            ["host", "x86-64-linux", "arm-64-linux-vulkan-profile", "portable", "host-sm_90-gfx90a-large_buffers"]
        {
            for backend in [Backend::Cranelift, Backend::C] {
                let target = machine.parse::<Target>().unwrap().with_backend(backend);
                assert_eq!(target.to_string().parse(), Ok(target.clone()));
                assert_eq!(format!("{machine}-c-cranelift-{backend}").parse(), Ok(target));
            }
        }
        assert_eq!(Target::host().with_backend(Backend::Cranelift), Target::host());
    }

    fn platform(text: &str) -> Platform {
        text.parse::<Target>().unwrap().platform
    }

    #[test]
    fn an_extension_stands_for_those_that_it_implies() {
        for (words, shown, needs) in [
            ("", "sse2", 0),
            ("-avx-fma", "sse41", abi::TIN_NEEDS_SSE41),
            ("-sse41-avx2-f16c", "avx2", abi::TIN_NEEDS_AVX2),
            ("-avx512_skylake-sse41", "avx512", abi::TIN_NEEDS_AVX512),
            ("-avx512_vbmi-avx512", "avx512_vbmi", abi::TIN_NEEDS_AVX512_VBMI),
        ] {
            let parsed = platform(&format!("x86-64-linux{words}"));
            assert_eq!((parsed.variant_name().as_str(), parsed.needs()), (shown, needs));
            assert_eq!(parsed.to_string(), format!("x86-64-linux-{shown}").replace("-sse2", ""));
        }
        assert!(["arm-64-linux-avx2", "portable-sse41"].iter().all(|text| text.parse::<Target>().is_err()));
    }

    #[test]
    fn code_runs_where_its_features_are_and_the_most_demanding_is_preferred() {
        let x86 =
            ["", "-sse41", "-avx2", "-avx512", "-avx512_vbmi"].map(|words| platform(&format!("x86-64-linux{words}")));
        let arm = platform("arm-64-linux");
        for (rank, code) in x86.into_iter().enumerate() {
            for (other_rank, other) in x86.into_iter().enumerate() {
                assert_eq!(code.runs_on(other), rank <= other_rank);
                assert_eq!(code.preference().cmp(&other.preference()), rank.cmp(&other_rank));
            }
            assert!(Platform::PORTABLE.runs_on(code) && !code.links_on(arm) && !arm.runs_on(code));
        }
    }
}
