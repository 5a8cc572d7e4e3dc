//! Subscripts: integers, slices, `...`, new axes and field names, on views, array expressions and tuples.

use std::sync::Arc;

use super::value::IteratorKind::Flat;
use super::value::{Lazy, LazyOp, Tag, Val, View};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Element, Kind};
use crate::ir::{Message, Op, Value};
use crate::limits;

/// Part of an array: where it starts on each of the array's axes, and its own axes.
pub struct Window {
    pub starts: Vec<Value>,
    pub axes: Vec<Axis>,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub extent: Value,
    /// The array's axis along which this one runs; none for a new axis.
    pub source: Option<usize>,
    pub step: Value,
}

impl Axis {
    pub fn whole(shape: &[Value], source: usize) -> Axis {
        Axis { extent: shape[source], source: Some(source), step: Value::i64(1) }
    }

    pub fn new() -> Axis {
        Axis { extent: Value::i64(1), source: None, step: Value::i64(0) }
    }
}

impl Window {
    pub fn at(indices: &[Value]) -> Window {
        Window { starts: indices.to_vec(), axes: Vec::new() }
    }

    /// The whole array, with its axes in this order. `None` is a new axis.
    pub fn arranged(shape: &[Value], order: impl IntoIterator<Item = Option<usize>>) -> Window {
        let axes = order.into_iter().map(|source| source.map_or(Axis::new(), |source| Axis::whole(shape, source)));
        Window { starts: vec![Value::i64(0); shape.len()], axes: axes.collect() }
    }
}

impl Scope<'_, '_> {
    pub(super) fn subscript(&mut self, base: &Val, key: &Val, name: &str) -> Res<Val> {
        match base {
            Val::Compound(Tag::Struct(_), _) if let Some(item) = self.special(base, "getitem", &[key])? => Ok(item),
            Val::Compound(Tag::Tile(_), _) => self.tile_subscript(base, key),
            Val::Compound(Tag::Record, _) if key.as_number().is_some() => self.sequence_item(base, key, name),
            Val::Compound(Tag::Tuple(_), items) if matches!(key, Val::Compound(Tag::Slice, _)) => {
                let [start, step, length] = self.slice(key.parts(), Value::i64(items.len() as i64))?.map(Value::known);
                let (Some(start), Some(step), Some(length)) = (start, step, length) else {
                    return self.refuse_with("a slice of a tuple must be constant", "Use an array instead.");
                };
                let items = (0..length).map(|index| items[(start + index * step) as usize].clone());
                Ok(if base.is_list() { Val::list(items) } else { Val::tuple(items) })
            }
            Val::Compound(Tag::Tuple(_) | Tag::Range, _) => self.sequence_item(base, key, name),
            Val::Compound(Tag::Iterator(Flat, _), parts) if matches!(parts[0], Val::Lazy(_)) => {
                self.sequence_item(base, key, name)
            }
            Val::Lazy(lazy) => match self.select(&lazy.shape, key, name)? {
                (window, true) => self.element(base, &window.starts),
                (window, false) => Ok(self.window(base, &window)),
            },
            Val::View(_) | Val::Compound(Tag::Record | Tag::Iterator(Flat, _), _) => {
                match self.locate(base, key, name)? {
                    (view, true) => self.load(&view),
                    (view, false) => Ok(view.into()),
                }
            }
            Val::Number(_) => self.refuse_with(
                format!("`{name}` is {}, which cannot be indexed", base.describe()),
                "Check the order of the arguments, and how many axes the array has.",
            ),
            Val::Object(_, description) => self.refuse_with(
                format!("`{name}` is {description}, which a kernel cannot index"),
                "Use a tuple or a NumPy array.",
            ),
            _ => self.refuse(format!("{} cannot be indexed", base.describe())),
        }
    }

    fn sequence_item(&mut self, sequence: &Val, key: &Val, name: &str) -> Res<Val> {
        let length = self.length(sequence)?;
        let index = self.sequence_index(length, key, name)?;
        self.item(sequence, index)
    }

    fn sequence_index(&mut self, length: Value, key: &Val, name: &str) -> Res<Value> {
        let given = self.integer(key, "an index")?;
        let index = self.b.op(Op::WrapIndex, &[given, length]);
        let within = self.b.below(index, length);
        if let (Value::FALSE, Some(given), Some(length)) = (within, given.known(), length.known()) {
            return self.refuse(format!("index {given} is out of range for `{name}`, of length {length}"));
        }
        let template = format!("index {{}} is out of range for `{name}`, of length {{}}");
        self.check_bounds(within, &template, &[given, length]);
        Ok(index)
    }

