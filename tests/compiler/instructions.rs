//! The instructions that the x86 back end and C compilers make of our vector loops.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use tintype::traits::Number;
use tintype::{Artifact, Expr, Graph, Idx, Layout, Pipeline, Schedule, Tail, Target};

use crate::fixtures::{emit, succeed, target};
use crate::support::has_tool;

const AVX512: &str = "x86-64-linux-avx512";
const AVX2: &str = "x86-64-linux-avx2";
const NEON: &str = "arm-64-linux";

/// The instructions of one loop, each with its operands.
#[derive(Debug)]
struct Loop(Vec<String>);

impl Loop {
    fn count(&self, start: &str) -> usize {
        self.0.iter().filter(|line| line.starts_with(start)).count()
    }

    /// The x86 back end, whose labels are blocks, multiplies by strides and may read them from the stack. So only
    /// its vector instructions count here.
    fn mentions(&self, text: &str) -> usize {
        let is_ours = self.0.last().is_some_and(|jump| jump.contains(" block"));
        self.0.iter().filter(|line| line.contains(text) && (!is_ours || line.starts_with('v'))).count()
    }
}

fn assembly(compiler: &str, source: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("p.c"), source).unwrap();
    succeed(Command::new(compiler).args(["-O2", "-Wall", "-Werror", "-S", "p.c", "-o", "-"]).current_dir(folder.path()))
}

/// What lies between a label and a jump back to it, with no such jump in between.
fn innermost_loops(assembly: &str) -> Vec<Loop> {
    let (mut loops, mut labels, mut code) = (Vec::new(), HashMap::new(), Vec::new());
    for line in assembly.lines().map(|line| line.split("//").next().unwrap().split("# ").next().unwrap().trim()) {
        if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, code.len());
        } else if line.starts_with(char::is_alphabetic) {
            code.extend(line.split("; ").map(|instruction| instruction.replace('\t', " ")));
            if let Some(&start) = labels.get(line.split_whitespace().last().unwrap()) {
                loops.push(Loop(code[start..].to_vec()));
                labels.clear();
            }
        }
    }
    loops
}

fn compilers(machine: &str) -> impl Iterator<Item = &'static str> {
    let is_arm = cfg!(target_arch = "aarch64");
    let all: &[&str] = match machine {
        NEON if !is_arm => &["aarch64-linux-gnu-gcc"],
        _ if (machine == NEON) == is_arm => &["gcc", "clang"],
        _ => &[],
    };
    all.iter().copied().filter(|compiler| has_tool(compiler))
}

/// What each compiler writes. Our own operands get the marks of the others' syntax that the tests look for.
fn listings<'g, I, O>(pipeline: &Pipeline<'g, I, O>, s: &Schedule<'g>, machine: &str) -> Vec<(&'static str, String)> {
    let source = emit(pipeline, s, machine, Artifact::CSource);
    let own = || emit(pipeline, s, machine, Artifact::Assembly).replace('[', "(%").replace("{k", "{%k");
    let own = (machine != NEON).then(|| ("the x86 back end", own()));
    own.into_iter().chain(compilers(machine).map(|compiler| (compiler, assembly(compiler, &source)))).collect()
}

/// With each compiler, some innermost loop passes the test.
#[track_caller]
fn check<'g, I, O>(pipeline: &Pipeline<'g, I, O>, s: &Schedule<'g>, machine: &str, is_right: impl Fn(&Loop) -> bool) {
    for (compiler, text) in listings(pipeline, s, machine) {
        let loops = innermost_loops(&text);
        assert!(loops.iter().any(&is_right), "with {compiler} for {machine}: {loops:#?}");
    }
}

/// A vector of `f` takes at most `most` instructions on x86, with the loop's own. `names` are for x86 and NEON.
#[track_caller]
fn pointwise<T, U>(names: [&str; 2], most: usize, f: impl for<'g> Fn(Expr<'g, T>, Expr<'g, T>) -> Expr<'g, U>)
where
    T: Number + tintype::Element,
    U: Number + tintype::Element,
{
    for (machine, name) in [(AVX512, names[0]), (AVX2, names[0]), (NEON, names[1])] {
        let g = Graph::new();
        let (a, b) = (g.input::<T, 1>("a"), g.input::<T, 1>("b"));
        let out = g.func("out", |[x]| f(a.at(x), b.at(x)));
        let lanes = |target: Target| target.lanes::<T>().max(target.lanes::<U>());
        let mut s = g.schedule();
        s.vectorize(out.loops()[0], lanes(target(machine))).tail(out.loops()[0], Tail::RoundUp);
        // clang unrolls small loops.
        let is_right =
            |each: &Loop| each.count(name) > 0 && (machine == NEON || each.0.len() <= most * each.count(name));
        check(&Pipeline::new("p", (a, b), out), &s, machine, is_right);
    }
}

