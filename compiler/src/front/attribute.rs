//! Attributes and methods of each kind of value.

use std::sync::Arc;

use super::call::Args;
use super::numpy::ARRAY_METHODS;
use super::reduction::REDUCTIONS;
use super::value::{ItemKind, IteratorKind, Lazy, LazyOp, Number, Tag, Val};
use super::{Res, Scope, atomic, work_item};
use crate::host::Member;
use crate::ir::Value;
use crate::ir::dtype::{Element, Kind};

const ARRAY_ATTRIBUTES: [&str; 10] =
    ["shape", "size", "ndim", "dtype", "itemsize", "strides", "T", "flat", "real", "imag"];

fn methods(val: &Val) -> Vec<&'static str> {
    match val {
        Val::View(_) | Val::Lazy(_) => [&REDUCTIONS[..], &ARRAY_METHODS].concat(),
        Val::Item(kind) => work_item::methods(*kind).to_vec(),
        Val::Compound(Tag::AtomicRef(_), _) => atomic::METHODS.to_vec(),
        Val::Number(_) => vec!["conjugate"],
        _ => Vec::new(),
    }
}

impl Scope<'_, '_> {
    pub(super) fn attribute(&mut self, base: &Val, name: &Arc<str>) -> Res<Val> {
        if let Some(val) = self.data_attribute(base, name)? {
            return Ok(val);
        }
        let mut candidates: Vec<_> = methods(base).into_iter().map(str::to_owned).collect();
        if candidates.iter().any(|method| **method == **name) {
            return Ok(Val::compound(Tag::Method(name.clone()), [base.clone()]));
        }
        let mut refusal = self.refusal(format!("{} has no attribute `{name}` in a kernel", base.describe()));
        match base {
            Val::Object(handle, _) => candidates = self.typer.env.attribute_names(*handle),
            Val::Item(ItemKind::Item) if work_item::methods(ItemKind::NdItem).contains(&&**name) => {
                refusal =
                    refusal.hint("That is for an `NdRange` launch. Over a `Range`, use `get_id` and `get_range`.");
            }
            Val::Item(ItemKind::NdItem) if work_item::methods(ItemKind::Item).contains(&&**name) => {
                refusal =
                    refusal.hint("That is for a `Range` launch. Over an `NdRange`, use `get_global_id` and its kin.");
            }
            _ if work_item::methods(ItemKind::Item)
                .iter()
                .chain(work_item::methods(ItemKind::NdItem))
                .any(|method| **method == **name) =>
            {
                refusal =
                    refusal.hint("`call_kernel` passes the item only when the arguments leave a parameter for it.");
            }
            Val::View(_) | Val::Lazy(_) => candidates.extend(ARRAY_ATTRIBUTES.map(str::to_owned)),
            _ => {}
        }
        Err(if refusal.hint.is_some() { refusal } else { refusal.suggest(name, candidates) }.into())
    }

