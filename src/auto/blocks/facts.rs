//! What is known of a member of a kernel whatever the tiling: what it touches, and how its readers move over it.

use super::Member;
use super::accesses::Reach;
use super::anchors::Anchors;
use crate::auto::group::Reader;
use crate::auto::model::Model;
use crate::ir::{ExprId, Op};

#[derive(Clone, Default)]
pub struct Facts {
    pub(super) reaches: Vec<Reach>,
    /// By loop.
    pub(super) anchors: Vec<Anchors>,
    /// How its readers' loops move it. `None` unless unrolled code can show which of its points they have in common.
    pub(super) moves: Option<Vec<Move>>,
    /// Whether the root alone reads it, and at its own point.
    pub(super) is_at_roots_point: bool,
}

/// A reader's loop moves one dimension of a stage, by one for every `divisor` of its steps.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Move {
    pub(super) reader: usize,
    pub(super) at: usize,
    pub(super) dimension: usize,
    pub(super) divisor: i64,
}

pub fn note_readers(model: &Model, group: &[Member], stage: &mut [Member], readers: &[Reader]) {
    let (exprs, id) = (&model.program.exprs, stage[0].definition.stage);
    let reads = || readers.iter().flat_map(|reader| reader.reads.iter().map(|&read| (&group[reader.member], read)));
    let anchors_along = |d: usize| {
        let of_read = |(reader, read): (&Member, ExprId)| {
            let loops = &model.body(reader.definition).loops;
            let of_var = |var| Some(reader.facts.anchors[loops.iter().position(|&each| each == var)?].clone());
            Anchors::of(model, exprs[read].args[d], &of_var)
        };
        reads().map(of_read).reduce(Anchors::joined).filter(|_| model.is_pure(id, d)).unwrap_or_default()
    };
    let dims: Vec<Anchors> = (0..model.stages[&id].region.len()).map(anchors_along).collect();

    let root = &group[0];
    let moves = moves(model, group, readers);
    let point = &model.body(root.definition).point;
    let is_at_roots_point = readers.iter().all(|reader| reader.member == 0)
        && reads().all(|(_, read)| point.starts_with(&exprs[read].args))
        && root.definition.index == 0
        && dims.len() >= 2;
    for member in stage {
        let (loops, pure) = (&model.body(member.definition).loops, model.program.pure_dims(member.definition));
        let domain = loops[..loops.len() - pure.len()].iter().copied().map(Anchors::of_loop);
        let anchors = domain.chain(pure.into_iter().map(|d| dims[d].clone())).collect();
        member.facts = Facts { anchors, moves: moves.clone(), is_at_roots_point, ..std::mem::take(&mut member.facts) };
    }
}

fn moves(model: &Model, group: &[Member], readers: &[Reader]) -> Option<Vec<Move>> {
    let (exprs, mut moves) = (&model.program.exprs, Vec::new());
    for &Reader { member: reader, ref reads, .. } in readers {
        let (work, loops) = (&group[reader].work, &model.body(group[reader].definition).loops);
        reads.iter().all(|&read| work.rolled_in(read) == work.rolled_in(reads[0])).then_some(())?;
        for (dimension, &coordinate) in reads.iter().flat_map(|&read| exprs[read].args.iter().enumerate()) {
            let (mut divisor, mut moving) = (1_i64, Vec::new());
            for node in exprs.reachable(&[coordinate]) {
                match exprs.op(node) {
                    Op::Var(var) if work.is_rolled_tap(var) => return None,
                    Op::Var(var) => moving.extend(loops.iter().position(|&each| each == var)),
                    Op::Div | Op::Mod => {
                        divisor = divisor.saturating_mul(exprs.as_idx(exprs[node].args[1]).filter(|&by| by > 0)?)
                    }
                    op if op.reads_memory() || exprs.scalar(node).is_float() => return None,
                    _ => {}
                }
            }
            for each in moving.into_iter().map(|at| Move { reader, at, dimension, divisor }) {
                moves.extend((!moves.contains(&each)).then_some(each));
            }
        }
    }
    Some(moves)
}
