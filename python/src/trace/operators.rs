//! The operations whose meaning in NumPy is not tintype's.

use pyo3::prelude::*;
use tintype::AnyExpr;
use tintype::ElementType::{Bool, F16, F64, I8, I64, U8, U64};

use super::{Literal, Number, Ty};
use crate::dtypes::{self, Kind};
use crate::errors::raise;

pub type Binary = for<'g> fn(AnyExpr<'g>, AnyExpr<'g>) -> AnyExpr<'g>;

pub const BOOL: Ty = Ty::Typed(Bool);

/// `operation` of the operands in the type `ty`.
pub fn in_type<'g, const N: usize>(
    operands: [Number<'g>; N],
    ty: Ty,
    operation: impl FnOnce([AnyExpr<'g>; N]) -> AnyExpr<'g>,
) -> PyResult<Number<'g>> {
    let mut exprs = operands.map(|each| each.expr);
    for (expr, operand) in exprs.iter_mut().zip(operands) {
        *expr = operand.promoted(ty)?;
    }
    Ok(Number::result(&operands, operation(exprs), ty))
}

/// For an operation that NumPy does not have on bools.
pub fn numeric_type(operands: &[Number<'_>]) -> Ty {
    Some(Number::common_type(operands)).filter(|&ty| ty != BOOL).unwrap_or(Ty::Typed(I8))
}

/// For one that it has only on floats: the narrowest that holds each operand.
pub fn float_type(operands: &[Number<'_>]) -> Ty {
    match Number::common_type(operands) {
        Ty::Int | Ty::Float => Ty::Float,
        Ty::Typed(common) if operands.iter().any(|each| !matches!(each.ty, Ty::Typed(_))) => {
            Ty::Typed(dtypes::promote(common, F16))
        }
        Ty::Typed(_) => Ty::Typed(operands.iter().map(|each| each.ty.element()).fold(F16, dtypes::promote)),
    }
}

/// `on_bools` stands for `operation` where both are bools.
pub fn arithmetic<'g>(operands: [Number<'g>; 2], operation: Binary, on_bools: Binary) -> PyResult<Number<'g>> {
    let ty = Number::common_type(&operands);
    in_type(operands, ty, |[a, b]| if ty == BOOL { on_bools(a, b) } else { operation(a, b) })
}

pub fn add<'g>(operands @ [a, b]: [Number<'g>; 2]) -> PyResult<Number<'g>> {
    // Python's `sum` starts from 0, which on floats changes only the sign of a zero.
    if a.trace.is_fast_math && a.as_int() == Some(0) && b.ty.kind() == Kind::Floating {
        return Ok(b);
    }
    arithmetic(operands, |a, b| a + b, |a, b| a | b)
}

pub fn unless_bool(ty: Ty, symbol: &str, instead: &str) -> PyResult<Ty> {
    if ty == BOOL {
        raise!(PyTypeError, "`{symbol}` does not apply to bool; use {instead}, or convert with `astype`");
    }
    Ok(ty)
}

pub fn divide(operands: [Number<'_>; 2]) -> PyResult<Number<'_>> {
    let ty = match Number::common_type(&operands) {
        ty if ty.kind() == Kind::Floating => ty,
        _ if operands.iter().all(|each| each.ty == Ty::Int) => Ty::Float,
        _ => Ty::Typed(F64),
    };
    in_type(operands, ty, |[a, b]| a / b)
}

/// The quotient and the remainder, rounded down. tintype's remainder is never negative.
pub fn divmod<'g>(operands @ [_, divisor]: [Number<'g>; 2]) -> PyResult<[Number<'g>; 2]> {
    let ty = numeric_type(&operands);
    if !ty.is_integer() {
        raise!(
            PyTypeError,
            "`//` and `%` apply only to integers, since on {} they would not be exact as NumPy's are; write \
             `tt.floor(a / b)`, or `a - b * tt.floor(a / b)`",
            ty.name()
        );
    }
    let (a, b) = (operands[0].promoted(ty)?, divisor.promoted(ty)?);
    let (quotient, remainder) = (a / b, a % b);
    let results = if ty.kind() == Kind::Unsigned || divisor.as_int().is_some_and(|value| value >= 0) {
        [quotient, remainder]
    } else if ty == Ty::Int {
        // Negating cannot wrap, and unlike a correction afterwards it keeps the bounds of a coordinate tight.
        let sign = b.lt(0).select(divisor.int(-1).expr, 1);
        [(a * sign) / (b * sign), (a * sign) % (b * sign) * sign]
    } else {
        // Where the compiler knows the sign of a Python number, that is before it is narrowed.
        let is_above = (if divisor.ty == Ty::Int { divisor.expr } else { b }).lt(0) & remainder.ne(0);
        [is_above.select(quotient - 1, quotient), is_above.select(remainder + b, remainder)]
    };
    Ok(results.map(|expr| Number::result(&operands, expr, ty)))
}

