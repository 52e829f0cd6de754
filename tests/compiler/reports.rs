//! What the target word `profile` does to the code, and the web page that shows a profile.

use tintype::{Artifact, Backend, Buffer, Context, Graph, Pipeline};

use crate::fixtures::{BoxSum, emit, target};

#[test]
fn only_the_word_adds_code_and_kernels_never_get_any() {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    for (schedule, machine) in [(p.in_strips(), "host"), (p.through_shared_memory(), "host-vulkan")] {
        for kind in [Artifact::Stmt, Artifact::CSource] {
            let [plain, profiled] =
                ["", "-profile"].map(|word| emit(&p.pipeline, &schedule, &format!("{machine}{word}"), kind));
            assert!(
                !plain.contains("prof") && !plain.contains("probe") && !plain.contains("volatile uint64"),
                "{plain}"
            );
            assert!(profiled.contains("tin_profile_begin("), "{profiled}");
        }
    }
    for kind in [Artifact::DeviceCode, Artifact::Wgsl, Artifact::Launches] {
        let [plain, profiled] = ["host-vulkan", "host-vulkan-profile"]
            .map(|machine| emit(&p.pipeline, &p.through_shared_memory(), machine, kind));
        assert_eq!(plain, profiled, "{kind}");
    }
}

#[test]
fn variants_are_all_profiled_or_none() {
    let g = Graph::new();
    let (p, s) = (BoxSum::new(&g), g.schedule());
    let variants = [(&s, target("x86-64-linux-avx2-profile")), (&s, target("x86-64-linux"))];
    let error = p.pipeline.emitter(variants).unwrap_err().to_string();
    assert!(error.contains("only one has `profile`"), "{error}");
}

#[test]
fn the_page_has_the_loops_and_the_code_and_needs_no_other_file() {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let page = emit(&p.pipeline, &p.in_strips(), "host", Artifact::StmtHtml);
    for part in ["<h1>box_sum</h1>", "Loop nest", "sum.y.outer", "times over", "Lowered code", "tin_parallel_for"] {
        assert!(page.contains(part), "no `{part}` in {page}");
    }
    assert_eq!(page.matches("<details").count(), page.matches("</details>").count());
    assert!(["src=", "href=", "url(", "@import"].iter().all(|link| !page.contains(link)));
}

#[test]
fn names_stay_text_in_a_report() {
    let report = |name: &str| {
        let g = Graph::new();
        let input = g.input::<i32, 1>(&format!("{name}0"));
        let first = g.func(&format!("{name}1"), |[x]| input.at(x) + 1);
        let last = g.func(&format!("{name}2"), |[x]| first.at(x) * 2);
        let mut s = g.schedule();
        s.compute_root(first).parallel(last.loops()[0]);
        let (pipeline, target) =
            (Pipeline::new(name, input, last), target("host-profile").with_backend(Backend::Cranelift));
        let (context, values, mut out) = (Context::new(), Buffer::new([77]).unwrap(), Buffer::new([77]).unwrap());
        let error = pipeline.report(&s, &target, &context.take_profile(), &values, &mut out).unwrap_err();
        assert!(error.to_string().contains("the profile has no call of"), "{error}");
        pipeline.jit(&s, &target).unwrap().run(&context, &values, &mut out).unwrap();
        pipeline.report(&s, &target, &context.take_profile(), &values, &mut out).unwrap()
    };
    let (plain, awkward) = (report("plain"), report("\"'></title></script>\n<script>x&lt;<!--"));
    assert!(plain.contains("0..77") && plain.contains("<td>plain1<td>"), "{plain}");
    assert!(awkward.contains("<td>&quot;&#39;&gt;&lt;/title&gt;&lt;/script&gt;?&lt;script&gt;x&amp;lt;&lt;!--1<td>"));
    // Colouring may cut a name into other pieces; every other tag must be the same.
    let tags = |page: &str| {
        let names = page.split('<').map(|rest| rest.split([' ', '>']).next().unwrap().to_owned());
        names.filter(|name| name != "i" && name != "/i").collect::<Vec<_>>()
    };
    assert_eq!(tags(&plain), tags(&awkward));
}

#[test]
fn a_report_refuses_arguments_that_no_call_takes() {
    let g = Graph::new();
    let (p, profile) = (BoxSum::new(&g), Context::new().take_profile());
    let row = tintype::AnyBuffer::new(tintype::ElementType::U16, &[8]).unwrap();
    let values: [tintype::AnyInputValue; 2] = [(&row).into(), 3u16.into()];
    for (values, cause) in [(&values[..1], "takes 2 inputs"), (&values[..], "`input` cannot cover [0..8]")] {
        let mut outputs = [tintype::AnyBuffer::new(tintype::ElementType::U16, &[8, 8]).unwrap()];
        let error = p.pipeline.report(&g.schedule(), &target("host"), &profile, values, &mut outputs).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
