//! Makes each buffer current wherever it is about to be used.
//!
//! Needs loop nests with `Free` statements. Leaves a call before each kernel, and before each stretch of
//! host code, for each buffer that could be on the other side. The runtime knows where a buffer is and
//! copies only if it must. A pipeline with no kernels gets the calls too: its caller's buffers may be
//! on a device.
//!
//! A claim skips the copy of what is about to be overwritten. So the work lies between `tin_begin_output` and
//! `tin_end_outputs`, and after a failure `tin_abandon_outputs` brings back what each output held.
//!
//! A copy is of a whole buffer, so none can be made while a parallel loop uses it. What the loop shares is made current
//! before it. If both sides use a buffer that one of them writes, the loop's iterations must take turns.
//!
//! ```text
//! gpu_blocks x: p[x] = in[x]        tin_copy_to_device(in); tin_claim_on_device(p)
//! for x: out[x] = p[x]              gpu_blocks x: p[x] = in[x]
//!                                   tin_copy_to_host(p); tin_claim_on_host(out)
//!                                   for x: out[x] = p[x]
//! ```

use std::mem::{offset_of, size_of};
use std::slice;

use indexmap::{IndexMap, IndexSet};
use tintype_runtime::abi::tin_buffer;

use super::{Access, Buffers, accesses, is_kernel};
use crate::ir::{
    Block, Diagnostic, ExprId, Exprs, Field, Function, Loop, LoopKind, Map, Memory, Module, Op, Runtime, Scalar, Set,
    Stmt, Type, VarId, contains,
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Host,
    Device,
}

/// Stands for memory that several pointers may lead to: a caller's descriptor, or else the one pointer.
type Owner = VarId;

pub fn inject_copies(module: &mut Module, buffers: &mut Buffers, has_threads: bool) {
    let (exprs, Function { params, prologue, body, finally, .. }) = (&mut module.exprs, &mut module.functions[0]);
    let (context, given) = (exprs.var(params[0]), buffers.descriptors.clone());
    let (mut on_device, mut on_host) = (IndexSet::new(), Set::default());
    let mut outputs = IndexSet::new();
    survey(exprs, body, &mut |side, buffer, access| {
        outputs.extend(given.get(&buffer).copied().filter(|_| access.written));
        match side {
            Side::Host => _ = on_host.insert(buffer),
            Side::Device => _ = on_device.insert(buffer),
        }
    });

    let (list, zero) = (exprs.new_var("outputs", Scalar::Ptr), exprs.idx(0));
    let (unfinished, count) = (exprs.var(list), exprs.idx(1 + outputs.len() as i64));
    prologue.push(Stmt::Allocate { buffer: list, element: Scalar::U64, count, memory: Memory::Stack });
    prologue.push(Stmt::store(list, zero, exprs.int(Scalar::U64, 0)));
    finally.push(Stmt::call(Runtime::AbandonOutputs, [context, unfinished]));

    // A caller's descriptor is constant and may have no record of a device, so kernels use a copy.
    let mut tracked: IndexMap<Owner, VarId> = IndexMap::new();
    for buffer in on_device {
        let descriptor = *tracked.entry(*given.get(&buffer).unwrap_or(&buffer)).or_insert_with(|| {
            let descriptor = exprs.new_var(format!("{}.tracked", exprs[buffer].name), Scalar::Ptr);
            declare_descriptor(exprs, context, descriptor, prologue, finally);
            descriptor
        });
        buffers.descriptors.insert(buffer, descriptor);
    }
    let filled = buffers.kept.iter().filter_map(|buffer| given.get(buffer).copied()).collect();
    let path = Path { arguments: None, side: Side::Host, made: Set::default(), filled };
    let (settled, warnings) = (Set::default(), &mut module.warnings);
    Injector { exprs, context, given, tracked, on_host, outputs, unfinished, path, has_threads, settled, warnings }
        .block(body);
}

/// Gives a function room for a tracked descriptor, and has it release what that holds on the way out.
pub fn declare_descriptor(exprs: &mut Exprs, context: ExprId, var: VarId, prologue: &mut Block, finally: &mut Block) {
    let count = exprs.idx((size_of::<tin_buffer>() / 8) as i64);
    let record = exprs.idx((offset_of!(tin_buffer, allocation) / 8) as i64);
    prologue.push(Stmt::Allocate { buffer: var, element: Scalar::U64, count, memory: Memory::Stack });
    prologue.push(Stmt::store(var, record, exprs.int(Scalar::U64, 0)));
    finally.push(Stmt::call(Runtime::BufferRelease, [context, exprs.var(var)]));
}