pub fn power<'g>(operands @ [base, exponent]: [Number<'g>; 2]) -> PyResult<Number<'g>> {
    let ty = numeric_type(&operands);
    match exponent.as_int().map(u32::try_from) {
        _ if !ty.is_integer() => in_type(operands, ty, |[a, b]| a.pow(b)),
        // NumPy squares a bool in int8.
        Some(Ok(2)) if base.ty == BOOL => Ok(base.astype(Ty::Typed(I8))),
        // It then divides with no correction for its sign.
        Some(Ok(2)) if ty == Ty::Int => in_type(operands, ty, |[a, _]| (a * a).max(0)),
        Some(Ok(count)) => in_type(operands, ty, |[a, _]| a.powi(count)),
        _ => raise!(
            PyTypeError,
            "an integer's exponent must be a constant of 0 or more; convert the base to a float, or write `1 << n`"
        ),
    }
}

/// Python's `int` has no width, so its bits are worked out in int64.
fn bits_type(ty: Ty, symbol: &str) -> PyResult<Ty> {
    if ty.kind() == Kind::Floating {
        raise!(
            PyTypeError,
            "`{symbol}` does not apply to {}; compare it first, or convert it to an integer",
            ty.name()
        );
    }
    Ok(ty.stored())
}

pub fn bitwise<'g>(operands: [Number<'g>; 2], symbol: &str, operation: Binary) -> PyResult<Number<'g>> {
    in_type(operands, bits_type(Number::common_type(&operands), symbol)?, |[a, b]| operation(a, b))
}

pub fn and<'g>(operands @ [value, mask]: [Number<'g>; 2]) -> PyResult<Number<'g>> {
    // A coordinate stays one, so that its bounds are known.
    match mask.as_int().and_then(|mask| u32::try_from(mask).ok()?.checked_add(1)) {
        Some(modulus) if value.ty == Ty::Int && modulus.is_power_of_two() => {
            Ok(divmod([value, value.int(modulus.into())])?[1])
        }
        _ => bitwise(operands, "&", |a, b| a & b),
    }
}

pub fn invert(value: Number<'_>) -> PyResult<Number<'_>> {
    match value.ty {
        Ty::Int => in_type([value], Ty::Int, |[a]| -1 - a),
        ty => in_type([value], bits_type(ty, "~")?, |[a]| !a),
    }
}

/// A count that is negative, or is the width or more, shifts every bit out.
pub fn shift<'g>(operands @ [value, count]: [Number<'g>; 2], is_left: bool) -> PyResult<Number<'g>> {
    if let (Ty::Int, Some(count @ 0..31)) = (value.ty, count.as_int()) {
        return in_type([value], Ty::Int, |[a]| if is_left { a * (1 << count) } else { a / (1 << count) });
    }
    let ty = bits_type(numeric_type(&operands), if is_left { "<<" } else { ">>" })?;
    let bytes = ty.element().bytes();
    let (width, unsigned) = (8 * bytes as i32, dtypes::with_kind(Kind::Unsigned, bytes).expect("it is an integer"));
    in_type(operands, ty, |[a, b]| match () {
        () if count.as_int().is_some_and(|count| (0..width.into()).contains(&count)) => {
            if is_left {
                a << b
            } else {
                a >> b
            }
        }
        () if is_left => b.cast(unsigned).lt(width).select(a << b, 0),
        () if ty.kind() == Kind::Unsigned => b.lt(width).select(a >> b, 0),
        () => a >> b.cast(unsigned).min(width - 1).cast(ty.element()),
    })
}

