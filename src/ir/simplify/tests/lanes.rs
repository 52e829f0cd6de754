//! Moving lanes about keeps each lane's value and range.

use fastrand::Rng;

use crate::ir::tests::random::{is_within, listing, pick, seeds, simplified};
use crate::ir::{ExprId, Exprs, Map, Op, Range, Scalar, evaluate};

const TYPE: Scalar = Scalar::U8;

/// Each lane of a variable is the least of its range, plus the lane's number.
fn lanes_of(exprs: &Exprs, id: ExprId) -> Vec<u64> {
    let args: Vec<Vec<u64>> = exprs[id].args.iter().map(|&arg| lanes_of(exprs, arg)).collect();
    let count = exprs.ty(id).lanes;
    let lanes = 0..u64::from(count);
    let values: Vec<u64> = match exprs.op(id) {
        Op::Const(bits) => vec![bits],
        Op::Var(var) => lanes.map(|lane| exprs[var].range.ints().0 as u64 + lane).collect(),
        Op::Broadcast => lanes.map(|_| args[0][0]).collect(),
        Op::Ramp => lanes.map(|lane| evaluate(Op::Add, TYPE, TYPE, &[args[0][0], lane * args[1][0]])).collect(),
        Op::Build | Op::Concat => args.concat(),
        Op::Extract(start) | Op::Slice(start) => {
            assert_eq!(start % count, 0, "a slice is not aligned:\n{}", listing(exprs, id));
            args[0][start.into()..][..count.into()].to_vec()
        }
        op => unreachable!("{op:?} moves no lanes"),
    };
    assert_eq!(values.len(), usize::from(count));
    assert!(values.iter().all(|&bits| is_within(TYPE, bits, exprs.range(id))), "{values:?}\n{}", listing(exprs, id));
    values
}

fn draw(rng: &mut Rng, exprs: &mut Exprs, lanes: u16, depth: u32) -> ExprId {
    let ty = TYPE.lanes(lanes);
    let (case, stride, extra) = (rng.u8(0..8), pick(rng, &[0, 1, 100]), pick(rng, &[0, 0, 1, 2, 3, lanes, 3 * lanes]));
    let (start, first) = (rng.u16(0..=extra / lanes) * lanes, rng.i64(0..150));
    let mut operand = |exprs: &mut Exprs, lanes| draw(rng, exprs, lanes, depth - 1);
    let (op, args) = match case {
        _ if depth == 0 => (Op::Var(exprs.new_var_in("", ty, Range::between(first, first + i64::from(lanes)))), vec![]),
        0 => (Op::Broadcast, vec![operand(exprs, 1)]),
        1 => (Op::Ramp, vec![operand(exprs, 1), exprs.int(TYPE, stride)]),
        2 if stride == 0 => (Op::Build, vec![operand(exprs, 1); lanes.into()]),
        2 => (Op::Build, (0..lanes).map(|_| operand(exprs, 1)).collect()),
        3 if lanes >= 4 && lanes.is_multiple_of(2) => {
            let (whole, half) = (operand(exprs, lanes + extra.min(2)), ty.with_lanes(lanes / 2));
            let starts = if stride == 0 { [half.lanes, 0] } else { [0, half.lanes] };
            (Op::Concat, starts.map(|start| exprs.intern(Op::Slice(start), half, &[whole])).into())
        }
        4 | 5 if lanes >= 4 && lanes.is_multiple_of(2) => {
            (Op::Concat, [(); 2].map(|()| operand(exprs, lanes / 2)).into())
        }
        _ if lanes > 12 => return operand(exprs, lanes),
        _ => (if lanes == 1 { Op::Extract(start) } else { Op::Slice(start) }, vec![operand(exprs, lanes + extra)]),
    };
    exprs.intern(op, ty, &args)
}

#[test]
fn random_moves_keep_every_lane() {
    for seed in seeds(3000) {
        let (mut rng, mut exprs) = (Rng::with_seed(seed), Exprs::default());
        let lanes = pick(&mut rng, &[1, 2, 3, 4, 8]);
        let root = draw(&mut rng, &mut exprs, lanes, 3);
        let built = simplified(&mut exprs, root, &mut Map::default());
        assert_eq!(lanes_of(&exprs, built), lanes_of(&exprs, root), "seed {seed}\n{}", listing(&exprs, root));
    }
}