    pub(super) fn check_bounds(&mut self, within: Value, template: &str, values: &[Value]) {
        self.typer.tally.has_unchecked_index |= !self.options.boundscheck;
        if self.options.boundscheck {
            self.b.check(within, Message::fault("IndexError", template), values);
        }
    }

    /// The memory that `base[key]` names, and whether it is a single element.
    pub(super) fn locate(&mut self, base: &Val, key: &Val, name: &str) -> Res<(View, bool)> {
        match (base, base.parts(), key) {
            (Val::View(view), _, Val::Str(field)) => Ok((self.field(view, field)?, false)),
            (Val::View(view), ..) => {
                let (window, is_element) = self.select(&view.shape, key, name)?;
                Ok((self.view_window(view, &window), is_element))
            }
            (Val::Compound(Tag::Record, _), [Val::View(record)], Val::Str(field)) => {
                let view = self.field(record, field)?;
                let is_element = view.shape.is_empty();
                Ok((view, is_element))
            }
            (Val::Compound(Tag::Iterator(Flat, _), _), [Val::View(view)], _) => {
                let size = self.product(&view.shape);
                let index = self.sequence_index(size, key, name)?;
                let indices = self.unravel(&view.shape, index);
                Ok((self.view_window(view, &Window::at(&indices)), true))
            }
            _ => self.refuse(format!("{} cannot be indexed by {}", base.describe(), key.describe())),
        }
    }

    /// A field of every record, or the `real` or `imag` half of every complex number.
    pub(super) fn field(&mut self, view: &View, name: &str) -> Res<View> {
        let (offset, element, shape) = match &view.element {
            Element::Number(dtype) if dtype.kind() == Kind::Complex && matches!(name, "real" | "imag") => {
                (if name == "imag" { dtype.real().size() } else { 0 }, Element::Number(dtype.real()), &[][..])
            }
            Element::Record(record) => match record.fields.iter().find(|field| field.name == name) {
                Some(field) => (field.offset, field.element.clone(), &field.shape[..]),
                None => {
                    let refusal = self.refusal(format!("{} has no field `{name}`", view.element));
                    return Err(refusal.suggest(name, record.fields.iter().map(|field| &field.name)).into());
                }
            },
            Element::Number(_) => return self.refuse(format!("an array of {} has no field `{name}`", view.element)),
        };
        let step = if shape.is_empty() { 0 } else { element.size() };
        let alignment = 1 << (offset | step | u32::from(view.alignment)).trailing_zeros();
        let mut field = View { place: self.displaced(view, offset), element, alignment, ..view.clone() };
        field.shape.extend(shape.iter().map(|&extent| Value::i64(extent)));
        field.strides.extend(self.row_major_strides(&field.shape[view.shape.len()..], step));
        Ok(field)
    }

    /// The window that an index selects from a shape, and whether it is a single element.
    pub(super) fn select(&mut self, shape: &[Value], key: &Val, name: &str) -> Res<(Window, bool)> {
        if key.is_list() {
            return self.refuse_with(
                "a list as an index picks several items in NumPy, which a kernel cannot do",
                "For one index on each axis, use a tuple. For several items, loop over them.",
            );
        }
        let keys = key.items().unwrap_or(std::slice::from_ref(key));
        let consumed = keys.iter().filter(|key| !matches!(key, Val::None | Val::Ellipsis)).count();
        if consumed > shape.len() {
            let axes = if shape.len() == 1 { "axis" } else { "axes" };
            return self.refuse(format!("`{name}` has {} {axes}, but this gives {consumed} indices", shape.len()));
        }
        if keys.iter().filter(|&key| *key == Val::Ellipsis).count() > 1 {
            return self.refuse("an index can have only one `...`");
        }
        let mut window = Window { starts: Vec::new(), axes: Vec::new() };
        let (mut within, mut shown, mut values) = (Value::TRUE, Vec::new(), Vec::new());
        let take_whole = |window: &mut Window, count: usize| {
            window.axes.extend((0..count).map(|offset| Axis::whole(shape, window.starts.len() + offset)));
            window.starts.resize(window.starts.len() + count, Value::i64(0));
        };
        for key in keys {
            let (axis, key) = (window.starts.len(), &self.unboxed(key)?);
            match key {
                Val::None => window.axes.push(Axis::new()),
                Val::Ellipsis => {
                    take_whole(&mut window, shape.len() - consumed);
                    shown.push("...");
                }
                Val::Compound(Tag::Slice, parts) => {
                    let [start, step, extent] = self.slice(parts, shape[axis])?;
                    window.starts.push(start);
                    window.axes.push(Axis { extent, source: Some(axis), step });
                    shown.push(":");
                }
                Val::View(_) | Val::Lazy(_) | Val::Compound(Tag::Tuple(_), _) => {
                    return self.refuse_with(
                        "an array cannot be an index in a kernel",
                        "Loop over it, and index by each element.",
                    );
                }
                Val::Number(number) if number.ty.dtype == DType::Bool => {
                    return self.refuse_with("a bool as an index is a mask in NumPy, not 0 or 1", "Use `int(...)`.");
                }
                _ => {
                    let given = self.integer(key, "an index")?;
                    let index = self.b.op(Op::WrapIndex, &[given, shape[axis]]);
                    let below = self.b.below(index, shape[axis]);
                    within = self.b.and(within, below);
                    window.starts.push(index);
                    shown.push("{}");
                    values.push(given);
                }
            }
        }
        let rest = shape.len() - window.starts.len();
        take_whole(&mut window, rest);
        if window.axes.len() > limits::DIMENSIONS {
            return self.refuse(format!("an array has at most {} axes", limits::DIMENSIONS));
        }
        let template =
            format!("`{name}[{}]` is out of bounds for shape {}", shown.join(", "), Message::tuple(shape.len()));
        self.check_bounds(within, &template, &[&values, shape].concat());
        let is_element = window.axes.is_empty() && !keys.contains(&Val::Ellipsis);
        Ok((window, is_element))
    }

