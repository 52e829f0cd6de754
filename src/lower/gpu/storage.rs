//! Finds room for the stages inside a kernel that have no constant size, or that are to be in device memory.
//!
//! A kernel cannot allocate. So the host works out the most that any block or thread needs, and allocates that much for
//! each before the launch. Shared memory is faster, so a block's stage of unknown size also gets a second kernel with
//! a fixed amount of that, for the launches in which it fits.
//!
//! Needs loop nests, whose blocks `fit` has shaped. Leaves only constant allocations in kernels.
//!
//! ```text
//! gpu_blocks b in 0..n                 for b in 0..n: most = max(most, size(b))
//!   allocate p[size(b)]; p[i] = ..     if most <= 4096: gpu_blocks b: shared p[4096]; p[i] = ..
//!                                      else: allocate p[most * n]; gpu_blocks b: p[b * most + i] = ..
//! ```

use std::slice;

use tintype_runtime::abi::TIN_ERROR_MEMORY;

use super::fit::fit_threads;
use super::{for_each_block_body, move_accesses, replace_kernels, thread_count};
use crate::ir::{
    Block, ExprId, Exprs, Interval, Intervals, Loop, LoopKind, MAX_ACCESS_BYTES, Map, Memory, Message, Module, Op,
    Rewriter, Scalar, Stmt, VarId, replace_stmts, visit, visit_mut,
};

/// Every device has this much shared memory for a block.
const SURE_SHARED_BYTES: i64 = 16 << 10;
/// A kernel's indices have 32 bits.
const MAX_ELEMENTS: f64 = i32::MAX as f64;

pub fn fit_kernels(module: &mut Module) {
    let exprs = &mut module.exprs;
    replace_kernels(&mut module.functions[0].body, &mut |stmt, block| {
        let mut kernel = vec![stmt];
        for_each_block_body(exprs, &mut kernel, |exprs, body| {
            if fit_threads(exprs, body) {
                evict_largest(exprs, body);
            }
        });
        place(exprs, kernel, block);
    });
}

/// The allocations of a constant size in shared memory, with their bytes.
fn fixed_shared(exprs: &Exprs, body: &[Stmt]) -> Vec<(i64, VarId)> {
    let mut arrays = Vec::new();
    visit(body, &mut |stmt| {
        if let Stmt::Allocate { buffer, element, count, memory: Memory::Shared } = *stmt {
            arrays.extend(exprs.as_idx(count).map(|count| (count.saturating_mul(element.bytes().into()), buffer)));
        }
    });
    arrays
}

/// A stage with more points than a block has threads has a loose bound, and often more bytes than a device would share.
fn evict_largest(exprs: &Exprs, body: &mut Block) {
    let (mut arrays, mut total) = (fixed_shared(exprs, body), 0i64);
    arrays.sort();
    arrays.retain(|&(bytes, _)| {
        total = total.saturating_add(bytes);
        total > SURE_SHARED_BYTES
    });
    visit_mut(body, &mut |stmt| match stmt {
        Stmt::Allocate { buffer, memory, .. } if arrays.iter().any(|array| array.1 == *buffer) => {
            *memory = Memory::Heap
        }
        _ => {}
    });
}

/// An allocation that the host must size.
struct Array {
    buffer: VarId,
    element: Scalar,
    /// In terms of the counters of `around`, and of what the host knows.
    count: ExprId,
    memory: Memory,
    /// Without their bodies, the outermost first.
    around: Vec<Loop>,
}

/// Appends `kernel`, with what the host must do before it.
fn place(exprs: &mut Exprs, mut kernel: Block, out: &mut Block) {
    let mut arrays = Vec::new();
    survey(exprs, &kernel, &mut Vec::new(), &mut Vec::new(), &mut arrays);
    if arrays.is_empty() {
        return out.extend(kernel);
    }
    // The host now checks the sizes, which spares it a wait for the kernel's verdict.
    replace_stmts(&mut kernel, &mut |stmt, out| {
        out.extend((!matches!(stmt, Stmt::Assert { code: TIN_ERROR_MEMORY, .. })).then_some(stmt))
    });
    let sized: Vec<(Array, ExprId)> = arrays.into_iter().map(|array| array.sized(exprs, out)).collect();

    let may_be_shared = || sized.iter().filter(|each| each.0.memory == Memory::Shared);
    let taken = fixed_shared(exprs, &kernel).iter().fold(0i64, |sum, each| sum.saturating_add(each.0));
    let room = (SURE_SHARED_BYTES - taken) / may_be_shared().count().max(1) as i64 / 256 * 256;
    let mut general = kernel.clone();
    sized.iter().for_each(|(array, most)| array.move_to_device(exprs, *most, &mut general));
    if room <= 0 || may_be_shared().next().is_none() {
        return out.extend(general);
    }

    let mut fits = Vec::new();
    for (array, most) in &sized {
        if array.memory != Memory::Shared {
            array.move_to_device(exprs, *most, &mut kernel);
            continue;
        }
        // An atomic update, or a shader, may give each element a word.
        let capacity = exprs.idx(room / i64::from(array.element.bytes().max(4)));
        fits.push(exprs.le(*most, capacity));
        visit_mut(&mut kernel, &mut |stmt| match stmt {
            Stmt::Allocate { buffer, count, .. } if *buffer == array.buffer => *count = capacity,
            _ => {}
        });
    }
    let mut otherwise = Block::new();
    Rewriter::new(exprs, VarId::new(0), Map::default()).copy(&general, &mut otherwise);
    out.push(Stmt::If { condition: exprs.all(fits), then: kernel, otherwise });
}

