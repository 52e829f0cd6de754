//! Schedules as files, and as Rust.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tintype::{Artifact, Graph, Pipeline, Schedule};

use super::Sampler;
use crate::fixtures::{BoxSum, emit, target};

const VERSION_1: [&str; 2] = [include_str!("version_1_cpu.json"), include_str!("version_1_gpu.json")];
const TARGETS: [&str; 2] = ["x86-64-linux", "x86-64-linux-cuda"];

fn both<'g>(sampler: &Sampler<'g>) -> [Schedule<'g>; 2] {
    [sampler.for_cpu(), sampler.for_gpu()]
}

#[test]
fn every_method_gives_the_same_code_once_loaded_into_another_graph() {
    let (g, other_graph) = (Graph::new(), Graph::new());
    let (sampler, other) = (Sampler::new(&g), Sampler::new(&other_graph));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sampler.json");
    for (schedule, target) in both(&sampler).iter().zip(TARGETS) {
        sampler.pipeline.save_schedule(schedule, &path).unwrap();
        let loaded = other.pipeline.load_schedule(&path).unwrap();
        let code = emit(&sampler.pipeline, schedule, target, Artifact::Stmt);
        assert_eq!(emit(&other.pipeline, &loaded, target, Artifact::Stmt), code);
        assert_eq!(other.pipeline.schedule_to_json(&loaded).unwrap(), fs::read_to_string(&path).unwrap());
    }
}

#[test]
fn the_sampler_calls_every_method() {
    let g = Graph::new();
    let text = both(&Sampler::new(&g)).map(|schedule| schedule.to_string()).concat();
    let declared = include_str!("../../../src/ir/schedule/mod.rs").split_once("methods! {").unwrap().1;
    let methods: BTreeSet<_> = declared.lines().filter_map(|line| line.split_once(": ")?.1.strip_suffix(',')).collect();
    let missing: Vec<_> = methods.iter().filter(|method| !text.contains(&format!(".{method}("))).collect();
    // The stored files have no call of these, which are saved and printed by tests of their own.
    assert_eq!(missing, [&"factor_scan", &"interleaved", &"memoize", &"skew", &"split_by"]);
}

#[test]
fn it_prints_as_rust() {
    let g = Graph::new();
    insta::assert_snapshot!(both(&Sampler::new(&g)).map(|schedule| schedule.to_string()).join("\n"));
}

/// Never write these files again: they stand for what users have stored.
#[test]
fn version_1_opens_however_an_editor_saved_it() {
    let g = Graph::new();
    let sampler = Sampler::new(&g);
    for (text, schedule) in VERSION_1.into_iter().zip(both(&sampler)) {
        let reformatted = serde_json::to_string_pretty(&serde_json::from_str::<Value>(text).unwrap()).unwrap();
        for text in [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n")), reformatted] {
            assert_eq!(sampler.pipeline.schedule_from_json(&text).unwrap().to_string(), schedule.to_string());
        }
    }
}