#[test]
fn averages() {
    pointwise::<u8, u8>(["vpavgb", "urhadd"], 8, |a, b| ((a.cast::<i32>() + b.cast::<i32>() + 1) / 2).cast());
    pointwise::<u16, u16>(["vpavgw", "urhadd"], 8, |a, b| a.rounding_halving_add(b));
    pointwise::<i16, i16>(["vpsraw", "shadd"], 12, |a, b| a.halving_add(b));
    pointwise::<u8, u8>(["vpmaxub", "uabd"], 11, |a, b| a.absd(b));
}

#[test]
fn saturation() {
    pointwise::<u8, u8>(["vpaddusb", "uqadd"], 8, |a, b| (a.cast::<u16>() + b.cast::<u16>()).min(255).cast());
    pointwise::<u8, u8>(["vpsubusb", "uqsub"], 8, |a, b| (a.cast::<i32>() - b.cast::<i32>()).max(0).cast());
    pointwise::<u16, u16>(["vpaddusw", "uqadd"], 8, |a, b| a.saturating_add(b));
    pointwise::<i16, i16>(["vpsubsw", "sqsub"], 8, |a, b| a.saturating_sub(b));
    pointwise::<i8, i8>(["vpaddsb", "sqadd"], 8, |a, b| a.saturating_add(b));
    pointwise::<i16, u8>(["vpackuswb", "sqxtun"], 12, |a, b| (a + b).clamp(0, 255).cast());
}

#[test]
fn multiplies() {
    pointwise::<i16, i16>(["vpmulhw", "smull2"], 8, |a, b| ((a.cast::<i32>() * b.cast::<i32>()) >> 16).cast());
    pointwise::<i16, i32>(["vpmaddwd", "st"], 14, |a, b| a.cast::<i32>() * 77 + b.cast::<i32>() * -150);
    pointwise::<u32, u32>(["vpmuludq", "umull2"], 8, |a, _| a / 10);
}

#[test]
fn arithmetic_is_as_narrow_as_its_range() {
    pointwise::<u8, u8>(["vpmulhuw", "umull2"], 12, |a, b| ((2 * a.cast::<i32>() + b.cast::<i32>()) / 3).cast());
}

#[test]
fn small_tables_are_permuted_and_large_ones_gathered() {
    for (machine, size, name, count) in [
        (AVX512, 256, "vpermi2d", 8),
        (AVX512, 4096, "vpgatherdd", 1),
        (AVX2, 16, "vpermd", 2),
        (AVX2, 256, "vpgatherdd", 1),
    ] {
        let g = Graph::new();
        let (keys, table) = (g.input::<u16, 1>("keys"), g.func("table", |[x]| x.cast::<f32>().sqrt()));
        let out = g.func("out", |[x]| table.at((keys.at(x) % size).cast::<Idx>()));
        let mut s = g.schedule();
        s.compute_root(table).vectorize(out.loops()[0], target(machine).lanes::<f32>());
        let is_right = |each: &Loop| each.count(name) >= count && each.count("vinsertps") == 0;
        check(&Pipeline::new("p", keys, out), &s, machine, is_right);
    }
}

#[test]
fn with_vbmi_a_table_is_permuted_by_bytes() {
    let g = Graph::new();
    let (keys, table) = (g.input::<u8, 1>("keys"), g.input::<f32, 1>("table"));
    let out = g.func("out", |[x]| table.at(keys.at(x).cast::<Idx>()));
    let is_right = |each: &Loop| each.count("vpermi2b") >= 8 && each.count("vpgatherdd") == 0;
    let pipeline = Pipeline::new("p", (keys, table), out);
    check(&pipeline, g.schedule().vectorize(out.loops()[0], 64), "x86-64-linux-avx512_vbmi", is_right);
}

#[test]
fn strides_are_shuffles() {
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    let out = g.func("out", |[x, c]| input.at(2 * x + c) * 3.0);
    let [x, c] = out.loops();
    let mut s = g.schedule();
    s.layout(out, Layout::Interleaved(3)).bound(c, 0, 3).reorder([c, x]).unroll(c, 3).vectorize(x, 16);
    let is_right = |each: &Loop| each.count("vperm") >= 3 && each.mentions("xmm") == 0;
    check(&Pipeline::new("p", input, out), &s, AVX512, is_right);
}

