//! Mistakes in an algorithm, or in the list of a pipeline's parameters and outputs.

use tintype::{AnyExpr, AnyFunc, Artifact, ElementType, Extern, Graph, Idx, Pipeline, Target};

use super::transcript::Transcript;

/// The mistakes that `build` makes. They are reported even by a pipeline that uses none of it.
fn made_by(build: impl FnOnce(&Graph)) -> Transcript {
    let (g, mut t) = (Graph::new(), Transcript::default());
    build(&g);
    t.refusal(&g, &Pipeline::new("p", (), g.func("zero", |[]| 0u8)), |_| {});
    t
}

/// A mistake in an expression counts once a stage has it.
fn define<'g, const N: usize>(g: &'g Graph, values: [AnyExpr<'g>; N]) {
    g.any_func("user", 0, |_| values.into());
}

#[test]
fn types() {
    made_by(|g| {
        let [byte, int, real, flag] = [ElementType::U8, ElementType::I32, ElementType::F32, ElementType::Bool]
            .map(|element| g.any_param("value", element));
        define(
            g,
            [
                byte + real,
                byte + 256,
                int * 0.5,
                300 - byte,
                byte.typed::<f32>().into(),
                byte.reinterpret(ElementType::F32),
                int.sqrt(),
                real << real,
                real % real,
                flag + flag,
                real.count_ones(),
                int.cast(ElementType::I64).widening_add(1),
                int.select(byte, byte),
                flag.select(byte, real),
                int.saturating_cast(ElementType::F32),
                byte.lerp(byte, int),
                flag.lerp(flag, byte),
            ],
        );
    })
    .check();
}

#[test]
fn lists() {
    made_by(|g| {
        let (byte, real) = (g.param::<u8>("byte"), g.any_param("real", ElementType::F32));
        define(
            g,
            [
                tintype::mux::<u8>(byte, [0u8; 0]).into(),
                real.mux(&[real]),
                AnyExpr::from(byte).mux(&[byte.into(), real]),
                (byte + [byte; 0].into_iter().sum::<tintype::Expr<u8>>()).into(),
            ],
        );
    })
    .check();
}

#[test]
fn shapes() {
    made_by(|g| {
        let (image, zero) = (g.any_input("image", ElementType::U8, 2), g.constant::<Idx>(0));
        let pair = AnyFunc::from(g.func("pair", |[_]| (1u8, 2u8)));
        g.any_input("deep", ElementType::U8, 7);
        g.any_func("empty", 1, |_| vec![]);
        define(g, [image.at(&[zero]), pair.at(&[zero])]);
        g.table("short", [2, 2], &[1u8, 2, 3]);
        g.table::<u8, 1>("none", [0], &[]);
        g.any_table("flags", ElementType::Bool, &[2], &[0, 2]);
        g.any_domain("lopsided", &[zero], &[zero, zero]);
        g.domain("measured", 0, image.at(&[zero, zero]).typed::<u8>().cast::<Idx>());
    })
    .check();
}

#[test]
fn dimension_names() {
    made_by(|g| {
        g.any_input("image", ElementType::U8, 2).with_dimensions(&["x"]);
        g.func("flat", |[_, _]| 0u8).with_dimensions(["i", "i"]);
        g.domain("taps", 0, 3).with_dimensions([""]);
    })
    .check();
}

#[test]
fn updates() {
    made_by(|g| {
        let (r, other) = (g.domain("r", 0, 9), g.domain("other", 0, 9));
        let ([i], [j]) = (r.coords(), other.coords());
        let [counts, early] = ["counts", "early"].map(|name| g.func(name, |[_, _]| 0i32));
        let [x, y] = counts.coords();
        g.func("reader", |[x]| early.at((x, x)));
        early.at_mut((0, 0)).add(1);
        counts.at_mut((i, j)).add(1);
        counts.at_mut((x, y + 1)).add(1);
        counts.at_mut((x, y)).add(counts.at((x - 1, y)));
        AnyFunc::from(counts).at_mut(&[x, y]).set(AnyExpr::from(g.constant::<f32>(1.0)));
        g.func("real", |[]| 0f32).at_mut(()).xor(1.0);
        g.func("flag", |[]| false).at_mut(()).add(true);
        g.func("place", |[x]| x).at_mut(0).set(1);
        g.extern_stage::<u8, 1>("foreign", Extern::c("foreign"), |_| vec![]).at_mut(0).set(1);
        g.extern_stage::<u8, 1>("vague", Extern::c("vague"), |[x]| vec![x.into()]);
        r.sum(i);
    })
    .check();
}

