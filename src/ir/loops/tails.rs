//! Turns the tail strategies that need no guard into demands on a definition's extents.

use super::{AxisId, Nest, Transform};
use crate::ir::{Diagnostic, Location, MAX_COORDINATE, Program, Tail};

/// What the extent of one of a definition's variables must be.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub multiple_of: i64,
    pub at_least: i64,
    pub location: Location,
}

pub(super) fn resolve(program: &Program, nest: &mut Nest) -> Result<(), Diagnostic> {
    let constants = constant_extents(nest);
    for position in 0..nest.transforms.len() {
        let Transform::Split { whole, factor, size, tail: Some(tail), .. } = nest.transforms[position] else {
            continue;
        };
        let refuse = |reason: &str, remedy: &str| {
            let (name, owner) = (&nest.axes[whole].name, program.describe(nest.definition));
            let cause =
                format!("the split of loop `{name}` of {owner} cannot have the tail {:?}: {reason}", tail.value);
            Err(Diagnostic::new(tail.location, cause, remedy))
        };
        match (tail.value, constants[whole]) {
            (Tail::Guard, _) => continue,
            _ if size.is_some() => return refuse("its size is given at run time", "use `Tail::Guard`"),
            _ if program.recursion(nest.definition.stage).is_some() => {
                return refuse("a recursion needs each point in its turn", "use `Tail::Guard`");
            }
            (Tail::ShiftInwards, _) if nest.definition.index > 0 => {
                return refuse("some points would be updated twice", "use `Tail::RoundUp` or `Tail::Guard`");
            }
            (Tail::ShiftInwards, _) if nest.any_loop_from(whole, |axis| axis.kind.is_concurrent()) => {
                // Two threads would write the same points.
                if let Transform::Split { tail: Some(tail), .. } = &mut nest.transforms[position] {
                    tail.value = Tail::Guard;
                }
                continue;
            }
            (Tail::ShiftInwards, Some(extent)) if extent >= factor => continue,
            (Tail::RoundUp, Some(extent)) if extent % factor == 0 => continue,
            (_, Some(extent)) => {
                let reason = format!("pieces of {factor} would run past its {extent} iterations");
                return refuse(&reason, "choose factors that divide each other, or use `Tail::Guard`");
            }
            (_, None) => {}
        }
        let (variable, above) = outer_chain(nest, whole);
        let size = above.iter().fold(factor, |size, &(_, factor)| size.saturating_mul(factor));
        if variable >= nest.demands.len() {
            return refuse(
                "it comes from a `fuse`, a `skew` or a `split_by`",
                "split before that, or use `Tail::Guard`",
            );
        }
        if size > MAX_COORDINATE {
            return refuse("no extent is as large as a piece", "use smaller factors");
        }
        let demand =
            nest.demands[variable].get_or_insert(Demand { multiple_of: 1, at_least: 1, location: tail.location });
        if tail.value == Tail::ShiftInwards {
            demand.at_least = demand.at_least.max(size);
            continue;
        }
        // Whole pieces of the outer loop are whole pieces of each split that led to it.
        demand.multiple_of = demand.multiple_of.max(size);
        for (position, _) in above {
            if let Transform::Split { tail: slot, .. } = &mut nest.transforms[position] {
                *slot = Some(tail);
            }
        }
    }
    Ok(())
}

/// By axis, the extents that follow from the factors alone.
fn constant_extents(nest: &Nest) -> Vec<Option<i64>> {
    let mut extents: Vec<Option<i64>> = vec![None; nest.demands.len()];
    for transform in &nest.transforms {
        match *transform {
            Transform::Split { size: Some(_), .. } => extents.extend([None; 2]),
            Transform::Split { whole, factor, .. } => {
                extents.extend([extents[whole].map(|extent| (extent - 1) / factor + 1), Some(factor)])
            }
            Transform::Skew { .. } => extents.extend([None; 2]),
            Transform::Unit => extents.push(Some(1)),
            Transform::Fuse { inner, outer, .. } => {
                extents.push(extents[inner].zip(extents[outer]).and_then(|(a, b)| a.checked_mul(b)))
            }
        }
    }
    extents
}

/// The axis that `axis` is the outer part of, at any remove, and the positions and factors of those splits.
fn outer_chain(nest: &Nest, mut axis: AxisId) -> (AxisId, Vec<(usize, i64)>) {
    let mut splits = Vec::new();
    for (position, transform) in nest.transforms.iter().enumerate().rev() {
        if let Transform::Split { whole, outer, factor, size: None, .. } = *transform
            && outer == axis
        {
            splits.push((position, factor));
            axis = whole;
        }
    }
    (axis, splits)
}
