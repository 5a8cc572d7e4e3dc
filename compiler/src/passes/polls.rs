//! Makes every loop that is not known to be short look at the stop flag now and then.
//!
//! A work-item spends fuel as it loops, and looks when the fuel runs out. A counted inner loop pays for a whole strip
//! of turns at once, so that nothing is added to its body.

use rustc_hash::FxHashSet;

use crate::abi::status::FUEL;
use crate::analysis::effects::{has_barrier, has_loop};
use crate::ir::*;

const STRIP_BITS: i64 = FUEL.ilog2() as i64;
/// An inner loop of at most this many turns counts as part of the turn around it.
const FREE_TURNS: i64 = 64;

pub fn add_polls(function: &mut Function, short: &FxHashSet<Label>) {
    Builder::rebuild(function, |b, body| poll(b, body, short, false));
}

fn poll(b: &mut Builder, body: Body, short: &FxHashSet<Label>, in_long_loop: bool) {
    for mut stmt in body {
        match stmt {
            Stmt::Loop { label, counter, ref body, span } if short.contains(&label) => {
                b.span = span;
                let count = counter.map(|counter| counter.1).filter(|_| !has_loop(body));
                if in_long_loop && count.and_then(Value::known).is_none_or(|count| count > FREE_TURNS) {
                    let turns = count.map_or(Value::i64(FUEL), |count| b.max(count, Value::i64(0)));
                    spend(b, turns);
                }
            }
            Stmt::Loop { label, counter: Some(counter), body, span } if !has_loop(&body) && !has_barrier(&body) => {
                b.span = span;
                strip_mine(b, label, counter, body);
                continue;
            }
            Stmt::Loop { ref mut body, span, .. } => {
                b.span = span;
                *body = b.nested(|b| {
                    if has_barrier(body) {
                        b.effect(Op::Poll, &[])
                    } else {
                        spend(b, Value::i64(1))
                    }
                    poll(b, std::mem::take(body), short, true);
                });
            }
            _ => stmt
                .bodies_mut()
                .for_each(|body| *body = b.nested(|b| poll(b, std::mem::take(body), short, in_long_loop))),
        }
        b.body.push(stmt);
    }
}

fn spend(b: &mut Builder, turns: Value) {
    let turns = b.convert(turns, Sign::Signed, Type::I32);
    b.effect(Op::Spend, &[turns]);
}

fn strip_mine(b: &mut Builder, label: Label, (counter, count): (Temp, Value), body: Body) {
    let count = b.max(count, Value::i64(0));
    let last = b.sub(count, Value::i64(1));
    let last_strip = b.op(Op::Shr(Sign::Signed), &[last, Value::i64(STRIP_BITS)]);
    let strips = b.add(last_strip, Value::i64(1));
    let (strip, turn, inner) = (b.temp(Type::I64), b.temp(Type::I64), b.label());
    let outer = b.nested(|b| {
        let first = b.mul(strip.into(), Value::i64(FUEL));
        let left = b.sub(count, first);
        let turns = b.op(Op::Min(Sign::Unsigned), &[left, Value::i64(FUEL)]);
        let turn_body = b.nested(|b| {
            let index = b.op(Op::RangeItem, &[first, count, Value::i64(1), turn.into()]);
            b.define(counter, index);
            b.body.extend(body);
        });
        b.repeat(inner, Some((turn, turns)), turn_body);
        spend(b, turns);
    });
    b.repeat(label, Some((strip, strips)), outer);
}
