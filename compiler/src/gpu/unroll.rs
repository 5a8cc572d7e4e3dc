//! Unrolls small straight loops that only read memory, so that neighbouring loads can become one vector load.
//!
//! ```text
//! loop i < n { body(i) }   =>   loop r < n / 4 { body(4r); ... body(4r+3) }; loop over the remainder { body(i) }
//! ```
//!
//! Four iterations make a *round*. A few single iterations are peeled off before the rounds if that aligns the loads.

use super::loops::{each_counted_loop, is_small_reader, save_variables};
use crate::analysis::affine::Affine;
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;
use crate::passes::{fast_path, simplify};

/// The iterations in a round, which is also the most elements in a wide load.
const ROUND_BITS: i64 = 2;
const ROUND: i64 = 1 << ROUND_BITS;

pub fn unroll(function: &mut Function) {
    let loaded = Uniformity::of_loads(function);
    Builder::rebuild(function, |b, body| {
        each_counted_loop(b, body, &|b, label, (counter, count), body| {
            if count.known().is_some_and(|count| count < ROUND) || !is_small_reader(body.iter()) {
                return b.repeat(label, Some((counter, count)), body);
            }
            let count = b.max(count, Value::i64(0));
            let segment = Segment::of(b, counter, &body, &loaded);
            let lead = segment.as_ref().map_or(Value::i64(0), |segment| {
                let unaligned = b.sub(segment.aligned, segment.first);
                b.op(Op::Min(Sign::Unsigned), &[count, unaligned])
            });
            let original = Original { counter, body: &body, segment };
            original.single_iterations(b, Value::i64(0), lead);
            let rest = b.sub(count, lead);
            let (round, rounds) = (b.temp(Type::I64), b.op(Op::Shr(Sign::Signed), &[rest, Value::i64(ROUND_BITS)]));
            b.count(round, rounds, |b| original.round(b, lead, round));
            let spare = b.and(rest, Value::i64(ROUND - 1));
            let done = b.sub(count, spare);
            original.single_iterations(b, done, spare);
        });
    });
    simplify(function);
}

/// The range of a loop that walks through an array from an index that it read from memory, as in a ragged row.
///
/// Other ranges are left unaligned: work-items that share one read together only while they take the same iterations.
struct Segment {
    item: Temp,
    first: Value,
    /// The first item that is a multiple of the round.
    aligned: Value,
    stop: Value,
}

impl Segment {
    fn of(b: &mut Builder, counter: Temp, body: &[Stmt], loaded: &Uniformity) -> Option<Segment> {
        let range = direct_insts(body).rfind(|inst| inst.op == Op::RangeItem && loaded.mask(inst.args[0]) != 0)?;
        (range.args[2] == Value::i64(1)).then_some(())?;
        let mut affine = Affine::in_loop(counter, body);
        let mut moving_by = |value, step| affine.split(b, value).filter(|found| found.1 == Value::i64(step));
        let (first, _) = moving_by(range.results[0].into(), 1)?;
        let (stop, _) = moving_by(range.args[1], 0)?;
        direct_insts(body).find(|inst| match inst.op {
            Op::Load(Access { space: Space::Global(_), storage }) if storage.size() >= 4 => {
                moving_by(inst.args[0], storage.size().into()).is_some()
            }
            _ => false,
        })?;
        let raised = b.add(first, Value::i64(ROUND - 1));
        let rounds = b.op(Op::Shr(Sign::Signed), &[raised, Value::i64(ROUND_BITS)]);
        Some(Segment { item: range.results[0], first, aligned: b.mul(rounds, Value::i64(ROUND)), stop })
    }
}

struct Original<'a> {
    counter: Temp,
    body: &'a [Stmt],
    segment: Option<Segment>,
}

impl Original<'_> {
    fn single_iterations(&self, b: &mut Builder, first: Value, count: Value) {
        let (iteration, mut renaming) = (b.temp(Type::I64), Renaming::default());
        b.count(iteration, count, |b| {
            renaming.values.insert(self.counter.id, b.add(first, iteration.into()));
            renaming.copy(b, self.body);
        });
    }

    /// A branch in each call would keep the iterations from overlapping. So the calls take their fast paths, and if one of
    /// them should not have, the round is done again.
    fn round(&self, b: &mut Builder, lead: Value, round: Temp) {
        let restore = save_variables(b, self.body);
        let since_lead = b.mul(round.into(), Value::i64(ROUND));
        let first = b.add(lead, since_lead);
        let iterations =
            b.nested(|b| (0..ROUND).for_each(|offset| self.iteration(b, first, since_lead, Value::i64(offset))));
        if fast_path::steers_a_load(&iterations) {
            return b.body.extend(iterations);
        }
        let was_right = fast_path::follow(b, iterations);
        if was_right == Value::TRUE {
            return;
        }
        let again = b.nested(|b| {
            restore(b);
            // Hiding the count keeps this rare loop from being unrolled.
            let hidden = b.multiple(Op::Opaque, &[Value::i64(ROUND)], &[Type::I64])[0];
            let count = b.op(Op::Min(Sign::Unsigned), &[hidden, Value::i64(ROUND)]);
            self.single_iterations(b, first, count);
        });
        b.branch(was_right, Vec::new(), again);
    }

    fn iteration(&self, b: &mut Builder, first: Value, since_lead: Value, offset: Value) {
        let mut renaming = Renaming::default();
        renaming.values.insert(self.counter.id, b.add(first, offset));
        walk_insts(self.body, &mut |inst| match &self.segment {
            Some(segment) if inst.results[..] == [segment.item] => {
                let index = b.add(since_lead, offset);
                let item = b.op(Op::RangeItem, &[segment.aligned, segment.stop, Value::i64(1), index]);
                renaming.values.insert(segment.item.id, item);
            }
            _ => renaming.copy_inst(b, inst),
        });
    }
}
