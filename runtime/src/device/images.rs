//! Which of a bundle's images a device loads: a vendor binary that fits, or else the portable form.

use std::sync::Arc;

use super::driver::Binary;
use super::{Choice, Device, Program, binaries, constants};
use crate::bundle::{Api, Bundle, Form, Image, Kernel, Kind};
use crate::cache::{Counter, DiskCache};
use crate::error::{Error, ErrorKind, Result, bail};

/// What became of the images that a context tried.
#[derive(Default)]
pub(crate) struct Loads {
    pub(crate) binaries: Counter,
    pub(crate) refusals: Counter,
    pub(crate) portable: Counter,
}

pub(super) fn load(
    device: &Arc<Device>,
    bundle: &Bundle,
    values: &[u64],
    disk: &DiskCache,
    loads: &Loads,
) -> Result<Program> {
    let program = load_best_image(device, bundle, values, disk, loads)?;
    Ok(if bundle.has_wide_indices { program.with_wide_indices() } else { program })
}

fn load_best_image(
    device: &Arc<Device>,
    bundle: &Bundle,
    values: &[u64],
    disk: &DiskCache,
    loads: &Loads,
) -> Result<Program> {
    let (forms, mut refusal) = (forms_for(device, &bundle.apis())?, None);
    for image in forms.iter().filter_map(|form| bundle.image(form)) {
        let api = image.form.api;
        if image.form.kind == Kind::Portable {
            let kernels = image.kernels.iter().map(|kernel| constants::fold(api, kernel, values)).collect();
            return binaries::load(device, api, kernels, disk).inspect(|_| loads.portable.add_one());
        }
        // OpenCL's driver reads from the source which extensions and options the binary needs.
        let kernels = &bundle.image(&Form::portable(api)).unwrap_or(image).kernels;
        match Program::load(device, kernels, image.kernels.iter().map(|kernel| Binary::Reuse(&kernel.code))) {
            Ok(program) => {
                loads.binaries.add_one();
                return Ok(program);
            }
            Err(error) => {
                loads.refusals.add_one();
                refusal = Some(error);
            }
        }
    }
    let advice = "no image of the pipeline's kernels fits the device; compile the pipeline for it";
    Err(with_contents(&refusal.unwrap_or_else(|| Error::new(ErrorKind::NoDevice, advice)), bundle, Some(device)))
}

/// What a device can load through one of `apis`, the best first.
fn forms_for(device: &Device, apis: &[Api]) -> Result<Vec<Form>> {
    device.driver.ask(|driver| {
        let portable = apis.iter().copied().filter(|&api| driver.accepts(api)).map(Form::portable);
        driver.binary_forms().into_iter().chain(portable).collect()
    })
}

/// Adds what the bundle holds, and what the device needs.
pub(super) fn with_contents(error: &Error, bundle: &Bundle, device: Option<&Device>) -> Error {
    let held: Vec<_> = bundle.images.iter().map(|image| image.form.to_string()).collect();
    let mut message = format!("{error}\nThe pipeline's bundle holds {}.", held.join(" and "));
    if let Some(device) = device
        && let Ok(forms) = forms_for(device, &Api::ALL)
    {
        let needed: Vec<_> = forms.iter().map(Form::to_string).collect();
        message += &format!(" The device, {}, needs {}.", device.name, needed.join(" or "));
    }
    Error::new(error.kind(), message)
}

/// For the compiler: has the driver of one of this machine's devices build a portable image.
pub fn build_binary(portable: &Image, choice: &str) -> Result<Image> {
    let device = Device::new(Choice::new(Some(choice)).open(&[portable.form.api])?, &<_>::default());
    let mut built = vec![Vec::new(); portable.kernels.len()];
    Program::load(&device, &portable.kernels, built.iter_mut().map(Binary::Keep))?;
    let form = device.driver.ask(|driver| driver.binary_forms())?.into_iter().next();
    let Some(form) = form.filter(|_| !built.iter().any(Vec::is_empty)) else {
        bail!(Device, "the driver of {} gives no binaries; ship only the portable form", device.name);
    };
    let kernels = portable.kernels.iter().zip(built).map(|(kernel, code)| Kernel { code, ..kernel.clone() });
    Ok(Image { form, kernels: kernels.collect() })
}
