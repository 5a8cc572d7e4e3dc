//! Writes each address as a base plus a constant, so that neighbouring accesses share a base.
//!
//! ```text
//! p + (i + 1) * 4       =>   (p + i * 4) + 4
//! (4 * i + 1) % 3072    =>   (4 * i) % 3072 + 1
//! ```
//!
//! The second rule lets the lanes of a kernel with a flat index share their divisions. All arithmetic wraps, which is why
//! only powers of two are taken as common factors.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::ir::*;
use crate::passes::simplify;

/// The most terms into which a value is taken apart.
const TERMS: usize = 12;
/// The most divisions in a row whose constants are moved out.
const NESTED_DIVISIONS: usize = 3;

pub fn split_constants(function: &mut Function) {
    for _ in 0..NESTED_DIVISIONS {
        if !split_divisions(function) {
            break;
        }
    }
    let mut forms = Forms::default();
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, mut inst| {
            forms.define(&inst);
            if let Some(Access { space: Space::Global(_), .. }) = inst.op.access() {
                let form = forms.of(inst.args[0]);
                inst.args[0] = form.emit(b, form.constant);
            }
            b.push(inst);
        });
    });
    simplify(function);
}

/// Returns whether it changed any.
fn split_divisions(function: &mut Function) -> bool {
    let (mut forms, mut has_changed) = (Forms::default(), false);
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            forms.define(&inst);
            let (Op::Div(_) | Op::Mod(_), Some(divisor @ 1..)) =
                (&inst.op, inst.args.get(1).and_then(|arg| arg.known()))
            else {
                return b.push(inst);
            };
            let form = forms.of(inst.args[0]);
            let common = 1 << form.terms.iter().fold(divisor, |bits, term| bits | term.1).trailing_zeros();
            let spare = form.constant.rem_euclid(common);
            if spare == 0 || inst.args[0].ty() != Type::I64 {
                return b.push(inst);
            }
            let dividend = form.emit(b, form.constant - spare);
            let result = b.op(inst.op.clone(), &[dividend, inst.args[1]]);
            let result = b.add(result, Value::i64(if matches!(inst.op, Op::Mod(_)) { spare } else { 0 }));
            b.define(inst.results[0], result);
            has_changed = true;
        });
    });
    if has_changed {
        simplify(function);
    }
    has_changed
}

/// A sum of multiples of temporaries, and a constant. At most one term is a pointer, whose factor is 1.
#[derive(Default)]
struct Form {
    /// In order of id, so that equal forms are written alike, and what is defined first is summed first.
    terms: Vec<(Temp, i64)>,
    constant: i64,
}

impl Form {
    fn plus(&self, other: &Form, factor: i64) -> Form {
        let mut terms = self.terms.clone();
        for &(temp, own) in &other.terms {
            match terms.binary_search_by_key(&temp.id, |term| term.0.id) {
                Ok(index) => terms[index].1 = terms[index].1.wrapping_add(own.wrapping_mul(factor)),
                Err(index) => terms.insert(index, (temp, own.wrapping_mul(factor))),
            }
        }
        terms.retain(|term| term.1 != 0);
        Form { terms, constant: self.constant.wrapping_add(other.constant.wrapping_mul(factor)) }
    }

    /// The terms, plus this constant in place of the form's own.
    fn emit(&self, b: &mut Builder, constant: i64) -> Value {
        let (pointers, integers): (Vec<_>, Vec<_>) = self.terms.iter().partition(|term| term.0.ty == Type::Ptr);
        let sum = integers.into_iter().fold(Value::i64(0), |sum, (temp, factor): (Temp, i64)| {
            let term = b.mul(temp.into(), Value::i64(factor));
            b.add(sum, term)
        });
        let base = pointers.first().map_or(sum, |pointer| b.add(pointer.0.into(), sum));
        b.add(base, Value::i64(constant))
    }
}

#[derive(Default)]
struct Forms(FxHashMap<Value, Rc<Form>>);

impl Forms {
    fn of(&self, value: Value) -> Rc<Form> {
        self.0.get(&value).cloned().unwrap_or_else(|| match value {
            Value::Const(constant) => Rc::new(Form { terms: Vec::new(), constant: constant.signed() }),
            Value::Temp(temp) => Rc::new(Form { terms: vec![(temp, 1)], constant: 0 }),
        })
    }

    fn define(&mut self, inst: &Inst) {
        let is_wide = |ty| matches!(ty, Type::I64 | Type::Ptr);
        let &[result] = &inst.results[..] else { return };
        if !is_wide(result.ty)
            || !inst.args.iter().all(|arg| is_wide(arg.ty()) && (arg.ty() == Type::I64 || arg.temp().is_some()))
        {
            return;
        }
        let (zero, known) = (Value::i64(0), |index: usize| inst.args.get(index).and_then(|arg| arg.known()));
        let (a, b, factor) = match (&inst.op, &inst.args[..]) {
            (Op::Add, &[a, b]) => (a, b, 1),
            (Op::Sub, &[a, b]) => (a, b, -1),
            (Op::Mul, &[a, _]) if let Some(factor) = known(1) => (zero, a, factor),
            (Op::Mul, &[_, b]) if let Some(factor) = known(0) => (zero, b, factor),
            (Op::Shl, &[a, _]) if let Some(count) = known(1) => (zero, a, 1 << (count & 63)),
            (Op::RangeItem, &[start, _, _, index]) if let Some(step) = known(2) => (start, index, step),
            _ => return,
        };
        let form = self.of(a).plus(&self.of(b), factor);
        if form.terms.len() <= TERMS {
            self.0.insert(result.into(), Rc::new(form));
        }
    }
}
