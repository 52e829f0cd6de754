//! Makes a loop of compare-and-swap of each atomic update that the machine has no instruction for.
//!
//! The loop compares bits, and not values, so that a NaN ends it too. A GPU swaps no fewer than 32 bits. There an
//! element of device memory is swapped with the word around it, and one of shared memory gets a word to itself.
//!
//! Needs scalar atomic stores. Leaves no `Exclusive` one.
//!
//! ```text
//! f[i] atomic mul= v        seen = f[i]
//!                           for attempt: let old = seen; f[i] swap(old, found)= v * old
//!                             seen = found; if found == old: break
//! ```

use super::stored_as;
use crate::ir::{
    Block, ExprId, Exprs, Kernel, KernelCapabilities, KernelSet, Map, Memory, Module, Op, Scalar, Set, Stmt, StoreMode,
    Type, VarId, replace_stmts, visit,
};
use crate::lower::loops::Store;

/// 2^-101. Adding a subnormal `f32` to a number this large changes nothing, and no sum with it is subnormal.
const LEAST_SAFE_ADDEND: u64 = (127 - 101) << 23;
/// An attempt fails only when another update of the same word succeeds.
const MOST_ATTEMPTS: i64 = i32::MAX as i64;

pub fn expand_atomics(module: &mut Module) {
    for function in &mut module.functions {
        let exprs = &mut module.exprs;
        replace_stmts(&mut function.body, &mut |stmt, out| match as_atomic(&stmt) {
            Some(store) if !is_bitwise_or_sum(store.mode, exprs.scalar(store.value)) => on_host(exprs, store, out),
            _ => out.push(stmt),
        });
    }
    for KernelSet { capabilities, exprs, kernels } in module.kernel_sets_mut() {
        kernels.iter_mut().for_each(|kernel| in_kernel(exprs, kernel, capabilities));
    }
}

fn as_atomic(stmt: &Stmt) -> Option<Store> {
    let &Stmt::Store { buffer, index, value, mode } = stmt else { return None };
    matches!(mode, StoreMode::Atomic(_) | StoreMode::Exclusive).then_some(Store { buffer, index, value, mode })
}

/// Every CPU has these, and their low bits depend on no others.
fn is_bitwise_or_sum(mode: StoreMode, ty: Scalar) -> bool {
    matches!(mode, StoreMode::Atomic(Op::Add | Op::And | Op::Or | Op::Xor)) && !ty.is_float()
}

fn on_host(exprs: &mut Exprs, store: Store, out: &mut Block) {
    let (bits, zero) = (bits_type(exprs.scalar(store.value)), exprs.idx(0));
    let (place, operands) = (exprs.new_var("place", Scalar::Ptr), [exprs.var(store.buffer), store.index]);
    exprs.set_volatile(place);
    let address = exprs.build(Op::Address { element: bits, written: false }, Type::PTR, &operands);
    out.push(Stmt::Let { var: place, value: address });
    let now = exprs.load(bits, place, zero);
    swap_element(exprs, store, Some(now), out);
}

fn in_kernel(exprs: &mut Exprs, kernel: &mut Kernel, api: &KernelCapabilities) {
    give_words_to_shared_elements(exprs, &mut kernel.body);
    replace_stmts(&mut kernel.body, &mut |stmt, out| {
        let Some(store) = as_atomic(&stmt) else { return out.push(stmt) };
        let ty = exprs.scalar(store.value);
        if ty.bytes() < 4 {
            return swap_word_around(exprs, store, out);
        }
        let is_native = matches!(store.mode, StoreMode::Atomic(op) if (api.has_atomic)(op, ty));
        if is_native && (ty != Scalar::F32 || kernel.may_flush) {
            return out.push(stmt);
        }
        let (loaded, mut swaps) = (exprs.load(ty, store.buffer, store.index), Block::new());
        let now = api.loads_may_race.then(|| to_bits(exprs, loaded));
        swap_element(exprs, store, now, &mut swaps);
        if !is_native {
            return out.extend(swaps);
        }
        // The machine's sum may flush subnormal numbers, so it serves only where they cannot matter.
        let (magnitude, least) = (exprs.unary(Op::Abs, store.value), exprs.constant(ty, LEAST_SAFE_ADDEND));
        out.push(Stmt::If { condition: exprs.le(least, magnitude), then: vec![stmt], otherwise: swaps });
    });
}

