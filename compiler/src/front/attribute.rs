//! Attributes and methods of each kind of value.

use std::sync::Arc;

use super::atomic::{self, AtomicOp};
use super::bits::{self, BitMethod};
use super::call::Args;
use super::numpy::NumpyFunction;
use super::reduction::Reduction;
use super::ufunc::Ufunc;
use super::value::{ItemKind, IteratorKind, Lazy, LazyOp, Number, Tag, Val};
use super::work_item::{self, ItemQuery, Level};
use super::{Res, Scope, Stop};
use crate::host::Member;
use crate::ir::Value;
use crate::ir::dtype::{DType, Element, Kind};

const ARRAY_ATTRIBUTES: [&str; 10] =
    ["shape", "size", "ndim", "dtype", "itemsize", "strides", "T", "flat", "real", "imag"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// A function of NumPy, with the array as its first argument.
    Numpy(NumpyFunction),
    Fill,
    Transpose,
    CopyRecord,
    /// The `conjugate` of a single number.
    Conjugate,
    Bits(BitMethod),
    Item(ItemQuery),
    Atomic(AtomicOp),
}

/// The methods of an array, besides the reductions.
const ARRAY_METHODS: [&str; 8] = ["dot", "astype", "copy", "fill", "transpose", "clip", "conj", "conjugate"];

pub fn array_method(name: &'static str) -> Option<(&'static str, Method)> {
    Some(match name {
        "fill" => (name, Method::Fill),
        "transpose" => (name, Method::Transpose),
        "conj" => (name, Method::Numpy(NumpyFunction::named("conjugate")?)),
        _ => (name, Method::Numpy(NumpyFunction::named(name)?)),
    })
}

fn has_field(records: &Val, name: &str) -> bool {
    matches!(records.element(), Some(Element::Record(record)) if record.fields.iter().any(|field| field.name == name))
}

fn methods(val: &Val) -> Vec<(&'static str, Method)> {
    let reductions = Reduction::NAMED.iter().map(|entry| entry.0);
    match val {
        Val::View(_) | Val::Lazy(_) => reductions.chain(ARRAY_METHODS).filter_map(array_method).collect(),
        Val::Compound(Tag::Record, _) => vec![("copy", Method::CopyRecord)],
        Val::Item(kind) => work_item::methods(*kind).iter().map(|&(name, query)| (name, Method::Item(query))).collect(),
        Val::Compound(Tag::AtomicRef(_), _) => atomic::METHODS.map(|(name, op)| (name, Method::Atomic(op))).into(),
        Val::Number(_) => {
            let of_bits = bits::METHODS.iter().map(|&(name, method)| (name, Method::Bits(method)));
            of_bits.chain([("conjugate", Method::Conjugate)]).collect()
        }
        _ => Vec::new(),
    }
}

impl Scope<'_, '_> {
    pub(super) fn attribute(&mut self, base: &Val, name: &Arc<str>) -> Res<Val> {
        if base.is_tile() {
            return self.tile_attribute(base, name);
        }
        if let Some(val) = self.data_attribute(base, name)? {
            return Ok(val);
        }
        if let Some((name, method)) = methods(base).into_iter().find(|method| *method.0 == **name) {
            return Ok(Val::compound(Tag::Method(method, name), [base.clone()]));
        }
        let refusal = self.refusal(format!("{} has no attribute `{name}` in a kernel", base.describe()));
        let belongs_to = |kind| work_item::methods(kind).iter().any(|method| *method.0 == **name);
        let methods = methods(base).into_iter().map(|method| method.0);
        Err(Stop::from(match base {
            _ if let Some((class, handle)) = base.class().and_then(|class| Some((class, class.handle?))) => {
                refusal.suggest(name, [class.fields.clone(), self.typer.env.attribute_names(handle)].concat())
            }
            Val::Object(handle, _) => refusal.suggest(name, self.typer.env.attribute_names(*handle)),
            Val::Item(ItemKind::Item) if belongs_to(ItemKind::NdItem) => {
                refusal.hint("That is for an `NdRange` launch. Over a `Range`, use `get_id` and `get_range`.")
            }
            Val::Item(ItemKind::NdItem) if belongs_to(ItemKind::Item) => {
                refusal.hint("That is for a `Range` launch. Over an `NdRange`, use `get_global_id` and its kin.")
            }
            _ if belongs_to(ItemKind::Item) || belongs_to(ItemKind::NdItem) => {
                refusal.hint("`call_kernel` passes the item only when the arguments leave a parameter for it.")
            }
            Val::View(_) | Val::Lazy(_) => refusal.suggest(name, methods.chain(ARRAY_ATTRIBUTES)),
            _ => refusal.suggest(name, methods),
        }))
    }

