//! Text with values that are known only at run time.

use super::{ExprId, Interval, Remark, Scalar, brief};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    /// In the format of `tin_error`, with a placeholder for each of `values`.
    pub format: String,
    pub values: Vec<ExprId>,
}

impl Message {
    pub fn new(text: impl AsRef<str>) -> Message {
        Message::default().text(text)
    }

    pub fn text(mut self, text: impl AsRef<str>) -> Message {
        self.format += &text.as_ref().replace('%', "%%");
        self
    }

    /// Appends the message of the error before this one.
    pub fn last_error(mut self) -> Message {
        self.format += "%m";
        self
    }

    pub fn interval(mut self, interval: Interval) -> Message {
        self.format += "%d to %d";
        self.values.extend([interval.lo, interval.hi]);
        self
    }
}

/// The type in which a message carries a value of type `ty`, and the placeholder for that.
pub fn shown_as(ty: Scalar) -> (Scalar, &'static str) {
    match ty {
        Scalar::F16 | Scalar::F32 => (Scalar::F32, "%f"),
        Scalar::F64 => (Scalar::F64, "%g"),
        Scalar::U64 => (Scalar::U64, "%u"),
        _ => (Scalar::I64, "%d"),
    }
}

impl Remark {
    /// The format of the message, which lists values of these types after the text.
    pub fn format(&self, is_failure: bool, types: impl Iterator<Item = Scalar>) -> String {
        let text = match is_failure {
            true => format!("the requirement at {} does not hold: {}", brief(self.location), self.text),
            false => self.text.clone(),
        };
        types.fold(Message::new(text.replace('\0', "\\0")).format, |format, ty| format + " " + shown_as(ty).1)
    }
}
