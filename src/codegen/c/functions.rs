//! Functions and statements.

use super::declarations::{named_argument, status_name};
use super::names::{comment, declare, identifier, scalar_type};
use super::support::{Preamble, RETURN_MACRO, Support};
use super::{WIDTH, temporaries, wrapped};
use crate::ir::{
    Data, ExprId, Exprs, Features, Function, Loop, Map, Memory, Module, Names, Op, ParameterKind, Runtime, Scalar,
    Stmt, StoreMode, Type, VarId, free_vars, roots_in, variable_types, visit,
};

/// Coordinates that are no more deeply nested than this are declared several to a line.
const MAX_SHARED_HEIGHT: u32 = 3;
const CONTEXT: &str = "tin_context *";
const BUFFER: &str = "const tin_buffer *";
const VALUES: &str = "const tin_value *";

pub struct Writer<'a, 'file> {
    pub module: &'a Module,
    pub exprs: &'a Exprs,
    pub support: &'a mut Support<'file>,
    names: Names,
    /// The C type of each pointer that is more than a `void *`.
    pointers: Map<VarId, String>,
    /// The buffers that are plain locals.
    pub variables: Map<VarId, Type>,
    /// The temporaries that are written out where they are used.
    pub unnamed: Map<VarId, ExprId>,
    has_finally: bool,
    text: String,
}

pub fn entry_prototype(module: &Module) -> String {
    with_entry(module, |writer| writer.prototype(0))
}

/// As in the entry's prototype, the context first.
pub fn parameter_names(module: &Module) -> Vec<String> {
    with_entry(module, |writer| module.entry().params.iter().map(|&var| writer.name(var)).collect())
}

fn with_entry<R>(module: &Module, write: impl FnOnce(&mut Writer<'_, '_>) -> R) -> R {
    let mut preamble = Preamble::default();
    write(&mut Writer::new(module, module.entry(), &mut Support::new(Features::empty(), String::new(), &mut preamble)))
}

pub fn define(module: &Module, index: usize, support: &mut Support<'_>) -> String {
    let function = &module.functions[index];
    let mut writer = Writer::new(module, function, support);
    if index > 0 {
        writer.line(0, format!("/* One iteration of {} */", comment(&function.description)));
    }
    let prototype = writer.prototype(index);
    writer.line(0, format!("{prototype} {{"));
    let used = free_vars(&module.exprs, &[&function.prologue[..], &function.body, &function.finally].concat());
    for &param in function.params.iter().filter(|param| !used.contains(param)) {
        let name = writer.name(param);
        writer.line(1, format!("(void){name};"));
    }
    writer.block(1, &function.prologue);
    if writer.has_finally {
        writer.support.preamble.macros.insert(RETURN_MACRO);
        // C++ forbids a jump past a declaration, but not one out of a block.
        writer.line(1, "int32_t tin_status;\n    {".into());
        writer.block(2, &function.body);
        writer.line(1, "}\ntin_finally:;".into());
        writer.block(1, &function.finally);
        writer.line(1, "return tin_status;".into());
    } else {
        writer.block(1, &function.body);
    }
    writer.text + "}\n"
}

impl<'a, 'file> Writer<'a, 'file> {
    fn new(module: &'a Module, function: &Function, support: &'a mut Support<'file>) -> Self {
        let exprs = &module.exprs;
        let mut pointers = Map::from_iter([(function.params[0], CONTEXT.to_owned())]);
        let pointer_to = |element: Scalar| format!("{} *", scalar_type(element));
        for block in [&function.prologue, &function.body, &function.finally] {
            // A gather of words takes any pointer, and its type is not that of the elements.
            for read in exprs.reads_in(&roots_in(block)).into_iter().filter(|&read| exprs.op(read) != Op::GatherWords) {
                let Some(var) = exprs.as_var(exprs[read].args[0]) else { continue };
                pointers.entry(var).or_insert_with(|| match exprs.op(read) {
                    Op::Field(_) => BUFFER.into(),
                    Op::Unpack(_) => VALUES.into(),
                    _ if exprs[var].is_volatile => format!("const volatile {}", pointer_to(exprs.scalar(read))),
                    _ => format!("const {}", pointer_to(exprs.scalar(read))),
                });
            }
            visit(block, &mut |stmt| match *stmt {
                // Its value is the element's bits.
                Stmt::Store { mode: StoreMode::Swap { .. }, .. } => {}
                Stmt::Store { buffer, value, .. } => _ = pointers.insert(buffer, pointer_to(exprs.scalar(value))),
                Stmt::Pack { var, .. } => _ = pointers.insert(var, "tin_value *".into()),
                _ => {}
            });
        }
        for var in function.prologue.iter().filter_map(Stmt::bound_var).filter(|&var| exprs[var].is_volatile) {
            pointers.insert(var, "volatile uint64_t *".into());
        }
        let mut names = Names::default();
        names.unique(module.name.clone());
        for symbol in module.externs.iter().filter_map(|each| each.callee.symbol.clone()) {
            names.unique(symbol);
        }
        Writer {
            module,
            exprs,
            support,
            names,
            pointers,
            variables: variable_types(exprs, &function.body),
            unnamed: temporaries::used_once(exprs, &function.body),
            has_finally: !function.finally.is_empty(),
            text: String::new(),
        }
    }

