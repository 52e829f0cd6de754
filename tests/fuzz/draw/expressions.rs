//! Values, coordinates and domains.

use tintype::{ElementType, Type};

use super::Theme;
use super::algorithm::Author;
use crate::case::InputKind;
use crate::expr::{BOOL, Domain, Expr, Op, Source, apply, compare, element, idx, is_float, select};
use crate::harness::values;
use crate::operations::{self, Operation, Role};
use crate::reach::Reach;
use crate::tolerance;

/// The variables that an expression may use.
#[derive(Clone)]
pub struct Scope {
    /// What a read usually goes by, in each dimension.
    pub point: Vec<Expr>,
    /// Variables of domains, which reads add to that.
    pub window: Vec<Expr>,
    /// How many gathers and reductions lie around it.
    depth: u32,
}

impl Scope {
    pub fn over(point: Vec<Expr>) -> Scope {
        Scope { point, window: Vec::new(), depth: 0 }
    }

    pub fn deeper(&self) -> Scope {
        Scope { depth: self.depth + 1, ..self.clone() }
    }
}

impl Author<'_> {
    /// It reads each of `sources`.
    pub fn value(&mut self, ty: Type, scope: &Scope, sources: &[Source]) -> Expr {
        let mut terms = Vec::new();
        for &source in sources {
            let is_plain = self.dice.1.fills_stack;
            if let Some(term) = self.themed_term(scope, source) {
                terms.push(term.cast(ty));
                continue;
            }
            if scope.depth < 2 && !is_plain && self.dice.chance(10) {
                terms.push(self.reduction(scope, source).cast(ty));
                continue;
            }
            for _ in 0..1 + self.dice.weighted(if scope.depth == 0 && !is_plain { &[40, 42, 18] } else { &[85, 15] }) {
                let read = self.look_up(source, scope).unwrap_or_else(|| self.read(source, scope));
                let read = self.remarked(read, scope, 20);
                let read = if self.dice.chance(10) { self.varied(read) } else { read }.cast(ty);
                terms.push(if self.dice.chance(if self.dice.1.has_fast_math { 70 } else { 20 }) {
                    self.varied(read)
                } else {
                    read
                });
            }
        }
        // Equal terms would often cancel.
        terms.dedup();
        if terms.is_empty() || self.dice.chance(20) {
            terms.push(self.leaf(ty, scope));
        }
        let first = terms.remove(0);
        let value = terms.into_iter().fold(first, |all, term| match self.dice.chance(12) {
            true => select(self.choice(scope), all, term),
            false => self.combine(all, term),
        });
        let value = if self.wants_extreme(60) { self.made_extreme(value, scope) } else { value };
        self.remarked(value, scope, 40)
    }

    fn themed_term(&mut self, scope: &Scope, source: Source) -> Option<Expr> {
        let odds = [65, 5].get(scope.depth as usize).copied()?;
        match self.theme? {
            Theme::Iteration if self.dice.chance(odds) => Some(self.iteration(scope, source)),
            Theme::Vocabulary if self.dice.chance(odds / 8) => Some(self.call(scope, source)),
            Theme::Vocabulary if self.dice.chance(odds / 3) => self.side_by_side(scope),
            // An update has a combiner of its own.
            Theme::Combiners if scope.window.is_empty() && self.dice.chance(odds * 2 / 3) => {
                Some(self.fold(scope, source))
            }
            _ => None,
        }
    }

    /// Perhaps a read of another source, at a coordinate that `index` gives.
    fn look_up(&mut self, index: Source, scope: &Scope) -> Option<Expr> {
        let is_wanted = self.indices.contains(&index) && (self.dice.1.has_fast_math || self.dice.chance(60));
        let can_shift = |&&source: &&Source| {
            let is_table = matches!(source, Source::Input(id) if self.case.inputs[id].kind != InputKind::Bare);
            is_wanted && !is_table && !self.indices.contains(&source) && self.case.rank_of(source) > 0
        };
        let source = *self.dice.any_of(self.readable.iter().filter(can_shift))?;
        let (mut read, shift) = (self.read(source, scope), self.read(index, &scope.deeper()).cast(Type::Idx));
        read.args[0] = apply("a + b", [read.args[0].clone(), shift]);
        Some(read)
    }

    /// A small integer that changes with the last bit of a float, unless that is very small or large.
    pub fn last_bits(&mut self, value: Expr) -> Expr {
        let scale = 2f64.powi(if element(value.ty) == ElementType::F64 { 52 } else { 30 });
        let scale = Expr::leaf(Op::Constant(values::from_float(element(value.ty), scale)), value.ty);
        apply("a * b", [value, scale]).cast(ElementType::I64).with("a % b", self.dice.pick(&[3, 5, 7]))
    }

    fn operation(&mut self, ty: Type, role: Role, arity: impl Fn(usize) -> bool) -> Option<&'static Operation> {
        let fitting = operations::all().filter(|each| each.role == role && (each.takes)(ty) && arity(each.arity));
        let is_bounded = self.is_bounded && is_float(ty);
        self.dice.any_of(fitting.filter(|each| !is_bounded || (tolerance::has_rule(each.text) && each.text != "a / b")))
    }

    /// An operation on these operands, and on constants if it needs more.
    fn applied(&mut self, operation: &Operation, mut args: Vec<Expr>) -> Expr {
        let ty = args[0].ty;
        args.resize_with(operation.arity, || self.constant(ty));
        Expr { op: Op::Apply(operation.text), ty: if operation.role == Role::Comparison { BOOL } else { ty }, args }
            .cast(ty)
    }

    pub fn combine(&mut self, a: Expr, b: Expr) -> Expr {
        let role =
            [Role::Faithful, Role::Lossy, Role::Converting, Role::Comparison][self.dice.weighted(&[78, 17, 4, 1])];
        match self.operation(a.ty, role, |arity| arity >= 2) {
            Some(operation) => self.applied(operation, vec![a, b]),
            None => self.combine(a, b),
        }
    }

    pub fn varied(&mut self, value: Expr) -> Expr {
        let is_relaxed = self.dice.1.has_fast_math && is_float(value.ty);
        if is_relaxed && self.dice.chance(70) {
            let operation = operations::find(self.dice.pick(&["a * b", "a / b"]));
            return self.applied(operation, vec![value]);
        }
        let weights = [25, 66, 6, if is_relaxed { 40 } else { 4 }];
        let role = [Role::Faithful, Role::Lossy, Role::Converting, Role::Costly][self.dice.weighted(&weights)];
        // `Idx` must not overflow.
        match self.operation(value.ty, role, |_| true).filter(|_| value.ty != Type::Idx) {
            Some(operation) => self.applied(operation, vec![value]),
            None => value,
        }
    }

    fn constant(&mut self, ty: Type) -> Expr {
        match self.dice.weighted(&[70, 15, 15]) {
            _ if self.dice.1.has_extremes && self.dice.chance(30) => {
                Expr::leaf(Op::Constant(self.dice.extreme(element(ty))), ty)
            }
            1 | 2 if self.is_bounded && is_float(ty) => {
                Expr::leaf(Op::Constant(values::from_float(element(ty), 0.1 + 3.0 * self.dice.0.f64())), ty)
            }
            0 => Expr::number(ty, self.dice.between(1, 9)),
            1 => Expr::leaf(Op::Constant(self.dice.pick(&values::edges(element(ty)))), ty),
            _ => Expr::leaf(Op::Constant(values::random(element(ty), &mut self.dice.0)), ty),
        }
    }

    pub fn param(&mut self, id: usize) -> Expr {
        Expr::leaf(Op::Param(id), self.case.params[id].into())
    }

    pub fn small_param(&mut self) -> Expr {
        let id = self.dice.below(2);
        self.param(id).cast(Type::Idx)
    }

    pub fn variable(&mut self, scope: &Scope) -> Expr {
        if !self.step_numbers.is_empty() && self.dice.chance(25) {
            return self.dice.pick(&self.step_numbers);
        }
        self.dice.any_of(scope.point.iter().chain(&scope.window)).cloned().unwrap_or(idx(1))
    }

    fn leaf(&mut self, ty: Type, scope: &Scope) -> Expr {
        let index = match self.dice.weighted(&[35, 20, 20, 25]) {
            0 => return self.constant(ty),
            1 => return self.param(3).cast(ty),
            2 => self.variable(scope),
            _ => apply("a + b", [self.variable(scope).with("a * b", 7), self.variable(scope)]),
        };
        if self.is_bounded { index.cast(ElementType::I8) } else { index }.cast(ty)
    }

    /// The condition of a `select`. Often it is the same all over a tile, so that a stage may be skipped there.
    fn choice(&mut self, scope: &Scope) -> Expr {
        match self.dice.weighted(&[45, 25, if scope.depth < 2 { 30 } else { 0 }]) {
            0 => self.condition(scope),
            1 => self.param(2),
            _ => {
                let size = self.dice.pick(&[4, 8, 16, 64]);
                let point = scope.point.iter().map(|at| at.clone().with("a / b", size)).collect();
                let cell = self.any_read(&Scope { point, window: Vec::new(), ..scope.clone() });
                let ty = if is_float(cell.ty) { cell.ty } else { ElementType::I8.into() };
                compare("a.lt(b)", cell.cast(ty), Expr::number(ty, 1))
            }
        }
    }

    pub fn condition(&mut self, scope: &Scope) -> Expr {
        let (a, b) = match self.dice.weighted(&[30, 15, 15, 10, 10, if scope.depth < 2 { 20 } else { 0 }, 10]) {
            0 => (self.variable(scope), idx(self.dice.between(-2, 7))),
            1 => (self.variable(scope), self.variable(scope).plus(self.dice.between(-2, 2))),
            2 => (self.variable(scope).with("a % b", self.dice.between(2, 3)), idx(self.dice.between(0, 1))),
            3 => (apply("a + b", [self.variable(scope), self.variable(scope)]), self.small_param()),
            4 => return self.param(2),
            5 => {
                let read = self.any_read(scope);
                let ty = if is_float(read.ty) { read.ty } else { ElementType::I8.into() };
                (read.cast(ty), Expr::number(ty, 1))
            }
            _ => return apply(self.dice.pick(&["a & b", "a | b"]), [self.condition(scope), self.condition(scope)]),
        };
        compare(self.dice.pick(&["a.lt(b)", "a.le(b)", "a.gt(b)", "a.ge(b)", "a.ne(b)", "a.ne(b)", "a.eq(b)"]), a, b)
    }

    pub fn any_read(&mut self, scope: &Scope) -> Expr {
        let source = self.dice.pick(&self.readable);
        self.read(source, &scope.deeper())
    }

    fn read(&mut self, source: Source, scope: &Scope) -> Expr {
        let (rank, types) = (self.case.rank_of(source), self.case.types_of(source));
        let mut args: Vec<Expr> = (0..rank).map(|d| self.coordinate(d, scope)).collect();
        for variable in scope.window.iter().filter(|_| rank > 0) {
            let d = self.dice.below(rank);
            args[d] = match self.dice.weighted(&[55, 10, 25, 10]) {
                0 => apply("a + b", [args[d].clone(), variable.clone()]),
                1 => apply("a - b", [args[d].clone(), variable.clone()]),
                2 => variable.clone(),
                _ => continue,
            };
        }
        if let Source::Input(id) = source
            && let InputKind::Table(extents, _) = self.case.inputs[id].kind.clone()
        {
            let within = |(arg, extent): (Expr, usize)| match self.dice.chance(50) {
                true => arg.with("a % b", extent as i32),
                false => arg.clamp(0, extent as i32 - 1),
            };
            args = args.into_iter().zip(extents).map(within).collect();
        }
        let value = self.dice.below(types.len());
        Expr { op: Op::Read(source, value), ty: types[value], args }
    }

    pub fn coordinate(&mut self, d: usize, scope: &Scope) -> Expr {
        let offset = if self.dice.chance(45) { 0 } else { self.dice.pick(&[-1, -1, 1, 1, -2, 2, 3, -5]) };
        let base = scope.point.get(d).cloned().unwrap_or(idx(0)).plus(offset);
        if self.wants_extreme(8) {
            return apply("a + b", [base, self.huge_coordinate(scope)]);
        }
        if !self.dice.chance(self.wildness) {
            return self.remarked(base, scope, 6);
        }
        self.wild_coordinate(base, offset, scope)
    }

    /// One that is more than a shift.
    pub fn wild_coordinate(&mut self, base: Expr, offset: i32, scope: &Scope) -> Expr {
        if self.dice.chance(10) {
            return self.scaled(base);
        }
        match self.dice.weighted(&[16, 16, 8, 7, 6, 6, 6, 5, 4, 4, 3, 5, if scope.depth < 2 { 16 } else { 0 }]) {
            0 => base.with("a * b", self.dice.pick(&[2, 2, 2, 3, 4])).plus(self.dice.between(-1, 1)),
            1 => base.with("a / b", self.dice.pick(&[2, 2, 2, 3, 4])).plus(self.dice.between(-1, 1)),
            2 => apply("a - b", [idx(self.dice.between(-2, 6)), base]),
            3 => self.variable(scope).plus(offset),
            4 => idx(offset),
            5 => base.clamp(self.dice.between(-4, 1), self.dice.between(1, 12)),
            6 => apply("a + b", [base, self.small_param()]),
            7 => base.with("a % b", self.dice.between(2, 6)),
            8 => base.with(self.dice.pick(&["a.min(b)", "a.max(b)"]), self.dice.between(-2, 8)),
            9 => apply(self.dice.pick(&["a + b", "a - b"]), [base, self.variable(scope)]),
            10 => select(self.condition(scope), base.clone().plus(self.dice.between(-3, 3)), base),
            11 if self.dice.chance(60) => {
                let ty = self.dice.pick(&[Type::Idx, Type::Idx, ElementType::I8.into(), ElementType::I32.into()]);
                apply("a.abs()", [base.cast(ty)]).cast(Type::Idx)
            }
            11 => apply("a * b", [base, self.small_param().clamp(-1, 2)]),
            _ if self.dice.chance(50) => apply("a + b", [base, self.gathered(scope)]),
            _ => self.gathered(scope),
        }
    }

    /// `base` times a float that is given at run time. Where that may be infinite or NaN, the result is clamped.
    fn scaled(&mut self, base: Expr) -> Expr {
        let ty = self.dice.pick(&[ElementType::F32, ElementType::F32, ElementType::F64]);
        let (x, scale) = (base.cast(ty), self.small_param().cast(ty).with("a / b", self.dice.between(3, 7)));
        let (mut position, mut is_wild) = match self.dice.weighted(&[60, 25, 15]) {
            0 => (apply("a * b", [x, scale]), false),
            1 => (apply("a / b", [x, scale]), true),
            _ => (apply("a * b", [x, self.param(3).cast(ty)]), true),
        };
        for _ in 0..self.dice.between(0, 3) {
            position = match self.dice.weighted(&[30, 25, 15, 10, 10, 10]) {
                0 => position.with("a + b", self.dice.between(-9, 9)),
                1 => apply("a.floor()", [position]),
                2 => apply("a.abs()", [position]),
                3 => position.with(self.dice.pick(&["a.min(b)", "a.max(b)"]), self.dice.between(-2, 8)),
                choice => {
                    is_wild = true;
                    apply(if choice == 4 { "a.sqrt()" } else { "a.sin()" }, [position]).with("a + b", 3)
                }
            };
        }
        let coordinate = position.cast(Type::Idx);
        if is_wild { coordinate.clamp(self.dice.between(-9, 0), self.dice.between(1, 20)) } else { coordinate }
    }

    /// A coordinate in a small range that depends on data.
    pub fn gathered(&mut self, scope: &Scope) -> Expr {
        let read = self.any_read(scope);
        if self.dice.1.has_fast_math && is_float(read.ty) && self.dice.chance(80) {
            let value = self.varied(read);
            return self.last_bits(value).cast(Type::Idx);
        }
        let (lo, hi) = (self.dice.between(-2, 0), self.dice.between(1, 7));
        match self.dice.weighted(&[25, 35, 40]) {
            _ if Reach::new(&self.case, None).span(&read).extent() < 10 => read.cast(Type::Idx),
            0 => read.cast(Type::Idx).clamp(lo, hi),
            1 => read.cast(Type::Idx).with("a % b", hi + 1),
            _ => read.cast(ElementType::I8).cast(ElementType::U8).with("a & b", hi).cast(Type::Idx),
        }
    }

    /// It has no dimensions yet.
    pub fn new_domain(&mut self) -> Domain {
        self.domains += 1;
        Domain { id: self.domains - 1, parts: vec![Expr::number(BOOL, 1)] }
    }

    /// One whose shape a domain may take.
    pub fn shaped_input(&self) -> Option<usize> {
        self.case.inputs.iter().position(|input| input.kind == InputKind::Extended && input.rank > 0)
    }

    pub fn domain(&mut self, scope: &Scope) -> Domain {
        let (mut domain, shaped) = (self.new_domain(), self.shaped_input());
        let rank = 1 + self.dice.weighted(&[62, 32, 6]);
        let most = if scope.depth > 0 { 4 } else { [20, 7, 4][rank - 1] };
        for _ in 0..rank {
            let min =
                if self.dice.chance(8) { self.small_param() } else { idx(self.dice.pick(&[0, 0, 0, 1, -1, -2, 3])) };
            let span = match self.dice.weighted(&[68, 2, 20, 10]) {
                1 => [min, idx(0)],
                2 => [min, self.small_param()],
                3 if let Some(input) = shaped.filter(|_| scope.depth == 0) => {
                    let d = self.dice.below(self.case.inputs[input].rank);
                    [Op::Origin(input, d), Op::Extent(Source::Input(input), d)].map(|op| Expr::leaf(op, Type::Idx))
                }
                _ => [min, idx(self.dice.between(1, most))],
            };
            domain.parts.extend(span);
        }
        if self.dice.chance(22) {
            let variables = domain.variables();
            let point = [&variables[..], &scope.point[..self.dice.below(scope.point.len() + 1)]].concat();
            let scope = Scope { point, window: variables, depth: scope.depth };
            let condition = self.condition(&scope);
            domain.parts[0] = self.remarked(condition, &scope, 10);
        }
        domain
    }

    /// The domain of an inline reduction, and the scope within that.
    pub fn window_over(&mut self, scope: &Scope) -> (Domain, Scope) {
        let mut scope = scope.deeper();
        let domain = self.domain(&scope);
        scope.window.extend(domain.variables());
        (domain, scope)
    }

    fn reduction(&mut self, scope: &Scope, source: Source) -> Expr {
        let ((domain, scope), ty) = (self.window_over(scope), self.any_number());
        let methods = ["sum", "product", "minimum", "maximum", "argmin", "argmax"];
        let method = methods[self.dice.weighted(&[10, 1, 2, 2, 2, 2])];
        Expr::reduction(method, domain, self.value(ty, &scope, &[source]))
    }
}
