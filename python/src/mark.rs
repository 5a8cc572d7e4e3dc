//! The point in a Vulkan device's queue at which an event was recorded.

use pyo3::prelude::*;

use crate::device::device;
use crate::errors::OrRaise;

#[pyclass(frozen, module = "lapilli._native")]
pub struct Mark(lapilli_runtime::Mark);

#[pymethods]
impl Mark {
    #[new]
    fn new(py: Python, index: usize, is_timed: bool) -> PyResult<Mark> {
        let device = device(py, index)?;
        py.detach(|| device.mark(is_timed)).map(Mark).or_raise(py)
    }

    fn is_reached(&self, py: Python) -> PyResult<bool> {
        self.0.is_reached().or_raise(py)
    }

    fn seconds_since(&self, py: Python, start: &Mark) -> PyResult<f64> {
        py.detach(|| self.0.seconds_since(&start.0)).or_raise(py)
    }
}
