//! What directives take when either an input or a stage will do.

use crate::ir::{self, CallId, StageRef};
use crate::lang::func::{Derivation, Shape, Updates};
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
    pub enum Handle<'g> {
        Input(AnyInput<'g>),
        Stage(AnyFunc<'g>),
    }
}
pub(super) use private::Handle;

impl<'g> Handle<'g> {
    pub(super) fn graph(self) -> &'g Graph {
        let (Handle::Input(AnyInput { graph, .. }) | Handle::Stage(AnyFunc { graph, .. })) = self;
        graph
    }

    /// `None` for a stage that a schedule made.
    pub(super) fn in_algorithm(self) -> Option<ir::Source> {
        match self {
            Handle::Input(input) => Some(ir::Source::Input(input.id)),
            Handle::Stage(AnyFunc { id: StageRef::Algorithm(id), .. }) => Some(ir::Source::Stage(id, 0)),
            Handle::Stage(_) => None,
        }
    }

    /// The stage that `call` makes, which has the same types and rank, and `word` after its name.
    pub(super) fn stage_from(self, call: CallId, word: &str, updates: Updates) -> AnyFunc<'g> {
        let shape = match self {
            Handle::Input(input) => Shape {
                origin: self.in_algorithm(),
                derivation: Derivation::NONE.then(word),
                rank: input.rank(),
                updates,
            },
            Handle::Stage(stage) => Shape { derivation: stage.shape.derivation.then(word), updates, ..stage.shape },
        };
        AnyFunc { graph: self.graph(), id: StageRef::Made(call, 0), shape }
    }
}

macro_rules! sources {
    ($([$($generics:tt)*] $ty:ty as $variant:ident => $stage:ty, $typed:expr;)*) => {$(
        impl<'g, $($generics)*> private::Sealed<'g> for $ty {
            fn handle(self) -> Handle<'g> {
                Handle::$variant(self.into())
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

sources! {
    [V: Value, const N: usize] Func<'g, V, N> as Stage => Self, Func::new;
    [] AnyFunc<'g> as Stage => Self, std::convert::identity;
    [T: Scalar, const N: usize] Input<'g, T, N> as Input => Func<'g, T, N>, Func::new;
    [] AnyInput<'g> as Input => AnyFunc<'g>, std::convert::identity;
}
