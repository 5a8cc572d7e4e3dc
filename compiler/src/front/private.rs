//! Makes shared and private arrays.
//!
//! Each allocation in the source has fixed storage, but Python gives a new array each time it runs. So an allocation
//! in a loop keeps clear of its earlier arrays that variables still hold, and a caller copies what a callee returns.

use super::effects::Owner;
use super::index::Window;
use super::value::{Lazy, Tag, Val, View};
use super::{Res, Scope};
use crate::abi::grid::Grid;
use crate::ir::dtype::{DType, Element, Kind, Scalar};
use crate::ir::{Allocation, AllocationInfo, Input, Op, Sign, Space, Storage, Type, Value};
use crate::limits;
use crate::source::Span;

/// Identifies one place in the source that makes an array.
#[derive(PartialEq, Eq, Hash)]
pub struct Site {
    scope: u32,
    span: Span,
    ordinal: u32,
    element: Element,
    shape: Vec<i64>,
}

/// A record may have fields of any type at any offset, so it is kept as bytes.
fn cell_of(element: &Element) -> Storage {
    match element {
        Element::Number(dtype) => dtype.storage(),
        Element::Record(_) => Storage::I8,
    }
}

pub fn constant_shape(shape: &[Value]) -> Option<Vec<i64>> {
    shape.iter().map(|extent| extent.known()).collect()
}

fn fits_in_private_memory(lazy: &Lazy) -> bool {
    let bytes = |shape: Vec<i64>| shape.into_iter().fold(lazy.dtype.size().into(), i64::saturating_mul);
    constant_shape(&lazy.shape).is_some_and(|shape| bytes(shape) as u64 <= limits::PRIVATE_BYTES)
}

impl Scope<'_, '_> {
    pub(super) fn require_groups(&self, what: &str) -> Res<()> {
        self.require_work_items(what)?;
        if let Grid::Range(_) = self.typer.grid {
            let message = format!("{what} needs work-groups, and a `Range` launch has none");
            return self.refuse_with(message, "Launch over `NdRange(global_size, local_size)`.");
        }
        Ok(())
    }

    /// The strides of a contiguous array whose elements each take `step` units.
    pub(super) fn row_major_strides(&mut self, shape: &[Value], step: u32) -> Vec<Value> {
        let mut strides = vec![Value::i64(step.into()); shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = self.b.mul(strides[axis], shape[axis]);
        }
        strides
    }

    fn contiguous(&mut self, space: Space, place: Value, element: Element, shape: Vec<Value>) -> View {
        let cell = cell_of(&element).size();
        let strides = self.row_major_strides(&shape, element.size() / cell);
        View { element, space, place, shape, strides, writable: Value::TRUE, alignment: cell as u8 }
    }

    fn allocation_info(&self, element: &Element, shared: bool, shape: &[i64]) -> AllocationInfo {
        let cell = cell_of(element);
        let element_cells = u64::from(element.size() / cell.size());
        let cells = shape.iter().fold(element_cells, |count, &extent| count.saturating_mul(extent as u64));
        let (name, span, shape) = (String::new(), self.b.span, shape.to_vec());
        AllocationInfo { name, span, shared, cell, cells, accessor: None, owner: self.id, shape, element_cells }
    }

    pub(super) fn local_accessor(&mut self, slot: u16, element: &Element, ndim: u8, name: &str) -> Res<Val> {
        self.require_groups(&format!("the LocalAccessor `{name}`"))?;
        let alloc =
            self.typer.allocs.add(AllocationInfo { accessor: Some(slot), ..self.allocation_info(element, true, &[]) });
        let shape = (0..ndim).map(|axis| self.extent_of(Input::LocalExtent(slot, axis), axis)).collect();
        let place = self.b.input(Input::AllocationBase(alloc), Type::I64);
        Ok(self.contiguous(Space::Shared(alloc), place, element.clone(), shape).into())
    }

    /// A vector over the whole of a shared allocation that has been made already.
    pub(super) fn shared_view(&mut self, alloc: Allocation, element: Element, length: i64) -> View {
        let place = self.b.input(Input::AllocationBase(alloc), Type::I64);
        self.contiguous(Space::Shared(alloc), place, element, vec![Value::i64(length)])
    }

