//! What a Python expression stands for while its function is typed.
//!
//! A [`Val`] is a tree whose structure is known at compile time and whose leaves are IR values.

use std::sync::Arc;

use super::attribute::Method;
use super::builtin::Builtin;
use super::effects::{Effect, Owner};
use super::reduction::Reduction;
use super::tiles::Tile;
use super::ufunc::Ufunc;
use crate::host::{ClassKind, EnumClass, Member, TupleClass};
use crate::ir::dtype::{DType, Element, Kind, Scalar, array_name};
use crate::ir::{Const, Conversion, Handle, Ordering, Space, Type, Value};
use crate::source::Span;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Val {
    None,
    Ellipsis,
    Str(Arc<str>),
    Number(Number),
    /// The bits of the float that is nearest to a constant integer of more than 64 bits.
    Huge(u64),
    /// A member of an enum, by its code.
    Member(Arc<Enum>, Value),
    DType(Element),
    ScalarType(DType),
    Function(Handle),
    /// A built-in function and its qualified name.
    Builtin(Builtin, Arc<str>),
    Exception(Handle),
    Object(Handle, Arc<str>),
    Item(ItemKind),
    View(Arc<View>),
    Lazy(Arc<Lazy>),
    /// An array expression or an iterator that an effect at this place has changed in a way that we cannot follow.
    Stale(Effect, Span),
    Compound(Tag, Arc<[Val]>),
}

