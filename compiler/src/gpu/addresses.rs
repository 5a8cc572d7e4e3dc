//! Splits the constant out of each address, so that neighbouring accesses share a base.
//!
//! ```text
//! p + (i + 1) * 4   =>   (p + i * 4) + 4
//! ```

use rustc_hash::FxHashMap;

use crate::ir::*;
use crate::passes::simplify;

/// How far back through an address's operands constants are looked for.
const DEPTH: u32 = 10;

pub fn split_constants(function: &mut Function) {
    let definitions = definitions(&function.body);
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, mut inst| {
            if let Some(Access { space: Space::Global(_), .. }) = inst.op.access() {
                let (base, offset) = split(b, &definitions, inst.args[0], DEPTH);
                inst.args[0] = b.add(base, Value::i64(offset));
            }
            b.push(inst);
        });
    });
    simplify(function);
}

fn split(b: &mut Builder, definitions: &FxHashMap<u32, Inst>, value: Value, depth: u32) -> (Value, i64) {
    let inst = match value {
        Value::Const(constant) if constant.ty == Type::I64 => return (Value::i64(0), constant.signed()),
        _ => value.temp().and_then(|temp| definitions.get(&temp.id)).filter(|_| depth > 0),
    };
    let Some(Inst { op, args, .. }) = inst else { return (value, 0) };
    let part = |b: &mut Builder, index: usize| split(b, definitions, args[index], depth - 1);
    let (op, rest, constant) = match (op, args.iter().rposition(|arg| arg.constant().is_some())) {
        (Op::Add | Op::Sub, _) => {
            let (x, y) = (part(b, 0), part(b, 1));
            (op.clone(), [x.0, y.0], if *op == Op::Add { x.1.wrapping_add(y.1) } else { x.1.wrapping_sub(y.1) })
        }
        (Op::Mul, Some(factor)) => {
            let x = part(b, 1 - factor);
            (Op::Mul, [x.0, args[factor]], x.1.wrapping_mul(args[factor].known().unwrap_or(0)))
        }
        (Op::RangeItem, _) if args[2] == Value::i64(1) => {
            let (x, y) = (part(b, 0), part(b, 3));
            (Op::Add, [x.0, y.0], x.1.wrapping_add(y.1))
        }
        _ => return (value, 0),
    };
    // An item of a range is rebuilt even so, to match its neighbours.
    if rest[..] == args[..] { (value, 0) } else { (b.op(op, &rest), constant) }
}
