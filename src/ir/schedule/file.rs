//! The saved form of a schedule, which docs/compatibility.md describes.
//!
//! A file names the algorithm that it fits by that algorithm's shape, and not by a digest of its expressions. Those
//! differ between releases wherever the language expands a method, and any schedule is checked as it is compiled.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    Arg, Call, CallId, DefinitionRef, Formula, Layout, LoopRef, Method, Schedule, StageRef, Storage, Tail, Term,
};
use crate::ir::{
    Argument, Field, Location, Map, MathFn, Op, ParamId, Program, Scalar, Set, Signature, Source, snake_case,
    without_numbers,
};

const FORMAT: &str = "tintype schedule";
const VERSION: u32 = 1;

/// What every version starts with.
#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Deserialize)]
struct File {
    pipeline: String,
    algorithm: Vec<Entry>,
    calls: Vec<SavedCall>,
}

/// An input, a table, a parameter or a stage.
#[derive(Serialize, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    kind: String,
    types: Vec<String>,
    /// How many each definition has; for a buffer, its rank.
    loops: Vec<usize>,
    reads: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedCall {
    method: String,
    args: Vec<Value>,
    /// The file, line and column where it was written.
    at: (String, u32, u32),
}

/// A call is known by its position in its own list.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "expected a whole number from 0, a word, a list or a handle")]
enum Value {
    /// An input, a table or a stage of the algorithm.
    Named(String),
    StageFrom(usize),
    /// A further stage that a call made.
    PartFrom(usize, usize),
    Update(Box<Value>, usize),
    MergeFrom(usize),
    /// Of a stage's first definition, or of an update.
    Loop(Box<Value>, usize),
    LoopFrom(usize, usize),
    Interleaved(u32),
    ChannelsFirst(u32),
    DenseAlong(u32),
    Formula(Vec<SavedTerm>),
    Schedule(Vec<SavedCall>),
    #[serde(untagged)]
    Number(u32),
    #[serde(untagged)]
    Word(String),
    #[serde(untagged)]
    List(Vec<Value>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SavedTerm {
    /// A type, and canonical bits.
    Constant(String, u64),
    Parameter(String),
    Origin(String, u8),
    Extent(String, u8),
    Stride(String, u8),
    /// An operation, its type, and the positions of its operands.
    Apply(String, String, Vec<usize>),
}

const OPERATIONS: [Op; 28] = {
    use Op::*;
    [
        Add, Sub, Mul, Div, Mod, Min, Max, And, Or, Xor, Not, Shl, Shr, Eq, Ne, Lt, Le, Select, Cast, Bitcast, Neg,
        Abs, Sqrt, Floor, Ceil, Round, Trunc, Fma,
    ]
};

fn name_of_operation(op: Op) -> String {
    if let Op::Math(function) = op { snake_case(function) } else { snake_case(op) }
}

/// The arguments that are saved as a word.
fn words() -> impl Iterator<Item = (String, Arg)> {
    let tails = [Tail::Guard, Tail::ShiftInwards, Tail::RoundUp].map(|each| (snake_case(each), Arg::Tail(each)));
    let places = [Storage::Heap, Storage::Stack, Storage::Register].map(|each| (snake_case(each), Arg::Storage(each)));
    let layouts = [Layout::Planar, Layout::Strided].map(|each| (snake_case(each), Arg::Layout(each)));
    tails.into_iter().chain(places).chain(layouts)
}

impl Schedule {
    /// The error says what the schedule names that the pipeline lacks.
    pub fn to_json(&self, program: &Program, signature: &Signature) -> Result<String, String> {
        fn lines(items: &[impl Serialize]) -> String {
            let line = |item| format!("\n    {}", serde_json::to_string(item).expect("it has no map"));
            format!("[{}\n  ]", items.iter().map(line).collect::<Vec<_>>().join(","))
        }
        let names = Names::new(program, signature);
        let (algorithm, calls) = (lines(&names.entries()), lines(&names.save_calls(self)?));
        let pipeline = serde_json::Value::from(&*signature.name);
        Ok(format!(
            "{{\n  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"pipeline\": {pipeline},\n  \
             \"algorithm\": {algorithm},\n  \"calls\": {calls}\n}}\n"
        ))
    }

    /// The error says why the text is no schedule for this pipeline.
    pub fn from_json(text: &str, program: &Program, signature: &Signature) -> Result<Schedule, String> {
        let text = text.trim_start_matches('\u{feff}');
        let unreadable = |error| format!("it is not a saved schedule: {error}");
        let Header { format, version } = serde_json::from_str(text).map_err(unreadable)?;
        if format != FORMAT {
            return Err(format!("it is not a saved schedule: its format is {format:?}"));
        }
        if version != VERSION {
            return Err(format!("it has version {version}, and this release of tintype reads version {VERSION}"));
        }
        let File { pipeline, algorithm, calls } = serde_json::from_str(text).map_err(unreadable)?;
        let names = Names::new(program, signature).named_as_in(&algorithm);
        match difference(&algorithm, &names.entries()) {
            Some(difference) => Err(format!("it is for the algorithm of `{pipeline}`, {difference}")),
            None => names.load_calls(calls),
        }
    }
}

fn difference(saved: &[Entry], here: &[Entry]) -> Option<String> {
    let [saved, here] = [saved, here].map(|all| IndexMap::<_, _>::from_iter(all.iter().map(|each| (&each.name, each))));
    let missing = saved.values().find(|entry| !here.contains_key(&entry.name));
    let missing = missing.map(|Entry { kind, name, .. }| format!("which has the {kind} `{name}` that this one lacks"));
    missing.or_else(|| {
        here.values().find_map(|&entry @ Entry { kind, name, .. }| match saved.get(name) {
            None => Some(format!("which lacks the {kind} `{name}`")),
            Some(&theirs) if theirs != entry => Some(format!("where `{name}` has other types, loops or reads")),
            Some(_) => None,
        })
    })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Source(Source),
    Param(ParamId),
}

impl Item {
    fn kind(self, program: &Program) -> &'static str {
        match self {
            Item::Param(_) => "parameter",
            Item::Source(Source::Input(id)) if program.input(id).table.is_some() => "table",
            Item::Source(Source::Input(_)) => "input",
            Item::Source(Source::Stage(..)) => "stage",
        }
    }
}

/// A distinct name for everything that one pipeline uses.
struct Names<'a> {
    program: &'a Program,
    names: IndexMap<Item, String>,
    items: IndexMap<String, Item>,
}

