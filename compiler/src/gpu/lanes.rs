//! Where the work-items of an invocation, its *lanes*, lie in the grid.

use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::{Arrangement, Tiling};
use crate::ir::*;

/// The axis of the id that differs between lanes, if this is one.
pub fn moving_axis(arrangement: Arrangement, op: &Op) -> Option<u8> {
    match (arrangement, op) {
        (Arrangement::Adjacent | Arrangement::Strided, &Op::Id(Id::Global(axis)))
        | (Arrangement::AcrossGroups, &Op::Id(Id::Group(axis)))
        | (Arrangement::WithinGroup, &Op::Id(Id::Local(axis))) => Some(axis),
        _ => None,
    }
}

/// The number of values that the moving id takes on an axis.
pub fn limit(b: &mut Builder, conditions: &ConditionBuilder, tiling: &Tiling, axis: u8) -> Value {
    let (size, length) = (conditions.operand(b, Input::GlobalSize(axis)), group_length(tiling, axis));
    match tiling.arrangement {
        Arrangement::Adjacent | Arrangement::Strided => size,
        Arrangement::AcrossGroups => b.op(Op::Div(Sign::Unsigned), &[size, Value::i64(length)]),
        Arrangement::WithinGroup => Value::i64(length * i64::from(tiling.tile[usize::from(axis)])),
    }
}

fn group_length(tiling: &Tiling, axis: u8) -> i64 {
    tiling.group.map_or(1, |group| group[usize::from(axis)].into())
}

/// The moving id of the lane at this offset in the tile.
pub fn position(b: &mut Builder, tiling: &Tiling, axis: u8, offset: Value) -> Value {
    let [tile, repeats] = [tiling.tile, tiling.repeats].map(|lengths| i64::from(lengths[usize::from(axis)]));
    let scaled = |b: &mut Builder, high: Value, factor: i64, low: Value| {
        let product = b.mul(high, Value::i64(factor));
        b.add(product, low)
    };
    let [global, group, local] = [Id::Global, Id::Group, Id::Local].map(|id| b.work_id(id(axis), Type::I64));
    let repeat = b.work_id(Id::Repeat, Type::I64);
    let (group, length) =
        (if repeats > 1 { scaled(b, group, repeats, repeat) } else { group }, group_length(tiling, axis));
    match tiling.arrangement {
        Arrangement::Adjacent => {
            let invocation = if tiling.group.is_some() { scaled(b, group, length, local) } else { global };
            scaled(b, invocation, tile, offset)
        }
        Arrangement::Strided => {
            let first = scaled(b, group, tile * length, local);
            scaled(b, offset, length, first)
        }
        Arrangement::AcrossGroups => scaled(b, group, tile, offset),
        Arrangement::WithinGroup => scaled(b, offset, length, local),
    }
}

/// Whether some lane may lie past the end of an axis.
pub fn is_ragged(conditions: &mut ConditionBuilder, tiling: &Tiling, axis: u8) -> bool {
    let span = group_length(tiling, axis) * i64::from(tiling.items_along(axis.into()));
    span > 1
        && tiling.arrangement != Arrangement::WithinGroup
        && !conditions.want_multiple(Input::GlobalSize(axis), Type::I64, span)
}

/// Makes a renaming give the moving ids these values.
pub fn bind_ids(b: &mut Builder, body: &[Stmt], arrangement: Arrangement, position: [Value; 3], names: &mut Renaming) {
    walk_insts(body, &mut |inst| {
        if let Some(axis) = moving_axis(arrangement, &inst.op) {
            names.values.insert(inst.results[0].id, position[usize::from(axis)]);
            if let Some(name) = b.ids.names.get(&inst.results[0].id).cloned() {
                b.name(position[usize::from(axis)], &name);
            }
        }
    });
}

/// A copy of a body without the instructions that read the moving ids, for use with [`bind_ids`].
pub fn without_ids(body: &[Stmt], arrangement: Arrangement) -> Body {
    let is_kept = |stmt: &Stmt| !matches!(stmt, Stmt::Inst(inst) if moving_axis(arrangement, &inst.op).is_some());
    let mut copy: Body = body.iter().filter(|stmt| is_kept(stmt)).cloned().collect();
    walk_mut(&mut copy, &mut |stmt| stmt.bodies_mut().for_each(|body| body.retain(is_kept)));
    copy
}
