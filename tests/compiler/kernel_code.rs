//! What an API's kernels depend on: its own abilities and faults, and nothing else in the target.

use tintype::{Artifact, Expr, Graph, Pipeline, select};

use crate::fixtures::emit;

const APIS: [&str; 3] = ["vulkan", "cuda", "opencl"];

/// Vectors on the CPU, and then kernels with relaxed floats, narrow integers, shared memory and wide accesses.
fn mixed(target: &str, kind: Artifact) -> String {
    let g = Graph::new();
    let (input, gain) = (g.input::<u16, 2>("input"), g.param::<f32>("gain"));
    let src = input.repeat_edge();
    let first = g.func("first", |[x, y]| (src.at((x, y)) / 3 + src.at((x + 1, y))).cast::<f32>() * gain + 1.0);
    let curve = g.func("curve", |[x, y]| (first.at((x, y)) * gain + 0.5).exp() / first.at((x - 1, y)));
    let words = g.func("words", |[x, y]| (curve.at((x, y - 1)) + curve.at((x, y + 1))).cast::<i16>());
    let output = g.func("output", |[x, y]| {
        let (a, b) = (words.at((x, y)), words.at((x / 2, y % 3)));
        select(a.lt(b), a.max(-b), (a >> 8) + (b & 1)).cast::<i8>()
    });
    let mut s = g.schedule();
    s.compute_root(first).vectorize(first.loops()[0], 16).parallel(first.loops()[1]);
    let tile = s.compute_root(words).gpu_tile(words.loops(), [16, 4]);
    s.compute_at(curve, tile.blocks[0]).gpu_threads(curve.loops());
    let patch = s.tile(output.loops(), [4, 2]);
    s.vectorize(patch.inner[0], 4).unroll(patch.inner[1], 2).gpu_tile(patch.outer, [8, 8]);
    emit(&Pipeline::new("mixed", (input, gain), output).fast_math(), &s, target, kind)
}

/// Each kernel of the bundle, in order, from its name on.
fn kernels(target: &str) -> Vec<String> {
    let listing = mixed(target, Artifact::DeviceCode);
    // What ends one is the mark of the next one's comment.
    let each = listing.split(" The kernel of ").skip(1).map(|code| code.rsplit_once('\n').unwrap().0.trim_end());
    each.map(String::from).collect()
}

#[test]
fn kernels_are_the_same_for_every_host_and_back_end() {
    let for_host = |host: &str| kernels(&format!("{host}-{}", APIS.join("-")));
    let expected = for_host("x86-64-linux-cranelift");
    assert_eq!(expected.len(), 2 * APIS.len());
    assert!(expected[2].contains("fma.rn.f32"), "{}", expected[2]);
    for host in ["x86-64-linux-avx2-cranelift", "x86-64-linux-avx512-c", "arm-64-linux", "portable"] {
        assert!(for_host(host) == expected, "{host}");
    }
}

#[test]
fn an_apis_kernels_are_the_same_alone_as_beside_others() {
    let mut apis = APIS.map(|api| (api, kernels(&format!("host-{api}"))));
    for _ in 0..apis.len() {
        let target = format!("host-{}", apis.each_ref().map(|(api, _)| *api).join("-"));
        assert!(kernels(&target).iter().eq(apis.iter().flat_map(|(_, alone)| alone)), "{target}");
        apis.rotate_left(1);
    }
}

type Define = for<'g> fn(Expr<'g, u32>) -> Expr<'g, u32>;

/// How often each API's lowered kernel has `text` in its body.
fn count_in_each(text: &str, define: Define) -> [usize; APIS.len()] {
    let g = Graph::new();
    let input = g.input::<u32, 1>("input");
    let output = g.func("output", |[x]| define(input.at(x)));
    let mut s = g.schedule();
    s.gpu_tile(output.loops(), [32]);
    let target = format!("host-{}", APIS.join("-"));
    let stmt = emit(&Pipeline::new("words", input, output).fast_math(), &s, &target, Artifact::Stmt);
    let body = |api: &str| stmt.split_once(&format!(" for {api} {{\n")).unwrap().1.split("\n}").next().unwrap();
    APIS.map(|api| body(api).matches(text).count())
}

