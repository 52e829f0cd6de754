//! The graph of stages, and their updates.

use tintype::{ElementType, Type};

use super::expressions::Scope;
use super::extremes::WIDE_TYPES;
use super::{Aim, Dice, THEMES, Theme};
use crate::case::{Case, Input, InputKind, Stage, StageKind, Update};
use crate::expr::{BOOL, Domain, Expr, Op, Source, apply, element, idx, is_float};
use crate::harness::values::{self, ALL_TYPES};

const MAX_BUFFER_RANK: usize = 6;

pub struct Author<'a> {
    pub dice: &'a mut Dice,
    pub case: Case,
    /// What most stages have.
    rank: usize,
    element: ElementType,
    /// The percentage of coordinates that are more than a shift. Windows slide best where it is low.
    pub wildness: u32,
    /// How many of each have been drawn.
    pub domains: usize,
    pub remarks: usize,
    pub extremes: u32,
    /// Whether values use only the operations for which the error of `fast_math` has a bound.
    pub is_bounded: bool,
    /// The stages that are meant as coordinates.
    pub indices: Vec<Source>,
    /// What later stages may read.
    pub readable: Vec<Source>,
    /// That of the stage being drawn.
    pub theme: Option<Theme>,
    /// Of the repetitions within whose steps that lies.
    pub step_numbers: Vec<Expr>,
}

pub fn draw(dice: &mut Dice) -> Case {
    let (mut rank, mut element, mut wildness) =
        (dice.weighted(&[1, 20, 55, 18, 4, 1, 1]), any_element(dice), dice.pick(&[0, 8, 20, 45]));
    let aim = dice.1;
    if aim.has_fast_math || (aim.has_extremes && dice.chance(30)) {
        element = dice.pick(&[ElementType::F32, ElementType::F32, ElementType::F64]);
    }
    if aim.fills_stack {
        (rank, element, wildness) = (2, dice.pick(&[ElementType::I32, ElementType::F32, ElementType::U64]), 0);
    }
    if let Some(theme) = aim.theme {
        rank = 1 + dice.weighted(&[28, 58, 14]);
        // Steps can be skewed only if they read nearby, and other reads tell nothing about dependences.
        wildness = if matches!(theme, Theme::Steps | Theme::Dependences) && dice.chance(60) { 0 } else { wildness };
    }
    let (int, wide) = (ElementType::I32, dice.pick(&WIDE_TYPES));
    let params = vec![int, int, ElementType::Bool, element, int, int, wide];
    let case = Case { params, has_fast_math: aim.has_fast_math, is_simulated: aim.is_simulated, ..Case::default() };
    let (domains, remarks, extremes, indices, readable, theme, step_numbers) = Default::default();
    let is_bounded = aim.has_fast_math;
    let mut author = Author {
        dice,
        case,
        rank,
        element,
        wildness,
        domains,
        remarks,
        extremes,
        is_bounded,
        indices,
        readable,
        theme,
        step_numbers,
    };
    (0..1 + author.dice.weighted(&[60, 30, 10])).for_each(|_| author.input());

    // Few directives come near a fault in the test of dependences, so these cases have little else.
    let is_dense = aim.theme == Some(Theme::Dependences) && author.dice.chance(70);
    let (count, update_odds) = match aim.fills_stack {
        false if is_dense => (4, 0),
        true => (author.dice.between(6, 11) as usize, 3),
        false if aim.theme.is_some_and(|theme| theme != Theme::Vocabulary) => {
            (1 + author.dice.weighted(&[25, 40, 25, 10]), author.dice.pick(&[0, 25]))
        }
        false => (1 + author.dice.weighted(&[8, 22, 28, 22, 13, 7]), author.dice.pick(&[0, 25, 60])),
    };
    let mut unread = author.readable.clone();
    let themed = aim.theme.map(|_| author.dice.below(count));
    for left in (0..count).rev() {
        // Leaving some unread makes siblings, and several outputs.
        let odds = if aim.fills_stack {
            100
        } else if is_dense {
            0
        } else {
            70 + 15 * u32::from(left == 0)
        };
        let mut sources: Vec<Source> = unread.iter().copied().filter(|_| author.dice.chance(odds)).take(3).collect();
        if sources.is_empty() || (!aim.fills_stack && author.dice.chance(20)) {
            sources.push(if is_dense { author.readable[0] } else { author.dice.pick(&author.readable) });
        }
        let theme = match themed {
            Some(themed) if themed == left || is_dense || aim.theme == Some(Theme::Vocabulary) => aim.theme,
            Some(_) if author.dice.chance(15) => Some(author.dice.pick(&THEMES)),
            _ => None,
        };
        let (first, id) = (author.case.stages.len(), author.themed_stage(theme, &sources, update_odds, left > 0));
        let read: Vec<Source> =
            author.case.stages[first..].iter().flat_map(Stage::exprs).flat_map(Expr::sources).collect();
        unread.retain(|source| !read.contains(source));
        unread.push(Source::Stage(id));
        author.readable.push(Source::Stage(id));
    }
    let Author { mut case, dice, .. } = author;
    let is_output = |&id: &usize| unread.contains(&Source::Stage(id)) || dice.chance(3);
    let outputs = (0..case.stages.len()).filter(is_output);
    let can_be_output = |&id: &usize| {
        !case.stages[id].types.contains(&Type::Idx)
            && case.stages[id].rank <= MAX_BUFFER_RANK
            && case.repetitions_around(id).count() == 0
    };
    case.outputs = outputs.filter(can_be_output).collect();
    case
}

