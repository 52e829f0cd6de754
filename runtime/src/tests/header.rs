//! The committed C header.

use std::process::Command;
use std::{env, fs};

use super::skip;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const HEADER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include/tintype_runtime.h");

#[test]
fn header_is_current() {
    let config = cbindgen::Config::from_file(format!("{ROOT}/cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(format!("{ROOT}/src/abi/mod.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    if env::var_os("TINTYPE_UPDATE_HEADER").is_some() {
        fs::write(HEADER, &generated).unwrap();
    }
    assert!(fs::read(HEADER).unwrap() == generated, "run this test with TINTYPE_UPDATE_HEADER=1");
}

#[test]
fn c_and_cpp_compile_it_without_warnings() {
    for (compiler, language, standard) in [("cc", "c", "-std=c11"), ("c++", "c++", "-std=c++17")] {
        let strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only"];
        match Command::new(compiler).args(strict).args([standard, "-x", language, HEADER]).output() {
            Ok(output) => assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr)),
            Err(error) => skip(&format!("cannot run {compiler}: {error}")),
        }
    }
}

#[test]
fn the_jit_gets_every_function_meant_for_generated_code() {
    let header = fs::read_to_string(HEADER).unwrap();
    let declarations = header.split("\n\n").filter(|paragraph| paragraph.starts_with("// For generated code"));
    let names: Vec<_> = declarations
        .map(|paragraph| paragraph.lines().find(|line| !line.starts_with("//")).unwrap())
        .map(|line| &line[line.find("tin_").unwrap()..line.find('(').unwrap()])
        .collect();
    assert!(names.contains(&"tin_run"));
    for name in names {
        assert!(crate::abi::symbols().any(|symbol| symbol.0 == name), "{name} is missing");
    }
}
