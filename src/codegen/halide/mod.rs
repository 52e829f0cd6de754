//! x
use crate::ir::*;
pub fn python(_: &Program, _: &Signature, _: &[Step]) -> Diagnosed<String> {
    unreachable!()
}
