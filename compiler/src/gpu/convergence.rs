//! Keeps the code that leads up to a loop's exit inside that loop, where work-items can tell the difference.
//!
//! In a control-flow graph, a block belongs to a loop only if it can reach the loop's back edge. The code before a
//! `break` cannot, so LLVM and drivers run it after the loop, once all the lanes of a subgroup have left. A subgroup
//! operation there would then see lanes from other iterations, and a lock released there would never be released.
//!
//! This pass puts each exit of such a loop under a condition that always holds, but that no optimiser can evaluate:
//!
//! ```text
//! loop L { if c { subgroup.sum; exit L } }   =>   loop L { if c { subgroup.sum; if zero & 1 == 0 { exit L } } }
//! ```

use rustc_hash::FxHashSet;

use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

pub fn anchor_loop_exits(function: &mut Function) {
    let used = used_values(&function.body);
    let sees_others = |stmt: &Stmt| match stmt {
        Stmt::Inst(Inst { op: Op::Subgroup(_), .. }) => true,
        Stmt::Inst(Inst { op: Op::Atomic(..), results, .. }) => results.iter().any(|&old| used.contains(&old.into())),
        _ => false,
    };
    if any_stmt(&function.body, &|stmt| matches!(stmt, Stmt::Loop { body, .. } if any_stmt(body, &sees_others))) {
        // Lanes that leave a loop together need no anchor, and one would keep the driver from unrolling it.
        let uniformity = Uniformity::in_group(function, &|_| false);
        let needs_anchors = |label, body: &[Stmt]| uniformity.is_divergent(label) && any_stmt(body, &sees_others);
        if !any_stmt(
            &function.body,
            &|stmt| matches!(stmt, Stmt::Loop { label, body, .. } if needs_anchors(*label, body)),
        ) {
            return;
        }
        Builder::rebuild(function, |b, body| {
            let zero = b.var(Type::I32);
            b.set(zero, Value::i32(0));
            anchor(b, body, &needs_anchors, None, &mut Tests { zero, count: 0 })
        });
    }
}

/// The conditions that always hold.
struct Tests {
    /// Each test adds the input `zero` to it, so that no test is the same in every iteration and can be hoisted.
    zero: Var,
    count: u32,
}

/// Each test reads a bit of its own. With one test for all, passing an inner anchor would prove the next.
fn always(b: &mut Builder, tests: &mut Tests) -> Value {
    let (old, step) = (b.get(tests.zero), b.input(Input::Zero, Type::I32));
    let zero = b.add(old, step);
    b.set(tests.zero, zero);
    let bit = b.and(zero, Value::i32(1 << (tests.count % 32)));
    tests.count += 1;
    b.eq(bit, Value::i32(0))
}

/// `inside` holds the labels within the innermost loop that needs anchors, if there is one. Any other exit leaves it.
fn anchor(
    b: &mut Builder,
    body: Body,
    needs_anchors: &impl Fn(Label, &[Stmt]) -> bool,
    inside: Option<&FxHashSet<Label>>,
    tests: &mut Tests,
) {
    for mut stmt in body {
        let mut labels = FxHashSet::default();
        let nested = match &stmt {
            Stmt::Exit(label) if inside.is_some_and(|inside| !inside.contains(label)) => {
                let always = always(b, tests);
                b.when(always, |b| b.exit(*label));
                continue;
            }
            Stmt::Loop { label, body, .. } if needs_anchors(*label, body) => {
                walk(body, &mut |inner| labels.extend(inner.label()));
                Some(&labels)
            }
            _ => inside,
        };
        for body in stmt.bodies_mut() {
            *body = b.nested(|b| anchor(b, std::mem::take(body), needs_anchors, nested, tests));
        }
        // An inner loop that is left only by a `return` needs a path, though it is never taken, to the outer back edge.
        if let Stmt::Loop { label, counter: None, body, .. } = &mut stmt
            && inside.is_some()
            && !any_stmt(body, &|inner| matches!(inner, Stmt::Exit(target) if target == label))
        {
            let never_leaves = b.nested(|b| {
                let (always, exit) = (always(b, tests), b.nested(|b| b.exit(*label)));
                b.branch(always, Vec::new(), exit);
            });
            body.splice(..0, never_leaves);
        }
        b.body.push(stmt);
    }
}
