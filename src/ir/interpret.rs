//! The reference interpreter, which defines what an algorithm means.
//!
//! It evaluates the program as the user wrote it, one point at a time and on demand. It uses no
//! schedule, no bounds inference and, outside the math functions, no simplifier. An update runs over
//! its whole domain, once for each setting of its pure coordinates. A repeated stage is worked out whole, step by step.

use std::rc::Rc;

use indexmap::IndexMap;
use smallvec::SmallVec;
use tintype_runtime::abi::tin_buffer;

pub use super::tape::{MathTapes, Tape, Values};
use super::{
    Callee, DefinitionId, DomainId, ExprId, ExternCall, InputId, MAX_COORDINATE, MAX_MAGNITUDE, Map, Op, Operator,
    Program, Remark, Scalar, Set, Source, StageId, StageKind, State, Update, VarId, evaluate, recurse,
};

pub type Point = SmallVec<[i64; 4]>;

/// The values of a box of points, dimension 0 innermost.
pub struct Patch {
    pub element: Scalar,
    pub mins: Point,
    pub extents: Point,
    pub values: Vec<u64>,
}

/// Everything outside the program.
pub trait World {
    type Error;

    fn read_input(&self, input: InputId, point: &[i64]) -> Result<u64, Self::Error>;
    /// What the caller's buffers hold, if the stage is an output.
    fn read_output(&self, stage: StageId, point: &[i64]) -> Option<Result<Values, Self::Error>>;
    /// The last patch is the output, of one point.
    fn call(&self, stage: StageId, callee: &Callee, patches: &[Patch]) -> Result<u64, Self::Error>;
    /// Prints the remark, or fails with it.
    fn remark(&self, remark: &Remark, is_failure: bool, shown: &[(Scalar, u64)]) -> Result<(), Self::Error>;
    /// Whether the error is one of a point that does not exist.
    fn is_out_of_bounds(&self, error: &Self::Error) -> bool;
    /// The error for a number beyond the language's limits, or for a point beyond a stage's.
    fn too_large(&self, message: String) -> Self::Error;
}

/// What one run of an update has written.
type Writes = Map<Point, Values>;

/// Where an expression is evaluated.
#[derive(Clone, Copy, Default)]
struct Frame<'a> {
    /// `None` for a requirement of the pipeline.
    stage: Option<StageId>,
    vars: &'a [VarId],
    values: &'a [i64],
    /// The update that is running, and its writes so far.
    running: Option<(DefinitionId, &'a Writes)>,
}

pub struct Interpreter<'a, W> {
    program: &'a Program,
    /// The parameters and the inputs' shapes.
    fixed: Map<VarId, u64>,
    world: &'a W,
    tapes: Map<SmallVec<[ExprId; 4]>, Rc<Tape>>,
    math: MathTapes,
    starts: Map<(StageId, Point), Values>,
    /// By the update's pure coordinates.
    writes: Map<(DefinitionId, Point), Writes>,
    /// Of each repeated stage that has started: how many steps it has taken, and its values.
    states: Map<StageId, (i64, Writes)>,
}

/// The points of a box, dimension 0 fastest.
pub fn points(mins: Point, extents: Point) -> impl Iterator<Item = Point> {
    let first = extents.iter().all(|&extent| extent > 0).then(|| mins.clone());
    std::iter::successors(first, move |point| {
        let carry = (0..point.len()).find(|&d| point[d] + 1 < mins[d] + extents[d])?;
        let mut next = point.clone();
        next[..carry].copy_from_slice(&mins[..carry]);
        next[carry] += 1;
        Some(next)
    })
}

/// `None` if the buffer lacks the point.
pub fn address(buffer: &tin_buffer, element: Scalar, point: &[i64]) -> Option<*mut u8> {
    let offset = point.iter().zip(&buffer.dim).try_fold(0, |offset, (&coordinate, dim)| {
        (dim.min..dim.min + dim.extent).contains(&coordinate).then(|| offset + (coordinate - dim.min) * dim.stride)
    })?;
    Some(buffer.host.cast::<u8>().wrapping_offset(offset as isize * element.bytes() as isize))
}

/// The position of the first of `reads` that lies under `roots`.
fn first_among<T>(program: &Program, roots: &[ExprId], reads: &[(ExprId, T)]) -> Option<usize> {
    let used = if reads.is_empty() { Vec::new() } else { program.exprs.reads_in(roots) };
    reads.iter().position(|read| used.contains(&read.0))
}

fn to_point(values: &[u64]) -> Point {
    values.iter().map(|&coordinate| coordinate as i64).collect()
}

