//! Range analysis: propagates the bounds of integers through a kernel's branches, variables and loops.
//!
//! A loop is walked under a guess at its variables' bounds, and the guess is widened until it is a fixed point. The client
//! supplies a [`Judge`], which sees each statement with the bounds that hold there. It may see one several times, and only
//! its last verdict counts.

use rustc_hash::{FxHashMap, FxHashSet};

use super::bounds::{Bounds, Interval};
use super::effects::{self, falls_through};
use crate::abi::conditions::Binary::{Add, Div, Max, Min, Mul, Sub};
use crate::abi::conditions::{ConditionBuilder, Node};
use crate::abi::grid::Tiling;
use crate::abi::status::FUEL;
use crate::abi::target::{Feature, Target};
use crate::ir::*;

/// The most iterations that a nest of loops may take without polling the stop flag.
const SHORT_ITERATIONS: i64 = 1 << 17;
/// A larger bound on a loop most likely comes from the type of its data, so its cost counts only up to its first poll.
const BELIEVED_ITERATIONS: i64 = 1 << 24;
/// What an access to global memory costs, in arithmetic operations.
const ACCESS_COST: i64 = 16;
/// No GPU has an instruction for integer division.
const DIVISION_COST: i64 = 64;
/// The average walks of a statement after which loop variables are taken as unbounded, to limit compile time.
const WALKS: usize = 40;

/// The bounds of the integer variables that have been set. `None` where control cannot be.
type State = Option<FxHashMap<u32, Interval>>;

/// Verdicts by the address of their statement, which is stable while the body is only changed in place.
pub struct Verdicts<V>(FxHashMap<*const Stmt, V>);

impl<V> Verdicts<V> {
    pub fn get(&self, stmt: &Stmt) -> Option<&V> {
        self.0.get(&std::ptr::from_ref(stmt))
    }
}

pub struct Findings<V> {
    pub verdicts: Verdicts<V>,
    pub short_loops: FxHashSet<Label>,
    /// A bound on the iterations of each loop, which may be the greatest integer. Only the stage that eliminates checks finds these.
    pub iterations: FxHashMap<Label, Node>,
    /// An estimate of the operations that a work-item does before it ends or sees the stop flag.
    pub cost: Node,
}

#[derive(Clone, Copy)]
struct Work {
    iterations: Node,
    cost: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// On the kernel as it was written. This stage also finds the short loops.
    EliminatingChecks,
    /// At any later point. The tiling is plain unless work-items have been coarsened.
    Later(Tiling),
}

pub type Judge<'j, V> = &'j dyn Fn(&mut Bounds, &Stmt, usize) -> Option<V>;

struct Flow<'t, 'a, 'b, V> {
    bounds: Bounds<'t, 'a, 'b>,
    stage: Stage,
    /// Takes a statement and the number of loops around it.
    judge: Judge<'b, V>,
    verdicts: Verdicts<V>,
    short_loops: FxHashSet<Label>,
    iterations: FxHashMap<Label, Node>,
    state: State,
    exits: FxHashMap<Label, State>,
    depth: usize,
    budget: usize,
    /// Where there are barriers, a work-item that fails a check carries on to attend them.
    checks_end_paths: bool,
    /// Some drivers leave a loop early, whatever its condition says.
    loops_end_properly: bool,
}

pub fn analyse<V>(
    function: &Function,
    conditions: &mut ConditionBuilder,
    target: &Target,
    stage: Stage,
    judge: Judge<V>,
) -> Findings<V> {
    let tiling = if let Stage::Later(tiling) = stage { tiling } else { Tiling::PLAIN };
    let mut flow = Flow {
        bounds: Bounds::new(conditions, function.ids.count, tiling),
        stage,
        judge,
        verdicts: Verdicts(FxHashMap::default()),
        short_loops: FxHashSet::default(),
        iterations: FxHashMap::default(),
        state: Some(FxHashMap::default()),
        exits: FxHashMap::default(),
        depth: 0,
        budget: WALKS * function.ids.count as usize,
        checks_end_paths: !effects::has_barrier(&function.body),
        loops_end_properly: target.has(Feature::LongLoops),
    };
    let cost = flow.body(&function.body).cost;
    Findings { verdicts: flow.verdicts, short_loops: flow.short_loops, iterations: flow.iterations, cost }
}

