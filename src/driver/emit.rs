//! From a pipeline's variants to the contents of files.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use tintype_runtime::abi;
use tintype_runtime::float_mode::IeeeMode;

use super::variants::{self, Variant};
use super::{Artifact, CompileError, kernels, listing, objects, report};
use crate::codegen::shader::{self, Language};
use crate::codegen::{bindings, c, halide};
use crate::ir::{
    Backend, Data, Diagnosed, Diagnostic, KernelCapabilities, Map, Module, Program, Signature, Stage, StageKind,
    unless_mistaken,
};
use crate::lower::{self, Convention};

/// Compiles a pipeline to several kinds of file, and does the work that they share once. Made by
/// [`Pipeline::emitter`](crate::Pipeline::emitter).
pub struct Emitter<'a> {
    variants: Vec<Variant<'a>>,
    linked: Map<Backend, Module>,
    object: Option<Vec<u8>>,
    exported: Option<Module>,
    /// What the object file exports.
    symbol: String,
    warnings: Vec<Diagnostic>,
}

impl fmt::Debug for Emitter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Emitter({:?})", self.name())
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn new(variants: Vec<Variant<'a>>) -> Result<Self, CompileError> {
        let variants = variants::ordered(variants)?;
        let symbol = variants[0].signature.name.clone();
        Ok(Emitter { variants, linked: Map::default(), object: None, exported: None, symbol, warnings: Vec::new() })
    }

    fn name(&self) -> String {
        self.variants[0].signature.name.clone()
    }

    pub(super) fn file_name(&self, artifact: Artifact) -> String {
        artifact.file_name(&if artifact == Artifact::StaticLibrary { self.symbol.clone() } else { self.name() })
    }

    /// Gives the exported function and its library a name that depends on `owner` and on the code. A linker that
    /// meets two libraries with one name in them takes the first in silence, whatever its parameters.
    pub(super) fn make_symbol_unique(&mut self, owner: impl Hash) -> Result<(), CompileError> {
        let _mode = IeeeMode::enter();
        let (backend, mut hasher) = (self.backend(), DefaultHasher::new());
        owner.hash(&mut hasher);
        for variant in &self.linked(backend)?.variants {
            variant.to_string().hash(&mut hasher);
            // The text only names tables and kernels.
            for data in &variant.data {
                if let Data::Bytes(bytes) = data {
                    bytes.hash(&mut hasher);
                }
            }
        }
        self.symbol = format!("{}_{:016x}", self.name(), hasher.finish());
        self.linked.get_mut(&backend).expect("it was just linked").name.clone_from(&self.symbol);
        Ok(())
    }

    /// Where the code of the files so far falls short of what a schedule asked for, each once. The answer is right
    /// all the same.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The contents of one file. They do not depend on which others were asked for.
    pub fn emit(&mut self, artifact: Artifact) -> Result<Vec<u8>, CompileError> {
        let _mode = IeeeMode::enter();
        let first = &self.variants[0];
        let target = &first.target;
        let refuse =
            |cause: &str| Err(CompileError::unsupported(format!("there is no `{artifact}` for `{target}`: {cause}")));
        let text = match artifact {
            Artifact::Stmt => self.for_each(|_, module| Ok(module.to_string()))?,
            Artifact::LoopNest => self.for_each(|variant, module| {
                let loops =
                    lower::summarise(&variant.program, &variant.signature, &variant.steps, &Default::default())?;
                let note = objects::division_of_work(module).map_or(String::new(), |note| format!("note: {note}\n"));
                let loops = format!("{loops}{note}");
                Ok(module.warnings.iter().fold(loops, |text, warning| format!("{text}warning: {warning}\n")))
            })?,
            Artifact::StmtHtml => {
                let mut sections = String::new();
                for variant in &self.variants {
                    let module = for_reading(variant)?;
                    note_warnings(&mut self.warnings, &module);
                    sections += &report::section(variant, &module, &Default::default(), None)?;
                }
                report::page(&self.name(), &sections)
            }
            Artifact::CSource | Artifact::CppSource => c::source(self.linked(Backend::C)?),
            Artifact::CHeader => c::header(self.declared()?),
            Artifact::HalideHeader => bindings::halide_header(self.declared()?),
            Artifact::Rust => bindings::rust(&self.name(), self.declared()?),
            Artifact::Assembly => objects::assembly(self.linked(self.backend())?)?,
            Artifact::Object => return self.object().cloned(),
            Artifact::StaticLibrary => return objects::static_library(&self.name(), self.object()?),
            Artifact::CRuntime if target.has_gpu() => return refuse("it drives no GPU; link the runtime's library"),
            Artifact::CRuntime => abi::C_RUNTIME.replacen("#include \"tintype_runtime.h\"\n", abi::HEADER, 1).replacen(
                "#include \"tintype_generated.h\"\n",
                abi::GENERATED_CODE_HEADER,
                1,
            ),
            Artifact::DeviceCode => {
                let module = for_reading(first)?;
                note_warnings(&mut self.warnings, &module);
                match kernels::bundle(&module, target)? {
                    Some(bundle) => listing::device_code(&bundle),
                    None => return refuse("nothing runs on a GPU; choose a target such as `host-vulkan`"),
                }
            }
            Artifact::HalidePython => {
                for_reading(first)?;
                halide::python(&first.program, &first.signature, &first.steps)?
            }
            Artifact::Wgsl => self.shaders(Language::Wgsl)?,
            Artifact::Msl => self.shaders(Language::Msl)?,
            Artifact::Hlsl => self.shaders(Language::Hlsl)?,
            Artifact::Launches => shader::launches(self.exported()?),
        };
        Ok(text.into_bytes())
    }

    /// Each variant's text, under a heading if there are several.
    fn for_each(&mut self, show: impl Fn(&Variant<'_>, &Module) -> Diagnosed<String>) -> Result<String, CompileError> {
        let mut texts = Vec::new();
        for variant in &self.variants {
            let module = for_reading(variant)?;
            note_warnings(&mut self.warnings, &module);
            let heading = if self.variants.len() > 1 { format!("// For {}\n", variant.target) } else { String::new() };
            texts.push(heading + &show(variant, &module)?);
        }
        Ok(texts.join("\n"))
    }

    /// One back end writes a whole file.
    fn backend(&self) -> Backend {
        let suits_cranelift = self.variants.iter().all(|variant| variant.target.backend() == Backend::Cranelift);
        if suits_cranelift { Backend::Cranelift } else { Backend::C }
    }

    /// The exported function, with the variants that it calls.
    fn linked(&mut self, backend: Backend) -> Result<&Module, CompileError> {
        if !self.linked.contains_key(&backend) {
            let mut modules = Vec::new();
            for variant in &self.variants {
                check_c_names(&variant.program, &variant.signature)?;
                let target = variant.target.with_backend(backend);
                let mut module = variant.lowered(&target, Convention::Typed)?;
                note_warnings(&mut self.warnings, &module);
                kernels::compile_kernels(&mut module, &target)?;
                modules.push(module);
            }
            self.linked.insert(backend, lower::dispatcher(modules));
        }
        Ok(&self.linked[&backend])
    }

    /// Either back end's function has the same prototype.
    fn declared(&mut self) -> Result<&Module, CompileError> {
        self.linked(self.linked.keys().next().copied().unwrap_or(self.backend()))
    }

    fn object(&mut self) -> Result<&Vec<u8>, CompileError> {
        let object = match self.object.take() {
            Some(object) => object,
            None => objects::object(self.linked(self.backend())?)?,
        };
        Ok(self.object.insert(object))
    }

    /// The most preferred variant, lowered for shaders.
    fn exported(&mut self) -> Diagnosed<&Module> {
        let module = match self.exported.take() {
            Some(module) => module,
            None => for_shaders(&self.variants[0])?,
        };
        note_warnings(&mut self.warnings, &module);
        Ok(self.exported.insert(module))
    }

    fn shaders(&mut self, language: Language) -> Result<String, CompileError> {
        let name = self.name();
        let refuse = |complaint| CompileError::unsupported(format!("naga refuses `{name}`: {complaint}"));
        shader::source(self.exported()?, language).map_err(refuse)
    }
}

