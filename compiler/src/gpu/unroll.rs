//! Partial unrolling: runs several iterations of an inner loop side by side, so that their accesses overlap and can be joined.
//!
//! ```text
//! loop i < n { body(i) }   =>   loop r < n / 4 { body(4r); ... body(4r+3) }; loop over the remainder { body(i) }
//! ```
//!
//! Those iterations make a *round*. Where each work-item walks a row of its own, a few single iterations are peeled off
//! before the rounds if that aligns the loads. A round then reads whole sectors of memory, as a coalesced access does.

use super::loops::{can_repeat, each_counted_loop, save_variables};
use crate::abi::conditions::ConditionBuilder;
use crate::abi::target::WIDE_BYTES;
use crate::analysis::affine::Affine;
use crate::analysis::alignment::Alignment;
use crate::analysis::effects::{has_loop, has_outward_exit, usual_size};
use crate::analysis::uniformity::Uniformity;
use crate::ir::*;
use crate::passes::{fast_path, simplify};

/// The most operations in a round.
const ROUND_SIZE: usize = 1600;
/// In a larger iteration than this, a poll costs too little to share.
const POLLED_SIZE: usize = 64;
/// The items of a segment are aligned to a multiple of this, which suits elements of 4 bytes or more.
const SEGMENT_ALIGNMENT: i64 = 4;

/// `round` is a power of two.
pub fn unroll(function: &mut Function, conditions: &mut ConditionBuilder, round: u32) {
    if round == 1 || !has_loop(&function.body) {
        return;
    }
    let source = |inst: &Inst| u8::from(matches!(inst.op, Op::Load(_))) | u8::from(matches!(inst.op, Op::Id(_))) << 1;
    let (uniformity, alignment) = (Uniformity::of(function, &source, &|_| false), Alignment::of(&function.body));
    Builder::rebuild(function, |b, body| {
        each_counted_loop(b, body, &mut |b, label, (counter, count), body| {
            let affordable =
                (ROUND_SIZE / (usual_size(&body) + 1)).min(count.known().unwrap_or(i64::MAX).max(1) as usize);
            let round = i64::from(round).min(1 << affordable.max(1).ilog2());
            if round == 1 || !can_overlap(&body) {
                return b.repeat(label, Some((counter, count)), body);
            }
            let count = b.max(count, Value::i64(0));
            let mut affine = Affine::in_loop(counter, &body);
            let peeling = Peeling::of_segment(b, &body, &mut affine, &uniformity, round).or_else(|| {
                Peeling::of_row(b, &body, &mut affine, &uniformity, round, |place| {
                    alignment.starts_aligned(conditions, place, counter)
                })
            });
            let lead =
                peeling.as_ref().map_or(Value::i64(0), |peeling| b.op(Op::Min(Sign::Unsigned), &[count, peeling.lead]));
            let original = Original { counter, body: &body, peeling, round };
            original.single_iterations(b, Value::i64(0), lead);
            let rest = b.sub(count, lead);
            let (index, rounds) =
                (b.temp(Type::I64), b.op(Op::Shr(Sign::Signed), &[rest, Value::i64(round.ilog2().into())]));
            b.count(index, rounds, |b| original.round(b, lead, index));
            let spare = b.and(rest, Value::i64(round - 1));
            let done = b.sub(count, spare);
            original.single_iterations(b, done, spare);
        });
    });
    Builder::rebuild(function, |b, mut body| {
        walk_mut(&mut body, &mut |stmt| {
            if let Stmt::Loop { counter: None, body, .. } = stmt {
                share_poll(b, body, round);
            }
        });
        b.body = body;
    });
    simplify(function);
}