impl<'a, W: World> Interpreter<'a, W> {
    pub fn new(program: &'a Program, fixed: Map<VarId, u64>, world: &'a W) -> Self {
        let (tapes, math, starts, writes, states) = Default::default();
        Interpreter { program, fixed, world, tapes, math, starts, writes, states }
    }

    /// A point of an output.
    pub fn output(&mut self, stage: StageId, point: Point) -> Result<Values, W::Error> {
        if self.is_in_domain(stage, &point)? {
            self.value(stage, point)
        } else {
            Err(self.outside_domain(stage, &point))
        }
    }

    fn is_in_domain(&mut self, stage: StageId, point: &[i64]) -> Result<bool, W::Error> {
        let (mins, extents) = self.box_of(stage, self.program.stage(stage).kind.domain())?;
        Ok((0..mins.len()).all(|d| (0..extents[d]).contains(&(point[d] - mins[d]))))
    }

    fn outside_domain(&self, stage: StageId, point: &[i64]) -> W::Error {
        let name = &self.program.stage(stage).name;
        self.world.too_large(format!("`{name}` is needed at {point:?}, outside its domain; use a boundary condition"))
    }

    fn value(&mut self, stage: StageId, point: Point) -> Result<Values, W::Error> {
        if let Some(repeated) = self.program.repeated(stage) {
            if !self.states.contains_key(&stage) {
                recurse(|| self.repeat(stage, repeated.domain, repeated.may_settle))?;
            }
            return self.state_at(stage, &point);
        }
        self.value_after(DefinitionId { stage, index: self.program.stage(stage).updates.len() }, point)
    }

    /// The first point and the extents.
    fn box_of(&mut self, stage: StageId, domain: Option<DomainId>) -> Result<(Point, Point), W::Error> {
        let (program, mut mins, mut extents) = (self.program, Point::new(), Point::new());
        for span in domain.into_iter().flat_map(|id| &program.domain(id).spans) {
            let ends = to_point(&self.run(&[span.min, span.extent], Frame { stage: Some(stage), ..Frame::default() })?);
            self.check_coordinates(&format!("`{}` runs", program.exprs[span.var].name), ends[0], ends[1])?;
            mins.push(ends[0]);
            extents.push(ends[1]);
        }
        Ok((mins, extents))
    }

    fn repeat(&mut self, id: StageId, domain: DomainId, may_settle: bool) -> Result<(), W::Error> {
        let (program, (mins, extents)) = (self.program, self.box_of(id, Some(domain))?);
        let (stage, body) = (program.stage(id), program.body_of_step(id));
        let update = program.update(stage.updates[0]);
        let steps = self.box_of(id, update.domain)?.1[0].max(0);
        for step in 0..=steps {
            let mut next = Writes::default();
            for point in points(mins.clone(), extents.clone()) {
                let frame = Frame { stage: Some(id), vars: &stage.coords, values: &point, running: None };
                let values = self.run(if step == 0 { &stage.values } else { &update.values }, frame)?;
                next.insert(point, values);
            }
            self.starts.retain(|key, _| !body.contains(&key.0));
            self.writes.retain(|key, _| !body.contains(&key.0.stage));
            self.states.retain(|stage, _| !body.contains(stage));
            let before = self.states.insert(id, (step, next));
            if may_settle && before.is_some_and(|before| before.1 == self.states[&id].1) {
                break;
            }
        }
        Ok(())
    }

    fn state_at(&self, stage: StageId, point: &Point) -> Result<Values, W::Error> {
        self.states[&stage].1.get(point).cloned().ok_or_else(|| self.outside_domain(stage, point))
    }

    /// An expression of the arguments alone.
    pub fn constant(&mut self, root: ExprId) -> Result<u64, W::Error> {
        Ok(self.run(&[root], Frame::default())?[0])
    }

    fn value_after(&mut self, mut last: DefinitionId, point: Point) -> Result<Values, W::Error> {
        while let Some(update) = self.program.update_at(last) {
            let key = (last, update.pure.iter().map(|&d| point[d]).collect());
            if !self.writes.contains_key(&key) {
                let writes = recurse(|| self.run_update(update, &key.1))?;
                self.writes.insert(key.clone(), writes);
            }
            if let Some(values) = self.writes[&key].get(&point) {
                return Ok(values.clone());
            }
            last.index -= 1;
        }
        let key = (last.stage, point);
        if !self.starts.contains_key(&key) {
            let values = recurse(|| self.start(key.0, &key.1))?;
            self.starts.insert(key.clone(), values);
        }
        Ok(self.starts[&key].clone())
    }

