//! Specialisation: makes constants of the shapes, strides and integers that have stayed the same from launch to launch.
//!
//! ```text
//! n = input a.shape.0; r = mod i, n   =>   r = mod i, 3072      given the launch condition a.shape[0] == 3072
//! ```
//!
//! A division then becomes a product, a loop gets a known length, and the rows of an array get a known alignment.
//! The length of a small vector that a loop walks is always fixed, since it is seldom anything but part of the program.

use super::simplify;
use crate::abi::conditions::ConditionBuilder;
use crate::abi::grid::Grid;
use crate::abi::launch::Launch;
use crate::abi::schedule::Fixed;
use crate::ir::*;
use crate::typed::TypedKernel;

/// The most elements along an inner axis that make it a small vector.
const SMALL_VECTOR: u64 = 4;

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

/// The short inner axes over which a loop counts.
fn small_vectors(body: &[Stmt], sample: &Launch) -> Vec<(Input, Type)> {
    let (mut short, mut walked) = (Vec::new(), Vec::new());
    walk(body, &mut |stmt| match stmt {
        Stmt::Inst(Inst { op: Op::Input(input @ Input::Extent(_, 1..)), results, .. })
            if sample.input(*input).is_some_and(|extent| (2..=SMALL_VECTOR).contains(&extent)) =>
        {
            short.push((Value::from(results[0]), *input))
        }
        Stmt::Loop { counter: Some((_, count)), .. } => {
            walked.extend(short.iter().filter(|own| own.0 == *count).map(|own| (own.1, Type::I64)))
        }
        _ => {}
    });
    walked
}

pub fn fix_inputs(
    function: &mut Function,
    allocs: &mut Allocations,
    conditions: &mut ConditionBuilder,
    typed: &TypedKernel,
    fixed: Fixed,
) {
    let Some(sample) = conditions.sample else { return };
    let mut chosen = small_vectors(&function.body, sample);
    if fixed != 0 {
        chosen.extend((0..).zip(fixable_inputs(typed)).filter(|(bit, _)| fixed >> bit & 1 == 1).map(|input| input.1));
    }
    if chosen.is_empty() {
        return;
    }
    chosen.into_iter().for_each(|(input, ty)| conditions.fix(input, ty));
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
