//! The entry function's parameters, and the checks on them that no schedule changes.

use tintype_runtime::abi::{TIN_ERROR_ARGUMENT, TIN_ERROR_REQUIREMENT};

use super::Layout;
use super::checks::require;
use super::overflow::check_fixed_overflow;
use crate::ir::{
    Argument, Block, Data, ExprId, Exprs, Field, Interval, Location, Message, Op, Parameter, ParameterKind, Program,
    Runtime, Scalar, Signature, Source, Stmt, Type, VarId, brief, dimension_name, text_constant,
};
use crate::lower::inline::{Facts, Fixed, import_fixed};

/// Up to this many are each compared with every other buffer, which is quicker than sorting them.
const FEW_OUTPUTS: usize = 3;

/// A buffer that the caller passes.
#[derive(Clone)]
pub struct Passed {
    pub source: Source,
    pub parameter: Parameter,
    /// How messages name it.
    pub what: String,
    pub descriptor: VarId,
    pub layout: Layout,
}

pub struct Arguments<'a> {
    program: &'a Program,
    signature: &'a Signature,
    /// One for each parameter.
    pub vars: Vec<VarId>,
    pub buffers: Vec<Passed>,
    /// Binds the buffers' shapes.
    shapes: Block,
}

impl<'a> Arguments<'a> {
    pub fn new(program: &'a Program, signature: &'a Signature, exprs: &mut Exprs) -> Self {
        let mut this = Arguments { program, signature, vars: Vec::new(), buffers: Vec::new(), shapes: Block::new() };
        let mut parameters = signature.parameters(program).into_iter();
        for (argument, parameter) in signature.arguments.iter().zip(&mut parameters) {
            match *argument {
                Argument::Param(id) => this.vars.push(program.param(id).var),
                Argument::Input(id) => {
                    this.take_buffer(exprs, Source::Input(id), parameter, program.input(id).location)
                }
            }
        }
        for &id in &signature.outputs {
            for (value, parameter) in (0..program.stage(id).values.len()).zip(&mut parameters) {
                this.take_buffer(exprs, Source::Stage(id, value as u8), parameter, program.stage(id).location);
            }
        }
        this
    }

    fn take_buffer(&mut self, exprs: &mut Exprs, source: Source, parameter: Parameter, location: Location) {
        let (program, name) = (self.program, &parameter.name);
        let descriptor = exprs.new_var(format!("{name}.buffer"), Scalar::Ptr);
        let (buffer, pointer) = (exprs.new_var(name, Scalar::Ptr), exprs.var(descriptor));
        let mut bind = |exprs: &mut Exprs, var: VarId, field: Field| {
            self.shapes.push(Stmt::Let { var, value: exprs.build(Op::Field(field), exprs[var].ty, &[pointer]) });
            exprs.var(var)
        };
        bind(exprs, buffer, Field::Host);
        let (ParameterKind::Input { rank } | ParameterKind::Output { rank }) = parameter.kind else {
            unreachable!("it is a buffer")
        };
        let mut layout = Layout::new(buffer, Vec::new(), Vec::new());
        for d in 0..rank {
            let (name, fields) = (format!("{name}.{}", dimension_name(d)), [Field::Min, Field::Extent, Field::Stride]);
            let [min, extent, stride] = fields.map(|field| {
                let field = field(d as u8);
                let var = match (source, field) {
                    (Source::Input(id), Field::Min(_)) => program.input(id).mins[d],
                    (Source::Input(id), Field::Extent(_)) => program.input(id).extents[d],
                    _ if let Some(&tested) = program.fields.get(&(source, field)) => tested,
                    (_, Field::Min(_)) => exprs.new_coordinate(format!("{name}.min")),
                    (_, Field::Extent(_)) => exprs.new_extent(format!("{name}.extent")),
                    _ => exprs.new_var(format!("{name}.stride"), Type::IDX),
                };
                bind(exprs, var, field)
            });
            layout.dims.push(Interval::from_extent(exprs, min, extent));
            layout.strides.push(stride);
        }
        let role = if matches!(source, Source::Input(_)) { "input" } else { "output" };
        let what = format!("{role} `{name}` of `{}` ({})", self.signature.name, brief(location));
        self.vars.push(descriptor);
        self.buffers.push(Passed { source, parameter, what, descriptor, layout });
    }

