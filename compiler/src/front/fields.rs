//! The fields of dataclasses that a kernel assigns.
//!
//! Such a field lives in private memory, in a *cell*, so that every name for its object sees the change. It has one type
//! in all the instances of its class: that which covers every value it is given. Which fields are assigned, and their
//! types, show only as the kernel is typed. So it is typed again until neither changes.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::join::varying;
use super::value::{Tag, Val, View};
use super::{Res, Scope};
use crate::host::{ClassKind, TupleClass};
use crate::ir::dtype::{DType, Element};
use crate::ir::{Access, Handle, Op, Type, Value};

/// A class, and the name of one of its fields.
type Key = (Option<Handle>, String);

#[derive(Default)]
pub struct Assigned {
    /// The pattern of each field that has a cell in this attempt.
    patterns: FxHashMap<Key, Val>,
    /// What this attempt has found: a pattern that covers each field's values, and the fields that are assigned.
    seen: FxHashMap<Key, Val>,
    assigned: FxHashSet<Key>,
}

impl Assigned {
    /// Ends an attempt at typing. Returns false if what it found calls for another.
    pub fn settle(&mut self) -> bool {
        self.seen.retain(|key, _| self.assigned.contains(key));
        std::mem::replace(&mut self.patterns, self.seen.clone()) == self.patterns
    }
}

fn key(class: &TupleClass, index: usize) -> Key {
    (class.handle, class.fields[index].clone())
}

fn access(cell: &Val) -> Option<(Access, Value)> {
    let Val::View(view) = cell else { return None };
    let Element::Number(dtype) = view.element else { return None };
    Some((Access { space: view.space, storage: dtype.storage() }, view.place))
}

impl Scope<'_, '_> {
    /// Notes a value that a field is given. If the field has a cell that can hold it, gives it in the cell's types.
    fn admit(&mut self, class: &TupleClass, index: usize, val: &Val, is_assignment: bool) -> Res<Option<Val>> {
        let (key, name) = (key(class, index), format!("{}.{}", class.name, class.fields[index]));
        // No earlier typing of this function can stand for this one.
        self.typer.tally.is_entangled = true;
        let has_cell = self.typer.fields.patterns.contains_key(&key);
        if val.any(&|part| part.shape().is_some() || matches!(part, Val::Stale(..))) {
            return match val.has_cell() {
                _ if !has_cell && !is_assignment => Ok(None),
                true => self.refuse_with(
                    format!("`{name}` is assigned, so it cannot hold an object whose own fields are assigned"),
                    "Make the inner class frozen or a named tuple, or assign its fields one by one.",
                ),
                false => self.refuse_with(
                    format!("`{name}` is assigned, so it cannot hold an array"),
                    format!("Change the array in place, as in `self.{}[...] = values`.", class.fields[index]),
                ),
            };
        }
        let own = val.map(&mut |leaf| varying(leaf.ty()));
        let earlier = self.typer.fields.seen.get(&key).cloned().unwrap_or_else(|| own.clone());
        match self.unify(&earlier, &own) {
            Some(pattern) => drop(self.typer.fields.seen.insert(key.clone(), pattern)),
            None if has_cell => {
                let message =
                    format!("`{name}` is {} in one place and {} in another", earlier.describe(), own.describe());
                return self
                    .refuse_with(message, "A field that is assigned has one type in all instances of its class.");
            }
            None => {}
        }
        self.typer.fields.assigned.extend(is_assignment.then(|| key.clone()));
        match self.typer.fields.patterns.get(&key).cloned() {
            Some(pattern) if self.unify(&pattern, &own).as_ref() == Some(&pattern) => {
                self.coerce(val, &pattern).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Makes an instance. A field without a value is one that `__post_init__` sets.
    pub(super) fn with_cells(&mut self, class: &Arc<TupleClass>, values: Vec<Option<Val>>) -> Res<Val> {
        let mut parts = Vec::new();
        for (index, val) in values.into_iter().enumerate() {
            let first = match &val {
                Some(val) if class.kind == ClassKind::Mutable => self.admit(class, index, val, false)?,
                _ => None,
            };
            let Some(pattern) = self.typer.fields.patterns.get(&key(class, index)).cloned() else {
                parts.push(val.unwrap_or(Val::None));
                continue;
            };
            let dtype = |leaf: &Value| match leaf.ty() {
                Type::Bool | Type::I32 => DType::I32,
                Type::I64 | Type::Ptr => DType::I64,
                Type::F32 => DType::F32,
                Type::F64 => DType::F64,
            };
            let leaves = pattern.leaves();
            let views =
                leaves.iter().map(|leaf| self.allocate(false, &[], Element::Number(dtype(leaf))).map(View::into));
            let cell = Val::compound(Tag::Cell, views.collect::<Res<Vec<_>>>()?);
            self.write_cell(&cell, &first.unwrap_or_else(|| pattern.map(&mut |leaf| Value::zero(leaf.ty()))));
            parts.push(cell);
        }
        Ok(Val::instance(class.clone(), parts))
    }

    fn write_cell(&mut self, cell: &Val, val: &Val) {
        for ((access, place), leaf) in cell.parts().iter().filter_map(access).zip(val.leaves()) {
            let word = if leaf.ty() == Type::Bool { self.b.select(leaf, Value::i32(1), Value::i32(0)) } else { leaf };
            self.b.effect(Op::Store(access), &[place, word]);
        }
    }

    pub(super) fn read_field(&mut self, base: &Val, index: usize) -> Res<Val> {
        let part = &base.parts()[index];
        let pattern = base.class().and_then(|class| self.typer.fields.patterns.get(&key(class, index)));
        let (Val::Compound(Tag::Cell, views), Some(pattern)) = (part, pattern.cloned()) else {
            return Ok(part.clone());
        };
        let mut places = views.iter().filter_map(access);
        Ok(pattern.map(&mut |leaf| {
            let Some((access, place)) = places.next() else { return leaf };
            let word = self.b.typed(Op::Load(access), &[place], access.storage.register());
            if leaf.ty() == Type::Bool { self.b.ne(word, Value::i32(0)) } else { word }
        }))
    }

    /// `base.name = val`. `text` is how the source writes `base`.
    pub(super) fn assign_field(&mut self, base: &Val, class: &TupleClass, name: &str, val: Val, text: &str) -> Res<()> {
        if class.kind != ClassKind::Mutable {
            let how = if base.items().is_some() {
                format!("{text}._replace({name}=...)")
            } else {
                format!("dataclasses.replace({text}, {name}=...)")
            };
            return self.refuse_with(
                format!("the fields of `{}` cannot be assigned", class.name),
                format!("`{how}` makes a changed copy."),
            );
        }
        let Some(index) = class.fields.iter().position(|field| field == name) else {
            self.member(base, name);
            return Err(self
                .refusal(format!("`{}` has no field `{name}` to assign", class.name))
                .suggest(name, &class.fields)
                .into());
        };
        let (cell, had_cell) = (&base.parts()[index], self.typer.fields.patterns.contains_key(&key(class, index)));
        if had_cell && !matches!(cell, Val::Compound(Tag::Cell, _)) {
            return self.refuse_with(
                format!("`{text}` comes from outside the kernel, so its fields cannot be assigned"),
                "Keep what changes in an array, or work on a copy that `dataclasses.replace` makes.",
            );
        }
        let val = self.unboxed(&val)?;
        if let Some(val) = self.admit(class, index, &val, true)? {
            self.write_cell(cell, &val);
        }
        Ok(())
    }
}
