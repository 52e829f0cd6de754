//! x
use crate::ir::*;
pub fn is_function_name(_: &str) -> bool {
    true
}
pub fn header(_: &Module) -> String {
    String::new()
}
pub fn source(_: &Module, _: &Target) -> String {
    String::new()
}
pub fn capabilities(_: &Target) -> Capabilities {
    unreachable!()
}
