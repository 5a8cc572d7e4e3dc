//! A kernel's shared and private arrays.
//!
//! Vulkan has no addresses for them, so roots that one variable may name share one SPIR-V variable, their *class*,
//! and a view finds its root there by an offset.

use crate::ir::{Input, Op, Root, Space, Stmt, Storage, walk_mut};
use crate::source::Span;

#[derive(Clone, Debug)]
pub struct RootInfo {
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

impl RootInfo {
    /// A shared array that the compiler adds.
    pub fn internal(name: &str, cell: Storage, cells: u64) -> RootInfo {
        let (name, shape) = (name.to_owned(), vec![cells as i64]);
        RootInfo {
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
pub struct Roots {
    infos: Vec<RootInfo>,
    classes: Vec<Root>,
    /// How often two classes have become one.
    pub unions: u32,
}

impl Roots {
    pub fn add(&mut self, info: RootInfo) -> Root {
        let root = Root(self.infos.len() as u32);
        self.infos.push(info);
        self.classes.push(root);
        root
    }

    /// The first root of a class stands for it.
    pub fn class(&self, root: Root) -> Root {
        self.classes[root.0 as usize]
    }

    pub fn unite(&mut self, a: Root, b: Root) {
        let (a, b) = (self.class(a), self.class(b));
        if a != b {
            self.unions += 1;
            self.classes.iter_mut().filter(|class| [a, b].contains(class)).for_each(|class| class.0 = a.0.min(b.0));
        }
    }

    pub fn members(&self, root: Root) -> impl Iterator<Item = Root> + '_ {
        (0..self.infos.len() as u32).map(Root).filter(move |&other| self.class(other) == self.class(root))
    }

    /// Whether two spaces may hold the same element.
    pub fn may_alias(&self, a: Space, b: Space) -> bool {
        a.root().map(|root| self.class(root)) == b.root().map(|root| self.class(root))
    }

    /// The value of `RootBase` or `RootLength`, given the elements of each `LocalAccessor` that it depends on.
    pub fn measure(&self, input: Input, elements: impl Fn(u16) -> Option<u64>) -> Option<u64> {
        let (root, before) = match input {
            Input::RootBase(root) => (root, root.0),
            Input::RootLength(root) => (root, u32::MAX),
            _ => return None,
        };
        self.members(root).filter(|member| member.0 < before).try_fold(0u64, |total, member| {
            let count = self[member].accessor.map_or(Some(1), &elements)?;
            Some(total.saturating_add(self[member].cells.saturating_mul(count)))
        })
    }

    /// The memory that these classes take, given the elements of each `LocalAccessor`.
    pub fn bytes(&self, classes: &[Root], elements: impl Fn(u16) -> u64) -> u64 {
        let cells = |class| self.measure(Input::RootLength(class), |slot| Some(elements(slot))).unwrap_or(0);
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
                    if let Space::Shared(root) | Space::Private(root) = &mut access.space {
                        *root = self.class(*root);
                    }
                }
                Op::Declare(root, _) => *root = self.class(*root),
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

impl std::ops::Index<Root> for Roots {
    type Output = RootInfo;

    fn index(&self, root: Root) -> &RootInfo {
        &self.infos[root.0 as usize]
    }
}

impl std::ops::IndexMut<Root> for Roots {
    fn index_mut(&mut self, root: Root) -> &mut RootInfo {
        &mut self.infos[root.0 as usize]
    }
}
