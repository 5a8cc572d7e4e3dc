//! The device's side of the status block: faults, prints and the stop flag.
//!
//! A failed check only sets variables to its site and values, and exits. One shared epilogue then writes the record.

use std::sync::Arc;

use crate::abi::status::{self, FUEL, Site};
use crate::ir::*;

/// How the names of the variables that describe a fault begin. No Python name does.
pub const FAULT: &str = "fault.";

pub struct Reporter {
    pub sites: Vec<Site>,
    may_fault: bool,
    /// One more than the index of the site whose fault is yet to be reported, or zero.
    pending: Var,
    payload: Vec<Var>,
    /// The position of the work-item that failed, if it is not the invocation's.
    position: Option<[Var; 3]>,

    fuel: Var,
    /// The bytes of steps so far, in a kernel that is traced.
    traced: Option<Var>,
    /// Whether work-items will become the lanes of the CPU's vectors.
    pub is_vectorised: bool,
}

fn place(b: &mut Builder, offset: Value) -> Value {
    let (block, offset) = (b.input(Input::Status, Type::Ptr), b.convert(offset, Sign::Unsigned, Type::I64));
    b.add(block, offset)
}

fn atomic(b: &mut Builder, atomic: Atomic, offset: u32, operands: &[Value]) -> Value {
    let op =
        Op::Atomic(atomic, Access { space: Space::Status, storage: Storage::I32 }, Ordering::relaxed(Scope::Device));
    let place = place(b, Value::i64(offset.into()));
    b.typed(op, &[&[place], operands].concat(), Type::I32)
}

pub fn is_stopped(b: &mut Builder) -> Value {
    let flag = atomic(b, Atomic::Load, status::STOP, &[]);
    b.ne(flag, Value::i32(0))
}

fn as_word(b: &mut Builder, value: Value) -> Value {
    if value.ty() == Type::Bool {
        return b.select(value, Value::i64(1), Value::i64(0));
    }
    let bits = b.bitcast(value, value.ty().integer());
    b.convert(bits, Sign::Unsigned, Type::I64)
}

fn store_words(b: &mut Builder, offset: Value, words: &[Value]) {
    let start = place(b, offset);
    for (index, &word) in (0..).zip(words) {
        let place = b.add(start, Value::i64(8 * index));
        b.effect(Op::Store(Access { space: Space::Status, storage: Storage::I64 }), &[place, word]);
    }
}

fn identity(b: &mut Builder, site: Value) -> Value {
    let serial = b.input(Input::Serial, Type::I32);
    let (serial, site) = (as_word(b, serial), as_word(b, site));
    let serial = b.shl(serial, Value::i64(32));
    b.or(serial, site)
}

fn write_record(b: &mut Builder, offset: Value, site: Value, position: Option<[Var; 3]>, words: &[Value]) {
    let identity = identity(b, site);
    let [x, y, z] = match position {
        Some(vars) => vars.map(|var| b.get(var)),
        None => [0, 1, 2].map(|axis| b.work_id(Id::Global(axis), Type::I64)),
    };
    store_words(b, offset, &[&[identity, x, y, z], words].concat());
}

/// Some drivers give all of a work-item's loops one budget, and past it leave each loop after one iteration. A last loop
/// of two iterations shows whether that has happened.
pub fn detect_cut_loops(b: &mut Builder) {
    let (iterations, label, counter) = (b.var(Type::I32), b.label(), b.temp(Type::I32));
    b.set(iterations, Value::i32(0));
    let count = b.multiple(Op::Opaque, &[Value::i32(2)], &[Type::I32])[0];
    let body = b.nested(|b| {
        let before = b.get(iterations);
        let before = b.op(Op::Opaque, &[before]);
        let after = b.add(before, Value::i32(1));
        b.set(iterations, after);
    });
    b.repeat(label, Some((counter, count)), body);
    let taken = b.get(iterations);
    let was_cut = b.ne(taken, Value::i32(2));
    b.when(was_cut, |b| {
        let serial = b.input(Input::Serial, Type::I32);
        atomic(b, Atomic::CompareExchange, status::CUT_SHORT, &[Value::i32(0), serial]);
    });
}

