//! A stage whose values a `select` discards is not computed, and nothing else changes.

use tintype::{Buffer, Context, ElementType, Expr, Func, Graph, Idx, Input, Pipeline, Schedule, select};

use crate::harness::{Case, Grid, Region, list, rows, scalar};

type Stage<'g> = Func<'g, i32, 1>;

/// `out` is made of `a` and `b`, and `a` of `source`.
struct Choice<'g> {
    mask: Input<'g, u8, 1>,
    flag: Expr<'g, bool>,
    source: Stage<'g>,
    a: Stage<'g>,
    b: Stage<'g>,
}

impl<'g> Choice<'g> {
    fn new(g: &'g Graph) -> Self {
        let source = g.func("source", |[x]| (x * 7).cast::<i32>());
        let (a, b) = (g.func("a", |[x]| source.at(x) ^ source.at(x + 1)), g.func("b", |[x]| (x * x).cast::<i32>()));
        Choice { mask: g.input("mask"), flag: g.param("flag"), source, a, b }
    }

    /// Of `source`, `a` and `b`, for 64 outputs. The mask is set in its cells 1 and 3. It also checks the answers.
    fn points_computed(&self, out: Stage<'g>, s: &Schedule<'g>, flag: bool) -> [u64; 3] {
        let mut case = Case::new(list![self.mask, self.flag], list![out]);
        let cells = || Grid::from_raw(ElementType::U8, &Region::new([-80], [160]), |at| at as u64 % 2).into();
        case.call_each(rows(), |_| vec![cells(), scalar(flag)]).on_cpu(s);

        let p = Pipeline::new("p", (self.mask, self.flag), out);
        let (compiled, context) = (p.jit(s, &"host-profile".parse().unwrap()).unwrap(), Context::new());
        let mask = Buffer::from_fn([64], |[x]| (x % 2) as u8).unwrap();
        compiled.run(&context, (&mask, flag), &mut Buffer::new([64]).unwrap()).unwrap();
        let stages = context.take_profile().pipelines.remove(0).stages;
        ["source", "a", "b"]
            .map(|name| stages.iter().find(|stage| stage.name == name).map_or(0, |stage| stage.points_computed))
    }

    fn at_root(&self, g: &'g Graph) -> Schedule<'g> {
        let mut s = g.schedule();
        s.compute_root(self.source).compute_root(self.a).compute_root(self.b);
        s
    }

    fn in_tiles(&self, g: &'g Graph, out: Stage<'g>) -> Schedule<'g> {
        let mut s = g.schedule();
        let (tile, _) = s.split(out.loops()[0], 16);
        s.compute_at(self.source, tile).compute_at(self.a, tile).compute_at(self.b, tile);
        s
    }
}

#[test]
fn a_parameter_chooses_what_is_computed() {
    let g = Graph::new();
    let c @ Choice { flag, a, b, .. } = Choice::new(&g);
    let r = g.domain("r", 0, 1);
    let plain = g.func("out", |[x]| select(flag, a.at(x), b.at(x)));
    let summed = g.func("out", |[x]| select(!flag, r.sum(b.at(x + r.coords()[0])), a.at(x) + 1));
    for out in [plain, summed] {
        assert_eq!(c.points_computed(out, &c.at_root(&g), true), [65, 64, 0]);
        assert_eq!(c.points_computed(out, &c.at_root(&g), false), [0, 0, 64]);
    }
    let both = g.func("out", |[x]| select(flag, a.at(x), b.at(x)) + a.at(x));
    assert_eq!(c.points_computed(both, &c.at_root(&g), false), [65, 64, 64]);
}

#[test]
fn a_mask_chooses_for_each_tile() {
    let g = Graph::new();
    let c @ Choice { mask, source, a, b, .. } = Choice::new(&g);
    let cells = g.func("cells", |[x]| mask.at(x).gt(0));
    let in_tiles = |out| c.in_tiles(&g, out);
    let masked = g.func("out", |[x]| select(cells.at(x / 16), a.at(x), b.at(x)));
    assert_eq!(c.points_computed(masked, &in_tiles(masked), true), [34, 32, 32]);
    assert_eq!(c.points_computed(masked, in_tiles(masked).compute_root(cells), true), [34, 32, 32]);
    // A window that slides must not miss a tile.
    assert_eq!(c.points_computed(masked, in_tiles(masked).store_root(source), true), [65, 32, 32]);
    let speckled = g.func("out", |[x]| select(cells.at(x), a.at(x), b.at(x)));
    assert_eq!(c.points_computed(speckled, &in_tiles(speckled), true), [68, 64, 64]);
    let sides = g.func("out", |[x]| select(x.lt(20), a.at(x), b.at(x)));
    assert_eq!(c.points_computed(sides, &in_tiles(sides), true), [34, 32, 48]);
}

#[test]
fn a_coordinate_is_computed_though_what_it_reads_is_discarded() {
    let g = Graph::new();
    let c @ Choice { flag, a, b, .. } = Choice::new(&g);
    let out = g.func("out", |[x]| select(flag, b.at(a.at(x).cast::<Idx>().clamp(0, 9)), 0));
    assert_eq!(c.points_computed(out, &c.at_root(&g), false), [65, 64, 0]);
}

#[test]
fn a_requirement_fails_on_either_side() {
    let g = Graph::new();
    let Choice { flag, a, b, .. } = Choice::new(&g);
    let checked = g.func("checked", |[x]| a.at(x).require(a.at(x).lt(0), "negative", &[]));
    let out = g.func("out", |[x]| select(flag, checked.at(x), b.at(x)));
    let mut s = g.schedule();
    s.compute_root(a).compute_root(checked);
    let compiled = Pipeline::new("p", flag, out).jit(&s, &"host".parse().unwrap()).unwrap();
    let error = compiled.run(&Context::new(), false, &mut Buffer::new([8]).unwrap()).unwrap_err();
    assert!(error.to_string().contains("negative"), "{error}");
}

#[test]
fn a_kernel_is_skipped_too() {
    let g = Graph::new();
    let c @ Choice { flag, source, a, b, .. } = Choice::new(&g);
    let out = g.func("out", |[x]| select(flag, a.at(x), b.at(x)));
    let (mut case, mut s) = (Case::new(list![flag], list![out]), c.at_root(&g));
    for stage in [source, a, out] {
        s.gpu_tile(stage.loops(), [16]);
    }
    case.call_each(rows(), |_| vec![scalar(true)]).call_each(rows(), |_| vec![scalar(false)]).on_gpu(&s);
    let code = case.kernel_code(&s);
    let guarded = code.split_once("if flag").unwrap_or_else(|| panic!("{code}")).1;
    assert_eq!(guarded.matches("tin_run(").count(), 3, "{code}");
}
