//! What messages and loop nests call the dimensions of inputs and stages.
//!
//! Rust does not tell a library the names of a closure's parameters, so users give names to an input or a stage. A stage
//! that reads it takes them over, and naming a pipeline's inputs is then usually enough.

use super::{DefinitionId, ExprId, Op, Program, Set, Source, StageId};

/// The name of a dimension that has been given none.
pub fn dimension_name(dimension: usize) -> String {
    ["x", "y", "z", "w"].get(dimension).map_or_else(|| format!("d{dimension}"), |name| (*name).to_owned())
}

impl Program {
    pub fn dimension(&self, source: Source, d: usize) -> String {
        self.dimension_names.get(&(source.whole(), d)).cloned().unwrap_or_else(|| dimension_name(d))
    }

    /// A stage's coordinate and its loops over the dimension get the name too.
    pub fn name_dimension(&mut self, source: Source, d: usize, name: &str) {
        self.dimension_names.insert((source, d), name.into());
        let Some(id) = source.stage() else { return };
        self.exprs.set_name(self.stage(id).coords[d], name);
        for definition in self.definitions_of(id) {
            let (pure, loops) = (self.pure_dims(definition), self.loops_of(definition));
            if let Some(position) = pure.iter().position(|&each| each == d) {
                let renamed = loops[loops.len() - pure.len() + position];
                self.loops[renamed.index()].name = name.into();
            }
        }
    }

    /// For a stage that a schedule makes from `original`.
    pub(super) fn copy_dimension_names(&mut self, original: StageId, copy: StageId) {
        for d in 0..self.stage(original).coords.len() {
            if let Some(name) = self.dimension_names.get(&(Source::Stage(original, 0), d)).cloned() {
                self.name_dimension(Source::Stage(copy, 0), d, &name);
            }
        }
    }

    /// Names each unnamed dimension after the first named one that `roots` read at its coordinate alone, unless two
    /// would then have the same name.
    pub(super) fn inherit_dimension_names(&mut self, reader: DefinitionId, roots: &[ExprId]) {
        if self.dimension_names.is_empty() {
            return;
        }
        let (own, exprs, coords) = (Source::Stage(reader.stage, 0), &self.exprs, &self.stage(reader.stage).coords);
        let mut names: Vec<_> = (0..coords.len()).map(|d| self.dimension_names.get(&(own, d)).cloned()).collect();
        for read in exprs.reads_in(roots) {
            let Op::Call(source) = exprs.op(read) else { continue };
            for (theirs, &index) in
                exprs[read].args.iter().enumerate().filter(|(_, index)| !exprs.reads_memory(**index))
            {
                let mut used = (0..coords.len()).filter(|&d| exprs.uses(index, coords[d]));
                if let (Some(d), None) = (used.next(), used.next()) {
                    names[d] = names[d].take().or_else(|| self.dimension_names.get(&(source.whole(), theirs)).cloned());
                }
            }
        }
        let all = names.iter().enumerate().map(|(d, name)| name.clone().unwrap_or_else(|| dimension_name(d)));
        if Set::from_iter(all).len() == names.len() {
            for (d, name) in names.iter().enumerate() {
                name.iter().for_each(|name| self.name_dimension(own, d, name));
            }
        }
    }
}
