//! Every operation on values, by its name in NumPy where it has one.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tintype::AnyExpr;
use tintype::ElementType::{F32, U8, U32};

use super::operators::{self, BOOL, Binary, Nan, float_type, in_type, numeric_type, unless_bool};
use super::update::Origin;
use super::{Expr, Number, Trace, Ty};
use crate::dtypes::{self, Kind};
use crate::errors::raise;

type Unary = for<'g> fn(AnyExpr<'g>) -> AnyExpr<'g>;

/// Lists methods of `AnyExpr`, each under its own name unless another is given.
macro_rules! methods {
    ($arguments:tt: $($method:ident $(as $name:ident)?),* $(,)?) => {
        &[$(methods!(one $arguments $method $($name)? $method)),*]
    };
    (one ($first:ident $(, $other:ident)*) $method:ident $name:ident $($_unused:ident)?) => {
        (stringify!($name), |$first $(, $other)*| $first.$method($($other),*))
    };
}

const OF_A_FLOAT: &[(&str, Unary)] = methods!((a):
    sqrt, cbrt, exp, exp2, log, log2, log10, sin, cos, tan, asin as arcsin, acos as arccos, atan as arctan, sinh, cosh, tanh,
    asinh as arcsinh, acosh as arccosh, atanh as arctanh, erf, abs as fabs, round_ties_even as rint,
    fast_sin, fast_cos, fast_exp, fast_log,
);
const OF_TWO_FLOATS: &[(&str, Binary)] = methods!((a, b): atan2 as arctan2, hypot, copysign, fast_pow);
const ROUNDINGS: &[(&str, Unary)] = methods!((a): floor, ceil, trunc, round_ties_even as round);
const COMPARISONS: &[(&str, Binary)] =
    methods!((a, b): lt as less, le as less_equal, gt as greater, ge as greater_equal, eq as equal, ne as not_equal);
const LOGICAL: &[(&str, Binary)] =
    &[("logical_and", |a, b| a & b), ("logical_or", |a, b| a | b), ("logical_xor", |a, b| a ^ b)];
const OF_BITS: &[(&str, Unary)] = methods!((a): leading_zeros, trailing_zeros);
const FIXED_POINT: &[(&str, Binary)] = methods!((a, b):
    saturating_add, saturating_sub, halving_add, rounding_halving_add, halving_sub, rounding_shift_right, rotate_left,
    rotate_right,
);

fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|row| row.0 == name).map(|row| row.1)
}

/// The operation `name` of some values. `clip` also takes `None`.
#[pyfunction]
#[pyo3(signature = (name, *operands))]
pub fn apply<'py>(name: &str, operands: &Bound<'py, PyTuple>) -> PyResult<Expr> {
    let trace = Trace::current()?;
    let extract = |object: &Bound<'py, PyAny>| Number::extract(&trace, object);
    if let ("clip", [value, low, high]) = (name, &Vec::from_iter(operands)[..]) {
        let limit = |limit: &Bound<'py, PyAny>| (!limit.is_none()).then(|| extract(limit)).transpose();
        return operators::clip(extract(value)?, limit(low)?, limit(high)?).map(Expr::new);
    }
    let operands = operands.iter().map(|each| extract(&each)).collect::<PyResult<Vec<_>>>()?;
    let result = match operands[..] {
        [index, ref values @ ..] if name == "choose" => Some(operators::choose(index, values)),
        [a] => unary(name, a).transpose(),
        [a, b] => binary(name, [a, b]).transpose(),
        [a, b, c] => ternary(name, [a, b, c]).transpose(),
        _ => None,
    };
    let Some(result) = result.transpose()? else {
        raise!(
            PyTypeError,
            "tintype has no `{name}` of {} values; build it from operators and the functions of `tintype_lang`",
            operands.len()
        );
    };
    Ok(Expr::new(result).with_origin(Origin::of_operation(name, &operands)))
}

fn unary<'g>(name: &str, value: Number<'g>) -> PyResult<Option<Number<'g>>> {
    let (one, ty, is_float) = ([value], value.ty, value.ty.kind() == Kind::Floating);
    let test = |on_floats: Unary, otherwise: bool| {
        let constant = || value.trace.graph.constant::<bool>(otherwise).into();
        Number::result(&one, if is_float { on_floats(value.expr) } else { constant() }, BOOL)
    };
    Ok(Some(match name {
        _ if let Some(function) = find(OF_A_FLOAT, name) => in_type(one, float_type(&one), |[a]| function(a))?,
        _ if let Some(round) = find(ROUNDINGS, name) => in_type(one, ty, |[a]| if is_float { round(a) } else { a })?,
        _ if let Some(count) = find(OF_BITS, name) => in_type(one, sized_integer(name, &one)?, |[a]| count(a))?,
        "negative" => in_type(one, unless_bool(ty, "-", "`~`")?, |[a]| -a)?,
        "positive" => in_type(one, unless_bool(ty, "+", "the value itself")?, |[a]| a)?,
        "absolute" => in_type(one, ty, |[a]| if ty == BOOL { a } else { a.abs() })?,
        "deg2rad" | "radians" => scaled(value, 1f64.to_radians())?,
        "rad2deg" | "degrees" => scaled(value, 1f64.to_degrees())?,
        "square" => in_type(one, numeric_type(&one), |[a]| a * a)?,
        "reciprocal" if is_float => in_type(one, ty, |[a]| 1 / a)?,
        "sign" => {
            let ty = unless_bool(ty, "sign", "the value itself")?;
            let [below, zero, above] = [-1, 0, 1].map(|sign| value.int(sign).converted(ty));
            in_type(one, ty, |[a]| a.gt(0).select(above, a.lt(0).select(below, a.eq(0).select(zero, a))))?
        }
        "invert" => operators::invert(value)?,
        "logical_not" => Number::result(&one, !value.truth(), BOOL),
        "isnan" => test(|a| a.is_nan(), false),
        "isinf" => test(|a| a.abs().eq(f64::INFINITY), false),
        "isfinite" => test(|a| a.is_finite(), true),
        "bitwise_count" if ty == BOOL => value.astype(Ty::Typed(U8)),
        "bitwise_count" => in_type(one, sized_integer(name, &one)?, |[a]| a.abs().count_ones())?.astype(Ty::Typed(U8)),
        "index" if is_float => Number::result(&one, value.expr.floor().cast(tintype::Type::Idx), Ty::Int),
        "index" => in_type(one, Ty::Int, |[a]| a)?,
        _ => return Ok(None),
    }))
}

