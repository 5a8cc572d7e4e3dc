//! A kernel's shared and private arrays.
//!
//! Vulkan has no addresses for them, so the allocations that one Python variable may refer to are put in one SPIR-V
//! variable, their *class*. A view selects its allocation within the class by an offset.

use crate::ir::{Allocation, Input, Op, Space, Stmt, Storage, walk_mut};
use crate::source::Span;

#[derive(Clone, Debug)]
pub struct AllocationInfo {
    pub name: String,
    pub span: Span,
    pub shared: bool,
    pub cell: Storage,
    /// The number of cells; for a `LocalAccessor`, the cells of one element.
    pub cells: u64,
    /// The slot of a `LocalAccessor`.
    pub accessor: Option<u16>,
    /// The function instance that made it.
    pub owner: u32,
    /// The shape that it was made with, unless it is a `LocalAccessor`.
    pub shape: Vec<i64>,
    pub element_cells: u64,
}

impl AllocationInfo {
    /// A shared array that the compiler adds.
    pub fn internal(name: &str, cell: Storage, cells: u64) -> AllocationInfo {
        let (name, shape) = (name.to_owned(), vec![cells as i64]);
        AllocationInfo {
            name,
            span: Span::NONE,
            shared: true,
            cell,
            cells,
            accessor: None,
            owner: 0,
            shape,
            element_cells: 1,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Allocations {
    infos: Vec<AllocationInfo>,
    classes: Vec<Allocation>,
    /// How often two classes have become one.
    pub unions: u32,
}

impl Allocations {
    pub fn add(&mut self, info: AllocationInfo) -> Allocation {
        let alloc = Allocation(self.infos.len() as u32);
        self.infos.push(info);
        self.classes.push(alloc);
        alloc
    }

    /// The first allocation of a class stands for it.
    pub fn class(&self, alloc: Allocation) -> Allocation {
        self.classes[alloc.0 as usize]
    }

    pub fn unite(&mut self, a: Allocation, b: Allocation) {
        let (a, b) = (self.class(a), self.class(b));
        if a != b {
            self.unions += 1;
            self.classes.iter_mut().filter(|class| [a, b].contains(class)).for_each(|class| class.0 = a.0.min(b.0));
        }
    }

    pub fn members(&self, alloc: Allocation) -> impl Iterator<Item = Allocation> + '_ {
        (0..self.infos.len() as u32).map(Allocation).filter(move |&other| self.class(other) == self.class(alloc))
    }

    /// A new class as long as this one, unless that length depends on the launch.
    pub fn duplicate(&mut self, class: Allocation) -> Option<Allocation> {
        let cells = self.measure(Input::AllocationLength(class), |_| None)?;
        Some(self.add(AllocationInfo { cells, ..self[class].clone() }))
    }

    /// Gives each `LocalAccessor` whose number of elements is known a constant length.
    pub fn fix_accessors(&mut self, elements: impl Fn(u16) -> Option<u64>) {
        for info in &mut self.infos {
            if let Some(count) = info.accessor.and_then(&elements) {
                (info.cells, info.accessor) = (info.cells.saturating_mul(count), None);
            }
        }
    }

    /// Whether two spaces may hold the same element.
    pub fn may_alias(&self, a: Space, b: Space) -> bool {
        a.alloc().map(|alloc| self.class(alloc)) == b.alloc().map(|alloc| self.class(alloc))
    }

    /// The value of `AllocationBase` or `AllocationLength`, given the elements of each `LocalAccessor` that it depends on.
    pub fn measure(&self, input: Input, elements: impl Fn(u16) -> Option<u64>) -> Option<u64> {
        let (alloc, before) = match input {
            Input::AllocationBase(alloc) => (alloc, alloc.0),
            Input::AllocationLength(alloc) => (alloc, u32::MAX),
            _ => return None,
        };
        self.members(alloc).filter(|member| member.0 < before).try_fold(0u64, |total, member| {
            let count = self[member].accessor.map_or(Some(1), &elements)?;
            Some(total.saturating_add(self[member].cells.saturating_mul(count)))
        })
    }

    /// The memory that these classes take, given the elements of each `LocalAccessor`.
    pub fn bytes(&self, classes: &[Allocation], elements: impl Fn(u16) -> u64) -> u64 {
        let cells = |class| self.measure(Input::AllocationLength(class), |slot| Some(elements(slot))).unwrap_or(0);
        classes
            .iter()
            .map(|&class| cells(class).saturating_mul(self[class].cell.size().into()))
            .fold(0, u64::saturating_add)
    }

    /// Points each access at its class, and fills in the offsets that need no launch.
    pub fn resolve(&self, body: &mut [Stmt]) {
        walk_mut(body, &mut |stmt| {
            let Stmt::Inst(inst) = stmt else { return };
            match &mut inst.op {
                Op::Load(access) | Op::Store(access) | Op::Atomic(_, access, _) => {
                    if let Space::Shared(alloc) | Space::Private(alloc) = &mut access.space {
                        *alloc = self.class(*alloc);
                    }
                }
                Op::Declare(alloc, _) => *alloc = self.class(*alloc),
                Op::Input(input) => {
                    if let Some(cells) = self.measure(*input, |_| None) {
                        inst.op = Op::Bitcast;
                        inst.args.push(crate::ir::Value::i64(cells as i64));
                    }
                }
                _ => {}
            }
        });
    }
}

impl std::ops::Index<Allocation> for Allocations {
    type Output = AllocationInfo;

    fn index(&self, alloc: Allocation) -> &AllocationInfo {
        &self.infos[alloc.0 as usize]
    }
}

impl std::ops::IndexMut<Allocation> for Allocations {
    fn index_mut(&mut self, alloc: Allocation) -> &mut AllocationInfo {
        &mut self.infos[alloc.0 as usize]
    }
}
