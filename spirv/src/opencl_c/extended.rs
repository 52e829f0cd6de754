//! The instructions of OpenCL.std, most of which have the names of OpenCL C's functions.

use std::rc::Rc;

use rspirv::spirv::OpenclStd100Op::{self, *};

use super::conversions::rounding_suffix;
use super::numeric::Class;
use super::types::{Space, Type};
use super::values::Value;
use super::{Writer, list};
use crate::error::{Result, invalid, unsupported};
use crate::read::Instruction;

/// The index of an instruction's first argument, after its set and its number.
pub const FIRST: usize = 2;

/// The macro around the pointer of a `vload` or a `vstore`.
pub const LANES: &str = "spv_lanes";
pub const LANES_MACRO: &str = "\
#if defined(POCL_DEVICE_ADDRESS_BITS) && (defined(__x86_64__) || defined(__aarch64__)) && __OPENCL_C_VERSION__ == 200
// Without the generic address space, PoCL's vload and vstore of OpenCL C 2.0 take no global or local pointer.
#define spv_lanes(type, pointer) ((type private*)(size_t)(pointer))
#else
#define spv_lanes(type, pointer) (pointer)
#endif
";

impl Writer<'_> {
    pub(super) fn is_debug_information(&self, instruction: &Instruction) -> bool {
        let set = instruction.operands.first().and_then(|set| self.sections.imports.get(set));
        set.is_some_and(|set| {
            matches!(&set[..], "DebugInfo" | "OpenCL.DebugInfo.100" | "SPIRV.debug") || set.starts_with("NonSemantic.")
        })
    }

    pub(super) fn extended(&mut self, instruction: &Instruction) -> Result<()> {
        match self.sections.imports.get(&instruction.word(0)?).map(String::as_str) {
            Some("OpenCL.std") => {}
            Some(_) if self.is_debug_information(instruction) => return Ok(()),
            Some(set) => return Err(unsupported!("the instruction set {set:?}")),
            None => return Err(invalid!("the instruction set of %{} was not imported", instruction.result)),
        }
        let op = instruction.choice(1, OpenclStd100Op::from_u32)?;
        match op {
            printf => self.printf(instruction),
            prefetch => Ok(()),
            vloadn | vload_half | vload_halfn | vloada_halfn => self.load_lanes(instruction, op),
            vstoren | vstore_half | vstore_half_r | vstore_halfn | vstore_halfn_r | vstorea_halfn | vstorea_halfn_r => {
                self.store_lanes(instruction, op)
            }
            fract | frexp | lgamma_r | modf | remquo | sincos => self.with_second_result(instruction, op),
            _ => {
                let text = self.pure_function(instruction, op)?;
                self.assign(instruction, &text)
            }
        }
    }

    fn arguments(&mut self, instruction: &Instruction, op: OpenclStd100Op) -> Result<Vec<Rc<Value>>> {
        let grammar = rspirv::grammar::OPENCL_STD_100_INSTRUCTION_TABLE.lookup_opcode(op as u32);
        if grammar.is_none_or(|grammar| grammar.operands.len() != instruction.words_from(FIRST).len()) {
            return Err(invalid!("{op:?} is given the wrong number of arguments"));
        }
        self.operands_from(instruction, FIRST)
    }

    fn pure_function(&mut self, instruction: &Instruction, op: OpenclStd100Op) -> Result<String> {
        let result = self.types.numeric(instruction.result_type)?;
        let arguments = self.arguments(instruction, op)?;
        let spelling = format!("{op:?}");
        let is_signed = spelling.starts_with("s_");
        let name = match op {
            fclamp => "clamp",
            fmax_common => "max",
            fmin_common => "min",
            _ if is_signed => &spelling[2..],
            _ => spelling.strip_prefix("u_").unwrap_or(&spelling),
        };
        let mut texts = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            argument.numeric()?;
            texts.push(match (op, index) {
                (s_upsample, 1) => argument.text.clone(),
                (ldexp | pown | rootn, 1) => argument.signed()?,
                _ if is_signed => argument.signed()?,
                _ => argument.text.clone(),
            });
        }
        let call = match (op, &texts[..]) {
            // OpenCL C 1.2 lacks it.
            (ctz, [a]) => format!("popcount({})", result.restore(format!("~{a} & ({a} - {})", result.splat(1)))),
            _ => format!("{name}({})", list(texts)),
        };
        Ok(if result.class == Class::Unsigned { result.restore(call) } else { call })
    }

    /// A function that stores through its last argument. A private variable stands in for that, since drivers have
    /// these functions for only some address spaces.
    fn with_second_result(&mut self, instruction: &Instruction, op: OpenclStd100Op) -> Result<()> {
        let mut arguments = self.arguments(instruction, op)?;
        arguments.pop();
        let pointer = self.pointer(instruction, FIRST + arguments.len())?;
        let held = self.types.numeric(pointer.pointee)?;
        let ty = if held.class == Class::Unsigned { held.with_class(Class::Signed) } else { held };
        let second = format!("s{}", instruction.result);
        self.local(&format!("{ty} {second}"))?;
        self.assign(instruction, &format!("{op:?}({}, &{second})", list(arguments)))?;
        self.store_text(&pointer, &held.restore(second))
    }

    fn address_of_lanes(&mut self, instruction: &Instruction, index: usize) -> Result<String> {
        let pointer = self.pointer(instruction, index)?;
        Ok(match pointer.space {
            Space::Private | Space::Constant => pointer.value.text.clone(),
            _ => format!("{LANES}({}, {})", self.types.name(pointer.pointee)?, pointer.value),
        })
    }

    fn load_lanes(&mut self, instruction: &Instruction, op: OpenclStd100Op) -> Result<()> {
        let lanes = self.types.numeric(instruction.result_type)?.lanes;
        let (offset, pointer) = (self.operand(instruction, FIRST)?, self.address_of_lanes(instruction, FIRST + 1)?);
        self.assign(instruction, &format!("{}({offset}, {pointer})", name_with_lanes(op, lanes)))
    }

    fn store_lanes(&mut self, instruction: &Instruction, op: OpenclStd100Op) -> Result<()> {
        let (data, offset) = (self.operand(instruction, FIRST)?, self.operand(instruction, FIRST + 1)?);
        let pointer = self.address_of_lanes(instruction, FIRST + 2)?;
        let Type::Numeric(ty) = data.ty else { return Err(invalid!("{op:?} is not given numbers")) };
        let rounding = match op {
            vstore_half_r | vstore_halfn_r | vstorea_halfn_r => rounding_suffix(instruction.word(FIRST + 3)?)?,
            _ => "",
        };
        self.statement(&format!("{}{rounding}({data}, {offset}, {pointer});", name_with_lanes(op, ty.lanes)))
    }
}

fn name_with_lanes(op: OpenclStd100Op, lanes: u32) -> String {
    let spelling = format!("{op:?}");
    let stem = spelling.trim_end_matches("_r").trim_end_matches('n');
    // A scalar is aligned anyway, and OpenCL C has no `vloada_half`.
    if lanes > 1 { format!("{stem}{lanes}") } else { stem.replace("a_half", "_half") }
}
