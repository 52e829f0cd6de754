//! The functions that give float operations IEEE's bits on any device.

use super::Writer;
use super::operations::{opaque, type_name};
use crate::codegen::shader::identifier;
use crate::ir::math::{Routine, Steps};
use crate::ir::{Op, Scalar};

/// A user who knows their device may change it.
const KEEPS_SUBNORMALS: &str = "keeps_subnormals";

impl<'a> Writer<'a> {
    /// `None` if the device's own operation will do.
    pub fn call_routine(&mut self, op: Op, from: Scalar, to: Scalar, operands: &[String]) -> Option<String> {
        let (called, routine) = (self.routines.as_mut()?, Routine::of(op, from, to, self.may_flush)?);
        called.insert(&routine.name, routine);
        let operands = match operands {
            // A compiler may take `x - x` for 0.
            [a, b] if a == b => format!("{a}, {}", opaque(b)),
            _ => operands.join(", "),
        };
        Some(format!("{}({operands}, zero)", routine.name))
    }

    /// Gives the definitions of those that have been called.
    pub fn define_routines(&mut self) -> String {
        let called = self.routines.take().unwrap_or_default();
        if called.values().any(|routine| routine.own.is_some()) {
            self.body += "\n// Make it true only for a device that is known never to flush subnormal numbers.\n";
            self.body += &format!("const {KEEPS_SUBNORMALS} = false;\n");
        }
        called.into_values().for_each(|routine| self.define_routine(routine));
        std::mem::take(&mut self.body)
    }

    fn define_routine(&mut self, routine: &'a Routine) {
        self.exprs = &routine.exprs;
        let operands: Vec<String> = routine.operands.iter().map(|&var| identifier(self.exprs, var)).collect();
        let parameters: String = operands.iter().map(|name| format!("{name}: {}, ", type_name(routine.from))).collect();
        self.body += &format!("\nfn {}({parameters}zero: u32) -> {} {{\n", routine.name, type_name(routine.to));
        if let Some(own) = routine.own {
            let value = self.operation(routine.op, routine.from, routine.to, &operands);
            self.define(own, value);
            self.line(format!("if {KEEPS_SUBNORMALS} {{ return {}; }}", identifier(self.exprs, own)));
        }
        let usual = self.steps(&routine.usual);
        if let Some((condition, rare)) = &routine.rare {
            let condition = self.value(*condition);
            self.line(format!("if {condition} {{"));
            self.depth += 1;
            let last = self.steps(rare);
            self.line(last);
            self.depth -= 1;
            self.line("}");
        }
        self.line(usual);
        self.body += "}\n";
    }

    fn steps(&mut self, steps: &Steps) -> String {
        self.statements(&steps.bindings);
        format!("return {};", self.value(steps.value))
    }
}
