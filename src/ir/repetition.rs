//! Repeated stages, whose one update is a step that reads all of the step before.
//!
//! A step reads the old values through inputs that no caller passes, so stages still form no cycle. The stages that depend on
//! those inputs are the step's *body*, and are computed anew in each step.

use indexmap::IndexSet;

use super::{
    DefinitionId, DomainId, ExprId, Exprs, Interval, Map, Op, Program, Source, StageId, StageKind, VarId, recurse,
};

#[derive(Clone, Debug)]
pub struct Repeated {
    /// The box over which the stage exists. Its update has the domain of the steps.
    pub domain: DomainId,
    /// Whether to stop after a step that changes nothing.
    pub may_settle: bool,
}

/// What makes an input the state of a repeated stage.
#[derive(Clone, Copy, Debug)]
pub struct State {
    pub stage: StageId,
    /// Which value of its tuple. `None` for the number of the step, which has no dimensions.
    pub value: Option<u8>,
}

/// For each dimension of a stage: the dimension of the repeated stage that its coordinate follows, and how far it strays.
type Tethers = Vec<Option<(usize, i64)>>;

impl Program {
    pub fn repeated(&self, id: StageId) -> Option<&Repeated> {
        if let StageKind::Repeated(repeated) = &self.stage(id).kind { Some(repeated) } else { None }
    }

    pub fn state(&self, source: Source) -> Option<State> {
        if let Source::Input(id) = source { self.input(id).state } else { None }
    }

    /// For each stage that is part of a step, the repeated stages whose steps those are. `order` has producers first.
    pub fn steps_around(&self, order: &[StageId]) -> Map<StageId, IndexSet<StageId>> {
        let mut all: Map<StageId, IndexSet<StageId>> = Map::default();
        for &id in order.iter().filter(|_| self.inputs.iter().any(|input| input.state.is_some())) {
            let mut around = IndexSet::new();
            for source in self.sources_read_by(id) {
                around.extend(self.state(source).map(|state| state.stage));
                around.extend(source.stage().and_then(|producer| all.get(&producer)).into_iter().flatten());
            }
            around.shift_remove(&id);
            all.extend((!around.is_empty()).then_some((id, around)));
        }
        all
    }

    /// The stages of a step's body, producers first.
    pub fn body_of_step(&self, id: StageId) -> Vec<StageId> {
        let mut order = self.stage_order(&[id], &Map::default()).unwrap_or_default();
        let around = self.steps_around(&order);
        order.retain(|stage| around.get(stage).is_some_and(|steps| steps.contains(&id)));
        order
    }

    /// In each dimension, how far from a point its step reads the old values, if that has a bound. The arena gains scratch nodes.
    pub fn reach_of_step(&mut self, id: StageId) -> Vec<Option<i64>> {
        let (rank, repeated) = (self.stage(id).coords.len(), self.repeated(id).expect("it is repeated").clone());
        let (mut done, body) = (Map::default(), self.body_of_step(id));
        // Out of order, the points around those that a step needs see the values of other steps, which an effect would show.
        if repeated.may_settle || body.iter().chain([&id]).any(|&stage| self.has_effects(stage)) {
            return vec![None; rank];
        }
        let edges = self.domain(repeated.domain).spans.clone().into_iter().map(|span| {
            let [min, extent] = [span.min, span.extent].map(|end| self.exprs.simplified(end, &mut done));
            Interval::from_extent(&mut self.exprs, min, extent)
        });
        let edges: Vec<Interval> = edges.collect();
        let own: Tethers = (0..rank).map(|d| Some((d, 0))).collect();
        let (mut tethers, mut state) = (Map::from_iter([(id, own.clone())]), own);
        let definitions = body.iter().rev().flat_map(|&stage| self.definitions_of(stage));
        for reader in Vec::from_iter([DefinitionId { stage: id, index: 1 }].into_iter().chain(definitions)) {
            let stage = self.stage(reader.stage).clone();
            // A point of any other stage may depend on all of a dimension.
            let is_local = |d: &usize| match stage.kind {
                StageKind::Plain | StageKind::Reduction | StageKind::Unwritten => {
                    self.definitions_of(reader.stage).all(|each| self.pure_dims(each).contains(d))
                }
                _ => reader.stage == id,
            };
            let known = tethers.get(&reader.stage).into_iter().flatten().enumerate().filter(|(d, _)| is_local(d));
            let vars = Vec::from_iter(known.filter_map(|(d, &tether)| Some((stage.coords[d], tether?))));
            let domain = self.update_at(reader).and_then(|update| update.domain).filter(|_| reader.stage != id);
            let mut taps = Vec::new();
            for span in domain.map_or(Vec::new(), |domain| self.domain(domain).spans.clone()) {
                let [min, extent] = [span.min, span.extent].map(|end| self.exprs.simplified(end, &mut done));
                let last = Interval::from_extent(&mut self.exprs, min, extent).hi;
                taps.push((span.var, self.exprs.lower_bound(min).abs().max(self.exprs.upper_bound(last).abs())));
            }
            for read in self.exprs.reads_in(&self.roots_of(reader)) {
                let Op::Call(source) = self.exprs.op(read) else { continue };
                let point = self.exprs.args(read).into_iter().map(|at| {
                    let coordinate = self.exprs.simplified(at, &mut done);
                    tether(&self.exprs, coordinate, &vars, &taps, &edges)
                });
                let point: Tethers = point.collect();
                let all = match source.stage().filter(|producer| *producer != reader.stage && body.contains(producer)) {
                    Some(producer) => tethers.entry(producer).or_insert_with(|| point.clone()),
                    None if self.state(source).is_some_and(|it| it.stage == id) => &mut state,
                    None => continue,
                };
                for (all, one) in all.iter_mut().zip(point) {
                    *all = all.zip(one).filter(|(all, one)| all.0 == one.0).map(|(all, one)| (all.0, all.1.max(one.1)));
                }
            }
        }
        state.into_iter().map(|tether| Some(tether?.1)).collect()
    }
}

/// `taps` are a domain's variables with their greatest magnitudes, and `edges` the repeated stage's box.
fn tether(
    exprs: &Exprs,
    coordinate: ExprId,
    vars: &[(VarId, (usize, i64))],
    taps: &[(VarId, i128)],
    edges: &[Interval],
) -> Option<(usize, i64)> {
    // The point lies in the box, so a clamp to that brings a coordinate no further from it.
    if let (op @ (Op::Min | Op::Max), &[a, b]) = (exprs.op(coordinate), &exprs[coordinate].args[..]) {
        return [[a, b], [b, a]].into_iter().find_map(|[value, end]| {
            let is_edge = |edge: &Interval| end == if op == Op::Min { edge.hi } else { edge.lo };
            edges.iter().any(is_edge).then_some(())?;
            recurse(|| tether(exprs, value, vars, taps, edges)).filter(|&(d, _)| is_edge(&edges[d]))
        });
    }
    let sum = exprs.linear(coordinate);
    let (mut followed, mut distance) = (None, i128::from(sum.constant).abs());
    for (atom, factor) in sum.terms {
        let var = exprs.as_var(atom)?;
        match vars.iter().find(|each| each.0 == var) {
            Some(&(_, (d, stray))) if factor == 1 && followed.replace(d).is_none() => distance += i128::from(stray),
            _ => distance += i128::from(factor).abs() * taps.iter().find(|tap| tap.0 == var)?.1.min(1 << 32),
        }
    }
    Some((followed?, i32::try_from(distance).ok()?.into()))
}
