//! Makes control flow the same for all lanes, with a mask that says which of them are active.
//!
//! ```text
//! if c { store p, x }   =>   m = mask & c; if any(m) { store p, x, m }
//! ```
//!
//! The mask is never empty: once it would be, control jumps to the nearest place where lanes are waiting. So an
//! access at a uniform address needs no mask. Any other takes one as its last operand.

use rustc_hash::FxHashSet;

use super::shapes::Shapes;
use super::{access, subgroups};
use crate::ir::*;
use crate::source::Span;

/// A fast path adds branches, and LLVM's time grows faster than their number. Past this many accesses there are none.
const FAST_ACCESSES: usize = 64;

/// The end of an arm, a block or a loop, at which lanes wait for the others.
struct Meeting {
    /// The label by which the kernel comes here, if it has one.
    target: Option<Label>,
    label: Label,
    arrived: Var,
}

struct Masker<'a> {
    shapes: &'a Shapes,
    width: u32,
    used: FxHashSet<Value>,
    /// The mask is also kept in a variable, for where paths join that may each have lost some lanes.
    mask: Value,
    kept: Var,
    loops: usize,
    has_fast_paths: bool,
    prefetched: FxHashSet<Value>,
    meetings: Vec<Meeting>,
    /// The outermost meeting for which lanes have left the statement at hand.
    furthest: usize,
}

/// `shapes` must be of this very body.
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
        let kept = b.named_var("mask", Type::Bool);
        b.set(kept, mask);
        Masker {
            shapes,
            width,
            used,
            mask,
            kept,
            loops: 0,
            has_fast_paths,
            prefetched,
            meetings: Vec::new(),
            furthest: usize::MAX,
        }
        .body(b, &body);
    });
}

impl Masker<'_> {
    fn body(&mut self, b: &mut Builder, body: &[Stmt]) {
        for stmt in body {
            match *stmt {
                Stmt::Inst(ref inst) => self.inst(b, inst),
                Stmt::Exit(label) if self.shapes.is_split(label) => {
                    self.send(b, label, self.mask);
                    self.abandon(b);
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
                    self.mask = if loses { b.get(self.kept) } else { entry };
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
                access::plain(b, inst, access, self.shapes, self.mask, self.has_fast_paths)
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

    fn set_mask(&mut self, b: &mut Builder, mask: Value) {
        self.mask = mask;
        b.set(self.kept, mask);
    }

    /// Whether any lanes leave what `build` makes for a meeting further out.
    fn loses_lanes(&mut self, build: impl FnOnce(&mut Self)) -> bool {
        let before = std::mem::replace(&mut self.furthest, usize::MAX);
        build(self);
        let loses = self.furthest < self.meetings.len();
        self.furthest = self.furthest.min(before);
        loses
    }

    /// Has some lanes wait after the statement with this label.
    fn send(&mut self, b: &mut Builder, target: Label, lanes: Value) {
        if let Some(index) = self.meetings.iter().rposition(|meeting| meeting.target == Some(target)) {
            add_lanes(b, self.meetings[index].arrived, lanes);
            self.furthest = self.furthest.min(index);
        }
    }

    /// For when no lane is active. Outside every meeting, that cannot be.
    fn abandon(&self, b: &mut Builder) {
        self.meetings.last().into_iter().for_each(|meeting| b.exit(meeting.label));
    }

    fn go_on_with(&mut self, b: &mut Builder, lanes: Value) {
        self.set_mask(b, lanes);
        let (any, abandon) = (subgroups::any(b, lanes), b.nested(|b| self.abandon(b)));
        b.branch(any, Vec::new(), abandon);
    }

    fn leave_if(&mut self, b: &mut Builder, condition: Value, target: Label) {
        let [leaving, staying] = self.part(b, condition);
        self.send(b, target, leaving);
        self.go_on_with(b, staying);
    }

    fn part(&self, b: &mut Builder, condition: Value) -> [Value; 2] {
        [condition, b.not(condition)].map(|side| b.and(self.mask, side))
    }

    /// Runs `build` in a block, and adds the lanes that reach its end to those that have `arrived`.
    fn meet(
        &mut self,
        b: &mut Builder,
        target: Option<Label>,
        arrived: Var,
        build: impl FnOnce(&mut Self, &mut Builder),
    ) {
        let label = b.label();
        self.meetings.push(Meeting { target, label, arrived });
        b.block(label, |b| {
            build(self, b);
            if reaches_end(&b.body) {
                add_lanes(b, arrived, self.mask);
            }
        });
        self.meetings.pop();
    }

    /// Goes on with the lanes that have arrived, which are those of the `entry` unless some were lost.
    fn rejoin(&mut self, b: &mut Builder, entry: Value, arrived: Var, loses: bool) {
        if loses {
            let lanes = b.get(arrived);
            self.go_on_with(b, lanes);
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
        let (entry, [taken, others], arrived) = (self.mask, self.part(b, condition), b.var(Type::Bool));
        let arm = |this: &mut Self, b: &mut Builder, lanes: Value, body: &[Stmt]| {
            this.loses_lanes(|this| {
                this.set_mask(b, lanes);
                this.meet(b, None, arrived, |this, b| this.body(b, body));
            })
        };
        let (mut loses, is_taken) = (false, subgroups::any(b, taken));
        if otherwise.is_empty() {
            // Most of these report a fault, so the way past them is kept short.
            b.when(is_taken, |b| {
                b.set(arrived, others);
                loses = arm(self, b, taken, then);
                self.rejoin(b, entry, arrived, loses);
            });
            self.mask = if loses { b.get(self.kept) } else { entry };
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
            self.mask = if loses { b.get(self.kept) } else { entry };
            return;
        }
        let arrived = b.var(Type::Bool);
        b.set(arrived, Value::FALSE);
        let loses = self.loses_lanes(|this| {
            this.meet(b, Some(label), arrived, |this, b| {
                copy(this, b);
                if !matches!(stmt, Stmt::Loop { counter: None, .. }) {
                    this.mask = b.get(this.kept);
                }
            });
        });
        self.rejoin(b, entry, arrived, loses);
    }

    fn repeat(&mut self, b: &mut Builder, label: Label, counter: Option<(Temp, Value)>, body: &[Stmt], span: Span) {
        let uneven = counter.filter(|&(_, count)| !self.shapes.is_uniform(count));
        let is_meeting = |target: &Label| self.meetings.iter().any(|meeting| meeting.target == Some(*target));
        let may_shrink = uneven.is_some() || any_stmt(body, &|stmt| matches!(stmt, Stmt::Exit(to) if is_meeting(to)));
        let body = b.nested(|b| {
            b.span = span;
            if may_shrink {
                self.mask = b.get(self.kept);
            }
            if let Some((turn, count)) = uneven {
                let is_done = b.le(count, turn.into());
                self.leave_if(b, is_done, label);
            }
            self.loops += 1;
            self.body(b, body);
            self.loops -= 1;
        });
        let endless = uneven.map(|(turn, _)| (turn, Value::integer(turn.ty, i64::MAX >> (64 - turn.ty.bits()))));
        b.body.push(Stmt::Loop { label, counter: endless.or(counter), body, span });
    }
}

/// False if the last statement is an exit, or a loop that is left only for places further out.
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
