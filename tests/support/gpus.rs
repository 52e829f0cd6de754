//! The GPU APIs that tests try.

use std::sync::OnceLock;

use tintype::{Buffer, Context, ContextOptions, ErrorKind, Target};

use super::{note, opencl, ptx, skip, spirv};

pub struct Gpu {
    /// As in a target, and in a choice of device.
    pub name: &'static str,
    /// Checks the kernels that emitted C source embeds, and needs no device.
    pub validate: fn(&str) -> Result<(), String>,
    /// Whether its software driver compiles so slowly that it gets only a sample of the cases, unless all are asked for.
    is_slow: bool,
    /// Without one, the lack of a device is not a failure even in CI.
    has_software_driver: bool,
    /// Kept open, because a driver can be slow to start again after its last context has gone.
    opened: OnceLock<Option<Context>>,
}

pub static GPUS: [&Gpu; 3] = [&VULKAN, &CUDA, &OPENCL];

pub static VULKAN: Gpu = Gpu {
    name: "vulkan",
    validate: spirv::validate,
    is_slow: false,
    has_software_driver: true,
    opened: OnceLock::new(),
};

pub static CUDA: Gpu =
    Gpu { name: "cuda", validate: ptx::validate, is_slow: false, has_software_driver: false, opened: OnceLock::new() };

pub static OPENCL: Gpu = Gpu {
    name: "opencl",
    validate: opencl::validate,
    is_slow: true,
    has_software_driver: true,
    opened: OnceLock::new(),
};

impl Gpu {
    pub fn target(&self) -> Target {
        format!("host-{}", self.name).parse().unwrap()
    }

    pub fn gets_only_a_sample(&self) -> bool {
        self.is_slow && !super::tries_everything()
    }

    /// Whether it has a device here. If not, what needs one is skipped.
    pub fn is_present(&self) -> bool {
        self.opened.get_or_init(|| self.open()).is_some()
    }

    fn open(&self) -> Option<Context> {
        let (name, context) = (self.name, Context::with_options(ContextOptions::default().with_device(self.name)));
        let Err(error) = Buffer::<u8, 1>::new([1]).unwrap().copy_to_device(&context) else {
            note(&format!("the device for {name} is {}", context.device_name().expect("it is open")));
            return Some(context);
        };
        assert_eq!(error.kind(), ErrorKind::NoDevice, "{error}");
        let reason = format!("running on {name}: {error}");
        if self.has_software_driver {
            skip(&reason)
        } else {
            note(&format!("skipped: {reason}"))
        }
        None
    }
}
