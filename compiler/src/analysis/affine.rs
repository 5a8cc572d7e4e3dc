//! Finds how a value moves with one variable: a loop's counter, or the work-item's position on an axis.
//!
//! A value is *affine* in the variable if each step of the variable adds the same amount to it. That amount may be
//! known only at run time, as the stride of a row is:
//!
//! ```text
//! p + (i * stride + j * 4)    moves by `stride` with i, and by 4 with j
//! ```

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::uniformity::Uniformity;
use crate::ir::*;

/// What one step of the variable adds to a value. All arithmetic wraps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Constant(i64),
    Sum(Rc<[Step; 2]>),
    /// A step times a value that does not move.
    Scaled(Rc<Step>, Value),
}

/// Steps share their parts, so a recurrence can make one exponentially large.
const LARGEST_STEP: usize = 64;

impl Step {
    pub const NONE: Step = Step::Constant(0);

    pub fn known(&self) -> Option<i64> {
        if let Step::Constant(step) = self { Some(*step) } else { None }
    }

    fn size(&self) -> usize {
        match self {
            Step::Constant(_) => 1,
            Step::Sum(terms) => terms.iter().map(Step::size).sum(),
            Step::Scaled(step, _) => 1 + step.size(),
        }
    }

    fn plus(self, other: Step) -> Step {
        match (self, other) {
            (Step::Constant(a), Step::Constant(b)) => Step::Constant(a.wrapping_add(b)),
            (Step::NONE, only) | (only, Step::NONE) => only,
            (a, b) => Step::Sum(Rc::new([a, b])),
        }
    }

    fn times(self, factor: Value) -> Step {
        match (self.known(), factor.known()) {
            (Some(0), _) => self,
            (Some(step), Some(factor)) => Step::Constant(step.wrapping_mul(factor)),
            _ => Step::Scaled(Rc::new(self), factor),
        }
    }
}

enum Variable<'a> {
    Counter(Temp),
    /// Bit `n` of a mask in the uniformity says that a value depends on axis `n`.
    Position(u8, &'a Uniformity),
}

pub struct Affine<'a> {
    variable: Variable<'a>,
    /// The instructions that may move. Any other value is fixed.
    pub definitions: FxHashMap<u32, Inst>,
    steps: FxHashMap<Value, Option<Step>>,
    initial_values: FxHashMap<Value, Value>,
}

impl<'a> Affine<'a> {
    /// For the counter of a loop whose body holds no other loop.
    pub fn in_loop(counter: Temp, body: &[Stmt]) -> Self {
        Affine::new(Variable::Counter(counter), body)
    }

    /// For the position on an axis. A load from a fixed address counts as fixed, so this only guides choices.
    pub fn along(axis: u8, function: &Function, uniformity: &'a Uniformity) -> Self {
        Affine::new(Variable::Position(axis, uniformity), &function.body)
    }

    fn new(variable: Variable<'a>, body: &[Stmt]) -> Self {
        Affine {
            variable,
            definitions: definitions(body),
            steps: FxHashMap::default(),
            initial_values: FxHashMap::default(),
        }
    }

    pub fn definition(&self, value: Value) -> Option<&Inst> {
        self.definitions.get(&value.temp()?.id)
    }

    /// None if the value is not affine.
    pub fn step(&mut self, value: Value) -> Option<Step> {
        match self.variable {
            Variable::Counter(counter) if value == counter.into() => return Some(Step::Constant(1)),
            Variable::Position(axis, uniformity) if uniformity.mask(value) >> axis & 1 == 0 => return Some(Step::NONE),
            _ => {}
        }
        if let Some(found) = self.steps.get(&value) {
            return found.clone();
        }
        let found = self.definition(value).cloned().map_or(Some(Step::NONE), |inst| self.step_of(&inst));
        let found = found.filter(|step| step.size() <= LARGEST_STEP);
        self.steps.insert(value, found.clone());
        found
    }

    fn step_of(&mut self, inst: &Inst) -> Option<Step> {
        if let (Op::Id(_), Variable::Position(..)) = (&inst.op, &self.variable) {
            return Some(Step::Constant(1));
        }
        inst.op.is_pure().then_some(())?;
        let steps: Vec<_> = inst.args.iter().map(|&arg| self.step(arg)).collect::<Option<_>>()?;
        Some(match (&inst.op, &steps[..]) {
            _ if steps.iter().all(|step| *step == Step::NONE) => Step::NONE,
            _ if !matches!(inst.results[0].ty, Type::I64 | Type::Ptr) => return None,
            (Op::Bitcast, [step]) => step.clone(),
            (Op::Add, [a, b]) => a.clone().plus(b.clone()),
            (Op::Sub, [a, b]) => a.clone().plus(b.clone().times(Value::i64(-1))),
            (Op::Mul, [step, Step::NONE]) => step.clone().times(inst.args[1]),
            (Op::Mul, [Step::NONE, step]) => step.clone().times(inst.args[0]),
            (Op::RangeItem, [start, _, Step::NONE, index]) => start.clone().plus(index.clone().times(inst.args[2])),
            _ => return None,
        })
    }

    /// Computes, ahead of a loop, an affine value's first value and its step.
    pub fn split(&mut self, b: &mut Builder, value: Value) -> Option<(Value, Value)> {
        let step = self.step(value)?;
        Some((self.initial(b, value), self.emit(b, &step)))
    }

    fn emit(&mut self, b: &mut Builder, step: &Step) -> Value {
        match step {
            Step::Constant(step) => Value::i64(*step),
            Step::Sum(terms) => {
                let [x, y] = terms.each_ref().map(|term| self.emit(b, term));
                b.add(x, y)
            }
            Step::Scaled(step, factor) => {
                let (step, factor) = (self.emit(b, step), self.initial(b, *factor));
                b.mul(step, factor)
            }
        }
    }

    /// An affine value in the loop's first iteration.
    fn initial(&mut self, b: &mut Builder, value: Value) -> Value {
        if matches!(self.variable, Variable::Counter(counter) if value == counter.into()) {
            return Value::i64(0);
        }
        let (None, Some(inst)) = (self.initial_values.get(&value), self.definition(value).cloned()) else {
            return *self.initial_values.get(&value).unwrap_or(&value);
        };
        let is_range_item = inst.op == Op::RangeItem;
        let args: Values = inst.args.iter().map(|&arg| self.initial(b, arg)).collect();
        // An item is promised to lie within its range, which is not so ahead of a loop that never runs.
        let initial = if is_range_item {
            let distance = b.mul(args[3], args[2]);
            b.add(args[0], distance)
        } else {
            b.typed(inst.op, &args, value.ty())
        };
        *self.initial_values.entry(value).or_insert(initial)
    }
}
