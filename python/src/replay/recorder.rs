//! Watches one call, and writes its [`Plan`]. Whatever works on a device's memory either notes a step here, or [`spoil`]s.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, Weak};

use lapilli_runtime::{Memory, Tag};
use pyo3::prelude::*;
use pyo3::{ffi, intern};

use super::key::has_numbers;
use super::plan::{Launched, Place, Plan, Returned, Step};
use crate::arguments::Arguments;
use crate::array::Array;
use crate::buffer::Buffer;
use crate::grid::Grid;
use crate::kernel::KernelBase;
use crate::specialisation::Specialisation;

/// A call with more steps spends little of its time in Python, and its plan would be large.
const MOST_STEPS: usize = 128;

struct Watched {
    /// This keeps no array's memory in use, and keeps another buffer from taking the same address.
    memory: Weak<Memory>,
    /// For an argument, its offset and the bytes that it spans. A replay knows of no others that they exist.
    argument: Option<(u64, Range<u64>)>,
    /// The index of the last step that used it.
    last_use: usize,
}

#[derive(Default)]
pub struct Recording {
    device: Option<(usize, u64)>,
    buffers: Vec<Watched>,
    steps: Vec<Step>,
    is_spoiled: bool,
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

#[pyfunction]
pub fn is_recording() -> bool {
    RECORDING.with_borrow(Option::is_some)
}

/// Adds a step to this thread's recording, if there is one. None stands for work that cannot be repeated.
pub fn note(step: impl FnOnce(&mut Recording) -> Option<Step>) {
    RECORDING.with_borrow_mut(|recording| {
        let Some(recording) = recording.as_mut().filter(|recording| !recording.is_spoiled) else { return };
        match step(recording) {
            Some(step) if recording.steps.len() < MOST_STEPS => recording.steps.push(step),
            _ => recording.is_spoiled = true,
        }
    })
}

/// Says that the running call depends on more than its key, or has an effect on the host, and so must not be replayed.
#[pyfunction(name = "prevent_replay")]
pub fn spoil() {
    note(|_| None)
}

/// Makes a call, and gives its result, and its plan if it has one.
pub fn record<'py>(
    arrays: &[Bound<'py, Array>],
    call: impl FnOnce() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, PyAny>, Option<Plan>)> {
    let mut recording = Recording::default();
    for array in arrays {
        let own = array.get();
        let watch = |buffer: &Buffer| recording.watch(buffer, Some((own.offset, buffer.part(&own.elements))));
        let is_watched = own.buffer.as_ref().map(Py::get).and_then(watch).is_some();
        recording.is_spoiled |= !is_watched || !is_plain(array)?;
    }
    RECORDING.set(Some(recording));
    // A finaliser's work would become part of the plan, so the collector waits.
    // SAFETY: the caller has objects of Python's, so the GIL is held.
    let was_collecting = unsafe { ffi::PyGC_Disable() } == 1;
    let (result, recording) = (call(), RECORDING.take());
    if was_collecting {
        // SAFETY: as above.
        unsafe { ffi::PyGC_Enable() };
    }
    let result = result?;
    let plan = match recording {
        Some(recording) if !recording.is_spoiled && is_plain(&result)? => recording.finish(arrays, &result),
        _ => None,
    };
    Ok((result, plan))
}

/// Whether an object has no attributes of its own. An array of a user's subclass may have some.
fn is_plain(object: &Bound<PyAny>) -> PyResult<bool> {
    Ok(!object.hasattr(intern!(object.py(), "__dict__"))?)
}

impl Recording {
    fn watch(&mut self, buffer: &Buffer, argument: Option<(u64, Range<u64>)>) -> Option<()> {
        self.buffers.push(Watched { memory: Arc::downgrade(&buffer.memory), argument, last_use: self.steps.len() });
        let device = (buffer.index, buffer.device().id);
        (*self.device.get_or_insert(device) == device).then_some(())
    }

    pub fn allocation(&mut self, buffer: &Buffer, bytes: u64) -> Option<Step> {
        self.watch(buffer, None).map(|()| Step::Allocate { usm: buffer.memory.usm, bytes })
    }

    /// The place of an offset in a buffer, for a step that reaches these bytes of it.
    pub fn place(&mut self, buffer: &Buffer, offset: u64, reach: Range<u64>) -> Option<Place> {
        let covers = |own: &Watched| {
            own.memory.as_ptr() == Arc::as_ptr(&buffer.memory)
                && own.argument.as_ref().is_none_or(|(_, span)| span.start <= reach.start && reach.end <= span.end)
        };
        let index = self.buffers.iter().position(covers)?;
        let own = &mut self.buffers[index];
        own.last_use = self.steps.len();
        Some(Place {
            buffer: index,
            offset: offset.wrapping_sub(own.argument.as_ref().map_or(0, |argument| argument.0)),
        })
    }

    /// The number of a buffer, if the call has allocated it.
    pub fn whole(&mut self, buffer: &Buffer) -> Option<usize> {
        self.place(buffer, 0, 0..u64::MAX).map(|place| place.buffer)
    }

    /// A user's kernel is never repeated, since its guards would have to be checked.
    pub fn launch(
        &mut self,
        kernel: &Bound<KernelBase>,
        grid: &Grid,
        spec: &Arc<Specialisation>,
        tag: &Tag,
        given: &Arguments,
    ) -> Option<Step> {
        let place = |(slot, buffer): &(u16, Py<Buffer>)| {
            let (buffer, elements) = (buffer.get(), given.launch.array(*slot)?);
            let offset = elements.address.wrapping_sub(buffer.memory.address());
            Some((*slot, self.place(buffer, offset, buffer.part(elements)).filter(|_| !elements.shape.contains(&0))?))
        };
        let arrays = given.buffers.iter().map(place).collect::<Option<_>>().filter(|_| kernel.get().is_essential)?;
        let (kernel, arguments) = (kernel.clone().unbind(), given.launch.arguments.clone());
        Some(Step::Launch(Launched { kernel, grid: *grid, spec: spec.clone(), tag: tag.clone(), arguments, arrays }))
    }

    fn returned(&mut self, arrays: &[Bound<Array>], result: &Bound<PyAny>) -> Option<Returned> {
        if result.is_none() {
            return Some(Returned::None);
        }
        if let Some(index) = arrays.iter().position(|array| array.is(result)) {
            return Some(Returned::Argument(index));
        }
        let array = result.cast::<Array>().ok().map(Bound::get).filter(|array| has_numbers(array))?;
        let buffer = array.buffer.as_ref().filter(|_| !array.elements.shape.contains(&0))?.get();
        Some(Returned::Array {
            class: result.get_type().unbind(),
            dtype: array.dtype.clone_ref(result.py()),
            known: array.known.clone(),
            elements: array.elements.clone(),
            place: self.place(buffer, array.offset, buffer.part(&array.elements))?,
        })
    }

    fn finish(mut self, arrays: &[Bound<Array>], result: &Bound<PyAny>) -> Option<Plan> {
        let (returned, mut steps) = (self.returned(arrays, result)?, Vec::new());
        for (index, step) in self.steps.into_iter().enumerate() {
            steps.push(step);
            let ended = (arrays.len()..self.buffers.len()).filter(|&buffer| self.buffers[buffer].last_use == index);
            steps.extend(ended.map(|buffer| Step::Free { buffer }));
        }
        Some(Plan { device: self.device?, steps, returned })
    }
}
