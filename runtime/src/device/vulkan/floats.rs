//! Has a kernel ask for IEEE 754's rounding and subnormal numbers, wherever the device offers them.
//!
//! Vulkan promises neither unless the kernel asks, and a kernel that asks for what the device lacks is invalid. So the
//! compiler asks only for the rounding, and keeps subnormal numbers with functions that a device may not need.

use ash::vk::{self, ShaderFloatControlsIndependence as Independence};

use crate::device::spirv::{self, OP_CAPABILITY, OP_EXECUTION_MODE, instructions, push};

const OP_EXTENSION: u32 = 10;
const OP_ENTRY_POINT: u32 = 15;
const OP_TYPE_FLOAT: u32 = 22;
const OP_F_ADD: u32 = 129;
const OP_F_SUB: u32 = 131;
const OP_F_MUL: u32 = 133;
/// With its NUL, in whole words.
const EXTENSION: &[u8; 24] = b"SPV_KHR_float_controls\0\0";

pub(super) const WIDTHS: [u32; 3] = [16, 32, 64];

/// An execution mode of `SPV_KHR_float_controls`, and what a device says of it.
pub(super) struct Control {
    pub(super) name: &'static str,
    pub(super) mode: u32,
    capability: u32,
    /// For each of the `WIDTHS`.
    pub(super) offered: [vk::Bool32; 3],
    independence: Independence,
}

pub(super) fn controls(device: &vk::PhysicalDeviceFloatControlsProperties<'_>) -> [Control; 3] {
    [
        Control {
            name: "DenormPreserve",
            mode: 4459,
            capability: 4464,
            offered: [
                device.shader_denorm_preserve_float16,
                device.shader_denorm_preserve_float32,
                device.shader_denorm_preserve_float64,
            ],
            independence: device.denorm_behavior_independence,
        },
        Control {
            name: "SignedZeroInfNanPreserve",
            mode: 4461,
            capability: 4466,
            offered: [
                device.shader_signed_zero_inf_nan_preserve_float16,
                device.shader_signed_zero_inf_nan_preserve_float32,
                device.shader_signed_zero_inf_nan_preserve_float64,
            ],
            independence: Independence::ALL,
        },
        Control {
            name: "RoundingModeRTE",
            mode: 4462,
            capability: 4467,
            offered: [
                device.shader_rounding_mode_rte_float16,
                device.shader_rounding_mode_rte_float32,
                device.shader_rounding_mode_rte_float64,
            ],
            independence: device.rounding_mode_independence,
        },
    ]
}

impl Control {
    /// The widths to ask for. Those that the device cannot set apart go together, or not at all.
    fn widths(&self, used: &[u32]) -> Vec<u32> {
        let groups: &[&[usize]] = match self.independence {
            Independence::ALL => &[&[0], &[1], &[2]],
            Independence::TYPE_32_ONLY => &[&[1], &[0, 2]],
            _ => &[&[0, 1, 2]],
        };
        let is_wanted = |group: &&&[usize]| {
            group.iter().any(|&at| used.contains(&WIDTHS[at])) && group.iter().all(|&at| self.offered[at] != vk::FALSE)
        };
        groups.iter().filter(is_wanted).flat_map(|group| group.iter().map(|&at| WIDTHS[at])).collect()
    }
}

/// The words after a module's header, as they suit a device.
pub(super) fn for_device(
    module: &[u32],
    device: &vk::PhysicalDeviceFloatControlsProperties<'_>,
    driver: vk::DriverId,
) -> Vec<u32> {
    if spirv::has_note(module, spirv::FAST_MATH) {
        return module.to_vec();
    }
    let (controls, used) = (controls(device), float_widths(module));
    let keeping = controls[0].widths(&used);
    // Two drivers do not offer the mode, but keep subnormal numbers unasked: NVIDIA's only where it rounds to nearest.
    let is_safe = |opcode| match driver {
        _ if used.iter().all(|width| keeping.contains(width)) => true,
        vk::DriverId::MESA_LLVMPIPE => true,
        vk::DriverId::NVIDIA_PROPRIETARY => matches!(opcode, OP_F_ADD | OP_F_SUB | OP_F_MUL),
        _ => false,
    };
    with_controls(&spirv::without_subnormal_functions(module, is_safe), &controls)
}

