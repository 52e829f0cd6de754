//! Finding, opening and adopting a Vulkan device.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use ash::vk;

use super::failed_to;
use super::features::Features;
use super::import::{self, Importer};
use crate::device::driver::Class;
use crate::error::{Error, ErrorKind, Result, bail};
use crate::float_mode::IeeeMode;
use crate::lock;

/// The first version whose core has 8-bit storage, 16-bit floats and float controls.
const API_VERSION: u32 = vk::API_VERSION_1_2;

#[cfg(target_env = "gnu")]
const NVIDIA: u32 = 0x10DE;

/// An open device with one compute queue. Every object made from it holds an `Arc` of it.
pub(super) struct Gpu {
    pub(super) device: ash::Device,
    pub(super) queue: vk::Queue,
    pub(super) queue_family: u32,
    pub(super) name: String,
    pub(super) identity: String,
    pub(super) limits: vk::PhysicalDeviceLimits,
    pub(super) memory: vk::PhysicalDeviceMemoryProperties,
    pub(super) max_allocation_bytes: u64,
    /// How many `VkDeviceMemory` objects we hold.
    pub(super) allocations: AtomicU32,
    pub(super) features: Features,
    pub(super) importer: Option<Importer>,
    pub(super) is_software: bool,
    /// Whether it is the user's to destroy.
    pub(super) is_adopted: bool,
}

/// A device that can run kernels.
pub(super) struct Candidate {
    physical: vk::PhysicalDevice,
    queue_family: u32,
    pub(super) name: String,
    pub(super) class: Class,
}

/// The runtime's one global, which stands for the drivers' own. NVIDIA's can crash when threads start and stop it,
/// so it is started once and never stopped, and devices are opened and closed under this lock.
static INSTANCE: Mutex<Option<Instance>> = Mutex::new(None);

struct Instance {
    handle: ash::Instance,
    entry: ash::Entry,
}

fn no_device(cause: impl Display) -> Error {
    let message = format!(
        "no Vulkan device is available: {cause}; install your GPU's Vulkan driver (on Debian, \
         mesa-vulkan-drivers also has one that needs no GPU), or use a CPU target"
    );
    Error::new(ErrorKind::NoDevice, message)
}

#[cfg(feature = "vulkan-linked")]
fn loader() -> Result<ash::Entry> {
    #[link(name = "vulkan")]
    unsafe extern "system" {
        fn vkGetInstanceProcAddr(instance: vk::Instance, name: *const std::ffi::c_char) -> vk::PFN_vkVoidFunction;
    }
    // SAFETY: it is the loader's function, and lasts as long as the program.
    Ok(unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: vkGetInstanceProcAddr }) })
}

#[cfg(not(feature = "vulkan-linked"))]
fn loader() -> Result<ash::Entry> {
    crate::device::loading::check_is_dynamic(crate::bundle::Api::Vulkan)?;
    // SAFETY: this loads the system's Vulkan loader, which we have to trust.
    unsafe { ash::Entry::load() }.map_err(|error| no_device(format_args!("the loader is missing ({error})")))
}

impl Instance {
    fn new() -> Result<Self> {
        let entry = loader()?;
        let application = vk::ApplicationInfo::default().engine_name(c"tintype").api_version(API_VERSION);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: `info` is complete, and the entry outlives the instance.
        let handle = unsafe { entry.create_instance(&info, None) }
            .map_err(|result| no_device(format_args!("no driver started ({result:?})")))?;
        Ok(Self { handle, entry })
    }
}

fn with_instance<T>(body: impl FnOnce(&Instance) -> Result<T>) -> Result<T> {
    // A software driver's threads inherit the mode, and kernels run in it.
    let _mode = IeeeMode::enter();
    body(match &mut *lock(&INSTANCE) {
        Some(instance) => instance,
        none => none.insert(Instance::new()?),
    })
}

fn name_of(properties: &vk::PhysicalDeviceProperties) -> String {
    properties.device_name_as_c_str().unwrap_or(c"an unnamed device").to_string_lossy().into_owned()
}

