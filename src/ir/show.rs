//! An access to a stage, roughly as its user wrote it, for messages.

use super::{ExprId, Op, Program, StageId};

/// Deeper operands are left out.
const MAX_DEPTH: usize = 6;

impl Program {
    pub fn show_access(&self, stage: StageId, point: &[ExprId]) -> String {
        format!("{}({})", self.stage(stage).name, self.show_list(point, 0))
    }

    fn show_list(&self, ids: &[ExprId], depth: usize) -> String {
        Vec::from_iter(ids.iter().map(|&id| self.show(id, depth, 0))).join(", ")
    }

    /// An operator that binds less tightly than `binding` gets parentheses.
    fn show(&self, id: ExprId, depth: usize, binding: u8) -> String {
        let (exprs, op) = (&self.exprs, self.exprs.op(id));
        match (op, &exprs[id].args[..]) {
            (Op::Var(var), _) => exprs[var].name.clone(),
            (Op::Const(_), _) if let Some(value) = exprs.as_int(id) => value.to_string(),
            (Op::Const(_), _) if let Some(value) = exprs.as_float(id) => format!("{value:?}"),
            _ if depth == MAX_DEPTH => "..".into(),
            (Op::Cast | Op::Likely, &[value]) => self.show(value, depth + 1, binding),
            (Op::Call(source), point) => format!("{}({})", self.name_of(source), self.show_list(point, depth + 1)),
            (_, &[a, b]) if let Some(sign) = op.infix() => {
                let own = match op {
                    Op::Mul | Op::Div | Op::Mod => 3,
                    Op::Add | Op::Sub => 2,
                    _ => 1,
                };
                let text = format!("{} {sign} {}", self.show(a, depth + 1, own), self.show(b, depth + 1, own + 1));
                if own < binding { format!("({text})") } else { text }
            }
            (Op::Math(function), args) => {
                format!("{function:?}").to_lowercase() + &format!("({})", self.show_list(args, depth + 1))
            }
            (_, args) => format!("{op:?}").to_lowercase() + &format!("({})", self.show_list(args, depth + 1)),
        }
    }
}
