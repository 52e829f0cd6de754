//! Runs aarch64 code under qemu-user: the pipeline's object file, linked with `runner.c` and the C runtime.

mod process;

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;
use tintype::{AnyBuffer, Artifact, CompileError, ElementType, Error, Pipeline, Schedule, Target};
use tintype_runtime::abi::{C_RUNTIME, GENERATED_CODE_HEADER, HEADER};

use self::process::Process;
use super::code::Value;
use crate::support::has_tool;

pub const TARGET: &str = "arm-64-linux";
const COMPILER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";

pub static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| has_tool(COMPILER) && has_tool(EMULATOR));

/// The object files that every program has, by name.
static COMMON: LazyLock<[(&str, Vec<u8>); 2]> = LazyLock::new(|| {
    let folder = folder_with_header();
    [("runner.o", include_str!("runner.c")), ("runtime.o", C_RUNTIME)].map(|(name, source)| {
        fs::write(folder.path().join("source.c"), source).unwrap();
        compile(folder.path(), &["-O1", "-Wall", "-Wextra", "-Werror", "-c", "source.c", "-o", name]);
        (name, fs::read(folder.path().join(name)).unwrap())
    })
});

/// Where the emulator finds `lib/ld-linux-aarch64.so.1`.
static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let loader = compile(Path::new("."), &["-print-file-name=ld-linux-aarch64.so.1"]);
    Path::new(loader.trim()).ancestors().nth(2).expect("the compiler has a C library").into()
});

pub fn is_needed_for(target: &Target) -> bool {
    !cfg!(target_arch = "aarch64") && target.to_string().trim_end_matches("-c") == TARGET
}

fn folder_with_header() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tintype_runtime.h"), HEADER).unwrap();
    fs::write(folder.path().join("tintype_generated.h"), GENERATED_CODE_HEADER).unwrap();
    folder
}

fn compile(folder: &Path, arguments: &[&str]) -> String {
    let output = Command::new(COMPILER).args(["-pipe", "-fopenmp"]).args(arguments).current_dir(folder).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub struct Program {
    /// Started by the first call, which tells the parameters' types.
    process: RefCell<Option<Process>>,
    folder: TempDir,
    externs: &'static str,
}

impl Program {
    /// The pipeline is named `tested`.
    pub fn new<'g>(pipeline: &Pipeline<'g>, schedule: &Schedule<'g>, target: &Target) -> Result<Self, CompileError> {
        let (object, folder) = (pipeline.emit(schedule, target, Artifact::Object)?, folder_with_header());
        fs::write(folder.path().join("tested.o"), object).unwrap();
        Ok(Program { process: RefCell::default(), folder, externs: "" })
    }

    /// Gives the C source of the pipeline's extern stages.
    pub fn with_externs(self, externs: &'static str) -> Self {
        Program { externs, ..self }
    }

    pub fn run(&self, inputs: &[Value<'_>], outputs: &mut [AnyBuffer<'_>]) -> Result<(), Error> {
        self.process.borrow_mut().get_or_insert_with(|| self.start(inputs, outputs.len())).call(inputs, outputs)
    }

    /// Its standard error so far.
    pub fn printed(&self) -> String {
        fs::read_to_string(self.folder.path().join("printed")).unwrap()
    }

    fn start(&self, inputs: &[Value<'_>], outputs: usize) -> Process {
        let folder = self.folder.path();
        fs::write(folder.join("caller.c"), caller(inputs, outputs) + self.externs).unwrap();
        COMMON.iter().for_each(|(name, object)| fs::write(folder.join(name), object).unwrap());
        compile(folder, &["caller.c", "tested.o", "runner.o", "runtime.o", "-lm", "-o", "runner"]);
        let mut command = Command::new(EMULATOR);
        command.arg("-L").arg(&*ROOT).arg("./runner").current_dir(folder);
        // Threads that spin would starve the other tests.
        command.env("OMP_WAIT_POLICY", "passive").stderr(File::create(folder.join("printed")).unwrap());
        Process::start(&mut command)
    }
}

/// A call in C, so that the pipeline is held to the platform's calling convention.
fn caller(inputs: &[Value<'_>], outputs: usize) -> String {
    let elements = inputs.iter().map(|input| if let Value::Scalar(each) = input { Some(each.element) } else { None });
    let (mut types, mut arguments) = (String::new(), String::new());
    for (index, element) in elements.chain(vec![None; outputs]).enumerate() {
        let member = match element {
            None => "ptr".into(),
            Some(ElementType::Bool) => "u8".into(),
            Some(ElementType::F16) => "u16".into(),
            Some(element) => element.to_string(),
        };
        types += &format!(", __typeof__((tin_value){{0}}.{member})");
        arguments += &format!(", values[{index}].{member}");
    }
    format!(
        "#include \"tintype_runtime.h\"\nint32_t tested(tin_context *{types});\n\
         int32_t call_pipeline(tin_context *context, const tin_value *values) {{ return tested(context{arguments}); }}\n"
    )
}
