//! Makes a group act as the one program that the user wrote, though each of its work-items runs that program.
//!
//! ```text
//! x = load p; store p, x + 1   =>   x = load p; barrier; if leader { store p, x + 1 }
//! ```
//!
//! One work-item makes each print, and each write of a single number. A barrier goes between any two accesses to global
//! memory of which one writes, since different work-items may make them.

use rustc_hash::FxHashSet;

use crate::ir::*;

/// The accesses to global memory that no barrier has yet ordered before what follows. Each is stronger than the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pending {
    Nothing,
    Reads,
    Writes,
}

impl Pending {
    fn of(op: &Op) -> Pending {
        match op.access() {
            Some(Access { space: Space::Global(_), .. }) if op.written().is_some() => Pending::Writes,
            Some(Access { space: Space::Global(_), .. }) => Pending::Reads,
            _ => Pending::Nothing,
        }
    }
}

pub fn act_once(function: &mut Function, allocs: &mut Allocations) {
    let used = used_values(&function.body);
    Builder::rebuild(function, |b, body| {
        let position = b.work_id(Id::LocalLinear, Type::I32);
        let is_leader = b.eq(position, Value::i32(0));
        Group { is_leader, allocs, used }.body(b, body, Pending::Nothing);
    });
}

struct Group<'a> {
    is_leader: Value,
    allocs: &'a mut Allocations,
    used: FxHashSet<Value>,
}

impl Group<'_> {
    fn body(&mut self, b: &mut Builder, body: Body, mut pending: Pending) {
        for mut stmt in body {
            if let Stmt::Inst(inst) = stmt {
                b.span = inst.span;
                pending = self.inst(b, inst, pending);
                continue;
            }
            let mut after = pending;
            stmt.bodies().for_each(|body| walk_insts(body, &mut |inst| after = after.max(Pending::of(&inst.op))));
            let at_start = if matches!(stmt, Stmt::Loop { .. }) { after } else { pending };
            stmt.bodies_mut().for_each(|body| *body = b.nested(|b| self.body(b, std::mem::take(body), at_start)));
            b.body.push(stmt);
            pending = after;
        }
    }

    fn inst(&mut self, b: &mut Builder, inst: Inst, pending: Pending) -> Pending {
        let own = Pending::of(&inst.op);
        let after = match (pending, own) {
            _ if matches!(inst.op, Op::Run(_, Run { is_first: false, .. })) => pending,
            (Pending::Writes, Pending::Reads | Pending::Writes) | (Pending::Reads, Pending::Writes) => {
                // In such a kernel, only a barrier of the device's scope makes writes to global memory visible.
                b.effect(Op::Barrier(if pending == Pending::Writes { Scope::Device } else { Scope::Group }), &[]);
                own
            }
            (Pending::Reads, _) if matches!(inst.op, Op::Barrier(_)) => Pending::Nothing,
            _ => pending.max(own),
        };
        match (&inst.op, inst.results.first()) {
            (&Op::Atomic(_, Access { storage, .. }, _), Some(&result)) if self.used.contains(&result.into()) => {
                self.share_result(b, inst, result, storage)
            }
            (Op::Atomic(..) | Op::Print(_), _) => b.when(self.is_leader, |b| b.push(inst)),
            (Op::Store(_), _) if own == Pending::Writes => b.when(self.is_leader, |b| b.push(inst)),
            _ => b.push(inst),
        }
        after
    }

    fn share_result(&mut self, b: &mut Builder, inst: Inst, result: Temp, storage: Storage) {
        let alloc = self.allocs.add(AllocationInfo::internal("old", storage, 1));
        let (access, place) = (Access { space: Space::Shared(alloc), storage }, Value::i32(0));
        b.effect(Op::Barrier(Scope::Group), &[]);
        b.when(self.is_leader, |b| {
            let old = b.typed(inst.op, &inst.args, result.ty);
            b.effect(Op::Store(access), &[place, old]);
        });
        b.effect(Op::Barrier(Scope::Group), &[]);
        let old = b.typed(Op::Load(access), &[place], result.ty);
        b.define(result, old);
    }
}
