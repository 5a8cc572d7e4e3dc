//! The kernel API in both spellings: ids, barriers, shared and private arrays, and subgroups.

use super::call::Args;
use super::effects::Effect;
use super::value::{ItemKind, Number, Val};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Element, Kind, Scalar};
use crate::ir::{Combine, Id, Input, Math, Op, Scan, Scope as MemoryScope, Sign, Subgroup, Type, Value};

pub const ITEM_HINT: &str = "Ask the item for its index, as in `i = item.get_id(0)`.";

pub fn methods(kind: ItemKind) -> &'static [&'static str] {
    match kind {
        ItemKind::Item => &["get_id", "get_range", "get_linear_id", "get_linear_range"],
        ItemKind::NdItem => &[
            "get_global_id",
            "get_global_range",
            "get_global_linear_id",
            "get_global_linear_range",
            "get_local_id",
            "get_local_range",
            "get_local_linear_id",
            "get_local_linear_range",
            "get_group",
        ],
        ItemKind::Group => &[
            "get_group_id",
            "get_group_range",
            "get_group_linear_id",
            "get_group_linear_range",
            "get_local_range",
            "get_local_linear_range",
        ],
    }
}

/// What is being counted, and within what.
#[derive(Clone, Copy)]
enum Level {
    Global,
    Local,
    Group,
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
    pub(super) fn item_query(&mut self, kind: ItemKind, name: &str, args: Args) -> Res<Val> {
        if name == "get_group" {
            let [] = self.take(name, args, [])?;
            return Ok(Val::Item(ItemKind::Group));
        }
        let level = match kind {
            _ if name.contains("local") => Level::Local,
            ItemKind::Group => Level::Group,
            _ => Level::Global,
        };
        let axes = (0..self.typer.grid.ndim()).rev();
        let positions: Vec<_> = axes.clone().map(|axis| self.position(level, axis)).collect();
        let extents: Vec<_> = axes.map(|axis| self.extent(level, axis)).collect();
        let is_id = name.ends_with("id");
        if name.contains("linear") {
            let [] = self.take(name, args, [])?;
            return Ok(Val::int(if is_id { self.ravel(&extents, &positions) } else { self.product(&extents) }));
        }
        let [dimension] = self.take(name, args, ["dimension"])?;
        self.by_axis(if is_id { &positions } else { &extents }, &dimension, "dimension")
    }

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

    pub(super) fn kernel_api(&mut self, name: &str, args: Args) -> Res<Val> {
        if let Some(operation) = name.strip_prefix("subgroup.") {
            return self.subgroup(operation, args);
        }
        match name {
            "global_id" | "local_id" | "group_id" | "local_size" | "num_groups" => {
                let [axis] = self.take(name, args, ["axis"])?;
                let level = if name.starts_with("global") {
                    Level::Global
                } else if name.starts_with("local") {
                    Level::Local
                } else {
                    Level::Group
                };
                let values = [0, 1, 2].map(|axis| {
                    if name.ends_with("id") { self.position(level, axis) } else { self.extent(level, axis) }
                });
                self.by_axis(&values, &axis, "axis")
            }
            "barrier" => {
                let [] = self.take(name, args, [])?;
                self.barrier(MemoryScope::Group)
            }
            "group_barrier" => match self.take(name, args, ["group", "fence_scope?"])? {
                [Val::Item(ItemKind::Group), scope] => {
                    let scope = self.memory_scope(&scope, MemoryScope::Group)?;
                    self.barrier(scope.max(MemoryScope::Group))
                }
                [other, _] => self.refuse_with(
                    format!("`group_barrier` needs a Group, not {}", other.describe()),
                    "Pass `item.get_group()`.",
                ),
            },
            "shared.array" => {
                self.require_groups("a shared array")?;
                let [shape, dtype] = self.take(name, args, ["shape", "dtype"])?;
                let (shape, element) = (self.shape_argument(&shape)?, self.element_type(&dtype)?);
                Ok(self.allocate(true, &shape, element)?.into())
            }
            "local.array" | "PrivateArray" => {
                let [shape, dtype, fill_zeros] = self.take(name, args, ["shape", "dtype", "fill_zeros?"])?;
                let value = (self.truth(&fill_zeros)? != Value::FALSE).then(|| Val::int(Value::i64(0)));
                self.filled(&shape, &dtype, Element::Number(DType::F64), value)
            }
            "LocalAccessor" => self.refuse_with(
                "a LocalAccessor is made on the host",
                "Pass it as an argument, or use `shared.array(shape, dtype)` here.",
            ),
            _ => self.atomic_api(name, args),
        }
    }

    fn barrier(&mut self, scope: MemoryScope) -> Res<Val> {
        self.require_groups("a barrier")?;
        self.b.effect(Op::Barrier(scope), &[]);
        self.note_effect(Effect::Synchronisation);
        Ok(Val::None)
    }

