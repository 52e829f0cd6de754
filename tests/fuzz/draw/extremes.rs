//! Values at the ends of their types: huge indices and angles, and subnormal floats.

use tintype::{ElementType, Type};

use super::Dice;
use super::algorithm::Author;
use super::expressions::Scope;
use crate::case::{Input, InputKind};
use crate::expr::{Expr, Op, Source, apply, compare, element, idx, is_float, select};
use crate::harness::values;

/// The parameter that becomes a huge index, and the types that it may have.
pub const WIDE_PARAM: usize = 6;
pub const WIDE_TYPES: [ElementType; 4] = [ElementType::I64, ElementType::U64, ElementType::U32, ElementType::I32];
/// How many entries a table of known values has.
const KNOWN_VALUES: usize = 5;

impl Dice {
    /// Its bits. An integer is at or near a power of two.
    pub fn extreme(&mut self, element: ElementType) -> u64 {
        if values::is_float(element) {
            return if self.chance(60) { self.pick(&values::extremes(element)) } else { self.angle(element) };
        }
        let power = 1u64 << self.pick(&[30, 31, 31, 32, 32, 33, 47, 61, 62, 63, 63]).min(values::bits(element) - 1);
        let value = power.wrapping_add_signed(self.pick(&[0, 0, -1, 1, 2]));
        self.pick(&[value, value, value.wrapping_neg(), u64::MAX]) & values::mask(element)
    }

    /// A finite float of any size from 1 up.
    fn angle(&mut self, element: ElementType) -> u64 {
        let most = match element {
            ElementType::F16 => 14,
            ElementType::F32 => 126,
            _ => self.pick(&[70, 1022]),
        };
        values::from_float(element, self.pick(&[-1.0, 1.0]) * (1.0 + self.0.f64()) * 2f64.powi(self.between(0, most)))
    }
}

