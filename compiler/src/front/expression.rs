//! Evaluates each kind of expression, in Python's order.

use super::join::Meeting;
use super::value::{Number, Tag, Val};
use super::{Res, Scope, Stop};
use crate::dtype::{DType, Scalar};
use crate::ir::{Message, Type, Value};
use crate::source::Span;
use crate::syntax::{BinaryOp, CompareOp, Expr, ExprKind, Literal, LogicalOp, Symbol, UnaryOp};

impl Scope<'_, '_> {
    /// Leaves the expression's span as the current one.
    pub(super) fn eval(&mut self, expr: &Expr) -> Res<Val> {
        self.b.span = expr.span;
        self.spend()?;
        let val = match &expr.kind {
            ExprKind::Unsupported(construct) => return self.unsupported(construct),
            ExprKind::Starred(_) => return self.refuse("`*` unpacks only in a call or a tuple"),
            ExprKind::Literal(literal) => literal_value(literal),
            ExprKind::Name(symbol) => self.variable(*symbol)?,
            ExprKind::Tuple(items) => Val::tuple(self.operands(items, expr.span)?),
            ExprKind::Slice(parts) => Val::compound(Tag::Slice, self.operands(&parts[..], expr.span)?),
            ExprKind::Attribute(base, name) => {
                let base = self.eval(base)?;
                self.b.span = expr.span;
                self.attribute(&base, name)?
            }
            ExprKind::Subscript(base, index) => {
                let [array, index] = self.pair(base, index, expr.span)?;
                self.subscript(&array, &index, &self.source_text(base))?
            }
            ExprKind::Call(callee, args, keywords) => self.call_expression(callee, args, keywords, expr.span)?,
            ExprKind::Unary(UnaryOp::Not, _) => Val::bool(self.condition(expr)?),
            // The one negative literal whose magnitude is no int64.
            ExprKind::Unary(UnaryOp::Minus, operand)
                if matches!(operand.kind, ExprKind::Literal(Literal::Int(0x8000_0000_0000_0000))) =>
            {
                Val::int(Value::i64(i64::MIN))
            }
            ExprKind::Unary(op, operand) => {
                let operand = self.eval(operand)?;
                self.b.span = expr.span;
                self.unary(*op, operand)?
            }
            ExprKind::Binary(op, left, right) => {
                let [left, right] = self.pair(left, right, expr.span)?;
                self.binary(*op, left, right)?
            }
            ExprKind::Logical(op, operands) => self.logical(*op, operands, expr.span, &Self::eval)?,
            ExprKind::Compare(first, links) => {
                let first = self.eval(first)?;
                self.chain(first, links, expr.span)?
            }
            ExprKind::Conditional(parts) => {
                let condition = self.condition(&parts[0])?;
                self.b.span = expr.span;
                let side = |side| move |this: &mut Self| this.eval(side).and_then(|val| this.settle(val));
                self.fork(condition, Meeting::Value(expr.span), side(&parts[1]), side(&parts[2]))?
            }
            ExprKind::Named(symbol, value) => {
                let val = self.eval(value)?;
                let val = self.settle(val)?;
                self.bind(*symbol, val.clone());
                val
            }
            ExprKind::Joined(parts) => Val::compound(Tag::Text, self.operands(parts, expr.span)?),
            ExprKind::Formatted { value, conversion, spec } => self.formatted(value, *conversion, spec.as_deref())?,
        };
        self.b.span = expr.span;
        Ok(val)
    }

