//! The text form of the IR, which `stmt` files and tests show.

use std::fmt::{self, Write};

use super::{
    ANY_LANE, Data, ExprId, Exprs, Field, Kernel, Loop, LoopKind, Map, Memory, Module, Op, Scalar, Source, Stmt,
    StoreMode, VarId, decode_float, decode_int, snake_case,
};

/// Gives each variable a name that no other has.
#[derive(Default)]
pub struct Names {
    given: Map<VarId, String>,
    uses: Map<String, u32>,
}

impl Names {
    /// `wanted` gives the name to start from; the empty name asks for a temporary's.
    pub fn of(&mut self, var: VarId, wanted: impl FnOnce() -> String) -> String {
        if !self.given.contains_key(&var) {
            let name = self.unique(wanted());
            self.given.insert(var, name);
        }
        self.given[&var].clone()
    }

    pub fn unique(&mut self, wanted: String) -> String {
        let mut name = wanted.clone();
        while name.is_empty() || self.uses.contains_key(&name) {
            let uses = self.uses.entry(wanted.clone()).or_default();
            *uses += 1;
            name = if wanted.is_empty() { format!("t{uses}") } else { format!("{wanted}_{uses}") };
        }
        self.uses.insert(name.clone(), 0);
        name
    }
}

struct Printer<'a> {
    module: &'a Module,
    /// The module's, or those of a set of kernels.
    exprs: &'a Exprs,
    names: Names,
    text: String,
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer { module: self, exprs: &self.exprs, names: Names::default(), text: String::new() };
        for (index, function) in self.functions.iter().enumerate() {
            let params = printer.declarations(&function.params);
            let name = if index == 0 { self.name.escape_debug().to_string() } else { format!("task{index}") };
            printer.line(0, format_args!("fn {name}({params}) {{"));
            printer.block(1, &function.prologue);
            printer.block(1, &function.body);
            if !function.finally.is_empty() {
                printer.line(0, format_args!("}} finally {{"));
                printer.block(1, &function.finally);
            }
            printer.line(0, format_args!("}}\n"));
        }
        for set in self.kernel_sets() {
            printer.exprs = &set.exprs;
            // Another arena has other variables under the same ids.
            printer.names.given.clear();
            for (index, kernel) in set.kernels.iter().enumerate() {
                printer.kernel(index, kernel, set.capabilities.name);
            }
        }
        writeln!(f, "{}", printer.text.trim_end())
    }
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, line: fmt::Arguments<'_>) {
        writeln!(self.text, "{:1$}{line}", "", 2 * depth).expect("a string takes any text");
    }

    fn name(&mut self, var: VarId) -> String {
        self.names.of(var, || self.exprs[var].name.escape_debug().to_string())
    }

    fn declarations(&mut self, vars: &[VarId]) -> String {
        let each: Vec<String> = vars.iter().map(|&var| format!("{}: {}", self.name(var), self.exprs[var].ty)).collect();
        each.join(", ")
    }

    fn kernel(&mut self, index: usize, kernel: &Kernel, api: &str) {
        let params: Vec<VarId> = kernel.buffers.iter().map(|buffer| buffer.var).chain(kernel.scalars.clone()).collect();
        let (params, Kernel { name, threads, .. }) = (self.declarations(&params), kernel);
        self.line(0, format_args!("kernel {index} {name:?}({params}) threads {threads:?} for {api} {{"));
        self.block(1, &kernel.body);
        self.line(0, format_args!("}}\n"));
    }

    fn block(&mut self, depth: usize, block: &[Stmt]) {
        for stmt in block {
            let head = self.head(stmt);
            self.line(depth, format_args!("{head}"));
            for (index, inner) in stmt.blocks().into_iter().enumerate() {
                if index == 1 && !inner.is_empty() {
                    self.line(depth, format_args!("}} else {{"));
                }
                self.block(depth + 1, inner);
            }
            if !stmt.blocks().is_empty() {
                self.line(depth, format_args!("}}"));
            }
        }
    }

    fn head(&mut self, stmt: &Stmt) -> String {
        match stmt {
            Stmt::Let { var, value } => format!("let {} = {}", self.name(*var), self.expr(*value)),
            Stmt::Store { buffer, index, value, mode } => {
                let place = self.place(*index, self.exprs.ty(*value).lanes);
                let how = match mode {
                    StoreMode::Assign => String::new(),
                    StoreMode::Stream => "stream".into(),
                    StoreMode::First(count) => format!("first({})", self.expr(*count)),
                    StoreMode::Combine(op) => snake_case(op),
                    StoreMode::Scan(op, before) => format!("scan({}, {})", snake_case(op), self.expr(*before)),
                    StoreMode::Atomic(op) => format!("atomic {}", snake_case(op)),
                    StoreMode::Exclusive => "atomic ".into(),
                    StoreMode::Swap { expected, found } => {
                        format!("swap({}, {})", self.expr(*expected), self.name(*found))
                    }
                    StoreMode::Claim(old) => format!("claim({})", self.name(*old)),
                };
                format!("{}[{place}] {how}= {}", self.name(*buffer), self.expr(*value))
            }
            Stmt::Prefetch(address) => format!("prefetch {}", self.expr(*address)),
            Stmt::Print(message) => format!("print {:?} [{}]", message.format, self.list(&message.values)),
            Stmt::For(Loop { var, begin, end, kind, threads, .. }) => {
                let kind = match kind {
                    LoopKind::Serial => "for".into(),
                    LoopKind::Parallel => "parallel".into(),
                    LoopKind::Unrolled => "unrolled".into(),
                    LoopKind::Vector => "vectorized".into(),
                    LoopKind::GpuBlocks(axis) => format!("gpu_blocks<{axis}>"),
                    LoopKind::GpuThreads(axis) => format!("gpu_threads<{axis}>"),
                    LoopKind::GpuLanes => "gpu_lanes".into(),
                };
                let of = threads.map(|threads| format!(" of {threads}")).unwrap_or_default();
                format!("{kind} {} in {} .. {}{of} {{", self.name(*var), self.expr(*begin), self.expr(*end))
            }
            Stmt::If { condition, .. } => format!("if {} {{", self.expr(*condition)),
            Stmt::Allocate { buffer, element, count, memory } => {
                let memory = match memory {
                    Memory::Any => "anywhere",
                    Memory::Heap => "on the heap",
                    Memory::Register | Memory::Variable => "in registers",
                    Memory::Stack => "on the stack",
                    Memory::Shared => "in shared memory",
                };
                format!("allocate {}: [{element}; {}] {memory}", self.name(*buffer), self.expr(*count))
            }
            Stmt::Free { buffer } => format!("free {}", self.name(*buffer)),
            Stmt::Pack { var, values } => format!("let {} = [{}]", self.name(*var), self.list(values)),
            Stmt::Call { result, callee, args } => {
                let result = result.map(|var| format!("let {} = ", self.name(var))).unwrap_or_default();
                format!("{result}{}({})", callee.symbol(self.module), self.list(args))
            }
            Stmt::Assert { condition, message, .. } => {
                format!("assert {} else {:?} [{}]", self.expr(*condition), message.format, self.list(&message.values))
            }
            Stmt::Return(status) => format!("return {}", self.expr(*status)),
            Stmt::Probe { probe, amount } => format!("probe {probe:?} [{}]", self.list(amount.as_slice())),
            Stmt::Break => "break".into(),
            Stmt::Barrier => "barrier".into(),
            Stmt::Fence => "fence".into(),
            Stmt::Exchange { var, value, mask } => {
                format!("let {} = exchange({})", self.name(*var), self.list(&[*value, *mask]))
            }
            Stmt::EndOfChecks => "end of checks".into(),
            Stmt::Note(note) => format!("// {}", note.to_string().escape_debug()),
        }
    }

    fn list(&mut self, ids: &[ExprId]) -> String {
        ids.iter().map(|&id| self.expr(id)).collect::<Vec<_>>().join(", ")
    }

    fn place(&mut self, index: ExprId, lanes: u16) -> String {
        if lanes == 1 { self.expr(index) } else { format!("{}; {lanes}", self.expr(index)) }
    }

    /// An operand of `parent`, in parentheses unless arithmetic reads the same without.
    fn operand(&mut self, id: ExprId, parent: Op, is_left: bool) -> String {
        let rank = |op: Op| match op {
            Op::Mul | Op::Div | Op::Mod => 3,
            Op::Add | Op::Sub => 2,
            _ => 1,
        };
        let op = self.exprs.op(id);
        let bare =
            op.infix().is_none() || rank(op) > rank(parent) || (is_left && rank(op) == rank(parent) && rank(op) > 1);
        if bare { self.expr(id) } else { format!("({})", self.expr(id)) }
    }

    fn expr(&mut self, id: ExprId) -> String {
        let (op, ty, args) = (self.exprs.op(id), self.exprs.ty(id), self.exprs.args(id));
        if let Some(infix) = op.infix() {
            return format!("{} {infix} {}", self.operand(args[0], op, true), self.operand(args[1], op, false));
        }
        let function = match op {
            Op::Const(bits) => return constant(ty.scalar, bits),
            Op::Var(var) => return self.name(var),
            Op::Not => return format!("!{}", self.operand(args[0], Op::Mul, false)),
            Op::Load => return format!("{}[{}]", self.expr(args[0]), self.place(args[1], ty.lanes)),
            Op::Address { .. } => return format!("&{}[{}]", self.expr(args[0]), self.expr(args[1])),
            Op::Interleave(part) => format!("interleave<{part}>"),
            Op::Unpack(slot) => return format!("{}.{slot}", self.expr(args[0])),
            Op::Field(field) => return format!("{}.{}", self.expr(args[0]), field_path(field)),
            Op::FunctionAddress(function) => return format!("task{}", function.index()),
            Op::DataAddress(data) => {
                return match &self.module.data[data.index()] {
                    Data::Text(text) => format!("{text:?}"),
                    Data::Bytes(_) => format!("data{}", data.index()),
                };
            }
            Op::Cast => ty.to_string(),
            Op::Broadcast => format!("x{}", ty.lanes),
            Op::Bitcast | Op::Convert | Op::Ramp | Op::LoadFirst => {
                format!("{}<{ty}>", snake_case(op))
            }
            Op::LoadExtended(boundary, step) => format!("{}<{ty}, {step}>", snake_case(boundary)),
            Op::Math(function) => snake_case(function),
            Op::RoughMath(function) => format!("rough_{}", snake_case(function)),
            Op::Call(Source::Input(input)) => format!("input{}", input.index()),
            Op::Call(Source::Stage(stage, value)) => format!("stage{}.{value}", stage.index()),
            Op::AnyLane { .. } => "any_lane".into(),
            Op::Extract(lane) => format!("lane<{lane}>"),
            Op::Slice(start) => format!("lanes<{start}; {}>", ty.lanes),
            Op::Shuffle(pattern) => format!("shuffle{:?}", &self.exprs[pattern]).replace(&ANY_LANE.to_string(), "_"),
            _ => snake_case(op),
        };
        format!("{function}({})", self.list(&args))
    }
}

/// A field of `tin_buffer`, as C spells it.
pub fn field_path(field: Field) -> String {
    match field {
        Field::Host => "host".into(),
        Field::Allocation => "allocation".into(),
        Field::Min(d) => format!("dim[{d}].min"),
        Field::Extent(d) => format!("dim[{d}].extent"),
        Field::Stride(d) => format!("dim[{d}].stride"),
    }
}

fn constant(ty: Scalar, bits: u64) -> String {
    match ty {
        Scalar::Bool => (bits != 0).to_string(),
        Scalar::Ptr => "null".into(),
        Scalar::Idx => (bits as i64).to_string(),
        Scalar::F64 => format!("{:?}f64", decode_float(ty, bits)),
        _ if ty.is_float() => format!("{:?}{ty}", decode_float(ty, bits) as f32),
        _ => format!("{}{ty}", decode_int(ty, bits)),
    }
}
