//! Appends statements to a body, folding what is constant or trivial on the way.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Sign::{Signed, Unsigned};
use super::*;

pub struct Builder {
    pub ids: Ids,
    pub body: Body,
    /// The span that new statements get.
    pub span: Span,
    /// How many instructions have been appended.
    pub emitted: usize,
}

macro_rules! binary {
    ($($name:ident => $op:expr),* $(,)?) => {$(
        pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.op($op, &[a, b])
        }
    )*};
}

impl Builder {
    pub fn new(ids: Ids) -> Builder {
        Builder { ids, body: Vec::new(), span: Span::NONE, emitted: 0 }
    }

    /// Replaces a function's body by what `rewrite` builds from the old one.
    pub fn rebuild<T>(function: &mut Function, rewrite: impl FnOnce(&mut Builder, Body) -> T) -> T {
        let mut builder = Builder::new(std::mem::take(&mut function.ids));
        let result = rewrite(&mut builder, std::mem::take(&mut function.body));
        (function.ids, function.body) = (builder.ids, builder.body);
        result
    }

    /// Copies a body, letting `expand` build what stands for each instruction.
    pub fn expand(&mut self, body: Body, expand: &mut impl FnMut(&mut Builder, Inst)) {
        for mut stmt in body {
            if let Stmt::Inst(inst) = stmt {
                self.span = inst.span;
                expand(self, inst);
                continue;
            }
            for body in stmt.bodies_mut() {
                *body = self.nested(|b| b.expand(std::mem::take(body), expand));
            }
            self.body.push(stmt);
        }
    }

    fn id(&mut self) -> u32 {
        self.ids.count += 1;
        self.ids.count - 1
    }

    pub fn temp(&mut self, ty: Type) -> Temp {
        Temp { id: self.id(), ty }
    }

    pub fn var(&mut self, ty: Type) -> Var {
        Var { id: self.id(), ty }
    }

    pub fn named_var(&mut self, name: &str, ty: Type) -> Var {
        let var = self.var(ty);
        self.ids.names.insert(var.id, name.into());
        var
    }

    pub fn label(&mut self) -> Label {
        Label(self.id())
    }

    /// Gives a value the user's name for it, unless it has one.
    pub fn name(&mut self, value: Value, name: &Arc<str>) {
        if let Value::Temp(temp) = value {
            self.ids.names.entry(temp.id).or_insert_with(|| name.clone());
        }
    }

    pub fn push(&mut self, inst: Inst) {
        self.emitted += 1;

        self.body.push(Stmt::Inst(inst));
    }

