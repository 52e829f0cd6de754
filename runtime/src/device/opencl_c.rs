//! Telling a kernel in OpenCL C what its device gets wrong with `f32`, so that it uses functions of its own instead.

#[derive(Clone, Copy)]
pub(super) struct Flaws {
    pub(super) flushes_subnormals: bool,
    /// In divisions and square roots.
    pub(super) rounds_loosely: bool,
}

impl Flaws {
    pub(super) const ALL: Flaws = Flaws { flushes_subnormals: true, rounds_loosely: true };

    /// The source, after the macros for the flaws that it tests for.
    pub(super) fn declared_in(self, source: &[u8]) -> Vec<u8> {
        let macros = [(self.flushes_subnormals, "TIN_FLUSHES_SUBNORMALS"), (self.rounds_loosely, "TIN_ROUNDS_LOOSELY")];
        let wanted = macros.into_iter().filter(|&(has, name)| has && String::from_utf8_lossy(source).contains(name));
        [wanted.map(|(_, name)| format!("#define {name}\n")).collect::<String>().as_bytes(), source].concat()
    }
}
