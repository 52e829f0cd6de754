//! Any constant shuffle of two registers, by the cheapest instructions that its pattern allows.

use iced_x86::Mnemonic::{self, *};

use super::Selector;
use crate::codegen::x86::machine::{Arg, Form, Reg, VECTOR};
use crate::ir::{Features, Op, Scalar};

/// For each part of the result, its number in the two registers end to end. `None` stands for any.
type Indices = Vec<Option<u32>>;

/// Most instructions move bytes only within a segment of this many, which Intel calls a 128-bit lane.
const SEGMENT: u32 = 16;
/// An index for which `vpshufb` gives zero.
const ZERO: u8 = 0x80;

/// Each interleaves lanes of so many bytes, from the lower or the upper half of each segment.
const UNPACKS: [(u32, [Mnemonic; 2]); 4] = [
    (1, [Vpunpcklbw, Vpunpckhbw]),
    (2, [Vpunpcklwd, Vpunpckhwd]),
    (4, [Vpunpckldq, Vpunpckhdq]),
    (8, [Vpunpcklqdq, Vpunpckhqdq]),
];

fn follows(indices: &Indices, pattern: impl Fn(u32) -> u32) -> bool {
    (0..).zip(indices).all(|(byte, index)| index.is_none_or(|index| index == pattern(byte)))
}

fn keeps_to_segments(indices: &Indices) -> bool {
    (0..).zip(indices).all(|(byte, index)| index.is_none_or(|index| index / SEGMENT == byte / SEGMENT))
}

/// The same indices in lanes of `size` bytes, if bytes stay together so.
fn in_lanes(indices: &Indices, size: u32) -> Option<Indices> {
    let lane = |bytes: &[Option<u32>]| {
        let lane = bytes.iter().flatten().next().map(|index| index / size);
        (0..)
            .zip(bytes)
            .all(|(byte, index)| index.is_none_or(|index| Some(index) == lane.map(|lane| lane * size + byte)))
            .then_some(lane)
    };
    indices.chunks(size as usize).map(lane).collect()
}

/// The byte that interleaving lanes of `size` bytes takes, from one half of each `segment` of two registers.
fn interleaved(byte: u32, size: u32, half: u32, segment: u32, bytes: u32) -> u32 {
    let lane = byte % segment / size;
    lane % 2 * bytes + byte / segment * segment + half * segment / 2 + lane / 2 * size + byte % size
}

/// Two bits or more for each index.
fn immediate(indices: &Indices, bits: usize) -> Arg {
    Arg::Immediate(indices.iter().enumerate().map(|(lane, index)| i64::from(index.unwrap_or(0)) << (lane * bits)).sum())
}

