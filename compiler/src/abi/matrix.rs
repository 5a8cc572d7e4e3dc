//! A device's matrix units, and how a tile's elements are dealt out to work-items.

use crate::ir::dtype::DType;

/// One bit of a register's number, or of a work-item's number within its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    Register(u8),
    Item(u8),
}

/// For the rows and for the columns: where each bit of an element's index comes from, lowest first.
///
/// ```text
/// rows [Item(1)], columns [Register(0), Item(0)]     0 0 1 1    the work-item that holds
///                                                    2 2 3 3    each element of 2 by 4
/// ```
///
/// Work-items that differ only in bits that it does not name hold copies of the same elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TileLayout(pub [Vec<Holder>; 2]);

/// One shape of product that a subgroup can do at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatrixUnit {
    pub operand: DType,
    /// The rows and columns of the result, and the terms of each sum.
    pub shape: [u32; 3],
    /// Vulkan leaves open which lane holds which element, so these are measured. A unit is used only once `sums` is known.
    pub sums: Option<TileLayout>,
    pub left: Option<TileLayout>,
}

impl TileLayout {
    /// Works out a layout from the position of each register's element in each lane. None if no layout gives those.
    pub fn fitted(lanes: &[Vec<[i64; 2]>], extents: [u32; 2]) -> Option<TileLayout> {
        let count = lanes.first()?.len();
        let registers = (0..count.checked_ilog2()? as u8).map(|bit| (Holder::Register(bit), lanes[0].get(1 << bit)));
        let items = (0..lanes.len().ilog2() as u8).map(|bit| (Holder::Item(bit), lanes[1 << bit].first()));
        let holders = Vec::from_iter(registers.chain(items));
        let axis = |axis: usize| -> Option<Vec<Holder>> {
            let holder = |bit: u32| holders.iter().find(|own| own.1.is_some_and(|at| at[axis] == 1i64 << bit));
            (0..extents[axis].ilog2()).map(|bit| Some(holder(bit)?.0)).collect()
        };
        let layout = TileLayout([axis(0)?, axis(1)?]);
        let fits =
            |(lane, own): (usize, &Vec<_>)| (0..count).map(|at| layout.element(lane, at)).eq(own.iter().copied());
        let names_each = holders.iter().all(|own| layout.0.iter().flatten().any(|holder| *holder == own.0));
        (names_each && lanes.iter().enumerate().all(fits)).then_some(layout)
    }

    /// The row and the column of the element in a work-item's register.
    pub fn element(&self, item: usize, register: usize) -> [i64; 2] {
        let bit = |holder: &Holder| match *holder {
            Holder::Register(bit) => register >> bit & 1,
            Holder::Item(bit) => item >> bit & 1,
        };
        self.0.each_ref().map(|holders| holders.iter().rev().fold(0, |index, holder| 2 * index + bit(holder) as i64))
    }
}
