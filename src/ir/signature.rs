//! Which part of a program is compiled, and how it is called.

use std::hash::{Hash, Hasher};

use super::{
    Argument, Diagnostic, ExprId, Input, Location, Param, Parameter, ParameterKind, Program, Remark, Source, StageId,
};

#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub location: Location,
    pub arguments: Vec<Argument>,
    pub outputs: Vec<StageId>,
    /// Conditions on the arguments, checked on entry.
    pub requirements: Vec<(ExprId, Remark)>,
    pub fast_math: bool,
    /// Those made in listing the above, which are no other pipeline's.
    pub mistakes: Vec<Diagnostic>,
}

/// Where it was written does not count.
impl PartialEq for Signature {
    fn eq(&self, other: &Signature) -> bool {
        self.contents() == other.contents() && self.mistakes == other.mistakes
    }
}

impl Eq for Signature {}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.contents().hash(state);
    }
}

impl Signature {
    fn contents(&self) -> impl Eq + Hash {
        let requirements = self.requirements.iter().map(|(condition, remark)| (*condition, &remark.text));
        (&self.name, &self.arguments, &self.outputs, Vec::from_iter(requirements), self.fast_math)
    }

    /// The arguments, then one buffer for each value of each output.
    pub fn parameters(&self, program: &Program) -> Vec<Parameter> {
        let arguments = self.arguments.iter().map(|argument| match *argument {
            Argument::Input(id) => {
                let Input { name, element, mins, .. } = program.input(id);
                Parameter { name: name.clone(), element: *element, kind: ParameterKind::Input { rank: mins.len() } }
            }
            Argument::Param(id) => {
                let Param { name, var } = program.param(id);
                Parameter { name: name.clone(), element: program.exprs[*var].ty.scalar, kind: ParameterKind::Scalar }
            }
        });
        let outputs = self.outputs.iter().flat_map(|&id| {
            let kind = ParameterKind::Output { rank: program.stage(id).coords.len() };
            let values = program.element_types(id).into_iter().enumerate();
            values.map(move |(value, element)| Parameter { name: program.stage(id).value_name(value), element, kind })
        });
        arguments.chain(outputs).collect()
    }

    /// Whether the caller passes the buffer that holds `source`.
    pub fn passes(&self, source: Source) -> bool {
        match source {
            Source::Input(id) => self.arguments.contains(&Argument::Input(id)),
            Source::Stage(id, _) => self.outputs.contains(&id),
        }
    }
}
