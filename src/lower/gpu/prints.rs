//! Lets a kernel print: threads record their lines in device memory, and the host prints them after the launch.
//!
//! A thread claims the next line with one atomic addition. A line is the number of its message, and then the values,
//! in a word or two each. Lines beyond the limit are only counted.
//!
//! Needs loop nests. Leaves no `Print` in a kernel.
//!
//! ```text
//! gpu_blocks x: print "%d" [x]        count[0] = 0
//!                                     gpu_blocks x: count[0] claim(n)= 1; if n < LIMIT: lines[3 n ..] = 0, x
//!                                     for n in 0..min(count[0], LIMIT): if lines[3 n] == 0: print "%d" [lines[3 n + 1 ..]]
//! ```

use super::{from_words, to_words};
use crate::ir::{Block, ExprId, Exprs, Memory, Message, Scalar, Stmt, StoreMode, VarId, replace_stmts, visit};

/// For one launch.
const MAX_LINES: i64 = 1 << 16;

/// `launch` is a kernel. Puts around it all that its prints need.
pub fn record_prints(exprs: &mut Exprs, launch: &mut Block) {
    let mut most_values = None;
    visit(launch, &mut |stmt| {
        if let Stmt::Print(message) = stmt {
            most_values = most_values.max(Some(message.values.len() as i64));
        }
    });
    let Some(width) = most_values.map(|values| 1 + 2 * values) else { return };
    let [count, lines] = ["printed", "lines"].map(|name| exprs.new_var(name, Scalar::Ptr));
    let (zero, one, mut messages) = (exprs.idx(0), exprs.int(Scalar::U32, 1), Vec::new());
    replace_stmts(launch, &mut |stmt, out| {
        let Stmt::Print(message) = stmt else { return out.push(stmt) };
        let (claimed, number) = (exprs.new_var("line", Scalar::U32), exprs.int(Scalar::U32, messages.len() as i128));
        let line = exprs.var(claimed);
        let (has_room, line) = (exprs.lt(line, MAX_LINES), exprs.cast(Scalar::Idx, line));
        let mut words = vec![number];
        message.values.iter().for_each(|&value| words.extend(to_words(exprs, value)));
        let stores = (0..).zip(words).map(|(at, word)| Stmt::store(lines, position(exprs, line, width, at), word));
        let record = Stmt::when(has_room, stores.collect());
        out.extend([Stmt::Store { buffer: count, index: zero, value: one, mode: StoreMode::Claim(claimed) }, record]);
        messages.push(message);
    });

    let allocate = |exprs: &mut Exprs, buffer, count| Stmt::Allocate {
        buffer,
        element: Scalar::U32,
        count: exprs.idx(count),
        memory: Memory::Heap,
    };
    let reset = Stmt::store(count, zero, exprs.int(Scalar::U32, 0));
    launch.splice(..0, [allocate(exprs, count, 1), allocate(exprs, lines, MAX_LINES * width), reset]);
    let printed = exprs.load(Scalar::U32, count, zero);
    let printed = exprs.cast(Scalar::Idx, printed);
    let (kept, lost) = (exprs.min(printed, MAX_LINES), exprs.sub(printed, MAX_LINES));
    launch.push(exprs.serial_loop("line", zero, kept, |exprs, line| {
        (0..).zip(messages).map(|numbered| print_if_recorded(exprs, numbered, lines, line, width)).collect()
    }));
    let mut notice =
        Message::new(format!("a GPU kernel prints at most {MAX_LINES} lines in one launch, and left out "));
    notice.format += "%d";
    notice.values.push(lost);
    launch.push(Stmt::when(exprs.gt(lost, 0), vec![Stmt::Print(notice)]));
}

fn print_if_recorded(
    exprs: &mut Exprs,
    (number, mut message): (i64, Message),
    lines: VarId,
    line: ExprId,
    width: i64,
) -> Stmt {
    let mut taken = 0..;
    let mut next = |exprs: &mut Exprs| {
        let index = position(exprs, line, width, taken.next().expect("it has no end"));
        exprs.load(Scalar::U32, lines, index)
    };
    let recorded = next(exprs);
    message.values.iter_mut().for_each(|value| *value = from_words(exprs, exprs.scalar(*value), &mut next));
    Stmt::when(exprs.eq(recorded, number), vec![Stmt::Print(message)])
}

fn position(exprs: &mut Exprs, line: ExprId, width: i64, word: i64) -> ExprId {
    let start = exprs.mul(line, width);
    exprs.add(start, word)
}
