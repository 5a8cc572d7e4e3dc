//! Makes a loop that may spin on an atomic give way to the rest of its group after each iteration.
//!
//! A group runs on one thread. Without this, a work-item that waits for a later one would keep that one from starting.
//!
//! ```text
//! loop { if atomic.load flag { exit } }   =>   loop { if atomic.load flag { exit }; yield }
//! ```

use rustc_hash::FxHashSet;

use crate::analysis::effects::{falls_through, has_barrier};
use crate::ir::*;

/// Whether a loop may spin on an atomic until another work-item acts.
pub fn may_spin(body: &[Stmt]) -> bool {
    let used = used_values(body);
    any_stmt(body, &|stmt| matches!(stmt, Stmt::Loop { body, .. } if spins(body, &used)))
}

fn spins(body: &[Stmt], used: &FxHashSet<Value>) -> bool {
    let reads_atomic = |stmt: &Stmt| {
        let Stmt::Inst(Inst { op: Op::Atomic(..), results, .. }) = stmt else { return false };
        results.iter().any(|&old| used.contains(&old.into()))
    };
    any_stmt(body, &reads_atomic) && any_stmt(body, &|stmt| matches!(stmt, Stmt::Exit(_)))
}

/// A loop that is `short` ends by itself, and one with a barrier already gives way, so those are left alone.
pub fn add_yields(function: &mut Function, short: &FxHashSet<Label>) {
    let used = used_values(&function.body);
    walk_mut(&mut function.body, &mut |stmt| {
        if let Stmt::Loop { label, body, span, .. } = stmt
            && !short.contains(label)
            && spins(body, &used)
            && !has_barrier(body)
            && falls_through(body)
        {
            let (args, results) = Default::default();
            body.push(Stmt::Inst(Inst { op: Op::Yield, args, results, span: *span }));
        }
    });
}

pub fn has_yield(body: &[Stmt]) -> bool {
    any_op(body, |op| *op == Op::Yield)
}

/// Whether a subgroup may stop in this body and be resumed later.
pub fn suspends(body: &[Stmt]) -> bool {
    has_barrier(body) || has_yield(body)
}