    /// The start, step and length of a slice, by the rules of `slice.indices`.
    fn slice(&mut self, parts: &[Val], extent: Value) -> Res<[Value; 3]> {
        let (zero, one, minus_one) = (Value::i64(0), Value::i64(1), Value::i64(-1));
        let step = if parts[2] == Val::None { one } else { self.integer(&parts[2], "the step of a slice")? };
        self.check_nonzero(step, "ValueError", "slice step cannot be zero");
        let (forward, last) = (self.b.lt(zero, step), self.b.sub(extent, one));
        let forward = self.b.hint(forward);
        let (lowest, highest) = (self.b.select(forward, zero, minus_one), self.b.select(forward, extent, last));
        let mut ends = [self.b.select(forward, lowest, highest), self.b.select(forward, highest, lowest)];
        for (end, given) in ends.iter_mut().zip(parts).filter(|(_, given)| **given != Val::None) {
            let given = self.integer(given, "the bound of a slice")?;
            let wrapped = self.b.op(Op::WrapIndex, &[given, extent]);
            let raised = self.b.max(wrapped, lowest);
            *end = self.b.min(raised, highest);
        }
        let is_whole = parts[..2] == [Val::None, Val::None] && [one, minus_one].contains(&step);
        Ok([ends[0], step, if is_whole { extent } else { self.b.op(Op::RangeLength, &[ends[0], ends[1], step]) }])
    }

    pub(super) fn view_window(&mut self, view: &View, window: &Window) -> View {
        let offset = window.starts.iter().zip(&view.strides).fold(Value::i64(0), |offset, (&start, &stride)| {
            let term = self.b.mul(start, stride);
            self.b.add(offset, term)
        });
        let stride =
            |axis: &Axis| axis.source.map_or(Value::i64(0), |source| self.b.mul(view.strides[source], axis.step));
        let strides = window.axes.iter().map(stride).collect();
        let shape = window.axes.iter().map(|axis| axis.extent).collect();
        View { place: self.b.add(view.place, offset), shape, strides, element: view.element.clone(), ..*view }
    }

    pub(super) fn window(&mut self, array: &Val, window: &Window) -> Val {
        match array {
            Val::Lazy(lazy) => {
                let numbers = window.starts.iter().copied().chain(window.axes.iter().map(|axis| axis.step));
                Val::Lazy(Arc::new(Lazy {
                    op: LazyOp::Window(window.axes.iter().map(|axis| axis.source).collect()),
                    dtype: lazy.dtype,
                    shape: window.axes.iter().map(|axis| axis.extent).collect(),
                    operands: [array.clone()].into_iter().chain(numbers.map(Val::int)).collect(),
                    owner: lazy.owner,
                }))
            }
            Val::View(view) => self.view_window(view, window).into(),
            scalar => scalar.clone(),
        }
    }

    /// `array[index]`, for an index that is known to be within the first axis.
    pub(super) fn row(&mut self, array: &Val, index: Value) -> Res<Val> {
        let shape = array.shape().unwrap_or_default();
        if shape.len() == 1 {
            return self.element(array, &[index]);
        }
        let mut window = Window::arranged(shape, (1..shape.len()).map(Some));
        window.starts[0] = index;
        Ok(self.window(array, &window))
    }
}
