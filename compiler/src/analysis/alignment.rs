//! Finds the powers of two that divide a value. What that needs of the launch becomes a condition.

use rustc_hash::FxHashMap;

use crate::abi::conditions::ConditionBuilder;
use crate::abi::target::WIDE_BYTES;
use crate::ir::*;

/// How far back through a value's operands its alignment is followed.
const DEPTH: u32 = 24;

pub struct Alignment {
    pub definitions: FxHashMap<u32, Inst>,
}

impl Alignment {
    pub fn of(body: &[Stmt]) -> Alignment {
        Alignment { definitions: definitions(body) }
    }

    pub fn is_multiple(&self, conditions: &mut ConditionBuilder, value: Value, divisor: i64) -> bool {
        self.divides(conditions, value, divisor, None, DEPTH)
    }

    /// Whether an address suits a wide access in the first iteration of the loop with this counter.
    pub fn starts_aligned(&self, conditions: &mut ConditionBuilder, place: Value, counter: Temp) -> bool {
        self.divides(conditions, place, WIDE_BYTES, Some(counter), DEPTH)
    }

    fn divides(
        &self,
        conditions: &mut ConditionBuilder,
        value: Value,
        divisor: i64,
        zero: Option<Temp>,
        depth: u32,
    ) -> bool {
        let temp = match value {
            _ if divisor == 1 || zero.is_some_and(|zero| value == zero.into()) => return true,
            Value::Const(constant) => return constant.signed() % divisor == 0,
            Value::Temp(temp) => temp,
        };
        let Some(inst) = self.definitions.get(&temp.id).filter(|_| depth > 0) else { return false };
        conditions.all(|conditions| {
            if let Op::Input(input) = inst.op {
                return conditions.want_multiple(input, temp.ty, divisor);
            }
            let mut holds = |value, divisor| self.divides(conditions, value, divisor, zero, depth - 1);
            let rest = |factor: Value| factor.known().map(|factor| divisor >> (factor | divisor).trailing_zeros());
            match (&inst.op, &inst.args[..]) {
                (Op::Add | Op::Sub | Op::Min(_) | Op::Max(_), &[a, b]) => holds(a, divisor) && holds(b, divisor),
                (Op::Mod(_), &[a, b]) => b.known().is_some_and(|b| b > 0 && b % divisor == 0) && holds(a, divisor),
                (Op::RangeItem, &[start, _, step, index]) => {
                    holds(start, divisor) && holds(index, rest(step).unwrap_or(divisor))
                }
                (Op::Convert(_), &[a]) => a.ty().is_integer() && holds(a, divisor),
                (Op::Aligned, &[_, multiple]) => holds(multiple, divisor),
                (Op::Mul, &[a, b]) => match (rest(a), rest(b)) {
                    (Some(rest), _) => holds(b, rest),
                    (_, Some(rest)) => holds(a, rest),
                    _ => holds(b, divisor) || holds(a, divisor),
                },
                _ => false,
            }
        })
    }
}