impl<'b, V> Flow<'_, '_, 'b, V> {
    fn join(&mut self, a: State, b: State) -> State {
        let (Some(mut a), Some(b)) = (a.clone(), b.clone()) else { return a.or(b) };
        for (var, interval) in b {
            a.entry(var).and_modify(|own| *own = self.bounds.hull(*own, interval)).or_insert(interval);
        }
        Some(a)
    }

    fn scoped(&mut self, body: &'b [Stmt], assumed: Option<(Value, bool)>) -> Work {
        let mark = self.bounds.facts.mark();
        assumed.into_iter().for_each(|(condition, holds)| self.bounds.learn(condition, holds));
        let work = self.body(body);
        self.bounds.facts.restore(mark);
        work
    }

    fn body(&mut self, body: &'b [Stmt]) -> Work {
        let zero = self.bounds.conditions.constant(0);
        let (mut total, mut own_cost) = (Work { iterations: zero, cost: zero }, 0);
        for stmt in body {
            self.budget = self.budget.saturating_sub(1);
            if let Stmt::Inst(inst) = stmt {
                self.define(inst);
            }
            match (self.judge)(&mut self.bounds, stmt, self.depth) {
                Some(verdict) => self.verdicts.0.insert(stmt, verdict),
                None => self.verdicts.0.remove(&std::ptr::from_ref(stmt)),
            };
            let work = match stmt {
                Stmt::Inst(inst) => {
                    own_cost += self.execute(inst);
                    continue;
                }
                Stmt::Exit(label) => {
                    let (leaving, others) = (self.state.take(), self.exits.remove(label).flatten());
                    let joined = self.join(leaving, others);
                    self.exits.insert(*label, joined);
                    continue;
                }
                Stmt::If { condition, then, otherwise, .. } => self.branch(*condition, then, otherwise),
                Stmt::Block { label, body } => {
                    let work = self.scoped(body, None);
                    let (end, exits) = (self.state.take(), self.exits.remove(label).flatten());
                    self.state = self.join(end, exits);
                    work
                }
                Stmt::Loop { label, counter, body, .. } => self.walk_loop(*label, *counter, body),
            };
            total = self.sum(total, work);
        }
        Work { cost: self.bounds.conditions.with(Add, total.cost, own_cost), ..total }
    }

    fn sum(&mut self, a: Work, b: Work) -> Work {
        Work {
            iterations: self.bounds.conditions.binary(Add, a.iterations, b.iterations),
            cost: self.bounds.conditions.binary(Add, a.cost, b.cost),
        }
    }

    fn define(&mut self, inst: &'b Inst) {
        self.bounds.define(inst);
        if let Op::Get(var) = inst.op {
            self.bounds.bind(inst.results[0], self.state.as_ref().and_then(|state| state.get(&var.id).copied()));
        }
    }

    /// Applies an instruction's effect on what is known, and gives its cost.
    fn execute(&mut self, inst: &Inst) -> i64 {
        match (&inst.op, &mut self.state) {
            (Op::Set(var), Some(state)) if var.ty.is_integer() => {
                state.extend([(var.id, self.bounds.of(inst.args[0]))])
            }
            (Op::Check(_), _) if self.checks_end_paths && inst.args[0] == Value::FALSE => self.state = None,
            (Op::Check(_), _) if self.checks_end_paths => self.bounds.learn(inst.args[0], true),
            (Op::Guard, _) => self.bounds.learn(inst.args[0], true),
            (Op::Call(routine), _) => return routine.size as i64,
            (Op::Div(_) | Op::Mod(_), _) if inst.args[1].known().is_none_or(|by| by.count_ones() != 1) => {
                return DIVISION_COST;
            }
            (Op::Atomic(..) | Op::Print(_), _) => return ACCESS_COST * ACCESS_COST,
            (Op::Matrix(_, product), _) => return inst.results.len() as i64 * i64::from(product.counts[2]),
            (op, _) if op.access().is_some_and(|access| access.space.alloc().is_none()) => return ACCESS_COST,
            _ => {}
        }
        1
    }