    fn data_attribute(&mut self, base: &Val, name: &Arc<str>) -> Res<Option<Val>> {
        let int = |value: usize| Val::int(Value::i64(value as i64));
        Ok(Some(match (base, &**name) {
            (Val::Object(handle, _), _) => match self.attribute_of(*handle, name) {
                Some(value) => self.import(value, name)?,
                None => return Ok(None),
            },
            (Val::View(_) | Val::Lazy(_), _) => return self.array_attribute(base, name),
            (_, _) if let Some(class) = base.class() => return self.struct_attribute(base, class, name),
            (Val::Compound(Tag::Record, parts), "copy") if !has_field(&parts[0], name) => return Ok(None),
            (Val::Compound(Tag::Record, _), _) => self.subscript(base, &Val::Str(name.clone()), name)?,
            (Val::Compound(Tag::Range | Tag::Slice, parts), _) => {
                let position = ["start", "stop", "step"].iter().position(|other| **other == **name);
                return Ok(position.map(|at| parts[at].clone()));
            }
            (Val::Number(number), "real") => Number::new(number.ty.real(), number.re).into(),
            (Val::Number(number), "imag") => Number::new(number.ty.real(), number.im).into(),
            (Val::Number(number), "dtype") if !number.ty.python => Val::DType(Element::Number(number.ty.dtype)),
            (Val::Member(kind, code), _) => {
                let is_absent = |member: &Member| self.attribute_of(member.handle, name).is_none();
                if kind.members.iter().any(is_absent) {
                    return Ok(None);
                }
                self.for_each_member(kind, *code, |this, member| {
                    this.attribute(&Val::Object(member, Arc::default()), name)
                })?
            }
            (Val::DType(Element::Number(dtype)), "type") => Val::ScalarType(*dtype),
            (Val::DType(element), "itemsize") => int(element.size() as usize),
            // NumPy does not know it for a float.
            (Val::DType(Element::Number(DType::BF16)), "kind") => Val::Str("V".into()),
            (Val::DType(Element::Number(dtype)), "kind") => Val::Str(dtype.name()[..1].into()),
            (Val::Item(_), "dimensions") => int(self.typer.grid.ndim().into()),
            (Val::Item(ItemKind::Group), "leader") => {
                let position = self.item_query(ItemQuery::LinearId(Level::Local), name, Args::default())?;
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
                self.typer.tally.reads_strides = true;
                let unit = Value::i64(self.unit(view).into());
                Val::tuple(view.strides.iter().map(|&stride| Val::int(self.b.mul(stride, unit))))
            }
            (_, Val::View(view), _) if has_field(array, name) => self.field(view, name)?.into(),
            ("real" | "imag", Val::View(view), Element::Number(dtype)) if dtype.kind() == Kind::Complex => {
                self.field(view, name)?.into()
            }
            ("real" | "imag", Val::Lazy(lazy), _) if lazy.dtype.kind() == Kind::Complex => {
                let op = LazyOp::Map(if name == "real" { Ufunc::Real } else { Ufunc::Imag });
                // In NumPy it is a view, so it has the owner of the whole.
                Lazy { owner: lazy.owner, ..Lazy::fresh(op, lazy.dtype.real(), shape.to_vec(), vec![array.clone()]) }
                    .into()
            }
            ("real", ..) => array.clone(),
            ("imag", ..) => self.ufunc(Ufunc::Imag, vec![array.clone()])?,
            _ => return Ok(None),
        }))
    }

    pub(super) fn call_method(&mut self, receiver: &Val, method: Method, name: &str, mut args: Args) -> Res<Val> {
        match method {
            Method::Numpy(function) => {
                args.positional.insert(0, receiver.clone());
                self.numpy_function(function, if name == "conj" { "conjugate" } else { name }, args)
            }
            Method::Fill => {
                let Val::View(view) = receiver else { return self.refuse_unstored("it is filled here") };
                let [value] = self.take(name, args, ["value"])?;
                let value = self.number(&value, "the value")?;
                self.store(view, value.into(), "the array").map(|()| Val::None)
            }
            Method::Transpose => {
                let axes = args.positional.first().and_then(Val::items).unwrap_or(&args.positional);
                self.transpose(receiver, Some(axes).filter(|axes| !axes.is_empty()))
            }
            Method::Conjugate => {
                let ([], number) = (self.take(name, args, [])?, self.number(receiver, "the value")?);
                Ok(Number { ty: number.ty, ..self.apply(Ufunc::Conjugate, &[number])? }.into())
            }
            Method::Bits(method) => self.bit_method(receiver, method, name, args),
            Method::CopyRecord => self.take(name, args, []).and_then(|[]| self.copy_record(receiver)),
            Method::Item(query) => self.item_query(query, name, args),
            Method::Atomic(op) => match (receiver, receiver.parts()) {
                (Val::Compound(Tag::AtomicRef(ordering), _), [Val::View(view)]) => {
                    self.atomic_method(view, *ordering, op, name, args)
                }
                _ => self.refuse(format!("`{name}` needs an AtomicRef")),
            },
        }
    }
}
