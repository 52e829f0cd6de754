//! Defines a module's functions and data in any kind of Cranelift module.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use cranelift_codegen::Context;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{self as clif, AbiParam};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_module::{DataDescription, DataId, FuncId, Linkage, Module as Output, ModuleError, ModuleReloc};

use super::function::{machine_type, translate};
use super::unwind::Frame;
use crate::codegen::x86;
use crate::ir::{self, Data, Module, Runtime, Scalar, Type};

/// Everything outside a function that its code can name.
pub struct Symbols<'a> {
    module: &'a Module,
    output: &'a mut dyn Output,
    functions: Vec<FuncId>,
    data: Vec<DataId>,
}

/// One function's machine code.
pub struct Defined {
    pub id: FuncId,
    pub bytes: usize,
    pub listing: Option<String>,
    /// Cranelift gives one only if its setting `unwind_info` is on.
    pub frame: Option<Frame>,
}

/// Returns the module's functions. Only the entry may be exported. `isa` may have more instructions than the output's own.
pub fn define(
    output: &mut dyn Output,
    module: &Module,
    isa: &dyn TargetIsa,
    entry: Linkage,
    wants_listing: bool,
) -> Result<Vec<Defined>, String> {
    let mut symbols = Symbols { module, output, functions: Vec::new(), data: Vec::new() };
    for data in &module.data {
        symbols.define_data(data)?;
    }
    for (index, function) in module.functions.iter().enumerate() {
        let params = function.params.iter().map(|&param| module.exprs[param].ty);
        let signature = symbols.signature(params, Some(Scalar::I32));
        let declared = match index {
            0 => symbols.output.declare_function(&module.name, entry, &signature),
            // Profilers show this name.
            _ => {
                let name = format!("{}.task{index}.{}", module.name, function.description.escape_debug());
                symbols.output.declare_function(&name, Linkage::Local, &signature)
            }
        };
        symbols.functions.push(declared.map_err(describe)?);
    }
    symbols.define_functions(isa, wants_listing)
}

fn describe(error: ModuleError) -> String {
    error.to_string()
}