impl Selector<'_> {
    /// The registers have `bytes` bytes. Those of the result past the indices hold anything.
    pub fn shuffle_bytes(&mut self, sources: [Reg; 2], bytes: u32, indices: impl Iterator<Item = u32>) -> Reg {
        self.shuffle_some_bytes(sources, bytes, indices.map(Some).collect())
    }

    pub fn shuffle_some_bytes(&mut self, sources: [Reg; 2], bytes: u32, mut indices: Indices) -> Reg {
        indices.resize(bytes as usize, None);
        self.shuffle(sources, indices)
    }

    /// For a second register of zeros, if the bytes of the first stay in their segments.
    pub fn among_zeros(&mut self, value: Reg, bytes: u32, indices: &Indices) -> Option<Reg> {
        let mut own: Indices = indices.iter().map(|index| index.filter(|&index| index < bytes)).collect();
        own.resize(bytes as usize, None);
        keeps_to_segments(&own).then(|| self.within_segments(value, &own))
    }

    fn shuffle(&mut self, [mut a, mut b]: [Reg; 2], mut indices: Indices) -> Reg {
        let bytes = indices.len() as u32;
        match [0, 1].map(|source| indices.iter().flatten().any(|index| index / bytes == source)) {
            [_, false] => b = a,
            [false, true] => a = b,
            [true, true] => {}
        }
        if a == b {
            indices.iter_mut().flatten().for_each(|index| *index %= bytes);
            if follows(&indices, |byte| byte) {
                return a;
            }
            if keeps_to_segments(&indices) {
                return self.within_segments(a, &indices);
            }
        }
        for (size, unpacks) in UNPACKS {
            for half in 0..2 {
                if follows(&indices, |byte| interleaved(byte, size, half, SEGMENT, bytes)) {
                    return self.binary(unpacks[half as usize], bytes, a, Arg::Any(b, bytes));
                }
                if !self.is_avx512() && follows(&indices, |byte| interleaved(byte, size, half, bytes, bytes)) {
                    let unpacked = unpacks.map(|unpack| self.binary(unpack, bytes, a, Arg::Any(b, bytes)));
                    let segments = (0..bytes).map(|byte| byte / SEGMENT * bytes + half * SEGMENT + byte % SEGMENT);
                    return self.shuffle_bytes(unpacked, bytes, segments);
                }
            }
        }
        let whole_lanes = match self.is_avx512() {
            true => self.permute_avx512(a, b, &indices),
            false => (self.in_pairs(a, b, &indices))
                .or_else(|| self.permute_avx2(a, b, &indices))
                .or_else(|| self.blend_bytes(a, b, &indices)),
        };
        whole_lanes.unwrap_or_else(|| self.in_rounds([a, b], &indices))
    }

    /// Bytes with no index are zero.
    pub fn within_segments(&mut self, value: Reg, indices: &Indices) -> Reg {
        let control: Vec<u8> =
            indices.iter().map(|index| index.map_or(ZERO, |index| (index % SEGMENT) as u8)).collect();
        let bytes = indices.len() as u32;
        let control = self.constant_operand(&control, bytes);
        self.binary(Vpshufb, bytes, value, control)
    }

    fn index_vector(&mut self, lanes: &Indices, size: u32) -> Reg {
        let lane_bytes =
            |lane: &Option<u32>| u64::from(lane.unwrap_or(0)).to_le_bytes().into_iter().take(size as usize);
        self.constant_register(&lanes.iter().flat_map(lane_bytes).collect::<Vec<u8>>())
    }

    fn permute_avx512(&mut self, a: Reg, b: Reg, indices: &Indices) -> Option<Reg> {
        let permutes = [(8, Vpermq, Vpermt2q), (4, Vpermd, Vpermt2d), (2, Vpermw, Vpermt2w), (1, Vpermb, Vpermt2b)];
        let mut usable = permutes.into_iter().filter(|each| each.0 > 1 || self.features.contains(Features::VBMI));
        let (lanes, (size, of_one, of_two)) = usable.find_map(|each| Some((in_lanes(indices, each.0)?, each)))?;
        let (control, bytes) = (self.index_vector(&lanes, size), indices.len() as u32);
        if a == b {
            return Some(self.binary(of_one, bytes, control, Arg::Any(a, bytes)));
        }
        let args = [Arg::Reg(a, bytes), Arg::Reg(control, bytes), Arg::Any(b, bytes)];
        Some(self.compute(Form::InPlace(of_two), VECTOR, bytes, &args))
    }

    /// `vshufps` fills each segment with two words from that of one register, and then two from the other's.
    fn in_pairs(&mut self, a: Reg, b: Reg, indices: &Indices) -> Option<Reg> {
        let (words, bytes) = (in_lanes(indices, 4)?, indices.len() as u32);
        let is_blend = (0..).zip(&words).all(|(lane, word)| word.is_none_or(|word| word % (bytes / 4) == lane));
        let control: Indices =
            (0..4).map(|lane| words[lane..].iter().step_by(4).find_map(|&word| Some(word? % 4))).collect();
        let word = |first: u32, lane: u32| {
            (lane % 4 / 2 + first) % 2 * bytes / 4 + lane / 4 * 4 + control[lane as usize % 4].unwrap_or(0)
        };
        let first = (0..2).find(|&first| a != b && !is_blend && follows(&words, |lane| word(first, lane)))?;
        let [low, high] = if first == 0 { [a, b] } else { [b, a] };
        Some(self.vector(Vshufps, bytes, &[Arg::Reg(low, bytes), Arg::Any(high, bytes), immediate(&control, 2)]))
    }

    /// For two registers of which one has its bytes in place.
    fn blend_bytes(&mut self, a: Reg, b: Reg, indices: &Indices) -> Option<Reg> {
        let bytes = indices.len() as u32;
        let from = |source: u32| -> Indices { indices.iter().map(|at| at.filter(|at| at / bytes == source)).collect() };
        (0..2).find(|&source| a != b && follows(&from(source), |byte| source * bytes + byte))?;
        let [first, second] = [0, 1].map(|source| self.shuffle([a, b], from(source)));
        let mask: Vec<u8> = from(1).iter().map(|index| if index.is_some() { 0xff } else { 0 }).collect();
        let mask = Arg::Reg(self.constant_register(&mask), bytes);
        Some(self.vector(Vpblendvb, bytes, &[Arg::Reg(first, bytes), Arg::Any(second, bytes), mask]))
    }

    fn permute_avx2(&mut self, a: Reg, b: Reg, indices: &Indices) -> Option<Reg> {
        let (words, bytes) = (in_lanes(indices, 4)?, indices.len() as u32);
        if let Some(segments) = in_lanes(indices, SEGMENT) {
            return Some(self.vector(
                Vperm2i128,
                bytes,
                &[Arg::Reg(a, bytes), Arg::Any(b, bytes), immediate(&segments, 4)],
            ));
        }
        if a != b {
            let from =
                |source: u32| indices.iter().map(|index| index.filter(|index| index / bytes == source)).collect();
            let [first, second] = [0, 1].map(|source| self.shuffle([a, b], from(source)));
            let sources = words.iter().map(|word| word.map(|word| word * 4 / bytes)).collect();
            return Some(self.vector(
                Vpblendd,
                bytes,
                &[Arg::Reg(first, bytes), Arg::Any(second, bytes), immediate(&sources, 1)],
            ));
        }
        Some(match in_lanes(indices, 8) {
            Some(lanes) => self.vector(Vpermq, bytes, &[Arg::Any(a, bytes), immediate(&lanes, 2)]),
            None => {
                let control = self.index_vector(&words, 4);
                self.binary(Vpermd, bytes, control, Arg::Any(a, bytes))
            }
        })
    }

    /// Each round permutes into every segment as many of its source lanes as fit, and shuffles their bytes there.
    fn in_rounds(&mut self, sources: [Reg; 2], indices: &Indices) -> Reg {
        let (bytes, size) = (indices.len() as u32, if self.is_avx512() { 2 } else { SEGMENT });
        let room = (SEGMENT / size) as usize;
        let needed = |(segment, indices): (u32, &[Option<u32>])| {
            let mut lanes: Vec<u32> = indices.iter().flatten().map(|index| index / size).collect();
            // Those that are in the right segment already come first, which may save moving them.
            lanes.sort_unstable_by_key(|&lane| (lane * size % bytes / SEGMENT != segment, lane));
            lanes.dedup();
            lanes
        };
        let needed: Vec<Vec<u32>> = (0..).zip(indices.chunks(SEGMENT as usize)).map(needed).collect();
        let mut result = None;
        for round in 0..needed.iter().map(|lanes| lanes.len().div_ceil(room)).max().unwrap_or(0) {
            let brought = |byte: u32| needed[(byte / SEGMENT) as usize].chunks(room).nth(round).unwrap_or_default();
            let bring =
                |byte: u32| brought(byte).get((byte % SEGMENT / size) as usize).map(|lane| lane * size + byte % size);
            let find = |byte: u32| {
                let index = indices[byte as usize]?;
                brought(byte)
                    .iter()
                    .position(|&lane| lane == index / size)
                    .map(|lane| lane as u32 * size + index % size)
            };
            let near = self.shuffle(sources, (0..bytes).map(bring).collect());
            let shuffled = self.within_segments(near, &(0..bytes).map(find).collect());
            let ty = Scalar::U8.lanes(bytes as u16);
            result = Some(result.map_or(shuffled, |so_far| self.on_registers(Op::Or, ty, so_far, shuffled)));
        }
        result.expect("some byte is shuffled")
    }
}