/// `now` is the element's bits, if they can be loaded.
fn swap_element(exprs: &mut Exprs, store: Store, now: Option<ExprId>, out: &mut Block) {
    let ty = exprs.scalar(store.value);
    swap_until_alone(exprs, (store.buffer, store.index), bits_type(ty), now, out, |exprs, bits| {
        let old = from_bits(exprs, ty, bits);
        let new = updated(exprs, store, old);
        to_bits(exprs, new)
    });
}

fn swap_word_around(exprs: &mut Exprs, store: Store, out: &mut Block) {
    let (ty, buffer) = (exprs.scalar(store.value), exprs.var(store.buffer));
    let (index, misalignment) =
        (exprs.cast(Scalar::I32, store.index), exprs.intern(Op::Misalignment, Scalar::I32.into(), &[buffer]));
    let position = exprs.add(index, misalignment);
    let within = exprs.and(position, i64::from(4 / ty.bytes() - 1));
    let (before, shift) = (exprs.cast(exprs.scalar(store.index), within), exprs.cast(Scalar::U32, within));
    let first = exprs.sub(store.index, before);
    let shift = exprs.mul(shift, i64::from(8 * ty.bytes()));
    swap_until_alone(exprs, (store.buffer, first), Scalar::U32, None, out, |exprs, word| {
        let field = exprs.shr(word, shift);
        let (bits, old) = (exprs.cast(bits_type(ty), field), from_word(exprs, ty, field));
        let new = updated(exprs, store, old);
        let new = to_bits(exprs, new);
        let change = exprs.xor(bits, new);
        let change = exprs.cast(Scalar::U32, change);
        let change = exprs.binary(Op::Shl, change, shift);
        exprs.xor(word, change)
    });
}

/// Swaps `bits` at an index of a buffer for what `new` makes of them. Without `now`, the first attempt is a guess.
fn swap_until_alone(
    exprs: &mut Exprs,
    (buffer, index): (VarId, ExprId),
    bits: Scalar,
    now: Option<ExprId>,
    out: &mut Block,
    new: impl FnOnce(&mut Exprs, ExprId) -> ExprId,
) {
    let (seen, zero, end) = (exprs.new_var("seen", Scalar::Ptr), exprs.idx(0), exprs.idx(MOST_ATTEMPTS));
    out.push(Stmt::Allocate { buffer: seen, element: bits, count: exprs.idx(1), memory: Memory::Variable });
    out.push(Stmt::store(seen, zero, now.unwrap_or(exprs.int(bits, 0))));
    out.push(exprs.serial_loop("attempt", zero, end, |exprs, _| {
        let (old, found) = (exprs.new_var("old", bits), exprs.new_var("found", bits));
        let (expected, result) = (exprs.var(old), exprs.var(found));
        let (value, mut body) =
            (new(exprs, expected), vec![Stmt::Let { var: old, value: exprs.load(bits, seen, zero) }]);
        // Most updates of a minimum or maximum change nothing, and need not contend.
        body.extend(now.map(|_| Stmt::when(exprs.eq(value, expected), vec![Stmt::Break])));
        body.push(Stmt::Store { buffer, index, value, mode: StoreMode::Swap { expected, found } });
        body.push(Stmt::when(exprs.eq(result, expected), vec![Stmt::Break]));
        body.push(Stmt::store(seen, zero, result));
        body
    }));
}

