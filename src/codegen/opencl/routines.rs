//! The functions that give `f32` operations IEEE's bits on any device. OpenCL itself promises those for `f64`.
//!
//! Each is compiled only if the runtime has defined a macro that says the device needs it, and is otherwise the operator.

use std::sync::{LazyLock, Mutex, PoisonError};

use super::Writer;
use super::names::type_name;
use crate::codegen::c_like::{Code, math_function};
use crate::ir::math::{Routine, Steps};
use crate::ir::{Map, Op, Scalar};

const FLUSHES: &str = "defined(TIN_FLUSHES_SUBNORMALS)";
const ROUNDS_LOOSELY: &str = "defined(TIN_ROUNDS_LOOSELY)";

impl Writer<'_> {
    pub fn routine(&mut self, op: Op, from: Scalar, to: Scalar) -> Option<&'static str> {
        let routine =
            Routine::of(op, from, to, self.may_flush?).filter(|_| from == Scalar::F32 || to == Scalar::F32)?;
        if self.routines.insert(&routine.name) {
            static WRITTEN: LazyLock<Mutex<Map<&str, String>>> = LazyLock::new(Mutex::default);
            let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
            self.helpers.insert(written.entry(&routine.name).or_insert_with(|| definition(routine)).clone());
        }
        Some(&routine.name)
    }

    /// The text of a comparison or of an operator, on operands that bind tightly.
    pub fn float_infix(&mut self, op: Op, ty: Scalar, a: &str, b: &str) -> String {
        match self.routine(op, ty, if op.is_comparison() { Scalar::Bool } else { ty }) {
            Some(function) => format!("{function}({a}, {b})"),
            None => format!("{a} {} {b}", op.infix().expect("it is an operator")),
        }
    }

    fn steps(&mut self, depth: usize, steps: &Steps) -> String {
        self.block(depth, &steps.bindings);
        format!("return {};", self.expr(steps.value))
    }
}

fn definition(routine: &Routine) -> String {
    let &Routine { ref name, op, from, to, .. } = routine;
    let mut writer = Writer::new(&routine.exprs, 1, None);
    let operands: Vec<String> = routine.operands.iter().map(|&var| writer.name(var)).collect();
    let plain = match (op, &operands[..], math_function(op)) {
        (_, [a], Some(function)) => Code::call(function, [Code::postfix(a.clone())]).text,
        (Op::Cast, [a], _) => format!("({})({a})", type_name(to)),
        (_, [a], _) => format!("-({a})"),
        (_, operands, _) => format!("({}) {} ({})", operands[0], op.infix().expect("it is an operator"), operands[1]),
    };
    if let Some(own) = routine.own {
        writer.bind(1, own, &plain);
    }
    let usual = writer.steps(1, &routine.usual);
    if let Some((condition, rare)) = &routine.rare {
        let head = format!("if ({}) {{", writer.expr(*condition));
        writer.line(1, &head);
        let last = writer.steps(2, rare);
        writer.line(2, &last);
        writer.line(1, "}");
    }
    writer.line(1, &usual);

    let is_needed = if routine.own.is_some() { FLUSHES.into() } else { format!("{FLUSHES} || {ROUNDS_LOOSELY}") };
    let parameters: Vec<String> = operands.iter().map(|operand| format!("{} {operand}", type_name(from))).collect();
    let (to, parameters, operands, body) = (type_name(to), parameters.join(", "), operands.join(", "), writer.text);
    format!(
        "#if {is_needed}\nstatic {to} {name}({parameters}) {{\n{body}}}\n#else\n#define {name}({operands}) ({plain})\n#endif"
    )
}
