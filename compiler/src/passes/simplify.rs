//! Constant folding, common-subexpression elimination, forwarding of variables, and if-conversion of small branches.
//!
//! ```text
//! if c { set v, a } else { set v, b }; x = get v   =>   x = select c, a, b
//! ```
//!
//! LLVM does the same later. It is done here too because our analyses take two values as equal only if they are one
//! temporary.

use rustc_hash::FxHashMap;

use super::dead::remove_dead;
use super::tidy::tidy;
use super::unroll::Unrolling;
use crate::analysis::effects::falls_through;
use crate::ir::*;
use crate::scoped::Scoped;
use crate::source::Span;

/// The most operations that are run speculatively in order to remove a branch.
const SPECULATED: usize = 10;

pub fn simplify(function: &mut Function) {
    Simplifier::default().run(function);
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Result(Op, Values, Type),
    Variable(u32),
    Condition(u32),
}

#[derive(Default)]
pub(super) struct Simplifier {
    /// Set if loops are to be unrolled on the way.
    pub unrolling: Option<Unrolling>,
    replaced: FxHashMap<u32, Value>,
    /// The operation and first operand behind each conversion and negation.
    sources: FxHashMap<u32, (Op, Value)>,
    known: Scoped<Key, Value>,
}

impl Simplifier {
    pub fn run(mut self, function: &mut Function) {
        tidy(&mut function.body);
        Builder::rebuild(function, |b, body| self.body(b, body));
        function.results.iter_mut().for_each(|result| *result = self.value(*result));
        remove_dead(function);
    }

    /// What is known of a variable's value here.
    pub fn variable(&self, var: Var) -> Option<Value> {
        self.known.get(&Key::Variable(var.id))
    }

    /// Runs `attempt`, and forgets what it has learnt unless it returns true.
    pub fn tentatively(&mut self, attempt: impl FnOnce(&mut Self) -> bool) {
        let mark = self.known.mark();
        if !attempt(self) {
            self.known.restore(mark);
        }
    }

    fn value(&self, value: Value) -> Value {
        let value = value.temp().and_then(|temp| self.replaced.get(&temp.id).copied()).unwrap_or(value);
        let condition = value.temp().filter(|temp| temp.ty == Type::Bool);
        condition.and_then(|temp| self.known.get(&Key::Condition(temp.id))).unwrap_or(value)
    }

    fn assume(&mut self, condition: Value, holds: bool) {
        if let Some(temp) = condition.temp() {
            self.known.set(Key::Condition(temp.id), Some(Value::bool(holds)));
        }
    }

    pub fn forget_assigned(&mut self, body: &[Stmt]) {
        assigned(body).into_iter().for_each(|var| self.known.set(Key::Variable(var.id), None));
    }

    fn nested(&mut self, b: &mut Builder, body: Body, assumed: Option<(Value, bool)>) -> Body {
        let mark = self.known.mark();
        assumed.into_iter().for_each(|(condition, holds)| self.assume(condition, holds));
        let body = b.nested(|b| self.body(b, body));
        self.known.restore(mark);
        body
    }

