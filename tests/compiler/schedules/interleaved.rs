//! `interleaved`, which stands for a layout, a bound, a reorder and an unroll.

use tintype::{AnyBuffer, AnyInputValue, Artifact, Context, ElementType, Func, Graph, Input, Layout, Pipeline};
use tintype::{Target, Update, mux};

use crate::fixtures::emit;

struct Soften<'g> {
    photo: Input<'g, u8, 3>,
    across: Func<'g, u16, 3>,
    add_tap: Update<'g>,
    soft: Func<'g, u8, 3>,
    pipeline: Pipeline<'g>,
}

fn soften(g: &Graph) -> Soften<'_> {
    let photo = g.input::<u8, 3>("photo");
    let (src, [tap]) = (photo.repeat_edge(), g.domain("taps", -1, 3).coords());
    let across = g.func("across", |[_, _, c]| mux(c, [1u16, 2, 3]));
    let [x, y, c] = across.coords();
    let add_tap = across.at_mut((x, y, c)).add(src.at((x + tap, y, c)).cast::<u16>());
    across.at_mut((x, y, 1)).add(7);
    let soft = g.func("soft", |[x, y, c]| ((across.at((x, y, c)) + across.at((x, y + 1, c))) / 8).cast::<u8>());
    Soften { photo, across, add_tap, soft, pipeline: Pipeline::new("soften", photo, soft).untyped() }
}

#[test]
fn it_gives_the_loops_of_the_directives_that_it_stands_for_wherever_it_comes() {
    let g = Graph::new();
    let Soften { photo, across, add_tap, soft, pipeline } = soften(&g);
    let ([x, y, c], [u, v, k], [tap, tap_u, tap_v, tap_k]) = (soft.loops(), across.loops(), add_tap.loops());

    let mut by_hand = g.schedule();
    by_hand.layout(photo, Layout::Interleaved(3)).layout(soft, Layout::Interleaved(3));
    by_hand.bound(c, 0, 3).reorder([c, x, y]).unroll(c, 3);
    by_hand.bound(k, 0, 3).reorder([k, u, v]).unroll(k, 3).reorder_storage([k, u, v]);
    by_hand.reorder([tap_k, tap, tap_u, tap_v]).unroll(tap_k, 3);
    let tile = by_hand.tile([x, y], [64, 8]);
    by_hand.vectorize(tile.inner[0], 16).compute_at(across, tile.outer[0]);

    let expected = pipeline.query(&by_hand).loop_nest().unwrap();

    for comes_first in [false, true] {
        let mut s = g.schedule();
        if comes_first {
            s.interleaved(photo, 3).interleaved(across, 3).interleaved(soft, 3);
        }
        let tile = s.tile([x, y], [64, 8]);
        s.vectorize(tile.inner[0], 16).compute_at(across, tile.outer[0]);
        if !comes_first {
            s.interleaved(photo, 3).interleaved(across, 3).interleaved(soft, 3);
        }
        assert_eq!(pipeline.query(&s).loop_nest().unwrap(), expected);

        let loaded = pipeline.schedule_from_json(&pipeline.schedule_to_json(&s).unwrap()).unwrap();
        assert!(loaded.to_string().contains(".interleaved(across, 3)"), "{loaded}");
        assert_eq!(pipeline.query(&loaded).loop_nest().unwrap(), expected);
    }
}

#[test]
fn mux_leaves_no_choice_once_the_channels_are_unrolled() {
    let g = Graph::new();
    let [red, green, blue] = ["red", "green", "blue"].map(|name| g.input::<u8, 2>(name));
    let rgb = g.func("rgb", |[x, y, c]| mux(c, [red, green, blue].map(|plane| plane.at((x, y)))));
    let pipeline = Pipeline::new("merge", (red, green, blue), rgb);
    let code = emit(&pipeline, g.schedule().interleaved(rgb, 3), "x86-64-linux", Artifact::Stmt);
    let planes = |line: &str| ["red[", "green[", "blue["].iter().filter(|plane| line.contains(*plane)).count();
    let stores: Vec<_> = code.lines().filter(|line| line.contains("rgb.rows[")).map(planes).collect();
    assert_eq!(stores, [1, 1, 1], "{code}");
}

#[test]
fn a_buffer_with_its_channels_first_is_refused_with_the_remedy() {
    let g = Graph::new();
    let Soften { soft, pipeline, .. } = soften(&g);
    let compiled = pipeline.jit(g.schedule().interleaved(soft, 3), &Target::host()).unwrap();
    let [photo, out] = [(); 2].map(|()| AnyBuffer::new(ElementType::U8, &[3, 8, 8]).unwrap());
    let error = compiled.run(&Context::new(), &[AnyInputValue::from(&photo)], &mut vec![out]).unwrap_err().to_string();
    assert!(error.contains("but `interleaved`") && error.contains("`permute`"), "{error}");
}
