//! The operations that expressions are drawn from. Each is written once, to be both built and printed.
//!
//! The bits of a float are left out, since those of a NaN may vary. For that reason too, the `fast_` functions get
//! only arguments in their ranges.

use tintype::{AnyExpr, ElementType, Type};

use crate::expr::{BOOL, element, is_float};

pub struct Operation {
    /// Rust code in `a`, `b` and `c`.
    pub text: &'static str,
    pub arity: usize,
    pub takes: fn(Type) -> bool,
    pub role: Role,
    pub build: for<'g> fn(&[AnyExpr<'g>]) -> AnyExpr<'g>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A wrong operand shows in the result.
    Faithful,
    Lossy,
    /// Its result has another type, and is cast back.
    Converting,
    Comparison,
    /// It expands to much code.
    Costly,
}

fn any(_: Type) -> bool {
    true
}

fn number(ty: Type) -> bool {
    ty != BOOL
}

fn bits(ty: Type) -> bool {
    !is_float(ty) && ty != Type::Idx
}

fn integer(ty: Type) -> bool {
    bits(ty) && number(ty)
}

fn narrow(ty: Type) -> bool {
    integer(ty) && element(ty).bytes() < 8
}

/// One that takes a literal in a printed test.
fn wide_float(ty: Type) -> bool {
    is_float(ty) && element(ty) != ElementType::F16
}

macro_rules! operations {
    ($($role:ident $takes:ident |$($arg:ident),+| $($body:expr),+;)*) => {
        pub const OPERATIONS: &[&[Operation]] = &[$(operations!(row $role $takes [$($arg),+] $($body),+)),*];
    };
    (row $role:ident $takes:ident $args:tt $($body:expr),+) => {
        &[$(Operation {
            text: stringify!($body),
            arity: operations!(count $args),
            takes: $takes,
            role: Role::$role,
            build: |args| {
                let $args = args.try_into().expect("the arity is right");
                operations!(typed $args);
                $body
            },
        }),+]
    };
    (count [$($arg:ident),+]) => { [$(stringify!($arg)),+].len() };
    (typed [$($arg:ident),+]) => { $(let $arg: AnyExpr = $arg;)+ };
}

operations! {
    Faithful number |a, b| a + b, a - b;
    Faithful bits |a, b| a ^ b;
    Faithful number |a| -a;
    Faithful bits |a| !a;
    Lossy number |a, b| a * b, a / b, a.min(b), a.max(b);
    Lossy number |a, b, c| a.clamp(b, c);
    Lossy number |a| a.abs();
    Lossy bits |a, b| a & b, a | b;
    Lossy integer |a, b| a % b, a << b, a >> b, a.rotate_left(b), a.rounding_shift_right(b);
    Lossy integer |a, b| a.saturating_add(b), a.saturating_sub(b), a.halving_add(b), a.rounding_halving_add(b);
    Lossy narrow |a, b, c| a.mul_shift_right(b, c), a.rounding_mul_shift_right(b, c);
    Lossy is_float |a| a.sqrt(), a.floor(), a.ceil(), a.round_ties_even(), a.round(), a.trunc();
    Lossy is_float |a, b| a.copysign(b);
    Converting integer |a, b| a.absd(b);
    Converting narrow |a, b| a.widening_mul(b) >> 3, a.widening_add(b) / 3, a.widening_sub(b).abs();
    Comparison number |a, b| a.lt(b), a.le(b), a.gt(b), a.ge(b);
    Comparison any |a, b| a.eq(b), a.ne(b);
    Costly is_float |a| a.sin(), a.cos(), a.tan(), a.tanh(), a.abs().log();
    Costly wide_float |a| a.clamp(-99.0, 99.0).fast_sin(), a.clamp(-99.0, 99.0).fast_cos();
    Costly wide_float |a| a.clamp(-9.0, 2.0).fast_exp(), a.clamp(1.0, 9.0).fast_log(), a.clamp(1.0, 9.0).fast_pow(1.25);
    Lossy wide_float |a| a.pow(2.0), a.pow(0.5), a.pow(-1.0);
    Costly is_float |a, b, c| a.fma(b, c);
    Costly integer |a| a.count_ones(), a.leading_zeros();
}

pub fn all() -> impl Iterator<Item = &'static Operation> {
    OPERATIONS.iter().copied().flatten()
}

pub fn find(text: &str) -> &'static Operation {
    all().find(|operation| operation.text == text).unwrap_or_else(|| panic!("there is no operation `{text}`"))
}
