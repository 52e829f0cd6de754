//! The ways to make a case smaller, numbered so that two processes can agree on one.

use tintype::Type;

use crate::case::{Arg, Case, Definition, Directive, InputKind, Loop, StageKind, flattened, remove_directive};
use crate::expr::{Expr, Op, is_float};
use crate::harness::Layout;
use crate::harness::trial::Shape;
use crate::{build, reach};

pub enum Shrunk {
    To(Case),
    /// The edit would make the case slow, or its answer depend on the schedule.
    Unfit,
    NoSuchEdit,
}

/// Passes over so many edits, and then makes one.
struct Countdown(usize);

impl Countdown {
    /// Which of `count` edits to make, if one of them is due.
    fn among(&mut self, count: usize) -> Option<usize> {
        let due = (self.0 < count).then_some(self.0);
        self.0 = self.0.wrapping_sub(count);
        due
    }

    fn replace<T>(&mut self, slot: &mut T, mut smaller: Vec<T>) -> bool {
        self.among(smaller.len()).map(|index| *slot = smaller.swap_remove(index)).is_some()
    }

    fn remove_one<T>(&mut self, items: &mut Vec<T>, least: usize) -> bool {
        items.len() > least && self.among(items.len()).map(|index| items.remove(index)).is_some()
    }
}

pub fn shrink(case: &Case, edit: usize) -> Shrunk {
    let (mut smaller, countdown) = (case.clone(), &mut Countdown(edit));
    let kinds = [conditions, calls_and_outputs, directives, updates, expressions, shapes];
    if !kinds.iter().any(|kind| kind(&mut smaller, countdown)) {
        return Shrunk::NoSuchEdit;
    }
    build::tidy(&mut smaller);
    let may_reorder = flattened(&smaller.schedule).iter().any(|each| matches!(each.method, "atomic" | "rfactor"));
    let still = smaller.reorderable_stages();
    let is_spoilt = |id: usize| !smaller.stages[id].updates.is_empty() && !still.contains(&id);
    let is_sound = !may_reorder || !case.reorderable_stages().into_iter().any(is_spoilt);
    if is_sound && reach::settle(&mut smaller) { Shrunk::To(smaller) } else { Shrunk::Unfit }
}

/// Under which the calls are made.
fn conditions(case: &mut Case, countdown: &mut Countdown) -> bool {
    let mut clear = |flag: &mut bool| *flag && countdown.replace(flag, vec![false]);
    clear(&mut case.has_fast_math)
        || clear(&mut case.caller.has_small_stack)
        || (case.caller.float_mode.is_some() && countdown.replace(&mut case.caller.float_mode, vec![None]))
}

fn calls_and_outputs(case: &mut Case, countdown: &mut Countdown) -> bool {
    let earlier =
        case.stages_within(None).into_iter().filter(|id| !case.outputs.contains(id)).map(|id| vec![id]).collect();
    countdown.remove_one(&mut case.calls, 1)
        || countdown.remove_one(&mut case.outputs, 1)
        || countdown.replace(&mut case.outputs, earlier)
}

fn directives(case: &mut Case, countdown: &mut Countdown) -> bool {
    let inner =
        case.schedule.iter().filter(|each| each.method == "specialize").map(|each| each.inner().into()).collect();
    if countdown.replace(&mut case.schedule, inner) {
        return true;
    }
    // Later directives lean on earlier ones.
    let count = flattened(&case.schedule).len();
    if let Some(index) = countdown.among(count) {
        return remove_directive(&mut case.schedule, &mut (count - 1 - index));
    }
    (0..case.schedule.len()).any(|index| {
        let simpler = simpler_schedules(&case.schedule, index);
        countdown.replace(&mut case.schedule, simpler)
    })
}

fn loops_mut(directive: &mut Directive) -> impl Iterator<Item = &mut Loop> {
    directive.args.iter_mut().flat_map(|arg| match arg {
        Arg::Loop(name) => std::slice::from_mut(name),
        Arg::Loops(names) => names,
        _ => &mut [],
    })
}

fn simpler_schedules(schedule: &[Directive], index: usize) -> Vec<Vec<Directive>> {
    let (directive, mut all) = (&schedule[index], Vec::new());
    let mut with = |directive: Directive| all.push([&schedule[..index], &[directive], &schedule[index + 1..]].concat());
    match (directive.method, &directive.args[..]) {
        ("compute_at", [stage, _]) => {
            with(Directive { method: "compute_root", args: vec![stage.clone()], made: vec![] })
        }
        ("store_at", [stage, _]) => with(Directive { method: "store_root", args: vec![stage.clone()], made: vec![] }),
        ("split" | "vectorize" | "unroll", [target, Arg::Number(3..)]) => {
            with(Directive { args: vec![target.clone(), Arg::Number(2)], ..directive.clone() })
        }
        _ => {}
    }
    // What named a part of a split, a fuse or a skew can name a loop that it was made from.
    if matches!(directive.method, "split" | "split_by" | "tile" | "fuse" | "skew") {
        let (mut rest, wholes): (_, Vec<Loop>) = (schedule.to_vec(), directive.loops().collect());
        rest.remove(index);
        for name in rest.iter_mut().flat_map(loops_mut) {
            let part = directive.made.iter().position(|&id| *name == Loop::Made(id));
            *name = part.map_or(*name, |part| wholes[part % wholes.len()]);
        }
        all.push(rest);
    }
    all
}

