//! Checks many operations on two rows at once, as the values of one tuple.

use tintype::{AnyExpr, Backend, ElementType, Graph};

use super::machines::Machine;
use super::{Case, Grid, Region, list, machines, values};
use crate::support::tries_everything;

pub struct Operation<'g> {
    pub name: String,
    pub value: AnyExpr<'g>,
}

impl<'g> Operation<'g> {
    pub fn new(name: impl Into<String>, value: AnyExpr<'g>) -> Self {
        Operation { name: name.into(), value }
    }
}

/// Operations that are named by their source text.
macro_rules! operations {
    ($($value:expr),* $(,)?) => {
        vec![$($crate::harness::pointwise::Operation::new(stringify!($value), $value)),*]
    };
}
pub(crate) use operations;

pub struct Pointwise {
    element: ElementType,
    operands: Vec<(u64, u64)>,
    representative: bool,
}

fn pairs(values: &[u64]) -> Vec<(u64, u64)> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).collect()
}

impl Pointwise {
    /// Takes every pair of edge values, of extreme floats, and some random ones.
    pub fn new(element: ElementType) -> Pointwise {
        let mut random = fastrand::Rng::with_seed(1);
        let mut next = || values::random(element, &mut random);
        let mut operands = pairs(&values::edges(element));
        operands.extend((0..131).map(|_| (next(), next())));
        if values::is_float(element) {
            operands.extend(pairs(&values::extremes(element)));
        }
        Pointwise { element, operands, representative: false }
    }

    /// Adds values for the first operand.
    pub fn also(mut self, values: impl IntoIterator<Item = u64>) -> Self {
        self.operands.splice(..0, values.into_iter().map(|value| (value, value)));
        self
    }

    /// A representative batch goes to more machines.
    pub fn representative(self, representative: bool) -> Self {
        Pointwise { representative, ..self }
    }

    pub fn check(&self, define: impl for<'g> FnOnce(AnyExpr<'g>, AnyExpr<'g>) -> Vec<Operation<'g>>) {
        let g = Graph::new();
        let [a, b] = ["a", "b"].map(|name| g.any_input(name, self.element, 1));
        let mut operations = Vec::new();
        let results = g.any_func("results", 1, |x| {
            operations = define(a.at(x), b.at(x));
            operations.iter().map(|operation| operation.value).collect()
        });
        let mut case = Case::new(list![a, b], vec![results]);
        for (output, operation) in case.outputs.iter_mut().zip(operations) {
            output.name = operation.name;
        }
        for count in [self.operands.len(), 0, 1, 5] {
            self.call(&mut case, &self.operands[..count]);
        }

        let x = results.loops()[0];
        let mut gpu = g.schedule();
        gpu.gpu_tile([x], [32]);
        case.check_kernels(&gpu, if self.representative { machines::gpu() } else { machines::quick_gpu() });

        let vectorized = |lanes: u32| g.schedule().vectorize(x, lanes).clone();
        for machine in if self.representative { machines::every_cpu() } else { machines::cpu() } {
            case.check(&vectorized(machine.target.lanes::<u8>() / self.element.bytes() as u32), vec![machine]);
        }
        for narrow in [g.schedule(), vectorized(3)] {
            case.check(&narrow, if self.representative { machines::cpu() } else { machines::quick_cpu() });
        }
        case.check(&vectorized(2), machines::quick_cpu());
        // Each width of register, and each part of one, has instructions of its own.
        for lanes in [4, 8, 16, 32].into_iter().filter(|_| self.representative || tries_everything()) {
            let is_part = |machine: &Machine| lanes * (self.element.bytes() as u32) < machine.target.lanes::<u8>();
            let is_wanted = |machine: &Machine| machine.target.backend() == Backend::Cranelift && is_part(machine);
            case.check(&vectorized(lanes), machines::quick_cpu().into_iter().filter(is_wanted).collect());
        }
    }

    fn call(&self, case: &mut Case<'_>, operands: &[(u64, u64)]) {
        let region = Region::new([-3], [operands.len()]);
        let a = Grid::from_raw(self.element, &region, |index| operands[index].0);
        let b = Grid::from_raw(self.element, &region, |index| operands[index].1);
        case.call(list![a, b], region);
    }
}
