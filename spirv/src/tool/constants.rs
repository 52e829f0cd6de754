//! `--spec ID=VALUE`, whose value is read as the constant's type.

use std::str::FromStr;

use half::f16;
use tintype_spirv::{Constant, ConstantKind, Module};

#[derive(Clone)]
pub struct Setting {
    id: u32,
    value: String,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Setting, Self::Err> {
        let setting =
            text.split_once('=').and_then(|(id, value)| Some(Setting { id: id.parse().ok()?, value: value.into() }));
        setting.ok_or("expected a constant's id and its value, as in 7=64")
    }
}

impl Setting {
    pub fn apply(&self, module: &mut Module) -> Result<(), String> {
        let Setting { id, value } = self;
        let Some(&Constant { size, kind, .. }) = module.constants().iter().find(|constant| constant.id == *id) else {
            let ids: Vec<_> = module.constants().iter().map(|constant| constant.id.to_string()).collect();
            let ids = if ids.is_empty() { "none".into() } else { ids.join(", ") };
            return Err(format!("the module has no specialisation constant {id}; it has {ids}"));
        };
        let (bits, wanted) = match kind {
            ConstantKind::Bool => (truth(value), "true or false".into()),
            ConstantKind::Integer => (integer(value, 8 * size), format!("an integer of {} bits", 8 * size)),
            ConstantKind::Float => (float(value, 8 * size), format!("a float of {} bits", 8 * size)),
            _ => return Err(format!("specialisation constant {id} is of a kind that `--spec` cannot set")),
        };
        let bits =
            bits.ok_or_else(|| format!("specialisation constant {id} takes {wanted}, which `{value}` is not"))?;
        module.set_constant(*id, &bits.to_le_bytes()[..size]).map_err(|error| error.to_string())
    }
}

fn truth(text: &str) -> Option<u64> {
    match text {
        "true" | "1" => Some(1),
        "false" | "0" => Some(0),
        _ => None,
    }
}

/// With a sign or without, since the module does not say.
fn integer(text: &str, width: usize) -> Option<u64> {
    let number: i128 = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()?.into(),
        None => text.parse().ok()?,
    };
    (-(1 << (width - 1))..1 << width).contains(&number).then_some(number as u64)
}

fn float(text: &str, width: usize) -> Option<u64> {
    let (bits, is_infinite) = match width {
        16 => text.parse().map(f16::from_f64).map(|number| (number.to_bits().into(), number.is_infinite())),
        32 => text.parse().map(|number: f32| (number.to_bits().into(), number.is_infinite())),
        _ => text.parse().map(|number: f64| (number.to_bits(), number.is_infinite())),
    }
    .ok()?;
    // A number that is too large is a mistake, and `inf` is not.
    (!is_infinite || !text.contains(|c: char| c.is_ascii_digit())).then_some(bits)
}
