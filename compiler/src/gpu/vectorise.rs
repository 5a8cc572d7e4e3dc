//! Vectorises loads and stores: joins accesses to neighbouring elements, where the launch's alignment allows it.
//!
//! ```text
//! x = load p; y = load p + 4; z = load p + 8; w = load p + 12   =>   x, y, z, w = load p
//! a = load.i8 p; b = load.i8 p + 1                              =>   h = load.i16 p; a = h & 255; b = h >> 8
//! ```
//!
//! Within a body it remembers what has been loaded or stored, and holds stores back until something may depend on them.
//! The driver can do neither, since it cannot know that two arrays are apart. Each address must be a base plus a constant,
//! as `addresses` leaves it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::conditions::ConditionBuilder;
use crate::abi::target::{Feature, Target, WIDE_BYTES};
use crate::analysis::alignment::Alignment;
use crate::analysis::effects::{self, has_outward_exit};
use crate::ir::*;
use crate::passes::simplify;
use crate::source::Span;

/// The most stores that are held back, since each keeps a register.
const HELD_STORES: usize = 96;

pub fn vectorise_accesses(function: &mut Function, conditions: &mut ConditionBuilder, target: &Target) {
    let (alignment, written) = (Alignment::of(&function.body), effects::written(&function.body));
    let mut vectoriser = Vectoriser { alignment, conditions, target, written };
    Builder::rebuild(function, |b, body| vectoriser.body(b, body));
    simplify(function);
}

struct Vectoriser<'t, 'a> {
    alignment: Alignment,
    conditions: &'t mut ConditionBuilder<'a>,
    target: &'t Target,
    written: Origins,
}

/// One element of global memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Cell {
    origins: Origins,
    storage: Storage,
    base: Value,
    offset: i64,
}

impl Cell {
    fn size(self) -> i64 {
        self.storage.size().into()
    }

    /// The cells of the aligned window of this many bytes that holds it.
    fn window(self, bytes: i64) -> impl Iterator<Item = Cell> + Clone {
        let start = self.offset - self.offset.rem_euclid(bytes);
        (0..bytes / self.size()).map(move |index| Cell { offset: start + index * self.size(), ..self })
    }
}

/// What is known of memory at one point of a body.
#[derive(Default)]
struct Memory {
    values: FxHashMap<Cell, Value>,
    /// The stores that have not been emitted. No two can overlap.
    held: Vec<(Cell, Value, Span)>,
}

impl Vectoriser<'_, '_> {
    fn body(&mut self, b: &mut Builder, body: Body) {
        let is_load = |inst: &&Inst| matches!(inst.op, Op::Load(_));
        let wanted: FxHashSet<_> = direct_insts(&body).filter(is_load).filter_map(|inst| self.cell(inst)).collect();
        let mut memory = Memory::default();
        for mut stmt in body {
            if let Stmt::Inst(inst) = &stmt
                && let Some(cell) = self.cell(inst)
            {
                b.span = inst.span;
                match inst.results.first() {
                    Some(&result) => {
                        let value = self.load(b, cell, &wanted, &mut memory);
                        b.define(result, value);
                    }
                    None => self.store(b, cell, inst.args[1], &mut memory),
                }
                continue;
            }
            self.prepare_for(b, std::slice::from_ref(&stmt), &mut memory);
            stmt.bodies_mut().for_each(|body| *body = b.nested(|b| self.body(b, std::mem::take(body))));
            b.body.push(stmt);
        }
        self.flush(b, &mut memory);
    }

    /// The element that a plain load or store of global memory names.
    fn cell(&self, inst: &Inst) -> Option<Cell> {
        let (Op::Load(Access { space: Space::Global(origins), storage })
        | Op::Store(Access { space: Space::Global(origins), storage })) = inst.op
        else {
            return None;
        };
        let add = inst.args[0].temp().and_then(|place| self.alignment.definitions.get(&place.id));
        let constant = |add: &Inst| add.args[1].known().filter(|offset| offset.unsigned_abs() < 1 << 62);
        let displaced = add.filter(|add| add.op == Op::Add).and_then(|add| Some((add.args[0], constant(add)?)));
        let (base, offset) = displaced.unwrap_or((inst.args[0], 0));
        Some(Cell { origins, storage, base, offset })
    }

    fn may_overlap(&mut self, a: Cell, b: Cell) -> bool {
        match a.base == b.base {
            true => a.offset < b.offset + b.size() && b.offset < a.offset + a.size(),
            false => !self.conditions.want_apart(a.origins, b.origins),
        }
    }

    /// Emits the stores that a statement may see, and forgets the values that it may change.
    fn prepare_for(&mut self, b: &mut Builder, stmt: &[Stmt], memory: &mut Memory) {
        let orders = |op: &Op| match op {
            Op::Atomic(.., ordering) => !ordering.is_relaxed(),
            _ => op.orders_memory() || *op == Op::Poll,
        };
        let is_local = |op: &Op| !op.has_effect() || matches!(op, Op::Set(_) | Op::Store(_));
        let (touched, written) = (effects::touched(stmt), effects::written(stmt));
        // What may end the work-item, or never end, must come after its stores.
        let is_passable = !has_outward_exit(stmt) && !effects::has_loop(stmt) && !any_op(stmt, |op| !is_local(op));
        if !is_passable || memory.held.iter().any(|held| !self.conditions.want_apart(held.0.origins, touched)) {
            self.flush(b, memory);
        }
        if any_op(stmt, orders) {
            memory.values.clear();
        } else if written != Origins::default() {
            memory.values.retain(|cell, _| self.conditions.want_apart(cell.origins, written));
        }
    }