/// Repeats the body of a small loop that has no counter, so that several iterations spend their fuel at once.
fn share_poll(b: &mut Builder, body: &mut Body, round: u32) {
    let Some((Stmt::Inst(spend @ Inst { op: Op::Spend, .. }), iteration)) = body.split_last() else { return };
    let sees_others = any_op(iteration, |op| matches!(op, Op::Subgroup(_) | Op::Atomic(..)));
    if has_loop(iteration) || sees_others || usual_size(iteration) > POLLED_SIZE {
        return;
    }
    *body = b.nested(|b| {
        (0..round).for_each(|_| Renaming::default().copy(b, iteration));
        b.push(Inst { args: [Value::i32(round as i32)][..].into(), ..spend.clone() });
    });
}

/// Whether a loop's iterations gain by running side by side, and mean the same then.
fn can_overlap(body: &[Stmt]) -> bool {
    let used = used_values(body);
    let sees_others = |stmt: &Stmt| matches!(stmt, Stmt::Inst(Inst { op: Op::Atomic(..), results, .. }) if results.iter().any(|&old| used.contains(&old.into())));
    let is_allowed = |op: &Op| can_repeat(op) || matches!(op, Op::Store(_) | Op::Atomic(..) | Op::Check(_) | Op::Guard);
    let gains = |op: &Op| matches!(op, Op::Call(_)) || op.access().is_some_and(|access| access.space.alloc().is_none());
    !has_loop(body)
        && !has_outward_exit(body)
        && !any_op(body, |op| !is_allowed(op))
        && !any_stmt(body, &sees_others)
        && any_op(body, gains)
}

/// What the single iterations before the rounds align. The loads of work-items that share a range are left as they are,
/// since those coalesce only while the work-items take the same iterations.
struct Peeling {
    /// The iterations that it takes.
    lead: Value,
    /// The temporary that they align, and its value in the first round.
    aligned: Temp,
    start: Value,
    walk: Walk,
}

enum Walk {
    /// The item of a range that ends here.
    Items(Value),
    /// An address that moves by this many bytes.
    Bytes(i64),
}

impl Peeling {
    /// For a range that starts at an index from memory, as a ragged row does. This aligns every array that it indexes.
    fn of_segment(
        b: &mut Builder,
        body: &[Stmt],
        affine: &mut Affine,
        uniformity: &Uniformity,
        round: i64,
    ) -> Option<Peeling> {
        let range =
            direct_insts(body).rfind(|inst| inst.op == Op::RangeItem && uniformity.mask(inst.args[0]) & 1 != 0)?;
        (range.args[2] == Value::i64(1) && round >= SEGMENT_ALIGNMENT).then_some(())?;
        let first = moving_by(b, affine, range.results[0].into(), 1)?;
        let stop = moving_by(b, affine, range.args[1], 0)?;
        direct_insts(body).find(|inst| contiguous_load(b, affine, inst).is_some_and(|(_, size)| size >= 4))?;
        let raised = b.add(first, Value::i64(SEGMENT_ALIGNMENT - 1));
        let rounds = b.op(Op::Shr(Sign::Signed), &[raised, Value::i64(SEGMENT_ALIGNMENT.ilog2().into())]);
        let start = b.mul(rounds, Value::i64(SEGMENT_ALIGNMENT));
        Some(Peeling { lead: b.sub(start, first), aligned: range.results[0], start, walk: Walk::Items(stop) })
    }

    /// For the only load that walks a row of the work-item's own, if rows are not aligned.
    fn of_row(
        b: &mut Builder,
        body: &[Stmt],
        affine: &mut Affine,
        uniformity: &Uniformity,
        round: i64,
        mut is_aligned: impl FnMut(Value) -> bool,
    ) -> Option<Peeling> {
        let mut own_rows =
            direct_insts(body).filter(|inst| matches!(inst.op, Op::Load(_)) && uniformity.mask(inst.args[0]) != 0);
        let load = own_rows.next().filter(|_| own_rows.next().is_none())?;
        let (first, size) = contiguous_load(b, affine, load).filter(|&(_, size)| size * round >= WIDE_BYTES)?;
        (!is_aligned(load.args[0])).then_some(())?;
        let (address, aligned) = (b.bitcast(first, Type::I64), load.args[0].temp()?);
        let negated = b.sub(Value::i64(0), address);
        let gap = b.and(negated, Value::i64(WIDE_BYTES - 1));
        let boundary = b.add(first, gap);
        let start = b.op(Op::Aligned, &[boundary, Value::i64(WIDE_BYTES)]);
        Some(Peeling {
            lead: b.op(Op::Div(Sign::Unsigned), &[gap, Value::i64(size)]),
            aligned,
            start,
            walk: Walk::Bytes(size),
        })
    }