impl Author<'_> {
    /// Few expressions of a case are extreme, since one that overflows has the whole call refused.
    pub fn wants_extreme(&mut self, odds: u32) -> bool {
        let is_wanted = self.dice.1.has_extremes && self.dice.chance(odds >> (2 * self.extremes).min(8));
        self.extremes += u32::from(is_wanted);
        is_wanted
    }

    /// `value`, changed by something extreme.
    pub fn made_extreme(&mut self, value: Expr, scope: &Scope) -> Expr {
        let ty = value.ty;
        let constant = |bits| Expr::leaf(Op::Constant(bits), ty);
        let term = match self.dice.weighted(&[30, 15, 20, 35]) {
            0 if is_float(ty) => {
                let least_normal = values::extremes(element(ty))[3];
                return apply("a * b", [value, constant(least_normal >> self.dice.between(1, 9))]);
            }
            1 if is_float(ty) => {
                let angle = apply("a * b", [value, constant(self.dice.angle(element(ty)))]);
                return apply(self.dice.pick(&["a.sin()", "a.cos()", "a.tan()"]), [angle]);
            }
            2 if self.dice.chance(60) => self.known_angles(scope),
            2 => self.known_casts(scope),
            _ if self.dice.chance(50) => self.huge(scope, 2).cast(ElementType::I64),
            _ => self.huge_coordinate(scope),
        };
        self.combine(value, term.cast(ty))
    }

    /// A coordinate in a small range, which is computed from huge indices.
    pub fn huge_coordinate(&mut self, scope: &Scope) -> Expr {
        let depth = self.dice.weighted(&[45, 40, 15]) as u32;
        let huge = self.huge(scope, depth);
        match self.dice.weighted(&[35, 15, 30, 20]) {
            0 => huge.clamp(self.dice.between(-2, 0), self.dice.between(1, 7)),
            1 => huge.with("a % b", self.dice.pick(&[2, 3, 7, -5])),
            2 => apply("a % b", [huge, self.small_divisor(scope)]),
            _ => {
                let other = if self.dice.chance(50) { idx(0) } else { self.huge(scope, 0) };
                select(compare(self.dice.pick(&["a.ge(b)", "a.lt(b)", "a.eq(b)"]), huge, other), idx(1), idx(-1))
            }
        }
    }

    /// From -3 to 4.
    fn small_divisor(&mut self, scope: &Scope) -> Expr {
        let value = if self.dice.chance(50) { self.variable(scope) } else { self.any_read(scope) };
        value.cast(ElementType::U8).with("a & b", 7).cast(Type::Idx).plus(-3)
    }

    fn huge(&mut self, scope: &Scope, depth: u32) -> Expr {
        let Some(depth) = depth.checked_sub(1) else {
            return match self.dice.weighted(&[55, 30, 15]) {
                0 => self.huge_factor(idx(1)),
                1 => self.param(WIDE_PARAM).cast(Type::Idx),
                _ => self.any_read(scope).cast(ElementType::I64).cast(Type::Idx),
            };
        };
        let first = self.huge(scope, depth);
        match self.dice.weighted(&[60, 10, 15, 15]) {
            0 => {
                let second = match self.dice.weighted(&[35, 20, 25, 20]) {
                    0 => self.variable(scope),
                    1 => self.small_divisor(scope),
                    2 => idx(self.dice.pick(&[-1, 2, 3, 5, 65536, i32::MAX, i32::MIN])),
                    _ => self.huge(scope, depth),
                };
                let operands = if self.dice.chance(70) { [first, second] } else { [second, first] };
                apply(
                    self.dice.pick(&["a + b", "a + b", "a - b", "a * b", "a / b", "a % b", "a.min(b)", "a.max(b)"]),
                    operands,
                )
            }
            1 => apply(self.dice.pick(&["-a", "a.abs()"]), [first]),
            kind => {
                // The simplifier can cancel a factor, and with it an overflow.
                let base = if self.dice.chance(60) { self.variable(scope) } else { first };
                let product = self.huge_factor(base);
                if kind == 2 { product } else { product.with("a / b", 1 << self.dice.pick(&[16, 30])) }
            }
        }
    }

    /// `base` times a power of two, a literal at a time.
    fn huge_factor(&mut self, base: Expr) -> Expr {
        // Most stay below the limit of 2^61, so that their calls run.
        let fitting = if base.as_idx().is_some() { [32, 40, 58, 60, 60] } else { [31, 32, 40, 52, 55] };
        let (sign, power) = match self.dice.weighted(&[10, 10, 80]) {
            0 => (-1, 63),
            1 => (self.dice.pick(&[1, -1]), self.dice.between(60, 63)),
            _ => (self.dice.pick(&[1, -1]), self.dice.pick(&fitting)),
        };
        let signed = base.with("a * b", sign << (power % 30));
        (0..power / 30).fold(signed, |product, _| product.with("a * b", 1 << 30))
    }

    /// The interpreter shares the compiler's `sin`, `cos` and `tan`, so these are checked against Rust's.
    fn known_angles(&mut self, scope: &Scope) -> Expr {
        type Function = (&'static str, fn(f64) -> f64);
        let functions: [Function; 3] = [("a.sin()", f64::sin), ("a.cos()", f64::cos), ("a.tan()", f64::tan)];
        let (text, function) = self.dice.pick(&functions);
        let (element, ulp) =
            self.dice.pick(&[(ElementType::F32, f32::EPSILON.into()), (ElementType::F64, f64::EPSILON)]);
        let draw = |dice: &mut Dice| {
            let angle = if dice.chance(70) { dice.angle(element) } else { values::random(element, &mut dice.0) };
            [angle, values::from_float(element, function(values::as_float(element, angle).expect("it is a float")))]
        };
        let [angle, known] = self.known_values(element, scope, draw);
        let value = apply(text, [angle]);
        let distance = apply("a.abs()", [apply("a - b", [value.clone(), known.clone()])]);
        // The documented 4 ulps, and one for Rust's own error.
        let share = Expr::leaf(Op::Constant(values::from_float(element, 5.0 * ulp)), value.ty);
        let condition = compare("a.le(b)", distance, apply("a * b", [apply("a.abs()", [known]), share]));
        Expr { op: Op::Known, ty: value.ty, args: vec![value, condition] }
    }

    /// So are casts of 64-bit integers to `Idx`, which saturate.
    fn known_casts(&mut self, scope: &Scope) -> Expr {
        let (element, most) = (self.dice.pick(&WIDE_TYPES[..2]), self.dice.between(2, 7));
        let draw = |dice: &mut Dice| {
            let bits = if dice.chance(80) { dice.extreme(element) } else { dice.0.u64(..4) };
            let number = if values::is_signed(element) { i128::from(bits as i64) } else { bits.into() };
            [bits, number.clamp(0, most.into()) as u64]
        };
        let [wide, known] = self.known_values(element, scope, draw);
        let value = wide.cast(Type::Idx).clamp(0, most);
        let condition = compare("a.eq(b)", value.clone().cast(element), known);
        Expr { op: Op::Known, ty: Type::Idx, args: vec![value, condition] }
    }

    /// Reads the same entry of two new tables: one of arguments, and one of results.
    fn known_values(&mut self, element: ElementType, scope: &Scope, draw: impl Fn(&mut Dice) -> [u64; 2]) -> [Expr; 2] {
        let (pairs, index) = ([(); KNOWN_VALUES].map(|()| draw(self.dice)), self.variable(scope));
        [0, 1].map(|part| {
            let op = Op::Read(Source::Input(self.case.inputs.len()), 0);
            let kind = InputKind::Table(vec![KNOWN_VALUES], pairs.map(|pair| pair[part]).into());
            self.case.inputs.push(Input { element, rank: 1, kind });
            Expr { op, ty: element.into(), args: vec![index.clone().with("a % b", KNOWN_VALUES as i32)] }
        })
    }
}