impl Symbols<'_> {
    /// A second thread starts on the functions for the x86 back end, which need nothing of the output, and this one
    /// joins in after Cranelift's. The order in the output does not depend on who compiled what.
    fn define_functions(&mut self, isa: &dyn TargetIsa, wants_listing: bool) -> Result<Vec<Defined>, String> {
        let (Module { exprs, functions, .. }, features) = (self.module, self.module.target.platform.features);
        let options = x86::Options { features, is_position_independent: !self.may_be_far(), wants_listing };
        let (wide, narrow): (Vec<usize>, Vec<usize>) =
            (0..functions.len()).partition(|&index| x86::takes(exprs, &functions[index], features));
        let taken = AtomicUsize::new(0);
        let compile_wide = || {
            let untaken = iter::from_fn(|| wide.get(taken.fetch_add(1, Ordering::Relaxed)));
            untaken.map(|&index| (index, x86::compile(exprs, &functions[index], options))).collect::<Vec<_>>()
        };
        let mut defined: Vec<(usize, Defined)> = Vec::new();
        let mut assembled = thread::scope(|scope| {
            // If no thread can be had, this one does it all.
            let can_share = !wide.is_empty() && functions.len() > 1;
            let helper = can_share.then(|| thread::Builder::new().spawn_scoped(scope, compile_wide).ok()).flatten();
            let mut context = self.output.make_context();
            for index in narrow {
                let id = self.functions[index];
                defined.push((index, self.define_narrow(&functions[index], id, wants_listing, isa, &mut context)?));
            }
            let mut assembled = compile_wide();
            assembled.extend(
                helper.into_iter().flat_map(|helper| helper.join().unwrap_or_else(|cause| resume_unwind(cause))),
            );
            Ok::<_, String>(assembled)
        })?;
        assembled.sort_by_key(|(index, _)| *index);
        for (index, code) in assembled {
            defined.push((index, self.define_wide(code?, self.functions[index])?));
        }
        defined.sort_by_key(|(index, _)| *index);
        Ok(defined.into_iter().map(|(_, function)| function).collect())
    }

    fn define_narrow(
        &mut self,
        function: &ir::Function,
        id: FuncId,
        wants_listing: bool,
        isa: &dyn TargetIsa,
        context: &mut Context,
    ) -> Result<Defined, String> {
        context.clear();
        context.set_disasm(wants_listing);
        context.func.signature = self.output.declarations().get_function_decl(id).signature.clone();
        let module = self.module;
        translate(&module.exprs, function, module.target.platform.features, self, &mut context.func)?;
        // Only the debug form says which instruction is at fault.
        context.compile(isa, &mut Default::default()).map_err(|error| format!("{:?}", error.inner))?;
        let compiled = context.compiled_code().expect("it was just compiled");
        let code = &compiled.buffer;
        let relocations: Vec<ModuleReloc> =
            code.relocs().iter().map(|each| ModuleReloc::from_mach_reloc(each, &context.func, id)).collect();
        self.output.define_function_bytes(id, code.alignment.into(), code.data(), &relocations).map_err(describe)?;
        let frame = match isa.flags().unwind_info().then(|| compiled.create_unwind_info(isa)) {
            Some(Ok(Some(UnwindInfo::SystemV(info)))) => Some(Frame::Cranelift(info)),
            Some(Err(error)) => return Err(error.to_string()),
            _ => None,
        };
        Ok(Defined { id, bytes: code.data().len(), listing: compiled.vcode.clone(), frame })
    }

    fn define_wide(&mut self, code: x86::Assembled, id: FuncId) -> Result<Defined, String> {
        let x86::Assembled { bytes, code_bytes, references, unwind_rules, listing } = code;
        let relocation = |(offset, reach, symbol): (usize, x86::Reach, x86::Symbol)| {
            // A distance counts from the end of its four bytes.
            let (kind, addend) = match reach {
                x86::Reach::Absolute => (Reloc::Abs8, 0),
                x86::Reach::Relative => (Reloc::X86PCRel4, -4),
                x86::Reach::ThroughTable => (Reloc::X86GOTPCRel4, -4),
            };
            let name = match symbol {
                x86::Symbol::Function(function) => self.functions[function.index()].into(),
                x86::Symbol::Data(data) => self.data[data.index()].into(),
                x86::Symbol::Runtime(callee, params) => self.import(callee, params.into_iter()).into(),
            };
            ModuleReloc { offset: offset as u32, kind, name, addend }
        };
        let relocations: Vec<ModuleReloc> = references.into_iter().map(relocation).collect();
        self.output
            .define_function_bytes(id, x86::Assembled::ALIGNMENT as u64, &bytes, &relocations)
            .map_err(describe)?;
        let frame = Some(Frame::Rules { code_bytes, rules: unwind_rules });
        Ok(Defined { id, bytes: bytes.len(), listing, frame })
    }

    fn import(&mut self, callee: Runtime, params: impl Iterator<Item = Type>) -> FuncId {
        let signature = self.signature(params, callee.result());
        let declared = self.output.declare_function(callee.symbol(self.module), Linkage::Import, &signature);
        declared.expect("calls agree with the C declaration")
    }

    fn define_data(&mut self, data: &Data) -> Result<(), String> {
        let mut description = DataDescription::new();
        match data {
            Data::Text(text) => description.define(text.bytes().chain([0]).collect()),
            Data::Bytes(bytes) => {
                description.define(bytes.as_slice().into());
                description.set_align(64);
            }
        }
        let id = self.output.declare_anonymous_data(false, false).map_err(describe)?;
        self.data.push(id);
        self.output.define_data(id, &description).map_err(describe)
    }

    fn signature(&self, params: impl Iterator<Item = Type>, result: Option<Scalar>) -> clif::Signature {
        let mut signature = self.output.make_signature();
        signature.params.extend(params.map(|ty| AbiParam::new(machine_type(ty))));
        signature.returns.extend(result.map(|scalar| AbiParam::new(machine_type(scalar))));
        signature
    }

    /// Code and data that are mapped one by one may lie too far apart for relative addresses.
    fn may_be_far(&self) -> bool {
        !self.output.isa().flags().is_pic()
    }

    pub fn runtime(
        &mut self,
        callee: Runtime,
        params: impl Iterator<Item = Type>,
        user: &mut clif::Function,
    ) -> clif::FuncRef {
        let callee = self.import(callee, params);
        self.output.declare_func_in_func(callee, user)
    }

    pub fn function(&mut self, id: ir::FunctionId, user: &mut clif::Function) -> clif::FuncRef {
        let reference = self.output.declare_func_in_func(self.functions[id.index()], user);
        user.dfg.ext_funcs[reference].colocated &= !self.may_be_far();
        reference
    }

    pub fn data(&mut self, id: ir::DataId, user: &mut clif::Function) -> clif::GlobalValue {
        let reference = self.output.declare_data_in_func(self.data[id.index()], user);
        if let clif::GlobalValueData::Symbol { colocated, .. } = &mut user.global_values[reference] {
            *colocated &= !self.may_be_far();
        }
        reference
    }
}
