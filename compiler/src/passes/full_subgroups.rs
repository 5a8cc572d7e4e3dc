//! Folds the question of which lanes are active, where all of them are.
//!
//! Each shuffle asks that, so that it takes no value from an inactive lane. All lanes are active if the groups consist
//! of whole subgroups, and no branch or loop around the question can part them.
//!
//! ```text
//! active = ballot(true)   =>   active = -1
//! ```

use super::simplify;
use super::varying::Varying;
use crate::host::Grid;
use crate::ir::*;
use crate::prove::Tape;

fn asks_for_active_lanes(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Inst(Inst { op: Op::Subgroup(Subgroup::Ballot), args, .. }) if args[0] == Value::TRUE)
}

pub fn fold_active_lanes(function: &mut Function, tape: &mut Tape, grid: Grid, subgroup_size: u32) {
    // A work-item that fails a check leaves, and what the others then take from it is of no account.
    let differs = |inst: &Inst| match inst.op {
        Op::Id(id) => !matches!(id, Id::Group(_) | Id::SubgroupCount),
        ref op => !op.is_pure(),
    };
    if matches!(grid, Grid::Groups(_))
        && any_stmt(&function.body, &asks_for_active_lanes)
        && tape.want_multiple(Input::LocalSize(0), Type::I64, subgroup_size.into())
    {
        let varying = Varying::of(function, &|inst| differs(inst).into(), &|_| false);
        Builder::rebuild(function, |b, body| fold(b, body, &varying, subgroup_size));
        simplify(function);
    }
}

/// Takes a body that all lanes run.
fn fold(b: &mut Builder, body: Body, varying: &Varying, subgroup_size: u32) {
    for mut stmt in body {
        if let (true, Stmt::Inst(ballot)) = (asks_for_active_lanes(&stmt), &stmt) {
            for (&word, first) in ballot.results.iter().zip((0..).step_by(32)) {
                let lanes = subgroup_size.saturating_sub(first).min(32);
                b.define(word, Value::integer(Type::I32, (1 << lanes) - 1));
            }
            continue;
        }
        let is_uniform = stmt.operands().iter().all(|&operand| varying.mask(operand) == 0)
            && stmt.label().is_none_or(|label| !varying.is_divergent(label));
        for body in stmt.bodies_mut().filter(|_| is_uniform) {
            *body = b.nested(|b| fold(b, std::mem::take(body), varying, subgroup_size));
        }
        b.body.push(stmt);
    }
}