    pub fn multiple(&mut self, op: Op, args: &[Value], types: &[Type]) -> Values {
        let results: SmallVec<[Temp; 1]> = types.iter().map(|&ty| self.temp(ty)).collect();
        let values = results.iter().map(|&temp| temp.into()).collect();
        self.push(Inst { op, args: args.into(), results, span: self.span });
        values
    }

    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.multiple(op, args, &[]);
    }

    pub fn typed(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        fold(&op, args, ty).unwrap_or_else(|| self.multiple(op, args, &[ty])[0])
    }

    /// An operation whose result has the type of its first operand.
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        self.typed(op, args, args[0].ty())
    }

    /// Defines an existing temporary as a copy of a value.
    pub fn define(&mut self, temp: Temp, value: Value) {
        self.push(Inst { op: Op::Bitcast, args: [value][..].into(), results: [temp].into(), span: self.span });
    }

    binary! {
        add => Op::Add, sub => Op::Sub, mul => Op::Mul, and => Op::And, or => Op::Or, xor => Op::Xor,
        min => Op::Min(Signed), max => Op::Max(Signed), shl => Op::Shl,
    }

    pub fn compare(&mut self, how: Comparison, sign: Sign, a: Value, b: Value) -> Value {
        self.typed(Op::Compare(how, sign), &[a, b], Type::Bool)
    }

    pub fn eq(&mut self, a: Value, b: Value) -> Value {
        self.compare(Comparison::Eq, Signed, a, b)
    }

    pub fn ne(&mut self, a: Value, b: Value) -> Value {
        self.compare(Comparison::Ne, Signed, a, b)
    }

    pub fn lt(&mut self, a: Value, b: Value) -> Value {
        self.compare(Comparison::Lt, Signed, a, b)
    }

    pub fn le(&mut self, a: Value, b: Value) -> Value {
        self.compare(Comparison::Le, Signed, a, b)
    }

    /// `0 <= a < b`, for a `b` that is not negative.
    pub fn below(&mut self, a: Value, b: Value) -> Value {
        self.compare(Comparison::Lt, Unsigned, a, b)
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.xor(a, Value::integer(a.ty(), -1))
    }

    pub fn hint(&mut self, condition: Value) -> Value {
        self.op(Op::Hint, &[condition])
    }

    pub fn observe(&mut self, value: Value) -> Value {
        if value.ty().is_float() { self.op(Op::Observe, &[value]) } else { value }
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        match (a, b) {
            (Value::TRUE, _) => self.or(condition, b),
            (_, Value::FALSE) => self.and(condition, a),
            _ => self.typed(Op::Select, &[condition, a, b], a.ty()),
        }
    }

    pub fn convert(&mut self, value: Value, sign: Sign, ty: Type) -> Value {
        self.typed(Op::Convert(sign), &[value], ty)
    }

    pub fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        self.typed(Op::Bitcast, &[value], ty)
    }

    pub fn math(&mut self, math: Math, args: &[Value]) -> Value {
        self.op(Op::Math(math), args)
    }

    pub fn input(&mut self, input: Input, ty: Type) -> Value {
        self.typed(Op::Input(input), &[], ty)
    }

    pub fn work_id(&mut self, id: Id, ty: Type) -> Value {
        self.typed(Op::Id(id), &[], ty)
    }

    pub fn get(&mut self, var: Var) -> Value {
        self.typed(Op::Get(var), &[], var.ty)
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.effect(Op::Set(var), &[value]);
    }

    pub fn check(&mut self, condition: Value, message: Message, values: &[Value]) {
        if condition != Value::TRUE {
            self.effect(Op::Check(Arc::new(message)), &[&[condition], values].concat());
        }
    }

    pub fn guard(&mut self, condition: Value) {
        if condition != Value::TRUE {
            self.effect(Op::Guard, &[condition]);
        }
    }

    /// Whether every condition holds.
    pub fn all(&mut self, conditions: impl IntoIterator<Item = Value>) -> Value {
        conditions.into_iter().fold(Value::TRUE, |all, next| self.and(all, next))
    }

    /// The elements of words that each hold `count` of this many bytes.
    pub fn unpack(&mut self, words: &[Value], bytes: u32, count: usize) -> Vec<Value> {
        if count == 1 {
            return words.to_vec();
        }
        let mut element = |word, at: usize| {
            let lowered = self.op(Op::Shr(Unsigned), &[word, Value::i32(8 * bytes as i32 * at as i32)]);
            self.and(lowered, Value::i32((1 << (8 * bytes)) - 1))
        };
        (0..words.len() * count).map(|at| element(words[at / count], at % count)).collect()
    }

    /// Takes words that each hold `from` elements of this many bytes, and gives words that each hold `to`.
    pub fn regroup(&mut self, words: &[Value], bytes: u32, from: usize, to: usize) -> Vec<Value> {
        if from == to {
            return words.to_vec();
        }
        let elements = self.unpack(words, bytes, from);
        let pack = |elements: &[Value]| {
            (1..).zip(&elements[1..]).fold(elements[0], |word, (at, &element)| {
                let raised = self.shl(element, Value::i32(8 * bytes as i32 * at));
                self.or(word, raised)
            })
        };
        elements.chunks(to).map(pack).collect()
    }

    pub fn exit(&mut self, label: Label) {
        self.body.push(Stmt::Exit(label));
    }

    /// The statements that `build` makes, apart from the current body.
    pub fn nested(&mut self, build: impl FnOnce(&mut Builder)) -> Body {
        let outer = std::mem::take(&mut self.body);
        build(self);
        std::mem::replace(&mut self.body, outer)
    }

    pub fn branch(&mut self, condition: Value, then: Body, otherwise: Body) {
        self.body.push(Stmt::If { condition, then, otherwise, span: self.span });
    }

    pub fn when(&mut self, condition: Value, build: impl FnOnce(&mut Builder)) {
        let then = self.nested(build);
        self.branch(condition, then, Vec::new());
    }

    pub fn repeat(&mut self, label: Label, counter: Option<(Temp, Value)>, body: Body) {
        self.body.push(Stmt::Loop { label, counter, body, span: self.span });
    }

    /// A counted loop that nothing leaves early.
    pub fn count(&mut self, counter: Temp, count: Value, build: impl FnOnce(&mut Builder)) {
        let (label, body) = (self.label(), self.nested(build));
        self.repeat(label, Some((counter, count)), body);
    }

    /// A count that the driver cannot see, so that it does not unroll the loop.
    pub fn hidden_count(&mut self, count: i64) -> Value {
        let unknown = self.multiple(Op::Opaque, &[Value::i32(count as i32)], &[Type::I32])[0];
        let bounded = self.op(Op::Within, &[unknown, Value::i32(0), Value::i32(count as i32)]);
        self.convert(bounded, Signed, Type::I64)
    }

    pub fn block(&mut self, label: Label, build: impl FnOnce(&mut Builder)) {
        let body = self.nested(build);
        self.body.push(Stmt::Block { label, body });
    }

    /// The result of one of two ways of computing it.
    pub fn either(
        &mut self,
        condition: Value,
        mut build: impl FnMut(&mut Builder, bool) -> Option<Value>,
    ) -> Option<Value> {
        let mut result = None;
        let [then, otherwise] = [true, false].map(|holds| {
            self.nested(|b| {
                if let Some(value) = build(b, holds) {
                    let var = *result.get_or_insert_with(|| b.var(value.ty()));
                    b.set(var, value);
                }
            })
        });
        self.branch(condition, then, otherwise);
        result.map(|var| self.get(var))
    }
}

