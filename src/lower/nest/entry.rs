//! The entry function: it checks the arguments, picks a variant, and computes the root stages.

use tintype_runtime::abi::TIN_OK;

use super::arguments::{Arguments, Passed};
use super::externs::descriptor;
use super::overflow::check_fixed_overflow;
use super::sites::Realization;
use super::{Builder, Fit, Layout, Needs, Parts, Region};
use crate::ir::{
    Block, Data, DataId, Diagnostic, ExprId, Exprs, Function, InputId, Interval, Map, Op, Scalar, Signature, Source,
    StageId, StageKind, Stmt, Table, Type, brief, push_guarded,
};
use crate::lower::Convention;
use crate::lower::variants::Variant;

pub(super) fn entry(
    signature: &Signature,
    variants: &[Variant],
    convention: Convention,
    exprs: &mut Exprs,
    parts: &mut Parts,
) -> Function {
    let context = exprs.new_var("context", Scalar::Ptr);
    let (mut arguments, mut body) = (Arguments::new(&variants[0].program, signature, exprs), Block::new());
    arguments.check(exprs, &mut parts.data, context, &mut body);
    parts.reaches.extend(arguments.buffers.iter().map(|each| (each.layout.buffer, each.layout.reach(exprs))));
    let success = Stmt::Return(exprs.int(Scalar::I32, TIN_OK.into()));
    let outputs = arguments.buffers.iter().filter(|buffer| matches!(buffer.source, Source::Stage(_, 0)));
    let any_used = outputs.fold(exprs.bool(false), |any, buffer| {
        let used = has_points(exprs, &buffer.layout.dims);
        exprs.or(any, used)
    });
    let nothing_to_do = exprs.not(any_used);
    push_guarded(exprs, &mut body, nothing_to_do, vec![success.clone()]);

    for variant in variants {
        if let (Some(location), Some(holds)) = (variant.location, exprs.as_bool(variant.condition)) {
            let cause = match holds {
                true => "this specialization is always taken, so what follows it is never used",
                false => "this specialization is never taken",
            };
            let remedy = "test something that varies between calls, and that no earlier condition settles";
            parts.warnings.push(Diagnostic::new(location, cause, remedy));
        }
        if let Some(location) = variant.location {
            let (user, always) = (format!("the `specialize` at {}", brief(location)), exprs.bool(true));
            check_fixed_overflow(exprs, &user, &variant.condition_arithmetic, always, &mut body);
        }
        let mut block =
            Builder::new(signature, variant, Some(convention), context, exprs, parts).root(&arguments.buffers);
        block.push(success.clone());
        push_guarded(exprs, &mut body, variant.condition, block);
        if exprs.as_bool(variant.condition) == Some(true) {
            break;
        }
    }
    let (params, prologue) = match convention {
        Convention::Typed | Convention::Exported => ([&[context], &arguments.vars[..]].concat(), Block::new()),
        Convention::Packed | Convention::Polled => {
            let packed = exprs.new_var("arguments", Scalar::Ptr);
            let array = exprs.var(packed);
            let slots = arguments.vars.iter().chain(&parts.handles).zip(0..);
            let unpack =
                |(&var, slot)| Stmt::Let { var, value: exprs.build(Op::Unpack(slot), exprs[var].ty, &[array]) };
            (vec![context, packed], slots.map(unpack).collect())
        }
    };
    Function { description: signature.name.clone(), params, prologue, body, finally: Block::new() }
}

pub fn has_points(exprs: &mut Exprs, dims: &[Interval]) -> ExprId {
    dims.iter().fold(exprs.bool(true), |all, dim| {
        let extent = dim.extent(exprs);
        let is_positive = exprs.gt(extent, 0);
        exprs.and(all, is_positive)
    })
}

