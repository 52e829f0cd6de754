//! Names for dimensions, which messages, loop nests and printed schedules then use.

use super::{AnyDomain, AnyFunc, AnyInput, Domain, Func, Graph, Input, Scalar, Value};
use crate::ir::{Set, Source, counted};

impl<T: Scalar, const N: usize> Input<'_, T, N> {
    /// Calls the dimensions by these names in messages and loop nests, in place of `x`, `y`, `z` and `w`. Each stage that
    /// is defined later takes over the name of a dimension that it reads at one of its own coordinates.
    ///
    /// ```
    /// # use tintype::{Graph, Pipeline};
    /// let g = Graph::new();
    /// let sound = g.input::<f32, 2>("sound").with_dimensions(["time", "channel"]);
    /// let slope = g.func("slope", |[t, c]| sound.at((t + 1, c)) - sound.at((t, c)));
    /// let loops = Pipeline::new("slope", sound, slope).query(&g.schedule()).loop_nest()?;
    /// assert!(loops.contains("for slope.channel") && loops.contains("for slope.time"));
    /// # Ok::<(), tintype::CompileError>(())
    /// ```
    #[track_caller]
    pub fn with_dimensions(self, names: [&str; N]) -> Self {
        AnyInput::from(self).with_dimensions(&names);
        self
    }
}

impl<V: Value, const N: usize> Func<'_, V, N> {
    /// As [`Input::with_dimensions`]. It replaces any names that the stage took over.
    #[track_caller]
    pub fn with_dimensions(self, names: [&str; N]) -> Self {
        AnyFunc::from(self).with_dimensions(&names);
        self
    }
}

impl<const N: usize> Domain<'_, N> {
    /// As [`Input::with_dimensions`], for the updates and reductions that are written later.
    #[track_caller]
    pub fn with_dimensions(self, names: [&str; N]) -> Self {
        AnyDomain::from(self).with_dimensions(&names);
        self
    }
}

impl AnyInput<'_> {
    /// See [`Input::with_dimensions`].
    #[track_caller]
    pub fn with_dimensions(self, names: &[&str]) -> Self {
        self.graph.name_dimensions(Source::Input(self.id), names);
        self
    }
}

impl AnyFunc<'_> {
    /// See [`Func::with_dimensions`].
    #[track_caller]
    pub fn with_dimensions(self, names: &[&str]) -> Self {
        self.graph.name_dimensions(Source::Stage(self.in_algorithm(), 0), names);
        self
    }
}

impl AnyDomain<'_> {
    /// See [`Domain::with_dimensions`].
    #[track_caller]
    pub fn with_dimensions(self, names: &[&str]) -> Self {
        let domain = self.get();
        if self.graph.check_dimensions(&format!("domain `{}`", domain.name), domain.spans.len(), names) {
            for (span, name) in domain.spans.iter().zip(names) {
                self.graph.program_mut().exprs.set_name(span.var, &format!("{}.{name}", domain.name));
            }
        }
        self
    }
}

impl Graph {
    #[track_caller]
    fn name_dimensions(&self, source: Source, names: &[&str]) {
        let (owner, rank) = self.read(|program| (program.describe_source(source), program.rank_of(source)));
        if self.check_dimensions(&owner, rank, names) {
            names.iter().enumerate().for_each(|(d, name)| self.program_mut().name_dimension(source, d, name));
        }
    }

    #[track_caller]
    fn check_dimensions(&self, owner: &str, rank: usize, names: &[&str]) -> bool {
        let are_valid = names.len() == rank && Set::from_iter(names).len() == rank && !names.contains(&"");
        if !are_valid {
            let cause = format!("{owner} has {}, and is given the names {names:?}", counted(rank, "dimension"));
            self.mistake(cause, "give each a name of its own");
        }
        are_valid
    }
}
