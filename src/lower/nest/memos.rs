//! Takes a memoized stage from the context's cache where it can, and then computes neither it nor what only it needs.
//!
//! An entry is found by a digest of the whole pipeline's code, which covers the algorithm, the schedule and the target. The
//! rest of its key is the bits of the scalars that the stage depends on, and its region, which decides its layout.
//!
//! ```text
//! allocate curve[256]
//! if not tin_memo_fetch(context, digest, [gamma, 0, 255], curve)
//!   compute curve; tin_memo_keep(context, digest, [gamma, 0, 255], curve)
//! ```

use std::fmt::Write;

use sha2::{Digest, Sha256};

use super::Builder;
use super::sites::Realization;
use crate::ir::{
    Block, Data, DataId, ExprId, Exprs, Module, Op, Runtime, Scalar, Set, Source, StageId, Stmt, Type, roots_in,
};
use crate::lower::Convention;

#[derive(Default)]
pub struct Memos {
    digest: Option<DataId>,
    /// The buffers that have been given a key so far.
    count: i64,
}

impl Memos {
    /// Fills in the digest, now that the code is whole.
    pub fn sign(&self, module: &mut Module, fast_math: bool) {
        let Some(digest) = self.digest else { return };
        let (exprs, body) = (&module.exprs, &module.functions[0].body);
        let mut text = format!("{} {fast_math} {body:?} {:?}", module.target, module.data);
        for id in exprs.reachable(&roots_in(body)) {
            write!(text, "{id:?} {:?}", exprs[id]).expect("a string takes any text");
        }
        module.data[digest.index()] = Data::Bytes(Sha256::digest(text).to_vec());
    }
}

impl Builder<'_> {
    /// Exported shaders and summaries have no context to ask.
    pub(super) fn is_memoized(&self, id: StageId) -> bool {
        self.plan.memoized.contains(&id)
            && !self.is_trial
            && !matches!(self.convention, None | Some(Convention::Exported))
    }

    /// Takes out of `earlier`, which has producers first, the stages that nothing but `id` needs.
    pub(super) fn take_private_producers(&self, id: StageId, earlier: &mut Vec<Realization>) -> Vec<Realization> {
        let (plan, mut private) = (self.plan, Set::from_iter([id]));
        for &producer in plan.order.iter().rev().filter(|id| !self.signature.outputs.contains(id)) {
            let mut readers = plan.readers(Source::Stage(producer, 0));
            let is_private = !plan.is_merged(producer) && readers.all(|reader| private.contains(&reader.stage));
            private.extend(is_private.then_some(producer));
        }
        earlier.extract_if(.., |each| private.contains(&each.id)).collect()
    }

    pub(super) fn realize_memoized(&mut self, stage: &Realization, producers: Vec<Realization>, out: &mut Block) {
        let mut counts = Vec::new();
        self.after_allocations(None, out, |this, out| counts = this.lay_out(stage, out));
        let mut miss = Block::new();
        self.realize_in_order(None, producers, &mut miss);
        self.after_allocations(None, &mut miss, |this, out| this.compute(std::slice::from_ref(stage), out));

        let scalars = self.scalars_behind(stage);
        let (exprs, data) = (&mut *self.exprs, &mut self.parts.data);
        let digest = *self.parts.memos.digest.get_or_insert_with(|| {
            data.push(Data::Bytes(Vec::new()));
            DataId::new(data.len() - 1)
        });
        let (digest, zero) = (exprs.intern(Op::DataAddress(digest), Type::PTR, &[]), exprs.idx(0));
        let (mut block, mut is_missing) = (Block::new(), exprs.bool(false));
        for ((element, count), value) in self.program.element_types(stage.id).into_iter().zip(counts).zip(0..) {
            self.parts.memos.count += 1;
            let (key, is_kept) = (exprs.new_var("key", Scalar::Ptr), exprs.new_var("is_kept", Scalar::U32));
            let bytes = exprs.mul(count, i64::from(element.bytes()));
            let head = [bytes, exprs.idx(scalars.len() as i64 + 1), exprs.idx(self.parts.memos.count)];
            let values = head.into_iter().chain(scalars.iter().copied()).map(|id| bits_of(exprs, id)).collect();
            let buffer = exprs.var(self.layouts[&Source::Stage(stage.id, value)].buffer);
            let [fetch, keep] = [true, false].map(|written| {
                let address = exprs.build(Op::Address { element, written }, Type::PTR, &[buffer, zero]);
                vec![exprs.var(self.context), digest, exprs.var(key), address]
            });
            block.push(Stmt::Pack { var: key, values });
            block.push(Stmt::Call { result: Some(is_kept), callee: Runtime::MemoFetch, args: fetch });
            miss.push(Stmt::call(Runtime::MemoKeep, keep));
            let (is_kept, no) = (exprs.var(is_kept), exprs.int(Scalar::U32, 0));
            let is_new = exprs.eq(is_kept, no);
            is_missing = exprs.or(is_missing, is_new);
        }
        block.push(Stmt::when(is_missing, miss));
        out.extend(block);
    }

    /// All that decides the contents of a stage's storage.
    fn scalars_behind(&mut self, stage: &Realization) -> Vec<ExprId> {
        let (program, used) = (self.program, self.program.stages_used_by(&[stage.id]));
        let domains = used.iter().filter_map(|&id| program.stage(id).kind.domain());
        let definitions = used.iter().flat_map(|&id| program.definitions_of(id));
        let roots =
            definitions.flat_map(|id| program.roots_of(id)).chain(domains.flat_map(|id| program.domain(id).roots()));
        let vars =
            program.exprs.reachable(&Vec::from_iter(roots)).into_iter().filter_map(|id| program.exprs.as_var(id));
        let mut scalars = Vec::from_iter(vars.filter(|&var| program.is_argument(var)).map(|var| self.exprs.var(var)));
        for region in stage.regions.iter().chain([&stage.window, &self.stored[&stage.id]]) {
            scalars.extend(region.dims.iter().flat_map(|dim| [dim.lo, dim.hi]).chain([region.used]));
        }
        let mut seen = Set::default();
        scalars.retain(|&id| seen.insert(id));
        scalars
    }
}

fn bits_of(exprs: &mut Exprs, value: ExprId) -> ExprId {
    let scalar = exprs.scalar(value);
    let integer = if scalar.is_float() { exprs.bitcast(scalar.unsigned(), value) } else { value };
    exprs.cast(Scalar::I64, integer)
}