    /// A shape argument, which must be constant.
    pub(super) fn shape_argument(&mut self, val: &Val) -> Res<Vec<i64>> {
        let extents = val.items().unwrap_or(std::slice::from_ref(val));
        let shape = extents.iter().map(|extent| self.integer(extent, "an extent")).collect::<Res<Vec<_>>>()?;
        match constant_shape(&shape) {
            Some(shape) if shape.iter().any(|&extent| extent < 0) => self.refuse("an extent cannot be negative"),
            Some(shape) if shape.len() > limits::DIMENSIONS => {
                self.refuse(format!("an array has at most {} axes", limits::DIMENSIONS))
            }
            Some(shape) => Ok(shape),
            None if matches!(self.typer.grid, Grid::Tiles(_)) => self.refuse_with(
                "the shape of a tile or of an array made in a kernel must be known when it is compiled",
                "Use a constant, or annotate the parameter as `lp.Constant`.",
            ),
            None => self.refuse_with(
                "the size of an array made in a kernel must be known when it is compiled",
                "Use a constant, annotate the parameter as `lp.Constant`, or pass in a device array or a `LocalAccessor` of the size you need.",
            ),
        }
    }

    pub(super) fn allocate(&mut self, shared: bool, shape: &[i64], element: Element) -> Res<View> {
        let info = self.allocation_info(&element, shared, shape);
        let bytes = info.cells.saturating_mul(info.cell.size().into());
        let (limit, kind) =
            if shared { (self.typer.target.shared_bytes.into(), "shared") } else { (limits::PRIVATE_BYTES, "private") };
        if bytes > limit {
            let message = format!("this array takes {bytes} bytes, and the limit for {kind} memory is {limit}");
            return self.refuse_with(message, "Make it smaller, or pass in a device array.");
        }
        let cells = info.cells;
        self.allocation_count += 1;
        let (scope, span, ordinal) = (self.id, self.b.span, self.allocation_count);
        let site = Site { scope, span, ordinal, element: element.clone(), shape: shape.to_vec() };
        let alloc = *self.typer.sites.entry(site).or_insert_with(|| self.typer.allocs.add(info));
        let base = self.b.input(Input::AllocationBase(alloc), Type::I64);
        let (space, place) = if shared {
            (Space::Shared(alloc), base)
        } else {
            let place = self.free_place(alloc, base, cells);
            self.b.effect(Op::Declare(alloc, cells), &[place]);
            (Space::Private(alloc), place)
        };
        Ok(self.contiguous(space, place, element, shape.iter().map(|&extent| Value::i64(extent)).collect()))
    }

    /// Picks storage that no live view uses. If `n` views may point into the allocation, it is given room for `n + 1`
    /// arrays, so that one of them is always free.
    fn free_place(&mut self, alloc: Allocation, base: Value, cells: u64) -> Value {
        let mut views = Vec::new();
        self.locals.iter().flatten().for_each(|binding| binding.val.views(&mut views));
        self.loops.iter().for_each(|targets| targets.iterable.views(&mut views));
        views.retain(|view| self.typer.allocs.may_alias(view.space, Space::Private(alloc)));
        let taken: Vec<_> = views.iter().map(|view| view.place).collect();
        let total = &mut self.typer.allocs[alloc].cells;
        *total = (*total).max(cells * (taken.len() as u64 + 1));

        let mut chosen = base;
        for slot in 1..=taken.len() as u64 {
            let candidate = self.b.add(base, Value::i64((slot * cells) as i64));
            let is_taken = taken.iter().fold(Value::FALSE, |is_taken, &place| {
                let offset = self.b.sub(place, candidate);
                let within =
                    self.b.compare(crate::ir::Comparison::Lt, Sign::Unsigned, offset, Value::i64(cells as i64));
                self.b.or(is_taken, within)
            });
            chosen = self.b.select(is_taken, chosen, candidate);
        }
        chosen
    }

