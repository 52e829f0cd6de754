//! Collects messages, with each file and line replaced by the source that it points at.

use std::fmt::{Debug, Write};
use std::fs;
use std::path::Path;

use tintype::{Artifact, Backend, CompileError, CompileErrorKind, Compiled, Diagnostic, Error, Func, Graph, Input};
use tintype::{Pipeline, Schedule, Target};

use crate::fixtures::target;

const FOLDER: &str = "tests/compiler/diagnostics/";

#[derive(Default)]
pub struct Transcript(String);

impl Transcript {
    #[track_caller]
    pub fn mistakes<T: Debug>(&mut self, outcome: Result<T, CompileError>) {
        match outcome {
            Err(error) if error.kind() == CompileErrorKind::Mistakes => self.list(error.mistakes()),
            other => panic!("no mistake was found: {other:?}"),
        }
    }

    /// Why the pipeline does not compile under the schedule that `direct` writes.
    #[track_caller]
    pub fn refusal<'g, I, O>(
        &mut self,
        g: &'g Graph,
        pipeline: &Pipeline<'g, I, O>,
        direct: impl FnOnce(&mut Schedule<'g>),
    ) {
        self.refusal_for("x86-64-linux-avx2", g, pipeline, direct);
    }

    #[track_caller]
    pub fn refusal_for<'g, I, O>(
        &mut self,
        spelling: &str,
        g: &'g Graph,
        pipeline: &Pipeline<'g, I, O>,
        direct: impl FnOnce(&mut Schedule<'g>),
    ) {
        self.mistakes(pipeline.emit(&schedule(g, direct), &target(spelling), Artifact::Stmt).map(drop));
    }

    #[track_caller]
    pub fn warnings<I, O>(&mut self, compiled: &Compiled<I, O>) {
        assert!(!compiled.warnings().is_empty(), "there is no warning");
        self.list(compiled.warnings());
    }

    #[track_caller]
    pub fn failure(&mut self, outcome: Result<(), Error>) {
        let error = outcome.unwrap_err();
        _ = writeln!(self.0, "{:?}: {}\n", error.kind(), quote_places(&error.to_string()));
    }

    fn list(&mut self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            assert!(diagnostic.location().file().starts_with(FOLDER), "this is not the user's file: {diagnostic}");
            _ = writeln!(self.0, "{}", quote_places(&diagnostic.to_string()).replacen("»: ", "»\n  ", 1));
        }
        self.0.push('\n');
    }

    /// Compares with the snapshot that has the test's name.
    pub fn check(self) {
        assert_matches_snapshot(&self.0);
    }
}

pub fn assert_matches_snapshot(text: &str) {
    let thread = std::thread::current();
    let test = thread.name().expect("a test's thread has its name").trim_start_matches("diagnostics::");
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(test.replace("::", "-"), text);
    });
}

/// Replaces `FILE:LINE:COLUMN` by the call that starts there, and `FILE:LINE` by the line.
fn quote_places(text: &str) -> String {
    let text = text.replace(FOLDER, "");
    let (mut quoted, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once(".rs:") {
        let (before, file) = before.split_at(before.trim_end_matches(|c: char| c.is_alphabetic() || c == '_').len());
        let place =
            after[..after.find(|c: char| !c.is_ascii_digit() && c != ':').unwrap_or(after.len())].trim_end_matches(':');
        let numbers: Vec<usize> = place.split(':').map(|number| number.parse().unwrap()).collect();
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(FOLDER).join(file).with_extension("rs");
        let source = fs::read_to_string(path).unwrap();
        let line = source.lines().nth(numbers[0] - 1).unwrap();
        _ = write!(quoted, "{before}«{}»", numbers.get(1).map_or(line.trim(), |column| call(&line[column - 1..])));
        rest = &after[place.len()..];
    }
    quoted + rest
}

/// The start of `code`, up to the end of its first call or expression.
fn call(code: &str) -> &str {
    let mut depth = 0;
    for (at, c) in code.char_indices() {
        depth += i32::from(c == '(') - i32::from(c == ')');
        match (depth, c) {
            (0, ')') => return &code[..=at],
            (..0, _) | (0, ';') => return &code[..at],
            _ => {}
        }
    }
    code
}

pub fn schedule<'g>(g: &'g Graph, direct: impl FnOnce(&mut Schedule<'g>)) -> Schedule<'g> {
    let mut schedule = g.schedule();
    direct(&mut schedule);
    schedule
}

#[track_caller]
pub fn jit<'g, I, O>(
    g: &'g Graph,
    pipeline: &Pipeline<'g, I, O>,
    direct: impl FnOnce(&mut Schedule<'g>),
) -> Compiled<I, O> {
    pipeline.jit(&schedule(g, direct), &Target::host().with_backend(Backend::Cranelift)).unwrap()
}

/// A 3×3 stencil in two passes, with no boundary condition.
pub struct Blur<'g> {
    pub input: Input<'g, u16, 2>,
    pub across: Func<'g, u16, 2>,
    pub blur: Func<'g, u16, 2>,
    pub p: Pipeline<'g>,
}

impl<'g> Blur<'g> {
    pub fn new(g: &'g Graph) -> Self {
        let input = g.input::<u16, 2>("input");
        let across = g.func("across", |[x, y]| input.at((x, y)) + input.at((x + 1, y)) + input.at((x + 2, y)));
        let blur = g.func("blur", |[x, y]| across.at((x, y)) + across.at((x, y + 1)) + across.at((x, y + 2)));
        Blur { input, across, blur, p: Pipeline::new("p", input, blur).untyped() }
    }
}
