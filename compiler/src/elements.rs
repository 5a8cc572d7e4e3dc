//! Names an element of a launch's memory as the user would write it, for the race checker's reports.

use crate::abi::launch::Launch;
use crate::ir::{Allocation, Input, Origins};
use crate::variant::{Variant, local_elements};

impl Variant {
    pub fn allocation_cells(&self, alloc: Allocation, launch: &Launch) -> u64 {
        self.unit.allocs.measure(Input::AllocationLength(alloc), |slot| Some(local_elements(launch, slot))).unwrap_or(0)
    }

    pub fn cell_bytes(&self, alloc: Allocation) -> u32 {
        self.unit.allocs[alloc].cell.size()
    }

    /// The name of a shared or private array, or else the expression that made it.
    pub fn allocation_name(&self, alloc: Allocation) -> &str {
        let info = &self.unit.allocs[alloc];
        if info.name.is_empty() { self.typed.sources.text(info.span) } else { &info.name }
    }

    /// The element that holds a cell of a root, as the user would write it.
    pub fn name_cell(&self, alloc: Allocation, cell: u64, launch: &Launch) -> String {
        let allocs = &self.unit.allocs;
        let base = |member| {
            allocs.measure(Input::AllocationBase(member), |slot| Some(local_elements(launch, slot))).unwrap_or(0)
        };
        let member = allocs.members(alloc).filter(|&member| base(member) <= cell).last().unwrap_or(alloc);
        let info = &allocs[member];
        let shape = info.accessor.and_then(|slot| launch.local_shape(slot)).unwrap_or(&info.shape);
        let (mut rest, mut indices) = ((cell - base(member)) / info.element_cells.max(1), vec![0; shape.len()]);
        for (index, &extent) in indices.iter_mut().zip(shape).rev() {
            (*index, rest) = (rest % extent.max(1) as u64, rest / extent.max(1) as u64);
        }
        subscripted(self.allocation_name(member), &indices)
    }

    /// The element at an address, of the first of these arrays that has one there.
    pub fn name_address(&self, origins: Origins, address: u64, launch: &Launch) -> String {
        let named = |slot: u16| {
            Some(subscripted(self.typed.slot_names.get(usize::from(slot))?, &launch.array(slot)?.indices_at(address)?))
        };
        origins.slots().find_map(named).unwrap_or_else(|| format!("the byte at {address:#x}"))
    }
}

fn subscripted(name: &str, indices: &[u64]) -> String {
    let indices: Vec<_> = indices.iter().map(u64::to_string).collect();
    format!("{name}[{}]", if indices.is_empty() { "()".to_owned() } else { indices.join(", ") })
}
