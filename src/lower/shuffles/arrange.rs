//! Any constant choice of lanes from several registers, as shuffles of two.

use crate::ir::{ANY_LANE, Capabilities, ExprId, Exprs, Op, Scalar, Set, Type};

pub const SEGMENT_BYTES: u32 = 16;

/// The register and the lane that a lane of the result comes from. `None` stands for any.
pub type Pick = Option<(usize, u16)>;

/// AVX2 moves lanes cheaply only within each 16 bytes of a register, but can blend two registers in one instruction.
fn has_segments(capabilities: &Capabilities) -> bool {
    capabilities.vector_bytes > SEGMENT_BYTES && !capabilities.has_in_pieces(Op::PermutePair, Scalar::U16.lanes(32))
}

/// A register of type `ty` is cheap to shuffle within runs of this many lanes.
pub fn segment_lanes(capabilities: &Capabilities, ty: Type) -> u16 {
    if has_segments(capabilities) { ty.lanes.min((SEGMENT_BYTES / ty.scalar.bytes()) as u16) } else { ty.lanes }
}

/// The result has the type of the sources, and as many lanes as there are picks.
pub fn arrange(exprs: &mut Exprs, capabilities: &Capabilities, sources: &[ExprId], picks: &[Pick]) -> ExprId {
    let wanted: Set<(usize, u16)> = picks.iter().flatten().copied().collect();
    let mut in_place = vec![None; picks.len()];
    wanted.iter().for_each(|&(source, lane)| in_place[usize::from(lane)] = Some((source, lane)));
    // No two lanes are in the same position, as with any odd stride. So blends collect them, and one shuffle orders them.
    if has_segments(capabilities) && in_place.iter().flatten().count() == wanted.len() && sources.len() > 1 {
        let blended = merged(exprs, sources, &in_place);
        let picks: Vec<Pick> = picks.iter().map(|pick| pick.map(|(_, lane)| (0, lane))).collect();
        return merged(exprs, &[blended], &picks);
    }
    merged(exprs, sources, picks)
}

fn merged(exprs: &mut Exprs, sources: &[ExprId], picks: &[Pick]) -> ExprId {
    let mut used: Vec<usize> = picks.iter().flatten().map(|pick| pick.0).collect();
    used.sort_unstable();
    used.dedup();
    let (first, second) = used.split_at(used.len().div_ceil(2));
    let mut pattern = vec![ANY_LANE; picks.len()];
    let mut operands = [sources[used[0]]; 2];
    for (side, half) in [first, second].into_iter().enumerate().filter(|(_, half)| !half.is_empty()) {
        let own: Vec<Pick> = picks.iter().map(|pick| pick.filter(|pick| half.contains(&pick.0))).collect();
        // A single register is shuffled here, and several have been put in order already.
        operands[side] = if let [only] = *half { sources[only] } else { merged(exprs, sources, &own) };
        for (position, pick) in own.iter().enumerate() {
            if let Some((_, lane)) = *pick {
                let lane = if half.len() == 1 { lane } else { position as u16 };
                pattern[position] = (side * picks.len()) as u16 + lane;
            }
        }
    }
    let is_in_order = (0..).zip(&pattern).all(|(position, &lane)| lane == position || lane == ANY_LANE);
    if is_in_order { operands[0] } else { exprs.shuffle(operands[0], operands[1], pattern) }
}