    /// Evaluates from left to right, unpacking `*` operands, and makes `span` the current one.
    pub(super) fn operands<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, span: Span) -> Res<Vec<Val>> {
        let mut vals = Vec::new();
        for expr in exprs {
            let items = match &expr.kind {
                ExprKind::Starred(sequence) => self.eval(sequence).and_then(|sequence| self.expand(&sequence))?,
                _ => vec![self.eval(expr)?],
            };
            vals.extend(items.into_iter().map(|val| (val, self.writes.len())));
        }
        self.b.span = span;
        vals.into_iter().map(|(val, mark)| self.still_fresh(val, mark)).collect()
    }

    fn pair(&mut self, left: &Expr, right: &Expr, span: Span) -> Res<[Val; 2]> {
        let left = self.eval(left)?;
        let mark = self.writes.len();
        let right = self.eval(right)?;
        self.b.span = span;
        Ok([self.still_fresh(left, mark)?, right])
    }

    fn variable(&mut self, symbol: Symbol) -> Res<Val> {
        let def = self.def.clone();
        let name = &def.tree.symbols[symbol].name;
        if !def.tree.symbols[symbol].local {
            if let Some(value) = self.typer.env.global(def.handle, name) {
                return self.import(value, name);
            }
            let locals = def.tree.symbols.iter().filter(|symbol| symbol.local).map(|symbol| symbol.name.to_string());
            let candidates = locals.chain(self.typer.env.global_names(def.handle));
            return Err(self.refusal(format!("name `{name}` is not defined")).suggest(name, candidates).into());
        }
        let defined = self.locals[symbol].as_ref().map_or(Value::FALSE, |binding| binding.defined);
        if defined != Value::TRUE {
            let message = format!("local variable `{name}` is read before anything is assigned to it");
            self.b.check(defined, Message::fault("UnboundLocalError", &message), &[]);
        }
        let binding = self.locals[symbol].as_mut().ok_or(Stop::Diverged)?;
        binding.defined = Value::TRUE;
        let val = binding.val.clone();
        if self.has_expressions { self.still_fresh(val, self.writes.len()) } else { Ok(val) }
    }

    /// The truth of an expression. The operands of `and` and `or` need no common type here.
    pub(super) fn condition(&mut self, expr: &Expr) -> Res<Value> {
        let val = match &expr.kind {
            ExprKind::Unary(UnaryOp::Not, operand) => {
                let truth = self.condition(operand)?;
                return Ok(self.b.not(truth));
            }
            ExprKind::Logical(op, operands) => {
                self.logical(*op, operands, expr.span, &|this, operand| this.condition(operand).map(Val::bool))?
            }
            _ => self.eval(expr)?,
        };
        self.truth(&val)
    }

    pub(super) fn truth(&mut self, val: &Val) -> Res<Value> {
        let val = &self.unboxed(val)?;
        match (val.as_number(), val) {
            (Some(number), _) => Ok(self.cast(number, Scalar::BOOL)?.re),
            (_, Val::None) => Ok(Value::FALSE),
            (_, Val::Str(text)) => Ok(Value::bool(!text.is_empty())),
            (_, Val::Compound(Tag::Tuple(_) | Tag::Range, _)) => {
                let length = self.length(val)?;
                Ok(self.b.ne(length, Value::i64(0)))
            }
            (_, Val::Function(_) | Val::Builtin(_) | Val::Member(..) | Val::DType(_)) => Ok(Value::TRUE),
            (_, Val::View(_) | Val::Lazy(_)) => self
                .refuse_with("the truth of an array is ambiguous", "Use `.any()` or `.all()`, or index one element."),
            _ => self.refuse(format!("{} has no truth value in a kernel", val.describe())),
        }
    }

    fn logical(
        &mut self,
        op: LogicalOp,
        operands: &[Expr],
        span: Span,
        evaluate: &impl Fn(&mut Self, &Expr) -> Res<Val>,
    ) -> Res<Val> {
        let first = evaluate(self, &operands[0])?;
        if operands.len() == 1 {
            return Ok(first);
        }
        self.short_circuit(op, first, span, |this| this.logical(op, &operands[1..], span, evaluate))
    }

    fn short_circuit(
        &mut self,
        op: LogicalOp,
        first: Val,
        span: Span,
        rest: impl FnOnce(&mut Self) -> Res<Val>,
    ) -> Res<Val> {
        let truth = self.truth(&first)?;
        self.b.span = span;
        let first = match first {
            Val::Number(number) if number.re.ty() == Type::Bool => {
                Number::new(number.ty, Value::bool(op == LogicalOp::Or)).into()
            }
            other => other,
        };
        match op {
            LogicalOp::And => self.fork(truth, Meeting::Value(span), rest, |_| Ok(first)),
            LogicalOp::Or => self.fork(truth, Meeting::Value(span), |_| Ok(first), rest),
        }
    }

    /// `left < b < c`, where each operand is evaluated once, and only if it is needed.
    fn chain(&mut self, left: Val, links: &[(CompareOp, Expr)], span: Span) -> Res<Val> {
        let mark = self.writes.len();
        let right = self.eval(&links[0].1)?;
        self.b.span = span;
        let left = self.still_fresh(left, mark)?;
        let result = self.compare(links[0].0, &left, &right)?;
        if links.len() == 1 {
            return Ok(result);
        }
        self.short_circuit(LogicalOp::And, result, span, |this| this.chain(right, &links[1..], span))
    }

    pub(super) fn unary(&mut self, op: UnaryOp, operand: Val) -> Res<Val> {
        match (operand.as_number(), operand.shape()) {
            (Some(number), _) => Ok(self.unary_number(op, number)?.into()),
            (_, Some(_)) => self.ufunc(["positive", "negative", "invert", "logical_not"][op as usize], vec![operand]),
            _ => self.refuse(format!("this operator needs a number, not {}", operand.describe())),
        }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Val, right: Val) -> Res<Val> {
        if let (Some(a), Some(b)) = (left.as_number(), right.as_number()) {
            return Ok(self.binary_numbers(op, a, b)?.into());
        }
        if left.shape().is_some() || right.shape().is_some() {
            return match super::ufunc::of_operator(op) {
                Some(name) => self.ufunc(name, vec![left, right]),
                None => self.dot(left, right),
            };
        }
        let repeats = left.items().zip(right.known()).or(right.items().zip(left.known()));
        match (op, &left, &right) {
            (BinaryOp::Add, Val::Compound(Tag::Tuple(_), a), Val::Compound(Tag::Tuple(_), b)) => {
                Ok(Val::tuple(a.iter().chain(&b[..]).cloned()))
            }
            (BinaryOp::Add, Val::Str(_) | Val::Compound(Tag::Text, _), Val::Str(_) | Val::Compound(Tag::Text, _)) => {
                Ok(Val::compound(Tag::Text, [left, right]))
            }
            (BinaryOp::Mul, ..) if let Some((items, count)) = repeats => {
                let repeated = items.iter().cycle().take(items.len().saturating_mul(count.max(0) as usize));
                Ok(Val::tuple(repeated.map(|item| self.spend().map(|()| item.clone())).collect::<Res<Vec<_>>>()?))
            }
            _ => {
                let message =
                    format!("`{}` does not apply to {} and {}", op.symbol(), left.describe(), right.describe());
                match (&left, &right) {
                    (Val::Str(_), _) => self.refuse_with(message, "To format numbers, use an f-string."),
                    (Val::Item(_), _) | (_, Val::Item(_)) => self.refuse_with(message, super::work_item::ITEM_HINT),
                    _ => self.refuse(message),
                }
            }
        }
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: &Val, right: &Val) -> Res<Val> {
        use CompareOp::*;
        if let Eq | Ne | Lt | Le | Gt | Ge = op {
            if let (Some(a), Some(b)) = (left.as_number(), right.as_number()) {
                return Ok(self.compare_numbers(op, a, b)?.into());
            }
            if left.shape().is_some() || right.shape().is_some() {
                return self.ufunc(super::ufunc::COMPARISONS[op as usize].0, vec![left.clone(), right.clone()]);
            }
        }
        let holds = match op {
            Eq | Ne => self.equal(left, right)?,
            Is | IsNot => self.identical(left, right)?,
            In | NotIn => self
                .expand(right)?
                .iter()
                .try_fold(Value::FALSE, |found, item| self.equal(left, item).map(|equal| self.b.or(found, equal)))?,
            _ => {
                return self.refuse(format!(
                    "`{}` does not apply to {} and {}",
                    op.symbol(),
                    left.describe(),
                    right.describe()
                ));
            }
        };
        Ok(Val::bool(if matches!(op, Ne | IsNot | NotIn) { self.b.not(holds) } else { holds }))
    }

    fn equal(&mut self, left: &Val, right: &Val) -> Res<Value> {
        if let (Some(a), Some(b)) = (left.as_number(), right.as_number()) {
            return Ok(self.compare_numbers(CompareOp::Eq, a, b)?.re);
        }
        match (left, right) {
            (Val::Compound(Tag::Tuple(_), a), Val::Compound(Tag::Tuple(_), b)) => (a.iter().zip(&b[..]))
                .try_fold(Value::bool(a.len() == b.len()), |all, (a, b)| {
                    self.equal(a, b).map(|equal| self.b.and(all, equal))
                }),
            (Val::DType(dtype), other) | (other, Val::DType(dtype)) => {
                Ok(Value::bool(self.element_type(other).is_ok_and(|other| other == *dtype)))
            }
            (Val::Object(..), Val::Object(..)) if left != right => {
                self.refuse("these objects cannot be compared in a kernel")
            }
            _ => self.identical(left, right),
        }
    }

    fn identical(&mut self, left: &Val, right: &Val) -> Res<Value> {
        let is_singleton = |val: &Val| match val {
            Val::Number(number) => number.ty == Scalar::BOOL,
            Val::View(_) | Val::Lazy(_) | Val::Compound(..) => false,
            _ => true,
        };
        match (left, right) {
            (Val::Member(class, a), Val::Member(other, b)) if class == other => Ok(self.b.eq(*a, *b)),
            (Val::Number(a), Val::Number(b)) if a.ty == b.ty && is_singleton(left) => Ok(self.b.eq(a.re, b.re)),
            (Val::Compound(Tag::Text, _), _) | (_, Val::Compound(Tag::Text, _)) => {
                self.refuse("formatted text can only be printed or raised")
            }
            _ if is_singleton(left) || is_singleton(right) => Ok(Value::bool(left == right)),
            _ => self.refuse_with(
                format!("cannot tell whether this {} and this {} are one object", left.describe(), right.describe()),
                "Compare values with `==`.",
            ),
        }
    }
}

fn literal_value(literal: &Literal) -> Val {
    match literal {
        Literal::None => Val::None,
        Literal::Ellipsis => Val::Ellipsis,
        Literal::Bool(value) => Val::bool(Value::bool(*value)),
        Literal::Int(value) => {
            let ty = if i64::try_from(*value).is_ok() { Scalar::INT } else { Scalar::of(DType::U64) };
            Number::constant(ty, [*value, 0]).into()
        }
        Literal::Float(value) => Number::constant(Scalar::FLOAT, [value.to_bits(), 0]).into(),
        Literal::Imaginary(value) => Number::constant(Scalar::COMPLEX, [0, value.to_bits()]).into(),
        Literal::Str(text) => Val::Str(text.as_str().into()),
    }
}
