//! Expressions, written so that C's promotions and undefined overflow never change a value.

use super::functions::Writer;
use super::names::{constant, scalar_type, string_literal, value_member};
use super::support::math_function;
use crate::codegen::c_like::{self, Code, Precedence};
use crate::ir::{ANY_LANE, Data, ExprId, Op, Scalar, Type, field_path};

impl Writer<'_, '_> {
    pub fn expr(&mut self, id: ExprId) -> String {
        self.write(id).text
    }

    /// An expression that any prefix or infix operator can be applied to.
    pub fn operand(&mut self, id: ExprId) -> String {
        self.write(id).operand()
    }

    /// The place of one element or of a vector of them.
    pub fn element(&mut self, buffer: String, index: ExprId, ty: Type, qualifier: &str) -> String {
        let place = format!("{buffer}[{}]", self.expr(index));
        if ty.is_vector() { format!("*({qualifier}{} *)&{place}", self.support.unaligned(ty)) } else { place }
    }

    fn list(&mut self, ids: &[ExprId]) -> String {
        c_like::list(ids.iter().map(|&id| self.write(id)))
    }

    fn apply(&mut self, function: &str, args: &[ExprId]) -> Code {
        Code::call(function, args.iter().map(|&arg| self.write(arg)))
    }

    fn converted(&mut self, ty: Type, id: ExprId) -> Code {
        let name = self.support.type_name(ty);
        self.write(id).cast(&name)
    }

    fn shuffle(&mut self, ty: Type, vectors: [ExprId; 2], lanes: impl Iterator<Item = u16>) -> Code {
        self.support.type_name(ty);
        let lanes: String =
            lanes.map(|lane| if lane == ANY_LANE { ", -1".into() } else { format!(", {lane}") }).collect();
        Code::postfix(format!("__builtin_shufflevector({}{lanes})", self.list(&vectors)))
    }

    fn write(&mut self, id: ExprId) -> Code {
        let exprs = self.exprs;
        let (op, ty, args) = (exprs.op(id), exprs.ty(id), &exprs[id].args[..]);
        let from = args.last().map_or(ty, |&arg| exprs.ty(arg));
        match op {
            Op::Const(bits) => Code::new(constant(ty.scalar, bits, self.support.is_portable()), Precedence::Prefix),
            Op::Var(var) if let Some(&value) = self.unnamed.get(&var) => self.write(value),
            Op::Var(var) => Code::postfix(self.name(var)),
            Op::FunctionAddress(function) => Code::postfix(format!("{}task{}", self.support.prefix, function.index())),
            Op::DataAddress(data) => Code::postfix(match &self.module.data[data.index()] {
                Data::Text(text) => string_literal(text),
                Data::Bytes(_) => format!("{}data{}", self.support.prefix, data.index()),
            }),
            Op::Field(field) => self.write(args[0]).followed_by(&format!("->{}", field_path(field))),
            Op::Unpack(slot) => self.write(args[0]).followed_by(&format!("[{slot}].{}", value_member(ty.scalar))),
            Op::Address { element, .. } => {
                let buffer = self.pointer(args[0], &format!("{} *", scalar_type(element)));
                Code::new(format!("{buffer} + {}", self.operand(args[1])), Precedence::Sum)
            }
            Op::Load if exprs.as_var(args[0]).is_some_and(|var| self.variables.contains_key(&var)) => {
                self.write(args[0])
            }
            Op::Load => {
                let buffer = match exprs.as_var(args[0]) {
                    Some(var) => self.name(var),
                    None => format!("((const {} *){})", scalar_type(ty.scalar), self.operand(args[0])),
                };
                Code::new(self.element(buffer, args[1], ty, "const "), Precedence::Prefix)
            }
            Op::Extract(lane) => self.write(args[0]).followed_by(&format!("[{lane}]")),
            Op::Build => {
                Code::new(format!("({}){{{}}}", self.support.type_name(ty), self.list(args)), Precedence::Prefix)
            }
            Op::Slice(start) => self.shuffle(ty, [args[0]; 2], start..start + ty.lanes),
            Op::Concat => self.shuffle(ty, [args[0], args[1]], 0..ty.lanes),
            Op::Shuffle(pattern) => self.shuffle(ty, [args[0], args[1]], exprs[pattern].iter().copied()),
            Op::Select if !exprs.ty(args[0]).is_vector() => self.conditional(ty, args),
            Op::Neg => self.write(args[0]).negated(),
            Op::Not if ty.scalar == Scalar::Bool => self.write(args[0]).inverted(ty.scalar),
            Op::Not => {
                let name = self.support.type_name(ty);
                self.write(args[0]).inverted(ty.scalar).cast(&name)
            }
            Op::Cast | Op::Convert if !ty.is_vector() => self.converted(ty, args[0]),
            Op::Cast | Op::Bitcast
                if ty.is_vector()
                    && ty.bytes() == from.bytes()
                    && (op == Op::Bitcast || (ty.scalar.is_integer() && from.scalar.is_integer())) =>
            {
                self.converted(ty, args[0])
            }
            _ if c_like::math_function(op).is_some() && !ty.is_vector() && !self.support.is_portable() => {
                self.apply(&format!("__builtin_{}", math_function(op, ty.scalar)), args)
            }
            _ if c_like::operator(op, ty.scalar).is_some() && !self.needs_helper(id) => self.infix(id),
            _ => {
                let operands: Vec<Type> = args.iter().map(|&arg| exprs.ty(arg)).collect();
                let helper = self.support.helper(if op == Op::Convert { Op::Cast } else { op }, ty, &operands);
                self.apply(&helper, args)
            }
        }
    }

