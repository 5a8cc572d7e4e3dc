//! Takes the checks out of the way of a small loop that only reads.
//!
//! A branch for each check keeps a device from having several loads in flight. So a copy of the loop runs first, with
//! no branches. Its indices that move with the counter are tested ahead of it, at both ends. Any other check that fails
//! clears a flag, and sends later loads to a harmless address. If the flag is clear afterwards, which a negative index
//! also causes, the variables are put back and the loop runs as it was written.

use rustc_hash::FxHashMap;

use super::induction::{Affine, each_counted_loop, is_small_reader};
use super::simplify;
use crate::ir::*;

/// With a step of at most this, and as few turns as lie between two polls, an index cannot wrap round.
const LARGEST_STEP: u64 = 1 << 20;

/// Expects polls to have been added.
pub fn speculate(function: &mut Function) {
    Builder::rebuild(function, |b, body| {
        each_counted_loop(b, body, &|b, label, counter, body| {
            let may_fail = |stmt: &Stmt| is_check(stmt) && stmt.operands()[0] != Value::FALSE;
            let reads_root = any_op(&body, |op| op.access().is_some_and(|access| access.space.root().is_some()));
            if reads_root || !body.iter().any(may_fail) || !is_small_reader(body.iter().filter(|stmt| !may_fail(stmt)))
            {
                return b.repeat(label, Some(counter), body);
            }
            let saved: Vec<_> = assigned(&body).into_iter().map(|var| (var, b.get(var))).collect();
            let passed = attempt(b, counter, &body);
            let again = b.nested(|b| {
                saved.into_iter().for_each(|(var, value)| b.set(var, value));
                b.repeat(label, Some(counter), body);
            });
            b.branch(passed, Vec::new(), again);
        });
    });
    simplify(function);
}

fn is_check(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Inst(Inst { op: Op::Check(_), .. }))
}

/// Emits the copy, and gives whether it passed every check.
fn attempt(b: &mut Builder, (original, count): (Temp, Value), body: &[Stmt]) -> Value {
    let (counter, mut names) = (b.temp(Type::I64), Renaming::default());
    names.values.insert(original.id, counter.into());
    let copy = b.nested(|b| {
        walk_insts(body, &mut |inst| match inst.op {
            Op::WrapIndex if is_index(body, inst) => {
                names.values.insert(inst.results[0].id, names.value(inst.args[0]));
            }
            _ => names.copy_inst(b, inst),
        });
    });
    let (affine, inside) = (Affine::new(counter, &copy), definitions(&copy));
    let mut tests = Tests { affine, inside, count, ahead: Value::TRUE };
    let mut remaining = FxHashMap::default();
    for check in copy.iter().filter(|stmt| is_check(stmt)) {
        remaining.insert(check.operands()[0], tests.sort(b, check.operands()[0]));
    }
    let (passed, label) = (b.var(Type::Bool), b.label());
    b.set(passed, tests.ahead);
    let body = b.nested(|b| {
        let (mut is_safe, was_within) = (Value::TRUE, b.get(passed));
        b.expand(copy, &mut |b, mut inst| match inst.op {
            Op::Check(_) => is_safe = remaining[&inst.args[0]].iter().fold(is_safe, |all, &test| b.and(all, test)),
            Op::Load(_) if is_safe != Value::TRUE => {
                let harmless = b.input(Input::Status, Type::Ptr);
                inst.args[0] = b.select(is_safe, inst.args[0], harmless);
                b.push(inst);
            }
            _ => b.push(inst),
        });
        let after = b.and(was_within, is_safe);
        b.set(passed, after);
    });
    let turns = b.select(tests.ahead, count, Value::i64(0));
    b.repeat(label, Some((counter, turns)), body);
    b.get(passed)
}

/// Whether a check follows that fails if this index is negative and has not been wrapped.
fn is_index(body: &[Stmt], wrap: &Inst) -> bool {
    let (inside, index) = (definitions(body), Value::from(wrap.results[0]));
    let mut conditions: Vec<_> = body.iter().filter(|stmt| is_check(stmt)).map(|check| check.operands()[0]).collect();
    while let Some(condition) = conditions.pop() {
        match condition.temp().and_then(|temp| inside.get(&temp.id)) {
            Some(inst) if inst.op == Op::And => conditions.extend(&inst.args),
            Some(inst) if inst.op == BELOW && inst.args[..] == [index, wrap.args[1]] => return true,
            _ => {}
        }
    }
    false
}

const BELOW: Op = Op::Compare(Comparison::Lt, Sign::Unsigned);

struct Tests {
    affine: Affine,
    inside: FxHashMap<u32, Inst>,
    count: Value,
    /// All that has been tested ahead of the loop.
    ahead: Value,
}

impl Tests {
    /// Tests what it can of a condition ahead of the loop, and gives the parts that remain.
    fn sort(&mut self, b: &mut Builder, condition: Value) -> Vec<Value> {
        let inst = condition.temp().and_then(|temp| self.inside.get(&temp.id)).cloned();
        let settled = match inst {
            Some(inst) if inst.op == Op::And => return inst.args.iter().flat_map(|&part| self.sort(b, part)).collect(),
            Some(inst) if inst.op == BELOW && inst.args[0].ty() == Type::I64 => {
                self.at_both_ends(b, inst.args[0], inst.args[1])
            }
            _ => self.affine.split(b, condition).map(|invariant| invariant.0),
        };
        settled.into_iter().for_each(|holds| self.ahead = b.and(self.ahead, holds));
        settled.map_or(vec![condition], |_| Vec::new())
    }

    fn at_both_ends(&mut self, b: &mut Builder, index: Value, extent: Value) -> Option<Value> {
        let (first, step) = self
            .affine
            .split(b, index)
            .filter(|found| found.1.known().is_some_and(|step| step.unsigned_abs() <= LARGEST_STEP))?;
        let (extent, _) = self.affine.split(b, extent).filter(|found| found.1 == Value::i64(0))?;
        let turns = b.sub(self.count, Value::i64(1));
        let distance = b.mul(turns, step);
        let last = b.add(first, distance);
        // A limit that is negative as a signed number would let the index pass through zero between its ends.
        let tests = [b.below(first, extent), b.below(last, extent), b.le(Value::i64(0), extent)];
        Some(tests.into_iter().fold(Value::TRUE, |all, test| b.and(all, test)))
    }
}
