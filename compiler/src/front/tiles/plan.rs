//! The choices that hold for a whole kernel over tiles. They follow from what typing finds, so it repeats until they settle.

use rustc_hash::FxHashSet;

use crate::abi::target::Target;
use crate::source::Span;

/// The elements for each work-item to aim at: in the sums of a product, and in any other tile.
const SUMS_EACH: u64 = 64;
const ELEMENTS_EACH: u64 = 16;
/// Larger groups leave each work-item too few registers, so they are used only to stay within `MOST_EACH`.
const USUAL_ITEMS: u64 = 256;
const LEAST_FOR_PRODUCTS: u64 = 128;
const MOST_ITEMS: u32 = 512;
const MOST_EACH: u64 = 128;

#[derive(Clone, Default, PartialEq)]
pub struct Findings {
    /// The elements of the largest tile, and of the largest product.
    pub largest: u64,
    pub largest_product: u64,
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
        let Findings { largest, largest_product, .. } = self.known;
        // The first attempt knows no sizes, and is quickest with few registers.
        let wanted = match largest_product {
            _ if largest == 0 && self.found.largest > 0 => USUAL_ITEMS,
            0 => largest / knob("ELEMENTS_EACH", ELEMENTS_EACH),
            sums => (sums / knob("SUMS_EACH", SUMS_EACH)).max(LEAST_FOR_PRODUCTS.min(largest / 4)),
        };
        let items = wanted.min(USUAL_ITEMS).max(largest / MOST_EACH).max(target.subgroup_size.into());
        items.min(most_items(target)) as u32
    }

    /// Ends an attempt at typing. Returns false if what it found calls for another.
    pub fn settle(&mut self) -> bool {
        std::mem::replace(&mut self.known, self.found.clone()) == self.known
    }
}

fn knob(name: &str, usual: u64) -> u64 {
    std::env::var(name).ok().and_then(|x| x.parse().ok()).unwrap_or(usual)
}
