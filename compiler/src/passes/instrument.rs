//! Makes a kernel tell the race checker of each access, fence and barrier that the user wrote.
//!
//! ```text
//! x = load p   =>   x = load p; watch.0 p
//! ```

use rustc_hash::FxHashMap;

use crate::abi::watch::{Action, Event, Touch};
use crate::ir::*;
use crate::source::Sources;

/// Removes the declarations of private arrays, which only the race checker needs.
pub fn drop_declarations(function: &mut Function) {
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| b.body.extend((!matches!(inst.op, Op::Declare(..))).then_some(Stmt::Inst(inst))));
    });
}

/// Gives the events, which the kernel names by index.
pub fn instrument(function: &mut Function, sources: &Sources) -> Vec<Event> {
    let (mut events, mut loads) = (Vec::<Event>::new(), FxHashMap::default());
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let Some(action) = action(&inst.op) else { return b.push(inst) };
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
        Op::Declare(alloc, cells) => Action::Declare(alloc, cells),
        _ => return None,
    })
}
