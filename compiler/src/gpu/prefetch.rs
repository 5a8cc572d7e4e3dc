//! Software pipelining: in a loop of products, loads the next iteration's tiles while this one's are multiplied.
//!
//! ```text
//! loop k < n { x = load_if f(k); stage x; product }
//!   =>   $x = load_if f(0); loop k < n { stage $x; $x = load_if f(k + 1), k + 1 < n; product }
//! ```
//!
//! An early load must be as safe as it was in its place. So it is made only if the next iteration exists and would pass the
//! checks before it, and only in a loop that writes no global memory.

use rustc_hash::FxHashSet;

use crate::analysis::effects::{has_barrier, has_outward_exit, written};
use crate::ir::*;
use crate::passes::simplify;

pub fn prefetch(function: &mut Function) {
    if any_op(&function.body, |op| matches!(op, Op::LoadIf(_))) {
        Builder::rebuild(function, rewrite);
        simplify(function);
    }
}

fn rewrite(b: &mut Builder, body: Body) {
    for mut stmt in body {
        stmt.bodies_mut().for_each(|body| *body = b.nested(|b| rewrite(b, std::mem::take(body))));
        if let Stmt::Loop { counter: Some(counter), body, span, .. } = &mut stmt
            && has_barrier(body)
            && written(body) == Origins::default()
        {
            b.span = *span;
            pipeline(b, *counter, body);
        }
        b.body.push(stmt);
    }
}

/// A load that can be made early.
struct Early {
    /// Its position in the body, and that of the product which it is to overlap.
    position: usize,
    product: usize,
    load: Inst,
    /// The conditions of the checks before it.
    checks: Vec<Value>,
    vars: Vec<Var>,
}

fn is_product(stmt: &Stmt) -> bool {
    let reads_shared = |op: &Op| matches!(op, Op::Load(Access { space: Space::Shared(_), .. }));
    match stmt {
        Stmt::Inst(inst) => matches!(inst.op, Op::Matrix(..)),
        Stmt::Loop { body, .. } => !has_barrier(body) && any_op(body, reads_shared),
        _ => false,
    }
}

/// Finds the loads that can be made early, and the instructions that depend on nothing in the loop but its counter.
fn candidates(b: &mut Builder, body: &[Stmt]) -> (Vec<Early>, Vec<Inst>) {
    let (mut computed, mut unknown) = (Vec::new(), FxHashSet::default());
    let (mut checks, mut loads) = (Vec::new(), Vec::new());
    for (position, stmt) in body.iter().enumerate() {
        let Stmt::Inst(inst) = stmt else {
            let stmts = std::slice::from_ref(stmt);
            if has_outward_exit(stmts) || any_op(stmts, Op::is_test) {
                break;
            }
            continue;
        };
        let is_known = |values: &[Value]| values.iter().all(|value| !unknown.contains(value));
        match inst.op {
            _ if inst.op.is_pure() && is_known(&inst.args) => {
                computed.push(inst.clone());
                continue;
            }
            Op::Check(_) if is_known(&inst.args[..1]) => checks.push(inst.args[0]),
            Op::Check(_) => break,
            Op::LoadIf(_) if is_known(&inst.args) => {
                if let Some(product) = (position..body.len()).find(|&later| is_product(&body[later])) {
                    let vars = inst.results.iter().map(|result| b.named_var("next", result.ty)).collect();
                    loads.push(Early { position, product, load: inst.clone(), checks: checks.clone(), vars });
                }
            }
            _ => {}
        }
        unknown.extend(inst.results.iter().map(|&result| Value::from(result)));
    }
    (loads, computed)
}

/// Appends the first iteration's loads, and changes the body to make those of the next.
fn pipeline(b: &mut Builder, (counter, count): (Temp, Value), body: &mut Body) {
    let (loads, computed) = candidates(b, body);
    let load_for = |b: &mut Builder, iteration: Value, loads: Vec<&Early>| {
        let mut renaming = Renaming::default();
        renaming.values.insert(counter.id, iteration);
        computed.iter().for_each(|inst| renaming.copy_inst(b, inst));
        let exists = b.lt(iteration, count);
        for Early { load, checks, vars, .. } in loads {
            b.span = load.span;
            let wanted = b.all(checks.iter().chain(&load.args[1..]).map(|&own| renaming.value(own)).chain([exists]));
            let types = Vec::from_iter(vars.iter().map(|var| var.ty));
            let values = b.multiple(load.op.clone(), &[renaming.value(load.args[0]), wanted], &types);
            vars.iter().zip(values).for_each(|(&var, value)| b.set(var, value));
        }
    };
    load_for(b, Value::zero(counter.ty), loads.iter().collect());
    *body = b.nested(|b| {
        for (position, stmt) in std::mem::take(body).into_iter().enumerate() {
            let overlapped = Vec::from_iter(loads.iter().filter(|early| early.product == position));
            if !overlapped.is_empty() {
                let next = b.add(counter.into(), Value::integer(counter.ty, 1));
                load_for(b, next, overlapped);
            }
            let Some(early) = loads.iter().find(|early| early.position == position) else {
                b.body.push(stmt);
                continue;
            };
            for (&result, &var) in early.load.results.iter().zip(&early.vars) {
                let value = b.get(var);
                b.define(result, value);
            }
        }
    });
}