/// What an atomic store makes of an element that holds `old`.
fn updated(exprs: &mut Exprs, store: Store, old: ExprId) -> ExprId {
    if let StoreMode::Atomic(op) = store.mode {
        return exprs.binary(op, store.value, old);
    }
    let mut replaced = Map::from_iter([(exprs.load(exprs.ty(old), store.buffer, store.index), old)]);
    exprs.transform(store.value, &mut replaced, Exprs::reads_memory, Exprs::rebuild)
}

/// Widens the narrow elements of shared memory that is updated atomically. The upper bits of a word hold anything.
fn give_words_to_shared_elements(exprs: &mut Exprs, body: &mut Block) {
    let (mut narrow, mut widened) = (Set::default(), Set::default());
    visit(body, &mut |stmt| match *stmt {
        Stmt::Allocate { buffer, element, .. } if element.bytes() < 4 => _ = narrow.insert(buffer),
        _ => widened.extend(as_atomic(stmt).map(|store| store.buffer).filter(|buffer| narrow.contains(buffer))),
    });
    if widened.is_empty() {
        return;
    }
    let step = |exprs: &mut Exprs, id: ExprId, args: &[ExprId]| {
        let buffer = exprs.as_var(args[0]).filter(|buffer| exprs.op(id) == Op::Load && widened.contains(buffer));
        let (Some(buffer), ty) = (buffer, exprs.ty(id)) else { return exprs.rebuild(id, args) };
        let load = |lane: u16| {
            let index = exprs.add(args[1], i64::from(lane));
            let word = exprs.load(Scalar::U32, buffer, index);
            from_word(exprs, ty.scalar, word)
        };
        let lanes: Vec<ExprId> = (0..ty.lanes).map(load).collect();
        exprs.build(Op::Build, ty, &lanes)
    };
    let mut done = Map::default();
    replace_stmts(body, &mut |mut stmt, out| {
        if let Stmt::Store { buffer, index, ref mut value, ref mut mode } = stmt
            && let (StoreMode::Atomic(op), ty) = (*mode, exprs.scalar(*value))
            && widened.contains(&buffer)
            && !is_bitwise_or_sum(*mode, ty)
        {
            let old = exprs.load(ty, buffer, index);
            (*value, *mode) = (exprs.binary(op, *value, old), StoreMode::Exclusive);
        }
        stmt.exprs_mut().into_iter().for_each(|id| *id = exprs.transform(*id, &mut done, Exprs::reads_memory, step));
        match stmt {
            Stmt::Allocate { buffer, count, memory, .. } if widened.contains(&buffer) => {
                out.push(Stmt::Allocate { buffer, element: Scalar::U32, count, memory });
            }
            Stmt::Store { buffer, index, value, mode } if widened.contains(&buffer) => {
                for lane in 0..exprs.ty(value).lanes {
                    let (index, value) = (exprs.add(index, i64::from(lane)), exprs.extract(value, lane));
                    let bits = to_bits(exprs, value);
                    out.push(Stmt::Store { buffer, index, value: exprs.cast(Scalar::U32, bits), mode });
                }
            }
            _ => out.push(stmt),
        }
    });
}

fn bits_type(element: Scalar) -> Scalar {
    stored_as(element).unsigned()
}

fn to_bits(exprs: &mut Exprs, value: ExprId) -> ExprId {
    let ty = exprs.scalar(value);
    if ty.is_float() { exprs.bitcast(bits_type(ty), value) } else { exprs.cast(bits_type(ty), value) }
}

fn from_bits(exprs: &mut Exprs, element: Scalar, bits: ExprId) -> ExprId {
    if element.is_float() { exprs.bitcast(element, bits) } else { exprs.cast(element, bits) }
}

/// The element in the low bits of `word`.
fn from_word(exprs: &mut Exprs, element: Scalar, word: ExprId) -> ExprId {
    let bits = exprs.cast(bits_type(element), word);
    from_bits(exprs, element, bits)
}
