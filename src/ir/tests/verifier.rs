//! The verifier accepts a sound module, and names what is wrong with each unsound one.

use crate::ir::{
    Block, Capabilities, ExprId, Exprs, Features, Function, Module, Op, Scalar, Stmt, Type, VarId, verify,
};

pub(super) fn one_function(exprs: Exprs, params: Vec<VarId>, body: Block) -> Module {
    let function = Function { description: String::new(), params, prologue: Block::new(), body, finally: Block::new() };
    let (name, functions) = ("f".into(), vec![function]);
    let (parameters, data, externs, warnings, variants) = Default::default();
    let target = crate::ir::Target::host();
    Module { name, target, exprs, parameters, functions, data, offloaded: None, externs, warnings, variants }
}

/// Verifies a function of one `i32`, whose body `fill` makes from that and an unbound `i32` variable.
fn verdict(legal: bool, fill: impl FnOnce(&mut Exprs, ExprId, VarId) -> Block) -> Result<(), String> {
    let mut exprs = Exprs::default();
    let params = vec![exprs.new_var("context", Type::PTR), exprs.new_var("n", Scalar::I32)];
    let (n, local) = (exprs.var(params[1]), exprs.new_var("local", Scalar::I32));
    let mut body = fill(&mut exprs, n, local);
    body.push(Stmt::Return(n));
    let module = one_function(exprs, params, body);
    let capabilities = Capabilities {
        features: Features::NEON,
        vector_bytes: 16,
        fused_multiply_add: false,
        streamed_bytes: None,
        prefetches_anywhere: false,
        has: |_, _, _, _| true,
    };
    verify(&module, legal.then_some(&capabilities))
}

#[track_caller]
fn assert_refused(verdict: Result<(), String>, words: &[&str]) {
    let complaint = verdict.unwrap_err();
    assert!(words.iter().all(|word| complaint.contains(word)), "{complaint}");
}

#[test]
fn a_binding_lasts_to_the_end_of_its_block() {
    let verdict = verdict(true, |exprs, n, var| {
        let local = exprs.var(var);
        vec![Stmt::Let { var, value: n }, Stmt::when(exprs.lt(n, 0), vec![Stmt::Return(local)])]
    });
    assert_eq!(verdict, Ok(()));
}

#[test]
fn a_variable_is_bound_once_even_in_separate_blocks() {
    let verdict = verdict(false, |exprs, n, var| {
        let binding = vec![Stmt::Let { var, value: n }];
        vec![Stmt::If { condition: exprs.lt(n, 0), then: binding.clone(), otherwise: binding }]
    });
    assert_refused(verdict, &["local", "is bound twice"]);
}

#[test]
fn an_expression_that_passed_in_scope_is_refused_outside_it() {
    let verdict = verdict(false, |exprs, n, var| {
        let local = exprs.var(var);
        let usage = Stmt::Return(exprs.add(local, 1));
        vec![Stmt::when(exprs.lt(n, 0), vec![Stmt::Let { var, value: n }, usage.clone()]), usage]
    });
    assert_refused(verdict, &["local", "is not in scope"]);
}

#[test]
fn a_variable_is_not_in_scope_in_its_own_value() {
    let verdict = verdict(false, |exprs, _, var| vec![Stmt::Let { var, value: exprs.var(var) }]);
    assert_refused(verdict, &["local", "is not in scope"]);
}

#[test]
fn mistyped_operations_and_bindings_are_refused() {
    let mixed = verdict(false, |exprs, n, var| {
        let index = exprs.idx(1);
        vec![Stmt::Let { var, value: exprs.intern(Op::Add, exprs.ty(n), &[n, index]) }]
    });
    assert_refused(mixed, &["Add cannot give i32"]);
    let root =
        verdict(false, |exprs, n, var| vec![Stmt::Let { var, value: exprs.intern(Op::Sqrt, exprs.ty(n), &[n]) }]);
    assert_refused(root, &["Sqrt cannot give i32"]);
    let binding = verdict(false, |exprs, _, var| vec![Stmt::Let { var, value: exprs.idx(1) }]);
    assert_refused(binding, &["ill-formed statement", "Let"]);
}

#[test]
fn integer_division_is_refused_only_in_legal_code() {
    let divide = |exprs: &mut Exprs, n, var| vec![Stmt::Let { var, value: exprs.div(n, 3) }];
    assert_eq!(verdict(false, divide), Ok(()));
    assert_refused(verdict(true, divide), &["Div", "is not legal"]);
}
