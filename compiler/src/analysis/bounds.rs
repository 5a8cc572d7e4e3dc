//! Interval arithmetic: the bounds of integers at one point of a kernel, and the comparisons that those bounds decide.
//!
//! Each bound is an expression of the launch's inputs, such as `a.shape[0] - 1`, so comparing two bounds may add a launch
//! condition. Bounds are signed. If they cross, the point is unreachable.

use crate::abi::conditions::Binary::{Add, Div, Max, Min, Mul, Sub};
use crate::abi::conditions::{Binary, ConditionBuilder, Node};
use crate::abi::grid::Tiling;
use crate::ir::Sign::{self, Signed, Unsigned};
use crate::ir::{Comparison, Id, Input, Inst, Math, Op, Temp, Type, Value};
use crate::scoped::Scoped;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: Node,
    pub high: Node,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Fact {
    Value(u32),
    /// The bounds of the first value minus the second.
    Difference(Value, Value),
}

/// After a branch narrows an operand, values up to this many operations downstream get their bounds recomputed.
const REFINE_DEPTH: u32 = 3;
/// How many levels of `and`, `or` and `not` are followed in a condition.
const CONDITION_DEPTH: u32 = 18;
const LARGEST_SUBGROUP: i64 = 128;

pub struct Bounds<'t, 'a, 'b> {
    pub conditions: &'t mut ConditionBuilder<'a>,
    /// Once it is not plain, the ids are those of invocations.
    tiling: Tiling,
    definitions: Vec<Option<&'b Inst>>,
    at_definition: Vec<Option<Interval>>,
    pub facts: Scoped<Fact, Interval>,
}

impl<'t, 'a, 'b> Bounds<'t, 'a, 'b> {
    pub fn new(conditions: &'t mut ConditionBuilder<'a>, ids: u32, tiling: Tiling) -> Self {
        let ids = ids as usize;
        Bounds {
            conditions,
            tiling,
            definitions: vec![None; ids],
            at_definition: vec![None; ids],
            facts: Scoped::default(),
        }
    }

    pub fn between(&mut self, low: i64, high: i64) -> Interval {
        Interval { low: self.conditions.constant(low), high: self.conditions.constant(high) }
    }

    pub fn any(&mut self, ty: Type) -> Interval {
        if ty == Type::I32 { self.between(i32::MIN.into(), i32::MAX.into()) } else { self.between(i64::MIN, i64::MAX) }
    }

    /// From 0 to just below a count.
    pub fn below(&mut self, count: Node) -> Interval {
        Interval { low: self.conditions.constant(0), high: self.conditions.with(Sub, count, 1) }
    }

    pub fn hull(&mut self, a: Interval, b: Interval) -> Interval {
        Interval { low: self.conditions.binary(Min, a.low, b.low), high: self.conditions.binary(Max, a.high, b.high) }
    }

    fn meet(&mut self, a: Interval, b: Interval) -> Interval {
        Interval { low: self.conditions.binary(Max, a.low, b.low), high: self.conditions.binary(Min, a.high, b.high) }
    }

    pub fn is_within(&mut self, inner: Interval, outer: Interval) -> bool {
        self.conditions
            .all(|conditions| conditions.assume(outer.low, inner.low) && conditions.assume(inner.high, outer.high))
    }

    /// Makes it a launch condition that one interval lies within another, which must be so for the sample.
    pub fn require_within(&mut self, inner: Interval, outer: Interval) {
        self.conditions.require(outer.low, inner.low);
        self.conditions.require(inner.high, outer.high);
    }

    pub fn at_least(&mut self, interval: Interval, least: i64) -> bool {
        let least = self.conditions.constant(least);
        self.conditions.assume(least, interval.low)
    }

