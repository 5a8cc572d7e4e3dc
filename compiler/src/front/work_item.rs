//! The kernel API in its SYCL and CUDA spellings: ids, barriers, and shared and private arrays.

use super::call::Args;
use super::effects::Effect;
use super::value::{ItemKind, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Element};
use crate::ir::{Id, Input, Op, Scope as MemoryScope, Type, Value};

pub const ITEM_HINT: &str = "Ask the item for its index, as in `i = item.get_id(0)`.";

named_enum! {
    /// A function of the kernel API, with its name within `lapilli`.
    ApiFunction {
        GlobalId = "global_id", LocalId = "local_id", GroupId = "group_id", LocalSize = "local_size",
        NumGroups = "num_groups", Barrier = "barrier", GroupBarrier = "group_barrier", SharedArray = "shared.array",
        LocalArray = "local.array", PrivateArray = "PrivateArray", LocalAccessor = "LocalAccessor",
        AtomicRef = "AtomicRef", AtomicFence = "atomic_fence",
    }
}

/// What an id counts: work-items in the launch, work-items in their group, or groups in the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Level {
    Global,
    Local,
    Group,
}

/// A method of an item or a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ItemQuery {
    Id(Level),
    Range(Level),
    LinearId(Level),
    LinearRange(Level),
    GetGroup,
}

#[rustfmt::skip]
pub fn methods(kind: ItemKind) -> &'static [(&'static str, ItemQuery)] {
    use {ItemQuery::{GetGroup, Id, LinearId, LinearRange, Range}, Level::*};
    match kind {
        ItemKind::Item => &[
            ("get_id", Id(Global)), ("get_range", Range(Global)),
            ("get_linear_id", LinearId(Global)), ("get_linear_range", LinearRange(Global)),
        ],
        ItemKind::NdItem => &[
            ("get_global_id", Id(Global)), ("get_global_range", Range(Global)),
            ("get_global_linear_id", LinearId(Global)), ("get_global_linear_range", LinearRange(Global)),
            ("get_local_id", Id(Local)), ("get_local_range", Range(Local)),
            ("get_local_linear_id", LinearId(Local)), ("get_local_linear_range", LinearRange(Local)),
            ("get_group", GetGroup),
        ],
        ItemKind::Group => &[
            ("get_group_id", Id(Group)), ("get_group_range", Range(Group)),
            ("get_group_linear_id", LinearId(Group)), ("get_group_linear_range", LinearRange(Group)),
            ("get_local_range", Range(Local)), ("get_local_linear_range", LinearRange(Local)),
        ],
    }
}

impl Scope<'_, '_> {
    fn position(&mut self, level: Level, axis: u8) -> Value {
        if axis >= self.typer.grid.ndim() {
            return Value::i64(0);
        }
        self.b.work_id([Id::Global, Id::Local, Id::Group][level as usize](axis), Type::I64)
    }

    fn extent(&mut self, level: Level, axis: u8) -> Value {
        if axis >= self.typer.grid.ndim() {
            return Value::i64(1);
        }
        self.b.input([Input::GlobalSize, Input::LocalSize, Input::GroupCount][level as usize](axis), Type::I64)
    }

    /// The SYCL spelling, whose last dimension is axis 0.
    pub(super) fn item_query(&mut self, query: ItemQuery, name: &str, args: Args) -> Res<Val> {
        use ItemQuery::*;
        let (Id(level) | Range(level) | LinearId(level) | LinearRange(level)) = query else {
            return self.take(name, args, []).map(|[]| Val::Item(ItemKind::Group));
        };
        let axes = (0..self.typer.grid.ndim()).rev();
        let positions: Vec<_> = axes.clone().map(|axis| self.position(level, axis)).collect();
        let extents: Vec<_> = axes.map(|axis| self.extent(level, axis)).collect();
        let is_id = matches!(query, Id(_) | LinearId(_));
        if let LinearId(_) | LinearRange(_) = query {
            let [] = self.take(name, args, [])?;
            return Ok(Val::int(if is_id { self.ravel(&extents, &positions) } else { self.product(&extents) }));
        }
        let [dimension] = self.take(name, args, ["dimension"])?;
        self.by_axis(if is_id { &positions } else { &extents }, &dimension, "dimension")
    }