/// The device as a candidate, if it has Vulkan 1.2 and a family of queues that can compute and is `allowed`.
///
/// # Safety
/// The device belongs to the instance.
unsafe fn candidate(
    instance: &ash::Instance,
    physical: vk::PhysicalDevice,
    allowed: impl Fn(u32) -> bool,
) -> Option<Candidate> {
    // SAFETY: by the caller.
    let (properties, families) = unsafe {
        (
            instance.get_physical_device_properties(physical),
            instance.get_physical_device_queue_family_properties(physical),
        )
    };
    #[cfg(target_env = "gnu")]
    if properties.vendor_id == NVIDIA {
        crate::fork::skip_exit_handlers_in_children();
    }
    let (queue_family, _) = (0..)
        .zip(families)
        .find(|(index, family)| allowed(*index) && family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
    let class = match properties.device_type {
        vk::PhysicalDeviceType::DISCRETE_GPU => Class::Discrete,
        vk::PhysicalDeviceType::INTEGRATED_GPU => Class::Integrated,
        vk::PhysicalDeviceType::CPU => Class::Software,
        _ => Class::Other,
    };
    (properties.api_version >= API_VERSION).then(|| Candidate {
        physical,
        queue_family,
        name: name_of(&properties),
        class,
    })
}

pub(super) fn candidates() -> Result<Vec<Candidate>> {
    with_instance(|Instance { handle, .. }| {
        // SAFETY: the instance is live.
        let devices = unsafe { handle.enumerate_physical_devices() }
            .map_err(|result| no_device(format_args!("no driver found one ({result:?})")))?;
        // SAFETY: the devices belong to the instance.
        let able: Vec<_> =
            devices.iter().filter_map(|&device| unsafe { candidate(handle, device, |_| true) }).collect();
        match () {
            () if devices.is_empty() => Err(no_device("no driver found one")),
            () if able.is_empty() => Err(no_device("none of those found can compute with Vulkan 1.2")),
            () => Ok(able),
        }
    })
}

impl Gpu {
    pub(super) fn open(candidate: &Candidate) -> Result<Self> {
        let &Candidate { physical, queue_family, .. } = candidate;
        with_instance(|Instance { handle: instance, .. }| {
            // SAFETY: the device belongs to the instance, and both have Vulkan 1.2.
            let (features, can_import) =
                unsafe { (Features::query(instance, physical), Importer::suits(instance, physical)) };
            let extensions = Vec::from_iter(can_import.then_some(import::EXTENSION.as_ptr()));
            let queues =
                [vk::DeviceQueueCreateInfo::default().queue_family_index(queue_family).queue_priorities(&[1.0])];
            let (core, mut core_1_1, mut core_1_2) = (features.v1_0, features.v1_1, features.v1_2);
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_features(&core)
                .enabled_extension_names(&extensions)
                .push_next(&mut core_1_1)
                .push_next(&mut core_1_2);
            // SAFETY: the device has the queue, the features and the extension that `info` asks for.
            unsafe {
                let device = instance.create_device(physical, &info, None).map_err(failed_to("open the device"))?;
                let queue = device.get_device_queue(queue_family, 0);
                let mut gpu = Self::new(instance, candidate, device, queue, features, false);
                gpu.importer = can_import.then(|| Importer::new(instance, &gpu.device));
                Ok(gpu)
            }
        })
    }

    /// # Safety
    /// As for `Context::adopt_vulkan`.
    pub(super) unsafe fn adopt(
        instance: vk::Instance,
        physical: vk::PhysicalDevice,
        device: vk::Device,
        info: &vk::DeviceCreateInfo<'_>,
        queue_family: u32,
        queue: vk::Queue,
    ) -> Result<Self> {
        // SAFETY: by the caller.
        with_instance(|Instance { entry, .. }| unsafe {
            let instance = ash::Instance::load(entry.static_fn(), instance);
            let Some(candidate) = candidate(&instance, physical, |family| family == queue_family) else {
                bail!(
                    Argument,
                    "queue family {queue_family} of the device to adopt cannot compute with Vulkan 1.2; pass another"
                );
            };
            let features = Features::query(&instance, physical).enabled_by(info);
            let device = ash::Device::load(instance.fp_v1_0(), device);
            Ok(Self::new(&instance, &candidate, device, queue, features, true))
        })
    }

    /// # Safety
    /// The candidate belongs to the instance, and the rest to the candidate.
    unsafe fn new(
        instance: &ash::Instance,
        candidate: &Candidate,
        device: ash::Device,
        queue: vk::Queue,
        features: Features,
        is_adopted: bool,
    ) -> Self {
        let mut properties_1_1 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut properties_1_1);
        // SAFETY: by the caller, and a candidate has Vulkan 1.2.
        let memory = unsafe {
            instance.get_physical_device_properties2(candidate.physical, &mut all);
            instance.get_physical_device_memory_properties(candidate.physical)
        };
        Self {
            device,
            queue,
            queue_family: candidate.queue_family,
            name: candidate.name.clone(),
            identity: identity(&all.properties),
            limits: all.properties.limits,
            is_software: all.properties.device_type == vk::PhysicalDeviceType::CPU,
            memory,
            max_allocation_bytes: properties_1_1.max_memory_allocation_size,
            allocations: AtomicU32::new(0),
            features,
            importer: None,
            is_adopted,
        }
    }
}

/// Vulkan promises that a pipeline cache suits every device that agrees in these.
fn identity(properties: &vk::PhysicalDeviceProperties) -> String {
    let vk::PhysicalDeviceProperties { vendor_id, device_id, driver_version, pipeline_cache_uuid, .. } = properties;
    format!("Vulkan {vendor_id:x} {device_id:x} {driver_version:x} {pipeline_cache_uuid:x?}")
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if !self.is_adopted {
            let _one_at_a_time = lock(&INSTANCE);
            // SAFETY: every object made from the device held an `Arc` of it, so all are gone.
            unsafe { self.device.destroy_device(None) }
        }
    }
}