/// The APIs that use the opaque zero more often than for a plain sum.
fn apis_that_hide(define: Define) -> Vec<&'static str> {
    let (plain, counts) = (count_in_each("zero", |word| word + 1), count_in_each("zero", define));
    (0..APIS.len()).filter(|&api| counts[api] > plain[api]).map(|api| APIS[api]).collect()
}

#[test]
fn each_api_has_only_its_own_workarounds() {
    // Any kernel has the large constants of narrowed coordinates.
    assert_eq!(count_in_each("zero", |word| word + 1).map(|count| count > 0), APIS.map(|api| api == "opencl"));
    assert_eq!(apis_that_hide(|word| word.max((-word.cast::<i32>()).cast::<u32>())), APIS);
    let compared = apis_that_hide(|word| word.cast::<i16>().lt((word * 3).cast::<i16>()).cast::<u32>());
    assert_eq!(compared, ["vulkan", "opencl"]);
    assert_eq!(apis_that_hide(|word| word.cast::<i8>().cast::<u32>()), ["vulkan"]);
    assert_eq!(apis_that_hide(|word| (word << 8) | (word >> 8)), ["vulkan"]);
    assert_eq!(apis_that_hide(|word| word & 1), ["vulkan"]);
}

#[test]
fn guards_and_clamps_take_32_bits() {
    let g = Graph::new();
    let input = g.input::<u8, 2>("input");
    let src = input.repeat_edge();
    let out = g.func("out", |[x, y]| src.at((x - 1, y)) + src.at((x + 1, y + 2)));
    let mut s = g.schedule();
    s.gpu_tile(out.loops(), [32, 8]);
    let ptx = emit(&Pipeline::new("p", input, out), &s, "host-cuda", Artifact::DeviceCode);
    let mut words =
        ptx.split_whitespace().filter(|word| ["min.", "max.", "setp."].iter().any(|op| word.starts_with(op)));
    assert!(ptx.contains("min.s32") && words.all(|word| word.ends_with("32")), "{ptx}");
}

#[test]
fn an_update_left_on_the_cpu_gets_a_warning() {
    let g = Graph::new();
    let input = g.input::<u8, 1>("input");
    let levels = g.func("levels", |[x]| input.at(x) / 2);
    let counts = g.func("counts", |[_]| 0u32);
    let all = g.domain("all", 0, 100);
    let (line, count) = (line!(), counts.at_mut(levels.at(all.coords()).cast::<tintype::Idx>()).add(1));
    let out = g.func("out", |[x]| counts.at(x % 128));
    let (pipeline, mut s) = (Pipeline::new("p", input, out), g.schedule());
    let warnings = |s: &_| pipeline.jit(s, &"host-vulkan".parse().unwrap()).unwrap().warnings().to_vec();
    s.gpu_tile(out.loops(), [32]);
    assert_eq!(warnings(&s), [], "the CPU's part comes before any kernel");
    s.compute_root(levels).gpu_tile(levels.loops(), [32]);
    let [warning] = &warnings(&s)[..] else { panic!("{:?}", warnings(&s)) };
    assert!(
        warning.cause().starts_with("update 1 of `counts` runs on the CPU") && warning.remedy().contains("`gpu_tile`")
    );
    assert_eq!(warning.location().line(), line);
    s.gpu_single_thread(counts).atomic(count).gpu_tile(count.loops::<1>(), [32]);
    assert_eq!(warnings(&s), []);
}

#[test]
fn a_rough_quotient_reaches_every_api() {
    assert!(!count_in_each("rough_div", |word| (1e9 / word.cast::<f32>()).cast::<u32>()).contains(&0));
}
