//! Atomics and fences: SYCL's `AtomicRef`, and the CUDA-style functions of `lapilli.atomic`.

use super::call::Args;
use super::effects::Effect;
use super::value::{Number, Tag, Val, View};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Element, Kind, Scalar};
use crate::ir::{Access, Atomic, Op, Ordering, Scope as MemoryScope, Space, Value};
use crate::syntax::UnaryOp;

named_enum! {
    /// An atomic operation, with its name in the module `lapilli.atomic`.
    AtomicOp {
        Add = "add", Sub = "sub", Min = "min", Max = "max", And = "and_", Or = "or_", Xor = "xor", Exchange = "exch",
        Load = "load", Store = "store", CompareExchange = "cas",
    }
}
use AtomicOp::*;

/// The methods of an `AtomicRef`.
#[rustfmt::skip]
pub const METHODS: [(&str, AtomicOp); 11] = [
    ("fetch_add", Add), ("fetch_sub", Sub), ("fetch_min", Min), ("fetch_max", Max),
    ("fetch_and", And), ("fetch_or", Or), ("fetch_xor", Xor),
    ("exchange", Exchange), ("load", Load), ("store", Store), ("compare_exchange", CompareExchange),
];

/// The members of `AddressSpace` that an `AtomicRef` can name.
const GLOBAL: i64 = 1;
const LOCAL: i64 = 3;
const GENERIC: i64 = 4;

impl Scope<'_, '_> {
    pub(super) fn memory_scope(&mut self, val: &Val, default: MemoryScope) -> Res<MemoryScope> {
        if *val == Val::None {
            return Ok(default);
        }
        match self.constant(val, "a memory scope")? {
            0 | 1 => Ok(MemoryScope::Subgroup),
            2 => Ok(MemoryScope::Group),
            3 | 4 => Ok(MemoryScope::Device),
            other => self.refuse(format!("{other} is not a MemoryScope")),
        }
    }

    fn ordering(&mut self, order: &Val, scope: &Val) -> Res<Ordering> {
        let scope = self.memory_scope(scope, MemoryScope::Device)?;
        let (acquire, release) = match if *order == Val::None { 0 } else { self.constant(order, "a memory order")? } {
            0 => (false, false),
            1 => (true, false),
            3 => (false, true),
            4 | 5 => (true, true),
            _ => {
                return self.refuse_with(
                    "this memory order is not supported",
                    "Use `MemoryOrder.ACQUIRE` in place of consume.",
                );
            }
        };
        Ok(Ordering { acquire, release, scope })
    }

    pub(super) fn atomic_fence(&mut self, name: &str, args: Args) -> Res<Val> {
        let [order, scope] = self.take(name, args, ["memory_order", "memory_scope"])?;
        let ordering = self.ordering(&order, &scope)?;
        if !ordering.is_relaxed() {
            self.b.effect(Op::Fence(ordering), &[]);
            self.note_effect(Effect::Synchronisation);
        }
        Ok(Val::None)
    }

    pub(super) fn atomic_ref(&mut self, name: &str, args: Args) -> Res<Val> {
        let array_name = args.first_text.clone();
        let names = ["ref", "index", "memory_order?", "memory_scope?", "address_space?"];
        let [array, index, order, scope, space] = self.take(name, args, names)?;
        let view = self.atomic_target(&array, &index, &array_name)?;
        let (actual, shown) =
            if matches!(view.space, Space::Shared(_)) { (LOCAL, "LOCAL") } else { (GLOBAL, "GLOBAL") };
        if space != Val::None && ![actual, GENERIC].contains(&self.constant(&space, "an address space")?) {
            let message = format!("`{array_name}` is not in this address space");
            return self.refuse_with(message, format!("It is in `AddressSpace.{shown}`."));
        }
        Ok(Val::compound(Tag::AtomicRef(self.ordering(&order, &scope)?), [view.into()]))
    }

    /// A function of `lapilli.atomic`, which takes an array, an index and the operands.
    pub(super) fn atomic_function(&mut self, op: AtomicOp, name: &str, args: Args) -> Res<Val> {
        let array_name = args.first_text.clone();
        let args = match op {
            CompareExchange => self.take(name, args, ["array", "index", "expected", "value"])?.to_vec(),
            _ => self.take(name, args, ["array", "index", "value"])?.to_vec(),
        };
        let view = self.atomic_target(&args[0], &args[1], &array_name)?;
        self.atomic(&view, Ordering::relaxed(MemoryScope::Device), op, &args[2..], &array_name)
    }

