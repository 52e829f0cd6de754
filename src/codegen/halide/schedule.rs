//! Writes the statements that schedule `algorithm`: one call of Halide's for each directive.

use super::expression::Body;
use super::loops::Loops;
use super::{names, specialized, used_stages};
use crate::ir::{
    DefinitionId, Diagnosed, DimensionDirective, Directive, ExprId, Layout, Location, LoopId, Placement, Program, Set,
    Signature, Source, StageId, StageKind, Step, Storage,
};

/// `program` is as `steps` schedule it.
pub fn schedule(
    program: &Program,
    signature: &Signature,
    steps: &[Step],
    conditions: &[(ExprId, Location)],
) -> Diagnosed<Vec<String>> {
    let (mut body, stages) = (Body::new(program), used_stages(program, signature));
    for (index, &argument) in signature.arguments.iter().enumerate() {
        let name = body.bind_argument(argument);
        body.line(format!("{name} = algorithm.arguments[{index}]"));
    }
    for &stage in &stages {
        body.line(format!("{0} = algorithm.stages[\"{0}\"]", names::stage(program, stage)));
    }
    conditions.iter().for_each(|&(condition, location)| specialized::assume(&mut body, program, condition, location));
    apply_defaults(&mut body, program, &stages, steps);

    // Our directives go in any order. Halide needs `atomic` before loops change, and loops before they are named.
    // `True` spares it a proof of associativity, which it cannot find for every operator.
    for step in steps {
        if let Directive::Atomic(definition) = step.directive {
            body.line(format!("{}.atomic(True)", names::definition(program, definition)));
        }
    }
    let mut loops = Loops::new(program, stages.iter().flat_map(|&stage| program.definitions_of(stage)), steps);
    for step in steps {
        if let Directive::Loops(directive) = &step.directive {
            loops.write(&mut body, directive, step);
        }
    }
    for step in steps {
        if let Directive::ComputeWith { follower, leader } = step.directive {
            loops.merge(&mut body, follower, leader, step);
        }
    }
    steps.iter().for_each(|step| apply(&mut body, program, signature, &loops, step));
    body.finish()
}

/// Says what we do where a schedule is silent, and Halide would do otherwise or warn.
fn apply_defaults(body: &mut Body<'_>, program: &Program, stages: &[StageId], steps: &[Step]) {
    let (mut placed, mut touched) = (Set::default(), Set::default());
    let owner = |id: &LoopId| program.loop_name(*id).definition;
    for step in steps {
        match &step.directive {
            Directive::Place(stage, Placement::Compute, _) => _ = placed.insert(*stage),
            Directive::Loops(directive) => touched.extend(directive.loops().first().map(owner)),
            Directive::ComputeWith { follower, leader } => touched.extend([follower, leader].map(owner)),
            Directive::Atomic(definition) => _ = touched.insert(*definition),
            _ => {}
        }
    }
    for &id in stages {
        let stage = program.stage(id);
        let is_inline = matches!(stage.kind, StageKind::Reduction) && !stage.coords.is_empty();
        if !(stage.updates.is_empty() || is_inline || placed.contains(&id)) {
            body.line(format!("{}.compute_root()", names::stage(program, id)));
        }
        let is_idle = |each: &DefinitionId| each.index > 0 && !is_inline && !touched.contains(each);
        for update in program.definitions_of(id).filter(is_idle) {
            body.line(format!("{}.unscheduled()", names::definition(program, update)));
        }
    }
}

