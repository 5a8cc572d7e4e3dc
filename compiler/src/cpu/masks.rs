//! Predication: replaces divergent control flow with uniform control flow and a mask of the active lanes.
//!
//! ```text
//! if c { store p, x }   =>   m = mask & c; if any(m) { store p, x, m }
//! ```
//!
//! The mask is never empty: when it would be, control jumps to the innermost join point. So an access at a uniform
//! address needs no mask. Any other access takes one as its last operand.

use rustc_hash::FxHashSet;

use super::shapes::Shapes;
use super::{access, subgroups};
use crate::ir::*;
use crate::source::Span;

/// Kernels with more accesses than this get no fast paths. Each adds a branch, and LLVM's compile time is superlinear
/// in the number of branches.
const FAST_ACCESSES: usize = 64;

/// The end of an arm, a block or a loop, where lanes wait to reconverge.
struct JoinPoint {
    /// The label by which the original code exits to this point, if any.
    target: Option<Label>,
    label: Label,
    /// The mask of the lanes that are waiting here.
    arrived: Var,
}

struct Masker<'a> {
    shapes: &'a Shapes,
    width: u32,
    used: FxHashSet<Value>,
    /// The current mask. `mask_var` holds it too, for use after paths that may each have deactivated lanes.
    mask: Value,
    mask_var: Var,
    loops: usize,
    has_fast_paths: bool,
    prefetched: FxHashSet<Value>,
    joins: Vec<JoinPoint>,
    /// The index of the outermost join point to which lanes have exited from the current statement.
    outermost_exit: usize,
}

/// Predicates a function that starts under `mask`. `shapes` refers to statements by address, so it must have been
/// computed for this body and not for a copy.
pub fn apply(function: &mut Function, shapes: &Shapes, width: u32, mask: Value) {
    Builder::rebuild(function, |b, body| {
        let (mut used, mut blended) = (FxHashSet::default(), FxHashSet::default());
        let mut accesses = 0;
        walk_insts(&body, &mut |inst| {
            accesses += usize::from(inst.op.access().is_some_and(|access| access.space != Space::Status))
        });
        let (has_fast_paths, prefetched) = (accesses <= FAST_ACCESSES, FxHashSet::default());
        walk(&body, &mut |stmt| {
            used.extend(stmt.operands().iter().copied());
            if let Stmt::Inst(inst @ Inst { op: Op::Set(var), .. }) = stmt
                && shapes.is_blended(inst)
                && blended.insert(*var)
            {
                b.set(*var, Value::zero(var.ty));
            }
        });
        let mask_var = b.named_var("mask", Type::Bool);
        b.set(mask_var, mask);
        let (loops, joins, outermost_exit) = (0, Vec::new(), usize::MAX);
        Masker { shapes, width, used, mask, mask_var, loops, has_fast_paths, prefetched, joins, outermost_exit }
            .body(b, &body);
    });
}