    pub(super) fn atomic_method(
        &mut self,
        view: &View,
        order: Ordering,
        op: AtomicOp,
        name: &str,
        args: Args,
    ) -> Res<Val> {
        let operands = match op {
            CompareExchange => return self.compare_exchange(view, order, args),
            Load => self.take(name, args, [])?.to_vec(),
            _ => self.take(name, args, ["val"])?.to_vec(),
        };
        self.atomic(view, order, op, &operands, "the AtomicRef's array")
    }

    fn compare_exchange(&mut self, view: &View, ordering: Ordering, mut args: Args) -> Res<Val> {
        let name = args.first_text.clone();
        // numba-dpex's compiled code has another name for this parameter than its Python does.
        args.keywords.iter_mut().filter(|own| &*own.0 == "expected_ref").for_each(|own| own.0 = "expected".into());
        let [expected, desired, index] =
            self.take("compare_exchange", args, ["expected", "desired", "expected_idx?"])?;
        let index = if index == Val::None { Val::int(Value::i64(0)) } else { index };
        let (holder, true) = self.locate(&expected, &index, &name)? else {
            return self.refuse("`expected_idx` must pick one element of `expected`");
        };
        let operands = [self.load(&holder)?, desired];
        let seen = self.atomic(view, ordering, CompareExchange, &operands, "the AtomicRef's array")?;
        // The device compares bits, so the result must as well.
        let ty = Scalar::of(self.dtype_of(&view.element)?);
        let mut bits = Vec::new();
        for val in [&operands[0], &seen] {
            let value = self.number_as(val, "`expected`", ty)?.re;
            bits.push(self.b.bitcast(value, value.ty().integer()));
        }
        let succeeded = self.b.eq(bits[0], bits[1]);
        let (on_failure, _) = self.nested(|this| this.store(&holder, seen, &name))?;
        self.b.branch(succeeded, Vec::new(), on_failure);
        Ok(Val::bool(succeeded))
    }

    fn atomic_target(&mut self, array: &Val, index: &Val, name: &str) -> Res<View> {
        if !matches!(array, Val::View(view) if !matches!(view.space, Space::Private(_))) {
            let message = format!("an atomic needs an array in global or local memory, not {}", array.describe());
            return self.refuse_with(message, "Pass the array and the index separately.");
        }
        let (view, is_element) = self.locate(array, index, name)?;
        match view.element {
            _ if !is_element => {
                self.refuse_with("an atomic works on one element", "Give an index for every axis, as a tuple.")
            }
            Element::Number(DType::I32 | DType::U32 | DType::I64 | DType::U64 | DType::F32 | DType::F64) => {
                if u32::from(view.alignment) < view.element.size() {
                    return self.refuse_with(
                        "an atomic needs an aligned element",
                        "Make the dtype with `align=True`, in a device array.",
                    );
                }
                Ok(view)
            }
            _ => self.refuse(format!("an atomic needs 32- or 64-bit integers or floats, not {}", view.element)),
        }
    }

    fn atomic(
        &mut self,
        view: &View,
        mut ordering: Ordering,
        op: AtomicOp,
        operands: &[Val],
        array_name: &str,
    ) -> Res<Val> {
        let dtype = self.dtype_of(&view.element)?;
        let ty = Scalar::of(dtype);
        let mut args = vec![view.place];
        for operand in operands {
            let number = self.number_as(operand, "the operand of an atomic", ty)?;
            args.push(if op == Sub { self.unary_number(UnaryOp::Minus, number)? } else { number }.re);
        }
        let op = match op {
            And | Or | Xor if dtype.kind() == Kind::Float => {
                return self.refuse(format!("atomic `{}` needs integers, not {ty}", op.name().trim_end_matches('_')));
            }
            Add | Sub => Atomic::Add,
            Min => Atomic::Min(dtype.sign()),
            Max => Atomic::Max(dtype.sign()),
            And => Atomic::And,
            Or => Atomic::Or,
            Xor => Atomic::Xor,
            Exchange => Atomic::Exchange,
            Load => Atomic::Load,
            Store => Atomic::Store,
            CompareExchange => Atomic::CompareExchange,
        };
        ordering.acquire &= op != Atomic::Store;
        ordering.release &= op != Atomic::Load;
        if let Space::Shared(_) = view.space {
            ordering.scope = ordering.scope.min(MemoryScope::Group);
        }
        if op != Atomic::Load {
            self.check_writable(view, array_name);
        }
        if ordering.acquire {
            self.note_effect(Effect::Synchronisation);
        }
        let atomic = Op::Atomic(op, Access { space: view.space, storage: dtype.storage() }, ordering);
        if op == Atomic::Store {
            self.b.effect(atomic, &args);
            return Ok(Val::None);
        }
        let old = Number::new(ty, self.b.typed(atomic, &args, dtype.register()));
        Ok(self.cast(old, dtype.read())?.into())
    }
}