/// `values` are those of the bindings in scope.
fn survey(
    exprs: &mut Exprs,
    block: &[Stmt],
    around: &mut Vec<Loop>,
    values: &mut Vec<(VarId, ExprId)>,
    found: &mut Vec<Array>,
) {
    for stmt in block {
        let depth = around.len();
        match *stmt {
            Stmt::Let { var, value } => values.push((var, exprs.substitute(value, values))),
            Stmt::Allocate { buffer, element, count, memory }
                if memory == Memory::Heap || exprs.as_idx(count).is_none() =>
            {
                let count = exprs.substitute(count, values);
                found.push(Array { buffer, element, count, memory, around: around.clone() });
            }
            Stmt::For(ref each) => {
                let [begin, end] = [each.begin, each.end].map(|bound| exprs.substitute(bound, values));
                around.push(Loop { begin, end, body: Block::new(), ..*each });
            }
            _ => {}
        }
        stmt.blocks().into_iter().for_each(|inner| survey(exprs, inner, around, values, found));
        around.truncate(depth);
    }
}

fn is_over_blocks(each: &Loop) -> bool {
    matches!(each.kind, LoopKind::GpuBlocks(_))
}

impl Array {
    /// Appends the host's code for the most elements that one block or thread needs, and gives that number.
    fn sized(self, exprs: &mut Exprs, out: &mut Block) -> (Array, ExprId) {
        let (mut conditions, mut factors, mut pending) = (Vec::new(), Vec::new(), vec![self.count]);
        while let Some(id) = pending.pop() {
            match (exprs.op(id), &exprs[id].args[..]) {
                (Op::Mul, &[a, b]) => pending.extend([a, b]),
                (Op::Select, &[condition, then, otherwise])
                    if exprs.as_idx(otherwise) == Some(0) && factors.is_empty() && pending.is_empty() =>
                {
                    conditions.extend(exprs.conjuncts(condition));
                    pending.push(then);
                }
                _ => factors.push(id),
            }
        }
        // An extent seldom depends on more than one axis of the grid, so each is searched by itself.
        let mut most = exprs.idx(1);
        let mut estimate = exprs.float(Scalar::F64, self.threads().1 as f64);
        let greatest: Vec<ExprId> = factors.into_iter().map(|it| self.greatest(exprs, it, &conditions, out)).collect();
        for &factor in greatest.iter().chain(self.blocks().map(|each| &each.end)) {
            let factor = exprs.cast(Scalar::F64, factor);
            estimate = exprs.mul(estimate, factor);
        }
        let message = Message::new(format!(
            "`{}` would need 2^31 elements or more, for all the blocks of its kernel; compute it within smaller tiles, \
             or use `compute_root`",
            exprs[self.buffer].name
        ));
        let condition = exprs.le(estimate, MAX_ELEMENTS);
        if exprs.as_bool(condition) != Some(true) {
            out.push(Stmt::Assert { condition, code: TIN_ERROR_MEMORY, message });
        }
        greatest.into_iter().for_each(|factor| most = exprs.mul(most, factor));
        // Each block's part is then aligned for vectors.
        let lanes = i64::from(MAX_ACCESS_BYTES / self.element.bytes());
        let vectors = exprs.div_ceil(most, lanes);
        let most = exprs.mul(vectors, lanes);
        (self, bound(exprs, "most", most, out))
    }

