//! Removes the exits and blocks that plain nesting can express.
//!
//! ```text
//! block L { if c { a; exit L }; b; exit L }   =>   if c { a } else { b }
//! ```

use rustc_hash::FxHashSet;

use crate::ir::{Body, Label, Stmt, walk};

pub fn tidy(body: &mut Body) {
    drop_tail_exits(body, &[]);
    let mut used = FxHashSet::default();
    walk(body, &mut |stmt| {
        if let Stmt::Exit(label) = stmt {
            used.insert(*label);
        }
    });
    let mut tidied = Vec::with_capacity(body.len());
    splice_blocks(std::mem::take(body), &used, &mut tidied);
    *body = tidied;
}

/// `ends` are the blocks that end where this body does.
fn drop_tail_exits(body: &mut Body, ends: &[Label]) {
    let leaves = |arm: &[Stmt]| matches!(arm.last(), Some(Stmt::Exit(label)) if ends.contains(label));
    if let Some(exit) = body.iter().position(|stmt| matches!(stmt, Stmt::Exit(_))) {
        body.truncate(exit + 1);
    }
    if leaves(body) {
        body.pop();
    }
    while matches!(body.last(), Some(Stmt::Block { body, .. }) if body.is_empty()) {
        body.pop();
    }
    let is_early = |stmt: &Stmt| matches!(stmt, Stmt::If { then, otherwise, .. } if leaves(then) != leaves(otherwise));
    // From the end, so that each statement moves once.
    for early in (0..body.len()).rev() {
        let rest = if is_early(&body[early]) { body.split_off(early + 1) } else { continue };
        if let Stmt::If { then, otherwise, .. } = &mut body[early] {
            if leaves(then) { otherwise } else { then }.extend(rest);
        }
    }
    let last = body.len().wrapping_sub(1);
    for (index, stmt) in body.iter_mut().enumerate() {
        let ends = if index == last { ends } else { &[] };
        match stmt {
            Stmt::Block { label, body } => drop_tail_exits(body, &[ends, &[*label]].concat()),
            Stmt::Loop { body, .. } => drop_tail_exits(body, &[]),
            other => other.bodies_mut().for_each(|body| drop_tail_exits(body, ends)),
        }
    }
}

fn splice_blocks(body: Body, used: &FxHashSet<Label>, out: &mut Body) {
    for mut stmt in body {
        match stmt {
            Stmt::Block { label, body } if !used.contains(&label) => splice_blocks(body, used, out),
            _ => {
                for body in stmt.bodies_mut() {
                    splice_blocks(std::mem::take(body), used, body);
                }
                out.push(stmt);
            }
        }
    }
}
