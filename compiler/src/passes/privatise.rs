//! Privatises atomics: a group adds into its own copy of a small array in shared memory, and adds that to the array once.
//!
//! ```text
//! atomic.add hist[k], 1   =>   clear totals; atomic.add totals[k], 1; for each k: atomic.add hist[k], totals[k]
//! ```
//!
//! Atomics on a few cache lines are serialised, so this removes most of the contention. Integer sums do not depend on
//! order, so the delay cannot be seen, provided that the kernel neither reads the array nor orders its accesses.

use crate::abi::conditions::ConditionBuilder;
use crate::abi::target::{Feature, Target};
use crate::analysis::effects;
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

/// The most elements for which clearing and reading the totals costs less than it saves.
const CELLS: i64 = 1024;

/// An array whose additions go to shared memory.
pub struct Privatised {
    slot: u16,
    totals: Access,
    /// Whether one thread keeps the totals for all the groups that it runs, as on the CPU.
    is_alone: bool,
}

pub fn privatise(
    function: &mut Function,
    allocs: &mut Allocations,
    conditions: &mut ConditionBuilder,
    target: &Target,
) -> Option<Privatised> {
    let (slot, storage) = candidate(function)?;
    let size = i64::from(storage.size());
    let others = effects::touched(&function.body).slots().filter(|&other| other != slot);
    let is_vector = conditions.sample?.array(slot)?.shape.len() == 1;
    let has_atomics = storage == Storage::I32 || target.has(Feature::SharedAtomic64);
    let suits = |conditions: &mut ConditionBuilder| {
        let (length, most) = (conditions.input(Input::Extent(slot, 0), Type::I64), conditions.constant(CELLS));
        conditions.want_items(target.saturation)
            && length.is_some_and(|length| conditions.want(length, most))
            && conditions.want_equal(Input::Stride(slot, 0), size)
            && others.into_iter().all(|other| conditions.want_disjoint(slot, other))
    };
    (is_vector && has_atomics && conditions.all(suits)).then_some(())?;

    let info = AllocationInfo::internal("totals", storage, CELLS as u64);
    let totals = Access { space: Space::Shared(allocs.add(info)), storage };
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, mut inst| {
            if inst.op.written() == Some(Space::Global(Origins::of(slot))) {
                let start = b.input(Input::Address(slot), Type::Ptr);
                let [place, start] = [inst.args[0], start].map(|address| b.bitcast(address, Type::I64));
                let offset = b.sub(place, start);
                inst.args[0] = b.op(Op::Div(Sign::Unsigned), &[offset, Value::i64(size)]);
                inst.op = Op::Atomic(Atomic::Add, totals, Ordering::relaxed(Scope::Group));
            }
            b.push(inst);
        });
    });
    Some(Privatised { slot, totals, is_alone: target.cpu.is_some() })
}

/// An array that is only added to, somewhere at an index that comes from memory, and whose old values are not used.
fn candidate(function: &Function) -> Option<(u16, Storage)> {
    let is_ordered = |op: &Op| match op {
        Op::Atomic(.., ordering) if !ordering.is_relaxed() => true,
        _ => {
            matches!(op, Op::Barrier(_) | Op::Fence(_))
                || matches!(op.access(), Some(Access { space: Space::Shared(_), .. }))
        }
    };
    if any_op(&function.body, is_ordered) || !any_op(&function.body, |op| matches!(op, Op::Atomic(Atomic::Add, ..))) {
        return None;
    }
    let loaded = Uniformity::of_loads(function);
    let (used, mut accesses) = (used_values(&function.body), Vec::new());
    walk_insts(&function.body, &mut |inst| accesses.extend(inst.op.access().map(|access| (inst, access))));
    accesses.iter().filter(|(inst, _)| loaded.mask(inst.args[0]) != 0).find_map(|&(_, access)| {
        let Space::Global(origins) = access.space else { return None };
        let slot = origins.slots().next().filter(|&slot| origins == Origins::of(slot))?;
        let is_plain_sum = |(inst, other): &(&Inst, Access)| match other.space {
            Space::Global(origins) if origins.contains(slot) => {
                *other == access
                    && matches!(inst.op, Op::Atomic(Atomic::Add, ..))
                    && !used.contains(&inst.results[0].into())
            }
            _ => true,
        };
        (access.storage.register().is_integer() && accesses.iter().all(is_plain_sum)).then_some((slot, access.storage))
    })
}

impl Privatised {
    /// Every invocation must run this first.
    pub fn clear(&self, b: &mut Builder) {
        self.each_cell(b, |b, cell| {
            b.effect(Op::Store(self.totals), &[cell, Value::zero(self.totals.storage.register())])
        });
        self.synchronise(b);
    }

    fn synchronise(&self, b: &mut Builder) {
        if !self.is_alone {
            b.effect(Op::Barrier(Scope::Group), &[]);
        }
    }

    /// Every invocation must run this last.
    pub fn flush(&self, b: &mut Builder) {
        let (storage, ty) = (self.totals.storage, self.totals.storage.register());
        self.synchronise(b);
        self.each_cell(b, |b, cell| {
            let total = b.typed(Op::Load(self.totals), &[cell], ty);
            let counts = b.ne(total, Value::zero(ty));
            b.when(counts, |b| {
                let (start, offset) =
                    (b.input(Input::Address(self.slot), Type::Ptr), b.mul(cell, Value::i32(storage.size() as i32)));
                let offset = b.convert(offset, Sign::Unsigned, Type::I64);
                let (place, access) =
                    (b.add(start, offset), Access { space: Space::Global(Origins::of(self.slot)), storage });
                b.typed(Op::Atomic(Atomic::Add, access, Ordering::relaxed(Scope::Device)), &[place, total], ty);
            });
        });
    }

    /// Shares the array's cells out among the group.
    fn each_cell(&self, b: &mut Builder, work: impl FnOnce(&mut Builder, Value)) {
        if self.is_alone {
            let length = b.input(Input::Extent(self.slot, 0), Type::I32);
            let cell = b.temp(Type::I32);
            return b.count(cell, length, |b| work(b, cell.into()));
        }
        let (next, label, first) = (b.var(Type::I32), b.label(), b.work_id(Id::LocalLinear, Type::I32));
        b.set(next, first);
        let body = b.nested(|b| {
            let (cell, length) = (b.get(next), b.input(Input::Extent(self.slot, 0), Type::I32));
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
