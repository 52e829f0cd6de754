//! Lets the copies of an unrolled loop share the loops of their inline reductions.
//!
//! Unrolled channels or rows would each run a reduction to its end, and wait at every step for the one before. In one
//! loop their sums advance side by side, and what they have in common, such as a weight or the address of a pixel, is
//! computed once. This is unroll-and-jam. Each copy gets accumulators of its own, so no sum changes its order.
//!
//! ```text
//! unrolled c in 0..3                         allocate sum[3]; unrolled c: sum[c] = 0
//!   allocate sum[1]; sum[0] = 0              for r: unrolled c: sum[c] += w[r] * in[3 r + c]
//!   for r: sum[0] += w[r] * in[3 r + c]      unrolled c: out[c] = sum[c]
//!   out[c] = sum[0]
//! ```

use std::slice;

use super::private::Private;
use crate::ir::{
    Block, Capabilities, Exprs, Loop, LoopKind, Map, Memory, Module, Rewriter, Set, Stmt, contains, free_vars, visit,
};

pub fn jam(module: &mut Module, capabilities: &Capabilities) {
    let registers = capabilities.vector_registers() as i64 * i64::from(capabilities.vector_bytes.max(8));
    jam_in(&mut module.exprs, &mut module.functions[0].body, registers);
}

/// `room` is how many bytes of accumulators one lane can keep in registers.
fn jam_in(exprs: &mut Exprs, block: &mut Block, room: i64) {
    for mut stmt in std::mem::take(block) {
        match &mut stmt {
            Stmt::For(each) if each.kind.is_gpu() => {}
            Stmt::For(Loop { kind: LoopKind::Vector, end, body, .. }) => {
                jam_in(exprs, body, room / exprs.as_idx(*end).map_or(1, |lanes| lanes.max(1)))
            }
            other => other.blocks_mut().into_iter().for_each(|inner| jam_in(exprs, inner, room)),
        }
        match stmt {
            Stmt::For(mut each) if let Some(copies) = copies_to_jam(exprs, &each, room) => {
                let (body, counter) = (std::mem::take(&mut each.body), exprs.var(each.var));
                let private = Private::new(exprs.sub(counter, each.begin), copies);
                block.extend(Jammer { unrolled: each, private }.block(exprs, body));
            }
            _ => block.push(stmt),
        }
    }
}

pub fn has_serial_loop(stmt: &Stmt) -> bool {
    contains(slice::from_ref(stmt), &|stmt| matches!(stmt, Stmt::For(Loop { kind: LoopKind::Serial, .. })))
}

/// A loop's body in two parts, of which the first can run for all iterations before the second runs for any.
pub struct PrivateSums<'a> {
    /// Up to the end of the last loop. It changes only its own accumulators, and reads nothing that the rest writes.
    pub sums: &'a [Stmt],
    pub rest: &'a [Stmt],
    /// Of the accumulators.
    pub bytes: i64,
}

impl<'a> PrivateSums<'a> {
    pub fn of(exprs: &Exprs, body: &'a [Stmt]) -> Option<Self> {
        let (sums, rest) = body.split_at(body.iter().rposition(has_serial_loop)? + 1);
        let (mut own, mut bytes, mut is_private) = (Set::default(), 0, true);
        visit(sums, &mut |stmt| match *stmt {
            Stmt::Allocate { buffer, element, count, memory: Memory::Register }
                if let Some(count) = exprs.as_idx(count) =>
            {
                own.insert(buffer);
                bytes += count * i64::from(element.bytes());
            }
            Stmt::Store { buffer, .. } => is_private &= own.contains(&buffer),
            Stmt::For(Loop { kind: LoopKind::Serial | LoopKind::Unrolled, .. }) | Stmt::If { .. } | Stmt::Note(_) => {}
            _ => is_private = false,
        });
        let read = free_vars(exprs, sums);
        let interferes = |stmt: &Stmt| match stmt {
            Stmt::Store { buffer, .. } => read.contains(buffer),
            _ => !matches!(stmt, Stmt::For(_) | Stmt::If { .. } | Stmt::Note(_) | Stmt::Probe { .. }),
        };
        (is_private && !contains(rest, &interferes)).then_some(PrivateSums { sums, rest, bytes })
    }
}

fn copies_to_jam(exprs: &Exprs, each: &Loop, room: i64) -> Option<i64> {
    (each.kind == LoopKind::Unrolled).then_some(())?;
    let copies = exprs.as_idx(each.end)? - exprs.as_idx(each.begin)?;
    (PrivateSums::of(exprs, &each.body)?.bytes * copies <= room).then_some(copies)
}

struct Jammer {
    /// Without its body.
    unrolled: Loop,
    private: Private,
}

impl Jammer {
    fn block(&mut self, exprs: &mut Exprs, block: Block) -> Block {
        let (mut out, mut run) = (Block::new(), Block::new());
        for mut stmt in block {
            self.private.rewrite(exprs, &mut stmt);
            let is_common = !stmt.exprs().into_iter().any(|&id| exprs.uses(id, self.unrolled.var));
            match stmt {
                Stmt::Allocate { buffer, element, count, memory } => {
                    let count = self.private.add_buffer(exprs, buffer, count);
                    out.push(Stmt::Allocate { buffer, element, count, memory });
                }
                _ if is_common && has_serial_loop(&stmt) => {
                    self.write_out(exprs, &mut run, &mut out);
                    stmt.blocks_mut().into_iter().for_each(|inner| *inner = self.block(exprs, std::mem::take(inner)));
                    out.push(stmt);
                }
                _ => {
                    stmt.blocks_mut().into_iter().for_each(|inner| self.private.rewrite_all(exprs, inner));
                    run.push(stmt);
                }
            }
        }
        self.write_out(exprs, &mut run, &mut out);
        out
    }

    fn write_out(&self, exprs: &mut Exprs, run: &mut Block, out: &mut Block) {
        if !run.is_empty() {
            let copies = Stmt::For(Loop { body: std::mem::take(run), ..self.unrolled.clone() });
            Rewriter::new(exprs, self.unrolled.var, Map::default()).copy(&[copies], out);
        }
    }
}
