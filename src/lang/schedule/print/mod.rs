//! Prints a schedule as a Rust function that makes it again.
//!
//! The function finds stages by name, so it can be pasted anywhere. Handles get short names, and those are used again
//! once their last use is past, as a person would.

mod formula;
mod names;

use std::collections::BTreeSet;
use std::fmt;

use names::Variables;

use super::Schedule;
use crate::ir::{
    self, Arg, Call, DefinitionRef, LoopRef, Map, Method, Program, Resolver, Source, StageId, StageRef, recurse,
};

/// Calls about one stage are chained up to this width.
const WIDTH: usize = 100;

/// A Rust function that makes this schedule again for the same algorithm. If a call cannot be followed, as with a handle from
/// another schedule, the mistakes are printed instead, as comments.
///
/// ```
/// # let g = tintype::Graph::new();
/// let ramp = g.func("ramp", |[x, y]| (x + y).cast::<u8>());
/// let ([x, y], mut s) = (ramp.loops(), g.schedule());
/// let (strip, _) = s.split(y, 8);
/// s.parallel(strip).vectorize(x, 32);
/// assert_eq!(s.to_string(), r#"fn schedule(g: &tintype::Graph) -> Result<tintype::Schedule<'_>, tintype::Diagnostic> {
///     let mut s = g.schedule();
///
///     let ramp = g.stage_named("ramp")?;
///     let [x, y] = ramp.loop_array();
///     let (y_outer, _) = s.split(y, 8);
///     s.parallel(y_outer).vectorize(x, 32);
///     Ok(s)
/// }
/// "#);
/// ```
impl fmt::Display for Schedule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let algorithm = self.graph.snapshot();
        if let Err(mistakes) = self.written.resolve(algorithm.clone()) {
            let text: String = mistakes.iter().map(|mistake| format!("{mistake}\n")).collect();
            return text.lines().try_for_each(|line| writeln!(f, "// {line}"));
        }
        let mut imports = BTreeSet::new();
        let body = Printer::print(&self.written, &algorithm, &mut imports);
        writeln!(f, "fn schedule(g: &tintype::Graph) -> Result<tintype::Schedule<'_>, tintype::Diagnostic> {{")?;
        match Vec::from_iter(imports)[..] {
            [] => {}
            [only] => writeln!(f, "    use tintype::{only};")?,
            ref all => writeln!(f, "    use tintype::{{{}}};", all.join(", "))?,
        }
        indented(body).try_for_each(|line| writeln!(f, "{line}"))?;
        writeln!(f, "    Ok(s)\n}}")
    }
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| if line.is_empty() { line } else { format!("    {line}") })
}

/// What has a Rust expression.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Handle {
    Input(ir::InputId),
    Param(ir::ParamId),
    Stage(StageRef),
    Update(DefinitionRef),
    Loop(LoopRef),
}

/// Prints one list of calls, which has no mistakes.
struct Printer<'a> {
    algorithm: &'a Program,
    resolver: Resolver<'a>,
    imports: &'a mut BTreeSet<&'static str>,
    lines: Vec<String>,
    /// The stage that the last line is about, if more calls can be chained onto that line.
    chained: Option<StageId>,
    variables: Variables,
    expressions: Map<Handle, String>,
    /// The position of the last call that names each loop.
    last_uses: Map<LoopRef, usize>,
    position: usize,
}