#[test]
fn other_graphs() {
    let (g, other, mut t) = (Graph::new(), Graph::new(), Transcript::default());
    let (mine, theirs) = (g.func("mine", |[_]| 0u8), other.func("theirs", |[_]| 0u8));
    let p = Pipeline::new("p", (), mine);
    t.mistakes(p.jit(&other.schedule(), &Target::host()));
    t.refusal(&g, &p, |s| _ = s.rfactor(theirs.loops()));
    define(&g, [(mine.at(0) + theirs.at(0)).into()]);
    t.refusal(&g, &p, |s| _ = s.compute_root(theirs));
    t.check();
}

#[test]
fn signatures() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let (image, gain, table) = (g.input::<u8, 1>("image"), g.param::<u8>("gain"), g.table("table", [1], &[7u8]));
    let out = g.func("out", |[x]| image.at(x) * gain);
    let place = AnyFunc::from(g.func("place", |[x]| x));
    t.refusal(&g, &Pipeline::new("p", (), Vec::<AnyFunc>::new()), |_| {});
    t.refusal(&g, &Pipeline::new("p", (image, gain, gain, table), (out, out)), |_| {});
    t.refusal(&g, &Pipeline::new("p", (), vec![place]), |_| {});
    t.refusal(&g, &Pipeline::new("p", image, out), |_| {});
    t.refusal(&g, &Pipeline::new("p", gain, out), |_| {});
    t.refusal(&g, &Pipeline::new("p", (image, gain), out).require(image.at(0).gt(0), "it is lit"), |_| {});
    t.refusal(&g, &Pipeline::new("p", (image, gain, gain + 1), out), |_| {});
    t.check();
}

#[test]
fn stray_variables() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let (image, r) = (g.input::<u8, 1>("image"), g.domain("r", 0, 3));
    let ([i], [theirs]) = (r.coords(), g.func("first", |[x]| image.at(x)).coords());
    let (stride, updated) = (g.schedule().stride(image, 0), g.func("updated", |[_]| 0u8));
    updated.at_mut(i).add(image.at(theirs));
    let outputs = (
        g.func("bare", |[x]| image.at(x + i)),
        g.func("narrowed", |[x]| r.where_(|[i]| i.gt(0)).sum(image.at(x + i))),
        g.func("borrowing", |[_]| image.at(theirs)),
        g.func("strided", |[_]| image.at(stride)),
        updated,
    );
    t.refusal(&g, &Pipeline::new("p", image, outputs), |_| {});
    t.check();
}

#[test]
fn unbounded_accesses() {
    let (g, mut t) = (Graph::new(), Transcript::default());
    let (keys, values) = (g.input::<i32, 1>("keys"), g.input::<f32, 1>("values"));
    let found = g.func("found", |[x]| values.at(keys.at(x).cast::<Idx>()));
    t.refusal(&g, &Pipeline::new("p", (keys, values), found), |_| {});
    let ([r], counts) = (g.domain("r", 0, 9).coords(), g.func("counts", |[_]| 0u32));
    counts.at_mut(keys.at(r).cast::<Idx>()).add(1);
    t.refusal(&g, &Pipeline::new("p", keys, counts), |_| {});
    t.check();
}

#[test]
fn linking() {
    let (g, mut t, host) = (Graph::new(), Transcript::default(), Target::host());
    let closure = g.extern_stage::<u8, 1>("closure", Extern::rust(|_, _| Ok(())), |_| vec![]);
    let named = g.extern_stage::<u8, 1>("named", Extern::c("fill"), |_| vec![]);
    let misnamed = g.extern_stage::<u8, 1>("misnamed", Extern::c("tin_fill"), |_| vec![]);
    t.mistakes(Pipeline::new("p", (), named).jit(&g.schedule(), &host));
    for (name, stage) in [("p", closure), ("fill", named), ("two words", misnamed)] {
        t.mistakes(Pipeline::new(name, (), stage).emit(&g.schedule(), &host, Artifact::CSource));
    }
    t.check();
}