/// Integers compare by their values, even where no type holds both.
pub fn compare<'g>(operands @ [a, b]: [Number<'g>; 2], test: Binary) -> PyResult<Number<'g>> {
    let ty = Number::common_type(&operands);
    let fits = |each: &Number<'_>| {
        let (least, greatest) = dtypes::limits(ty.element());
        each.ty != Ty::Int || ty == Ty::Int || each.as_int().is_some_and(|value| (least..=greatest).contains(&value))
    };
    let are_integers = operands.iter().all(|each| each.ty.kind() != Kind::Floating);
    let result = match () {
        () if ty == BOOL => in_type(operands, Ty::Typed(U8), |[a, b]| test(a, b))?.expr,
        () if !are_integers || ty.is_integer() && operands.iter().all(fits) => {
            in_type(operands, ty, |[a, b]| test(a, b))?.expr
        }
        () if operands.iter().all(|each| each.ty != Ty::Typed(U64) && each.as_int().is_none()) => {
            in_type(operands, Ty::Typed(I64), |[a, b]| test(a, b))?.expr
        }
        () => {
            let ([a_high, a_low], [b_high, b_low]) = (halves(a), halves(b));
            a_high.eq(b_high).select(test(a_low, b_low), test(a_high, b_high))
        }
    };
    Ok(Number::result(&operands, result, BOOL))
}

/// An integer as 128 bits.
fn halves(value: Number<'_>) -> [AnyExpr<'_>; 2] {
    let high = match (value.as_int(), value.ty.kind()) {
        (Some(literal), _) => value.int(literal >> 64).converted(Ty::Typed(I64)),
        (None, Kind::Signed) => value.converted(Ty::Typed(I64)) >> 63,
        (None, _) => value.int(0).converted(Ty::Typed(I64)),
    };
    [high, value.converted(Ty::Typed(U64))]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nan {
    Spreads,
    IsIgnored,
}

/// tintype's `a.min(b)` is `b` if either is NaN, so only one of the two needs a test, and a constant none.
pub fn extreme<'g>(operands: [Number<'g>; 2], is_least: bool, nan: Nan) -> PyResult<Number<'g>> {
    let ty = Number::common_type(&operands);
    let is_number = |each: &Number<'_>| match each.literal {
        Some(Literal::Float(value)) => !value.is_nan(),
        _ => each.ty.kind() != Kind::Floating,
    };
    let pick: Binary = if is_least { |a, b| a.min(b) } else { |a, b| a.max(b) };
    let [first, second] = operands.each_ref().map(is_number);
    in_type(operands, ty, |[a, b]| match nan {
        _ if ty == BOOL => {
            if is_least {
                a & b
            } else {
                a | b
            }
        }
        _ if first && second => pick(a, b),
        Nan::Spreads if first => pick(a, b),
        Nan::Spreads if second => pick(b, a),
        Nan::Spreads => a.is_nan().select(a, pick(a, b)),
        Nan::IsIgnored if second => pick(a, b),
        Nan::IsIgnored if first => pick(b, a),
        Nan::IsIgnored => b.is_nan().select(a, pick(a, b)),
    })
}

/// A limit that is a Python integer beyond an integer value's dtype does nothing, as in NumPy.
pub fn clip<'g>(value: Number<'g>, low: Option<Number<'g>>, high: Option<Number<'g>>) -> PyResult<Number<'g>> {
    let limits = (value.ty.is_integer() && value.ty != Ty::Int).then(|| dtypes::limits(value.ty.element()));
    let low = low.filter(|low| limits.zip(low.as_int()).is_none_or(|((least, _), low)| low > least));
    let high = high.filter(|high| limits.zip(high.as_int()).is_none_or(|((_, greatest), high)| high < greatest));
    let ty = Number::common_type(&Vec::from_iter([value].into_iter().chain(low).chain(high)));
    let mut value = in_type([value], ty, |[a]| a)?;
    for (limit, is_least) in [(low, false), (high, true)] {
        if let Some(limit) = limit {
            value = extreme([value, limit], is_least, Nan::Spreads)?;
        }
    }
    Ok(value)
}

/// The value at `index`, or the nearest if there is none.
pub fn choose<'g>(index: Number<'g>, values: &[Number<'g>]) -> PyResult<Number<'g>> {
    if values.is_empty() {
        raise!(PyValueError, "`choose` has no values; give it at least one");
    }
    let position =
        if index.ty == BOOL { index.astype(Ty::Typed(U8)) } else { index }.coordinate("the index of `choose`")?;
    let ty = Number::common_type(values);
    let exprs = values.iter().map(|value| value.promoted(ty)).collect::<PyResult<Vec<_>>>()?;
    Ok(Number::result(&[&[index], values].concat(), AnyExpr::from(position.max(0)).mux(&exprs), ty))
}
