//! Keeps an array assignment right when its destination shares memory with its source.
//!
//! NumPy reads the whole source first. We write as we go, which is the same unless an element is written before it
//! is read. A source of constant shape is copied aside; any other is tested when the kernel runs.

use super::private::constant_shape;
use super::value::{LazyOp, Val, View};
use super::{Res, Scope};
use crate::ir::{Message, Op, Sign, Space, Type, Value};

/// The most elements that are copied aside rather than tested.
const COPIED_ELEMENTS: i64 = 256;

/// Lists the views that a source reads, each with whether element `i` of the result reads only its element `i`.
fn reads<'a>(val: &'a Val, in_step: bool, found: &mut Vec<(&'a View, bool)>) {
    match val {
        Val::View(view) => found.push((view, in_step)),
        Val::Lazy(lazy) => {
            let in_step = in_step && matches!(lazy.op, LazyOp::Map(_) | LazyOp::Cast);
            lazy.operands.iter().for_each(|operand| reads(operand, in_step, found));
        }
        _ => {}
    }
}

impl Scope<'_, '_> {
    pub(super) fn guard_overlap(&mut self, destination: &View, source: Val, name: &str) -> Res<Val> {
        let mut hazards = Vec::new();
        reads(&source, true, &mut hazards);
        hazards.retain(|&(view, in_step)| {
            self.typer.allocs.may_alias(view.space, destination.space) && !(in_step && view == destination)
        });
        let size = source.shape().and_then(constant_shape).map(|shape| shape.into_iter().fold(1, i64::saturating_mul));
        if !hazards.is_empty() && size.is_some_and(|size| size <= COPIED_ELEMENTS) {
            return Ok(self.materialise(&source)?.unwrap_or(source));
        }
        for (view, in_step) in hazards {
            let may_overlap = match (view.space, destination.space) {
                (Space::Global(a), Space::Global(b)) => self.b.typed(Op::MayOverlap(a, b), &[], Type::Bool),
                _ => Value::TRUE,
            };
            let mut safe = self.b.not(may_overlap);
            let same = if in_step { self.same_elements(destination, view) } else { Value::FALSE };
            for reason in [same, self.apart(destination, view), self.interleaved(destination, view)] {
                safe = self.b.or(safe, reason);
            }
            let message = format!("this assignment to `{name}` overlaps its own source; go through a second array");
            self.b.check(safe, Message::fault("ValueError", &message), &[]);
        }
        Ok(source)
    }

    fn element_units(&self, view: &View) -> Value {
        Value::i64((view.element.size() / self.unit(view)).into())
    }

    /// How far `b` starts after `a`.
    fn distance(&mut self, a: &View, b: &View) -> Value {
        let [a, b] = [a, b].map(|view| self.b.bitcast(view.place, Type::I64));
        self.b.sub(b, a)
    }

    /// Whether each element of the destination is the very element of the source from which it is computed.
    fn same_elements(&mut self, destination: &View, source: &View) -> Value {
        let distance = self.distance(destination, source);
        let mut same = self.b.eq(distance, Value::i64(0));
        let mut source_axes = source.shape.iter().zip(&source.strides).rev();
        for (&extent, &stride) in destination.shape.iter().zip(&destination.strides).rev() {
            let own =
                source_axes.next().map_or(Value::i64(0), |(&own, &step)| self.unless_broadcast(own, extent, step));
            let (equal, is_single) = (self.b.eq(own, stride), self.b.le(extent, Value::i64(1)));
            let agrees = self.b.or(equal, is_single);
            same = self.b.and(same, agrees);
        }
        self.b.and(same, Value::bool(destination.element.size() == source.element.size()))
    }

    /// The lowest offset that a view touches and one past the highest, relative to its start.
    fn reach(&mut self, view: &View) -> (Value, Value) {
        let zero = Value::i64(0);
        view.shape.iter().zip(&view.strides).fold(
            (zero, self.element_units(view)),
            |(low, high), (&extent, &stride)| {
                let last = self.b.sub(extent, Value::i64(1));
                let span = self.b.mul(last, stride);
                let (down, up) = (self.b.min(span, zero), self.b.max(span, zero));
                (self.b.add(low, down), self.b.add(high, up))
            },
        )
    }

    /// Whether the address ranges of two views are disjoint.
    fn apart(&mut self, a: &View, b: &View) -> Value {
        let distance = self.distance(a, b);
        let ((a_low, a_high), (b_low, b_high)) = (self.reach(a), self.reach(b));
        let (b_low, b_high) = (self.b.add(b_low, distance), self.b.add(b_high, distance));
        let mut apart = [self.b.le(a_high, b_low), self.b.le(b_high, a_low)].to_vec();
        apart.extend(a.shape.iter().chain(&b.shape).map(|&extent| self.b.eq(extent, Value::i64(0))));
        apart.into_iter().fold(Value::FALSE, |any, reason| self.b.or(any, reason))
    }

    /// Whether two vectors of one stride fall in each other's gaps, as two columns of a matrix do.
    fn interleaved(&mut self, a: &View, b: &View) -> Value {
        let (&[stride], &[other]) = (&a.strides[..], &b.strides[..]) else { return Value::FALSE };
        let negated = self.b.sub(Value::i64(0), stride);
        let (period, distance) = (self.b.max(stride, negated), self.distance(a, b));
        let phase = self.b.op(Op::Mod(Sign::Signed), &[distance, period]);
        let (a_units, b_units) = (self.element_units(a), self.element_units(b));
        let end = self.b.add(phase, b_units);
        let conditions = [self.b.eq(stride, other), self.b.le(a_units, phase), self.b.le(end, period)];
        conditions.into_iter().fold(Value::TRUE, |all, condition| self.b.and(all, condition))
    }
}
