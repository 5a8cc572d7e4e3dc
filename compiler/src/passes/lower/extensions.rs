//! Hides a sign extension from the driver where the result may be scaled by 2^31.
//!
//! NVIDIA's driver (580) compiles `sext(x) << 31` as a widening product with the *signed* 32-bit constant `0x80000000`,
//! which negates the result. It also reaches that form by unrolling loops and combining constants.
//!
//! ```text
//! y = sext x; z = shl y, 31   =>   y = zext(x) | zext(opaque(x >> 31)) << 32; z = shl y, 31
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::Sign::{Signed, Unsigned};
use crate::ir::*;

/// How far back through its operands a factor is searched for a value from the launch.
const DEPTH: u32 = 4;

/// The base-2 logarithm of what a value is multiplied by. `None` if only the driver may find that out.
type Scale = Option<u32>;

pub fn hide_scaled_extensions(function: &mut Function) {
    let hidden = scaled_by_2_to_31(function);
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            if !inst.results.iter().any(|result| hidden.contains(result)) {
                return b.push(inst);
            }
            let sign = b.op(Op::Shr(Signed), &[inst.args[0], Value::i32(31)]);
            let sign = b.multiple(Op::Opaque, &[sign], &[Type::I32])[0];
            let [low, high] = [inst.args[0], sign].map(|half| b.convert(half, Unsigned, Type::I64));
            let high = b.shl(high, Value::i64(32));
            let whole = b.or(low, high);
            b.define(inst.results[0], whole);
        });
    });
}

/// Follows each product back to the sign extensions that it scales. A caller or callee may scale by anything.
fn scaled_by_2_to_31(function: &Function) -> FxHashSet<Temp> {
    let (mut defined, mut sets) = (FxHashMap::default(), FxHashMap::<Var, Vec<Value>>::default());
    let mut pending: Vec<(Value, Scale)> = function.results.iter().map(|&result| (result, None)).collect();
    walk_insts(&function.body, &mut |inst| {
        defined.extend(inst.results.iter().map(|&result| (Value::from(result), inst)));
        match inst.op {
            Op::Mul | Op::Shl => pending.push((inst.results[0].into(), Some(0))),
            Op::Call(_) => pending.extend(inst.args.iter().map(|&arg| (arg, None))),
            Op::Set(var) => sets.entry(var).or_default().push(inst.args[0]),
            _ => {}
        }
    });
    let (mut seen, mut found) = (FxHashSet::default(), FxHashSet::default());
    while let Some((value, scale)) = pending.pop() {
        let is_new = value.ty() == Type::I64 && scale.is_none_or(|scale| scale <= 31) && seen.insert((value, scale));
        let Some(inst) = defined.get(&value).filter(|_| is_new) else { continue };
        // `exponent` gives what a constant factor adds to the scale, unless no product with it is a power of two.
        let scaled = |side: usize, exponent: fn(i64) -> Option<u32>| match inst.args[1 - side].known() {
            Some(factor) => exponent(factor).map(|more| (inst.args[side], scale.map(|scale| scale + more))),
            None => (!is_from_launch(inst.args[1 - side], &defined, DEPTH)).then_some((inst.args[side], None)),
        };
        match inst.op {
            Op::Convert(Signed) if inst.args[0].ty() == Type::I32 && scale.is_none_or(|scale| scale == 31) => {
                found.insert(inst.results[0]);
            }
            Op::Shl => pending.extend(scaled(0, |count| Some(count as u32 % 64))),
            Op::Mul => pending.extend((0..2).filter_map(|side| {
                scaled(side, |factor| factor.unsigned_abs().is_power_of_two().then(|| factor.trailing_zeros()))
            })),
            Op::Get(var) => pending.extend(sets.get(&var).into_iter().flatten().map(|&set| (set, scale))),
            Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor | Op::Select | Op::Min(_) | Op::Max(_) | Op::Bitcast => {
                pending.extend(inst.args.iter().map(|&arg| (arg, scale)));
            }
            _ => {}
        }
    }
    found
}

/// Whether the driver cannot fold a value to a constant.
fn is_from_launch(value: Value, defined: &FxHashMap<Value, &Inst>, depth: u32) -> bool {
    defined.get(&value).is_some_and(|inst| match inst.op {
        Op::Input(_) | Op::Id(_) | Op::Load(_) => true,
        Op::Convert(_) | Op::Add | Op::Sub | Op::Mul if depth > 0 => {
            inst.args.iter().any(|&arg| is_from_launch(arg, defined, depth - 1))
        }
        _ => false,
    })
}
