//! Names the functions that stand for IR operations in LLVM IR, and gives them the attributes that LLVM may assume.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::values::FunctionValue;

use crate::ir::print::{mnemonic, words};
use crate::ir::{Allocations, Math, Op, Sign, Type};

/// The encodings of `memory(none)`, `memory(inaccessiblemem: read)` and `memory(inaccessiblemem: readwrite)`.
const NO_MEMORY: u64 = 0;
const READS_HIDDEN: u64 = 1 << 2;
const WRITES_HIDDEN: u64 = 3 << 2;

const MIN_MAX: [(&str, Op); 4] = [
    ("smin", Op::Min(Sign::Signed)),
    ("smax", Op::Max(Sign::Signed)),
    ("umin", Op::Min(Sign::Unsigned)),
    ("umax", Op::Max(Sign::Unsigned)),
];

/// LLVM's name for an integer minimum or maximum.
pub fn min_max_name(op: &Op) -> Option<&'static str> {
    MIN_MAX.iter().find(|entry| entry.1 == *op).map(|entry| entry.0)
}

/// The name of the function that stands for `op`. `ty` is the type of the first operand.
pub fn name(op: &Op, ty: Type, allocs: &Allocations) -> String {
    let ty = ty.name();
    let described = match op {
        Op::Call(routine) => return routine.function.name.clone(),
        _ if let Some(name) = min_max_name(op) => return format!("llvm.{name}.{ty}"),
        Op::Math(
            math @ (Math::Abs
            | Math::Sqrt
            | Math::Fma
            | Math::Floor
            | Math::Ceil
            | Math::Trunc
            | Math::RoundEven
            | Math::BitCount
            | Math::BitReverse),
        ) => {
            return format!("llvm.{}.{ty}", math.name());
        }
        Op::Math(math) => format!("{}.{ty}", math.name()),
        Op::Keep => format!("return.{ty}"),
        Op::Subgroup(_) => format!("{}.{ty}", mnemonic(op, allocs)),
        Op::Atomic(_, access, _) => format!("{}.{}", mnemonic(op, allocs), words(&access.storage)),
        _ => mnemonic(op, allocs),
    };
    format!("lapilli.{described}")
}

/// Recovers a math, minimum or maximum operation from a function's name. This is for the declarations that come from
/// LLVM's passes or from cached modules, which the emitter has not recorded.
pub fn named(name: &str) -> Option<Op> {
    let word = name.strip_prefix("llvm.").or(name.strip_prefix("lapilli."))?.split('.').next()?;
    Math::named(word).map(Op::Math).or_else(|| MIN_MAX.into_iter().find(|entry| entry.0 == word).map(|entry| entry.1))
}

pub fn attribute(context: &Context, name: &str, value: u64) -> Attribute {
    context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), value)
}

pub fn add_attributes(context: &Context, function: FunctionValue, op: &Op) {
    let add = |name: &str, value: u64| function.add_attribute(AttributeLoc::Function, attribute(context, name, value));
    add("nounwind", 0);
    add("willreturn", 0);
    match op {
        _ if op.orders_memory() || matches!(op, Op::Atomic(..)) => add("convergent", 0),
        // The result depends on which lanes are active, so LLVM must not merge or move the call as if it were pure.
        Op::Subgroup(_) | Op::Matrix(..) => {
            add("convergent", 0);
            add("memory", WRITES_HIDDEN);
        }
        Op::Keep => {}
        Op::Load(_) => add("memory", READS_HIDDEN),
        Op::Store(_) => add("memory", WRITES_HIDDEN),
        Op::Call(_) => add("memory", NO_MEMORY),
        _ => {
            add("memory", NO_MEMORY);
            add("speculatable", 0);
        }
    }
}
