//! Makes each buffer current wherever it is about to be used.
//!
//! Needs loop nests with `Free` statements. Leaves a call before each kernel, and before each stretch of
//! host code, for each buffer that could be on the other side. The runtime knows where a buffer is and
//! copies only if it must. A pipeline with no kernels gets the calls too: its caller's buffers may be
//! on a device.
//!
//! ```text
//! gpu_blocks x: p[x] = in[x]        tin_copy_to_device(in); tin_claim_on_device(p)
//! for x: out[x] = p[x]              gpu_blocks x: p[x] = in[x]
//!                                   tin_copy_to_host(p); tin_claim_on_host(out)
//!                                   for x: out[x] = p[x]
//! ```

use std::mem::{offset_of, size_of};
use std::slice;

use indexmap::IndexSet;
use tintype_runtime::abi::tin_buffer;

use super::{Buffers, accesses, is_kernel};
use crate::ir::{
    Block, ExprId, Exprs, Field, Function, Memory, Module, Op, Runtime, Scalar, Set, Stmt, Type, VarId, contains,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Host,
    Device,
}

pub fn inject_copies(module: &mut Module, buffers: &mut Buffers) {
    let (exprs, Function { params, prologue, body, finally, .. }) = (&mut module.exprs, &mut module.functions[0]);
    let context = exprs.var(params[0]);
    let (mut on_device, mut on_host) = (IndexSet::new(), Set::default());
    survey(exprs, body, &mut on_device, &mut on_host);

    // A caller's descriptor is constant and may have no record of a device, so kernels use a copy.
    let (mut tracking, mut untracked_outputs) = (Vec::new(), Vec::new());
    for &buffer in &on_device {
        let descriptor = exprs.new_var(format!("{}.tracked", exprs[buffer].name), Scalar::Ptr);
        let words = exprs.idx((size_of::<tin_buffer>() / 8) as i64);
        let record = exprs.idx((offset_of!(tin_buffer, allocation) / 8) as i64);
        prologue.push(Stmt::Allocate { buffer: descriptor, element: Scalar::U64, count: words, memory: Memory::Stack });
        prologue.push(Stmt::Store { buffer: descriptor, index: record, value: exprs.int(Scalar::U64, 0) });
        finally.push(Stmt::call(Runtime::BufferRelease, [context, exprs.var(descriptor)]));
        if let Some(given) = buffers.descriptors.insert(buffer, descriptor) {
            tracking.push(Stmt::call(Runtime::BufferTrack, [context, exprs.var(given), exprs.var(descriptor)]));
            untracked_outputs.push((given, descriptor));
        }
    }
    let mut injector = Injector {
        exprs,
        buffers,
        context,
        on_device,
        on_host,
        tracking,
        side: Side::Host,
        made: Set::default(),
        written: Set::default(),
    };
    let finish = body.pop().expect("the body ends by returning");
    injector.block(body);

    let Injector { exprs, written, .. } = injector;
    for (given, descriptor) in untracked_outputs.into_iter().filter(|(_, descriptor)| written.contains(descriptor)) {
        let given = exprs.var(given);
        let (record, null) = (exprs.build(Op::Field(Field::Allocation), Type::PTR, &[given]), exprs.null());
        let copy_back = Stmt::call(Runtime::CopyToHost, [context, exprs.var(descriptor)]);
        body.push(Stmt::when(exprs.eq(record, null), vec![copy_back]));
    }
    body.push(finish);
}

fn survey(exprs: &Exprs, block: &[Stmt], on_device: &mut IndexSet<VarId>, on_host: &mut Set<VarId>) {
    for stmt in block {
        let whole = slice::from_ref(stmt);
        if is_kernel(stmt) {
            on_device.extend(accesses(exprs, whole).into_keys());
        } else if contains(whole, &is_kernel) {
            stmt.blocks().into_iter().for_each(|inner| survey(exprs, inner, on_device, on_host));
        } else {
            on_host.extend(accesses(exprs, whole).into_keys());
        }
    }
}

struct Injector<'a> {
    exprs: &'a mut Exprs,
    buffers: &'a Buffers,
    context: ExprId,
    on_device: IndexSet<VarId>,
    on_host: Set<VarId>,
    /// Goes in once the entry checks have passed, before the first use of any buffer.
    tracking: Block,
    side: Side,
    /// The calls made since the work last changed sides, which need not be made again.
    made: Set<(Runtime, VarId)>,
    /// The descriptors whose buffers hold values by now.
    written: Set<VarId>,
}

impl Injector<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in std::mem::take(block) {
            if matches!(stmt, Stmt::Note(_))
                || contains(slice::from_ref(&stmt), &|stmt| matches!(stmt, Stmt::Store { .. }))
            {
                block.append(&mut self.tracking);
            }
            match stmt {
                Stmt::Allocate { buffer, element, count, .. } if self.on_device.contains(&buffer) => {
                    let null = self.exprs.null();
                    block.push(if self.on_host.contains(&buffer) {
                        stmt
                    } else {
                        Stmt::Let { var: buffer, value: null }
                    });
                    let bytes = self.exprs.mul(count, i64::from(element.bytes()));
                    let [host, descriptor] = [buffer, self.buffers.descriptors[&buffer]].map(|var| self.exprs.var(var));
                    block.push(Stmt::call(Runtime::BufferScratch, [self.context, host, bytes, descriptor]));
                    continue;
                }
                Stmt::Free { buffer } if self.on_device.contains(&buffer) => {
                    let descriptor = self.exprs.var(self.buffers.descriptors[&buffer]);
                    block.push(Stmt::call(Runtime::BufferRelease, [self.context, descriptor]));
                    block.extend(self.on_host.contains(&buffer).then_some(stmt));
                    continue;
                }
                _ if is_kernel(&stmt) => self.prepare(Side::Device, &stmt, block),
                _ if contains(slice::from_ref(&stmt), &is_kernel) => {
                    for inner in stmt.blocks_mut() {
                        self.made.clear();
                        self.block(inner);
                    }
                    self.made.clear();
                }
                _ => self.prepare(Side::Host, &stmt, block),
            }
            block.push(stmt);
        }
    }

    fn prepare(&mut self, side: Side, stmt: &Stmt, out: &mut Block) {
        let (copy, claim) = match side {
            Side::Host => (Runtime::CopyToHost, Runtime::ClaimOnHost),
            Side::Device => (Runtime::CopyToDevice, Runtime::ClaimOnDevice),
        };
        for (buffer, access) in accesses(self.exprs, slice::from_ref(stmt)) {
            let Some(&descriptor) = self.buffers.descriptors.get(&buffer) else { continue };
            if std::mem::replace(&mut self.side, side) != side {
                self.made.clear();
            }
            // The first statement to write a buffer defines all of it, so nothing need be copied for it.
            let needs_values = if access.written { !self.written.insert(descriptor) } else { access.read };
            let is_current = self.made.contains(&(claim, descriptor));
            let calls = [(needs_values && !is_current).then_some(copy), access.written.then_some(claim)];
            for callee in calls.into_iter().flatten().filter(|&callee| self.made.insert((callee, descriptor))) {
                out.push(Stmt::call(callee, [self.context, self.exprs.var(descriptor)]));
            }
        }
    }
}
