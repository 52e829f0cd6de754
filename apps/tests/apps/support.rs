//! Runs the program in a folder of its own.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

use image::DynamicImage;
use ndarray::{ArrayD, ArrayRef, Dimension};
use ndarray_npy::{ReadableElement, WritableElement};
use tempfile::TempDir;

pub const COFFEE: &[u8] = include_bytes!("../../photos/coffee.png");

const NO_DEVICE: i32 = 69;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let program = env::var_os("TINTYPE_APPS").unwrap_or(env!("CARGO_BIN_EXE_tintype-apps").into());
        let mut command = Command::new(fs::canonicalize(program).expect("TINTYPE_APPS names the program"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    /// Gives the standard output.
    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> String {
        self.succeed_unless_no_gpu(arguments).expect("this needs no GPU")
    }

    /// Each app's name, and the words that choose it for `generate`. A large transform is slow to compile.
    pub fn generators(&self) -> Vec<(String, String)> {
        let settings = |app: &str| if app == "fft" { "width=8 height=4" } else { "" };
        self.succeed("list").lines().map(|app| (app.into(), format!("-g {app} {}", settings(app)))).collect()
    }

    /// `run`, with the back end that compiles fastest.
    #[track_caller]
    pub fn run(&self, arguments: &str) {
        self.succeed(&format!("run {arguments} --backend cranelift"));
    }

    /// Gives `None` on a machine without the driver, which in CI is a failure.
    #[track_caller]
    pub fn succeed_unless_no_gpu(&self, arguments: &str) -> Option<String> {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&stderr);
        if status.code() == Some(NO_DEVICE) {
            crate::shared::skip(&format!("`{arguments}`: {}", stderr.trim_end()));
            return None;
        }
        assert!(status.success() && stderr.is_empty(), "`{arguments}` gave {status}: {stderr}");
        Some(String::from_utf8(stdout).unwrap())
    }

    /// Checks that the command fails with all the phrases, and leaves every file as it was.
    #[track_caller]
    pub fn refuse(&self, arguments: &str, phrases: &[&str]) {
        self.refuse_command(&mut self.command(arguments), phrases);
    }

    #[track_caller]
    pub fn refuse_command(&self, command: &mut Command, phrases: &[&str]) {
        let before = self.contents();
        let Output { status, stderr, .. } = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(matches!(status.code(), Some(1 | 2 | NO_DEVICE)), "{command:?} gave {status}: {stderr}");
        for phrase in phrases {
            assert!(stderr.contains(phrase), "{command:?} did not say `{phrase}`: {stderr}");
        }
        assert!(before == self.contents(), "{command:?} changed a file");
    }

    fn contents(&self) -> std::collections::BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn save_array<T: WritableElement, D: Dimension>(&self, name: &str, array: &ArrayRef<T, D>) {
        ndarray_npy::write_npy(self.path(name), array).unwrap();
    }

    pub fn array<T: ReadableElement>(&self, name: &str) -> ArrayD<T> {
        ndarray_npy::read_npy(self.path(name)).unwrap()
    }

    pub fn photo(&self, name: &str) -> DynamicImage {
        image::open(self.path(name)).unwrap()
    }
}

/// A `.npy` file whose header need not be true.
pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}