/// The calls so far of one list.
type Earlier = indexmap::IndexSet<CallId>;

impl<'a> Names<'a> {
    fn new(program: &'a Program, signature: &Signature) -> Self {
        let arguments = signature.arguments.iter().map(|argument| match *argument {
            Argument::Input(id) => Item::Source(Source::Input(id)),
            Argument::Param(id) => Item::Param(id),
        });
        let stages = program.stages_used_by(&signature.outputs);
        let reads = stages.iter().flat_map(|&id| program.sources_read_by(id));
        let sources = reads.filter(|read| read.stage().is_none()).chain(stages.iter().map(|&id| Source::Stage(id, 0)));
        let all: indexmap::IndexSet<Item> = arguments.chain(sources.map(Item::Source)).collect();
        let in_graph = all.into_iter().map(|item| match item {
            Item::Source(source) => (item, program.unique_name(source)),
            Item::Param(id) => (item, program.unique_param_name(id)),
        });
        // A graph numbers each kind apart, so an input or a parameter may have the name of a stage.
        Names::from_list(program, in_graph.collect(), |item| matches!(item, Item::Source(Source::Stage(..))))
    }

    /// Where two have the same name, one that has `priority` keeps it, and the other gains its kind.
    fn from_list(program: &'a Program, mut names: IndexMap<Item, String>, priority: impl Fn(Item) -> bool) -> Self {
        let (first, rest): (Vec<Item>, Vec<Item>) = names.keys().partition(|&&item| priority(item));
        let mut items = IndexMap::new();
        for item in first.into_iter().chain(rest) {
            while items.contains_key(&names[&item]) {
                names[&item] += &format!(" ({})", item.kind(program));
            }
            items.insert(names[&item].clone(), item);
        }
        Names { program, names, items }
    }

    /// With the names that a file has for the same things. Another graph may have numbered them otherwise, so those of
    /// one kind and one name are paired in order.
    fn named_as_in(self, saved: &[Entry]) -> Self {
        let key = |kind: &str, name: &str| {
            (kind.to_owned(), without_numbers(name.trim_end_matches(&format!(" ({kind})"))).to_owned())
        };
        let mut theirs: Map<_, Vec<&str>> = Map::default();
        saved.iter().rev().for_each(|entry| theirs.entry(key(&entry.kind, &entry.name)).or_default().push(&entry.name));
        let (mut names, mut paired) = (self.names, Set::default());
        for (&item, name) in &mut names {
            if let Some(theirs) = theirs.get_mut(&key(item.kind(self.program), name)).and_then(Vec::pop) {
                *name = theirs.into();
                paired.insert(item);
            }
        }
        Names::from_list(self.program, names, |item| paired.contains(&item))
    }

