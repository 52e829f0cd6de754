//! Handles that own a share of their graph, for bindings to languages that have no lifetimes.

use super::{AnyCombiner, AnyDomain, AnyExpr, AnyFunc, AnyInput, Graph, Loop, Schedule, Update};

/// A handle that keeps its graph alive, where a plain one borrows it. It can be sent to other threads, compared and
/// hashed, as far as the plain one can be. Two expressions are equal if they are written alike.
///
/// ```
/// # use tintype::{AnyExpr, ElementType, Graph, Owned};
/// let gain: Owned<AnyExpr> = {
///     let g = Graph::new();
///     Owned::new(g.any_param("gain", ElementType::F32))
/// };
/// let doubled = Owned::new(gain.get() * 2);
/// assert!(doubled == Owned::new(gain.get() * 2) && doubled != gain);
/// ```
pub struct Owned<H: Ownable> {
    graph: Graph,
    data: H::Data,
}

/// What an [`Owned`] can hold: an untyped handle, a [`Schedule`], or an untyped [`Pipeline`](crate::Pipeline).
pub trait Ownable: private::Parts {}

pub(crate) mod private {
    use super::Graph;

    /// Takes a handle apart into its graph and plain data, and puts it together again.
    pub trait Parts {
        type Borrowing<'g>;
        /// The same handle with the lifetime `'static`, which only names its kind.
        type Kind: super::Ownable<Data = Self::Data>;
        type Data: Clone;

        fn split(self) -> (Graph, Self::Data);
        fn join(graph: &Graph, data: Self::Data) -> Self::Borrowing<'_>;
    }
}

impl<H: Ownable> Owned<H> {
    /// Takes a share of the handle's graph.
    pub fn new(handle: impl Ownable<Kind = H, Data = H::Data>) -> Self {
        let (graph, data) = handle.split();
        Owned { graph, data }
    }

    /// The plain handle. A schedule or a pipeline is a clone: to keep changes to it, own it again.
    pub fn get(&self) -> H::Borrowing<'_> {
        H::join(&self.graph, self.data.clone())
    }

    /// The plain handle, which borrows `graph` and so may outlive this one. `None` if it belongs to another graph.
    pub fn get_in<'g>(&self, graph: &'g Graph) -> Option<H::Borrowing<'g>> {
        (*graph == self.graph).then(|| H::join(graph, self.data.clone()))
    }

    /// The graph that it belongs to.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }
}

impl<H: Ownable> Clone for Owned<H> {
    fn clone(&self) -> Self {
        Owned { graph: self.graph.clone(), data: self.data.clone() }
    }
}

impl<H: Ownable<Data: PartialEq>> PartialEq for Owned<H> {
    fn eq(&self, other: &Self) -> bool {
        self.graph == other.graph && self.data == other.data
    }
}

impl<H: Ownable<Data: Eq>> Eq for Owned<H> {}

impl<H: Ownable<Data: std::hash::Hash>> std::hash::Hash for Owned<H> {
    fn hash<S: std::hash::Hasher>(&self, state: &mut S) {
        (&self.graph, &self.data).hash(state);
    }
}

impl<H: Ownable> std::fmt::Debug for Owned<H>
where
    for<'g> H::Borrowing<'g>: std::fmt::Debug,
{
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}

macro_rules! ownable {
    ($($handle:ident { $($field:ident: $ty:ty),* })*) => {$(
        impl Ownable for $handle<'_> {}

        impl private::Parts for $handle<'_> {
            type Borrowing<'g> = $handle<'g>;
            type Kind = $handle<'static>;
            type Data = ($($ty,)*);

            fn split(self) -> (Graph, Self::Data) {
                (self.graph.clone(), ($(self.$field,)*))
            }

            fn join(graph: &Graph, ($($field,)*): Self::Data) -> $handle<'_> {
                $handle { graph, $($field),* }
            }
        }
    )*};
}

ownable! {
    AnyExpr { id: crate::ir::ExprId }
    AnyFunc { id: crate::ir::StageRef, shape: super::func::Shape }
    AnyInput { id: crate::ir::InputId }
    AnyDomain { id: crate::ir::DomainId }
    AnyCombiner { id: crate::ir::CombinerId, value: std::marker::PhantomData<super::Type> }
    Update { id: crate::ir::DefinitionRef, loops: usize }
    Loop { id: Result<crate::ir::LoopRef, super::schedule::Miscount> }
    Schedule { written: crate::ir::Schedule }
}
