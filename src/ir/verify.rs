//! Checks the invariants of a module:
//!
//! - every variable is bound once, and used only in scope;
//! - every operation has operands of the types that `Op` states;
//! - legal code has only what a back end takes: no high-level operation, no integer `Div` or `Mod`,
//!   no `f16`, no vector of bools or `Idx`, no vector wider than the target's, and only serial loops;
//! - a legal kernel has only what its API has.

use super::{
    Capabilities, ExprId, Exprs, Kernel, KernelCapabilities, Loop, LoopKind, MAX_ACCESS_BYTES, Memory, Module, Op,
    Scalar, Set, Stmt, StoreMode, Type, VarId,
};

/// Holds host functions to `legal_for` when it is given, and kernels to scalar arithmetic.
pub fn verify(module: &Module, legal_for: Option<&Capabilities>) -> Result<(), String> {
    let mut verifier = Verifier::new(&module.exprs, legal_for.map(|capabilities| capabilities.vector_bytes), None);
    verifier.in_scope.extend(module.offloaded.iter().map(|offloaded| offloaded.bundle_size));
    for function in &module.functions {
        verifier.scoped(&function.params, |verifier| {
            verifier.statements(&function.prologue)?;
            verifier.scoped(&[], |verifier| verifier.statements(&function.body))?;
            verifier.statements(&function.finally)
        })?;
    }
    for set in module.kernel_sets() {
        let mut verifier = Verifier::new(&set.exprs, legal_for.map(|_| MAX_ACCESS_BYTES), Some(set.capabilities));
        for Kernel { buffers, scalars, block_ids, thread_ids, body, .. } in &set.kernels {
            let buffers = buffers.iter().map(|buffer| &buffer.var);
            let params: Vec<VarId> = buffers.chain(scalars).chain(block_ids).chain(thread_ids).copied().collect();
            verifier.scoped(&params, |verifier| verifier.statements(body))?;
        }
    }
    Ok(())
}

type Verdict = Result<(), String>;

enum Entry {
    Bound(VarId),
    Checked(ExprId),
}

struct Verifier<'a> {
    exprs: &'a Exprs,
    vector_bytes: Option<u32>,
    /// `None` in the host's code.
    api: Option<&'a KernelCapabilities>,
    ever_bound: Set<VarId>,
    in_scope: Set<VarId>,
    /// The buffers in `Memory::Variable`.
    variables: Set<VarId>,
    checked: Set<ExprId>,
    /// How many loops are open.
    loops: usize,
    /// What to forget when a scope ends.
    trail: Vec<Entry>,
}

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(complaint()) }
}

impl<'a> Verifier<'a> {
    fn new(exprs: &'a Exprs, vector_bytes: Option<u32>, api: Option<&'a KernelCapabilities>) -> Self {
        let (ever_bound, in_scope, variables, checked, trail) = Default::default();
        Verifier { exprs, vector_bytes, api, ever_bound, in_scope, variables, checked, loops: 0, trail }
    }

    fn scoped(&mut self, vars: &[VarId], inside: impl FnOnce(&mut Self) -> Verdict) -> Verdict {
        let mark = self.trail.len();
        vars.iter().try_for_each(|&var| self.bind(var))?;
        inside(self)?;
        for entry in self.trail.drain(mark..) {
            match entry {
                Entry::Bound(var) => self.in_scope.remove(&var),
                Entry::Checked(id) => self.checked.remove(&id),
            };
        }
        Ok(())
    }

    fn bind(&mut self, var: VarId) -> Verdict {
        self.in_scope.insert(var);
        self.trail.push(Entry::Bound(var));
        ensure(self.ever_bound.insert(var), || format!("{:?} is bound twice", self.exprs[var]))
    }

    fn use_var(&self, var: VarId) -> Verdict {
        ensure(self.in_scope.contains(&var), || format!("{:?} is not in scope", self.exprs[var]))
    }

