//! The optional features that kernels use: which the device has, and which a module needs.
//!
//! A driver need not refuse a module that it cannot run, so the check has to be made here.

use ash::vk;

use super::floats::{WIDTHS, controls};
use crate::device::spirv::{OP_CAPABILITY, OP_EXECUTION_MODE, instructions, wide_atomics};

/// The features to enable, which are all the useful ones that the device has.
#[derive(Default)]
pub(super) struct Features {
    pub(super) v1_0: vk::PhysicalDeviceFeatures,
    pub(super) v1_1: vk::PhysicalDeviceVulkan11Features<'static>,
    pub(super) v1_2: vk::PhysicalDeviceVulkan12Features<'static>,
    /// Float controls are properties, and need no enabling.
    pub(super) floats: vk::PhysicalDeviceFloatControlsProperties<'static>,
    pub(super) driver: vk::DriverId,
    shuffles: bool,
}

impl Features {
    /// # Safety
    /// The device belongs to the instance, and both have Vulkan 1.2.
    pub(super) unsafe fn query(instance: &ash::Instance, device: vk::PhysicalDevice) -> Self {
        let mut v1_1 = vk::PhysicalDeviceVulkan11Features::default();
        let mut v1_2 = vk::PhysicalDeviceVulkan12Features::default();
        let mut floats = vk::PhysicalDeviceFloatControlsProperties::default();
        let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut v1_1).push_next(&mut v1_2);
        let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut properties = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut floats)
            .push_next(&mut subgroups)
            .push_next(&mut driver);
        // SAFETY: by the caller.
        unsafe {
            instance.get_physical_device_features2(device, &mut features);
            instance.get_physical_device_properties2(device, &mut properties);
        }
        let v1_0 = features.features;
        Self {
            v1_0: vk::PhysicalDeviceFeatures {
                shader_int16: v1_0.shader_int16,
                shader_int64: v1_0.shader_int64,
                shader_float64: v1_0.shader_float64,
                ..Default::default()
            },
            v1_1: vk::PhysicalDeviceVulkan11Features {
                storage_buffer16_bit_access: v1_1.storage_buffer16_bit_access,
                uniform_and_storage_buffer16_bit_access: v1_1.uniform_and_storage_buffer16_bit_access,
                ..Default::default()
            },
            v1_2: vk::PhysicalDeviceVulkan12Features {
                shader_int8: v1_2.shader_int8,
                shader_buffer_int64_atomics: v1_2.shader_buffer_int64_atomics,
                shader_shared_int64_atomics: v1_2.shader_shared_int64_atomics,
                shader_float16: v1_2.shader_float16,
                storage_buffer8_bit_access: v1_2.storage_buffer8_bit_access,
                uniform_and_storage_buffer8_bit_access: v1_2.uniform_and_storage_buffer8_bit_access,
                ..Default::default()
            },
            floats,
            driver: driver.driver_id,
            shuffles: subgroups.supported_operations.contains(vk::SubgroupFeatureFlags::SHUFFLE),
        }
    }

    /// The features of a device that was created with `info`.
    ///
    /// # Safety
    /// `info` is valid, with all that it points to.
    pub(super) unsafe fn enabled_by(self, info: &vk::DeviceCreateInfo<'_>) -> Self {
        // SAFETY: by the caller.
        unsafe {
            let all = chained::<vk::PhysicalDeviceFeatures2>(info).map(|all| all.features);
            let v1_0 = info.p_enabled_features.as_ref().copied().or(all).unwrap_or_default();
            let mut v1_1: vk::PhysicalDeviceVulkan11Features = chained(info).unwrap_or_default();
            let mut v1_2: vk::PhysicalDeviceVulkan12Features = chained(info).unwrap_or_default();
            (v1_1.p_next, v1_2.p_next) = Default::default();
            // The same features have older structures of their own.
            if let Some(old) = chained::<vk::PhysicalDevice16BitStorageFeatures>(info) {
                v1_1.storage_buffer16_bit_access = old.storage_buffer16_bit_access;
                v1_1.uniform_and_storage_buffer16_bit_access = old.uniform_and_storage_buffer16_bit_access;
            }
            if let Some(old) = chained::<vk::PhysicalDevice8BitStorageFeatures>(info) {
                v1_2.storage_buffer8_bit_access = old.storage_buffer8_bit_access;
                v1_2.uniform_and_storage_buffer8_bit_access = old.uniform_and_storage_buffer8_bit_access;
            }
            if let Some(old) = chained::<vk::PhysicalDeviceShaderFloat16Int8Features>(info) {
                (v1_2.shader_float16, v1_2.shader_int8) = (old.shader_float16, old.shader_int8);
            }
            if let Some(old) = chained::<vk::PhysicalDeviceShaderAtomicInt64Features>(info) {
                v1_2.shader_buffer_int64_atomics = old.shader_buffer_int64_atomics;
                v1_2.shader_shared_int64_atomics = old.shader_shared_int64_atomics;
            }
            Self { v1_0, v1_1, v1_2, ..self }
        }
    }

    /// Vulkan's name for the first feature that the instructions need and the device lacks.
    pub(super) fn first_missing(&self, module: &[u32]) -> Option<String> {
        let needed = instructions(module).filter_map(|instruction| match instruction {
            (OP_CAPABILITY, &[capability]) => self.capability(capability),
            (OP_EXECUTION_MODE, &[_, mode, width]) => self.float_control(mode, width),
            _ => None,
        });
        let atomics = wide_atomics(module).into_iter().map(|is_shared| match is_shared {
            true => ("shaderSharedInt64Atomics".into(), self.v1_2.shader_shared_int64_atomics),
            false => ("shaderBufferInt64Atomics".into(), self.v1_2.shader_buffer_int64_atomics),
        });
        needed.chain(atomics).filter(|feature| feature.1 == vk::FALSE).map(|feature| feature.0).next()
    }

    fn capability(&self, capability: u32) -> Option<(String, vk::Bool32)> {
        let Self { v1_0, v1_1, v1_2, .. } = self;
        let (name, present) = match capability {
            9 => ("shaderFloat16", v1_2.shader_float16),
            10 => ("shaderFloat64", v1_0.shader_float64),
            11 => ("shaderInt64", v1_0.shader_int64),
            22 => ("shaderInt16", v1_0.shader_int16),
            39 => ("shaderInt8", v1_2.shader_int8),
            65 => ("VK_SUBGROUP_FEATURE_SHUFFLE_BIT", self.shuffles.into()),
            4433 => ("storageBuffer16BitAccess", v1_1.storage_buffer16_bit_access),
            4434 => ("uniformAndStorageBuffer16BitAccess", v1_1.uniform_and_storage_buffer16_bit_access),
            4448 => ("storageBuffer8BitAccess", v1_2.storage_buffer8_bit_access),
            4449 => ("uniformAndStorageBuffer8BitAccess", v1_2.uniform_and_storage_buffer8_bit_access),
            _ => return None,
        };
        Some((name.into(), present))
    }

    fn float_control(&self, mode: u32, width: u32) -> Option<(String, vk::Bool32)> {
        let control = controls(&self.floats).into_iter().find(|control| control.mode == mode)?;
        let present = control.offered[WIDTHS.iter().position(|&known| known == width)?];
        Some((format!("shader{}Float{width}", control.name), present))
    }
}

