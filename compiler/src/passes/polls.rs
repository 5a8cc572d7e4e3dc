//! Makes each loop that is not known to be short poll the stop flag now and then, so that it can be interrupted.
//!
//! A work-item has a counter of *fuel*, which each iteration decrements, and it polls when that runs out. A counted inner
//! loop is strip-mined and pays for a whole strip at once, so that nothing is added to its body.
//!
//! ```text
//! loop i < n { body }   =>   loop strip < ceil(n / FUEL) { loop i in strip { body }; spend len(strip) }
//! ```

use rustc_hash::FxHashSet;

use crate::abi::status::FUEL;
use crate::analysis::effects::{falls_through, has_barrier, has_loop};
use crate::ir::*;

const STRIP_BITS: i64 = FUEL.ilog2() as i64;
/// An inner loop of at most this many iterations counts as part of the iteration around it.
const FREE_ITERATIONS: i64 = 64;

/// Without `strip_mines`, the code is slower but sooner compiled.
pub fn add_polls(function: &mut Function, short: &FxHashSet<Label>, strip_mines: bool) {
    Builder::rebuild(function, |b, body| poll(b, body, short, strip_mines, false));
}

fn poll(b: &mut Builder, body: Body, short: &FxHashSet<Label>, strip_mines: bool, in_long_loop: bool) {
    for mut stmt in body {
        match stmt {
            Stmt::Loop { label, counter, ref body, span } if short.contains(&label) => {
                b.span = span;
                let count = counter.map(|counter| counter.1).filter(|_| !has_loop(body));
                if in_long_loop && count.and_then(Value::known).is_none_or(|count| count > FREE_ITERATIONS) {
                    let iterations = count.map_or(Value::i64(FUEL), |count| b.max(count, Value::i64(0)));
                    spend(b, iterations);
                }
            }
            Stmt::Loop { label, counter: Some(counter), body, span }
                if strip_mines && !has_loop(&body) && !has_barrier(&body) =>
            {
                b.span = span;
                strip_mine(b, label, counter, body);
                continue;
            }
            Stmt::Loop { ref mut body, span, .. } => {
                b.span = span;
                *body = b.nested(|b| {
                    let is_collective = has_barrier(body);
                    if is_collective {
                        b.effect(Op::Poll, &[]);
                    }
                    poll(b, std::mem::take(body), short, strip_mines, true);
                    // At the end, it lets the loop's first loads be hoisted.
                    if !is_collective && falls_through(&b.body) {
                        b.span = span;
                        spend(b, Value::i64(1));
                    }
                });
            }
            _ => stmt
                .bodies_mut()
                .for_each(|body| *body = b.nested(|b| poll(b, std::mem::take(body), short, strip_mines, in_long_loop))),
        }
        b.body.push(stmt);
    }
}

fn spend(b: &mut Builder, iterations: Value) {
    let iterations = b.convert(iterations, Sign::Signed, Type::I32);
    b.effect(Op::Spend, &[iterations]);
}

fn strip_mine(b: &mut Builder, label: Label, (counter, count): (Temp, Value), body: Body) {
    let count = b.max(count, Value::i64(0));
    let last = b.sub(count, Value::i64(1));
    let last_strip = b.op(Op::Shr(Sign::Signed), &[last, Value::i64(STRIP_BITS)]);
    let strips = b.add(last_strip, Value::i64(1));
    let (strip, iteration, inner) = (b.temp(Type::I64), b.temp(Type::I64), b.label());
    let outer = b.nested(|b| {
        let first = b.mul(strip.into(), Value::i64(FUEL));
        let left = b.sub(count, first);
        let iterations = b.op(Op::Min(Sign::Unsigned), &[left, Value::i64(FUEL)]);
        let inner_body = b.nested(|b| {
            let index = b.op(Op::RangeItem, &[first, count, Value::i64(1), iteration.into()]);
            b.define(counter, index);
            b.body.extend(body);
        });
        b.repeat(inner, Some((iteration, iterations)), inner_body);
        spend(b, iterations);
    });
    b.repeat(label, Some((strip, strips)), outer);
}
