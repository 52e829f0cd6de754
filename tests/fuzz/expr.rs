//! Expressions as trees.

use tintype::{ElementType, Type};

use crate::harness::trial::KNOWN;
use crate::harness::values;

pub const BOOL: Type = Type::Element(ElementType::Bool);
/// The method of a `Reduce` that is `Graph::iterate`. Its value is a tuple of the start and then the step, and its domain's
/// condition is the loop's.
pub const ITERATION: &str = "iteration";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Input(usize),
    Stage(usize),
}

#[derive(Clone, PartialEq)]
pub struct Expr {
    pub op: Op,
    pub ty: Type,
    pub args: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    /// Its bits; for `Idx`, those of an `i32`.
    Constant(u64),
    Param(usize),
    Coordinate(usize),
    /// A domain and one of its dimensions.
    Variable(usize, usize),
    Origin(usize, usize),
    Extent(Source, usize),
    Stride(Source, usize),
    /// One value of a tuple.
    Read(Source, usize),
    Cast,
    Select,
    /// One of `OPERATIONS`, by its text.
    Apply(&'static str),
    /// A method of the domain with this number, or a combiner's name. The arguments are the value, then the domain's `parts`.
    Reduce(&'static str, usize),
    /// Of a function of Rust, `a * 31 ^ b`, with a number for its name.
    Call(usize),
    /// The values of a `Reduce` that has several, with the place of the one that it gives.
    Tuple(usize),
    /// One value of the state of the iteration over this domain.
    Held(usize, usize),
    /// One value of a combiner's earlier operand (0) or its later one (1).
    Operand(usize, usize),
    /// The number of the step, of the repetition that this domain counts.
    Step(usize),
    /// With a number for its label. The arguments are the value and the condition, and it shows their free variables.
    Require(usize),
    /// As `Require`.
    Print(usize),
    /// A `require` that always holds, as long as nothing within it is changed.
    Known,
}

#[derive(Clone)]
pub struct Domain {
    pub id: usize,
    /// The condition, then the first point and the extent in each dimension.
    pub parts: Vec<Expr>,
}

impl Domain {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter()
    }

    /// `None` if it always holds.
    pub fn condition(&self) -> Option<&Expr> {
        Some(&self.parts[0]).filter(|condition| condition.op != Op::Constant(1))
    }

    pub fn spans(&self) -> &[[Expr; 2]] {
        self.parts[1..].as_chunks().0
    }

    /// The first coordinate in a dimension, and the last.
    pub fn ends(&self, d: usize) -> [Expr; 2] {
        let [min, extent] = self.spans()[d].clone();
        [min.clone(), apply("a + b", [min, extent]).plus(-1)]
    }

    pub fn variables(&self) -> Vec<Expr> {
        (0..self.spans().len()).map(|d| Expr::leaf(Op::Variable(self.id, d), Type::Idx)).collect()
    }
}

impl Source {
    pub fn stage(self) -> Option<usize> {
        if let Source::Stage(id) = self { Some(id) } else { None }
    }
}

impl Op {
    /// What it reads, or takes the shape of.
    pub fn source(self) -> Option<Source> {
        match self {
            Op::Origin(input, _) => Some(Source::Input(input)),
            Op::Extent(source, _) | Op::Stride(source, _) | Op::Read(source, _) => Some(source),
            _ => None,
        }
    }

    pub fn label(self) -> Option<String> {
        match self {
            Op::Require(id) => Some(format!("check{id}")),
            Op::Print(id) => Some(format!("line{id}")),
            Op::Known => Some(KNOWN.into()),
            _ => None,
        }
    }

    pub fn is_remark(self) -> bool {
        matches!(self, Op::Require(_) | Op::Print(_) | Op::Known)
    }
}

pub fn element(ty: Type) -> ElementType {
    if let Type::Element(element) = ty { element } else { ElementType::I32 }
}

pub fn is_float(ty: Type) -> bool {
    values::is_float(element(ty))
}

pub fn types_of(values: &[Expr]) -> Vec<Type> {
    values.iter().map(|value| value.ty).collect()
}

pub fn idx(value: i32) -> Expr {
    Expr::number(Type::Idx, value)
}

/// An operation whose result has its operands' type.
pub fn apply<const N: usize>(text: &'static str, args: [Expr; N]) -> Expr {
    Expr { op: Op::Apply(text), ty: args[0].ty, args: args.into() }
}

pub fn compare(text: &'static str, a: Expr, b: Expr) -> Expr {
    Expr { ty: BOOL, ..apply(text, [a, b]) }
}

pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr { op: Op::Select, ty: then.ty, args: vec![condition, then, otherwise] }
}

