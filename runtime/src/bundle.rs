//! The kernels of one pipeline, as the bytes that generated code embeds.
//!
//! `docs/compatibility.md` describes the format.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::error::{Result, bail};

const MAGIC: &[u8; 4] = b"TINK";
/// A bundle is written in the earliest format that holds it. Format 2 adds a word of flags.
const FORMAT_VERSION: u32 = 2;
/// cbindgen:ignore
const WIDE_INDICES: u32 = 1;
/// The largest buffer for indices that are `i32`, of which PTX may leave out a constant below 2^16.
/// cbindgen:ignore
pub const NARROW_BUFFER_BYTES: u64 = (1 << 31) - (1 << 16);
/// cbindgen:ignore
const DIGEST_BYTES: usize = 32;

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

impl Api {
    /// cbindgen:ignore
    pub(crate) const ALL: [Api; 4] = [Api::Vulkan, Api::Simulator, Api::Cuda, Api::OpenCl];
}

/// What an image's code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// What every driver of the API compiles.
    Portable = 0,
    /// Machine code for NVIDIA's GPUs of one architecture, such as `sm_90`.
    Cubin = 1,
    /// What one release of an OpenCL driver built for one device.
    ProgramBinary = 2,
    /// Machine code for AMD's GPUs of one architecture, such as `gfx90a`.
    CodeObject = 3,
}

/// Which devices can load an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub api: Api,
    pub kind: Kind,
    /// What a binary was built for, as its driver spells it. Empty for the portable kind.
    pub device: String,
}

impl Form {
    pub fn portable(api: Api) -> Form {
        Form { api, kind: Kind::Portable, device: String::new() }
    }

    pub fn cubin(architecture: u32) -> Form {
        Form { api: Api::Cuda, kind: Kind::Cubin, device: format!("sm_{architecture}") }
    }

    pub fn code_object(architecture: &str) -> Form {
        Form { api: Api::OpenCl, kind: Kind::CodeObject, device: architecture.into() }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Form { api, kind, device } = self;
        match (kind, api) {
            (Kind::Portable, Api::Vulkan) => f.write_str("SPIR-V"),
            (Kind::Portable, Api::Cuda) => f.write_str("PTX"),
            (Kind::Portable, Api::OpenCl) => f.write_str("OpenCL C"),
            (Kind::Portable, _) => write!(f, "{api} code"),
            (Kind::Cubin, _) => write!(f, "a cubin for {device}"),
            (Kind::ProgramBinary, _) => write!(f, "a program binary for {device}"),
            (Kind::CodeObject, _) => write!(f, "a code object for {device}"),
        }
    }
}

/// A pipeline's kernels, in each form that its target asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    /// How many values the host code gives to be folded into the portable forms.
    pub constants: u32,
    /// Whether the kernels for CUDA and OpenCL index their buffers in 64 bits.
    pub has_wide_indices: bool,
    /// At least one. Their APIs first appear in order of preference.
    pub images: Vec<Image>,
}

/// Every kernel of a pipeline, in one form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub form: Form,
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
    pub fn portable(api: Api, kernels: Vec<Kernel>) -> Self {
        Self { constants: 0, has_wide_indices: false, images: vec![Image { form: Form::portable(api), kernels }] }
    }

    /// The preferred one first.
    pub(crate) fn apis(&self) -> Vec<Api> {
        let mut apis = Vec::new();
        for image in &self.images {
            if !apis.contains(&image.form.api) {
                apis.push(image.form.api);
            }
        }
        apis
    }

    /// The one of this form.
    pub fn image(&self, form: &Form) -> Option<&Image> {
        self.images.iter().find(|image| image.form == *form)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        out.words(if self.has_wide_indices { &[2, WIDE_INDICES] } else { &[1] });
        out.words(&[self.constants, length(&self.images)]);
        for Image { form, kernels } in &self.images {
            out.words(&[form.api as u32, form.kind as u32]);
            out.bytes(form.device.as_bytes());
            out.words(&[length(kernels)]);
            for kernel in kernels {
                let [x, y, z] = kernel.threads;
                out.words(&[kernel.buffers, kernel.scalars, x, y, z, kernel.shared_bytes]);
                out.bytes(kernel.name.as_bytes());
                out.bytes(&kernel.code);
            }
        }
        let digest = Sha256::digest(&out.0);
        out.0.extend(digest);
        out.0
    }

    /// What tells an encoded bundle from every other, so that a call need not read all of it.
    pub(crate) fn digest_in(bytes: &[u8]) -> &[u8] {
        &bytes[bytes.len().saturating_sub(DIGEST_BYTES)..]
    }

    /// Leaves out the images of APIs and kinds that this runtime does not know.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Some(rest) = bytes.strip_prefix(MAGIC) else {
            return damaged("it does not start with the magic number");
        };
        let mut reader = Reader(rest);
        let version = reader.word()?;
        // Shipped objects hold bundles, so every earlier format must stay readable.
        if !(1..=FORMAT_VERSION).contains(&version) {
            bail!(
                Version,
                "the kernel bundle has format {version}, but this runtime reads format \
                 {FORMAT_VERSION}; link a runtime that is as new as the pipeline"
            );
        }
        let flags = if version > 1 { reader.word()? } else { 0 };
        let (constants, count) = (reader.word()?, reader.word()?);
        let images = (0..count).filter_map(|_| reader.image().transpose()).collect::<Result<Vec<_>>>()?;
        if reader.0.len() != DIGEST_BYTES {
            return damaged(if reader.0.len() < DIGEST_BYTES { "it ends early" } else { "bytes follow its digest" });
        }
        let Some(first) = images.first() else {
            bail!(
                Version,
                "the kernel bundle has no image of a kind that this runtime knows; build the pipeline and the \
                 runtime with one version of tintype"
            );
        };
        let arguments = |kernel: &Kernel| (kernel.buffers, kernel.scalars);
        if !images.iter().all(|image| image.kernels.iter().map(arguments).eq(first.kernels.iter().map(arguments))) {
            return damaged("its images have different kernels");
        }
        Ok(Self { constants, has_wide_indices: flags & WIDE_INDICES != 0, images })
    }
}

