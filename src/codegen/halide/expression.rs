//! Writes expressions, one assignment for each node, so that the text grows as the graph does.

use super::names::{self, halide_type};
use crate::ir::{
    Argument, Diagnosed, Diagnostic, ExprId, Location, Map, MathFn, Op, Program, Range, Scalar, Source, VarId,
    decode_float, decode_int, unless_mistaken,
};

/// What a value depends on, which decides where Halide gets its `likely` hints.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    Constant,
    /// An input's origin or extents, and parameters.
    Arguments,
    Point,
}

#[derive(Clone)]
struct Written {
    /// A name or a call, which needs no brackets as an operand.
    text: String,
    dependence: Dependence,
    /// Whether it is a condition that holds away from the edges.
    is_likely: bool,
}

/// The statements of one Python function.
pub struct Body<'p> {
    program: &'p Program,
    lines: Vec<String>,
    variables: Map<VarId, (String, Dependence)>,
    written: Map<ExprId, Written>,
    refusals: Vec<Diagnostic>,
}

impl<'p> Body<'p> {
    pub fn new(program: &'p Program) -> Self {
        Body { program, lines: Vec::new(), variables: Map::default(), written: Map::default(), refusals: Vec::new() }
    }

    pub fn line(&mut self, line: String) {
        self.lines.push(line);
    }

    pub fn refuse(&mut self, location: Location, what: &str, reason: &str) {
        let cause = format!("{what} cannot be exported to Halide: {reason}");
        self.refusals.push(Diagnostic::new(location, cause, "export a pipeline and a schedule without it"));
    }

    pub fn finish(self) -> Diagnosed<Vec<String>> {
        unless_mistaken(self.lines, self.refusals)
    }

    /// Gives the name that the caller must assign the argument to.
    pub fn bind_argument(&mut self, argument: Argument) -> String {
        let mut bind = |var, text| self.variables.insert(var, (text, Dependence::Arguments));
        match argument {
            Argument::Input(id) => {
                let (input, name) = (self.program.input(id), names::input(self.program, id));
                for (d, (&min, &extent)) in input.mins.iter().zip(&input.extents).enumerate() {
                    bind(min, format!("{name}.dim({d}).min()"));
                    bind(extent, format!("{name}.dim({d}).extent()"));
                }
                name
            }
            Argument::Param(id) => {
                let name = names::param(self.program, id);
                bind(self.program.param(id).var, format!("hl.Expr({name})"));
                name
            }
        }
    }

    pub fn bind_coordinate(&mut self, var: VarId, name: &str) {
        // Definitions may share a variable, which Halide then knows by another name in each.
        if self.variables.insert(var, (format!("hl.Expr({name})"), Dependence::Point)).is_some() {
            self.written.retain(|_, written| written.dependence != Dependence::Point);
        }
    }

    /// Writes the nodes under `root` that are not yet written, and gives the text that stands for it.
    pub fn value(&mut self, root: ExprId, location: Location) -> String {
        for id in self.program.exprs.postorder(&[root], |id| !self.written.contains_key(&id)) {
            let node = &self.program.exprs[id];
            let mut text = self.operation(id).unwrap_or_else(|(cause, remedy)| {
                self.refusals.push(Diagnostic::new(location, format!("Halide has no counterpart of {cause}"), remedy));
                String::new()
            });
            if !node.args.is_empty() {
                self.lines.push(format!("e{} = {text}", id.index()));
                text = format!("e{}", id.index());
            }
            let operands = || node.args.iter().map(|arg| &self.written[arg]);
            let dependence = match node.op {
                Op::Var(var) => self.variables.get(&var).map_or(Dependence::Point, |bound| bound.1),
                Op::Call(_) => Dependence::Point,
                _ => operands().map(|operand| operand.dependence).max().unwrap_or(Dependence::Constant),
            };
            let is_likely = node.op == Op::Likely || (node.op == Op::And && operands().all(|each| each.is_likely));
            self.written.insert(id, Written { text, dependence, is_likely });
        }
        self.text(root).into()
    }

    fn text(&self, id: ExprId) -> &str {
        &self.written[&id].text
    }

