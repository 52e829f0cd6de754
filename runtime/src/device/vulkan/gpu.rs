//! Finding and opening a Vulkan device.

use std::fmt::Display;
use std::sync::Mutex;

use ash::vk;

use super::failed_to;
use super::features::Features;
use crate::error::{Error, ErrorKind, Result};
use crate::lock;

/// The first version whose core has 8-bit storage, 16-bit floats and float controls.
const API_VERSION: u32 = vk::API_VERSION_1_2;

/// An open device with one compute queue. Every object made from it holds an `Arc` of it.
pub(super) struct Gpu {
    pub(super) device: ash::Device,
    pub(super) queue: vk::Queue,
    pub(super) queue_family: u32,
    pub(super) name: String,
    pub(super) limits: vk::PhysicalDeviceLimits,
    pub(super) memory: vk::PhysicalDeviceMemoryProperties,
    pub(super) max_allocation_bytes: u64,
    pub(super) features: Features,
}

/// The runtime's one global, which stands for the drivers' own. NVIDIA's can crash when threads start and stop it,
/// so it is started once and never stopped, and devices are opened and closed under this lock.
static INSTANCE: Mutex<Option<Instance>> = Mutex::new(None);

struct Instance {
    handle: ash::Instance,
    /// Keeps the loader in memory.
    _entry: ash::Entry,
}

fn no_device(cause: impl Display) -> Error {
    let message = format!(
        "no Vulkan device is available: {cause}; install your GPU's Vulkan driver (on Debian, \
         mesa-vulkan-drivers also has one that needs no GPU), or use a CPU target"
    );
    Error::new(ErrorKind::NoDevice, message)
}

impl Instance {
    fn new() -> Result<Self> {
        // SAFETY: this loads the system's Vulkan loader, which we have to trust.
        let entry = unsafe { ash::Entry::load() }
            .map_err(|error| no_device(format_args!("the loader is missing ({error})")))?;
        let application = vk::ApplicationInfo::default().engine_name(c"tintype").api_version(API_VERSION);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: `info` is complete, and the entry outlives the instance.
        let handle = unsafe { entry.create_instance(&info, None) }
            .map_err(|result| no_device(format_args!("no driver started ({result:?})")))?;
        Ok(Self { handle, _entry: entry })
    }

    /// The most promising device, and a family of its queues that can compute.
    fn choose_device(&self) -> Result<(vk::PhysicalDevice, u32)> {
        // SAFETY: the instance is live.
        let devices = unsafe { self.handle.enumerate_physical_devices() }
            .map_err(|result| no_device(format_args!("no driver found one ({result:?})")))?;
        let rate = |&device: &vk::PhysicalDevice| {
            // SAFETY: the device belongs to the instance.
            let (properties, families) = unsafe {
                (
                    self.handle.get_physical_device_properties(device),
                    self.handle.get_physical_device_queue_family_properties(device),
                )
            };
            let family = families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
            let rank = match properties.device_type {
                vk::PhysicalDeviceType::DISCRETE_GPU => 0,
                vk::PhysicalDeviceType::INTEGRATED_GPU => 1,
                vk::PhysicalDeviceType::CPU => 3,
                _ => 2,
            };
            (properties.api_version >= API_VERSION).then_some((rank, device, family as u32))
        };
        match devices.iter().filter_map(rate).min_by_key(|&(rank, ..)| rank) {
            Some((_, device, family)) => Ok((device, family)),
            None if devices.is_empty() => Err(no_device("no driver found one")),
            None => Err(no_device("none of those found can compute with Vulkan 1.2")),
        }
    }
}

impl Gpu {
    pub(super) fn open() -> Result<Self> {
        let mut started = lock(&INSTANCE);
        let instance = match &mut *started {
            Some(instance) => instance,
            none => none.insert(Instance::new()?),
        };
        let (physical, queue_family) = instance.choose_device()?;

        let mut properties_1_1 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut properties_1_1);
        // SAFETY: the device belongs to the instance, and both have Vulkan 1.2.
        let (features, memory) = unsafe {
            instance.handle.get_physical_device_properties2(physical, &mut all);
            (
                Features::query(&instance.handle, physical),
                instance.handle.get_physical_device_memory_properties(physical),
            )
        };
        let properties = all.properties;
        let name = properties.device_name_as_c_str().unwrap_or(c"an unnamed device");

        let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(queue_family).queue_priorities(&[1.0])];
        let (core, mut core_1_1, mut core_1_2) = (features.v1_0, features.v1_1, features.v1_2);
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_features(&core)
            .push_next(&mut core_1_1)
            .push_next(&mut core_1_2);
        // SAFETY: the device has the queue family and the features that `info` asks for.
        let device =
            unsafe { instance.handle.create_device(physical, &info, None) }.map_err(failed_to("open the device"))?;
        Ok(Self {
            // SAFETY: the device was created with this queue.
            queue: unsafe { device.get_device_queue(queue_family, 0) },
            device,
            queue_family,
            name: name.to_string_lossy().into_owned(),
            limits: properties.limits,
            memory,
            max_allocation_bytes: properties_1_1.max_memory_allocation_size,
            features,
        })
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _one_at_a_time = lock(&INSTANCE);
        // SAFETY: every object made from the device held an `Arc` of it, so all are gone.
        unsafe { self.device.destroy_device(None) }
    }
}
