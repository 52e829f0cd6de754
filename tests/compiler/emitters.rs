//! Several files from one compilation.

use tintype::{Artifact, Graph, Pipeline};

use crate::fixtures::{BoxSum, target};

#[test]
fn a_file_does_not_depend_on_the_others() {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let (s, target) = (p.in_two_kernels(), target("x86-64-linux-vulkan"));
    let mut emitter = p.pipeline.emitter([(&s, target.clone())]).unwrap();
    for kind in ["c_source", "c_header", "rust", "object", "static_library", "wgsl", "launches", "device_code"] {
        let kind: Artifact = kind.parse().unwrap();
        assert!(emitter.emit(kind).unwrap() == p.pipeline.emit(&s, &target, kind).unwrap(), "{kind}");
    }
}

#[test]
fn the_graph_can_grow_meanwhile() {
    let g = Graph::new();
    let p = BoxSum::new(&g);
    let (s, target) = (p.in_strips(), target("x86-64-linux"));
    let before = p.pipeline.emit(&s, &target, Artifact::Stmt).unwrap();
    let mut emitter = p.pipeline.emitter([(&s, target)]).unwrap();
    g.func("later", |[x]| x.cast::<u8>());
    assert!(emitter.emit(Artifact::Stmt).unwrap() == before);
}

#[test]
fn warnings_are_those_of_the_jit_each_once() {
    let g = Graph::new();
    let ramp = g.func("ramp", |[x]| x.cast::<u8>());
    let (pipeline, [x], mut s) = (Pipeline::new("ramp", (), ramp), ramp.loops(), g.schedule());
    s.bound(x, 0, 3).vectorize(x, 8);
    let compiled = pipeline.jit(&s, &target("host")).unwrap();
    assert_eq!(compiled.warnings().len(), 1);

    let mut emitter = pipeline.emitter([(&s, target("host"))]).unwrap();
    for kind in [Artifact::Object, Artifact::Stmt] {
        emitter.emit(kind).unwrap();
        assert_eq!(emitter.warnings(), compiled.warnings(), "{kind}");
    }
}