impl Expr {
    pub fn leaf(op: Op, ty: Type) -> Expr {
        Expr { op, ty, args: Vec::new() }
    }

    pub fn coordinate(d: usize) -> Expr {
        Expr::leaf(Op::Coordinate(d), Type::Idx)
    }

    pub fn number(ty: Type, value: i32) -> Expr {
        let bits = match is_float(ty) {
            true => values::from_float(element(ty), value.into()),
            false => i64::from(value) as u64 & values::mask(element(ty)),
        };
        Expr::leaf(Op::Constant(bits), ty)
    }

    pub fn tuple(values: Vec<Expr>, given: usize) -> Expr {
        Expr { op: Op::Tuple(given), ty: values[given].ty, args: values }
    }

    pub fn reduction(method: &'static str, domain: Domain, value: Expr) -> Expr {
        let ty = if method.starts_with("arg") { Type::Idx } else { value.ty };
        Expr { op: Op::Reduce(method, domain.id), ty, args: [value].into_iter().chain(domain.parts).collect() }
    }

    /// The values of a tuple, or else this alone.
    pub fn parts(&self) -> &[Expr] {
        if let Op::Tuple(_) = self.op { &self.args } else { std::slice::from_ref(self) }
    }

    pub fn as_idx(&self) -> Option<i32> {
        if let (Op::Constant(bits), Type::Idx) = (self.op, self.ty) { Some(bits as i32) } else { None }
    }

    pub fn cast(self, ty: impl Into<Type>) -> Expr {
        let ty = ty.into();
        if self.ty == ty { self } else { Expr { op: Op::Cast, ty, args: vec![self] } }
    }

    pub fn plus(self, offset: i32) -> Expr {
        match (self.as_idx(), offset) {
            (Some(value), _) => idx(value + offset),
            (_, 0) => self,
            (_, ..0) => self.with("a - b", -offset),
            _ => self.with("a + b", offset),
        }
    }

    /// An operation on this and a number.
    pub fn with(self, text: &'static str, value: i32) -> Expr {
        let value = Expr::number(self.ty, value);
        apply(text, [self, value])
    }

    pub fn clamp(self, lo: i32, hi: i32) -> Expr {
        let [lo, hi] = [lo, hi].map(|end| Expr::number(self.ty, end));
        apply("a.clamp(b, c)", [self, lo, hi])
    }

    /// The inverse of `plus`.
    pub fn base_and_offset(&self) -> (Option<&Expr>, i32) {
        match (self.op, self.args.get(1).unwrap_or(self).as_idx()) {
            (Op::Constant(_), Some(value)) => (None, value),
            (Op::Apply("a + b"), Some(offset)) => (Some(&self.args[0]), offset),
            (Op::Apply("a - b"), Some(offset)) => (Some(&self.args[0]), offset.wrapping_neg()),
            _ => (Some(self), 0),
        }
    }

    /// The domain of an inline reduction.
    pub fn domain(&self) -> Option<Domain> {
        if let Op::Reduce(_, id) = self.op { Some(Domain { id, parts: self.args[1..].into() }) } else { None }
    }

    pub fn nodes(&self) -> Vec<&Expr> {
        [self].into_iter().chain(self.args.iter().flat_map(Expr::nodes)).collect()
    }

    /// The coordinates that it uses, and the variables of domains other than its own reductions'.
    pub fn free_variables(&self) -> Vec<Expr> {
        let (nodes, mut free) = (self.nodes(), Vec::new());
        let is_own = |domain| nodes.iter().any(|node| matches!(node.op, Op::Reduce(_, id) if id == domain));
        for &node in &nodes {
            let is_free = matches!(node.op, Op::Coordinate(_)) || matches!(node.op, Op::Variable(id, _) if !is_own(id));
            free.extend((is_free && !free.contains(node)).then(|| node.clone()));
        }
        free
    }

    /// What it reads.
    pub fn sources(&self) -> Vec<Source> {
        self.nodes()
            .iter()
            .filter_map(|node| if let Op::Read(source, _) = node.op { Some(source) } else { None })
            .collect()
    }
}
