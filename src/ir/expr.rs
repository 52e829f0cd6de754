//! The arena of expressions. Equal expressions are one node, and operands precede their users.

use std::hash::BuildHasher;
use std::ops::Index;

use indexmap::map::raw_entry_v1::{RawEntryApiV1, RawEntryMut};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::range::unless_wrapped;
use super::{Location, Op, Range, Scalar, StageId, Type, decode_float, decode_int, encode_float, encode_int, id_type};

id_type!(ExprId);
id_type!(
    /// A variable. It is bound once, and its name is only for printing.
    VarId
);
id_type!(
    /// The lane numbers of a shuffle.
    PatternId
);

pub type Args = SmallVec<[ExprId; 4]>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: Args,
}

#[derive(Clone, Debug)]
pub struct Variable {
    /// Empty for a temporary.
    pub name: String,
    pub ty: Type,
    pub range: Range,
    /// The directive that a warning about this loop or buffer points to.
    pub location: Option<Location>,
    /// For the profiler: the stage that this buffer stores.
    pub stage: Option<StageId>,
    /// Another thread reads this buffer of `u64` at any time, so no store to it is dead.
    pub is_volatile: bool,
    /// A branch on this buffer only saves time: where its condition fails, its body is still safe and changes nothing.
    pub guards_loosely: bool,
    /// The threads of a GPU block pass values to each other through this buffer, so barriers must order its accesses.
    pub is_common: bool,
}

