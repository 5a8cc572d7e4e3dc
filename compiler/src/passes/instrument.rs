//! Makes a kernel tell the race checker or the profiler of each access, fence and barrier that the user wrote.
//!
//! ```text
//! x = load p   =>   x = load p; watch.0 p
//! ```

use rustc_hash::FxHashMap;

use crate::abi::watch::{Action, Event, Touch, Watch, Work};
use crate::analysis::effects::flops_of;
use crate::ir::*;
use crate::source::Sources;

/// Removes the declarations of private arrays, which only the race checker needs.
pub fn drop_declarations(function: &mut Function) {
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| b.body.extend((!matches!(inst.op, Op::Declare(..))).then_some(Stmt::Inst(inst))));
    });
}

/// Gives the events, which the kernel names by index.
pub fn instrument(function: &mut Function, sources: &Sources, watch: Watch) -> Vec<Event> {
    let (mut events, mut loads) = (Vec::<Event>::new(), FxHashMap::default());
    if watch == Watch::Costs {
        count_work(&mut function.body, sources, &mut events);
    }
    let is_wanted = |op: &Op| {
        watch == Watch::Races
            || op.access().is_some_and(|access| !matches!(access.space, Space::Private(_)))
            || matches!(op, Op::Barrier(_))
    };
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let Some(action) = action(&inst.op).filter(|_| is_wanted(&inst.op)) else { return b.push(inst) };
            let (index, place) = (events.len(), inst.args.first().copied().unwrap_or(Value::i64(0)));
            events.push(Event { action, span: inst.span, is_update: false });
            let key = (inst.op.access(), place, sources.line(inst.span).map(|line| (line.source, line.number)));
            match inst.op {
                Op::Load(_) => drop(loads.insert(key, index)),
                Op::Store(_) if let Some(&load) = loads.get(&key) => {
                    [load, index].into_iter().for_each(|half| events[half].is_update = true);
                }
                _ => {}
            }
            b.body.extend((!matches!(action, Action::Declare(..))).then(|| Stmt::Inst(inst.clone())));
            let place = b.bitcast(place, place.ty().integer());
            let place = b.convert(place, Sign::Unsigned, Type::I64);
            let Op::Atomic(Atomic::CompareExchange, access, order) = inst.op else {
                return b.effect(Op::Watch(index as u32), &[place]);
            };
            // One that fails only reads.
            let action = Action::Access(access, Touch::AtomicRead, Ordering { release: false, ..order });
            events.push(Event { action, span: inst.span, is_update: false });
            let [seen, expected] = [inst.results[0].into(), inst.args[1]].map(|own| b.bitcast(own, own.ty().integer()));
            let swapped = b.eq(seen, expected);
            let [then, otherwise] =
                [0, 1].map(|later| b.nested(|b| b.effect(Op::Watch(index as u32 + later), &[place])));
            b.branch(swapped, then, otherwise);
        });
    });
    events
}

/// Starts each stretch of code without branches with an event that says what it does.
fn count_work(body: &mut Body, sources: &Sources, events: &mut Vec<Event>) {
    let mut told_by = None;
    for mut stmt in std::mem::take(body) {
        match &stmt {
            Stmt::Inst(Inst { op: Op::Get(_) | Op::Set(_) | Op::Input(_) | Op::Id(_) | Op::Bitcast, .. }) => {}
            Stmt::Inst(inst) if let Some(line) = sources.line(inst.span) => {
                let told_by = *told_by.get_or_insert_with(|| {
                    let (op, args) = (Op::Watch(events.len() as u32), [Value::i64(0)][..].into());
                    body.push(Stmt::Inst(Inst { op, args, results: Default::default(), span: inst.span }));
                    events.len()
                });
                if events[told_by..].last().is_none_or(|last| sources.line(last.span) != Some(line)) {
                    let action = Action::Work(Work { told_by, ..Work::default() });
                    events.push(Event { action, span: inst.span, is_update: false });
                }
                if let Some(Event { action: Action::Work(work), .. }) = events.last_mut() {
                    work.instructions += 1;
                    work.flops += flops_of(inst);
                    work.doubles += if inst.args.iter().any(|arg| arg.ty() == Type::F64) { flops_of(inst) } else { 0 };
                    work.checks += u32::from(matches!(inst.op, Op::Check(_)));
                }
            }
            Stmt::Inst(_) => {}
            _ => told_by = None,
        }
        stmt.bodies_mut().for_each(|inner| count_work(inner, sources, events));
        body.push(stmt);
    }
}

fn action(op: &Op) -> Option<Action> {
    let relaxed = Ordering::relaxed(Scope::Device);
    Some(match *op {
        Op::Load(access) => Action::Access(access, Touch::Read, relaxed),
        Op::Store(access) => Action::Access(access, Touch::Write, relaxed),
        Op::Atomic(Atomic::Load, access, order) => Action::Access(access, Touch::AtomicRead, order),
        Op::Atomic(Atomic::Store, access, order) => Action::Access(access, Touch::AtomicWrite, order),
        Op::Atomic(_, access, order) => Action::Access(access, Touch::AtomicUpdate, order),
        Op::Fence(order) => Action::Fence(order),
        Op::Barrier(scope) => Action::Barrier(scope),
        Op::Subgroup(Subgroup::Barrier) => Action::SubgroupBarrier,
        Op::Declare(alloc, cells) => Action::Declare(alloc, cells),
        _ => return None,
    })
}