    /// The greatest magnitude of `factor` anywhere in the kernel where `conditions` hold.
    fn greatest(&self, exprs: &mut Exprs, factor: ExprId, conditions: &[ExprId], out: &mut Block) -> ExprId {
        let (zero, negated) = (exprs.idx(0), exprs.mul(factor, -1));
        let mut value = exprs.max(factor, negated);
        value = Intervals::new(exprs, []).of(exprs, value).hi;
        for each in self.around.iter().rev().filter(|each| !is_over_blocks(each)) {
            let counts = Interval { lo: each.begin, hi: exprs.sub(each.end, 1) };
            value = Intervals::new(exprs, [(each.var, counts)]).of(exprs, value).hi;
        }
        let (searched, others): (Vec<&Loop>, Vec<&Loop>) =
            self.around.iter().partition(|each| is_over_blocks(each) && exprs.uses(value, each.var));
        let is_known = |&it: &ExprId| !exprs.reads_memory(it) && others.iter().all(|each| !exprs.uses(it, each.var));
        let is_used = Vec::from_iter(conditions.iter().copied().filter(is_known));
        let is_used = exprs.all(is_used);
        value = exprs.clamp(value, 0, i64::from(i32::MAX));
        value = exprs.select(is_used, value, 0);
        if searched.is_empty() {
            return value;
        }
        let greatest = exprs.new_var("greatest", Scalar::Ptr);
        let so_far = exprs.load(Scalar::Idx, greatest, zero);
        let step = Stmt::store(greatest, zero, exprs.max(value, so_far));
        let search = searched.into_iter().rev().fold(step, |inner, each| {
            Stmt::For(Loop::new(each.var, each.begin, each.end, LoopKind::Serial, vec![inner]))
        });
        out.push(Stmt::Allocate {
            buffer: greatest,
            element: Scalar::Idx,
            count: exprs.idx(1),
            memory: Memory::Register,
        });
        out.push(Stmt::store(greatest, zero, zero));
        Rewriter::new(exprs, VarId::new(0), Map::default()).copy(slice::from_ref(&search), out);
        let so_far = exprs.clamp(so_far, 0, i64::from(i32::MAX));
        bound(exprs, "extent", so_far, out)
    }

    fn blocks(&self) -> impl Iterator<Item = &Loop> {
        self.around.iter().filter(|each| is_over_blocks(each))
    }

    /// The loops over threads around it, and how many threads they have.
    fn threads(&self) -> (Vec<&Loop>, i64) {
        let loops: Vec<&Loop> = self.around.iter().filter(|each| each.threads.is_some()).collect();
        let count = loops.iter().map(|each| i64::from(thread_count(each))).product();
        (loops, count)
    }

    /// Allocates `most` elements for each block or thread, in front of the kernel. The threads of a block take turns
    /// element by element, so that their accesses coalesce.
    fn move_to_device(&self, exprs: &mut Exprs, most: ExprId, kernel: &mut Block) {
        let (mut block, mut blocks, mut thread) = (exprs.idx(0), exprs.idx(1), exprs.idx(0));
        for each in self.blocks() {
            let (counter, extent) = (exprs.var(each.var), exprs.max(each.end, 0));
            let before = exprs.mul(block, each.end);
            (block, blocks) = (exprs.add(before, counter), exprs.mul(blocks, extent));
        }
        let (loops, threads) = self.threads();
        for each in &loops {
            let (before, counter) = (exprs.mul(thread, i64::from(thread_count(each))), exprs.var(each.var));
            thread = exprs.add(before, counter);
        }
        let buffer = exprs.new_var_like(self.buffer);
        if loops.is_empty() {
            exprs.set_common(buffer);
        }
        let (first, each_block) = (exprs.mul(block, most), exprs.mul(most, threads));
        replace_stmts(kernel, &mut |stmt, out| {
            out.extend((stmt.bound_var() != Some(self.buffer)).then_some(stmt));
        });
        move_accesses(exprs, kernel, |exprs, accessed, index| {
            (accessed == self.buffer).then(|| {
                let position = exprs.add(first, index);
                let position = exprs.mul(position, threads);
                (buffer, exprs.add(position, thread))
            })
        });
        let count = exprs.mul(each_block, blocks);
        kernel.insert(0, Stmt::Allocate { buffer, element: self.element, count, memory: Memory::Heap });
    }
}

fn bound(exprs: &mut Exprs, name: &str, value: ExprId, out: &mut Block) -> ExprId {
    if exprs.as_idx(value).is_some() {
        return value;
    }
    let var = exprs.new_var_in(name, exprs.ty(value), exprs.range(value));
    out.push(Stmt::Let { var, value });
    exprs.var(var)
}
