//! Expressions, written so that C's promotions and undefined overflow never change a value.
//!
//! The text of an expression has its exact value and its type, except that a narrow one may be an `int`.

use super::Writer;
use super::names::constant;
use crate::codegen::c_like::{self, Code, Precedence, may_wrap};
use crate::ir::{ExprId, MAX_ACCESS_BYTES, Memory, Op, Scalar, Type, VarId};

/// What a comparison or a conditional takes without parentheses.
const COMPARED: Precedence = Precedence::Sum;

impl Writer<'_> {
    pub fn expr(&mut self, id: ExprId) -> String {
        self.write(id).text
    }

    /// An expression that a comparison can be applied to.
    pub fn comparand(&mut self, id: ExprId) -> String {
        self.write(id).at_least(COMPARED)
    }

    pub fn element(&mut self, buffer: VarId, index: ExprId) -> String {
        match self.memories.get(&buffer) {
            Some(Memory::Variable) => self.name(buffer),
            _ => format!("{}[{}]", self.name(buffer), self.expr(index)),
        }
    }

    /// One element, or a vector of them. `vloadn` would not tell the driver that it is aligned.
    pub fn elements(&mut self, buffer: VarId, index: ExprId, ty: Type, qualifier: &str) -> String {
        let (first, space) = (self.element(buffer, index), self.space(buffer));
        if ty.is_vector() { format!("(*({space} {qualifier}{} *)&{first})", self.vector_name(ty)) } else { first }
    }

    fn cast(&mut self, ty: Scalar, code: Code) -> Code {
        code.cast(self.type_name(ty))
    }

    /// Built-in functions are overloaded, so each argument must have just its own type.
    fn call(&mut self, function: &str, args: &[ExprId]) -> Code {
        let argument = |&arg: &ExprId| match (self.exprs.scalar(arg), self.write(arg)) {
            (ty, code) if ty.bits() < 32 => self.cast(ty, code),
            (_, code) => code,
        };
        Code::call(function, args.iter().map(argument))
    }

    fn write(&mut self, id: ExprId) -> Code {
        let exprs = self.exprs;
        let (op, ty, args) = (exprs.op(id), exprs.scalar(id), &exprs[id].args[..]);
        self.has_doubles |= ty == Scalar::F64;
        match op {
            Op::Const(bits) => Code::new(constant(ty, bits), Precedence::Prefix),
            Op::Var(var) => Code::postfix(self.name(var)),
            Op::Load => {
                let buffer = exprs.as_var(args[0]).expect("a kernel names its buffers directly");
                Code::postfix(self.elements(buffer, args[1], exprs.ty(id), "const "))
            }
            Op::Extract(lane) => self.write(args[0]).followed_by(&format!(".s{lane}")),
            Op::Build | Op::Broadcast => {
                let literal = format!("({})", self.vector_name(exprs.ty(id)));
                Code::new(self.call(&literal, args).text, Precedence::Prefix)
            }
            Op::Misalignment => {
                let address = self.expr(args[0]);
                Code::postfix(format!("((size_t){address} % {MAX_ACCESS_BYTES} / sizeof *{address})")).cast("int")
            }
            Op::SubgroupWidth => {
                self.define_exchange();
                Code::postfix("SUBGROUP_WIDTH".into())
            }
            _ if let Some(function) = self.routine(op, exprs.scalar(args[0]), ty) => self.call(function, args),
            Op::RoughDiv => self.write(args[0]).infix(Op::Div, ty, self.write(args[1]), COMPARED),
            Op::Select => Code::conditional([0, 1, 2].map(|arg| self.write(args[arg])), COMPARED),
            Op::Bitcast if ty.is_float() || exprs.scalar(args[0]).is_float() => {
                let function = format!("as_{}", self.type_name(ty));
                self.call(&function, args)
            }
            Op::Cast | Op::Convert | Op::Bitcast => {
                let value = self.write(args[0]);
                self.cast(ty, value)
            }
            Op::Neg => self.write(args[0]).negated(),
            Op::Not => {
                let value = self.write(args[0]).inverted(ty);
                if matches!(ty, Scalar::U8 | Scalar::U16) { self.cast(ty, value) } else { value }
            }
            Op::Min | Op::Max if ty.is_float() => {
                let function = self.float_extreme(op, ty);
                self.call(&function, args)
            }
            Op::Min => self.call("min", args),
            Op::Max => self.call("max", args),
            Op::MulHigh => self.call("mul_hi", args),
            _ if let Some(function) = c_like::math_function(op) => self.call(function, args),
            _ if may_wrap(self.exprs, id) => {
                let value = self.unsigned(id);
                self.cast(ty, value)
            }
            _ => self.write(args[0]).infix(op, ty, self.write(args[1]), COMPARED),
        }
    }

    /// A `uint` or `ulong` whose low bits are those of the value. A run of operators stays in that type, which wraps.
    fn unsigned(&mut self, id: ExprId) -> Code {
        let (ty, args) = (self.exprs.scalar(id), &self.exprs[id].args);
        if !may_wrap(self.exprs, id) {
            let value = self.write(id);
            return self.cast(Scalar::integer(false, ty.bits().max(32)), value);
        }
        // C converts the right operand to the left's type, and the low bits of a narrow count are not the count.
        let (op, left) = (self.exprs.op(id), self.unsigned(args[0]));
        let right =
            if op != Op::Shl && may_wrap(self.exprs, args[1]) { self.unsigned(args[1]) } else { self.write(args[1]) };
        left.infix(op, ty, right, COMPARED)
    }
}
