//! `factor_scan`: cuts a scan into chunks that can run at once.
//!
//! Each chunk is scanned by itself, from the identity. What came before it is a scan of the chunks' totals, which is as many
//! times shorter as a chunk is long. The terms are worked out twice, which costs less than storing them.
//!
//! ```text
//! f(r) = f(r - 1) + t(r), r in m..m + n        within(v, u) = within(v - 1, u) + t(m + K u + v)
//!                                              totals(u) += t(m + K u + v)
//!                                              carries(u) = carries(u - 1) + totals(u - 1)
//!                                              f(m + K u + v) = f(m - 1) + carries(u) + within(v, u)
//! ```

use super::LoopId;
use crate::ir::loops::Running;
use crate::ir::{
    Diagnostic, Domain, DomainId, ExprId, Location, MAX_COORDINATE, MAX_RANK, Op, Program, Span, StageId, StageKind,
    Type, Update, UpdateId, VarId,
};

pub(super) struct Chunked {
    /// `within`, `totals` and `carries`.
    pub stages: [StageId; 3],
    /// Not yet in the scan's place.
    pub merge: UpdateId,
}

/// `update` is the one that has the loop `along`, if any does.
pub(super) fn factor_scan(
    program: &mut Program,
    update: Option<Update>,
    along: LoopId,
    size: u32,
    location: Location,
) -> Result<Chunked, Diagnostic> {
    let name = program.describe_loop(along);
    let refuse = |reason: &str, remedy: &str| {
        Diagnostic::new(location, format!("`factor_scan` cannot cut {name}: {reason}"), remedy)
    };
    let scan = update
        .filter(|update| update.loops[0] == along)
        .and_then(|update| Some((Running::of(program, &update)?, update)));
    if let Some((fault, remedy)) = scan.as_ref().and_then(|(running, _)| running.fault(program)) {
        return Err(refuse(&fault, remedy));
    }
    let Some((Running { operator, previous, terms }, update)) = scan else {
        let remedy = "set each point of a domain of one dimension to a sum, or a combiner's `apply`, of the point before and a term";
        return Err(refuse("it is not the loop of a scan by an associative operator", remedy));
    };
    if !(1..=MAX_COORDINATE).contains(&size.into()) || update.pure.len() + 2 > MAX_RANK {
        return Err(refuse(
            "the chunks are empty or too long, or the stage has too many dimensions",
            "use a size from 1 to 2^30",
        ));
    }
    let (id, size) = (update.definition.stage, i64::from(size));
    let (original, steps) = (program.stage(id).clone(), program.domain(update.domain.expect("a scan has one")).clone());
    let (Span { var, min, extent }, exprs) = (steps.spans[0], &mut program.exprs);
    let (chunk, pure) =
        (exprs.new_coordinate("chunk"), Vec::from_iter(update.pure.iter().map(|&d| original.coords[d])));
    let (offset, zero, length) = (exprs.new_coordinate("offset"), exprs.idx(0), exprs.idx(size));
    let (chunks, last) = (exprs.div_ceil(extent, size), exprs.sub(extent, 1));
    let mut maker = Maker { program, name: &original.name, location, pure: &pure };
    let identity = maker.program.identity_of(operator, &maker.program.element_types(id));

    // The last chunk repeats its last term, whose results are never used.
    let terms_at = |maker: &mut Maker, step: VarId| {
        let position = maker.position(chunk, size, step);
        let exprs = &mut maker.program.exprs;
        let position = exprs.min(position, last);
        let value = [(var, exprs.add(min, position))];
        Vec::from_iter(terms.iter().map(|&term| exprs.substitute_verbatim(term, &value)))
    };
    let (within, totals) =
        (maker.stage("within", &[offset, chunk], &identity), maker.stage("totals", &[chunk], &identity));
    let (domain, [step]) = maker.domain([(steps.name.as_str(), zero, length)]);
    let (terms, here) = (terms_at(&mut maker, step), maker.point(&[(step, 0), (chunk, 0)]));
    let values = maker.after(within, &[(step, -1), (chunk, 0)], operator, &terms);
    maker.program.add_update(within, update.location, here, (None, values), Some(domain));
    let here = maker.point(&[(chunk, 0)]);
    maker.program.add_update(totals, update.location, here, (Some(operator), terms), Some(domain));

    let (carries, one, rest) =
        (maker.stage("carries", &[chunk], &identity), maker.program.exprs.idx(1), maker.program.exprs.sub(chunks, 1));
    let (domain, [turn]) = maker.domain([("chunks", one, rest)]);
    let (total, here) = (maker.read(totals, &[(turn, -1)]), maker.point(&[(turn, 0)]));
    let values = maker.after(carries, &[(turn, -1)], operator, &total);
    maker.program.add_update(carries, location, here, (None, values), Some(domain));

    let (domain, [step, turn]) = maker.domain([(steps.name.as_str(), zero, length), ("chunks", zero, chunks)]);
    let (position, carry) = (maker.position(turn, size, step), maker.read(carries, &[(turn, 0)]));
    let (local, exprs) = (maker.read(within, &[(step, 0), (turn, 0)]), &mut program.exprs);
    let (at, exists) = (exprs.add(min, position), exprs.intern(Op::Le, Type::BOOL, &[position, last]));
    let [point, start] = [(&update.point, at), (&previous, min)].map(|(roots, value)| {
        Vec::from_iter(roots.iter().map(|&root| exprs.substitute_verbatim(root, &[(var, value)])))
    });
    program.domains[domain.index()].condition = exists;
    let before = program.combine(operator, &start, &carry);
    let values = program.combine(operator, &before, &local);
    let made = [step, turn].map(|var| program.new_loop(update.definition, program.exprs[var].name.clone()));
    let loops = [&made[..], &update.loops[1..]].concat();
    program.updates.push(Update { location, point, operator: None, values, domain: Some(domain), loops, ..update });
    Ok(Chunked { stages: [within, totals, carries], merge: UpdateId::new(program.updates.len() - 1) })
}

