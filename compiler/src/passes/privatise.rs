//! Privatises atomics: a group updates its own copy of a small array in shared memory, and merges that into the array once.
//!
//! ```text
//! atomic.add hist[k], 1   =>   clear totals; atomic.add totals[k], 1; for each k: atomic.add hist[k], totals[k]
//! ```
//!
//! Atomics on a few cache lines are serialised, so this removes most of the contention. The delay cannot be seen, provided
//! that the kernel updates the array in just one way, reads nothing of it, and does not order its accesses.

use super::lower::atomics::is_native;
use crate::abi::conditions::Binary::{Add, Mul, Sub};
use crate::abi::conditions::ConditionBuilder;
use crate::abi::target::Target;
use crate::analysis::effects;
use crate::ir::*;

/// The most bytes of all the copies. Past that, clearing and merging them costs more than it saves.
const BYTES: i64 = 40 << 10;
/// A copy of fewer cells is made this long, so that one variant serves all short arrays.
const LEAST_CELLS: i64 = 256;

/// An array whose updates go to shared memory.
pub struct Privatised {
    slot: u16,
    axes: u8,
    atomic: Atomic,
    totals: Access,
    /// Whether one thread keeps the totals for all the groups that it runs, as on the CPU.
    is_alone: bool,
}

pub fn privatise(
    function: &mut Function,
    allocs: &mut Allocations,
    conditions: &mut ConditionBuilder,
    target: &Target,
) -> Vec<Privatised> {
    let (touched, mut room) = (effects::touched(&function.body), BYTES.min(i64::from(target.shared_bytes) - 64));
    let mut privatised = Vec::new();
    for (slot, atomic, storage) in candidates(&function.body) {
        // A field of a record, or part of a complex number, may lie past the start of the array's last element.
        let array = conditions.sample.and_then(|sample| sample.array(slot));
        let Some(array) = array.filter(|array| array.itemsize == storage.size()) else { continue };
        let (axes, others) = (array.shape.len() as u8, touched.slots().filter(|&other| other != slot));
        let native = [Space::Global(Origins::of(slot)), Space::Shared(Allocation(0))]
            .map(|space| is_native(atomic, Access { space, storage }, target));
        let start = conditions.checkpoint();
        let is_apart = native == [true; 2] && others.into_iter().all(|other| conditions.want_disjoint(slot, other));
        let Some(cells) = is_apart.then(|| capacity(conditions, slot, axes, storage, room, target)).flatten() else {
            conditions.drop_required_since(start);
            continue;
        };
        room -= cells * i64::from(storage.size());
        let totals = Access {
            space: Space::Shared(allocs.add(AllocationInfo::internal("totals", storage, cells as u64))),
            storage,
        };
        privatised.push(Privatised { slot, axes, atomic, totals, is_alone: target.cpu.is_some() });
    }
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, mut inst| {
            let is_own = |array: &&Privatised| inst.op.written() == Some(Space::Global(Origins::of(array.slot)));
            if let Some(array) = privatised.iter().find(is_own) {
                inst.args[0] = array.cell_of(b, inst.args[0]);
                inst.op = Op::Atomic(array.atomic, array.totals, Ordering::relaxed(Scope::Group));
            }
            b.push(inst);
        });
    });
    privatised
}

/// Whether an operation lets a work-item tell when another's updates arrive.
pub fn is_ordered(op: &Op) -> bool {
    match op {
        Op::Atomic(.., ordering) if !ordering.is_relaxed() => true,
        _ => op.orders_memory() || op.access().is_some_and(|access| matches!(access.space, Space::Shared(_))),
    }
}

/// The arrays that are updated by one kind of atomic and nothing else, and whose old values are not used.
pub fn candidates(body: &[Stmt]) -> Vec<(u16, Atomic, Storage)> {
    if !any_op(body, |op| matches!(op, Op::Atomic(..))) || any_op(body, is_ordered) {
        return Vec::new();
    }
    let (used, mut accesses) = (used_values(body), Vec::new());
    walk_insts(body, &mut |inst| {
        if let Some(Access { space: Space::Global(origins), storage }) = inst.op.access() {
            let is_unread = !inst.results.iter().any(|&old| used.contains(&old.into()));
            let update = match inst.op {
                Op::Atomic(atomic, ..) if is_unread && atomic.combination(storage).is_some() => Some((atomic, storage)),
                _ => None,
            };
            accesses.push((origins, update));
        }
    });
    let candidate = |slot| {
        let mut own = accesses.iter().filter(|access| access.0.contains(slot));
        let first = *own.next().filter(|first| first.0 == Origins::of(slot))?;
        first.1.filter(|_| own.all(|other| *other == first)).map(|(atomic, storage)| (slot, atomic, storage))
    };
    effects::written(body).slots().filter_map(candidate).collect()
}

