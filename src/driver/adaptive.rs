//! A pipeline that schedules and compiles itself when it meets a new kind of call.
//!
//! A kind has two parts. Its *form* is what the code will assume: which buffers are interleaved, and how many channels
//! each output has. Its *scale* is the rough size of each buffer and of each parameter that sizes a loop, which decides only
//! speed. A call takes the code of its form with the nearest scale, and gets its own only if that is far off.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use tintype_runtime::abi::tin_buffer;
use tintype_runtime::{Context, Error, ErrorKind};

use super::arguments::Passed;
use super::automatic::{Algorithm, compiling, machine_of};
use super::forms::{self, Form, dims_of};
use super::oversized::AnySize;
use super::query::describe_call;
use super::tune::stored::Entry;
use super::{AnyInputValue, CompileError};
use crate::auto::{Machine, Storing};
use crate::ir::{self, Argument, Scalar, Target, decode_float, decode_int, from_memory};
use crate::lower;

/// Beyond these, a call takes the code that assumes no form, and that of the nearest scale.
const MAX_FORMS: usize = 12;
const MAX_SCALES: usize = 12;
const TINY_POINTS: i64 = 64;
/// Scales are logarithms, with this many steps for each doubling. A call is near if no size is more than twice or less
/// than half as large.
const OCTAVE: i32 = 4;

pub(super) struct Adaptive {
    algorithm: Arc<Algorithm>,
    target: Target,
    machine: Machine,
    /// By argument, whether a coordinate or a domain depends on it.
    sizing: Vec<bool>,
    quick: Table,
    /// For the calls that those refuse. It needs no more of the inputs than the algorithm does.
    plain: Table,
}

struct Table {
    storing: Storing,
    /// Filled in order. There is no lock, for a call to wait on or a child of `fork` to inherit, so two threads may compile
    /// for one kind.
    slots: Vec<OnceLock<Box<Variant>>>,
}

struct Variant {
    kind: Kind,
    is_first_of_form: bool,
    schedule: ir::Schedule,
    code: Arc<AnySize>,
}

struct Kind {
    /// For each input and then each output.
    form: SmallVec<[Form; 8]>,
    scale: SmallVec<[i32; 32]>,
}

fn logarithm(value: f64) -> i32 {
    let magnitude = if value.is_nan() { 1.0 } else { (value.abs() as f32).clamp(1.0 / 64.0, 1e12) };
    (magnitude.to_bits() >> (f32::MANTISSA_DIGITS - 1 - OCTAVE.ilog2())) as i32
}

impl Kind {
    fn distance(&self, other: &Kind) -> i32 {
        self.scale.iter().zip(&other.scale).map(|(a, b)| (a - b).abs()).max().unwrap_or(0)
    }
}

impl Table {
    fn new(storing: Storing) -> Table {
        Table { storing, slots: Vec::from_iter((0..(MAX_FORMS + 1) * MAX_SCALES).map(|_| OnceLock::new())) }
    }

    fn variants(&self) -> impl Iterator<Item = &Variant> {
        self.slots.iter().map_while(|slot| slot.get().map(Box::as_ref))
    }

    /// The code that serves a kind. If there are too many forms, the kind first gives up its own.
    fn find(&self, kind: &mut Kind) -> Option<&AnySize> {
        let is_new = self.variants().all(|each| each.kind.form != kind.form);
        if is_new && self.variants().filter(|each| each.is_first_of_form).count() >= MAX_FORMS {
            kind.form.fill(Form::default());
        }
        let alike = || self.variants().filter(|each| each.kind.form == kind.form);
        let nearest = alike().min_by_key(|each| each.kind.distance(kind))?;
        (nearest.kind.distance(kind) <= OCTAVE || alike().count() >= MAX_SCALES).then_some(&nearest.code)
    }

    fn insert(&self, variant: Variant) {
        let mut variant = Box::new(variant);
        // Another thread may have served the kind meanwhile, or may take the slot.
        for slot in self.slots.iter().skip(self.variants().count()) {
            let form = variant.kind.form.clone();
            if self.find(&mut variant.kind).is_some() || variant.kind.form != form {
                break;
            }
            variant.is_first_of_form = self.variants().all(|each| each.kind.form != form);
            let Err(returned) = slot.set(variant) else { break };
            variant = returned;
        }
    }
}

