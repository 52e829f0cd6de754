//! What exported shaders say to compilers that cannot run here. The conformance suite runs the WGSL.

use std::fs;
use std::process::Command;

use tintype::{Artifact, Expr, Graph, Idx, Pipeline};

use crate::fixtures::emit;
use crate::support::has_tool;

fn of_words(kind: Artifact, target: &str, define: impl for<'g> Fn(Expr<'g, u32>) -> Expr<'g, u32>) -> String {
    let g = Graph::new();
    let input = g.input::<u32, 1>("input");
    let output = g.func("output", |[x]| define(input.at(x)));
    let mut s = g.schedule();
    s.gpu_tile(output.loops(), [32]);
    emit(&Pipeline::new("words", input, output), &s, target, kind)
}

#[test]
fn what_nvidias_driver_gets_wrong_is_worked_around_whichever_api_is_named() {
    let faulty: [for<'g> fn(Expr<'g, u32>) -> Expr<'g, u32>; 5] = [
        |word| word.max((-word.cast::<i32>()).cast::<u32>()),
        |word| (word << 8) | (word >> 8),
        |word| word & 1,
        |word| word.cast::<i8>().cast::<u32>(),
        |word| word.cast::<i16>().lt((word * 3).cast::<i16>()).cast::<u32>(),
    ];
    let has_workaround = |source: &str| source.contains("let zero_");
    assert!(!has_workaround(&of_words(Artifact::Wgsl, "host-vulkan", |word| word + 1)));
    for define in faulty {
        let source = of_words(Artifact::Wgsl, "host-vulkan", define);
        assert!(has_workaround(&source), "{source}");
        assert_eq!(source, of_words(Artifact::Wgsl, "host-cuda", define));
    }
}

#[test]
fn an_index_into_a_threads_own_array_is_clamped() {
    let g = Graph::new();
    let input = g.input::<u16, 1>("input");
    let table = g.func("table", |[k]| (k * 7).cast::<i32>());
    let output = g.func("output", |[x]| table.at(input.at(x).cast::<Idx>() % 50));
    let mut s = g.schedule();
    let tile = s.gpu_tile(output.loops(), [32]);
    s.compute_at(table, tile.threads[0]);
    let source = emit(&Pipeline::new("look_up", input, output), &s, "host-vulkan", Artifact::Wgsl);
    assert!(source.contains("[min(") && source.contains(", 49u)]"), "{source}");
}

fn with_floats(kind: Artifact) -> String {
    of_words(kind, "host-vulkan", |word| {
        let value = word.cast::<f32>();
        (value.sqrt().floor() / (value - 3.0).abs().round_ties_even()).min(value).cast::<u32>()
    })
}

#[test]
fn msl_asks_for_exact_arithmetic() {
    let source = with_floats(Artifact::Msl);
    let (preamble, code) = source.split_once("#include").unwrap();
    assert!(preamble.contains("#pragma METAL fp math_mode(safe)\n#pragma METAL fp contract(off)\n"), "{preamble}");
    for function in ["sqrt", "floor", "abs", "rint"] {
        assert!(code.contains(&format!("metal::precise::{function}(")), "{function}: {code}");
        assert!(!code.contains(&format!("metal::{function}(")), "{function}: {code}");
    }
    assert!(!code.contains(" / "), "{code}");

    // Plain clang stands in for a release of Metal's compiler that has no such pragmas.
    if has_tool("clang") {
        let file = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
        fs::write(&file, preamble).unwrap();
        for (flag, is_accepted) in [("-ffast-math", false), ("-fno-fast-math", true)] {
            let output = Command::new("clang").args(["-fsyntax-only", flag]).arg(file.path()).output().unwrap();
            assert_eq!(output.status.success(), is_accepted, "{}", String::from_utf8_lossy(&output.stderr));
        }
    }
}

#[test]
fn hlsl_asks_for_exact_arithmetic() {
    let source = with_floats(Artifact::Hlsl);
    let body = source.split_once("float opaque(").unwrap().1.split_once('}').unwrap().0;
    assert!(body.contains("{\n    precise float kept = value") && body.contains("asuint(kept) ^ zero"), "{body}");
}

#[test]
fn a_nan_is_found_by_its_bits() {
    for kind in [Artifact::Wgsl, Artifact::Msl, Artifact::Hlsl] {
        let source = with_floats(kind);
        // The definition, and a call.
        assert!(source.matches("are_numbers(").count() >= 2, "{source}");
    }
}