    /// Checks the descriptors, reads them, and checks the pipeline's requirements.
    pub fn check(&mut self, exprs: &mut Exprs, data: &mut Vec<Data>, context: VarId, out: &mut Block) {
        self.check_descriptors(exprs, data, context, out);
        out.append(&mut self.shapes);
        self.check_requirements(exprs, out);
        let always = exprs.bool(true);
        for tuple in self.buffers.chunk_by(|a, b| a.source.whole() == b.source.whole()) {
            for other in &tuple[1..] {
                let ends =
                    tuple[0].layout.dims.iter().zip(&other.layout.dims).flat_map(|(a, b)| [(a.lo, b.lo), (a.hi, b.hi)]);
                let same: Vec<ExprId> = ends.map(|(a, b)| exprs.eq(a, b)).collect();
                let same = exprs.all(same);
                let text =
                    format!("{} differs in origin or size from the tuple's first buffer; make them alike", other.what);
                require(exprs, always, same, TIN_ERROR_ARGUMENT, Message::new(text), out);
            }
        }
    }

    pub fn check_requirements(&self, exprs: &mut Exprs, out: &mut Block) {
        let always = exprs.bool(true);
        for (condition, remark) in &self.signature.requirements {
            let Fixed { values, arithmetic } = import_fixed(self.program, exprs, &Facts::default(), &[*condition]);
            let user = format!("the requirement at {}", brief(remark.location));
            check_fixed_overflow(exprs, &user, &arithmetic, always, out);
            let message = Message { format: remark.format(true, [].into_iter()), values: Vec::new() };
            require(exprs, always, values[0], TIN_ERROR_REQUIREMENT, message, out);
        }
    }

    fn check_descriptors(&self, exprs: &mut Exprs, data: &mut Vec<Data>, context: VarId, out: &mut Block) {
        let context = exprs.var(context);
        let mut earlier: Vec<[ExprId; 2]> = Vec::new();
        let inputs = self.buffers.iter().filter(|buffer| buffer.source.stage().is_none()).count();
        let has_few_outputs = self.buffers.len() - inputs <= FEW_OUTPUTS;
        for buffer in &self.buffers {
            let named = [exprs.var(buffer.descriptor), text_constant(exprs, data, &buffer.what)];
            let is_output = buffer.source.stage().is_some();
            let facts = [buffer.parameter.element_code(), buffer.layout.dims.len() as u32, is_output.into()];
            let facts = facts.map(|fact| exprs.int(Scalar::U32, fact.into()));
            out.push(Stmt::call(Runtime::CheckBuffer, [&[context], &named[..], &facts].concat()));
            let apart =
                |other: &[ExprId; 2]| Stmt::call(Runtime::CheckDisjoint, [&[context], &named[..], other].concat());
            out.extend(earlier.iter().filter(|_| is_output && has_few_outputs).map(apart));
            earlier.push(named);
        }
        if !has_few_outputs {
            let (list, zero) = (exprs.new_var("buffers", Scalar::Ptr), exprs.idx(0));
            let entry = |(&[buffer, what], place): (&[ExprId; 2], i64)| [buffer, what, exprs.idx(place), zero];
            out.push(Stmt::Pack { var: list, values: earlier.iter().zip(0..).flat_map(entry).collect() });
            let args = [context, exprs.var(list), exprs.idx(earlier.len() as i64), exprs.idx(inputs as i64)];
            out.push(Stmt::call(Runtime::CheckAllDisjoint, args));
        }
    }
}
