//! Strength reduction: replaces each address that is affine in an inner loop's counter by a pointer that is stepped.
//!
//! ```text
//! loop i { load p + i * stride }   =>   q = p; loop i { load q; q += stride }
//! ```

use rustc_hash::FxHashMap;

use super::loops::each_counted_loop;
use crate::analysis::affine::Affine;
use crate::analysis::effects::has_loop;
use crate::ir::*;
use crate::passes::simplify;

pub fn step_pointers(function: &mut Function) {
    Builder::rebuild(function, |b, body| {
        each_counted_loop(b, body, &mut |b, label, counter, mut body| {
            if !has_loop(&body) {
                body = step_through(b, counter.0, body);
            }
            b.repeat(label, Some(counter), body);
        });
    });
    simplify(function);
}

fn step_through(b: &mut Builder, counter: Temp, mut body: Body) -> Body {
    let mut affine = Affine::in_loop(counter, &body);
    let mut bases = Vec::new();
    walk_insts(&body, &mut |inst| {
        if let Some(Access { space: Space::Global(_), .. }) = inst.op.access() {
            let displaced = inst.args[0].temp().and_then(|place| affine.definitions.get(&place.id));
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
