//! Vectorises loads and stores: joins accesses to neighbouring elements, where the launch's alignment allows it.
//!
//! ```text
//! x = load p; y = load p + 4; z = load p + 8; w = load p + 12   =>   x, y, z, w = load p
//! ```
//!
//! It expects each address as a base plus a constant, as `addresses` leaves it, and looks only within straight-line code.

use rustc_hash::FxHashMap;

use crate::abi::conditions::ConditionBuilder;
use crate::abi::target::WIDE_BYTES;
use crate::ir::*;
use crate::passes::simplify;

/// How far back through an address's operands its alignment is followed.
const DEPTH: u32 = 12;

pub fn vectorise_accesses(function: &mut Function, conditions: &mut ConditionBuilder) {
    let mut vectoriser = Vectoriser { definitions: definitions(&function.body), conditions };
    Builder::rebuild(function, |b, body| vectoriser.body(b, body));
    simplify(function);
}

struct Vectoriser<'t, 'a> {
    definitions: FxHashMap<u32, Inst>,
    conditions: &'t mut ConditionBuilder<'a>,
}

/// What is accessed, from which base, at which offset.
type Cell = (Access, Value, i64);

impl Vectoriser<'_, '_> {
    fn body(&mut self, b: &mut Builder, body: Body) {
        let mut run: Vec<Inst> = Vec::new();
        for mut stmt in body {
            let is_store = |inst: &Inst| matches!(inst.op, Op::Store(_));
            let is_barrier = |inst: &Inst| inst.op.has_effect() && !matches!(inst.op, Op::Set(_) | Op::Store(_));
            let continues = matches!(&stmt, Stmt::Inst(inst) if !is_barrier(inst) && {
                let first = run.iter().find(|other| other.op.access().is_some());
                inst.op.access().is_none() || first.is_none_or(|first| is_store(first) == is_store(inst))
            });
            if !continues {
                self.flush(b, std::mem::take(&mut run));
            }
            match stmt {
                Stmt::Inst(inst) if !is_barrier(&inst) => run.push(inst),
                _ => {
                    stmt.bodies_mut().for_each(|body| *body = b.nested(|b| self.body(b, std::mem::take(body))));
                    b.body.push(stmt);
                }
            }
        }
        self.flush(b, run);
    }

    fn flush(&mut self, b: &mut Builder, run: Vec<Inst>) {
        if run.iter().any(|inst| matches!(inst.op, Op::Store(_))) { self.stores(b, run) } else { self.loads(b, run) }
    }

    fn cell(&self, inst: &Inst) -> Option<Cell> {
        let access = inst.op.access().filter(|access| matches!(access.space, Space::Global(_)))?;
        let add = self.definitions.get(&inst.args[0].temp()?.id).filter(|add| add.op == Op::Add);
        let displaced = add.and_then(|add| Some((add.args[0], add.args[1].known()?)));
        let (base, offset) = displaced.unwrap_or((inst.args[0], 0));
        Some((access, base, offset))
    }

    /// The offsets of the widest aligned window around a cell, all of whose cells are `wanted`.
    fn window(&mut self, (access, base, offset): Cell, wanted: impl Fn(i64) -> bool) -> Vec<i64> {
        let size = i64::from(access.storage.size());
        let widths = [WIDE_BYTES, WIDE_BYTES / 2].into_iter().filter(|&width| size >= 4 && width > size);
        let mut windows = widths.map(|width| {
            let start = offset - offset.rem_euclid(width);
            (width, (0..width / size).map(|index| start + index * size).collect::<Vec<_>>())
        });
        let usable = windows.find(|(width, offsets)| {
            offsets.contains(&offset)
                && offsets.iter().all(|&offset| wanted(offset))
                && self.conditions.all(|conditions| is_multiple(conditions, &self.definitions, base, *width, DEPTH))
        });
        usable.map_or(vec![offset], |window| window.1)
    }

    fn loads(&mut self, b: &mut Builder, run: Vec<Inst>) {
        let wanted: rustc_hash::FxHashSet<Cell> = run.iter().filter_map(|inst| self.cell(inst)).collect();
        let mut loaded: FxHashMap<Cell, Value> = FxHashMap::default();
        for inst in run {
            let Some(cell @ (access, base, _)) = self.cell(&inst) else {
                b.push(inst);
                continue;
            };
            b.span = inst.span;
            if !loaded.contains_key(&cell) {
                let offsets = self.window(cell, |offset| wanted.contains(&(access, base, offset)));
                let place = b.add(base, Value::i64(offsets[0]));
                let values = b.multiple(inst.op.clone(), &[place], &vec![inst.results[0].ty; offsets.len()]);
                loaded.extend(offsets.into_iter().map(|offset| (access, base, offset)).zip(values));
            }
            b.define(inst.results[0], loaded[&cell]);
        }
    }

    /// Only stores that follow one another are joined, so none moves past another that it might overlap.
    fn stores(&mut self, b: &mut Builder, run: Vec<Inst>) {
        let (stores, others): (Vec<_>, Vec<_>) = run.into_iter().partition(|inst| matches!(inst.op, Op::Store(_)));
        others.into_iter().for_each(|inst| b.push(inst));
        let cells: Vec<_> = stores.iter().map(|store| self.cell(store)).collect();
        let mut next = 0;
        while let Some(store) = stores.get(next) {
            let count = cells[next].map_or(1, |cell @ (access, base, first)| {
                let position = |offset: i64| usize::try_from((offset - first) / i64::from(access.storage.size())).ok();
                let follows = |offset| {
                    position(offset).and_then(|ahead| cells.get(next + ahead)) == Some(&Some((access, base, offset)))
                };
                self.window(cell, follows).len()
            });
            let values = stores[next..next + count].iter().map(|store| store.args[1]);
            b.push(Inst { args: [store.args[0]].into_iter().chain(values).collect(), ..store.clone() });
            next += count;
        }
    }
}

/// Whether a value is a multiple of a power of two.
fn is_multiple(
    conditions: &mut ConditionBuilder,
    definitions: &FxHashMap<u32, Inst>,
    value: Value,
    divisor: i64,
    depth: u32,
) -> bool {
    let temp = match value {
        _ if divisor == 1 => return true,
        Value::Const(constant) => return constant.signed() % divisor == 0,
        Value::Temp(temp) => temp,
    };
    let Some(inst) = definitions.get(&temp.id).filter(|_| depth > 0) else { return false };
    let mut holds =
        |value, divisor| conditions.all(|conditions| is_multiple(conditions, definitions, value, divisor, depth - 1));
    let factor = |value: Value| value.known().map(|factor| 1 << (factor | divisor).trailing_zeros());
    match (&inst.op, &inst.args[..]) {
        (Op::Add | Op::Sub, &[a, b]) => holds(a, divisor) && holds(b, divisor),
        (Op::RangeItem, &[start, _, step, _]) => holds(start, divisor) && holds(step, divisor),
        (Op::Mul, &[a, b]) => match (factor(a), factor(b)) {
            (Some(factor), _) => holds(b, divisor / factor),
            (_, Some(factor)) => holds(a, divisor / factor),
            _ => holds(b, divisor) || holds(a, divisor),
        },
        (Op::Input(input), _) => conditions.want_multiple(*input, temp.ty, divisor),
        _ => false,
    }
}
