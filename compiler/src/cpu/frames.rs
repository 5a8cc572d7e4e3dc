//! Finds the values that are live across a suspension, and assigns each a slot in the subgroup's *frame*.
//!
//! A subgroup is a coroutine that suspends at each barrier and yield, and the frame is its saved state.

use rustc_hash::FxHashMap;

use super::live::Liveness;
use super::shapes::Shapes;
use super::yields::suspends;
use crate::abi::entry::LINE_BYTES;
use crate::ir::*;

/// The layout of a frame. Its first 32-bit word says where the subgroup resumes.
#[derive(Default)]
pub struct Frames {
    /// The offset and alignment of each spilled temporary and variable, by id.
    pub slots: FxHashMap<u32, (u64, u64)>,
    pub bytes: u64,
}

/// Finds the temporaries that are used in a later *region* than the one that defines them. A new region starts after
/// each barrier or yield, and at the head of each loop that contains one.
#[derive(Default)]
struct Crossings {
    region: u32,
    defined_in: FxHashMap<u32, u32>,
    spilled: Vec<(u32, Type)>,
}

impl Frames {
    /// The resume point of a subgroup that has finished.
    pub const DONE: u64 = 0;
    /// The resume point at the start of the kernel. Those of the barriers follow it.
    pub const START: u64 = 1;
    /// The bit that marks the resume point of a yield.
    pub const YIELDED: u64 = 1 << 30;

    pub fn of(body: &[Stmt], liveness: &Liveness, shapes: &Shapes, lanes: u32) -> Frames {
        if !suspends(body) {
            return Frames::default();
        }
        let mut crossings = Crossings::default();
        crossings.body(body);
        let size = |(id, ty): (u32, Type)| {
            let bits = ty.bits() * if shapes.of_id(id).is_vector() { lanes } else { 1 };
            (u64::from(bits.div_ceil(8)), id)
        };
        let mut spilled: Vec<_> =
            crossings.spilled.into_iter().chain(liveness.at_barriers().map(|var| (var.id, var.ty))).map(size).collect();
        spilled.sort_unstable();
        spilled.dedup();
        let (mut frames, mut alignment) = (Frames { slots: FxHashMap::default(), bytes: 4 }, 1);
        for (bytes, id) in spilled {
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
                && suspends(body)
            {
                self.region += 1;
                self.spilled.extend(counter.map(|(counter, _)| (counter.id, counter.ty)));
            }
            let operands = stmt.operands().iter().filter_map(|operand| operand.temp());
            let earlier = operands.filter(|temp| self.defined_in.get(&temp.id).is_some_and(|&own| own != self.region));
            self.spilled.extend(earlier.map(|temp| (temp.id, temp.ty)));
            match stmt {
                Stmt::Inst(Inst { op: Op::Barrier(_) | Op::Yield, .. }) => self.region += 1,
                Stmt::Inst(Inst { op: Op::Input(_) | Op::Id(_), .. }) => {}
                Stmt::Inst(inst) => self.defined_in.extend(inst.results.iter().map(|temp| (temp.id, self.region))),
                _ => stmt.bodies().for_each(|body| self.body(body)),
            }
        }
    }
}
