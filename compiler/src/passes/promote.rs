//! Scalar replacement: turns a small private array into one variable for each cell.
//!
//! ```text
//! store row, 2, x; y = load row, 2   =>   set $row.2, x; y = get $row.2
//! y = load row, k                    =>   y = k == 0 ? $row.0 : k == 1 ? $row.1 : $row.2
//! ```
//!
//! The second form costs an operation for each cell, so it is used only while that beats a trip to memory.

use rustc_hash::FxHashMap;

use super::simplify;
use crate::analysis::effects::used_allocations;
use crate::ir::*;

/// The most bytes of an array that is kept in registers.
const BYTES: u64 = 512;
/// The most cells of an array that has an index which is not constant.
const SELECTED_CELLS: u64 = 16;
/// The most selections that such indices may add in all.
const SELECTIONS: u64 = 256;

pub fn promote_private(function: &mut Function, allocs: &Allocations) {
    let promoted: Vec<_> = used_allocations(&function.body)
        .into_iter()
        .filter_map(|alloc| Some((alloc, promotable_cells(&function.body, allocs, alloc).ok()?)))
        .collect();
    if promoted.is_empty() {
        return;
    }
    Builder::rebuild(function, |b, body| {
        let mut cells = FxHashMap::default();
        for (alloc, count) in promoted {
            let (name, ty) = (&allocs[alloc].name, allocs[alloc].cell.register());
            let vars: Vec<_> = (0..count).map(|cell| b.named_var(&format!("{name}.{cell}"), ty)).collect();
            vars.iter().for_each(|&var| b.set(var, Value::zero(ty)));
            cells.insert(alloc, vars);
        }
        b.expand(body, &mut |b, inst| match inst.op.access().and_then(|access| cells.get(&access.space.alloc()?)) {
            Some(vars) => access(b, &inst, vars),
            None => b.push(inst),
        });
    });
    simplify(function);
}

/// The cells of an array that can be promoted, or else why it cannot.
pub fn promotable_cells(body: &[Stmt], allocs: &Allocations, alloc: Allocation) -> Result<u64, String> {
    let cell = allocs[alloc].cell;
    let cells = allocs
        .measure(Input::AllocationLength(alloc), |_| None)
        .filter(|&cells| cells > 0 && !allocs[alloc].shared)
        .ok_or("it is shared or empty")?;
    let (mut is_plain, mut variable_indices) = (true, 0);
    walk_insts(body, &mut |inst| {
        if let Some(access) = inst.op.access().filter(|access| access.space.alloc() == Some(alloc)) {
            is_plain &= access.storage == cell && !matches!(inst.op, Op::Atomic(..));
            variable_indices += u64::from(inst.args[0].constant().is_none());
        }
    });
    let can_select = variable_indices == 0 || cells <= SELECTED_CELLS && variable_indices * cells <= SELECTIONS;
    match () {
        _ if !is_plain => Err("it is accessed by atomics, or as more than one type".to_owned()),
        _ if cells * u64::from(cell.size().max(4)) > BYTES => Err(format!("it takes more than {BYTES} bytes")),
        _ if !can_select => Err("its indices are not constants, even after unrolling".to_owned()),
        _ => Ok(cells),
    }
}

fn access(b: &mut Builder, inst: &Inst, vars: &[Var]) {
    let (index, ty) = (inst.args[0], vars[0].ty);
    let reached = (0..).zip(vars).filter(|&(cell, _)| index.known().is_none_or(|index| index == cell));
    let is_at = |b: &mut Builder, cell| b.eq(index, Value::integer(index.ty(), cell));
    if let Op::Store(Access { storage, .. }) = inst.op {
        let mask = (storage.size() < 4).then(|| Value::i32((1 << (8 * storage.size())) - 1));
        let stored = mask.map_or(inst.args[1], |mask| b.and(inst.args[1], mask));
        for (cell, &var) in reached {
            let (is_here, old) = (is_at(b, cell), b.get(var));
            let new = b.select(is_here, stored, old);
            b.set(var, new);
        }
        return;
    }
    let found = reached.fold(None, |found, (cell, &var)| {
        let (is_here, value) = (is_at(b, cell), b.get(var));
        Some(found.map_or(value, |other| b.select(is_here, value, other)))
    });
    // An index that is out of range has failed its check by now.
    b.define(inst.results[0], found.unwrap_or(Value::zero(ty)));
}
