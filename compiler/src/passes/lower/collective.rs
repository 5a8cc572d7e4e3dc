//! Makes the control flow around barriers uniform, as Vulkan requires, by predicating what would diverge.
//!
//! Every work-item runs through all the statements that hold a barrier, and a `state` variable says whether it takes part.
//! It is *active*, or *gone* after a fault or a stop, or *parked* until the end of a statement that it has left or
//! skipped. Only an active work-item touches memory.
//!
//! ```text
//! if c { store; barrier }   =>   state = c ? active : parked; if state == active { store }; vote; state = active
//! ```
//!
//! Where some may be parked, the group votes: at a loop on whether to go on, and at a barrier on whether all have come.
//! Where the flow is uniform and nothing can fault, the state is constant and folds away.

use std::sync::Arc;

use super::report::{self, Reporter};
use crate::abi::status::FUEL;
use crate::analysis::effects::has_barrier;
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

const ACTIVE: Value = Value::Const(Const { ty: Type::I32, bits: 0 });
const GONE: Value = Value::Const(Const { ty: Type::I32, bits: 1 });
/// The iterations of a loop with a barrier between two votes on stopping.
const POLL_ITERATIONS: i64 = 256;
/// Votes rotate through three cells, so that one can be cleared while another is read and the third written.
const BALLOT_CELLS: i32 = 3;

/// The state of waiting for the end of a statement.
fn parked_at(label: Label) -> Value {
    Value::i32(label.0 as i32 + 2)
}

/// Whether a statement is a loop that only active work-items enter.
fn is_guarded_loop(stmt: &Stmt) -> bool {
    let needs_guard = |op: &Op| !op.is_pure() && !matches!(op, Op::Get(_) | Op::Set(_));
    matches!(stmt, Stmt::Loop { body, .. } if !has_barrier(body) && any_op(body, needs_guard))
}

pub fn uniformity(function: &Function) -> Uniformity {
    Uniformity::in_group(function, &is_guarded_loop)
}

pub fn lower(
    b: &mut Builder,
    body: Body,
    uniformity: Uniformity,
    reporter: &mut Reporter,
    allocs: &mut Allocations,
    present: Value,
    end: Label,
) {
    let [state, ballot, fuel] = ["state", "ballot", "group_fuel"].map(|name| b.named_var(name, Type::I32));
    let mut group = Group { uniformity, reporter, allocs, state, ballot, ballots: None, fuel, parked: Vec::new(), end };
    let initial = b.select(present, ACTIVE, GONE);
    b.set(state, initial);
    b.set(fuel, Value::i32(FUEL as i32));
    let lowered = b.nested(|b| group.body(b, body));
    if let Some(access) = group.ballots {
        b.set(ballot, Value::i32(0));
        by_leader(b, |b| {
            (0..BALLOT_CELLS).for_each(|cell| b.effect(Op::Store(access), &[Value::i32(cell), Value::i32(0)]))
        });
        b.effect(Op::Barrier(Scope::Group), &[]);
    }
    b.body.extend(lowered);
}

fn by_leader(b: &mut Builder, build: impl FnOnce(&mut Builder)) {
    let position = b.work_id(Id::LocalLinear, Type::I32);
    let is_leader = b.eq(position, Value::i32(0));
    b.when(is_leader, build);
}

struct Group<'a> {
    uniformity: Uniformity,
    reporter: &'a mut Reporter,
    allocs: &'a mut Allocations,
    state: Var,
    /// The cell for the next vote.
    ballot: Var,
    ballots: Option<Access>,
    fuel: Var,
    /// The statements at whose ends work-items may be waiting.
    parked: Vec<Label>,
    end: Label,
}