/// The structure of type `T` in the chain that follows `info`.
///
/// # Safety
/// The chain is valid.
unsafe fn chained<T: vk::TaggedStructure + Copy>(info: &vk::DeviceCreateInfo<'_>) -> Option<T> {
    let mut next = info.p_next.cast::<vk::BaseInStructure>();
    // SAFETY: each link starts with its type and the next link.
    unsafe {
        while next.as_ref()?.s_type != T::STRUCTURE_TYPE {
            next = (*next).p_next;
        }
        Some(next.cast::<T>().read())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_atomics_need_the_feature_of_their_memory() {
        let module = |class: u32| {
            let (mut words, [long, pointer, place]) = (Vec::new(), [1, 2, 3]);
            crate::device::spirv::push(&mut words, 21, &[long, 64, 0]);
            crate::device::spirv::push(&mut words, 32, &[pointer, class, long]);
            crate::device::spirv::push(&mut words, 65, &[pointer, place, 9, 9]);
            crate::device::spirv::push(&mut words, 234, &[long, 4, place, 9, 9, 9]);
            words
        };
        let (mut features, [shared, buffer]) = (Features::default(), [4, 12].map(module));
        assert_eq!(features.first_missing(&buffer).unwrap(), "shaderBufferInt64Atomics");
        features.v1_2.shader_buffer_int64_atomics = vk::TRUE;
        assert_eq!(features.first_missing(&buffer), None);
        assert_eq!(features.first_missing(&shared).unwrap(), "shaderSharedInt64Atomics");
    }

    #[test]
    fn the_missing_feature_is_named() {
        let (capability, mode) = (2 << 16 | OP_CAPABILITY, 4 << 16 | OP_EXECUTION_MODE);
        let module = [capability, 1, capability, 39, mode, 7, 4461, 32];
        let mut features = Features::default();
        assert_eq!(features.first_missing(&module).unwrap(), "shaderInt8");
        features.v1_2.shader_int8 = vk::TRUE;
        let missing = features.first_missing(&module).unwrap();
        assert_eq!(missing, "shaderSignedZeroInfNanPreserveFloat32");
        features.floats.shader_signed_zero_inf_nan_preserve_float32 = vk::TRUE;
        assert_eq!(features.first_missing(&module), None);
    }
}