fn scaled(value: Number<'_>, factor: f64) -> PyResult<Number<'_>> {
    in_type([value], float_type(&[value]), |[a]| a * factor)
}

fn binary<'g>(name: &str, two @ [a, b]: [Number<'g>; 2]) -> PyResult<Option<Number<'g>>> {
    Ok(Some(match name {
        _ if let Some(function) = find(OF_TWO_FLOATS, name) => in_type(two, float_type(&two), |[a, b]| function(a, b))?,
        _ if let Some(test) = find(COMPARISONS, name) => operators::compare(two, test)?,
        _ if let Some(logic) = find(LOGICAL, name) => {
            Number::result(&two, logic(a.truth().into(), b.truth().into()), BOOL)
        }
        _ if let Some(function) = find(FIXED_POINT, name) => {
            in_type(two, sized_integer(name, &two)?, |[a, b]| function(a, b))?
        }
        "add" => operators::add(two)?,
        "subtract" => in_type(two, unless_bool(Number::common_type(&two), "-", "`^`")?, |[a, b]| a - b)?,
        "multiply" => operators::arithmetic(two, |a, b| a * b, |a, b| a & b)?,
        "divide" => operators::divide(two)?,
        "floor_divide" => operators::divmod(two)?[0],
        "remainder" => operators::divmod(two)?[1],
        "power" => operators::power(two)?,
        "bitwise_and" => operators::and(two)?,
        "bitwise_or" => operators::bitwise(two, "|", |a, b| a | b)?,
        "bitwise_xor" => operators::bitwise(two, "^", |a, b| a ^ b)?,
        "left_shift" => operators::shift(two, true)?,
        "right_shift" => operators::shift(two, false)?,
        "minimum" => operators::extreme(two, true, Nan::Spreads)?,
        "maximum" => operators::extreme(two, false, Nan::Spreads)?,
        "fmin" => operators::extreme(two, true, Nan::IsIgnored)?,
        "fmax" => operators::extreme(two, false, Nan::IsIgnored)?,
        "absolute_difference" => {
            let ty = sized_integer(name, &two)?;
            let unsigned = dtypes::with_kind(Kind::Unsigned, ty.element().bytes()).expect("it is an integer");
            Number { ty: Ty::Typed(unsigned), ..in_type(two, ty, |[a, b]| a.absd(b))? }
        }
        _ => return Ok(None),
    }))
}

fn ternary<'g>(name: &str, three @ [a, b, c]: [Number<'g>; 3]) -> PyResult<Option<Number<'g>>> {
    let chosen = match name {
        "where" => in_type([b, c], Number::common_type(&[b, c]), |[b, c]| AnyExpr::from(a.truth()).select(b, c))?,
        "fma" => in_type(three, float_type(&three), |[a, b, c]| a.fma(b, c))?,
        "lerp" => {
            let ty = Number::common_type(&three);
            if ty.kind() != Kind::Floating {
                raise!(PyTypeError, "`lerp` needs a float among its operands, but has {}; use `astype`", ty.name());
            }
            in_type(three, ty, |[a, b, c]| a.lerp(b, c))?
        }
        "mul_shift_right" => in_type(three, sized_integer(name, &three)?, |[a, b, c]| a.mul_shift_right(b, c))?,
        "rounding_mul_shift_right" => {
            in_type(three, sized_integer(name, &three)?, |[a, b, c]| a.rounding_mul_shift_right(b, c))?
        }
        _ => return Ok(None),
    };
    Ok(Some(Number::result(&three, chosen.expr, chosen.ty)))
}

fn sized_integer(name: &str, operands: &[Number<'_>]) -> PyResult<Ty> {
    let ty = Number::common_type(operands);
    if !ty.is_integer() {
        raise!(PyTypeError, "`{name}` applies to integers, not to {}; convert with `astype`", ty.name());
    }
    Ok(ty.stored())
}

/// A hash of the seed and the point: a uint32, or else a float32 below 1.
#[pyfunction]
pub fn random<'py>(seed: &Bound<'py, PyAny>, point: &Bound<'py, PyAny>, is_float: bool) -> PyResult<Expr> {
    Trace::statement(seed.py(), |trace, _| {
        let (seed, point) = (Number::extract(trace, seed)?, Number::extract_all(trace, point)?);
        sized_integer("random", &[seed])?;
        let at = point.iter().rev().map(|each| each.coordinate("an index")).collect::<PyResult<Vec<_>>>()?;
        let (graph, bits) = (&trace.graph, seed.converted(Ty::Typed(U32)).typed::<u32>());
        let operands = [&[seed], &point[..]].concat();
        Ok(Expr::new(match is_float {
            true => Number::result(&operands, graph.any_random_f32(bits, &at), Ty::Typed(F32)),
            false => Number::result(&operands, graph.any_random_u32(bits, &at), Ty::Typed(U32)),
        }))
    })
}