    /// The error is what cannot be exported, and the remedy.
    fn operation(&self, id: ExprId) -> Result<String, (String, &'static str)> {
        let exprs = &self.program.exprs;
        let (op, ty, ids) = (exprs.op(id), exprs.scalar(id), &exprs[id].args);
        let args: Vec<&str> = ids.iter().map(|&arg| self.text(arg)).collect();
        let call = |function: &str| format!("hl.{function}({})", args.join(", "));
        Ok(match op {
            Op::Const(bits) => constant(ty, bits),
            Op::Var(var) => match self.variables.get(&var) {
                Some((text, _)) => text.clone(),
                None => return Err((format!("`{}` here", exprs[var].name), "use only the pipeline's parameters")),
            },
            Op::Call(Source::Input(input))
                if let (Some(bits), []) = (self.program.input(input).entry(&[]), &args[..]) =>
            {
                constant(ty, bits)
            }
            // From Python, it takes no text.
            Op::Require(_) => format!("hl.require({})", [&[args[1], args[0]], &args[2..]].concat().join(", ")),
            Op::Print(remark) => {
                let text = names::string(&self.program.remarks[remark.index()].text);
                format!("hl.print_when({})", [&[args[1], args[0], &text], &args[2..]].concat().join(", "))
            }
            Op::Call(Source::Input(input)) => format!("{}{}", names::input(self.program, input), subscript(&args)),
            Op::Call(Source::Stage(stage, value)) => {
                let member = if self.program.stage(stage).values.len() > 1 { format!("[{value}]") } else { "".into() };
                format!("hl.Expr({}{}{member})", names::stage(self.program, stage), subscript(&args))
            }
            Op::Min => call("min"),
            Op::Max => self.edge_clamp(id).unwrap_or_else(|| call("max")),
            // Halide takes the hint on the value that is selected, not on the condition.
            Op::Likely => args[0].into(),
            Op::Select if self.written[&ids[0]].is_likely => {
                format!("hl.select({}, hl.likely({}), {})", args[0], args[1], args[2])
            }
            Op::Select => call("select"),
            Op::Not if ty == Scalar::Bool => call("logical_not"),
            Op::Not => format!("~{}", args[0]),
            Op::Neg => format!("-{}", args[0]),
            Op::Shl | Op::Shr => {
                let symbol = if op == Op::Shl { "<<" } else { ">>" };
                let count = match exprs.as_constant(ids[1]) {
                    Some(count) => constant(ty, count % u64::from(ty.bits())),
                    None => format!("({} & {})", args[1], constant(ty, u64::from(ty.bits() - 1))),
                };
                format!("{} {symbol} {count}", args[0])
            }
            Op::Cast => return self.cast(ty, ids[0]),
            Op::Bitcast => format!("hl.reinterpret({}, {})", halide_type(ty), args[0]),
            Op::Abs => call("abs"),
            Op::Sqrt => call("sqrt"),
            Op::Fma => return Err(("`fma`".into(), "Halide has none; write `a * b + c`, which `fast_math` may fuse")),
            Op::Floor => call("floor"),
            Op::Ceil => call("ceil"),
            Op::Round => call("round"),
            Op::Trunc => call("trunc"),
            Op::Math(function) => math_call(function, ty, &args.join(", ")),
            _ => match op.infix() {
                Some(symbol) => format!("{} {symbol} {}", args[0], args[1]),
                None => return Err((format!("the operation {op:?}"), "write it with plain arithmetic")),
            },
        })
    }

    /// A clamp of a coordinate to limits that come with the arguments, hinted as Halide's own boundary
    /// conditions are, so that it leaves the inner loop.
    fn edge_clamp(&self, max: ExprId) -> Option<String> {
        let exprs = &self.program.exprs;
        let (min, lo) = (exprs[max].args[0], exprs[max].args[1]);
        if exprs.scalar(max) != Scalar::Idx || exprs.op(min) != Op::Min {
            return None;
        }
        let (coordinate, hi) = (exprs[min].args[0], exprs[min].args[1]);
        let limits = self.written[&lo].dependence.max(self.written[&hi].dependence);
        if limits != Dependence::Arguments || exprs.reads_memory(coordinate) {
            return None;
        }
        let clamp = |value: &str| format!("hl.clamp({value}, {}, {})", self.text(lo), self.text(hi));
        let hinted = |id| clamp(&format!("hl.likely({})", self.text(id)));
        Some(match exprs[coordinate].args[..] {
            // Halide cannot solve for a loop variable under a select, so the clamp goes inside.
            [inside, then, otherwise] if self.written[&inside].is_likely => {
                format!(
                    "hl.select({}, hl.likely({}), {})",
                    self.text(inside),
                    hinted(then),
                    clamp(self.text(otherwise))
                )
            }
            _ => hinted(coordinate),
        })
    }