/// A value that already stands for this operation's result, if there is one.
pub fn fold(op: &Op, args: &[Value], ty: Type) -> Option<Value> {
    // One variant may know an operand that another does not, and both must give the same bits.
    if matches!(op, Op::Call(routine) if !routine.is_exact) {
        return None;
    }
    if let Some(constants) = args.iter().map(|arg| arg.constant()).collect::<Option<SmallVec<[_; 4]>>>() {
        return evaluate(op, &constants, ty).map(Value::Const);
    }
    match (op, args) {
        (Op::Select, &[Value::Const(condition), a, b]) => Some(if condition.bits == 1 { a } else { b }),
        (Op::Select, &[_, a, b]) if a == b => Some(a),
        (Op::Convert(_) | Op::Bitcast, &[a]) if a.ty() == ty => Some(a),
        (Op::Compare(how, _), &[a, b]) if a == b && !a.ty().is_float() => {
            Some(Value::bool(matches!(how, Comparison::Eq | Comparison::Le)))
        }
        (Op::WrapIndex, &[index, _]) if index.known().is_some_and(|index| index >= 0) => Some(index),
        (Op::RangeItem, &[start, _, step, index]) if start.known() == Some(0) && step.known() == Some(1) => Some(index),
        (Op::RangeItem, &[start, _, _, index]) if index.known() == Some(0) => Some(start),
        (_, &[a, b]) if !a.ty().is_float() => fold_integer(op, a, b),
        _ => None,
    }
}

fn fold_integer(op: &Op, a: Value, b: Value) -> Option<Value> {
    let commutes = matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor) && a.ty() == b.ty();
    let (a, b) = if commutes && a.constant().is_some() { (b, a) } else { (a, b) };
    let all_ones = b == Value::integer(b.ty(), -1);
    match (op, b.known()) {
        (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr(_), Some(0)) => Some(a),
        (Op::Mul | Op::And, Some(0)) => Some(b),
        (Op::Mul | Op::Div(_), Some(1)) => Some(a),
        (Op::And, _) if all_ones => Some(a),
        (Op::Or, _) if all_ones => Some(b),
        (Op::And | Op::Or | Op::Min(_) | Op::Max(_), _) if a == b => Some(a),
        (Op::Sub | Op::Xor, _) if a == b => Some(Value::zero(a.ty())),
        _ => None,
    }
}
