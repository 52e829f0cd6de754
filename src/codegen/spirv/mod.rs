//! The SPIR-V back end: one kernel becomes one SPIR-V 1.3 module for Vulkan, with the entry `main`.

mod atomics;
mod comparisons;
mod declarations;
mod interface;
mod iteration_limit;
mod long_division;
mod operations;
mod private;
mod rounding;
mod routines;
mod statements;
mod subgroups;
mod vectors;
mod workarounds;

use rspirv::binary::Assemble;
use rspirv::spirv::{AddressingModel, Capability, ExecutionMode, ExecutionModel, FunctionControl, MemoryModel, Word};

use self::declarations::Declarations;
use self::interface::{Array, Interface};
pub use self::private::check_private_memory;
use crate::ir::{Exprs, Kernel, Map, Scalar, Type, VarId, updated_atomically};

/// rspirv fails only when an instruction is out of place.
const IN_ORDER: &str = "instructions are written inside a block";

/// Tells the runtime that the kernel needs no float modes.
const FAST_MATH: &str = "tintype_fast_math";

/// Writes the body of a kernel.
struct Writer<'a> {
    exprs: &'a Exprs,
    module: Declarations,
    vars: Map<VarId, Word>,
    vectors: Map<VarId, vectors::Lanes>,
    arrays: Map<VarId, Array>,
    /// The buffers' variables for each type of vector.
    views: Map<(VarId, Type), Word>,
    subgroup: Option<subgroups::Subgroup>,
    /// The label of the block being written.
    block: Word,
    /// The merge block of each open loop.
    loop_exits: Vec<Word>,
    /// The kernel's own, which the driver cannot see.
    zero: VarId,
    may_flush: bool,
    fences_device_memory: bool,
    /// The values of the float constants.
    floats: Map<Word, f64>,
    /// Those that the entry has called. `None` inside one, where operations are plain.
    routines: Option<routines::Called>,
}

pub fn compile(exprs: &Exprs, kernel: &Kernel) -> Vec<u8> {
    let mut module = Declarations::new();
    let atomic = updated_atomically(exprs, &kernel.body);
    let interface = Interface::declare(&mut module, exprs, kernel, &atomic);
    let void = module.builder.type_void();
    let signature = module.builder.type_function(void, []);
    let main = module.builder.begin_function(void, None, FunctionControl::NONE, signature).expect(IN_ORDER);
    let block = module.builder.begin_block(None).expect(IN_ORDER);
    module.name(main, &kernel.name);

    let (views, (vars, vectors, arrays, floats)) = (interface.views.clone(), Default::default());
    let (&Kernel { zero, may_flush, .. }, routines) = (kernel, Some(Map::default()));
    let mut writer = Writer {
        exprs,
        module,
        vars,
        vectors,
        arrays,
        views,
        subgroup: None,
        block,
        loop_exits: Vec::new(),
        zero,
        may_flush,
        fences_device_memory: kernel.fences_device_memory(),
        floats,
        routines,
    };
    writer.declare_allocations(kernel, &atomic);
    writer.read_arguments(&interface, kernel);
    writer.statements(&kernel.body);
    writer.check_iteration_limit(kernel);
    writer.module.builder.ret().expect(IN_ORDER);
    writer.module.builder.end_function().expect(IN_ORDER);
    writer.define_routines();

    let float_widths = [Scalar::F32, Scalar::F64].into_iter().filter(|&float| writer.module.uses(float));
    let float_widths: Vec<u32> = float_widths.map(Scalar::bits).collect();
    let mut module = writer.module;
    module.builder.memory_model(AddressingModel::Logical, MemoryModel::GLSL450);
    module.builder.entry_point(ExecutionModel::GLCompute, main, "main", interface.built_ins());
    let size = if kernel.exchanges() { [kernel.threads.iter().product(), 1, 1] } else { kernel.threads };
    module.builder.execution_mode(main, ExecutionMode::LocalSize, size);
    for width in float_widths {
        // Without this mode a driver may assume that there is no NaN, infinity or negative zero.
        module.require(Capability::SignedZeroInfNanPreserve, Some("SPV_KHR_float_controls"));
        module.builder.execution_mode(main, ExecutionMode::SignedZeroInfNanPreserve, [width]);
        if !may_flush {
            module.require(Capability::RoundingModeRTE, None);
            module.builder.execution_mode(main, ExecutionMode::RoundingModeRTE, [width]);
        }
    }
    if may_flush {
        module.builder.source_extension(FAST_MATH);
    }
    module.builder.module().assemble().into_iter().flat_map(u32::to_le_bytes).collect()
}
