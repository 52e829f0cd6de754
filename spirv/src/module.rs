//! A module, and the values chosen for its specialisation constants.

use std::collections::{BTreeMap, HashMap};

use rspirv::spirv::Op;

use crate::error::{Error, Result, invalid};
use crate::opencl_c::{self, Source};
use crate::read::Sections;

/// A SPIR-V module for OpenCL.
#[derive(Clone, Debug)]
pub struct Module {
    sections: Sections,
    constants: Vec<Constant>,
    /// The bits of the constants that were set, by id.
    chosen: HashMap<u32, u64>,
}

/// A specialisation constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Constant {
    /// Its `SpecId`.
    pub id: u32,
    /// The size of its value in bytes. A bool takes one.
    pub size: usize,
    /// What its bytes mean.
    pub kind: ConstantKind,
}

/// What the bytes of a specialisation constant mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConstantKind {
    /// False if 0, and otherwise true.
    Bool,
    /// An integer. OpenCL's SPIR-V does not say whether it has a sign.
    Integer,
    /// A half, a float or a double.
    Float,
}

impl Module {
    /// Reads a module of either byte order, and checks its outline. [`Self::to_opencl_c`] checks the rest.
    pub fn parse(bytes: &[u8]) -> Result<Module, Error> {
        let sections = Sections::read(bytes)?;
        Ok(Module { constants: constants(&sections)?, sections, chosen: HashMap::new() })
    }

    /// The names of the kernels, in the module's order.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = &str> {
        self.sections.kernels.iter().map(|kernel| kernel.name.as_str())
    }

    /// The specialisation constants, in the order of their ids.
    pub fn constants(&self) -> &[Constant] {
        &self.constants
    }

    /// Gives a specialisation constant a value, as little-endian bytes.
    pub fn set_constant(&mut self, id: u32, bytes: &[u8]) -> Result<(), Error> {
        let constant = self.constants.iter().find(|constant| constant.id == id).ok_or(Error::UnknownConstant(id))?;
        if bytes.len() != constant.size {
            return Err(Error::ConstantSize { id, expected: constant.size, given: bytes.len() });
        }
        self.chosen.insert(id, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
        Ok(())
    }

    /// Writes OpenCL C with the same kernels, under the same names.
    pub fn to_opencl_c(&self) -> Result<Source, Error> {
        opencl_c::translate(&self.sections, &self.chosen)
    }
}

fn constants(sections: &Sections) -> Result<Vec<Constant>> {
    let mut scalars = HashMap::new();
    let mut constants = BTreeMap::new();
    for global in &sections.globals {
        match (global.op, global.operands.first(), sections.decorations.of(global.result).spec_id) {
            (Op::TypeBool, ..) => drop(scalars.insert(global.result, (ConstantKind::Bool, 8))),
            (Op::TypeInt, Some(&bits @ (8 | 16 | 32 | 64)), _) => {
                scalars.insert(global.result, (ConstantKind::Integer, bits));
            }
            (Op::TypeFloat, Some(&bits @ (16 | 32 | 64)), _) => {
                scalars.insert(global.result, (ConstantKind::Float, bits));
            }
            (Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse, _, Some(id)) => {
                let scalar = scalars.get(&global.result_type);
                let &(kind, bits) = scalar.ok_or_else(|| invalid!("specialisation constant {id} is not a scalar"))?;
                let constant = Constant { id, size: bits as usize / 8, kind };
                if constants.entry(id).or_insert(constant).size != constant.size {
                    return Err(invalid!("specialisation constant {id} has two sizes"));
                }
            }
            _ => {}
        }
    }
    Ok(constants.into_values().collect())
}
