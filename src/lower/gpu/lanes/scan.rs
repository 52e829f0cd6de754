//! Works out a running total along the lanes.
//!
//! Each lane keeps the total of its group of lanes, and the total up to itself. A butterfly doubles the groups: a lane
//! takes its partner's group total, and if that group comes first, adds it to both. So every lane ends up with the
//! whole, and can carry that to the next step. Partners in other subgroups are reached through shared memory. Unrolled
//! steps go through all this side by side, so their loads start together and they share the barriers.
//!
//! Needs unrolled kernels, in which a `Scan` goes on from a variable, and lies in no loop inside the threads'.
//!
//! ```text
//! gpu_lanes l                             upto = all = in[x + l]
//!   s[x + l] scan(add, carry)= in[x + l]  for each bit: other = exchange(all, bit); all += other; if l & bit: upto += other
//!                                         s[x + l] = upto + carry; carry += all
//! ```

use std::slice;

use indexmap::IndexMap;

use super::{Lanes, Register, exchanged};
use crate::ir::{
    Block, ExprId, Exprs, Loop, Map, Memory, Op, Rewriter, Scalar, Stmt, StoreMode, VarId, contains, push_guarded,
    visit,
};
use crate::lower::gpu::threads::on_threads;
use crate::lower::gpu::{block_size, counters_of_lanes, is_scan, thread_axis};

/// The steps that go side by side take no more shared memory than this, unless one alone does.
const MAX_SHARED_BYTES: u32 = 16 << 10;
const MAX_STEPS: u32 = 16;

/// The shared memory for each type, and how many values it holds of each thread.
type Scratch = IndexMap<Scalar, (VarId, i64)>;

/// One step of a running total.
struct Step {
    op: Op,
    carry: VarId,
    upto: Register,
    all: Register,
}

