//! x
use crate::ir::*;
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    Typed,
    Packed,
}
pub fn lower(_: &Program, _: &Signature, _: &[Step], _: &Target, _: &Capabilities, _: Convention) -> Diagnosed<Module> {
    Err(vec![])
}
pub fn check_algorithm(_: &Program, _: &Signature) -> Diagnosed<()> {
    Ok(())
}