    /// The bytes of the widest aligned window around a cell that `suits`, or else of the cell alone.
    fn widest(&mut self, cell: Cell, mut suits: impl FnMut(&mut Self, i64) -> bool) -> i64 {
        let exists = |bytes| bytes != 2 || self.target.has(Feature::Storage16);
        let widths: Vec<_> =
            [WIDE_BYTES, 8, 4, 2].into_iter().filter(|&bytes| bytes > cell.size() && exists(bytes)).collect();
        let is_usable = |&bytes: &i64| {
            cell.offset % cell.size() == 0
                && suits(self, bytes)
                && self.alignment.is_multiple(self.conditions, cell.base, bytes)
        };
        widths.into_iter().find(is_usable).unwrap_or(cell.size())
    }

    fn load(&mut self, b: &mut Builder, cell: Cell, wanted: &FxHashSet<Cell>, memory: &mut Memory) -> Value {
        if let Some(&value) = memory.values.get(&cell) {
            return value;
        }
        if memory.held.iter().any(|held| self.may_overlap(held.0, cell)) {
            self.flush(b, memory);
        }
        // A window must save a load in each half. It may hold elements that nobody wants, unless they can be written, and
        // it stays within the buffer, since that is aligned and a whole number of windows long.
        let bytes = self.widest(cell, |this, bytes| {
            let is_needed = |cell: &Cell| wanted.contains(cell) && !memory.values.contains_key(cell);
            let (window, half) = (cell.window(bytes), (bytes / cell.size() / 2) as usize);
            window.clone().take(half).any(|cell| is_needed(&cell))
                && window.clone().skip(half).any(|cell| is_needed(&cell))
                && (!cell.origins.meets(this.written) || window.clone().all(|cell| wanted.contains(&cell)))
                && window.clone().all(|cell| memory.held.iter().all(|held| !this.may_overlap(held.0, cell)))
        });
        let cells: Vec<_> = if bytes == cell.size() { vec![cell] } else { cell.window(bytes).collect() };
        let (access, place) = (wide_access(cell, bytes), b.add(cell.base, Value::i64(cells[0].offset)));
        let types = vec![access.storage.register(); (bytes / i64::from(access.storage.size())) as usize];
        let words = b.multiple(Op::Load(access), &[place], &types);
        let each = cells.len() / words.len();
        for (index, own) in cells.into_iter().enumerate() {
            let mut value = words[index / each];
            if each > 1 {
                let lowered = b.op(Op::Shr(Sign::Unsigned), &[value, bit_offset(own, index % each)]);
                value = b.and(lowered, mask(own));
            }
            memory.values.entry(own).or_insert(value);
        }
        memory.values[&cell]
    }

    fn store(&mut self, b: &mut Builder, cell: Cell, value: Value, memory: &mut Memory) {
        memory.held.retain(|held| held.0 != cell);
        if memory.held.len() == HELD_STORES || memory.held.iter().any(|held| self.may_overlap(held.0, cell)) {
            self.flush(b, memory);
        }
        let value = if cell.size() < 4 { b.and(value, mask(cell)) } else { value };
        memory.values.retain(|&other, _| !self.may_overlap(other, cell));
        memory.values.insert(cell, value);
        memory.held.push((cell, value, b.span));
    }

    fn flush(&mut self, b: &mut Builder, memory: &mut Memory) {
        let mut left: FxHashMap<_, _> = memory.held.iter().map(|held| (held.0, held.1)).collect();
        let outer_span = b.span;
        for (cell, _, span) in memory.held.drain(..) {
            if !left.contains_key(&cell) {
                continue;
            }
            b.span = span;
            let bytes = self.widest(cell, |_, bytes| cell.window(bytes).all(|cell| left.contains_key(&cell)));
            let cells: Vec<_> = if bytes == cell.size() { vec![cell] } else { cell.window(bytes).collect() };
            let (access, mut args) = (wide_access(cell, bytes), vec![b.add(cell.base, Value::i64(cells[0].offset))]);
            for word in cells.chunks((i64::from(access.storage.size()) / cell.size()) as usize) {
                let parts: Vec<_> = word.iter().filter_map(|cell| left.remove(cell)).collect();
                args.push((1..parts.len()).fold(parts[0], |packed, index| {
                    let raised = b.shl(parts[index], bit_offset(cell, index));
                    b.or(packed, raised)
                }));
            }
            b.effect(Op::Store(access), &args);
        }
        b.span = outer_span;
    }
}

/// How a window is moved. Elements of under 4 bytes are packed into words.
fn wide_access(cell: Cell, bytes: i64) -> Access {
    let storage = if cell.size() < 4 { Storage::integer(bytes.min(4) as u32) } else { cell.storage };
    Access { space: Space::Global(cell.origins), storage }
}

fn bit_offset(cell: Cell, index: usize) -> Value {
    Value::i32(8 * cell.size() as i32 * index as i32)
}

fn mask(cell: Cell) -> Value {
    Value::i32((1 << (8 * cell.size())) - 1)
}
