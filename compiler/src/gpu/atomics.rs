//! Reads an element before an atomic minimum or maximum, and skips the atomic if it would change nothing.
//!
//! ```text
//! atomic.min p, x   =>   if x < atomic.load p { atomic.min p, x }
//! ```
//!
//! A relaxed update that changes nothing is the same as a load, and most do change nothing once an array has settled.

use crate::ir::*;

/// The sign of the comparison, and whether it is a minimum, if this is an atomic that can be skipped.
pub fn can_skip(op: &Op) -> Option<(Sign, bool)> {
    match *op {
        Op::Atomic(atomic @ (Atomic::Min(sign) | Atomic::Max(sign)), access, ordering)
            if ordering.is_relaxed() && access.storage.register().is_integer() =>
        {
            Some((sign, matches!(atomic, Atomic::Min(_))))
        }
        _ => None,
    }
}

pub fn read_first(function: &mut Function) {
    let used = used_values(&function.body);
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| match (&inst.op, can_skip(&inst.op)) {
            (&Op::Atomic(_, access, ordering), Some((sign, is_minimum))) if !used.contains(&inst.results[0].into()) => {
                let (own, seen) = (
                    inst.args[1],
                    b.typed(Op::Atomic(Atomic::Load, access, ordering), &inst.args[..1], inst.args[1].ty()),
                );
                let (low, high) = if is_minimum { (own, seen) } else { (seen, own) };
                let beats = b.compare(Comparison::Lt, sign, low, high);
                b.when(beats, |b| b.push(inst));
            }
            _ => b.push(inst),
        });
    });
}