impl Reporter {
    pub fn new(b: &mut Builder, body: &[Stmt]) -> Reporter {
        let (mut most, mut may_fault, mut has_positions) = (0, false, false);
        walk_insts(body, &mut |inst| {
            let values = match inst.op {
                Op::Check(_) => &inst.args[1..],
                Op::Fault(_) => &inst.args[3..],
                _ => return,
            };
            (may_fault, has_positions) = (true, has_positions || !inst.op.is_test());
            most = most.max(values.iter().filter(|value| value.temp().is_some()).count());
        });
        let position = has_positions.then(|| [(); 3].map(|()| b.named_var(&format!("{FAULT}position"), Type::I64)));
        let (pending, fuel) = (b.named_var(&format!("{FAULT}site"), Type::I32), b.named_var("fuel", Type::I32));
        b.set(pending, Value::i32(0));
        b.set(fuel, Value::i32(FUEL as i32));
        let payload = (0..most).map(|_| b.named_var(&format!("{FAULT}value"), Type::I64)).collect();
        let traced = any_op(body, |op| matches!(op, Op::Print(message) if message.is_of_trace()))
            .then(|| b.named_var("traced", Type::I32));
        traced.into_iter().for_each(|var| b.set(var, Value::i32(0)));
        Reporter { sites: Vec::new(), may_fault, pending, payload, position, fuel, traced, is_vectorised: false }
    }

    /// Appends an instruction, or its expansion. `leave` ends the work-item.
    pub fn lower(&mut self, b: &mut Builder, inst: Inst, leave: &dyn Fn(&mut Builder)) {
        match &inst.op {
            Op::Check(message) => {
                let failure = b.nested(|b| {
                    self.fail(b, message.clone(), &inst.args[1..]);
                    leave(b);
                });
                b.branch(inst.args[0], Vec::new(), failure);
            }
            Op::Fault(message) => {
                self.position.iter().flatten().zip(&inst.args).for_each(|(&var, &id)| b.set(var, id));
                self.fail(b, message.clone(), &inst.args[3..]);
            }
            Op::Print(message) if let Some(traced) = self.traced.filter(|_| message.is_of_trace()) => {
                self.step(b, traced, message.clone(), &inst.args)
            }
            Op::Print(message) => self.print(b, message.clone(), &inst.args),
            Op::Spend => spend(b, self.fuel, inst.args[0], |b| {
                let stopped = is_stopped(b);
                b.when(stopped, leave);
            }),
            _ => b.push(inst),
        }
    }

    /// Adds a site, and gives its index and the words that it sends.
    fn site(&mut self, b: &mut Builder, message: Arc<Message>, values: &[Value]) -> (i32, Vec<Value>) {
        let constants = values.iter().map(|value| value.constant().map(|constant| constant.bits)).collect();
        self.sites.push(Site { message, span: b.span, constants });
        (
            self.sites.len() as i32 - 1,
            values.iter().filter(|value| value.temp().is_some()).map(|&value| as_word(b, value)).collect(),
        )
    }

    pub fn fail(&mut self, b: &mut Builder, message: Arc<Message>, values: &[Value]) {
        let (site, words) = self.site(b, message, values);
        self.may_fault = true;
        b.set(self.pending, Value::i32(site + 1));
        self.payload.iter().zip(words).for_each(|(&var, word)| b.set(var, word));
    }

    /// Reports the pending fault, if it is the first of its launch. After a stop, a fault may be due to the stop.
    pub fn flush(&self, b: &mut Builder) {
        if !self.may_fault {
            return;
        }
        let pending = b.get(self.pending);
        let has_fault = b.ne(pending, Value::i32(0));
        b.when(has_fault, |b| {
            b.set(self.pending, Value::i32(0));
            let (serial, last) = (b.input(Input::Serial, Type::I32), atomic(b, Atomic::Load, status::LAST_FAULT, &[]));
            let (is_new, stopped) = (b.ne(last, serial), is_stopped(b));
            let running = b.not(stopped);
            let may_be_first = b.and(is_new, running);
            b.when(may_be_first, |b| {
                let last = atomic(b, Atomic::Exchange, status::LAST_FAULT, &[serial]);
                let is_first = b.ne(last, serial);
                b.when(is_first, |b| self.write_fault(b, pending));
            });
        });
    }

