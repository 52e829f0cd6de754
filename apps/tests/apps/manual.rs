//! The commands and the apps that the manual shows.

use std::fs;

use crate::shared::{manual, skip};
use crate::support::{COFFEE, Folder};

#[test]
fn each_command_succeeds() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("apps/photos")).unwrap();
    fs::write(folder.path("apps/photos/coffee.png"), COFFEE).unwrap();
    let has_vulkan = tintype::gpu::devices().iter().any(|device| device.to_string().starts_with("vulkan"));
    let mut commands = manual::commands("tintype-apps");
    commands.sort();
    commands.dedup();
    for arguments in commands {
        if arguments.contains("--target host-vulkan") && !has_vulkan {
            skip(&format!("`{arguments}`, which needs a Vulkan device"));
            continue;
        }
        crate::shared::programs::succeed(&mut folder.command(&arguments));
    }
}

/// Without comments and spaces, so that lines may be broken and indented otherwise.
fn squeezed(code: &str) -> String {
    code.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(str::split_whitespace).collect()
}

#[test]
fn the_cookbook_has_the_code_of_each_everyday_job() {
    let read = |file: &str| fs::read_to_string(manual::root().join(file)).unwrap();
    let (page, shared) = (squeezed(&read("docs/cookbook.md")), read("apps/src/apps/everyday/mod.rs"));
    for app in crate::apps::everyday::ALL {
        let source = read(&format!("apps/src/apps/everyday/{}.rs", app.name));
        let (before, build) = source.split_once("-> Scheduled<'g> {").unwrap();
        let (start, schedules) = build.split_once("if options.target.has_gpu() {").unwrap();
        let (on_cpu, end) = schedules.split_once("} else {").unwrap().1.split_once("    }\n    (").unwrap();
        let start = start.replace(r#"options.number("side") as i32"#, "3");
        let pipeline = end.split_once(".untyped()").unwrap().0.replace("&options.function", &format!("{:?}", app.name));
        let code = format!("{start}{on_cpu} let compiled = {pipeline}.jit(").replace("options.target", "target");
        assert!(page.contains(&squeezed(&code)), "docs/cookbook.md lacks this:\n{code}");

        let functions = [before, &shared].into_iter().flat_map(|file| file.split("\nfn ").skip(1));
        for function in functions.filter_map(|rest| Some(rest.split_once("\n}")?.0)) {
            let is_called = code.contains(&format!("{}(", function.split(['(', '<']).next().unwrap()));
            let is_part = is_called && !function.starts_with("extents");
            assert!(!is_part || page.contains(&squeezed(function)), "docs/cookbook.md lacks this:\nfn {function}");
        }
    }
}

#[test]
fn the_synopses_name_real_options() {
    manual::check_synopses("tintype-apps", |subcommand| Folder::new().succeed(&format!("{subcommand} --help")));
}