fn note_warnings(warnings: &mut Vec<Diagnostic>, module: &Module) {
    for warning in &module.warnings {
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
}

pub fn for_reading(variant: &Variant<'_>) -> Result<Module, CompileError> {
    // A pipeline that calls Rust can be shown only as the JIT compiles it.
    let calls_rust = |stage: &Stage| matches!(&stage.kind, StageKind::Extern(call) if call.callee.symbol.is_none());
    let is_packed = variant.program.stages.iter().any(calls_rust);
    variant.lowered(&variant.target, if is_packed { Convention::Packed } else { Convention::Typed })
}

fn for_shaders(Variant { program, signature, steps, target }: &Variant<'_>) -> Diagnosed<Module> {
    let (host, kernels) = (&shader::CAPABILITIES, [&KernelCapabilities::SHADERS]);
    let module = lower::lower(program, signature, steps, target, host, &kernels, Convention::Exported)?;
    shader::check(&module, signature.location).map(|()| module)
}

/// The names of the pipeline and of the functions that its extern stages call.
fn check_c_names(program: &Program, signature: &Signature) -> Diagnosed<()> {
    let check = |name: &str, location| {
        let cause = format!("`{}` cannot be the name of a C function", name.escape_debug());
        (!c::is_function_name(name)).then(|| Diagnostic::new(location, cause, better_name(name)))
    };
    let mut mistakes = Vec::from_iter(check(&signature.name, signature.location));
    // Lowering reports the algorithm's own mistakes.
    for id in lower::check_algorithm(program, signature).unwrap_or_default() {
        let stage = program.stage(id);
        let StageKind::Extern(call) = &stage.kind else { continue };
        let Some(symbol) = &call.callee.symbol else { continue };
        mistakes.extend(check(symbol, stage.location));
        if *symbol == signature.name {
            let cause = format!("extern stage `{}` calls `{symbol}`, which is the pipeline's own name", stage.name);
            mistakes.push(Diagnostic::new(stage.location, cause, "rename one of them"));
        }
    }
    unless_mistaken((), mistakes)
}

/// The remedy for a name that a C function cannot have.
fn better_name(name: &str) -> String {
    let is_reserved = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.starts_with("tin_");
    let near = [format!("run_{name}"), format!("run_{name}_fn")].into_iter().find(|near| c::is_function_name(near));
    match near.filter(|_| is_reserved) {
        Some(near) => format!("C or the generated code keeps such names for itself; use one like `{near}`"),
        None => {
            "use letters, digits and `_`, start with a letter, and avoid C's own names and the prefix `tin_`".into()
        }
    }
}