    fn branch(&mut self, condition: Value, then: &'b [Stmt], otherwise: &'b [Stmt]) -> Work {
        let before = self.state.clone();
        let first = self.scoped(then, Some((condition, true)));
        let after_then = std::mem::replace(&mut self.state, before);
        let second = self.scoped(otherwise, Some((condition, false)));
        let after_otherwise = self.state.take();
        let ends = [(then, &after_then), (otherwise, &after_otherwise)]
            .map(|(arm, state)| state.is_none() && !falls_through(arm));
        if ends[0] != ends[1] {
            self.bounds.learn(condition, ends[1]);
        }
        self.state = self.join(after_then, after_otherwise);
        self.sum(first, second)
    }

    fn walk_loop(&mut self, label: Label, counter: Option<(Temp, Value)>, body: &'b [Stmt]) -> Work {
        let count = counter.map(|(temp, count)| {
            let most = self.bounds.of(count).high;
            let iterations = self.bounds.below(most);
            self.bounds.bind(temp, Some(iterations));
            self.bounds.conditions.with(Max, most, 0)
        });
        let entry = self.state.clone().unwrap_or_default();
        let vars: Vec<_> = assigned(body).into_iter().filter(|var| var.ty.is_integer()).collect();
        let mut guess = entry.clone();
        for var in &vars {
            if self.budget == 0 || !entry.contains_key(&var.id) {
                guess.insert(var.id, self.bounds.any(var.ty));
            }
        }
        let outer_exits = self.exits.clone();
        let mut is_tightened = false;
        let (work, bound) = loop {
            let checkpoint = self.bounds.conditions.checkpoint();
            self.exits.clone_from(&outer_exits);
            let found = self.walk_iteration(&guess, body);
            let next = self.state.take().unwrap_or_default();
            if is_tightened {
                break found;
            }
            let carried: Vec<_> =
                vars.iter().filter_map(|var| Some((*var, *entry.get(&var.id)?, *next.get(&var.id)?))).collect();
            let before = guess.clone();
            for &(var, _, next) in &carried {
                guess.entry(var.id).and_modify(|guess| *guess = self.widen(*guess, next, var.ty));
            }
            if guess != before {
                self.bounds.conditions.rewind(checkpoint);
                continue;
            }
            // The guess must also cover the first iteration. Widening relied on that, but its conditions were rewound.
            for var in &vars {
                if let Some(&initial) = entry.get(&var.id) {
                    self.bounds.require_within(initial, guess[&var.id]);
                }
            }
            // The guess holds, so what one iteration under it gives holds as well, and is often tighter.
            for &(var, entry, next) in carried.iter().filter(|_| self.budget > 0) {
                let any = self.bounds.any(var.ty);
                if (before[&var.id].low == any.low || before[&var.id].high == any.high) && next != any {
                    guess.insert(var.id, self.bounds.hull(entry, next));
                    is_tightened = true;
                }
            }
            if !is_tightened {
                break found;
            }
        };
        let at_head = Some(guess).filter(|_| counter.is_some() || !self.loops_end_properly);
        let exits = self.exits.remove(&label).flatten();
        self.state = self.join(at_head, exits);
        if self.stage == Stage::EliminatingChecks { self.classify_loop(label, count.or(bound), work) } else { work }
    }

    /// Walks one iteration from `head`. Also gives a bound on the iterations, if a variable's steps show one.
    fn walk_iteration(&mut self, head: &FxHashMap<u32, Interval>, body: &'b [Stmt]) -> (Work, Option<Node>) {
        let mark = self.bounds.facts.mark();
        self.state = Some(head.clone());
        self.depth += 1;
        let work = self.body(body);
        self.depth -= 1;
        let updates = if self.stage == Stage::EliminatingChecks { updates(body) } else { Vec::new() };
        let bound = updates.into_iter().find_map(|(old, update)| self.trip_count(old, update));
        self.bounds.facts.restore(mark);
        (work, bound)
    }