    /// Picks the value for an axis that may be known only at run time.
    fn by_axis(&mut self, values: &[Value], axis: &Val, what: &str) -> Res<Val> {
        let axis = self.integer(axis, &format!("the {what}"))?;
        let within = self.b.below(axis, Value::i64(values.len() as i64));
        let template = format!("there is no {what} {{}} in a launch of {} dimensions", values.len());
        let template = if values.len() == 1 { template.replace("dimensions", "dimension") } else { template };
        if let (Value::FALSE, Some(axis)) = (within, axis.known()) {
            return self.refuse_with(template.replace("{}", &axis.to_string()), "They are counted from 0.");
        }
        self.b.check(within, crate::ir::Message::fault("IndexError", &template), &[axis]);
        self.pick(&values.iter().copied().map(Val::int).collect::<Vec<_>>(), axis)
    }

    pub(super) fn api_function(&mut self, function: ApiFunction, name: &str, args: Args) -> Res<Val> {
        use ApiFunction::*;
        let grid_query = |this: &mut Self, args, value: fn(&mut Self, Level, u8) -> Value, level| {
            let [axis] = this.take(name, args, ["axis"])?;
            let values = [0, 1, 2].map(|axis| value(this, level, axis));
            this.by_axis(&values, &axis, "axis")
        };
        if matches!(function, GlobalId | LocalId | LocalSize) {
            self.require_work_items(&format!("`{name}`"))?;
        }
        match function {
            GlobalId => grid_query(self, args, Self::position, Level::Global),
            LocalId => grid_query(self, args, Self::position, Level::Local),
            GroupId => grid_query(self, args, Self::position, Level::Group),
            LocalSize => grid_query(self, args, Self::extent, Level::Local),
            NumGroups => grid_query(self, args, Self::extent, Level::Group),
            Barrier => {
                let [] = self.take(name, args, [])?;
                self.barrier(MemoryScope::Group)
            }
            GroupBarrier => match self.take(name, args, ["group", "fence_scope?"])? {
                [Val::Item(ItemKind::Group), scope] => {
                    let scope = self.memory_scope(&scope, MemoryScope::Group)?;
                    self.barrier(scope.max(MemoryScope::Group))
                }
                [other, _] => self.refuse_with(
                    format!("`group_barrier` needs a Group, not {}", other.describe()),
                    "Pass `item.get_group()`.",
                ),
            },
            SharedArray => {
                self.require_groups("a shared array")?;
                let [shape, dtype] = self.take(name, args, ["shape", "dtype"])?;
                let (shape, element) = (self.shape_argument(&shape)?, self.element_type(&dtype)?);
                Ok(self.allocate(true, &shape, element)?.into())
            }
            LocalArray | PrivateArray => {
                let [shape, dtype, fill_zeros] = self.take(name, args, ["shape", "dtype", "fill_zeros?"])?;
                let value = (self.truth(&fill_zeros)? != Value::FALSE).then(|| Val::int(Value::i64(0)));
                self.filled(&shape, &dtype, Element::Number(DType::F64), value)
            }
            LocalAccessor => self.refuse_with(
                "a LocalAccessor is made on the host",
                "Pass it as an argument, or use `shared.array(shape, dtype)` here.",
            ),
            AtomicRef => self.atomic_ref(name, args),
            AtomicFence => self.atomic_fence(name, args),
        }
    }

    fn barrier(&mut self, scope: MemoryScope) -> Res<Val> {
        self.require_groups("a barrier")?;
        self.b.effect(Op::Barrier(scope), &[]);
        self.note_effect(Effect::Synchronisation);
        Ok(Val::None)
    }
}