    fn entries(&self) -> Vec<Entry> {
        let program = self.program;
        let entry = |(item, name): (&Item, &String)| {
            let (types, loops, mut reads) = match *item {
                Item::Param(id) => (vec![Term::Param(id).scalar(program)], Vec::new(), Vec::new()),
                Item::Source(source @ Source::Input(_)) => {
                    (vec![program.element_of(source)], vec![program.rank_of(source)], Vec::new())
                }
                Item::Source(Source::Stage(id, _)) => {
                    let loops = program.definitions_of(id).map(|each| program.loops_of(each).len());
                    // A combiner reads the stage's old value.
                    let mut updates = program.stage(id).updates.iter().map(|&update| program.update(update));
                    let own = updates.find_map(|update| program.combiner_of(update)).map(|_| Source::Stage(id, 0));
                    let reads = program
                        .sources_read_by(id)
                        .chain(own)
                        .map(|read| self.names[&Item::Source(read.whole())].clone());
                    (program.element_types(id).to_vec(), loops.collect(), reads.collect())
                }
            };
            reads.sort();
            reads.dedup();
            let types = types.iter().map(Scalar::to_string).collect();
            Entry { name: name.clone(), kind: item.kind(program).into(), types, loops, reads }
        };
        self.names.iter().map(entry).collect()
    }

    fn name(&self, item: Item) -> Result<String, String> {
        self.names.get(&item).cloned().ok_or_else(|| match item {
            Item::Source(source) => self.program.describe_source(source),
            Item::Param(id) => format!("parameter `{}`", self.program.param(id).name),
        })
    }

    fn save_calls(&self, schedule: &Schedule) -> Result<Vec<SavedCall>, String> {
        let earlier: Earlier = schedule.calls.iter().map(|call| call.id).collect();
        let save = |Call { method, args, location, .. }: &Call| {
            let at = (location.file_name().into(), location.line(), location.column());
            Ok(SavedCall { method: method.name().into(), args: self.save_all(args, &earlier)?, at })
        };
        schedule.calls.iter().map(save).collect()
    }

    fn save_all(&self, args: &[Arg], earlier: &Earlier) -> Result<Vec<Value>, String> {
        args.iter().map(|arg| self.save(arg, earlier)).collect()
    }

    fn save(&self, arg: &Arg, earlier: &Earlier) -> Result<Value, String> {
        let position = |call| earlier.get_index_of(&call).expect("the schedule has been resolved");
        let boxed = |arg| self.save(&arg, earlier).map(Box::new);
        Ok(match *arg {
            Arg::Input(id) => Value::Named(self.name(Item::Source(Source::Input(id)))?),
            Arg::Stage(StageRef::Algorithm(id)) => Value::Named(self.name(Item::Source(Source::Stage(id, 0)))?),
            Arg::Stage(StageRef::Made(call, 0)) => Value::StageFrom(position(call)),
            Arg::Stage(StageRef::Made(call, index)) => Value::PartFrom(position(call), index),
            Arg::Update(DefinitionRef::Of(stage, 0)) => self.save(&Arg::Stage(stage), earlier)?,
            Arg::Update(DefinitionRef::Of(stage, index)) => Value::Update(boxed(Arg::Stage(stage))?, index),
            Arg::Update(DefinitionRef::Merge(call)) => Value::MergeFrom(position(call)),
            Arg::Loop(LoopRef::Of(definition, index)) => Value::Loop(boxed(Arg::Update(definition))?, index),
            Arg::Loop(LoopRef::Made(call, index)) => Value::LoopFrom(position(call), index),
            Arg::Number(number) => Value::Number(number),
            Arg::Tail(tail) => Value::Word(snake_case(tail)),
            Arg::Storage(storage) => Value::Word(snake_case(storage)),
            Arg::Layout(Layout::Interleaved(channels)) => Value::Interleaved(channels),
            Arg::Layout(Layout::ChannelsFirst(channels)) => Value::ChannelsFirst(channels),
            Arg::Layout(Layout::DenseAlong(dimension)) => Value::DenseAlong(dimension),
            Arg::Layout(layout) => Value::Word(snake_case(layout)),
            Arg::List(ref items) => Value::List(self.save_all(items, earlier)?),
            Arg::Schedule(ref inner) => Value::Schedule(self.save_calls(inner)?),
            Arg::Formula(ref formula) => {
                Value::Formula(formula.terms().iter().map(|term| self.save_term(term)).collect::<Result<_, _>>()?)
            }
        })
    }