    fn data_attribute(&mut self, base: &Val, name: &Arc<str>) -> Res<Option<Val>> {
        let int = |value: usize| Val::int(Value::i64(value as i64));
        Ok(Some(match (base, &**name) {
            (Val::Object(handle, _), _) => match self.typer.env.attribute(*handle, name) {
                Some(value) => self.import(value, name)?,
                None => return Ok(None),
            },
            (Val::View(_) | Val::Lazy(_), _) => return self.array_attribute(base, name),
            (Val::Compound(Tag::Record, _), _) => self.subscript(base, &Val::Str(name.clone()), name)?,
            (Val::Compound(Tag::Tuple(class), items), _) => {
                return Ok(class.fields.iter().position(|other| **other == **name).map(|at| items[at].clone()));
            }
            (Val::Compound(Tag::Range | Tag::Slice, parts), _) => {
                return Ok(["start", "stop", "step"]
                    .iter()
                    .position(|other| **other == **name)
                    .map(|at| parts[at].clone()));
            }
            (Val::Number(number), "real") => Number::new(number.ty.real(), number.re).into(),
            (Val::Number(number), "imag") => Number::new(number.ty.real(), number.im).into(),
            (Val::Number(number), "dtype") if !number.ty.python => Val::DType(Element::Number(number.ty.dtype)),
            (Val::Member(kind, code), _) => {
                let is_absent = |member: &Member| self.typer.env.attribute(member.handle, name).is_none();
                if kind.members.iter().any(is_absent) {
                    return Ok(None);
                }
                self.for_each_member(kind, *code, |this, member| {
                    this.attribute(&Val::Object(member, Arc::default()), name)
                })?
            }
            (Val::DType(Element::Number(dtype)), "type") => Val::ScalarType(*dtype),
            (Val::DType(element), "itemsize") => int(element.size() as usize),
            (Val::DType(Element::Number(dtype)), "kind") => Val::Str(
                match dtype.kind() {
                    Kind::Bool => "b",
                    _ => &dtype.name()[..1],
                }
                .into(),
            ),
            (Val::Item(_), "dimensions") => int(self.typer.grid.ndim().into()),
            (Val::Item(ItemKind::Group), "leader") => {
                let position = self.item_query(ItemKind::NdItem, "get_local_linear_id", Args::default())?;
                self.compare(crate::syntax::CompareOp::Eq, &position, &int(0))?
            }
            _ => return Ok(None),
        }))
    }

    fn array_attribute(&mut self, array: &Val, name: &str) -> Res<Option<Val>> {
        let Some((shape, element)) = array.shape().zip(array.element()) else { return Ok(None) };
        Ok(Some(match (name, array, &element) {
            ("shape", ..) => Val::tuple(shape.iter().copied().map(Val::int)),
            ("size", ..) => Val::int(self.product(shape)),
            ("ndim", ..) => Val::int(Value::i64(shape.len() as i64)),
            ("itemsize", ..) => Val::int(Value::i64(element.size().into())),
            ("dtype", ..) => Val::DType(element),
            ("T", ..) => self.transpose(array, None)?,
            ("flat", ..) => self.iterator(IteratorKind::Flat, [array.clone()]),
            ("strides", Val::View(view), _) => {
                let unit = Value::i64(self.unit(view).into());
                Val::tuple(view.strides.iter().map(|&stride| Val::int(self.b.mul(stride, unit))))
            }
            (_, Val::View(view), Element::Record(record)) if record.fields.iter().any(|field| field.name == name) => {
                self.field(view, name)?.into()
            }
            ("real" | "imag", Val::View(view), Element::Number(dtype)) if dtype.kind() == Kind::Complex => {
                self.field(view, name)?.into()
            }
            ("real" | "imag", Val::Lazy(lazy), _) if lazy.dtype.kind() == Kind::Complex => {
                let dtype = lazy.dtype.real();
                // In NumPy it is a view, so it has the owner of the whole.
                Lazy {
                    op: LazyOp::Map(name.into()),
                    dtype,
                    shape: shape.to_vec(),
                    operands: vec![array.clone()],
                    owner: lazy.owner,
                }
                .into()
            }
            ("real", ..) => array.clone(),
            ("imag", ..) => self.ufunc(name, vec![array.clone()])?,
            _ => return Ok(None),
        }))
    }

    pub(super) fn call_method(&mut self, receiver: &Val, name: &str, args: Args) -> Res<Val> {
        match receiver {
            Val::Item(kind) => self.item_query(*kind, name, args),
            Val::Compound(Tag::AtomicRef(ordering), parts) if let [Val::View(view)] = &parts[..] => {
                self.atomic_method(view, *ordering, name, args)
            }
            Val::Number(number) => {
                let [] = self.take(name, args, [])?;
                Ok(Number { ty: number.ty, ..self.apply(name, &[*number])? }.into())
            }
            _ => self.array_method(receiver, name, args),
        }
    }
}
