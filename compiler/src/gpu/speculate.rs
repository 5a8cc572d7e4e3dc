//! Runs a small read-only loop speculatively, without the branches of its checks, so that its loads can overlap.
//!
//! ```text
//! loop { check c; load p }   =>   ok = true; loop { ok &= c; load (ok ? p : safe) }; if !ok { restore; original loop }
//! ```
//!
//! An index that is affine in the counter is tested once ahead of the loop, at both ends. Any other check clears the flag
//! when it fails, which sends later loads to a harmless address. The copy does not wrap negative indices, so those clear
//! the flag too, and the original loop then gives the right result or fault. With checks off, the tests ahead of the loop
//! still rule out negative indices.
//!
//! A loop that writes or branches gets only the tests ahead of it, and keeps its other checks.

use rustc_hash::FxHashMap;

use super::loops::{each_counted_loop, is_small_reader, save_variables};
use crate::analysis::affine::{Affine, Step};
use crate::analysis::effects::{has_loop, usual_size};
use crate::ir::*;
use crate::passes::simplify;

/// With a step of at most this, and as few iterations as lie between two polls, an index cannot wrap round.
const LARGEST_STEP: u64 = 1 << 20;

/// The most operations in a loop that gets a second copy.
const VERSIONED_SIZE: usize = 200;

/// Expects polls to have been added.
pub fn speculate(function: &mut Function, checks_every_index: bool) {
    Builder::rebuild(function, |b, body| {
        each_counted_loop(b, body, &mut |b, label, counter, body| {
            let may_fail = |stmt: &Stmt| is_check(stmt) && stmt.operands()[0] != Value::FALSE;
            let reads_allocation = any_op(&body, |op| op.access().is_some_and(|access| access.space.alloc().is_some()));
            if reads_allocation || !is_small_reader(body.iter().filter(|stmt| !may_fail(stmt))) {
                return version(b, label, counter, body);
            }
            let unwrapped = unwrapped_indices(b, counter, &body);
            if unwrapped.iter().all(|index| index.1.is_none()) && !body.iter().any(may_fail) {
                return b.repeat(label, Some(counter), body);
            }
            let restore = save_variables(b, &body);
            let passed = attempt(b, counter, &body, &unwrapped, checks_every_index);
            // A loop that has guards may as well leave the rest to the kernel's fallback.
            if any_op(&body, |op| *op == Op::Guard) {
                return b.guard(passed);
            }
            let again = b.nested(|b| {
                restore(b);
                b.repeat(label, Some(counter), body);
            });
            b.branch(passed, Vec::new(), again);
        });
    });
    simplify(function);
}

/// For a loop that cannot be run twice: adds a copy without the tests that can be made ahead, for when those all pass.
fn version(b: &mut Builder, label: Label, (counter, count): (Temp, Value), body: Body) {
    let sees_others = any_op(&body, |op| matches!(op, Op::Barrier(_) | Op::Subgroup(_)));
    if sees_others || has_loop(&body) || usual_size(&body) > VERSIONED_SIZE {
        return b.repeat(label, Some((counter, count)), body);
    }
    let mut names = Renaming::default();
    let (own_label, own_counter) = (names.rename_label(b, label), names.define(b, counter));
    let (mut copy, mut ahead) = (b.nested(|b| names.copy(b, &body)), Value::TRUE);
    let mut tests = Tests::new(own_counter, count, &copy);
    walk_insts_mut(&mut copy, &mut |inst| {
        let moves = inst.op == Op::WrapIndex && tests.affine.step(inst.args[0]).is_some_and(|step| step != Step::NONE);
        if let Some(is_within) = moves.then(|| tests.at_both_ends(b, inst.args[0], inst.args[1])).flatten() {
            ahead = b.and(ahead, is_within);
            inst.become_copy(inst.args[0]);
        }
    });
    let (mut tests, mut remaining) = (Tests { ahead, ..Tests::new(own_counter, count, &copy) }, Remaining::default());
    walk_insts(&copy, &mut |inst| {
        if inst.op.is_test() && inst.args[0] != Value::FALSE {
            remaining.insert(inst.args[0], tests.hoist(b, inst.args[0]));
        }
    });
    if tests.ahead == Value::TRUE {
        return b.repeat(label, Some((counter, count)), body);
    }
    let lean = b.nested(|b| {
        let copy = b.nested(|b| {
            b.expand(copy, &mut |b, mut inst| {
                if let Some(parts) =
                    inst.args.first().and_then(|test| remaining.get(test)).filter(|_| inst.op.is_test())
                {
                    inst.args[0] = b.all(parts.iter().copied());
                }
                b.push(inst);
            });
        });
        b.repeat(own_label, Some((own_counter, count)), copy);
    });
    let original = b.nested(|b| b.repeat(label, Some((counter, count)), body));
    b.branch(tests.ahead, lean, original);
}

