//! What host code runs on: an architecture, an operating system, a pointer width and a set of CPU features.

use std::fmt;

use tintype_runtime::abi;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Platform {
    /// This and `os` are `None` in portable code, which suits any.
    pub architecture: Option<Architecture>,
    pub os: Option<Os>,
    pub pointer_bits: u32,
    pub features: Features,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Architecture {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Os {
    Linux,
}

bitflags::bitflags! {
    /// The instructions that code may use, its architecture's baseline included. Portable code has none.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Features: u32 {
        const SSE2 = 1 << 0;
        const SSE41 = 1 << 1;
        /// With F16C, BMI1 and BMI2.
        const AVX2 = 1 << 2;
        /// F, BW, DQ and VL.
        const AVX512 = 1 << 3;
        const NEON = 1 << 4;
        /// Fused multiply-add, on either architecture.
        const FMA = 1 << 5;
        /// AVX-512's permutes of bytes across a whole register.
        const VBMI = 1 << 6;
    }
}

/// A word of a target that adds features to a baseline, and that `tin_can_run` can check for.
#[derive(Clone, Copy)]
pub struct Extension {
    pub word: &'static str,
    architecture: Architecture,
    /// With those that it implies.
    features: Features,
    needs: u32,
    /// What it takes of a CPU, as rustc spells it.
    pub rustc_features: &'static [&'static str],
}

const SSE41: Extension = Extension {
    word: "sse41",
    architecture: Architecture::X86_64,
    features: Features::SSE41,
    needs: abi::TIN_NEEDS_SSE41,
    rustc_features: &["sse4.1"],
};
const AVX2: Extension = Extension {
    word: "avx2",
    architecture: Architecture::X86_64,
    features: SSE41.features.union(Features::AVX2).union(Features::FMA),
    needs: abi::TIN_NEEDS_AVX2,
    rustc_features: &["avx2", "fma", "f16c", "bmi1", "bmi2"],
};
const AVX512: Extension = Extension {
    word: "avx512",
    architecture: Architecture::X86_64,
    features: AVX2.features.union(Features::AVX512),
    needs: abi::TIN_NEEDS_AVX512,
    rustc_features: &["avx2", "fma", "f16c", "bmi1", "bmi2", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
};
const AVX512_VBMI: Extension = Extension {
    word: "avx512_vbmi",
    architecture: Architecture::X86_64,
    features: AVX512.features.union(Features::VBMI),
    needs: abi::TIN_NEEDS_AVX512_VBMI,
    rustc_features: &[
        "avx2",
        "fma",
        "f16c",
        "bmi1",
        "bmi2",
        "avx512f",
        "avx512bw",
        "avx512dq",
        "avx512vl",
        "avx512vbmi",
    ],
};

/// Each comes before those that it implies.
const EXTENSIONS: [Extension; 4] = [AVX512_VBMI, AVX512, AVX2, SSE41];

impl Architecture {
    /// As in a triple.
    pub fn name(self) -> &'static str {
        match self {
            Architecture::X86_64 => "x86_64",
            Architecture::Aarch64 => "aarch64",
        }
    }

    /// What every CPU of it has.
    fn baseline(self) -> Features {
        match self {
            Architecture::X86_64 => Features::SSE2,
            Architecture::Aarch64 => Features::NEON | Features::FMA,
        }
    }
}

impl Os {
    pub fn name(self) -> &'static str {
        match self {
            Os::Linux => "linux",
        }
    }
}

impl Features {
    pub fn has_vectors(self) -> bool {
        self.intersects(Features::SSE2 | Features::NEON)
    }

    /// Portable code has loops of this width, for its C compiler to vectorize.
    pub fn vector_bytes(self) -> u32 {
        match () {
            () if self.contains(Features::AVX512) => 64,
            () if self.contains(Features::AVX2) => 32,
            () => 16,
        }
    }

    pub fn vector_registers(self) -> usize {
        if self.intersects(Features::AVX512 | Features::NEON) { 32 } else { 16 }
    }
}