    fn statements(&mut self, block: &[Stmt]) -> Verdict {
        let exprs = self.exprs;
        let legal = self.vector_bytes.is_some();
        for stmt in block {
            let roots: Vec<ExprId> = stmt.exprs().into_iter().copied().collect();
            for id in exprs.postorder(&roots, |id| !self.checked.contains(&id)) {
                self.node(id)?;
                self.checked.insert(id);
                self.trail.push(Entry::Checked(id));
            }
            let well_formed = match stmt {
                Stmt::Let { var, value } => exprs[*var].ty == exprs.ty(*value),
                Stmt::Store { buffer, index, value, mode } => {
                    let is_legal = match mode {
                        StoreMode::Assign | StoreMode::Stream | StoreMode::First(_) => true,
                        StoreMode::Combine(_) | StoreMode::Scan(..) | StoreMode::Exclusive => false,
                        StoreMode::Swap { expected, found } => {
                            [exprs.ty(*expected), exprs[*found].ty] == [exprs.ty(*value); 2]
                        }
                        StoreMode::Claim(_) => self.api.is_some() && exprs.ty(*value) == Scalar::U32.into(),
                        StoreMode::Atomic(_) => !exprs.ty(*value).is_vector(),
                    };
                    self.use_var(*buffer).map(|()| is_index(exprs.ty(*index)) && (is_legal || !legal))?
                }
                Stmt::Prefetch(address) => exprs.ty(*address) == Type::PTR,
                Stmt::Print(_) | Stmt::EndOfChecks | Stmt::Probe { .. } => !legal,
                Stmt::For(Loop { var, begin, end, kind, threads, .. }) => {
                    [begin, end].iter().all(|&&bound| exprs.ty(bound) == exprs[*var].ty)
                        && is_index(exprs[*var].ty)
                        && threads.is_some() == kind.thread_axis().is_some()
                        && (!legal || *kind == LoopKind::Serial)
                }
                Stmt::If { condition, .. } | Stmt::Assert { condition, .. } => exprs.ty(*condition) == Type::BOOL,
                Stmt::Allocate { buffer, count, memory, .. } => {
                    self.variables.extend((*memory == Memory::Variable).then_some(buffer));
                    memory.may_be_heap() || (!legal && self.api.is_none()) || exprs.as_idx(*count).is_some()
                }
                Stmt::Free { buffer } => self.use_var(*buffer).map(|()| true)?,
                Stmt::Return(status) => exprs.ty(*status) == Scalar::I32.into(),
                Stmt::Pack { values, .. } | Stmt::Call { args: values, .. } => {
                    values.iter().all(|&value| !exprs.ty(value).is_vector())
                }
                Stmt::Exchange { var, value, mask } => {
                    [exprs[*var].ty, exprs.ty(*value), exprs.ty(*mask)]
                        == [Scalar::U32, Scalar::U32, Scalar::I32].map(Type::from)
                }
                Stmt::Break => self.loops > 0 && block.last().is_some_and(|last| std::ptr::eq(last, stmt)),
                Stmt::Barrier | Stmt::Fence | Stmt::Note(_) => true,
            };
            ensure(well_formed, || format!("ill-formed statement: {:.200}", format!("{stmt:?}")))?;
            if let Stmt::For(Loop { var, body, .. }) = stmt {
                self.loops += 1;
                self.scoped(&[*var], |verifier| verifier.statements(body))?;
                self.loops -= 1;
                continue;
            }
            stmt.bound_var().map_or(Ok(()), |var| self.bind(var))?;
            for inner in stmt.blocks() {
                self.scoped(&[], |verifier| verifier.statements(inner))?;
            }
        }
        Ok(())
    }

    fn node(&self, id: ExprId) -> Verdict {
        let (op, ty) = (self.exprs.op(id), self.exprs.ty(id));
        let args: Vec<Type> = self.exprs[id].args.iter().map(|&arg| self.exprs.ty(arg)).collect();
        if let Op::Var(var) = op {
            self.use_var(var)?;
        }
        ensure(is_well_typed(op, ty, &args), || format!("{op:?} cannot give {ty} from {args:?}"))?;
        if let &[buffer, index, ..] = &self.exprs[id].args[..]
            && let Some(var) = self.exprs.as_var(buffer).filter(|var| op.is_load() && self.variables.contains(var))
        {
            let is_whole = op == Op::Load && self.exprs.range(index).ints() == (0, 0);
            ensure(is_whole, || format!("{:?} is a variable, and is not loaded whole", self.exprs[var]))?;
        }
        let is_available = match (op, self.api) {
            (Op::RoughDiv, api) => api.is_some(),
            (Op::SubgroupWidth, api) => api.is_some_and(|api| api.subgroups),
            (Op::Var(_) | Op::Load | Op::Build | Op::Broadcast, Some(api)) => !ty.is_vector() || api.wide_accesses,
            (_, Some(_)) => !ty.is_vector(),
            (_, None) => true,
        };
        let legal = self.vector_bytes.is_none_or(|bytes| is_legal(op, ty, &args, bytes) && is_available);
        ensure(legal, || format!("{op:?} giving {ty} from {args:?} is not legal"))
    }
}

fn is_index(ty: Type) -> bool {
    ty == Type::IDX || ty == Scalar::I32.into()
}

