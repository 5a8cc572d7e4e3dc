//! Bounds the integers that a loop only ever adds to, so that they can be kept in 32 bits.
//!
//! ```text
//! loop k < 768 { t = get $total; set $total, t + byte }   =>   t = within (get $total), -196608, 196608
//! ```
//!
//! Range analysis widens such a variable to every integer. But suppose that each assignment gives at most the largest
//! magnitude of any variable so far, plus a bounded step. Then no variable can pass the sum of those steps, each taken
//! as often as its assignment can run. That covers counters, sums of narrow data, and tables of dynamic programming.

use rustc_hash::FxHashMap;

use crate::abi::conditions::Binary::{Max, Sub};
use crate::abi::conditions::{ConditionBuilder, Node};
use crate::abi::target::Target;
use crate::analysis::bounds::Bounds;
use crate::analysis::effects::has_loop;
use crate::analysis::ranges::{Findings, Stage, analyse};
use crate::ir::*;

/// Magnitudes up to this leave room for more arithmetic in 32 bits.
const SMALL: i64 = 1 << 29;

/// A bound on the magnitude of an integer.
#[derive(Clone, Copy)]
enum Magnitude {
    AtMost(i64),
    /// At most this much more than the largest value that a candidate variable has had.
    Above(i64),
}
use Magnitude::{Above, AtMost};

pub fn bound_sums(function: &mut Function, conditions: &mut ConditionBuilder, target: &Target) {
    let mut candidates: Vec<_> = assigned(&function.body).into_iter().filter(|var| var.ty.is_integer()).collect();
    if candidates.is_empty() || !has_loop(&function.body) {
        return;
    }
    let start = conditions.checkpoint();
    let findings = analyse(function, conditions, target, Stage::EliminatingChecks, &result_magnitude);
    conditions.drop_preferred_since(start);
    let Walk { magnitudes, .. } = loop {
        let (magnitudes, growth, initial) = Default::default();
        let mut walk = Walk { findings: &findings, conditions, candidates: &candidates, magnitudes, growth, initial };
        walk.body(&function.body, 1);
        let limit = walk.growth.values().fold(walk.initial, |sum, &growth| sum.saturating_add(growth));
        if limit <= SMALL {
            walk.magnitudes.retain(|_, magnitude| matches!(magnitude, Above(_)));
            walk.magnitudes.values_mut().for_each(|magnitude| *magnitude = AtMost(limit));
            break walk;
        }
        // Give up the variables that grow the most.
        let (most, growth) = (walk.growth.values().copied().max().unwrap_or(0), walk.growth);
        candidates.retain(|var| growth.get(var).is_some_and(|&own| own < most));
    };
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| match inst.op {
            Op::Get(var) if let Some(&AtMost(limit)) = magnitudes.get(&inst.results[0].into()) => {
                let value = b.get(var);
                let bounded = b.op(Op::Within, &[value, Value::integer(var.ty, -limit), Value::integer(var.ty, limit)]);
                b.define(inst.results[0], bounded);
            }
            _ => b.push(inst),
        });
    });
    if magnitudes.is_empty() {
        conditions.rewind(start);
    }
}

fn result_magnitude(bounds: &mut Bounds, stmt: &Stmt, _: usize) -> Option<Node> {
    let result = match stmt {
        Stmt::Inst(inst) => *inst.results.first().filter(|result| result.ty.is_integer())?,
        _ => return None,
    };
    let (interval, zero) = (bounds.of(result.into()), bounds.conditions.constant(0));
    let below = bounds.conditions.binary(Sub, zero, interval.low);
    Some(bounds.conditions.binary(Max, below, interval.high))
}

struct Walk<'w, 'a> {
    findings: &'w Findings<Node>,
    conditions: &'w mut ConditionBuilder<'a>,
    candidates: &'w [Var],
    magnitudes: FxHashMap<Value, Magnitude>,
    /// What the assignments to each candidate can add in all.
    growth: FxHashMap<Var, i64>,
    /// The largest magnitude that a candidate is given outright.
    initial: i64,
}

impl Walk<'_, '_> {
    /// A constant bound on a node, if it is small.
    fn small(&mut self, node: Node) -> Option<i64> {
        let start = self.conditions.checkpoint();
        let most = self
            .conditions
            .ceiling(node, |most| if most > SMALL { i64::MAX } else { (most as u64).next_power_of_two() as i64 });
        if most > SMALL {
            self.conditions.rewind(start);
        }
        (most <= SMALL).then_some(most)
    }

    fn magnitude(&self, value: Value) -> Option<Magnitude> {
        match value.known() {
            Some(constant) => (-SMALL..=SMALL).contains(&constant).then(|| AtMost(constant.abs())),
            None => self.magnitudes.get(&value).copied(),
        }
    }

    /// Takes a body that runs at most `runs` times.
    fn body(&mut self, body: &[Stmt], runs: i64) {
        for stmt in body {
            match stmt {
                Stmt::Inst(Inst { op: Op::Set(var), args, .. }) if self.candidates.contains(var) => {
                    let added = match self.magnitude(args[0]) {
                        Some(AtMost(most)) => {
                            self.initial = self.initial.max(most);
                            0
                        }
                        Some(Above(step)) => step.saturating_mul(runs),
                        None => i64::MAX,
                    };
                    let growth = self.growth.entry(*var).or_default();
                    *growth = growth.saturating_add(added);
                }
                Stmt::Inst(inst) => {
                    let bounded = self.findings.verdicts.get(stmt).and_then(|&node| self.small(node)).map(AtMost);
                    if let Some(magnitude) = bounded.or_else(|| self.relative(inst)) {
                        self.magnitudes.insert(inst.results[0].into(), magnitude);
                    }
                }
                Stmt::Loop { label, counter, body, .. } => {
                    let iterations = self.findings.iterations.get(label).and_then(|&node| self.small(node));
                    self.magnitudes
                        .extend(counter.zip(iterations).map(|(counter, most)| (counter.0.into(), AtMost(most))));
                    self.body(body, iterations.map_or(i64::MAX, |most| runs.saturating_mul(most + 1)));
                }
                _ => stmt.bodies().for_each(|body| self.body(body, runs)),
            }
        }
    }

    /// The magnitude of a result for which range analysis has no small bound.
    fn relative(&mut self, inst: &Inst) -> Option<Magnitude> {
        inst.results.first().filter(|result| result.ty.is_integer())?;
        let both = |a, b| self.magnitude(a).zip(self.magnitude(b));
        match (&inst.op, &inst.args[..]) {
            (Op::Get(var), _) => self.candidates.contains(var).then_some(Above(0)),
            // Wrapping to a narrower type cannot add to a magnitude.
            (&Op::Convert(sign), &[a]) if a.ty() == Type::I64 || a.ty() == Type::I32 && sign == Sign::Signed => {
                self.magnitude(a)
            }
            (Op::Add | Op::Sub, &[a, b]) => match both(a, b)? {
                (Above(a), AtMost(b)) | (AtMost(a), Above(b)) => Some(Above(a.saturating_add(b))),
                _ => None,
            },
            (Op::Min(_) | Op::Max(_), &[a, b]) | (Op::Select, &[_, a, b]) => match both(a, b)? {
                (Above(a), Above(b)) => Some(Above(a.max(b))),
                (Above(step), AtMost(most)) | (AtMost(most), Above(step)) => {
                    self.initial = self.initial.max(most);
                    Some(Above(step))
                }
                (AtMost(a), AtMost(b)) => Some(AtMost(a.max(b))),
            },
            _ => None,
        }
    }
}
