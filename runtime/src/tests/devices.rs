//! Listing and choosing devices, and wrapping memory, on every API.

use std::ffi::{CStr, CString};
use std::{env, ptr};

use super::{add, assert_fails, rerun};
use crate::abi::*;
use crate::bundle::Kernel;
use crate::error::Result;
use crate::gpu::devices;
use crate::{Buffer, Context, ContextOptions, ErrorKind};

fn open(context: &Context) -> Result<String> {
    Buffer::<u8, 1>::new([1])?.copy_to_device(context)?;
    Ok(context.device_name().unwrap())
}

#[test]
fn each_listed_device_can_be_chosen_while_the_others_are_open() -> Result<()> {
    let mut contexts = Vec::new();
    for device in devices() {
        contexts.push(Context::with_options(ContextOptions::default().with_device(&device)));
        assert_eq!(open(contexts.last().unwrap())?, device.name);
    }
    Ok(())
}

#[test]
fn a_c_program_lists_and_chooses() -> Result<()> {
    let (context, devices) = (Context::new(), devices());
    let mut info = tin_device_info { version: TIN_ABI_VERSION, api: 0, index: 0, is_software: 0, name: [1; _] };
    let raw = context.as_raw();
    unsafe {
        for (position, device) in (0..).zip(&devices) {
            context.check(tin_describe_device(raw, position, &mut info))?;
            assert_eq!(CStr::from_ptr(info.name.as_ptr()).to_str(), Ok(&*device.name));
            assert_eq!(
                [info.api, info.index, info.is_software],
                [device.api as u32, device.index as u32, device.is_software.into()]
            );
            context.check(tin_choose_device(raw, CString::new(device.to_string()).unwrap().as_ptr()))?;
            assert_eq!(context.device_name().unwrap(), device.name);
        }
        assert_eq!(tin_describe_device(raw, devices.len() as u32, &mut info), TIN_ERROR_NO_DEVICE);
        assert_eq!(tin_describe_device(raw, 0, &mut tin_device_info { version: 0, ..info }), TIN_ERROR_VERSION);
        assert_eq!(tin_choose_device(raw, c"no such thing".as_ptr()), TIN_ERROR_NO_DEVICE);
        let null = ptr::null_mut();
        assert_eq!(tin_adopt_vulkan(raw, null, null, null, null, 0, null), TIN_ERROR_ARGUMENT);
    }
    Ok(())
}

#[test]
fn the_environment_chooses_unless_an_option_does() {
    if !env::var("TINTYPE_DEVICE").is_ok_and(|choice| choice == "abacus") {
        rerun("the_environment_chooses", &[("TINTYPE_DEVICE", "abacus")]);
    } else if let Some(device) = devices().first() {
        assert_fails(open(&Context::new()), ErrorKind::NoDevice, "matches the choice `TINTYPE_DEVICE=abacus`");
        open(&Context::with_options(ContextOptions::default().with_device(device))).unwrap();
    }
}

/// `memory` holds 1 to 4, and four zeros, on the device that `adopter` adopted. `read` gets the second as the user would.
pub(super) fn exercise_wrapping(
    (adopter, kernel): (&Context, &Kernel),
    (other, other_kernel): (&Context, &Kernel),
    memory: [u64; 2],
    read: impl Fn() -> [i32; 4],
) -> Result<()> {
    let wrap = |context, memory| unsafe { Buffer::<i32, 2>::from_device(context, memory, [2, 2]) };
    assert_fails(wrap(other, memory[0]), ErrorKind::Argument, "adopt your device first");
    assert_fails(wrap(adopter, 0), ErrorKind::Argument, "is null");

    let input = wrap(adopter, memory[0])?;
    assert_eq!(wrap(adopter, memory[0])?.into_vec()?, [1, 2, 3, 4]);
    add(adopter, kernel, &input, &mut wrap(adopter, memory[1])?, 10)?;
    assert_eq!(read(), [11, 12, 13, 14]);
    add(adopter, kernel, &input, &mut wrap(adopter, memory[1])?.crop_mut([1, 0], [1, 2])?, 20)?;
    assert_eq!(read(), [11, 21, 13, 23]);

    // What is written elsewhere comes home.
    wrap(adopter, memory[1])?.write()?[[0, 0]] = 7;
    assert_eq!(read(), [7, 21, 13, 23]);
    add(other, other_kernel, &input, &mut wrap(adopter, memory[1])?, 30)?;
    assert_eq!(read(), [31, 32, 33, 34]);

    let (raw, mut buffer) = (adopter.as_raw(), input.descriptor());
    unsafe {
        adopter.check(tin_buffer_wrap(raw, memory[1], TIN_I32, 1, &4, &mut buffer))?;
        adopter.check(tin_copy_to_host(raw, &buffer))?;
        adopter.check(tin_claim_on_host(raw, &buffer))?;
        buffer.host.cast::<i32>().write(5);
        tin_buffer_release(raw, &mut buffer);
    }
    assert_eq!(read(), [5, 32, 33, 34]);
    Ok(())
}