impl Platform {
    pub const PORTABLE: Platform =
        Platform { architecture: None, os: None, pointer_bits: 64, features: Features::empty() };

    /// With the features that every CPU of the architecture has.
    pub fn new(architecture: Architecture, os: Os) -> Platform {
        Platform { architecture: Some(architecture), os: Some(os), pointer_bits: 64, features: architecture.baseline() }
    }

    /// From the names that rustc gives to an architecture and an operating system.
    pub fn named(architecture: &str, os: &str) -> Option<Platform> {
        let architecture =
            [Architecture::X86_64, Architecture::Aarch64].into_iter().find(|each| each.name() == architecture);
        Some(Platform::new(architecture?, [Os::Linux].into_iter().find(|each| each.name() == os)?))
    }

    pub fn host() -> Platform {
        #[cfg(target_arch = "x86_64")]
        let architecture = Architecture::X86_64;
        #[cfg(target_arch = "aarch64")]
        let architecture = Architecture::Aarch64;
        let met = abi::cpu_features();
        Platform::new(architecture, Os::Linux).with_extensions(|extension| extension.needs & met != 0)
    }

    /// With just those of its architecture's extensions that are wanted, and what they imply.
    pub fn with_extensions(self, is_wanted: impl Fn(&Extension) -> bool) -> Platform {
        let baseline = self.architecture.map_or(Features::empty(), Architecture::baseline);
        let added = self.possible_extensions().filter(is_wanted).map(|extension| extension.features);
        Platform { features: added.fold(baseline, Features::union), ..self }
    }

    pub fn baseline(self) -> Platform {
        self.with_extensions(|_| false)
    }

    pub fn possible_extensions(self) -> impl Iterator<Item = Extension> {
        EXTENSIONS.into_iter().filter(move |extension| Some(extension.architecture) == self.architecture)
    }

    /// The fewest that give its features.
    pub fn extensions(self) -> impl Iterator<Item = Extension> {
        let mut covered = Features::empty();
        self.possible_extensions().filter(move |extension| {
            let is_needed = self.features.contains(extension.features) && !covered.contains(extension.features);
            covered |= if is_needed { extension.features } else { Features::empty() };
            is_needed
        })
    }

    /// For `tin_can_run`.
    pub fn needs(self) -> u32 {
        self.extensions().fold(0, |needs, extension| needs | extension.needs)
    }

    /// Tells it from the other platforms of one file.
    pub fn variant_name(self) -> String {
        let words: Vec<&str> = self.extensions().map(|extension| extension.word).collect();
        match self.architecture {
            _ if !words.is_empty() => words.join("_"),
            Some(Architecture::X86_64) => "sse2".into(),
            Some(Architecture::Aarch64) => "neon".into(),
            None => "portable".into(),
        }
    }

    /// Greater for the variant to try first: the widest vectors, and then the most features.
    pub fn preference(self) -> impl Ord {
        (self.architecture, self.features.vector_bytes(), self.features.bits().count_ones())
    }

    /// `None` if it is portable.
    pub fn triple(self) -> Option<String> {
        Some(match self.os? {
            Os::Linux => format!("{}-unknown-linux-gnu", self.architecture?.name()),
        })
    }

    /// Whether the two differ in nothing but their features.
    pub fn has_same_abi(self, other: Platform) -> bool {
        self.baseline() == other.baseline()
    }

    /// Whether its code can be linked into a program for `other`.
    pub fn links_on(self, other: Platform) -> bool {
        self.has_same_abi(other) || (self.architecture.is_none() && self.pointer_bits == other.pointer_bits)
    }

    pub fn runs_on(self, other: Platform) -> bool {
        self.links_on(other) && other.features.contains(self.features)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(architecture), Some(os)) = (self.architecture, self.os) else { return f.write_str("portable") };
        let family = match architecture {
            Architecture::X86_64 => "x86",
            Architecture::Aarch64 => "arm",
        };
        write!(f, "{family}-{}-{}", self.pointer_bits, os.name())?;
        self.extensions().try_for_each(|extension| write!(f, "-{}", extension.word))
    }
}
