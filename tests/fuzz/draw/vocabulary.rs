//! Scalar calls, inputs side by side, boundary conditions on stages, and stages that can be memoized.

use tintype::{ElementType, Type};

use super::algorithm::Author;
use super::dependences::chained;
use super::expressions::Scope;
use crate::case::{InputKind, Stage, StageKind};
use crate::expr::{Domain, Expr, Op, Source, apply, compare, idx, select};

impl Author<'_> {
    /// Returns the stage for others to read.
    pub fn unusual_stage(&mut self, sources: &[Source], update_odds: u32, is_read: bool) -> usize {
        let curve = self.dice.chance(20).then(|| Source::Stage(self.curve()));
        let id = self.stage(&Vec::from_iter(curve.into_iter().chain(sources.iter().copied())), update_odds, is_read);
        let Stage { rank, ref types, .. } = self.case.stages[id];
        if (1..=4).contains(&rank) && !types.contains(&Type::Idx) && self.dice.chance(35) {
            let domain = self.whole_box(rank, false);
            return self.extended_stage(id, domain);
        }
        id
    }

    /// Adds one or two stages that depend on parameters alone, and returns the last.
    fn curve(&mut self) -> usize {
        let rank = self.dice.between(0, 2) as usize;
        let scope = Scope::over((0..rank).map(Expr::coordinate).collect());
        let values = self.any_types().into_iter().map(|ty| chained(self.small_param(), self.value(ty, &scope, &[])));
        let stage = Stage::new(StageKind::Plain, rank, values.collect());
        self.case.stages.push(stage);
        let id = self.case.stages.len() - 1;
        if self.dice.chance(50) {
            return id;
        }
        let point = Vec::from_iter(scope.point.into_iter().map(|at| apply("a + b", [at, self.small_param()])));
        self.copy_of(id, rank, &point)
    }

    /// Adds a boundary condition on the part of stage `id` that lies in `domain`.
    pub fn extended_stage(&mut self, id: usize, domain: Domain) -> usize {
        let (kind, rank) = (self.any_boundary(), self.case.stages[id].rank);
        let values = self.case.reads_of(id, &vec![idx(0); rank]);
        self.case.stages.push(Stage { domain: Some(domain), ..Stage::new(kind, rank, values) });
        self.case.stages.len() - 1
    }

    /// A call of a function of Rust, on values of `source`.
    pub fn call(&mut self, scope: &Scope, source: Source) -> Expr {
        let ty = self.dice.pick(&[ElementType::U8, ElementType::I16, ElementType::I32, ElementType::U64]).into();
        let (scope, id) = (scope.deeper(), self.new_domain().id);
        let args = vec![self.value(ty, &scope, &[source]), self.value(ty, &scope, &[])];
        Expr { op: Op::Call(id), ty, args }
    }

    /// One input up to some coordinate, and one from there on. Each need hold only what is chosen of it.
    pub fn side_by_side(&mut self, scope: &Scope) -> Option<Expr> {
        let inputs = self.case.inputs.iter().enumerate();
        let bare =
            inputs.filter(|(_, input)| input.kind == InputKind::Bare && (1..=scope.point.len()).contains(&input.rank));
        let bare: Vec<usize> = bare.map(|(id, _)| id).collect();
        let pair = [self.dice.any_of(&bare)?, self.dice.any_of(&bare)?].map(|&id| (id, self.case.inputs[id].clone()));
        let d = self.dice.below(pair[0].1.rank.min(pair[1].1.rank));
        let seam = if self.dice.chance(40) { self.small_param() } else { idx(self.dice.between(-2, 9)) };
        let [first, mut second] = pair.map(|(id, input)| {
            let args = scope.point[..input.rank].iter().map(|at| at.clone().plus(self.dice.pick(&[0, 0, 0, -1, 2])));
            Expr { op: Op::Read(Source::Input(id), 0), ty: input.element.into(), args: args.collect() }
        });
        second.args[d] = apply("a - b", [second.args[d].clone(), seam.clone()]);
        let (comparison, ty) = (self.dice.pick(&["a.lt(b)", "a.lt(b)", "a.le(b)", "a.gt(b)", "a.ge(b)"]), first.ty);
        Some(select(compare(comparison, scope.point[d].clone(), seam), first, second.cast(ty)))
    }
}
