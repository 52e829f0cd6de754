//! Checks that the final loops of a definition keep the order of the iterations that touch one point.
//!
//! Each conflict is split by the variable in which its iterations first differ, which says which of them came first. Its
//! distances then go through the splits, fuses and skews. From the outermost loop in, the second iteration must never be
//! in an earlier iteration of the first loop in which they differ. That loop *carries* the conflict, and must be serial.

use super::conflicts::Conflict;
use super::distances::{Distances, FAR, Relation};
use super::{Axis, AxisId, Freedom, Nest, Transform};
use crate::ir::{Diagnostic, Location, LoopKind, Operator, Program, StageKind};

/// What the final loops do with one conflict.
#[derive(Clone, Copy)]
enum Event {
    Carries(AxisId),
    Reverses(AxisId),
}

impl Nest {
    /// Sets `Axis::carries` for the loops as they now stand.
    pub fn find_carriers(&mut self) {
        self.events();
    }

    /// Each with the position of its conflict.
    fn events(&mut self) -> Vec<(usize, Event)> {
        let mut events = Vec::new();
        for (position, conflict) in self.dependence.conflicts.iter().enumerate() {
            let mut alike = Some(conflict.distances.clone());
            for &(variable, _) in &self.dependence.sweep {
                let Some(distances) = alike else { break };
                let [later, earlier] = [[1, FAR], [-FAR, -1]].map(|bounds| distances.with(variable, bounds));
                for forward in later.into_iter().chain(earlier.map(|it| it.reversed())) {
                    events.extend(self.follow(forward).into_iter().map(|event| (position, event)));
                }
                alike = distances.with(variable, [0, 0]);
            }
        }
        for &(_, event) in &events {
            let (Event::Carries(axis) | Event::Reverses(axis)) = event;
            self.axes[axis].carries = true;
        }
        events
    }

    /// `distances` are from an iteration to a later one.
    fn follow(&self, mut distances: Distances) -> Vec<Event> {
        let (variables, first_made) = (self.demands.len(), distances.len());
        let unknown = |axis: AxisId| if axis < variables { axis } else { axis - variables + first_made };
        let sum = |terms: &[(AxisId, i64)]| {
            Relation::Sum(terms.iter().map(|&(axis, factor)| (unknown(axis), factor.into())).collect(), 0)
        };
        // Transforms made their axes in this order.
        for transform in &self.transforms {
            match *transform {
                Transform::Split { whole, outer, inner, size: Some(_), .. } => {
                    [FAR; 2].into_iter().for_each(|most| _ = distances.add(most));
                    distances.relate(Relation::Fused {
                        inner: unknown(inner),
                        outer: unknown(outer),
                        fused: unknown(whole),
                    });
                }
                Transform::Split { whole, outer, inner, factor, .. } => {
                    [FAR, i128::from(factor) - 1].into_iter().for_each(|most| _ = distances.add(most));
                    distances.relate(sum(&[(whole, -1), (outer, factor), (inner, 1)]));
                }
                Transform::Fuse { inner, outer, .. } => {
                    let fused = distances.add(FAR);
                    distances.relate(Relation::Fused { inner: unknown(inner), outer: unknown(outer), fused });
                }
                Transform::Skew { inner, outer, wave, step, factor, .. } => {
                    [FAR; 2].into_iter().for_each(|most| _ = distances.add(most));
                    distances.relate(sum(&[(wave, -1), (inner, 1), (outer, factor)]));
                    // Unless the skew is slanted, that is so only within one wave. But then all the loops over waves lie outside.
                    distances.relate(sum(&[(step, -1), (outer, 1)]));
                }
                Transform::Unit => _ = distances.add(0),
            }
        }
        let (mut events, mut alike) = (Vec::new(), distances.settled());
        for &axis in &self.order {
            let Some(distances) = alike else { break };
            events.extend(distances.with(unknown(axis), [-FAR, -1]).map(|_| Event::Reverses(axis)));
            events.extend(distances.with(unknown(axis), [1, FAR]).map(|_| Event::Carries(axis)));
            alike = distances.with(unknown(axis), [0, 0]);
        }
        events
    }

