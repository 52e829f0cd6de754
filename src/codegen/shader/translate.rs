//! Has naga check the WGSL, and write it in another language with the same binding numbers.

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, ResourceBinding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Wgsl,
    Msl,
    Hlsl,
}

/// naga recurses over nested statements, with large frames.
const STACK_BYTES: usize = 64 << 20;

pub fn translate(wgsl: String, language: Language) -> Result<String, String> {
    stacker::grow(STACK_BYTES, || {
        let module = naga::front::wgsl::parse_str(&wgsl).map_err(|error| error.emit_to_string(&wgsl))?;
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
        let info = validator.validate(&module).map_err(|error| error.emit_to_string(&wgsl))?;
        match language {
            Language::Wgsl => Ok(wgsl),
            Language::Msl => to_msl(&module, &info),
            Language::Hlsl => to_hlsl(&module, &info),
        }
    })
}

// In both languages, naga's guards are left out: lowering has already bounded every access, loop and divisor.

fn to_msl(module: &Module, info: &ModuleInfo) -> Result<String, String> {
    let mut options = msl::Options {
        lang_version: (2, 0),
        fake_missing_bindings: false,
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    for (index, entry) in module.entry_points.iter().enumerate() {
        let used =
            module.global_variables.iter().filter(|&(global, _)| !info.get_entry_point(index)[global].is_empty());
        let bindings: Vec<ResourceBinding> = used.filter_map(|(_, global)| global.binding).collect();
        let count = u8::try_from(bindings.len()).map_err(|_| format!("`{}` has too many buffers", entry.name))?;
        let slot = |binding: ResourceBinding| {
            (binding, msl::BindTarget { buffer: Some(binding.binding as u8), mutable: true, ..Default::default() })
        };
        // naga declares a buffer of lengths, although only its guards would read it.
        let resources = msl::EntryPointResources {
            resources: bindings.into_iter().map(slot).collect(),
            sizes_buffer: Some(count),
            ..Default::default()
        };
        options.per_entry_point_map.insert(entry.name.clone(), resources);
    }
    let (text, written) =
        msl::write_string(module, info, &options, &Default::default()).map_err(|error| error.to_string())?;
    all_written(written.entry_point_names, without_fast_math(text))
}

/// Comes before the library's headers, so that it holds for their functions too.
const EXACT_ARITHMETIC: &str = r#"#pragma clang diagnostic push
#ifdef __FAST_MATH__
#pragma clang diagnostic error "-Wunknown-pragmas"
#else
#pragma clang diagnostic ignored "-Wunknown-pragmas"
#endif
// If your compiler does not know these, turn fast math off.
#pragma METAL fp math_mode(safe)
#pragma METAL fp contract(off)
#pragma clang diagnostic pop
"#;

/// Metal has fast math on by default. The pragmas undo it for operators, but functions must be asked for by name.
fn without_fast_math(mut msl: String) -> String {
    // The kernels apply these only to floats.
    for function in ["abs", "ceil", "floor", "fma", "rint", "sqrt", "trunc"] {
        msl = msl.replace(&format!("metal::{function}("), &format!("metal::precise::{function}("));
    }
    EXACT_ARITHMETIC.to_owned() + &msl
}

fn to_hlsl(module: &Module, info: &ModuleInfo) -> Result<String, String> {
    let bindings = module.global_variables.iter().filter_map(|(_, global)| global.binding);
    let register =
        |binding: ResourceBinding| (binding, hlsl::BindTarget { register: binding.binding, ..Default::default() });
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V6_0,
        binding_map: bindings.map(register).collect(),
        fake_missing_bindings: false,
        zero_initialize_workgroup_memory: false,
        restrict_indexing: false,
        force_loop_bounding: false,
        ..Default::default()
    };
    let mut text = String::new();
    let written = hlsl::Writer::new(&mut text, &options, &Default::default()).write(module, info, None);
    all_written(written.map_err(|error| error.to_string())?.entry_point_names, with_precise_arithmetic(text))
}

/// Every float result passes through `opaque`, and HLSL keeps to IEEE in whatever a `precise` variable is computed from.
fn with_precise_arithmetic(mut hlsl: String) -> String {
    const HEAD: &str = "float opaque(float ";
    if let Some(start) = hlsl.find(HEAD) {
        let name: String = hlsl[start + HEAD.len()..].chars().take_while(|&c| c != ',').collect();
        let body = start + hlsl[start..].find('{').expect("it has a body");
        let kept = hlsl[body..].replacen(&format!("asuint({name})"), "asuint(kept)", 1);
        hlsl.replace_range(body.., &kept.replacen('{', &format!("{{\n    precise float kept = {name};"), 1));
    }
    hlsl
}

/// A writer leaves out an entry that it cannot translate, and says so only here.
fn all_written(entries: Vec<Result<String, impl ToString>>, text: String) -> Result<String, String> {
    entries.into_iter().find_map(Result::err).map_or(Ok(text), |error| Err(error.to_string()))
}
