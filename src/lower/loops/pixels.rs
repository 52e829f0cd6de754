//! Runs a vectorized loop over interleaved pixels, and the loop over their channels, as one loop over a flat row.
//!
//! Vectors along x hold one channel each, so every load has to separate the channels and every store to interleave them.
//! Work that treats all channels alike needs neither: with lanes that count the row's elements, `3 x + c` is the lane's
//! own number. What depends on the pixel alone is then computed for each channel, so a body with much of that stays as it
//! is, and so does one that gathers pixels or touches planes.
//!
//! Needs partitioned loops, before unrolling.
//!
//! ```text
//! vectorized x in 0..16                         vectorized i in 0..48
//!   unrolled c in 0..3                            out[i] = in[i] + in[i + 3]
//!     out[3 x + c] = in[3 x + c] + in[3 x + c + 3]
//! ```

use crate::ir::{
    Block, ExprId, Exprs, Loop, LoopKind, Map, Memory, Module, Op, Rewriter, Scalar, Set, Stmt, StoreMode, VarId,
    contains, roots_in, visit,
};

const MAX_CHANNELS: i64 = 8;
const MAX_LANES: i64 = 1024;
/// In operations: a pixel's load takes a shuffle, to repeat it in each channel.
const COST_OF_LOAD: i64 = 3;
const COST_OF_FUNCTION: i64 = 12;

pub fn flatten_pixels(module: &mut Module) {
    flatten_in(&mut module.exprs, &mut module.functions[0].body);
}

fn flatten_in(exprs: &mut Exprs, block: &mut Block) {
    for stmt in block {
        match stmt {
            Stmt::For(each) if each.kind.is_gpu() => {}
            Stmt::For(each) if let Some(flat) = flattened(exprs, each) => *each = flat,
            _ => stmt.blocks_mut().into_iter().for_each(|inner| flatten_in(exprs, inner)),
        }
    }
}

/// `outer` and the one loop inside it, which may be under guards, as one.
fn flattened(exprs: &mut Exprs, outer: &Loop) -> Option<Loop> {
    let (mut guards, mut inside) = (Vec::new(), &outer.body);
    while let [Stmt::If { condition, then, otherwise }] = &inside[..]
        && otherwise.is_empty()
    {
        guards.push(*condition);
        inside = then;
    }
    let [Stmt::For(inner)] = &inside[..] else { return None };
    let (pixels, channels) = match (outer.kind, inner.kind) {
        (LoopKind::Vector, LoopKind::Unrolled | LoopKind::Serial) => (outer, inner),
        (LoopKind::Unrolled | LoopKind::Serial, LoopKind::Vector) => (inner, outer),
        _ => return None,
    };
    let extent = |each: &Loop| exprs.as_idx(each.end).filter(|_| exprs.as_idx(each.begin) == Some(0));
    let count = extent(channels).filter(|count| (2..=MAX_CHANNELS).contains(count))?;
    let lanes = Some(extent(pixels)? * count).filter(|&lanes| lanes <= MAX_LANES)?;
    let is_guarded = !guards.is_empty();
    let body = guards.into_iter().rfold(inner.body.clone(), |body, guard| vec![Stmt::when(guard, body)]);
    Survey::new(exprs, pixels.var, channels.var, count).gains(exprs, &body)?;

    // The vectorizer cuts the lanes into powers of two, each with loops of its own. Copies can share those.
    let has_sums = contains(&inner.body, &|stmt| matches!(stmt, Stmt::For(Loop { kind: LoopKind::Serial, .. })));
    let copies = if has_sums && !is_guarded && count.count_ones() > 1 { count } else { 1 };
    let (zero, end, last_copy) = (exprs.idx(0), exprs.idx(lanes / copies), exprs.idx(copies));
    let var = exprs.new_loop_var(exprs[pixels.var].name.clone(), zero, end);
    exprs.set_location(var, exprs[pixels.var].location);
    let copy = exprs.new_loop_var(exprs[channels.var].name.clone(), zero, last_copy);
    let (lane, number) = (exprs.var(var), exprs.var(copy));
    let start = if copies > 1 { exprs.mul(number, end) } else { zero };
    let element = exprs.add(start, lane);
    let counters =
        [(exprs.var(pixels.var), exprs.div(element, count)), (exprs.var(channels.var), exprs.rem(element, count))];
    let mut flat = Block::new();
    Rewriter::new(exprs, pixels.var.min(channels.var), Map::from_iter(counters)).copy(&body, &mut flat);
    if copies > 1 {
        flat = vec![Stmt::For(Loop::new(copy, zero, last_copy, LoopKind::Unrolled, flat))];
    }
    Some(Loop::new(var, zero, end, LoopKind::Vector, flat))
}

/// What an expression depends on.
#[derive(Clone, Copy, Default)]
struct Uses {
    pixel: bool,
    channel: bool,
    /// It has passed through memory or a float.
    data: bool,
}

struct Survey {
    count: i64,
    oldest: VarId,
    channel: ExprId,
    pixel: ExprId,
    uses: Map<ExprId, Uses>,
    flat_accesses: i64,
    /// The work that depends on the pixel alone.
    repeated: i64,
}