impl Builder<'_> {
    /// Checks and computes everything. Some output has points.
    pub(super) fn root(mut self, passed: &[Passed]) -> Block {
        let (mut passed, mut body) = (passed.to_vec(), Block::new());
        let mut outputs = Map::default();
        for Passed { source, layout, .. } in &mut passed {
            for facts in [self.facts, self.call] {
                layout.dims.iter_mut().for_each(|dim| *dim = facts.apply_to(self.exprs, *dim));
            }
            layout.strides.iter_mut().for_each(|stride| *stride = self.facts.value_of(*stride));
            if let Source::Stage(id, 0) = *source {
                let used = has_points(self.exprs, if self.signature.outputs.len() == 1 { &[] } else { &layout.dims });
                outputs.insert(id, Region { dims: layout.dims.clone(), used });
            }
        }
        let (realizations, needs) = self.root_regions(&outputs, &mut body);
        if self.is_trial {
            self.realize_all(None, realizations, &mut body);
            return body;
        }
        self.check_inputs(&passed, &needs, &mut body);
        for id in (0..self.program.inputs.len()).map(InputId::new) {
            if let (Some(table), Some(_)) = (&self.program.input(id).table, needs.of(Source::Input(id))) {
                self.bind_table(id, table, &mut body);
            }
        }
        body.push(Stmt::EndOfChecks);
        let mut copies_back = Block::new();
        for buffer in &passed {
            self.parts.buffers.add_argument(buffer.layout.buffer, buffer.descriptor);
            let region = buffer.source.stage().map_or_else(|| needs.of(buffer.source), |id| Some(outputs[&id].clone()));
            let repacked = (region.clone())
                .filter(|_| self.needed.is_none())
                .and_then(|region| self.repack(buffer, region, &mut body, &mut copies_back));
            if let Some((layout, region)) = repacked.as_ref().zip(region) {
                self.parts.reaches.insert(layout.buffer, layout.reach(self.exprs));
                self.parts
                    .tables_passed
                    .extend(layout.as_table(self.exprs, &region.dims).map(|all| (layout.buffer, all)));
            }
            let layout = repacked.unwrap_or_else(|| self.with_usual_strides(buffer, &mut body));
            if self.keeps_contents(buffer.source) {
                [buffer.layout.buffer, layout.buffer].into_iter().for_each(|var| self.parts.buffers.keep_contents(var));
            }
            self.layouts.insert(buffer.source, layout);
        }
        self.probe_needs(&mut body);
        self.realize_all(None, realizations, &mut body);
        self.probe_work(None, &mut body);
        body.extend(copies_back);
        body
    }

    /// Whether an output starts from what the caller's buffer holds.
    pub(super) fn keeps_contents(&self, source: Source) -> bool {
        source.stage().is_some_and(|id| matches!(self.program.stage(id).kind, StageKind::Unwritten))
    }

    /// The stages computed at the root, consumers first, and what the whole call needs of everything.
    /// The checks on each stage's region go in `out`.
    pub(super) fn root_regions(
        &mut self,
        outputs: &Map<StageId, Region>,
        out: &mut Block,
    ) -> (Vec<Realization>, Needs) {
        let (mut realizations, mut needs) = (Vec::new(), Needs::default());
        for &id in self.stages_to_infer().iter().rev() {
            let region = match (outputs.get(&id), needs.of_stage(id)) {
                (Some(buffer), required) => self.check_output(id, buffer, required, out),
                (None, Some(required)) => self.check_stage(id, required, out),
                // Every read of it was simplified away.
                (None, None) => continue,
            };
            let needed = self.with_ancestors(id, region.clone());
            self.needed.iter_mut().for_each(|all| _ = all.insert(id, needed.clone()));
            self.whole_regions.extend(self.parts.is_profiled.then_some((id, needed)));
            let (is_here, aligned) = (self.plan.stage(id).site.is_none(), self.aligned(id, region.clone()));
            let whole = self.with_ancestors(id, aligned.clone());
            let regions = self.cover(id, whole, if is_here { Fit::Exact } else { Fit::Covering }, &mut needs);
            self.check_definitions(id, &region, &regions, out);
            self.note_storage(id, None, &regions[0]);
            if is_here {
                let mut realization = Realization::new(id, regions);
                self.forget_early_rows(&mut realization, &aligned, None);
                realizations.push(realization);
            }
        }
        (realizations, needs)
    }

    fn bind_table(&mut self, id: InputId, table: &Table, out: &mut Block) {
        let (input, exprs, parts) = (self.program.input(id), &mut *self.exprs, &mut *self.parts);
        let data = *parts.tables.entry(id).or_insert_with(|| {
            parts.data.push(Data::Bytes(table.bytes.to_vec()));
            DataId::new(parts.data.len() - 1)
        });
        let (buffer, address) =
            (exprs.new_var(&input.name, Scalar::Ptr), exprs.intern(Op::DataAddress(data), Type::PTR, &[]));
        out.push(Stmt::Let { var: buffer, value: address });
        let strides = (0..table.extents.len()).map(|d| exprs.idx(table.extents[..d].iter().product())).collect();
        let layout = Layout::new(buffer, input.dims(exprs), strides);
        parts.reaches.insert(buffer, layout.reach(exprs));
        if self.plan.readers(Source::Input(id)).any(|reader| self.plan.runs_on_gpu(reader)) {
            let var = exprs.new_var(format!("{}.buffer", input.name), Scalar::Ptr);
            out.push(Stmt::Pack { var, values: descriptor(exprs, input.element, address, &layout, false) });
            parts.buffers.add_argument(buffer, var);
        }
        self.layouts.insert(Source::Input(id), layout);
    }
}
