//! Keeps a double in 32 bits if it is only chosen and copied until it is rounded to a float32.
//!
//! ```text
//! d = select c, 0.1, 2.5 : f64; x = convert d : f32   =>   x = select c, 0.1, 2.5 : f32
//! ```
//!
//! Python's floats are doubles until they meet a float32. Many GPUs have no doubles, and most have slow ones.

use rustc_hash::{FxHashMap, FxHashSet};

use super::simplify;
use crate::ir::*;

pub fn narrow_floats(function: &mut Function) {
    let narrowed = only_rounded(function);
    if narrowed.is_empty() {
        return;
    }
    // The float32 twin of each such temporary and variable, by id.
    let (mut temps, mut vars) = (FxHashMap::default(), FxHashMap::default());
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let rounded = |b: &mut Builder, value: Value| match value.temp().and_then(|temp| temps.get(&temp.id)) {
                Some(&twin) => twin,
                None => b.convert(value, Sign::Signed, Type::F32),
            };
            let twin = match (&inst.op, &inst.args[..]) {
                (&Op::Set(var), &[value]) if narrowed.contains(&var.id) => {
                    let (twin, value) = (*vars.entry(var.id).or_insert_with(|| b.var(Type::F32)), rounded(b, value));
                    return b.set(twin, value);
                }
                (&Op::Get(var), _) if narrowed.contains(&var.id) => {
                    let twin = *vars.entry(var.id).or_insert_with(|| b.var(Type::F32));
                    b.get(twin)
                }
                (Op::Select, &[condition, then, otherwise]) if narrowed.contains(&inst.results[0].id) => {
                    let [then, otherwise] = [then, otherwise].map(|arm| rounded(b, arm));
                    b.select(condition, then, otherwise)
                }
                (Op::Convert(_), &[Value::Temp(double)]) if let Some(&twin) = temps.get(&double.id) => {
                    return b.define(inst.results[0], twin);
                }
                _ => return b.push(inst),
            };
            temps.insert(inst.results[0].id, twin);
        });
    });
    simplify(function);
}

/// The ids of the variables and selections that hold doubles, whose every use ends in a conversion to float32.
fn only_rounded(function: &Function) -> FxHashSet<u32> {
    let (mut candidates, mut holders) = (FxHashSet::default(), FxHashMap::default());
    // What each candidate is copied from, and the values that something needs whole.
    let (mut sources, mut needed) = (FxHashMap::<u32, Vec<Value>>::default(), function.results.clone());
    walk(&function.body, &mut |stmt| match stmt {
        Stmt::Inst(Inst { op: Op::Get(var), results, .. }) if var.ty == Type::F64 => {
            candidates.insert(var.id);
            holders.insert(results[0].id, var.id);
        }
        Stmt::Inst(Inst { op: Op::Set(var), args, .. }) if var.ty == Type::F64 => {
            candidates.insert(var.id);
            sources.entry(var.id).or_default().push(args[0]);
        }
        Stmt::Inst(Inst { op: Op::Select, args, results, .. }) if results[0].ty == Type::F64 => {
            candidates.insert(results[0].id);
            sources.insert(results[0].id, args[1..].to_vec());
        }
        Stmt::Inst(Inst { op: Op::Convert(_), results, .. }) if results[0].ty == Type::F32 => {}
        other => needed.extend(other.operands().iter().filter(|operand| operand.ty() == Type::F64)),
    });
    while let Some(value) = needed.pop() {
        let id = value.temp().map(|temp| *holders.get(&temp.id).unwrap_or(&temp.id));
        needed.extend(id.filter(|id| candidates.remove(id)).and_then(|id| sources.remove(&id)).into_iter().flatten());
    }
    candidates
}