    pub fn body(&mut self, b: &mut Builder, body: Body) {
        for mut stmt in body {
            stmt.operands_mut().iter_mut().for_each(|operand| *operand = self.value(*operand));
            match stmt {
                Stmt::Inst(inst) => self.inst(b, inst),
                Stmt::If { condition, then, otherwise, span } => self.branch(b, condition, then, otherwise, span),
                Stmt::Block { label, body } => {
                    let body = self.nested(b, body, None);
                    self.forget_assigned(&body);
                    b.body.push(Stmt::Block { label, body });
                }
                Stmt::Loop { counter: Some((_, count)), .. } if count.known().is_some_and(|count| count <= 0) => {}
                Stmt::Loop { label, counter, ref body, .. } if self.unroll(b, label, counter, body) => {}
                Stmt::Loop { label, counter, body, span } => {
                    self.forget_assigned(&body);
                    let body = self.nested(b, body, None);
                    b.body.push(Stmt::Loop { label, counter, body, span });
                }
                Stmt::Exit(_) => b.body.push(stmt),
            }
            if !falls_through(&b.body) {
                break;
            }
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: Inst) {
        match (&inst.op, &inst.results[..]) {
            (op, _) if op.is_test() && inst.args[0] == Value::TRUE => return,
            (op, _) if op.is_test() => self.assume(inst.args[0], true),
            (Op::Set(var), _) if self.known.get(&Key::Variable(var.id)) == Some(inst.args[0]) => return,
            (Op::Set(var), _) => self.known.set(Key::Variable(var.id), Some(inst.args[0])),
            (op, &[result]) if op.is_pure() || matches!(op, Op::Get(_)) => {
                let key = match op {
                    Op::Get(var) => Key::Variable(var.id),
                    _ => Key::Result(op.clone(), inst.args.clone(), result.ty),
                };
                let folded = fold(op, &inst.args, result.ty).or_else(|| self.undone(&inst));
                if let Some(value) = folded.or_else(|| self.known.get(&key)) {
                    if let Some(name) = b.ids.names.get(&result.id).cloned() {
                        b.name(value, &name);
                    }
                    self.replaced.insert(result.id, value);
                    return;
                }
                self.known.set(key, Some(result.into()));
                if let (Op::Convert(_), &[source]) | (Op::Xor, &[source, Value::TRUE]) = (op, &inst.args[..]) {
                    self.sources.insert(result.id, (op.clone(), source));
                }
            }
            _ => {}
        }
        b.push(inst);
    }

    /// The original value, if this instruction reverses a widening or a negation.
    fn undone(&self, inst: &Inst) -> Option<Value> {
        let operand = inst.args.first()?.temp()?;
        let (op, source) = self.sources.get(&operand.id)?;
        let was_widened = matches!((source.ty(), operand.ty), (Type::I32, Type::I64) | (Type::F32, Type::F64));
        match (&inst.op, op) {
            (Op::Convert(_), Op::Convert(_)) if was_widened && source.ty() == inst.results[0].ty => Some(*source),
            (Op::Xor, Op::Xor) if inst.args[1] == Value::TRUE => Some(*source),
            _ => None,
        }
    }

    /// Appends what `build` makes, simplified.
    fn emit(&mut self, b: &mut Builder, build: impl FnOnce(&mut Builder)) {
        let body = b.nested(build);
        self.body(b, body);
    }

    fn branch(&mut self, b: &mut Builder, condition: Value, then: Body, otherwise: Body, span: Span) {
        if condition.constant().is_some() {
            return self.body(b, if condition == Value::TRUE { then } else { otherwise });
        }
        let holds = falls_through(&then);
        if holds != falls_through(&otherwise) {
            let (leaving, staying) = if holds { (otherwise, then) } else { (then, otherwise) };
            let leaving = self.nested(b, leaving, Some((condition, !holds)));
            b.span = span;
            self.leave_unless(b, condition, holds, leaving);
            self.assume(condition, holds);
            return self.body(b, staying);
        }
        let then = self.nested(b, then, Some((condition, true)));
        let otherwise = self.nested(b, otherwise, Some((condition, false)));
        b.span = span;
        if speculation_cost(&then).zip(speculation_cost(&otherwise)).is_some_and(|(a, b)| a + b <= SPECULATED) {
            return self.emit(b, |b| select_assignments(b, condition, [then, otherwise]));
        }
        self.forget_assigned(&then);
        self.forget_assigned(&otherwise);
        let short_circuit = match (&then[..], &otherwise[..]) {
            (_, [Stmt::Inst(Inst { op: Op::Set(var), args, .. })]) if args[0] == Value::FALSE => Some((Op::And, *var)),
            ([Stmt::Inst(Inst { op: Op::Set(var), args, .. })], _) if args[0] == Value::TRUE => Some((Op::Or, *var)),
            _ => None,
        };
        b.branch(condition, then, otherwise);
        // Spelling out `a and b` lets a later branch on it learn `a`.
        if let Some((op, var)) = short_circuit {
            let rest = b.get(var);
            let whole = b.op(op, &[condition, rest]);
            self.known.set(Key::Variable(var.id), Some(whole));
        }
    }

    /// Emits an arm that never falls through, to run unless the condition is `holds`. One that only raises becomes a check.
    fn leave_unless(&mut self, b: &mut Builder, condition: Value, holds: bool, mut leaving: Body) {
        let raises = leaving.split_last().is_some_and(|(last, rest)| {
            let only_computes = !any_op(rest, |op| matches!(op, Op::Set(_)));
            matches!(last, Stmt::Inst(_))
                && only_computes
                && speculation_cost(rest).is_some_and(|cost| cost <= SPECULATED)
        });
        if let Some(Stmt::Inst(check)) = leaving.last_mut().filter(|_| raises) {
            check.args[0] = if holds { condition } else { b.not(condition) };
            self.body(b, leaving);
        } else if holds {
            b.branch(condition, Vec::new(), leaving);
        } else {
            b.branch(condition, leaving, Vec::new());
        }
    }
}

/// What it costs to run an arm that was not chosen, if that is harmless.
fn speculation_cost(arm: &[Stmt]) -> Option<usize> {
    let cost = |stmt: &Stmt| match stmt {
        Stmt::Inst(inst) => match &inst.op {
            Op::Get(_) | Op::Input(_) | Op::Id(_) | Op::Bitcast => Some(0),
            Op::Set(_) | Op::Math(Math::Negate | Math::Abs | Math::Fma | Math::MulAdd) => Some(1),
            Op::Call(_) | Op::Library(_) | Op::Div(_) | Op::Mod(_) | Op::RangeLength | Op::Math(_) => None,
            other => other.is_pure().then_some(1),
        },
        _ => None,
    };
    arm.iter().map(cost).sum()
}

/// Runs both arms, and then gives each variable the value from the chosen one.
fn select_assignments(b: &mut Builder, condition: Value, arms: [Body; 2]) {
    let mut assignments: Vec<(Var, [Option<Value>; 2])> = Vec::new();
    for (side, arm) in arms.into_iter().enumerate() {
        for stmt in arm {
            let Stmt::Inst(Inst { op: Op::Set(var), args, .. }) = &stmt else {
                b.body.push(stmt);
                continue;
            };
            let index = assignments.iter().position(|entry| entry.0 == *var).unwrap_or_else(|| {
                assignments.push((*var, [None; 2]));
                assignments.len() - 1
            });
            assignments[index].1[side] = Some(args[0]);
        }
    }
    for (var, sides) in assignments {
        let [then, otherwise] = sides.map(|value| value.unwrap_or_else(|| b.get(var)));
        let chosen = b.select(condition, then, otherwise);
        b.set(var, chosen);
    }
}