    fn save_term(&self, term: &Term) -> Result<SavedTerm, String> {
        Ok(match *term {
            Term::Const(ty, bits) => SavedTerm::Constant(ty.to_string(), bits),
            Term::Param(id) => SavedTerm::Parameter(self.name(Item::Param(id))?),
            Term::Field(source, Field::Min(d)) => SavedTerm::Origin(self.name(Item::Source(source))?, d),
            Term::Field(source, Field::Extent(d)) => SavedTerm::Extent(self.name(Item::Source(source))?, d),
            Term::Field(source, Field::Stride(d)) => SavedTerm::Stride(self.name(Item::Source(source))?, d),
            Term::Field(..) => unreachable!("a formula cannot name it"),
            Term::Apply(op, ty, ref args) => SavedTerm::Apply(name_of_operation(op), ty.to_string(), args.clone()),
        })
    }

    fn load_calls(&self, saved: Vec<SavedCall>) -> Result<Schedule, String> {
        let (mut schedule, mut earlier) = (Schedule::default(), Earlier::new());
        for (position, SavedCall { method, args, at: (file, line, column) }) in saved.into_iter().enumerate() {
            let fault = |what| format!("its call {position}, of {method:?}, {what}");
            let (id, method) = (CallId::fresh(), Method::named(&method).ok_or_else(|| fault("is to no method"))?);
            let args = self.load_all(args, &earlier);
            let args =
                args.ok_or_else(|| fault("names something that neither the algorithm nor an earlier call has"))?;
            schedule.calls.push(Call { id, method, args, location: Location::new(&file, line, column) });
            earlier.insert(id);
        }
        Ok(schedule)
    }

    fn load_all(&self, values: Vec<Value>, earlier: &Earlier) -> Option<Vec<Arg>> {
        values.into_iter().map(|value| self.load(value, earlier)).collect()
    }

    fn source(&self, name: &str) -> Option<Source> {
        if let Item::Source(source) = *self.items.get(name)? { Some(source) } else { None }
    }

    fn load(&self, value: Value, earlier: &Earlier) -> Option<Arg> {
        let call = |position| earlier.get_index(position).copied();
        Some(match value {
            Value::Named(name) => match self.source(&name)? {
                Source::Input(id) => Arg::Input(id),
                Source::Stage(id, _) => Arg::Stage(StageRef::Algorithm(id)),
            },
            Value::StageFrom(position) => Arg::Stage(StageRef::Made(call(position)?, 0)),
            Value::PartFrom(position, index) => Arg::Stage(StageRef::Made(call(position)?, index)),
            Value::Update(stage, index) => match self.load(*stage, earlier)? {
                Arg::Stage(stage) if index > 0 => Arg::Update(DefinitionRef::Of(stage, index)),
                _ => return None,
            },
            Value::MergeFrom(position) => Arg::Update(DefinitionRef::Merge(call(position)?)),
            Value::Loop(definition, index) => match self.load(*definition, earlier)? {
                Arg::Stage(stage) => Arg::Loop(LoopRef::Of(DefinitionRef::Of(stage, 0), index)),
                Arg::Update(update) => Arg::Loop(LoopRef::Of(update, index)),
                _ => return None,
            },
            Value::LoopFrom(position, index) => Arg::Loop(LoopRef::Made(call(position)?, index)),
            Value::Number(number) => Arg::Number(number),
            Value::Word(word) => words().find(|each| each.0 == word)?.1,
            Value::Interleaved(channels) => Arg::Layout(Layout::Interleaved(channels)),
            Value::ChannelsFirst(channels) => Arg::Layout(Layout::ChannelsFirst(channels)),
            Value::DenseAlong(dimension) => Arg::Layout(Layout::DenseAlong(dimension)),
            Value::List(items) => Arg::List(self.load_all(items, earlier)?),
            Value::Schedule(calls) => Arg::Schedule(self.load_calls(calls).ok()?),
            Value::Formula(terms) => {
                let terms = terms.into_iter().map(|term| self.load_term(term)).collect::<Option<_>>()?;
                Arg::Formula(Formula::checked(self.program, terms)?)
            }
        })
    }

    fn load_term(&self, term: SavedTerm) -> Option<Term> {
        Some(match term {
            SavedTerm::Constant(ty, bits) => Term::Const(Scalar::named(&ty)?, bits),
            SavedTerm::Parameter(name) => match *self.items.get(&name)? {
                Item::Param(id) => Term::Param(id),
                Item::Source(_) => return None,
            },
            SavedTerm::Origin(name, d) => Term::Field(self.source(&name)?, Field::Min(d)),
            SavedTerm::Extent(name, d) => Term::Field(self.source(&name)?, Field::Extent(d)),
            SavedTerm::Stride(name, d) => Term::Field(self.source(&name)?, Field::Stride(d)),
            SavedTerm::Apply(name, ty, args) => {
                let mut operations = OPERATIONS.into_iter().chain(MathFn::ALL.map(Op::Math));
                Term::Apply(operations.find(|&op| name_of_operation(op) == name)?, Scalar::named(&ty)?, args)
            }
        })
    }
}
