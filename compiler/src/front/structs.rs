//! Named tuples, dataclasses and objects: how one is made, and what its attributes are.
//!
//! A struct is a compound of its fields, so it lives in registers and costs nothing. `fields.rs` has the exception, the
//! fields that a kernel assigns.

use std::sync::Arc;

use super::call::Args;
use super::reuse::Question;
use super::value::{Tag, Val};
use super::{Res, Scope};
use crate::host::{FieldInit, HostValue, TupleClass};
use crate::ir::dtype::{Element, Record};
use crate::ir::{Handle, Value};

impl Scope<'_, '_> {
    /// What the class of a struct has under a name.
    pub(super) fn member(&mut self, val: &Val, name: &str) -> Option<HostValue> {
        self.ask(Question::Member(val.class()?.handle?, name.to_owned())).ok()?
    }

    pub(super) fn struct_attribute(&mut self, base: &Val, class: &TupleClass, name: &str) -> Res<Option<Val>> {
        if let Some(index) = class.fields.iter().position(|field| field == name) {
            return self.read_field(base, index).map(Some);
        }
        Ok(Some(match self.member(base, name) {
            None => return Ok(None),
            Some(HostValue::Builtin(known)) if known == "dataclasses.replace" => {
                Val::compound(Tag::Replace, [base.clone()])
            }
            Some(HostValue::Unbound { function, is_property: false }) => {
                Val::compound(Tag::Bound(function), [base.clone()])
            }
            Some(HostValue::Unbound { function, .. }) => self.call_with(function, [base.clone()])?,
            Some(other) => self.import(other, name)?,
        }))
    }

    pub(super) fn call_with(&mut self, function: Handle, arguments: impl IntoIterator<Item = Val>) -> Res<Val> {
        let span = self.b.span;
        let result =
            self.call(&Val::Function(function), Args { positional: Vec::from_iter(arguments), ..Args::default() });
        self.b.span = span;
        result
    }

    /// Calls a class. None if the object is not a class that has fields.
    pub(super) fn construct(&mut self, class: Handle, args: &Args) -> Res<Option<Val>> {
        let (class, inits) = match self.ask(Question::Member(class, "__init__".to_owned())) {
            Ok(Some(HostValue::Constructor(class, inits))) => (class, inits),
            Ok(Some(HostValue::Str(problem))) => {
                return self.refuse_with(
                    problem,
                    "Make it a dataclass or a named tuple, with any further work in `__post_init__`.",
                );
            }
            _ => return Ok(None),
        };
        let given = self.match_fields(&class, &inits, args)?;
        let mut parts = Vec::new();
        for ((name, init), val) in class.fields.iter().zip(inits).zip(given) {
            parts.push(match (val, init.default) {
                (Some(val), _) => Some(self.materialise_lazy(val)?),
                (None, Some(default)) if init.is_factory => {
                    let factory = self.import(default, name)?;
                    Some(self.call(&factory, Args::default()).and_then(|made| self.materialise_lazy(made))?)
                }
                (None, Some(default)) => Some(self.import(default, name)?),
                (None, None) if init.is_keyword => {
                    return self.refuse(format!("`{}` is missing its argument `{name}`", class.name));
                }
                (None, None) => None,
            });
        }
        let made = self.with_cells(&class, parts)?;
        if let Some(HostValue::Unbound { function, .. }) =
            self.member(&made, "__post_init__").filter(|_| made.items().is_none())
        {
            self.call_with(function, [made.clone()])?;
        }
        Ok(Some(made))
    }

    /// The argument for each field.
    fn match_fields(&self, class: &TupleClass, inits: &[FieldInit], args: &Args) -> Res<Vec<Option<Val>>> {
        let (mut positional, name) = (args.positional.iter().cloned(), &class.name);
        let mut given: Vec<_> =
            inits.iter().map(|init| init.is_positional.then(|| positional.next()).flatten()).collect();
        let hint = format!("Its fields are ({}).", class.fields.join(", "));
        if positional.len() > 0 {
            return self.refuse_with(format!("too many arguments for `{name}`"), hint);
        }
        for (keyword, val) in &args.keywords {
            match class.fields.iter().position(|field| **field == **keyword).filter(|&index| inits[index].is_keyword) {
                Some(index) if given[index].is_none() => given[index] = Some(val.clone()),
                Some(_) => return self.refuse_with(format!("`{name}` is given `{keyword}` twice"), hint),
                None => {
                    return Err(self
                        .refusal(format!("`{name}` takes no `{keyword}`"))
                        .suggest(keyword, &class.fields)
                        .into());
                }
            }
        }
        Ok(given)
    }

    /// `dataclasses.replace`, and a named tuple's `_replace`.
    pub(super) fn replace(&mut self, original: &Val, mut changes: Args) -> Res<Val> {
        let made = original
            .class()
            .and_then(|class| Some((class.clone(), class.handle?)))
            .filter(|_| changes.positional.is_empty());
        if let Some((class, handle)) = made
            && let Some(HostValue::Constructor(whole, inits)) = self.member(original, "__init__")
        {
            for (name, _) in whole.fields.iter().zip(inits).filter(|field| field.1.is_keyword) {
                if changes.keywords.iter().all(|change| *change.0 != **name) {
                    changes
                        .keywords
                        .extend(self.struct_attribute(original, &class, name)?.map(|val| (name.as_str().into(), val)));
                }
            }
            if let Some(made) = self.construct(handle, &changes)? {
                return Ok(made);
            }
        }
        self.refuse(format!("`replace` takes a dataclass or a named tuple and keywords, not {}", original.describe()))
    }

    /// The values of these fields. For an argument, asking for one makes the launch pass it.
    pub(super) fn fields_of(&mut self, val: &Val, names: impl Iterator<Item = Arc<str>>) -> Res<Vec<Val>> {
        names.map(|name| self.attribute(val, &name)).collect()
    }

    /// The values of a struct in the order of a record's fields, which it must have by name.
    pub(super) fn as_record(&mut self, val: &Val, record: &Record) -> Res<Vec<Val>> {
        self.fields_of(val, record.fields.iter().map(|field| field.name.as_str().into()))
    }

    /// A record's field by its position.
    pub(super) fn record_item(&mut self, record: &Val, index: Value) -> Res<Val> {
        let Some(Element::Record(layout)) = record.parts()[0].element() else {
            return self.refuse("this is no record");
        };
        match index.known().and_then(|index| layout.fields.get(index as usize)) {
            Some(field) => self.subscript(record, &Val::Str(field.name.as_str().into()), &field.name),
            None => self.refuse_with("the position of a record's field must be a constant", "Name the field."),
        }
    }

    pub(super) fn copy_record(&mut self, record: &Val) -> Res<Val> {
        let Some(element) = record.parts()[0].element() else { return self.refuse("this is no record") };
        let copy = self.allocate(false, &[], element)?;
        self.fill(&copy, record)?;
        Ok(Val::compound(Tag::Record, [copy.into()]))
    }
}
