//! A program that has a Vulkan device of its own.

use std::cell::RefCell;
use std::ffi::c_void;

use ash::vk::{self, Handle};

use crate::Context;
use crate::error::Result;

pub(super) struct UserDevice {
    instance: ash::Instance,
    physical: vk::PhysicalDevice,
    device: ash::Device,
    buffers: RefCell<Vec<(vk::Buffer, vk::DeviceMemory)>>,
    _entry: ash::Entry,
}

fn with_create_info<T>(body: impl FnOnce(&vk::DeviceCreateInfo<'_>) -> T) -> T {
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let mut features = vk::PhysicalDeviceFeatures2::default();
    body(&vk::DeviceCreateInfo::default().queue_create_infos(&queues).push_next(&mut features))
}

impl UserDevice {
    pub(super) fn new() -> Self {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        unsafe {
            let entry = ash::Entry::load().unwrap();
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None).unwrap();
            let physical = instance.enumerate_physical_devices().unwrap()[0];
            let device = with_create_info(|info| instance.create_device(physical, info, None)).unwrap();
            Self { instance, physical, device, buffers: RefCell::default(), _entry: entry }
        }
    }

    pub(super) fn lend(&self, context: &Context) -> Result<()> {
        let queue = unsafe { self.device.get_device_queue(0, 0) };
        let handles =
            [self.instance.handle().as_raw(), self.physical.as_raw(), self.device.handle().as_raw(), queue.as_raw()];
        let [instance, physical, device, queue] = handles.map(|handle| handle as *mut c_void);
        with_create_info(|info| unsafe {
            context.adopt_vulkan(instance, physical, device, std::ptr::from_ref(info).cast(), 0, queue)
        })
    }

    /// A buffer's handle, and where it is mapped.
    pub(super) fn buffer(&self, elements: &[i32; 4]) -> (u64, *mut [i32; 4]) {
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER
            | vk::BufferUsageFlags::TRANSFER_SRC
            | vk::BufferUsageFlags::TRANSFER_DST;
        let device = &self.device;
        unsafe {
            let buffer = device.create_buffer(&vk::BufferCreateInfo::default().size(16).usage(usage), None).unwrap();
            let needs = device.get_buffer_memory_requirements(buffer);
            let types = self.instance.get_physical_device_memory_properties(self.physical).memory_types;
            let is_coherent =
                |index: &u32| types[*index as usize].property_flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT);
            let index = (0..32).filter(|index| needs.memory_type_bits >> index & 1 == 1).find(is_coherent).unwrap();
            let info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            let memory = device.allocate_memory(&info, None).unwrap();
            device.bind_buffer_memory(buffer, memory, 0).unwrap();
            let mapped: *mut [i32; 4] = device.map_memory(memory, 0, vk::WHOLE_SIZE, <_>::default()).unwrap().cast();
            mapped.write(*elements);
            self.buffers.borrow_mut().push((buffer, memory));
            (buffer.as_raw(), mapped)
        }
    }

    pub(super) fn read(&self, mapped: *mut [i32; 4]) -> [i32; 4] {
        unsafe {
            self.device.device_wait_idle().unwrap();
            mapped.read()
        }
    }
}

impl Drop for UserDevice {
    fn drop(&mut self) {
        unsafe {
            for &(buffer, memory) in self.buffers.get_mut().iter() {
                self.device.destroy_buffer(buffer, None);
                self.device.free_memory(memory, None);
            }
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}