impl Adaptive {
    pub fn new(algorithm: Algorithm, target: &Target) -> Result<Adaptive, CompileError> {
        let Algorithm { program, signature } = &algorithm;
        let order = lower::check_algorithm(program, signature)?;
        let behind = program.stages_behind_coordinates(&order);
        let mut roots = Vec::new();
        for id in order {
            let own: Vec<_> = program.definitions_of(id).flat_map(|each| program.roots_of(each)).collect();
            roots.extend(if behind.contains(&id) { own } else { program.exprs.coordinates_in(&own) });
        }
        let vars = ir::Set::from_iter(program.exprs.vars_in(&roots));
        let is_sizing = |&argument: &Argument| program.vars_of(argument).iter().any(|var| vars.contains(var));
        let sizing = signature.arguments.iter().map(is_sizing).collect();
        let [quick, plain] = [Storing::WhereQuicker, Storing::OnlyWhereNeeded].map(Table::new);
        Ok(Adaptive {
            algorithm: Arc::new(algorithm),
            target: target.clone(),
            machine: Machine::host(),
            sizing,
            quick,
            plain,
        })
    }

    /// There is a value of the right kind for each parameter.
    pub fn run(&self, context: &Context, values: &[AnyInputValue<'_>], outputs: &[tin_buffer]) -> Result<(), Error> {
        let run_from = |table: &Table| -> Result<_, CompileError> {
            let mut kind = self.kind_of(context, values, outputs);
            Ok(match table.find(&mut kind) {
                Some(code) => code.run(context, values, outputs),
                None => compiling(|| self.add(table, kind, context, values, outputs))?.run(context, values, outputs),
            })
        };
        match run_from(&self.quick).map_err(CompileError::in_call)? {
            // Only a `fold_storage`, which no automatic schedule has, checks bounds after something has been written.
            Err(error) if error.kind() == ErrorKind::Bounds => run_from(&self.plain).unwrap_or(Err(error)),
            result => result,
        }
    }

    pub fn kinds(&self) -> usize {
        self.quick.variants().count()
    }

    fn kind_of(&self, context: &Context, values: &[AnyInputValue<'_>], outputs: &[tin_buffer]) -> Kind {
        let mut kind = Kind { form: SmallVec::new(), scale: SmallVec::new() };
        kind.scale.push(logarithm(context.threads() as f64));
        for (value, &is_sizing) in values.iter().zip(&self.sizing) {
            if let (Passed::Scalar(element, raw), true) = (value.0, is_sizing) {
                let (ty, bits) = (Scalar::from(element), from_memory(element.into(), raw));
                let value = if ty.is_float() { decode_float(ty, bits) } else { decode_int(ty, bits) as f64 };
                // A parameter is as often an offset as a size, so it counts for half.
                kind.scale.push(logarithm(value) / 2);
            }
        }
        for (buffer, is_output) in forms::buffers(values, outputs) {
            kind.form.push(Form::of((buffer, is_output)));
            kind.scale.extend(dims_of(&buffer).iter().map(|dim| logarithm(dim.extent.max(1) as f64)));
        }
        // An image that is as narrow as a pixel would take up a form, and has nothing to gain from it.
        let points = |(buffer, _): (tin_buffer, bool)| {
            dims_of(&buffer).iter().fold(1, |all: i64, dim| all.saturating_mul(dim.extent))
        };
        if forms::buffers(values, outputs).map(points).all(|points| points <= TINY_POINTS) {
            kind.form.fill(Form::default());
        }
        kind
    }

    fn add(
        &self,
        table: &Table,
        mut kind: Kind,
        context: &Context,
        values: &[AnyInputValue<'_>],
        outputs: &[tin_buffer],
    ) -> Result<Arc<AnySize>, CompileError> {
        let Algorithm { program, signature } = &*self.algorithm;
        // The code's own checks say what is wrong with a call that cannot be described.
        let call = describe_call(program, signature, values, outputs).unwrap_or_else(|_| {
            kind.form.fill(Form::default());
            lower::Query::default()
        });
        let compile = |schedule: &ir::Schedule| -> Result<_, CompileError> {
            let known = table.variants().find(|each| each.schedule == *schedule).map(|each| Arc::clone(&each.code));
            Ok((schedule.clone(), known.map_or_else(|| self.compile(schedule, context), Ok)?))
        };
        let place = (&self.target, &machine_of(&self.machine, context, &self.target));
        let compile_tuned = |automatic: &ir::Schedule| {
            let tuned = Entry::new(&self.algorithm, automatic, &call, place, context).load();
            tuned.and_then(|tuned| compile(&tuned).ok()).map_or_else(|| compile(automatic), Ok)
        };
        let (schedule, code) = self.algorithm.first_accepted(
            &forms::declare(&self.algorithm, &kind.form),
            &call,
            place,
            table.storing,
            compile_tuned,
        )?;
        table.insert(Variant { kind, is_first_of_form: false, schedule, code: Arc::clone(&code) });
        Ok(code)
    }

    fn compile(&self, schedule: &ir::Schedule, context: &Context) -> Result<Arc<AnySize>, CompileError> {
        let code = self.algorithm.compile(schedule, &self.target, context)?;
        Ok(Arc::new(AnySize::new(code, &self.target, || Ok((Arc::clone(&self.algorithm), schedule.clone())))?))
    }
}
