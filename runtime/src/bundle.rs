//! The kernels of one pipeline, as the bytes that generated code embeds.
//!
//! `docs/runtime.md` describes the format.

use std::fmt;

use crate::error::{Result, bail};

const MAGIC: &[u8; 4] = b"TINK";
const FORMAT_VERSION: u32 = 1;

/// The interface through which a device is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Api {
    /// Kernels are SPIR-V modules.
    Vulkan = 1,
    /// Kernels mean something only to the test that runs them.
    #[doc(hidden)]
    Simulator = 2,
    /// Kernels are PTX modules.
    Cuda = 3,
    /// Kernels are programs in OpenCL C.
    OpenCl = 4,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Vulkan => "Vulkan",
            Self::Simulator => "Simulator",
            Self::Cuda => "CUDA",
            Self::OpenCl => "OpenCL",
        })
    }
}

/// Every kernel of a pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    pub api: Api,
    pub kernels: Vec<Kernel>,
}

/// One kernel, and what is needed to launch it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The user's stage, for error messages.
    pub name: String,
    /// How many buffers it takes.
    pub buffers: u32,
    /// How many scalars follow them.
    pub scalars: u32,
    /// The size of a block.
    pub threads: [u32; 3],
    /// The shared memory that a block uses.
    pub shared_bytes: u32,
    pub code: Vec<u8>,
}

/// The name of a kernel's entry in PTX and OpenCL C, which profilers show.
pub fn symbol(name: &str) -> String {
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    "tin_".chars().chain(plain.take(64)).collect()
}

impl Bundle {
    pub fn encode(&self) -> Vec<u8> {
        let length = |length: usize| u32::try_from(length).expect("a kernel is under 4 GiB");
        let mut out = MAGIC.to_vec();
        let header = [FORMAT_VERSION, self.api as u32, length(self.kernels.len())];
        out.extend(header.map(u32::to_le_bytes).as_flattened());
        for kernel in &self.kernels {
            let [x, y, z] = kernel.threads;
            let words = [kernel.buffers, kernel.scalars, x, y, z, kernel.shared_bytes];
            out.extend(words.map(u32::to_le_bytes).as_flattened());
            for bytes in [kernel.name.as_bytes(), &kernel.code] {
                out.extend(length(bytes.len()).to_le_bytes());
                out.extend(bytes);
            }
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Some(rest) = bytes.strip_prefix(MAGIC) else {
            return damaged("it does not start with the magic number");
        };
        let mut reader = Reader(rest);
        let version = reader.word()?;
        if version != FORMAT_VERSION {
            bail!(
                Version,
                "the kernel bundle has format {version}, but this runtime reads format \
                 {FORMAT_VERSION}; build the pipeline and the runtime with one version of tintype"
            );
        }
        let api = match reader.word()? {
            1 => Api::Vulkan,
            2 => Api::Simulator,
            3 => Api::Cuda,
            4 => Api::OpenCl,
            other => bail!(
                Version,
                "the kernel bundle is for device API {other}, which this runtime does not know; \
                 build the pipeline and the runtime with one version of tintype"
            ),
        };
        let kernels = (0..reader.word()?).map(|_| reader.kernel()).collect::<Result<_>>()?;
        if !reader.0.is_empty() {
            return damaged("bytes follow its last kernel");
        }
        Ok(Self { api, kernels })
    }
}

fn damaged<T>(reason: &str) -> Result<T> {
    bail!(Argument, "the kernel bundle is damaged: {reason}; compile the pipeline again")
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn word(&mut self) -> Result<u32> {
        let Some((word, rest)) = self.0.split_first_chunk() else {
            return damaged("it ends early");
        };
        self.0 = rest;
        Ok(u32::from_le_bytes(*word))
    }

    fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.word()? as usize;
        match self.0.split_off(..length) {
            Some(bytes) => Ok(bytes),
            None => damaged("it ends early"),
        }
    }

    fn kernel(&mut self) -> Result<Kernel> {
        let kernel = Kernel {
            buffers: self.word()?,
            scalars: self.word()?,
            threads: [self.word()?, self.word()?, self.word()?],
            shared_bytes: self.word()?,
            name: String::from_utf8_lossy(self.bytes()?).into_owned(),
            code: self.bytes()?.to_vec(),
        };
        if kernel.threads.contains(&0) {
            return damaged("a kernel has no threads");
        }
        Ok(kernel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn example() -> Bundle {
        let kernel = |name: &str| Kernel {
            name: name.into(),
            buffers: 2,
            scalars: 5,
            threads: [32, 8, 1],
            shared_bytes: 1024,
            code: vec![1, 2, 3],
        };
        Bundle { api: Api::Vulkan, kernels: vec![kernel("blur_x"), kernel("blur_y")] }
    }

    #[test]
    fn decoding_undoes_encoding() {
        assert_eq!(Bundle::decode(&example().encode()), Ok(example()));
    }

    #[test]
    fn a_bundle_of_the_wrong_length_is_refused() {
        let mut bytes = example().encode();
        for length in 0..bytes.len() {
            let error = Bundle::decode(&bytes[..length]).unwrap_err();
            assert!(error.to_string().contains("damaged"), "{error}");
        }
        bytes.push(0);
        let error = Bundle::decode(&bytes).unwrap_err();
        assert!(error.to_string().contains("bytes follow"), "{error}");
    }

    #[test]
    fn another_format_is_a_version_error() {
        let mut bytes = example().encode();
        bytes[4] = 9;
        let error = Bundle::decode(&bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Version);
    }
}