fn length<T>(items: &[T]) -> u32 {
    items.len().try_into().expect("a kernel is under 4 GiB")
}

struct Writer(Vec<u8>);

impl Writer {
    fn words(&mut self, words: &[u32]) {
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.words(&[length(bytes)]);
        self.0.extend(bytes);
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

    fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    fn image(&mut self) -> Result<Option<Image>> {
        let (api, kind, device) = (self.word()?, self.word()?, self.text()?);
        let kernels = (0..self.word()?).map(|_| self.kernel()).collect::<Result<_>>()?;
        let api = Api::ALL.into_iter().find(|&known| known as u32 == api);
        let kinds = [Kind::Portable, Kind::Cubin, Kind::ProgramBinary, Kind::CodeObject];
        let kind = kinds.into_iter().find(|&known| known as u32 == kind);
        Ok(api.zip(kind).map(|(api, kind)| Image { form: Form { api, kind, device }, kernels }))
    }

    fn kernel(&mut self) -> Result<Kernel> {
        let kernel = Kernel {
            buffers: self.word()?,
            scalars: self.word()?,
            threads: [self.word()?, self.word()?, self.word()?],
            shared_bytes: self.word()?,
            name: self.text()?,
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
        let image = |form| Image { form, kernels: vec![kernel("blur_x"), kernel("blur_y")] };
        let forms = [Form::cubin(90), Form::portable(Api::Cuda), Form::portable(Api::Vulkan)];
        Bundle { constants: 2, has_wide_indices: false, images: forms.map(image).into() }
    }

    #[test]
    fn decoding_undoes_encoding() {
        for (has_wide_indices, version) in [(false, 1), (true, 2)] {
            let bundle = Bundle { has_wide_indices, ..example() };
            assert_eq!(bundle.encode()[4], version);
            assert_eq!(Bundle::decode(&bundle.encode()), Ok(bundle));
        }
    }

    /// Shipped object files hold such bytes, so this test never changes.
    #[test]
    fn version_1_stays_readable() {
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let (header, image, kernel) = (words(&[1, 2, 1]), words(&[3, 1, 5]), words(&[1, 2, 5, 32, 8, 1, 1024, 6]));
        let body = [b"TINK", &header[..], &image, b"sm_90", &kernel, b"blur_x", &words(&[3]), &[1, 2, 3]].concat();
        let mut expected = example();
        expected.images.truncate(1);
        expected.images[0].kernels.truncate(1);
        assert_eq!(Bundle::decode(&[&body[..], &Sha256::digest(&body)].concat()), Ok(expected));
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
    fn no_change_to_a_byte_makes_decoding_panic() {
        let good = example().encode();
        for (at, value) in (0..good.len()).flat_map(|at| [0, 1, 0xFF].map(|value| (at, value))) {
            let mut bytes = good.clone();
            bytes[at] = value;
            if let Err(error) = Bundle::decode(&bytes) {
                assert!(error.to_string().starts_with("the kernel bundle"), "{error}");
            }
        }
    }

    #[test]
    fn images_must_agree_on_their_kernels() {
        let changes: [fn(&mut Vec<Kernel>); 2] = [|kernels| _ = kernels.pop(), |kernels| kernels[1].scalars += 1];
        for change in changes {
            let mut bundle = example();
            change(&mut bundle.images[1].kernels);
            assert!(Bundle::decode(&bundle.encode()).unwrap_err().to_string().contains("different kernels"));
        }
    }

    #[test]
    fn an_image_of_an_unknown_api_or_kind_is_passed_over() {
        for at in [16, 20] {
            let decode = |bundle: Bundle| {
                let mut bytes = bundle.encode();
                bytes[at] = 99;
                Bundle::decode(&bytes)
            };
            assert_eq!(decode(example()).unwrap().images, example().images[1..]);
            assert_eq!(decode(Bundle::portable(Api::Cuda, Vec::new())).unwrap_err().kind(), ErrorKind::Version);
        }
    }

    #[test]
    fn another_format_is_a_version_error() {
        let mut bytes = example().encode();
        bytes[4] = 9;
        let error = Bundle::decode(&bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Version);
    }
}