#[test]
fn accumulators_stay_in_registers_and_addresses_are_added() {
    let g = Graph::new();
    let (a, b) = (g.input::<f32, 2>("a"), g.input::<f32, 2>("b"));
    let k = g.domain("k", 0, a.extents()[0]);
    let total = g.func("total", |[_, _]| 0.0f32);
    let ([x, y], [k]) = (total.coords(), k.coords());
    let update = total.at_mut((x, y)).add(a.at((k, y)) * b.at((x, k)));
    let out = g.func("out", |at| total.at(at));
    let mut s = g.schedule();
    let (tile, [k, x, y]) = (s.tile(out.loops(), [32, 4]), update.loops());
    s.tail(tile.outer[0], Tail::RoundUp)
        .tail(tile.outer[1], Tail::RoundUp)
        .compute_at(total, tile.outer[0])
        .reorder([x, y, k]);
    for [x, y] in [tile.inner, total.loops(), [x, y]] {
        s.vectorize(x, 32).unroll(y, 4);
    }
    let is_right = |each: &Loop| {
        each.count("vfmadd") >= 8
            && each.0.len() <= 3 * each.count("vfmadd")
            && each.mentions("(%rsp") + each.mentions("mul") + each.mentions("div") == 0
    };
    check(&Pipeline::new("p", (a, b), out).fast_math(), &s, AVX512, is_right);
}

#[test]
fn a_column_loads_each_row_once() {
    let g = Graph::new();
    let input = g.input::<u16, 2>("input");
    let out = g.func("out", |[x, y]| {
        let taps = (0..5).flat_map(|j| (0..3).map(move |i| input.at((x + i, y + j)) * ((2 * i + 3) * (j + 1)) as u16));
        taps.reduce(|sum, tap| sum + tap).unwrap()
    });
    let ([x, y], mut s) = (out.loops(), g.schedule());
    let (column, lane) = s.split(x, 32);
    s.tail(column, Tail::RoundUp).reorder([lane, y, column]).vectorize(lane, 32);
    // Three loads and a store; three multiplies along the row, and two down the column.
    let is_right = |each: &Loop| each.count("vpmullw") == 5 && each.mentions("(") - each.mentions("prefetch") == 4;
    check(&Pipeline::new("p", input, out), &s, AVX512, is_right);
}

#[test]
fn the_tail_of_an_update_is_masked_and_streams_are_fenced() {
    let g = Graph::new();
    let input = g.input::<f32, 1>("input");
    let total = g.func("total", |[x]| input.at(x));
    let update = total.at_mut(total.coords()).mul(input.at(total.coords()));
    let out = g.func("out", |at| total.at(at));
    let mut s = g.schedule();
    for x in [total.loops()[0], update.loops::<1>()[0], out.loops()[0]] {
        s.vectorize(x, 16);
    }
    for (compiler, text) in listings(&Pipeline::new("p", input, out), s.stream_stores(out), AVX512) {
        for wanted in ["{z}", "{%k", "vmovntps", "sfence"] {
            assert!(text.contains(wanted), "{compiler} has no {wanted}:\n{text}");
        }
        assert!(!text.contains("vmulss"), "{compiler} has scalar code:\n{text}");
    }
}

#[test]
fn rows_are_whole_lines_and_never_a_multiple_of_1024_bytes() {
    for (width, stride) in [(250, 272), (256, 272), (270, 272), (300, 304), (1024, 1040)] {
        let g = Graph::new();
        let stored = g.func("stored", |[x, y]| (x * y).cast::<f32>());
        let out = g.func("out", |[x, y]| stored.at((x, y)) + stored.at((x, y + 1)));
        let [x, y] = out.loops();
        let mut s = g.schedule();
        s.bound(x, 0, width).compute_at(stored, y);
        let stmt = emit(&Pipeline::new("p", (), out), &s, AVX512, Artifact::Stmt);
        assert!(stmt.contains(&format!("allocate stored: [f32; {}]", 2 * stride)), "{width}:\n{stmt}");
    }
}

#[test]
fn sums_that_outlive_their_loop_are_not_spilled_inside_it() {
    let g = Graph::new();
    let (input, weight, count) = (g.input::<u8, 3>("input"), g.input::<f32, 2>("weight"), g.param::<i32>("count"));
    let (scale, taps) = (g.param::<f32>("scale"), g.domain("taps", 0, count.cast::<Idx>()));
    let (row, [k]) = (g.func("row", |at| input.at(at).cast::<f32>()), taps.coords());
    let out = g.func("out", |[x, y, c]| {
        let first = (x.cast::<f32>() / scale).ceil().cast::<Idx>();
        taps.sum(weight.at((x, k)) * row.at((first + k, y, c))).cast::<u8>()
    });
    let ([x, y, _], mut s) = (out.loops(), g.schedule());
    s.interleaved(input, 3).interleaved(row, 3).interleaved(out, 3).vectorize(x, 32).compute_at(row, y);
    let pipeline = Pipeline::new("p", (input, weight, count, scale), out).fast_math();
    let mut loops = innermost_loops(&emit(&pipeline, &s, AVX2, Artifact::Assembly));
    loops.retain(|each| each.count("vfmadd231ps") > 0);
    assert!(!loops.is_empty() && loops.iter().all(|each| each.mentions("ymmword ptr [rsp") == 0), "{loops:#?}");
}
