//! Specialisation: makes constants of the shapes, strides and integers that have stayed the same from launch to launch.
//!
//! ```text
//! n = input a.shape.0; r = mod i, n   =>   r = mod i, 3072      given the launch condition a.shape[0] == 3072
//! ```
//!
//! A division then becomes a product, a loop gets a known length, and the rows of an array get a known alignment.

use super::simplify;
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::Grid;
use crate::abi::schedule::Fixed;
use crate::ir::*;
use crate::typed::TypedKernel;

/// The inputs that can be fixed, in the order of the bits of a [`Fixed`].
pub fn fixable_inputs(typed: &TypedKernel) -> Vec<(Input, Type)> {
    let mut inputs: Vec<_> = (0..typed.grid.ndim()).map(|axis| (Input::GlobalSize(axis), Type::I64)).collect();
    let has_groups = matches!(typed.grid, Grid::Groups(_));
    inputs.extend((0..typed.grid.ndim()).filter(|_| has_groups).map(|axis| (Input::LocalSize(axis), Type::I64)));
    walk_insts(&typed.function.body, &mut |inst| {
        let Op::Input(input) = inst.op else { return };
        let ty = inst.results[0].ty;
        let can_fix = match input {
            Input::Extent(..) | Input::Stride(..) | Input::LocalExtent(..) => true,
            Input::GroupCount(_) => has_groups,
            Input::Scalar(..) => !ty.is_float(),
            _ => false,
        };
        if can_fix && inputs.len() < Fixed::BITS as usize && !inputs.contains(&(input, ty)) {
            inputs.push((input, ty));
        }
    });
    inputs
}

pub fn fix_inputs(
    function: &mut Function,
    allocs: &mut Allocations,
    conditions: &mut ConditionBuilder,
    typed: &TypedKernel,
    fixed: Fixed,
) {
    let Some(sample) = conditions.sample.filter(|_| fixed != 0) else { return };
    let chosen = (0..).zip(fixable_inputs(typed)).filter(|(bit, _)| fixed >> bit & 1 == 1);
    chosen.for_each(|(_, (input, ty))| conditions.fix(input, ty));
    allocs.fix_accessors(|slot| {
        let axes = 0..sample.local_shape(slot)?.len() as u8;
        axes.map(|axis| conditions.fixed(Input::LocalExtent(slot, axis)).map(|extent| extent as u64)).product()
    });
    allocs.resolve(&mut function.body);
    walk_insts_mut(&mut function.body, &mut |inst| {
        if let Op::Input(input) = inst.op
            && let Some(value) = conditions.fixed(input)
        {
            inst.become_copy(Value::integer(inst.results[0].ty, value));
        }
    });
    simplify(function);
}
