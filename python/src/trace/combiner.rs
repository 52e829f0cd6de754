//! Associative operators of the user's own.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tintype::{AnyCombiner, AnyExpr, Owned};

use super::number::{conform, objects, pack};
use super::update::{Combination, Origin};
use super::{Expr, Number, Trace, Ty};
use crate::errors::{or_unwind, raise};

/// The fields of a `tintype_lang.Combiner`, which has no types until it is used.
#[derive(FromPyObject)]
pub struct Combiner {
    name: String,
    combine: Py<PyAny>,
    identity: Py<PyAny>,
    commutative: bool,
    trusted: bool,
}

impl Combiner {
    /// With the types that it then has: those of the values, promoted with the identity's.
    pub fn for_values<'g>(
        &self,
        py: Python<'g>,
        trace: &'g Trace,
        values: &[Number<'g>],
    ) -> PyResult<(AnyCombiner<'g>, Vec<Ty>)> {
        let (identity, is_tuple) = (self.identity.bind(py), self.identity.bind(py).is_instance_of::<PyTuple>());
        let (identity, what) = (Number::extract_all(trace, identity)?, format!("combiner `{}`", self.name));
        if identity.len() != values.len() {
            raise!(
                PyValueError,
                "{what} has {} values, but is given {}; give one for each",
                identity.len(),
                values.len()
            );
        }
        let types = Vec::from_iter(identity.iter().zip(values).map(|(&a, &b)| Number::common_type(&[a, b]).stored()));
        let combine = |earlier: &[AnyExpr<'g>], later: &[AnyExpr<'g>]| {
            let operand = |values| pack(py, objects(py, trace, values, &types)?, is_tuple);
            let result = self.combine.bind(py).call1((operand(earlier)?, operand(later)?))?;
            conform(&Number::extract_all(trace, &result)?, &types, &what)
        };
        let identity = conform(&identity, &types, &what)?;
        let mut combiner = trace.graph.any_combiner(&self.name, &identity, |a, b| or_unwind(combine(a, b)));
        if self.commutative {
            combiner = combiner.commutative();
        }
        Ok((if self.trusted { combiner.trusted() } else { combiner }, types))
    }
}

#[pyfunction]
pub fn combine<'py>(combiner: Combiner, earlier: &Bound<'py, PyAny>, later: &Bound<'py, PyAny>) -> PyResult<Py<PyAny>> {
    let (py, is_tuple) = (earlier.py(), earlier.is_instance_of::<PyTuple>());
    Trace::statement(py, |trace, _| {
        let (earlier, what) = (Number::extract_all(trace, earlier)?, format!("combiner `{}`", combiner.name));
        let (combiner, types) = combiner.for_values(py, trace, &earlier)?;
        let (earlier, later) =
            (conform(&earlier, &types, &what)?, conform(&Number::extract_all(trace, later)?, &types, &what)?);
        let results = combiner.any_apply(&earlier, &later);
        let [earlier, later] = [earlier, later].map(|values| values.into_iter().map(Owned::new).collect());
        let whole = Arc::new(Combination { combiner: Owned::new(combiner), earlier, later });
        let object = |(position, (&value, &ty))| {
            let origin = Origin::Combination(Arc::clone(&whole), position);
            Ok(Bound::new(py, Expr::new(Number::varying(py, trace, value, ty)).with_origin(Some(origin)))?.into_any())
        };
        let results = results.iter().zip(&types).enumerate().map(object).collect::<PyResult<_>>()?;
        Ok(pack(py, results, is_tuple)?.unbind())
    })
}
