//! x
use crate::ir::*;
pub struct Code;
impl Code {
    pub fn entry(&self) -> *const u8 {
        std::ptr::null()
    }
}
pub fn jit(_: &Module, _: &Target) -> Result<Code, String> {
    unreachable!()
}
pub fn capabilities(_: &Target) -> Capabilities {
    unreachable!()
}
