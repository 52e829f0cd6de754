//! Turns the handles and values that a directive is given into plain data.

use super::source::Handle;
use super::{Loop, Schedule};
use crate::ir::{self, Arg, Diagnostic, Formula, Layout, Location, Method, Storage, Tail};
use crate::lang::{AnyExpr, AnyFunc, Graph, Update};

/// The call that is being recorded.
pub(super) struct Recording<'a> {
    pub graph: &'a Graph,
    pub method: Method,
    pub location: Location,
}

impl Recording<'_> {
    fn check_graph(&self, graph: &Graph) -> Result<(), Diagnostic> {
        if graph == self.graph { Ok(()) } else { Err(Graph::stranger(self.location)) }
    }
}

pub(super) trait Argument {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic>;
}

macro_rules! plain_arguments {
    ($($ty:ty => $variant:ident),*) => {$(
        impl Argument for $ty {
            fn record(&self, _: &Recording<'_>) -> Result<Arg, Diagnostic> {
                Ok(Arg::$variant(*self))
            }
        }
    )*};
}
plain_arguments!(u32 => Number, Tail => Tail, Storage => Storage, Layout => Layout);

impl<T: Argument> Argument for &[T] {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic> {
        self.iter().map(|item| item.record(call)).collect::<Result<_, _>>().map(Arg::List)
    }
}

impl Argument for Loop<'_> {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic> {
        call.check_graph(self.graph)?;
        self.id.map(Arg::Loop).map_err(|miscount| miscount.mistake(self.graph))
    }
}

impl Argument for AnyFunc<'_> {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic> {
        call.check_graph(self.graph).map(|()| Arg::Stage(self.id))
    }
}

impl Argument for Update<'_> {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic> {
        call.check_graph(self.graph).map(|()| Arg::Update(self.id))
    }
}

impl Argument for Handle<'_> {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic> {
        match *self {
            Handle::Input(input) => call.check_graph(input.graph).map(|()| Arg::Input(input.id)),
            Handle::Stage(stage) => stage.record(call),
        }
    }
}

impl Argument for AnyExpr<'_> {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic> {
        call.check_graph(self.graph)?;
        self.graph.read(|program| {
            if let Some(first) = program.mistakes_in(&[self.id]).into_iter().next() {
                return Err(first);
            }
            Formula::copy_of(program, self.id).map(Arg::Formula).map_err(|(what, remedy)| {
                let cause = format!("`{}` is given an expression that {what}", call.method.name());
                Diagnostic::new(call.location, cause, remedy)
            })
        })
    }
}

impl Argument for Schedule<'_> {
    fn record(&self, call: &Recording<'_>) -> Result<Arg, Diagnostic> {
        call.check_graph(self.graph).map(|()| Arg::Schedule(ir::Schedule::clone(&self.written)))
    }
}