/// Reports each use of a buffer, with the side that it is made on.
fn survey(exprs: &Exprs, block: &[Stmt], each: &mut impl FnMut(Side, VarId, Access)) {
    for stmt in block {
        let whole = slice::from_ref(stmt);
        if !is_kernel(stmt) && contains(whole, &is_kernel) {
            accesses(exprs, &[head_of(stmt)]).into_iter().for_each(|(buffer, access)| each(Side::Host, buffer, access));
            stmt.blocks().into_iter().for_each(|inner| survey(exprs, inner, each));
        } else {
            let side = if is_kernel(stmt) { Side::Device } else { Side::Host };
            accesses(exprs, whole).into_iter().for_each(|(buffer, access)| each(side, buffer, access));
        }
    }
}

/// A loop or a branch around kernels, with only what the host reads to steer it.
fn head_of(stmt: &Stmt) -> Stmt {
    match *stmt {
        Stmt::For(ref each) => Stmt::For(Loop { body: Block::new(), ..*each }),
        Stmt::If { condition, .. } => Stmt::when(condition, Block::new()),
        _ => unreachable!("{stmt:?} holds no kernel"),
    }
}

/// What is known on the way from the entry to a statement.
#[derive(Clone)]
struct Path {
    /// The caller's descriptors that have been tracked, once the work has begun.
    arguments: Option<Vec<Owner>>,
    side: Side,
    /// The calls made since the work last changed sides, which need not be made again.
    made: Set<(Runtime, Owner)>,
    /// What may hold values that a write must not lose.
    filled: Set<Owner>,
}

struct Injector<'a> {
    exprs: &'a mut Exprs,
    context: ExprId,
    /// The caller's descriptor for each pointer into its memory.
    given: Map<VarId, VarId>,
    /// Our own descriptor for everything that a kernel uses.
    tracked: IndexMap<Owner, VarId>,
    on_host: Set<VarId>,
    /// The caller's descriptors that are written.
    outputs: IndexSet<Owner>,
    /// The runtime's list of those that a failure would leave half written.
    unfinished: ExprId,
    path: Path,
    /// Whether the host can run parallel loops.
    has_threads: bool,
    /// What was made current before the parallel loops that are open.
    settled: Set<Owner>,
    warnings: &'a mut Vec<Diagnostic>,
}