impl Printer<'_> {
    fn print(schedule: &ir::Schedule, algorithm: &Program, imports: &mut BTreeSet<&'static str>) -> Vec<String> {
        let (mut program, mut last_uses) = (algorithm.clone(), Map::default());
        for (position, call) in schedule.calls.iter().enumerate() {
            last_uses.extend(call.args.iter().flat_map(loops_in).map(|each| (each, position)));
        }
        let mut printer = Printer {
            algorithm,
            resolver: Resolver::run(schedule, &mut program, algorithm.stages.len()),
            imports,
            lines: vec![format!("let {}s = g.schedule();", if schedule.calls.is_empty() { "" } else { "mut " })],
            chained: None,
            variables: Variables::default(),
            expressions: Map::default(),
            last_uses,
            position: 0,
        };
        for (position, call) in schedule.calls.iter().enumerate() {
            printer.position = position;
            printer.call(call, &schedule.calls[position + 1..]);
        }
        printer.lines
    }

    fn line(&mut self, line: String) {
        self.lines.push(line);
        self.chained = None;
    }

    /// Binds `value` to a variable that lasts to the end.
    fn bind(&mut self, name: &str, value: &str) -> String {
        let variable = self.variables.claim(&[name], self.position, usize::MAX);
        self.line(format!("let {variable} = {value};"));
        variable
    }

    fn call(&mut self, call: &Call, later: &[Call]) {
        // It does nothing, and Rust could not tell its type.
        if matches!(&call.args[..], [Arg::List(items), ..] if items.is_empty()) {
            return;
        }
        let args: Vec<String> = call.args.iter().map(|arg| self.arg(arg)).collect();
        let text = format!(".{}({})", call.method.name(), args.join(", "));
        match call.method {
            Method::Split | Method::SplitBy | Method::Fuse | Method::Skew | Method::Tile | Method::GpuTile => {
                self.bind_loops(call, &text)
            }
            Method::In | Method::InAll | Method::CloneIn | Method::Rfactor | Method::FactorScan => {
                self.bind_stage(call, &text, later)
            }
            _ => {
                let subject = self.subject(&call.args[0]);
                match self.lines.last_mut() {
                    Some(last) if subject.is_some() && self.chained == subject && last.len() + text.len() < WIDTH => {
                        last.insert_str(last.len() - 1, &text)
                    }
                    _ => self.lines.push(format!("s{text};")),
                }
                self.chained = subject;
            }
        }
    }

    fn subject(&self, arg: &Arg) -> Option<StageId> {
        match *arg {
            Arg::Stage(stage) => self.resolver.stage_id(stage),
            Arg::Update(update) => Some(self.resolver.definition(update)?.0.stage),
            _ => {
                Some(self.resolver.program.loop_name(self.resolver.loop_id(*loops_in(arg).first()?)?).definition.stage)
            }
        }
    }

    /// A name for a loop that is bound after the call at `bound_at` has read its arguments, or `_` if nothing uses it.
    fn loop_variable(&mut self, of: LoopRef, bound_at: usize) -> String {
        let Some(&last_use) = self.last_uses.get(&of) else { return "_".into() };
        let program = &*self.resolver.program;
        let name = program.loop_name(self.resolver.loop_id(of).expect("it has been resolved"));
        let qualified = format!("{}.{}", program.stage(name.definition.stage).name, name.name);
        let variable = self.variables.claim(&[&name.name, &qualified], bound_at, last_use);
        self.expressions.insert(Handle::Loop(of), variable.clone());
        variable
    }

    fn bind_loops(&mut self, call: &Call, text: &str) {
        let rank = loops_in(&call.args[0]).len();
        let made: Vec<_> =
            (0..if call.method == Method::Fuse { 1 } else { 2 * rank }).map(|at| LoopRef::Made(call.id, at)).collect();
        let Some(&last_use) = made.iter().filter_map(|each| self.last_uses.get(each)).max() else {
            return self.line(format!("s{text};"));
        };
        let pattern = match call.method {
            Method::Tile | Method::GpuTile => {
                let fields = if call.method == Method::Tile { ["outer", "inner"] } else { ["blocks", "threads"] };
                let stage = self.subject(&call.args[0]).expect("it has loops");
                let qualified = format!("{}.tile", self.resolver.program.stage(stage).name);
                let tile = self.variables.claim(&["tile", &qualified], self.position + 1, last_use);
                let field = |at: usize| format!("{tile}.{}[{}]", fields[at / rank], at % rank);
                self.expressions.extend(made.iter().enumerate().map(|(at, &each)| (Handle::Loop(each), field(at))));
                tile
            }
            _ => {
                let names: Vec<_> = made.into_iter().map(|each| self.loop_variable(each, self.position + 1)).collect();
                if let [only] = &names[..] { only.clone() } else { format!("({})", names.join(", ")) }
            }
        };
        self.line(format!("let {pattern} = s{text};"));
    }

    fn bind_stage(&mut self, call: &Call, text: &str, later: &[Call]) {
        if !later.iter().flat_map(|later| &later.args).any(|arg| names_stage_of(arg, call.id)) {
            return self.line(format!("s{text};"));
        }
        let stage = StageRef::Made(call.id, 0);
        let name = &self.resolver.program.stage(self.resolver.stage_id(stage).expect("it has been resolved")).name;
        if call.method == Method::FactorScan {
            let parts = self.bind(&format!("{}.chunks", name.trim_end_matches(".within")), &format!("s{text}"));
            for (index, part) in ["within", "totals", "carries"].into_iter().enumerate() {
                let stage = StageRef::Made(call.id, index);
                self.expressions.insert(Handle::Stage(stage), format!("{parts}.{part}.stage"));
                self.expressions.insert(Handle::Update(DefinitionRef::Of(stage, 1)), format!("{parts}.{part}.update"));
            }
            self.expressions.insert(Handle::Update(DefinitionRef::Merge(call.id)), format!("{parts}.merge"));
            return;
        }
        if call.method != Method::Rfactor {
            let variable = self.bind(&name.clone(), &format!("s{text}"));
            self.expressions.insert(Handle::Stage(stage), variable);
            return;
        }
        let parts = self.bind(&format!("{}.parts", name.trim_end_matches(".partial")), &format!("s{text}"));
        self.expressions.extend([
            (Handle::Stage(stage), format!("{parts}.stage")),
            (Handle::Update(DefinitionRef::Of(stage, 1)), format!("{parts}.partial")),
            (Handle::Update(DefinitionRef::Merge(call.id)), format!("{parts}.merge")),
        ]);
    }

    fn arg(&mut self, arg: &Arg) -> String {
        match *arg {
            Arg::Input(id) => self.handle(Handle::Input(id)),
            Arg::Stage(stage) => self.handle(Handle::Stage(stage)),
            Arg::Update(update) => self.handle(Handle::Update(update)),
            Arg::Loop(of) => self.handle(Handle::Loop(of)),
            Arg::Number(number) => number.to_string(),
            Arg::Formula(ref formula) => self.formula(formula),
            Arg::Tail(tail) => format!("{}::{tail:?}", self.import("Tail")),
            Arg::Storage(storage) => format!("{}::{storage:?}", self.import("Storage")),
            Arg::Layout(layout) => format!("{}::{layout:?}", self.import("Layout")),
            Arg::List(ref items) => {
                format!("[{}]", items.iter().map(|item| self.arg(item)).collect::<Vec<_>>().join(", "))
            }
            Arg::Schedule(ref inner) => {
                let body = recurse(|| Printer::print(inner, self.algorithm, self.imports));
                let variable = self.variables.claim(&["specialized"], self.position, self.position);
                self.lines.extend([String::new(), format!("let {variable} = {{")]);
                self.lines.extend(indented(body));
                self.line("    s".into());
                self.line("};".into());
                variable
            }
        }
    }

    fn import(&mut self, name: &'static str) -> &'static str {
        self.imports.insert(name);
        name
    }

    fn source(&mut self, source: Source) -> String {
        self.handle(match source {
            Source::Input(id) => Handle::Input(id),
            Source::Stage(id, _) => Handle::Stage(StageRef::Algorithm(id)),
        })
    }

    /// Its expression, after whatever lines that needs. What a call makes has had one since that call.
    fn handle(&mut self, handle: Handle) -> String {
        if let Some(known) = self.expressions.get(&handle) {
            return known.clone();
        }
        let algorithm = self.algorithm;
        let expression = match handle {
            Handle::Input(id) => {
                let name = &algorithm.unique_name(Source::Input(id));
                self.bind(name, &format!("g.input_named({name:?})?"))
            }
            Handle::Param(id) => {
                let name = &algorithm.unique_param_name(id);
                let ty = self.type_name(ir::Term::Param(id).scalar(algorithm));
                self.bind(name, &format!("g.typed_param_named::<{ty}>({name:?})?"))
            }
            Handle::Stage(StageRef::Algorithm(id)) => {
                let name = algorithm.unique_name(Source::Stage(id, 0));
                self.line(String::new());
                self.bind(&name, &format!("g.stage_named({name:?})?"))
            }
            Handle::Update(DefinitionRef::Of(stage, index)) => {
                format!("{}.updates()[{}]", self.handle(Handle::Stage(stage)), index - 1)
            }
            Handle::Loop(LoopRef::Of(definition, _)) => {
                let value = match definition {
                    DefinitionRef::Of(stage, 0) => format!("{}.loop_array()", self.handle(Handle::Stage(stage))),
                    _ => format!("{}.loops()", self.handle(Handle::Update(definition))),
                };
                let count = self.resolver.definition(definition).expect("it has been resolved").1.len();
                let names: Vec<_> =
                    (0..count).map(|at| self.loop_variable(LoopRef::Of(definition, at), self.position)).collect();
                self.line(format!("let [{}] = {value};", names.join(", ")));
                return self.expressions[&handle].clone();
            }
            _ => unreachable!("the call that made it comes earlier"),
        };
        self.expressions.insert(handle, expression.clone());
        expression
    }
}

fn loops_in(arg: &Arg) -> Vec<LoopRef> {
    match arg {
        Arg::Loop(of) => vec![*of],
        Arg::List(items) => items.iter().flat_map(loops_in).collect(),
        _ => Vec::new(),
    }
}

/// Whether `arg` is reached by way of the stage or the merge that `call` made.
fn names_stage_of(arg: &Arg, call: ir::CallId) -> bool {
    match *arg {
        Arg::Stage(stage)
        | Arg::Update(DefinitionRef::Of(stage, _))
        | Arg::Loop(LoopRef::Of(DefinitionRef::Of(stage, _), _)) => {
            matches!(stage, StageRef::Made(by, _) if by == call)
        }
        Arg::Update(DefinitionRef::Merge(merge)) | Arg::Loop(LoopRef::Of(DefinitionRef::Merge(merge), _)) => {
            merge == call
        }
        Arg::List(ref items) => items.iter().any(|item| names_stage_of(item, call)),
        _ => false,
    }
}
