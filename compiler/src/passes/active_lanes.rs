//! Replaces the mask of active lanes by a constant, where all lanes are known to be active.
//!
//! Each shuffle reads that mask, so that it takes no value from an inactive lane. All lanes are active if the groups consist
//! of whole subgroups, and no branch or loop around the read is divergent.
//!
//! ```text
//! active = ballot(true)   =>   active = -1
//! ```

use super::simplify;
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::Grid;
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;
use crate::typed::TypedKernel;

fn asks_for_active_lanes(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Inst(Inst { op: Op::Subgroup(Subgroup::Ballot), args, .. }) if args[0] == Value::TRUE)
}

pub fn fold(function: &mut Function, conditions: &mut ConditionBuilder, typed: &TypedKernel) {
    let subgroup_size = typed.target.subgroup_size;
    // A work-item that fails a check leaves, and the launch then raises, so what the others read from it does not matter.
    if matches!(typed.grid, Grid::Groups(_))
        && any_stmt(&function.body, &asks_for_active_lanes)
        && let uniformity = Uniformity::in_group(function, &|_| false)
        && all_lanes_ask(&function.body, &uniformity)
        && conditions.want_multiple(Input::LocalSize(0), Type::I64, subgroup_size.into())
    {
        Builder::rebuild(function, |b, body| fold_uniform(b, body, &uniformity, subgroup_size));
        simplify(function);
    }
}

fn all_lanes_ask(body: &[Stmt], uniformity: &Uniformity) -> bool {
    let asks_within = |stmt: &Stmt| stmt.bodies().any(|body| all_lanes_ask(body, uniformity));
    body.iter().any(|stmt| asks_for_active_lanes(stmt) || uniformity.is_uniform(stmt) && asks_within(stmt))
}

/// Takes a body that all lanes run.
fn fold_uniform(b: &mut Builder, body: Body, uniformity: &Uniformity, subgroup_size: u32) {
    for mut stmt in body {
        if let (true, Stmt::Inst(ballot)) = (asks_for_active_lanes(&stmt), &stmt) {
            for (&word, first) in ballot.results.iter().zip((0..).step_by(32)) {
                let lanes = subgroup_size.saturating_sub(first).min(32);
                b.define(word, Value::integer(Type::I32, (1 << lanes) - 1));
            }
            continue;
        }
        let is_uniform = uniformity.is_uniform(&stmt);
        for body in stmt.bodies_mut().filter(|_| is_uniform) {
            *body = b.nested(|b| fold_uniform(b, std::mem::take(body), uniformity, subgroup_size));
        }
        b.body.push(stmt);
    }
}
