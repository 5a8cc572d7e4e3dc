//! Constant folding by CPython itself: integer arithmetic of any size, and operators on enums, strings and dtypes.

use super::reuse::Question;
use std::sync::Arc;

use super::builtin::Builtin;
use super::ufunc::Ufunc;
use super::value::{Enum, Number, Tag, Val};
use super::{Res, Scope};
use crate::host::{ConstantExpr, HostValue, Role};
use crate::ir::dtype::{Kind, Scalar};
use crate::ir::{Handle, Value};
use crate::syntax::{BinaryOp, Expr, ExprKind, Literal};

impl Scope<'_, '_> {
    /// The exact value of an expression of literals and captured integers. None for any other expression.
    pub(super) fn constant_expression(&mut self, expr: &Expr) -> Res<Option<Val>> {
        let is_small_literal = |operand: &Expr| matches!(operand.kind, ExprKind::Literal(Literal::Int(_)));
        let may_overflow = match &expr.kind {
            ExprKind::Literal(_) => true,
            ExprKind::Unary(_, operand) if is_small_literal(operand) => false,
            _ => self.def.info.role != Role::Library,
        };
        let tree = may_overflow.then(|| self.constant_tree(expr)).flatten();
        let value = tree.and_then(|tree| self.ask(Question::Constant(self.def.handle, tree)).ok()?);
        value.map(|value| self.import(value, &self.source_text(expr))).transpose()
    }

    fn constant_tree(&self, expr: &Expr) -> Option<ConstantExpr> {
        let operator = match &expr.kind {
            ExprKind::Literal(Literal::LongInt(digits)) => return Some(ConstantExpr::Integer(digits.clone())),
            ExprKind::Literal(literal) => return export(&literal_value(literal)?).map(ConstantExpr::Value),
            ExprKind::Name(symbol) => {
                let info = &self.def.tree.symbols[*symbol];
                return (!info.local).then(|| ConstantExpr::Name(info.name.clone()));
            }
            ExprKind::Attribute(base, name) => {
                return Some(ConstantExpr::Attribute(Box::new(self.constant_tree(base)?), name.clone()));
            }
            ExprKind::Tuple(_) | ExprKind::List(_) => "tuple",
            ExprKind::Subscript(..) => "getitem",
            ExprKind::Call(_, _, keywords) if keywords.is_empty() => "call",
            ExprKind::Unary(op, _) => op.function(),
            ExprKind::Binary(op, ..) => op.function(),
            ExprKind::Compare(_, links) if links.len() == 1 => links[0].0.function()?,
            _ => return None,
        };
        // A long sum nests to the left, so a variable is found soonest from the right.
        let mut operands: Vec<_> =
            expr.children().into_iter().rev().map(|child| self.constant_tree(child)).collect::<Option<_>>()?;
        operands.reverse();
        Some(ConstantExpr::Operation(operator, operands))
    }

    /// Applies a function of Python's `operator` module, if every operand is known and some operand is an enum, a
    /// string, a dtype or another object. An enum that is known only at run time is tried as each member that it may be.
    pub(super) fn operate_on_host(&mut self, operator: &str, operands: &[&Val]) -> Res<Option<Val>> {
        let is_object = |val: &&Val| {
            matches!(val, Val::Member(..) | Val::Str(_) | Val::DType(_) | Val::ScalarType(_) | Val::Object(..))
        };
        let is_known = |val: &&Val| matches!(val, Val::Member(..)) || export(val).is_some();
        let is_arithmetic = operands.iter().all(|val| val.as_number().is_some())
            && operands.iter().any(|val| matches!(val, Val::Number(_)));
        if is_arithmetic || !operands.iter().any(is_object) || !operands.iter().all(is_known) {
            return Ok(None);
        }
        self.operate_from(operator, operands, &[]).map(Some)
    }

    fn operate_from(&mut self, operator: &str, rest: &[&Val], done: &[HostValue]) -> Res<Val> {
        let Some((first, rest)) = rest.split_first() else {
            let result = self.ask(Question::Operation(operator.to_owned(), done.to_vec()));
            let result = result.map_err(|problem| self.refusal(problem))?.unwrap_or(HostValue::None);
            return self.import(result, operator);
        };
        let go_on = |this: &mut Self, operand| this.operate_from(operator, rest, &[done, &[operand]].concat());
        match first {
            Val::Member(kind, code) => self.for_each_member(kind, *code, |this, member| go_on(this, object(member))),
            other => go_on(self, export(other).unwrap_or(HostValue::None)),
        }
    }

