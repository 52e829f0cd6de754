//! x
use crate::ir::*;
pub fn compile(_: &Exprs, _: &Kernel) -> Vec<u8> {
    unreachable!()
}