/// What the parts of a compound value are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    /// A tuple or a list.
    Tuple(Arc<TupleClass>),
    /// A dataclass or another object, by its fields. It is no sequence.
    Struct(Arc<TupleClass>),
    /// A field that the kernel assigns. The parts are views of private memory, one for each leaf of its value.
    Cell,
    /// The tile says what its parts are.
    Tile(Arc<Tile>),
    /// The method `_replace` of a named tuple.
    Replace,
    Slice,
    Range,
    /// A Python function and its `self`.
    Bound(Handle),
    /// A built-in method and its name. The one part is the receiver.
    Method(Method, &'static str),
    /// The place where it was made tells an iterator from others.
    Iterator(IteratorKind, Span),
    /// A view with no axes, of one record.
    Record,
    /// A view with no axes, of one number.
    AtomicRef(Ordering),
    /// Strings and formatted values, to be joined.
    Text,
    Formatted {
        conversion: Conversion,
        spec: Arc<str>,
    },
    /// An exception and its arguments.
    Raised(Handle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IteratorKind {
    /// Its parts are an iterable and the first number.
    Enumerate,
    Zip,
    Reversed,
    Flat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ItemKind {
    Item,
    NdItem,
    Group,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Enum {
    pub class: EnumClass,
    /// The members that the value may be, in order.
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    pub ty: Scalar,
    pub re: Value,
    /// Zero unless the type is complex.
    pub im: Value,
}

impl Number {
    pub fn new(ty: Scalar, re: Value) -> Number {
        Number { ty, re, im: Value::zero(re.ty()) }
    }

    pub fn from_parts(ty: Scalar, mut part: impl FnMut(u8, Type) -> Value) -> Number {
        let number = Number::new(ty, part(0, ty.dtype.register()));
        if ty.kind() == Kind::Complex { Number { im: part(1, ty.dtype.register()), ..number } } else { number }
    }

    pub fn constant(ty: Scalar, bits: [u64; 2]) -> Number {
        Number::from_parts(ty, |part, register| Value::Const(Const::new(register, bits[usize::from(part)])))
    }

    pub fn int(value: Value) -> Number {
        Number::new(Scalar::INT, value)
    }

    /// The value of a constant integer or bool.
    pub fn known(self) -> Option<i128> {
        let constant = self.re.constant().filter(|_| self.ty.kind() <= Kind::Integer)?;
        Some(constant.integer(self.ty.dtype.sign()))
    }

    /// The same number as NumPy's type.
    pub fn strong(self) -> Number {
        Number { ty: Scalar::of(self.ty.dtype), ..self }
    }
}

/// A strided array in memory. `place` and `strides` count bytes in global memory, and cells in a shared or private
/// allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub element: Element,
    pub space: Space,
    pub place: Value,
    pub shape: Vec<Value>,
    pub strides: Vec<Value>,
    pub writable: Value,
    pub alignment: u8,
}

/// An array expression. It has no storage, and each element is computed where it is used.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lazy {
    pub op: LazyOp,
    pub dtype: DType,
    pub shape: Vec<Value>,
    pub operands: Vec<Val>,
    /// Which variables may name this array, or one of which it is a part.
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LazyOp {
    /// An element-wise operation over broadcast operands.
    Map(Ufunc),
    Cast,
    /// A slice or a transposition of the first operand. The next operands are its start on each source axis, and then
    /// the step of each result axis. The vector gives the source axis along which each result axis runs.
    Window(Vec<Option<usize>>),
    /// A reduction over these axes.
    Reduce(Reduction, Vec<usize>),
}

impl Lazy {
    /// A new array, which nothing names yet.
    pub fn fresh(op: LazyOp, dtype: DType, shape: Vec<Value>, operands: Vec<Val>) -> Lazy {
        Lazy { op, dtype, shape, operands, owner: Owner::Nobody }
    }
}

impl From<Lazy> for Val {
    fn from(lazy: Lazy) -> Val {
        Val::Lazy(Arc::new(lazy))
    }
}

impl From<Number> for Val {
    fn from(number: Number) -> Val {
        Val::Number(number)
    }
}

impl From<View> for Val {
    fn from(view: View) -> Val {
        Val::View(Arc::new(view))
    }
}

impl Val {
    pub fn int(value: Value) -> Val {
        Number::int(value).into()
    }

    pub fn bool(value: Value) -> Val {
        Number::new(Scalar::BOOL, value).into()
    }

    pub fn tuple(items: impl IntoIterator<Item = Val>) -> Val {
        Val::compound(Tag::Tuple(Arc::default()), items)
    }

    pub fn list(items: impl IntoIterator<Item = Val>) -> Val {
        Val::compound(Tag::Tuple(Arc::new(TupleClass { kind: ClassKind::List, ..TupleClass::default() })), items)
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Val::Compound(Tag::Tuple(class), _) if class.is_list())
    }

    /// A tuple, a list or a struct, as its class has it.
    pub fn instance(class: Arc<TupleClass>, parts: impl IntoIterator<Item = Val>) -> Val {
        let is_sequence = matches!(class.kind, ClassKind::Tuple | ClassKind::List);
        Val::compound(if is_sequence { Tag::Tuple(class) } else { Tag::Struct(class) }, parts)
    }

    /// The class of a named tuple or a struct.
    pub fn class(&self) -> Option<&Arc<TupleClass>> {
        match self {
            Val::Compound(Tag::Tuple(class) | Tag::Struct(class), _) if class.handle.is_some() => Some(class),
            _ => None,
        }
    }

    pub fn has_cell(&self) -> bool {
        self.any(&|part| matches!(part, Val::Compound(Tag::Cell, _)))
    }

    pub fn compound(tag: Tag, parts: impl IntoIterator<Item = Val>) -> Val {
        Val::Compound(tag, parts.into_iter().collect())
    }

    pub fn items(&self) -> Option<&[Val]> {
        match self {
            Val::Compound(Tag::Tuple(_), items) => Some(items),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<Number> {
        match self {
            Val::Number(number) => Some(*number),
            Val::Member(kind, code) if kind.class.is_integer => Some(Number::int(*code)),
            _ => None,
        }
    }

    /// The type of the number in a read-only array with no axes. That is how a reduction's result reaches a kernel, and
    /// as NumPy's scalar, it is replaced rather than updated.
    pub fn boxed_number(&self) -> Option<Scalar> {
        match self {
            Val::View(view) if view.shape.is_empty() && view.writable == Value::FALSE => match view.element {
                Element::Number(dtype) => Some(dtype.read()),
                Element::Record(_) => None,
            },
            _ => None,
        }
    }

    /// The value of a constant integer, bool or integer enum.
    pub fn known(&self) -> Option<i128> {
        self.as_number()?.known()
    }

    /// The shape of a view or an array expression.
    pub fn shape(&self) -> Option<&[Value]> {
        match self {
            Val::View(view) => Some(&view.shape),
            Val::Lazy(lazy) => Some(&lazy.shape),
            _ => None,
        }
    }

    /// Whether it is a view, an array expression or a tile.
    pub fn is_array(&self) -> bool {
        self.shape().is_some() || self.is_tile()
    }

    pub fn element(&self) -> Option<Element> {
        match self {
            Val::View(view) => Some(view.element.clone()),
            Val::Lazy(lazy) => Some(Element::Number(lazy.dtype)),
            Val::Compound(Tag::Tile(tile), _) => Some(Element::Number(tile.dtype())),
            _ => None,
        }
    }

    pub fn parts(&self) -> &[Val] {
        match self {
            Val::Compound(_, parts) => parts,
            Val::Lazy(lazy) => &lazy.operands,
            _ => &[],
        }
    }

    /// The same structure over other parts.
    pub fn with_parts(&self, parts: Vec<Val>) -> Val {
        match self {
            Val::Compound(tag, _) => Val::compound(tag.clone(), parts),
            Val::Lazy(lazy) => {
                Lazy { op: lazy.op.clone(), shape: lazy.shape.clone(), operands: parts, ..**lazy }.into()
            }
            other => other.clone(),
        }
    }

    pub fn any(&self, test: &impl Fn(&Val) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.any(test))
    }

    pub fn views<'a>(&'a self, found: &mut Vec<&'a View>) {
        match self {
            Val::View(view) => found.push(view),
            other => other.parts().iter().for_each(|part| part.views(found)),
        }
    }

    /// The same structure over other leaves, which are visited in a fixed order.
    pub fn map(&self, f: &mut impl FnMut(Value) -> Value) -> Val {
        match self {
            Val::Number(number) => {
                Number::from_parts(number.ty, |part, _| f(if part == 0 { number.re } else { number.im })).into()
            }
            Val::Member(class, code) => Val::Member(class.clone(), f(*code)),
            Val::View(view) => View {
                place: f(view.place),
                shape: view.shape.iter().map(|&value| f(value)).collect(),
                strides: view.strides.iter().map(|&value| f(value)).collect(),
                writable: f(view.writable),
                element: view.element.clone(),
                ..**view
            }
            .into(),
            Val::Lazy(lazy) => {
                let shape = lazy.shape.iter().map(|&value| f(value)).collect();
                let operands = lazy.operands.iter().map(|operand| operand.map(f)).collect();
                Lazy { op: lazy.op.clone(), shape, operands, ..**lazy }.into()
            }
            Val::Compound(tag, parts) => Val::compound(tag.clone(), parts.iter().map(|part| part.map(f))),
            other => other.clone(),
        }
    }

    /// The IR values in it, in the order in which `map` visits them.
    pub fn leaves(&self) -> Vec<Value> {
        let mut leaves = Vec::new();
        self.map(&mut |value| {
            leaves.push(value);
            value
        });
        leaves
    }

    /// The type's name, for a message.
    pub fn describe(&self) -> String {
        match self {
            Val::None => "None".into(),
            Val::Ellipsis => "...".into(),
            Val::Str(_) => "str".into(),
            Val::Number(number) => number.ty.to_string(),
            Val::Huge(_) => "an integer of more than 64 bits".into(),
            Val::Member(kind, _) => kind.class.name.clone(),
            Val::ScalarType(dtype) => format!("dtype {}", dtype.name()),
            Val::DType(element) => format!("dtype {element}"),
            Val::Function(_) | Val::Builtin(..) => "function".into(),
            Val::Exception(_) => "exception class".into(),
            Val::Object(_, description) => description.to_string(),
            Val::Item(kind) => format!("{kind:?}"),
            Val::View(view) => {
                let space = match view.space {
                    Space::Shared(_) => "local ",
                    Space::Private(_) => "private ",
                    _ => "",
                };
                format!("{space}{}", array_name(&view.element, view.shape.len()))
            }
            Val::Lazy(lazy) => format!("{} expression", array_name(&lazy.dtype.name(), lazy.shape.len())),
            Val::Stale(Effect::Iteration(_), _) => "iterator".into(),
            Val::Stale(..) => "array expression".into(),
            Val::Compound(tag, parts) => match tag {
                Tag::Tuple(class) | Tag::Struct(class) => {
                    let items: Vec<_> = parts.iter().map(Val::describe).collect();
                    let plain = if class.is_list() { "list" } else { "tuple" };
                    format!("{}[{}]", if class.name.is_empty() { plain } else { &class.name }, items.join(", "))
                }
                Tag::Tile(tile) => tile.describe(),
                Tag::Cell => "assigned field".into(),
                Tag::Slice => "slice".into(),
                Tag::Range => "range".into(),
                Tag::Bound(_) | Tag::Method(..) | Tag::Replace => "method".into(),
                Tag::Iterator(..) => "iterator".into(),
                Tag::Record => parts[0].element().map_or_else(String::new, |record| record.to_string()),
                Tag::AtomicRef(_) => "AtomicRef".into(),
                Tag::Text | Tag::Formatted { .. } => "str".into(),
                Tag::Raised(_) => "exception".into(),
            },
        }
    }
}
