//! Does 64-bit integer arithmetic in 32 bits, where range analysis shows that the values fit.
//!
//! ```text
//! z = add x, y : i64   =>   z32 = add low(x), low(y) : i32; z = extend z32
//! ```
//!
//! The result is extended under its old name, so other statements need no change. Simplification then removes each
//! extension that only feeds a truncation.

use rustc_hash::FxHashSet;

use super::simplify;
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::Tiling;
use crate::abi::target::Target;
use crate::analysis::bounds::Bounds;
use crate::analysis::ranges::{Stage, Verdicts, analyse};
use crate::ir::*;

/// Says that a statement can work in 32 bits, and how to widen its result.
type Narrow = Sign;

/// Only the statements for which `gains` holds are considered.
pub fn narrow(
    function: &mut Function,
    conditions: &mut ConditionBuilder,
    target: &Target,
    tiling: Tiling,
    gains: &dyn Fn(&Stmt) -> bool,
) {
    let judge = |bounds: &mut Bounds, stmt: &Stmt, _| gains(stmt).then(|| judge(bounds, stmt)).flatten();
    let verdicts = analyse(function, conditions, target, Stage::Later(tiling), &judge).verdicts;
    let mut wide_vars = FxHashSet::default();
    walk(&function.body, &mut |stmt| match stmt {
        Stmt::Inst(Inst { op: Op::Set(var), .. }) if verdicts.get(stmt).is_none() => drop(wide_vars.insert(var.id)),
        _ => {}
    });
    Builder::rebuild(function, |b, body| Narrowing { verdicts, wide_vars }.body(b, &body));
    simplify(function);
}

fn fits(bounds: &mut Bounds, value: Value) -> bool {
    let (interval, word) = (bounds.of(value), bounds.any(Type::I32));
    value.ty() != Type::I64 || bounds.is_within(interval, word)
}

fn judge(bounds: &mut Bounds, stmt: &Stmt) -> Option<Narrow> {
    let inst = match stmt {
        Stmt::Inst(inst) => inst,
        Stmt::Loop { counter: Some((_, count)), .. } => {
            return (count.ty() == Type::I64 && fits(bounds, *count)).then_some(Sign::Unsigned);
        }
        _ => return None,
    };
    let result = inst.results.first().map(|&temp| Value::from(temp)).filter(|result| result.ty() == Type::I64);
    let has_wide_operand = inst.args.iter().any(|arg| arg.ty() == Type::I64);
    let is_small_shift = inst.args.get(1).and_then(|count| count.known()).is_some_and(|count| (0..32).contains(&count));
    let operands_fit = |bounds: &mut Bounds| {
        has_wide_operand && inst.args.iter().all(|&arg| !arg.ty().is_integer() || fits(bounds, arg))
    };
    let is_exact = match inst.op {
        // The low half of these depends on the low halves alone.
        Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Select | Op::RangeItem => result.is_some(),
        Op::Within => operands_fit(bounds),
        Op::Input(_) | Op::Id(_) | Op::Get(_) => result.is_some(),
        Op::Shl => result.is_some() && is_small_shift,
        Op::Shr(Sign::Signed) => is_small_shift && operands_fit(bounds),
        Op::Compare(..) | Op::Min(_) | Op::Max(_) | Op::WrapIndex | Op::RangeLength | Op::Set(_) => {
            operands_fit(bounds)
        }
        Op::Div(Sign::Signed) | Op::Mod(Sign::Signed) => operands_fit(bounds),
        Op::Convert(Sign::Signed) => inst.results[0].ty.is_float() && operands_fit(bounds),
        Op::Div(Sign::Unsigned) | Op::Mod(Sign::Unsigned) => {
            let natural = bounds.between(0, i32::MAX.into());
            let is_natural = |&arg: &Value| {
                let interval = bounds.of(arg);
                bounds.is_within(interval, natural)
            };
            has_wide_operand && inst.args.iter().all(is_natural)
        }
        _ => false,
    };
    let Some(result) = result else { return is_exact.then_some(Sign::Signed) };
    let interval = bounds.of(result);
    (is_exact && fits(bounds, result)).then(|| if bounds.at_least(interval, 0) { Sign::Unsigned } else { Sign::Signed })
}

struct Narrowing {
    verdicts: Verdicts<Narrow>,
    wide_vars: FxHashSet<u32>,
}

fn low_half(b: &mut Builder, value: Value) -> Value {
    if value.ty() == Type::I64 { b.convert(value, Sign::Unsigned, Type::I32) } else { value }
}

fn widen(b: &mut Builder, original: Temp, narrow: Value, sign: Sign) {
    if let Some(name) = b.ids.names.remove(&original.id) {
        b.name(narrow, &name);
    }
    let wide = b.convert(narrow, sign, original.ty);
    b.define(original, wide);
}

impl Narrowing {
    fn nested(&self, b: &mut Builder, body: &[Stmt]) -> Body {
        b.nested(|b| self.body(b, body))
    }

    fn body(&self, b: &mut Builder, body: &[Stmt]) {
        for stmt in body {
            let verdict = self.verdicts.get(stmt).copied();
            let rebuilt = match *stmt {
                Stmt::Inst(ref inst) => {
                    b.span = inst.span;
                    self.inst(b, inst, verdict);
                    continue;
                }
                Stmt::If { condition, ref then, ref otherwise, span } => {
                    Stmt::If { condition, then: self.nested(b, then), otherwise: self.nested(b, otherwise), span }
                }
                Stmt::Block { label, ref body } => Stmt::Block { label, body: self.nested(b, body) },
                Stmt::Loop { label, counter: Some((wide, count)), ref body, span } if verdict.is_some() => {
                    let (counter, count) = (b.temp(Type::I32), low_half(b, count));
                    let body = b.nested(|b| {
                        widen(b, wide, counter.into(), Sign::Unsigned);
                        self.body(b, body);
                    });
                    Stmt::Loop { label, counter: Some((counter, count)), body, span }
                }
                Stmt::Loop { label, counter, ref body, span } => {
                    Stmt::Loop { label, counter, body: self.nested(b, body), span }
                }
                Stmt::Exit(label) => Stmt::Exit(label),
            };
            b.body.push(rebuilt);
        }
    }

    fn inst(&self, b: &mut Builder, inst: &Inst, verdict: Option<Narrow>) {
        let op = match inst.op {
            Op::Get(var) | Op::Set(var) if var.ty == Type::I64 && !self.wide_vars.contains(&var.id) => {
                // The id stays, and with it the user's name.
                let narrow = Var { ty: Type::I32, ..var };
                if inst.results.is_empty() { Op::Set(narrow) } else { Op::Get(narrow) }
            }
            Op::Get(_) | Op::Set(_) => return b.push(inst.clone()),
            _ if verdict.is_none() => return b.push(inst.clone()),
            _ => inst.op.clone(),
        };
        let args: Values = inst.args.iter().map(|&arg| low_half(b, arg)).collect();
        match inst.results[..] {
            [result] if result.ty == Type::I64 => {
                let narrow = b.typed(op, &args, Type::I32);
                widen(b, result, narrow, verdict.unwrap_or(Sign::Signed));
            }
            _ => b.push(Inst { op, args, ..inst.clone() }),
        }
    }
}
