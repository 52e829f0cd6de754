//! A definition as the scheduler sees it: simplified, and holding the small stages that are always inlined.

use crate::ir::{Args, DefinitionId, ExprId, Exprs, Map, Op, Operator, Program, Source, StageId, Update, VarId};

#[derive(Clone, Default)]
pub struct Body {
    /// The variables of its loops: those of the domain, then the pure coordinates. A repeated stage is seen as one step.
    pub loops: Vec<VarId>,
    pub taps: Vec<Tap>,
    pub point: Vec<ExprId>,
    /// Empty for an inline reduction.
    pub values: Vec<ExprId>,
    /// All that it evaluates.
    pub roots: Vec<ExprId>,
    /// Those that simplifying removed too, since the rules for placing a stage go by what was written.
    pub reads: Vec<Read>,
}

/// A variable of an inline reduction's domain.
#[derive(Clone, Copy)]
pub struct Tap {
    pub var: VarId,
    pub reduction: StageId,
    /// Among the reduction's loops.
    pub position: usize,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub node: ExprId,
    pub source: Source,
    /// Whether a wrapper or a clone for the definition's stage would take this read, and no other stage's.
    pub is_own: bool,
}

/// A stage that is part of each definition that reads it.
pub struct Absorbed {
    pub body: Body,
    pub has_one_reader: bool,
}

impl Body {
    /// Each input in `wrappers` is read through its wrapper.
    pub fn import(
        program: &mut Program,
        id: DefinitionId,
        absorbed: &Map<StageId, Absorbed>,
        wrappers: &Map<Source, StageId>,
    ) -> Body {
        let (mut written, update) = (program.roots_of(id), program.update_at(id).cloned());
        if let Some(Update { operator: Some(operator @ Operator::Combiner(_)), point, values, .. }) = &update {
            let old = program.read(id.stage, point);
            written.extend(program.combine(*operator, &old, values));
        }
        let stage = program.stage(id.stage).clone();
        let is_one_step = program.repeated(id.stage).is_some();
        let spans = update
            .iter()
            .filter_map(|update| update.domain.filter(|_| !is_one_step))
            .flat_map(|id| &program.domain(id).spans);
        let pure = program.pure_dims(id).into_iter().map(|d| stage.coords[d]);
        let mut body = Body { loops: spans.map(|span| span.var).chain(pure).collect(), ..Body::default() };
        let (exprs, mut done) = (&mut program.exprs, Map::<ExprId, ExprId>::default());
        for node in exprs.reachable(&written) {
            let (args, ty): (Args, _) = (exprs[node].args.iter().map(|arg| done[arg]).collect(), exprs.ty(node));
            let imported = match exprs.op(node) {
                Op::Call(Source::Stage(stage, value)) if let Some(part) = absorbed.get(&stage) => {
                    let part_here = part.body.at(exprs, &args, &[]);
                    let is_own = part.has_one_reader && part_here.values.is_empty();
                    body.reads
                        .extend(part_here.reads.iter().map(|&read| Read { is_own: is_own && read.is_own, ..read }));
                    body.taps.extend(part_here.taps);
                    body.roots.extend(part_here.roots);
                    let sum = || exprs.intern(Op::Local(stage.index() as u32, value), ty, &args);
                    part_here.values.get(usize::from(value)).copied().unwrap_or_else(sum)
                }
                Op::Call(source) => {
                    let wrapper = wrappers.get(&source).filter(|&&wrapper| wrapper != id.stage);
                    let source = wrapper.map_or(source, |&wrapper| Source::Stage(wrapper, 0));
                    let node = exprs.intern(Op::Call(source), ty, &args);
                    body.reads.push(Read { node, source: source.whole(), is_own: true });
                    node
                }
                Op::Require(_) | Op::Print(_) => {
                    body.roots.extend(&args[1..]);
                    args[0]
                }
                _ if args.is_empty() => node,
                op => exprs.build(op, ty, &args),
            };
            done.insert(node, imported);
        }
        body.roots.extend(written.iter().map(|root| done[root]).chain(body.reads.iter().map(|read| read.node)));
        match update {
            Some(update) => {
                body.point = update.point.iter().map(|root| done[root]).collect();
                // Stands for the step that combines a value with the old one.
                let step = |value: &ExprId| exprs.intern(Op::Add, exprs.ty(done[value]), &[done[value]; 2]);
                body.roots.extend(
                    update.values.iter().filter(|_| matches!(update.operator, Some(Operator::Each(_)))).map(step),
                );
            }
            None => {
                body.point = stage.coords.iter().map(|&var| exprs.var(var)).collect();
                body.values = stage.values.iter().filter_map(|root| done.get(root).copied()).collect();
            }
        }
        body.taps.dedup_by_key(|tap| tap.var);
        body
    }

    /// Whether its point is the same throughout these loops.
    pub fn stays_in(&self, exprs: &Exprs, mut loops: impl Iterator<Item = VarId>) -> bool {
        loops.all(|var| self.point.iter().all(|&coordinate| !exprs.uses(coordinate, var)))
    }

    /// The two definitions of an inline reduction, as one expression of its coordinates.
    pub fn of_reduction(exprs: &mut Exprs, stage: StageId, start: &Body, update: &Body) -> Body {
        let own_taps = update.loops[..update.loops.len() - start.loops.len()].iter().enumerate();
        let own_taps = own_taps.map(|(position, &var)| Tap { var, reduction: stage, position });
        let (own, mut done) = (Source::Stage(stage, 0), Map::default());
        let mut in_registers = |&root: &ExprId| {
            exprs.transform(root, &mut done, Exprs::reads_memory, |exprs, node, args| match exprs.op(node) {
                Op::Call(source) if source.whole() == own => {
                    exprs.intern(Op::Local(stage.index() as u32, source.value()), exprs.ty(node), args)
                }
                _ => exprs.with_args(node, args),
            })
        };
        Body {
            loops: start.loops.clone(),
            taps: own_taps.chain(start.taps.iter().chain(&update.taps).copied()).collect(),
            point: start.point.clone(),
            values: Vec::new(),
            roots: start.roots.iter().chain(&update.roots).map(&mut in_registers).collect(),
            reads: (start.reads.iter().chain(&update.reads).filter(|read| read.source != own))
                .map(|read| Read { node: in_registers(&read.node), ..*read })
                .collect(),
        }
    }

    /// What inlining it at `point` evaluates, with some taps given other variables.
    pub fn at(&self, exprs: &mut Exprs, point: &[ExprId], renamed: &[(VarId, VarId)]) -> Body {
        let mut done: Map<ExprId, ExprId> = self.point.iter().copied().zip(point.iter().copied()).collect();
        done.extend(renamed.iter().map(|&(old, new)| (exprs.var(old), exprs.var(new))));
        let step = |exprs: &mut Exprs, node: ExprId, args: &[ExprId]| match exprs.op(node).reads_memory() {
            true => exprs.with_args(node, args),
            false => exprs.rebuild(node, args),
        };
        let mut moved = |&root: &ExprId| exprs.transform(root, &mut done, |_, _| true, step);
        let rename = |var: VarId| renamed.iter().find(|pair| pair.0 == var).map_or(var, |pair| pair.1);
        Body {
            loops: Vec::new(),
            taps: self.taps.iter().map(|&tap| Tap { var: rename(tap.var), ..tap }).collect(),
            point: point.into(),
            values: self.values.iter().map(&mut moved).collect(),
            roots: self.roots.iter().map(&mut moved).collect(),
            reads: self.reads.iter().map(|read| Read { node: moved(&read.node), ..*read }).collect(),
        }
    }
}