impl Masker<'_> {
    fn body(&mut self, b: &mut Builder, body: &[Stmt]) {
        for stmt in body {
            match *stmt {
                Stmt::Inst(ref inst) => self.inst(b, inst),
                Stmt::Exit(label) if self.shapes.is_split(label) => {
                    self.park(b, label, self.mask);
                    self.skip_to_join(b);
                }
                Stmt::Exit(label) => b.exit(label),
                Stmt::If { condition, ref then, ref otherwise, span } if self.shapes.is_uniform(condition) => {
                    let entry = self.mask;
                    let loses = self.loses_lanes(|this| {
                        let [then, otherwise] = [then, otherwise].map(|arm| {
                            this.mask = entry;
                            b.nested(|b| this.body(b, arm))
                        });
                        b.body.push(Stmt::If { condition, then, otherwise, span });
                    });
                    self.restore_mask(b, entry, loses);
                }
                Stmt::If { condition, ref then, ref otherwise, span } => {
                    b.span = span;
                    self.branch(b, condition, then, otherwise);
                }
                Stmt::Block { label, .. } | Stmt::Loop { label, .. } => self.labelled(b, label, stmt),
            }
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: &Inst) {
        b.span = inst.span;
        let result = match inst.op {
            Op::Set(var) if self.shapes.is_blended(inst) => {
                let old = b.get(var);
                let blend = b.typed(Op::Select, &[self.mask, inst.args[0], old], var.ty);
                return b.set(var, blend);
            }
            Op::Load(access) | Op::Store(access) => {
                if self.loops == 0 && self.has_fast_paths && self.prefetched.insert(inst.args[0]) {
                    access::prefetch(b, inst.args[0], access, self.shapes);
                }
                access::load_or_store(b, inst, access, self.shapes, self.mask, self.has_fast_paths)
            }
            Op::Atomic(..) => {
                let is_used = inst.results.iter().any(|&temp| self.used.contains(&temp.into()));
                access::atomic(b, inst, is_used, self.shapes, self.width, self.mask)
            }
            Op::Subgroup(operation) => return subgroups::expand(b, inst, operation, self.width, self.mask),
            Op::Call(_) if self.shapes.is_uniform(inst.results[0].into()) => return b.push(inst.clone()),
            Op::Call(_) | Op::Watch(_) => {
                return b.push(Inst { args: [&inst.args[..], &[self.mask]].concat().into(), ..inst.clone() });
            }
            _ => return b.push(inst.clone()),
        };
        inst.results.iter().zip(result).for_each(|(&temp, value)| b.define(temp, value));
    }

    /// After a construct, the mask is `entry` again unless the construct `loses` lanes.
    fn restore_mask(&mut self, b: &mut Builder, entry: Value, loses: bool) {
        self.mask = if loses { b.get(self.mask_var) } else { entry };
    }

    fn set_mask(&mut self, b: &mut Builder, mask: Value) {
        self.mask = mask;
        b.set(self.mask_var, mask);
    }

    /// Runs `build`, and returns whether any lanes exit from its code to an enclosing join point.
    fn loses_lanes(&mut self, build: impl FnOnce(&mut Self)) -> bool {
        let before = std::mem::replace(&mut self.outermost_exit, usize::MAX);
        build(self);
        let loses = self.outermost_exit < self.joins.len();
        self.outermost_exit = self.outermost_exit.min(before);
        loses
    }

    /// Makes `lanes` wait at the end of the statement labelled `target`.
    fn park(&mut self, b: &mut Builder, target: Label, lanes: Value) {
        if let Some(index) = self.joins.iter().rposition(|join| join.target == Some(target)) {
            add_lanes(b, self.joins[index].arrived, lanes);
            self.outermost_exit = self.outermost_exit.min(index);
        }
    }

    /// Jumps to the innermost join point, for when no lane is active. Outside all join points, some lane always is.
    fn skip_to_join(&self, b: &mut Builder) {
        self.joins.last().into_iter().for_each(|join| b.exit(join.label));
    }

    /// Makes `lanes` the mask, and skips to the innermost join point if it is empty.
    fn continue_with(&mut self, b: &mut Builder, lanes: Value) {
        self.set_mask(b, lanes);
        let (any, skip) = (subgroups::any(b, lanes), b.nested(|b| self.skip_to_join(b)));
        b.branch(any, Vec::new(), skip);
    }

    fn leave_if(&mut self, b: &mut Builder, condition: Value, target: Label) {
        let [leaving, staying] = self.split_mask(b, condition);
        self.park(b, target, leaving);
        self.continue_with(b, staying);
    }

    /// Returns the active lanes in which the condition is true, and those in which it is false.
    fn split_mask(&self, b: &mut Builder, condition: Value) -> [Value; 2] {
        [condition, b.not(condition)].map(|side| b.and(self.mask, side))
    }

    /// Runs `build` in a block that ends in a join point, and adds the lanes that reach its end to `arrived`.
    fn with_join(
        &mut self,
        b: &mut Builder,
        target: Option<Label>,
        arrived: Var,
        build: impl FnOnce(&mut Self, &mut Builder),
    ) {
        let label = b.label();
        self.joins.push(JoinPoint { target, label, arrived });
        b.block(label, |b| {
            build(self, b);
            if reaches_end(&b.body) {
                add_lanes(b, arrived, self.mask);
            }
        });
        self.joins.pop();
    }

    /// Continues after a join point. The mask is `entry` again unless the construct `loses` lanes to an outer one.
    fn rejoin(&mut self, b: &mut Builder, entry: Value, arrived: Var, loses: bool) {
        if loses {
            let lanes = b.get(arrived);
            self.continue_with(b, lanes);
        } else {
            self.set_mask(b, entry);
        }
    }

    fn branch(&mut self, b: &mut Builder, condition: Value, then: &[Stmt], otherwise: &[Stmt]) {
        if then.is_empty() && !otherwise.is_empty() {
            let opposite = b.not(condition);
            return self.branch(b, opposite, otherwise, then);
        }
        if let ([Stmt::Exit(target)], []) = (then, otherwise) {
            return self.leave_if(b, condition, *target);
        }
        let (entry, [taken, others], arrived) = (self.mask, self.split_mask(b, condition), b.var(Type::Bool));
        let arm = |this: &mut Self, b: &mut Builder, lanes: Value, body: &[Stmt]| {
            this.loses_lanes(|this| {
                this.set_mask(b, lanes);
                this.with_join(b, None, arrived, |this, b| this.body(b, body));
            })
        };
        let (mut loses, is_taken) = (false, subgroups::any(b, taken));
        if otherwise.is_empty() {
            // Most one-armed branches report a fault, so keep the mask updates off the path that skips the arm.
            b.when(is_taken, |b| {
                b.set(arrived, others);
                loses = arm(self, b, taken, then);
                self.rejoin(b, entry, arrived, loses);
            });
            self.restore_mask(b, entry, loses);
            return;
        }
        b.set(arrived, Value::FALSE);
        b.when(is_taken, |b| loses |= arm(self, b, taken, then));
        let has_others = subgroups::any(b, others);
        b.when(has_others, |b| loses |= arm(self, b, others, otherwise));
        self.rejoin(b, entry, arrived, loses);
    }

    fn labelled(&mut self, b: &mut Builder, label: Label, stmt: &Stmt) {
        let copy = |this: &mut Self, b: &mut Builder| match *stmt {
            Stmt::Loop { counter, ref body, span, .. } => this.repeat(b, label, counter, body, span),
            _ => b.block(label, |b| stmt.bodies().for_each(|body| this.body(b, body))),
        };
        let entry = self.mask;
        if !self.shapes.is_split(label) {
            let loses = self.loses_lanes(|this| copy(this, b));
            self.restore_mask(b, entry, loses);
            return;
        }
        let arrived = b.var(Type::Bool);
        b.set(arrived, Value::FALSE);
        let loses = self.loses_lanes(|this| {
            this.with_join(b, Some(label), arrived, |this, b| {
                copy(this, b);
                if !matches!(stmt, Stmt::Loop { counter: None, .. }) {
                    this.mask = b.get(this.mask_var);
                }
            });
        });
        self.rejoin(b, entry, arrived, loses);
    }

    fn repeat(&mut self, b: &mut Builder, label: Label, counter: Option<(Temp, Value)>, body: &[Stmt], span: Span) {
        let divergent = counter.filter(|&(_, count)| !self.shapes.is_uniform(count));
        let is_join = |target: &Label| self.joins.iter().any(|join| join.target == Some(*target));
        let may_shrink = divergent.is_some() || any_stmt(body, &|stmt| matches!(stmt, Stmt::Exit(to) if is_join(to)));
        let body = b.nested(|b| {
            b.span = span;
            if may_shrink {
                self.mask = b.get(self.mask_var);
            }
            if let Some((index, count)) = divergent {
                let is_done = b.le(count, index.into());
                self.leave_if(b, is_done, label);
            }
            self.loops += 1;
            self.body(b, body);
            self.loops -= 1;
        });
        let unbounded =
            divergent.map(|(index, _)| (index, Value::integer(index.ty, i64::MAX >> (64 - index.ty.bits()))));
        b.body.push(Stmt::Loop { label, counter: unbounded.or(counter), body, span });
    }
}

/// Whether control may reach the end of a body. It cannot after an exit, or after an endless loop that only exits to
/// outer labels.
fn reaches_end(body: &[Stmt]) -> bool {
    match body.last() {
        Some(Stmt::Exit(_)) => false,
        Some(Stmt::Loop { label, counter: None, body, .. }) => {
            any_stmt(body, &|stmt| matches!(stmt, Stmt::Exit(to) if to == label))
        }
        _ => true,
    }
}

fn add_lanes(b: &mut Builder, var: Var, lanes: Value) {
    let before = b.get(var);
    let after = b.or(before, lanes);
    b.set(var, after);
}