    /// What `answer` gives for the member that has this code.
    pub(super) fn for_each_member(
        &mut self,
        kind: &Enum,
        code: Value,
        mut answer: impl FnMut(&mut Self, Handle) -> Res<Val>,
    ) -> Res<Val> {
        let mut chosen = None;
        for member in kind.members.iter().filter(|member| code.known().is_none_or(|code| code == member.code)) {
            self.count_operation()?;
            let (val, is_this) = (answer(self, member.handle)?, self.b.eq(code, Value::i64(member.code)));
            chosen = Some(match chosen {
                Some(other) => self.choose(is_this, val, other)?,
                None => val,
            });
        }
        Ok(chosen.unwrap_or(Val::None))
    }

    /// The number that an enum or an object stands for when it meets one. A value that equals no number stays.
    pub(super) fn as_operand(&mut self, val: Val) -> Res<Val> {
        if val.as_number().is_some() || !matches!(val, Val::Member(..) | Val::Object(..)) {
            return Ok(val);
        }
        Ok(self.operate_on_host("number", &[&val])?.filter(|number| *number != Val::None).unwrap_or(val))
    }

    /// Replaces each integer of more than 64 bits by a float, where that gives Python's result: beside a float, in a
    /// true division and in a comparison.
    pub(super) fn replace_huge_integers(&mut self, ufunc: Ufunc, operands: &mut [Val]) {
        let kinds = operands.iter().filter_map(|val| match (val.as_number(), val.element()) {
            (Some(number), _) => Some(number.ty.kind()),
            (_, element) => Some(self.dtype_of(&element?).ok()?.kind()),
        });
        let Some(kind) = kinds.max() else { return };
        let is_comparison = matches!(ufunc, Ufunc::Compare(_));
        let is_division = ufunc == Ufunc::Binary(BinaryOp::Div);
        for operand in operands {
            match *operand {
                Val::Huge(_) if kind >= Kind::Float || is_division => *operand = as_float(operand),
                // It lies beyond every integer on the device, some of which would round to the same float.
                Val::Huge(bits) if is_comparison => *operand = float(f64::INFINITY.copysign(f64::from_bits(bits))),
                _ => {}
            }
        }
    }

    /// Refuses to use a struct in a way for which its class has a special method that cannot be called there.
    pub(super) fn refuse_overridden(&mut self, val: &Val, methods: &[&str]) -> Res<()> {
        match val.class().zip(methods.iter().find(|name| self.member(val, &format!("__{name}__")).is_some())) {
            Some((class, name)) => self.refuse_with(
                format!("`{}` defines `__{name}__`, which a kernel cannot call here", class.name),
                "Use its fields.",
            ),
            None => Ok(()),
        }
    }
}

fn float(value: f64) -> Val {
    Number::constant(Scalar::FLOAT, [value.to_bits(), 0]).into()
}

/// An integer of more than 64 bits as a Python float. Any other value stays.
pub fn as_float(val: &Val) -> Val {
    if let Val::Huge(bits) = val { float(f64::from_bits(*bits)) } else { val.clone() }
}

fn object(handle: Handle) -> HostValue {
    HostValue::Object { handle, description: String::new() }
}

/// None for an integer past the range of int64.
pub fn literal_value(literal: &Literal) -> Option<Val> {
    Some(match literal {
        Literal::None => Val::None,
        Literal::Ellipsis => Val::Ellipsis,
        Literal::Bool(value) => Val::bool(Value::bool(*value)),
        Literal::Int(value) => Val::int(Value::i64(*value)),
        Literal::LongInt(_) => return None,
        Literal::Float(value) => float(*value),
        Literal::Imaginary(value) => Number::constant(Scalar::COMPLEX, [0, value.to_bits()]).into(),
        Literal::Str(text) => Val::Str(text.as_str().into()),
    })
}

/// The Python value of a constant.
pub fn export(val: &Val) -> Option<HostValue> {
    Some(match val {
        Val::None => HostValue::None,
        Val::Str(text) => HostValue::Str(text.to_string()),
        Val::Number(number) => HostValue::Number(number.ty, [number.re.constant()?.bits, number.im.constant()?.bits]),
        Val::Member(kind, code) => object(kind.members.iter().find(|member| code.known() == Some(member.code))?.handle),
        Val::DType(element) => HostValue::DType(element.clone()),
        Val::ScalarType(dtype) => HostValue::ScalarType(*dtype),
        Val::Builtin(Builtin::Python(class), name) => {
            class.scalar_type().map(|_| HostValue::Builtin(name.to_string()))?
        }
        Val::Function(handle) | Val::Exception(handle) | Val::Object(handle, _) => object(*handle),
        Val::Compound(Tag::Tuple(class), items) if class.handle.is_none() => {
            HostValue::Tuple(items.iter().map(export).collect::<Option<_>>()?, Arc::clone(class))
        }
        _ => return None,
    })
}