/// Makes stages that have some dimensions of their own, and then the scan's pure ones.
struct Maker<'a> {
    program: &'a mut Program,
    name: &'a str,
    location: Location,
    pure: &'a [VarId],
}

impl Maker<'_> {
    fn stage(&mut self, role: &str, own: &[VarId], identity: &[ExprId]) -> StageId {
        let (name, coords) = (format!("{}.{role}", self.name), [own, self.pure].concat());
        self.program.add_stage(name, self.location, StageKind::Plain, coords, identity.to_vec())
    }

    /// From a name, a start and an extent for each dimension.
    fn domain<const N: usize>(&mut self, spans: [(&str, ExprId, ExprId); N]) -> (DomainId, [VarId; N]) {
        let (name, exprs) = (spans[0].0.to_owned(), &mut self.program.exprs);
        let (spans, condition) =
            (spans.map(|(name, min, extent)| Span { var: exprs.new_coordinate(name), min, extent }), exprs.bool(true));
        (self.program.add_domain(Domain { name, spans: spans.into(), condition }), spans.map(|span| span.var))
    }

    fn position(&mut self, chunk: VarId, size: i64, step: VarId) -> ExprId {
        let exprs = &mut self.program.exprs;
        let (chunk, step) = (exprs.var(chunk), exprs.var(step));
        let start = exprs.mul(chunk, size);
        exprs.add(start, step)
    }

    /// `own` has variables with their offsets.
    fn point(&mut self, own: &[(VarId, i64)]) -> Vec<ExprId> {
        let coordinate = |(var, offset): (VarId, i64)| {
            let value = self.program.exprs.var(var);
            self.program.exprs.add(value, offset)
        };
        own.iter().copied().chain(self.pure.iter().map(|&var| (var, 0))).map(coordinate).collect()
    }

    fn read(&mut self, stage: StageId, own: &[(VarId, i64)]) -> Vec<ExprId> {
        let point = self.point(own);
        self.program.read(stage, &point)
    }

    /// A point of the stage, combined with `terms`.
    fn after(
        &mut self,
        stage: StageId,
        own: &[(VarId, i64)],
        operator: crate::ir::Operator,
        terms: &[ExprId],
    ) -> Vec<ExprId> {
        let earlier = self.read(stage, own);
        self.program.combine(operator, &earlier, terms)
    }
}