    pub fn definition(&self, value: Value) -> Option<&'b Inst> {
        self.definitions[value.temp()?.id as usize]
    }

    pub fn bind(&mut self, temp: Temp, interval: Option<Interval>) {
        self.at_definition[temp.id as usize] = interval;
    }

    pub fn define(&mut self, inst: &'b Inst) {
        if let [result] = inst.results[..] {
            self.definitions[result.id as usize] = Some(inst);
            let interval = if result.ty.is_integer() { self.transfer(inst, REFINE_DEPTH) } else { None };
            self.bind(result, interval);
        }
    }

    pub fn of(&mut self, value: Value) -> Interval {
        self.refined(value, REFINE_DEPTH)
    }

    fn refined(&mut self, value: Value, depth: u32) -> Interval {
        let temp = match value {
            Value::Const(constant) => return self.between(constant.signed(), constant.signed()),
            Value::Temp(temp) => temp,
        };
        let known = self.facts.get(&Fact::Value(temp.id)).or(self.at_definition[temp.id as usize]);
        let inst = self.definition(value).filter(|inst| self.has_narrowed_operand(inst, depth));
        match (known, inst.and_then(|inst| self.transfer(inst, depth - 1))) {
            (Some(known), Some(again)) => self.meet(known, again),
            (known, again) => known.or(again).unwrap_or_else(|| self.any(temp.ty)),
        }
    }

    /// Whether a branch has narrowed one of the operands since the instruction was defined.
    fn has_narrowed_operand(&self, inst: &Inst, depth: u32) -> bool {
        let is_narrowed = |&arg: &Value| {
            arg.temp().is_some_and(|temp| self.facts.get(&Fact::Value(temp.id)).is_some())
                || self.definition(arg).is_some_and(|inst| self.has_narrowed_operand(inst, depth - 1))
        };
        depth > 0 && inst.op.is_pure() && inst.args.iter().filter(|arg| arg.ty().is_integer()).any(is_narrowed)
    }

    /// The bounds of an instruction's result, unless it may wrap or is not understood.
    pub fn transfer(&mut self, inst: &Inst, depth: u32) -> Option<Interval> {
        let ty = inst.results[0].ty;
        let interval = match (&inst.op, &inst.args[..]) {
            (Op::Input(Input::AllocationBase(_)), _) => return Some(self.between(0, 1 << 24)),
            (Op::Input(input), _) => {
                return self.conditions.input(*input, ty).map(|node| Interval { low: node, high: node });
            }
            (Op::Id(id), _) => return self.position(*id),
            (Op::Load(access), _) if access.storage.size() < 4 => {
                return Some(self.between(0, (1 << (8 * access.storage.size())) - 1));
            }
            (Op::Math(Math::BitCount | Math::HighestBit), _) => return Some(self.between(-1, 64)),
            (Op::Select, &[condition, a, b]) => {
                let [a, b] = [(a, true), (b, false)].map(|(value, holds)| {
                    let mark = self.facts.mark();
                    if depth == REFINE_DEPTH {
                        self.learn(condition, holds);
                    }
                    let interval = self.refined(value, depth);
                    self.facts.restore(mark);
                    interval
                });
                return Some(self.hull(a, b));
            }
            (op, args) if op.is_pure() && args.iter().all(|arg| arg.ty().is_integer()) => {
                let operands: Vec<_> = args.iter().map(|&arg| self.refined(arg, depth)).collect();
                self.arithmetic(op, args, &operands)?
            }
            _ => return None,
        };
        let limits = if ty == Type::I32 { self.any(ty) } else { self.between(i64::MIN + 1, i64::MAX - 1) };
        self.is_within(interval, limits).then_some(interval)
    }

    fn position(&mut self, id: Id) -> Option<Interval> {
        let mut parts = |axis: u8, each: u32| {
            let size = self.conditions.input(Input::GlobalSize(axis), Type::I64)?;
            let padded = self.conditions.with(Add, size, i64::from(each) - 1);
            Some(self.conditions.with(Div, padded, each.into()))
        };
        let count = match id {
            Id::Global(axis) => parts(axis, self.tiling.tile[usize::from(axis)])?,
            Id::Group(axis) if let Some(group) = self.tiling.group => {
                parts(axis, group[usize::from(axis)] * self.tiling.items_along(axis.into()))?
            }
            Id::Local(axis) if let Some(group) = self.tiling.group => {
                self.conditions.constant(group[usize::from(axis)].into())
            }
            Id::Local(axis) => self.conditions.input(Input::LocalSize(axis), Type::I64)?,
            Id::Group(axis) => self.conditions.input(Input::GroupCount(axis), Type::I64)?,
            Id::SubgroupLane => self.conditions.constant(LARGEST_SUBGROUP),
            Id::SubgroupCount => return Some(self.between(1, 1 << 16)),
            _ => self.conditions.constant(1 << 16),
        };
        Some(self.below(count))
    }

    /// The hull of an operation on each pair of ends.
    fn corners(&mut self, op: Binary, a: Interval, b: Interval) -> Interval {
        if op == Mul && self.conditions.range(a.low).0 >= 0 && self.conditions.range(b.low).0 >= 0 {
            return Interval {
                low: self.conditions.binary(Mul, a.low, b.low),
                high: self.conditions.binary(Mul, a.high, b.high),
            };
        }
        let [first, second] = [b.low, b.high].map(|end| {
            let [x, y] = [a.low, a.high].map(|other| self.conditions.binary(op, other, end));
            Interval { low: self.conditions.binary(Min, x, y), high: self.conditions.binary(Max, x, y) }
        });
        self.hull(first, second)
    }

    fn arithmetic(&mut self, op: &Op, args: &[Value], operands: &[Interval]) -> Option<Interval> {
        let (a, b) = (*operands.first()?, *operands.get(1).or(operands.first())?);
        let shift = args
            .get(1)
            .and_then(|count| count.known())
            .filter(|count| (0..i64::from(args[0].ty().bits()) - 1).contains(count));
        let ends = |this: &mut Self, op, b: Interval| Interval {
            low: this.conditions.binary(op, a.low, b.low),
            high: this.conditions.binary(op, a.high, b.high),
        };
        let from_zero = |this: &mut Self, high| Interval { low: this.conditions.constant(0), high };
        Some(match op {
            Op::Bitcast | Op::Convert(Signed) => a,
            Op::Within => self.meet(a, Interval { low: b.low, high: operands[2].high }),
            Op::Convert(Unsigned) if args[0].ty() == Type::I64 || self.at_least(a, 0) => a,
            Op::Convert(Unsigned) => self.between(0, u32::MAX.into()),
            Op::Add => ends(self, Add, b),
            Op::Sub => {
                let plain = ends(self, Sub, Interval { low: b.high, high: b.low });
                match self.facts.get(&Fact::Difference(args[0], args[1])) {
                    Some(ordered) => self.meet(plain, ordered),
                    None => plain,
                }
            }
            Op::Mul => self.corners(Mul, a, b),
            Op::Shl => {
                let factor = self.between(1 << shift?, 1 << shift?);
                ends(self, Mul, factor)
            }
            Op::Shr(sign) if *sign == Signed || self.at_least(a, 0) => match shift {
                Some(shift) => Interval {
                    low: self.conditions.with(Div, a.low, 1 << shift),
                    high: self.conditions.with(Div, a.high, 1 << shift),
                },
                None => {
                    Interval { low: self.conditions.with(Min, a.low, 0), high: self.conditions.with(Max, a.high, 0) }
                }
            },
            Op::Shr(_) => {
                self.between(0, (u64::MAX >> (64 - args[0].ty().bits()) >> shift.filter(|&shift| shift > 0)?) as i64)
            }
            Op::Div(sign) if self.at_least(b, 0) && (*sign == Signed || self.at_least(a, 0)) => self.corners(Div, a, b),
            Op::Mod(_) if self.at_least(b, 0) => {
                let last = self.conditions.with(Sub, b.high, 1);
                let last = self.conditions.with(Max, last, 0);
                from_zero(self, last)
            }
            Op::Min(Signed) => ends(self, Min, b),
            Op::Max(Signed) => ends(self, Max, b),
            Op::Min(Unsigned) | Op::And => match (self.at_least(a, 0), self.at_least(b, 0)) {
                (false, false) => return None,
                (true, true) => {
                    let high = self.conditions.binary(Min, a.high, b.high);
                    from_zero(self, high)
                }
                (first, _) => from_zero(self, if first { a.high } else { b.high }),
            },
            Op::Or | Op::Xor if self.at_least(a, 0) && self.at_least(b, 0) => {
                // No bit can be set above the highest that either operand has.
                let constant = [(a, b), (b, a)].into_iter().find_map(|(larger, smaller)| {
                    let (least, most) = self.conditions.range(larger.high);
                    let ones = self.conditions.constant(i64::MAX >> ((most | 1).leading_zeros().max(1) - 1));
                    (least == most && self.conditions.assume(smaller.high, ones)).then_some(ones)
                });
                let high = constant.unwrap_or_else(|| self.conditions.binary(Add, a.high, b.high));
                from_zero(self, high)
            }
            Op::WrapIndex if self.at_least(a, 0) => a,
            Op::WrapIndex => {
                let (wrapped, last) = (self.conditions.binary(Add, a.low, b.low), self.conditions.with(Sub, b.high, 1));
                Interval { low: self.conditions.with(Min, wrapped, 0), high: self.conditions.binary(Max, a.high, last) }
            }
            Op::RangeLength => {
                let (distance, stride) = self.range_reach(a, b, operands[2])?;
                let padded = self.conditions.binary(Add, distance, stride);
                let ceiling = self.conditions.constant(i64::MAX - 1);
                self.conditions.assume(padded, ceiling).then_some(())?;
                let padded = self.conditions.with(Sub, padded, 1);
                let length = self.conditions.binary(Div, padded, stride);
                let length = self.conditions.with(Max, length, 0);
                from_zero(self, length)
            }
            Op::RangeItem if self.at_least(operands[2], 0) => self.range_items(a, b, operands[2]),
            Op::RangeItem => {
                let (low, high) =
                    (self.conditions.binary(Min, a.low, b.low), self.conditions.binary(Max, a.high, b.high));
                let zero = self.conditions.constant(0);
                if self.conditions.assume(operands[2].high, zero) {
                    Interval { low: self.conditions.with(Add, b.low, 1), high: a.high }
                } else {
                    Interval { low, high }
                }
            }
            _ => return None,
        })
    }

    /// The greatest distance that a range covers, and its least stride.
    fn range_reach(&mut self, start: Interval, stop: Interval, step: Interval) -> Option<(Node, Node)> {
        if self.at_least(step, 1) {
            return Some((self.conditions.binary(Sub, stop.high, start.low), step.low));
        }
        let (zero, minus_one) = (self.conditions.constant(0), self.conditions.constant(-1));
        let is_backward = self.conditions.assume(step.high, minus_one);
        is_backward
            .then(|| (self.conditions.binary(Sub, start.high, stop.low), self.conditions.binary(Sub, zero, step.high)))
    }

    /// The items of an ascending range. With an exact start and step the last item is exact too, as a tiled loop needs.
    fn range_items(&mut self, start: Interval, stop: Interval, step: Interval) -> Interval {
        let mut high = self.conditions.with(Sub, stop.high, 1);
        if start.low == start.high && step.low == step.high && self.at_least(start, 0) {
            let distance = self.conditions.binary(Sub, high, start.low);
            let spare = self.conditions.binary(Binary::Mod, distance, step.low);
            high = self.conditions.binary(Sub, high, spare);
        }
        Interval { low: start.low, high }
    }

    /// Narrows bounds, given the value of a condition.
    pub fn learn(&mut self, condition: Value, holds: bool) {
        self.learn_within(condition, holds, CONDITION_DEPTH);
    }

    fn learn_within(&mut self, condition: Value, holds: bool, depth: u32) {
        let Some(inst) = self.definition(condition).filter(|_| depth > 0) else { return };
        match (&inst.op, &inst.args[..], holds) {
            (Op::And, &[a, b], true) | (Op::Or, &[a, b], false) => {
                self.learn_within(a, holds, depth - 1);
                self.learn_within(b, holds, depth - 1);
            }
            (Op::Xor, &[a, Value::TRUE], _) => self.learn_within(a, !holds, depth - 1),
            (Op::Hint | Op::Likely, &[a], _) => self.learn_within(a, holds, depth - 1),
            (&Op::Compare(how, sign), &[a, b], _) if a.ty().is_integer() => match relation(how, a, b, holds) {
                (Comparison::Eq, a, b) => {
                    self.learn_order(a, b, 0);
                    self.learn_order(b, a, 0);
                }
                (Comparison::Ne, a, b) => {
                    self.learn_unequal(a, b);
                    self.learn_unequal(b, a);
                }
                (how, a, b) => {
                    let limit = self.of(b);
                    if sign == Unsigned && self.at_least(limit, 0) {
                        self.learn_order(Value::zero(a.ty()), a, 0);
                    } else if sign == Unsigned {
                        return;
                    }
                    self.learn_order(a, b, (how == Comparison::Lt).into());
                }
            },
            _ => {}
        }
    }

    /// `a + gap <= b`.
    fn learn_order(&mut self, a: Value, b: Value, gap: i64) {
        let (x, y) = (self.of(a), self.of(b));
        let (high, low) = (self.conditions.with(Sub, y.high, gap), self.conditions.with(Add, x.low, gap));
        self.restrict(a, x, Interval { high, ..x });
        self.restrict(b, y, Interval { low, ..y });
        let difference = self.between(gap, i64::MAX);
        self.facts.set(Fact::Difference(b, a), Some(difference));
    }

    /// If `a != b`, and `b` is at one end of the bounds of `a`, then that end moves in by one.
    fn learn_unequal(&mut self, a: Value, b: Value) {
        let (x, y) = (self.of(a), self.of(b));
        if y.low == y.high && x.low != x.high {
            if self.conditions.assume(y.low, x.low) {
                self.learn_order(b, a, 1);
            } else if self.conditions.assume(x.high, y.high) {
                self.learn_order(a, b, 1);
            }
        }
    }

    fn restrict(&mut self, value: Value, before: Interval, to: Interval) {
        let Some(temp) = value.temp() else { return };
        let after = self.meet(before, to);
        self.facts.set(Fact::Value(temp.id), Some(after));
        // `i + 1 < n` says as much about `i`, if the sum did not wrap.
        if let Some(Inst { op: op @ (Op::Add | Op::Sub), args, .. }) = self.definition(value)
            && let (Some(offset), Some(_)) = (args[1].known(), self.at_definition[temp.id as usize])
        {
            let back = if *op == Op::Add { Sub } else { Add };
            let moved = Interval {
                low: self.conditions.with(back, after.low, offset),
                high: self.conditions.with(back, after.high, offset),
            };
            let own = self.of(args[0]);
            let own = self.meet(own, moved);
            args[0].temp().into_iter().for_each(|operand| self.facts.set(Fact::Value(operand.id), Some(own)));
        }
    }

    /// Whether a condition always has this value here. The facts that the proof used become launch conditions.
    pub fn prove(&mut self, condition: Value, holds: bool) -> bool {
        self.prove_within(condition, holds, CONDITION_DEPTH)
    }

    fn prove_within(&mut self, condition: Value, holds: bool, depth: u32) -> bool {
        let Some(inst) = self.definition(condition).filter(|_| depth > 0) else {
            return condition == Value::bool(holds);
        };
        let checkpoint = self.conditions.checkpoint();

        let proved = match (&inst.op, &inst.args[..], holds) {
            (Op::And, args, true) | (Op::Or, args, false) => {
                args.iter().all(|&arg| self.prove_within(arg, holds, depth - 1))
            }
            (Op::And | Op::Or, args, _) => args.iter().any(|&arg| self.prove_within(arg, holds, depth - 1)),
            (Op::Xor, &[a, Value::TRUE], _) => self.prove_within(a, !holds, depth - 1),
            (Op::Hint, &[a], _) => self.prove_within(a, holds, depth - 1),
            (&Op::MayOverlap(a, b), _, false) => self.conditions.want_apart(a, b),
            (&Op::Compare(how, sign), &[a, b], _) if a.ty().is_integer() => match relation(how, a, b, holds) {
                (Comparison::Eq, a, b) => self.prove_order(a, b, 0, Signed) && self.prove_order(b, a, 0, Signed),
                (Comparison::Ne, a, b) => self.prove_order(b, a, 1, Signed) || self.prove_order(a, b, 1, Signed),
                (how, a, b) => self.prove_order(a, b, (how == Comparison::Lt).into(), sign),
            },
            _ => false,
        };
        if !proved {
            self.conditions.drop_required_since(checkpoint);
        }
        proved
    }

    /// Whether `a + gap <= b` always holds here.
    pub fn prove_order(&mut self, a: Value, b: Value, gap: i64, sign: Sign) -> bool {
        let (x, y, zero) = (self.of(a), self.of(b), self.conditions.constant(0));
        if sign == Unsigned && !self.conditions.want(zero, x.low) {
            return false;
        }
        if self
            .facts
            .get(&Fact::Difference(b, a))
            .is_some_and(|difference| self.conditions.range(difference.low).0 >= gap)
        {
            return true;
        }
        let (limit, ceiling) = (self.conditions.with(Add, x.high, gap), self.conditions.constant(i64::MAX - gap));
        self.conditions.assume(x.high, ceiling) && self.conditions.want(limit, y.low)
    }
}

/// The comparison that is true when `a how b` has this value.
fn relation(how: Comparison, a: Value, b: Value, holds: bool) -> (Comparison, Value, Value) {
    match (how, holds) {
        (_, true) => (how, a, b),
        (Comparison::Eq, _) => (Comparison::Ne, a, b),
        (Comparison::Ne, _) => (Comparison::Eq, a, b),
        (Comparison::Lt, _) => (Comparison::Le, b, a),
        (Comparison::Le, _) => (Comparison::Lt, b, a),
    }
}