fn updates(case: &mut Case, countdown: &mut Countdown) -> bool {
    for id in case.live_stages() {
        let count = if case.stages[id].kind == StageKind::Steps { 0 } else { case.stages[id].updates.len() };
        let Some(index) = countdown.among(count) else { continue };
        case.stages[id].updates.remove(index);
        let renumber = |definition: &mut Definition| match definition.index {
            _ if definition.stage != id || definition.index <= index => {}
            gone if gone == index + 1 => definition.stage = usize::MAX,
            _ => definition.index -= 1,
        };
        for directive in &mut case.schedule {
            loops_mut(directive).for_each(|name| {
                if let Loop::Of(definition, _) = name {
                    renumber(definition)
                }
            });
            if let [Arg::Update(definition)] = &mut directive.args[..] {
                renumber(definition);
            }
        }
        return true;
    }
    false
}

fn expressions(case: &mut Case, countdown: &mut Countdown) -> bool {
    let before = case.clone();
    case.live_stages().into_iter().rev().any(|id| {
        let stage = &mut case.stages[id];
        let has_own_values = matches!(stage.kind, StageKind::Plain | StageKind::Recursive | StageKind::Steps);
        let starts = stage.values.iter_mut().filter(|_| has_own_values).chain(&mut stage.step);
        let updates = stage.updates.iter_mut().flat_map(|update| {
            let assignment = update
                .point
                .iter_mut()
                .chain(&mut update.earlier)
                .chain(&mut update.values)
                .filter(|_| stage.kind != StageKind::Steps);
            update.domain.iter_mut().flat_map(|domain| &mut domain.parts).chain(assignment)
        });
        let domain = stage.domain.iter_mut().flat_map(|domain| &mut domain.parts);
        starts.chain(updates).chain(domain).any(|expr| expression(&before, expr, countdown))
    })
}

fn expression(case: &Case, expr: &mut Expr, countdown: &mut Countdown) -> bool {
    let mut smaller = Vec::new();
    if !matches!(expr.op, Op::Constant(_) | Op::Coordinate(_) | Op::Variable(..) | Op::Tuple(_)) {
        smaller.push(Expr::number(expr.ty, 1));
    }
    match expr.op {
        Op::Constant(_) => {
            smaller.extend(expr.as_idx().filter(|&value| value != 0).map(|value| Expr::number(expr.ty, value / 2)))
        }
        // Its value uses its own variables.
        Op::Reduce(..) | Op::Tuple(_) => {}
        Op::Known => return countdown.replace(expr, vec![Expr::number(expr.ty, 1), expr.args[0].clone()]),
        Op::Cast => smaller
            .extend(expr.args[0].args.iter().filter(|arg| arg.ty == expr.ty && expr.args[0].op == Op::Cast).cloned()),
        Op::Read(source, _) => {
            // What a repeated stage reads exists only within its steps.
            let stage = source.stage().filter(|&id| !matches!(case.stages[id].kind, StageKind::Repeated(_)));
            let producers = stage.into_iter().flat_map(|id| case.stages[id].exprs()).flat_map(Expr::sources);
            let mut producers =
                producers.filter(|&producer| producer != source && case.rank_of(producer) == expr.args.len());
            smaller.extend(producers.next().map(|producer| {
                Expr { op: Op::Read(producer, 0), ty: case.types_of(producer)[0], args: expr.args.clone() }
                    .cast(expr.ty)
            }));
            smaller.extend(expr.args.iter().filter(|_| expr.ty != Type::Idx).map(|arg| arg.clone().cast(expr.ty)));
        }
        _ => smaller.extend(
            expr.args.iter().filter(|arg| arg.ty == expr.ty || !is_float(expr.ty)).map(|arg| arg.clone().cast(expr.ty)),
        ),
    }
    countdown.replace(expr, smaller) || expr.args.iter_mut().any(|arg| expression(case, arg, countdown))
}

fn shapes(case: &mut Case, countdown: &mut Countdown) -> bool {
    let inputs = case.passed_inputs();
    case.calls.iter_mut().any(|call| {
        case.outputs.iter().any(|&id| shape(&mut call.stages[id], !case.stages[id].is_boxed(), countdown))
            || inputs.iter().any(|&id| shape(&mut call.inputs[id], case.inputs[id].kind != InputKind::Bare, countdown))
    })
}

fn shape(shape: &mut Shape, has_free_region: bool, countdown: &mut Countdown) -> bool {
    let dense = Vec::from_iter((shape.layout != Layout::Dense).then_some(Layout::Dense));
    let mut dims = shape.region.origin.iter_mut().zip(&mut shape.region.extents).filter(|_| has_free_region);
    countdown.replace(&mut shape.layout, dense)
        || dims.any(|(min, extent)| {
            let mins = [0, *min / 2].into_iter().filter(|each| each != min).collect();
            let extents = [1, *extent / 2, extent.saturating_sub(1)]
                .into_iter()
                .filter(|each| (1..*extent).contains(each))
                .collect();
            countdown.replace(min, mins) || countdown.replace(extent, extents)
        })
}
