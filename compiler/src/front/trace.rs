//! Makes one work-item report each line that it runs, with the values that it assigns.
//!
//! Typing emits a step as a print. [`restrict`] then limits those to the work-item, and bounds them in loops.

use std::sync::Arc;

use super::index::Window;
use super::private::constant_shape;
use super::value::{Tag, Val, View};
use super::{Res, Scope};
use crate::host::Role;
use crate::ir::dtype::Element;
use crate::ir::{Builder, Function, Id, Message, Op, Piece, Space, Type, Value};
use crate::limits;

/// The most elements of a private array that a step shows.
const SHOWN_ELEMENTS: i64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Traced {
    /// The work-item, on each axis of the grid.
    pub position: [u64; 3],
    /// Whether steps read small private arrays. The race checker would report that of an array that is not yet set.
    pub shows_elements: bool,
}

/// A value as text, with the numbers that fill it.
#[derive(Default)]
struct Shown {
    pieces: Vec<Piece>,
    values: Vec<Value>,
}

impl Shown {
    fn push(&mut self, text: &str) {
        self.pieces.push(Piece::Text(text.to_owned()));
    }
}

impl Scope<'_, '_> {
    fn traced(&self) -> Option<Traced> {
        self.typer.probes.traced.filter(|_| self.def.info.role != Role::Library && !self.typer.is_in_library())
    }

    /// Notes that the current line runs, and what it gives, such as its condition.
    pub(super) fn trace_line(&mut self, outcome: Option<&Val>) -> Res<()> {
        self.step(None, outcome)
    }

    pub(super) fn trace_assignment(&mut self, name: &str, val: &Val) -> Res<()> {
        self.step(Some(name), Some(val))
    }

    /// Notes a store, with the value as the destination holds it.
    pub(super) fn trace_store(&mut self, target: &str, destination: &View, val: &Val) -> Res<()> {
        let stored = match (val.as_number(), &destination.element) {
            _ if self.traced().is_none() => return Ok(()),
            (Some(number), Element::Number(dtype)) => self.cast_to(number, *dtype)?.into(),
            _ if matches!(destination.space, Space::Private(_)) => destination.clone().into(),
            _ => val.clone(),
        };
        self.trace_assignment(target, &stored)
    }

    fn step(&mut self, name: Option<&str>, val: Option<&Val>) -> Res<()> {
        let Some(traced) = self.traced() else { return Ok(()) };
        let mut shown = Shown { pieces: vec![Piece::Step(name.map(str::to_owned))], values: Vec::new() };
        val.map_or(Ok(()), |val| self.show(&mut shown, val, traced))?;
        if let Some(val) = val.filter(|_| shown.values.len() >= limits::MESSAGE_VALUES) {
            shown.pieces.truncate(1);
            shown.values.clear();
            shown.push(&val.describe());
        }
        self.b.effect(Op::Print(Arc::new(Message { exception: None, pieces: shown.pieces })), &shown.values);
        Ok(())
    }

    fn show(&mut self, shown: &mut Shown, val: &Val, traced: Traced) -> Res<()> {
        let (items, brackets) = match (val, val.as_number()) {
            (_, Some(number)) => {
                shown.pieces.push(Piece::number(number.ty));
                shown.values.extend(Val::from(number).leaves().into_iter().map(|leaf| self.b.observe(leaf)));
                return Ok(());
            }
            (Val::Compound(Tag::Tuple(_) | Tag::Struct(_), items), _) => {
                shown.push(val.class().map_or("", |class| &class.name));
                let items = (0..items.len()).map(|index| self.read_field(val, index)).collect::<Res<Vec<_>>>()?;
                let end = if items.len() == 1 && val.class().is_none() { ",)" } else { ")" };
                (items, ["(", end])
            }
            (Val::View(view), _) if traced.shows_elements && is_small(view) => (self.expand_view(view)?, ["[", "]"]),
            _ => {
                shown.push(&val.describe());
                return Ok(());
            }
        };
        shown.push(brackets[0]);
        for (index, item) in items.iter().enumerate() {
            shown.push(if index > 0 { ", " } else { "" });
            self.show(shown, item, traced)?;
        }
        shown.push(brackets[1]);
        Ok(())
    }

    /// The elements or rows of a view whose shape is constant.
    fn expand_view(&mut self, view: &View) -> Res<Vec<Val>> {
        let item = |index| {
            let mut window = Window::arranged(&view.shape, (1..view.shape.len()).map(Some));
            window.starts[0] = Value::i64(index);
            let part = self.view_window(view, &window);
            if part.shape.is_empty() { self.load(&part) } else { Ok(part.into()) }
        };
        (0..view.shape[0].known().unwrap_or(0)).map(item).collect()
    }
}

fn is_small(view: &View) -> bool {
    matches!((view.space, &view.element), (Space::Private(_), Element::Number(_)))
        && constant_shape(&view.shape).is_some_and(|shape| {
            !shape.is_empty() && shape.iter().map(|&extent| extent.max(1)).product::<i64>() <= SHOWN_ELEMENTS
        })
}

/// Makes each step conditional on the work-item, and on how often it has been made.
pub(super) fn restrict(function: &mut Function, traced: Traced, is_of_groups: bool) {
    Builder::rebuild(function, |b, body| {
        let is_traced = (0..3).fold(Value::TRUE, |is_traced, axis| {
            let id = b.work_id(if is_of_groups { Id::Group(axis) } else { Id::Global(axis) }, Type::I64);
            let is_here = b.eq(id, Value::i64(traced.position[usize::from(axis)] as i64));
            b.and(is_traced, is_here)
        });
        // The one step past the limit tells the host that more were left out.
        let last = Value::i32(limits::TRACED_REPEATS as i32);
        let first = b.select(is_traced, Value::i32(0), Value::i32(i32::MAX));

        let (mut counters, start) = (Vec::new(), Message { exception: None, pieces: vec![Piece::Start] });
        b.when(is_traced, |b| b.effect(Op::Print(Arc::new(start)), &[Value::i32(0)]));
        let steps = b.nested(|b| {
            b.expand(body, &mut |b, mut inst| {
                if !matches!(&inst.op, Op::Print(message) if message.is_of_trace()) {
                    return b.push(inst);
                }
                let counter = b.var(Type::I32);
                counters.push(counter);
                let earlier = b.get(counter);
                let is_shown = b.le(earlier, last);
                b.when(is_shown, |b| {
                    let next = b.add(earlier, Value::i32(1));
                    b.set(counter, next);
                    inst.args.insert(0, earlier);
                    b.push(inst);
                });
            });
        });
        counters.into_iter().for_each(|counter| b.set(counter, first));
        b.body.extend(steps);
    });
}