impl Lanes<'_> {
    pub(super) fn expand_scans(&mut self, body: &mut Block) {
        let mut scratch = Scratch::new();
        self.scans_in(body, &mut scratch);
        let threads = i64::from(self.sizes.iter().product::<u32>());
        for (element, (buffer, values)) in scratch {
            body.insert(
                0,
                Stmt::Allocate { buffer, element, count: self.exprs.idx(values * threads), memory: Memory::Shared },
            );
        }
    }

    fn scans_in(&mut self, block: &mut Block, scratch: &mut Scratch) {
        let mut rest = std::mem::take(block).into_iter().peekable();
        while let Some(mut stmt) = rest.next() {
            let Some(carries) = carries_of(&stmt) else {
                stmt.blocks_mut().into_iter().for_each(|inner| self.scans_in(inner, scratch));
                block.push(stmt);
                continue;
            };
            let bytes: u32 = carries.iter().map(|&carry| self.exprs.scalar(carry).bytes()).sum();
            let most = (MAX_SHARED_BYTES / bytes / self.sizes.iter().product::<u32>()).clamp(1, MAX_STEPS);
            let goes_on = |next: &Stmt| {
                let is_carry = |buffer: VarId| carries.iter().any(|&carry| self.exprs.uses(carry, buffer));
                let restarts = |stmt: &Stmt| matches!(*stmt, Stmt::Store { buffer, .. } if is_carry(buffer));
                carries_of(next).as_ref() == Some(&carries) && !contains(slice::from_ref(next), &restarts)
            };
            let mut nests = vec![stmt];
            nests.extend(std::iter::from_fn(|| rest.next_if(goes_on)).take(most as usize - 1));
            self.side_by_side(nests, scratch, block);
        }
    }

    /// `nests` are consecutive steps, so a lane that has a point in one has a point in all before it.
    fn side_by_side(&mut self, nests: Block, scratch: &mut Scratch, out: &mut Block) {
        counters_of_lanes(&nests).into_iter().for_each(|lane| self.shortfalls.met(&self.exprs[lane]));
        let bits = block_size(&nests)[0].next_power_of_two().ilog2();
        let (zero, exprs) = (self.exprs.idx(0), &mut *self.exprs);
        let places = self.sizes.map(|size| {
            let end = exprs.idx(size.into());
            exprs.new_loop_var("thread", zero, end)
        });
        let ids = places.map(|var| exprs.var(var));
        let (mut steps, mut loads, mut stores) = (Vec::new(), Vec::new(), Vec::new());
        for nest in nests {
            let (mut body, mut results) = (Block::new(), Block::new());
            on_threads(exprs, nest, ids, &mut body);
            take_scans(exprs, &mut body, &mut steps, &mut results, out);
            loads.push(body);
            stores.push(results);
        }
        let (loads, stores) = (unguarded_if_last_is(exprs, loads), unguarded_if_last_is(exprs, stores));

        out.push(self.everywhere(places, loads));
        let (width, mut shuffles, mut through_memory) = (self.width(), Block::new(), Block::new());
        for bit in (0..bits).map(|bit| 1 << bit) {
            let (mask, mut then, mut otherwise) = (self.exprs.int(Scalar::I32, bit.into()), Block::new(), Block::new());
            for step in &steps {
                let other = exchanged(self.exprs, step.all.value, mask, &mut then);
                step.take_in(self.exprs, other, ids[0], bit, &mut then);
            }
            let is_near = self.exprs.lt(mask, width);
            push_guarded(self.exprs, &mut shuffles, is_near, then);
            self.exchange_in_memory(&steps, places, bit, scratch, &mut otherwise);
            let is_far = self.exprs.not(is_near);
            push_guarded(self.exprs, &mut through_memory, is_far, otherwise);
        }
        out.push(self.everywhere(places, shuffles));
        out.extend(through_memory);
        let mut finish: Block = steps.iter().flat_map(|step| step.add_carry(self.exprs)).collect();
        finish.extend(stores);
        out.push(self.everywhere(places, finish));
    }

    fn exchange_in_memory(
        &mut self,
        steps: &[Step],
        places: [VarId; 3],
        bit: i64,
        scratch: &mut Scratch,
        out: &mut Block,
    ) {
        let (exprs, [x, y, z]) = (&mut *self.exprs, self.sizes.map(i64::from));
        let [lane, row, layer] = places.map(|var| exprs.var(var));
        let [row, layer] = [(row, x), (layer, x * y)].map(|(id, pitch)| exprs.mul(id, pitch));
        let (start, narrow) = (exprs.add(row, layer), exprs.cast(Scalar::I32, lane));
        let partner = exprs.xor(narrow, bit);
        let [own, partner] = [lane, exprs.cast(Scalar::Idx, partner)].map(|lane| exprs.add(start, lane));
        let (mut writes, mut reads, mut taken) = (Block::new(), Block::new(), Map::<Scalar, i64>::default());
        for step in steps {
            let element = exprs.scalar(step.all.value);
            let (buffer, values) = scratch.entry(element).or_insert_with(|| (exprs.new_var("totals", Scalar::Ptr), 0));
            let slot = taken.entry(element).or_default();
            let [own, partner] = [own, partner].map(|thread| exprs.add(thread, *slot * x * y * z));
            *slot += 1;
            *values = (*values).max(*slot);
            writes.push(Stmt::store(*buffer, own, step.all.value));
            let other = exprs.load(element, *buffer, partner);
            step.take_in(exprs, other, lane, bit, &mut reads);
        }
        out.extend([self.everywhere(places, writes), self.everywhere(places, reads)]);
    }

    /// A copy of `body` in loops over all threads, whose counters take the place of `places`.
    fn everywhere(&mut self, places: [VarId; 3], body: Block) -> Stmt {
        let nest = (0..3).fold(body, |body, axis| {
            vec![Stmt::For(Loop::over_threads(self.exprs, places[axis], axis, self.sizes[axis], body))]
        });
        let mut copy = Block::new();
        Rewriter::new(self.exprs, places[0], Map::default()).copy(&nest, &mut copy);
        copy.pop().expect("it is one loop")
    }
}

