//! The loops of one call, with what is stored and computed in them, and their printed form.
//!
//! ```text
//! compute out, once
//! for out.y.outer in 0..32, parallel
//!   store p: u16[1024, 3], 6.0 KiB, y folded
//!   for out.y.inner in 0..32
//!     compute p, 1.06 times over
//!     for p.y in 0..3
//! ```

use std::fmt;

use crate::ir::{Fact, LoopKind, Note, StageId, shown_extent};

pub struct Summary {
    /// The name and extents of each buffer whose size the query did not give.
    pub assumed: Vec<(String, Vec<i64>)>,
    /// For each specialization in order, and last for the schedule itself.
    pub variants: Vec<Vec<Entry>>,
}

pub enum Entry {
    Note(Note),
    Loop {
        name: String,
        /// The greatest, if it is known.
        extent: Option<i128>,
        kind: LoopKind,
        body: Vec<Entry>,
    },
}

impl Entry {
    /// A loop computes its own stage last, after those that are placed in it.
    fn stage(&self) -> Option<StageId> {
        match self {
            Entry::Note(note) => note.stage,
            Entry::Loop { body, .. } => body.last()?.stage(),
        }
    }
}

pub struct Line {
    pub depth: usize,
    /// It has no control characters.
    pub text: String,
    pub stage: Option<StageId>,
    pub starts_stage: bool,
}

impl Line {
    fn heading(text: String) -> Line {
        Line { depth: 0, text, stage: None, starts_stage: false }
    }
}

impl Summary {
    pub fn lines(&self) -> Vec<Line> {
        let shape = |(name, extents): &(String, Vec<i64>)| format!("{}{extents:?}", name.escape_debug());
        let assumed: Vec<String> = self.assumed.iter().map(shape).collect();
        let mut lines =
            Vec::from_iter((!assumed.is_empty()).then(|| Line::heading(format!("assuming {}", assumed.join(", ")))));
        for (index, entries) in self.variants.iter().enumerate() {
            match self.variants.len() - 1 {
                0 => {}
                last if index == last => lines.push(Line::heading("otherwise".into())),
                _ => lines.push(Line::heading(format!("specialization {}", index + 1))),
            }
            list(entries, usize::from(self.variants.len() > 1), &mut lines);
        }
        lines
    }
}

fn list(entries: &[Entry], depth: usize, lines: &mut Vec<Line>) {
    for entry in entries {
        let (text, body) = match entry {
            Entry::Note(note) => (note.to_string(), &[][..]),
            Entry::Loop { name, extent, kind, body } => {
                (format!("for {name} in 0..{}{}", shown_extent(*extent), role(*kind)), &body[..])
            }
        };
        let starts_stage = matches!(entry, Entry::Note(Note { fact: Fact::Compute(_), .. }));
        lines.push(Line { depth, text: text.replace(char::is_control, "?"), stage: entry.stage(), starts_stage });
        list(body, depth + 1, lines);
    }
}

fn role(kind: LoopKind) -> &'static str {
    match kind {
        LoopKind::Serial => "",
        LoopKind::Parallel => ", parallel",
        LoopKind::Unrolled => ", unrolled",
        LoopKind::Vector => ", vectorized",
        LoopKind::GpuBlocks(_) => ", GPU blocks",
        LoopKind::GpuThreads(_) => ", GPU threads",
        LoopKind::GpuLanes => ", GPU lanes",
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|line| writeln!(f, "{}{}", "  ".repeat(line.depth), line.text))
    }
}