    fn cast(&self, to: Scalar, value: ExprId) -> Result<String, (String, &'static str)> {
        let (from, range) = (self.program.exprs.scalar(value), self.program.exprs.range(value));
        let text = self.text(value);
        if to == Scalar::Idx && !range.fits(Scalar::I32) {
            return Err((format!("a cast of {from} to a coordinate, which it holds in 32 bits"), "cast to i32 first"));
        }
        if to == Scalar::Bool {
            return Ok(format!("{text} != {}", constant(from, 0)));
        }
        let saturates = from.is_float() && to.is_integer() && !(to.is_signed() && to.bits() >= 32) && {
            let (least, greatest) = to.limits();
            !matches!(range, Range::Float(lo, hi) if least <= lo as i128 && hi as i128 <= greatest)
        };
        Ok(format!("hl.{}({}, {text})", if saturates { "saturating_cast" } else { "cast" }, halide_type(to)))
    }
}

pub fn subscript(coordinates: &[impl std::borrow::Borrow<str>]) -> String {
    if coordinates.is_empty() { "[()]".into() } else { format!("[{}]", coordinates.join(", ")) }
}

fn constant(ty: Scalar, bits: u64) -> String {
    let name = halide_type(ty);
    match ty {
        Scalar::Idx | Scalar::I32 => format!("hl.Expr({})", bits as i32),
        _ if !ty.is_float() => format!("hl.cast({name}, hl.Expr({}))", decode_int(ty, bits) as i64),
        // Halide reads a Python float as 32 bits.
        _ => match decode_float(ty, bits) {
            value if value.is_finite() && f64::from(value as f32) == value => {
                format!("hl.cast({name}, hl.Expr({value:?}))")
            }
            _ => format!("hl.reinterpret({name}, {})", constant(ty.unsigned(), bits)),
        },
    }
}

fn math_call(function: MathFn, ty: Scalar, args: &str) -> String {
    let number = |value: f64| constant(ty, crate::ir::encode_float(ty, value));
    let name = match function {
        // Halide lacks these four.
        MathFn::Exp2 => return format!("hl.pow({}, {args})", number(2.0)),
        MathFn::Log2 => return format!("hl.log({args}) * {}", number(std::f64::consts::LOG2_E)),
        MathFn::Log10 => return format!("hl.log({args}) * {}", number(std::f64::consts::LOG10_E)),
        MathFn::Cbrt => {
            let root = format!("hl.pow(hl.abs({args}), {})", number(1.0 / 3.0));
            return format!("hl.select({args} < {}, -{root}, {root})", number(0.0));
        }
        // Halide has these for 32-bit floats only.
        MathFn::Erf => return format!("hl.cast({}, hl.erf(hl.cast(hl.Float(32), {args})))", halide_type(ty)),
        MathFn::FastSin if ty == Scalar::F32 => "fast_sin",
        MathFn::FastCos if ty == Scalar::F32 => "fast_cos",
        MathFn::FastExp if ty == Scalar::F32 => "fast_exp",
        MathFn::FastLog if ty == Scalar::F32 => "fast_log",
        MathFn::FastPow if ty == Scalar::F32 => "fast_pow",
        MathFn::Exp | MathFn::FastExp => "exp",
        MathFn::Log | MathFn::FastLog => "log",
        MathFn::Pow | MathFn::FastPow => "pow",
        MathFn::Sin | MathFn::FastSin => "sin",
        MathFn::Cos | MathFn::FastCos => "cos",
        MathFn::Tan => "tan",
        MathFn::Asin => "asin",
        MathFn::Acos => "acos",
        MathFn::Atan => "atan",
        MathFn::Atan2 => "atan2",
        MathFn::Sinh => "sinh",
        MathFn::Cosh => "cosh",
        MathFn::Tanh => "tanh",
        MathFn::Asinh => "asinh",
        MathFn::Acosh => "acosh",
        MathFn::Atanh => "atanh",
        MathFn::Hypot => "hypot",
    };
    format!("hl.{name}({args})")
}