    fn prototype(&mut self, index: usize) -> String {
        let params = &self.module.functions[index].params;
        let is_packed = params.len() == 2 && self.pointers.get(&params[1]).is_some_and(|ty| ty == VALUES);
        if index > 0 {
            self.pointers.insert(params[2], VALUES.into());
        } else if !is_packed {
            for (&var, parameter) in params[1..].iter().zip(&self.module.parameters) {
                match parameter.kind {
                    ParameterKind::Scalar => {}
                    ParameterKind::Input { .. } => _ = self.pointers.insert(var, BUFFER.into()),
                    // The description is only read, but a caller's compiler should refuse an input in its place.
                    ParameterKind::Output { .. } => _ = self.pointers.insert(var, "tin_buffer *".into()),
                }
            }
        }
        let params = params.iter().map(|&var| self.declaration(var)).collect::<Vec<_>>().join(", ");
        match index {
            0 => format!("int32_t {}({params})", self.module.name),
            _ => format!("static int32_t {}task{index}({params})", self.support.prefix),
        }
    }

    pub fn name(&mut self, var: VarId) -> String {
        self.names.of(var, || identifier(&self.exprs[var].name))
    }

    fn type_of(&mut self, var: VarId) -> String {
        self.pointers.get(&var).cloned().unwrap_or_else(|| self.support.type_name(self.exprs[var].ty))
    }

    fn declaration(&mut self, var: VarId) -> String {
        declare(&self.type_of(var), &self.name(var))
    }

    /// An expression for where C++ expects the pointer type `wanted`.
    pub fn pointer(&mut self, id: ExprId, wanted: &str) -> String {
        let has = self.exprs.as_var(id).and_then(|var| self.pointers.get(&var));
        let converts = has.is_some_and(|has| has == wanted || wanted.strip_prefix("const ") == Some(has));
        let is_literal = match self.exprs.op(id) {
            Op::DataAddress(data) if let Data::Bytes(_) = self.module.data[data.index()] => wanted == "const uint8_t *",
            op => matches!(op, Op::Const(_) | Op::FunctionAddress(_) | Op::DataAddress(_)),
        };
        if converts || is_literal && wanted != "void *" {
            self.expr(id)
        } else {
            format!("({wanted}){}", self.operand(id))
        }
    }

    fn line(&mut self, depth: usize, line: String) {
        self.text += &"    ".repeat(depth);
        self.text += &line;
        self.text.push('\n');
    }

    fn block(&mut self, depth: usize, block: &[Stmt]) {
        let mut rest = block;
        while !rest.is_empty() {
            rest = &rest[self.statements(depth, rest)..];
        }
    }