    fn write_fault(&self, b: &mut Builder, pending: Value) {
        let index = atomic(b, Atomic::Add, status::FAULT_COUNT, &[Value::i32(1)]);
        let has_room = b.below(index, Value::i32(status::FAULT_RECORDS as i32));
        b.when(has_room, |b| {
            let offset = b.mul(index, Value::i32(status::RECORD_BYTES as i32));
            let (offset, site) = (b.add(offset, Value::i32(status::FAULTS as i32)), b.sub(pending, Value::i32(1)));
            let words: Vec<_> = self.payload.iter().map(|&var| b.get(var)).collect();
            write_record(b, offset, site, self.position, &words);
        });
    }

    /// A kernel has a step on nearly every line, so this is kept short: it has no branch and no atomic.
    fn step(&mut self, b: &mut Builder, traced: Var, message: Arc<Message>, values: &[Value]) {
        let (count, access) =
            (place(b, Value::i64(status::TRACED.into())), Access { space: Space::Status, storage: Storage::I32 });
        let start = if message.pieces[0] == Piece::Start {
            b.typed(Op::Load(access), &[count], Type::I32)
        } else {
            b.get(traced)
        };
        // Only one lane is active. Taking its values makes the stores scalar, and those compile much faster than scatters.
        let is_vectorised = self.is_vectorised;
        let of_lane = |b: &mut Builder, value: Value| match value.temp() {
            Some(_) if is_vectorised => b.op(Op::Subgroup(Subgroup::BroadcastFirst), &[value]),
            _ => value,
        };
        let start = of_lane(b, start);
        // Once the area is full, steps go to a spare record behind it.
        let start = b.op(Op::Min(Sign::Unsigned), &[start, Value::i32(status::STEP_BYTES as i32)]);
        let is_full = b.eq(start, Value::i32(status::STEP_BYTES as i32));
        let spare = b.select(is_full, Value::i32(status::RECORD_BYTES as i32), Value::i32(0));
        let (site, words) = self.site(b, message, &values[1..]);
        let words = Vec::from_iter(words.into_iter().map(|word| of_lane(b, word)));
        let repeats = of_lane(b, values[0]);
        let repeats = b.shl(repeats, Value::i32(status::STEP_COUNT_SHIFT as i32));
        let site = b.or(repeats, Value::i32(site));
        let (identity, offset) = (identity(b, site), b.add(start, Value::i32(status::STEPS as i32)));
        let offset = b.add(offset, spare);
        store_words(b, offset, &[&[identity], &words[..]].concat());
        let end = b.add(start, Value::i32(8 * (1 + words.len() as i32)));
        b.set(traced, end);
        b.effect(Op::Store(access), &[count, end]);
    }

    fn print(&mut self, b: &mut Builder, message: Arc<Message>, values: &[Value]) {
        let (site, words) = self.site(b, message, values);
        let (capacity, start) = (Value::i32(status::PRINT_BYTES as i32), b.var(Type::I32));
        // Looking first keeps the count of bytes from wrapping round, however much is printed.
        let printed = atomic(b, Atomic::Load, status::PRINTED, &[]);
        b.set(start, printed);
        let may_fit = b.below(printed, capacity);
        b.when(may_fit, |b| {
            let claimed =
                atomic(b, Atomic::Add, status::PRINTED, &[Value::i32(8 * (status::HEADER_WORDS + words.len()) as i32)]);
            b.set(start, claimed);
        });
        let start = b.get(start);
        let fits = b.below(start, capacity);
        let write = b.nested(|b| {
            let offset = b.add(start, Value::i32(status::PRINTS as i32));
            write_record(b, offset, Value::i32(site), None, &words);
        });
        let count = b.nested(|b| {
            atomic(b, Atomic::Add, status::DROPPED, &[Value::i32(1)]);
        });
        b.branch(fits, write, count);
    }
}

/// Subtracts from a counter of fuel. When that runs out, resets it and runs `when_empty`.
pub fn spend(b: &mut Builder, fuel: Var, amount: Value, when_empty: impl FnOnce(&mut Builder)) {
    let before = b.get(fuel);
    let left = b.sub(before, amount);
    b.set(fuel, left);
    let is_empty = b.le(left, Value::i32(0));
    b.when(is_empty, |b| {
        b.set(fuel, Value::i32(FUEL as i32));
        when_empty(b);
    });
}
