//! Evaluates each kind of expression, in Python's order.

use super::constants::literal_value;
use super::effects::Owner;
use super::join::JoinPoint;
use super::reuse::Question;
use super::ufunc::Ufunc;
use super::value::{Number, Tag, Val};
use super::{Res, Scope, Stop};
use crate::ir::dtype::{Element, Scalar};
use crate::ir::{Message, Type, Value};
use crate::source::Span;
use crate::syntax::{BinaryOp, CompareOp, Expr, ExprKind, LogicalOp, Symbol, UnaryOp};

impl Scope<'_, '_> {
    /// Types an expression and emits its code. Afterwards the current span is the expression's.
    pub(super) fn eval(&mut self, expr: &Expr) -> Res<Val> {
        self.b.span = expr.span;
        self.count_operation()?;
        let val = match &expr.kind {
            ExprKind::Unsupported(construct) => return self.unsupported(construct),
            ExprKind::Starred(_) => return self.refuse("`*` unpacks only in a call or a tuple"),
            ExprKind::Literal(literal) if let Some(val) = literal_value(literal) => val,
            ExprKind::Literal(_) | ExprKind::Unary(..) | ExprKind::Binary(..) | ExprKind::Compare(..)
                if let Some(val) = self.constant_expression(expr)? =>
            {
                val
            }
            ExprKind::Literal(_) => return self.refuse("this integer is too large even for a float"),
            ExprKind::List(items) => Val::list(self.operands(items, expr.span)?),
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
            ExprKind::Call(callee, args, keywords) => self.call_expression(expr, callee, args, keywords)?,
            ExprKind::Unary(UnaryOp::Not, _) => Val::bool(self.condition(expr)?),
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
                let side = |side| move |this: &mut Self| this.eval(side).and_then(|val| this.materialise_lazy(val));
                self.fork(condition, JoinPoint::Value(expr.span), side(&parts[1]), side(&parts[2]))?
            }
            ExprKind::Named(symbol, value) => {
                let val = self.eval(value)?;
                let val = self.materialise_lazy(val)?;
                self.trace_assignment(&self.def.tree.symbols[*symbol].name.clone(), &val)?;
                self.bind(*symbol, val)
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
                ExprKind::Starred(sequence) => self.operand(sequence).and_then(|sequence| self.expand(&sequence))?,
                _ => vec![self.operand(expr)?],
            };
            vals.extend(items.into_iter().map(|val| (val, expr, self.effects.len())));
        }
        self.b.span = span;
        vals.into_iter().map(|(val, expr, mark)| self.fresh_operand(val, expr, mark)).collect()
    }

    fn pair(&mut self, left: &Expr, right: &Expr, span: Span) -> Res<[Val; 2]> {
        let first = self.operand(left)?;
        let mark = self.effects.len();
        let second = self.eval(right)?;
        self.b.span = span;
        Ok([self.fresh_operand(first, left, mark)?, second])
    }

    /// An array expression is stored at once if an earlier attempt at typing found that a later operand spoils it.
    fn operand(&mut self, expr: &Expr) -> Res<Val> {
        let val = self.eval(expr)?;
        if self.typer.spoilt_operands.contains(&expr.span) { self.materialise_lazy(val) } else { Ok(val) }
    }

    fn fresh_operand(&mut self, val: Val, expr: &Expr, mark: usize) -> Res<Val> {
        self.require_fresh(val, mark).inspect_err(|_| _ = self.typer.spoilt_operands.insert(expr.span))
    }

    fn variable(&mut self, symbol: Symbol) -> Res<Val> {
        let def = self.def.clone();
        let name = &def.tree.symbols[symbol].name;
        if !def.tree.symbols[symbol].local {
            if let Ok(Some(value)) = self.ask(Question::Global(def.handle, name.to_string())) {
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
        if self.has_lazy_values { self.require_fresh(val, self.effects.len()) } else { Ok(val) }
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
        for method in ["bool", "len"] {
            if let Some(answer) = self.special(val, method, &[])? {
                return self.truth(&answer);
            }
        }
        match (val.as_number(), val) {
            (_, Val::Compound(Tag::Struct(_), _)) => Ok(Value::TRUE),
            (Some(number), _) => Ok(self.cast(number, Scalar::BOOL)?.re),
            (_, Val::Member(..)) if let Some(truth) = self.operate_on_host("truth", &[val])? => self.truth(&truth),
            (_, Val::None) => Ok(Value::FALSE),
            (_, Val::Str(text)) => Ok(Value::bool(!text.is_empty())),
            (_, Val::Compound(Tag::Tuple(_) | Tag::Range, _)) => {
                let length = self.length(val)?;
                Ok(self.b.ne(length, Value::i64(0)))
            }
            (_, Val::Function(_) | Val::Builtin(..) | Val::Huge(_) | Val::DType(_) | Val::ScalarType(_)) => {
                Ok(Value::TRUE)
            }
            _ if val.is_array() => self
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
            LogicalOp::And => self.fork(truth, JoinPoint::Value(span), rest, |_| Ok(first)),
            LogicalOp::Or => self.fork(truth, JoinPoint::Value(span), |_| Ok(first), rest),
        }
    }

    /// `left < b < c`, where each operand is evaluated once, and only if it is needed.
    fn chain(&mut self, left: Val, links: &[(CompareOp, Expr)], span: Span) -> Res<Val> {
        let mark = self.effects.len();
        let right = self.eval(&links[0].1)?;
        self.b.span = span;
        let left = self.require_fresh(left, mark)?;
        let result = self.compare(links[0].0, &left, &right)?;
        if links.len() == 1 {
            return Ok(result);
        }
        self.short_circuit(LogicalOp::And, result, span, |this| this.chain(right, &links[1..], span))
    }

    pub(super) fn unary(&mut self, op: UnaryOp, operand: Val) -> Res<Val> {
        if let Some(result) = self.special(&operand, op.function(), &[])? {
            return Ok(result);
        }
        if let Some(result) = self.operate_on_host(op.function(), &[&operand])? {
            return Ok(result);
        }
        match (operand.as_number(), operand.is_array()) {
            (Some(number), _) => Ok(self.unary_number(op, number)?.into()),
            (_, true) => self.ufunc(Ufunc::Unary(op), vec![operand]),
            _ => self.refuse(format!("this operator needs a number, not {}", operand.describe())),
        }
    }

    /// Gives the result of an operator if Python can, and otherwise the operands as the device must see them.
    fn prepare_operands(&mut self, function: &str, ufunc: Ufunc, operands: [Val; 2]) -> Res<Result<Val, [Val; 2]>> {
        if let Some(result) = self.operate_on_host(function, &operands.each_ref())? {
            return Ok(Ok(result));
        }
        let [left, right] = operands;
        let mut operands = [self.as_operand(left)?, self.as_operand(right)?];
        self.replace_huge_integers(ufunc, &mut operands);
        Ok(Err(operands))
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Val, right: Val) -> Res<Val> {
        if let (Val::Number(a), Val::Number(b)) = (&left, &right) {
            return Ok(self.operator_on_numbers(op, *a, *b)?.into());
        }
        if let Some(result) = self.special_binary(op, &left, &right)? {
            return Ok(result);
        }
        let [left, right] = match self.prepare_operands(op.function(), Ufunc::Binary(op), [left, right])? {
            Ok(result) => return Ok(result),
            Err(operands) => operands,
        };
        if let (Some(a), Some(b)) = (left.as_number(), right.as_number()) {
            return Ok(self.operator_on_numbers(op, a, b)?.into());
        }
        if left.is_array() || right.is_array() {
            return match op {
                BinaryOp::MatMul => self.dot(left, right),
                _ => self.ufunc(Ufunc::Binary(op), vec![left, right]),
            };
        }
        let repeats = left.items().zip(right.known()).or(right.items().zip(left.known()));
        let sequence =
            |items: Vec<Val>| if left.is_list() || right.is_list() { Val::list(items) } else { Val::tuple(items) };
        match (op, &left, &right) {
            (BinaryOp::Add, Val::Compound(Tag::Tuple(_), a), Val::Compound(Tag::Tuple(_), b))
                if left.is_list() == right.is_list() =>
            {
                Ok(sequence([&a[..], b].concat()))
            }
            (BinaryOp::Add, Val::Str(_) | Val::Compound(Tag::Text, _), Val::Str(_) | Val::Compound(Tag::Text, _)) => {
                Ok(Val::compound(Tag::Text, [left, right]))
            }
            (BinaryOp::Mul, ..) if let Some((items, count)) = repeats => {
                let repeated = items.iter().cycle().take(items.len().saturating_mul(count.max(0) as usize));
                let shared = |item: &Val| item.owned_by(Owner::Unknown);
                Ok(sequence(
                    repeated.map(|item| self.count_operation().map(|()| shared(item))).collect::<Res<Vec<_>>>()?,
                ))
            }
            _ => {
                let message =
                    format!("`{}` does not apply to {} and {}", op.symbol(), left.describe(), right.describe());
                match (&left, &right) {
                    (Val::Huge(_), _) | (_, Val::Huge(_)) => self.refuse_with(message, super::convert::HUGE_HINT),
                    (Val::Str(_), _) => self.refuse_with(message, "To format numbers, use an f-string."),
                    (Val::Item(_), _) | (_, Val::Item(_)) => self.refuse_with(message, super::work_item::ITEM_HINT),
                    _ => self.refuse(message),
                }
            }
        }
    }

    pub(super) fn compare(&mut self, op: CompareOp, left: &Val, right: &Val) -> Res<Val> {
        use CompareOp::*;
        let holds = match (op, op.function()) {
            (_, Some(function)) => return self.compare_values(op, function, left, right),
            (Is | IsNot, _) => self.identical(left, right)?,
            _ => self.contains(right, left)?,
        };
        Ok(Val::bool(if matches!(op, IsNot | NotIn) { self.b.not(holds) } else { holds }))
    }

    fn compare_values(&mut self, op: CompareOp, function: &str, left: &Val, right: &Val) -> Res<Val> {
        let ufunc = Ufunc::Compare(op);
        let holds = match (op, left, right) {
            (_, Val::Number(a), Val::Number(b)) => return Ok(self.compare_numbers(op, *a, *b)?.into()),
            // The library asks this so often that it is not worth a call of Python.
            (CompareOp::Eq, Val::DType(a), Val::ScalarType(b)) => Value::bool(*a == Element::Number(*b)),
            _ if let Some(result) = self.special_comparison(op, left, right)? => return Ok(result),
            _ => match self.prepare_operands(function, ufunc, [left.clone(), right.clone()])? {
                Ok(result) => return Ok(result),
                Err([left, right]) if let Some((a, b)) = left.as_number().zip(right.as_number()) => {
                    return Ok(self.compare_numbers(op, a, b)?.into());
                }
                Err(operands) if operands.iter().any(Val::is_array) => {
                    return self.ufunc(ufunc, operands.into());
                }
                Err([left, right]) if op == CompareOp::Eq => self.equal(&left, &right)?,
                Err([left, right]) if op == CompareOp::Ne => {
                    self.equal(&left, &right).map(|equal| self.b.not(equal))?
                }
                Err([ref left, ref right])
                    if let Some((a, b)) = left.items().zip(right.items())
                        && a.len() == b.len()
                        && left.is_list() == right.is_list() =>
                {
                    self.compare_in_order(op, a, b)?
                }
                Err([left, right]) => {
                    let (symbol, left, right) = (op.symbol(), left.describe(), right.describe());
                    return self.refuse(format!("`{symbol}` does not apply to {left} and {right}"));
                }
            },
        };
        Ok(Val::bool(holds))
    }

    fn items_are_equal(&mut self, left: &Val, right: &Val) -> Res<Value> {
        let equal = self.compare(CompareOp::Eq, left, right)?;
        self.truth(&equal)
    }

    fn contains(&mut self, container: &Val, item: &Val) -> Res<Value> {
        if let Some(found) = self.special(container, "contains", &[item])? {
            return self.truth(&found);
        }
        if container.items().is_none()
            && let Some(found) = self.operate_on_host("contains", &[container, item])?
        {
            return self.truth(&found);
        }
        self.expand(container)?.iter().try_fold(Value::FALSE, |found, other| {
            self.items_are_equal(item, other).map(|equal| self.b.or(found, equal))
        })
    }

    /// Compares two values that are not numbers or arrays, and that CPython could not compare while compiling.
    fn equal(&mut self, left: &Val, right: &Val) -> Res<Value> {
        match (left, right) {
            (Val::Compound(Tag::Tuple(_), a), Val::Compound(Tag::Tuple(_), b)) => {
                if left.is_list() != right.is_list() {
                    return self.refuse_with("a list never equals a tuple", "Make both of them tuples.");
                }
                if a.len() != b.len() {
                    return Ok(Value::FALSE);
                }
                a.iter()
                    .zip(&b[..])
                    .try_fold(Value::TRUE, |all, (a, b)| self.items_are_equal(a, b).map(|equal| self.b.and(all, equal)))
            }
            // Two values of different classes whose methods have declined are unequal.
            (Val::Compound(Tag::Struct(_), _), _) | (_, Val::Compound(Tag::Struct(_), _))
                if left.class().map(|class| class.handle) != right.class().map(|class| class.handle) =>
            {
                Ok(Value::FALSE)
            }
            _ => self.identical(left, right),
        }
    }

    fn identical(&mut self, left: &Val, right: &Val) -> Res<Value> {
        let is_singleton = |val: &Val| match val {
            Val::Number(number) => number.ty == Scalar::BOOL,
            Val::Huge(_) | Val::View(_) | Val::Lazy(_) | Val::Compound(..) => false,
            _ => true,
        };
        match (left, right) {
            (Val::Member(kind, a), Val::Member(other, b)) if kind.class == other.class => Ok(self.b.eq(*a, *b)),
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
