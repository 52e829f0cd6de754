//! What directives take when either an input or a stage will do.

use crate::ir;
use crate::lang::{AnyFunc, AnyInput, Func, Graph, Input, Scalar, Value};

/// An input or a stage, typed or not.
pub trait Source<'g>: private::Sealed<'g> {
    /// A stage of the same type and rank.
    type Stage;

    #[doc(hidden)]
    fn typed(stage: AnyFunc<'g>) -> Self::Stage;
}

mod private {
    use super::*;

    pub trait Sealed<'g>: Copy {
        fn handle(self) -> Handle<'g>;
    }

    #[derive(Clone, Copy)]
    pub struct Handle<'g> {
        pub(in crate::lang) graph: &'g Graph,
        pub(in crate::lang) source: ir::Source,
    }
}
pub(super) use private::Handle;

impl Handle<'_> {
    pub(super) fn name(self) -> String {
        match self.source {
            ir::Source::Input(id) => self.graph.program().input(id).name.clone(),
            ir::Source::Stage(id, _) => self.graph.program().stage(id).name.clone(),
        }
    }

    pub(super) fn rank(self) -> usize {
        self.graph.program().rank_of(self.source)
    }
}

macro_rules! sources {
    ($([$($generics:tt)*] $ty:ty as $any:ident => $stage:ty, $typed:expr, $source:expr;)*) => {$(
        impl<'g, $($generics)*> private::Sealed<'g> for $ty {
            fn handle(self) -> Handle<'g> {
                let any = $any::from(self);
                Handle { graph: any.graph, source: $source(any.id) }
            }
        }

        impl<'g, $($generics)*> Source<'g> for $ty {
            type Stage = $stage;

            fn typed(stage: AnyFunc<'g>) -> $stage {
                $typed(stage)
            }
        }
    )*};
}

fn whole(stage: ir::StageId) -> ir::Source {
    ir::Source::Stage(stage, 0)
}

sources! {
    [V: Value, const N: usize] Func<'g, V, N> as AnyFunc => Self, Func::new, whole;
    [] AnyFunc<'g> as AnyFunc => Self, std::convert::identity, whole;
    [T: Scalar, const N: usize] Input<'g, T, N> as AnyInput => Func<'g, T, N>, Func::new, ir::Source::Input;
    [] AnyInput<'g> as AnyInput => AnyFunc<'g>, std::convert::identity, ir::Source::Input;
}