impl Step {
    /// `other` is the total of the group of lanes whose numbers differ from this one's in `bit`.
    fn take_in(&self, exprs: &mut Exprs, other: ExprId, lane: ExprId, bit: i64, out: &mut Block) {
        let lane = exprs.cast(Scalar::I32, lane);
        let own_bit = exprs.and(lane, bit);
        let (comes_second, longer) = (exprs.ne(own_bit, 0), exprs.binary(self.op, self.upto.value, other));
        let (upto, all) =
            (exprs.select(comes_second, longer, self.upto.value), exprs.binary(self.op, self.all.value, other));
        out.extend([self.upto.set(exprs, upto), self.all.set(exprs, all)]);
    }

    fn add_carry(&self, exprs: &mut Exprs) -> [Stmt; 2] {
        let zero = exprs.idx(0);
        let carry = exprs.load(exprs.ty(self.all.value), self.carry, zero);
        let [upto, all] = [self.upto, self.all].map(|total| exprs.binary(self.op, total.value, carry));
        [self.upto.set(exprs, upto), Stmt::store(self.carry, zero, all)]
    }
}

/// The loads of the variables that its totals go on from, if `stmt` is loops over threads with one step of some.
fn carries_of(stmt: &Stmt) -> Option<Vec<ExprId>> {
    match stmt {
        Stmt::If { then, otherwise, .. } if then.len() == 1 && otherwise.is_empty() => carries_of(&then[0]),
        _ => {
            thread_axis(stmt)?;
            let mut carries = Vec::new();
            visit(slice::from_ref(stmt), &mut |stmt| {
                if let Stmt::Store { mode: StoreMode::Scan(_, carry), .. } = *stmt {
                    carries.push(carry);
                }
            });
            (!carries.is_empty()).then_some(carries)
        }
    }
}

/// Has the scans in `block` leave their terms in registers, which `out` declares. `results` gets the stores of the
/// totals, under the same guards.
fn take_scans(exprs: &mut Exprs, block: &mut Block, steps: &mut Vec<Step>, results: &mut Block, out: &mut Block) {
    for mut stmt in std::mem::take(block) {
        match stmt {
            Stmt::Store { buffer, index, value, mode: StoreMode::Scan(op, carry) } => {
                let (element, carry) =
                    (exprs.scalar(value), exprs.as_var(exprs[carry].args[0]).expect("it is a variable"));
                let [upto, all] = ["upto", "all"].map(|name| Register::new(exprs, name, element, out));
                let identity = exprs.identity(op, element);
                out.extend([upto, all].map(|total| total.set(exprs, identity)));
                block.extend([upto.set(exprs, value), all.set(exprs, upto.value)]);
                results.push(Stmt::store(buffer, index, upto.value));
                steps.push(Step { op, carry, upto, all });
                continue;
            }
            Stmt::If { condition, ref mut then, .. } if contains(then, &is_scan) => {
                let mut guarded = Block::new();
                take_scans(exprs, then, steps, &mut guarded, out);
                results.push(Stmt::when(condition, guarded));
            }
            _ => {}
        }
        block.push(stmt);
    }
}

/// The blocks one after another. Where the guards of the last hold, so do all, and a version without them runs.
fn unguarded_if_last_is(exprs: &mut Exprs, blocks: Vec<Block>) -> Block {
    let (mut conditions, mut unguarded) = (Vec::new(), Block::new());
    for mut block in blocks.iter().map(Vec::as_slice) {
        conditions.clear();
        while let [Stmt::If { condition, then, otherwise }] = block
            && otherwise.is_empty()
        {
            conditions.push(*condition);
            block = then;
        }
        Rewriter::new(exprs, VarId::new(0), Map::default()).copy(block, &mut unguarded);
    }
    match () {
        () if blocks.len() == 1 => blocks.concat(),
        () if conditions.is_empty() => unguarded,
        () => vec![Stmt::If { condition: exprs.all(conditions), then: unguarded, otherwise: blocks.concat() }],
    }
}