    /// The aligned temporary, this many iterations into the rounds.
    fn value(&self, b: &mut Builder, index: Value) -> Value {
        match self.walk {
            Walk::Items(stop) => b.op(Op::RangeItem, &[self.start, stop, Value::i64(1), index]),
            Walk::Bytes(size) => {
                let distance = b.mul(index, Value::i64(size));
                b.add(self.start, distance)
            }
        }
    }
}

/// The first value of one that each iteration adds `step` to.
fn moving_by(b: &mut Builder, affine: &mut Affine, value: Value, step: i64) -> Option<Value> {
    affine.split(b, value).filter(|found| found.1 == Value::i64(step)).map(|found| found.0)
}

/// The first address and the size of a load that reads the next element in each iteration.
fn contiguous_load(b: &mut Builder, affine: &mut Affine, inst: &Inst) -> Option<(Value, i64)> {
    let Op::Load(Access { space: Space::Global(_), storage }) = inst.op else { return None };
    moving_by(b, affine, inst.args[0], storage.size().into()).map(|first| (first, storage.size().into()))
}

struct Original<'a> {
    counter: Temp,
    body: &'a [Stmt],
    peeling: Option<Peeling>,
    round: i64,
}

impl Original<'_> {
    fn single_iterations(&self, b: &mut Builder, first: Value, count: Value) {
        let (iteration, mut renaming) = (b.temp(Type::I64), Renaming::default());
        b.count(iteration, count, |b| {
            renaming.values.insert(self.counter.id, b.add(first, iteration.into()));
            renaming.copy(b, self.body);
        });
    }

    /// A branch in each call would keep the iterations from overlapping. So in a round that can be done again, the calls
    /// take their fast paths, and if one of them should not have, the round is done again.
    fn round(&self, b: &mut Builder, lead: Value, index: Temp) {
        let restore = save_variables(b, self.body);
        let since_lead = b.mul(index.into(), Value::i64(self.round));
        let first = b.add(lead, since_lead);
        let iterations =
            b.nested(|b| (0..self.round).for_each(|offset| self.iteration(b, first, since_lead, Value::i64(offset))));
        let is_repeatable = self.body.iter().all(|stmt| matches!(stmt, Stmt::Inst(inst) if can_repeat(&inst.op)));
        if !is_repeatable || fast_path::steers_a_load(&iterations) {
            return b.body.extend(iterations);
        }
        let was_right = fast_path::follow(b, iterations);
        if was_right == Value::TRUE {
            return;
        }
        let again = b.nested(|b| {
            restore(b);
            let count = b.hidden_count(self.round);
            self.single_iterations(b, first, count);
        });
        b.branch(was_right, Vec::new(), again);
    }

    fn iteration(&self, b: &mut Builder, first: Value, since_lead: Value, offset: Value) {
        let mut renaming = Renaming::default();
        renaming.values.insert(self.counter.id, b.add(first, offset));
        for stmt in self.body {
            match (&self.peeling, stmt) {
                (Some(peeling), Stmt::Inst(inst)) if inst.results[..] == [peeling.aligned] => {
                    let index = b.add(since_lead, offset);
                    renaming.values.insert(peeling.aligned.id, peeling.value(b, index));
                }
                _ => renaming.copy(b, std::slice::from_ref(stmt)),
            }
        }
    }
}