    fn subgroup(&mut self, name: &str, args: Args) -> Res<Val> {
        let shown = &format!("subgroup.{name}");
        match name {
            "size" | "lane" | "id" | "count" | "elect" => {
                let [] = self.take(shown, args, [])?;
                let id = match name {
                    "elect" => return Ok(Val::bool(self.b.typed(Op::Subgroup(Subgroup::Elect), &[], Type::Bool))),
                    "size" => return Ok(Val::int(Value::i64(self.typer.target.subgroup_size.into()))),
                    "lane" => Id::SubgroupLane,
                    "id" => Id::Subgroup,
                    _ => Id::SubgroupCount,
                };
                Ok(Val::int(self.b.work_id(id, Type::I64)))
            }
            "any" | "all" | "ballot" | "ballot_count" => {
                let [predicate] = self.take(shown, args, ["predicate"])?;
                let predicate = self.truth(&predicate)?;
                if let "any" | "all" = name {
                    let vote = if name == "any" { Subgroup::Any } else { Subgroup::All };
                    return Ok(Val::bool(self.b.op(Op::Subgroup(vote), &[predicate])));
                }
                let words = self.b.multiple(Op::Subgroup(Subgroup::Ballot), &[predicate], &[Type::I32; 4]);
                if name == "ballot" {
                    return Ok(Val::tuple(
                        words.into_iter().map(|word| Number::new(Scalar::of(DType::U32), word).into()),
                    ));
                }
                let count = words.into_iter().fold(Value::i32(0), |count, word| {
                    let ones = self.b.math(Math::BitCount, &[word]);
                    self.b.add(count, ones)
                });
                Ok(Val::int(self.b.convert(count, Sign::Unsigned, Type::I64)))
            }
            "broadcast_first" => {
                let [value] = self.take(shown, args, ["value"])?;
                self.exchange(Subgroup::BroadcastFirst, &value, &[])
            }
            "broadcast" | "shuffle" | "shuffle_xor" | "shuffle_up" | "shuffle_down" => {
                let second = if name == "shuffle_xor" {
                    "mask"
                } else if name.contains('_') {
                    "delta"
                } else {
                    "lane"
                };
                let [value, amount] = self.take(shown, args, ["value", second])?;
                let amount = self.integer(&amount, &format!("the {second}"))?;
                let (own, size) =
                    (self.b.work_id(Id::SubgroupLane, Type::I64), Value::i64(self.typer.target.subgroup_size.into()));
                let lane = match name {
                    "shuffle_xor" => self.b.xor(own, amount),
                    "shuffle_up" => self.b.sub(own, amount),
                    "shuffle_down" => self.b.add(own, amount),
                    _ => amount,
                };
                let exists = self.b.below(lane, size);
                let [lane, own] = [lane, own].map(|index| self.b.convert(index, Sign::Unsigned, Type::I32));
                let is_active = self.is_active_lane(lane);
                let has_value = self.b.and(exists, is_active);
                let lane = self.b.select(has_value, lane, own);
                self.exchange(Subgroup::Shuffle, &value, &[lane])
            }
            _ => {
                let [value] = self.take(shown, args, ["value"])?;
                let number = self.number(&value, "the value")?;
                self.combine(name, number)
            }
        }
    }

    /// Whether a lane of the subgroup is running this operation too. Devices differ on what any other lane gives.
    fn is_active_lane(&mut self, lane: Value) -> Value {
        let words = self.b.multiple(Op::Subgroup(Subgroup::Ballot), &[Value::TRUE], &[Type::I32; 4]);
        let used = &words[..self.typer.target.subgroup_size.div_ceil(32).min(4) as usize];
        let word = (0..).zip(used).skip(1).fold(words[0], |word, (index, &later)| {
            let is_later = self.b.le(Value::i32(32 * index), lane);
            self.b.select(is_later, later, word)
        });
        let shifted = self.b.op(Op::Shr(Sign::Unsigned), &[word, lane]);
        let bit = self.b.and(shifted, Value::i32(1));
        self.b.ne(bit, Value::i32(0))
    }

    /// Takes a value from another lane, 32 bits at a time, which every device can do.
    fn exchange(&mut self, op: Subgroup, value: &Val, lane: &[Value]) -> Res<Val> {
        let number = self.number(value, "the value")?;
        Ok(Val::from(number).map(&mut |part| {
            let pass = |this: &mut Self, word| this.b.op(Op::Subgroup(op), &[&[word], lane].concat());
            if part.ty().bits() < 64 {
                // Mesa 22 aborts on a broadcast of a float.
                let word = if part.ty().is_float() { self.b.bitcast(part, Type::I32) } else { part };
                let word = pass(self, word);
                return self.b.bitcast(word, part.ty());
            }
            let bits = self.b.bitcast(part, Type::I64);
            let high = self.b.op(Op::Shr(Sign::Unsigned), &[bits, Value::i64(32)]);
            let [low, high] = [bits, high].map(|half| {
                let word = self.b.convert(half, Sign::Unsigned, Type::I32);
                let word = pass(self, word);
                self.b.convert(word, Sign::Unsigned, Type::I64)
            });
            let high = self.b.shl(high, Value::i64(32));
            let bits = self.b.or(high, low);
            self.b.bitcast(bits, part.ty())
        }))
    }

    fn combine(&mut self, name: &str, number: Number) -> Res<Val> {
        let number = if number.ty.kind() == Kind::Bool { self.cast(number, Scalar::INT)? } else { number };
        if number.ty.kind() == Kind::Complex || number.ty.dtype.size() < 4 {
            return self.refuse(format!("`subgroup.{name}` needs a 32- or 64-bit integer or float, not {}", number.ty));
        }
        let (scan, operation) = match name.split_once('_') {
            Some(("inclusive", operation)) => (Scan::Inclusive, operation),
            Some((_, operation)) => (Scan::Exclusive, operation),
            None => (Scan::Reduce, name),
        };
        let combine = match operation {
            "sum" => Combine::Sum,
            "prod" => Combine::Product,
            "min" => Combine::Min(number.ty.dtype.sign()),
            _ => Combine::Max(number.ty.dtype.sign()),
        };
        Ok(Number::new(number.ty, self.b.op(Op::Subgroup(Subgroup::Combine(combine, scan)), &[number.re])).into())
    }
}
