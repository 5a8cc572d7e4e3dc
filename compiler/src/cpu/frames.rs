//! Finds the values that a subgroup needs again after a barrier, and gives each a place in the subgroup's *frame*.

use rustc_hash::FxHashMap;

use super::live::Liveness;
use super::shapes::Shapes;
use crate::abi::entry::LINE_BYTES;
use crate::analysis::effects::has_barrier;
use crate::ir::*;

/// A frame starts with a 32-bit word that says where its subgroup goes on.
#[derive(Default)]
pub struct Frames {
    /// The offset and alignment of each temporary and variable that is kept, by id.
    pub slots: FxHashMap<u32, (u64, u64)>,
    pub bytes: u64,
}

/// A *stretch* is a run of statements that control cannot enter but at its start, once it has been at a barrier.
#[derive(Default)]
struct Crossings {
    stretch: u32,
    defined_in: FxHashMap<u32, u32>,
    kept: Vec<(u32, Type)>,
}

impl Frames {
    pub const DONE: u64 = 0;
    pub const START: u64 = 1;

    pub fn of(body: &[Stmt], liveness: &Liveness, shapes: &Shapes, lanes: u32) -> Frames {
        if !has_barrier(body) {
            return Frames::default();
        }
        let mut crossings = Crossings::default();
        crossings.body(body);
        let size = |(id, ty): (u32, Type)| {
            let bits = ty.bits() * if shapes.of_id(id).is_vector() { lanes } else { 1 };
            (u64::from(bits.div_ceil(8)), id)
        };
        let mut kept: Vec<_> =
            crossings.kept.into_iter().chain(liveness.at_barriers().map(|var| (var.id, var.ty))).map(size).collect();
        kept.sort_unstable();
        kept.dedup();
        let (mut frames, mut alignment) = (Frames { slots: FxHashMap::default(), bytes: 4 }, 1);
        for (bytes, id) in kept {
            alignment = bytes.min(LINE_BYTES);
            let offset = frames.bytes.next_multiple_of(alignment);
            frames.slots.insert(id, (offset, alignment));
            frames.bytes = offset + bytes;
        }
        Frames { bytes: frames.bytes.next_multiple_of(alignment.max(4)), ..frames }
    }
}

impl Crossings {
    fn body(&mut self, body: &[Stmt]) {
        for stmt in body {
            if let Stmt::Loop { counter, body, .. } = stmt
                && has_barrier(body)
            {
                self.stretch += 1;
                self.kept.extend(counter.map(|(turn, _)| (turn.id, turn.ty)));
            }
            let operands = stmt.operands().iter().filter_map(|operand| operand.temp());
            let earlier = operands.filter(|temp| self.defined_in.get(&temp.id).is_some_and(|&own| own != self.stretch));
            self.kept.extend(earlier.map(|temp| (temp.id, temp.ty)));
            match stmt {
                Stmt::Inst(Inst { op: Op::Barrier(_), .. }) => self.stretch += 1,
                Stmt::Inst(Inst { op: Op::Input(_) | Op::Id(_), .. }) => {}
                Stmt::Inst(inst) => self.defined_in.extend(inst.results.iter().map(|temp| (temp.id, self.stretch))),
                _ => stmt.bodies().for_each(|body| self.body(body)),
            }
        }
    }
}