fn float_widths(module: &[u32]) -> Vec<u32> {
    instructions(module).filter(|each| each.0 == OP_TYPE_FLOAT).filter_map(|each| each.1.get(1).copied()).collect()
}

/// With each of the controls that it does not have already.
fn with_controls(module: &[u32], controls: &[Control]) -> Vec<u32> {
    let operands = |opcode| instructions(module).filter(move |each| each.0 == opcode).map(|each| each.1);
    let (used, modes) = (float_widths(module), Vec::from_iter(operands(OP_EXECUTION_MODE)));
    let missing = |control: &Control| {
        let is_new = |&width: &u32| !modes.iter().any(|mode| mode.ends_with(&[control.mode, width]));
        Vec::from_iter(control.widths(&used).into_iter().filter(is_new))
    };
    let added: Vec<_> =
        (controls.iter()).map(|control| (control, missing(control))).filter(|(_, widths)| !widths.is_empty()).collect();
    let extension: Vec<u32> = EXTENSION.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let mut lacks_extension = !added.is_empty() && !operands(OP_EXTENSION).any(|declared| declared == extension);

    // SPIR-V fixes the order: capabilities, extensions, the entry point, and then its modes.
    let mut words = Vec::with_capacity(module.len());
    let mut write = |opcode: u32, operands: &[u32]| push(&mut words, opcode, operands);
    let capabilities = added.iter().map(|(control, _)| [control.capability]);
    for capability in capabilities.filter(|capability| !operands(OP_CAPABILITY).any(|declared| declared == capability))
    {
        write(OP_CAPABILITY, &capability);
    }
    for (opcode, operands) in instructions(module) {
        if opcode != OP_CAPABILITY && std::mem::take(&mut lacks_extension) {
            write(OP_EXTENSION, &extension);
        }
        write(opcode, operands);
        if let (OP_ENTRY_POINT, &[_, entry, ..]) = (opcode, operands) {
            for (control, widths) in &added {
                widths.iter().for_each(|&width| write(OP_EXECUTION_MODE, &[entry, control.mode, width]));
            }
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The modes, with their widths, that a kernel of `f32` gets.
    fn modes(device: vk::PhysicalDeviceFloatControlsProperties<'_>) -> Vec<[u32; 2]> {
        let module = [2 << 16 | OP_CAPABILITY, 1, 4 << 16 | OP_ENTRY_POINT, 5, 7, 0, 3 << 16 | OP_TYPE_FLOAT, 8, 32];
        let module = with_controls(&module, &controls(&device));
        assert_eq!(with_controls(&module, &controls(&device)), module);
        let opcodes: Vec<_> = instructions(&module).map(|each| each.0).collect();
        let order = [OP_CAPABILITY, OP_EXTENSION, OP_ENTRY_POINT, OP_EXECUTION_MODE, OP_TYPE_FLOAT];
        assert!(opcodes.is_sorted_by_key(|opcode| order.iter().position(|known| known == opcode)));
        assert_eq!(opcodes.contains(&OP_EXTENSION), opcodes.contains(&OP_EXECUTION_MODE));
        let mode = |each: (u32, &[u32])| {
            if let (OP_EXECUTION_MODE, &[7, mode, width]) = each { Some([mode, width]) } else { None }
        };
        instructions(&module).filter_map(mode).collect()
    }

    #[test]
    fn a_kernel_asks_for_just_what_the_device_offers() {
        let plain = vk::PhysicalDeviceFloatControlsProperties::default();
        let rounds = plain.shader_rounding_mode_rte_float32(true).shader_rounding_mode_rte_float64(true);
        assert!(modes(plain).is_empty());
        assert_eq!(modes(rounds.rounding_mode_independence(Independence::ALL)), [[4462, 32]]);
        assert_eq!(modes(rounds.shader_denorm_preserve_float32(true)), [[4459, 32], [4462, 32]]);

        let as_one = rounds.rounding_mode_independence(Independence::NONE);
        assert!(modes(as_one).is_empty());
        assert_eq!(modes(as_one.shader_rounding_mode_rte_float16(true)), WIDTHS.map(|width| [4462, width]));
    }
}