fn is_check(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Inst(inst) if inst.op.is_test())
}

/// The indices that the copy does not wrap, each with the test ahead of the loop that allows it. One that has a check
/// needs none, since that check fails if it is negative.
fn unwrapped_indices(b: &mut Builder, (counter, count): (Temp, Value), body: &[Stmt]) -> Vec<(Temp, Option<Value>)> {
    let mut tests = Tests::new(counter, count, body);
    let unwrapped = |wrap: &Inst| {
        if is_index(body, &tests.affine.definitions, wrap) {
            return Some((wrap.results[0], None));
        }
        tests.affine.split(b, wrap.args[0]).filter(|&(_, step)| step != Value::i64(0))?;
        Some((wrap.results[0], Some(tests.at_both_ends(b, wrap.args[0], wrap.args[1])?)))
    };
    direct_insts(body).filter(|inst| inst.op == Op::WrapIndex).filter_map(unwrapped).collect()
}

/// Emits the copy, and returns whether it passed every check.
fn attempt(
    b: &mut Builder,
    (original, count): (Temp, Value),
    body: &[Stmt],
    unwrapped: &[(Temp, Option<Value>)],
    checks_every_index: bool,
) -> Value {
    let (counter, mut names) = (b.temp(Type::I64), Renaming::default());
    names.values.insert(original.id, counter.into());
    let copy = b.nested(|b| {
        walk_insts(body, &mut |inst| match inst.op {
            Op::WrapIndex if unwrapped.iter().any(|index| index.0 == inst.results[0]) => {
                names.values.insert(inst.results[0].id, names.value(inst.args[0]));
            }
            _ => names.copy_inst(b, inst),
        });
    });
    let mut tests = Tests::new(counter, count, &copy);
    tests.ahead = unwrapped.iter().filter_map(|index| index.1).fold(Value::TRUE, |all, test| b.and(all, test));
    let mut remaining = Remaining::default();
    for check in copy.iter().filter(|stmt| is_check(stmt)) {
        remaining.insert(check.operands()[0], tests.hoist(b, check.operands()[0]));
    }
    let needs_no_guard = if checks_every_index { tests.independent_loads(b, &copy, &remaining) } else { Vec::new() };
    let (passed, label) = (b.var(Type::Bool), b.label());
    b.set(passed, tests.ahead);
    let body = b.nested(|b| {
        // A variable may hold an address that failed its check in an earlier iteration, so a failure lasts.
        let mut is_safe = if remaining.values().all(Vec::is_empty) { Value::TRUE } else { b.get(passed) };
        b.expand(copy, &mut |b, mut inst| match inst.op {
            Op::Check(_) | Op::Guard => {
                is_safe = remaining[&inst.args[0]].iter().fold(is_safe, |all, &test| b.and(all, test))
            }
            Op::Load(_) if is_safe != Value::TRUE && !needs_no_guard.contains(&inst.results[0]) => {
                let harmless = b.input(Input::Status, Type::Ptr);
                inst.args[0] = b.select(is_safe, inst.args[0], harmless);
                b.push(inst);
            }
            _ => b.push(inst),
        });
        b.set(passed, is_safe);
    });
    let iterations = b.select(tests.ahead, count, Value::i64(0));
    b.repeat(label, Some((counter, iterations)), body);
    b.get(passed)
}