    /// A private copy of an array whose shape is constant.
    pub(super) fn materialise(&mut self, array: &Val) -> Res<Option<Val>> {
        let Some((shape, element)) = array.shape().and_then(constant_shape).zip(array.element()) else {
            return Ok(None);
        };
        let copy = self.allocate(false, &shape, element)?;
        self.fill(&copy, array)?;
        Ok(Some(copy.into()))
    }

    /// Stores the array expressions in a value that is about to be bound to a name, where their shapes allow it.
    pub(super) fn materialise_lazy(&mut self, val: Val) -> Res<Val> {
        match &val {
            // A copy of one that already has a name would not see that one's updates.
            Val::Lazy(lazy) if lazy.owner == Owner::Nobody && fits_in_private_memory(lazy) => {
                Ok(self.materialise(&val)?.unwrap_or(val))
            }
            _ if val.is_pending_product() => self.finish_product(val),
            Val::Compound(_, parts) if val.any(&|part| matches!(part, Val::Lazy(_)) || part.is_pending_product()) => {
                Ok(val.with_parts(parts.iter().map(|part| self.materialise_lazy(part.clone())).collect::<Res<_>>()?))
            }
            _ => Ok(val),
        }
    }

    /// Copies the private arrays that a callee made and returned, since its next call will use their storage again.
    pub(super) fn copy_returned_arrays(&mut self, val: &Val, callee: u32, seen: &mut Vec<Allocation>) -> Res<Val> {
        let Val::View(view) = val else {
            let parts = val.parts().iter().map(|part| self.copy_returned_arrays(part, callee, seen));
            return match parts.collect() {
                Err(_) if matches!(val, Val::Compound(Tag::Cell, _)) => self.refuse_with(
                    "this function returns an object with assigned fields that may be one it was given, or may be new",
                    "Return a copy in every case, as `dataclasses.replace(x)` makes.",
                ),
                parts => Ok(val.with_parts(parts?)),
            };
        };
        let Space::Private(alloc) = view.space else { return Ok(val.clone()) };
        let allocs = &self.typer.allocs;
        let owned: Vec<_> = allocs.members(alloc).map(|member| allocs[member].owner == callee).collect();
        if !owned.contains(&true) {
            return Ok(val.clone());
        }
        let is_alone = !owned.contains(&false) && !seen.contains(&allocs.class(alloc));
        seen.push(allocs.class(alloc));
        match self.materialise(val)? {
            Some(copy) if is_alone => Ok(copy),
            _ => self.refuse_with(
                "this function returns a private array that has no constant shape or may share memory with another",
                "Return `.copy()` of an array of constant shape, or pass in the array to fill.",
            ),
        }
    }

    /// `np.array` of nested tuples of numbers.
    pub(super) fn array_of(&mut self, nested: &Val, dtype: Option<DType>) -> Res<Val> {
        let (mut shape, mut level) = (Vec::new(), vec![nested.clone()]);
        while level.first().is_some_and(|first| first.items().is_some() || first.shape().is_some()) {
            let rows = level.iter().map(|row| self.expand(row)).collect::<Res<Vec<_>>>()?;
            if rows.iter().any(|row| row.len() != rows[0].len()) {
                return self.refuse("the rows of an array must have one length");
            }
            shape.push(rows[0].len() as i64);
            level = rows.concat();
        }
        let kind = dtype.map_or(Kind::Integer, DType::kind);
        let numbers = level.iter().map(|val| self.number_for(val, "an element", kind)).collect::<Res<Vec<_>>>()?;
        let first = numbers.first().map_or(Scalar::FLOAT, |number| number.ty);
        let dtype = match dtype {
            Some(dtype) => dtype,
            None => numbers.iter().try_fold(first, |ty, number| self.common_type(ty, number.strong().ty))?.dtype,
        };
        let array = self.allocate(false, &shape, Element::Number(dtype))?;
        for (position, number) in numbers.into_iter().enumerate() {
            let indices = self.unravel(&array.shape, Value::i64(position as i64));
            let element = self.view_window(&array, &Window::at(&indices));
            self.fill(&element, &number.into())?;
        }
        Ok(array.into())
    }
}
