//! Turns the runs of tiles into loads and stores, which are wide where the launch's strides and alignment allow.
//!
//! ```text
//! w0, w1, w2, w3 = run.load.8 p, 2, left, ok   =>   w0, w1, w2, w3 = load_if p, ok and 0 < left      if p is aligned
//! ```
//!
//! Narrow elements that are not aligned are cut out of the two aligned blocks around them. A wide load may thus read bytes
//! beside the array, but only within a block that also holds one of its elements, which is always mapped.

use crate::abi::conditions::ConditionBuilder;
use crate::abi::target::{Target, WIDE_BYTES};
use crate::analysis::alignment::Alignment;
use crate::ir::*;

const WORD_BYTES: i64 = 4;

pub fn expand_runs(function: &mut Function, conditions: &mut ConditionBuilder, target: &Target) {
    if !any_op(&function.body, |op| matches!(op, Op::Run(..))) {
        return;
    }
    let alignment = Alignment::of(&function.body);
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let Op::Run(access, Run { kind, elements, .. }) = inst.op else { return b.push(inst) };
            let [place, stride, left, has_row] = [0, 1, 2, 3].map(|index| inst.args[index]);
            let run = Located { access, elements: elements.into(), place, stride, left, has_row };
            let bytes = run.elements * run.size();
            let is_dense =
                target.cpu.is_none() && stride.known() == Some(run.size()) && elements > 1 && bytes >= WORD_BYTES;
            let is_aligned = is_dense && alignment.is_multiple(conditions, place, bytes);
            let is_whole = is_aligned && alignment.is_multiple(conditions, left, run.elements);
            let words = match kind {
                RunKind::Store if is_whole => return run.store_wide(b, &inst.args[4..]),
                RunKind::Store | RunKind::AtomicAdd => return run.store_each(b, &inst.args[4..], kind),
                RunKind::Load if is_whole => run.load_wide(b),
                RunKind::Load if is_aligned => run.without_tail(run.load_wide(b), b),
                RunKind::Load if is_dense && bytes == WIDE_BYTES && run.size() < WORD_BYTES => {
                    run.without_tail(run.load_shifted(b), b)
                }
                RunKind::Load => run.load_each(b),
            };
            inst.results.iter().zip(words).for_each(|(&result, word)| b.define(result, word));
        })
    });
    super::simplify(function);
}

/// A run with its operands.
struct Located {
    access: Access,
    elements: i64,
    place: Value,
    stride: Value,
    left: Value,
    has_row: Value,
}

impl Located {
    fn size(&self) -> i64 {
        self.access.storage.size().into()
    }

    fn in_a_word(&self) -> usize {
        (WORD_BYTES / self.size()).clamp(1, self.elements) as usize
    }

    fn of_words(&self) -> Access {
        if self.size() < WORD_BYTES { Access { storage: Storage::I32, ..self.access } } else { self.access }
    }

    fn has(&self, b: &mut Builder, element: i64) -> Value {
        let has_column = b.lt(Value::i32(element as i32), self.left);
        b.and(self.has_row, has_column)
    }

    fn place_of(&self, b: &mut Builder, element: i64) -> Value {
        let bytes = b.mul(self.stride, Value::i64(element));
        b.add(self.place, bytes)
    }

    fn load_block(&self, b: &mut Builder, place: Value, condition: Value) -> Vec<Value> {
        let types = vec![self.access.storage.register(); self.elements as usize / self.in_a_word()];
        b.multiple(Op::LoadIf(self.of_words()), &[place, condition], &types).to_vec()
    }

    fn load_wide(&self, b: &mut Builder) -> Vec<Value> {
        let exists = self.has(b, 0);
        self.load_block(b, self.place, exists)
    }