pub(super) fn is_well_typed(op: Op, ty: Type, args: &[Type]) -> bool {
    use Op::*;
    let all_alike = |count: usize| args.len() == count && args.iter().all(|&arg| arg == ty);
    let element = ty.with_lanes(1);
    let is_condition = |condition: Type, of: Type| {
        condition == of.with_scalar(Scalar::Bool) || (of.is_vector() && condition == of.with_scalar(of.scalar.signed()))
    };
    match (op, args) {
        (Const(_) | FunctionAddress(_) | DataAddress(_), []) => !ty.is_vector(),
        (Var(_), []) => true,
        (Misalignment, [Type::PTR]) | (SubgroupWidth, []) => ty == Scalar::I32.into(),
        (Add | Sub | Mul | Div | Min | Max, _) => all_alike(2) && (ty.scalar.is_integer() || ty.scalar.is_float()),
        (Mod | Shl | Shr | MulHigh | TruncDiv | TruncRem, _) => all_alike(2) && ty.scalar.is_integer(),
        (Average | HalvingAdd | Distance | SaturatingAdd | SaturatingSub, _) => all_alike(2) && ty.scalar.is_integer(),
        (MulPairs, _) => all_alike(2) && ty.scalar == Scalar::I32,
        (MulHalves, _) => all_alike(2) && matches!(ty.scalar, Scalar::I64 | Scalar::U64),
        (And | Or | Xor, _) => all_alike(2) && !ty.scalar.is_float(),
        (Not, _) => all_alike(1) && !ty.scalar.is_float(),
        (Eq | Ne | Lt | Le, &[a, b]) => a == b && is_condition(ty, a),
        (Select | RareSelect, &[condition, a, b]) => {
            a == ty && b == ty && (condition == Type::BOOL || is_condition(condition, ty))
        }
        (Cast, &[from]) => from.lanes == ty.lanes,
        (Convert, &[from]) => {
            from.lanes == ty.lanes && from.scalar.is_float() && ty.scalar.is_integer() && ty.scalar.bits() >= 32
        }
        (Bitcast, &[from]) => from.bytes() == ty.bytes(),
        (Neg | Abs | Sqrt | Floor | Ceil | Round | Trunc, _) => all_alike(1) && ty.scalar.is_float(),
        (Math(_) | RoughMath(_), _) => all_alike(args.len()) && ty.scalar.is_float(),
        (Fma | MulAdd, _) => all_alike(3) && ty.scalar.is_float(),
        (RoughDiv, _) => all_alike(2) && ty.scalar.is_float(),
        (Likely, _) => all_alike(1) && ty.scalar == Scalar::Bool,
        (Call(_), _) => args.iter().all(|&arg| arg == Type::IDX),
        (Load | Address { .. }, &[Type::PTR, index]) => is_index(index),
        (Interleave(part), _) => all_alike(args.len()) && usize::from(part) < args.len(),
        (Gather | GatherWords, &[Type::PTR, index, offsets]) => {
            is_index(index) && offsets.lanes == ty.lanes && offsets.scalar.is_signed()
        }
        (LoadExtended(..), [Type::PTR, rest @ ..]) => *rest == [Type::IDX; 6] && !ty.is_vector(),
        (LoadFirst, [Type::PTR, Type::IDX, Type::IDX]) => ty.is_vector(),
        (Field(_) | Unpack(_), [Type::PTR]) => !ty.is_vector(),
        (Broadcast, &[value]) => value == element,
        (Ramp, &[base, stride]) => base == element && stride == element,
        (Build, _) => args.len() == usize::from(ty.lanes) && args.iter().all(|&arg| arg == element),
        (Extract(start) | Slice(start), &[from]) => {
            from.scalar == ty.scalar && start % ty.lanes == 0 && start + ty.lanes <= from.lanes
        }
        (AnyLane { .. }, &[mask]) => {
            ty == Type::BOOL && (mask.scalar == Scalar::Bool || (mask.scalar.is_signed() && mask.bytes() >= 16))
        }
        (Concat, &[a, b]) => a == b && a.is_vector() && ty == a.with_lanes(2 * a.lanes),
        (Shuffle(_), &[a, b]) => a == b && a.scalar == ty.scalar,
        (Permute | PermuteBytes, &[values, picks]) => values == ty && picks == ty.with_scalar(ty.scalar.signed()),
        (PermutePair, &[a, b, picks]) => a == ty && b == ty && picks == ty.with_scalar(ty.scalar.signed()),
        (Pack, &[a, b]) => a == b && a.scalar.is_signed() && a.bytes() == ty.bytes() && 2 * a.lanes == ty.lanes,
        _ => false,
    }
}

fn is_legal(op: Op, ty: Type, args: &[Type], vector_bytes: u32) -> bool {
    let legal_type = ty.scalar != Scalar::F16
        && (!ty.is_vector()
            || (ty.lanes.is_power_of_two()
                && ty.bytes() <= vector_bytes
                && !matches!(ty.scalar, Scalar::Bool | Scalar::Idx)));
    legal_type
        && match op {
            Op::Call(_) | Op::Math(_) | Op::Likely | Op::Ramp | Op::LoadExtended(..) | Op::Mod => false,
            Op::Interleave(_) | Op::RareSelect => false,
            Op::MulAdd | Op::RoughMath(_) => false,
            Op::Div => ty.scalar.is_float(),
            Op::Load => ty.scalar != Scalar::Bool,
            Op::TruncDiv | Op::TruncRem => !ty.is_vector(),
            Op::Shuffle(_) => args[0] == ty,
            Op::Cast if args[0].scalar == Scalar::Bool => ty.scalar.is_integer(),
            Op::Cast => ty.scalar != Scalar::Bool && (ty.scalar.is_float() || !args[0].scalar.is_float()),
            _ => true,
        }
}
