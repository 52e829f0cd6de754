//! Pipelines that a build script compiles into its crate.

use std::env;
use std::path::PathBuf;

use super::{Artifact, CompileError, Pipeline, Query, files};
use crate::auto::Machine;
use crate::ir::{Platform, Target};
use crate::lang::Schedule;

fn variable(name: &str) -> Result<String, CompileError> {
    env::var(name).map_err(|cause| CompileError::unsupported(format!("{name}: {cause}; call this from a build.rs")))
}

impl Target {
    /// In a build script, the CPU that cargo is building for, with the vector instructions that rustc may use there.
    /// `-C target-cpu` and `-C target-feature` widen those.
    pub fn for_cargo() -> Result<Target, CompileError> {
        let features = env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
        let (machine, system) = (variable("CARGO_CFG_TARGET_ARCH")?, variable("CARGO_CFG_TARGET_OS")?);
        let platform = Platform::named(&machine, &system).ok_or_else(|| {
            let cause = format!("tintype cannot compile for {system} on {machine}");
            CompileError::unsupported(format!("{cause}; build for Linux on x86_64 or aarch64"))
        })?;
        let is_enabled = |name: &&str| features.split(',').any(|own| own == *name);
        let platform = platform.with_extensions(|extension| extension.rustc_features.iter().all(is_enabled));
        Ok(Target::host().with_platform(platform))
    }
}

impl<'g, I, O> Pipeline<'g, I, O> {
    /// In a build script, compiles the pipeline and has cargo link it. The crate then needs only `tintype-runtime`,
    /// and gets a safe function of the pipeline's name from `include!(concat!(env!("OUT_DIR"), "/NAME.rs"))`.
    /// Several `variants` work as in [`emitter`](Self::emitter). Other crates of the program may have
    /// pipelines of the same name.
    ///
    /// Cargo runs the script again when any file of the package changes, unless the script itself says what to watch.
    ///
    /// ```no_run
    /// # use tintype::{Graph, Pipeline, Target};
    /// let g = Graph::new();
    /// let ramp = g.func("ramp", |[x]| x.cast::<u8>());
    /// Pipeline::new("ramp", (), ramp).emit_for_cargo([(&g.schedule(), Target::for_cargo()?)])?;
    /// # Ok::<(), tintype::CompileError>(())
    /// ```
    #[track_caller]
    pub fn emit_for_cargo<'a>(
        &'a self,
        variants: impl IntoIterator<Item = (&'a Schedule<'g>, Target)>,
    ) -> Result<(), CompileError> {
        let (folder, crates_own) = (PathBuf::from(variable("OUT_DIR")?), Target::for_cargo()?);
        let variants = Vec::from_iter(variants);
        if let Some((_, target)) = variants.iter().find(|(_, target)| !target.platform.links_on(crates_own.platform)) {
            let cause = format!("cargo is building for `{crates_own}`, which cannot run code for `{target}`");
            return Err(CompileError::unsupported(format!("{cause}; use `Target::for_cargo`")));
        }
        let mut emitter = self.emitter(variants)?;
        emitter.make_symbol_unique(["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(env::var_os))?;
        let library = emitter.file_name(Artifact::StaticLibrary);
        for warning in files::generate(emitter, &[Artifact::Rust, Artifact::StaticLibrary], &folder)? {
            // Line by line, so that no name in it can pass for an instruction.
            warning.to_string().lines().for_each(|line| println!("cargo::warning={line}"));
        }
        // No `rerun-if` line goes here: any would stop cargo watching the package's files.
        println!("cargo::rustc-link-search=native={}", folder.display());
        // By its file's name, which cannot be mistaken for that of a system library.
        println!("cargo::rustc-link-lib=static:+verbatim={library}");
        Ok(())
    }

    /// As [`emit_for_cargo`](Self::emit_for_cargo), with a variant for each target under its [automatic
    /// schedule](Self::auto_schedule). That is for `Machine::default()`, and so the same wherever the crate is built.
    #[track_caller]
    pub fn emit_auto_for_cargo(
        &self,
        typical: &Query<'_>,
        targets: impl IntoIterator<Item = Target>,
    ) -> Result<(), CompileError> {
        let mut variants = Vec::new();
        for target in targets {
            variants.push((self.auto_schedule_for(typical, &target, &Machine::default())?, target));
        }
        self.emit_for_cargo(variants.iter().map(|(schedule, target)| (schedule, target.clone())))
    }
}