impl Group<'_> {
    fn is_active(&self, b: &mut Builder) -> Value {
        let state = b.get(self.state);
        b.eq(state, ACTIVE)
    }

    /// Changes the state of those that are in state `from` and meet a condition.
    fn shift(&self, b: &mut Builder, condition: Value, from: Value, to: Value) {
        let state = b.get(self.state);
        let matches = b.eq(state, from);
        // The condition of a work-item that takes no part may never have been computed.
        let moved = b.select(condition, to, from);
        let next = b.select(matches, moved, state);
        b.set(self.state, next);
    }

    fn park(&mut self, b: &mut Builder, condition: Value, label: Label) {
        self.shift(b, condition, ACTIVE, parked_at(label));
        self.parked.push(label);
    }

    fn resume(&mut self, b: &mut Builder, label: Label) {
        if self.parked.contains(&label) {
            self.shift(b, Value::TRUE, parked_at(label), ACTIVE);
            self.parked.retain(|&other| other != label);
        }
    }

    fn nested(&mut self, b: &mut Builder, body: Body) -> Body {
        b.nested(|b| self.body(b, body))
    }

    fn body(&mut self, b: &mut Builder, body: Body) {
        for stmt in body {
            let differs = stmt.operands().iter().any(|&operand| self.uniformity.mask(operand) != 0)
                || matches!(stmt, Stmt::Loop { label, .. } if self.uniformity.is_divergent(label));
            let is_uniform = !differs && self.parked.is_empty();
            let is_collective = stmt.bodies().any(|body| has_barrier(body));
            match stmt {
                Stmt::Inst(inst) => self.inst(b, inst),
                Stmt::Exit(label) if is_uniform => b.exit(label),
                Stmt::Exit(label) => self.park(b, Value::TRUE, label),
                _ if !is_collective && !is_uniform => self.guarded(b, stmt),
                Stmt::If { condition, then, otherwise, span } if is_uniform => {
                    let then = self.nested(b, then);
                    let parked = std::mem::take(&mut self.parked);
                    let otherwise = self.nested(b, otherwise);
                    self.parked.extend(parked);
                    b.body.push(Stmt::If { condition, then, otherwise, span });
                }
                Stmt::If { condition, then, otherwise, span } => {
                    let (second_arm, after) = (b.label(), b.label());
                    b.span = span;
                    let fails = b.not(condition);
                    self.park(b, fails, second_arm);
                    self.body(b, then);
                    self.park(b, Value::TRUE, after);
                    self.resume(b, second_arm);
                    self.body(b, otherwise);
                    self.resume(b, after);
                }
                Stmt::Block { label, body } => {
                    let body = self.nested(b, body);
                    b.body.push(Stmt::Block { label, body });
                    self.resume(b, label);
                }
                Stmt::Loop { label, counter, body, span } if is_uniform => {
                    let body = self.nested(b, body);
                    b.body.push(Stmt::Loop { label, counter, body, span });
                }
                Stmt::Loop { label, counter, body, span } => {
                    b.span = span;
                    self.voted_loop(b, label, counter, body);
                }
            }
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: Inst) {
        b.span = inst.span;
        match inst.op {
            Op::Barrier(scope) => self.barrier(b, scope),
            Op::Poll => self.poll(b),
            Op::Set(var) if !self.parked.is_empty() => {
                let (active, old) = (self.is_active(b), b.get(var));
                let value = b.typed(Op::Select, &[active, inst.args[0], old], var.ty);
                b.set(var, value);
            }
            // The whole group fails together, and what follows may rely on the check.
            Op::Check(_) if self.parked.is_empty() && self.uniformity.mask(inst.args[0]) == 0 => {
                let (condition, end) = (inst.args[0], self.end);
                let failure = b.nested(|b| {
                    self.guarded(b, Stmt::Inst(inst));
                    b.exit(end);
                });
                b.branch(condition, Vec::new(), failure);
            }
            // A product on matrix units needs the whole subgroup, and only reads shared memory.
            Op::Get(_) | Op::Set(_) | Op::Matrix(..) => b.push(inst),
            ref op if op.is_pure() => b.push(inst),
            _ => {
                let results: Vec<_> = inst.results.iter().map(|&temp| (temp, b.var(temp.ty))).collect();
                results.iter().for_each(|&(_, var)| b.set(var, Value::zero(var.ty)));
                let body = b.nested(|b| {
                    let values =
                        b.multiple(inst.op, &inst.args, &results.iter().map(|result| result.1.ty).collect::<Vec<_>>());
                    results.iter().zip(values).for_each(|(&(_, var), value)| b.set(var, value));
                });
                let label = b.label();
                self.guarded(b, Stmt::Block { label, body });
                for (temp, var) in results {
                    let value = b.get(var);
                    b.define(temp, value);
                }
            }
        }
    }

    /// Runs a statement that holds no barrier in the active work-items alone.
    fn guarded(&mut self, b: &mut Builder, stmt: Stmt) {
        let (state, skip, mut body) = (self.state, b.label(), vec![stmt]);
        let leave = |b: &mut Builder, next: Value| {
            b.set(state, next);
            b.exit(skip);
        };
        let mut own = Vec::new();
        walk(&body, &mut |stmt| own.extend(stmt.label()));
        own.push(skip);
        walk_mut(&mut body, &mut |stmt| {
            if let Stmt::Exit(label) = *stmt
                && !own.contains(&label)
            {
                self.parked.push(label);
                *stmt = Stmt::Block { label: b.label(), body: b.nested(|b| leave(b, parked_at(label))) };
            }
        });
        let active = self.is_active(b);
        b.when(active, |b| {
            let body = b.nested(|b| b.expand(body, &mut |b, inst| self.reporter.lower(b, inst, &|b| leave(b, GONE))));
            b.body.push(Stmt::Block { label: skip, body });
        });
    }

    fn voted_loop(&mut self, b: &mut Builder, label: Label, counter: Option<(Temp, Value)>, body: Body) {
        let iteration = counter.map(|(temp, _)| b.var(temp.ty));
        iteration.into_iter().for_each(|iteration| b.set(iteration, Value::zero(iteration.ty)));
        self.parked.push(label);
        let body = b.nested(|b| {
            if let Some(((temp, count), iteration)) = counter.zip(iteration) {
                let index = b.get(iteration);
                b.define(temp, index);
                let (next, is_done) = (b.add(index, Value::integer(iteration.ty, 1)), b.le(count, index));
                b.set(iteration, next);
                self.park(b, is_done, label);
            }
            let active = self.is_active(b);
            let [any_active, _] = self.vote(b, [active, Value::FALSE], Scope::Group);
            let leave = b.nested(|b| b.exit(label));
            b.branch(any_active, Vec::new(), leave);
            self.body(b, body);
        });
        b.repeat(label, None, body);
        self.resume(b, label);
    }

    fn barrier(&mut self, b: &mut Builder, scope: Scope) {
        // Others may fault on what this work-item never wrote, so its own fault must be reported before they go on.
        self.reporter.flush(b);
        if self.parked.is_empty() {
            return b.effect(Op::Barrier(scope), &[]);
        }
        let (state, active) = (b.get(self.state), self.is_active(b));
        let is_parked = b.lt(GONE, state);
        let [any_active, any_parked] = self.vote(b, [active, is_parked], scope);
        let is_split = b.and(any_active, any_parked);
        b.when(is_split, |b| {
            let message = Message::fault("BarrierError", "only part of the group reached this barrier");
            b.when(active, |b| self.reporter.fail(b, Arc::new(message), &[]));
            b.exit(self.end);
        });
    }

    fn poll(&mut self, b: &mut Builder) {
        report::spend(b, self.fuel, Value::i32((FUEL / POLL_ITERATIONS) as i32), |b| {
            let state = b.get(self.state);
            let (is_left, stopped) = (b.ne(state, GONE), report::is_stopped(b));
            let [any_left, any_stopped] = self.vote(b, [is_left, stopped], Scope::Group);
            let none_left = b.not(any_left);
            let is_over = b.or(none_left, any_stopped);
            b.when(is_over, |b| b.exit(self.end));
        });
    }

    /// A barrier that tells the group whether each of two conditions holds for any work-item.
    fn vote(&mut self, b: &mut Builder, conditions: [Value; 2], scope: Scope) -> [Value; 2] {
        let access = *self.ballots.get_or_insert_with(|| {
            let info = AllocationInfo::internal("ballots", Storage::I32, BALLOT_CELLS as u64);
            Access { space: Space::Shared(self.allocs.add(info)), storage: Storage::I32 }
        });
        let bits = [Value::i32(1), Value::i32(2)];
        let [first, second] = [0, 1].map(|index| b.select(conditions[index], bits[index], Value::i32(0)));
        let (own, cell) = (b.or(first, second), b.get(self.ballot));
        b.typed(Op::Atomic(Atomic::Or, access, Ordering::relaxed(Scope::Group)), &[cell, own], Type::I32);
        b.effect(Op::Barrier(scope), &[]);
        let all = b.typed(Op::Load(access), &[cell], Type::I32);
        let [next, previous] = [1, BALLOT_CELLS - 1].map(|ahead| {
            let later = b.add(cell, Value::i32(ahead));
            let wrapped = b.sub(later, Value::i32(BALLOT_CELLS));
            b.op(Op::Min(Sign::Unsigned), &[later, wrapped])
        });
        by_leader(b, |b| b.effect(Op::Store(access), &[previous, Value::i32(0)]));
        b.set(self.ballot, next);
        bits.map(|bit| {
            let found = b.and(all, bit);
            b.ne(found, Value::i32(0))
        })
    }
}