impl Injector<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut rest = std::mem::take(block).into_iter();
        while let Some(stmt) = rest.next() {
            match stmt {
                Stmt::EndOfChecks => self.track_arguments(rest.as_slice(), block),
                _ => self.stmt(stmt, block),
            }
        }
    }

    fn stmt(&mut self, mut stmt: Stmt, out: &mut Block) {
        match stmt {
            Stmt::Allocate { buffer, element, count, .. } if let Some(&descriptor) = self.tracked.get(&buffer) => {
                let null = self.exprs.null();
                out.push(if self.on_host.contains(&buffer) { stmt } else { Stmt::Let { var: buffer, value: null } });
                let bytes = self.exprs.mul(count, i64::from(element.bytes()));
                let [host, descriptor] = [buffer, descriptor].map(|var| self.exprs.var(var));
                self.path.filled.remove(&buffer);
                return out.push(Stmt::call(Runtime::BufferScratch, [self.context, host, bytes, descriptor]));
            }
            Stmt::Free { buffer } if let Some(&descriptor) = self.tracked.get(&buffer) => {
                out.push(Stmt::call(Runtime::BufferRelease, [self.context, self.exprs.var(descriptor)]));
                return out.extend(self.on_host.contains(&buffer).then_some(stmt));
            }
            Stmt::Return(_) if self.path.arguments.is_none() => {}
            Stmt::Return(_) => {
                self.copy_back(out);
                out.push(Stmt::call(Runtime::EndOutputs, [self.context, self.unfinished]));
            }
            _ if self.describes_table(&stmt) => {}
            _ if stmt.is_early_exit() => {
                let before = self.path.clone();
                stmt.blocks_mut().into_iter().for_each(|inner| self.block(inner));
                self.path = before;
            }
            _ if is_kernel(&stmt) => self.prepare(Side::Device, &stmt, out),
            _ if contains(slice::from_ref(&stmt), &is_kernel) => {
                self.prepare(Side::Host, &head_of(&stmt), out);
                let settled = self.settled.clone();
                if let Stmt::For(each) = &mut stmt {
                    if each.kind == LoopKind::Parallel {
                        self.settle(each, out);
                    }
                    self.keep_between_turns(&each.body);
                }
                for inner in stmt.blocks_mut() {
                    self.path.made.clear();
                    self.block(inner);
                }
                self.path.made.clear();
                self.settled = settled;
            }
            _ => self.prepare(Side::Host, &stmt, out),
        }
        out.push(stmt);
    }

    fn owner(&self, buffer: VarId) -> Owner {
        *self.given.get(&buffer).unwrap_or(&buffer)
    }

    fn describes_table(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Pack { var, .. } if self.given.values().any(|descriptor| descriptor == var))
    }

    /// Tracks those of the caller's buffers that `work` uses, and begins the outputs.
    fn track_arguments(&mut self, work: &[Stmt], out: &mut Block) {
        let mut arguments: Vec<Owner> = self.tracked.keys().copied().collect();
        if !arguments.is_empty() {
            let used: Set<&Owner> = accesses(self.exprs, work).keys().filter_map(|each| self.given.get(each)).collect();
            arguments.retain(|owner| used.contains(owner));
        }
        for &owner in &arguments {
            let [given, descriptor] = [owner, self.tracked[&owner]].map(|var| self.exprs.var(var));
            out.push(Stmt::call(Runtime::BufferTrack, [self.context, given, descriptor]));
        }
        for &output in &self.outputs {
            out.push(Stmt::call(Runtime::BeginOutput, [self.context, self.exprs.var(output), self.unfinished]));
        }
        self.path.arguments = Some(arguments);
    }

    /// An output that the caller does not track has no other way to get its values back.
    fn copy_back(&mut self, out: &mut Block) {
        for owner in self.path.arguments.iter().flatten().filter(|owner| self.path.filled.contains(owner)) {
            let [given, descriptor] = [*owner, self.tracked[owner]].map(|var| self.exprs.var(var));
            let (record, null) =
                (self.exprs.build(Op::Field(Field::Allocation), Type::PTR, &[given]), self.exprs.null());
            let copy = Stmt::call(Runtime::CopyToHost, [self.context, descriptor]);
            out.push(Stmt::when(self.exprs.eq(record, null), vec![copy]));
        }
    }

    /// A side that alone writes a buffer keeps what earlier iterations wrote. If both do, it must be copied.
    fn keep_between_turns(&mut self, body: &[Stmt]) {
        let mut writes = Set::default();
        survey(self.exprs, body, &mut |side, buffer, access| {
            writes.extend(access.written.then(|| (side, self.owner(buffer))));
        });
        let by_both =
            writes.iter().filter(|&&(side, owner)| side == Side::Host && writes.contains(&(Side::Device, owner)));
        self.path.filled.extend(by_both.map(|write| write.1));
    }

    /// Makes current all that the iterations of a parallel loop share, or else makes the loop serial.
    fn settle(&mut self, each: &mut Loop, out: &mut Block) {
        let (shared, mut uses) = (accesses(self.exprs, &each.body), IndexMap::<(Side, VarId), Access>::new());
        survey(self.exprs, &each.body, &mut |side, buffer, access| {
            if shared.contains_key(&buffer) {
                uses.insert((side, buffer), Access { written: shared[&buffer].written, ..access });
            }
        });
        let is_used =
            |side: Side, buffer: VarId| uses.keys().any(|it| it.0 == side && self.owner(it.1) == self.owner(buffer));
        let is_contested = |&(&buffer, access): &(&VarId, &Access)| {
            access.written && is_used(Side::Host, buffer) && is_used(Side::Device, buffer)
        };
        let (contested, counter) = (shared.iter().find(is_contested), &self.exprs[each.var]);
        if let Some(((&buffer, _), location)) = contested.zip(counter.location) {
            let (name, buffer) = (&counter.name, &self.exprs[buffer].name);
            let cause = format!("the loop `{name}` is not parallel: the CPU and the GPU both use `{buffer}` in it");
            self.warnings.push(Diagnostic::new(location, cause, "run all of that stage's definitions on one side"));
        }
        if contested.is_some() || !self.has_threads {
            return each.kind = LoopKind::Serial;
        }
        for ((side, buffer), access) in uses {
            self.make_current(side, buffer, access, out);
        }
        let owners: Vec<Owner> = shared.keys().map(|&buffer| self.owner(buffer)).collect();
        self.settled.extend(owners);
    }

    fn prepare(&mut self, side: Side, stmt: &Stmt, out: &mut Block) {
        for (buffer, access) in accesses(self.exprs, slice::from_ref(stmt)) {
            self.make_current(side, buffer, access, out);
        }
    }

    fn make_current(&mut self, side: Side, buffer: VarId, access: Access, out: &mut Block) {
        let (copy, claim) = match side {
            Side::Host => (Runtime::CopyToHost, Runtime::ClaimOnHost),
            Side::Device => (Runtime::CopyToDevice, Runtime::ClaimOnDevice),
        };
        let owner = self.owner(buffer);
        let descriptor = self.tracked.get(&owner).or(self.given.get(&buffer));
        let Some(&descriptor) = descriptor.filter(|_| !self.settled.contains(&owner)) else { return };
        let path = &mut self.path;
        if std::mem::replace(&mut path.side, side) != side {
            path.made.clear();
        }
        // The first statement to write a buffer reads only what it wrote itself.
        let needs_values = if access.written { !path.filled.insert(owner) } else { access.read };
        let is_current = path.made.contains(&(claim, owner));
        let calls = [(needs_values && !is_current).then_some(copy), access.written.then_some(claim)];
        for callee in calls.into_iter().flatten().filter(|&callee| path.made.insert((callee, owner))) {
            out.push(Stmt::call(callee, [self.context, self.exprs.var(descriptor)]));
        }
    }
}