impl Survey {
    fn new(exprs: &mut Exprs, pixel: VarId, channel: VarId, count: i64) -> Survey {
        let (oldest, pixel, channel) = (pixel.min(channel), exprs.var(pixel), exprs.var(channel));
        let uses =
            [(pixel, Uses { pixel: true, ..Uses::default() }), (channel, Uses { channel: true, ..Uses::default() })];
        Survey { count, oldest, channel, pixel, uses: Map::from_iter(uses), flat_accesses: 0, repeated: 0 }
    }

    fn of(&self, id: ExprId) -> Uses {
        self.uses.get(&id).copied().unwrap_or_default()
    }

    /// `None` unless the channels are independent of each other, and better off in one vector.
    fn gains(mut self, exprs: &mut Exprs, body: &Block) -> Option<()> {
        let (mut stmts, mut private, mut written) = (Vec::new(), Set::default(), Map::default());
        visit(body, &mut |stmt| stmts.push(stmt));
        for stmt in &stmts {
            match **stmt {
                Stmt::Allocate { buffer, memory: Memory::Register, .. } => {
                    private.insert(buffer);
                    self.uses.insert(exprs.var(buffer), Uses { pixel: true, channel: true, data: true });
                }
                Stmt::Store { buffer, .. } if private.contains(&buffer) => {}
                Stmt::Store { mode: StoreMode::Scan(..), .. } => return None,
                // Each iteration has one element of the buffer to itself.
                Stmt::Store { buffer, index, .. } => {
                    let mut rest = exprs.linear(index);
                    let mut own = rest.take_terms(|atom, _| exprs.may_use(atom, self.oldest)).terms;
                    own.sort_by_key(|term| term.1);
                    let is_flat = own[..] == [(self.channel, 1), (self.pixel, self.count)];
                    (is_flat && *written.entry(buffer).or_insert(index) == index).then_some(())?;
                    self.flat_accesses += 1;
                }
                Stmt::For(Loop { kind: LoopKind::Serial | LoopKind::Unrolled, .. }) => {}
                Stmt::If { .. } | Stmt::Assert { .. } | Stmt::Note(_) | Stmt::Probe { .. } => {}
                _ => return None,
            }
        }
        for id in exprs.reachable(&roots_in(body)) {
            let Some(&first) = exprs[id].args.first() else { continue };
            let buffer = exprs.as_var(first).filter(|buffer| exprs.op(id).is_load() && !private.contains(buffer));
            if let Some(index) = buffer.and_then(|buffer| written.get(&buffer)) {
                (exprs.op(id) == Op::Load && exprs[id].args[1] == *index).then_some(())?;
            }
            self.note(exprs, id, buffer.is_some())?;
        }
        // A branch or a loop that differs between channels would leave the vectors.
        let is_control = |stmt: &&&Stmt| matches!(stmt, Stmt::If { .. } | Stmt::For(_));
        let differs = stmts.iter().filter(is_control).flat_map(|stmt| stmt.exprs()).any(|&id| self.of(id).channel);
        // Separating or interleaving takes about a shuffle for each channel, in each channel.
        (!differs && !written.is_empty() && self.repeated <= self.count * self.flat_accesses).then_some(())
    }

    fn note(&mut self, exprs: &mut Exprs, id: ExprId, is_load: bool) -> Option<()> {
        let (op, args) = (exprs.op(id), exprs.args(id));
        let any = |test: fn(Uses) -> bool| args.iter().any(|&arg| test(self.of(arg)));
        let data = is_load || exprs.scalar(id).is_float() || any(|uses| uses.data);
        let uses = Uses { pixel: any(|uses| uses.pixel), channel: any(|uses| uses.channel), data: false };
        self.uses.insert(id, Uses { data: data && (uses.pixel || uses.channel), ..uses });
        if uses.pixel && !uses.channel && !matches!(exprs.scalar(id), Scalar::Idx | Scalar::Bool) {
            self.repeated += match op {
                _ if is_load => COST_OF_LOAD,
                Op::Math(_) | Op::RoughMath(_) | Op::Div | Op::Mod | Op::Sqrt => COST_OF_FUNCTION,
                _ => 1,
            };
        }
        if !is_load || !uses.pixel {
            return Some(());
        }
        let mut index = exprs.linear(args[1]);
        if let Op::LoadExtended(_, step) = op {
            index.add(exprs, args[2], step.into());
        }
        let (mut is_regular, mut is_interleaved) = (false, false);
        for &(atom, factor) in &index.terms {
            match self.of(atom) {
                Uses { pixel: true, channel: false, data: false } if factor.abs() <= 4 * MAX_CHANNELS => {
                    is_regular = true
                }
                Uses { pixel: true, channel: true, data: true } => {}
                Uses { pixel: true, .. } => return None,
                Uses { channel: true, .. } => is_interleaved |= atom == self.channel && factor.abs() == 1,
                _ => {}
            }
        }
        self.flat_accesses += i64::from(is_regular && is_interleaved);
        (!is_regular || !uses.channel || is_interleaved).then_some(())
    }
}
