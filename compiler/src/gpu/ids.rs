//! Moves between a work-item's position in the launch, and its group with its position there.
//!
//! ```text
//! i = group.0 * localsize.0 + local.0   =>   i = global.0
//! ```
//!
//! A kernel that was written the first way, as in CUDA C, often needs its groups for nothing else. It can then be
//! arranged freely.

use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::Grid;
use crate::ir::*;
use crate::passes::simplify;

pub fn join_ids(function: &mut Function, conditions: &mut ConditionBuilder, grid: Grid) {
    if !any_op(&function.body, |op| matches!(op, Op::Id(Id::Group(_)))) {
        return;
    }
    let definitions = definitions(&function.body);
    let defined = |value: Value| definitions.get(&value.temp()?.id);
    let is = |value, op| defined(value).is_some_and(|inst| inst.op == op);
    let both_ways = |inst: &Inst| [(inst.args[0], inst.args[1]), (inst.args[1], inst.args[0])];
    let mut joined_axis = |start: Value, local: Value| {
        let Op::Id(Id::Local(axis)) = defined(local)?.op else { return None };
        let product = defined(start).filter(|inst| inst.op == Op::Mul)?;
        let (_, size) = both_ways(product).into_iter().find(|&(group, _)| is(group, Op::Id(Id::Group(axis))))?;
        let is_size = match size.known() {
            Some(size) => matches!(grid, Grid::Groups(_)) && conditions.want_equal(Input::LocalSize(axis), size),
            None => is(size, Op::Input(Input::LocalSize(axis))),
        };
        is_size.then_some(axis)
    };
    walk_insts_mut(&mut function.body, &mut |inst| {
        if inst.op == Op::Add
            && let Some(axis) = both_ways(inst).into_iter().find_map(|(start, local)| joined_axis(start, local))
        {
            (inst.op, inst.args) = (Op::Id(Id::Global(axis)), Values::new());
        }
    });
    simplify(function);
}

/// The reverse, for groups of this shape. Afterwards the kernel reads no size of the device's groups.
pub fn split_ids(function: &mut Function, conditions: &ConditionBuilder, group: [u32; 3]) {
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let length = |axis: u8| Value::i64(group[usize::from(axis)].into());
            let value = match inst.op {
                Op::Id(Id::Global(axis)) => {
                    let (group, local) = (b.work_id(Id::Group(axis), Type::I64), b.work_id(Id::Local(axis), Type::I64));
                    let start = b.mul(group, length(axis));
                    b.add(start, local)
                }
                Op::Input(Input::LocalSize(axis)) => length(axis),
                Op::Input(Input::GroupCount(axis)) => {
                    let size = conditions.operand(b, Input::GlobalSize(axis));
                    b.op(Op::Div(Sign::Unsigned), &[size, length(axis)])
                }
                _ => return b.push(inst),
            };
            let value = b.convert(value, Sign::Signed, inst.results[0].ty);
            b.define(inst.results[0], value);
        });
    });
    simplify(function);
}