    fn start(&mut self, id: StageId, point: &[i64]) -> Result<Values, W::Error> {
        let stage = self.program.stage(id);
        let frame = Frame { stage: Some(id), vars: &stage.coords, values: point, running: None };
        match &stage.kind {
            StageKind::Unwritten if let Some(held) = self.world.read_output(id, point) => held,
            StageKind::Extern(call) => Ok([self.call_extern(id, call, frame)?][..].into()),
            // The reader takes the base case instead.
            StageKind::Recursive(_) if !self.is_in_domain(id, point)? => Ok(smallvec::smallvec![0; stage.values.len()]),
            _ => self.run(&stage.values, frame),
        }
    }

    fn run_update(&mut self, update: &Update, pure: &[i64]) -> Result<Writes, W::Error> {
        let (program, id) = (self.program, update.definition);
        let domain = update.domain.map(|id| program.domain(id));
        let spans = domain.map_or(&[][..], |domain| &domain.spans);
        let coords = update.pure.iter().map(|&d| program.stage(id.stage).coords[d]);
        let vars: Vec<VarId> = spans.iter().map(|span| span.var).chain(coords).collect();
        let ((mins, extents), fixed) =
            (self.box_of(id.stage, update.domain)?, Frame { stage: Some(id.stage), ..Frame::default() });
        let (roots, types) = ([&update.point[..], &update.values].concat(), program.element_types(id.stage));
        let mut writes = Writes::default();
        for mut values in points(mins, extents) {
            values.extend_from_slice(pure);
            let frame = Frame { vars: &vars, values: &values, running: Some((id, &writes)), ..fixed };
            if let Some(domain) = domain
                && self.run(&[domain.condition], frame)?[0] == 0
            {
                continue;
            }
            let results = self.run(&roots, frame)?;
            let (point, results) = results.split_at(update.point.len());
            let (point, mut results) = (to_point(point), Values::from(results));
            if let Some(operator) = update.operator {
                let old = self.read_stage(id.stage, point.clone(), frame)?;
                results = match operator {
                    Operator::Each(op) => {
                        let each = results.iter().zip(old).zip(&types);
                        each.map(|((&new, old), &ty)| evaluate(op, ty, ty, &[new, old])).collect()
                    }
                    Operator::Combiner(id) => {
                        let combiner = program.combiner(id);
                        let (vars, values) =
                            ([&combiner.earlier[..], &combiner.later].concat(), to_point(&[old, results].concat()));
                        self.run(&combiner.values, Frame { vars: &vars, values: &values, ..fixed })?
                    }
                };
            }
            writes.insert(point, results);
        }
        Ok(writes)
    }

    fn check_coordinates(&self, what: &str, min: i64, extent: i64) -> Result<(), W::Error> {
        let last = min + extent - 1;
        if extent > 0 && (min < -MAX_COORDINATE || last > MAX_COORDINATE) {
            let message = format!("{what} from {min} to {last}, but coordinates must lie within ±2^30");
            return Err(self.world.too_large(message));
        }
        Ok(())
    }

    fn index_arithmetic(&self, op: Op, args: &[u64], stage: Option<StageId>) -> Result<u64, W::Error> {
        let [a, b] = [args[0], args[1]].map(|bits| i128::from(bits as i64));
        let value = match op {
            Op::Add => a + b,
            Op::Sub => a - b,
            _ => a * b,
        };
        if value.abs() >= MAX_MAGNITUDE {
            let user = stage.map_or("a requirement".into(), |id| self.program.describe_source(Source::Stage(id, 0)));
            let message = format!("`Idx` arithmetic in {user} overflows; cast to a sized integer, which wraps");
            return Err(self.world.too_large(message));
        }
        Ok(value as u64)
    }

    fn call_extern(&mut self, id: StageId, call: &ExternCall, frame: Frame<'_>) -> Result<u64, W::Error> {
        let exprs = &self.program.exprs;
        let mut boxes: IndexMap<Source, (Scalar, Point, Point)> = IndexMap::new();
        for &read in &call.reads {
            let Op::Call(source) = exprs.op(read) else { unreachable!("an extern stage lists reads") };
            let point = to_point(&self.run(&exprs[read].args, frame)?);
            let (_, lo, hi) = boxes.entry(source).or_insert((exprs.scalar(read), point.clone(), point.clone()));
            for (d, at) in point.into_iter().enumerate() {
                (lo[d], hi[d]) = (lo[d].min(at), hi[d].max(at));
            }
        }
        let mut patches = Vec::new();
        for (source, (element, mins, hi)) in boxes {
            let extents: Point = hi.iter().zip(&mins).map(|(hi, lo)| hi - lo + 1).collect();
            let what = format!("{} is read", self.program.describe_source(source));
            mins.iter().zip(&extents).try_for_each(|(&min, &extent)| self.check_coordinates(&what, min, extent))?;
            let values = points(mins.clone(), extents.clone()).map(|point| self.read(source, point, frame));
            patches.push(Patch { element, mins, extents, values: values.collect::<Result<_, _>>()? });
        }
        let (element, extents) = (self.program.element_types(id)[0], smallvec::smallvec![1; frame.values.len()]);
        patches.push(Patch { element, mins: frame.values.into(), extents, values: vec![0] });
        self.world.call(id, &call.callee, &patches)
    }

