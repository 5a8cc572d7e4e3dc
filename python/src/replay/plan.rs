//! What a call asked of a device, in a form that can be repeated for other arrays of the same layouts.
//!
//! Buffers are numbered: first those of the arguments, and then those that the call allocates.

use std::sync::Arc;

use lapilli_compiler::abi::launch::{Argument, Strided};
use lapilli_runtime::{Tag, Usm};
use pyo3::prelude::*;
use pyo3::types::PyType;
use smallvec::SmallVec;

use crate::array::Array;
use crate::buffer::Buffer;
use crate::device::device;
use crate::grid::Grid;
use crate::kernel::KernelBase;
use crate::launch::repeat;
use crate::specialisation::Specialisation;
use crate::types::KnownArray;

/// A byte of a buffer. Its offset counts from an argument's first element, and may wrap, or from the start of a new buffer.
#[derive(Clone, Copy)]
pub struct Place {
    pub buffer: usize,
    pub offset: u64,
}

pub struct Launched {
    pub kernel: Py<KernelBase>,
    pub grid: Grid,
    pub spec: Arc<Specialisation>,
    pub tag: Tag,
    pub arguments: Vec<Argument>,
    /// The slot of each array, and where its first element is.
    pub arrays: Vec<(u16, Place)>,
}

pub enum Step {
    Allocate {
        usm: Usm,
        bytes: u64,
    },
    MarkUnset {
        buffer: usize,
        bytes: u64,
    },
    Fill {
        buffer: usize,
        word: u32,
    },
    Copy {
        to: Place,
        from: Place,
        bytes: u64,
    },
    Launch(Launched),
    /// Lets go of a temporary buffer after its last use, so that a replay needs no more memory than the call did.
    Free {
        buffer: usize,
    },
}

pub enum Returned {
    None,
    Argument(usize),
    Array { class: Py<PyType>, dtype: Py<PyAny>, known: Arc<KnownArray>, elements: Strided, place: Place },
}

pub struct Plan {
    /// The index and the id of the one device that the call uses.
    pub device: (usize, u64),
    pub steps: Vec<Step>,
    pub returned: Returned,
}

/// A buffer of one replay, and the offset from which its places count.
type Base<'py> = (Option<Bound<'py, Buffer>>, u64);

fn locate<'a, 'py>(bases: &'a [Base<'py>], place: Place) -> (&'a Bound<'py, Buffer>, u64) {
    let (buffer, start) = &bases[place.buffer];
    (buffer.as_ref().expect("a buffer is freed only after its last use"), start.wrapping_add(place.offset))
}

impl Plan {
    /// Gives None, having done nothing, if the device has been lost since the call was recorded.
    pub fn run<'py>(&self, py: Python<'py>, arrays: &[Bound<'py, Array>]) -> PyResult<Option<Bound<'py, PyAny>>> {
        let base =
            |array: &Bound<Array>| (array.get().buffer.as_ref().map(|own| own.bind(py).clone()), array.get().offset);
        let (mut bases, (index, id)): (SmallVec<[Base; 8]>, _) = (arrays.iter().map(base).collect(), self.device);
        let device = match bases.first() {
            Some((Some(buffer), _)) => buffer.get().device().clone(),
            _ => device(py, index)?,
        };
        if device.id != id {
            return Ok(None);
        }
        for step in &self.steps {
            let whole = |buffer| locate(&bases, Place { buffer, offset: 0 }).0.get();
            match *step {
                Step::Allocate { usm, bytes } => {
                    bases.push((Some(Bound::new(py, Buffer::on(py, &device, index, usm, bytes)?)?), 0))
                }
                Step::MarkUnset { buffer, bytes } => whole(buffer).mark_unset(bytes),
                Step::Fill { buffer, word } => whole(buffer).fill(py, word)?,
                Step::Copy { to, from, bytes } => {
                    let (to, from) = (locate(&bases, to), locate(&bases, from));
                    to.0.get().copy_from(py, to.1, from.0.get(), from.1, bytes)?
                }
                Step::Launch(Launched { ref kernel, ref grid, ref spec, ref tag, ref arguments, ref arrays }) => {
                    let placed = arrays.iter().map(|&(slot, place)| (slot, locate(&bases, place)));
                    repeat(kernel.bind(py), grid, spec, &device, tag, arguments, placed)?
                }
                Step::Free { buffer } => bases[buffer].0 = None,
            }
        }
        Ok(Some(match &self.returned {
            Returned::None => py.None().into_bound(py),
            Returned::Argument(index) => arrays[*index].clone().into_any(),
            Returned::Array { class, dtype, known, elements, place } => {
                let (buffer, offset) = locate(&bases, *place);
                let array = Array {
                    memory: buffer.clone().into_any().unbind(),
                    offset,
                    dtype: dtype.clone_ref(py),
                    buffer: Some(buffer.clone().unbind()),
                    elements: Strided { address: buffer.get().memory.address() + offset, ..elements.clone() },
                    known: known.clone(),
                };
                array.into_instance(class.bind(py))?
            }
        }))
    }
}
