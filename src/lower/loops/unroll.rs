//! Writes out unrolled loops. A GPU thread has no vector arithmetic, so there it also writes out vectorized ones.
//!
//! ```text
//! unrolled c in 0..2: out[c] = in[c]        out[0] = in[0]; out[1] = in[1]
//! ```

use crate::ir::{Block, Exprs, Loop, LoopKind, Module, Rewriter, Stmt};

pub fn unroll(module: &mut Module) {
    unroll_block(&mut module.exprs, &mut module.functions[0].body, false);
}

pub fn unroll_block(exprs: &mut Exprs, block: &mut Block, in_kernel: bool) {
    for mut stmt in std::mem::take(block) {
        let starts_kernel = matches!(&stmt, Stmt::For(each) if each.kind.is_gpu());
        stmt.blocks_mut().into_iter().for_each(|inner| unroll_block(exprs, inner, in_kernel || starts_kernel));
        match stmt {
            Stmt::For(Loop { var, begin, end, kind, body, .. })
                if kind == LoopKind::Unrolled || (in_kernel && kind == LoopKind::Vector) =>
            {
                let [begin, end] =
                    [begin, end].map(|bound| exprs.as_idx(bound).expect("its extent is the factor of a split"));
                for value in begin..end {
                    let value = exprs.idx(value);
                    Rewriter::substituting(exprs, var, value).copy(&body, block);
                }
            }
            _ => block.push(stmt),
        }
    }
}