/// The cells of a copy that holds the array from its first element to its last, if that is worth having.
fn capacity(
    conditions: &mut ConditionBuilder,
    slot: u16,
    axes: u8,
    storage: Storage,
    room: i64,
    target: &Target,
) -> Option<i64> {
    let (size, zero) = (i64::from(storage.size()), conditions.constant(0));
    let mut bytes = conditions.constant(size);
    for axis in 0..axes {
        let (extent, stride) = (
            conditions.input(Input::Extent(slot, axis), Type::I64)?,
            conditions.input(Input::Stride(slot, axis), Type::I64)?,
        );
        let one = conditions.constant(1);
        let is_regular = conditions.want(one, extent) && conditions.want(zero, stride);
        (is_regular && conditions.want_multiple(Input::Stride(slot, axis), Type::I64, size)).then_some(())?;
        let last = conditions.with(Sub, extent, 1);
        let reach = conditions.binary(Mul, last, stride);
        bytes = conditions.binary(Add, bytes, reach);
    }
    let most = conditions.constant(room);
    (conditions.want(bytes, most) && conditions.want_items(target.saturation)).then_some(())?;
    let round_up = |bytes: i64| (bytes as u64).next_multiple_of((LEAST_CELLS * size) as u64).min(room as u64) as i64;
    Some(conditions.ceiling(bytes, round_up) / size)
}

/// Every invocation must run this first.
pub fn clear(b: &mut Builder, arrays: &[Privatised]) {
    for array in arrays {
        array.each_cell(b, |b, cell| b.effect(Op::Store(array.totals), &[cell, array.identity()]));
    }
    synchronise(b, arrays);
}

/// Every invocation must run this last.
pub fn merge(b: &mut Builder, arrays: &[Privatised]) {
    synchronise(b, arrays);
    arrays.iter().for_each(|array| array.each_cell(b, |b, cell| array.merge_cell(b, cell)));
}

fn synchronise(b: &mut Builder, arrays: &[Privatised]) {
    if arrays.iter().any(|array| !array.is_alone) {
        b.effect(Op::Barrier(Scope::Group), &[]);
    }
}

impl Privatised {
    /// The operand that leaves an element as it is.
    fn identity(&self) -> Value {
        let ty = self.totals.storage.register();
        let sign_bit = 1 << (ty.bits() - 1);
        Value::Const(Const::new(
            ty,
            match self.atomic {
                Atomic::Add if ty.is_float() => sign_bit,
                Atomic::Max(Sign::Signed) => sign_bit,
                Atomic::Min(Sign::Signed) => !sign_bit,
                Atomic::Min(Sign::Unsigned) | Atomic::And => u64::MAX,
                _ => 0,
            },
        ))
    }

    fn cell_of(&self, b: &mut Builder, place: Value) -> Value {
        let start = b.input(Input::Address(self.slot), Type::Ptr);
        let [place, start] = [place, start].map(|address| b.bitcast(address, Type::I64));
        let offset = b.sub(place, start);
        let offset = b.convert(offset, Sign::Unsigned, Type::I32);
        let cell = b.op(Op::Div(Sign::Unsigned), &[offset, Value::i32(self.totals.storage.size() as i32)]);
        b.convert(cell, Sign::Unsigned, Type::I64)
    }

    /// A cell that no update reached may lie between the array's elements, so it must be skipped.
    fn merge_cell(&self, b: &mut Builder, cell: Value) {
        let (storage, ty) = (self.totals.storage, self.totals.storage.register());
        let total = b.typed(Op::Load(self.totals), &[cell], ty);
        let [bits, identity] = [total, self.identity()].map(|value| b.bitcast(value, ty.integer()));
        let was_updated = b.ne(bits, identity);
        b.when(was_updated, |b| {
            let (start, offset) =
                (b.input(Input::Address(self.slot), Type::Ptr), b.mul(cell, Value::i32(storage.size() as i32)));
            let offset = b.convert(offset, Sign::Unsigned, Type::I64);
            let (place, access) =
                (b.add(start, offset), Access { space: Space::Global(Origins::of(self.slot)), storage });
            b.typed(Op::Atomic(self.atomic, access, Ordering::relaxed(Scope::Device)), &[place, total], ty);
        });
    }

    /// The cells from the array's first element to its last.
    fn length(&self, b: &mut Builder) -> Value {
        let bytes = (0..self.axes).fold(Value::i32(0), |bytes, axis| {
            let [extent, stride] =
                [Input::Extent, Input::Stride].map(|input| b.input(input(self.slot, axis), Type::I32));
            let last = b.sub(extent, Value::i32(1));
            let reach = b.mul(last, stride);
            b.add(bytes, reach)
        });
        let last = b.op(Op::Div(Sign::Unsigned), &[bytes, Value::i32(self.totals.storage.size() as i32)]);
        b.add(last, Value::i32(1))
    }

    /// Shares the array's cells out among the group.
    fn each_cell(&self, b: &mut Builder, work: impl FnOnce(&mut Builder, Value)) {
        let length = self.length(b);
        if self.is_alone {
            let cell = b.temp(Type::I32);
            return b.count(cell, length, |b| work(b, cell.into()));
        }
        let (next, label, first) = (b.var(Type::I32), b.label(), b.work_id(Id::LocalLinear, Type::I32));
        b.set(next, first);
        let body = b.nested(|b| {
            let cell = b.get(next);
            let is_done = b.le(length, cell);
            b.when(is_done, |b| b.exit(label));
            work(b, cell);
            let group = (0..3).fold(Value::i32(1), |items, axis| {
                let size = b.input(Input::LocalSize(axis), Type::I32);
                b.mul(items, size)
            });
            let after = b.add(cell, group);
            b.set(next, after);
        });
        b.repeat(label, None, body);
    }
}