#[derive(Clone, Copy, Debug)]
struct Summary {
    range: Range,
    newest_var: Option<VarId>,
    height: u32,
    reads_memory: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Exprs {
    /// A set, which `intern` searches without making a `Node`.
    nodes: IndexMap<Node, (), FxBuildHasher>,
    summaries: Vec<Summary>,
    vars: Vec<Variable>,
    patterns: IndexSet<Vec<u16>, FxBuildHasher>,
}

impl Exprs {
    /// An arena with these variables and no expressions.
    pub fn with_same_vars(&self) -> Exprs {
        Exprs { vars: self.vars.clone(), ..Exprs::default() }
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn new_var(&mut self, name: impl Into<String>, ty: impl Into<Type>) -> VarId {
        let ty = ty.into();
        self.new_var_in(name, ty, Range::full(ty.scalar))
    }

    /// A variable whose binding must keep it within `range`: the simplifier relies on that.
    pub fn new_var_in(&mut self, name: impl Into<String>, ty: Type, range: Range) -> VarId {
        let (location, stage, is_volatile, guards_loosely, is_common) = Default::default();
        self.vars.push(Variable {
            name: name.into(),
            ty,
            range,
            location,
            stage,
            is_volatile,
            guards_loosely,
            is_common,
        });
        VarId::new(self.vars.len() - 1)
    }

    pub fn new_var_like(&mut self, var: VarId) -> VarId {
        self.vars.push(self[var].clone());
        VarId::new(self.vars.len() - 1)
    }

    pub fn set_name(&mut self, var: VarId, name: &str) {
        self.vars[var.index()].name = name.into();
    }

    pub fn set_location(&mut self, var: VarId, location: Option<Location>) {
        self.vars[var.index()].location = location;
    }

    pub fn set_stage(&mut self, var: VarId, stage: StageId) {
        self.vars[var.index()].stage = Some(stage);
    }

    pub fn set_volatile(&mut self, var: VarId) {
        self.vars[var.index()].is_volatile = true;
    }

    pub fn set_guards_loosely(&mut self, var: VarId) {
        self.vars[var.index()].guards_loosely = true;
    }

    pub fn set_common(&mut self, var: VarId) {
        self.vars[var.index()].is_common = true;
    }

    pub fn new_pattern(&mut self, lanes: Vec<u16>) -> PatternId {
        PatternId::new(self.patterns.insert_full(lanes).0)
    }

    /// The node exactly as given. `build` simplifies.
    pub fn intern(&mut self, op: Op, ty: Type, args: &[ExprId]) -> ExprId {
        let hash = FxBuildHasher.hash_one((op, ty, args));
        let is_same = |node: &Node| node.op == op && node.ty == ty && *node.args == *args;
        match self.nodes.raw_entry_mut_v1().from_hash(hash, is_same) {
            RawEntryMut::Occupied(known) => return ExprId::new(known.index()),
            RawEntryMut::Vacant(place) => {
                place.insert_hashed_nocheck(hash, Node { op, ty, args: Args::from_slice(args) }, ())
            }
        };
        let summary = self.summarise(op, ty, args);
        self.summaries.push(summary);
        ExprId::new(self.summaries.len() - 1)
    }

    /// The operation of `id` on these operands, with nothing simplified.
    pub fn with_args(&mut self, id: ExprId, args: &[ExprId]) -> ExprId {
        if *self[id].args == *args { id } else { self.intern(self.op(id), self.ty(id), args) }
    }

    fn summarise(&self, op: Op, ty: Type, args: &[ExprId]) -> Summary {
        let own_var = if let Op::Var(var) = op { Some(var) } else { None };
        let (mut newest_var, mut height, mut reads_memory) = (own_var, 0, op.reads_memory());
        let mut ranges: SmallVec<[Range; 3]> = SmallVec::new();
        for operand in args.iter().map(|arg| &self.summaries[arg.index()]) {
            ranges.push(operand.range);
            newest_var = newest_var.max(operand.newest_var);
            height = height.max(operand.height + 1);
            reads_memory |= operand.reads_memory;
        }
        let range = match op {
            Op::Var(var) => self[var].range,
            Op::Ramp => {
                let (base, stride, last) = (ranges[0].ints(), ranges[1].ints(), i128::from(ty.lanes - 1));
                unless_wrapped(ty.scalar, base.0 + last * stride.0.min(0), base.1 + last * stride.1.max(0))
                    .unwrap_or(Range::full(ty.scalar))
            }
            _ => Range::of(op, ty.scalar, args.first().map_or(ty.scalar, |&arg| self.scalar(arg)), &ranges),
        };
        Summary { range, newest_var, height, reads_memory }
    }

    pub fn op(&self, id: ExprId) -> Op {
        self[id].op
    }

    pub fn ty(&self, id: ExprId) -> Type {
        self[id].ty
    }

    pub fn scalar(&self, id: ExprId) -> Scalar {
        self[id].ty.scalar
    }

    pub fn args(&self, id: ExprId) -> Args {
        Args::from_slice(&self[id].args)
    }

    pub fn range(&self, id: ExprId) -> Range {
        self.summaries[id.index()].range
    }

    pub fn height(&self, id: ExprId) -> u32 {
        self.summaries[id.index()].height
    }

    pub fn reads_memory(&self, id: ExprId) -> bool {
        self.summaries[id.index()].reads_memory
    }

    /// Whether `id` is `Idx` arithmetic that needs a check for overflow.
    pub fn may_overflow(&self, id: ExprId) -> bool {
        let Node { op, ty, ref args } = self[id];
        matches!(args[..], [a, b] if ty == Type::IDX && Range::may_overflow(op, [self.range(a), self.range(b)]))
    }

    /// False when `id` uses neither `var` nor any variable made after it. Walks stop there.
    pub fn may_use(&self, id: ExprId, var: VarId) -> bool {
        self.newest_var(id) >= Some(var)
    }

    pub(super) fn newest_var(&self, id: ExprId) -> Option<VarId> {
        self.summaries[id.index()].newest_var
    }

    pub fn var(&mut self, var: VarId) -> ExprId {
        self.intern(Op::Var(var), self[var].ty, &[])
    }

    /// Canonical bits in every lane of `ty`.
    pub fn constant(&mut self, ty: impl Into<Type>, bits: u64) -> ExprId {
        let ty = ty.into();
        let scalar = self.intern(Op::Const(bits), ty.scalar.into(), &[]);
        if ty.is_vector() { self.intern(Op::Broadcast, ty, &[scalar]) } else { scalar }
    }

    /// An integer as a constant of any type, wrapped or rounded.
    pub fn int(&mut self, ty: impl Into<Type>, value: i128) -> ExprId {
        let ty = ty.into();
        match ty.scalar.is_float() {
            true => self.float(ty, value as f64),
            false => self.constant(ty, encode_int(ty.scalar, value)),
        }
    }

    pub fn float(&mut self, ty: impl Into<Type>, value: f64) -> ExprId {
        let ty = ty.into();
        self.constant(ty, encode_float(ty.scalar, value))
    }

    pub fn idx(&mut self, value: i64) -> ExprId {
        self.constant(Type::IDX, value as u64)
    }

    pub fn bool(&mut self, value: bool) -> ExprId {
        self.constant(Type::BOOL, value.into())
    }

    pub fn null(&mut self) -> ExprId {
        self.constant(Type::PTR, 0)
    }

    /// The bits of a constant, or of one broadcast.
    pub fn as_constant(&self, id: ExprId) -> Option<u64> {
        match self.op(id) {
            Op::Const(bits) => Some(bits),
            Op::Broadcast => self.as_constant(self[id].args[0]),
            _ => None,
        }
    }

    pub fn as_int(&self, id: ExprId) -> Option<i128> {
        let ty = self.scalar(id);
        self.as_constant(id).filter(|_| !ty.is_float()).map(|bits| decode_int(ty, bits))
    }

    pub fn as_idx(&self, id: ExprId) -> Option<i64> {
        self.as_int(id).map(|value| value as i64)
    }

    pub fn as_bool(&self, id: ExprId) -> Option<bool> {
        self.as_constant(id).map(|bits| bits != 0)
    }

    pub fn as_float(&self, id: ExprId) -> Option<f64> {
        let ty = self.scalar(id);
        self.as_constant(id).filter(|_| ty.is_float()).map(|bits| decode_float(ty, bits))
    }

    pub fn as_var(&self, id: ExprId) -> Option<VarId> {
        match self.op(id) {
            Op::Var(var) => Some(var),
            _ => None,
        }
    }
}

impl Index<ExprId> for Exprs {
    type Output = Node;

    fn index(&self, id: ExprId) -> &Node {
        self.nodes.get_index(id.index()).expect("it is from this arena").0
    }
}

impl Index<VarId> for Exprs {
    type Output = Variable;

    fn index(&self, var: VarId) -> &Variable {
        &self.vars[var.index()]
    }
}

impl Index<PatternId> for Exprs {
    type Output = [u16];

    fn index(&self, pattern: PatternId) -> &[u16] {
        &self.patterns[pattern.index()]
    }
}