    /// Writes the first statement, with those that can share its line, and says how many that was.
    fn statements(&mut self, depth: usize, block: &[Stmt]) -> usize {
        let exprs = self.exprs;
        let as_coordinate = |stmt: &Stmt| match *stmt {
            Stmt::Let { var, value } if exprs.height(value) <= MAX_SHARED_HEIGHT => {
                Some((var, value)).filter(|_| exprs[var].ty.scalar == Scalar::Idx && !self.unnamed.contains_key(&var))
            }
            _ => None,
        };
        let coordinates: Vec<(VarId, ExprId)> = block.iter().map_while(as_coordinate).collect();
        if !coordinates.is_empty() {
            let mut pieces = Vec::new();
            for (index, &(var, value)) in coordinates.iter().enumerate() {
                let end = if index + 1 == coordinates.len() { ";" } else { ", " };
                let ty = if index == 0 { "int64_t " } else { "" };
                pieces.push(format!("{ty}{} = {}{end}", self.name(var), self.expr(value)));
            }
            self.line(depth, wrapped(pieces, 4 * depth));
            return coordinates.len();
        }
        match block {
            [Stmt::Let { var, .. }, ..] if self.unnamed.contains_key(var) => return 1,
            [Stmt::Allocate { buffer, memory: Memory::Variable, .. }, Stmt::Store { buffer: set, value, .. }, ..]
                if set == buffer && !exprs.uses(*value, *buffer) =>
            {
                let (ty, value) = (self.support.type_name(self.variables[buffer]), self.expr(*value));
                let name = self.name(*buffer);
                self.line(depth, format!("{ty} {name} = {value};"));
                return 2;
            }
            [Stmt::Call { result: Some(result), callee, args }, Stmt::If { condition, then, otherwise }, ..]
                if exprs.op(*condition) == Op::Ne
                    && exprs.as_int(exprs[*condition].args[1]) == Some(0)
                    && exprs.as_var(exprs[*condition].args[0]) == Some(*result)
                    && then[..] == [Stmt::Return(exprs[*condition].args[0])]
                    && otherwise.is_empty() =>
            {
                let (call, check) = (self.call(*callee, args), self.support.status_check(self.has_finally));
                self.line(depth, format!("{check}({call});"));
                return 2;
            }
            [Stmt::Call { result: Some(result), callee, args }, Stmt::Return(status), ..]
                if exprs.as_var(*status) == Some(*result) =>
            {
                let call = self.call(*callee, args);
                self.line(depth, self.leave(&call));
                return 2;
            }
            [Stmt::If { condition, then, otherwise }, ..]
                if let ([Stmt::Return(status)], []) = (&then[..], &otherwise[..]) =>
            {
                let (condition, status) = (self.expr(*condition), self.status(*status));
                self.line(depth, format!("if ({condition}) {}", self.leave(&status)));
                return 1;
            }
            _ => {}
        }
        let (head, blocks) = (self.head(&block[0], depth), block[0].blocks());
        let start = self.text.len();
        self.line(depth, head);
        for (index, inner) in blocks.iter().enumerate() {
            if let (1, [Stmt::If { condition, then, otherwise }]) = (index, &inner[..])
                && otherwise.is_empty()
            {
                let condition = self.expr(*condition);
                self.line(depth, format!("}} else if ({condition}) {{"));
                self.block(depth + 1, then);
                continue;
            }
            if index == 1 && !inner.is_empty() {
                self.line(depth, "} else {".into());
            }
            self.block(depth + 1, inner);
        }
        if !blocks.is_empty() {
            self.close(start, depth, blocks[0]);
        }
        1
    }

    /// Ends the loop or `if` whose text begins at `start`. One statement needs no braces, and if it is short joins the line of its head.
    fn close(&mut self, start: usize, depth: usize, body: &[Stmt]) {
        let mut lines = self.text[start..].lines();
        if let (Some(head), Some(only), None) = (lines.next(), lines.next(), lines.next())
            && matches!(
                body.last(),
                Some(Stmt::Store { .. } | Stmt::Call { result: None, .. } | Stmt::Return(_) | Stmt::Break)
            )
            && !body.iter().any(|stmt| matches!(stmt, Stmt::Allocate { .. }))
        {
            let head = head.trim_end_matches(" {");
            let joined = format!("{head} {}\n", only.trim_start());
            let text = if joined.len() <= WIDTH { joined } else { format!("{head}\n{only}\n") };
            self.text.replace_range(start.., &text);
        } else {
            self.line(depth, "}".into());
        }
    }

    fn leave(&self, status: &str) -> String {
        if self.has_finally { format!("TIN_RETURN({status});") } else { format!("return {status};") }
    }

    fn status(&mut self, status: ExprId) -> String {
        self.exprs.as_int(status).and_then(status_name).map_or_else(|| self.expr(status), String::from)
    }

    fn call(&mut self, callee: Runtime, args: &[ExprId]) -> String {
        let listed = callee.pointer_parameters();
        let mut pointer_types = listed.iter().chain(listed.last().into_iter().cycle());
        let args = args.iter().enumerate().map(|(position, &arg)| match self.exprs.scalar(arg) {
            Scalar::Ptr => self.pointer(arg, pointer_types.next().expect("each pointer is listed")),
            _ if callee == Runtime::Error => self.status(arg),
            _ => {
                let named = self.exprs.as_int(arg).and_then(|value| named_argument(callee, position, value));
                named.unwrap_or_else(|| self.expr(arg))
            }
        });
        let args = args.collect::<Vec<_>>().join(", ");
        format!("{}({args})", callee.symbol(self.module))
    }