    fn load_shifted(&self, b: &mut Builder) -> Vec<Value> {
        let address = b.bitcast(self.place, Type::I64);
        let excess = b.and(address, Value::i64(WIDE_BYTES - 1));
        let back = b.sub(Value::i64(0), excess);
        let (first, shift) = (b.add(self.place, back), b.convert(excess, Sign::Unsigned, Type::I32));
        let count = b.min(self.left, Value::i32(self.elements as i32));
        let (exists, bytes) = (self.has(b, 0), b.mul(count, Value::i32(self.size() as i32)));
        let end = b.add(shift, bytes);
        let spills = b.lt(Value::i32(WIDE_BYTES as i32), end);
        let (second, has_second) = (b.add(first, Value::i64(WIDE_BYTES)), b.and(exists, spills));
        let mut words = [self.load_block(b, first, exists), self.load_block(b, second, has_second)].concat();
        for distance in [2, 1] {
            let bit = b.and(shift, Value::i32(distance * WORD_BYTES as i32));
            let moves = b.ne(bit, Value::i32(0));
            words =
                words.iter().zip(&words[distance as usize..]).map(|(&near, &far)| b.select(moves, far, near)).collect();
        }
        let bytes = b.and(shift, Value::i32(WORD_BYTES as i32 - 1));
        let bits = b.shl(bytes, Value::i32(3));
        let bits = b.convert(bits, Sign::Unsigned, Type::I64);
        let funnel = |pair: &[Value]| {
            let [low, high] = [pair[0], pair[1]].map(|word| b.convert(word, Sign::Unsigned, Type::I64));
            let high = b.shl(high, Value::i64(32));
            let both = b.or(low, high);
            let shifted = b.op(Op::Shr(Sign::Unsigned), &[both, bits]);
            b.convert(shifted, Sign::Unsigned, Type::I32)
        };
        words.windows(2).map(funnel).collect()
    }

    /// Clears what lies past the end of the row. That is seldom anything, so it is done in a branch.
    fn without_tail(&self, words: Vec<Value>, b: &mut Builder) -> Vec<Value> {
        let vars = Vec::from_iter(words.iter().map(|word| b.var(word.ty())));
        vars.iter().zip(&words).for_each(|(&var, &word)| b.set(var, word));
        let is_cut = b.lt(self.left, Value::i32(self.elements as i32));
        b.when(is_cut, |b| {
            let bytes = self.size() as u32;
            let mut elements = b.unpack(&words, bytes, self.in_a_word());
            for (index, element) in (0..).zip(&mut elements) {
                let exists = b.lt(Value::i32(index), self.left);
                *element = b.select(exists, *element, Value::zero(element.ty()));
            }
            let kept = b.regroup(&elements, bytes, 1, self.in_a_word());
            vars.iter().zip(kept).for_each(|(&var, word)| b.set(var, word));
        });
        vars.into_iter().map(|var| b.get(var)).collect()
    }

    fn load_each(&self, b: &mut Builder) -> Vec<Value> {
        let elements = Vec::from_iter((0..self.elements).map(|element| {
            let operands = [self.place_of(b, element), self.has(b, element)];
            b.multiple(Op::LoadIf(self.access), &operands, &[self.access.storage.register()])[0]
        }));
        b.regroup(&elements, self.size() as u32, 1, self.in_a_word())
    }

    fn store_wide(&self, b: &mut Builder, words: &[Value]) {
        let exists = self.has(b, 0);
        b.when(exists, |b| b.effect(Op::Store(self.of_words()), &[&[self.place], words].concat()));
    }

    fn store_each(&self, b: &mut Builder, words: &[Value], kind: RunKind) {
        for (element, value) in (0..).zip(b.unpack(words, self.size() as u32, self.in_a_word())) {
            let (place, exists) = (self.place_of(b, element), self.has(b, element));
            b.when(exists, |b| match kind {
                RunKind::AtomicAdd => {
                    let add = Op::Atomic(Atomic::Add, self.access, Ordering::relaxed(Scope::Device));
                    b.typed(add, &[place, value], value.ty());
                }
                _ => b.effect(Op::Store(self.access), &[place, value]),
            });
        }
    }
}

/// Turns each `LoadIf` into a branch. The CPU has no wide accesses within a work-item, so for it they are split.
pub fn lower_masks(function: &mut Function, target: &Target) {
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| match inst.op {
            Op::LoadIf(access) => {
                let vars = Vec::from_iter(inst.results.iter().map(|result| b.var(result.ty)));
                vars.iter().for_each(|&var| b.set(var, Value::zero(var.ty)));
                b.when(inst.args[1], |b| {
                    let values = b.multiple(Op::Load(access), &inst.args[..1], &vec![vars[0].ty; vars.len()]);
                    vars.iter().zip(values).for_each(|(&var, value)| b.set(var, value));
                });
                for (&result, var) in inst.results.iter().zip(vars) {
                    let value = b.get(var);
                    b.define(result, value);
                }
            }
            Op::Load(access) | Op::Store(access) if target.cpu.is_some() && access.space.alloc().is_some() => {
                for cell in 0..inst.results.len().max(inst.args.len() - 1) {
                    let place = b.add(inst.args[0], Value::integer(inst.args[0].ty(), cell as i64));
                    let args = [place].into_iter().chain(inst.args.get(1 + cell).copied()).collect();
                    b.push(Inst {
                        args,
                        results: inst.results.get(cell).copied().into_iter().collect(),
                        ..inst.clone()
                    });
                }
            }
            _ => b.push(inst),
        })
    });
    super::simplify(function);
}