    fn read_stage(&mut self, stage: StageId, point: Point, frame: Frame<'_>) -> Result<Values, W::Error> {
        match frame.running.filter(|(running, _)| running.stage == stage) {
            Some((_, writes)) if let Some(values) = writes.get(&point) => Ok(values.clone()),
            Some((running, _)) => self.value_after(DefinitionId { stage, index: running.index - 1 }, point),
            None => self.value(stage, point),
        }
    }

    fn read(&mut self, source: Source, point: Point, frame: Frame<'_>) -> Result<u64, W::Error> {
        match source {
            Source::Stage(stage, value) => Ok(self.read_stage(stage, point, frame)?[usize::from(value)]),
            _ if let Some(State { stage, value }) = self.program.state(source) => match value {
                Some(value) => Ok(self.state_at(stage, &point)?[usize::from(value)]),
                None => Ok(self.states[&stage].0 as u64),
            },
            Source::Input(input) if let Some(bits) = self.program.input(input).entry(&point) => Ok(bits),
            Source::Input(input) => self.world.read_input(input, &point),
        }
    }

    fn run(&mut self, roots: &[ExprId], frame: Frame<'_>) -> Result<Values, W::Error> {
        let program = self.program;
        let tape = self.tapes.entry(roots.into()).or_insert_with(|| Rc::new(Tape::new(&program.exprs, roots))).clone();
        let mut missing = Vec::new();
        let values = tape.run_nodes(|id, args| match program.exprs.op(id) {
            Op::Var(var) => {
                let position = frame.vars.iter().position(|&each| each == var);
                Ok(position.map_or_else(|| self.fixed[&var], |at| frame.values[at] as u64))
            }
            op @ (Op::Add | Op::Sub | Op::Mul) => self.index_arithmetic(op, args, frame.stage),
            Op::Math(function) => Ok(self.math.evaluate(function, program.exprs.scalar(id), args)),
            Op::Call(source) => match self.read(source, to_point(args), frame) {
                Err(error) if self.world.is_out_of_bounds(&error) => {
                    missing.push((id, error));
                    Ok(0)
                }
                read => read,
            },
            // It would show values that do not exist.
            Op::Require(_) | Op::Print(_)
                if let Some(at) = first_among(program, &program.exprs[id].args[1..], &missing) =>
            {
                Err(missing.swap_remove(at).1)
            }
            op @ (Op::Require(remark) | Op::Print(remark)) => {
                let is_failure = matches!(op, Op::Require(_));
                if (args[1] == 0) == is_failure {
                    let types = program.exprs[id].args.iter().map(|&arg| program.exprs.scalar(arg));
                    let shown: Vec<_> = types.zip(args.iter().copied()).skip(2).collect();
                    self.world.remark(&program.remarks[remark.index()], is_failure, &shown)?;
                }
                Ok(args[0])
            }
            op => unreachable!("an algorithm has no {op:?}"),
        })?;
        if missing.is_empty() { Ok(values) } else { self.check_unchosen(roots, missing, frame).map(|()| values) }
    }

    /// A read may lie outside its buffer if a `select` does not choose it.
    fn check_unchosen(
        &mut self,
        roots: &[ExprId],
        mut missing: Vec<(ExprId, W::Error)>,
        frame: Frame<'_>,
    ) -> Result<(), W::Error> {
        let (exprs, mut pending, mut seen) = (&self.program.exprs, roots.to_vec(), Set::default());
        while let Some(id) = pending.pop() {
            if let Some(at) = missing.iter().position(|read| read.0 == id) {
                return Err(missing.swap_remove(at).1);
            }
            match (exprs.op(id), &exprs[id].args[..]) {
                _ if !exprs.reads_memory(id) || !seen.insert(id) => {}
                (Op::Select, &[condition, then, otherwise]) => {
                    pending.push(if self.run(&[condition], frame)?[0] != 0 { then } else { otherwise })
                }
                (_, args) => pending.extend(args),
            }
        }
        Ok(())
    }
}
