//! The run-time facts of one launch, from which a variant's inputs and conditions are read.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ir::Input;

pub type Extents = SmallVec<[i64; 4]>;

#[derive(Clone, Debug)]
pub enum Argument {
    /// The bits of the real and imaginary parts.
    Number([u64; 2]),
    Array(Strided),
    /// The shape of a `LocalAccessor`.
    Local(Extents),
}

/// Elements in memory. Strides are in bytes.
#[derive(Clone, Debug)]
pub struct Strided {
    pub address: u64,
    pub itemsize: u32,
    pub shape: Extents,
    pub strides: Extents,
}

impl Strided {
    /// From the lowest byte of any element to just past the highest.
    pub fn span(&self) -> Range<u64> {
        if self.shape.contains(&0) {
            return self.address..self.address;
        }
        let reaches = self.shape.iter().zip(&self.strides).map(|(extent, stride)| (extent - 1) * stride);
        let (low, high) = reaches.fold((0, 0), |(low, high), reach| (low + reach.min(0), high + reach.max(0)));
        self.address.wrapping_add_signed(low)..self.address.wrapping_add_signed(high) + u64::from(self.itemsize)
    }

    /// The indices of an element that holds this byte.
    pub fn indices_at(&self, address: u64) -> Option<Vec<u64>> {
        let (span, mut axes) = (self.span(), Vec::from_iter(0..self.shape.len()));
        let (mut rest, mut indices) = (span.contains(&address).then(|| address - span.start)?, vec![0; axes.len()]);
        axes.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        for axis in axes {
            let (step, last) = (self.strides[axis].unsigned_abs(), self.shape[axis] as u64 - 1);
            let steps = rest.checked_div(step).unwrap_or(0).min(last);
            rest -= steps * step;
            indices[axis] = if self.strides[axis] < 0 { last - steps } else { steps };
        }
        (rest < self.itemsize.into()).then_some(indices)
    }
}

/// Axis 0 of the grid is the fastest, and an unused axis has size 1.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// By slot.
    pub arguments: Vec<Argument>,
    pub global: [u64; 3],
    pub local: [u32; 3],
    pub groups: [u64; 3],
}

impl Launch {
    pub fn array(&self, slot: u16) -> Option<&Strided> {
        match self.arguments.get(usize::from(slot))? {
            Argument::Array(array) => Some(array),
            _ => None,
        }
    }

    pub fn local_shape(&self, slot: u16) -> Option<&[i64]> {
        match self.arguments.get(usize::from(slot))? {
            Argument::Local(shape) => Some(shape),
            _ => None,
        }
    }

    /// The bits of an input, unless it is the runtime or the variant that supplies it.
    pub fn input(&self, input: Input) -> Option<u64> {
        Some(match input {
            Input::Scalar(slot, part) => match self.arguments.get(usize::from(slot))? {
                Argument::Number(bits) => bits[usize::from(part)],
                _ => return None,
            },
            Input::Address(slot) => self.array(slot)?.address,
            Input::Extent(slot, axis) => *self.array(slot)?.shape.get(usize::from(axis))? as u64,
            Input::Stride(slot, axis) => *self.array(slot)?.strides.get(usize::from(axis))? as u64,
            Input::LocalExtent(slot, axis) => *self.local_shape(slot)?.get(usize::from(axis))? as u64,
            Input::GlobalSize(axis) => self.global[usize::from(axis)],
            Input::LocalSize(axis) => self.local[usize::from(axis)].into(),
            Input::GroupCount(axis) => self.groups[usize::from(axis)],
            Input::Zero => 0,
            _ => return None,
        })
    }

    pub fn overlap(&self, a: u16, b: u16) -> bool {
        let spans = self.array(a).map(Strided::span).zip(self.array(b).map(Strided::span));
        spans.is_none_or(|(a, b)| a.start < b.end && b.start < a.end)
    }
}
