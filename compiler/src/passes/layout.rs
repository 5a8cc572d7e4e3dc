//! Specialises on how the arrays of a launch lie in memory: on their strides, and on their being disjoint.

use crate::abi::conditions::ConditionBuilder;
use crate::analysis::effects;
use crate::ir::*;

/// Replaces the stride of each contiguous axis by a constant.
pub fn assume_contiguous(function: &mut Function, conditions: &mut ConditionBuilder) {
    let Some(sample) = conditions.sample else { return };
    walk_mut(&mut function.body, &mut |stmt| {
        if let Stmt::Inst(inst) = stmt
            && let Op::Input(input @ Input::Stride(slot, axis)) = inst.op
            && let Some(array) = sample.array(slot)
        {
            let itemsize = i64::from(array.itemsize);
            let unit_axis =
                array.strides.iter().rposition(|&stride| stride == itemsize).unwrap_or(array.strides.len() - 1);
            if usize::from(axis) == unit_axis && conditions.want_equal(input, itemsize) {
                inst.become_copy(Value::i64(itemsize));
            }
        }
    });
}

/// Whether no written array shares memory with another. That matters only if a loop stores, since LLVM can then keep
/// loaded values in registers across the store.
pub fn assume_disjoint(function: &Function, conditions: &mut ConditionBuilder) -> bool {
    let stores_in_loop =
        |stmt: &Stmt| matches!(stmt, Stmt::Loop { body, .. } if effects::written(body) != Origins::default());
    let touched = effects::touched(&function.body);
    any_stmt(&function.body, &stores_in_loop)
        && conditions.all(|conditions| {
            effects::written(&function.body)
                .slots()
                .all(|a| touched.slots().all(|b| a == b || conditions.want_disjoint(a, b)))
        })
}

/// The arrays that a kernel only reads, and that share no memory with those that it writes.
pub fn assume_constant(function: &Function, conditions: &mut ConditionBuilder) -> Origins {
    let written = effects::written(&function.body);
    let read = effects::loaded(&function.body).slots().map(Origins::of);
    read.filter(|&array| conditions.want_apart(array, written)).fold(Origins::default(), Origins::union)
}
