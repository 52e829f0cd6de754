//! Warns of a vector loop that spends most of its time on one lane after another.
//!
//! Whether a load or an operation is one instruction for all lanes is settled in several passes, and last by what the
//! back end has. So this looks only at their result, the legal code, in which such work has one of two shapes: a vector
//! that is built from scalars, or a lane that is taken out of one and stored.
//!
//! ```text
//! out[x; 4] = build(in[y], in[y + step], in[y + 2 step], in[y + 3 step]) * x4(2)
//! ```

use crate::ir::{Capabilities, Diagnostic, ExprId, Exprs, Loop, Module, Op, Scalar, Set, Stmt, VarId, contains};

/// With fewer lanes there is little to lose.
const MIN_LANES: usize = 4;
/// What one lane costs, in vector operations: a move between the kinds of register, and a scalar operation.
const LANE_COST: usize = 2;
const DIVISION_COST: usize = 16;

pub fn warn_of_work_by_lanes(module: &mut Module, capabilities: &Capabilities) {
    if capabilities.vector_bytes == 0 {
        return;
    }
    let [values, offsets] = [Scalar::U32, Scalar::I32].map(|scalar| capabilities.piece_of(scalar.lanes(64)));
    let has_gathers = capabilities.has(Op::Gather, values, offsets);
    let (path, sound, slow) = Default::default();
    let mut judge = Judge { exprs: &module.exprs, has_gathers, path, sound, slow };
    module.functions.iter().for_each(|function| _ = judge.block(&function.body));
    // Passes copy loops for edges, where less is expected, and where a loop that the interior unrolls may remain.
    for (path, warning) in judge.slow {
        let has_sound_copy = (1..=path.len()).any(|depth| judge.sound.contains(&path[..depth]));
        if !has_sound_copy && !module.warnings.contains(&warning) {
            module.warnings.push(warning);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    StridedLoad(VarId),
    LookUp(VarId),
    Store(VarId),
    Division(Scalar),
    Arithmetic(Scalar),
}

struct Judge<'a> {
    exprs: &'a Exprs,
    /// Without them, no schedule or algorithm can help a look-up.
    has_gathers: bool,
    /// The names of the loops around the statement at hand, which are the same in each copy of those loops.
    path: Vec<&'a str>,
    sound: Set<Vec<&'a str>>,
    slow: Vec<(Vec<&'a str>, Diagnostic)>,
}

/// What one iteration of a loop does, apart from the loops inside it.
#[derive(Default)]
struct Body {
    roots: Vec<ExprId>,
    /// What is bound in it. Whatever uses none of these will be hoisted.
    bound: Set<VarId>,
    /// How many lanes are spent on each kind of work.
    lanes: Vec<(Work, usize)>,
}

impl Body {
    fn count(&mut self, work: Work, lanes: usize) {
        match self.lanes.iter_mut().find(|each| each.0 == work) {
            Some(each) => each.1 += lanes,
            None => self.lanes.push((work, lanes)),
        }
    }
}

impl<'a> Judge<'a> {
    /// Judges the innermost loops that have vectors, and says whether there are any.
    fn block(&mut self, block: &[Stmt]) -> bool {
        let exprs = self.exprs;
        let stores_vector = |stmt: &Stmt| matches!(*stmt, Stmt::Store { value, .. } if exprs.ty(value).is_vector());
        let mut has_vector_loop = false;
        for stmt in block {
            has_vector_loop |= match stmt {
                Stmt::For(each) => {
                    self.path.push(&exprs[each.var].name);
                    let has_vectors = self.block(&each.body) || self.one_loop(each);
                    self.path.pop();
                    has_vectors
                }
                // The other side is then a tail.
                Stmt::If { then, otherwise, .. } if otherwise.is_empty() || contains(then, &stores_vector) => {
                    self.block(then)
                }
                Stmt::If { then, otherwise, .. } => self.block(then) | self.block(otherwise),
                _ => false,
            };
        }
        has_vector_loop
    }

    /// Whether the loop has vectors.
    fn one_loop(&mut self, each: &Loop) -> bool {
        if self.sound.contains(&self.path) {
            return true;
        }
        let mut body = Body { bound: Set::from_iter([each.var]), ..Body::default() };
        self.collect(&each.body, &mut body);
        let vector_operations = self.count_operations(&mut body);
        if vector_operations == 0 {
            return false;
        }
        body.lanes
            .retain(|&(work, lanes)| lanes >= MIN_LANES && (self.has_gathers || !matches!(work, Work::LookUp(_))));
        let cost_of = |&(work, lanes): &(Work, usize)| {
            lanes * if matches!(work, Work::Division(_)) { DIVISION_COST } else { LANE_COST }
        };
        let cost: usize = body.lanes.iter().map(cost_of).sum();
        let worst = body.lanes.iter().max_by_key(|each| cost_of(each)).filter(|_| cost > vector_operations);
        let counter = &self.exprs[each.var];
        match worst.zip(counter.location) {
            Some((&(work, _), location)) => {
                let (what, remedy) = self.describe(work);
                let warning = Diagnostic::new(location, format!("the loop `{}` {what}", counter.name), remedy);
                self.slow.push((self.path.clone(), warning));
            }
            None => _ = self.sound.insert(self.path.clone()),
        }
        true
    }

    /// Of a branch, takes the side for whole vectors, which is the first.
    fn collect(&self, block: &[Stmt], body: &mut Body) {
        for stmt in block {
            match *stmt {
                Stmt::For(_) => continue,
                Stmt::If { ref then, .. } => self.collect(then, body),
                Stmt::Store { buffer, value, .. } if matches!(self.exprs.op(value), Op::Extract(_)) => {
                    body.count(Work::Store(buffer), 1);
                }
                _ => {}
            }
            body.bound.extend(stmt.bound_var());
            if let Stmt::Store { buffer, .. } = *stmt {
                body.bound.insert(buffer);
            }
            body.roots.extend(stmt.exprs());
        }
    }

    /// Adds the vectors that are built lane by lane to `body`, and gives the number of vector operations.
    fn count_operations(&self, body: &mut Body) -> usize {
        let exprs = self.exprs;
        let (mut varying, mut from_a_lane) = (Set::default(), Set::default());
        let (mut count, mut always) = (0, Set::from_iter(body.roots.iter().copied()));
        let nodes = exprs.reachable(&body.roots);
        // Users come first here. The costly side of a rare select will lie behind a branch.
        for &id in nodes.iter().rev() {
            let is_taken = |&(position, _): &(usize, _)| exprs.op(id) != Op::RareSelect || position != 1;
            if always.contains(&id) {
                always.extend(exprs[id].args.iter().copied().enumerate().filter(is_taken).map(|arg| arg.1));
            }
        }
        for id in nodes.into_iter().filter(|id| always.contains(id)) {
            let (op, args, is_vector) = (exprs.op(id), &exprs[id].args, exprs.ty(id).is_vector());
            if !is_vector && (matches!(op, Op::Extract(_)) || args.iter().any(|arg| from_a_lane.contains(arg))) {
                from_a_lane.insert(id);
            }
            if !matches!(op, Op::Var(var) if body.bound.contains(&var)) && !args.iter().any(|arg| varying.contains(arg))
            {
                continue;
            }
            varying.insert(id);
            count += usize::from(is_vector);
            if op == Op::Build
                && let Some(work) = self.work_for(args[args.len() - 1], &from_a_lane)
            {
                body.count(work, args.len());
            }
        }
        count
    }

    /// What gives `lane` its value.
    fn work_for(&self, lane: ExprId, from_a_lane: &Set<ExprId>) -> Option<Work> {
        let (exprs, is_from_a_lane) = (self.exprs, from_a_lane.contains(&lane));
        match exprs.op(lane) {
            Op::Load => {
                exprs.as_var(exprs[lane].args[0]).map(if is_from_a_lane { Work::LookUp } else { Work::StridedLoad })
            }
            Op::Extract(_) => None,
            Op::TruncDiv | Op::TruncRem => Some(Work::Division(exprs.scalar(lane))),
            _ => is_from_a_lane.then(|| Work::Arithmetic(exprs.scalar(exprs[lane].args[0]))),
        }
    }

    fn describe(&self, work: Work) -> (String, &'static str) {
        const MAKE_DENSE: &str = "vectorize the dimension that is dense in memory, or say which that is with `layout`, \
            `interleaved` or `reorder_storage`";
        let name = |buffer: VarId| self.exprs[buffer].name.trim_end_matches(".rows").to_owned();
        match work {
            Work::StridedLoad(buffer) => {
                (format!("loads `{}` lane by lane, since its lanes' elements lie apart", name(buffer)), MAKE_DENSE)
            }
            Work::Store(buffer) => {
                (format!("stores `{}` lane by lane, since its lanes' elements lie apart", name(buffer)), MAKE_DENSE)
            }
            Work::LookUp(buffer) => (
                format!("looks up `{}` lane by lane, since no gather takes these elements and offsets", name(buffer)),
                "`clamp` the coordinates to a small range, or look up in a stage of 32-bit elements",
            ),
            Work::Division(ty) => (
                format!("divides `{ty}` lane by lane, since no vector instruction does"),
                "divide in floats or in 32 bits, or `clamp` the operands to 48 bits",
            ),
            Work::Arithmetic(ty) => (
                format!("works on `{ty}` lane by lane, since the target lacks the vector instruction"),
                "compute in 32 bits, or compile for a target with wider vectors",
            ),
        }
    }
}
