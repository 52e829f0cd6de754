//! Prints the expressions of `bound`, `specialize` and `gpu_constant`.

use super::{Handle, Printer};
use crate::ir::{Field, Formula, Op, Scalar, Source, Term, decode_float, decode_int, snake_case};

/// A longer operand gets a variable, as does one that is used twice.
const MAX_OPERAND: usize = 60;

#[derive(Clone)]
enum Code {
    /// Takes its type from the other operand.
    Literal(Scalar, String),
    /// A method can be called on it as it is.
    Postfix(String),
    Operator(String),
}

impl Printer<'_> {
    pub(super) fn formula(&mut self, formula: &Formula) -> String {
        let terms = formula.terms();
        let mut uses = vec![0; terms.len()];
        for term in terms {
            if let Term::Apply(_, _, args) = term {
                args.iter().for_each(|&arg| uses[arg] += 1);
            }
        }
        let mut codes: Vec<Code> = Vec::new();
        for (term, uses) in terms.iter().zip(uses) {
            let code = self.term(term, &codes);
            codes.push(match code {
                Code::Postfix(text) | Code::Operator(text)
                    if matches!(term, Term::Apply(..)) && (uses > 1 || uses == 1 && text.len() > MAX_OPERAND) =>
                {
                    Code::Postfix(self.bind("part", &text))
                }
                code => code,
            });
        }
        match &codes[codes.len() - 1] {
            Code::Literal(Scalar::Idx, text) | Code::Postfix(text) | Code::Operator(text) => text.clone(),
            literal => self.receiver(literal),
        }
    }

    pub(super) fn type_name(&mut self, ty: Scalar) -> String {
        match ty {
            Scalar::Idx => self.import("Idx").into(),
            Scalar::F16 => self.import("f16").into(),
            _ => ty.to_string(),
        }
    }

    fn term(&mut self, term: &Term, earlier: &[Code]) -> Code {
        match *term {
            Term::Const(ty, bits) => self.constant(ty, bits),
            Term::Param(id) => Code::Postfix(self.handle(Handle::Param(id))),
            Term::Field(source, field) => {
                let buffer = self.source(source);
                Code::Postfix(match (source, field) {
                    (Source::Input(_), Field::Min(d)) => format!("{buffer}.origin()[{d}]"),
                    (Source::Input(_), Field::Extent(d)) => format!("{buffer}.extents()[{d}]"),
                    (_, Field::Extent(d)) => format!("s.extent({buffer}, {d})"),
                    (_, Field::Stride(d)) => format!("s.stride({buffer}, {d})"),
                    _ => unreachable!("a formula cannot name it"),
                })
            }
            Term::Apply(op, ty, ref args) => {
                self.operation(op, ty, &Vec::from_iter(args.iter().map(|&arg| &earlier[arg])))
            }
        }
    }

    fn constant(&mut self, ty: Scalar, bits: u64) -> Code {
        let text = match ty {
            Scalar::Bool => (bits != 0).to_string(),
            Scalar::Idx if i32::try_from(bits as i64).is_err() => {
                return Code::Postfix(format!("g.constant::<u32>({bits}).cast::<{}>()", self.type_name(ty)));
            }
            Scalar::F32 if decode_float(ty, bits).is_finite() => format!("{:?}", f32::from_bits(bits as u32)),
            Scalar::F64 if decode_float(ty, bits).is_finite() => format!("{:?}", f64::from_bits(bits)),
            _ if ty.is_float() => format!("{}::from_bits({bits:#x})", self.type_name(ty)),
            _ => decode_int(ty, bits).to_string(),
        };
        Code::Literal(ty, text)
    }

    fn operation(&mut self, op: Op, ty: Scalar, args: &[&Code]) -> Code {
        let (method, args) = match (op, args) {
            (Op::Select, &[condition, then, otherwise]) => {
                let [condition, then] = [condition, then].map(|arg| self.typed(arg));
                return Code::Postfix(format!(
                    "{}({condition}, {then}, {})",
                    self.import("select"),
                    text_of(otherwise)
                ));
            }
            (Op::Not | Op::Neg, &[value]) => {
                return Code::Operator(format!("{}{}", if op == Op::Not { '!' } else { '-' }, self.receiver(value)));
            }
            (_, &[a, b]) if let Some(symbol) = op.infix().filter(|_| !op.is_comparison()) => {
                let right = if let Code::Operator(_) = b { self.receiver(b) } else { text_of(b).into() };
                return Code::Operator(format!("{} {symbol} {right}", self.receiver(a)));
            }
            (Op::Lt, &[a @ Code::Literal(..), b]) => ("gt".into(), vec![b, a]),
            (Op::Le, &[a @ Code::Literal(..), b]) => ("ge".into(), vec![b, a]),
            (Op::Cast, _) => (format!("cast::<{}>", self.type_name(ty)), args.to_vec()),
            (Op::Bitcast, _) => (format!("reinterpret::<{}>", self.type_name(ty)), args.to_vec()),
            (Op::Round, _) => ("round_ties_even".into(), args.to_vec()),
            (Op::Math(function), _) => (snake_case(function), args.to_vec()),
            _ => (snake_case(op), args.to_vec()),
        };
        let others: Vec<&str> = args[1..].iter().map(|arg| text_of(arg)).collect();
        Code::Postfix(format!("{}.{method}({})", self.receiver(args[0]), others.join(", ")))
    }

    /// As an expression of the language.
    fn typed(&mut self, code: &Code) -> String {
        match code {
            Code::Literal(ty, text) => format!("g.constant::<{}>({text})", self.type_name(*ty)),
            _ => text_of(code).into(),
        }
    }

    /// The same, for a method to be called on.
    fn receiver(&mut self, code: &Code) -> String {
        if let Code::Operator(text) = code { format!("({text})") } else { self.typed(code) }
    }
}

fn text_of(code: &Code) -> &str {
    let (Code::Literal(_, text) | Code::Postfix(text) | Code::Operator(text)) = code;
    text
}