#[test]
fn a_file_that_does_not_fit_is_refused_with_the_cause() {
    let (g, other) = (Graph::new(), Graph::new());
    let (sampler, box_sum) = (Sampler::new(&g).pipeline, BoxSum::new(&other).pipeline);
    let changed = |from, to| VERSION_1[0].replacen(from, to, 1);
    let cases = [
        (&box_sum, VERSION_1[0].into(), "it is for the algorithm of `sampler`, which has the input `image`"),
        (&sampler, changed("\"u8\"", "\"u16\""), "`image` has other types, loops or reads"),
        (&sampler, changed("\"version\": 1", "\"version\": 2"), "it has version 2"),
        (&sampler, changed("\"tile\"", "\"tilt\""), "its call 0, of \"tilt\", is to no method"),
        (&sampler, VERSION_1[0][..500].into(), "it is not a saved schedule"),
        (&sampler, "[".repeat(100_000), "it is not a saved schedule"),
        (&sampler, String::new(), "it is not a saved schedule"),
    ];
    for (pipeline, text, cause) in cases {
        let error = pipeline.schedule_from_json(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = sampler.load_schedule("no/such/file.json").unwrap_err().to_string();
    assert!(error.contains("no/such/file.json"), "{error}");
}

#[test]
fn a_mistaken_schedule_leaves_the_file_as_it_was() {
    let g = Graph::new();
    let (ramp, unused) = (g.func("ramp", |[x]| x.cast::<u8>()), g.func("unused", |[x]| x.cast::<u8>()));
    let (pipeline, folder) = (Pipeline::new("ramp", (), ramp), tempfile::tempdir().unwrap());
    let (path, mut s) = (folder.path().join("ramp.json"), g.schedule());
    pipeline.save_schedule(&s, &path).unwrap();
    let before = fs::read(&path).unwrap();
    let error = pipeline.save_schedule(s.compute_root(unused), &path).unwrap_err().to_string();
    assert!(error.contains("`unused`") && fs::read(&path).unwrap() == before, "{error}");
}

#[test]
fn both_forms_number_names_as_the_graph_does_and_a_file_fits_another_numbering() {
    fn twins(g: &Graph) -> (Pipeline<'_>, Schedule<'_>) {
        let input = g.input::<u8, 1>("f");
        let first = g.func("f", |[x]| input.at(x));
        let second = g.func("f", |[x]| first.at(x) / 2);
        let mut s = g.schedule();
        s.compute_root(first).unroll(second.loops()[0], 2).layout(input, tintype::Layout::Strided);
        (Pipeline::new("twins", input, second).untyped(), s)
    }
    let (g, other_graph) = (Graph::new(), Graph::new());
    g.func("f", |[]| 0u8);
    let ((pipeline, s), (other, expected)) = (twins(&g), twins(&other_graph));
    let (json, rust) = (pipeline.schedule_to_json(&s).unwrap(), s.to_string());
    assert!(json.contains(r#""compute_root","args":[{"named":"f#2"}]"#), "{json}");
    assert!(rust.contains("let f_2 = g.stage_named(\"f#2\")?;\n    s.compute_root(f_2)"), "{rust}");
    assert!(other.schedule_from_json(&json).unwrap() == expected);
    assert!(pipeline.schedule_from_json(&other.schedule_to_json(&expected).unwrap()).unwrap() == s);
}

#[test]
fn a_condition_may_have_an_operation_of_three_operands() {
    let g = Graph::new();
    let gain = g.param::<f32>("gain");
    let (pipeline, mut s) = (Pipeline::new("p", gain, g.func("level", |[]| gain)), g.schedule());
    s.specialize(gain.fma(2.0, gain).lt(1.0), g.schedule());
    let loaded = pipeline.schedule_from_json(&pipeline.schedule_to_json(&s).unwrap()).unwrap();
    assert!(loaded == s && loaded.to_string().contains("gain.fma(2.0, gain).lt(1.0)"), "{loaded}");
}

#[test]
fn a_wrapper_with_no_consumers_prints_as_its_mistake() {
    let g = Graph::new();
    let (Sampler { grey, out, .. }, mut s) = (Sampler::new(&g), g.schedule());
    s.in_(grey, [out; 0]);
    let text = s.to_string();
    assert!(text.contains("names no consumer") && text.lines().all(|line| line.starts_with("//")), "{text}");
}

/// The JSON pointer of every value under `value`.
fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().enumerate().for_each(|(i, item)| pointers(item, format!("{at}/{i}"), all)),
        Value::Object(fields) => (fields.iter().filter(|field| field.0 != "at"))
            .for_each(|(name, item)| pointers(item, format!("{at}/{name}"), all)),
        _ => {}
    }
    all.push(at);
}

#[test]
fn no_change_to_a_file_makes_the_compiler_panic() {
    let g = Graph::new();
    let pipeline = Sampler::new(&g).pipeline;
    let (mut accepted, mut refused) = (0, 0);
    for (text, spelling) in VERSION_1.into_iter().zip(TARGETS) {
        let (file, mut places) = (serde_json::from_str::<Value>(text).unwrap(), Vec::new());
        pointers(&file["calls"], "/calls".into(), &mut places);
        for (index, place) in places.iter().enumerate() {
            // Values from elsewhere in the file are the likeliest to get past the parser.
            let borrowed = [7, 31, 101].map(|step| file.pointer(&places[index * step % places.len()]).unwrap().clone());
            for value in [json!(0), json!(u32::MAX), json!([])].into_iter().chain(borrowed) {
                let mut changed = file.clone();
                *changed.pointer_mut(place).unwrap() = value;
                let Ok(schedule) = pipeline.schedule_from_json(&changed.to_string()) else {
                    refused += 1;
                    continue;
                };
                assert!(schedule.to_string().starts_with("fn schedule"), "{place}");
                accepted += usize::from(pipeline.emit(&schedule, &target(spelling), Artifact::LoopNest).is_ok());
            }
        }
    }
    assert!(accepted > 20 && refused > 1000, "{accepted} {refused}");
}

#[test]
fn skews_chunks_and_sizes_are_saved_and_printed() {
    let g = Graph::new();
    let (input, rows) = (g.input::<i32, 2>("input"), g.param::<i32>("rows"));
    let ramp = g.func("ramp", |[x]| x.cast::<i32>() * rows);
    let (sums, [r]) =
        (g.func("sums", |[x, y]| input.at((x, y)) + ramp.at(x)), g.domain("r", 1, input.extents()[0] - 1).coords());
    let [r, _] = sums.at_mut((r, sums.coords()[1])).add(sums.at((r - 1, sums.coords()[1]))).loops();
    let (pipeline, [x, y], mut s) = (tintype::Pipeline::new("p", (input, rows), sums), sums.loops(), g.schedule());
    let (chunks, (_, row)) = (s.factor_scan(r, 64), s.split_by(y, rows.cast::<tintype::Idx>()));
    let (_, step) = s.skew(x, row, 2);
    s.parallel(step).compute_at(chunks.within.stage, chunks.merge.loops::<3>()[1]);
    s.vectorize(chunks.totals.update.loops::<3>()[0], 8).compute_root(chunks.carries.stage).memoize(ramp);
    let loaded = pipeline.schedule_from_json(&pipeline.schedule_to_json(&s).unwrap()).unwrap();
    assert_eq!(emit(&pipeline, &loaded, TARGETS[0], Artifact::Stmt), emit(&pipeline, &s, TARGETS[0], Artifact::Stmt));
    insta::assert_snapshot!(loaded.to_string());
}

/// Stored files list an `argmin` among what it reads.
#[test]
fn an_argmin_is_described_as_version_1_has_it() {
    let g = Graph::new();
    let all = g.domain("all", 0, 9);
    let least = g.func("least", |[]| all.argmin(all.coords()[0].cast::<u8>()).1);
    let text = tintype::Pipeline::new("p", (), least).schedule_to_json(&g.schedule()).unwrap();
    let entry =
        r#"{"name":"argmin over all","kind":"stage","types":["i32","u8"],"loops":[0,1],"reads":["argmin over all"]}"#;
    assert!(text.contains(entry), "{text}");
}