fn apply(body: &mut Body<'_>, program: &Program, signature: &Signature, loops: &Loops<'_>, step: &Step) {
    let dimension = |id: &LoopId| format!("hl.Var(\"{}\")", names::variable(program, *id));
    let (subject, call) = match step.directive {
        Directive::Place(stage, what, level) => {
            let method = match what {
                Placement::Compute => "compute_at",
                Placement::Store => "store_at",
                Placement::Allocate => "hoist_storage",
            };
            (names::stage(program, stage), format!("{method}({})", loops.level(level)))
        }
        Directive::Memoize(stage) => (names::stage(program, stage), "compute_root().memoize()".into()),
        Directive::StoreIn(stage, storage) => {
            let memory = match storage {
                Storage::Heap => "Heap",
                Storage::Stack => "Stack",
                Storage::Register => "Register",
            };
            (names::stage(program, stage), format!("store_in(hl.MemoryType.{memory})"))
        }
        Directive::Dimension(id, directive) => {
            let (method, values) = match directive {
                DimensionDirective::Bound { min, extent } => {
                    ("bound", [min, extent].map(|value| body.value(value, step.location)).join(", "))
                }
                DimensionDirective::AlignBounds { modulus, remainder } => {
                    ("align_bounds", format!("{modulus}, {}", remainder % modulus))
                }
                DimensionDirective::AlignStorage(elements) => ("align_storage", elements.to_string()),
                DimensionDirective::FoldStorage(size) => ("fold_storage", size.to_string()),
            };
            (loops.owner(id), format!("{method}({}, {values})", dimension(&id)))
        }
        Directive::ReorderStorage(ref ids) if ids.len() > 1 => {
            let dimensions: Vec<_> = ids.iter().map(dimension).collect();
            (loops.owner(ids[0]), format!("reorder_storage([{}])", dimensions.join(", ")))
        }
        Directive::Prefetch { source: Source::Input(id), .. } if program.input(id).table.is_some() => {
            return body.refuse(step.location, "this `prefetch`", "Halide cannot prefetch a constant buffer");
        }
        Directive::Prefetch { source, at, distance } => {
            let (source, variable) = (names::source(program, source), loops.variable(at));
            (loops.owner(at), format!("prefetch({source}, {variable}, {variable}, {distance})"))
        }
        Directive::Layout(source, layout) => return declare_layout(body, program, source, layout),
        Directive::Interleaved(image @ Source::Stage(id, _), _) if !signature.passes(image) => {
            let mut dimensions: Vec<_> = program.stage(id).loops.iter().map(dimension).collect();
            dimensions.rotate_right(1);
            (names::stage(program, id), format!("reorder_storage([{}])", dimensions.join(", ")))
        }
        Directive::Interleaved(image, channels) => {
            return declare_layout(body, program, image, Layout::Interleaved(channels));
        }
        Directive::SingleThread(_) => {
            return body.refuse(
                step.location,
                "`gpu_single_thread`",
                "there it names one definition, and here a stage",
            );
        }
        Directive::GpuConstant(_) => {
            return body.refuse(step.location, "`gpu_constant`", "Halide builds its kernels once for all values");
        }
        Directive::Specialize(..) => {
            let reason = "there it changes one stage's loops, and here the whole schedule";
            return body.refuse(step.location, "`specialize`", reason);
        }
        // Halide has no such hint.
        Directive::StreamStores(_) => return,
        // These have been written, or have changed the program itself.
        Directive::Loops(_)
        | Directive::Atomic(_)
        | Directive::ComputeWith { .. }
        | Directive::ReorderStorage(_)
        | Directive::Redirect { .. }
        | Directive::Replace(_) => return,
    };
    body.line(format!("{subject}.{call}"));
}

fn declare_layout(body: &mut Body<'_>, program: &Program, source: Source, layout: Layout) {
    let strides = match layout {
        Layout::Planar => return,
        Layout::Interleaved(channels) => {
            format!("dim(0).set_stride({channels}).dim({}).set_stride(1)", program.rank_of(source) - 1)
        }
        Layout::ChannelsFirst(channels) => format!("dim(1).set_stride({channels})"),
        Layout::DenseAlong(d) => format!("dim(0).set_stride(hl.Expr()).dim({d}).set_stride(1)"),
        Layout::Strided => "dim(0).set_stride(hl.Expr())".into(),
    };
    body.line(names::on_buffers(program, source, &strides));
}
