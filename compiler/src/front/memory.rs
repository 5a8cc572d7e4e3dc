//! Loads and stores of single elements, and assignment to whole views.

use super::constants::as_float;
use super::effects::Effect;
use super::index::Window;
use super::value::{Number, Tag, Val, View};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Element, Kind, Scalar};
use crate::ir::{Access, Message, Op, Sign, Storage, Type, Value};

impl Scope<'_, '_> {
    /// The bytes in each unit of a view's place and strides.
    pub(super) fn unit(&self, view: &View) -> u32 {
        view.space.alloc().map_or(1, |alloc| self.typer.allocs[alloc].cell.size())
    }

    pub(super) fn displaced(&mut self, view: &View, bytes: u32) -> Value {
        let units = bytes / self.unit(view);
        self.b.add(view.place, Value::i64(units.into()))
    }

    /// The widest type in which a value can be moved, which is narrower than its own if it is unaligned.
    fn piece(&self, view: &View, storage: Storage) -> Storage {
        match u32::from(view.alignment) {
            alignment if alignment >= storage.size() => storage,
            alignment => Storage::integer(alignment),
        }
    }

    fn load_storage(&mut self, view: &View, offset: u32, storage: Storage) -> Value {
        let piece = self.piece(view, storage);
        let load = |this: &mut Self, at: u32| {
            let place = this.displaced(view, offset + at);
            this.b.typed(Op::Load(Access { space: view.space, storage: piece }), &[place], piece.register())
        };
        if piece == storage {
            return load(self, 0);
        }
        let ty = storage.register().integer();
        let bits = (0..storage.size()).step_by(piece.size() as usize).fold(Value::zero(ty), |bits, at| {
            let part = load(self, at);
            let part = self.b.convert(part, Sign::Unsigned, ty);
            let part = self.b.shl(part, Value::integer(ty, 8 * i64::from(at)));
            self.b.or(bits, part)
        });
        self.b.bitcast(bits, storage.register())
    }

    fn store_storage(&mut self, view: &View, offset: u32, storage: Storage, value: Value) {
        let piece = self.piece(view, storage);
        for at in (0..storage.size()).step_by(piece.size() as usize) {
            let mut part = value;
            if piece != storage {
                let bits = self.b.bitcast(value, value.ty().integer());
                let shifted = self.b.op(Op::Shr(Sign::Unsigned), &[bits, Value::integer(bits.ty(), 8 * i64::from(at))]);
                part = self.b.convert(shifted, Sign::Unsigned, Type::I32);
            }
            let place = self.displaced(view, offset + at);
            self.b.effect(Op::Store(Access { space: view.space, storage: piece }), &[place, part]);
        }
    }

    /// Reads a view that has no axes. A record stays where it is, as in NumPy.
    pub(super) fn load(&mut self, view: &View) -> Res<Val> {
        let Element::Number(dtype) = view.element else { return Ok(Val::compound(Tag::Record, [view.clone().into()])) };
        let stored = Number::from_parts(Scalar::of(dtype), |part, _| {
            self.load_storage(view, u32::from(part) * dtype.real().size(), dtype.storage())
        });
        let number = match dtype {
            DType::Bool => Number::new(stored.ty, self.b.ne(stored.re, Value::i32(0))),
            DType::F16 | DType::BF16 => self.half_value(stored.re, dtype)?,
            DType::I8 | DType::I16 => Number::new(stored.ty, self.wrap(stored.re, dtype)),
            _ => stored,
        };
        Ok(self.cast(number, dtype.read())?.into())
    }

    pub(super) fn check_writable(&mut self, view: &View, name: &str) {
        self.b.check(view.writable, Message::fault("ValueError", &format!("`{name}` is read-only")), &[]);
        self.note_effect(Effect::Write(view.space));
    }

    /// `view[...] = val`.
    pub(super) fn store(&mut self, view: &View, val: Val, name: &str) -> Res<()> {
        let val = match (&val, &view.element) {
            (Val::Compound(Tag::Tuple(_), _), Element::Number(dtype)) if !view.shape.is_empty() => {
                self.array_of(&val, Some(*dtype))?
            }
            (_, Element::Number(dtype)) if dtype.kind() >= Kind::Float => as_float(&val),
            _ => val,
        };
        if val.shape().is_none() {
            // A scalar is converted once, and whether or not there is anything to fill.
            let val = match (val.as_number(), &view.element) {
                (Some(number), Element::Number(dtype)) if !dtype.is_half() => {
                    self.cast(number, Scalar::of(*dtype))?.into()
                }
                _ => val,
            };
            self.check_writable(view, name);
            return self.fill(view, &val);
        }
        if view.shape.is_empty() && val.shape().is_some_and(|shape| !shape.is_empty()) {
            let message = format!("cannot store {} in one element of `{name}`", val.describe());
            return self.refuse_with(message, "Index the right side down to one element, or reduce it.");
        }
        self.check_fits(val.shape().unwrap_or_default(), &view.shape)?;
        let val = self.guard_overlap(view, val, name)?;
        self.check_writable(view, name);
        self.fill(view, &val)
    }

    /// Stores a scalar or an array that broadcasts to the view, with no checks.
    pub(super) fn fill(&mut self, view: &View, val: &Val) -> Res<()> {
        self.each_index(&view.shape, &[], &mut |this, indices| {
            let element = this.broadcast_element(val, &view.shape, indices)?;
            let destination = this.view_window(view, &Window::at(indices));
            this.store_element(&destination, &element)
        })
    }

    fn store_element(&mut self, view: &View, val: &Val) -> Res<()> {
        let dtype = match &view.element {
            Element::Number(dtype) => *dtype,
            Element::Record(_) => return self.store_record(view, val),
        };
        let number = self.number(val, &format!("an element of {}", view.element))?;
        let number = match dtype {
            DType::F16 | DType::BF16 => self.half_bits(number, dtype)?,
            DType::Bool => {
                let truth = self.cast(number, Scalar::BOOL)?;
                self.cast(truth, Scalar::of(DType::U8))?
            }
            _ => self.cast(number, Scalar::of(dtype))?,
        };
        self.store_storage(view, 0, dtype.storage(), number.re);
        if dtype.kind() == Kind::Complex {
            self.store_storage(view, dtype.real().size(), dtype.storage(), number.im);
        }
        Ok(())
    }

    /// A record takes another record or a tuple, field by field, or one number for all its fields.
    fn store_record(&mut self, view: &View, val: &Val) -> Res<()> {
        let Element::Record(record) = &view.element else { return Ok(()) };
        let values = match (val, val.parts()) {
            (Val::Compound(Tag::Record, _), [Val::View(source)]) if source.element == view.element => {
                let read =
                    |field: &crate::ir::dtype::Field| self.subscript(val, &Val::Str(field.name.as_str().into()), "");
                record.fields.iter().map(read).collect::<Res<Vec<_>>>()?
            }
            (Val::Compound(Tag::Tuple(_), _), items) if items.len() == record.fields.len() => items.to_vec(),
            (Val::Compound(Tag::Struct(_), _), _) => self.as_record(val, record)?,
            (Val::Number(_), _) => vec![val.clone(); record.fields.len()],
            _ => return self.refuse(format!("cannot store {} in {}", val.describe(), view.element)),
        };
        for (field, value) in record.fields.iter().zip(values) {
            let destination = self.field(view, &field.name)?;
            self.store(&destination, value, &field.name)?;
        }
        Ok(())
    }
}
