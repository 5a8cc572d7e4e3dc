//! Builds a work-item's position from the device's 32-bit ids. A large launch takes several dispatches.

use super::Coverage;
use crate::abi::grid::{Grid, Tiling};
use crate::ir::*;

/// Whether this invocation has work. The runtime rounds the invocations up to whole groups, unless they are the user's
/// own. A variant with a fixed group has seen to its own edges.
pub fn is_present(b: &mut Builder, grid: Grid, coverage: Coverage) -> Value {
    if matches!(grid, Grid::Groups(_)) && coverage.tiling == Tiling::PLAIN || coverage.tiling.group.is_some() {
        return Value::TRUE;
    }
    (0..grid.ndim()).fold(Value::TRUE, |present, axis| {
        let invocation = b.work_id(Id::Global(axis), coverage.position);
        let first =
            b.mul(invocation, Value::integer(coverage.position, coverage.tiling.tile[usize::from(axis)].into()));
        let size = b.input(Input::GlobalSize(axis), coverage.position);
        let within = b.below(first, size);
        b.and(present, within)
    })
}

/// Old lavapipe pads each row of a group to whole vectors. The extra lanes load zeros but still steer loops, so they
/// would wait at barriers that the real ones have left behind.
pub fn without_padding_lanes(b: &mut Builder, body: Body) {
    let (position, size) = (b.work_id(Id::Local(0), Type::I32), b.input(Input::LocalSize(0), Type::I32));
    let position = b.op(Op::Opaque, &[position]);
    let is_real = b.below(position, size);
    b.when(is_real, |b| b.body.extend(body));
}

pub fn expand_id(b: &mut Builder, inst: Inst) {
    let Op::Id(id) = inst.op else { return b.push(inst) };
    let value = position(b, id, inst.results[0].ty);
    b.define(inst.results[0], value);
}

/// No input is narrower than 32 bits, and no specialised one is wider.
pub fn expand_input(b: &mut Builder, inst: Inst) {
    let value = match (&inst.op, inst.results.first().map(|temp| temp.ty)) {
        (&Op::Input(input), Some(Type::Bool)) => {
            let word = b.input(input, Type::I32);
            b.ne(word, Value::i32(0))
        }
        (&Op::Input(input), Some(ty)) if input.is_specialised() => specialised(b, input, ty),
        _ => return b.push(inst),
    };
    b.define(inst.results[0], value);
}

fn specialised(b: &mut Builder, input: Input, ty: Type) -> Value {
    let word = b.input(input, Type::I32);
    b.convert(word, Sign::Unsigned, ty)
}

fn position(b: &mut Builder, id: Id, ty: Type) -> Value {
    match id {
        Id::Global(axis) => {
            let (group, size) = (position(b, Id::Group(axis), ty), specialised(b, Input::LocalSize(axis), ty));
            let (first, local) = (b.mul(group, size), position(b, Id::Local(axis), ty));
            b.add(first, local)
        }
        Id::Group(axis) => {
            let (offset, own) = (b.input(Input::GroupOffset(axis), ty), position(b, Id::DispatchGroup(axis), ty));
            b.add(offset, own)
        }
        _ => {
            let word = b.work_id(id, Type::I32);
            b.convert(word, Sign::Unsigned, ty)
        }
    }
}