    fn head(&mut self, stmt: &Stmt, depth: usize) -> String {
        match stmt {
            Stmt::Let { var, value } => {
                let ty = self.type_of(*var);
                let value = if ty.ends_with('*') { self.pointer(*value, &ty) } else { self.expr(*value) };
                format!("{} = {value};", self.declaration(*var))
            }
            Stmt::Store { buffer, value, mode: StoreMode::Assign, .. } if self.variables.contains_key(buffer) => {
                format!("{} = {};", self.name(*buffer), self.expr(*value))
            }
            Stmt::Store { buffer, index, value, mode } if mode.is_atomic() => {
                let ty = scalar_type(self.exprs.scalar(*value));
                let place = format!("({ty} *){} + {}", self.name(*buffer), self.operand(*index));
                let value = self.expr(*value);
                match *mode {
                    StoreMode::Atomic(op) => {
                        let op = format!("{op:?}").to_lowercase();
                        format!("__atomic_fetch_{op}({place}, {value}, __ATOMIC_RELAXED);")
                    }
                    StoreMode::Swap { expected, found } => {
                        let (found, orders) = (self.name(found), "false, __ATOMIC_RELAXED, __ATOMIC_RELAXED");
                        let expected = self.expr(expected);
                        self.line(depth, format!("{ty} {found} = {expected};"));
                        format!("__atomic_compare_exchange_n({place}, &{found}, {value}, {orders});")
                    }
                    _ => unreachable!("{mode:?} is not legal"),
                }
            }
            Stmt::Store { buffer, index, value, mode: StoreMode::Stream } => {
                let helper = self.support.stream(self.exprs.ty(*value));
                format!("{helper}(&{}[{}], {});", self.name(*buffer), self.expr(*index), self.expr(*value))
            }
            Stmt::Store { buffer, index, value, mode: StoreMode::First(count) } => {
                let (helper, buffer) = (self.support.store_first(self.exprs.ty(*value)), self.name(*buffer));
                format!("{helper}(&{buffer}[{}], {}, {});", self.expr(*index), self.expr(*value), self.expr(*count))
            }
            Stmt::Fence => "__asm__ volatile(\"sfence\" : : : \"memory\");".into(),
            Stmt::Prefetch(address) if self.support.is_portable() => format!("(void){};", self.operand(*address)),
            Stmt::Prefetch(address) => format!("__builtin_prefetch({});", self.expr(*address)),
            Stmt::Store { buffer, index, value, mode: StoreMode::Assign } => {
                let (buffer, ty) = (self.name(*buffer), self.exprs.ty(*value));
                let value = if ty.scalar == Scalar::Ptr { self.pointer(*value, "void *") } else { self.expr(*value) };
                format!("{} = {value};", self.element(buffer, *index, ty, ""))
            }
            Stmt::For(Loop { var, begin, end, .. }) => {
                let (counter, name) = (self.declaration(*var), self.name(*var));
                let (mut start, mut limit) = (self.expr(*begin), self.operand(*end));
                // The body may write what the end reads.
                if self.exprs.reads_memory(*end) {
                    let fixed = self.names.unique(format!("{name}_end"));
                    start += &format!(", {fixed} = {limit}");
                    limit = fixed;
                }
                format!("for ({counter} = {start}; {name} < {limit}; {name}++) {{")
            }
            Stmt::Break => "break;".into(),
            Stmt::If { condition, .. } if self.exprs.op(*condition) == (Op::AnyLane { is_rare: true }) => {
                format!("if (__builtin_expect({}, 0)) {{", self.expr(*condition))
            }
            Stmt::If { condition, .. } => format!("if ({}) {{", self.expr(*condition)),
            Stmt::Allocate { buffer, memory: Memory::Variable, .. } => {
                let ty = self.variables[buffer];
                let zero = if ty.is_vector() { "{0}" } else { "0" };
                format!("{} {} = {zero};", self.support.type_name(ty), self.name(*buffer))
            }
            Stmt::Allocate { buffer, element, count, .. } => {
                let array = declare(&scalar_type(*element), &self.name(*buffer));
                format!("alignas(64) {array}[{}];", self.expr(*count))
            }
            Stmt::Pack { var, values } if values.is_empty() => format!("tin_value {}[] = {{{{0}}}};", self.name(*var)),
            Stmt::Pack { var, values } => {
                let mut pieces = vec![format!("tin_value {}[] = {{", self.name(*var))];
                for (index, &value) in values.iter().enumerate() {
                    let member = match self.exprs.scalar(value) {
                        Scalar::Idx | Scalar::I64 => format!("{{{}}}", self.expr(value)),
                        ty @ Scalar::Ptr => format!("{}({})", self.support.value(ty), self.pointer(value, "void *")),
                        ty => format!("{}({})", self.support.value(ty), self.expr(value)),
                    };
                    pieces.push(member + if index + 1 == values.len() { "};" } else { ", " });
                }
                wrapped(pieces, 4 * depth)
            }
            Stmt::Call { result, callee, args } => {
                let call = self.call(*callee, args);
                match *result {
                    Some(var) if self.pointers.contains_key(&var) => {
                        format!("{} = ({}){call};", self.declaration(var), self.type_of(var))
                    }
                    Some(var) => format!("{} = {call};", self.declaration(var)),
                    None => format!("{call};"),
                }
            }
            Stmt::Return(status) => {
                let status = self.status(*status);
                self.leave(&status)
            }
            Stmt::Note(note) => format!("/* {} */", comment(&note.to_string())),
            _ => unreachable!("lowering leaves no {stmt:?}"),
        }
    }
}
