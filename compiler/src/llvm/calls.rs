//! The functions that stand for operations in LLVM IR: their names, and what LLVM may assume of them.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::values::FunctionValue;

use crate::ir::{Input, Math, Op, Sign, Space, Type};
use crate::roots::Roots;

/// The encodings of `memory(none)`, `memory(inaccessiblemem: read)` and `memory(inaccessiblemem: readwrite)`.
const NO_MEMORY: u64 = 0;
const READS_HIDDEN: u64 = 1 << 2;
const WRITES_HIDDEN: u64 = 3 << 2;

const EXTREMES: [(&str, Op); 4] = [
    ("smin", Op::Min(Sign::Signed)),
    ("smax", Op::Max(Sign::Signed)),
    ("umin", Op::Min(Sign::Unsigned)),
    ("umax", Op::Max(Sign::Unsigned)),
];

/// LLVM's name for the least or the greatest of two integers.
pub fn extreme(op: &Op) -> Option<&'static str> {
    EXTREMES.iter().find(|entry| entry.1 == *op).map(|entry| entry.0)
}

/// The words of a value's debug form, as in `add.signed`.
fn words(value: &impl std::fmt::Debug) -> String {
    let text = format!("{value:?}").to_lowercase();
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(".")
}

/// `ty` is that of the first operand.
pub fn name(op: &Op, ty: Type, roots: &Roots) -> String {
    let space = |space: Space| match space.root() {
        Some(root) => format!("{}.{}", roots[root].name, root.0),
        None if space == Space::Status => "status".to_owned(),
        None => "global".to_owned(),
    };
    let ty = ty.name();
    let described = match op {
        Op::Call(routine) => return routine.function.name.clone(),
        _ if let Some(name) = extreme(op) => return format!("llvm.{name}.{ty}"),
        Op::Math(
            math @ (Math::Abs
            | Math::Sqrt
            | Math::Fma
            | Math::Floor
            | Math::Ceil
            | Math::Trunc
            | Math::RoundEven
            | Math::BitCount),
        ) => {
            return format!("llvm.{}.{ty}", math.name());
        }
        Op::Math(math) => format!("{}.{ty}", math.name()),
        Op::Load(access) => format!("load.{}", space(access.space)),
        Op::Store(access) => format!("store.{}", space(access.space)),
        Op::Atomic(atomic, access, ordering) => {
            let order = [["relaxed", "release"], ["acquire", "acq_rel"]][usize::from(ordering.acquire)]
                [usize::from(ordering.release)];
            format!(
                "atomic.{}.{}.{}.{order}.{}",
                words(atomic),
                space(access.space),
                words(&access.storage),
                words(&ordering.scope)
            )
        }
        Op::Keep => format!("return.{ty}"),
        Op::Subgroup(_) => format!("{}.{ty}", words(op)),
        _ => words(op),
    };
    format!("lapilli.{described}")
}

/// The operation behind a function whose name alone says what it is. LLVM's passes and cached modules bring these.
pub fn named(name: &str) -> Option<Op> {
    let word = name.strip_prefix("llvm.").or(name.strip_prefix("lapilli."))?.split('.').next()?;
    Math::named(word).map(Op::Math).or_else(|| EXTREMES.into_iter().find(|entry| entry.0 == word).map(|entry| entry.1))
}

pub fn attribute(context: &Context, name: &str, value: u64) -> Attribute {
    context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), value)
}

pub fn add_attributes(context: &Context, function: FunctionValue, op: &Op) {
    let add = |name: &str, value: u64| function.add_attribute(AttributeLoc::Function, attribute(context, name, value));
    add("nounwind", 0);
    add("willreturn", 0);
    match op {
        Op::Barrier(_) | Op::Atomic(..) | Op::Fence(_) => add("convergent", 0),
        // A subgroup operation depends on who runs it, so it must not be shared or moved as a pure one could be.
        Op::Subgroup(_) => {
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

pub fn input_name(input: Input, slot_names: &[String]) -> String {
    let slot = |slot: u16| slot_names.get(usize::from(slot)).map_or("", String::as_str);
    match input {
        Input::Address(index) | Input::Scalar(index, 0) => slot(index).to_owned(),
        Input::Scalar(index, _) => format!("{}.imag", slot(index)),
        Input::Extent(index, axis) | Input::LocalExtent(index, axis) => format!("{}.shape.{axis}", slot(index)),
        Input::Stride(index, axis) => format!("{}.stride.{axis}", slot(index)),
        other => words(&other),
    }
}
