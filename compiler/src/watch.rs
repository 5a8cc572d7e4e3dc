//! What a kernel tells the race checker: each access, fence and barrier that the user wrote.

use std::ffi::c_void;

use rustc_hash::FxHashMap;

use crate::ir::*;
use crate::launch::Launch;
use crate::source::{Sources, Span};
use crate::variant::{Variant, local_elements};

/// A watcher starts with one of these. Bit `n` of `lanes` is set if the work-item `first + n` of the group takes part.
/// Its place is then `start + n * stride`, or if the stride is [`SCATTERED`], item `n` of the array at `start`. A place
/// is an address in global memory, and a cell's index in a root.
pub type Hook = unsafe extern "C" fn(watcher: *mut c_void, event: u32, first: u64, lanes: u64, start: u64, stride: i64);

pub const SCATTERED: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    AtomicRead,
    /// An atomic that does not depend on the old value.
    AtomicWrite,
    AtomicUpdate,
}

impl Touch {
    #[inline]
    pub fn writes(self) -> bool {
        !matches!(self, Touch::Read | Touch::AtomicRead)
    }

    #[inline]
    pub fn reads(self) -> bool {
        !matches!(self, Touch::Write | Touch::AtomicWrite)
    }

    #[inline]
    pub fn is_atomic(self) -> bool {
        !matches!(self, Touch::Read | Touch::Write)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Access(Access, Touch, Ordering),
    Fence(Ordering),
    /// Told once the barrier has been passed.
    Barrier(Scope),
    /// This many cells of a private root are unset again.
    Declare(Root, u64),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub action: Action,
    pub span: Span,
    /// Whether it is half of an update such as `a[i] += 1`.
    pub is_update: bool,
}

pub(crate) fn drop_declarations(function: &mut Function) {
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| b.body.extend((!matches!(inst.op, Op::Declare(..))).then_some(Stmt::Inst(inst))));
    });
}

pub(crate) fn instrument(function: &mut Function, sources: &Sources) -> Vec<Event> {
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
        Op::Declare(root, cells) => Action::Declare(root, cells),
        _ => return None,
    })
}

impl Variant {
    pub fn root_cells(&self, root: Root, launch: &Launch) -> u64 {
        self.unit.roots.measure(Input::RootLength(root), |slot| Some(local_elements(launch, slot))).unwrap_or(0)
    }

    /// The element that holds a cell of a root, as the user would write it.
    pub fn name_cell(&self, root: Root, cell: u64, launch: &Launch) -> String {
        let roots = &self.unit.roots;
        let base =
            |member| roots.measure(Input::RootBase(member), |slot| Some(local_elements(launch, slot))).unwrap_or(0);
        let member = roots.members(root).filter(|&member| base(member) <= cell).last().unwrap_or(root);
        let info = &roots[member];
        let shape = info.accessor.and_then(|slot| launch.local_shape(slot)).unwrap_or(&info.shape);
        let (mut rest, mut indices) = ((cell - base(member)) / info.element_cells.max(1), vec![0; shape.len()]);
        for (index, &extent) in indices.iter_mut().zip(shape).rev() {
            (*index, rest) = (rest % extent.max(1) as u64, rest / extent.max(1) as u64);
        }
        let unnamed = || self.typed.sources.text(info.span);
        subscripted(if info.name.is_empty() { unnamed() } else { &info.name }, &indices)
    }

    /// The element at an address, of the first of these arrays that has one there.
    pub fn name_address(&self, origins: Origins, address: u64, launch: &Launch) -> String {
        let named = |slot: u16| {
            Some(subscripted(self.typed.slot_names.get(usize::from(slot))?, &launch.array(slot)?.indices_at(address)?))
        };
        origins.slots().find_map(named).unwrap_or_else(|| format!("the byte at {address:#x}"))
    }
}

fn subscripted(name: &str, indices: &[u64]) -> String {
    let indices: Vec<_> = indices.iter().map(u64::to_string).collect();
    format!("{name}[{}]", if indices.is_empty() { "()".to_owned() } else { indices.join(", ") })
}
