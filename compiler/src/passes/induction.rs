//! Finds what moves with the counter of a loop, and steps pointers through it.

use rustc_hash::FxHashMap;

use super::{has_loop, simplify};
use crate::ir::*;

/// The instructions of a body, without those of the bodies within it.
pub(super) fn direct_insts(body: &[Stmt]) -> impl DoubleEndedIterator<Item = &Inst> {
    body.iter().filter_map(|stmt| if let Stmt::Inst(inst) = stmt { Some(inst) } else { None })
}

/// Reads the variables that a body assigns, and gives what puts them back, so that the body can be run again.
pub(super) fn save_variables(b: &mut Builder, body: &[Stmt]) -> impl FnOnce(&mut Builder) + use<> {
    let saved: Vec<_> = assigned(body).into_iter().map(|var| (var, b.get(var))).collect();
    |b: &mut Builder| saved.into_iter().for_each(|(var, value)| b.set(var, value))
}

/// Each variable that every turn changes by one operation on its old value: that old value, and the operation.
pub fn updates(body: &[Stmt]) -> Vec<(Value, &Inst)> {
    let mut sets: FxHashMap<u32, u32> = FxHashMap::default();
    walk_insts(body, &mut |inst| {
        if let Op::Set(var) = inst.op {
            *sets.entry(var.id).or_default() += 1;
        }
    });
    let direct = || direct_insts(body);
    let defined: FxHashMap<Value, &Inst> =
        direct().filter_map(|inst| Some(((*inst.results.first()?).into(), inst))).collect();
    let update = |set: &Inst| {
        let Op::Set(var) = set.op else { return None };
        let update = *defined.get(&set.args[0]).filter(|update| update.args.len() == 2)?;
        let is_own = defined.get(&update.args[0])?.op == Op::Get(var);
        (is_own && var.ty.is_integer() && sets[&var.id] == 1).then_some((update.args[0], update))
    };
    direct().filter_map(update).collect()
}

/// Applies `rewrite` to each counted loop, inner ones first.
pub(super) fn each_counted_loop(
    b: &mut Builder,
    body: Body,
    rewrite: &impl Fn(&mut Builder, Label, (Temp, Value), Body),
) {
    for mut stmt in body {
        stmt.bodies_mut().for_each(|body| *body = b.nested(|b| each_counted_loop(b, std::mem::take(body), rewrite)));
        match stmt {
            Stmt::Loop { label, counter: Some(counter), body, span } => {
                b.span = span;
                rewrite(b, label, counter, body);
            }
            other => b.body.push(other),
        }
    }
}

/// Replaces each address that moves by a fixed distance on every turn of an inner loop with a pointer that is stepped.
pub fn step_pointers(function: &mut Function) {
    Builder::rebuild(function, |b, body| {
        each_counted_loop(b, body, &|b, label, counter, mut body| {
            if !has_loop(&body) {
                body = step_through(b, counter.0, body);
            }
            b.repeat(label, Some(counter), body);
        });
    });
    simplify(function);
}

fn step_through(b: &mut Builder, counter: Temp, mut body: Body) -> Body {
    let mut affine = Affine::new(counter, &body);
    let mut bases = Vec::new();
    walk_insts(&body, &mut |inst| {
        if let Some(Access { space: Space::Global(_), .. }) = inst.op.access() {
            let displaced = inst.args[0].temp().and_then(|place| affine.inside.get(&place.id));
            let base =
                displaced.filter(|add| add.op == Op::Add && add.args[1].constant().is_some()).map(|add| add.args[0]);
            bases.extend(base.unwrap_or(inst.args[0]).temp().filter(|base| !bases.contains(base)));
        }
    });
    let mut pointers = FxHashMap::default();
    let mut stepped = Vec::new();
    for base in bases {
        if let Some((first, step)) = affine.split(b, base.into()).filter(|&(_, step)| step != Value::i64(0)) {
            let pointer = b.var(Type::Ptr);
            b.set(pointer, first);
            stepped.extend(b.nested(|b| {
                let current = b.get(pointer);
                let next = b.add(current, step);
                b.set(pointer, next);
                pointers.insert(base, current);
            }));
        }
    }
    walk_mut(&mut body, &mut |stmt| {
        for operand in stmt.operands_mut() {
            *operand = operand.temp().and_then(|temp| pointers.get(&temp).copied()).unwrap_or(*operand);
        }
    });
    stepped.extend(body);
    stepped
}

pub(super) struct Affine {
    counter: Temp,
    /// What the loop defines.
    pub inside: FxHashMap<u32, Inst>,
    found: FxHashMap<Value, Option<(Value, Value)>>,
}

impl Affine {
    pub fn new(counter: Temp, body: &[Stmt]) -> Affine {
        Affine { counter, inside: definitions(body), found: FxHashMap::default() }
    }

    /// A value on the first turn, and what each turn adds to it, both computed ahead of the loop.
    pub fn split(&mut self, b: &mut Builder, value: Value) -> Option<(Value, Value)> {
        if value == self.counter.into() {
            return Some((Value::i64(0), Value::i64(1)));
        }
        let Some(inst) = value.temp().and_then(|temp| self.inside.get(&temp.id)) else {
            return Some((value, Value::i64(0)));
        };
        if let Some(&found) = self.found.get(&value) {
            return found;
        }
        let found = self.split_inst(b, &inst.clone());
        *self.found.entry(value).or_insert(found)
    }

    fn split_inst(&mut self, b: &mut Builder, inst: &Inst) -> Option<(Value, Value)> {
        let (zero, ty) = (Value::i64(0), inst.results[0].ty);
        inst.op.is_pure().then_some(())?;
        let (firsts, steps): (Values, Values) =
            inst.args.iter().map(|&arg| self.split(b, arg)).collect::<Option<_>>()?;
        let step = match (&inst.op, &steps[..]) {
            _ if steps.iter().all(|&step| step == zero) => zero,
            _ if ty.bits() != 64 || ty.is_float() => return None,
            (Op::Bitcast, &[step]) => step,
            (Op::Add | Op::Sub, _) => b.op(inst.op.clone(), &steps),
            (Op::Mul, &[step, other]) if other == zero => b.mul(step, firsts[1]),
            (Op::Mul, &[other, step]) if other == zero => b.mul(step, firsts[0]),
            (Op::RangeItem, &[start, _, other, index]) if other == zero => {
                let moved = b.mul(index, firsts[2]);
                b.add(start, moved)
            }
            _ => return None,
        };
        // A range's item is promised to lie within it, which is not so ahead of a loop that never runs.
        if inst.op == Op::RangeItem {
            let moved = b.mul(firsts[3], firsts[2]);
            return Some((b.add(firsts[0], moved), step));
        }
        Some((b.typed(inst.op.clone(), &firsts, ty), step))
    }
}