    /// Whether an operation that has an operator must do without it.
    fn needs_helper(&self, id: ExprId) -> bool {
        let node = &self.exprs[id];
        // gcc would make shifts and additions of it, and load the operand again for each.
        let needs_multiplier =
            node.op == Op::Mul && self.exprs.as_int(node.args[1]).is_some_and(|factor| factor.count_ones() > 1);
        (needs_multiplier || node.ty.scalar.is_float()) && self.support.names_instruction(node.op, node.ty)
    }

    fn conditional(&mut self, ty: Type, args: &[ExprId]) -> Code {
        let [then, otherwise] = [args[1], args[2]].map(|side| match ty.scalar {
            Scalar::Ptr => Code::new(self.pointer(side, "void *"), Precedence::Prefix),
            // Two literals would make an `int`.
            _ if ty.bytes() == 8 && self.exprs.as_int(side).is_some() && side == args[1] => self.converted(ty, side),
            _ => self.write(side),
        });
        Code::conditional([self.write(args[0]), then, otherwise], Precedence::Prefix)
    }

    fn infix(&mut self, id: ExprId) -> Code {
        let exprs = self.exprs;
        let (op, ty, a, mut b) = (exprs.op(id), exprs.ty(id), exprs[id].args[0], exprs[id].args[1]);
        let is_shift = matches!(op, Op::Shl | Op::Shr);
        if is_shift && exprs.op(b) == Op::Broadcast {
            b = exprs[b].args[0];
        }
        let is_promoted = ty.scalar.is_integer() && ty.scalar.bits() < 32 && !ty.is_vector() && !op.is_comparison();
        // Unsigned arithmetic wraps. A narrow scalar becomes an `int`, which only a product or a shift can overflow.
        let in_unsigned = c_like::may_wrap(exprs, id)
            && if is_promoted { matches!(op, Op::Mul | Op::Shl) } else { ty.scalar.is_signed() };
        let (left, right) = if in_unsigned {
            let unsigned = ty.with_scalar(if is_promoted { Scalar::U32 } else { ty.scalar.unsigned() });
            (self.converted(unsigned, a), if is_shift { self.write(b) } else { self.converted(unsigned, b) })
        } else if is_shift && exprs.as_int(a).is_some() && !ty.is_vector() {
            (self.converted(ty, a), self.write(b))
        } else {
            (self.write(a), self.write(b))
        };
        let code = left.infix(op, ty.scalar, right, Precedence::Prefix);
        let needs_cast = in_unsigned || is_promoted || (op.is_comparison() && ty.is_vector());
        if needs_cast { code.cast(&self.support.type_name(ty)) } else { code }
    }
}