    /// A bound on the iterations of a loop that adds to, multiplies or shifts a bounded variable each time.
    fn trip_count(&mut self, old: Value, update: &Inst) -> Option<Node> {
        self.bounds.transfer(update, 1)?;
        let (values, step) = (self.bounds.of(old), self.bounds.of(update.args[1]));
        let least_step = match update.op {
            Op::Add | Op::Sub if self.bounds.at_least(step, 1) => {
                let span = self.bounds.conditions.binary(Sub, values.high, values.low);
                let steps = self.bounds.conditions.binary(Div, span, step.low);
                let steps = self.bounds.conditions.with(Max, steps, 0);
                return Some(self.bounds.conditions.with(Add, steps, 2));
            }
            Op::Mul | Op::Div(_) => 2,
            Op::Shl | Op::Shr(_) if update.args[1].known().is_some_and(|count| count < 32) => 1,
            _ => return None,
        };
        (self.bounds.at_least(values, 1) && self.bounds.at_least(step, least_step))
            .then(|| self.bounds.conditions.constant(64))
    }

    /// A lower bound that fails drops to zero, and then to the least of its type. An upper one goes to the greatest.
    fn widen(&mut self, guess: Interval, next: Interval, ty: Type) -> Interval {
        let (any, zero, conditions) =
            (self.bounds.any(ty), self.bounds.conditions.constant(0), &mut *self.bounds.conditions);
        let low = match () {
            () if conditions.assume(guess.low, next.low) => guess.low,
            () if guess.low != zero && conditions.assume(zero, guess.low) => zero,
            () => any.low,
        };
        let high =
            if guess.high == any.high || conditions.assume(next.high, guess.high) { guess.high } else { any.high };
        Interval { low, high }
    }

    /// Decides whether a loop is short, and estimates its work from that of one iteration.
    fn classify_loop(&mut self, label: Label, iterations: Option<Node>, each: Work) -> Work {
        let conditions = &mut *self.bounds.conditions;
        let iterations = iterations.unwrap_or_else(|| conditions.constant(i64::MAX));
        self.iterations.insert(label, iterations);
        let (with_inner, limit) = (conditions.with(Add, each.iterations, 1), conditions.constant(SHORT_ITERATIONS));
        let nest = conditions.binary(Mul, iterations, with_inner);
        if conditions.want(nest, limit) {
            self.short_loops.insert(label);
            return Work { iterations: nest, cost: conditions.binary(Mul, iterations, each.cost) };
        }
        self.short_loops.remove(&label);
        let fuel = conditions.constant(FUEL);
        let affordable = conditions.binary(Div, fuel, with_inner);
        let affordable = conditions.with(Add, affordable, 1);
        let before_poll = conditions.binary(Min, iterations, affordable);
        // `is_believed` is 1 or 0.
        let (excess, one) = (conditions.with(Div, iterations, BELIEVED_ITERATIONS), conditions.constant(1));
        let excess = conditions.binary(Min, excess, one);
        let is_believed = conditions.binary(Sub, one, excess);
        let believed = conditions.binary(Mul, iterations, is_believed);
        let expected = conditions.binary(Max, before_poll, believed);
        Work { iterations: nest, cost: conditions.binary(Mul, expected, each.cost) }
    }
}

/// Each variable that every iteration changes by one operation on its old value: that old value, and the operation.
fn updates(body: &[Stmt]) -> Vec<(Value, &Inst)> {
    let mut sets: FxHashMap<u32, u32> = FxHashMap::default();
    walk_insts(body, &mut |inst| {
        if let Op::Set(var) = inst.op {
            *sets.entry(var.id).or_default() += 1;
        }
    });
    let direct = || direct_insts(body);
    let defined: FxHashMap<Value, &Inst> =
        direct().filter_map(|inst| Some(((*inst.results.first()?).into(), inst))).collect();
    let update = |set: &Inst| {
        let Op::Set(var) = set.op else { return None };
        let update = *defined.get(&set.args[0]).filter(|update| update.args.len() == 2)?;
        let is_own = defined.get(&update.args[0])?.op == Op::Get(var);
        (is_own && var.ty.is_integer() && sets[&var.id] == 1).then_some((update.args[0], update))
    };
    direct().filter_map(update).collect()
}
