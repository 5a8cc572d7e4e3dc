//! The choices that hold for a whole kernel over tiles. They follow from what typing finds, so it repeats until they settle.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::target::Target;
use crate::analysis::effects::written;
use crate::ir::{Access, Inst, Op, Origins, Space, Stmt, walk, walk_insts};
use crate::source::Span;
use crate::typed::Factors;

/// For each work-item to aim at: the words of the sums of all products, and in a kernel with none, the elements of a tile.
const SUMS_EACH: u64 = 128;
const ELEMENTS_EACH: u64 = 16;
/// Larger groups leave each work-item too few registers, so they are used only to stay within `MOST_EACH`.
const USUAL_ITEMS: u64 = 256;
const LEAST_FOR_PRODUCTS: u64 = 128;
const MOST_ITEMS: u32 = 512;
const MOST_EACH: u64 = 128;

#[derive(Clone, Default, PartialEq)]
pub struct Findings {
    /// The elements of the largest tile.
    pub largest: u64,
    /// The words of the sums of each product.
    pub products: FxHashMap<Span, u64>,
    /// Whether each subgroup should have whole rows of a product, which it can then reduce or multiply on its own.
    pub has_whole_rows: bool,
    /// The loads whose tile is the left operand of a product in a later loop. They load it as the matrix units take it.
    pub left_operands: FxHashSet<Span>,
}

#[derive(Clone, Default)]
pub struct Plan {
    /// What earlier attempts at typing found, and what this one has added.
    pub known: Findings,
    pub found: Findings,
    /// Whether an attempt has used matrix units.
    pub has_units: bool,
}

fn most_items(target: &Target) -> u64 {
    1 << MOST_ITEMS.min(target.max_group_items).min(target.max_group_size[0]).ilog2()
}

/// The most elements of a tile, once its extents are rounded up to powers of two.
pub fn most_elements(target: &Target) -> u64 {
    MOST_EACH * most_items(target)
}

impl Plan {
    /// The work-items of a group.
    pub fn items(&self, target: &Target) -> u32 {
        let largest = self.known.largest;
        let wanted = match self.known.products.values().sum::<u64>() {
            // The first attempt knows no sizes, and is quickest with few registers.
            _ if largest == 0 && self.found.largest > 0 => USUAL_ITEMS,
            0 => largest / ELEMENTS_EACH,
            sums => sums.div_ceil(SUMS_EACH).next_power_of_two().max(LEAST_FOR_PRODUCTS.min(largest / 4)),
        };
        let items = wanted.min(USUAL_ITEMS).max(largest / MOST_EACH).max(target.subgroup_size.into());
        items.min(most_items(target)) as u32
    }

    /// The arrays whose tiles a kernel with products loads in a loop and never changes.
    pub fn factors(&self, body: &[Stmt]) -> Option<Factors> {
        let (side, mut arrays) = (self.known.products.values().max()?.isqrt(), Origins::default());
        let mut note = |inst: &Inst| {
            if let Op::Run(Access { space: Space::Global(origins), .. }, _) = inst.op {
                arrays = arrays.union(origins);
            }
        };
        walk(body, &mut |stmt| {
            if let Stmt::Loop { body, .. } = stmt {
                walk_insts(body, &mut note);
            }
        });
        let written = written(body);
        Some(Factors { slots: arrays.slots().filter(|&slot| !written.contains(slot)).collect(), side })
    }

    /// Ends an attempt at typing. Returns false if what it found calls for another.
    pub fn settle(&mut self) -> bool {
        std::mem::replace(&mut self.known, self.found.clone()) == self.known
    }
}