fn any_element(dice: &mut Dice) -> ElementType {
    let weights = [1, 4, 6, 16, 4, 12, 10, 6, 4, 2, 10, 4];
    ALL_TYPES[dice.weighted(&weights)]
}

impl Author<'_> {
    pub fn any_rank(&mut self) -> usize {
        match self.dice.weighted(&[88, 8, 4]) {
            _ if self.dice.1.fills_stack => self.rank,
            0 => self.rank,
            1 => self.dice.below(self.rank + 1),
            _ => (self.rank + 1).min(6),
        }
    }

    pub fn any_element(&mut self) -> ElementType {
        let is_uniform = self.is_bounded || self.dice.1.fills_stack;
        if is_uniform || self.dice.chance(70) { self.element } else { any_element(self.dice) }
    }

    pub fn any_number(&mut self) -> Type {
        Some(self.any_element().into()).filter(|&ty| ty != BOOL).unwrap_or(ElementType::U8.into())
    }

    pub fn any_types(&mut self) -> Vec<Type> {
        let weights = if self.theme.is_some() { [65, 27, 8] } else { [86, 10, 4] };
        (0..1 + self.dice.weighted(&weights)).map(|_| self.any_element().into()).collect()
    }

    fn input(&mut self) {
        let (id, mut element) = (self.case.inputs.len(), self.any_element());
        if self.is_bounded && self.dice.chance(25) {
            element = self.dice.pick(&[ElementType::U8, ElementType::I8, ElementType::F16]);
        }
        let (rank, kind) = match self.dice.weighted(&[45, 45, if id > 0 { 45 } else { 3 }]) {
            0 => (self.any_rank(), InputKind::Bare),
            1 => (self.any_rank(), InputKind::Extended),
            _ => {
                let extents: Vec<usize> = (0..self.dice.between(1, 2)).map(|_| 1 + self.dice.below(8)).collect();
                let bits = (0..extents.iter().product()).map(|_: usize| values::random(element, &mut self.dice.0));
                let bits = bits.collect();
                (extents.len(), InputKind::Table(extents, bits))
            }
        };
        let is_extended = kind == InputKind::Extended || (kind != InputKind::Bare && self.dice.chance(25));
        self.case.inputs.push(Input { element, rank, kind });
        let source = if is_extended { self.extended(id) } else { Source::Input(id) };
        self.readable.push(source);
    }

    pub fn any_boundary(&mut self) -> StageKind {
        let methods = ["repeat_edge", "constant_exterior", "repeat_image", "mirror_image", "mirror_interior"];
        StageKind::Boundary(methods[self.dice.weighted(&[5, 2, 1, 1, 1])])
    }

    /// Adds a boundary condition on an input.
    pub fn extended(&mut self, input: usize) -> Source {
        let Input { element, rank, .. } = self.case.inputs[input];
        let kind = self.any_boundary();
        let read = Expr { op: Op::Read(Source::Input(input), 0), ty: element.into(), args: vec![idx(0); rank] };
        self.case.stages.push(Stage::new(kind, rank, vec![read]));
        Source::Stage(self.case.stages.len() - 1)
    }

    /// Adds one stage or several, and returns the one for others to read.
    pub fn themed_stage(&mut self, theme: Option<Theme>, sources: &[Source], update_odds: u32, is_read: bool) -> usize {
        let outer = std::mem::replace(&mut self.theme, theme);
        let id = match theme {
            None => self.stage(sources, update_odds, is_read),
            Some(Theme::Dependences | Theme::Scans) => self.stage(sources, 100, false),
            Some(Theme::Vocabulary) => self.unusual_stage(sources, update_odds, is_read),
            Some(Theme::Recursion) => self.recursion(sources),
            Some(Theme::Steps) => self.repetition(sources, is_read),
            Some(Theme::Iteration) => self.stage(sources, update_odds, false),
            Some(Theme::Combiners) => self.stage(sources, 55, false),
        };
        self.theme = outer;
        id
    }

    pub fn stage(&mut self, sources: &[Source], update_odds: u32, is_read: bool) -> usize {
        let is_unusual = self.theme == Some(Theme::Vocabulary);
        let is_wide = is_unusual && is_read && self.dice.chance(20);
        let (id, rank) = (self.case.stages.len(), if is_wide { self.dice.pick(&[7, 8]) } else { self.any_rank() });
        let scope = Scope::over((0..rank).map(Expr::coordinate).collect());
        let types = if matches!(self.theme, Some(Theme::Combiners | Theme::Scans)) {
            self.combinable_types()
        } else {
            self.any_types()
        };
        let mut stage = Stage { types, ..Stage::new(StageKind::Plain, rank, Vec::new()) };
        let (mut updates, mut is_whole) = (0, false);
        let index_odds = match self.dice.1 {
            Aim { fills_stack: true, .. } => 0,
            Aim { has_fast_math: true, .. } if self.indices.is_empty() => 60,
            Aim { has_remarks: true, .. } => 30,
            _ => self.wildness / 3,
        };
        let extern_odds = if is_unusual && !is_wide { 22 } else { 4 * u32::from(self.theme.is_none()) };
        if self.dice.chance(extern_odds) && sources.iter().all(|&source| self.can_lend(source)) {
            (stage.kind, stage.values) = (StageKind::Extern, self.extern_reads(sources, rank));
            stage.types.truncate(1);
        } else if is_read && self.dice.chance(index_odds) {
            stage.values = vec![self.index(&scope, sources)];
            stage.types = vec![stage.values[0].ty];
            self.indices.push(Source::Stage(id));
        } else if self.dice.chance(update_odds) {
            (updates, is_whole) = (1 + self.dice.weighted(&[60, 28, 12]), self.dice.chance(35));
            if self.dice.chance(15) {
                stage.kind = StageKind::Unwritten;
            } else {
                let starts = if self.dice.chance(50) { &sources[..1] } else { &[] };
                stage.values = self.values(&stage.types, &scope, starts, is_whole);
            }
        } else {
            stage.values = self.values(&stage.types, &scope, sources, false);
        }
        self.case.stages.push(stage);
        for index in 0..updates {
            let sources = if index == 0 { sources } else { &sources[self.dice.below(sources.len())..] };
            let theme = self.theme.filter(|_| self.dice.chance(88));
            let update = match theme {
                Some(Theme::Dependences) => self.dependent_update(id, sources),
                Some(Theme::Scans) if rank > 0 => self.long_scan(id, sources),
                Some(Theme::Combiners) => {
                    let update = self.update(id, sources, is_whole);
                    self.combined(update)
                }
                _ if is_whole => self.update(id, sources, true),
                _ => self.total(id, sources).unwrap_or_else(|| self.update(id, sources, false)),
            };
            self.case.stages[id].updates.push(update);
        }
        id
    }

    /// The value of a stage that others may use as a coordinate, with no clamp of their own.
    fn index(&mut self, scope: &Scope, sources: &[Source]) -> Expr {
        let ty = self.dice.pick(&[Type::Idx, ElementType::I32.into(), ElementType::U8.into()]);
        let value = if self.dice.1.has_fast_math {
            // It is exact, so any operation will do.
            self.is_bounded = self.dice.chance(60);
            let value = self.value(self.element.into(), scope, sources);
            self.is_bounded = true;
            let value = self.varied(value);
            self.last_bits(value)
        } else if self.dice.1.has_remarks && self.dice.chance(30) {
            // The compiler knows this one's value, and need not read it.
            if self.dice.chance(50) { idx(1) } else { self.param(0) }
        } else if self.dice.chance(50) {
            // Its bounds move with the point.
            self.coordinate(0, scope)
        } else {
            self.value(ElementType::I16.into(), scope, sources).with("a % b", self.dice.between(2, 7))
        };
        self.remarked(value.cast(ty), scope, 70)
    }

    /// Floats that are `whole` are small whole numbers, whose sums are exact in any order.
    pub fn values(&mut self, types: &[Type], scope: &Scope, sources: &[Source], is_whole: bool) -> Vec<Expr> {
        let value = |(index, &ty): (usize, &Type)| {
            let sources = if index == 0 { sources } else { &sources[self.dice.below(sources.len() + 1)..] };
            match is_whole && is_float(ty) {
                true => self.value(ElementType::U8.into(), scope, sources).with("a & b", 3).cast(ty),
                false => self.value(ty, scope, sources),
            }
        };
        types.iter().enumerate().map(value).collect()
    }

    fn can_lend(&self, source: Source) -> bool {
        let is_table = matches!(source, Source::Input(id) if self.case.inputs[id].kind != InputKind::Bare);
        // A read of one is a choice between it and its base case.
        let is_recursive = source.stage().is_some_and(|id| self.case.stages[id].kind == StageKind::Recursive);
        !is_table
            && !is_recursive
            && self.case.rank_of(source) <= MAX_BUFFER_RANK
            && !self.case.types_of(source).contains(&Type::Idx)
    }

    fn extern_reads(&mut self, sources: &[Source], rank: usize) -> Vec<Expr> {
        let mut reads = Vec::new();
        for &source in sources {
            let types = self.case.types_of(source);
            for _ in 0..self.dice.between(1, 2) {
                let base = |d| if d < rank { Expr::coordinate(d) } else { idx(0) };
                let args = (0..self.case.rank_of(source)).map(|d| base(d).plus(self.dice.between(-1, 1))).collect();
                let value = self.dice.below(types.len());
                reads.push(Expr { op: Op::Read(source, value), ty: types[value], args });
            }
        }
        reads
    }

    fn update(&mut self, id: usize, sources: &[Source], is_whole: bool) -> Update {
        let Stage { rank, types, .. } = self.case.stages[id].clone();
        let pure_odds = self.dice.pick(&[100, 100, 100, 60, 60, 60, 20]);
        let is_pure: Vec<bool> = (0..rank).map(|_| self.dice.chance(pure_odds)).collect();
        let coords: Vec<Expr> = (0..rank).filter(|&d| is_pure[d]).map(Expr::coordinate).collect();
        let domain = self.dice.chance(80).then(|| self.domain(&Scope::over(coords.clone())));
        let variables = domain.as_ref().map(Domain::variables).unwrap_or_default();

        let (mut scope, mut turn) = (Scope::over(Vec::new()), variables.iter().cycle());
        let mut base = |d| if is_pure[d] { Expr::coordinate(d) } else { turn.next().cloned().unwrap_or(idx(0)) };
        scope.point = (0..rank).map(&mut base).collect();
        scope.window = variables.iter().filter(|variable| !scope.point.contains(variable)).cloned().collect();
        let point =
            (0..rank).map(|d| if is_pure[d] { Expr::coordinate(d) } else { self.written(&scope, d, &variables) });
        let point: Vec<Expr> = point.collect();
        let mut values = self.values(&types, &scope, sources, is_whole);

        let mut methods = vec!["set"; if is_whole { 1 } else { 4 }];
        if !types.contains(&BOOL) {
            methods.extend(["add", "add", "add", "add", "add", "add", "min", "max"]);
            methods.extend((!is_whole).then_some("mul"));
        }
        if !types.iter().any(|&ty| is_float(ty)) {
            methods.extend(["xor", "xor", "and", "or"]);
        }
        let method = self.dice.pick(&methods);
        if self.dice.chance(if method == "set" && self.theme != Some(Theme::Combiners) { 75 } else { 10 }) {
            for value in &mut values {
                let earlier = self.own_read(id, &point, &is_pure, &scope).cast(value.ty);
                let scaled = if value.ty == BOOL || self.dice.chance(50) { earlier } else { earlier.with("a * b", 3) };
                *value = self.combine(scaled, value.clone());
            }
        }
        let mut update = Update::new(domain, point, method, values);
        // An update that uses none of a domain's variables has no domain.
        let used =
            |variable: &Expr| update.point.iter().chain(&update.values).any(|expr| expr.nodes().contains(&variable));
        if let Some(variable) = variables.first().filter(|_| !variables.iter().any(used)) {
            let term = match is_float(types[0]) {
                true => variable.clone().cast(ElementType::U8).with("a & b", 1).cast(types[0]),
                false => variable.clone().cast(element(types[0])),
            };
            update.values[0] =
                apply(if types[0] == BOOL { "a ^ b" } else { "a + b" }, [update.values[0].clone(), term]);
        }
        update
    }

    /// Where an update writes, in a dimension in which it is not pure.
    fn written(&mut self, scope: &Scope, d: usize, variables: &[Expr]) -> Expr {
        let (base, offset) = (scope.point[d].clone(), self.dice.between(-2, 3));
        if self.wants_extreme(60) {
            return self.huge_coordinate(scope);
        }
        let written = match self.dice.weighted(&[30, 15, 15, 6, 5, 5, 5, 20]) {
            0 => base,
            1 => base.plus(offset),
            2 => apply("a - b", [idx(offset + 4), base]),
            3 => base.with("a * b", 2).plus(offset),
            4 => base.with(self.dice.pick(&["a / b", "a % b"]), self.dice.between(2, 3)),
            5 => idx(offset),
            6 if let Some(other) = self.dice.any_of(variables.iter().chain(&scope.point)) => {
                apply("a + b", [base, other.clone()])
            }
            _ => self.gathered(scope),
        };
        self.remarked(written, scope, 20)
    }

    fn own_read(&mut self, id: usize, point: &[Expr], is_pure: &[bool], scope: &Scope) -> Expr {
        let coordinate = |(written, &is_pure): (&Expr, &bool)| match self.dice.weighted(&[25, 65, 5, 5]) {
            _ if is_pure => written.clone(),
            0 => written.clone(),
            1 => written.clone().plus(self.dice.pick(&[-1, -1, -1, 1, 1, -2, 3])),
            2 => idx(self.dice.between(-1, 3)),
            _ => self.gathered(scope),
        };
        let args = point.iter().zip(is_pure).map(coordinate).collect();
        let types = &self.case.stages[id].types;
        let value = self.dice.below(types.len());
        Expr { op: Op::Read(Source::Stage(id), value), ty: types[value], args }
    }
}