/// Whether a check follows that fails if this index is negative and has not been wrapped.
pub(super) fn is_index(body: &[Stmt], inside: &FxHashMap<u32, Inst>, wrap: &Inst) -> bool {
    let index = Value::from(wrap.results[0]);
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

/// The parts of each check's condition that cannot be tested ahead.
type Remaining = FxHashMap<Value, Vec<Value>>;

struct Tests {
    affine: Affine<'static>,
    count: Value,
    /// All that has been tested ahead of the loop.
    ahead: Value,
}

impl Tests {
    fn new(counter: Temp, count: Value, body: &[Stmt]) -> Tests {
        Tests { affine: Affine::in_loop(counter, body), count, ahead: Value::TRUE }
    }

    /// Tests what it can of a condition ahead of the loop, and returns the parts that remain.
    fn hoist(&mut self, b: &mut Builder, condition: Value) -> Vec<Value> {
        let inst = condition.temp().and_then(|temp| self.affine.definitions.get(&temp.id)).cloned();
        let hoisted = match inst {
            Some(inst) if inst.op == Op::And => {
                return inst.args.iter().flat_map(|&part| self.hoist(b, part)).collect();
            }
            Some(inst) if inst.op == BELOW && inst.args[0].ty() == Type::I64 => {
                self.at_both_ends(b, inst.args[0], inst.args[1])
            }
            _ => self.affine.split(b, condition).map(|invariant| invariant.0),
        };
        hoisted.into_iter().for_each(|holds| self.ahead = b.and(self.ahead, holds));
        hoisted.map_or(vec![condition], |_| Vec::new())
    }

    /// The loads that are safe even after a failed test. If each test only bounds a loaded index, zeros in memory would
    /// pass them all, and an address that depends on no load would be the same then. That shows nothing of an
    /// index with no check, which may be valid only for the user's data.
    fn independent_loads(&mut self, b: &mut Builder, body: &[Stmt], remaining: &Remaining) -> Vec<Temp> {
        let mut independent = Vec::new();
        for stmt in body {
            match stmt {
                Stmt::Inst(Inst { op: Op::Check(_) | Op::Guard, args, .. }) => {
                    for &test in &remaining[&args[0]] {
                        let Some(extent) = self.bound_of_loaded(b, test) else { return independent };
                        let zero_passes = b.below(Value::zero(extent.ty()), extent);
                        self.ahead = b.and(self.ahead, zero_passes);
                    }
                }
                Stmt::Inst(Inst { op: Op::Load(_), args, results, .. }) if self.affine.split(b, args[0]).is_some() => {
                    independent.push(results[0]);
                }
                _ => {}
            }
        }
        independent
    }

    /// The fixed extent of a test that an integer from memory lies below it.
    fn bound_of_loaded(&mut self, b: &mut Builder, test: Value) -> Option<Value> {
        let definition =
            |value: Value| self.affine.definitions.get(&value.temp()?.id).filter(|_| !value.ty().is_float());
        let test = definition(test).filter(|test| test.op == BELOW)?;
        let mut index = definition(test.args[0])?;
        while let Op::Convert(_) = index.op {
            index = definition(index.args[0])?;
        }
        let limit = matches!(index.op, Op::Load(_)).then_some(test.args[1])?;
        let (extent, step) = self.affine.split(b, limit)?;
        (step == Value::i64(0)).then_some(extent)
    }

    fn at_both_ends(&mut self, b: &mut Builder, index: Value, extent: Value) -> Option<Value> {
        let (first, step) = self
            .affine
            .split(b, index)
            .filter(|found| found.1.known().is_some_and(|step| step.unsigned_abs() <= LARGEST_STEP))?;
        let (extent, _) = self.affine.split(b, extent).filter(|found| found.1 == Value::i64(0))?;
        let iterations = b.sub(self.count, Value::i64(1));
        let distance = b.mul(iterations, step);
        let last = b.add(first, distance);
        // A limit that is negative as a signed number would let the index pass through zero between its ends.
        let tests = [b.below(first, extent), b.below(last, extent), b.le(Value::i64(0), extent)];
        Some(tests.into_iter().fold(Value::TRUE, |all, test| b.and(all, test)))
    }
}
