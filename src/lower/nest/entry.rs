//! The entry function: it takes the arguments apart, checks them, and computes the root stages.

use tintype_runtime::abi::{TIN_ERROR_ARGUMENT, TIN_OK};

use super::checks::Message;
use super::{Builder, Layout, Needs, Region};
use crate::ir::{
    Argument, Block, ExprId, Field, Function, Interval, Location, LoopKind, Map, Op, Parameter, ParameterKind, Runtime,
    Scalar, Set, Source, StageId, Stmt, Type, VarId, brief, dimension_name, push_guarded, text_constant,
};
use crate::lower::Convention;

/// A buffer that the caller passes.
pub struct Passed {
    pub source: Source,
    pub parameter: Parameter,
    /// How messages name it.
    pub what: String,
    pub descriptor: VarId,
    pub layout: Layout,
}

impl Builder<'_> {
    pub(super) fn entry(&mut self, convention: Convention) -> Function {
        let context = self.exprs.new_var("context", Scalar::Ptr);
        let (mut prologue, mut body, mut shapes) = (Block::new(), Block::new(), Block::new());
        let (vars, passed) = self.take_arguments(&mut shapes);
        let params = match convention {
            Convention::Typed => [&[context], &vars[..]].concat(),
            Convention::Packed => {
                let packed = self.exprs.new_var("arguments", Scalar::Ptr);
                let array = self.exprs.var(packed);
                for (slot, &var) in vars.iter().enumerate() {
                    prologue.push(Stmt::Let {
                        var,
                        value: self.exprs.build(Op::Unpack(slot as u32), self.exprs[var].ty, &[array]),
                    });
                }
                vec![context, packed]
            }
        };
        self.check_descriptors(context, &passed, &mut body);
        body.extend(shapes);
        let outputs = self.output_regions(&passed, &mut body);
        let (mut computed, needs) = self.root_regions(&outputs, &mut body);
        self.check_inputs(&passed, &needs, &mut body);

        let mut copies_back = Block::new();
        let repacked = self.worth_repacking();
        for buffer in &passed {
            self.buffers.add_argument(buffer.layout.buffer, buffer.descriptor);
            let region = match buffer.source {
                Source::Input(id) => needs.of_input(id),
                Source::Stage(id, _) => Some(outputs[&id].clone()),
            };
            let layout = match region {
                Some(region) if repacked.contains(&buffer.source) && !region.dims.is_empty() => {
                    self.repack(buffer, region, &mut body, &mut copies_back)
                }
                _ => buffer.layout.clone(),
            };
            self.layouts.insert(buffer.source, layout);
        }
        for &id in &self.plan.order {
            if let Some(region) = computed.remove(&id).filter(|_| self.plan.stage(id).site.is_none()) {
                self.realize(id, &region, &mut body);
            }
        }
        body.extend(copies_back);
        body.push(Stmt::Return(self.exprs.int(Scalar::I32, TIN_OK.into())));
        Function { description: self.signature.name.clone(), params, prologue, body, finally: Block::new() }
    }

    /// A variable for each parameter, and the buffers among them, whose shapes `out` binds.
    fn take_arguments(&mut self, out: &mut Block) -> (Vec<VarId>, Vec<Passed>) {
        let mut parameters = self.signature.parameters(self.program).into_iter();
        let (mut vars, mut passed) = (Vec::new(), Vec::new());
        let mut next = || parameters.next().expect("there is a parameter for each");
        for argument in &self.signature.arguments {
            match *argument {
                Argument::Param(id) => vars.push((next(), self.program.param(id).var).1),
                Argument::Input(id) => {
                    let input = self.program.input(id);
                    let shape: Vec<_> = input.mins.iter().copied().zip(input.extents.iter().copied()).collect();
                    let buffer = self.take_buffer(Source::Input(id), next(), input.location, &shape, out);
                    vars.push(buffer.descriptor);
                    passed.push(buffer);
                }
            }
        }
        for &id in &self.signature.outputs {
            let stage = self.program.stage(id);
            for value in 0..stage.values.len() {
                let names =
                    (0..stage.coords.len()).map(|d| format!("{}.{}", stage.value_name(value), dimension_name(d)));
                let shape = names.map(|name| {
                    (self.exprs.new_coordinate(format!("{name}.min")), self.exprs.new_extent(format!("{name}.extent")))
                });
                let shape: Vec<_> = shape.collect();
                let buffer = self.take_buffer(Source::Stage(id, value as u8), next(), stage.location, &shape, out);
                vars.push(buffer.descriptor);
                passed.push(buffer);
            }
        }
        (vars, passed)
    }

    fn take_buffer(
        &mut self,
        source: Source,
        parameter: Parameter,
        location: Location,
        shape: &[(VarId, VarId)],
        out: &mut Block,
    ) -> Passed {
        let (exprs, name) = (&mut self.exprs, &parameter.name);
        let descriptor = exprs.new_var(format!("{name}.buffer"), Scalar::Ptr);
        let buffer = exprs.new_var(name, Scalar::Ptr);
        let strides: Vec<VarId> = (0..shape.len())
            .map(|d| exprs.new_var(format!("{name}.{}.stride", dimension_name(d)), Type::IDX))
            .collect();
        let pointer = exprs.var(descriptor);
        let mut bind = |var: VarId, field: Field| {
            out.push(Stmt::Let { var, value: exprs.build(Op::Field(field), exprs[var].ty, &[pointer]) });
            exprs.var(var)
        };
        bind(buffer, Field::Host);
        let fields = shape.iter().zip(strides).zip(0..).map(|((&(min, extent), stride), d)| {
            ((bind(min, Field::Min(d)), bind(extent, Field::Extent(d))), bind(stride, Field::Stride(d)))
        });
        let (shape, strides): (Vec<_>, Vec<_>) = fields.unzip();
        let dims = shape.into_iter().map(|(min, extent)| Interval::from_extent(exprs, min, extent)).collect();
        let role = if matches!(source, Source::Input(_)) { "input" } else { "output" };
        let what = format!("{role} `{name}` of `{}` ({})", self.signature.name, brief(location));
        Passed { source, parameter, what, descriptor, layout: Layout { buffer, dims, strides } }
    }

    fn check_descriptors(&mut self, context: VarId, passed: &[Passed], out: &mut Block) {
        let exprs = &mut self.exprs;
        let context = exprs.var(context);
        let mut earlier: Vec<[ExprId; 2]> = Vec::new();
        for buffer in passed {
            let named = [exprs.var(buffer.descriptor), text_constant(exprs, &mut self.data, &buffer.what)];
            let is_output = matches!(buffer.parameter.kind, ParameterKind::Output { .. });
            let facts = [buffer.parameter.element_code(), buffer.layout.dims.len() as u32, is_output.into()];
            let facts = facts.map(|fact| exprs.int(Scalar::U32, fact.into()));
            out.push(Stmt::call(Runtime::CheckBuffer, [&[context], &named[..], &facts].concat()));
            if is_output {
                out.extend(
                    earlier
                        .iter()
                        .map(|other| Stmt::call(Runtime::CheckDisjoint, [&[context], &named[..], other].concat())),
                );
            }
            earlier.push(named);
        }
    }

    /// What the caller asks of each output. The function returns here if that is nothing.
    fn output_regions(&mut self, passed: &[Passed], out: &mut Block) -> Map<StageId, Region> {
        let mut regions: Map<StageId, Region> = Map::default();
        let (always, mut any_used) = (self.exprs.bool(true), self.exprs.bool(false));
        for buffer in passed {
            let Source::Stage(id, _) = buffer.source else { continue };
            let dims = &buffer.layout.dims;
            if let Some(first) = regions.get(&id) {
                let same = first.dims.iter().zip(dims).flat_map(|(a, b)| [(a.lo, b.lo), (a.hi, b.hi)]);
                let same: Vec<ExprId> = same.map(|(a, b)| self.exprs.eq(a, b)).collect();
                let same = self.exprs.all(same);
                let message = Message::new(format!(
                    "{} differs in origin or size from the tuple's first buffer; make them alike",
                    buffer.what
                ));
                self.require(always, same, TIN_ERROR_ARGUMENT, message, out);
                continue;
            }
            let extents: Vec<ExprId> = dims.iter().map(|dim| dim.extent(&mut self.exprs)).collect();
            let has_points: Vec<ExprId> = extents.into_iter().map(|extent| self.exprs.gt(extent, 0)).collect();
            let used = self.exprs.all(has_points);
            any_used = self.exprs.or(any_used, used);
            regions.insert(
                id,
                Region { dims: dims.clone(), used: if self.signature.outputs.len() == 1 { always } else { used } },
            );
        }
        let (nothing_to_do, success) = (self.exprs.not(any_used), self.exprs.int(Scalar::I32, TIN_OK.into()));
        push_guarded(&self.exprs, out, nothing_to_do, vec![Stmt::Return(success)]);
        regions
    }

    /// The buffers that vector code on the CPU touches, and no kernel does.
    fn worth_repacking(&self) -> Set<Source> {
        let (mut in_vectors, mut in_kernels) = (Set::default(), Set::default());
        for &id in &self.plan.order {
            let values = &self.definitions[&id].values;
            let reads = self.exprs.reads_in(values).into_iter().filter_map(|read| match self.exprs.op(read) {
                Op::Call(source) => Some(source),
                _ => None,
            });
            let touched = reads.chain((0..values.len()).map(|value| Source::Stage(id, value as u8)));
            if self.plan.runs_on_gpu(id) {
                in_kernels.extend(touched);
            } else if self.plan.stage(id).nest.loops().any(|axis| axis.kind == LoopKind::Vector) {
                in_vectors.extend(touched);
            }
        }
        &in_vectors - &in_kernels
    }

    /// What is computed of each stage over the whole call, checked, and what that needs of the inputs.
    fn root_regions(&mut self, outputs: &Map<StageId, Region>, out: &mut Block) -> (Map<StageId, Region>, Needs) {
        let (mut regions, mut needs) = (Map::default(), Needs::default());
        for &id in self.plan.order.iter().rev() {
            let required = needs.of_stage(id);
            let computed = match (outputs.get(&id), required) {
                (Some(buffer), required) => self.check_output(id, buffer, required, out),
                (None, Some(required)) => self.check_stage(id, required, out),
                // Every read of it was simplified away.
                (None, None) => continue,
            };
            self.check_overflow(id, &computed, out);
            self.add_reads(id, &computed, &mut needs);
            regions.insert(id, computed);
        }
        (regions, needs)
    }
}