    pub(super) fn check_dependences(&mut self, program: &Program) -> Result<(), Diagnostic> {
        let is_plain = self.last_move.is_none() && self.loops().all(|axis| axis.kind == LoopKind::Serial);
        if is_plain && self.definition.index > 0 {
            return Ok(());
        }
        for (conflict, event) in self.events() {
            let conflict = &self.dependence.conflicts[conflict];
            let (Event::Carries(axis) | Event::Reverses(axis)) = event;
            let Axis { kind, method, location, .. } = self.axes[axis];
            let (method, location) = match (event, self.last_move) {
                (Event::Reverses(_), Some(step)) => step,
                _ if matches!(kind, LoopKind::Serial | LoopKind::Unrolled) || self.is_scanned(axis) => continue,
                _ => (method, location),
            };
            if kind.is_concurrent() && self.dependence.freedom != Freedom::None {
                self.check_threads_may_meet(program, axis)?;
            }
            self.check_order_is_free(program, conflict, axis, method, location)?;
            self.keeps_order &= matches!(event, Event::Carries(_));
        }
        Ok(())
    }

    fn check_order_is_free(
        &self,
        program: &Program,
        conflict: &Conflict,
        axis: AxisId,
        method: &str,
        location: Location,
    ) -> Result<(), Diagnostic> {
        let (reason, remedy) = match self.dependence.freedom {
            Freedom::None => self.explain(program, conflict),
            Freedom::ExactFloats => (
                "floats would round differently".into(),
                "opt in with `atomic` or `rfactor`, or with `fast_math` if no coordinate depends on it",
            ),
            Freedom::Reorder | Freedom::Atomic => return Ok(()),
        };
        let (name, owner) = (self.axes[axis].name.trim_end_matches(".lanes"), program.describe(self.definition));
        let cause = format!("`{method}` of loop `{name}` would change the result of {owner}: {reason}");
        Err(Diagnostic::new(location, cause, remedy))
    }

    /// A reason and a remedy.
    fn explain(&self, program: &Program, conflict: &Conflict) -> (String, &'static str) {
        let (stage, update) = (program.stage(self.definition.stage), program.update_at(self.definition));
        if matches!(stage.kind, StageKind::Repeated(_)) {
            let remedy = "keep the loop over steps outermost, or `skew` it by as far as a step reads, if that has no `print` or `require`";
            return ("each step reads what the one before it wrote".into(), remedy);
        }
        let access = |point| program.show_access(self.definition.stage, point);
        let written = access(&conflict.written);
        match (&conflict.read, update.and_then(|update| program.why_ordered(update))) {
            (None, Some(explained)) => explained,
            (None, None) => (
                format!("two iterations can write the same point `{written}`, and the last must win"),
                "apply it to another loop, or write the update with an operator such as `add`, without reading the stage",
            ),
            (Some(read), _) => {
                let remedy = match (update, program.loops_of(self.definition).len()) {
                    (None, ..=1) => "keep the loop serial, or write an update for `factor_scan`",
                    (None, _) => "apply it to another loop, or `skew` two loops",
                    _ => {
                        "apply it to another loop, `skew` two loops, or use an operator such as `add` without reading the stage"
                    }
                };
                (format!("`{}` can read what another iteration writes as `{written}`", access(read)), remedy)
            }
        }
    }

    fn check_threads_may_meet(&self, program: &Program, axis: AxisId) -> Result<(), Diagnostic> {
        let (types, Axis { name, method, location, .. }) =
            (program.element_types(self.definition.stage), &self.axes[axis]);
        let is_one_at_a_time = match program.update_at(self.definition).and_then(|update| update.operator) {
            Some(Operator::Combiner(id)) => {
                types.len() == 1 || program.combiner(id).operators(&program.exprs).is_some()
            }
            _ => true,
        };
        let remedy = match () {
            () if !is_one_at_a_time => "use `rfactor`; the values of a tuple cannot change together in one atomic step",
            () if self.dependence.freedom != Freedom::Atomic => "make the update `atomic`, or use `rfactor`",
            () => return Ok(()),
        };
        let (owner, cause) =
            (program.describe(self.definition), "would make threads race: they could update one point");
        let cause = format!("`{method}` {cause} from different iterations of loop `{name}` of {owner}");
        Err(Diagnostic::new(*location, cause, remedy))
    }
}
